-- Shadow mode admits, holds and books as usual, and names what it would have refused.
BEGIN;
\ir ../helpers.psql
SELECT plan(22);

CREATE FUNCTION pg_temp.waives(limits jsonb, reason text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    v_decision perimeter.decision;
BEGIN
    PERFORM perimeter.create_tenant('tap_acme', limits || '{"shadow": true}'), perimeter.set_budget('tap_acme', 'daily', 0);
    SELECT * INTO v_decision FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.3, idempotency_key => 'k');
    RETURN NEXT pg_temp.shows(v_decision, jsonb_build_object(
        'admitted', true, 'reason', NULL, 'retry_after', NULL, 'held', 0.3, 'detail', jsonb_build_object('would_refuse', reason)
    ), reason || ' is waived');
    RETURN QUERY SELECT is(d.detail, v_decision.detail, waives.reason || ': a replay says the same')
    FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.3, idempotency_key => 'k') AS d;

    PERFORM perimeter.finish('tap_acme', v_decision.run_id, 'succeeded', 0.2);
    RETURN QUERY SELECT is((s.would_refuse, s.cost), (reason, 0.2), reason || ': the view has what it cost')
    FROM perimeter.shadow_refusals AS s WHERE s.tenant_id = 'tap_acme';
    RETURN NEXT pg_temp.books_agree();
    PERFORM perimeter.delete_tenant('tap_acme');
END;
$$;

SELECT pg_temp.waives('{"burst": 0}', 'rate_limited');
SELECT pg_temp.waives('{"window_launches": 0}', 'circuit_open');
SELECT pg_temp.waives('{"max_run_cost": 0.1}', 'run_too_costly');
SELECT pg_temp.waives('{"max_open_runs": 0}', 'too_many_runs');
SELECT pg_temp.waives('{}', 'over_budget');

SELECT perimeter.create_tenant('tap_acme', '{"shadow": true}');
SELECT ok(admitted AND NOT detail ? 'would_refuse', 'a launch that passes is not marked') FROM perimeter.admit('tap_acme', 'ann');
SELECT is_empty($$SELECT * FROM perimeter.shadow_refusals WHERE tenant_id = 'tap_acme'$$, 'nor listed');

SELECT * FROM finish();
ROLLBACK;
