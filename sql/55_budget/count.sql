-- Counts a ledger entry in every budget that it falls under. Returns the thresholds that this crosses.
CREATE OR REPLACE FUNCTION perimeter_private.count_in_budgets(
    state perimeter_private.states, entry perimeter_private.ledger
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
DECLARE
    v_events perimeter_private.event[] := '{}'::perimeter_private.event[];
    v_scope text;
    v_subject text;
    v_budget perimeter_private.budgets;
    v_start timestamptz;
    v_spend perimeter_private.budget_spend;
    v_fraction numeric;
BEGIN
    FOREACH v_scope IN ARRAY state.budget_scopes LOOP
        v_subject := perimeter_private.subject_of(v_scope, entry.user_id, entry.agent_id);
        FOR v_budget IN
            SELECT * FROM perimeter_private.budgets AS b
            WHERE b.tenant_id = entry.tenant_id AND b.scope = v_scope AND b.subject = ANY (ARRAY['', v_subject])
        LOOP
            v_start := perimeter_private.period_start(v_budget.period, v_budget.time_zone, entry.effective_at);
            -- A refund into a period that is over frees nothing.
            CONTINUE WHEN v_start
                < perimeter_private.period_start(v_budget.period, v_budget.time_zone, entry.booked_at);

            INSERT INTO perimeter_private.budget_spend AS s (tenant_id, name, period_start, subject, spent, updated_at)
            VALUES (entry.tenant_id, v_budget.name, v_start, v_subject, entry.amount, entry.booked_at)
            ON CONFLICT (tenant_id, name, period_start, subject) DO UPDATE SET spent = s.spent + excluded.spent
            RETURNING s.* INTO v_spend;

            FOREACH v_fraction IN ARRAY v_budget.alert_at LOOP
                IF entry.amount > 0 AND v_spend.spent >= v_fraction * v_budget.amount
                    AND v_fraction <> ALL (v_spend.alerted)
                THEN
                    v_events := v_events
                        || perimeter_private.pass_threshold(v_budget, v_spend, v_fraction, entry.booked_at);
                END IF;
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN v_events;
END;
$$;

-- Notes a threshold as passed for this period and returns its event, or none if the budget is replaced
-- for this subject.
CREATE OR REPLACE FUNCTION perimeter_private.pass_threshold(
    budget perimeter_private.budgets, spend perimeter_private.budget_spend, fraction numeric, moment timestamptz
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM perimeter_private.balances(budget.tenant_id, 0, budget.scope, spend.subject, moment) AS b
    WHERE b.name = budget.name;
    IF NOT FOUND THEN
        RETURN '{}'::perimeter_private.event[];
    END IF;

    UPDATE perimeter_private.budget_spend AS s SET alerted = s.alerted || fraction
    WHERE s.tenant_id = spend.tenant_id AND s.name = spend.name
        AND s.period_start = spend.period_start AND s.subject = spend.subject;
    RETURN ARRAY[('budget.threshold', jsonb_build_object(
        'budget', budget.name, 'scope', budget.scope, 'subject', nullif(spend.subject, ''), 'period', budget.period,
        'fraction', fraction, 'shadow', budget.shadow,
        'amount', perimeter_private.money_text(budget.amount), 'spent', perimeter_private.money_text(spend.spent),
        'resets_at', perimeter_private.time_text(perimeter_private.period_end(budget.period, budget.time_zone, moment))
    ), null)::perimeter_private.event];
END;
$$;

-- What a budget's counters should say from the current period on, worked out from the ledger.
CREATE OR REPLACE FUNCTION perimeter_private.spend_from_ledger(budget perimeter_private.budgets, moment timestamptz)
RETURNS TABLE (period_start timestamptz, subject text, spent numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
WITH entries AS (
    SELECT
        l.effective_at,
        l.amount,
        perimeter_private.subject_of((budget).scope, l.user_id, l.agent_id) AS subject
    FROM perimeter_private.ledger AS l
    WHERE l.tenant_id = (budget).tenant_id
    UNION ALL
    SELECT
        c.effective_at,
        c.amount,
        perimeter_private.subject_of((budget).scope, c.user_id, c.agent_id) AS subject
    FROM perimeter_private.carried_spend AS c
    WHERE c.tenant_id = (budget).tenant_id
)

SELECT
    perimeter_private.period_start((budget).period, (budget).time_zone, e.effective_at) AS period_start,
    e.subject,
    sum(e.amount) AS spent
FROM entries AS e
WHERE
    -- The first test is for the index. It allows for a day with two midnights, whose period_start is the second.
    e.effective_at >= perimeter_private.period_start((budget).period, (budget).time_zone, moment) - interval '1 hour'
    AND perimeter_private.period_start((budget).period, (budget).time_zone, e.effective_at)
    >= perimeter_private.period_start((budget).period, (budget).time_zone, moment)
    AND (budget).subject IN ('', e.subject)
GROUP BY 1, 2;
END;

-- What the holds table should say, worked out from the open runs.
CREATE OR REPLACE FUNCTION perimeter_private.holds_from_runs(of_tenant text, scopes text[])
RETURNS TABLE (scope text, subject text, held numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    s.scope,
    perimeter_private.subject_of(s.scope, r.user_id, r.agent_id) AS subject,
    sum(r.held) AS held
FROM perimeter_private.runs AS r
CROSS JOIN unnest(array_remove(scopes, 'tenant')) AS s (scope)
WHERE r.tenant_id = of_tenant AND r.lease_until IS NOT null
GROUP BY 1, 2;
END;
