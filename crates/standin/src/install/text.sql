-- Functions of text and bytes. `mod.rs` puts the letters beyond ASCII in place of the two marks in angle brackets.

CREATE OR REPLACE FUNCTION redshift.lower_case(value text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN CASE WHEN octet_length(value) = length(value) THEN lower(value) ELSE translate(lower(value), '<UPPER>', '<LOWER>') END;
END $$;

CREATE OR REPLACE FUNCTION redshift.upper_case(value text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN CASE WHEN octet_length(value) = length(value) THEN upper(value) ELSE translate(upper(value), '<LOWER>', '<UPPER>') END;
END $$;

CREATE OR REPLACE FUNCTION redshift.title_case(value text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN CASE WHEN octet_length(value) = length(value) THEN initcap(value) ELSE (
    SELECT string_agg(redshift.upper_case(left(word[1], 1)) || redshift.lower_case(substr(word[1], 2)), '' ORDER BY number)
    FROM regexp_matches(value, '[[:alnum:]\u00c0-\u1fff]+|.', 'g') WITH ORDINALITY AS words (word, number)
) END;

-- A cast to VARCHAR(n) counts bytes, and splits no character.
CREATE OR REPLACE FUNCTION redshift.first_bytes(value text, width integer) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    WHILE octet_length(value) > width LOOP
        value := left(value, least(width, length(value) - (octet_length(value) - width + 3) / 4));
    END LOOP;
    RETURN value;
END $$;

CREATE OR REPLACE FUNCTION redshift.at_least(value integer, lowest integer, function text) RETURNS integer
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF value < lowest THEN
        RAISE '% takes no count or position below %. Redshift would refuse this too', upper(function), lowest;
    END IF;
    RETURN value;
END $$;

-- H and W do not part two letters of one code, as a vowel does.
CREATE OR REPLACE FUNCTION redshift.soundex(value text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN (
    SELECT CASE letters WHEN '' THEN '' ELSE rpad(left(letters, 1) || replace(substr(regexp_replace(
        translate(left(letters, 1) || translate(substr(letters, 2), 'HW', ''), 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', '01230120022455012623010202'),
        '(.)\1+', '\1', 'g'), 2), '0', ''), 4, '0') END
    FROM regexp_replace(upper(value), '[^A-Z]', '', 'g') AS letters
);

CREATE OR REPLACE FUNCTION redshift.difference(one text, other text) RETURNS integer LANGUAGE sql IMMUTABLE STRICT
RETURN (
    SELECT CASE WHEN a = '' AND b = '' THEN 1 ELSE count(*) FILTER (WHERE substr(a, place, 1) = substr(b, place, 1)) END
    FROM redshift.soundex(one) AS a, redshift.soundex(other) AS b, generate_series(1, 4) AS place GROUP BY a, b
);

CREATE OR REPLACE FUNCTION redshift.from_hex(digits text) RETURNS bytea
LANGUAGE sql IMMUTABLE RETURN decode(repeat('0', length(digits) % 2) || digits, 'hex');

CREATE OR REPLACE FUNCTION redshift.to_varbyte(value text, format text) RETURNS bytea LANGUAGE sql STABLE STRICT
RETURN CASE translate(lower(format), '-_', '')
    WHEN 'hex' THEN redshift.from_hex(value)
    WHEN 'utf8' THEN convert_to(value, 'UTF8')
    WHEN 'binary' THEN substr(varbit_send((repeat('0', (8 - length(value) % 8) % 8) || value)::varbit), 5)
    ELSE decode(value, CASE lower(format) WHEN 'base64' THEN 'base64' ELSE '"' || format || '"' END)
END;

CREATE OR REPLACE FUNCTION redshift.from_varbyte(value bytea, format text) RETURNS text LANGUAGE sql STABLE STRICT
RETURN CASE translate(lower(format), '-_', '')
    WHEN 'utf8' THEN convert_from(value, 'UTF8')
    WHEN 'binary' THEN ('x' || encode(value, 'hex'))::varbit::text
    ELSE replace(encode(value, CASE WHEN lower(format) IN ('hex', 'base64') THEN format ELSE '"' || format || '"' END), E'\n', '')
END;

CREATE OR REPLACE FUNCTION redshift.bitwise(operator text, one bytea, other bytea) RETURNS bytea LANGUAGE sql STABLE STRICT
RETURN (
    SELECT substr(varbit_send(CASE operator WHEN '&' THEN a & b WHEN '|' THEN a | b WHEN '#' THEN a # b ELSE ~ a END), 5)
    FROM CAST('x' || encode(one, 'hex') AS varbit) AS a, CAST('x' || encode(other, 'hex') AS varbit) AS b
);

CREATE OR REPLACE FUNCTION redshift.bytes_as_integer(value bytea) RETURNS bigint LANGUAGE sql STABLE STRICT
RETURN CASE length(value)
    WHEN 2 THEN ('x' || encode(value, 'hex') || '0000')::bit(32)::integer >> 16
    WHEN 4 THEN ('x' || encode(value, 'hex'))::bit(32)::integer
    ELSE ('x' || encode(value, 'hex'))::varbit::bit(64)::bigint >> (64 - 8 * length(value))
END;
