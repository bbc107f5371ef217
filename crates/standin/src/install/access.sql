-- Identities, ownership, and the system views about who may read what.

-- A role made directly in PostgreSQL has no comment, and is a user if it can log in.
CREATE OR REPLACE VIEW redshift.identities AS
SELECT oid AS id, rolname AS name, declared,
       coalesce(declared, CASE WHEN rolcanlogin THEN 'user' ELSE 'group' END) AS kind
FROM pg_roles,
     substring(shobj_description(oid, 'pg_authid') FROM '^redshift (user|group|role)$') AS declared
UNION ALL
SELECT 0, 'public', 'public', 'public';

-- The roles of the warehouse user that decide what the views below show it. A superuser may take one out.
DO $$
BEGIN
    CREATE TABLE redshift.warehouse_roles AS SELECT unnest(ARRAY['nightshift_upkeep', 'sys:secadmin']) AS name;
EXCEPTION WHEN duplicate_table THEN
END $$;

CREATE OR REPLACE FUNCTION redshift.sees(role_name text) RETURNS boolean LANGUAGE sql STABLE
RETURN current_user <> 'nightshift' OR role_name IN (SELECT name FROM redshift.warehouse_roles);

CREATE OR REPLACE VIEW redshift.svv_user_grants AS
SELECT 'nightshift'::name AS user_name, name AS role_name, false AS admin_option FROM redshift.warehouse_roles;

CREATE OR REPLACE VIEW redshift.svv_system_privileges AS
SELECT 'ACCESS SYSTEM TABLE' AS system_privilege, name AS identity_name, 'role' AS identity_type
FROM redshift.warehouse_roles WHERE name = 'nightshift_upkeep';

CREATE OR REPLACE VIEW redshift.svv_default_privileges AS
SELECT n.nspname AS schema_name,
       CASE d.defaclobjtype WHEN 'r' THEN 'RELATION' ELSE 'FUNCTION' END AS object_type,
       pg_get_userbyid(d.defaclrole) AS owner_name,
       acl.privilege_type,
       who.kind AS grantee_type,
       who.name AS grantee_name,
       acl.is_grantable AS admin_option
FROM pg_default_acl AS d
LEFT JOIN pg_namespace AS n ON n.oid = d.defaclnamespace
CROSS JOIN aclexplode(d.defaclacl) AS acl
JOIN redshift.identities AS who ON who.id = acl.grantee
WHERE d.defaclobjtype IN ('r', 'f');

CREATE OR REPLACE FUNCTION redshift.require_identity(wanted_kind text, wanted_name name)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM redshift.identities
        WHERE name = wanted_name AND (kind = wanted_kind OR (declared IS NULL AND kind = 'group'))
    ) THEN
        RAISE '% "%" does not exist', wanted_kind, wanted_name;
    END IF;
END $$;

CREATE OR REPLACE VIEW redshift.svv_relation_privileges AS
SELECT n.nspname AS namespace_name,
       c.relname AS relation_name,
       acl.privilege_type,
       acl.grantee::bigint AS identity_id,
       who.name AS identity_name,
       who.kind AS identity_type,
       acl.is_grantable AS admin_option
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
CROSS JOIN aclexplode(c.relacl) AS acl
JOIN redshift.identities AS who ON who.id = acl.grantee
WHERE acl.grantee <> c.relowner AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'redshift', 'redshift_catalog')
  AND redshift.sees('nightshift_upkeep');

CREATE OR REPLACE VIEW redshift.svv_column_privileges AS
SELECT n.nspname AS namespace_name,
       c.relname AS relation_name,
       a.attname AS column_name,
       acl.privilege_type,
       acl.grantee::bigint AS identity_id,
       who.name AS identity_name,
       who.kind AS identity_type
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
JOIN pg_attribute AS a ON a.attrelid = c.oid AND NOT a.attisdropped
CROSS JOIN aclexplode(a.attacl) AS acl
JOIN redshift.identities AS who ON who.id = acl.grantee
WHERE acl.privilege_type IN ('SELECT', 'UPDATE') AND n.nspname <> 'pg_catalog' AND redshift.sees('nightshift_upkeep');

CREATE OR REPLACE VIEW redshift.svv_rls_relation AS
SELECT current_database() AS datname, n.nspname AS relschema, c.relname, 'table' AS relkind, true AS is_rls_on
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relrowsecurity AND redshift.sees('sys:secadmin');

CREATE OR REPLACE VIEW redshift.svv_attached_masking_policy AS
SELECT '' AS policy_name, '' AS schema_name, '' AS table_name, '' AS table_type, '' AS grantor, '' AS grantee,
       '' AS grantee_type, 0 AS priority, '' AS input_columns, '' AS output_columns, false AS is_masking_datashare_on
WHERE false;

CREATE OR REPLACE VIEW redshift.svv_datashare_objects AS
SELECT '' AS share_type, '' AS share_name, '' AS object_type, '' AS object_name, '' AS producer_account,
       '' AS producer_namespace, false AS include_new
WHERE false;

-- PostgreSQL would also want the caller to belong to the new owner, and that owner to have CREATE.
CREATE OR REPLACE FUNCTION redshift_private.change_owner(relation regclass, new_owner name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND pg_has_role(session_user, relowner, 'USAGE')) THEN
        RAISE 'must be owner of relation %', relation;
    END IF;
    PERFORM redshift.require_identity('user', new_owner);
    EXECUTE format('ALTER TABLE %s OWNER TO %I', relation, new_owner);
END $$;

GRANT SELECT ON redshift.identities, redshift.svv_relation_privileges, redshift.svv_column_privileges,
    redshift.svv_rls_relation, redshift.svv_attached_masking_policy, redshift.svv_datashare_objects,
    redshift.warehouse_roles, redshift.svv_user_grants, redshift.svv_system_privileges, redshift.svv_default_privileges TO PUBLIC;
