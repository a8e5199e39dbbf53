-- Walks launches through the gates, in order, and writes the outcome once for them all. This is the only
-- implementation of admission: admit is a batch of one. The tenant is locked, and no two of the launches
-- share an idempotency key.
CREATE OR REPLACE FUNCTION perimeter_private.decide(
    state perimeter_private.states, launches perimeter_private.launch[], moment timestamptz
)
RETURNS SETOF perimeter.decision LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants;
    v_prefix text := perimeter_private.run_id_prefix(moment);
    v_launch perimeter_private.launch;
    v_key perimeter_private.keys;
    v_bytes bigint;
    -- By position in the batch: an early refusal, an earlier decision, or which of its user's tokens it needs.
    v_refusals perimeter_private.refusal[];
    v_replays perimeter.decision[];
    v_token integer[];
    v_users text[] := '{}';
    v_agents text[] := '{}';
    v_granted jsonb;
    v_room numeric;
    v_hold perimeter_private.hold;
    v_refusal perimeter_private.refusal;
    v_run perimeter_private.runs;
    -- What is to be written.
    v_held numeric := 0;
    v_holds perimeter_private.hold[] := '{}';
    v_runs perimeter_private.runs[] := '{}';
    v_events perimeter_private.event[] := '{}';
BEGIN
    SELECT * INTO v_limits FROM perimeter_private.tenants AS t WHERE t.tenant_id = state.tenant_id;
    IF moment >= state.window_end THEN
        state := perimeter_private.new_window(state, v_limits.window_seconds, moment);
    END IF;

    -- First, all that comes before the bucket, so that one statement can take everybody's tokens.
    FOR v_i IN 1..cardinality(launches) LOOP
        v_launch := launches[v_i];
        -- Identity.
        IF v_launch.key_id IS NOT NULL THEN
            IF v_launch.key_id IS DISTINCT FROM v_key.key_id THEN
                v_key := perimeter_private.agent_key(state.tenant_id, v_launch.key_id);
            END IF;
            IF v_launch.agent_id <> v_key.agent_id OR v_launch.user_id <> perimeter_private.user_of(v_key, v_launch) THEN
                v_refusals[v_i] := perimeter_private.identity_refusal(v_launch);
            END IF;
            v_launch.user_id := perimeter_private.user_of(v_key, v_launch);
            v_launch.agent_id := coalesce(v_key.agent_id, v_launch.agent_id);
            launches[v_i] := v_launch;
            CONTINUE WHEN v_refusals[v_i].reason IS NOT NULL;
        END IF;
        -- Idempotency.
        IF v_launch.idempotency_key IS NOT NULL THEN
            v_replays[v_i] := perimeter_private.earlier_decision(state.tenant_id, v_launch);
            CONTINUE WHEN v_replays[v_i].replayed;
        END IF;
        -- Size.
        v_bytes := coalesce(v_launch.body_bytes, octet_length(v_launch.payload::text));
        IF v_bytes > least(v_limits.max_body_bytes, v_launch.max_body_bytes) THEN
            v_refusals[v_i] := perimeter_private.size_refusal(v_bytes, least(v_limits.max_body_bytes, v_launch.max_body_bytes));
            CONTINUE;
        END IF;
        v_users := array_append(v_users, v_launch.user_id);
        v_agents := array_append(v_agents, v_launch.agent_id);
        v_token[v_i] := cardinality(array_positions(v_users, v_launch.user_id));
    END LOOP;
    v_granted := perimeter_private.take_tokens(v_limits, v_users, moment);
    v_room := perimeter_private.least_room(state, v_users, v_agents, moment);

    FOR v_i IN 1..cardinality(launches) LOOP
        IF v_replays[v_i].replayed THEN
            RETURN NEXT v_replays[v_i];
            CONTINUE;
        END IF;
        v_launch := launches[v_i];
        v_hold := (v_launch.user_id, v_launch.agent_id, coalesce(v_launch.max_cost, v_limits.max_run_cost));

        IF v_token[v_i] IS NULL THEN
            v_refusal := v_refusals[v_i];
        -- Rate.
        ELSIF v_token[v_i] > coalesce((v_granted -> v_launch.user_id)::integer, 0) THEN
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
        ELSIF v_hold.amount > v_limits.max_run_cost THEN
            v_refusal := perimeter_private.run_cap_refusal(v_hold.amount, v_limits.max_run_cost);
        -- Open runs.
        ELSIF state.open_runs >= v_limits.max_open_runs THEN
            v_refusal := perimeter_private.open_runs_refusal(state.open_runs, v_limits.max_open_runs);
        -- Budget.
        ELSIF v_held + v_hold.amount > v_room THEN
            v_refusal := perimeter_private.budget_refusal(state, v_hold, v_holds, moment);
        ELSE
            v_refusal := null;
        END IF;

        v_run := perimeter_private.admitted_run(
            v_limits, v_launch, perimeter_private.new_run_id(v_prefix), state.seq + cardinality(v_events) + 1,
            v_hold.amount, moment
        );
        IF v_refusal.reason IS NOT NULL THEN
            -- Shadow mode waives a gate that the launch reached with its identity and size in order, but never consent.
            IF v_token[v_i] IS NULL OR NOT (v_limits.shadow OR v_refusal.detail @> '{"shadow": true}') THEN
                v_run := perimeter_private.refused_run(v_run, v_refusal);
            ELSIF perimeter_private.lacks_consent(v_limits, v_launch.user_id) THEN
                v_refusal := perimeter_private.consent_refusal();
                v_run := perimeter_private.refused_run(v_run, v_refusal);
            ELSE
                v_run.detail := v_refusal.detail || jsonb_build_object('would_refuse', v_refusal.reason);
                v_refusal := null;
            END IF;
        END IF;

        IF v_run.admitted THEN
            state.launches := state.launches + 1;
            state.open_runs := state.open_runs + 1;
            state.queued_runs := state.queued_runs + (v_run.status = 'queued')::integer;
            state.next_expiry := least(state.next_expiry, v_run.lease_until);
            v_held := v_held + v_hold.amount;
            v_holds := array_append(v_holds, v_hold);
        END IF;
        v_runs := array_append(v_runs, v_run);
        v_events := array_append(v_events, perimeter_private.decision_event(v_run));
        RETURN NEXT (
            v_run.admitted, v_run.run_id, v_run.reason, v_refusal.retry_after, v_run.held, false, coalesce(v_run.detail, '{}')
        );
    END LOOP;

    INSERT INTO perimeter_private.runs SELECT * FROM unnest(v_runs);
    PERFORM perimeter_private.add_holds(state, v_holds, moment);
    state.held := state.held + v_held;
    state.next_sweep := coalesce(state.next_sweep, perimeter_private.sweep_time(moment));
    PERFORM perimeter_private.seal_all(state, moment, v_events);
END;
$$;
