-- Takes a schema and a table. Domains are followed down to their base types.
WITH RECURSIVE typed AS (
    SELECT a.attrelid, a.attnum, a.attname, a.attnotnull, a.atttypid AS type, a.atttypmod AS modifier, false AS in_domain
    FROM pg_catalog.pg_attribute a
    JOIN pg_catalog.pg_class c ON c.oid = a.attrelid
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = $1 AND c.relname = $2 AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT attrelid, attnum, attname, attnotnull, t.typbasetype, t.typtypmod, true
    FROM typed
    JOIN pg_catalog.pg_type t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT
    attname,
    array_position(primary_key.conkey, attnum),
    NOT attnotnull,
    pg_catalog.format_type(type, modifier),
    CASE
        WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname::text
        -- A domain over an enum has no comparison operators.
        WHEN t.typtype = 'e' THEN CASE WHEN in_domain THEN 'enum domain' ELSE 'enum' END
        -- Off the search path, citext would sort one way and compare another.
        WHEN t.typname = 'citext' AND pg_catalog.pg_type_is_visible(t.oid) THEN 'citext'
    END,
    CASE WHEN type = 'pg_catalog.money'::regtype THEN scale(0::money::numeric) ELSE modifier END
FROM typed
JOIN pg_catalog.pg_type t ON t.oid = typed.type AND t.typtype <> 'd'
LEFT JOIN pg_catalog.pg_constraint primary_key ON primary_key.conrelid = attrelid AND primary_key.contype = 'p'
ORDER BY attnum
