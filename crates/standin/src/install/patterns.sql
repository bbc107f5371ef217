-- Regular expressions. Redshift's are Perl's where PostgreSQL's are Tcl's.

-- PostgreSQL makes a whole pattern as lazy or as greedy as its first quantifier, which would give other matches.
CREATE OR REPLACE FUNCTION redshift.pattern(pattern text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog AS $$
DECLARE
    bare text := regexp_replace(pattern, '\\.|\[\^?\]?(\[:\w+:\]|[^]])*\]|\(\?', 'x', 'g');
    greedy text := regexp_replace(bare, '[*+?}]\?', '', 'g');
BEGIN
    IF greedy <> bare AND greedy ~ '[*+?|]|,\d*\}' THEN
        RAISE feature_not_supported USING MESSAGE = 'A pattern with a lazy quantifier beside a greedy one or an alternative is not supported';
    END IF;
    RETURN (
        SELECT coalesce(string_agg(CASE part[1]
            WHEN '\b' THEN '\y' WHEN '\B' THEN '\Y' WHEN '\<' THEN '\m' WHEN '\>' THEN '\M' WHEN '\z' THEN '\Z' ELSE part[1]
        END, '' ORDER BY number), '')
        FROM regexp_matches(pattern, '\\.?|[^\\]+', 'g') WITH ORDINALITY AS parts (part, number)
    );
END $$;

CREATE OR REPLACE FUNCTION redshift.pattern_flags(flags text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF flags !~ '^[ciep]*$' THEN
        RAISE 'The parameters of a regular expression are c, i, e and p, not %. Redshift would refuse this too', flags;
    END IF;
    RETURN translate(flags, 'ep', '');
END $$;

-- With `e`, the first group stands for the match, if the pattern has one.
CREATE OR REPLACE FUNCTION redshift.pattern_group(pattern text, flags text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN (strpos(flags, 'e') > 0 AND regexp_replace(pattern, '\\.|\[[^]]*\]', '', 'g') ~ '\((?!\?)')::integer;

CREATE OR REPLACE FUNCTION redshift.count_matches(source text, pattern text, start integer, flags text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN regexp_count(source, redshift.pattern(pattern), start + greatest(1 - start, 0), redshift.pattern_flags(flags));

CREATE OR REPLACE FUNCTION redshift.place_of_match(source text, pattern text, start integer, nth integer, at_end integer, flags text)
RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN nth < 1 THEN 0 ELSE regexp_instr(source, redshift.pattern(pattern), start + greatest(1 - start, 0), nth,
    (at_end <> 0)::integer, redshift.pattern_flags(flags), redshift.pattern_group(pattern, flags)) END;

-- No match gives '', where PostgreSQL gives NULL.
CREATE OR REPLACE FUNCTION redshift.text_of_match(source text, pattern text, start integer, nth integer, flags text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN num_nulls(source, pattern, start, nth, flags) > 0 THEN NULL WHEN nth < 1 THEN '' ELSE coalesce(
    regexp_substr(source, redshift.pattern(pattern), greatest(start, 1), nth, redshift.pattern_flags(flags),
        redshift.pattern_group(pattern, flags)), '') END;

-- Replaces every match. A group may be written $1 as well as \1.
CREATE OR REPLACE FUNCTION redshift.replace_matches(source text, pattern text, replacement text, start integer, flags text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(source, redshift.pattern(pattern), regexp_replace(replacement, '(?<!\\)\$(\d)', '\\\1', 'g'),
    start + greatest(1 - start, 0), 0, redshift.pattern_flags(flags));
