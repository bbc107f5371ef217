-- AVG truncates: to BIGINT for integers, and to the input's scale for decimals.
CREATE OR REPLACE FUNCTION redshift.avg_step(state numeric[], value numeric) RETURNS numeric[]
LANGUAGE sql IMMUTABLE STRICT RETURN ARRAY[state[1] + 1, state[2] + value];

CREATE OR REPLACE FUNCTION redshift.avg_step(state numeric[], value bigint) RETURNS numeric[]
LANGUAGE sql IMMUTABLE STRICT RETURN ARRAY[state[1] + 1, state[2] + value];

CREATE OR REPLACE FUNCTION redshift.avg_whole(state bigint[]) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN state[2] / nullif(state[1], 0);

CREATE OR REPLACE FUNCTION redshift.avg_whole(state numeric[]) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN div(state[2], nullif(state[1], 0));

CREATE OR REPLACE FUNCTION redshift.avg_scaled(state numeric[]) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN div(state[2] * ('1e' || scale(state[2]))::numeric, nullif(state[1], 0))
    * ('1e-' || scale(state[2]))::numeric;

CREATE OR REPLACE AGGREGATE redshift.avg(smallint)
    (SFUNC = int2_avg_accum, STYPE = bigint[], INITCOND = '{0,0}', FINALFUNC = redshift.avg_whole);
CREATE OR REPLACE AGGREGATE redshift.avg(integer)
    (SFUNC = int4_avg_accum, STYPE = bigint[], INITCOND = '{0,0}', FINALFUNC = redshift.avg_whole);
CREATE OR REPLACE AGGREGATE redshift.avg(bigint)
    (SFUNC = redshift.avg_step, STYPE = numeric[], INITCOND = '{0,0}', FINALFUNC = redshift.avg_whole);
CREATE OR REPLACE AGGREGATE redshift.avg(numeric)
    (SFUNC = redshift.avg_step, STYPE = numeric[], INITCOND = '{0,0}', FINALFUNC = redshift.avg_scaled);

-- PostgreSQL widens this sum to NUMERIC. Redshift keeps BIGINT, and can overflow.
CREATE OR REPLACE AGGREGATE redshift.sum(bigint) (SFUNC = int8pl, STYPE = bigint);

-- Stands for a group whose values differ at most by trailing blanks.
CREATE OR REPLACE AGGREGATE redshift.group_member(text) (SFUNC = text_smaller, STYPE = text);

-- LISTAGG and the percentiles are given their values as an array, in order and without NULLs.
CREATE OR REPLACE FUNCTION redshift.join_list(items text[], delimiter text, is_distinct boolean)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog AS $$
DECLARE
    list text := (
        SELECT string_agg(item, coalesce(delimiter, '') ORDER BY place) FROM (
            SELECT item, place, row_number() OVER (PARTITION BY rtrim(item) ORDER BY place) AS nth
            FROM unnest(items) WITH ORDINALITY AS each_item (item, place) WHERE item <> ''
        ) AS counted WHERE nth = 1 OR NOT is_distinct);
BEGIN
    IF octet_length(list) > 65535 THEN
        RAISE 'Result size exceeds LISTAGG limit';
    END IF;
    RETURN list;
END $$;

CREATE OR REPLACE FUNCTION redshift.check_fraction(fraction numeric) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF fraction NOT BETWEEN 0 AND 1 THEN
        RAISE 'The percentile % is not between 0 and 1. Redshift would refuse this too', fraction;
    END IF;
    RETURN fraction;
END $$;

CREATE OR REPLACE FUNCTION redshift.pick(items anyarray, fraction numeric) RETURNS anyelement LANGUAGE sql IMMUTABLE AS $$
    SELECT items[greatest(1, ceil(redshift.check_fraction(fraction) * cardinality(items)))]
$$;

CREATE OR REPLACE FUNCTION redshift.interpolate(items anyarray, fraction numeric) RETURNS anyelement LANGUAGE sql STABLE AS $$
    SELECT items[floor(place)] + (items[ceil(place)] - items[floor(place)]) * (place - floor(place))
    FROM (SELECT 1 + redshift.check_fraction(fraction) * (cardinality(items) - 1)) AS at_fraction (place)
$$;

-- For IGNORE NULLS: the first so many values that are not NULL, and the last so many from the last backwards.
CREATE OR REPLACE FUNCTION redshift.add_early(kept anycompatiblearray, item anycompatible, count integer)
RETURNS anycompatiblearray LANGUAGE sql IMMUTABLE STRICT AS 'SELECT (array_append(kept, item))[1:count]';

CREATE OR REPLACE FUNCTION redshift.add_late(kept anycompatiblearray, item anycompatible, count integer)
RETURNS anycompatiblearray LANGUAGE sql IMMUTABLE STRICT AS 'SELECT (array_prepend(item, kept))[1:count]';

CREATE OR REPLACE AGGREGATE redshift.first_known(anycompatible, integer)
    (SFUNC = redshift.add_early, STYPE = anycompatiblearray, INITCOND = '{}');
CREATE OR REPLACE AGGREGATE redshift.last_known(anycompatible, integer)
    (SFUNC = redshift.add_late, STYPE = anycompatiblearray, INITCOND = '{}');

CREATE OR REPLACE FUNCTION redshift.super_least(one json, other json) RETURNS json LANGUAGE sql IMMUTABLE STRICT
RETURN CASE WHEN redshift.super_key(other) < redshift.super_key(one) THEN other ELSE one END;

CREATE OR REPLACE FUNCTION redshift.super_greatest(one json, other json) RETURNS json LANGUAGE sql IMMUTABLE STRICT
RETURN CASE WHEN redshift.super_key(other) > redshift.super_key(one) THEN other ELSE one END;

CREATE OR REPLACE AGGREGATE redshift.super_min(json) (SFUNC = redshift.super_least, STYPE = json);
CREATE OR REPLACE AGGREGATE redshift.super_max(json) (SFUNC = redshift.super_greatest, STYPE = json);

CREATE OR REPLACE FUNCTION redshift.keep_first(anyelement, anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT AS 'SELECT $1';

CREATE OR REPLACE AGGREGATE redshift.any_value(anyelement)
    (SFUNC = redshift.keep_first, STYPE = anyelement);
