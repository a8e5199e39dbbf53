-- A tenant's state row, locked, for a caller whose reach has been checked.
CREATE OR REPLACE FUNCTION perimeter_private.locked_state(of_tenant text)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_locked record;
    v_is_moving boolean;
    v_timeout text := current_setting('idle_in_transaction_session_timeout');
BEGIN
    -- As one value: a locking query prepares each of its columns twice, at every call.
    SELECT s AS state INTO v_locked FROM perimeter_private.states AS s
    WHERE s.tenant_id = of_tenant AND s.moving IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        SELECT s.moving IS NOT NULL INTO v_is_moving FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant;
        IF NOT FOUND THEN
            PERFORM perimeter_private.unknown_tenant(of_tenant);
        ELSIF v_is_moving THEN
            RAISE object_in_use USING MESSAGE = format('tenant_id %s is moving between shards', to_json(of_tenant));
        END IF;
        -- A move has opened the tenant, or it was made anew, since the first statement began.
        RETURN perimeter_private.locked_state(of_tenant);
    END IF;
    -- A caller that goes idle before it commits would stall the tenant, and even its suspension.
    IF v_timeout = '0' THEN
        v_timeout := set_config('idle_in_transaction_session_timeout', '30s', true);
    END IF;
    RETURN v_locked.state;
END;
$$;

-- The first step of every writer. Limits and the clock are read after it, never before.
CREATE OR REPLACE FUNCTION perimeter_private.lock_tenant(tenant_id text)
RETURNS perimeter_private.states LANGUAGE sql
RETURN perimeter_private.locked_state(perimeter_private.check_reach(tenant_id));

CREATE OR REPLACE FUNCTION perimeter_private.limits_of(state perimeter_private.states)
RETURNS perimeter_private.tenants LANGUAGE plpgsql AS $$
DECLARE
    v_found record;
BEGIN
    SELECT t AS limits INTO v_found FROM perimeter_private.tenants AS t WHERE t.tenant_id = state.tenant_id;
    RETURN v_found.limits;
END;
$$;

-- For work across tenants, which must never wait for one while it holds another.
CREATE OR REPLACE FUNCTION perimeter_private.try_lock_tenant(tenant_id text)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM perimeter_private.states AS s
    WHERE s.tenant_id = tenant_id AND s.moving IS NULL FOR UPDATE SKIP LOCKED;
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

-- The same, for a reader of its counters.
CREATE OR REPLACE FUNCTION perimeter_private.read_state(tenant_id text)
RETURNS perimeter_private.states LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := (perimeter_private.read_tenant(tenant_id)).tenant_id;
BEGIN
    RETURN (SELECT s FROM perimeter_private.states AS s WHERE s.tenant_id = v_tenant);
END;
$$;

-- The last step of every writer, usually by way of seal. Updating the row, and not only locking it,
-- is what gives a REPEATABLE READ caller a serialization failure in place of a stale answer.
-- This saves what runs change. A column that seldom changes is written by the function that changes it.
-- Returns the chain's last seq.
CREATE OR REPLACE FUNCTION perimeter_private.save_state(state perimeter_private.states)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.states AS s SET
        seq = state.seq, hash = state.hash,
        window_start = state.window_start, window_end = state.window_end,
        spend = state.spend, launches = state.launches, open_until = state.open_until,
        open_runs = state.open_runs, queued_runs = state.queued_runs, has_queue = state.queued_runs > 0,
        held = state.held, held_tokens = state.held_tokens,
        next_expiry = state.next_expiry, next_sweep = state.next_sweep, claim_turn = state.claim_turn,
        updated_at = perimeter_private.clock()
    WHERE s.tenant_id = state.tenant_id;
    RETURN state.seq;
END;
$$;

-- When to sweep a tenant, given that something has just been written that a sweep can remove.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_time(next_sweep timestamptz, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN least(next_sweep, moment + interval '10 minutes');
