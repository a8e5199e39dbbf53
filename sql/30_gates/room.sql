-- What the budgets have left for a launch. A batch reads each subject's room once, and then keeps count itself.

-- A budget that counts a parent's hold is not asked for that money again.
CREATE OR REPLACE FUNCTION perimeter_private.needs_money(launch perimeter_private.launch, scope text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (launch).ancestors IS null OR perimeter_private.subject_of(scope, (launch).parent) IS null;

-- The least `room` of a subject's balances. If it is forgotten, it starts afresh here. This takes the steps of
-- `balance` one at a time, since a single query would prepare the rare ones too, at every launch.
CREATE OR REPLACE FUNCTION perimeter_private.read_room(
    state perimeter_private.states, scope text, subject text, moment timestamptz
)
RETURNS perimeter_private.room LANGUAGE plpgsql AS $$
DECLARE
    v_budgets perimeter_private.budgets[] := ARRAY(
        SELECT b FROM perimeter_private.budgets_over(state.tenant_id, scope, subject) AS b
    );
    v_budget perimeter_private.budgets;
    v_holds perimeter_private.subtotal;
    v_counter perimeter_private.budget_spend;
    v_credit numeric := 0;
    v_left numeric;
    v_start timestamptz;
    v_room perimeter_private.room;
BEGIN
    IF scope = 'tenant' THEN
        v_holds := perimeter_private.holds_in(state);
    ELSE
        SELECT * INTO v_holds FROM perimeter_private.holds_of(state.tenant_id, scope, subject);
    END IF;
    FOREACH v_budget IN ARRAY v_budgets LOOP
        v_start := perimeter_private.period_start(v_budget, moment);
        SELECT c.spent, c.from_credit, c.last_at INTO v_counter.spent, v_counter.from_credit, v_counter.last_at
        FROM perimeter_private.counter_of(v_budget.tenant_id, v_budget.counter_id, v_start, subject) AS c;
        IF v_budget.forget_after IS NOT NULL THEN
            IF perimeter_private.forgets_at(v_budget, v_counter, v_holds) <= moment THEN -- gate: forgotten, at a launch
                PERFORM perimeter_private.start_afresh(state, scope, subject, moment);
                v_counter := null;
            END IF;
        END IF;
        IF v_budget.shadow THEN
            v_room.has_shadow := true;
            CONTINUE;
        ELSIF cardinality(v_budgets) > 1 THEN
            CONTINUE WHEN perimeter_private.is_replaced(v_budget, v_budgets);
        END IF;
        IF state.credit_until > moment THEN
            v_credit := (SELECT c.credit FROM perimeter_private.credit_of(v_budget, subject, moment) AS c);
        END IF;
        v_left := perimeter_private.room_under(v_budget, v_counter, v_holds, v_credit);
        IF v_budget.unit = 'cost' THEN
            v_room.cost := least(v_room.cost, v_left);
        ELSIF v_budget.unit = 'tokens' THEN
            v_room.tokens := least(v_room.tokens, v_left);
        ELSE
            v_room.runs := least(v_room.runs, v_left);
        END IF;
    END LOOP;
    RETURN v_room;
END;
$$;

-- `rooms` with the subjects of this launch, and with the least that they and its parent have left as `tightest`.
-- A launch that is alone is spared keeping its subjects.
CREATE OR REPLACE FUNCTION perimeter_private.rooms_for(
    launch perimeter_private.launch, rooms perimeter_private.rooms, state perimeter_private.states, moment timestamptz,
    is_batch boolean
)
RETURNS perimeter_private.rooms LANGUAGE plpgsql AS $$
DECLARE
    v_least perimeter_private.room;
    v_room perimeter_private.room;
    v_scope text;
    v_subject text;
    v_name text;
    v_place integer;
BEGIN
    v_least.cost := (launch.parent).cost;
    FOREACH v_scope IN ARRAY state.budget_scopes LOOP
        v_subject := perimeter_private.subject_of(v_scope, launch);
        CONTINUE WHEN v_subject IS NULL;
        IF is_batch THEN
            v_name := v_scope || ' ' || v_subject;
            v_place := array_position(rooms.subjects, v_name);
        END IF;
        IF v_place IS NOT NULL THEN
            v_room := rooms.room[v_place];
        ELSE
            v_room := perimeter_private.read_room(state, v_scope, v_subject, moment);
            IF is_batch THEN
                rooms.subjects := array_append(rooms.subjects, v_name);
                rooms.room := array_append(rooms.room, v_room);
            END IF;
        END IF;
        IF launch.ancestors IS NOT NULL THEN
            v_room.cost := CASE WHEN perimeter_private.needs_money(launch, v_scope) THEN v_room.cost END;
        END IF;
        v_least := (
            least(v_least.cost, v_room.cost), least(v_least.tokens, v_room.tokens), least(v_least.runs, v_room.runs),
            v_least.has_shadow OR v_room.has_shadow
        )::perimeter_private.room;
    END LOOP;
    rooms.tightest := v_least;
    RETURN rooms;
END;
$$;

-- What is left for the rest of a batch, once these holds are taken.
CREATE OR REPLACE FUNCTION perimeter_private.rooms_after(
    rooms perimeter_private.rooms, holds perimeter_private.portion[], scopes text[]
)
RETURNS perimeter_private.rooms LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_hold perimeter_private.portion;
    v_scope text;
    v_place integer;
    v_room perimeter_private.room;
BEGIN
    FOREACH v_scope IN ARRAY scopes LOOP
        FOREACH v_hold IN ARRAY holds LOOP
            v_place := array_position(rooms.subjects, v_scope || ' ' || perimeter_private.subject_of(v_scope, v_hold));
            CONTINUE WHEN v_place IS NULL;
            v_room := rooms.room[v_place];
            rooms.room[v_place] := (
                v_room.cost - v_hold.cost, v_room.tokens - v_hold.tokens, v_room.runs - v_hold.runs, v_room.has_shadow
            )::perimeter_private.room;
        END LOOP;
    END LOOP;
    RETURN rooms;
END;
$$;
