-- What a gate says of a launch that it stops. `detail` names the limit, with its figures.
CREATE TYPE perimeter_private.refusal AS (reason text, retry_after integer, detail jsonb);

CREATE OR REPLACE FUNCTION perimeter_private.refusal(
    reason text, message text, detail jsonb, seconds_to_wait numeric DEFAULT null
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_refusal perimeter_private.refusal;
BEGIN
    v_refusal.reason := reason;
    v_refusal.retry_after := perimeter_private.whole_seconds(seconds_to_wait);
    v_refusal.detail := detail || jsonb_build_object('message', message);
    RETURN v_refusal;
END;
$$;

CREATE TYPE perimeter_private.launch AS (
    -- admit's arguments, less the tenant.
    user_id text,
    agent_id text,
    body_bytes bigint,
    max_cost numeric,
    idempotency_key text,
    payload jsonb,
    key_id uuid,
    max_body_bytes bigint,
    tags jsonb,
    parent_run_id uuid,
    max_tokens bigint,
    min_cost numeric,
    min_tokens bigint,
    floor_cost numeric,
    floor_tokens bigint,
    models text ARRAY,
    repeats integer,
    tentative boolean,
    -- What screening finds. It ends in a refusal, in an earlier decision to repeat, or with `screened` true.
    fingerprint bytea,
    ancestors uuid ARRAY,
    -- Whose the parent is, and as its `cost` what it has left: NULL if it has ended.
    parent perimeter_private.portion,
    refusal perimeter_private.refusal,
    earlier perimeter.decision,
    screened boolean
);

-- What enforced budgets have left of each unit, where NULL is no limit, and whether a shadow budget applies too.
CREATE TYPE perimeter_private.room AS (cost numeric, tokens numeric, runs numeric, has_shadow boolean);

-- The room of each subject of a batch so far, which is named as its scope, a space and its id. `tightest` is that of
-- the launch at hand.
CREATE TYPE perimeter_private.rooms AS (
    subjects text ARRAY, room perimeter_private.room ARRAY, tightest perimeter_private.room
);
