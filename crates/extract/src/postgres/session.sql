SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
-- The server's own zone, while it still applies.
SELECT current_setting('TimeZone'), extract(timezone FROM now())::integer;
SET default_transaction_read_only = on;
-- At a higher level a query keeps the snapshot from before its wait for a lock, in which a rewritten table is empty.
SET default_transaction_isolation = 'read committed';
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, YMD';
SET IntervalStyle = 'iso_8601';
SET extra_float_digits = 3;
SET bytea_output = 'hex';
SET standard_conforming_strings = on;
-- Fails a query that a policy would filter, where it would otherwise miss rows.
SET row_security = off;
-- Slices are the parallelism, and `max_connections` is the promise to the source.
SET max_parallel_workers_per_gather = 0;
SELECT set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name = 'transaction_timeout';
-- Such a database holds unchecked bytes. Taken as they are, bad ones fall under `bad_values`.
SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII';
