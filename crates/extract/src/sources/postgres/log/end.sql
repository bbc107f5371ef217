-- Commits a message, which flushes the log up to here, and gives the place and the transactions that are then open.
-- It takes a transaction id, so the snapshot lists every earlier one that has not ended.
BEGIN READ WRITE;
SET LOCAL synchronous_commit = local;
SELECT pg_catalog.pg_logical_emit_message(true, 'nightshift', '') - '0/0';
COMMIT
