-- CASCADE would also drop a host's views, foreign keys and columns that use our objects, so look first.
DO $$
DECLARE
    v_dependents text;
BEGIN
    WITH RECURSIVE ours (classid, objid) AS (
        SELECT n.tableoid, n.oid
        FROM pg_catalog.pg_namespace AS n
        WHERE n.nspname IN ('perimeter', 'perimeter_private')
        UNION
        -- A schema's members, and their parts: indexes, constraints, triggers, policies, row types.
        SELECT d.classid, d.objid
        FROM ours
        JOIN pg_catalog.pg_depend AS d ON (d.refclassid, d.refobjid) = (ours.classid, ours.objid)
        WHERE d.refclassid = 'pg_catalog.pg_namespace'::regclass OR d.deptype IN ('a', 'i')
    )
    SELECT string_agg(DISTINCT pg_catalog.pg_describe_object(d.classid, d.objid, d.objsubid), ', ')
    INTO v_dependents
    FROM pg_catalog.pg_depend AS d
    WHERE (d.refclassid, d.refobjid) IN (TABLE ours) AND (d.classid, d.objid) NOT IN (TABLE ours);

    IF v_dependents IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'cannot remove the perimeter, because other objects depend on it: ' || v_dependents,
            HINT = 'Drop or change those first.';
    END IF;
END
$$;

-- The roles stay: they belong to the cluster, whose other databases may use them.
DROP SCHEMA perimeter CASCADE;
