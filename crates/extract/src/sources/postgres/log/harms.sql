-- Takes the publication's name, `identity.sql` and `harm.sql`.
SELECT c.oid::regclass || ' ' || harm
FROM (
  SELECT DISTINCT coalesce(tree.relid, c.oid) AS oid
  FROM pg_catalog.pg_publication_tables t
  JOIN pg_catalog.pg_namespace n ON n.nspname = t.schemaname
  JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
  LEFT JOIN LATERAL pg_catalog.pg_partition_tree(c.oid) tree ON true
  WHERE t.pubname = $1
    UNION
    SELECT r.prrelid FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $1
) published
JOIN pg_catalog.pg_class c USING (oid)
CROSS JOIN LATERAL (SELECT $2 AS identity) named
CROSS JOIN LATERAL (SELECT $3 AS harm) judged
WHERE c.relkind IN ('r', 'p') AND harm IS NOT NULL
UNION ALL
SELECT r.prrelid::regclass || ' is published with a row filter or a list of columns, which need not agree with its replica identity. Publish it whole'
FROM pg_catalog.pg_publication_rel r
JOIN pg_catalog.pg_publication p ON p.oid = r.prpubid
WHERE p.pubname = $1 AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL
