-- Keeps the budgets' counters, as spend is booked and refunded.

-- When a sweep should first look at a new counter. It finds the true time then.
CREATE OR REPLACE FUNCTION perimeter_private.first_sweep(budget perimeter_private.budgets, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + least((budget).forget_after, CASE WHEN (budget).period <> 'total' THEN interval '1 hour' END);

-- Counts new spend in every budget that it falls under, each counter once. `portions` are what `entries` add.
-- Returns the thresholds that this passes.
CREATE OR REPLACE FUNCTION perimeter_private.count_spend(
    state perimeter_private.states,
    entries perimeter_private.ledger[],
    portions perimeter_private.portion[],
    moment timestamptz
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
DECLARE
    v_watched boolean;
BEGIN
    WITH counted AS (
        INSERT INTO perimeter_private.budget_spend AS c (
            tenant_id, counter_id, period_start, subject, spent, watch_from, first_at, last_at, sweep_at
        )
        SELECT
            b.tenant_id, b.counter_id, perimeter_private.period_start(b, moment), s.subject,
            perimeter_private.in_unit(b.unit, s.cost, s.tokens, s.runs), least(b.alert_at[1], 1) * b.amount,
            moment, moment, perimeter_private.first_sweep(b, moment)
        FROM perimeter_private.subtotals_of(portions, state.budget_scopes) AS s,
            perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b
        WHERE perimeter_private.counts_spend(b, moment)
        ON CONFLICT (tenant_id, counter_id, period_start, subject) DO UPDATE SET
            spent = c.spent + excluded.spent, watch_from = excluded.watch_from,
            first_at = least(c.first_at, moment), last_at = greatest(c.last_at, moment)
        RETURNING c.spent >= c.watch_from AS watched
    )
    SELECT c.watched INTO v_watched FROM counted AS c WHERE c.watched;

    IF v_watched IS NOT TRUE THEN
        RETURN null;
    ELSIF state.credit_until > moment THEN
        PERFORM perimeter_private.use_credits(state, entries, portions, moment);
    END IF;
    RETURN perimeter_private.pass_thresholds(state, portions, moment);
END;
$$;

-- Takes a refund off the counters that hold its charge. A period that is over gets nothing back, nor does a subject
-- that has started afresh since.
CREATE OR REPLACE FUNCTION perimeter_private.count_refund(
    state perimeter_private.states, entry perimeter_private.ledger
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
BEGIN
    IF state.credit_until IS NOT NULL THEN
        PERFORM perimeter_private.refund_credits(entry);
    END IF;
    FOR v_counter IN
        SELECT b.*, s.subject AS of_subject, perimeter_private.period_start(b, entry.effective_at) AS period_start
        FROM perimeter_private.subjects(entry, state.budget_scopes) AS s,
            perimeter_private.budgets_of(entry.tenant_id, s.scope, s.subject) AS b
        WHERE perimeter_private.counts_spend(b, entry.effective_at)
            AND perimeter_private.period_start(b, entry.effective_at)
            >= perimeter_private.period_start(b, entry.booked_at)
    LOOP
        UPDATE perimeter_private.budget_spend AS c
        SET spent = c.spent + least(perimeter_private.in_unit(v_counter.unit, entry.amount, entry.tokens, 0), 0)
        WHERE c.tenant_id = entry.tenant_id AND c.counter_id = v_counter.counter_id
            AND c.period_start = v_counter.period_start AND c.subject = v_counter.of_subject
            AND (v_counter.forget_after IS NULL OR c.first_at <= entry.effective_at);
    END LOOP;
END;
$$;

-- Removes the counters of a subject where it is forgotten. It comes before anything that would make such a
-- subject active, and so bring its old spend back.
CREATE OR REPLACE FUNCTION perimeter_private.start_afresh(
    state perimeter_private.states, scope text, of_subject text, moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
BEGIN
    FOR v_counter IN
        SELECT b.counter_id, perimeter_private.period_start(b, moment) AS period_start
        FROM perimeter_private.budgets_of(state.tenant_id, scope, of_subject) AS b,
            perimeter_private.balance(b, of_subject, perimeter_private.holds_in(state), moment) AS n
        WHERE n.forgotten
    LOOP
        DELETE FROM perimeter_private.budget_spend AS c
        WHERE c.tenant_id = state.tenant_id AND c.counter_id = v_counter.counter_id
            AND c.period_start = v_counter.period_start AND c.subject = of_subject;
    END LOOP;
END;
$$;
