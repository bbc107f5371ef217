-- SUPER values are `json` without white space, which keeps the order of attributes and every digit.
-- As in Redshift, a value that is JSON's null as a whole is NULL.

CREATE OR REPLACE FUNCTION redshift.known(value json) RETURNS json LANGUAGE sql IMMUTABLE
RETURN nullif(value::text, 'null')::json;

CREATE OR REPLACE FUNCTION redshift.only(value json, kind text) RETURNS json LANGUAGE sql IMMUTABLE
RETURN CASE WHEN json_typeof(value) = kind THEN value END;

CREATE OR REPLACE FUNCTION redshift.element(value json, place integer) RETURNS json LANGUAGE sql IMMUTABLE
RETURN CASE WHEN place >= 0 THEN redshift.known(value -> place) END;

CREATE OR REPLACE FUNCTION redshift.elements(whole json) RETURNS TABLE (value json, place bigint) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT redshift.known(item), number - 1 FROM json_array_elements(redshift.only(whole, 'array')) WITH ORDINALITY AS items (item, number);
END;

CREATE OR REPLACE FUNCTION redshift.attributes(whole json) RETURNS TABLE (value json, place varchar) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT redshift.known(item), name FROM json_each(redshift.only(whole, 'object')) AS items (name, item);
END;

CREATE OR REPLACE FUNCTION redshift.compact(value text) RETURNS json LANGUAGE sql IMMUTABLE
RETURN regexp_replace(value::json::text, '("(?:[^"\\]|\\.)*")|\s+', '\1', 'g')::json;

