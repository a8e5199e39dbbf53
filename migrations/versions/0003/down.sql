-- Generated from sql/ by `./dev revision`. Do not edit.

-- >>> lock
-- Lock everything before changing anything. Callers and readers take tables in different orders, so an attempt
-- that has to wait for long lets go and starts again: nobody deadlocks, and a long reader stalls no admission.
DO $$
DECLARE
    v_patience text := current_setting('lock_timeout');
    v_relations text;
BEGIN
    SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY c.relname <> 'bindings', c.relname <> 'states', c.oid)
    INTO v_relations
    FROM pg_catalog.pg_class AS c
    WHERE c.relnamespace IN ('perimeter'::regnamespace, 'perimeter_private'::regnamespace)
        AND c.relkind IN ('r', 'p', 'v');

    -- This stops no caller, and makes autovacuum give way.
    EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', v_relations);

    PERFORM set_config('lock_timeout', '400ms', true);
    FOR v_attempt IN 1..30 LOOP
        BEGIN
            EXECUTE format('LOCK %s IN ACCESS EXCLUSIVE MODE', v_relations);
            PERFORM set_config('lock_timeout', v_patience, true);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.6);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = 'another transaction has been using the perimeter for 30 seconds, so nothing was changed',
        HINT = 'Wait for it to end, if it is a backup, or find it in pg_stat_activity. Then run this again.';
END;
$$;

-- >>> remember grants
-- Remember the host's own grants. What the owner's default privileges gave is not among them, unless it only
-- reads or calls the API and was there before this transaction, so that a program may rely on it.
CREATE VIEW perimeter_private.migrating_grants AS
-- Every right that someone other than the owner has in the two schemas.
WITH schemas AS (
    SELECT n.oid, n.nspname, n.nspowner, n.nspacl
    FROM pg_catalog.pg_namespace AS n
    WHERE n.nspname IN ('perimeter', 'perimeter_private')
),

-- A function's `name` has no arguments, so that a grant follows it to a new signature.
objects (kind, namespace, name, target, columns, owner, acl) AS (
    SELECT 'n', 0::oid, 'SCHEMA ' || s.nspname, 'SCHEMA ' || s.nspname, '', s.nspowner, s.nspacl
    FROM schemas AS s
    UNION ALL
    SELECT
        'f', s.oid, format('FUNCTION %s.%I', s.nspname, p.proname), 'FUNCTION ' || p.oid::regprocedure, '',
        p.proowner, coalesce(p.proacl, acldefault('f', p.proowner))
    FROM schemas AS s INNER JOIN pg_catalog.pg_proc AS p ON s.oid = p.pronamespace
    UNION ALL
    SELECT
        CASE c.relkind WHEN 'S' THEN 'S' ELSE 'r' END, s.oid, format('%s.%I', s.nspname, c.relname),
        c.oid::regclass::text, '', c.relowner, c.relacl
    FROM schemas AS s INNER JOIN pg_catalog.pg_class AS c ON s.oid = c.relnamespace
    UNION ALL
    SELECT
        'column', s.oid, format('%s.%I', s.nspname, c.relname), c.oid::regclass::text,
        format(' (%I)', a.attname), c.relowner, a.attacl
    FROM schemas AS s
    INNER JOIN pg_catalog.pg_class AS c ON s.oid = c.relnamespace
    INNER JOIN pg_catalog.pg_attribute AS a ON c.oid = a.attrelid AND a.attacl IS NOT null AND NOT a.attisdropped
)

SELECT DISTINCT
    format('%s%s ON %s TO %s', g.privilege_type, o.columns, o.name, grantee.name) AS what,
    format('%s%s ON %s FROM %s', g.privilege_type, o.columns, o.target, grantee.name) AS revocation,
    g.is_grantable AS grantable,
    g.grantee = 0 AS to_public,
    EXISTS (
        SELECT FROM pg_catalog.pg_default_acl AS d, aclexplode(d.defaclacl) AS e
        WHERE d.defaclrole = o.owner AND d.defaclnamespace IN (0, o.namespace) AND d.defaclobjtype::text = o.kind
            AND (e.grantee, e.privilege_type) = (g.grantee, g.privilege_type)
    ) AS by_default,
    g.privilege_type = 'SELECT' OR (g.privilege_type, o.kind) = ('USAGE', 'n')
        OR starts_with(o.name, 'FUNCTION perimeter.') AS harmless
FROM objects AS o, aclexplode(o.acl) AS g,
    LATERAL (SELECT CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END) AS grantee (name)
WHERE g.grantee <> o.owner;

DO $$
DECLARE
    v_ours text[] := ARRAY[
    'EXECUTE ON FUNCTION perimeter.abuse_queue TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.add_webhook TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.add_webhook_for_all TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.adjust TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.admit TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.admit_many TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.agent_history TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.agent_incidents TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.amend TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.assign_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.authenticate TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.balance TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.balance TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.bind_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.ceilings TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.change_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.claim TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.claim_alert TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.claim_background_calls TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.confine_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.confirm_threat_act TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.create_key TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.create_tenant TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.delete_tenant TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.drop_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.drop_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.drop_price TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.due_webhooks TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.end_session TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.fail_threat_act TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.find_events TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.find_objects TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.find_runs TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.finish TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.finish_alert TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.finish_many TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.follow_background_call TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.forget_user TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.fullest_budgets TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_limits TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_limits TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.get_run TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_run TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.grant_credit TO perimeter_credit',
    'EXECUTE ON FUNCTION perimeter.grant_credit TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.grant_object TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.heartbeat TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.keep_objects TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.latest_event TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.live_throttles TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.live_throttles TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.maintain TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.metrics TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.only_tenant TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.only_tenant TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.plan_changes TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.poll_endings TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.poll_endings TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.prices_for TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.prune TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.read_chain TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.reconcile TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.refusals_by_reason TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.refused_callers TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.remove_webhook TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.remove_webhook_for_all TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.report_gaps TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.report_period TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.reset_circuit TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.resume TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.revoke_credit TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.revoke_key TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.revoke_object TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.roll_out_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.run_endings TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.run_endings TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.run_family TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_credit',
    'EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.seal_refusals TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.seal_release TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.seal_throttle TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.session_ended TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.set_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.set_consent TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.set_consent TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.set_limits TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.set_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.set_price TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.spend_by TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.spend_over_time TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.spend_ranking TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.spend_within TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.statement TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.subject_budgets TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.suspend TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.suspension_message TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.top_spenders TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.unbind_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.verify_chain TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.active_subjects TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.active_subjects TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.anchored_start TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.anchored_start TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.balance TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.balance TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.ceiling_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.ceiling_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.clock TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.clock TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.counter_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.counter_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.credit_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.credit_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.first_moment TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.first_moment TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.forgets_at TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.forgets_at TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.held_under TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.held_under TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.holds_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.holds_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.in_unit TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.in_unit TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.is_wanted TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.live_credits TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.live_credits TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.period_end TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.period_end TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.period_start TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.period_start TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.planned_to_see_all TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.planned_to_see_all TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.planned_to_see_all TO pg_read_all_data',
    'EXECUTE ON FUNCTION perimeter_private.replacements TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.replacements TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.replaces TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.replaces TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.room_under TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.room_under TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.sees_all TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.sees_all TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.sees_all TO pg_read_all_data',
    'EXECUTE ON FUNCTION perimeter_private.subtotal TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.subtotal TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.visible_tenant TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.visible_tenant TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.visible_tenant TO pg_read_all_data',
    'EXECUTE ON FUNCTION perimeter_private.window_end TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.window_start TO perimeter_auditor',
    'SELECT (admitted) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (admitted) ON perimeter_private.runs TO perimeter_service',
    'SELECT (agent_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (agent_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (agent_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (ancestors) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (ancestors) ON perimeter_private.runs TO perimeter_service',
    'SELECT (any_user) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (cost) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (cost) ON perimeter_private.runs TO perimeter_service',
    'SELECT (cost_so_far) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (cost_so_far) ON perimeter_private.runs TO perimeter_service',
    'SELECT (created_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (created_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (created_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (created_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (created_by) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (delivered_seq) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (detail) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (detail) ON perimeter_private.runs TO perimeter_service',
    'SELECT (disabled) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (drawn) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (drawn) ON perimeter_private.runs TO perimeter_service',
    'SELECT (ended_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (ended_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (error) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (error) ON perimeter_private.runs TO perimeter_service',
    'SELECT (events) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (expires_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (failing_since) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (failures) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (format) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (held) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (held) ON perimeter_private.runs TO perimeter_service',
    'SELECT (held) ON perimeter_private.states TO perimeter_service',
    'SELECT (held_tokens) ON perimeter_private.states TO perimeter_service',
    'SELECT (idempotency_key) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (idempotency_key) ON perimeter_private.runs TO perimeter_service',
    'SELECT (key_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (key_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (key_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (label) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (last_delivered_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (last_error) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (lease_until) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (lease_until) ON perimeter_private.runs TO perimeter_service',
    'SELECT (max_tokens) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (max_tokens) ON perimeter_private.runs TO perimeter_service',
    'SELECT (models) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (name) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (next_attempt_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (open_runs) ON perimeter_private.states TO perimeter_service',
    'SELECT (origin) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (provisional) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (provisional) ON perimeter_private.runs TO perimeter_service',
    'SELECT (reason) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (reason) ON perimeter_private.runs TO perimeter_service',
    'SELECT (revoked_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (role) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (root_run_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (root_run_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (run_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (run_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (seq) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (seq) ON perimeter_private.runs TO perimeter_service',
    'SELECT (started_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (started_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (status) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (status) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tags) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (tags) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tags) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (tenant_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tenant_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.states TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (tokens) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tokens) ON perimeter_private.runs TO perimeter_service',
    'SELECT (updated_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (updated_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (updated_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (updated_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (usage) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (usage) ON perimeter_private.runs TO perimeter_service',
    'SELECT (user_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (user_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (user_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT ON perimeter.audit TO perimeter_auditor',
    'SELECT ON perimeter.bindings TO perimeter_auditor',
    'SELECT ON perimeter.budgets TO perimeter_auditor',
    'SELECT ON perimeter.budgets TO perimeter_service',
    'SELECT ON perimeter.circuits TO perimeter_auditor',
    'SELECT ON perimeter.consents TO perimeter_auditor',
    'SELECT ON perimeter.credits TO perimeter_auditor',
    'SELECT ON perimeter.credits TO perimeter_service',
    'SELECT ON perimeter.keys TO perimeter_auditor',
    'SELECT ON perimeter.ledger TO perimeter_auditor',
    'SELECT ON perimeter.plans TO perimeter_auditor',
    'SELECT ON perimeter.prices TO perimeter_auditor',
    'SELECT ON perimeter.run_costs TO perimeter_auditor',
    'SELECT ON perimeter.run_costs TO perimeter_service',
    'SELECT ON perimeter.runs TO perimeter_auditor',
    'SELECT ON perimeter.runs TO perimeter_service',
    'SELECT ON perimeter.shadow_refusals TO perimeter_auditor',
    'SELECT ON perimeter.spend_by_day TO perimeter_auditor',
    'SELECT ON perimeter.stored_objects TO perimeter_auditor',
    'SELECT ON perimeter.suspensions TO perimeter_auditor',
    'SELECT ON perimeter.tenant_plans TO perimeter_auditor',
    'SELECT ON perimeter.tenants TO perimeter_auditor',
    'SELECT ON perimeter.webhooks TO perimeter_auditor',
    'SELECT ON perimeter_private.audit TO perimeter_auditor',
    'SELECT ON perimeter_private.bindings TO perimeter_auditor',
    'SELECT ON perimeter_private.budget_spend TO perimeter_auditor',
    'SELECT ON perimeter_private.budget_spend TO perimeter_service',
    'SELECT ON perimeter_private.budgets TO perimeter_auditor',
    'SELECT ON perimeter_private.budgets TO perimeter_service',
    'SELECT ON perimeter_private.consents TO perimeter_auditor',
    'SELECT ON perimeter_private.credits TO perimeter_auditor',
    'SELECT ON perimeter_private.credits TO perimeter_service',
    'SELECT ON perimeter_private.holds TO perimeter_auditor',
    'SELECT ON perimeter_private.holds TO perimeter_service',
    'SELECT ON perimeter_private.ledger TO perimeter_auditor',
    'SELECT ON perimeter_private.plans TO perimeter_auditor',
    'SELECT ON perimeter_private.prices TO perimeter_auditor',
    'SELECT ON perimeter_private.states TO perimeter_auditor',
    'SELECT ON perimeter_private.stored_objects TO perimeter_auditor',
    'SELECT ON perimeter_private.suspensions TO perimeter_auditor',
    'SELECT ON perimeter_private.tenant_plans TO perimeter_auditor',
    'SELECT ON perimeter_private.tenant_prices TO perimeter_auditor',
    'SELECT ON perimeter_private.tenants TO perimeter_auditor',
    'SELECT ON perimeter_private.waiting_alerts TO perimeter_auditor',
    'USAGE ON SCHEMA perimeter TO perimeter_auditor',
    'USAGE ON SCHEMA perimeter TO perimeter_credit',
    'USAGE ON SCHEMA perimeter TO perimeter_service'
    ]::text[];
    v_installing boolean := (
        SELECT t.xmin = pg_current_xact_id()::xid
        FROM pg_catalog.pg_type AS t WHERE t.oid = 'perimeter_private.alembic_version'::regtype
    );
