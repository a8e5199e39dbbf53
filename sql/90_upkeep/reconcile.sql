CREATE OR REPLACE FUNCTION perimeter_private.reconcile_counters(state perimeter_private.states, moment timestamptz)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT c.kind, null::text, c.expected, c.actual
    FROM (
        SELECT count(*) AS runs, count(*) FILTER (WHERE r.status = 'queued') AS queued,
            coalesce(sum(r.held), 0) AS held, min(r.lease_until) AS first_lease
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id AND r.status IN ('queued', 'running')
    ) AS o
    CROSS JOIN LATERAL (
        VALUES
        ('open_runs', o.runs::text, state.open_runs::text),
        ('queued_runs', o.queued::text, state.queued_runs::text),
        ('held', perimeter_private.money_text(o.held), perimeter_private.money_text(state.held)),
        ('next_expiry', least(o.first_lease, state.next_expiry)::text, state.next_expiry::text),
        ('budget_scopes', ARRAY(
            SELECT DISTINCT b.scope FROM perimeter_private.budgets AS b WHERE b.tenant_id = state.tenant_id ORDER BY 1
        )::text, state.budget_scopes::text)
    ) AS c (kind, expected, actual)
    WHERE c.expected IS DISTINCT FROM c.actual;

    RETURN QUERY
    SELECT 'held', concat(scope, ' ', subject),
        perimeter_private.money_text(coalesce(e.held, 0)), perimeter_private.money_text(coalesce(a.held, 0))
    FROM perimeter_private.holds_from_runs(state.tenant_id, state.budget_scopes) AS e
    FULL JOIN (SELECT * FROM perimeter_private.holds AS h WHERE h.tenant_id = state.tenant_id) AS a
        USING (scope, subject)
    WHERE coalesce(e.held, 0) <> coalesce(a.held, 0);

    RETURN QUERY
    SELECT 'budget_spent', concat_ws(' ', b.name, nullif(d.subject, '')),
        perimeter_private.money_text(d.expected), perimeter_private.money_text(d.actual)
    FROM perimeter_private.budgets AS b
    CROSS JOIN LATERAL (
        SELECT u.subject, sum(u.expected) AS expected, sum(u.actual) AS actual
        FROM (
            SELECT l.period_start, l.subject, l.spent, 0 FROM perimeter_private.spend_from_ledger(b, moment) AS l
            UNION ALL
            SELECT s.period_start, s.subject, 0, s.spent FROM perimeter_private.budget_spend AS s
            WHERE s.tenant_id = b.tenant_id AND s.name = b.name
        ) AS u (period_start, subject, expected, actual)
        WHERE u.period_start = perimeter_private.period_start(b.period, b.time_zone, moment)
        GROUP BY u.subject
    ) AS d
    WHERE b.tenant_id = state.tenant_id AND d.expected <> d.actual;
END;
$$;

-- A run that was admitted and has ended has one charge, and entries that add up to its cost. Others have none.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_ledger(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'run_cost', run_id::text,
        format('%s in %s charge', trim_scale(coalesce(r.cost, 0)), coalesce(r.charges, 0)),
        format('%s in %s charge', trim_scale(coalesce(l.cost, 0)), coalesce(l.charges, 0))
    FROM (
        SELECT r.run_id, r.user_id, coalesce(r.agent_id, '') AS agent_id, r.cost,
            (r.admitted AND r.status NOT IN ('queued', 'running'))::integer AS charges
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id
    ) AS r
    FULL JOIN (
        SELECT l.run_id, l.user_id, coalesce(l.agent_id, '') AS agent_id, sum(l.amount) AS cost,
            count(*) FILTER (WHERE l.kind = 'charge') AS charges
        FROM perimeter_private.ledger AS l WHERE l.tenant_id = state.tenant_id GROUP BY 1, 2, 3
    ) AS l USING (run_id, user_id, agent_id)
    WHERE (coalesce(r.cost, 0), coalesce(r.charges, 0)) <> (coalesce(l.cost, 0), coalesce(l.charges, 0));
END;
$$;

-- Every decision and booking is told twice, by a row and by the event of its seq. This compares the two
-- tellings over the part of the chain that has verified.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_chain(
    state perimeter_private.states, after_seq bigint, last_seq bigint
)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH sealed AS (
        SELECT a.seq, a.at, CASE
            WHEN a.type IN ('run.admitted', 'run.refused') THEN concat_ws(
                ' ', d.run_id, d.user_id, d.agent_id, coalesce(d.reason, 'admitted'), d.held
            )
            ELSE concat_ws(' ', d.run_id, d.status, coalesce(d.amount, d.cost), extract(EPOCH FROM a.at))
        END AS story
        FROM perimeter_private.audit AS a
        CROSS JOIN LATERAL jsonb_to_record(a.body::jsonb -> 'data') AS d (
            run_id text, user_id text, agent_id text, reason text, held text, status text, amount text, cost text
        )
        WHERE a.tenant_id = state.tenant_id AND a.seq > state.first_seq AND a.seq <= last_seq
            AND a.type IN ('run.admitted', 'run.refused', 'run.finished', 'run.corrected', 'spend.adjusted')
    ),
    stored AS (
        SELECT r.seq, concat_ws(
            ' ', r.run_id, r.user_id, r.agent_id,
            CASE WHEN r.admitted THEN 'admitted' ELSE r.reason END, trim_scale(r.held)
        ) AS story
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id
        UNION ALL
        SELECT l.seq, concat_ws(' ', l.run_id, r.status, trim_scale(sum(l.amount)), extract(EPOCH FROM l.booked_at))
        FROM perimeter_private.ledger AS l
        INNER JOIN perimeter_private.runs AS r ON l.tenant_id = r.tenant_id AND l.run_id = r.run_id
        WHERE l.tenant_id = state.tenant_id GROUP BY l.seq, l.run_id, r.status, l.booked_at
    )
    SELECT 'sealed_event', 'seq ' || seq, sealed.story, stored.story
    FROM sealed FULL JOIN stored USING (seq)
    WHERE sealed.story IS DISTINCT FROM stored.story AND seq > after_seq AND (seq <= last_seq OR seq > state.seq)
        -- prune takes runs and events in separate steps, so for a while either may outlast the other.
        AND (stored.story IS NULL AND sealed.at < state.pruned_before) IS NOT TRUE;
END;
$$;

-- STABLE, so that it reads one snapshot and needs no lock.
CREATE OR REPLACE FUNCTION perimeter.reconcile(tenant_id text)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states;
    v_chain record;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    SELECT * INTO v_state FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id;
    SELECT * INTO v_chain FROM perimeter.verify_chain(tenant_id);
    IF NOT v_chain.ok THEN
        RETURN NEXT ('chain'::text, 'seq ' || v_chain.broken_at, 'intact'::text, 'altered or missing'::text);
    END IF;
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_counters(v_state, perimeter_private.clock());
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_ledger(v_state);
    RETURN QUERY
    SELECT * FROM perimeter_private.reconcile_chain(v_state, v_chain.head_seq - v_chain.events, v_chain.head_seq);
END;
$$;

COMMENT ON FUNCTION perimeter.reconcile IS
'Checks that holds, budget counters, runs, ledger and chain agree, and returns a row for each disagreement. It
blocks nothing, but reads the tenant''s whole history in one snapshot: on a large one, use a standby or a quiet hour.';
GRANT EXECUTE ON FUNCTION perimeter.reconcile TO perimeter_auditor;
