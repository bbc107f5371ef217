-- Casts that only PostgreSQL has. They fail at the first value that is not NULL.

CREATE OR REPLACE FUNCTION redshift.no_cast(boolean) RETURNS varchar LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RAISE 'cannot cast type boolean to character varying';
END $$;

CREATE OR REPLACE FUNCTION redshift.no_cast(bytea) RETURNS varchar LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RAISE 'cannot cast type binary varying to character varying. Use TO_HEX';
END $$;

-- This one is built in, so it cannot be dropped.
UPDATE pg_cast SET castfunc = 'redshift.no_cast(boolean)'::regprocedure
WHERE castsource = 'boolean'::regtype AND casttarget = 'varchar'::regtype;

DROP CAST IF EXISTS (bytea AS varchar);
CREATE CAST (bytea AS varchar) WITH FUNCTION redshift.no_cast(bytea) AS ASSIGNMENT;
