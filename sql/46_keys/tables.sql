-- API keys of the HTTP edge. They are looked up before the tenant is known, so the table is global.
-- An operator's key has no tenant.
CREATE TABLE perimeter_private.keys (
    key_id uuid PRIMARY KEY,
    key_hash bytea NOT NULL UNIQUE,
    role text NOT NULL,
    tenant_id text CHECK (perimeter_private.is_id(tenant_id)),
    agent_id text,
    user_id text,
    any_user boolean NOT NULL,
    label text,
    created_by name NOT NULL,
    created_at timestamptz NOT NULL,
    revoked_at timestamptz,
    updated_at timestamptz NOT NULL
);

CREATE INDEX keys_by_tenant ON perimeter_private.keys (tenant_id);
