-- Ordinary and materialized views.

-- In Redshift a materialized view is of the same kind as any other view.
DO $$
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW redshift_catalog.pg_class AS SELECT %s FROM pg_class', (
        SELECT string_agg(CASE attname
            WHEN 'relkind' THEN $kind$CASE relkind WHEN 'm' THEN 'v' ELSE relkind END AS relkind$kind$
            ELSE quote_ident(attname) END, ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = 'pg_class'::regclass AND attnum > 0));
END $$;

-- Redshift accepts the text that it deparsed. PostgreSQL's would not pass the translator, so each
-- text handed out is remembered. There is no unique index, which would make two askers conflict.
CREATE TABLE IF NOT EXISTS redshift.handed_out (digest text NOT NULL);

CREATE OR REPLACE FUNCTION redshift.was_handed_out(query text) RETURNS boolean
LANGUAGE sql STABLE RETURN EXISTS (SELECT FROM redshift.handed_out WHERE digest = md5(query));

-- Never the pretty form, whose dropped parentheses may not read back alike.
CREATE OR REPLACE FUNCTION redshift.view_definition(view_id regclass) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    query text := coalesce(redshift.late_source(view_id), redshift.late_query(view_id));
BEGIN
    IF query IS NOT NULL THEN
        RETURN format('CREATE VIEW %s AS %s WITH NO SCHEMA BINDING;', view_id, query);
    END IF;
    query := btrim(pg_get_viewdef(view_id), E' \n;');
    IF query IS NULL THEN
        RETURN 'Not a view';
    ELSIF EXISTS (SELECT FROM pg_class WHERE oid = view_id AND relkind = 'm') THEN
        RETURN format('CREATE MATERIALIZED VIEW %s AS %s;', view_id, query);
    END IF;
    INSERT INTO redshift.handed_out SELECT md5(query) WHERE NOT redshift.was_handed_out(query);
    RETURN ' ' || query || ';';
END $$;

-- A column number of 0 stands for the relation as a whole.
CREATE OR REPLACE VIEW redshift.view_sources AS
SELECT rule.ev_class AS view_id, link.refobjid AS source_id, link.refobjsubid::smallint AS column_number
FROM pg_rewrite AS rule
JOIN pg_depend AS link ON link.classid = 'pg_rewrite'::regclass AND link.objid = rule.oid
WHERE link.refclassid = 'pg_class'::regclass AND link.refobjid <> rule.ev_class;

-- Each column, with the width of the VARBYTE of the same name that the view reads, if there is one.
CREATE OR REPLACE FUNCTION redshift.view_widths(wanted oid) RETURNS integer[] LANGUAGE sql STABLE
RETURN (
    SELECT array_agg((
        SELECT max(redshift.byte_width(source.attrelid, source.attnum, source.atttypid, source.atttypmod))
        FROM redshift.view_sources
        JOIN pg_class AS c ON c.oid = source_id AND c.relkind = 'r'
        JOIN pg_attribute AS source ON source.attrelid = source_id AND source.attnum = column_number
        WHERE view_id = wanted AND source.attname = shown.attname AND shown.atttypid = 'bytea'::regtype
    ) ORDER BY shown.attnum)
    FROM pg_attribute AS shown WHERE shown.attrelid = wanted AND shown.attnum > 0
);

-- An ordinary view takes in the SQL of the late-binding views that it reads, and is bound to their tables.
CREATE OR REPLACE FUNCTION redshift.with_late_views_copied(copier text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    late record;
BEGIN
    LOOP
        EXECUTE format('CREATE TEMP VIEW redshift_probe AS SELECT FROM (%s) AS copier', copier);
        SELECT source_id::regclass::text AS qualified, quote_ident(relname) AS name, redshift.late_query(source_id) AS body
        INTO late FROM redshift.view_sources JOIN pg_class AS c ON c.oid = source_id
        WHERE view_id = to_regclass('pg_temp.redshift_probe') AND redshift.late_query(source_id) IS NOT NULL;
        DROP VIEW pg_temp.redshift_probe;
        EXIT WHEN late.body IS NULL;
        EXECUTE 'CREATE TEMP VIEW redshift_probe AS ' || copier;
        copier := btrim(pg_get_viewdef(to_regclass('pg_temp.redshift_probe')), E' \n;');
        DROP VIEW pg_temp.redshift_probe;
        IF strpos(copier, format('WITH %s AS', late.name)) > 0 THEN
            RAISE 'The stand-in cannot copy the view % into a query that has its name for something else', late.qualified;
        END IF;
        copier := regexp_replace(copier, regexp_replace(late.qualified, '\W', '\\\&', 'g') || '(?!\w)', late.name, 'g');
        copier := format('WITH %s AS (%s) SELECT * FROM (%s) AS copier', late.name, late.body, copier);
    END LOOP;
    RETURN copier;
END $$;

CREATE OR REPLACE FUNCTION redshift.create_view(head text, query text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE VIEW %s AS %s', head, redshift.with_late_views_copied(query));
END $$;

-- PostgreSQL refuses changed names and types, but allows new columns and sees no VARBYTE's width.
CREATE OR REPLACE FUNCTION redshift.replace_view(view_name text, head text, query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    was integer[] := redshift.view_widths(to_regclass(view_name));
    becomes integer[];
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', head, redshift.with_late_views_copied(query));
    becomes := redshift.view_widths(to_regclass(view_name));
    IF cardinality(was) <> cardinality(becomes) THEN
        RAISE 'cannot change number of columns in view';
    ELSIF EXISTS (SELECT FROM unnest(was, becomes) AS width (old, new) WHERE old <> new) THEN
        RAISE 'cannot change data type of view column: its width differs';
    END IF;
END $$;

CREATE TABLE IF NOT EXISTS redshift.stranded_views (view_id oid NOT NULL);

CREATE OR REPLACE FUNCTION redshift.strand_materialized_views(renamed regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO redshift.stranded_views
    SELECT DISTINCT view_id FROM redshift.view_sources JOIN pg_class AS c ON c.oid = view_id
    WHERE source_id = renamed AND c.relkind = 'm';
END;

CREATE OR REPLACE FUNCTION redshift.require_refreshable(wanted regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM redshift.stranded_views WHERE view_id = wanted) THEN
        RAISE 'Materialized view % is unrefreshable as a base table was renamed.', wanted;
    END IF;
END $$;

-- As documented, `dependent_*` is what the view reads, and only if that is a materialized view too.
CREATE OR REPLACE VIEW redshift.svv_mv_dependency AS
SELECT DISTINCT current_database() AS database_name,
       view_schema.nspname AS schema_name,
       v.relname AS name,
       current_database() AS dependent_database_name,
       source_schema.nspname AS dependent_schema_name,
       source.relname AS dependent_name
FROM redshift.view_sources
JOIN pg_class AS v ON v.oid = view_id AND v.relkind = 'm'
JOIN pg_namespace AS view_schema ON view_schema.oid = v.relnamespace
JOIN pg_class AS source ON source.oid = source_id AND source.relkind = 'm'
JOIN pg_namespace AS source_schema ON source_schema.oid = source.relnamespace;

GRANT SELECT ON redshift_catalog.pg_class, redshift.view_sources, redshift.svv_mv_dependency TO PUBLIC;
GRANT SELECT, INSERT ON redshift.handed_out, redshift.stranded_views TO nightshift;
