-- Takes the publication's name, and ours.
SELECT
  current_setting('wal_level'),
  pg_catalog.pg_is_in_recovery(),
  p.oid || ' ' || p.xmin,
  p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate,
  wanted.name,
  s.confirmed_flush_lsn - '0/0',
  -- Not every version has these columns.
  s.slot_name IS NOT NULL AND (s.restart_lsn IS NULL OR s.plugin <> 'pgoutput' OR to_jsonb(s) ->> 'wal_status' = 'lost'
    OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL),
  (SELECT pid FROM pg_catalog.pg_stat_activity WHERE pid = s.active_pid AND usename = session_user AND application_name = $2),
  CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_current_wal_lsn() - s.restart_lsn END,
  to_jsonb(s) ->> 'safe_wal_size',
  (SELECT nullif(setting, '0') FROM pg_catalog.pg_settings WHERE name = 'idle_replication_slot_timeout'),
  s.slot_name IS NOT NULL
FROM (SELECT $1 || '_' || oid AS name FROM pg_catalog.pg_database WHERE datname = current_database()) wanted
LEFT JOIN pg_catalog.pg_publication p ON p.pubname = $1
LEFT JOIN pg_catalog.pg_replication_slots s ON s.slot_name = wanted.name
