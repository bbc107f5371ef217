-- Functions of SUPER arrays. Each gives NULL for what is no array.

CREATE OR REPLACE FUNCTION redshift.array_if(are_arrays boolean, items json[]) RETURNS json LANGUAGE sql STABLE
RETURN CASE WHEN are_arrays THEN array_to_json(items) END;

CREATE OR REPLACE FUNCTION redshift.concat_arrays(one json, other json) RETURNS json LANGUAGE sql STABLE
RETURN redshift.array_if(json_typeof(one) = 'array' AND json_typeof(other) = 'array',
    ARRAY(SELECT value FROM redshift.elements(one)) || ARRAY(SELECT value FROM redshift.elements(other)));

CREATE OR REPLACE FUNCTION redshift.subarray(whole json, start integer, length integer) RETURNS json LANGUAGE sql STABLE STRICT
RETURN redshift.array_if(json_typeof(whole) = 'array',
    ARRAY(SELECT value FROM redshift.elements(whole) WHERE place >= start AND place - start < length));

CREATE OR REPLACE FUNCTION redshift.distinct_elements(whole json) RETURNS json LANGUAGE sql STABLE
RETURN redshift.array_if(json_typeof(whole) = 'array', ARRAY(
    SELECT value FROM (
        SELECT DISTINCT ON (redshift.super_key(value)) value, place FROM redshift.elements(whole) ORDER BY redshift.super_key(value), place
    ) AS firsts ORDER BY place));

CREATE OR REPLACE FUNCTION redshift.flatten(whole json) RETURNS json LANGUAGE sql STABLE
RETURN redshift.array_if(json_typeof(whole) = 'array', ARRAY(
    WITH RECURSIVE item (value, path) AS (
        SELECT whole, ARRAY[0::bigint]
        UNION ALL
        SELECT inner_item.value, path || place FROM item, redshift.elements(item.value) AS inner_item
    )
    SELECT value FROM item WHERE json_typeof(value) IS DISTINCT FROM 'array' ORDER BY path));

-- Unless NULL can be found, it might be the value that is sought.
CREATE OR REPLACE FUNCTION redshift.places(whole json, sought json, finds_null boolean) RETURNS json LANGUAGE sql STABLE
RETURN (
    SELECT redshift.array_if(
        json_typeof(whole) = 'array' AND (finds_null OR (sought IS NOT NULL AND (bool_or(is_it) OR count(value) = count(*)))),
        coalesce(array_agg(to_json(place) ORDER BY place) FILTER (WHERE is_it), '{}'))
    FROM redshift.elements(whole), LATERAL (SELECT redshift.super_key(value) IS NOT DISTINCT FROM redshift.super_key(sought)) AS test (is_it)
);

-- The elements of `one` that `other` has too, or those that it lacks. Each of `other`'s stands for one of `one`'s.
CREATE OR REPLACE FUNCTION redshift.sift(one json, other json, as_sets boolean, keeps_shared boolean) RETURNS json LANGUAGE sql STABLE
RETURN redshift.array_if(json_typeof(one) = 'array' AND json_typeof(other) = 'array', ARRAY(
    SELECT value FROM (
        SELECT value, place, row_number() OVER (PARTITION BY redshift.super_key(value) ORDER BY place) AS nth FROM redshift.elements(one)
    ) AS counted
    WHERE (nth = 1 OR NOT as_sets) AND (nth <= json_array_length(redshift.places(other, value, true))) = keeps_shared ORDER BY place));

CREATE OR REPLACE FUNCTION redshift.sort_elements(whole json, ascends boolean, nulls_first boolean) RETURNS json LANGUAGE sql STABLE
RETURN redshift.array_if(json_typeof(whole) = 'array', ARRAY(
    SELECT value FROM redshift.elements(whole)
    ORDER BY (value IS NULL) <> coalesce(nulls_first, NOT ascends), CASE WHEN ascends THEN redshift.super_key(value) END, redshift.super_key(value) DESC));
