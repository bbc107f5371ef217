-- The server's own zone, its offset and its SQL mode, before the session changes them, and its version.
SELECT @@time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()), VERSION(), @@sql_mode LIMIT 1
