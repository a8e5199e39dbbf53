-- finish and adjust only update the run. The trigger record_spend does the booking.

CREATE OR REPLACE FUNCTION perimeter.finish(
    tenant_id text, run_id uuid, status text, cost numeric DEFAULT null, error text DEFAULT null
)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_money('cost', cost);
    v_state perimeter_private.states;
    v_now timestamptz;
BEGIN
    PERFORM perimeter_private.check_choice('status', status, ARRAY['succeeded', 'failed', 'cancelled', 'cost_aborted']);
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();
    v_state := perimeter_private.after_expiry(v_state, v_now);

    -- A long error is cut and not refused: nothing about it may keep spend from being booked.
    UPDATE perimeter_private.runs AS r
    SET status = status::perimeter_private.run_status, cost = v_cost, error = left(error, 2000), booked_at = v_now
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND r.ended_at IS NULL;
    IF FOUND THEN
        RETURN true;
    END IF;

    PERFORM perimeter_private.check_run(tenant_id, run_id);
    UPDATE perimeter_private.runs AS r SET cost = v_cost, booked_at = v_now
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND r.provisional AND v_cost IS NOT NULL;
    RETURN FOUND;
END;
$$;

COMMENT ON FUNCTION perimeter.finish IS
'Ends a run as `succeeded`, `failed`, `cancelled` or `cost_aborted` and books its cost, in full even above the
hold. A NULL cost books, provisionally, the larger of the hold and the last `cost_so_far` (zero if the run never
left the queue). On a run that has ended it returns false, unless it brings the first real cost for a provisional
one, which it then corrects. The first 2000 characters of `error` are kept, and never sealed.';
GRANT EXECUTE ON FUNCTION perimeter.finish TO perimeter_service;

CREATE OR REPLACE FUNCTION perimeter.adjust(tenant_id text, run_id uuid, cost numeric, reason text)
RETURNS numeric LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_money('cost', cost);
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_booked numeric;
BEGIN
    PERFORM perimeter_private.check_given('cost', cost);
    PERFORM perimeter_private.check_reason(reason);
    PERFORM perimeter_private.check_run(tenant_id, run_id);
    PERFORM perimeter_private.after_expiry(v_state, v_now);

    SELECT r.cost INTO v_booked FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND r.admitted AND r.ended_at IS NOT NULL;
    IF NOT FOUND THEN
        PERFORM perimeter_private.bad_argument('run_id', 'must name a run that was admitted and has ended');
    END IF;
    UPDATE perimeter_private.runs AS r SET cost = v_cost, adjustment = reason, booked_at = v_now
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
    RETURN v_cost - v_booked;
END;
$$;

COMMENT ON FUNCTION perimeter.adjust IS
'Sets what an ended run really cost, as an invoice shows it, and returns the difference booked. More counts in the
current period; a refund counts in the period that was charged. It is sealed with its reason.';
GRANT EXECUTE ON FUNCTION perimeter.adjust TO perimeter_operator;
