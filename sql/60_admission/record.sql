-- What a decision leaves behind. An admission and a refusal take the same path: one event and one run row.

CREATE OR REPLACE FUNCTION perimeter_private.admission(
    run perimeter_private.runs, limits perimeter_private.tenants, replayed boolean
)
RETURNS perimeter.decision LANGUAGE sql IMMUTABLE
RETURN (
    true, (run).run_id, null, null, (run).held, replayed, coalesce((run).detail, '{}'),
    (run).max_tokens, (limits).run_timeout_seconds, (run).user_id, (run).agent_id, coalesce((run).tags, '{}')
)::perimeter.decision;

-- A refusal that is only tentative, or part of a flood, is not `kept` as a run.
CREATE OR REPLACE FUNCTION perimeter_private.refused(
    run perimeter_private.runs, refusal perimeter_private.refusal, kept boolean
)
RETURNS perimeter.decision LANGUAGE sql IMMUTABLE
RETURN (
    false, CASE WHEN kept THEN (run).run_id END, (run).reason,
    CASE WHEN (run).reason = (refusal).reason THEN (refusal).retry_after END, 0, false, (run).detail,
    null, null, null, null, null
)::perimeter.decision;

-- Marks a run with its refusal. Shadow mode admits it all the same, but never waives consent, so a launch that it
-- lets past an earlier gate must still have that.
CREATE OR REPLACE FUNCTION perimeter_private.with_refusal(
    run perimeter_private.runs, screened boolean, refusal perimeter_private.refusal, limits perimeter_private.tenants
)
RETURNS perimeter_private.runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF screened AND (limits.shadow OR refusal.detail @> '{"shadow": true}') THEN
        IF NOT perimeter_private.lacks_consent(limits, run.user_id) THEN
            run.detail := refusal.detail || jsonb_build_object('would_refuse', refusal.reason);
            RETURN run;
        END IF;
        refusal := perimeter_private.consent_refusal();
    END IF;
    -- A refused launch is born terminal, and keeps neither its payload nor its idempotency key.
    run.admitted := false;
    run.reason := refusal.reason;
    run.detail := refusal.detail;
    run.status := CASE
        WHEN refusal.reason = 'circuit_open' THEN 'circuit_open'::perimeter_private.run_status ELSE 'failed'
    END;
    run.ended_at := run.created_at;
    run.held := 0;
    run.cost := 0;
    run.started_at := null;
    run.lease_until := null;
    run.payload := null;
    run.idempotency_key := null;
    run.fingerprint := null;
    RETURN run;
END;
$$;

-- A launch's row, but for its seq.
CREATE OR REPLACE FUNCTION perimeter_private.new_run(
    launch perimeter_private.launch, refusal perimeter_private.refusal, limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.runs LANGUAGE plpgsql AS $$
DECLARE
    v_run perimeter_private.runs;
BEGIN
    v_run.tenant_id := limits.tenant_id;
    v_run.run_id := perimeter_private.new_run_id(moment);
    v_run.user_id := launch.user_id;
    v_run.agent_id := launch.agent_id;
    v_run.held := perimeter_private.most_cost(launch, limits);
    v_run.admitted := true;
    v_run.provisional := false;
    v_run.is_call := launch.models IS NOT NULL;
    v_run.created_at := moment;
    v_run.updated_at := moment;
    v_run.lease_until := perimeter_private.lease_end(limits, launch.payload IS NOT NULL, moment);
    IF launch.payload IS NULL THEN
        v_run.status := 'running'::perimeter_private.run_status;
        v_run.started_at := moment;
    ELSE
        v_run.status := 'queued'::perimeter_private.run_status;
        v_run.payload := launch.payload;
    END IF;
    IF num_nonnulls(launch.key_id, launch.idempotency_key, launch.tags, launch.max_tokens, launch.ancestors) > 0 THEN
        v_run.key_id := launch.key_id;
        v_run.idempotency_key := launch.idempotency_key;
        v_run.fingerprint := launch.fingerprint;
        v_run.tags := launch.tags;
        v_run.max_tokens := launch.max_tokens;
        v_run.ancestors := launch.ancestors;
        v_run.root_run_id := launch.ancestors[1];
    END IF;
    IF refusal.reason IS NOT NULL THEN
        RETURN perimeter_private.with_refusal(v_run, launch.screened, refusal, limits);
    END IF;
    RETURN v_run;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.refusal_fields(run perimeter_private.runs)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat(',"reason":', coalesce(to_json(run.reason), 'null'), ',"detail":', run.detail - 'message');
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.decision_event(run perimeter_private.runs)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN perimeter_private.event(
    CASE WHEN (run).admitted THEN 'run.admitted' ELSE 'run.refused' END,
    format(
        '%s,"held":"%s"%s}', perimeter_private.run_fields(run), trim_scale((run).held),
        CASE WHEN (run).detail IS NOT null THEN perimeter_private.refusal_fields(run) END
    ),
    on_behalf_of => 'key:' || (run).key_id::text
);

-- Returns the chain's last seq. `buckets` has gaps.
CREATE OR REPLACE FUNCTION perimeter_private.record_decisions(
    state perimeter_private.states,
    runs perimeter_private.runs[],
    buckets perimeter_private.buckets[],
    holds perimeter_private.portion[],
    events perimeter_private.event[],
    moment timestamptz
)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.runs SELECT * FROM unnest(runs);
    INSERT INTO perimeter_private.buckets SELECT * FROM unnest(buckets) AS b WHERE b.user_id IS NOT NULL
    ON CONFLICT (tenant_id, user_id) DO UPDATE SET tokens = excluded.tokens, refilled_at = excluded.refilled_at;
    state.next_sweep := perimeter_private.sweep_time(state.next_sweep, moment);
    RETURN perimeter_private.seal_all(perimeter_private.add_holds(state, holds), moment, events);
END;
$$;
