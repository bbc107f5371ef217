-- A late-binding view is an ordinary view over `late_bound`, which runs the view's query from its
-- text. So it depends on no table. The comment on the view's rule has Redshift's SQL, as a JSON string in its
-- first line, and then the translation. Release 1 kept only the translation.

-- Volatile, so that a reader who waited for a swap takes its snapshot afterwards. A view reads
-- with its owner's rights, hence SECURITY DEFINER.
CREATE OR REPLACE FUNCTION redshift_private.late_bound(query text) RETURNS SETOF record
LANGUAGE plpgsql VOLATILE SECURITY DEFINER
SET search_path = redshift, pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END $$;
ALTER FUNCTION redshift_private.late_bound OWNER TO nightshift;

-- Text has no width here, so that a widened column passes whole.
CREATE OR REPLACE FUNCTION redshift.view_shape(view_id regclass, OUT definitions text, OUT casts text)
LANGUAGE sql STABLE AS $$
    SELECT string_agg(format('%I %s', attname, type), ', ' ORDER BY attnum),
           string_agg(format('%I::%s', attname, type), ', ' ORDER BY attnum)
    FROM pg_attribute,
         LATERAL (SELECT CASE WHEN atttypid IN ('text'::regtype, 'varchar'::regtype) THEN 'varchar'
                              ELSE format_type(atttypid, atttypmod) END) AS declared (type)
    WHERE attrelid = view_id AND attnum > 0
$$;

-- NULLs if a table that the query reads does not exist yet.
CREATE OR REPLACE FUNCTION redshift.query_shape(query text, OUT definitions text, OUT casts text)
LANGUAGE plpgsql SET search_path = redshift, pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'CREATE TEMP VIEW redshift_probe AS ' || query;
    SELECT * INTO definitions, casts FROM redshift.view_shape(to_regclass('pg_temp.redshift_probe'));
    -- Rolling back frees the probe's locks, which must not be held while waiting for a reader.
    RAISE SQLSTATE 'RS000';
EXCEPTION WHEN SQLSTATE 'RS000' THEN
    RETURN;
WHEN undefined_table THEN
    IF SQLERRM NOT LIKE 'relation "%' THEN
        RAISE;
    END IF;
END $$;