BEGIN
    PERFORM set_config('perimeter.hosts_grants', array(
        SELECT g.what || CASE WHEN g.grantable THEN ' WITH GRANT OPTION' ELSE '' END
        FROM perimeter_private.migrating_grants AS g
        WHERE g.what <> ALL (v_ours) AND NOT g.to_public AND (NOT g.by_default OR g.harmless AND NOT v_installing)
    )::text, true);
END;
$$;

DROP VIEW perimeter_private.migrating_grants;

-- >>> take away
DROP POLICY IF EXISTS in_reach ON perimeter_private.audit;
DROP POLICY IF EXISTS in_reach ON perimeter_private.background_calls;
DROP POLICY IF EXISTS in_reach ON perimeter_private.bindings;
DROP POLICY IF EXISTS in_reach ON perimeter_private.buckets;
DROP POLICY IF EXISTS in_reach ON perimeter_private.budget_spend;
DROP POLICY IF EXISTS in_reach ON perimeter_private.budgets;
DROP POLICY IF EXISTS in_reach ON perimeter_private.carried_spend;
DROP POLICY IF EXISTS in_reach ON perimeter_private.consents;
DROP POLICY IF EXISTS in_reach ON perimeter_private.credit_uses;
DROP POLICY IF EXISTS in_reach ON perimeter_private.credits;
DROP POLICY IF EXISTS in_reach ON perimeter_private.dropped_counters;
DROP POLICY IF EXISTS in_reach ON perimeter_private.holds;
DROP POLICY IF EXISTS in_reach ON perimeter_private.keys;
DROP POLICY IF EXISTS in_reach ON perimeter_private.ledger;
DROP POLICY IF EXISTS in_reach ON perimeter_private.runs;
DROP POLICY IF EXISTS in_reach ON perimeter_private.sealed_prices;
DROP POLICY IF EXISTS in_reach ON perimeter_private.spend_sums;
DROP POLICY IF EXISTS in_reach ON perimeter_private.states;
DROP POLICY IF EXISTS in_reach ON perimeter_private.stored_objects;
DROP POLICY IF EXISTS in_reach ON perimeter_private.suspensions;
DROP POLICY IF EXISTS in_reach ON perimeter_private.tenant_plans;
DROP POLICY IF EXISTS in_reach ON perimeter_private.tenant_prices;
DROP POLICY IF EXISTS in_reach ON perimeter_private.tenants;
DROP POLICY IF EXISTS in_reach ON perimeter_private.threat_acts;
DROP POLICY IF EXISTS in_reach ON perimeter_private.threat_tallies;
DROP POLICY IF EXISTS in_reach ON perimeter_private.waiting_alerts;
DROP POLICY IF EXISTS in_reach ON perimeter_private.webhooks;
DROP TRIGGER IF EXISTS complete_ending ON perimeter_private.runs;
DROP TRIGGER IF EXISTS erase_tenant ON perimeter_private.states;
DROP TRIGGER IF EXISTS record_spend ON perimeter_private.runs;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.audit;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.bindings;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.budgets;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.circuits;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.consents;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.credits;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.keys;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.ledger;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.plans;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.prices;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.run_costs;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.runs;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.shadow_refusals;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.spend_by_day;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.stored_objects;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.suspensions;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.tenant_plans;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.tenants;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.webhooks;
DROP TRIGGER IF EXISTS refuse_change ON perimeter_private.audit;
DROP TRIGGER IF EXISTS refuse_change ON perimeter_private.ledger;
DROP TRIGGER IF EXISTS refuse_delete ON perimeter_private.audit;
DROP TRIGGER IF EXISTS refuse_delete ON perimeter_private.runs;
DROP TRIGGER IF EXISTS refuse_truncate ON perimeter_private.ledger;
DROP TRIGGER IF EXISTS refuse_truncate ON perimeter_private.runs;
DROP TRIGGER IF EXISTS touch ON perimeter_private.bindings;
DROP TRIGGER IF EXISTS touch ON perimeter_private.budgets;
DROP TRIGGER IF EXISTS touch ON perimeter_private.carried_spend;
DROP TRIGGER IF EXISTS touch ON perimeter_private.consents;
DROP TRIGGER IF EXISTS touch ON perimeter_private.credits;
DROP TRIGGER IF EXISTS touch ON perimeter_private.keys;
DROP TRIGGER IF EXISTS touch ON perimeter_private.plans;
DROP TRIGGER IF EXISTS touch ON perimeter_private.prices;
DROP TRIGGER IF EXISTS touch ON perimeter_private.suspensions;
DROP TRIGGER IF EXISTS touch ON perimeter_private.tenant_plans;
DROP TRIGGER IF EXISTS touch ON perimeter_private.tenant_prices;
DROP TRIGGER IF EXISTS touch ON perimeter_private.tenants;
DROP TRIGGER IF EXISTS touch ON perimeter_private.threat_acts;
DROP TRIGGER IF EXISTS touch ON perimeter_private.threat_tallies;
DROP TRIGGER IF EXISTS touch ON perimeter_private.waiting_alerts;
DROP TRIGGER IF EXISTS touch ON perimeter_private.webhooks;
CREATE OR REPLACE VIEW perimeter.audit AS SELECT
    NULL::text AS tenant_id,
    NULL::bigint AS seq,
    NULL::timestamp with time zone AS at,
    NULL::text AS type,
    NULL::jsonb AS actor,
    NULL::jsonb AS data,
    NULL::text AS body,
    NULL::bytea AS hash;
CREATE OR REPLACE VIEW perimeter.bindings AS SELECT
    NULL::text AS tenant_id,
    NULL::name AS role_name,
    NULL::boolean AS in_force,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.budgets AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS name,
    NULL::text AS subject,
    NULL::numeric AS amount,
    NULL::numeric AS spent,
    NULL::numeric AS held,
    NULL::numeric AS remaining,
    NULL::timestamp with time zone AS resets_at,
    NULL::text AS period,
    NULL::text AS scope,
    NULL::boolean AS per_subject,
    NULL::text AS time_zone,
    NULL::numeric[] AS alert_at,
    NULL::boolean AS shadow,
    NULL::timestamp with time zone AS updated_at,
    NULL::text AS unit,
    NULL::numeric AS credit,
    NULL::timestamp with time zone AS starts_at,
    NULL::interval AS forget_after,
    NULL::text AS set_by;
