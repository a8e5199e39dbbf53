-- An abbreviation such as CET would be read as a fixed offset and miss summer time, and UTC+3 as three
-- hours west, so only names from the time zone database pass.
CREATE OR REPLACE FUNCTION perimeter_private.checked_time_zone(given text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_name text;
BEGIN
    IF upper(given) IN ('UTC', 'GMT') THEN
        RETURN upper(given);
    END IF;
    SELECT z.name INTO v_name FROM pg_catalog.pg_timezone_names AS z
    WHERE lower(z.name) = lower(given)
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_timezone_abbrevs AS a WHERE a.abbrev = upper(given));
    RETURN coalesce(v_name, perimeter_private.bad_argument('time_zone', 'must be UTC or a name such as Europe/Paris'));
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.checked_fractions(given numeric[])
RETURNS numeric[] LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(given) > 20 OR (0 < ALL (given) AND 10 >= ALL (given)) IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument('alert_at', 'must be up to 20 fractions, above 0 and at most 10');
    END IF;
    RETURN ARRAY(SELECT DISTINCT f.fraction FROM unnest(given) AS f (fraction) ORDER BY 1);
END;
$$;

-- The state with its list of budget scopes, and the holds kept for them, made to fit the budgets as they now are.
CREATE OR REPLACE FUNCTION perimeter_private.with_budget_scopes(state perimeter_private.states, moment timestamptz)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_scopes text[];
BEGIN
    v_scopes := ARRAY(
        SELECT DISTINCT b.scope FROM perimeter_private.budgets AS b WHERE b.tenant_id = state.tenant_id ORDER BY 1
    );
    IF v_scopes <> state.budget_scopes THEN
        state.budget_scopes := v_scopes;
        DELETE FROM perimeter_private.holds AS h WHERE h.tenant_id = state.tenant_id;
        INSERT INTO perimeter_private.holds (tenant_id, scope, subject, held, updated_at)
        SELECT state.tenant_id, h.scope, h.subject, h.held, moment
        FROM perimeter_private.holds_from_runs(state.tenant_id, v_scopes) AS h;
    END IF;
    RETURN state;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.set_budget(
    tenant_id text,
    name text,
    amount numeric,
    period text DEFAULT 'day',
    scope text DEFAULT 'tenant',
    subject text DEFAULT null,
    time_zone text DEFAULT 'UTC',
    alert_at numeric[] DEFAULT '{0.8}',
    shadow boolean DEFAULT false
)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_budget perimeter_private.budgets := (
        tenant_id, perimeter_private.checked_id('name', name), perimeter_private.checked_money('amount', amount),
        period, scope, coalesce(perimeter_private.checked_id_or_null('subject', subject), ''),
        perimeter_private.checked_time_zone(time_zone), perimeter_private.checked_fractions(alert_at), shadow,
        null::timestamptz
    );
    v_state perimeter_private.states;
BEGIN
    PERFORM perimeter_private.check_given('amount', amount);
    PERFORM perimeter_private.check_given('shadow', shadow);
    PERFORM perimeter_private.check_choice('period', period, ARRAY['hour', 'day', 'week', 'month', 'total']);
    PERFORM perimeter_private.check_choice('scope', scope, ARRAY['tenant', 'user', 'agent']);
    IF scope = 'tenant' AND subject IS NOT NULL THEN
        PERFORM perimeter_private.bad_argument('subject', 'needs the scope user or agent');
    END IF;
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_budget.updated_at := perimeter_private.clock();

    -- A budget that still counts the same spend keeps its counters, and the thresholds that it has passed.
    UPDATE perimeter_private.budgets AS b SET amount = v_budget.amount, alert_at = v_budget.alert_at, shadow = shadow
    WHERE b.tenant_id = tenant_id AND b.name = name
        AND (b.period, b.scope, b.subject, b.time_zone) = (period, scope, v_budget.subject, v_budget.time_zone);
    IF NOT FOUND THEN
        DELETE FROM perimeter_private.budgets AS b WHERE b.tenant_id = tenant_id AND b.name = name;
        INSERT INTO perimeter_private.budgets VALUES (v_budget.*);
        INSERT INTO perimeter_private.budget_spend (tenant_id, name, period_start, subject, spent, updated_at)
        SELECT tenant_id, name, s.period_start, s.subject, s.spent, v_budget.updated_at
        FROM perimeter_private.spend_from_ledger(v_budget, v_budget.updated_at) AS s;
    END IF;

    PERFORM perimeter_private.seal(
        perimeter_private.with_budget_scopes(v_state, v_budget.updated_at), v_budget.updated_at, 'budget.set',
        jsonb_build_object(
            'budget', name, 'amount', perimeter_private.money_text(v_budget.amount), 'period', period, 'scope', scope,
            'subject', subject, 'time_zone', v_budget.time_zone, 'alert_at', v_budget.alert_at, 'shadow', shadow
        )
    );
END;
$$;

COMMENT ON FUNCTION perimeter.set_budget IS
'Creates or replaces a budget, counting what the ledger already holds for its period. `period` is `hour`, `day`,
`week` (from Monday), `month` or `total`, on the calendar of `time_zone`. `scope` is `tenant`, `user` or `agent`;
with no `subject`, each user or agent gets the amount separately, and a budget for a named one replaces that for the
same period. Spend that reaches an `alert_at` fraction seals `budget.threshold`, once a period. A `shadow` budget
reports and never refuses.';
GRANT EXECUTE ON FUNCTION perimeter.set_budget TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.drop_budget(tenant_id text, name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_name text := perimeter_private.checked_id('name', name);
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
BEGIN
    DELETE FROM perimeter_private.budgets AS b WHERE b.tenant_id = tenant_id AND b.name = v_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'name % is not a budget of this tenant', to_json(v_name) USING ERRCODE = 'PP005';
    END IF;
    PERFORM perimeter_private.seal(
        perimeter_private.with_budget_scopes(v_state, v_now), v_now, 'budget.dropped',
        jsonb_build_object('budget', v_name)
    );
END;
$$;

COMMENT ON FUNCTION perimeter.drop_budget IS 'Removes a budget. The ledger keeps its spend.';
GRANT EXECUTE ON FUNCTION perimeter.drop_budget TO perimeter_operator;
