-- Every calendar period in every time zone starts on a quarter of an hour, and none but `total` is longer
-- than 35 days. So spend filed under these times still counts in exactly the periods that it did.
CREATE OR REPLACE FUNCTION perimeter_private.carried_time(effective_at timestamptz, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE
    WHEN effective_at < moment - interval '35 days' THEN '-infinity'
    ELSE perimeter_private.window_start(900, effective_at)
END;

-- Removes up to `step` runs whose last booking was before `cutoff`, carrying their spend forward.
CREATE OR REPLACE FUNCTION perimeter_private.prune_runs(
    tenant_id text, cutoff timestamptz, step integer, moment timestamptz
)
RETURNS integer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_ids uuid[];
BEGIN
    v_ids := ARRAY(
        SELECT r.run_id FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.run_id <= perimeter_private.last_run_id(cutoff)
            AND coalesce(r.booked_at, r.ended_at) < cutoff
        ORDER BY r.run_id LIMIT step
    );
    WITH aged AS (
        DELETE FROM perimeter_private.carried_spend AS c
        WHERE c.tenant_id = tenant_id AND (c.effective_at, c.user_id, c.agent_id) IN (
            SELECT o.effective_at, o.user_id, o.agent_id FROM perimeter_private.carried_spend AS o
            WHERE o.tenant_id = tenant_id AND o.effective_at <> perimeter_private.carried_time(o.effective_at, moment)
            LIMIT step
        )
        RETURNING c.effective_at, c.user_id, c.agent_id, c.amount
    ),
    entries AS (
        SELECT * FROM aged
        UNION ALL
        SELECT l.effective_at, l.user_id, coalesce(l.agent_id, ''), l.amount FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = tenant_id AND l.run_id = ANY (v_ids)
    )
    INSERT INTO perimeter_private.carried_spend AS c (tenant_id, effective_at, user_id, agent_id, amount, updated_at)
    SELECT tenant_id, perimeter_private.carried_time(e.effective_at, moment), e.user_id, e.agent_id,
        sum(e.amount), moment
    FROM entries AS e GROUP BY 2, 3, 4
    ON CONFLICT ON CONSTRAINT carried_spend_pkey DO UPDATE SET amount = c.amount + excluded.amount;

    DELETE FROM perimeter_private.runs AS r WHERE r.tenant_id = tenant_id AND r.run_id = ANY (v_ids);
    RETURN cardinality(v_ids);
END;
$$;

-- Removes counters that no decision reads any more.
CREATE OR REPLACE FUNCTION perimeter_private.prune_counters(tenant_id text, cutoff timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    DELETE FROM perimeter_private.budget_spend AS s USING perimeter_private.budgets AS b
    WHERE b.tenant_id = tenant_id AND s.tenant_id = b.tenant_id AND s.name = b.name
        AND s.period_start < perimeter_private.period_start(b.period, b.time_zone, cutoff);
    DELETE FROM perimeter_private.holds AS h WHERE h.tenant_id = tenant_id AND h.held = 0;
    DELETE FROM perimeter_private.threat_tallies AS t
    WHERE t.tenant_id = tenant_id AND t.hour < perimeter_private.tally_hour(cutoff);
    DELETE FROM perimeter_private.threat_acts AS a WHERE a.tenant_id = tenant_id AND a.expires_at < cutoff;
END;
$$;

-- How many events at the start of a chain may go: up to `step`, all older than `cutoff`, none owed to a webhook.
CREATE OR REPLACE FUNCTION perimeter_private.prunable_events(tenant_id text, cutoff timestamptz, step integer)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_anchor bigint := (perimeter_private.anchor(tenant_id)).seq;
    v_last bigint := perimeter_private.delivered_through(tenant_id, v_anchor + step);
BEGIN
    SELECT coalesce(min(a.seq) FILTER (WHERE a.at >= cutoff) - 1, max(a.seq)) INTO v_last
    FROM perimeter_private.audit AS a WHERE a.tenant_id = tenant_id AND a.seq > v_anchor AND a.seq <= v_last;

    -- To remove only anchors, and seal another for it, would never end.
    PERFORM FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant_id AND a.seq > v_anchor AND a.seq <= v_last
    HAVING bool_or(a.type <> 'audit.pruned') OR count(*) = step;
    RETURN CASE WHEN FOUND THEN v_last - v_anchor ELSE 0 END;
END;
$$;

-- A webhook that keeps the event `seq` from being pruned, if that is old enough to go.
CREATE OR REPLACE FUNCTION perimeter_private.webhook_owed(tenant_id text, seq bigint, cutoff timestamptz)
RETURNS text LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    RETURN (
        SELECT min(w.name) FROM perimeter_private.webhooks AS w
        INNER JOIN perimeter_private.audit AS a ON w.tenant_id = a.tenant_id
        WHERE w.tenant_id = tenant_id AND a.seq = seq AND a.at < cutoff AND perimeter_private.next_alert(w, seq) = seq
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.prune(tenant_id text, before timestamptz)
RETURNS TABLE (runs integer, events integer, done boolean, waits_for text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_run_step CONSTANT integer := 1000;
    v_event_step CONSTANT integer := 2000;
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_cutoff timestamptz := least(before, v_now);
    v_pruned record;
BEGIN
    IF isfinite(before) IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument('before', 'must be a finite time');
    END IF;
    runs := perimeter_private.prune_runs(tenant_id, v_cutoff, v_run_step, v_now);
    events := perimeter_private.prunable_events(tenant_id, v_cutoff, v_event_step);
    done := runs < v_run_step AND events < v_event_step;
    IF done THEN
        PERFORM perimeter_private.prune_counters(tenant_id, v_cutoff);
        waits_for := perimeter_private.webhook_owed(
            tenant_id, (perimeter_private.anchor(tenant_id)).seq + events + 1, v_cutoff
        );
    END IF;

    IF runs + events > 0 THEN
        -- Retention must not be a way to lose the evidence of tampering.
        SELECT * INTO v_pruned FROM perimeter.verify_chain(tenant_id, max_events => events);
        IF NOT v_pruned.ok THEN
            RAISE EXCEPTION 'the chain is broken at seq %, so it is not pruned', v_pruned.broken_at
            USING ERRCODE = 'PP007';
        END IF;
        v_state.pruned_before := greatest(v_state.pruned_before, v_cutoff);
        PERFORM perimeter_private.seal(v_state, v_now, 'audit.pruned', jsonb_build_object(
            'through_seq', v_pruned.head_seq, 'hash', encode(v_pruned.head, 'hex'),
            'before', perimeter_private.time_text(v_cutoff), 'runs', runs, 'events', events
        ));
        DELETE FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant_id AND a.seq > v_pruned.head_seq - events AND a.seq <= v_pruned.head_seq;
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.prune IS
'One step of retention: removes up to 1000 runs that ended before `before`, with their ledger entries and
idempotency keys, and up to 2000 events from the start of the chain, and seals an anchor to verify the rest from.
No budget''s balance changes, now or when it is set again. Commit, and call again until `done`. Then `waits_for`
names a webhook that has yet to get an event, if that keeps the rest of the chain from being pruned.';
GRANT EXECUTE ON FUNCTION perimeter.prune TO perimeter_operator;