CREATE OR REPLACE FUNCTION redshift.check_super(value json, depth integer) RETURNS void
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog AS $$
BEGIN
    IF json_typeof(value) = 'string' AND octet_length(value #>> '{}') > 65535 THEN
        RAISE data_exception USING MESSAGE = 'String value exceeds the max size of 65535 bytes';
    ELSIF json_typeof(value) IN ('array', 'object') AND depth >= 1000 THEN
        RAISE data_exception USING MESSAGE = 'Nesting exceeds the maximum depth of SUPER';
    ELSIF (SELECT count(*) > count(DISTINCT place) FROM redshift.attributes(value)) THEN
        RAISE data_exception USING MESSAGE = 'SUPER value has duplicate attributes';
    END IF;
    PERFORM redshift.check_super(item.value, depth + 1) FROM redshift.attributes(value) AS item;
    PERFORM redshift.check_super(item.value, depth + 1) FROM redshift.elements(value) AS item;
END $$;

-- Not IMMUTABLE, so that a bad constant fails only where a CASE comes to it.
CREATE OR REPLACE FUNCTION redshift.parse_super(source text) RETURNS json LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    parsed json := redshift.compact(source);
BEGIN
    PERFORM redshift.check_super(parsed, 0);
    RETURN redshift.known(parsed);
END $$;

CREATE OR REPLACE FUNCTION redshift.can_parse_super(source text) RETURNS boolean LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    PERFORM redshift.parse_super(source);
    RETURN true;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END $$;

CREATE OR REPLACE FUNCTION redshift.serialize(value json) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF octet_length(value::text) > 65535 THEN
        RAISE 'JSON_SERIALIZE: the value exceeds the max size of a VARCHAR, 65535 bytes';
    END IF;
    RETURN coalesce(value::text, 'null');
END $$;

-- For the functions that read JSON from text. An empty `kind` takes any array or object.
CREATE OR REPLACE FUNCTION redshift.json_of(source text, kind text, null_if_invalid boolean) RETURNS json
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF json_typeof(source::json) IN (coalesce(nullif(kind, ''), 'array'), coalesce(nullif(kind, ''), 'object')) THEN
        RETURN redshift.compact(source);
    END IF;
    RAISE data_exception;
EXCEPTION WHEN data_exception THEN
    IF null_if_invalid THEN
        RETURN NULL;
    END IF;
    RAISE 'JSON parsing error: invalid json %', coalesce(nullif(kind, ''), 'object');
END $$;

CREATE OR REPLACE FUNCTION redshift.is_json_of(source text, kind text) RETURNS boolean LANGUAGE sql STABLE STRICT
RETURN redshift.json_of(source, kind, true) IS NOT NULL;

-- The first item is the JSON, and the others are the path.
CREATE OR REPLACE FUNCTION redshift.path_text(items text[], null_if_invalid boolean) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN array_position(items, NULL) IS NULL THEN redshift.json_of(items[1], '', null_if_invalid) #>> items[2:] END;

CREATE OR REPLACE FUNCTION redshift.float_as_super(value double precision) RETURNS json LANGUAGE sql STABLE
RETURN regexp_replace(btrim(to_char(value, '9.99999999999999EEEE')), '\.?0*e([+-])0?(\d)', 'e\1\2')::json;

-- Casts. One that does not fit gives NULL.
CREATE OR REPLACE FUNCTION redshift.super_text(value json) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN json_typeof(value) NOT IN ('array', 'object') THEN value #>> '{}' END;

CREATE OR REPLACE FUNCTION redshift.only_number(value json) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN redshift.only(value, 'number')::text::numeric;

CREATE OR REPLACE FUNCTION redshift.super_number(value json) RETURNS numeric LANGUAGE sql STABLE
RETURN CASE json_typeof(value)
    WHEN 'string' THEN redshift.try_cast(value #>> '{}', 'numeric')::numeric
    WHEN 'boolean' THEN value::text::boolean::integer
    ELSE redshift.only_number(value)
END;

CREATE OR REPLACE FUNCTION redshift.super_boolean(value json) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value::text ~ '^-?\d+$' THEN value::text::numeric <> 0 ELSE redshift.only(value, 'boolean')::text::boolean END;

-- What a value is compared and sorted by: the rank of its type, and itself without trailing blanks.
CREATE OR REPLACE FUNCTION redshift.super_key(value json) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value IS NOT NULL THEN
    to_jsonb(array_position('{boolean,number,string,array,object}', json_typeof(value)))
    || jsonb_build_array(CASE json_typeof(value) WHEN 'string' THEN to_jsonb(rtrim(value #>> '{}')) ELSE value::jsonb END) END;

CREATE OR REPLACE FUNCTION redshift.super_order(one jsonb, other jsonb) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN one -> 0 = other -> 0 THEN jsonb_cmp(one, other) END;

CREATE OR REPLACE FUNCTION redshift.super_arithmetic(one json, operator text, other json) RETURNS json LANGUAGE sql STABLE
RETURN (
    SELECT CASE WHEN operator = '+' AND json_typeof(one) = 'string' AND json_typeof(other) = 'string'
        THEN to_json((one #>> '{}') || (other #>> '{}'))
        ELSE to_json(CASE operator WHEN '+' THEN a + b WHEN '-' THEN a - b WHEN '*' THEN a * b WHEN '%' THEN a % b
            ELSE CASE WHEN scale(a) + scale(b) = 0 THEN div(a, b) ELSE trunc(a / b, greatest(4, scale(a) + length(trunc(abs(b))::text) + 1)) END
        END)
    END
    FROM redshift.only_number(one) AS a, redshift.only_number(other) AS b
);

CREATE OR REPLACE FUNCTION redshift.super_is(value json, test text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(CASE test
    WHEN 'is_varchar' THEN json_typeof(value) = 'string'
    WHEN 'is_char' THEN json_typeof(value) = 'string' AND octet_length(value #>> '{}') = length(value #>> '{}')
    WHEN 'is_scalar' THEN json_typeof(value) NOT IN ('array', 'object')
    WHEN 'is_float' THEN value::text ~ '^-?[\d.]+[eE]'
    WHEN 'is_decimal' THEN value::text ~ '^-?[\d.]+$'
    WHEN 'is_smallint' THEN value::text ~ '^-?\d+$' AND redshift.only_number(value) BETWEEN -32768 AND 32767
    WHEN 'is_integer' THEN value::text ~ '^-?\d+$' AND redshift.only_number(value) BETWEEN -2147483648 AND 2147483647
    WHEN 'is_bigint' THEN value::text ~ '^-?\d+$' AND redshift.only_number(value) BETWEEN -9223372036854775808 AND 9223372036854775807
    ELSE json_typeof(value) = substr(test, 4)
END, false);

CREATE OR REPLACE FUNCTION redshift.object_of(names text[], items json[]) RETURNS json LANGUAGE sql STABLE
RETURN redshift.parse_super((
    SELECT coalesce(json_object_agg(name, item ORDER BY number), '{}')::text
    FROM unnest(names, items) WITH ORDINALITY AS pairs (name, item, number)
));

CREATE OR REPLACE FUNCTION redshift.count_attributes(value json) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN json_typeof(value) = 'object' THEN (SELECT count(*) FROM redshift.attributes(value)) END;

-- A string that a colon follows is a name. An escape keeps its case.
CREATE OR REPLACE FUNCTION redshift.recase_names(value json, function text) RETURNS json LANGUAGE sql STABLE
RETURN redshift.parse_super((
    SELECT string_agg(CASE
        WHEN part[1] NOT LIKE '"%":' THEN part[1]
        WHEN function LIKE 'lower%' THEN to_json(redshift.lower_case(left(part[1], -1)::json #>> '{}')) || ':'
        ELSE to_json(redshift.upper_case(left(part[1], -1)::json #>> '{}')) || ':'
    END, '' ORDER BY number)
    FROM regexp_matches(value::text, '"(?:[^"\\]|\\.)*":?|[^"]+', 'g') WITH ORDINALITY AS parts (part, number)
));
