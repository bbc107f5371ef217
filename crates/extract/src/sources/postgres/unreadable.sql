-- Takes a schema and a table.
SELECT a.attname
FROM pg_catalog.pg_attribute a
JOIN pg_catalog.pg_class c ON c.oid = a.attrelid
WHERE c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = $1) AND c.relname = $2 AND a.attnum > 0 AND NOT a.attisdropped
  AND NOT has_column_privilege(c.oid, a.attnum, 'SELECT')
