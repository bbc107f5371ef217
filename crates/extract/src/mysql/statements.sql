-- Takes a pattern for our own statements. Gives the clock, the oldest running statement and three signs of a replica.
-- A statement's NOW() is fixed when it starts, which may be long before InnoDB hears of it.
-- The aggregates are kept apart, because beside them MariaDB reads @@read_only as 0.
SELECT
    CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED),
    (UNIX_TIMESTAMP() - 1 - (
        SELECT MAX(CAST(time AS SIGNED)) FROM information_schema.processlist WHERE info NOT LIKE $1
    )) * 1000000,
    (SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon'),
    @@read_only,
    @@innodb_read_only
