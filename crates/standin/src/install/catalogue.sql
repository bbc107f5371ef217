-- Redshift's system views about tables and loads.

CREATE OR REPLACE VIEW redshift.svv_columns AS
SELECT current_database() AS table_catalog,
       n.nspname AS table_schema,
       c.relname AS table_name,
       a.attname AS column_name,
       a.attnum::integer AS ordinal_position,
       CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END AS is_nullable,
       CASE a.atttypid
           WHEN 'bytea'::regtype THEN 'binary varying'
           WHEN 'text'::regtype THEN 'character varying'
           WHEN 'json'::regtype THEN 'super'
           ELSE format_type(a.atttypid, NULL)
       END AS data_type,
       -- AWS promises a length only for character types.
       CASE WHEN a.atttypid <> 'bytea'::regtype THEN redshift.byte_width(a.attrelid, a.attnum, a.atttypid, a.atttypmod) END
           AS character_maximum_length,
       information_schema._pg_numeric_precision(a.atttypid, a.atttypmod) AS numeric_precision,
       information_schema._pg_numeric_scale(a.atttypid, a.atttypmod) AS numeric_scale,
       col_description(c.oid, a.attnum) AS remarks
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'v', 'm') AND has_table_privilege(c.oid, 'SELECT, INSERT, UPDATE, DELETE');

-- PostgreSQL keeps no width for `bytea` and `text`.
CREATE OR REPLACE VIEW redshift_catalog.pg_attribute AS
SELECT attrelid, attname, atttypid, attlen, attnum, attnotnull, atthasdef, attisdropped,
       CASE WHEN atttypid IN ('bytea'::regtype, 'text'::regtype) OR (atttypid = 'varchar'::regtype AND atttypmod < 0)
           THEN redshift.byte_width(attrelid, attnum, atttypid, atttypmod) + 4 ELSE atttypmod END AS atttypmod
FROM pg_attribute;
GRANT SELECT ON redshift_catalog.pg_attribute TO PUBLIC;

CREATE OR REPLACE FUNCTION redshift.type_name(type oid, modifier integer) RETURNS text LANGUAGE sql STABLE
RETURN CASE type
    WHEN 'bytea'::regtype THEN 'binary varying' || coalesce('(' || nullif(modifier, -1) - 4 || ')', '')
    WHEN 'text'::regtype THEN format_type('varchar'::regtype, modifier)
    WHEN 'json'::regtype THEN 'super'
    ELSE format_type(type, modifier)
END;

-- A column that declares no encoding shows the one that Redshift would assign.
CREATE OR REPLACE VIEW redshift.svv_redshift_columns AS
SELECT current_database() AS database_name,
       n.nspname AS schema_name,
       c.relname AS table_name,
       a.attname AS column_name,
       a.attnum::integer AS ordinal_position,
       CASE a.atttypid
           WHEN 'bytea'::regtype
               THEN format('binary varying(%s)', redshift.byte_width(a.attrelid, a.attnum, a.atttypid, a.atttypmod))
           WHEN 'json'::regtype THEN 'super'
           ELSE format_type(a.atttypid, a.atttypmod)
       END AS data_type,
       (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum)
           AS column_default,
       CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END AS is_nullable,
       coalesce(replace(redshift.declared_encoding(c.oid, a.attnum), 'raw', 'none'), CASE
           WHEN c.relkind = 'v' OR c.relpersistence = 't' OR a.attnum = ANY (sortkey.conkey) THEN 'none'
           WHEN a.atttypid IN ('bool'::regtype, 'float4'::regtype, 'float8'::regtype) THEN 'none'
           WHEN a.atttypid IN ('varchar'::regtype, 'bpchar'::regtype, 'text'::regtype, 'bytea'::regtype) THEN 'lzo'
           WHEN a.atttypid = 'json'::regtype THEN 'zstd'
           ELSE 'az64'
       END) AS encoding,
       EXISTS (SELECT FROM redshift.column_constraints(c.oid, a.attnum, 'redshift_diststyle_key')) AS distkey,
       coalesce(array_position(sortkey.conkey, a.attnum), 0) AS sortkey,
       array_to_string(a.attacl, ',') AS column_acl,
       col_description(c.oid, a.attnum) AS remarks
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_constraint AS sortkey ON sortkey.conrelid = c.oid AND sortkey.conname = 'redshift_sortkey'
WHERE c.relkind IN ('r', 'v', 'm') AND has_table_privilege(c.oid, 'SELECT, INSERT, UPDATE, DELETE')
  AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'redshift', 'redshift_catalog');

CREATE OR REPLACE FUNCTION redshift.row_count(relation regclass) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    total bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM %s', relation) INTO total;
    RETURN total;
END $$;

-- This locks the table. Its cost, and taking the schema too, put it after a query's own filters.
CREATE OR REPLACE FUNCTION redshift.has_pages(schema_id oid, relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE COST 10000 AS $$
BEGIN
    RETURN has_schema_privilege(schema_id, 'USAGE') AND pg_relation_size(relation) > 0;
END $$;

-- As in Redshift, an empty table is not listed.
CREATE OR REPLACE VIEW redshift.svv_table_info AS
SELECT current_database() AS database,
       n.nspname AS schema,
       c.oid AS table_id,
       c.relname AS "table",
       coalesce((
           SELECT upper(split_part(k.conname, '_', 3)) || coalesce('(' || a.attname || ')', '')
           FROM pg_constraint AS k
           LEFT JOIN pg_attribute AS a ON a.attrelid = k.conrelid AND a.attnum = k.conkey[1]
           WHERE k.conrelid = c.oid AND starts_with(k.conname, 'redshift_diststyle_')
       ), 'AUTO(EVEN)') AS diststyle,
       coalesce(first_sorted.attname::text, 'AUTO(SORTKEY)') AS sortkey1,
       coalesce(cardinality(sortkey.conkey), 0) AS sortkey_num,
       ceil(pg_relation_size(c.oid) / 1048576.0)::bigint AS size,
       CASE WHEN sortkey.oid IS NOT NULL THEN redshift.unsorted_percent(c.oid) END::numeric(5, 2) AS unsorted,
       0::numeric(5, 2) AS stats_off,
       redshift.row_count(c.oid)::numeric(38, 0) AS tbl_rows,
       redshift.row_count(c.oid)::numeric(38, 0) AS estimated_visible_rows
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
LEFT JOIN pg_constraint AS sortkey ON sortkey.conrelid = c.oid AND sortkey.conname = 'redshift_sortkey'
LEFT JOIN pg_attribute AS first_sorted
    ON first_sorted.attrelid = c.oid AND first_sorted.attnum = sortkey.conkey[1]
WHERE c.relkind = 'r' AND c.relpersistence = 'p'
  AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'redshift')
  AND has_table_privilege(c.oid, 'SELECT') AND redshift.has_pages(n.oid, c.oid);

CREATE TABLE IF NOT EXISTS redshift.sys_load_error_detail (
    query_id bigint NOT NULL,
    session_id integer NOT NULL DEFAULT pg_backend_pid(),
    database_name text NOT NULL DEFAULT current_database(),
    start_time timestamp NOT NULL DEFAULT localtimestamp,
    file_name text NOT NULL,
    line_number bigint NOT NULL,
    column_name text NOT NULL,
    error_message text NOT NULL
);

GRANT SELECT ON redshift.svv_columns, redshift.svv_redshift_columns, redshift.svv_table_info TO PUBLIC;
GRANT SELECT, INSERT ON redshift.sys_load_error_detail TO nightshift;
