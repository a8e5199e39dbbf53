-- Booking: the ledger, the holds, the budgets, the breaker and the chain, each written once for a set of runs.

-- Enters spend everywhere that it is counted, and seals `events` with whatever it sets off. `spent` is what the
-- entries add; their refunds have been counted. Returns the chain's last seq.
CREATE OR REPLACE FUNCTION perimeter_private.post_entries(
    state perimeter_private.states,
    entries perimeter_private.ledger[],
    spent perimeter_private.portion[],
    events perimeter_private.event[]
)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    v_first perimeter_private.ledger := entries[1];
    v_now timestamptz := v_first.booked_at;
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
    v_portion perimeter_private.portion;
    v_cost numeric := 0;
BEGIN
    IF cardinality(entries) = 1 THEN
        INSERT INTO perimeter_private.ledger VALUES (v_first.*);
    ELSE
        INSERT INTO perimeter_private.ledger SELECT * FROM unnest(entries);
    END IF;
    IF v_first.kind <> 'charge' OR v_now <= state.summed_through OR state.seq >= state.sum_at_seq THEN
        PERFORM perimeter_private.keep_sums(state, entries);
    END IF;

    IF cardinality(state.budget_scopes) > 0 AND cardinality(spent) > 0 THEN
        events := events || perimeter_private.count_spend(state, entries, spent, v_now);
        state.next_sweep := perimeter_private.sweep_time(state.next_sweep, v_now);
    END IF;

    IF v_now >= state.window_end THEN -- gate: the window is over, at a booking
        state := perimeter_private.new_window(state, v_limits.window_seconds, v_now);
    END IF;
    FOREACH v_portion IN ARRAY spent LOOP
        v_cost := v_cost + v_portion.cost;
    END LOOP;
    state.spend := state.spend + v_cost;
    IF state.spend >= v_limits.window_spend -- gate: circuit, spend at a booking
        AND state.open_until <= v_now -- gate: the breaker is closed, at a booking
        AND v_cost > 0
    THEN
        state.open_until := perimeter_private.closing_time(state, v_limits, v_now);
        events := events || perimeter_private.circuit_opened(state, v_limits);
    END IF;
    RETURN perimeter_private.seal_all(state, v_now, events);
END;
$$;

-- What an ended run leaves of its hold. It is negative if the run overspent.
CREATE OR REPLACE FUNCTION perimeter_private.unspent(run perimeter_private.runs)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (run).held - coalesce((run).drawn, 0) - (run).cost;

-- Gives what ended children have not spent back to their parents, each parent once. Returns what those hold more.
CREATE OR REPLACE FUNCTION perimeter_private.repay_parents(children perimeter_private.runs[])
RETURNS perimeter_private.portion[] LANGUAGE plpgsql AS $$
DECLARE
    v_child perimeter_private.runs;
    v_family record;
    v_holds perimeter_private.portion[];
BEGIN
    IF cardinality(children) = 1 THEN
        v_child := children[1];
        RETURN perimeter_private.draw_on(v_child.tenant_id, v_child.ancestors, -perimeter_private.unspent(v_child));
    END IF;
    FOR v_family IN
        SELECT c.tenant_id, c.ancestors, sum(perimeter_private.unspent(c)) AS owed
        FROM unnest(children) AS c GROUP BY 1, 2 ORDER BY 2
    LOOP
        v_holds := v_holds || perimeter_private.draw_on(v_family.tenant_id, v_family.ancestors, -v_family.owed);
    END LOOP;
    RETURN v_holds;
END;
$$;

