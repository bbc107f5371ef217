DECLARE
  wanted record;
  published regclass;
  harm text;
  reader text := $4;
BEGIN
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE pubname = '$1') THEN
    CREATE PUBLICATION $1;
  END IF;
  FOR wanted IN SELECT * FROM (VALUES
    $2
  ) AS tables (schema, name) LOOP
    SELECT c.oid INTO published
    FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE lower(c.relname) = lower(wanted.name) AND c.relkind IN ('r', 'p')
      AND coalesce(lower(n.nspname) = lower(wanted.schema), pg_catalog.pg_table_is_visible(c.oid))
    ORDER BY c.relname = wanted.name DESC, n.nspname = wanted.schema DESC;
    IF NOT FOUND THEN
      RAISE 'There is no table %', wanted.name;
    END IF;
    -- Nothing is published that would make its own UPDATE and DELETE fail.
    WITH RECURSIVE family AS (
      SELECT published::oid AS oid
      UNION
      SELECT i.inhrelid FROM family JOIN pg_catalog.pg_inherits i ON i.inhparent = family.oid
    )
    SELECT min(c.oid::regclass || ' ' || $3) INTO harm
    FROM family
    JOIN pg_catalog.pg_class c USING (oid)
    CROSS JOIN LATERAL (SELECT $5 AS identity) named
    WHERE c.relkind IN ('r', 'p');
    IF harm IS NOT NULL THEN
      RAISE '%', harm;
    END IF;
    IF NOT EXISTS (
      SELECT FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = r.prpubid
      WHERE p.pubname = '$1' AND r.prrelid = published
    ) THEN
      EXECUTE format('ALTER PUBLICATION $1 ADD TABLE %s', published);
    END IF;
  END LOOP;
  IF reader IS NULL THEN
    RAISE NOTICE 'Also give the source user REPLICATION, or on RDS the role rds_replication';
  ELSIF EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = 'rds_replication') THEN
    EXECUTE format('GRANT rds_replication TO %I', reader);
  ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = reader AND (rolreplication OR rolsuper)) THEN
    EXECUTE format('ALTER ROLE %I REPLICATION', reader);
  END IF;
END
