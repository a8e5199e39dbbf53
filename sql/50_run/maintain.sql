CREATE OR REPLACE FUNCTION perimeter.maintain()
RETURNS TABLE (expired_runs integer, dropped_buckets integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
    v_now timestamptz := perimeter_private.clock();
    v_tenant text;
    v_state perimeter_private.states;
BEGIN
    expired_runs := 0;
    dropped_buckets := 0;
    FOR v_tenant IN
        SELECT s.tenant_id FROM perimeter_private.states AS s
        WHERE least(s.next_expiry, s.next_sweep) <= v_now AND perimeter_private.reaches(v_reach, s.tenant_id)
        ORDER BY CASE WHEN s.next_expiry <= v_now THEN s.next_expiry END, s.next_sweep LIMIT 100
    LOOP
        -- Every tenant visited stays locked until the commit, so stop while that is still brief.
        EXIT WHEN expired_runs >= 1000 OR dropped_buckets >= 10000;
        CONTINUE WHEN NOT perimeter_private.try_lock_tenant(v_tenant);
        v_state := perimeter_private.lock_tenant(v_tenant);
        v_now := perimeter_private.clock();
        IF v_state.next_sweep <= v_now THEN
            dropped_buckets := dropped_buckets + perimeter_private.sweep_buckets(v_state, v_now);
        END IF;
        IF v_state.next_expiry <= v_now THEN
            expired_runs := expired_runs + perimeter_private.expire_runs(v_tenant, v_now);
        END IF;
    END LOOP;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.maintain IS
'Expires overdue runs and drops idle buckets for up to 100 tenants in reach, skipping any that is locked.
Without it a tenant''s overdue runs expire at its next call, and are booked in that call''s period. Call it every few
seconds, or not at all.';
GRANT EXECUTE ON FUNCTION perimeter.maintain TO perimeter_service;
