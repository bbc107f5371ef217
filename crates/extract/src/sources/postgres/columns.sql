-- Takes a schema and a table. Domains are followed down to their base types.
-- The schema is no join, which stale statistics would repeat for each tenant's table of that name.
WITH RECURSIVE root AS (
    SELECT c.oid
    FROM pg_catalog.pg_class c
    WHERE c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = $1) AND c.relname = $2
), family AS (
    SELECT oid FROM root
    UNION
    SELECT i.inhrelid FROM family JOIN pg_catalog.pg_inherits i ON i.inhparent = family.oid
), nullable AS (
    -- NOT NULL does not bind a foreign table, an heir that dropped it, or the rows from before a NOT VALID one.
    SELECT a.attname
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    WHERE c.oid = ANY (ARRAY(SELECT oid FROM family))
      AND (c.relkind = 'f' OR NOT c.relispartition OR c.oid = (SELECT oid FROM root))
      AND (c.relkind = 'f' OR NOT a.attnotnull OR a.attnum = ANY (ARRAY(
          SELECT conkey[1] FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated
      )))
), typed AS (
    SELECT attrelid, attnum, attname, atttypid AS type, atttypmod AS modifier, false AS in_domain
    FROM pg_catalog.pg_attribute
    WHERE attrelid = (SELECT oid FROM root) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attrelid, attnum, attname, t.typbasetype, t.typtypmod, true
    FROM typed
    JOIN pg_catalog.pg_type t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT
    attname,
    array_position(primary_key.conkey, attnum),
    attname IN (SELECT attname FROM nullable),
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
