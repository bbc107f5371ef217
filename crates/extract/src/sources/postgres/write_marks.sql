-- Takes a schema, a table, an array of the columns that are read, and `type_parts.sql`.
-- Gives a row if `xmin` shows each change of them.
-- The row has whatever else can change a value: a column made anew, an enum's labels, and a start of the server,
-- after which it may be a restored one that gives out the same transaction ids again.
WITH RECURSIVE root AS (
    SELECT c.oid
    FROM pg_catalog.pg_class c
    WHERE c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = $1) AND c.relname = $2
), family AS (
    SELECT oid FROM root
    UNION
    SELECT i.inhrelid FROM family JOIN pg_catalog.pg_inherits i ON i.inhparent = family.oid
), wanted AS (
    SELECT attnum, atttypid, attgenerated
    FROM pg_catalog.pg_attribute
    WHERE attrelid = (SELECT oid FROM root) AND attname::text = ANY ($3::text[])
), types AS (
    SELECT atttypid AS oid FROM wanted
    UNION
    SELECT part.oid
    FROM types $4
)
SELECT
    pg_catalog.pg_postmaster_start_time(),
    ARRAY(SELECT attnum FROM wanted ORDER BY 1),
    ARRAY(SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid IN (SELECT oid FROM types) ORDER BY oid),
    ARRAY(
        SELECT attnum || ' ' || atttypid
        FROM pg_catalog.pg_attribute
        WHERE attnum > 0 AND attrelid IN (SELECT typrelid FROM pg_catalog.pg_type WHERE oid IN (SELECT oid FROM types))
        ORDER BY attrelid, attnum
    )
FROM root
WHERE has_table_privilege(root.oid, 'SELECT')
  AND NOT EXISTS (SELECT FROM wanted WHERE attgenerated = 'v')
  AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_class c
      LEFT JOIN pg_catalog.pg_am am ON am.oid = c.relam
      WHERE c.oid IN (SELECT oid FROM family) AND c.relkind <> 'p' AND am.amname IS DISTINCT FROM 'heap'
  )
