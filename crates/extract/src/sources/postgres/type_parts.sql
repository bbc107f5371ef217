-- Joined to `types`, gives as `part.oid` the types that each is made of: a domain's base, an array's element, a composite's fields.
JOIN pg_catalog.pg_type t ON t.oid = types.oid
CROSS JOIN LATERAL (
    VALUES (t.typbasetype), (t.typelem)
    UNION ALL
    SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
) AS part (oid)
