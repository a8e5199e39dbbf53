-- Walks launches through the gates, in order, and writes the outcome once for them all. This is the only
-- implementation of admission: admit is a batch of one. The tenant is locked, and no two of the launches
-- share an idempotency key.
CREATE OR REPLACE FUNCTION perimeter_private.decide(
    state perimeter_private.states, launches perimeter_private.launch[], moment timestamptz
)
RETURNS perimeter.decision[] LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants;
    v_prefix text := perimeter_private.run_id_prefix(moment);
    v_lease timestamptz;
    v_launch perimeter_private.launch;
    v_key perimeter_private.keys;
    v_bytes bigint;
    v_hold numeric;
    v_room numeric;
    v_refusal perimeter_private.refusal;
    v_decision perimeter.decision;
    -- By position in the batch.
    v_early perimeter_private.refusal[];
    v_takers text[] := array_fill(null::text, ARRAY[cardinality(launches)]);
    v_no_token boolean[];
    v_decisions perimeter.decision[];
    v_seqs bigint[];
    -- Yet to be written.
    v_held numeric := 0;
    v_holds perimeter_private.hold[];
    v_events perimeter_private.event[] := '{}'::perimeter_private.event[];
BEGIN
    SELECT * INTO v_limits FROM perimeter_private.tenants AS t WHERE t.tenant_id = state.tenant_id;

    -- First, all that comes before the bucket, so that one statement can take everybody's tokens.
    FOR v_i IN 1..cardinality(launches) LOOP
        v_launch := launches[v_i];
        -- Identity.
        IF v_launch.key_id IS NOT NULL THEN
            IF v_launch.key_id IS DISTINCT FROM v_key.key_id THEN
                v_key := perimeter_private.agent_key(state.tenant_id, v_launch.key_id);
            END IF;
            IF v_launch.agent_id <> v_key.agent_id
                OR v_launch.user_id <> perimeter_private.user_of(v_key, v_launch)
            THEN
                v_early[v_i] := perimeter_private.identity_refusal(v_launch);
            END IF;
            v_launch.user_id := perimeter_private.user_of(v_key, v_launch);
            v_launch.agent_id := coalesce(v_key.agent_id, v_launch.agent_id);
            launches[v_i] := v_launch;
            CONTINUE WHEN v_early[v_i].reason IS NOT NULL;
        END IF;
        -- Idempotency.
        IF v_launch.idempotency_key IS NOT NULL THEN
            v_launch.fingerprint := perimeter_private.fingerprint(v_launch);
            launches[v_i] := v_launch;
            v_decisions[v_i] := perimeter_private.earlier_decision(state.tenant_id, v_launch);
            CONTINUE WHEN v_decisions[v_i].replayed;
        END IF;
        -- Size.
        v_bytes := coalesce(v_launch.body_bytes, octet_length(v_launch.payload::text));
        IF v_bytes > least(v_limits.max_body_bytes, v_launch.max_body_bytes) THEN
            v_early[v_i] := perimeter_private.size_refusal(
                v_bytes, least(v_limits.max_body_bytes, v_launch.max_body_bytes)
            );
        ELSE
            v_takers[v_i] := v_launch.user_id;
        END IF;
    END LOOP;

    -- Overdue runs end first. Of a vast backlog, only as many steps are taken as might spare a refusal.
    WHILE state.next_expiry <= moment LOOP
        state := perimeter_private.after_expiry(state, moment);
        EXIT WHEN (
            state.open_runs + cardinality(launches) > v_limits.max_open_runs
            OR cardinality(launches) * v_limits.max_run_cost > perimeter_private.least_room(state, launches, moment)
        ) IS NOT TRUE;
    END LOOP;
    IF moment >= state.window_end THEN
        state := perimeter_private.new_window(state, v_limits.window_seconds, moment);
    END IF;
    v_no_token := perimeter_private.take_tokens(
        state.tenant_id, v_limits.burst, v_limits.refill_per_second, v_takers, moment
    );
    v_room := perimeter_private.least_room(state, launches, moment);

    FOR v_i IN 1..cardinality(launches) LOOP
        CONTINUE WHEN v_decisions[v_i].replayed;
        v_launch := launches[v_i];
        v_hold := coalesce(v_launch.max_cost, v_limits.max_run_cost);

        IF v_takers[v_i] IS NULL THEN
            v_refusal := v_early[v_i];
        -- Rate.
        ELSIF v_no_token[v_i] THEN
            v_refusal := perimeter_private.rate_refusal(v_limits, v_launch.user_id, moment);
        -- Circuit.
        ELSIF moment < state.open_until THEN
            v_refusal := perimeter_private.circuit_refusal(state, v_limits, moment);
        ELSIF perimeter_private.ceiling_reached(state, v_limits) IS NOT NULL THEN
            state.open_until := perimeter_private.closing_time(state, v_limits, moment);
            v_events := array_append(v_events, perimeter_private.circuit_opened(state, v_limits));
            v_refusal := perimeter_private.circuit_refusal(state, v_limits, moment);
        -- Consent.
        ELSIF perimeter_private.lacks_consent(v_limits, v_launch.user_id) THEN
            v_refusal := perimeter_private.consent_refusal();
        -- Run cap.
        ELSIF v_hold > v_limits.max_run_cost THEN
            v_refusal := perimeter_private.run_cap_refusal(v_hold, v_limits.max_run_cost);
        -- Open runs.
        ELSIF state.open_runs >= v_limits.max_open_runs THEN
            v_refusal := perimeter_private.open_runs_refusal(state.open_runs, v_limits.max_open_runs);
        -- Budget.
        ELSIF v_held + v_hold > v_room THEN
            v_refusal := perimeter_private.budget_refusal(state, v_launch, v_hold, v_holds, moment);
        ELSE
            v_refusal := null;
        END IF;

        v_decision := (
            true, perimeter_private.new_run_id(v_prefix), null::text, null::integer, v_hold, false, '{}'::jsonb
        );
        IF v_refusal.reason IS NOT NULL THEN
            v_decision := perimeter_private.refuse(v_decision, v_refusal, v_limits, v_launch.user_id);
        END IF;
        IF v_decision.admitted THEN
            state.launches := state.launches + 1;
            state.open_runs := state.open_runs + 1;
            IF v_launch.payload IS NOT NULL THEN
                state.queued_runs := state.queued_runs + 1;
            END IF;
            v_held := v_held + v_hold;
            v_holds := array_append(v_holds, (v_launch.user_id, v_launch.agent_id, v_hold)::perimeter_private.hold);
        END IF;
        v_decisions[v_i] := v_decision;
        v_events := array_append(v_events, perimeter_private.decision_event(v_launch, v_decision));
        v_seqs[v_i] := state.seq + cardinality(v_events);
    END LOOP;

    v_lease := perimeter_private.lease_end(v_limits, moment);
    PERFORM perimeter_private.insert_runs(state.tenant_id, launches, v_decisions, v_seqs, v_lease, moment);
    IF perimeter_private.has_subjects(state.budget_scopes) THEN
        PERFORM perimeter_private.add_holds(state, v_holds, moment);
    END IF;
    state.held := state.held + v_held;
    state.next_expiry := least(state.next_expiry, v_lease);
    IF state.next_sweep IS NULL THEN
        state.next_sweep := perimeter_private.sweep_time(moment);
    END IF;
    PERFORM perimeter_private.seal_all(state, moment, v_events);
    RETURN v_decisions;
END;
$$;
