-- The order of the gates, which is that of the table in docs/concepts.md. Each has its file in 30_gates.

-- The gates that come before the bucket. Shadow mode waives none.
CREATE OR REPLACE FUNCTION perimeter_private.screen(
    asked perimeter_private.launch,
    api_key perimeter_private.keys,
    state perimeter_private.states,
    limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
DECLARE
    v_launch perimeter_private.launch := asked;
BEGIN
    IF asked.parent_run_id IS NOT NULL THEN
        v_launch := perimeter_private.as_child(v_launch, state);
    END IF;
    -- Identity.
    IF asked.key_id IS NOT NULL THEN
        IF perimeter_private.contradicts(v_launch, api_key) THEN
            asked.refusal := perimeter_private.identity_refusal(asked, api_key);
            RETURN perimeter_private.as_key(asked, api_key);
        END IF;
        v_launch := perimeter_private.as_key(v_launch, api_key);
        IF api_key.models IS NOT NULL THEN
            v_launch.refusal := perimeter_private.model_refusal(asked.models, api_key);
            IF (v_launch.refusal).reason IS NOT NULL THEN
                RETURN v_launch;
            END IF;
        END IF;
    END IF;
    -- Idempotency.
    IF asked.idempotency_key IS NOT NULL THEN
        v_launch.fingerprint := perimeter_private.fingerprint(asked, v_launch.agent_id);
        v_launch.earlier := perimeter_private.earlier_decision(v_launch, state, limits, moment);
        IF (v_launch.earlier).replayed THEN
            RETURN v_launch;
        END IF;
    END IF;
    -- Suspension.
    IF state.suspended_until > moment THEN
        v_launch.refusal := perimeter_private.suspension_refusal(state.tenant_id, v_launch, moment);
        IF (v_launch.refusal).reason IS NOT NULL THEN
            RETURN v_launch;
        END IF;
    END IF;
    -- Parent.
    IF asked.parent_run_id IS NOT NULL AND (v_launch.parent).cost IS NULL THEN
        v_launch.refusal := perimeter_private.parent_ended_refusal(v_launch);
    -- Size.
    ELSIF perimeter_private.is_too_large(v_launch, limits) THEN
        v_launch.refusal := perimeter_private.size_refusal(v_launch, limits);
    ELSE
        v_launch.screened := true;
    END IF;
    RETURN v_launch;
END;
$$;

-- The gates from the bucket on. NULL if the launch passes them all. The bucket and the room are what the batch has
-- left, and `runs` and `holds` what it has yet to write.
CREATE OR REPLACE FUNCTION perimeter_private.first_refusal(
    launch perimeter_private.launch,
    bucket perimeter_private.buckets,
    room perimeter_private.room,
    open_runs integer,
    runs perimeter_private.runs[],
    holds perimeter_private.portion[],
    state perimeter_private.states,
    limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql AS $$
DECLARE
    v_needed numeric := perimeter_private.least_cost(launch, limits);
BEGIN
    IF bucket.tokens < 1 THEN -- gate: rate
        RETURN perimeter_private.rate_refusal(bucket, limits, moment);
    ELSIF moment < state.open_until THEN -- gate: circuit
        RETURN perimeter_private.circuit_refusal(state, limits, moment);
    ELSIF perimeter_private.lacks_consent(limits, launch.user_id) THEN -- gate: consent
        RETURN perimeter_private.consent_refusal();
    ELSIF perimeter_private.lacks_tags(launch.tags, limits) THEN
        RETURN perimeter_private.tag_refusal(launch.tags, limits);
    ELSIF launch.repeats > limits.max_repeats THEN -- gate: loop
        RETURN perimeter_private.loop_refusal(launch.repeats, limits);
    ELSIF perimeter_private.outgrows(launch, (launch.parent).cost) THEN
        RETURN perimeter_private.parent_refusal(launch, limits, runs);
    ELSIF v_needed > perimeter_private.cap_of(launch, limits) THEN -- gate: cap
        RETURN perimeter_private.cap_refusal(launch, v_needed, limits);
    ELSIF open_runs >= limits.max_open_runs THEN -- gate: open runs
        RETURN perimeter_private.open_runs_refusal(open_runs, limits);
    ELSIF perimeter_private.may_not_fit(room, v_needed, perimeter_private.least_tokens(launch)) THEN
        RETURN perimeter_private.budget_refusal(state, limits, launch, holds, moment);
    END IF;
    RETURN null;
END;
$$;
