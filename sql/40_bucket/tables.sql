-- A token bucket per user. A missing row is a full bucket.
CREATE TABLE perimeter_private.buckets (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    user_id text NOT NULL,
    tokens numeric NOT NULL,
    -- How many tokens the last take got, since RETURNING cannot see the old balance.
    granted numeric NOT NULL,
    refilled_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, user_id)
) WITH (fillfactor = 70);
