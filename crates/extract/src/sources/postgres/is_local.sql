-- Takes a table's quoted name. A foreign table's rows are in no snapshot of this server.
WITH RECURSIVE family AS (
  SELECT $1::regclass::oid AS oid
  UNION
  SELECT i.inhrelid FROM family JOIN pg_catalog.pg_inherits i ON i.inhparent = family.oid
)
SELECT NOT EXISTS (SELECT FROM family JOIN pg_catalog.pg_class c USING (oid) WHERE c.relkind = 'f')
