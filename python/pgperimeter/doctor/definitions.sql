-- Every object of the two schemas, with a definition that reads the same on PostgreSQL 15 to 18.
-- Any login can run this. Names come out qualified because search_path is pg_catalog.
WITH relations AS (
    SELECT c.*, c.oid::regclass AS name
    FROM pg_class AS c
    JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE n.nspname IN ('perimeter', 'perimeter_private') AND c.relname <> 'alembic_version'
        AND c.relkind <> 'i'
)

SELECT
    'function ' || p.oid::regprocedure,
    -- A body in standard SQL is kept parsed, and each version prints it with its own spaces and brackets.
    concat_ws(
        '|', pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), p.prosecdef, p.provolatile,
        p.proisstrict, p.proconfig, p.prosrc,
        regexp_replace(pg_get_function_sqlbody(p.oid), '\m(?!perimeter)\w+\.(?=\D)|[\s()]', '', 'g')
    )
FROM pg_proc AS p
JOIN pg_namespace AS n ON n.oid = p.pronamespace
WHERE n.nspname IN ('perimeter', 'perimeter_private')
UNION ALL
-- Since 16 a view prints its columns without their table's alias, where it can.
SELECT
    'view ' || r.name,
    concat_ws(
        '|', r.reloptions, regexp_replace(pg_get_viewdef(r.oid), '\m(?!perimeter)\w+\.(?=\D)|[\s()]', '', 'g')
    )
FROM relations AS r
WHERE r.relkind = 'v'
UNION ALL
SELECT 'table ' || r.name, r.relpersistence::text
FROM relations AS r
WHERE r.relkind IN ('r', 'p')
UNION ALL
SELECT
    format('column %s.%I', r.name, a.attname),
    concat_ws('|', format_type(a.atttypid, a.atttypmod), a.attnotnull, pg_get_expr(d.adbin, d.adrelid))
FROM relations AS r
JOIN pg_attribute AS a ON a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef AS d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE r.relkind IN ('r', 'p', 'c')
UNION ALL
-- Since 18 NOT NULL is a constraint too; the column has it already.
SELECT format('constraint %I on %s', c.conname, r.name), pg_get_constraintdef(c.oid)
FROM relations AS r
JOIN pg_constraint AS c ON c.conrelid = r.oid AND c.contype <> 'n'
UNION ALL
SELECT 'index ' || i.indexrelid::regclass, concat_ws('|', pg_get_indexdef(i.indexrelid), i.indisvalid)
FROM relations AS r
JOIN pg_index AS i ON i.indrelid = r.oid
UNION ALL
SELECT format('trigger %I on %s', t.tgname, r.name), pg_get_triggerdef(t.oid)
FROM relations AS r
JOIN pg_trigger AS t ON t.tgrelid = r.oid AND NOT t.tgisinternal
UNION ALL
SELECT
    format('policy %I on %s', p.polname, r.name),
    concat_ws(
        '|', p.polcmd, p.polpermissive, p.polroles::regrole[], pg_get_expr(p.polqual, p.polrelid),
        pg_get_expr(p.polwithcheck, p.polrelid)
    )
FROM relations AS r
JOIN pg_policy AS p ON p.polrelid = r.oid
UNION ALL
SELECT 'row security on ' || r.name, r.relforcerowsecurity::text
FROM relations AS r
WHERE r.relrowsecurity
