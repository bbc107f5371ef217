-- Takes a schema and a table. Gives a row if its engine, such as MyISAM, has no transactions.
SELECT 1
FROM information_schema.tables
WHERE table_schema = $1 AND table_name = $2 AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO')
