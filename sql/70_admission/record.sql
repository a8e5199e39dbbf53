-- What a decision leaves behind. An admission and a refusal take the same path: one event and one run row.

-- Turns a decision into a refusal, or in shadow mode only marks it. Shadow never waives identity, size
-- or consent, so a launch that it lets past an earlier gate must still have consent.
CREATE OR REPLACE FUNCTION perimeter_private.refuse(
    decision perimeter.decision, refusal perimeter_private.refusal, limits perimeter_private.tenants, user_id text
)
RETURNS perimeter.decision LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (limits.shadow OR refusal.detail @> '{"shadow": true}')
        AND refusal.reason NOT IN ('identity_mismatch', 'input_too_large')
    THEN
        IF NOT perimeter_private.lacks_consent(limits, user_id) THEN
            decision.detail := refusal.detail || jsonb_build_object('would_refuse', refusal.reason);
            RETURN decision;
        END IF;
        refusal := perimeter_private.consent_refusal();
    END IF;
    RETURN (false, decision.run_id, refusal.reason, refusal.retry_after, 0::numeric, false, refusal.detail);
END;
$$;

-- The JSON is put together as text, which takes a third of the work of building it as jsonb.
CREATE OR REPLACE FUNCTION perimeter_private.decision_event(
    launch perimeter_private.launch, decision perimeter.decision
)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN (
    CASE WHEN (decision).admitted THEN 'run.admitted' ELSE 'run.refused' END,
    concat(
        '{"run_id":"', (decision).run_id, '","user_id":', to_json((launch).user_id),
        ',"agent_id":', coalesce(to_json((launch).agent_id), 'null'), ',"held":"', trim_scale((decision).held), '"',
        CASE WHEN (decision).detail <> '{}' THEN concat(
            ',"reason":', coalesce(to_json((decision).reason), 'null'), ',"detail":', (decision).detail - 'message'
        ) END,
        '}'
    ),
    'key:' || (launch).key_id::text
)::perimeter_private.event;

-- A refused launch is born terminal, and keeps neither its payload nor its idempotency key.
CREATE OR REPLACE FUNCTION perimeter_private.insert_runs(
    tenant_id text,
    launches perimeter_private.launch[],
    decisions perimeter.decision[],
    seqs bigint[],
    lease_until timestamptz,
    moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO perimeter_private.runs (
        tenant_id, run_id, seq, user_id, agent_id, key_id, admitted, reason, held, detail, provisional,
        created_at, updated_at, status, started_at, lease_until, ended_at, cost, idempotency_key, fingerprint, payload
    )
    SELECT
        tenant_id, n.run_id, seqs[n.ordinality], n.user_id, n.agent_id, n.key_id, n.admitted, n.reason, n.held,
        nullif(n.detail, '{}'), false, moment, moment,
        CASE
            WHEN n.reason = 'circuit_open' THEN 'circuit_open'::perimeter_private.run_status
            WHEN NOT n.admitted THEN 'failed'
            WHEN n.payload IS NULL THEN 'running'
            ELSE 'queued'
        END,
        CASE WHEN n.admitted AND n.payload IS NULL THEN moment END,
        CASE WHEN n.admitted THEN lease_until END,
        CASE WHEN NOT n.admitted THEN moment END,
        CASE WHEN NOT n.admitted THEN 0 END,
        CASE WHEN n.admitted THEN n.idempotency_key END,
        CASE WHEN n.admitted THEN n.fingerprint END,
        CASE WHEN n.admitted THEN n.payload END
    FROM unnest(launches, decisions) WITH ORDINALITY AS n
    WHERE NOT n.replayed;
END;
$$;