CREATE OR REPLACE VIEW perimeter.circuits AS SELECT
    NULL::text AS tenant_id,
    NULL::numeric AS spend,
    NULL::bigint AS launches,
    NULL::timestamp with time zone AS open_until,
    NULL::boolean AS is_open,
    NULL::numeric AS window_spend,
    NULL::bigint AS window_launches,
    NULL::timestamp with time zone AS resets_at,
    NULL::integer AS open_runs,
    NULL::integer AS queued_runs,
    NULL::numeric AS held,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.consents AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS user_id,
    NULL::boolean AS granted,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.credits AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS credit_id,
    NULL::text AS budget,
    NULL::text AS subject,
    NULL::numeric AS amount,
    NULL::numeric AS used,
    NULL::numeric AS remaining,
    NULL::timestamp with time zone AS expires_at,
    NULL::timestamp with time zone AS revoked_at,
    NULL::text AS scope,
    NULL::text AS unit,
    NULL::text AS reason,
    NULL::text AS idempotency_key,
    NULL::timestamp with time zone AS granted_at,
    NULL::bigint AS seq;
CREATE OR REPLACE VIEW perimeter.keys AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS key_id,
    NULL::text AS role,
    NULL::text AS agent_id,
    NULL::text AS user_id,
    NULL::boolean AS any_user,
    NULL::text AS label,
    NULL::name AS created_by,
    NULL::timestamp with time zone AS created_at,
    NULL::timestamp with time zone AS revoked_at,
    NULL::timestamp with time zone AS updated_at,
    NULL::jsonb AS tags,
    NULL::timestamp with time zone AS expires_at,
    NULL::text[] AS models;
CREATE OR REPLACE VIEW perimeter.ledger AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS run_id,
    NULL::numeric AS amount,
    NULL::timestamp with time zone AS booked_at,
    NULL::timestamp with time zone AS effective_at,
    NULL::text AS kind,
    NULL::text AS user_id,
    NULL::text AS agent_id,
    NULL::text AS reason,
    NULL::bigint AS seq,
    NULL::jsonb AS tags,
    NULL::bigint AS tokens;
CREATE OR REPLACE VIEW perimeter.plans AS SELECT
    NULL::text AS name,
    NULL::jsonb AS limits,
    NULL::jsonb AS budgets,
    NULL::text AS version,
    NULL::bigint AS tenants,
    NULL::bigint AS behind,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.prices AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS model,
    NULL::jsonb AS rates,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.run_costs AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS run_id,
    NULL::uuid AS parent_run_id,
    NULL::numeric AS cost,
    NULL::numeric AS total_cost,
    NULL::numeric AS total_tokens,
    NULL::bigint AS descendants,
    NULL::bigint AS open_descendants;
CREATE OR REPLACE VIEW perimeter.runs AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS run_id,
    NULL::text AS user_id,
    NULL::text AS agent_id,
    NULL::boolean AS admitted,
    NULL::text AS status,
    NULL::text AS reason,
    NULL::numeric AS held,
    NULL::numeric AS cost,
    NULL::boolean AS provisional,
    NULL::numeric AS cost_so_far,
    NULL::jsonb AS detail,
    NULL::text AS error,
    NULL::text AS idempotency_key,
    NULL::uuid AS key_id,
    NULL::bigint AS seq,
    NULL::timestamp with time zone AS created_at,
    NULL::timestamp with time zone AS started_at,
    NULL::timestamp with time zone AS lease_until,
    NULL::timestamp with time zone AS ended_at,
    NULL::timestamp with time zone AS updated_at,
    NULL::jsonb AS tags,
    NULL::uuid AS parent_run_id,
    NULL::uuid AS root_run_id,
    NULL::bigint AS max_tokens,
    NULL::jsonb AS usage,
    NULL::bigint AS tokens,
    NULL::numeric AS remaining;
CREATE OR REPLACE VIEW perimeter.shadow_refusals AS SELECT
    NULL::text AS tenant_id,
    NULL::uuid AS run_id,
    NULL::text AS user_id,
    NULL::text AS agent_id,
    NULL::text AS would_refuse,
    NULL::jsonb AS detail,
    NULL::text AS status,
    NULL::numeric AS held,
    NULL::numeric AS cost,
    NULL::timestamp with time zone AS created_at,
    NULL::jsonb AS tags;
CREATE OR REPLACE VIEW perimeter.spend_by_day AS SELECT
    NULL::text AS tenant_id,
    NULL::date AS day,
    NULL::text AS user_id,
    NULL::text AS agent_id,
    NULL::bigint AS runs,
    NULL::numeric AS spent,
    NULL::numeric AS tokens;
CREATE OR REPLACE VIEW perimeter.stored_objects AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS upstream,
    NULL::text AS object_id,
    NULL::text AS kind,
    NULL::bigint AS tokens,
    NULL::boolean AS granted,
    NULL::timestamp with time zone AS used_at;
CREATE OR REPLACE VIEW perimeter.suspensions AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS scope,
    NULL::text AS subject,
    NULL::text AS reason,
    NULL::boolean AS by_operator,
    NULL::timestamp with time zone AS began_at,
    NULL::timestamp with time zone AS until,
    NULL::bigint AS seq;
CREATE OR REPLACE VIEW perimeter.tenant_plans AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS plan,
    NULL::boolean AS behind,
    NULL::text[] AS own_limits,
    NULL::text[] AS dropped_budgets,
    NULL::timestamp with time zone AS updated_at;
CREATE OR REPLACE VIEW perimeter.tenants AS SELECT
    NULL::text AS tenant_id,
    NULL::bigint AS max_body_bytes,
    NULL::integer AS burst,
    NULL::numeric AS refill_per_second,
    NULL::integer AS window_seconds,
    NULL::numeric AS window_spend,
    NULL::bigint AS window_launches,
    NULL::integer AS cooldown_seconds,
    NULL::numeric AS max_run_cost,
    NULL::integer AS max_open_runs,
    NULL::integer AS run_timeout_seconds,
    NULL::boolean AS require_consent,
    NULL::integer AS spike_limit,
    NULL::integer AS spike_window_seconds,
    NULL::integer AS quarantine_seconds,
    NULL::boolean AS shadow,
    NULL::timestamp with time zone AS created_at,
    NULL::timestamp with time zone AS updated_at,
    NULL::integer AS refusals_per_second,
    NULL::numeric AS max_call_cost,
    NULL::bigint AS max_call_bytes,
    NULL::text[] AS required_tags,
    NULL::integer AS max_repeats,
    NULL::integer AS queue_timeout_seconds,
    NULL::integer AS refusals_per_hour,
    NULL::text[] AS kept_tags;
CREATE OR REPLACE VIEW perimeter.webhooks AS SELECT
    NULL::text AS tenant_id,
    NULL::text AS name,
    NULL::text AS origin,
    NULL::text[] AS events,
    NULL::bigint AS delivered_seq,
    NULL::bigint AS head_seq,
    NULL::integer AS failures,
    NULL::text AS last_error,
    NULL::timestamp with time zone AS next_attempt_at,
    NULL::timestamp with time zone AS last_delivered_at,
    NULL::timestamp with time zone AS created_at,
    NULL::timestamp with time zone AS updated_at,
    NULL::boolean AS due,
    NULL::text AS format,
    NULL::timestamp with time zone AS failing_since,
    NULL::boolean AS disabled,
    NULL::bigint AS waiting_seconds,
    NULL::text AS state;
