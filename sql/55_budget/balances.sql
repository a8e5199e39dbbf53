-- The budgets that apply to a subject, with what it has spent and holds. Every step is a lookup by key,
-- so the cost is the same with any ledger and any number of open runs.
CREATE OR REPLACE FUNCTION perimeter_private.balances(
    of_tenant text, tenant_held numeric, of_scope text, of_subject text, moment timestamptz
)
RETURNS TABLE (
    name text, amount numeric, period text, time_zone text, shadow boolean, spent numeric, held numeric
)
LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    b.name,
    b.amount,
    b.period,
    b.time_zone,
    b.shadow,
    coalesce((
        SELECT s.spent FROM perimeter_private.budget_spend AS s
        WHERE
            s.tenant_id = of_tenant AND s.name = b.name AND s.subject = of_subject
            AND s.period_start = perimeter_private.period_start(b.period, b.time_zone, moment)
    ), 0) AS spent,
    CASE
        WHEN of_scope = 'tenant' THEN tenant_held
        ELSE coalesce((
            SELECT h.held FROM perimeter_private.holds AS h
            WHERE h.tenant_id = of_tenant AND h.scope = of_scope AND h.subject = of_subject
        ), 0)
    END AS held
FROM perimeter_private.budgets AS b
WHERE
    b.tenant_id = of_tenant AND b.scope = of_scope AND b.subject = any(ARRAY['', of_subject])
    -- A subject's own budget replaces the one for each, unless it is only a shadow.
    AND (of_subject = '' OR b.subject = of_subject OR NOT EXISTS (
        SELECT 1 FROM perimeter_private.budgets AS own
        WHERE
            own.tenant_id = of_tenant AND own.scope = of_scope AND own.subject = of_subject
            AND own.period = b.period AND NOT own.shadow
    ));
END;

GRANT EXECUTE ON FUNCTION perimeter_private.balances TO perimeter_service, perimeter_auditor;

-- Whether holds are kept by user or agent too.
CREATE OR REPLACE FUNCTION perimeter_private.has_subjects(budget_scopes text[])
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN budget_scopes && '{user,agent}';

-- Adds to the holds of users and agents, or with negative amounts releases them.
CREATE OR REPLACE FUNCTION perimeter_private.add_holds(
    state perimeter_private.states, holds perimeter_private.hold[], moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.holds AS h (tenant_id, scope, subject, held, updated_at)
    SELECT state.tenant_id, s.scope, perimeter_private.subject_of(s.scope, n.user_id, n.agent_id), sum(n.amount), moment
    FROM unnest(array_remove(state.budget_scopes, 'tenant')) AS s (scope) CROSS JOIN unnest(holds) AS n
    GROUP BY 2, 3
    ON CONFLICT (tenant_id, scope, subject) DO UPDATE SET held = h.held + excluded.held;
END;
$$;