-- Books runs of one tenant that have just ended, and releases their holds.
CREATE OR REPLACE FUNCTION perimeter_private.book_endings(runs perimeter_private.runs[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_first perimeter_private.runs := runs[1];
    v_state perimeter_private.states := perimeter_private.locked_state(v_first.tenant_id);
    v_run perimeter_private.runs;
    v_entry perimeter_private.ledger;
    v_entries perimeter_private.ledger[];
    v_spent perimeter_private.portion[];
    v_released perimeter_private.portion[];
    v_children perimeter_private.runs[];
    v_events perimeter_private.event[];
BEGIN
    IF v_state.rewriting THEN
        RETURN;
    END IF;
    FOREACH v_run IN ARRAY runs LOOP
        v_run.booked_at := v_first.booked_at;
        v_events := array_append(
            v_events, perimeter_private.event('run.finished', perimeter_private.booking_fields(v_run) || '}')
        );
        v_entry := perimeter_private.entry_for(
            v_run, v_state.seq + cardinality(v_events), v_run.cost, coalesce(v_run.tokens, 0)
        );
        v_entries := array_append(v_entries, v_entry);
        IF perimeter_private.exceeds_hold(v_run, v_run.cost) THEN
            v_events := array_append(v_events, perimeter_private.hold_exceeded(v_run));
        END IF;
        v_spent := array_append(v_spent, perimeter_private.spent_in(v_entry));
        v_released := array_append(v_released, perimeter_private.held_by(v_run, sign => -1));
        IF v_run.started_at IS NULL THEN
            v_state.queued_runs := v_state.queued_runs - 1;
        END IF;
        IF v_run.ancestors IS NOT NULL THEN
            v_children := array_append(v_children, v_run);
        END IF;
    END LOOP;

    IF v_children IS NOT NULL THEN
        v_released := v_released || perimeter_private.repay_parents(v_children);
    END IF;
    v_state := perimeter_private.add_holds(v_state, v_released);
    v_state.seq := perimeter_private.post_entries(v_state, v_entries, v_spent, v_events);
END;
$$;

-- Books a change in an ended run's cost. A child's changes what its parent has left, too.
CREATE OR REPLACE FUNCTION perimeter_private.book_change(run perimeter_private.runs)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.locked_state(run.tenant_id);
    v_entries perimeter_private.ledger[];
    v_entry perimeter_private.ledger;
    v_spent perimeter_private.portion[] := '{}'::perimeter_private.portion[];
    v_amount numeric := 0;
    v_holds perimeter_private.portion[];
    v_events perimeter_private.event[];
BEGIN
    IF v_state.rewriting THEN
        RETURN;
    END IF;
    v_entries := perimeter_private.entries_for_change(run, v_state.seq + 1);
    FOREACH v_entry IN ARRAY v_entries LOOP
        v_amount := v_amount + v_entry.amount;
        IF v_entry.amount > 0 OR v_entry.tokens > 0 THEN
            v_spent := v_spent || perimeter_private.spent_in(v_entry);
        END IF;
        CONTINUE WHEN v_entry.amount >= 0 AND v_entry.tokens >= 0;
        PERFORM perimeter_private.count_refund(v_state, v_entry);
        IF v_entry.effective_at >= v_state.window_start THEN
            v_state.spend := greatest(v_state.spend + least(v_entry.amount, 0), 0);
        END IF;
    END LOOP;

    IF v_state.forgets THEN
        PERFORM perimeter_private.start_afresh(v_state, s.scope, s.subject, run.booked_at)
        FROM perimeter_private.subtotals_of(v_spent, v_state.budget_scopes) AS s;
    END IF;
    v_holds := perimeter_private.draw_on(run.tenant_id, run.ancestors, v_amount);
    IF v_holds IS NOT NULL THEN
        v_state := perimeter_private.add_holds(v_state, v_holds);
    END IF;
    v_events := ARRAY[perimeter_private.change_event(run, v_amount)];
    IF perimeter_private.exceeds_hold(run, run.cost) AND NOT perimeter_private.exceeds_hold(run, run.cost - v_amount)
    THEN
        v_events := array_append(v_events, perimeter_private.hold_exceeded(run));
    END IF;
    PERFORM perimeter_private.post_entries(v_state, v_entries, v_spent, v_events);
END;
$$;
