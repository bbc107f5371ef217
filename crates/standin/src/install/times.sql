-- Functions of dates and times. Date parts arrive under their full names.

CREATE OR REPLACE FUNCTION redshift.getdate() RETURNS timestamp
LANGUAGE sql STABLE RETURN date_trunc('second', statement_timestamp()::timestamp);

CREATE OR REPLACE FUNCTION redshift.sysdate() RETURNS timestamp
LANGUAGE sql STABLE RETURN transaction_timestamp()::timestamp;

-- A year after the 29th of February is the 1st of March, though twelve months after it is the 28th.
CREATE OR REPLACE FUNCTION redshift.dateadd(part text, amount bigint, moment timestamp) RETURNS timestamp
LANGUAGE sql STABLE
RETURN CASE part
    WHEN 'year' THEN date_trunc('month', moment) + amount * INTERVAL '1 year' + (moment - date_trunc('month', moment))
    ELSE moment + amount * CASE part WHEN 'quarter' THEN '3 months' ELSE '1 ' || part END::interval
END;

CREATE OR REPLACE FUNCTION redshift.time_unit(part text) RETURNS interval LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF part NOT IN ('hour', 'minute', 'second', 'millisecond', 'microsecond') THEN
        RAISE 'Invalid datetime part "%" for a TIME', part;
    END IF;
    RETURN '1 ' || part;
END $$;

-- Counts the boundaries crossed, not the time elapsed. Weeks begin on Sunday.
CREATE OR REPLACE FUNCTION redshift.period_number(part text, moment timestamp) RETURNS numeric
LANGUAGE sql STABLE
RETURN floor(CASE part
    WHEN 'millennium' THEN extract(year FROM moment) / 1000
    WHEN 'century' THEN extract(year FROM moment) / 100
    WHEN 'decade' THEN extract(year FROM moment) / 10
    WHEN 'year' THEN extract(year FROM moment)
    WHEN 'quarter' THEN extract(year FROM moment) * 4 + extract(quarter FROM moment)
    WHEN 'month' THEN extract(year FROM moment) * 12 + extract(month FROM moment)
    WHEN 'week' THEN (moment::date - DATE '1970-01-04') / 7.0
    ELSE extract(epoch FROM moment)::numeric(38, 18) / extract(epoch FROM ('1 ' || part)::interval)
END);

CREATE OR REPLACE FUNCTION redshift.datediff(part text, first timestamp, second timestamp) RETURNS bigint
LANGUAGE sql STABLE RETURN redshift.period_number(part, second) - redshift.period_number(part, first);

CREATE OR REPLACE FUNCTION redshift.datediff(part text, first time, second time) RETURNS bigint
LANGUAGE sql STABLE
RETURN floor(extract(epoch FROM second) / extract(epoch FROM redshift.time_unit(part)))
    - floor(extract(epoch FROM first) / extract(epoch FROM redshift.time_unit(part)));

-- Whole seconds are no part of the milliseconds, and the years 1 to 9 are the first decade.
CREATE OR REPLACE FUNCTION redshift.part_of(part text, value anyelement) RETURNS double precision
LANGUAGE sql STABLE AS $$
    SELECT CASE part
        WHEN 'millisecond' THEN date_part('microsecond', value)::bigint % 1000000 / 1000
        WHEN 'microsecond' THEN date_part('microsecond', value)::bigint % 1000000
        WHEN 'decade' THEN date_part('decade', value) + 1
        ELSE date_part(part, value)
    END
$$;

CREATE OR REPLACE FUNCTION redshift.last_day(moment timestamp) RETURNS date
LANGUAGE sql IMMUTABLE RETURN date_trunc('month', moment) + INTERVAL '1 month -1 day';

-- The last day of a month stays the last day.
CREATE OR REPLACE FUNCTION redshift.add_months(moment timestamp, months bigint) RETURNS timestamp
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN moment::date = redshift.last_day(moment)
    THEN redshift.last_day(moment + months * INTERVAL '1 month') + moment::time
    ELSE moment + months * INTERVAL '1 month' END;

