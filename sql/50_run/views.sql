CREATE OR REPLACE VIEW perimeter.runs WITH (security_invoker = true) AS
SELECT
    tenant_id,
    run_id,
    user_id,
    agent_id,
    admitted,
    status::text AS status,
    reason,
    held,
    cost,
    provisional,
    cost_so_far,
    detail,
    error,
    idempotency_key,
    key_id,
    seq,
    created_at,
    started_at,
    lease_until,
    ended_at,
    updated_at
FROM perimeter_private.runs;

COMMENT ON VIEW perimeter.runs IS
'Every launch, admitted or refused, without its payload. `held` is what the run held while it was open; `cost` is
NULL until it ends. `seq` is the event that sealed the decision.';
GRANT SELECT ON perimeter.runs TO perimeter_service, perimeter_auditor;
GRANT SELECT (
    tenant_id, run_id, user_id, agent_id, admitted, status, reason, held, cost, provisional, cost_so_far, detail,
    error, idempotency_key, key_id, seq, created_at, started_at, lease_until, ended_at, updated_at
) ON perimeter_private.runs TO perimeter_service, perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.shadow_refusals WITH (security_invoker = true) AS
SELECT
    tenant_id,
    run_id,
    user_id,
    agent_id,
    detail ->> 'would_refuse' AS would_refuse,
    detail,
    status::text AS status,
    held,
    cost,
    created_at
FROM perimeter_private.runs
WHERE admitted AND detail IS NOT null;

COMMENT ON VIEW perimeter.shadow_refusals IS
'Runs that were admitted only because the tenant or a budget is in shadow mode, and what they went on to cost.';
GRANT SELECT ON perimeter.shadow_refusals TO perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.ledger WITH (security_invoker = true) AS
SELECT
    tenant_id,
    run_id,
    amount,
    booked_at,
    effective_at,
    kind,
    user_id,
    agent_id,
    reason,
    seq
FROM perimeter_private.ledger;

COMMENT ON VIEW perimeter.ledger IS
'Spend, entry by entry. `kind` is `charge`, `correction` or `adjustment`. A refund is negative, and counts in the
periods of its `effective_at`. `seq` is the event that sealed the entry.';
GRANT SELECT ON perimeter.ledger, perimeter_private.ledger TO perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.spend_by_day WITH (security_invoker = true) AS
SELECT
    tenant_id,
    (effective_at AT TIME ZONE 'UTC')::date AS day,
    user_id,
    agent_id,
    count(*) FILTER (WHERE kind = 'charge') AS runs,
    sum(amount) AS spent
FROM perimeter_private.ledger
GROUP BY tenant_id, day, user_id, agent_id;

COMMENT ON VIEW perimeter.spend_by_day IS 'The ledger summed by UTC day, user and agent.';
GRANT SELECT ON perimeter.spend_by_day TO perimeter_auditor;
