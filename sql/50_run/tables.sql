CREATE TYPE perimeter_private.run_status AS ENUM (
    'queued', 'running', 'succeeded', 'failed', 'cancelled', 'cost_aborted', 'expired', 'circuit_open'
);

-- One row for every launch, refused ones included. Run ids begin with their time, so the key is in order of age.
CREATE TABLE perimeter_private.runs (
    run_id uuid NOT NULL,
    -- The event that sealed the decision; also the order of the queue.
    seq bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    started_at timestamptz,
    -- Set exactly while the run is open.
    lease_until timestamptz,
    ended_at timestamptz,
    -- When its cost was last booked.
    booked_at timestamptz,
    status perimeter_private.run_status NOT NULL,
    admitted boolean NOT NULL,
    provisional boolean NOT NULL,
    key_id uuid,
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    user_id text NOT NULL,
    agent_id text,
    held numeric NOT NULL,
    cost_so_far numeric,
    cost numeric,
    reason text,
    detail jsonb,
    error text,
    -- Why an operator last changed the cost.
    adjustment text,
    idempotency_key text,
    fingerprint bytea,
    payload jsonb,
    PRIMARY KEY (tenant_id, run_id)
);

CREATE UNIQUE INDEX runs_by_idempotency_key ON perimeter_private.runs (tenant_id, user_id, idempotency_key)
WHERE idempotency_key IS NOT null;
CREATE INDEX runs_by_lease ON perimeter_private.runs (tenant_id, lease_until) WHERE lease_until IS NOT null;
CREATE INDEX runs_queued ON perimeter_private.runs (tenant_id, seq) WHERE status = 'queued';
-- Refusals, real or in shadow.
CREATE INDEX runs_refused ON perimeter_private.runs (tenant_id, created_at) WHERE detail IS NOT null;

-- Tenants take turns at claim by this number, which unlike a time never ties or steps back.
CREATE SEQUENCE perimeter_private.claim_turns;

CREATE TYPE perimeter.claimed_run AS (
    tenant_id text, run_id uuid, user_id text, agent_id text, held numeric, payload jsonb
);
COMMENT ON TYPE perimeter.claimed_run IS 'A run that a worker has taken from the queue.';

-- What a run has cost. Entries are never changed: a correction is one more.
CREATE TABLE perimeter_private.ledger (
    run_id uuid NOT NULL,
    -- The event that sealed this booking.
    seq bigint NOT NULL,
    booked_at timestamptz NOT NULL,
    -- The time whose periods it counts in: booked_at, or for a refund that of the charge.
    effective_at timestamptz NOT NULL,
    tenant_id text NOT NULL,
    user_id text NOT NULL,
    agent_id text,
    kind text NOT NULL,
    amount numeric NOT NULL,
    reason text,
    PRIMARY KEY (tenant_id, run_id, seq, effective_at),
    FOREIGN KEY (tenant_id, run_id) REFERENCES perimeter_private.runs ON DELETE CASCADE
);

CREATE INDEX ledger_by_time ON perimeter_private.ledger (tenant_id, effective_at);

-- Sums of the ledger entries that prune has removed, so that a budget set later still counts them.
CREATE TABLE perimeter_private.carried_spend (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    effective_at timestamptz NOT NULL,
    user_id text NOT NULL,
    -- '' for none.
    agent_id text NOT NULL,
    amount numeric NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, effective_at, user_id, agent_id)
);

-- admit's arguments, less the tenant. The fingerprint is filled in for a launch with an idempotency key.
CREATE TYPE perimeter_private.launch AS (
    user_id text,
    agent_id text,
    body_bytes bigint,
    max_cost numeric,
    idempotency_key text,
    payload jsonb,
    key_id uuid,
    max_body_bytes bigint,
    fingerprint bytea
);
