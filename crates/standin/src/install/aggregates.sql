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

CREATE OR REPLACE FUNCTION redshift.listagg_step(list text, value anycompatible, delimiter text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    list := coalesce(list || delimiter || value::text, list, value::text);
    IF octet_length(list) > 65535 THEN
        RAISE 'Result size exceeds LISTAGG limit';
    END IF;
    RETURN list;
END $$;

CREATE OR REPLACE AGGREGATE redshift.listagg(anycompatible, text)
    (SFUNC = redshift.listagg_step, STYPE = text);

CREATE OR REPLACE FUNCTION redshift.keep_first(anyelement, anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT AS 'SELECT $1';

CREATE OR REPLACE AGGREGATE redshift.any_value(anyelement)
    (SFUNC = redshift.keep_first, STYPE = anyelement);
