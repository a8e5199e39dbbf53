-- Rate: each user has a bucket of tokens, and a launch takes one.

-- A bucket's balance at `moment`. A clock that steps back neither adds tokens nor takes any.
CREATE OR REPLACE FUNCTION perimeter_private.refilled(
    bucket perimeter_private.buckets, limits perimeter_private.tenants, moment timestamptz
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN least(
    (limits).burst,
    (bucket).tokens
    + greatest(perimeter_private.seconds_between((bucket).refilled_at, moment), 0) * (limits).refill_per_second
);

-- A user's bucket, refilled up to `moment`.
CREATE OR REPLACE FUNCTION perimeter_private.read_bucket(
    limits perimeter_private.tenants, of_user text, moment timestamptz
)
RETURNS perimeter_private.buckets LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_kept perimeter_private.buckets;
BEGIN
    SELECT * INTO v_kept FROM perimeter_private.buckets AS b
    WHERE b.tenant_id = limits.tenant_id AND b.user_id = of_user;
    RETURN (
        limits.tenant_id, of_user, perimeter_private.refilled(v_kept, limits, moment),
        greatest(v_kept.refilled_at, moment)
    )::perimeter_private.buckets;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.rate_refusal(
    bucket perimeter_private.buckets, limits perimeter_private.tenants, moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal(
    'rate_limited',
    format('Rate limit reached: burst %s, refilling %s a second', (limits).burst, (limits).refill_per_second),
    jsonb_build_object('limit', 'burst', 'burst', (limits).burst, 'refill_per_second', (limits).refill_per_second),
    seconds_to_wait => CASE
        WHEN (limits).refill_per_second > 0 AND (limits).burst > 0
            THEN
                (1 - (bucket).tokens) / (limits).refill_per_second
                + perimeter_private.seconds_between(moment, (bucket).refilled_at)
    END
);
