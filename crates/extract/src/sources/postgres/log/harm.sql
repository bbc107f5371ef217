-- Why the table `c`, with the replica identity `identity`, could not be updated once it is published. Else NULL.
CASE
  WHEN c.relkind = 'p' THEN CASE
        WHEN NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
        THEN 'has no primary key that a new partition would take on. Give it one'
    END
    WHEN identity IS NULL THEN 'has no primary key that is not deferrable. Give it one, or a REPLICA IDENTITY'
  WHEN current_setting('server_version_num')::integer >= 180000 AND EXISTS (
    SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND attname::text = ANY (identity)
  ) THEN 'has a generated column in its replica identity. Give it another REPLICA IDENTITY'
END
