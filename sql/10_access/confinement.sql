-- What confines a session to one tenant, or to none: a binding of its login, of a group of that, or of the role it set.
--
-- Roles belong to the cluster and bindings to a database. So each database also puts the roles that it binds in a
-- marker role of its own, by which the others know not to treat them as unbound.

CREATE OR REPLACE FUNCTION perimeter_private.marker_role()
RETURNS name LANGUAGE sql STABLE
RETURN ('perimeter_bound_in_' || current_database())::name;

CREATE OR REPLACE FUNCTION perimeter_private.is_marked(role_id regrole)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pg_catalog.pg_auth_members AS m
    WHERE m.member = role_id AND m.roleid = to_regrole(quote_ident(perimeter_private.marker_role()))
);

-- The roles of roles.sql, none of which can be bound.
CREATE OR REPLACE FUNCTION perimeter_private.is_perimeter_role(role_name name)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN role_name IN (
    'perimeter_service', 'perimeter_all_tenants', 'perimeter_operator', 'perimeter_admin', 'perimeter_auditor',
    'perimeter_finance', 'perimeter_credit'
);

-- Whether a role has a group's rights or can take them. Since 16, a role's creator is a member that does neither.
CREATE OR REPLACE FUNCTION perimeter_private.belongs(role_id oid, group_id oid)
RETURNS boolean LANGUAGE sql STABLE
RETURN pg_has_role(
    role_id, group_id,
    CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'USAGE, SET' END
);

-- The tenants of the bindings nearest to a role: its own, or else its groups'. A null element is a binding to nothing,
-- which is also what a binding in another database comes to. NULL if nothing binds the role. It climbs the role's
-- groups, so it costs the same however many bindings there are.
CREATE OR REPLACE FUNCTION perimeter_private.bound_tenants(of_role regrole)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_role oid := of_role;
    v_roles oid[] := ARRAY[v_role];
    v_done integer := 0;
    v_tenant text[];
    v_groups oid[];
    v_group oid;
    v_tenants text[];
    v_marked text[];
BEGIN
    LOOP
        SELECT
            (
                SELECT ARRAY[CASE WHEN b.role_name = pg_get_userbyid(b.role_id) THEN b.tenant_id END]
                FROM perimeter_private.bindings AS b WHERE b.role_id = v_role
            ),
            ARRAY(SELECT m.roleid FROM pg_catalog.pg_auth_members AS m WHERE m.member = v_role)
        INTO v_tenant, v_groups;
        IF v_tenant IS NOT NULL THEN
            v_tenants := array_remove(v_tenants, v_tenant[1]) || v_tenant;
        -- No group can confine the schema's owner.
        ELSIF NOT pg_has_role(of_role, current_user, 'USAGE') THEN
            FOREACH v_group IN ARRAY v_groups LOOP
                CONTINUE WHEN perimeter_private.is_perimeter_role(pg_get_userbyid(v_group));
                CONTINUE WHEN v_group = ANY (v_roles) OR NOT perimeter_private.belongs(of_role, v_group);
                IF starts_with(pg_get_userbyid(v_group), 'perimeter_bound_in_') THEN
                    v_marked := ARRAY[null];
                ELSE
                    v_roles := v_roles || v_group;
                END IF;
            END LOOP;
        END IF;
        v_done := v_done + 1;
        EXIT WHEN v_done = cardinality(v_roles);
        v_role := v_roles[v_done + 1];
    END LOOP;
    RETURN coalesce(v_tenants, v_marked);
END;
$$;

-- The same for this session. The role that it sets can bind a login that is free, or choose among a login's several
-- groups, but never frees it.
CREATE OR REPLACE FUNCTION perimeter_private.confinement()
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_login text[] := perimeter_private.bound_tenants(to_regrole(quote_ident(session_user)));
    v_role text[];
BEGIN
    IF current_setting('role') = 'none' THEN
        RETURN v_login;
    END IF;
    v_role := perimeter_private.bound_tenants(to_regrole(quote_ident(current_setting('role'))));
    RETURN CASE WHEN v_login IS NULL OR v_role <@ v_login THEN v_role ELSE v_login END;
END;
$$;

-- Puts a role in this database's marker, or takes it out. False if the schema's owner may not.
CREATE OR REPLACE FUNCTION perimeter_private.set_marker(role_id regrole, marked boolean)
RETURNS boolean LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    v_marker name := perimeter_private.marker_role();
BEGIN
    IF perimeter_private.is_marked(role_id) <> marked THEN
        -- Two callers would otherwise both make the marker.
        PERFORM pg_advisory_xact_lock(hashtextextended('pgperimeter marker', 0));
        IF to_regrole(quote_ident(v_marker)) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', v_marker);
        END IF;
        EXECUTE format(CASE WHEN marked THEN 'GRANT %I TO %s' ELSE 'REVOKE %I FROM %s' END, v_marker, role_id);
    END IF;
    RETURN perimeter_private.is_marked(role_id) = marked;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN false;
END;
$$;
