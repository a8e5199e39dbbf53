CREATE OR REPLACE VIEW perimeter.budgets WITH (security_invoker = true) AS
SELECT
    b.tenant_id,
    b.name,
    CASE WHEN b.scope <> 'tenant' THEN coalesce(used.subject, nullif(b.subject, '')) END AS subject,
    b.amount,
    coalesce(used.spent, 0) AS spent,
    coalesce(used.held, 0) AS held,
    greatest(b.amount - coalesce(used.spent + used.held, 0), 0) AS remaining,
    perimeter_private.period_end(b.period, b.time_zone, c.moment) AS resets_at,
    b.period,
    b.scope,
    b.scope <> 'tenant' AND b.subject = '' AS per_subject,
    b.time_zone,
    b.alert_at,
    b.shadow,
    b.updated_at
FROM perimeter_private.budgets AS b
INNER JOIN perimeter_private.states AS t ON b.tenant_id = t.tenant_id
CROSS JOIN perimeter_private.clock() AS c (moment)
LEFT JOIN LATERAL (
    SELECT
        active.subject,
        balance.spent,
        balance.held
    FROM (
        SELECT b.subject
        WHERE b.scope = 'tenant' OR b.subject <> ''
        UNION
        SELECT s.subject FROM perimeter_private.budget_spend AS s
        WHERE
            s.tenant_id = b.tenant_id AND s.name = b.name
            AND s.period_start = perimeter_private.period_start(b.period, b.time_zone, c.moment)
        UNION
        SELECT h.subject FROM perimeter_private.holds AS h
        WHERE b.subject = '' AND h.tenant_id = b.tenant_id AND h.scope = b.scope AND h.held > 0
    ) AS active
    CROSS JOIN LATERAL perimeter_private.balances(b.tenant_id, t.held, b.scope, active.subject, c.moment) AS balance
    WHERE balance.name = b.name
) AS used ON true;

COMMENT ON VIEW perimeter.budgets IS
'Balances in the current period. A budget for each user or agent (`per_subject`) has a row for every subject that
has spent or holds something, or one row with no subject if none has; launches with no agent are the subject ''''.
`remaining` does not go below zero.';
GRANT SELECT ON perimeter.budgets, perimeter_private.budgets, perimeter_private.budget_spend, perimeter_private.holds
TO perimeter_service, perimeter_auditor;
GRANT SELECT (tenant_id, held) ON perimeter_private.states TO perimeter_service;
