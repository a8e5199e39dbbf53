-- A bucket's balance at `moment`. A clock that steps back neither adds tokens nor takes any.
CREATE OR REPLACE FUNCTION perimeter_private.refilled(
    tokens numeric, refilled_at timestamptz, burst numeric, rate numeric, moment timestamptz
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN least(burst, tokens + greatest(perimeter_private.seconds_between(refilled_at, moment), 0) * rate);

-- Takes a token for each entry of `users` that is not NULL, in order, as far as that user's bucket goes.
-- Returns which entries went without, or NULL if none did.
CREATE OR REPLACE FUNCTION perimeter_private.take_tokens(
    tenant_id text, burst numeric, rate numeric, users text[], moment timestamptz
)
RETURNS boolean[] LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_takers text[] := array_remove(users, null);
    v_total numeric;
    v_granted json;
BEGIN
    -- The balance is tested on the locked row, by the statement that refills and spends it.
    WITH taken AS (
        INSERT INTO perimeter_private.buckets AS b (tenant_id, user_id, tokens, granted, refilled_at, updated_at)
        SELECT tenant_id, w.user_id, burst - w.tokens, w.tokens, moment, moment
        FROM (
            SELECT u.user_id, least(count(*), burst) AS tokens FROM unnest(v_takers) AS u (user_id) GROUP BY u.user_id
        ) AS w
        WHERE burst > 0
        ON CONFLICT ON CONSTRAINT buckets_pkey DO UPDATE SET
            granted = least(
                excluded.granted, floor(perimeter_private.refilled(b.tokens, b.refilled_at, burst, rate, moment))
            ),
            tokens = perimeter_private.refilled(b.tokens, b.refilled_at, burst, rate, moment) - least(
                excluded.granted, floor(perimeter_private.refilled(b.tokens, b.refilled_at, burst, rate, moment))
            ),
            refilled_at = greatest(b.refilled_at, moment)
        WHERE perimeter_private.refilled(b.tokens, b.refilled_at, burst, rate, moment) >= 1
        RETURNING b.user_id, b.granted
    )
    SELECT sum(t.granted), json_object_agg(t.user_id, t.granted) INTO v_total, v_granted FROM taken AS t;

    IF v_total = cardinality(v_takers) THEN
        RETURN null;
    END IF;
    RETURN ARRAY(
        SELECT row_number() OVER (PARTITION BY u.user_id ORDER BY u.position) > coalesce(g.value::numeric, 0)
        FROM unnest(users) WITH ORDINALITY AS u (user_id, position)
        LEFT JOIN json_each_text(v_granted) AS g ON u.user_id = g.key
        ORDER BY u.position
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.rate_refusal(
    limits perimeter_private.tenants, user_id text, moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_wait numeric;
BEGIN
    IF limits.refill_per_second > 0 AND limits.burst > 0 THEN
        SELECT (1 - b.tokens) / limits.refill_per_second - perimeter_private.seconds_between(b.refilled_at, moment)
        INTO v_wait
        FROM perimeter_private.buckets AS b WHERE b.tenant_id = limits.tenant_id AND b.user_id = user_id;
    END IF;
    RETURN ('rate_limited'::text, perimeter_private.whole_seconds(v_wait), jsonb_build_object(
        'limit', 'burst', 'burst', limits.burst, 'refill_per_second', limits.refill_per_second,
        'message', format('Rate limit reached: burst %s, refilling %s a second', limits.burst, limits.refill_per_second)
    ));
END;
$$;

-- When to look for idle buckets next.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_time(moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + interval '10 minutes';

-- Drops up to 1000 of a tenant's buckets that have filled up again, and so say nothing. Returns how many.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_buckets(state perimeter_private.states, moment timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_step CONSTANT integer := 1000;
    v_users text[];
BEGIN
    v_users := ARRAY(
        SELECT b.user_id
        FROM perimeter_private.buckets AS b
        INNER JOIN perimeter_private.tenants AS t ON b.tenant_id = t.tenant_id
        WHERE b.tenant_id = state.tenant_id
            AND perimeter_private.refilled(b.tokens, b.refilled_at, t.burst, t.refill_per_second, moment) = t.burst
        LIMIT v_step
    );
    DELETE FROM perimeter_private.buckets AS b WHERE b.tenant_id = state.tenant_id AND b.user_id = ANY (v_users);

    state.next_sweep := CASE
        WHEN cardinality(v_users) = v_step THEN moment
        WHEN EXISTS (SELECT FROM perimeter_private.buckets AS b WHERE b.tenant_id = state.tenant_id)
            THEN perimeter_private.sweep_time(moment)
    END;
    PERFORM perimeter_private.save_state(state);
    RETURN cardinality(v_users);
END;
$$;