CREATE OR REPLACE FUNCTION perimeter.schema_version() RETURNS integer LANGUAGE plpgsql AS 'BEGIN END';
DROP FUNCTION IF EXISTS
    perimeter.admit(text,text,text,bigint,numeric,text,jsonb,uuid,bigint,jsonb,uuid,bigint,numeric,bigint,numeric,bigint,text[],integer,boolean),
    perimeter.authenticate(bytea),
    perimeter.ceilings(text),
    perimeter.claim_background_calls(text[],integer),
    perimeter.create_key(text,text,text,text,boolean,text,jsonb,timestamp with time zone,text[]),
    perimeter.drop_price(text,text),
    perimeter.end_session(bytea,timestamp with time zone),
    perimeter.find_objects(text,text,text[]),
    perimeter.find_runs(text,text,text,jsonb,text,text,uuid,integer,integer,timestamp with time zone,timestamp with time zone,text,uuid,boolean),
    perimeter.finish(text,uuid,text,numeric,text,jsonb,boolean,numeric,boolean),
    perimeter.follow_background_call(text,uuid,text,jsonb),
    perimeter.get_run(text,uuid,uuid),
    perimeter.grant_object(text,text,text),
    perimeter.keep_objects(text,text,jsonb,text[]),
    perimeter.metrics(text),
    perimeter.only_tenant(),
    perimeter.prices_for(text),
    perimeter.refused_callers(text,integer,text,integer),
    perimeter.report_gaps(text,timestamp with time zone,timestamp with time zone),
    perimeter.resume(text,text,text,boolean,boolean),
    perimeter.revoke_object(text,text,text),
    perimeter.session_ended(bytea),
    perimeter.set_price(text,jsonb,text),
    perimeter.spend_within(text,text,text,timestamp with time zone,timestamp with time zone,text[],integer),
    perimeter.statement(text,date,text,timestamp with time zone,timestamp with time zone),
    perimeter.suspension_message(text,text,text,jsonb,uuid),
    perimeter_private.abandon_run(text,uuid,timestamp with time zone),
    perimeter_private.act_failed(perimeter_private.audit),
    perimeter_private.active_subjects(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.acts_as_operator(boolean),
    perimeter_private.add_holds(perimeter_private.states,perimeter_private.portion[]),
    perimeter_private.add_to_sums(text,perimeter_private.ledger[]),
    perimeter_private.admission(perimeter_private.runs,perimeter_private.tenants,boolean),
    perimeter_private.agent_events(text,text),
    perimeter_private.alert_backoff(integer,integer),
    perimeter_private.alert_sentence(text,jsonb),
    perimeter_private.alert_types(),
    perimeter_private.allow_rewriting(text,boolean),
    perimeter_private.allowances(perimeter_private.tenants,timestamp with time zone),
    perimeter_private.amend_run(perimeter_private.runs,numeric,jsonb,timestamp with time zone),
    perimeter_private.anchor(text),
    perimeter_private.anchored_start(text,text,timestamp with time zone,timestamp with time zone,integer),
    perimeter_private.argument_names(regproc),
    perimeter_private.as_child(perimeter_private.launch,perimeter_private.states),
    perimeter_private.as_key(perimeter_private.launch,perimeter_private.keys),
    perimeter_private.awaits_provider(perimeter_private.runs,timestamp with time zone),
    perimeter_private.bad_argument(text,text),
    perimeter_private.bad_element(text,jsonb,text[],anyelement,text),
    perimeter_private.bad_id(text,text),
    perimeter_private.balance(perimeter_private.budgets,text,perimeter_private.subtotal,timestamp with time zone),
    perimeter_private.balance_json(perimeter_private.budgets,text,numeric,numeric,timestamp with time zone),
    perimeter_private.belongs(oid,oid),
    perimeter_private.body_start(text,bigint,text,text),
    perimeter_private.book_change(perimeter_private.runs),
    perimeter_private.book_endings(perimeter_private.runs[]),
    perimeter_private.booking_fields(perimeter_private.runs),
    perimeter_private.bound_tenants(regrole),
    perimeter_private.budget_counted_by(text,text),
    perimeter_private.budget_exhausted(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch,perimeter_private.portion[],timestamp with time zone),
    perimeter_private.budget_refusal(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch,perimeter_private.portion[],timestamp with time zone),
    perimeter_private.budget_sentence(text,jsonb,numeric,timestamp with time zone),
    perimeter_private.budget_setter(boolean),
    perimeter_private.budget_summary(jsonb),
    perimeter_private.budgets_of(text,text,text),
    perimeter_private.budgets_over(text,text,text),
    perimeter_private.caller(),
    perimeter_private.caller_id(),
    perimeter_private.cancel_queued(text,uuid[],timestamp with time zone),
    perimeter_private.cap_of(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.cap_refusal(perimeter_private.launch,numeric,perimeter_private.tenants),
    perimeter_private.carried_counted(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.carried_horizon(timestamp with time zone),
    perimeter_private.carried_time(perimeter_private.states,perimeter_private.portion,timestamp with time zone,timestamp with time zone),
    perimeter_private.carry_forward(perimeter_private.states,perimeter_private.ledger[],integer,timestamp with time zone),
    perimeter_private.carry_spend(perimeter_private.states,perimeter_private.ledger[],text[],integer,timestamp with time zone),
    perimeter_private.catch_up(perimeter_private.states,timestamp with time zone,integer),
    perimeter_private.caught_up(perimeter_private.states,timestamp with time zone),
    perimeter_private.ceiling_of(perimeter_private.budgets,perimeter_private.budget_spend,numeric),
    perimeter_private.ceiling_reached(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.change_event(perimeter_private.runs,numeric),
    perimeter_private.change_limits(perimeter_private.tenants,jsonb),
    perimeter_private.change_tenant_price(text,text,jsonb),
    perimeter_private.change_use(perimeter_private.credit_uses,uuid,numeric),
    perimeter_private.cheap_runs(perimeter_private.tenants,timestamp with time zone),
    perimeter_private.check_batch(text,jsonb),
    perimeter_private.check_change(perimeter_private.runs,perimeter_private.runs),
    perimeter_private.check_choice(text,text,text[]),
    perimeter_private.check_fields(text,jsonb,text[],anyelement),
    perimeter_private.check_future(text,timestamp with time zone,timestamp with time zone),
    perimeter_private.check_given(text,anyelement),
    perimeter_private.check_none_stranded(perimeter_private.states,perimeter_private.budgets,uuid[]),
    perimeter_private.check_operator(),
    perimeter_private.check_range(text,bigint,bigint,bigint),
    perimeter_private.check_reach(text),
    perimeter_private.check_reaches_any(perimeter_private.reach),
    perimeter_private.check_reason(text),
    perimeter_private.check_scope(text,text),
    perimeter_private.check_setter(perimeter_private.budgets,text),
    perimeter_private.checked_amount(text,numeric,text),
    perimeter_private.checked_changes(jsonb),
    perimeter_private.checked_count(text,numeric),
    perimeter_private.checked_ending(perimeter_private.ending),
    perimeter_private.checked_fractions(numeric[]),
    perimeter_private.checked_id(text,text),
    perimeter_private.checked_id_or_null(text,text),
    perimeter_private.checked_launch(perimeter_private.launch),
    perimeter_private.checked_minimums(perimeter_private.launch),
    perimeter_private.checked_model(text),
    perimeter_private.checked_models(text[]),
    perimeter_private.checked_money(text,numeric),
    perimeter_private.checked_origin(text),
    perimeter_private.checked_plan(text,jsonb,jsonb),
    perimeter_private.checked_rate(text,jsonb),
    perimeter_private.checked_rates(jsonb),
    perimeter_private.checked_refusals(jsonb),
    perimeter_private.checked_size(text,bigint),
    perimeter_private.checked_tag_names(text,text[]),
    perimeter_private.checked_tags(jsonb),
    perimeter_private.checked_time_zone(text),
    perimeter_private.checked_usage(jsonb),
    perimeter_private.circuit_detail(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.circuit_opened(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.circuit_refusal(perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.claim_fairly(integer),
    perimeter_private.claim_from(text,integer,bigint),
    perimeter_private.claimed_run(perimeter_private.runs,integer),
    perimeter_private.clear_backlog(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch[],timestamp with time zone),
    perimeter_private.clock(),
    perimeter_private.closing_time(perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.complete_ending(),
    perimeter_private.confinement(),
    perimeter_private.consent_refusal(),
    perimeter_private.continues(perimeter.incident,boolean,text,boolean,timestamp with time zone),
    perimeter_private.contradicts(perimeter_private.launch,perimeter_private.keys),
    perimeter_private.copy_budgets(perimeter_private.tenant_plans,jsonb,boolean),
    perimeter_private.copy_plan(text,perimeter_private.plans,boolean),
    perimeter_private.correct_run(text,perimeter_private.ending,timestamp with time zone),
    perimeter_private.count_alike(perimeter_private.budgets,perimeter_private.budgets),
    perimeter_private.count_history(perimeter_private.budgets,timestamp with time zone,bigint,bigint),
    perimeter_private.count_refund(perimeter_private.states,perimeter_private.ledger),
    perimeter_private.count_refusal(perimeter_private.states,perimeter_private.tenants,text,timestamp with time zone),
    perimeter_private.count_spend(perimeter_private.states,perimeter_private.ledger[],perimeter_private.portion[],timestamp with time zone),
    perimeter_private.counter_of(text,text,timestamp with time zone,text),
    perimeter_private.counters_due(text),
    perimeter_private.counts_since(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.counts_spend(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.credit_json(perimeter_private.credits),
    perimeter_private.credit_of(perimeter_private.budgets,text,timestamp with time zone),
    perimeter_private.credited_subject(perimeter_private.budgets,text),
    perimeter_private.decide(perimeter_private.states,perimeter_private.launch[],timestamp with time zone),
    perimeter_private.decision_event(perimeter_private.runs),
    perimeter_private.delete_budget(text,text,text),
    perimeter_private.delete_webhook(text,text),
    perimeter_private.draw_on(text,uuid[],numeric),
    perimeter_private.drop_counters(perimeter_private.budgets),
    perimeter_private.drop_waiting_alerts(text),
    perimeter_private.earlier_decision(perimeter_private.launch,perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.endings_from(jsonb),
    perimeter_private.entries_counted(perimeter_private.budgets,timestamp with time zone,bigint,bigint,uuid[]),
    perimeter_private.entries_for_change(perimeter_private.runs,bigint),
    perimeter_private.entry_for(perimeter_private.runs,bigint,numeric,bigint),
    perimeter_private.erase_tenant(),
    perimeter_private.event(text,text,text),
    perimeter_private.event_concerns(text,text,text,text),
    perimeter_private.exceeds_hold(perimeter_private.runs,numeric),
    perimeter_private.extra_fields(perimeter_private.runs),
    perimeter_private.fair_part(numeric,numeric,integer),
    perimeter_private.fingerprint(perimeter_private.launch,text),
    perimeter_private.finish_run(text,perimeter_private.ending,timestamp with time zone),
    perimeter_private.first_moment(timestamp without time zone,text),
    perimeter_private.first_owed(text,bigint),
    perimeter_private.first_refusal(perimeter_private.launch,perimeter_private.buckets,perimeter_private.room,integer,perimeter_private.runs[],perimeter_private.portion[],perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.first_sweep(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.fitted_cost(perimeter_private.launch,perimeter_private.room,perimeter_private.tenants),
    perimeter_private.fitted_tokens(perimeter_private.launch,perimeter_private.room),
    perimeter_private.folded(text),
    perimeter_private.for_whom(jsonb),
    perimeter_private.forgets_at(perimeter_private.budgets,perimeter_private.budget_spend,perimeter_private.subtotal),
    perimeter_private.genesis(),
    perimeter_private.has_consent(text,text),
    perimeter_private.held_by(perimeter_private.runs,integer),
    perimeter_private.held_under(perimeter_private.budgets,perimeter_private.subtotal),
    perimeter_private.hold_exceeded(perimeter_private.runs),
    perimeter_private.holds_from_runs(text,text[]),
    perimeter_private.holds_in(perimeter_private.states),
    perimeter_private.holds_of(text,text,text),
    perimeter_private.how_to_raise(text),
    perimeter_private.identity_refusal(perimeter_private.launch,perimeter_private.keys),
    perimeter_private.in_unit(text,numeric,numeric,numeric),
    perimeter_private.incident_events(text,text),
    perimeter_private.installation_prices(),
    perimeter_private.is_bound(name),
    perimeter_private.is_copy(text),
    perimeter_private.is_final(text),
    perimeter_private.is_finance(regrole),
    perimeter_private.is_flooded(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.is_forgotten(text),
    perimeter_private.is_live(perimeter_private.keys,timestamp with time zone),
    perimeter_private.is_lost(perimeter_private.runs,perimeter_private.states,timestamp with time zone),
    perimeter_private.is_marked(regrole),
    perimeter_private.is_operator(regrole),
    perimeter_private.is_perimeter_role(name),
    perimeter_private.is_replaced(perimeter_private.budgets,perimeter_private.budgets[]),
    perimeter_private.is_stopped(perimeter_private.runs,perimeter_private.states),
    perimeter_private.is_tag_name(text),
    perimeter_private.is_too_large(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.is_wanted(text[],text,text),
    perimeter_private.is_wide(regrole),
    perimeter_private.json_body(perimeter_private.audit),
    perimeter_private.keep_sums(perimeter_private.states,perimeter_private.ledger[]),
    perimeter_private.kept_tags(perimeter_private.states),
    perimeter_private.key_data(perimeter_private.keys),
    perimeter_private.keyword(text),
    perimeter_private.kind_of(perimeter_private.launch),
    perimeter_private.lacks_consent(perimeter_private.tenants,text),
    perimeter_private.lacks_tags(jsonb,perimeter_private.tenants),
    perimeter_private.last_run_id(timestamp with time zone),
    perimeter_private.launches_from(jsonb),
    perimeter_private.launching_key(text,uuid),
    perimeter_private.lease_end(perimeter_private.tenants,boolean,timestamp with time zone),
    perimeter_private.least_cost(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.least_tokens(perimeter_private.launch),
    perimeter_private.left_of(numeric,numeric,numeric),
    perimeter_private.limits_json(perimeter_private.tenants),
    perimeter_private.limits_of(perimeter_private.states),
    perimeter_private.link(bytea,text),
    perimeter_private.live_credits(perimeter_private.budgets,text,timestamp with time zone),
    perimeter_private.lock_busy_tenant(text),
    perimeter_private.lock_tenant(text),
    perimeter_private.locked_state(text),
    perimeter_private.loop_detected(perimeter_private.runs,perimeter_private.runs[]),
    perimeter_private.loop_refusal(integer,perimeter_private.tenants),
    perimeter_private.lost_spend(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.marked_role(name),
    perimeter_private.marker_role(),
    perimeter_private.may_not_fit(perimeter_private.room,numeric,numeric),
    perimeter_private.merged_tags(jsonb,jsonb),
    perimeter_private.misplaced_spend(perimeter_private.states,timestamp with time zone),
    perimeter_private.model_matches(text,text),
    perimeter_private.model_refusal(text[],perimeter_private.keys),
    perimeter_private.money_text(numeric),
    perimeter_private.most_cost(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.names_user(perimeter_private.runs,text),
    perimeter_private.needs_money(perimeter_private.launch,text),
    perimeter_private.new_run(perimeter_private.launch,perimeter_private.refusal,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.new_run_id(timestamp with time zone),
    perimeter_private.new_window(perimeter_private.states,integer,timestamp with time zone),
    perimeter_private.next_alert(perimeter_private.webhooks,text,bigint),
    perimeter_private.next_alerts(perimeter_private.webhooks,integer),
    perimeter_private.next_asking(timestamp with time zone),
    perimeter_private.note_dropped_budget(perimeter_private.budgets),
    perimeter_private.note_own_limits(text,jsonb),
    perimeter_private.note_refusal(perimeter_private.budgets,text,numeric,timestamp with time zone),
    perimeter_private.open_runs_refusal(numeric,perimeter_private.tenants),
    perimeter_private.operates_all(),
    perimeter_private.operators_only(text),
    perimeter_private.outgrows(perimeter_private.launch,numeric),
    perimeter_private.own_hold(numeric,numeric),
    perimeter_private.owns(perimeter_private.keys,perimeter_private.runs),
    perimeter_private.parent_ended_refusal(perimeter_private.launch),
    perimeter_private.parent_refusal(perimeter_private.launch,perimeter_private.tenants,perimeter_private.runs[]),
    perimeter_private.pass_alerts(perimeter_private.webhooks,jsonb),
    perimeter_private.pass_on_amount(perimeter_private.credits,bigint,timestamp with time zone,numeric),
    perimeter_private.pass_on_credits(perimeter_private.credits,bigint,uuid[]),
    perimeter_private.pass_thresholds(perimeter_private.states,perimeter_private.portion[],timestamp with time zone),
    perimeter_private.passed_over(text),
    perimeter_private.past_ceiling(perimeter_private.tenants,text,numeric,timestamp with time zone),
    perimeter_private.pending_act(text,bigint),
    perimeter_private.period_end(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.period_start(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.planned_to_see_all(),
    perimeter_private.portion(text,text,jsonb,numeric,numeric,numeric),
    perimeter_private.post_entries(perimeter_private.states,perimeter_private.ledger[],perimeter_private.portion[],perimeter_private.event[]),
    perimeter_private.prices_sealed_for(text),
    perimeter_private.prunable_events(text,timestamp with time zone,integer),
    perimeter_private.prune_counters(perimeter_private.states,timestamp with time zone,integer,timestamp with time zone),
    perimeter_private.prune_objects(perimeter_private.states,timestamp with time zone,integer),
    perimeter_private.prune_runs(perimeter_private.states,timestamp with time zone,integer,timestamp with time zone),
    perimeter_private.pruned_at_least(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.put_budget(text,text,jsonb,text,boolean),
    perimeter_private.put_limits(text,jsonb),
    perimeter_private.queue_alerts(perimeter_private.audit),
    perimeter_private.queue_head(perimeter_private.states,integer,timestamp with time zone),
    perimeter_private.rate_refusal(perimeter_private.buckets,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.reach(boolean),
    perimeter_private.reached_webhook(text,text),
    perimeter_private.reaches(perimeter_private.reach,text),
    perimeter_private.read_bucket(perimeter_private.tenants,text,timestamp with time zone),
    perimeter_private.read_budget(text,text,text,boolean),
    perimeter_private.read_plan(text),
    perimeter_private.read_room(perimeter_private.states,text,text,timestamp with time zone),
    perimeter_private.read_run(text,uuid),
    perimeter_private.read_state(text),
    perimeter_private.read_tenant(text),
    perimeter_private.recent_refusals(text,timestamp with time zone),
    perimeter_private.reconcile_budgets(perimeter_private.states,timestamp with time zone),
    perimeter_private.reconcile_chain(perimeter_private.states,bigint,bigint),
    perimeter_private.reconcile_credit_order(perimeter_private.states,timestamp with time zone),
    perimeter_private.reconcile_credits(perimeter_private.states),
    perimeter_private.reconcile_families(perimeter_private.states),
    perimeter_private.reconcile_holds(perimeter_private.states),
    perimeter_private.reconcile_ledger(perimeter_private.states),
    perimeter_private.reconcile_sums(perimeter_private.states),
    perimeter_private.record_decisions(perimeter_private.states,perimeter_private.runs[],perimeter_private.buckets[],perimeter_private.portion[],perimeter_private.event[],timestamp with time zone),
    perimeter_private.record_spend(),
    perimeter_private.recount(perimeter_private.budgets,timestamp with time zone,bigint,bigint,boolean),
    perimeter_private.refilled(perimeter_private.buckets,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.refit_state(perimeter_private.states,perimeter_private.budgets,perimeter_private.budgets,timestamp with time zone),
    perimeter_private.refund_account(perimeter_private.credits,perimeter_private.ledger),
    perimeter_private.refund_credits(perimeter_private.ledger),
    perimeter_private.refund_part(numeric,numeric,numeric),
    perimeter_private.refusal(text,text,jsonb,numeric),
    perimeter_private.refusal_fields(perimeter_private.runs),
    perimeter_private.refuse_change(),
    perimeter_private.refused(perimeter_private.runs,perimeter_private.refusal,boolean),
    perimeter_private.rename_in_counters(text,text,text,timestamp with time zone),
    perimeter_private.rename_in_runs(text,uuid[],text,text),
    perimeter_private.repay_parents(perimeter_private.runs[]),
    perimeter_private.replacements(perimeter_private.budgets,text),
    perimeter_private.replaces(perimeter_private.budgets,perimeter_private.budgets),
    perimeter_private.report_range(text,integer,timestamp with time zone,timestamp with time zone),
    perimeter_private.report_step(interval),
    perimeter_private.rewritten_after(perimeter_private.budgets,bigint),
    perimeter_private.room_under(perimeter_private.budgets,perimeter_private.budget_spend,perimeter_private.subtotal,numeric),
    perimeter_private.rooms_after(perimeter_private.rooms,perimeter_private.portion[],text[]),
    perimeter_private.rooms_for(perimeter_private.launch,perimeter_private.rooms,perimeter_private.states,timestamp with time zone,boolean),
    perimeter_private.run_fields(perimeter_private.runs),
    perimeter_private.run_id_prefix(timestamp with time zone),
    perimeter_private.run_json(perimeter_private.runs),
    perimeter_private.runs_sealed_after(text,bigint),
    perimeter_private.save_refusal_counts(perimeter_private.states),
    perimeter_private.save_state(perimeter_private.states),
    perimeter_private.scopes_of(jsonb),
    perimeter_private.screen(perimeter_private.launch,perimeter_private.keys,perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.seal(perimeter_private.states,timestamp with time zone,text,jsonb),
    perimeter_private.seal_act(perimeter_private.states,text,text,integer,text),
    perimeter_private.seal_all(perimeter_private.states,timestamp with time zone,perimeter_private.event[]),
    perimeter_private.seal_counted_refusals(perimeter_private.states,timestamp with time zone),
    perimeter_private.seal_price(text,text,jsonb,jsonb,boolean),
    perimeter_private.seal_prices(text),
    perimeter_private.seal_prices_now(),
    perimeter_private.seconds_between(timestamp with time zone,timestamp with time zone),
    perimeter_private.sees_all(),
    perimeter_private.set_marker(regrole,boolean),
    perimeter_private.short_budgets(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch,perimeter_private.portion[],timestamp with time zone),
    perimeter_private.should_have_paid(perimeter_private.credits,perimeter_private.credit_uses,perimeter_private.credits),
    perimeter_private.size_ceiling(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.size_limit(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.size_of(perimeter_private.launch),
    perimeter_private.size_refusal(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.slack_body(perimeter_private.audit[]),
    perimeter_private.slack_is_busy(text),
    perimeter_private.spend_pieces(text,text,timestamp with time zone,timestamp with time zone,text),
    perimeter_private.spend_text(numeric,numeric,numeric),
    perimeter_private.spent_in(perimeter_private.ledger),
    perimeter_private.start_afresh(perimeter_private.states,text,text,timestamp with time zone),
    perimeter_private.store_webhook(text,text,text,text[],text,text,bigint),
    perimeter_private.stranded_credits(perimeter_private.states,perimeter_private.budgets,timestamp with time zone),
    perimeter_private.subject_of(text,anyelement),
    perimeter_private.subjects(anyelement,text[]),
    perimeter_private.subtotal(text,text,numeric,numeric,numeric),
    perimeter_private.subtotals_of(perimeter_private.portion[],text[]),
    perimeter_private.sum_further(perimeter_private.states),
    perimeter_private.sum_start(text,timestamp with time zone),
    perimeter_private.sum_step(text),
    perimeter_private.sums_of(perimeter_private.ledger[]),
    perimeter_private.suspended_subject(text,text),
    perimeter_private.suspension_refusal(text,perimeter_private.launch,timestamp with time zone),
    perimeter_private.suspensions_of(text,anyelement),
    perimeter_private.sweep(perimeter_private.states,timestamp with time zone),
    perimeter_private.sweep_buckets(perimeter_private.states,timestamp with time zone),
    perimeter_private.sweep_counters(perimeter_private.states,timestamp with time zone),
    perimeter_private.sweep_dropped_counters(text),
    perimeter_private.sweep_time(timestamp with time zone,timestamp with time zone),
    perimeter_private.tag_refusal(jsonb,perimeter_private.tenants),
    perimeter_private.tag_scopes(text),
    perimeter_private.tags_differ(jsonb,jsonb),
    perimeter_private.take_from_credit(text,uuid,numeric,timestamp with time zone),
    perimeter_private.tallies_since(text,timestamp with time zone),
    perimeter_private.tally(text,text,timestamp with time zone,bigint,bigint,bigint),
    perimeter_private.tally_hour(timestamp with time zone),
    perimeter_private.terms_json(perimeter_private.budgets),
    perimeter_private.throttles_at(text,timestamp with time zone),
    perimeter_private.time_text(timestamp with time zone),
    perimeter_private.tokens_in(jsonb),
    perimeter_private.touch(),
    perimeter_private.trips(perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.try_lock_tenant(text),
    perimeter_private.unbind(name),
    perimeter_private.unknown_tenant(text),
    perimeter_private.unspent(perimeter_private.runs),
    perimeter_private.urgency(text,jsonb),
    perimeter_private.use_credits(perimeter_private.states,perimeter_private.ledger[],perimeter_private.portion[],timestamp with time zone),
    perimeter_private.user_of(perimeter_private.keys,perimeter_private.launch),
    perimeter_private.uses_for(perimeter_private.budgets,text,perimeter_private.ledger[],numeric,timestamp with time zone),
    perimeter_private.visible_tenant(),
    perimeter_private.was_suspended(perimeter_private.runs),
    perimeter_private.webhook_owed(text,bigint,timestamp with time zone),
    perimeter_private.whole_budget(jsonb),
    perimeter_private.whole_limits(jsonb),
    perimeter_private.whole_seconds(numeric),
    perimeter_private.whose(jsonb),
    perimeter_private.window_end(integer,timestamp with time zone),
    perimeter_private.window_start(integer,timestamp with time zone),
    perimeter_private.with_refusal(perimeter_private.runs,boolean,perimeter_private.refusal,perimeter_private.tenants),
    perimeter_private.with_terms(perimeter_private.budgets,jsonb);
DROP TYPE IF EXISTS
    perimeter_private.portion,
    perimeter_private.subtotal,
    perimeter_private.gate_refusal,
    perimeter_private.reach,
    perimeter_private.event,
    perimeter_private.refusal,
    perimeter_private.launch,
    perimeter_private.room,
    perimeter_private.rooms,
    perimeter_private.ending;
DROP VIEW IF EXISTS
    perimeter.keys,
    perimeter.prices,
    perimeter.stored_objects,
    perimeter.tenants,
    perimeter.webhooks;

-- >>> sql/00_schema/roles.sql
-- As in 0002/up.sql.

-- >>> sql/00_schema/version.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/types.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/arguments.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/clock.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/json.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/subjects.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/tags.sql
-- As in 0002/up.sql.

-- >>> sql/05_values/usage.sql
-- As in 0002/up.sql.

-- >>> 0003/alter_down.sql
-- Typed by hand, and copied into down.sql: what undoes alter_up.sql.

-- Pruned spend loses its tags.
UPDATE perimeter_private.spend_sums AS s
SET cost = s.cost - p.cost, tokens = s.tokens - p.tokens, runs = s.runs - p.runs
FROM (
    SELECT
        c.tenant_id, 'tag:' || t.key AS scope, t.value AS subject,
        date_bin('24 hours', c.last_at, timestamptz '1970-01-01 00:00Z') AS starts_at,
        sum(c.amount) AS cost, sum(c.tokens) AS tokens, sum(c.runs) AS runs
    FROM perimeter_private.carried_spend AS c, jsonb_each_text(c.tags) AS t GROUP BY 1, 2, 3, 4
) AS p
WHERE (s.tenant_id, s.scope, s.starts_at, s.subject) = (p.tenant_id, p.scope, p.starts_at, p.subject);
DELETE FROM perimeter_private.spend_sums WHERE starts_with(scope, 'tag:') AND (cost, tokens, runs) = (0, 0, 0);

WITH tagged AS (DELETE FROM perimeter_private.carried_spend AS c WHERE c.tags IS NOT null RETURNING c.*)

INSERT INTO perimeter_private.carried_spend AS c (
    tenant_id, effective_at, user_id, agent_id, amount, tokens, runs, updated_at
)
SELECT t.tenant_id, t.effective_at, t.user_id, t.agent_id, sum(t.amount), sum(t.tokens), sum(t.runs), max(t.updated_at)
FROM tagged AS t GROUP BY 1, 2, 3, 4
ON CONFLICT ON CONSTRAINT carried_spend_pkey DO UPDATE
SET amount = c.amount + excluded.amount, tokens = c.tokens + excluded.tokens, runs = c.runs + excluded.runs;
ALTER TABLE perimeter_private.carried_spend
DROP CONSTRAINT carried_spend_pkey, ADD PRIMARY KEY (tenant_id, effective_at, user_id, agent_id),
DROP tags, DROP tags_digest, DROP first_at, DROP last_at, DROP by_day;

DROP INDEX perimeter_private.credits_of_subject;
ALTER TABLE perimeter_private.credits DROP carried_since;
ALTER TABLE perimeter_private.credit_uses DROP scope, DROP subject, DROP counted_since, DROP overspent;
DO $$
DECLARE
    v_name text;
BEGIN
    FOR v_name IN
        SELECT c.conname FROM pg_catalog.pg_constraint AS c
        WHERE c.conrelid = 'perimeter_private.credit_uses'::regclass AND starts_with(c.conname, 'credit_uses_')
    LOOP
        EXECUTE format(
            'ALTER TABLE perimeter_private.credit_uses RENAME CONSTRAINT %I TO %I',
            v_name, replace(v_name, 'credit_uses_', 'draws_')
        );
    END LOOP;
END;
$$;
ALTER TABLE perimeter_private.credit_uses RENAME TO draws;

DROP TABLE perimeter_private.stored_objects, perimeter_private.background_calls;

-- The earlier revision would let these keys do more than they may.
UPDATE perimeter_private.keys SET revoked_at = least(expires_at, now())
WHERE revoked_at IS null AND (role = 'metrics' OR expires_at IS NOT null OR models IS NOT null);
ALTER TABLE perimeter_private.keys DROP expires_at, DROP models;

ALTER TABLE perimeter_private.tenants
DROP max_call_cost, DROP max_call_bytes, DROP required_tags, DROP max_repeats, DROP queue_timeout_seconds,
DROP refusals_per_hour, DROP kept_tags;
ALTER TABLE perimeter_private.runs DROP is_call;
CREATE SEQUENCE perimeter_private.claim_turns;
UPDATE perimeter_private.states SET claim_turn = 0 WHERE claim_turn <> 0;
ALTER TABLE perimeter_private.states
DROP hourly_refusals, ADD room numeric, ADD room_lasts tstzrange, ADD has_counts boolean NOT NULL DEFAULT false;
UPDATE perimeter_private.states SET has_counts = true
WHERE tenant_id IN (SELECT b.tenant_id FROM perimeter_private.budgets AS b WHERE b.unit <> 'cost');

ALTER TYPE perimeter.decision
DROP ATTRIBUTE held_tokens, DROP ATTRIBUTE lease_seconds,
DROP ATTRIBUTE user_id, DROP ATTRIBUTE agent_id, DROP ATTRIBUTE tags;
ALTER TYPE perimeter.claimed_run DROP ATTRIBUTE lease_seconds;
COMMENT ON TYPE perimeter.decision IS
'The answer to a launch. A refusal has a `reason`; `retry_after` is the true wait in whole seconds, or NULL where
no wait is known to help; `detail` names the limit, with its figures and a `message`. In shadow mode a launch is
admitted and `detail.would_refuse` has the reason. `replayed` marks the earlier answer to an idempotency key: do
not do the work again.';
COMMENT ON TYPE perimeter.claimed_run IS 'A run that a worker has taken from the queue.';

WITH added (names) AS (
    SELECT ARRAY[
        'max_call_cost', 'max_call_bytes', 'required_tags', 'max_repeats', 'queue_timeout_seconds', 'refusals_per_hour',
        'kept_tags'
    ]
),

disowned AS (
    UPDATE perimeter_private.tenant_plans
    SET own_limits = array(SELECT l.name FROM unnest(own_limits) AS l (name) WHERE l.name <> all(added.names))
    FROM added
)

UPDATE perimeter_private.plans SET limits = limits - added.names, other_limits = other_limits - added.names FROM added;

-- A plan's version is a hash of its terms. A tenant that had that version still has it.
WITH hashed AS (
    SELECT
        name,
        version AS was,
        left(encode(sha256(convert_to(concat(limits || other_limits, budgets), 'UTF8')), 'hex'), 16) AS version
    FROM perimeter_private.plans
),

followed AS (
    UPDATE perimeter_private.tenant_plans AS t SET version = h.version
    FROM hashed AS h
    WHERE t.plan = h.name AND t.version = h.was
)

UPDATE perimeter_private.plans AS p SET version = h.version
FROM hashed AS h
WHERE p.name = h.name;

DROP TABLE perimeter_private.ended_sessions;

DROP TABLE perimeter_private.prices, perimeter_private.tenant_prices, perimeter_private.sealed_prices;

-- Earlier revisions would not keep the marker of bound roles up to date.
DO $$
DECLARE
    v_marker regrole := to_regrole(quote_ident(('perimeter_bound_in_' || current_database())::name));
BEGIN
    IF v_marker IS NOT NULL THEN
        EXECUTE format('DROP ROLE %s', v_marker);
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE WARNING 'As a superuser, run: DROP ROLE %', v_marker;
END;
$$;

UPDATE perimeter_private.webhooks SET lease = null WHERE lease IS NOT null;
DROP INDEX perimeter_private.slack_webhooks_by_url;
ALTER TABLE perimeter_private.webhooks ALTER COLUMN leased TYPE text USING null;
ALTER TABLE perimeter_private.webhooks RENAME COLUMN leased TO leased_tenant;

-- >>> sql/10_access/types.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/types.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/types.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/types.sql
-- As in 0002/up.sql.

-- >>> types from tables.sql
CREATE TYPE perimeter_private.gate_refusal AS (
    agent_id text,
    user_id text,
    key_id uuid,
    message text,
    retry_after integer,
    began boolean
);

-- >>> sql/10_access/bindings.sql
-- As in 0002/up.sql.

-- >>> sql/10_access/keys.sql
-- As in 0002/up.sql.

-- >>> sql/10_access/reach.sql
-- As in 0002/up.sql.

-- >>> sql/10_access/visibility.sql
-- As in 0002/up.sql.

-- >>> sql/15_tenant/limits.sql
-- As in 0002/up.sql.

-- >>> sql/15_tenant/lock.sql
-- As in 0002/up.sql.

-- >>> sql/15_tenant/moving.sql
-- As in 0002/up.sql.

-- >>> sql/15_tenant/tenants.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/anchor.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/guard.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/read.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/seal.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/verify.sql
-- As in 0002/up.sql.

-- >>> sql/20_audit/view.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/bucket.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/budget.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/circuit.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/circuit_view.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/consent.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/flood.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/idempotency.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/identity.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/open_runs.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/parent.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/run_cap.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/size.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/suspension.sql
-- As in 0002/up.sql.

-- >>> sql/30_gates/suspension_api.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/alerts.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/calendar.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/count.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/credits.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/draws.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/history.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/holds.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/owners.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/set_budget.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/subject_balance.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/terms.sql
-- As in 0002/up.sql.

-- >>> sql/40_budget/view.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/adjust.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/claim.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/finish.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/finish_many.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/ids.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/lease.sql
-- As in 0002/up.sql.

-- >>> sql/50_run/views.sql
-- As in 0002/up.sql.

-- >>> sql/55_ledger/book.sql
-- As in 0002/up.sql.

-- >>> sql/55_ledger/entries.sql
-- As in 0002/up.sql.

-- >>> sql/55_ledger/sums.sql
-- As in 0002/up.sql.

-- >>> sql/55_ledger/trigger.sql
-- As in 0002/up.sql.

-- >>> sql/55_ledger/views.sql
-- As in 0002/up.sql.

-- >>> sql/60_admission/admit.sql
-- As in 0002/up.sql.

-- >>> sql/60_admission/admit_many.sql
-- As in 0002/up.sql.

-- >>> sql/60_admission/decide.sql
-- As in 0002/up.sql.

-- >>> sql/60_admission/record.sql
-- As in 0002/up.sql.

-- >>> sql/65_plans/copy.sql
-- As in 0002/up.sql.

-- >>> sql/65_plans/define.sql
-- As in 0002/up.sql.

-- >>> sql/65_plans/views.sql
-- As in 0002/up.sql.

-- >>> sql/70_quarantine/history.sql
-- As in 0002/up.sql.

-- >>> sql/70_quarantine/incidents.sql
-- As in 0002/up.sql.

-- >>> sql/70_quarantine/refusals.sql
-- As in 0002/up.sql.

-- >>> sql/70_quarantine/tally.sql
-- As in 0002/up.sql.

-- >>> sql/70_quarantine/throttles.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/all_tenants.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/delivery.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/events.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/messages.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/view.sql
-- As in 0002/up.sql.

-- >>> sql/75_alerts/webhooks.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/budgets.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/endings.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/events.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/get_run.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/metrics.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/periods.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/refusals.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/runs.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/spend.sql
-- As in 0002/up.sql.

-- >>> sql/80_reports/statement.sql
-- As in 0002/up.sql.

-- >>> sql/85_shard/confine_role.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/carry_forward.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/forget_user.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/maintain.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/prune.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/reconcile.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/reconcile_counters.sql
-- As in 0002/up.sql.

-- >>> sql/90_upkeep/sweep.sql
-- As in 0002/up.sql.

-- >>> sql/99_lockdown/lockdown.sql
-- As in 0002/up.sql.

-- >>> restore grants
-- Whoever ran this, everything is the schema's owner's, as whom its functions run.
DO $$
DECLARE
    v_owner regrole := (SELECT n.nspowner FROM pg_catalog.pg_namespace AS n WHERE n.nspname = 'perimeter');
    v_schemas oid[] := ARRAY['perimeter'::regnamespace, 'perimeter_private'::regnamespace];
    v_object text;
BEGIN
    FOR v_object IN
        SELECT 'ROUTINE ' || p.oid::regprocedure FROM pg_catalog.pg_proc AS p
        WHERE p.pronamespace = ANY (v_schemas) AND p.proowner <> v_owner
        UNION ALL
        SELECT 'TYPE ' || t.oid::regtype FROM pg_catalog.pg_type AS t
        WHERE t.typnamespace = ANY (v_schemas) AND t.typowner <> v_owner AND t.typtype IN ('d', 'e')
        UNION ALL (
            SELECT CASE c.relkind WHEN 'c' THEN 'TYPE ' ELSE 'TABLE ' END || c.oid::regclass
            FROM pg_catalog.pg_class AS c
            WHERE c.relnamespace = ANY (v_schemas) AND c.relowner <> v_owner AND c.relkind NOT IN ('i', 'I')
            ORDER BY c.relkind = 'S'
        )
    LOOP
        EXECUTE format('ALTER %s OWNER TO %s', v_object, v_owner);
    END LOOP;
END;
$$;

-- Leave exactly this revision's grants and the host's own, whatever default privileges have added.
CREATE VIEW perimeter_private.migrating_grants AS
-- Every right that someone other than the owner has in the two schemas.
WITH schemas AS (
    SELECT n.oid, n.nspname, n.nspowner, n.nspacl
    FROM pg_catalog.pg_namespace AS n
    WHERE n.nspname IN ('perimeter', 'perimeter_private')
),

-- A function's `name` has no arguments, so that a grant follows it to a new signature.
objects (kind, namespace, name, target, columns, owner, acl) AS (
    SELECT 'n', 0::oid, 'SCHEMA ' || s.nspname, 'SCHEMA ' || s.nspname, '', s.nspowner, s.nspacl
    FROM schemas AS s
    UNION ALL
    SELECT
        'f', s.oid, format('FUNCTION %s.%I', s.nspname, p.proname), 'FUNCTION ' || p.oid::regprocedure, '',
        p.proowner, coalesce(p.proacl, acldefault('f', p.proowner))
    FROM schemas AS s INNER JOIN pg_catalog.pg_proc AS p ON s.oid = p.pronamespace
    UNION ALL
    SELECT
        CASE c.relkind WHEN 'S' THEN 'S' ELSE 'r' END, s.oid, format('%s.%I', s.nspname, c.relname),
        c.oid::regclass::text, '', c.relowner, c.relacl
    FROM schemas AS s INNER JOIN pg_catalog.pg_class AS c ON s.oid = c.relnamespace
    UNION ALL
    SELECT
        'column', s.oid, format('%s.%I', s.nspname, c.relname), c.oid::regclass::text,
        format(' (%I)', a.attname), c.relowner, a.attacl
    FROM schemas AS s
    INNER JOIN pg_catalog.pg_class AS c ON s.oid = c.relnamespace
    INNER JOIN pg_catalog.pg_attribute AS a ON c.oid = a.attrelid AND a.attacl IS NOT null AND NOT a.attisdropped
)

SELECT DISTINCT
    format('%s%s ON %s TO %s', g.privilege_type, o.columns, o.name, grantee.name) AS what,
    format('%s%s ON %s FROM %s', g.privilege_type, o.columns, o.target, grantee.name) AS revocation,
    g.is_grantable AS grantable,
    g.grantee = 0 AS to_public,
    EXISTS (
        SELECT FROM pg_catalog.pg_default_acl AS d, aclexplode(d.defaclacl) AS e
        WHERE d.defaclrole = o.owner AND d.defaclnamespace IN (0, o.namespace) AND d.defaclobjtype::text = o.kind
            AND (e.grantee, e.privilege_type) = (g.grantee, g.privilege_type)
    ) AS by_default,
    g.privilege_type = 'SELECT' OR (g.privilege_type, o.kind) = ('USAGE', 'n')
        OR starts_with(o.name, 'FUNCTION perimeter.') AS harmless
FROM objects AS o, aclexplode(o.acl) AS g,
    LATERAL (SELECT CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END) AS grantee (name)
WHERE g.grantee <> o.owner;

DO $$
DECLARE
    v_ours text[] := ARRAY[
    'EXECUTE ON FUNCTION perimeter.abuse_queue TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.add_webhook TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.add_webhook_for_all TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.adjust TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.admit TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.admit_many TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.agent_history TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.agent_incidents TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.amend TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.assign_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.authenticate TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.balance TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.balance TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.bind_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.change_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.claim TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.claim_alert TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.confine_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.confirm_threat_act TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.create_key TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.create_tenant TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.delete_tenant TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.drop_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.drop_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.due_webhooks TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.fail_threat_act TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.find_events TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.find_runs TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.finish TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.finish_alert TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.finish_many TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.forget_user TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.fullest_budgets TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_limits TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_limits TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.get_run TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.get_run TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.grant_credit TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.heartbeat TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.latest_event TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.live_throttles TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.live_throttles TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.maintain TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.metrics TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.plan_changes TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.poll_endings TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.poll_endings TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.prune TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.read_chain TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.reconcile TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.refusals_by_reason TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.remove_webhook TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.remove_webhook_for_all TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.report_period TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.reset_circuit TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.resume TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.revoke_credit TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.revoke_key TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.roll_out_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.run_endings TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.run_endings TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.run_family TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.seal_refusals TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.seal_release TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.seal_throttle TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.set_budget TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.set_consent TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.set_consent TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter.set_limits TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.set_plan TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.spend_by TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.spend_over_time TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.spend_ranking TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.statement TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.subject_budgets TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.suspend TO perimeter_admin',
    'EXECUTE ON FUNCTION perimeter.top_spenders TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter.unbind_role TO perimeter_operator',
    'EXECUTE ON FUNCTION perimeter.verify_chain TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.active_subjects TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.active_subjects TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.anchored_start TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.anchored_start TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.balance TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.balance TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.clock TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.clock TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.first_moment TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.first_moment TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.in_unit TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.in_unit TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.live_credits TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.live_credits TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.period_end TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.period_end TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.period_start TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.period_start TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.planned_to_see_all TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.planned_to_see_all TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.sees_all TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.sees_all TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.share TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.share TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.visible_tenant TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.visible_tenant TO perimeter_service',
    'EXECUTE ON FUNCTION perimeter_private.window_end TO perimeter_auditor',
    'EXECUTE ON FUNCTION perimeter_private.window_start TO perimeter_auditor',
    'SELECT (admitted) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (admitted) ON perimeter_private.runs TO perimeter_service',
    'SELECT (agent_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (agent_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (agent_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (ancestors) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (ancestors) ON perimeter_private.runs TO perimeter_service',
    'SELECT (any_user) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (cost) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (cost) ON perimeter_private.runs TO perimeter_service',
    'SELECT (cost_so_far) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (cost_so_far) ON perimeter_private.runs TO perimeter_service',
    'SELECT (created_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (created_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (created_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (created_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (created_by) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (delivered_seq) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (detail) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (detail) ON perimeter_private.runs TO perimeter_service',
    'SELECT (disabled) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (drawn) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (drawn) ON perimeter_private.runs TO perimeter_service',
    'SELECT (ended_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (ended_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (error) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (error) ON perimeter_private.runs TO perimeter_service',
    'SELECT (events) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (failing_since) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (failures) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (format) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (held) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (held) ON perimeter_private.runs TO perimeter_service',
    'SELECT (held) ON perimeter_private.states TO perimeter_service',
    'SELECT (held_tokens) ON perimeter_private.states TO perimeter_service',
    'SELECT (idempotency_key) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (idempotency_key) ON perimeter_private.runs TO perimeter_service',
    'SELECT (key_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (key_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (key_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (label) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (last_delivered_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (last_error) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (lease_until) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (lease_until) ON perimeter_private.runs TO perimeter_service',
    'SELECT (max_tokens) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (max_tokens) ON perimeter_private.runs TO perimeter_service',
    'SELECT (name) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (next_attempt_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (open_runs) ON perimeter_private.states TO perimeter_service',
    'SELECT (origin) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (provisional) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (provisional) ON perimeter_private.runs TO perimeter_service',
    'SELECT (reason) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (reason) ON perimeter_private.runs TO perimeter_service',
    'SELECT (revoked_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (role) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (root_run_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (root_run_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (run_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (run_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (seq) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (seq) ON perimeter_private.runs TO perimeter_service',
    'SELECT (started_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (started_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (status) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (status) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tags) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (tags) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tags) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (tenant_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tenant_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.states TO perimeter_service',
    'SELECT (tenant_id) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (tokens) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (tokens) ON perimeter_private.runs TO perimeter_service',
    'SELECT (updated_at) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (updated_at) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (updated_at) ON perimeter_private.runs TO perimeter_service',
    'SELECT (updated_at) ON perimeter_private.webhooks TO perimeter_auditor',
    'SELECT (usage) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (usage) ON perimeter_private.runs TO perimeter_service',
    'SELECT (user_id) ON perimeter_private.keys TO perimeter_auditor',
    'SELECT (user_id) ON perimeter_private.runs TO perimeter_auditor',
    'SELECT (user_id) ON perimeter_private.runs TO perimeter_service',
    'SELECT ON perimeter.audit TO perimeter_auditor',
    'SELECT ON perimeter.bindings TO perimeter_auditor',
    'SELECT ON perimeter.budgets TO perimeter_auditor',
    'SELECT ON perimeter.budgets TO perimeter_service',
    'SELECT ON perimeter.circuits TO perimeter_auditor',
    'SELECT ON perimeter.consents TO perimeter_auditor',
    'SELECT ON perimeter.credits TO perimeter_auditor',
    'SELECT ON perimeter.credits TO perimeter_service',
    'SELECT ON perimeter.keys TO perimeter_auditor',
    'SELECT ON perimeter.ledger TO perimeter_auditor',
    'SELECT ON perimeter.plans TO perimeter_auditor',
    'SELECT ON perimeter.run_costs TO perimeter_auditor',
    'SELECT ON perimeter.run_costs TO perimeter_service',
    'SELECT ON perimeter.runs TO perimeter_auditor',
    'SELECT ON perimeter.runs TO perimeter_service',
    'SELECT ON perimeter.shadow_refusals TO perimeter_auditor',
    'SELECT ON perimeter.spend_by_day TO perimeter_auditor',
    'SELECT ON perimeter.suspensions TO perimeter_auditor',
    'SELECT ON perimeter.tenant_plans TO perimeter_auditor',
    'SELECT ON perimeter.tenants TO perimeter_auditor',
    'SELECT ON perimeter.webhooks TO perimeter_auditor',
    'SELECT ON perimeter_private.audit TO perimeter_auditor',
    'SELECT ON perimeter_private.bindings TO perimeter_auditor',
    'SELECT ON perimeter_private.budget_spend TO perimeter_auditor',
    'SELECT ON perimeter_private.budget_spend TO perimeter_service',
    'SELECT ON perimeter_private.budgets TO perimeter_auditor',
    'SELECT ON perimeter_private.budgets TO perimeter_service',
    'SELECT ON perimeter_private.consents TO perimeter_auditor',
    'SELECT ON perimeter_private.credits TO perimeter_auditor',
    'SELECT ON perimeter_private.credits TO perimeter_service',
    'SELECT ON perimeter_private.holds TO perimeter_auditor',
    'SELECT ON perimeter_private.holds TO perimeter_service',
    'SELECT ON perimeter_private.ledger TO perimeter_auditor',
    'SELECT ON perimeter_private.plans TO perimeter_auditor',
    'SELECT ON perimeter_private.states TO perimeter_auditor',
    'SELECT ON perimeter_private.suspensions TO perimeter_auditor',
    'SELECT ON perimeter_private.tenant_plans TO perimeter_auditor',
    'SELECT ON perimeter_private.tenants TO perimeter_auditor',
    'SELECT ON perimeter_private.waiting_alerts TO perimeter_auditor',
    'USAGE ON SCHEMA perimeter TO perimeter_auditor',
    'USAGE ON SCHEMA perimeter TO perimeter_service'
    ]::text[];
    v_hosts text[] := current_setting('perimeter.hosts_grants');
    v_grant text;
BEGIN
    FOR v_grant IN
        SELECT g.revocation FROM perimeter_private.migrating_grants AS g WHERE g.what <> ALL (v_ours) OR g.grantable
    LOOP
        EXECUTE format('REVOKE %s CASCADE', v_grant);
    END LOOP;
    FOR v_grant IN
        -- A role is missing if the owner may not make it.
        SELECT o.what FROM unnest(v_ours) AS o (what) WHERE to_regrole(split_part(o.what, ' TO ', -1)) IS NOT NULL
        EXCEPT SELECT g.what FROM perimeter_private.migrating_grants AS g ORDER BY 1
    LOOP
        EXECUTE 'GRANT ' || v_grant;
    END LOOP;
    FOREACH v_grant IN ARRAY v_hosts LOOP
        BEGIN
            EXECUTE 'GRANT ' || v_grant;
        EXCEPTION WHEN undefined_function OR ambiguous_function OR undefined_table OR undefined_column THEN
            RAISE WARNING 'GRANT % was not kept: %', v_grant, SQLERRM;
        END;
    END LOOP;
END;
$$;

DROP VIEW perimeter_private.migrating_grants;
