-- The steps of admission that have no table of their own.

CREATE OR REPLACE FUNCTION perimeter_private.checked_launch(launch perimeter_private.launch)
RETURNS perimeter_private.launch LANGUAGE sql
RETURN (
    CASE
        WHEN (launch).user_id IS NOT null OR (launch).key_id IS null
            THEN perimeter_private.checked_id('user_id', (launch).user_id)
    END,
    perimeter_private.checked_id_or_null('agent_id', (launch).agent_id),
    perimeter_private.checked_size('body_bytes', (launch).body_bytes),
    perimeter_private.checked_money('max_cost', (launch).max_cost),
    perimeter_private.checked_id_or_null('idempotency_key', (launch).idempotency_key),
    (launch).payload,
    (launch).key_id,
    perimeter_private.checked_size('max_body_bytes', (launch).max_body_bytes),
    null
)::perimeter_private.launch;

-- Read under the tenant's lock, which revoke_key takes too: a gateway's cached key can never admit.
CREATE OR REPLACE FUNCTION perimeter_private.agent_key(tenant_id text, key_id uuid)
RETURNS perimeter_private.keys LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_key perimeter_private.keys;
BEGIN
    SELECT * INTO v_key FROM perimeter_private.keys AS k WHERE k.key_id = key_id;
    IF (v_key.tenant_id = tenant_id AND v_key.role = 'agent' AND v_key.revoked_at IS NULL) IS NOT TRUE THEN
        RAISE EXCEPTION 'key_id % is not a live agent key of this tenant', key_id USING ERRCODE = 'PP006';
    END IF;
    RETURN v_key;
END;
$$;

-- The user that a key launches as: its own, or one that it may name, or else the agent. A body too
-- large to read names no agent, and then the key stands for itself.
CREATE OR REPLACE FUNCTION perimeter_private.user_of(api_key perimeter_private.keys, launch perimeter_private.launch)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(
    (api_key).user_id,
    CASE WHEN (api_key).any_user THEN (launch).user_id END,
    (api_key).agent_id,
    (launch).agent_id,
    'key:' || (api_key).key_id::text
);

CREATE OR REPLACE FUNCTION perimeter_private.identity_refusal(launch perimeter_private.launch)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN ('identity_mismatch', null, jsonb_build_object(
    'limit', 'key', 'claimed_agent_id', (launch).agent_id, 'claimed_user_id', (launch).user_id,
    'message', 'This key may not launch as that agent or user'
))::perimeter_private.refusal;

CREATE OR REPLACE FUNCTION perimeter_private.size_refusal(body_bytes bigint, max_body_bytes bigint)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN ('input_too_large', null, jsonb_build_object(
    'limit', 'max_body_bytes', 'max_body_bytes', max_body_bytes, 'body_bytes', body_bytes,
    'message', format('Input is larger than the limit of %s bytes', max_body_bytes)
))::perimeter_private.refusal;

CREATE OR REPLACE FUNCTION perimeter_private.run_cap_refusal(max_cost numeric, max_run_cost numeric)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN ('run_too_costly', null, jsonb_build_object(
    'limit', 'max_run_cost', 'max_run_cost', perimeter_private.money_text(max_run_cost),
    'max_cost', perimeter_private.money_text(max_cost),
    'message', format(
        'A run may cost at most %s, and this one asks for %s', trim_scale(max_run_cost), trim_scale(max_cost)
    )
))::perimeter_private.refusal;

CREATE OR REPLACE FUNCTION perimeter_private.open_runs_refusal(open_runs integer, max_open_runs integer)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN ('too_many_runs', null, jsonb_build_object(
    'limit', 'max_open_runs', 'max_open_runs', max_open_runs, 'open_runs', open_runs,
    'message', format('Too many open runs: %s (limit %s)', open_runs, max_open_runs)
))::perimeter_private.refusal;

-- Stands for the arguments of a launch, whose payload is not kept. A gateway's body_bytes is left out, since it
-- changes with how the same request is spaced.
CREATE OR REPLACE FUNCTION perimeter_private.fingerprint(launch perimeter_private.launch)
RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(jsonb_build_array(
    (launch).agent_id,
    CASE WHEN (launch).key_id IS null OR (launch).payload IS null THEN (launch).body_bytes END,
    trim_scale((launch).max_cost),
    (launch).payload IS null,
    (launch).payload
)::text, 'UTF8'));

-- The first decision on this launch's idempotency key, or NULL if the key is unused.
CREATE OR REPLACE FUNCTION perimeter_private.earlier_decision(tenant_id text, launch perimeter_private.launch)
RETURNS perimeter.decision LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_run record;
BEGIN
    SELECT r.run_id, r.held, r.detail, r.fingerprint INTO v_run FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.user_id = launch.user_id AND r.idempotency_key = launch.idempotency_key;
    IF NOT FOUND THEN
        RETURN null;
    ELSIF v_run.fingerprint <> launch.fingerprint THEN
        RAISE EXCEPTION 'idempotency_key % was already used with other arguments', to_json(launch.idempotency_key)
        USING ERRCODE = 'PP003';
    END IF;
    RETURN (true, v_run.run_id, null::text, null::integer, v_run.held, true, coalesce(v_run.detail, '{}'));
END;
$$;
