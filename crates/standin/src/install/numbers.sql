-- Numbers to and from text, and counts of the session.

CREATE OR REPLACE FUNCTION redshift.strtol_by_digits(number text, base integer) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog AS $$
DECLARE
    digits text := lower(ltrim(number, E' \t\n\r\f'));
    sign integer := CASE WHEN starts_with(digits, '-') THEN -1 ELSE 1 END;
    digit integer;
    total bigint := 0;
BEGIN
    IF base NOT BETWEEN 2 AND 36 THEN
        RAISE 'The base of STRTOL must be between 2 and 36';
    END IF;
    digits := regexp_replace(digits, CASE base WHEN 16 THEN '^[+-]?(0x)?' ELSE '^[+-]?' END, '');
    FOR place IN 1..length(digits) LOOP
        digit := strpos(left('0123456789abcdefghijklmnopqrstuvwxyz', base), substr(digits, place, 1)) - 1;
        IF digit < 0 THEN
            RAISE 'The input % is not valid to be converted to base %', number, base;
        END IF;
        total := total * base + sign * digit;
    END LOOP;
    RETURN total;
END $$;

-- Checksums call this for every row, and a SET clause would double its cost. 15 hexadecimal digits cannot overflow.
CREATE OR REPLACE FUNCTION redshift.strtol(number text, base integer) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN CASE
        WHEN base = 16 AND octet_length(number) <= 15 AND octet_length(ltrim(number, '0123456789abcdef')) = 0
        THEN textcat('x0', number)::bit(64)::bigint >> (60 - 4 * octet_length(number))
        ELSE redshift.strtol_by_digits(number, base)
    END;
END $$;

-- Redshift's currency sign is always the dollar's.
CREATE OR REPLACE FUNCTION redshift.number_format(format text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(format, '(?<!P)L', '"$"', 'gi');

CREATE OR REPLACE FUNCTION redshift.teradata_number(value text) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN regexp_replace(regexp_replace(translate(btrim(value), '/,:%', ''), '^(.*)([+-])$', '\2\1'), '^$', '0')::numeric;

CREATE OR REPLACE FUNCTION redshift.round_to_even(value numeric, places integer) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE WHEN abs(value * ('1e' || places)::numeric % 2) = 0.5 THEN trunc(value, places) ELSE round(value, places) END;

CREATE OR REPLACE FUNCTION redshift.try_cast(value anyelement, type text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT $1::%s::text', type::regtype::text || coalesce(substring(type FROM '\([\d,]+\)'), '')) INTO result USING value;
    RETURN CASE WHEN result <> 'NaN' OR type::regtype <> 'numeric'::regtype THEN result END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION redshift.pg_last_copy_count() RETURNS bigint
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('redshift.last_copy_count', true), ''), '0')::bigint;

CREATE OR REPLACE FUNCTION redshift.pg_last_unload_count() RETURNS bigint
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('redshift.last_unload_count', true), ''), '0')::bigint;

-- PostgreSQL reads by position, so FM, or a currency sign with a blank, would cost the last digit.
CREATE OR REPLACE FUNCTION redshift.formatted_number(value text, format text, places integer) RETURNS numeric
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    plain text := regexp_replace(format, '(?<!P)L|FM', '', 'gi');
    number numeric := to_number(CASE WHEN format !~* '(?<!P)L' THEN value ELSE regexp_replace(value, '\s*[$]\s*', '') END, plain);
    digits text := regexp_replace(value, '[^0-9.]', '', 'g');
BEGIN
    IF digits ~ '^[0-9]+[.]?[0-9]*$' AND abs(number) <> trunc(digits::numeric, places) THEN
        RAISE feature_not_supported USING MESSAGE = 'TO_NUMBER of ' || value || ', whose digits do not fit ' || format || ', is not supported';
    END IF;
    RETURN number;
END $$;

CREATE OR REPLACE FUNCTION redshift.finite(value numeric) RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF value = 'NaN' THEN
        RAISE invalid_text_representation USING MESSAGE = 'A DECIMAL cannot be NaN';
    END IF;
    RETURN value;
END $$;