CREATE OR REPLACE FUNCTION redshift.months_between(later timestamp, earlier timestamp) RETURNS double precision
LANGUAGE sql STABLE
RETURN redshift.datediff('month', earlier, later) + CASE
    WHEN extract(day FROM later) = extract(day FROM earlier) THEN 0
    WHEN later::date = redshift.last_day(later) AND earlier::date = redshift.last_day(earlier) THEN 0
    ELSE date_part('epoch', (later - date_trunc('month', later)) - (earlier - date_trunc('month', earlier))) / (31 * 86400)
END;

CREATE OR REPLACE FUNCTION redshift.next_day(day date, name text) RETURNS date
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    found integer[] := ARRAY(
        SELECT number FROM unnest('{sunday,monday,tuesday,wednesday,thursday,friday,saturday}'::text[])
            WITH ORDINALITY AS days (whole, number)
        WHERE starts_with(whole, lower(name)));
BEGIN
    IF cardinality(found) <> 1 THEN
        RAISE 'Invalid day of the week: %', name;
    END IF;
    RETURN day + 1 + (found[1] + 5 - extract(dow FROM day)::integer) % 7;
END $$;

-- Fields that are too large run over into the next, as the 31st of April does into May.
CREATE OR REPLACE FUNCTION redshift.read_overflowing(value text, format text) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog AS $$
DECLARE
    field text;
    digits text;
    months integer := 0;
    rest interval := '0';
BEGIN
    FOR field IN SELECT (regexp_matches(upper(format), 'YYYY|HH24|HH12|MONTH|MON|[A-Z]{1,2}|[^A-Z]+', 'g'))[1] LOOP
        IF field ~ '^[^A-Z]' THEN
            -- A digit where the format has a separator shows that the format is another.
            CONTINUE WHEN value !~ '^\d';
            RETURN NULL;
        END IF;
        value := regexp_replace(value, '^[^[:alnum:]]+', '');
        digits := substring(value FROM CASE WHEN field = 'YYYY' THEN '^\d{1,4}' WHEN field LIKE 'MON%' THEN '^[[:alpha:]]+' ELSE '^\d{1,2}' END);
        IF digits IS NULL OR field NOT IN ('YYYY', 'MM', 'MON', 'MONTH', 'DD', 'HH24', 'HH12', 'HH', 'MI', 'SS') THEN
            RETURN NULL;
        END IF;
        value := substr(value, length(digits) + 1);
        CASE
            WHEN field = 'YYYY' THEN months := months + 12 * (digits::integer - 1);
            WHEN field = 'MM' THEN months := months + digits::integer - 1;
            WHEN field LIKE 'MON%' THEN months := months + extract(month FROM to_date(left(digits, 3), 'MON')) - 1;
            WHEN field = 'DD' THEN rest := rest + make_interval(days => digits::integer - 1);
            ELSE rest := rest + (digits || ' ' || CASE field WHEN 'MI' THEN 'minutes' WHEN 'SS' THEN 'seconds' ELSE 'hours' END)::interval;
        END CASE;
    END LOOP;
    RETURN TIMESTAMP '0001-01-01' + make_interval(months => months) + rest;
END $$;

CREATE OR REPLACE FUNCTION redshift.read_moment(value text, format text, is_strict boolean) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    moment timestamptz;
BEGIN
    -- Without AM or PM, PostgreSQL reads the hour 12 as midnight.
    IF format !~* '[AP][.]?M' THEN
        format := regexp_replace(format, 'HH(12|24)?', 'HH24', 'gi');
    END IF;
    RETURN CASE WHEN value = '' THEN '0001-01-01' ELSE to_timestamp(value, format) END;
EXCEPTION WHEN datetime_field_overflow OR invalid_datetime_format THEN
    moment := CASE WHEN NOT is_strict THEN redshift.read_overflowing(value, format) END;
    IF moment IS NULL THEN
        RAISE;
    END IF;
    RETURN moment;
END $$;
