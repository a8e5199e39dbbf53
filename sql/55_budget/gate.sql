-- The least room that any budget leaves to any of these launches, or NULL if none applies. While a
-- batch's holds stay within it, they all fit, and nothing more need be read.
CREATE OR REPLACE FUNCTION perimeter_private.least_room(
    state perimeter_private.states, launches perimeter_private.launch[], moment timestamptz
)
RETURNS numeric LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_room numeric;
BEGIN
    IF perimeter_private.has_subjects(state.budget_scopes) THEN
        SELECT min(b.amount - b.spent - b.held) INTO v_room
        FROM (
            SELECT DISTINCT u.scope, perimeter_private.subject_of(u.scope, l.user_id, l.agent_id) AS subject
            FROM unnest(state.budget_scopes) AS u (scope) CROSS JOIN unnest(launches) AS l
        ) AS s
        CROSS JOIN LATERAL perimeter_private.balances(state.tenant_id, state.held, s.scope, s.subject, moment) AS b;
    ELSIF state.budget_scopes <> '{}' THEN
        -- The same for one constant subject, which lets the planner drop most of the work.
        SELECT min(b.amount - b.spent - b.held) INTO v_room
        FROM perimeter_private.balances(state.tenant_id, state.held, 'tenant', '', moment) AS b;
    END IF;
    RETURN v_room;
END;
$$;

-- The budget gate; NULL if the hold fits. `pending` are the batch's earlier holds, which are not written yet.
-- Of the budgets that are short it names the tightest, so a hold of `remaining` fits them all, and waits for
-- the last to reset. A shadow is named, with `shadow` true, only if no enforced budget is short.
CREATE OR REPLACE FUNCTION perimeter_private.budget_refusal(
    state perimeter_private.states,
    launch perimeter_private.launch,
    hold numeric,
    pending perimeter_private.hold[],
    moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_short record;
    v_remaining text;
BEGIN
    SELECT
        b.name, b.amount, b.period, b.shadow, b.spent, b.held + p.held AS held, s.scope, s.subject,
        perimeter_private.period_end(b.period, b.time_zone, moment) AS resets_at,
        CASE WHEN bool_and(b.period <> 'total' AND hold <= b.amount) OVER alike
            THEN max(perimeter_private.period_end(b.period, b.time_zone, moment)) OVER alike
        END AS passable_at
    INTO v_short
    FROM (
        SELECT u.scope, perimeter_private.subject_of(u.scope, launch.user_id, launch.agent_id) AS subject
        FROM unnest(state.budget_scopes) AS u (scope)
    ) AS s
    CROSS JOIN LATERAL (
        SELECT coalesce(sum(h.amount), 0) AS held FROM unnest(pending) AS h
        WHERE perimeter_private.subject_of(s.scope, h.user_id, h.agent_id) = s.subject
    ) AS p
    CROSS JOIN LATERAL perimeter_private.balances(state.tenant_id, state.held, s.scope, s.subject, moment) AS b
    WHERE b.spent + b.held + p.held + hold > b.amount
    WINDOW alike AS (PARTITION BY b.shadow)
    ORDER BY b.shadow, b.amount - b.spent - b.held - p.held, b.name COLLATE "C" LIMIT 1;
    IF NOT FOUND THEN
        RETURN null;
    END IF;

    v_remaining := perimeter_private.money_text(greatest(v_short.amount - v_short.spent - v_short.held, 0));
    RETURN (
        'over_budget'::text,
        perimeter_private.whole_seconds(perimeter_private.seconds_between(moment, v_short.passable_at)),
        jsonb_build_object(
            'limit', 'budget', 'budget', v_short.name, 'scope', v_short.scope, 'subject', nullif(v_short.subject, ''),
            'period', v_short.period, 'resets_at', perimeter_private.time_text(v_short.resets_at),
            'amount', perimeter_private.money_text(v_short.amount),
            'spent', perimeter_private.money_text(v_short.spent),
            'held', perimeter_private.money_text(v_short.held),
            'remaining', v_remaining,
            'max_cost', perimeter_private.money_text(hold),
            'shadow', v_short.shadow,
            'message', format(
                'Budget %s has %s left of %s, and this run would hold %s',
                to_json(v_short.name), v_remaining, trim_scale(v_short.amount), trim_scale(hold)
            )
        )
    );
END;
$$;
