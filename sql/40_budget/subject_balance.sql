-- One subject's balance in one budget. Every step is a lookup by key, so the cost is the same with any ledger and
-- any number of open runs or subjects. OFFSET and LIMIT keep it so, whatever the planner believes of a table's size.

-- The budgets that count a subject's spend: those for each in its scope, and its own.
CREATE OR REPLACE FUNCTION perimeter_private.budgets_over(of_tenant text, of_scope text, of_subject text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets AS b
    WHERE b.tenant_id = of_tenant AND b.scope = of_scope AND b.subject = ANY (ARRAY['', of_subject])
$$;

-- The same, for a query that joins them.
CREATE OR REPLACE FUNCTION perimeter_private.budgets_of(of_tenant text, of_scope text, of_subject text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets_over(of_tenant, of_scope, of_subject) OFFSET 0
$$;

CREATE OR REPLACE FUNCTION perimeter_private.budget_counted_by(of_tenant text, of_counter text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets AS b WHERE b.tenant_id = of_tenant AND b.counter_id = of_counter LIMIT 1
$$;

CREATE OR REPLACE FUNCTION perimeter_private.holds_in(state perimeter_private.states)
RETURNS perimeter_private.subtotal LANGUAGE sql IMMUTABLE
RETURN perimeter_private.subtotal(
    'tenant', '', cost => (state).held, tokens => (state).held_tokens, runs => (state).open_runs
);

-- What any subject but the tenant holds. There is no row while it has no open run.
CREATE OR REPLACE FUNCTION perimeter_private.holds_of(of_tenant text, of_scope text, of_subject text)
RETURNS TABLE (scope text, subject text, cost numeric, tokens numeric, runs numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    h.scope,
    h.subject,
    h.held,
    h.tokens,
    h.runs
FROM perimeter_private.holds AS h
WHERE h.tenant_id = of_tenant AND h.scope = of_scope AND h.subject = of_subject;
END;

CREATE OR REPLACE FUNCTION perimeter_private.counter_of(
    of_tenant text, of_counter text, of_period timestamptz, of_subject text
)
RETURNS SETOF perimeter_private.budget_spend LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT s.* FROM perimeter_private.budget_spend AS s -- noqa: AM04
WHERE s.tenant_id = of_tenant AND s.counter_id = of_counter AND s.period_start = of_period AND s.subject = of_subject;
END;

-- The credits that a subject can spend under a budget.
CREATE OR REPLACE FUNCTION perimeter_private.live_credits(
    of_budget perimeter_private.budgets, of_subject text, moment timestamptz
)
RETURNS TABLE (credit_id uuid, remaining numeric, expires_at timestamptz, seq bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    c.credit_id,
    c.amount - c.used AS remaining,
    c.expires_at,
    c.seq
FROM perimeter_private.credits AS c
WHERE
    c.tenant_id = (of_budget).tenant_id AND c.budget = (of_budget).name AND c.subject = of_subject
    AND c.scope = (of_budget).scope AND c.unit = (of_budget).unit AND c.usable
    AND c.expires_at > moment; -- gate: a credit has not expired
END;

CREATE OR REPLACE FUNCTION perimeter_private.credit_of(
    budget perimeter_private.budgets, of_subject text, moment timestamptz
)
RETURNS TABLE (credit numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT coalesce(sum(c.remaining), 0) FROM perimeter_private.live_credits(budget, of_subject, moment) AS c;
END;

-- A subject's own budget replaces the one for each, unless it is only a shadow, or only one is an admin's.
CREATE OR REPLACE FUNCTION perimeter_private.replaces(own perimeter_private.budgets, budget perimeter_private.budgets)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (own).subject <> '' AND (budget).subject = '' AND (own).period = (budget).period AND (own).unit = (budget).unit
AND NOT (own).shadow AND ((own).set_by = 'admin') = ((budget).set_by = 'admin');

CREATE OR REPLACE FUNCTION perimeter_private.replacements(budget perimeter_private.budgets, of_subject text)
RETURNS TABLE (name text) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT own.name FROM perimeter_private.budgets AS own
WHERE
    own.tenant_id = (budget).tenant_id AND own.scope = (budget).scope AND own.subject = of_subject
    AND perimeter_private.replaces(own, budget)
OFFSET 0;
END;

-- The same question, for a caller that has read all of the subject's `budgets`.
CREATE OR REPLACE FUNCTION perimeter_private.is_replaced(
    budget perimeter_private.budgets, budgets perimeter_private.budgets[]
)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_other perimeter_private.budgets;
BEGIN
    FOREACH v_other IN ARRAY budgets LOOP
        IF perimeter_private.replaces(v_other, budget) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END;
$$;

-- A subject that has no open run and has booked nothing for forget_after is forgotten: its counter reads as empty.
CREATE OR REPLACE FUNCTION perimeter_private.forgets_at(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, holds perimeter_private.subtotal
)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN coalesce((holds).runs, 0) = 0 THEN (counter).last_at + (budget).forget_after END;

-- How much the period's spend may come to. Spend that went beyond everything takes nothing from a credit granted later.
CREATE OR REPLACE FUNCTION perimeter_private.ceiling_of(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, credit numeric
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN coalesce((counter).from_credit, 0) + CASE
    WHEN credit > 0 THEN credit + greatest((budget).amount, (counter).spent - (counter).from_credit)
    ELSE (budget).amount
END;

CREATE OR REPLACE FUNCTION perimeter_private.held_under(
    budget perimeter_private.budgets, holds perimeter_private.subtotal
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN coalesce(perimeter_private.in_unit((budget).unit, (holds).cost, (holds).tokens, (holds).runs), 0);

-- What is left under the ceiling. It can be negative.
CREATE OR REPLACE FUNCTION perimeter_private.room_under(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, holds perimeter_private.subtotal,
    credit numeric
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN perimeter_private.ceiling_of(budget, counter, credit) - coalesce((counter).spent, 0)
- perimeter_private.held_under(budget, holds);

-- The steps above as one query, for views and for sets of subjects. Admission takes them singly, in read_room.
CREATE OR REPLACE FUNCTION perimeter_private.balance(
    budget perimeter_private.budgets, of_subject text, tenant_holds perimeter_private.subtotal, moment timestamptz
)
RETURNS TABLE (
    spent numeric, from_credit numeric, held numeric, credit numeric, ceiling numeric, room numeric,
    replaced boolean, forgotten boolean, forgets_at timestamptz,
    alerted numeric[], alerted_ceiling numeric, refused_ceiling numeric, first_at timestamptz
)
LANGUAGE sql STABLE
BEGIN ATOMIC
WITH holding AS (
    SELECT
        CASE
            WHEN (budget).scope = 'tenant' THEN tenant_holds
            ELSE (
                SELECT perimeter_private.subtotal(h.scope, h.subject, h.cost, h.tokens, h.runs)
                FROM perimeter_private.holds_of((budget).tenant_id, (budget).scope, of_subject) AS h
            )
        END AS holds,
        (
            SELECT s FROM perimeter_private.counter_of(
                (budget).tenant_id, (budget).counter_id, perimeter_private.period_start(budget, moment), of_subject
            ) AS s
        ) AS counter,
        (SELECT c.credit FROM perimeter_private.credit_of(budget, of_subject, moment) AS c) AS credit
    LIMIT 1
),

idling AS (
    SELECT
        *,
        perimeter_private.forgets_at(budget, counter, holds) AS forgets_at
    FROM holding
),

remembered AS (
    SELECT
        holds,
        credit,
        forgets_at,
        CASE WHEN forgets_at <= moment THEN null ELSE counter END AS counter -- gate: an idle subject is forgotten
    FROM idling
    OFFSET 0
)

SELECT
    coalesce((counter).spent, 0) AS spent,
    coalesce((counter).from_credit, 0) AS from_credit,
    perimeter_private.held_under(budget, holds) AS held,
    credit,
    perimeter_private.ceiling_of(budget, counter, credit) AS ceiling,
    perimeter_private.room_under(budget, counter, holds, credit) AS room,
    (budget).subject <> of_subject AND EXISTS (
        SELECT 1 FROM perimeter_private.replacements(budget, of_subject)
    ) AS replaced,
    (forgets_at <= moment) IS true AS forgotten,
    CASE WHEN forgets_at > moment THEN forgets_at END AS forgets_at,
    (counter).alerted AS alerted,
    (counter).alerted_ceiling AS alerted_ceiling,
    (counter).refused_ceiling AS refused_ceiling,
    (counter).first_at AS first_at
FROM remembered;
END;

GRANT EXECUTE ON FUNCTION
perimeter_private.balance, perimeter_private.live_credits, perimeter_private.replacements, perimeter_private.subtotal,
perimeter_private.holds_of, perimeter_private.counter_of, perimeter_private.credit_of, perimeter_private.replaces,
perimeter_private.forgets_at, perimeter_private.ceiling_of, perimeter_private.held_under, perimeter_private.room_under
TO perimeter_service, perimeter_auditor;

-- What refusals and alerts say of a balance.
CREATE OR REPLACE FUNCTION perimeter_private.balance_json(
    budget perimeter_private.budgets, subject text, spent numeric, credit numeric, moment timestamptz
)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'budget', (budget).name, 'scope', (budget).scope, 'subject', nullif(subject, ''),
    'period', (budget).period, 'unit', (budget).unit, 'shadow', (budget).shadow,
    'amount', perimeter_private.money_text((budget).amount), 'credit', perimeter_private.money_text(credit),
    'spent', perimeter_private.money_text(spent),
    'resets_at', perimeter_private.time_text(perimeter_private.period_end(budget, moment))
);
