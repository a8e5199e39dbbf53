-- Admission. This is its only implementation: admit is a batch of one.

-- Catches up. Of a backlog of overdue runs it takes up to two more steps, if they might spare a refusal.
CREATE OR REPLACE FUNCTION perimeter_private.clear_backlog(
    state perimeter_private.states, limits perimeter_private.tenants, launches perimeter_private.launch[],
    moment timestamptz
)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_launch perimeter_private.launch;
    v_rooms perimeter_private.rooms;
BEGIN
    state := perimeter_private.caught_up(state, moment);
    FOR v_step IN 1..2 LOOP
        EXIT WHEN (state.next_expiry <= moment) IS NOT TRUE;
        v_rooms := null;
        FOREACH v_launch IN ARRAY launches LOOP
            v_rooms := perimeter_private.rooms_for(v_launch, v_rooms, state, moment, is_batch => true);
        END LOOP;
        EXIT WHEN (state.open_runs + cardinality(launches) > limits.max_open_runs) IS NOT TRUE AND NOT EXISTS (
            SELECT FROM unnest(v_rooms.room) AS r, (
                SELECT sum(perimeter_private.most_cost(l, limits)) AS cost, coalesce(sum(l.max_tokens), 0) AS tokens
                FROM unnest(launches) AS l
            ) AS asked
            WHERE perimeter_private.may_not_fit(r, asked.cost, asked.tokens)
        );
        state := perimeter_private.caught_up(state, moment);
    END LOOP;
    RETURN state;
END;
$$;

-- Decides launches in order, and writes the outcome once for them all. The tenant is locked, and no two of the
-- launches share an idempotency key.
CREATE OR REPLACE FUNCTION perimeter_private.decide(
    state perimeter_private.states, launches perimeter_private.launch[], moment timestamptz
)
RETURNS perimeter.decision[] LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
    v_is_batch boolean := cardinality(launches) > 1;
    v_key perimeter_private.keys;
    v_decisions perimeter.decision[];
    -- What the batch has left. A user's bucket is at its place in v_users: here as it was read, and in
    -- v_used_buckets once a token is taken.
    v_users text[];
    v_buckets perimeter_private.buckets[];
    v_rooms perimeter_private.rooms;
    v_admitted integer := 0;
    -- The launch at hand.
    v_launch perimeter_private.launch;
    v_place integer;
    v_bucket perimeter_private.buckets;
    v_room perimeter_private.room;
    v_refusal perimeter_private.refusal;
    v_run perimeter_private.runs;
    v_held perimeter_private.portion[];
    -- Yet to be written.
    v_runs perimeter_private.runs[];
    v_used_buckets perimeter_private.buckets[];
    v_holds perimeter_private.portion[] := '{}'::perimeter_private.portion[];
    v_events perimeter_private.event[] := '{}'::perimeter_private.event[];
    v_refused boolean := false;
