CREATE OR REPLACE FUNCTION perimeter_private.lease_end(limits perimeter_private.tenants, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (limits).run_timeout_seconds);

-- Ends up to 1000 overdue runs of a locked tenant, oldest first, and returns how many. The bound keeps
-- one call from stalling behind a vast backlog; the next call goes on with it.
CREATE OR REPLACE FUNCTION perimeter_private.expire_runs(tenant_id text, moment timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_overdue uuid[];
    v_run_id uuid;
    v_next timestamptz;
BEGIN
    v_overdue := ARRAY(
        SELECT r.run_id FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.lease_until <= moment
        ORDER BY r.lease_until, r.seq LIMIT 1000
    );
    FOREACH v_run_id IN ARRAY v_overdue LOOP
        UPDATE perimeter_private.runs AS r SET status = 'expired', booked_at = moment
        WHERE r.tenant_id = tenant_id AND r.run_id = v_run_id;
    END LOOP;

    SELECT min(r.lease_until) INTO v_next FROM perimeter_private.runs AS r WHERE r.tenant_id = tenant_id;
    UPDATE perimeter_private.states AS s SET next_expiry = v_next WHERE s.tenant_id = tenant_id;
    RETURN cardinality(v_overdue);
END;
$$;

-- The state of a locked tenant once its overdue runs have ended. Whatever touches runs starts here,
-- so an overdue run counts as open for nobody, whether or not maintain came by first.
CREATE OR REPLACE FUNCTION perimeter_private.after_expiry(state perimeter_private.states, moment timestamptz)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
BEGIN
    IF state.next_expiry <= moment THEN
        PERFORM perimeter_private.expire_runs(state.tenant_id, moment);
        RETURN perimeter_private.lock_tenant(state.tenant_id);
    END IF;
    RETURN state;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.heartbeat(tenant_id text, run_id uuid, cost_so_far numeric DEFAULT null)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_money('cost_so_far', cost_so_far);
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_lease timestamptz := perimeter_private.lease_end(perimeter_private.read_tenant(tenant_id), v_now);
    v_held numeric;
BEGIN
    v_state := perimeter_private.after_expiry(v_state, v_now);
    SELECT r.held INTO v_held FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND r.ended_at IS NULL;
    IF NOT FOUND THEN
        PERFORM perimeter_private.check_run(tenant_id, run_id);
        RETURN false;
    ELSIF v_cost > v_held THEN
        UPDATE perimeter_private.runs AS r
        SET status = 'cost_aborted', cost_so_far = v_cost, cost = v_cost, provisional = true, booked_at = v_now
        WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
        RETURN false;
    END IF;

    UPDATE perimeter_private.runs AS r SET lease_until = v_lease, cost_so_far = coalesce(v_cost, r.cost_so_far)
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
    v_state.next_expiry := least(v_state.next_expiry, v_lease);
    PERFORM perimeter_private.save_state(v_state);
    RETURN true;
END;
$$;

COMMENT ON FUNCTION perimeter.heartbeat IS
'Renews a run''s lease and notes its cost so far. False means stop: the run has ended, or `cost_so_far` is past
its hold and this call has ended it as `cost_aborted`.';
GRANT EXECUTE ON FUNCTION perimeter.heartbeat TO perimeter_service;
