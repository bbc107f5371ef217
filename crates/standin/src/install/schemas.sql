SET LOCAL search_path = pg_catalog;

CREATE SCHEMA IF NOT EXISTS redshift;
GRANT USAGE ON SCHEMA redshift TO PUBLIC;

-- Other users reach what is here only through a view that they were granted.
CREATE SCHEMA IF NOT EXISTS redshift_private;
GRANT USAGE ON SCHEMA redshift_private TO nightshift;

-- Statements that name certain tables of `pg_catalog` read their namesakes here.
CREATE SCHEMA IF NOT EXISTS redshift_catalog;
GRANT USAGE ON SCHEMA redshift_catalog TO PUBLIC;

GRANT ALL ON SCHEMA public TO PUBLIC;

DO $$
BEGIN
    EXECUTE format('GRANT CREATE, TEMP ON DATABASE %I TO nightshift', current_database());
    -- Ends a recursive query that has no end of its own.
    EXECUTE format('ALTER DATABASE %I SET temp_file_limit = %L', current_database(), '20GB');
    -- A direct connection gains Redshift's names, while PostgreSQL's own keep their meaning.
    EXECUTE format('ALTER DATABASE %I SET search_path = "$user", public, redshift', current_database());
END $$;