BEGIN
    IF state.next_expiry <= moment THEN
        state := perimeter_private.clear_backlog(state, v_limits, launches, moment);
    END IF;
    IF moment >= state.window_end THEN -- gate: the window is over, at a launch
        state := perimeter_private.new_window(state, v_limits.window_seconds, moment);
    END IF;
    FOR v_i IN 1..cardinality(launches) LOOP
        v_launch := launches[v_i];
        IF v_launch.key_id IS NOT NULL AND v_launch.key_id IS DISTINCT FROM v_key.key_id THEN
            v_key := perimeter_private.launching_key(state.tenant_id, v_launch.key_id);
        END IF;
        v_launch := perimeter_private.screen(v_launch, v_key, state, v_limits, moment);
        IF v_launch.screened THEN
            v_place := array_position(v_users, v_launch.user_id);
            IF v_place IS NULL THEN
                v_bucket := perimeter_private.read_bucket(v_limits, v_launch.user_id, moment);
                v_place := v_i;
                IF v_is_batch THEN
                    v_users[v_place] := v_launch.user_id;
                    v_buckets[v_place] := v_bucket;
                END IF;
            ELSE
                v_bucket := coalesce(v_used_buckets[v_place], v_buckets[v_place]);
            END IF;
            IF perimeter_private.trips(state, v_limits, moment) AND v_bucket.tokens >= 1 THEN
                state.open_until := perimeter_private.closing_time(state, v_limits, moment);
                v_events := array_append(v_events, perimeter_private.circuit_opened(state, v_limits));
            END IF;
            v_rooms := perimeter_private.rooms_for(v_launch, v_rooms, state, moment, v_is_batch);
            v_room := v_rooms.tightest;
            v_refusal := perimeter_private.first_refusal(
                v_launch, v_bucket, v_room, state.open_runs + v_admitted, v_runs, v_holds, state, v_limits, moment
            );
            IF NOT v_limits.shadow AND (v_refusal.reason IS NULL OR v_refusal.detail @> '{"shadow": true}') THEN
                IF v_launch.min_cost IS NOT NULL THEN
                    v_launch.max_cost := perimeter_private.fitted_cost(v_launch, v_room, v_limits);
                END IF;
                IF v_launch.min_tokens IS NOT NULL THEN
                    v_launch.max_tokens := perimeter_private.fitted_tokens(v_launch, v_room);
                END IF;
            END IF;
        ELSIF (v_launch.earlier).replayed THEN
            v_decisions[v_i] := v_launch.earlier;
            CONTINUE;
        ELSE
            v_refusal := v_launch.refusal;
        END IF;

        v_run := perimeter_private.new_run(v_launch, v_refusal, v_limits, moment);
        IF v_run.admitted THEN
            v_decisions[v_i] := perimeter_private.admission(v_run, v_limits, replayed => false);
            v_admitted := v_admitted + 1;
            state.launches := state.launches + 1;
            state.queued_runs := state.queued_runs + (v_run.payload IS NOT NULL)::integer;
            state.next_expiry := least(state.next_expiry, v_run.lease_until);
            v_held := ARRAY[perimeter_private.held_by(v_run)];
            IF v_run.ancestors IS NOT NULL THEN
                v_held := v_held || perimeter_private.draw_on(state.tenant_id, v_run.ancestors, v_run.held);
            END IF;
            v_holds := v_holds || v_held;
            IF v_i < cardinality(launches) THEN
                v_rooms := perimeter_private.rooms_after(v_rooms, v_held, state.budget_scopes);
            END IF;
        ELSIF v_launch.tentative AND v_run.reason IN ('over_budget', 'run_too_costly') THEN
            v_decisions[v_i] := perimeter_private.refused(v_run, v_refusal, kept => false);
            CONTINUE;
        ELSE
            v_refused := true;
            state := perimeter_private.count_refusal(state, v_limits, v_run.reason, moment);
            v_decisions[v_i] := perimeter_private.refused(
                v_run, v_refusal, kept => NOT perimeter_private.is_flooded(state, v_limits)
            );
            IF v_run.reason = 'over_budget' AND v_run.detail @> '{"fits_later": false}' THEN
                v_events := v_events || perimeter_private.budget_exhausted(state, v_limits, v_launch, v_holds, moment);
            END IF;
            CONTINUE WHEN v_decisions[v_i].run_id IS NULL;
        END IF;

        IF v_launch.screened AND v_bucket.tokens >= 1 THEN
            v_bucket.tokens := v_bucket.tokens - 1;
            v_used_buckets[v_place] := v_bucket;
        END IF;
        IF v_refusal.reason = 'looping' THEN
            v_events := v_events || perimeter_private.loop_detected(v_run, v_runs);
        END IF;
        v_events := array_append(v_events, perimeter_private.decision_event(v_run));
        v_run.seq := state.seq + cardinality(v_events);
        v_runs := array_append(v_runs, v_run);
    END LOOP;

    IF v_refused THEN
        PERFORM perimeter_private.save_refusal_counts(state);
    END IF;
    state.seq := perimeter_private.record_decisions(state, v_runs, v_used_buckets, v_holds, v_events, moment);
    RETURN v_decisions;
END;
$$;
