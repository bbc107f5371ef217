SELECT attname::text, atttypid::regtype::text, attnotnull,
       redshift.byte_width(attrelid, attnum, atttypid, atttypmod),
       information_schema._pg_numeric_scale(atttypid, atttypmod)
FROM pg_attribute
WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
ORDER BY attnum