-- PostgreSQL can only append columns to a view, so any other change makes a new one that looks the same.
CREATE OR REPLACE FUNCTION redshift.remake_view(view_name text, body text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old record;
    columns pg_attribute[];
    notes pg_description[];
    statement text;
BEGIN
    -- Unlike LOCK, this leaves the tables under an ordinary view alone.
    EXECUTE format('ALTER VIEW %s RESET (security_barrier)', view_name);
    SELECT oid, relacl, pg_get_userbyid(relowner) AS owner INTO old FROM pg_class WHERE oid = view_name::regclass;
    IF NOT FOUND THEN
        -- It was remade after this transaction's snapshot, which hides its grants.
        RAISE serialization_failure;
    END IF;
    columns := ARRAY(SELECT a FROM pg_attribute AS a WHERE attrelid = old.oid);
    notes := ARRAY(SELECT d FROM pg_description AS d WHERE objoid = old.oid AND classoid = 'pg_class'::regclass);
    EXECUTE format('DROP VIEW %1$s; CREATE VIEW %1$s AS %2$s', view_name, body);
    IF old.owner <> current_user THEN
        PERFORM redshift_private.change_owner(view_name::regclass, old.owner);
    END IF;
    FOR statement IN
        WITH kept (number, name, acl) AS (
            SELECT 0, NULL, old.relacl
            UNION ALL
            SELECT was.attnum, quote_ident(attname), was.attacl
            FROM unnest(columns) AS was JOIN pg_attribute AS a USING (attname)
            WHERE a.attrelid = view_name::regclass
        )
        SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || name || ')', view_name,
                   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                   CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM kept, aclexplode(acl)
        UNION ALL
        SELECT format('COMMENT ON %s %s%s IS %L', CASE number WHEN 0 THEN 'VIEW' ELSE 'COLUMN' END, view_name,
                   '.' || name, description)
        FROM kept JOIN unnest(notes) ON objsubid = number
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Between a table's change and the view's, a column that the query no longer has reads as NULL.
CREATE OR REPLACE FUNCTION redshift.create_late_view(view_name text, source text, query text, may_replace boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    shape record := redshift.query_shape(query);
    body text := CASE WHEN shape.definitions IS NULL
        THEN format('SELECT FROM redshift_private.late_bound(%L) AS late (unbound integer)',
            format('SELECT 0 FROM (%s) AS late', query))
        ELSE format('SELECT * FROM redshift_private.late_bound(%L) AS late (%s)',
            format('WITH late AS (%s) SELECT found.* FROM json_to_record(''{}'') AS missing (%s), '
                   'LATERAL (SELECT %s FROM late) AS found', query, shape.definitions, shape.casts),
            shape.definitions)
    END;
BEGIN
    BEGIN
        EXECUTE format('CREATE %s VIEW %s AS %s', CASE WHEN may_replace THEN 'OR REPLACE' END, view_name, body);
    EXCEPTION WHEN invalid_table_definition THEN
        PERFORM redshift.remake_view(view_name, body);
    END;
    EXECUTE format('COMMENT ON RULE "_RETURN" ON %s IS %L', view_name, coalesce('--' || to_json(source) || E'\n', '') || query);
END $$;

-- NULL for any other kind of view.
CREATE OR REPLACE FUNCTION redshift.late_note(view_id oid) RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT obj_description(rule.oid, 'pg_rewrite') FROM pg_rewrite AS rule
    WHERE rule.ev_class = view_id AND EXISTS (
        SELECT FROM pg_depend
        WHERE classid = 'pg_rewrite'::regclass AND objid = rule.oid AND refobjid = 'redshift_private.late_bound'::regproc
    )
);

CREATE OR REPLACE FUNCTION redshift.late_query(view_id oid) RETURNS text LANGUAGE sql STABLE
RETURN regexp_replace(redshift.late_note(view_id), '^--[^\n]*\n', '');

CREATE OR REPLACE FUNCTION redshift.late_source(view_id oid) RETURNS text LANGUAGE sql STABLE
RETURN substring(redshift.late_note(view_id) FROM '^--([^\n]*)')::json #>> '{}';

CREATE OR REPLACE FUNCTION redshift.late_views_mentioning(changed text[])
RETURNS TABLE (view_id oid, query text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT rule.ev_class, note.description
    FROM pg_depend AS link
    JOIN pg_rewrite AS rule ON rule.oid = link.objid
    JOIN pg_description AS note ON note.objoid = rule.oid AND note.classoid = link.classid
    WHERE link.refclassid = 'pg_proc'::regclass
      AND link.refobjid = 'redshift_private.late_bound'::regproc
      AND EXISTS (SELECT FROM unnest(changed) AS name WHERE strpos(note.description, name) > 0);
END $$;

-- PostgreSQL fixes a view's columns, so the view is made again if they or its translation would now differ.
-- Returns its name if it was. While one of its tables is missing it stays as it is.
CREATE OR REPLACE FUNCTION redshift.rebind_view(view_id oid, was text, query text)
RETURNS text LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
DECLARE
    late record;
    shape text := (redshift.query_shape(query)).definitions;
BEGIN
    SELECT relname, format('%s.%I', relnamespace::regnamespace, relname) AS qualified
    INTO STRICT late FROM pg_class WHERE oid = view_id;
    IF shape IS NOT NULL AND NOT (texteq(query, was) AND shape = coalesce((redshift.view_shape(view_id)).definitions, '')) THEN
        EXECUTE format('LOCK %s', late.qualified);
        -- Another request may have replaced the view meanwhile.
        IF texteq(redshift.late_query(late.qualified::regclass), was) THEN
            PERFORM redshift.create_late_view(late.qualified, redshift.late_source(late.qualified::regclass), query, true);
            RETURN late.relname;
        END IF;
    END IF;
    RETURN NULL;
END $$;
