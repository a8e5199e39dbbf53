-- The planner settings make each statement keep one plan that goes by index. Otherwise statements that take
-- arrays are planned anew at every call, and a plan made while a table was empty scans it once it is large.

CREATE OR REPLACE FUNCTION perimeter.admit(
    tenant_id text,
    user_id text,
    agent_id text DEFAULT null,
    body_bytes bigint DEFAULT null,
    max_cost numeric DEFAULT null,
    idempotency_key text DEFAULT null,
    payload jsonb DEFAULT null,
    key_id uuid DEFAULT null,
    max_body_bytes bigint DEFAULT null
)
RETURNS SETOF perimeter.decision LANGUAGE plpgsql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_launch perimeter_private.launch := (
        user_id, agent_id, body_bytes, max_cost, idempotency_key, payload, key_id, max_body_bytes, null::bytea
    );
    v_launches perimeter_private.launch[] := ARRAY[perimeter_private.checked_launch(v_launch)];
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
BEGIN
    RETURN NEXT (perimeter_private.decide(v_state, v_launches, v_now))[1];
END;
$$;

COMMENT ON FUNCTION perimeter.admit IS
'Decides whether a launch may start, and seals the decision. The gates are size, rate, circuit, consent, run cap,
open runs and budget; the first that fails gives the reason. A refusal is a row, not an error. An admitted run holds
`max_cost` (by default `max_run_cost`); with a `payload` it is queued for a worker, and without one the caller does
the work. Commit before calling a model. The last two arguments are for gateways: `key_id` makes the launch answer
to that API key''s agent and user first (`identity_mismatch`), and `max_body_bytes` is the size at which the
gateway stopped reading, which can only lower the tenant''s ceiling.';
GRANT EXECUTE ON FUNCTION perimeter.admit TO perimeter_service;

-- Reads admit_many's JSON. An error names the request at fault.
CREATE OR REPLACE FUNCTION perimeter_private.launches_from(requests jsonb)
RETURNS perimeter_private.launch[] LANGUAGE plpgsql AS $$
DECLARE
    v_keys CONSTANT text[] := ARRAY[
        'user_id', 'agent_id', 'body_bytes', 'max_cost', 'idempotency_key', 'payload', 'key_id', 'max_body_bytes'
    ];
    v_launches perimeter_private.launch[] := '{}'::perimeter_private.launch[];
    v_launch perimeter_private.launch;
    v_request jsonb;
    v_name text;
BEGIN
    FOR v_request IN SELECT r.value FROM jsonb_array_elements(requests) AS r LOOP
        IF v_request - v_keys <> '{}' OR ARRAY[
            jsonb_typeof(v_request -> 'user_id'), jsonb_typeof(v_request -> 'agent_id'),
            jsonb_typeof(v_request -> 'idempotency_key')
        ] && '{object,array,number,boolean}' THEN
            PERFORM perimeter_private.bad_argument('user_id, agent_id and idempotency_key', 'must be strings');
        END IF;
        v_launch := jsonb_populate_record(null::perimeter_private.launch, v_request);
        v_launches := array_append(v_launches, perimeter_private.checked_launch(v_launch));
    END LOOP;
    RETURN v_launches;
EXCEPTION WHEN data_exception THEN
    -- The loop only notices a fault; check_fields, which is slower, says more exactly what it is.
    v_name := format('requests[%s]', cardinality(v_launches));
    PERFORM perimeter_private.check_fields(v_name, v_request, v_keys, null::perimeter_private.launch);
    RAISE invalid_parameter_value USING MESSAGE = format('%s: %s', v_name, SQLERRM);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.admit_many(tenant_id text, requests jsonb)
RETURNS SETOF perimeter.decision LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_launches perimeter_private.launch[];
    v_state perimeter_private.states;
    v_now timestamptz;
    v_first integer := 1;
    v_keys text[];
    v_key text;
    v_decisions perimeter.decision[];
BEGIN
    IF jsonb_typeof(requests) IS DISTINCT FROM 'array' OR jsonb_array_length(requests) > 1000 THEN
        PERFORM perimeter_private.bad_argument('requests', 'must be a JSON array of up to 1000 objects');
    END IF;
    v_launches := perimeter_private.launches_from(requests);
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();

    -- Whether a repeated idempotency key is a replay depends on the fate of its first use, so that is written first.
    FOR v_i IN 1..cardinality(v_launches) LOOP
        v_key := v_launches[v_i].idempotency_key;
        CONTINUE WHEN v_key IS NULL;
        IF v_key = ANY (v_keys) THEN
            v_decisions := v_decisions || perimeter_private.decide(v_state, v_launches[v_first:v_i - 1], v_now);
            v_state := perimeter_private.lock_tenant(tenant_id);
            v_first := v_i;
            v_keys := null;
        END IF;
        v_keys := array_append(v_keys, v_key);
    END LOOP;
    v_decisions := v_decisions || perimeter_private.decide(v_state, v_launches[v_first:], v_now);
    RETURN QUERY SELECT * FROM unnest(v_decisions);
END;
$$;

COMMENT ON FUNCTION perimeter.admit_many IS
'Decides up to 1000 launches under one lock, in order, as if admitted one by one. `requests` is an array of objects
whose keys are the other arguments of `admit`; JSON null is the same as leaving one out. If one request is bad, the
call raises, names it by its index from 0, and changes nothing.';
GRANT EXECUTE ON FUNCTION perimeter.admit_many TO perimeter_service;
