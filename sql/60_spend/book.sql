-- The ledger entries that change a run's cost by `amount`. A charge counts now. A refund comes off what the
-- run was charged, latest first, so that no period gets back more than it paid.
CREATE OR REPLACE FUNCTION perimeter_private.entries_for(
    run perimeter_private.runs, seq bigint, kind text, amount numeric
)
RETURNS perimeter_private.ledger[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_entry perimeter_private.ledger := (
        run.run_id, seq, run.booked_at, run.booked_at, run.tenant_id, run.user_id, run.agent_id,
        kind, amount, run.adjustment
    );
    v_entries perimeter_private.ledger[];
    v_paid numeric;
BEGIN
    IF amount >= 0 THEN
        RETURN ARRAY[v_entry];
    END IF;
    FOR v_entry.effective_at, v_paid IN
        SELECT l.effective_at, sum(l.amount) FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = run.tenant_id AND l.run_id = run.run_id
        GROUP BY l.effective_at HAVING sum(l.amount) > 0 ORDER BY max(l.seq) DESC
    LOOP
        v_entry.amount := greatest(amount, -v_paid);
        v_entries := v_entries || v_entry;
        amount := amount - v_entry.amount;
        EXIT WHEN amount = 0;
    END LOOP;
    RETURN v_entries;
END;
$$;

-- Books a change of a run's cost everywhere that spend is counted, and seals it with what it sets off.
CREATE OR REPLACE FUNCTION perimeter_private.book(
    state perimeter_private.states, run perimeter_private.runs, kind text, amount numeric
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants;
    v_entry perimeter_private.ledger;
    v_events perimeter_private.event[] := ARRAY[(
        CASE kind WHEN 'charge' THEN 'run.finished' WHEN 'correction' THEN 'run.corrected' ELSE 'spend.adjusted' END,
        jsonb_strip_nulls(jsonb_build_object(
            'run_id', run.run_id, 'user_id', run.user_id, 'agent_id', run.agent_id, 'status', run.status,
            'cost', perimeter_private.money_text(run.cost), 'provisional', nullif(run.provisional, false),
            'amount', CASE WHEN kind <> 'charge' THEN perimeter_private.money_text(amount) END, 'reason', run.adjustment
        )),
        null
    )::perimeter_private.event];
BEGIN
    SELECT * INTO v_limits FROM perimeter_private.tenants AS t WHERE t.tenant_id = run.tenant_id;
    IF run.booked_at >= state.window_end THEN
        state := perimeter_private.new_window(state, v_limits.window_seconds, run.booked_at);
    END IF;

    FOREACH v_entry IN ARRAY perimeter_private.entries_for(run, state.seq + 1, kind, amount) LOOP
        INSERT INTO perimeter_private.ledger VALUES (v_entry.*);
        v_events := v_events || perimeter_private.count_in_budgets(state, v_entry);
        IF v_entry.amount > 0 OR v_entry.effective_at >= state.window_start THEN
            state.spend := greatest(state.spend + v_entry.amount, 0);
        END IF;
    END LOOP;

    IF amount > 0 AND state.spend >= v_limits.window_spend AND state.open_until <= run.booked_at THEN
        state.open_until := perimeter_private.closing_time(state, v_limits, run.booked_at);
        v_events := v_events || perimeter_private.circuit_opened(state, v_limits);
    END IF;
    PERFORM perimeter_private.seal_all(state, run.booked_at, v_events);
END;
$$;
