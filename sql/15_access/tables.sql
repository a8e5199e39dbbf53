-- A binding holds only while both the role's identity and its name match. The identity keeps it from
-- passing to a later role of the same name; the name keeps a dropped role's number from matching
-- a stranger after a restore. A NULL tenant (it was deleted) binds the role to nothing.
CREATE TABLE perimeter_private.bindings (
    role_id regrole PRIMARY KEY,
    role_name name NOT NULL UNIQUE,
    tenant_id text CHECK (perimeter_private.is_id(tenant_id)),
    updated_at timestamptz NOT NULL
);

-- Every tenant, one tenant, or (false and NULL) none.
CREATE TYPE perimeter_private.reach AS (everywhere boolean, only_tenant text);
