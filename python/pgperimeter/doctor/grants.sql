-- Every right that someone other than the owner has in the two schemas, as GRANT would spell it.
WITH schemas AS (
    SELECT * FROM pg_namespace WHERE nspname IN ('perimeter', 'perimeter_private')
),

objects (columns, object, owner, acl) AS (
    SELECT '', 'SCHEMA ' || nspname, nspowner, nspacl
    FROM schemas
    UNION ALL
    -- Until a function has an ACL, PUBLIC may call it.
    SELECT '', 'FUNCTION ' || p.oid::regprocedure, p.proowner, coalesce(p.proacl, acldefault('f', p.proowner))
    FROM pg_proc AS p
    JOIN schemas ON schemas.oid = p.pronamespace
    UNION ALL
    SELECT '', c.oid::regclass::text, c.relowner, c.relacl
    FROM pg_class AS c
    JOIN schemas ON schemas.oid = c.relnamespace
    UNION ALL
    SELECT format(' (%I)', a.attname), c.oid::regclass::text, c.relowner, a.attacl
    FROM pg_class AS c
    JOIN schemas ON schemas.oid = c.relnamespace
    JOIN pg_attribute AS a ON a.attrelid = c.oid AND NOT a.attisdropped
)

SELECT DISTINCT
    format('%s%s ON %s', g.privilege_type, o.columns, o.object),
    CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END
FROM objects AS o, aclexplode(o.acl) AS g
WHERE g.grantee <> o.owner
ORDER BY 1, 2
