-- The first step of every writer. Limits and the clock are read after it, never before.
CREATE OR REPLACE FUNCTION perimeter_private.lock_tenant(tenant_id text)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := perimeter_private.check_reach(tenant_id);
    v_locked record;
BEGIN
    -- As one value: a locking query prepares each of its columns twice, at every call.
    SELECT s AS state INTO v_locked FROM perimeter_private.states AS s WHERE s.tenant_id = v_tenant FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM perimeter_private.unknown_tenant(tenant_id);
    END IF;
    RETURN v_locked.state;
END;
$$;

-- For work across tenants, which must never wait for one while it holds another.
CREATE OR REPLACE FUNCTION perimeter_private.try_lock_tenant(tenant_id text)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id FOR UPDATE SKIP LOCKED;
    RETURN FOUND;
END;
$$;

-- The first step of a reader that runs as the owner.
CREATE OR REPLACE FUNCTION perimeter_private.read_tenant(tenant_id text)
RETURNS perimeter_private.tenants LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_limits perimeter_private.tenants;
BEGIN
    PERFORM perimeter_private.check_reach(tenant_id);
    SELECT * INTO v_limits FROM perimeter_private.tenants AS t WHERE t.tenant_id = tenant_id;
    IF NOT FOUND THEN
        PERFORM perimeter_private.unknown_tenant(tenant_id);
    END IF;
    RETURN v_limits;
END;
$$;

-- The last step of every writer, usually by way of seal. Updating the row, and not only locking it,
-- is what gives a REPEATABLE READ caller a serialization failure in place of a stale answer.
-- Returns the chain's last seq.
CREATE OR REPLACE FUNCTION perimeter_private.save_state(state perimeter_private.states)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.states AS s SET
        seq = state.seq, hash = state.hash,
        window_start = state.window_start, window_end = state.window_end,
        spend = state.spend, launches = state.launches, open_until = state.open_until,
        open_runs = state.open_runs, queued_runs = state.queued_runs, held = state.held,
        next_expiry = state.next_expiry, claim_turn = state.claim_turn,
        budget_scopes = state.budget_scopes, next_sweep = state.next_sweep, pruned_before = state.pruned_before
    WHERE s.tenant_id = state.tenant_id;
    RETURN state.seq;
END;
$$;
