CREATE TABLE perimeter_private.consents (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    user_id text NOT NULL,
    granted boolean NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, user_id)
);
