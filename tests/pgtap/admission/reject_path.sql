-- Every refusal leaves a terminal run and an event, and takes nothing.
BEGIN;
\ir ../helpers.psql
SELECT plan(42);

-- Refuses one launch under these limits, and gathers what it left.
CREATE FUNCTION pg_temp.refuse(limits jsonb, reason text, status text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    v_decision perimeter.decision;
BEGIN
    PERFORM perimeter.create_tenant('tap_acme', limits), perimeter.set_budget('tap_acme', 'daily', 0);
    SELECT * INTO v_decision FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.1, payload => '"secret"');

    RETURN QUERY SELECT pg_temp.shows(r, jsonb_build_object(
        'admitted', false, 'status', refuse.status, 'reason', refuse.reason, 'held', 0, 'payload', NULL, 'lease_until', NULL
    ), refuse.reason || ': a terminal run without the payload')
    FROM perimeter_private.runs AS r WHERE r.tenant_id = 'tap_acme' AND r.run_id = v_decision.run_id;
    RETURN QUERY SELECT pg_temp.shows(e, jsonb_build_object(
        'type', 'run.refused', 'data', jsonb_build_object('run_id', v_decision.run_id, 'reason', reason)
    ), reason || ': sealed') FROM pg_temp.last_event() AS e;
    RETURN NEXT ok(v_decision.detail ?& '{limit,message}', reason || ': the detail names the limit');
    RETURN QUERY SELECT pg_temp.shows(c, '{"launches": 0, "open_runs": 0, "held": 0}', reason || ': nothing is counted or held')
    FROM pg_temp.circuit() AS c;
    RETURN NEXT is(perimeter.finish('tap_acme', v_decision.run_id, 'succeeded', 1), false, reason || ': it cannot be finished');
    RETURN NEXT pg_temp.books_agree();
    PERFORM perimeter.delete_tenant('tap_acme');
END;
$$;

SELECT pg_temp.refuse('{"max_body_bytes": 1}', 'input_too_large', 'failed');
SELECT pg_temp.refuse('{"burst": 0}', 'rate_limited', 'failed');
SELECT pg_temp.refuse('{"window_launches": 0}', 'circuit_open', 'circuit_open');
SELECT pg_temp.refuse('{"require_consent": true}', 'consent_required', 'failed');
SELECT pg_temp.refuse('{"max_run_cost": 0}', 'run_too_costly', 'failed');
SELECT pg_temp.refuse('{"max_open_runs": 0}', 'too_many_runs', 'failed');
SELECT pg_temp.refuse('{}', 'over_budget', 'failed');

SELECT * FROM finish();
ROLLBACK;
