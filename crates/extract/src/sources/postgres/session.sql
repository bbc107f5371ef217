-- Takes the time limit of a wait for a lock, in milliseconds, our name, and the isolation level.
-- Every setting ends with the transaction, since behind a pooler the next one on this connection is the application's.
BEGIN ISOLATION LEVEL $3, READ ONLY;
-- Not at login: PgBouncer would leave it on the connection for a client that gives none.
SET LOCAL application_name = $2;
-- The order of day and month stays as the source has it, for a view or a `where:`.
SET LOCAL DateStyle = 'ISO';
SET LOCAL IntervalStyle = 'iso_8601';
SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex';
SET LOCAL standard_conforming_strings = on;
-- Fails a query that a policy would filter, where it would otherwise miss rows.
SET LOCAL row_security = off;
-- Slices are the parallelism, and `max_connections` is the promise to the source.
SET LOCAL max_parallel_workers_per_gather = 0;
SET LOCAL idle_in_transaction_session_timeout = 60000;
SET LOCAL lock_timeout = $1;
