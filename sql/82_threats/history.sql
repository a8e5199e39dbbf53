-- Written as the index audit_by_agent is, and inlined, so that callers use that index.
CREATE OR REPLACE FUNCTION perimeter_private.agent_events(tenant text, agent text)
RETURNS SETOF perimeter_private.audit LANGUAGE sql STABLE AS $$
    SELECT a.* FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant AND a.type NOT LIKE 'run.%' AND coalesce(a.body::json -> 'data' ->> 'agent_id', '') = agent
$$;

CREATE OR REPLACE FUNCTION perimeter.agent_history(
    tenant_id text, agent_id text, before_seq bigint DEFAULT null, max_events integer DEFAULT 50
)
RETURNS TABLE (seq bigint, at timestamptz, type text, actor jsonb, data jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id('agent_id', agent_id);
    PERFORM perimeter_private.check_range('max_events', max_events, 1, 1000);
    RETURN QUERY
    SELECT e.seq, e.at, e.type, e.body::jsonb -> 'actor', e.body::jsonb -> 'data'
    FROM perimeter_private.agent_events(tenant_id, agent_id) AS e
    WHERE e.seq < coalesce(before_seq, 9223372036854775807) ORDER BY e.seq DESC LIMIT max_events;
END;
$$;

COMMENT ON FUNCTION perimeter.agent_history IS
'An agent''s events other than its runs, newest first. Pass the last `seq` as `before_seq` for the next page.';
GRANT EXECUTE ON FUNCTION perimeter.agent_history TO perimeter_auditor;

-- Whether an event belongs to the incident before it. Gateways seal side by side, so a refusal can be
-- sealed just after its quarantine's end, or ahead of the refusal that began it.
CREATE OR REPLACE FUNCTION perimeter_private.continues(
    incident perimeter.incident, has_beginning boolean, event_type text, began boolean, moment timestamptz
)
RETURNS boolean LANGUAGE sql STABLE
RETURN (CASE
    WHEN event_type = 'dispatch.blocked_by_threat' AND NOT began THEN moment <= (incident).ends_at + interval '5 s'
    ELSE moment < (incident).ends_at AND (incident).released_at IS null AND NOT (began AND has_beginning)
END) IS true;

CREATE OR REPLACE FUNCTION perimeter.agent_incidents(tenant_id text, agent_id text)
RETURNS SETOF perimeter.incident LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_failed bigint[];
    v_event record;
    v_incident perimeter.incident;
    v_has_beginning boolean;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id('agent_id', agent_id);
    v_failed := ARRAY(
        SELECT (e.body::json -> 'data' ->> 'failed_seq')::bigint
        FROM perimeter_private.agent_events(tenant_id, agent_id) AS e WHERE e.type = 'threat.write_failed'
    );
    FOR v_event IN
        SELECT
            e.seq, e.at, e.type, b.actor, d.message, d.reason, coalesce(d.began, false) AS began,
            e.at + make_interval(secs => coalesce(d.seconds, d.retry_after, 0)) AS ends_at
        FROM perimeter_private.agent_events(tenant_id, agent_id) AS e,
            jsonb_to_record(e.body::jsonb) AS b (actor jsonb, data jsonb),
            jsonb_to_record(b.data) AS d (message text, reason text, began boolean, seconds integer, retry_after integer)
        WHERE e.type IN ('dispatch.blocked_by_threat', 'abuse.throttled', 'threat.released') AND e.seq <> ALL (v_failed)
        ORDER BY e.seq
    LOOP
        IF NOT perimeter_private.continues(v_incident, v_has_beginning, v_event.type, v_event.began, v_event.at) THEN
            CONTINUE WHEN v_event.type = 'threat.released';
            IF v_incident.first_seq IS NOT NULL THEN
                RETURN NEXT v_incident;
            END IF;
            v_incident := null;
            v_incident.kind := CASE WHEN v_event.type = 'abuse.throttled' THEN 'throttle' ELSE 'spike' END;
            v_incident.began_at := v_event.at;
            v_incident.ends_at := v_event.ends_at;
            v_incident.attempts := 0;
            v_incident.first_seq := v_event.seq;
            v_has_beginning := false;
        END IF;

        v_incident.last_seq := v_event.seq;
        v_has_beginning := v_has_beginning OR v_event.began;
        IF v_event.type = 'dispatch.blocked_by_threat' THEN
            v_incident.attempts := v_incident.attempts + 1;
            v_incident.last_attempt_at := v_event.at;
            v_incident.message := coalesce(v_incident.message, v_event.message);
        ELSIF v_event.type = 'abuse.throttled' THEN
            v_incident.throttled_at := v_event.at;
            v_incident.throttled_by := v_event.actor;
            v_incident.reason := v_event.reason;
            v_incident.ends_at := greatest(v_incident.ends_at, v_event.ends_at);
        ELSE
            v_incident.released_at := v_event.at;
            v_incident.released_by := v_event.actor;
            v_incident.ends_at := v_event.at;
        END IF;
    END LOOP;
    IF v_incident.first_seq IS NOT NULL THEN
        RETURN NEXT v_incident;
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.agent_incidents IS
'An agent''s quarantines as the chain tells them, oldest first. `kind` is how each began, `spike` or `throttle`;
`attempts` counts its refusals. Throttles and releases that Redis did not take are left out.';
GRANT EXECUTE ON FUNCTION perimeter.agent_incidents TO perimeter_auditor;
