-- Takes the publication's name, rows of a number, a schema, a table and an array of its key's columns,
-- `identity.sql` and `type_parts.sql`.
-- Gives a row for each table and each of its partitions: the number, its oid, whatever changes when its rows may have
-- without a word in the log, and why the log cannot serve it.
WITH RECURSIVE family AS (
  SELECT place, key, c.oid, c.oid AS root
  FROM (VALUES $2) wanted (place, schema, name, key)
  JOIN pg_catalog.pg_namespace n ON n.nspname = wanted.schema
  JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name
  UNION
  SELECT place, key, i.inhrelid, root FROM family JOIN pg_catalog.pg_inherits i ON i.inhparent = family.oid
), types AS (
  SELECT oid AS member, atttypid AS oid
  FROM family JOIN pg_catalog.pg_attribute ON attrelid = oid AND attnum > 0 AND atttypid >= 16384
  WHERE oid = root
  UNION
  SELECT member, part.oid
  FROM types $4
)
SELECT
  place,
  c.oid,
  ROW(
    c.relfilenode, c.relreplident, identity, membership.oids,
    ARRAY(SELECT xmin::text FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid ORDER BY 1),
    ARRAY(SELECT attnum || ' ' || atttypid FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
    -- A new label changes no row, and a renamed one does. Neither can be told from the other here.
    ARRAY(SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid IN (SELECT oid FROM types WHERE member = c.oid) ORDER BY oid),
    ARRAY(
      SELECT attnum || ' ' || atttypid
      FROM pg_catalog.pg_attribute
      WHERE attnum > 0 AND attrelid IN (SELECT typrelid FROM pg_catalog.pg_type JOIN types USING (oid) WHERE member = c.oid)
      ORDER BY attrelid, attnum
    )
  ),
  CASE
    WHEN c.relkind NOT IN ('r', 'p') OR c.relpersistence <> 'p' THEN 'the log does not have the changes of ' || c.oid::regclass
    WHEN membership.oids IS NULL AND NOT p.puballtables THEN c.oid::regclass || ' is not in the publication'
    WHEN membership.is_partial THEN 'it is published with a row filter or a list of columns'
    WHEN (to_jsonb(p) ->> 'pubviaroot')::boolean AND c.oid = root AND c.relispartition THEN 'it is published as a part of its parent'
    WHEN c.relkind = 'r' AND NOT coalesce(key <@ identity, false) THEN 'its key is not within the replica identity of ' || c.oid::regclass
    WHEN EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND attname::text = ANY (key))
      THEN 'its key has a generated column'
  END
FROM family
JOIN pg_catalog.pg_class c USING (oid)
JOIN pg_catalog.pg_publication p ON p.pubname = $1
CROSS JOIN LATERAL (SELECT $3 AS identity) named
CROSS JOIN LATERAL (
  SELECT
    array_agg(r.oid ORDER BY r.oid) AS oids,
    bool_or(coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL) AS is_partial
  FROM pg_catalog.pg_publication_rel r
  WHERE r.prpubid = p.oid AND r.prrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_ancestors(c.oid)))
) membership
ORDER BY place, c.oid
