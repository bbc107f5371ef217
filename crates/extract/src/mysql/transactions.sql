-- The start of the oldest transaction that can write or is our own, and whether ours is listed.
SELECT CAST(UNIX_TIMESTAMP(MIN(trx_started)) * 1000000 AS SIGNED), MAX(trx_mysql_thread_id = CONNECTION_ID())
FROM information_schema.innodb_trx
WHERE trx_is_read_only = 0 OR trx_mysql_thread_id = CONNECTION_ID()
