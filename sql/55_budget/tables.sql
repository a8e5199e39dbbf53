-- A subject is whom a balance belongs to within a scope: a user, an agent, or '' for the tenant itself
-- and for launches with no agent. On a budget, '' means each subject, separately.
CREATE TABLE perimeter_private.budgets (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    name text NOT NULL,
    amount numeric NOT NULL,
    period text NOT NULL,
    scope text NOT NULL,
    subject text NOT NULL,
    time_zone text NOT NULL,
    alert_at numeric[] NOT NULL,
    shadow boolean NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, name)
);

CREATE INDEX budgets_by_subject ON perimeter_private.budgets (tenant_id, scope, subject);

-- What a subject has spent of a budget in a period. A new period is a new row, so nothing is ever reset.
-- It is kept for a budget that another replaces too, which then is right as soon as that one is dropped.
CREATE TABLE perimeter_private.budget_spend (
    tenant_id text NOT NULL,
    name text NOT NULL,
    period_start timestamptz NOT NULL,
    subject text NOT NULL,
    spent numeric NOT NULL,
    alerted numeric[] NOT NULL DEFAULT '{}',
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, name, period_start, subject),
    FOREIGN KEY (tenant_id, name) REFERENCES perimeter_private.budgets ON DELETE CASCADE
) WITH (fillfactor = 70);

-- What the open runs of a user or agent hold, while the tenant has a budget in that scope.
-- Holds belong to no period. The tenant's own total is in its state row.
CREATE TABLE perimeter_private.holds (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    scope text NOT NULL,
    subject text NOT NULL,
    held numeric NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, scope, subject)
) WITH (fillfactor = 70);

CREATE TYPE perimeter_private.hold AS (user_id text, agent_id text, amount numeric);
