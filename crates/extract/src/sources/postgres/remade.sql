-- The tables that this transaction has read, and that are no longer what its snapshot knows them as.
-- One that was rewritten, truncated or swapped in since then would look empty. Functions see the catalogue as it is now.
SELECT l.relation::regclass
FROM pg_catalog.pg_locks l
LEFT JOIN pg_catalog.pg_class c ON c.oid = l.relation
LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE l.pid = pg_catalog.pg_backend_pid()
  AND l.locktype = 'relation'
  AND l.relation >= 16384
  AND (c.oid IS NULL OR c.relkind IN ('r', 'p', 'm', 'v') AND (
    c.relfilenode <> coalesce(pg_catalog.pg_relation_filenode(c.oid), 0)
    OR c.relispartition <> coalesce(pg_catalog.pg_partition_root(c.oid) <> c.oid, false)
    OR (pg_catalog.pg_identify_object('pg_catalog.pg_class'::regclass, c.oid, 0)).identity <> format('%I.%I', n.nspname, c.relname)
  ))
