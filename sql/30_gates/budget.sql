-- Budget: what is spent and held, with this launch's hold, must fit every budget that applies.
-- A launch's room (room.sql) says whether it may not. Only then is each budget asked.

CREATE OR REPLACE FUNCTION perimeter_private.may_not_fit(room perimeter_private.room, cost numeric, tokens numeric)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN cost > (room).cost OR tokens > (room).tokens OR (room).runs < 1 OR (room).has_shadow;

-- The budgets that lack room for the least that a launch needs. The first by `place` is the tightest, money first, so
-- a hold of its `room` fits them all; shadows come last. `pending` are the batch's holds, which are not written yet.
CREATE OR REPLACE FUNCTION perimeter_private.short_budgets(
    state perimeter_private.states,
    limits perimeter_private.tenants,
    launch perimeter_private.launch,
    pending perimeter_private.portion[],
    moment timestamptz
)
RETURNS TABLE (
    place bigint, budget perimeter_private.budgets, subject text, spent numeric, ceiling numeric,
    refused_ceiling numeric, fits_later boolean, has_room_at timestamptz, figures jsonb
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT
        row_number() OVER (ORDER BY b.shadow, b.unit <> 'cost', n.room - p.held, b.name COLLATE "C"),
        b, s.subject, n.spent, n.ceiling, n.refused_ceiling,
        a.needed <= n.room + n.held, -- gate: only holds are in the way
        CASE WHEN a.needed <= b.amount + n.credit THEN
            least(perimeter_private.period_end(b, moment), CASE WHEN p.runs = 0 THEN n.forgets_at END)
        END,
        perimeter_private.balance_json(b, s.subject, n.spent, n.credit, moment) || jsonb_build_object(
            'held', perimeter_private.money_text(n.held + p.held),
            'remaining', perimeter_private.money_text(greatest(n.room - p.held, 0)),
            'needed', perimeter_private.money_text(a.needed)
        )
    FROM perimeter_private.subjects(launch, state.budget_scopes) AS s,
        perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b,
        perimeter_private.balance(b, s.subject, perimeter_private.holds_in(state), moment) AS n,
        perimeter_private.in_unit(
            b.unit, perimeter_private.least_cost(launch, limits), perimeter_private.least_tokens(launch), 1
        ) AS a (needed),
        LATERAL (
            SELECT coalesce(sum(perimeter_private.in_unit(b.unit, h.cost, h.tokens, h.runs)), 0) AS held,
                count(*) AS runs
            FROM unnest(pending) AS h WHERE perimeter_private.subject_of(s.scope, h) = s.subject
        ) AS p
    WHERE NOT n.replaced AND (b.unit <> 'cost' OR perimeter_private.needs_money(launch, s.scope))
        AND a.needed > n.room - p.held; -- gate: budget
END;
$$;

-- For a person who may know nothing of holds, and reads it in another program's error.
CREATE OR REPLACE FUNCTION perimeter_private.budget_sentence(
    kind text, detail jsonb, ceiling numeric, has_room_at timestamptz
)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat(
        'Budget ', detail -> 'budget',
        ' for ' || replace(detail ->> 'scope', 'tag:', '') || ' ' || to_json(detail ->> 'subject'),
        ' has ', detail ->> 'remaining', ' left of ', trim_scale(ceiling), ' ' || nullif(detail ->> 'unit', 'cost'),
        ', and this ', kind,
        CASE detail ->> 'unit' WHEN 'cost' THEN ' could cost ' WHEN 'tokens' THEN ' could use ' ELSE ' needs ' END,
        detail ->> 'needed',
        CASE
            WHEN (detail -> 'fits_later')::boolean
                THEN format('. Work in progress has set aside %s, so try again when it ends', detail ->> 'held')
            ELSE concat(
                '. To go on, raise the budget',
                to_char(
                    date_trunc('minute', has_room_at AT TIME ZONE 'UTC' + interval '59.999999 seconds'),
                    '" or wait until "YYYY-MM-DD HH24:MI" UTC"'
                )
            )
        END
    );
END;
$$;

-- NULL if the launch fits. It names the tightest budget, and a shadow only if no enforced one is short. The wait is
-- until they all have room.
CREATE OR REPLACE FUNCTION perimeter_private.budget_refusal(
    state perimeter_private.states,
    limits perimeter_private.tenants,
    launch perimeter_private.launch,
    pending perimeter_private.portion[],
    moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_short record;
BEGIN
    SELECT
        s.ceiling,
        s.figures || jsonb_build_object(
            'limit', 'budget', 'fits_later', bool_and(s.fits_later) OVER alike,
            'max_cost', perimeter_private.money_text(perimeter_private.least_cost(launch, limits))
        ) AS detail,
        CASE WHEN bool_and(s.has_room_at IS NOT NULL) OVER alike THEN max(s.has_room_at) OVER alike END AS has_room_at
    INTO v_short FROM perimeter_private.short_budgets(state, limits, launch, pending, moment) AS s
    WINDOW alike AS (PARTITION BY (s.budget).shadow)
    ORDER BY s.place LIMIT 1;
    IF NOT FOUND THEN
        RETURN null;
    END IF;
    RETURN perimeter_private.refusal(
        'over_budget',
        perimeter_private.budget_sentence(
            perimeter_private.kind_of(launch), v_short.detail, v_short.ceiling, v_short.has_room_at
        ),
        v_short.detail,
        seconds_to_wait => perimeter_private.seconds_between(moment, v_short.has_room_at)
    );
END;
$$;

-- Notes that a budget has refused a launch that no hold's release would let in, and returns the alert if that is news.
-- In a flood, made-up subjects are left out: those of a budget for each that have spent nothing.
CREATE OR REPLACE FUNCTION perimeter_private.budget_exhausted(
    state perimeter_private.states,
    limits perimeter_private.tenants,
    launch perimeter_private.launch,
    pending perimeter_private.portion[],
    moment timestamptz
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
DECLARE
    v_short record;
BEGIN
    SELECT * INTO v_short FROM perimeter_private.short_budgets(state, limits, launch, pending, moment) AS s
    WHERE NOT s.fits_later ORDER BY s.place LIMIT 1;
    IF v_short.ceiling IS NOT DISTINCT FROM v_short.refused_ceiling OR (
        perimeter_private.is_flooded(state, limits) AND v_short.spent = 0
        AND v_short.subject <> (v_short.budget).subject
    ) THEN
        RETURN null;
    END IF;
    PERFORM perimeter_private.note_refusal(v_short.budget, v_short.subject, v_short.ceiling, moment);
    RETURN CASE WHEN (v_short.ceiling < v_short.refused_ceiling) IS NOT TRUE THEN
        ARRAY[perimeter_private.event('budget.exhausted', v_short.figures::text)]
    END;
END;
$$;
