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
DROP POLICY IF EXISTS in_reach ON perimeter_private.bindings;
DROP POLICY IF EXISTS in_reach ON perimeter_private.buckets;
DROP POLICY IF EXISTS in_reach ON perimeter_private.budget_spend;
DROP POLICY IF EXISTS in_reach ON perimeter_private.budgets;
DROP POLICY IF EXISTS in_reach ON perimeter_private.carried_spend;
DROP POLICY IF EXISTS in_reach ON perimeter_private.consents;
DROP POLICY IF EXISTS in_reach ON perimeter_private.credits;
DROP POLICY IF EXISTS in_reach ON perimeter_private.draws;
DROP POLICY IF EXISTS in_reach ON perimeter_private.dropped_counters;
DROP POLICY IF EXISTS in_reach ON perimeter_private.holds;
DROP POLICY IF EXISTS in_reach ON perimeter_private.keys;
DROP POLICY IF EXISTS in_reach ON perimeter_private.ledger;
DROP POLICY IF EXISTS in_reach ON perimeter_private.runs;
DROP POLICY IF EXISTS in_reach ON perimeter_private.spend_sums;
DROP POLICY IF EXISTS in_reach ON perimeter_private.states;
DROP POLICY IF EXISTS in_reach ON perimeter_private.suspensions;
DROP POLICY IF EXISTS in_reach ON perimeter_private.tenant_plans;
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
DROP TRIGGER IF EXISTS refuse_change ON perimeter.run_costs;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.runs;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.shadow_refusals;
DROP TRIGGER IF EXISTS refuse_change ON perimeter.spend_by_day;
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
DROP TRIGGER IF EXISTS touch ON perimeter_private.suspensions;
DROP TRIGGER IF EXISTS touch ON perimeter_private.tenant_plans;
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
    NULL::jsonb AS tags;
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
    NULL::integer AS refusals_per_second;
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
    NULL::boolean AS disabled;
CREATE OR REPLACE FUNCTION perimeter.schema_version() RETURNS integer LANGUAGE plpgsql AS 'BEGIN END';
DROP FUNCTION IF EXISTS
    perimeter.admit(text,text,text,bigint,numeric,text,jsonb,uuid,bigint,jsonb,uuid,bigint),
    perimeter.authenticate(bytea),
    perimeter.create_key(text,text,text,text,boolean,text,jsonb),
    perimeter.find_runs(text,text,text,jsonb,text,text,uuid,integer,integer),
    perimeter.finish(text,uuid,text,numeric,text,jsonb,boolean,numeric),
    perimeter.get_run(text,uuid,uuid),
    perimeter.metrics(),
    perimeter.resume(text,text,text,boolean),
    perimeter.statement(text,date,text),
    perimeter_private.abandon_run(text,uuid,timestamp with time zone),
    perimeter_private.act_failed(perimeter_private.audit),
    perimeter_private.active_subjects(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.acts_as_operator(boolean),
    perimeter_private.add_holds(perimeter_private.states,perimeter_private.portion[]),
    perimeter_private.add_to_sums(text,perimeter_private.ledger[]),
    perimeter_private.agent_events(text,text),
    perimeter_private.alert_backoff(integer,integer),
    perimeter_private.alert_body(perimeter_private.audit,text),
    perimeter_private.alert_sentence(text,jsonb),
    perimeter_private.alert_types(),
    perimeter_private.allow_rewriting(text,boolean),
    perimeter_private.anchor(text),
    perimeter_private.anchored_start(text,text,timestamp with time zone,timestamp with time zone,integer),
    perimeter_private.argument_names(regproc),
    perimeter_private.as_child(perimeter_private.launch,perimeter_private.states),
    perimeter_private.as_key(perimeter_private.launch,perimeter_private.keys),
    perimeter_private.bad_argument(text,text),
    perimeter_private.bad_element(text,jsonb,text[],anyelement,text),
    perimeter_private.bad_id(text,text),
    perimeter_private.balance(perimeter_private.budgets,text,perimeter_private.share,timestamp with time zone),
    perimeter_private.balance_json(perimeter_private.budgets,text,numeric,numeric,timestamp with time zone),
    perimeter_private.bindable_role(name),
    perimeter_private.body_start(text,bigint,text,text),
    perimeter_private.book_change(perimeter_private.runs),
    perimeter_private.book_endings(perimeter_private.runs[]),
    perimeter_private.booking_fields(perimeter_private.runs),
    perimeter_private.budget_counted_by(text,text),
    perimeter_private.budget_refusal(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch,perimeter_private.portion[],timestamp with time zone),
    perimeter_private.budget_setter(boolean),
    perimeter_private.budget_summary(jsonb),
    perimeter_private.budgets_of(text,text,text),
    perimeter_private.caller(),
    perimeter_private.cancel_queued(text,uuid[],timestamp with time zone),
    perimeter_private.carried_counted(perimeter_private.budgets),
    perimeter_private.carried_horizon(timestamp with time zone),
    perimeter_private.carried_time(timestamp with time zone,timestamp with time zone),
    perimeter_private.carry_forward(perimeter_private.states,perimeter_private.ledger[],integer,timestamp with time zone),
    perimeter_private.catch_up(perimeter_private.states,timestamp with time zone,integer),
    perimeter_private.caught_up(perimeter_private.states,timestamp with time zone),
    perimeter_private.ceiling_reached(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.change_event(perimeter_private.runs,numeric),
    perimeter_private.change_limits(perimeter_private.tenants,jsonb),
    perimeter_private.check_batch(text,jsonb),
    perimeter_private.check_change(perimeter_private.runs,perimeter_private.runs),
    perimeter_private.check_choice(text,text,text[]),
    perimeter_private.check_fields(text,jsonb,text[],anyelement),
    perimeter_private.check_future(text,timestamp with time zone,timestamp with time zone),
    perimeter_private.check_given(text,anyelement),
    perimeter_private.check_operator(),
    perimeter_private.check_range(text,bigint,bigint,bigint),
    perimeter_private.check_reach(text),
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
    perimeter_private.checked_money(text,numeric),
    perimeter_private.checked_origin(text),
    perimeter_private.checked_plan(text,jsonb,jsonb),
    perimeter_private.checked_refusals(jsonb),
    perimeter_private.checked_size(text,bigint),
    perimeter_private.checked_tags(jsonb),
    perimeter_private.checked_time_zone(text),
    perimeter_private.checked_usage(jsonb),
    perimeter_private.circuit_detail(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.circuit_opened(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.circuit_refusal(perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.claim_fairly(integer),
    perimeter_private.claim_from(text,integer),
    perimeter_private.claimed_run(perimeter_private.runs),
    perimeter_private.clear_backlog(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch[],timestamp with time zone),
    perimeter_private.clock(),
    perimeter_private.closing_time(perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.complete_ending(),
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
    perimeter_private.count_spend(perimeter_private.states,perimeter_private.ledger[],perimeter_private.share[],timestamp with time zone),
    perimeter_private.counters_due(text),
    perimeter_private.counts_spend(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.credit_json(perimeter_private.credits),
    perimeter_private.credited_subject(perimeter_private.budgets,text),
    perimeter_private.decide(perimeter_private.states,perimeter_private.launch[],timestamp with time zone),
    perimeter_private.decision(uuid,numeric,jsonb,boolean,text,integer),
    perimeter_private.decision_event(perimeter_private.runs),
    perimeter_private.delete_budget(text,text,text),
    perimeter_private.delete_webhook(text,text),
    perimeter_private.draw(text,uuid,bigint,timestamp with time zone,text,text,integer,uuid,numeric),
    perimeter_private.draw_credits(perimeter_private.states,perimeter_private.ledger[],perimeter_private.share[],timestamp with time zone),
    perimeter_private.draw_on(text,uuid[],numeric),
    perimeter_private.draws_for(perimeter_private.budgets,text,perimeter_private.ledger[],numeric,timestamp with time zone),
    perimeter_private.drop_counters(perimeter_private.budgets),
    perimeter_private.drop_waiting_alerts(text),
    perimeter_private.earlier_decision(text,perimeter_private.launch),
    perimeter_private.endings_from(jsonb),
    perimeter_private.entries_counted(perimeter_private.budgets,timestamp with time zone,bigint,bigint,uuid[]),
    perimeter_private.entries_for_change(perimeter_private.runs,bigint),
    perimeter_private.entry_for(perimeter_private.runs,bigint,numeric,bigint),
    perimeter_private.erase_tenant(),
    perimeter_private.event(text,text,text),
    perimeter_private.event_concerns(text,text,text,text),
    perimeter_private.extra_fields(perimeter_private.runs),
    perimeter_private.fingerprint(perimeter_private.launch,text),
    perimeter_private.finish_run(text,perimeter_private.ending,timestamp with time zone),
    perimeter_private.first_moment(timestamp without time zone,text),
    perimeter_private.first_owed(text,bigint),
    perimeter_private.first_refusal(perimeter_private.launch,boolean,perimeter_private.batch,perimeter_private.portion[],perimeter_private.states,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.first_sweep(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.folded(text),
    perimeter_private.for_whom(jsonb),
    perimeter_private.genesis(),
    perimeter_private.has_consent(text,text),
    perimeter_private.held_by(perimeter_private.runs,integer),
    perimeter_private.hold_of(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.holds_from_runs(text,text[]),
    perimeter_private.holds_in(perimeter_private.states),
    perimeter_private.how_to_raise(text),
    perimeter_private.identity_refusal(perimeter_private.launch,perimeter_private.keys),
    perimeter_private.in_unit(text,numeric,numeric,numeric),
    perimeter_private.incident_events(text,text),
    perimeter_private.is_bound(name),
    perimeter_private.is_copy(text),
    perimeter_private.is_final(text),
    perimeter_private.is_finance(regrole),
    perimeter_private.is_flooded(perimeter_private.states,perimeter_private.tenants),
    perimeter_private.is_forgotten(text),
    perimeter_private.is_operator(regrole),
    perimeter_private.is_stopped(perimeter_private.runs,perimeter_private.states),
    perimeter_private.is_tag_name(text),
    perimeter_private.is_too_large(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.is_wanted(text[],text,text),
    perimeter_private.keep_sums(perimeter_private.states,perimeter_private.ledger[]),
    perimeter_private.key_data(perimeter_private.keys),
    perimeter_private.lacks_consent(perimeter_private.tenants,text),
    perimeter_private.last_run_id(timestamp with time zone),
    perimeter_private.launches_from(jsonb),
    perimeter_private.launching_key(text,uuid),
    perimeter_private.lease_end(perimeter_private.tenants,timestamp with time zone),
    perimeter_private.left_of(numeric,numeric,numeric),
    perimeter_private.limits_json(perimeter_private.tenants),
    perimeter_private.limits_of(perimeter_private.states),
    perimeter_private.link(bytea,text),
    perimeter_private.live_credits(perimeter_private.budgets,text,timestamp with time zone),
    perimeter_private.lock_tenant(text),
    perimeter_private.locked_state(text),
    perimeter_private.may_not_fit(perimeter_private.launch,numeric,perimeter_private.batch),
    perimeter_private.meet_budgets(perimeter_private.states,perimeter_private.launch[]),
    perimeter_private.merged_tags(jsonb,jsonb),
    perimeter_private.money_text(numeric),
    perimeter_private.names_user(perimeter_private.runs,text),
    perimeter_private.needs_money(perimeter_private.launch,text),
    perimeter_private.new_batch(perimeter_private.states,perimeter_private.tenants,perimeter_private.launch[],timestamp with time zone),
    perimeter_private.new_run(perimeter_private.launch,perimeter_private.refusal,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.new_run_id(timestamp with time zone),
    perimeter_private.new_window(perimeter_private.states,integer,timestamp with time zone),
    perimeter_private.next_alert(perimeter_private.webhooks,text,bigint),
    perimeter_private.note_dropped_budget(perimeter_private.budgets),
    perimeter_private.note_own_limits(text,jsonb),
    perimeter_private.note_refusal(perimeter_private.budgets,text,numeric,timestamp with time zone),
    perimeter_private.open_runs_refusal(numeric,perimeter_private.tenants),
    perimeter_private.outgrows_parent(perimeter_private.launch),
    perimeter_private.own_hold(numeric,numeric),
    perimeter_private.owns(perimeter_private.keys,perimeter_private.runs),
    perimeter_private.parent_ended_refusal(perimeter_private.launch),
    perimeter_private.parent_refusal(perimeter_private.launch),
    perimeter_private.pass_thresholds(perimeter_private.states,perimeter_private.share[],timestamp with time zone),
    perimeter_private.pending_act(text,bigint),
    perimeter_private.period_end(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.period_start(perimeter_private.budgets,timestamp with time zone),
    perimeter_private.planned_to_see_all(),
    perimeter_private.portion(text,text,jsonb,numeric,numeric,numeric),
    perimeter_private.post_entries(perimeter_private.states,perimeter_private.ledger[],perimeter_private.portion[],perimeter_private.event[]),
    perimeter_private.prunable_events(text,timestamp with time zone,integer),
    perimeter_private.prune_counters(perimeter_private.states,timestamp with time zone,integer,timestamp with time zone),
    perimeter_private.prune_runs(perimeter_private.states,timestamp with time zone,integer,timestamp with time zone),
    perimeter_private.put_budget(text,text,jsonb,text,boolean),
    perimeter_private.put_limits(text,jsonb),
    perimeter_private.queue_alerts(perimeter_private.audit),
    perimeter_private.queue_head(perimeter_private.states,integer,timestamp with time zone),
    perimeter_private.rate_refusal(perimeter_private.tenants,text,timestamp with time zone),
    perimeter_private.reach(boolean),
    perimeter_private.reached_webhook(text,text),
    perimeter_private.reaches(perimeter_private.reach,text),
    perimeter_private.read_budget(text,text,text,boolean),
    perimeter_private.read_plan(text),
    perimeter_private.read_run(text,uuid),
    perimeter_private.read_state(text),
    perimeter_private.read_tenant(text),
    perimeter_private.recent_refusals(text,timestamp with time zone),
    perimeter_private.reconcile_budgets(perimeter_private.states,timestamp with time zone),
    perimeter_private.reconcile_chain(perimeter_private.states,bigint,bigint),
    perimeter_private.reconcile_credits(perimeter_private.states),
    perimeter_private.reconcile_holds(perimeter_private.states),
    perimeter_private.reconcile_ledger(perimeter_private.states),
    perimeter_private.reconcile_sums(perimeter_private.states),
    perimeter_private.record_decisions(perimeter_private.states,perimeter_private.tenants,perimeter_private.runs[],perimeter_private.portion[],perimeter_private.event[],timestamp with time zone),
    perimeter_private.record_draws(perimeter_private.draws[]),
    perimeter_private.record_spend(),
    perimeter_private.refilled(perimeter_private.buckets,perimeter_private.tenants,timestamp with time zone),
    perimeter_private.refit_state(perimeter_private.states,perimeter_private.budgets,perimeter_private.budgets,timestamp with time zone),
    perimeter_private.refund_credits(perimeter_private.ledger),
    perimeter_private.refund_part(numeric,numeric,numeric),
    perimeter_private.refusal(text,text,jsonb,numeric),
    perimeter_private.refusal_fields(perimeter_private.runs),
    perimeter_private.refuse_change(),
    perimeter_private.refused(perimeter_private.runs,perimeter_private.refusal,perimeter_private.states,perimeter_private.tenants),
    perimeter_private.rename_in_counters(text,text,text,timestamp with time zone),
    perimeter_private.rename_in_runs(text,uuid[],text,text),
    perimeter_private.repay_parents(perimeter_private.runs[]),
    perimeter_private.report_range(text,integer,timestamp with time zone,timestamp with time zone),
    perimeter_private.report_step(interval),
    perimeter_private.rewritten_after(text,bigint),
    perimeter_private.room_to_remember(perimeter_private.states,numeric,timestamp with time zone),
    perimeter_private.run_cap_refusal(numeric,perimeter_private.tenants),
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
    perimeter_private.seconds_between(timestamp with time zone,timestamp with time zone),
    perimeter_private.sees_all(),
    perimeter_private.share(text,text,numeric,numeric,numeric),
    perimeter_private.shares_of(perimeter_private.portion[],text[]),
    perimeter_private.size_ceiling(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.size_of(perimeter_private.launch),
    perimeter_private.size_refusal(perimeter_private.launch,perimeter_private.tenants),
    perimeter_private.spend_pieces(text,text,timestamp with time zone,timestamp with time zone,text),
    perimeter_private.spend_text(numeric,numeric,numeric),
    perimeter_private.spent_in(perimeter_private.ledger),
    perimeter_private.start_afresh(perimeter_private.states,perimeter_private.share[],timestamp with time zone),
    perimeter_private.store_webhook(text,text,text,text[],text,text,bigint),
    perimeter_private.subject_of(text,anyelement),
    perimeter_private.subjects(anyelement,text[]),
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
    perimeter_private.tag_scopes(text),
    perimeter_private.tags_differ(jsonb,jsonb),
    perimeter_private.take_tokens(perimeter_private.tenants,perimeter_private.launch[],timestamp with time zone),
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
    perimeter_private.user_of(perimeter_private.keys,perimeter_private.launch),
    perimeter_private.visible_tenant(),
    perimeter_private.was_suspended(perimeter_private.runs),
    perimeter_private.webhook_owed(text,bigint,timestamp with time zone),
    perimeter_private.whole_budget(jsonb),
    perimeter_private.whole_limits(jsonb),
    perimeter_private.whole_seconds(numeric),
    perimeter_private.window_end(integer,timestamp with time zone),
    perimeter_private.window_start(integer,timestamp with time zone),
    perimeter_private.with_refusal(perimeter_private.runs,boolean,perimeter_private.refusal,perimeter_private.tenants),
    perimeter_private.with_terms(perimeter_private.budgets,jsonb);
DROP TYPE IF EXISTS
    perimeter_private.portion,
    perimeter_private.share,
    perimeter_private.reach,
    perimeter_private.event,
    perimeter_private.refusal,
    perimeter_private.launch,
    perimeter_private.batch,
    perimeter_private.ending,
    perimeter_private.gate_refusal;

-- >>> sql/00_schema/roles.sql
-- Roles belong to the cluster, so another database may have made them, or be making them now.
-- From PostgreSQL 16 only a role's creator may grant it: hence nothing is done that is already so.
DO $$
DECLARE
    v_role text;
    v_member text;
BEGIN
    FOREACH v_role IN ARRAY ARRAY[
        'perimeter_service', 'perimeter_auditor', 'perimeter_admin', 'perimeter_operator',
        'perimeter_all_tenants'
    ] LOOP
        CONTINUE WHEN to_regrole(v_role) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', v_role);
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            NULL;
        END;
    END LOOP;

    FOR v_role, v_member IN VALUES
        ('perimeter_auditor', 'perimeter_admin'),
        ('perimeter_admin', 'perimeter_operator'),
        ('perimeter_service', 'perimeter_operator')
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM pg_catalog.pg_auth_members AS m
            WHERE m.roleid = v_role::regrole AND m.member = v_member::regrole
        );
        BEGIN
            EXECUTE format('GRANT %I TO %I', v_role, v_member);
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END;
$$;

-- An owner that may not make these can still migrate, and doctor says what is left to do.
DO $$
DECLARE
    v_role text;
    v_groups text;
BEGIN
    FOR v_role, v_groups IN VALUES ('perimeter_finance', 'IN ROLE perimeter_auditor'), ('perimeter_credit', '') LOOP
        CONTINUE WHEN to_regrole(v_role) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN %s', v_role, v_groups);
        EXCEPTION WHEN duplicate_object OR unique_violation OR insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END;
$$;

-- Nobody gets USAGE on perimeter_private: views reach its tables without it, and queries cannot.
GRANT USAGE ON SCHEMA perimeter TO perimeter_service, perimeter_auditor;

-- >>> sql/00_schema/version.sql
CREATE OR REPLACE FUNCTION perimeter.schema_version()
RETURNS integer LANGUAGE sql STABLE
RETURN 3;

COMMENT ON FUNCTION perimeter.schema_version IS
'The level of this API. It rises when something is added; a client needs at least its own.';
GRANT EXECUTE ON FUNCTION perimeter.schema_version TO perimeter_service, perimeter_auditor;

-- >>> sql/05_values/types.sql
-- Some money, tokens and runs of one launch: what it holds, gives back or has spent.
CREATE TYPE perimeter_private.portion AS (
    user_id text, agent_id text, tags jsonb, cost numeric, tokens numeric, runs numeric
);

CREATE OR REPLACE FUNCTION perimeter_private.portion(
    user_id text, agent_id text, tags jsonb, cost numeric, tokens numeric, runs numeric
)
RETURNS perimeter_private.portion LANGUAGE sql IMMUTABLE
RETURN (user_id, agent_id, tags, cost, tokens, runs)::perimeter_private.portion;

-- The portions of one subject, added up.
CREATE TYPE perimeter_private.subtotal AS (scope text, subject text, cost numeric, tokens numeric, runs numeric);

CREATE OR REPLACE FUNCTION perimeter_private.subtotal(
    scope text, subject text, cost numeric, tokens numeric, runs numeric
)
RETURNS perimeter_private.subtotal LANGUAGE sql IMMUTABLE
RETURN (scope, subject, cost, tokens, runs)::perimeter_private.subtotal;

CREATE OR REPLACE FUNCTION perimeter_private.in_unit(unit text, cost numeric, tokens numeric, runs numeric)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE unit WHEN 'cost' THEN cost WHEN 'tokens' THEN tokens ELSE runs END;

GRANT EXECUTE ON FUNCTION perimeter_private.in_unit TO perimeter_service, perimeter_auditor;

-- >>> sql/05_values/arguments.sql
-- Argument checks. Each checked_* function returns its value or raises. They are single expressions,
-- which the planner inlines, so a good argument costs no call.

-- Returns text only so that it can stand in an expression.
CREATE OR REPLACE FUNCTION perimeter_private.bad_argument(argument text, problem text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% %', argument, problem USING ERRCODE = 'invalid_parameter_value', COLUMN = argument;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.is_id(given text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN given <> '' AND octet_length(given) <= 255 AND given !~ '[[:cntrl:]]';

CREATE OR REPLACE FUNCTION perimeter_private.bad_id(argument text, given text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN perimeter_private.bad_argument(argument, CASE
        WHEN given IS NULL THEN 'must not be null'
        WHEN given = '' THEN 'must not be empty'
        WHEN octet_length(given) > 255 THEN format('is too long: %s bytes (limit 255)', octet_length(given))
        ELSE 'must not contain control characters'
    END);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.checked_id(argument text, given text)
RETURNS text LANGUAGE sql
RETURN CASE WHEN perimeter_private.is_id(given) THEN given ELSE perimeter_private.bad_id(argument, given) END;

CREATE OR REPLACE FUNCTION perimeter_private.checked_id_or_null(argument text, given text)
RETURNS text LANGUAGE sql
RETURN CASE WHEN given IS NOT NULL THEN perimeter_private.checked_id(argument, given) END;

-- NULL passes. NaN sorts above every number, so the upper bound refuses it too.
CREATE OR REPLACE FUNCTION perimeter_private.checked_money(argument text, given numeric)
RETURNS numeric LANGUAGE sql
RETURN CASE
    WHEN given < 0 OR given >= 1e18
        THEN perimeter_private.bad_argument(argument, 'must be finite, not negative, and below 10^18')::numeric
    WHEN scale(given) > 9 THEN ceil(given * 1e9) * 1e-9
    ELSE given
END;

CREATE OR REPLACE FUNCTION perimeter_private.checked_size(argument text, given bigint)
RETURNS bigint LANGUAGE sql
RETURN CASE
    WHEN given < 0 THEN perimeter_private.bad_argument(argument, 'must not be negative')::bigint
    ELSE given
END;

-- A number of tokens. NULL passes.
CREATE OR REPLACE FUNCTION perimeter_private.checked_count(argument text, given numeric)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF given < 0 OR given >= 1e15 OR given <> floor(given) THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be a whole number, not negative, and below 10^15');
    END IF;
    RETURN given;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.check_given(argument text, given anyelement)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given IS NULL THEN
        PERFORM perimeter_private.bad_argument(argument, 'must not be null');
    END IF;
END;
$$;

-- An amount that must be given, in the unit `cost`, `tokens` or `runs`.
CREATE OR REPLACE FUNCTION perimeter_private.checked_amount(argument text, given numeric, unit text)
RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.check_given(argument, given);
    IF unit = 'cost' THEN
        RETURN perimeter_private.checked_money(argument, given);
    END IF;
    RETURN perimeter_private.checked_count(argument, given);
END;
$$;

-- One of our own words as a person may type it, such as " Month".
CREATE OR REPLACE FUNCTION perimeter_private.keyword(given text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN lower(btrim(given, e' \t\r\n') COLLATE "C");

CREATE OR REPLACE FUNCTION perimeter_private.check_choice(argument text, given text, choices text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given IS NULL OR given <> ALL (choices) THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be one of ' || array_to_string(choices, ', '));
    END IF;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.check_range(argument text, given bigint, low bigint, high bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given IS NULL OR given NOT BETWEEN low AND high THEN
        PERFORM perimeter_private.bad_argument(argument, format('must be from %s to %s', low, high));
    END IF;
END;
$$;

-- Why a person did something. It is sealed, so it is kept short.
CREATE OR REPLACE FUNCTION perimeter_private.check_reason(given text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given IS NULL OR given COLLATE "C" !~ '[^[:space:]]' OR length(given) > 1000 THEN
        PERFORM perimeter_private.bad_argument('reason', 'must be 1 to 1000 characters, and not blank');
    END IF;
END;
$$;

-- The end of something temporary. NULL passes.
CREATE OR REPLACE FUNCTION perimeter_private.check_future(argument text, given timestamptz, moment timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF given <= moment OR NOT isfinite(given) THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be a finite time in the future');
    END IF;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.check_batch(argument text, given jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(given) IS DISTINCT FROM 'array' OR jsonb_array_length(given) > 1000 THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be a JSON array of up to 1000 objects');
    END IF;
END;
$$;

-- Raises unless `fields` is an object whose keys are all `known` and whose values fit the row type of `template`.
CREATE OR REPLACE FUNCTION perimeter_private.check_fields(
    argument text, fields jsonb, known text[], template anyelement
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_key text;
    v_value jsonb;
BEGIN
    IF jsonb_typeof(fields) IS DISTINCT FROM 'object' THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be a JSON object');
    END IF;
    FOR v_key, v_value IN SELECT f.key, f.value FROM jsonb_each(fields) AS f LOOP
        IF v_key <> ALL (known) THEN
            PERFORM perimeter_private.bad_argument(argument, format(
                'has an unknown key %s; the keys are %s', to_json(left(v_key, 80)), array_to_string(known, ', ')
            ));
        END IF;
        BEGIN
            PERFORM jsonb_populate_record(template, jsonb_build_object(v_key, v_value));
        EXCEPTION WHEN data_exception THEN
            PERFORM perimeter_private.bad_argument(argument, format('has a bad %s: %s', v_key, left(SQLERRM, 120)));
        END;
    END LOOP;
END;
$$;

-- The keys of a batch's elements: the arguments of the function that takes one, less the tenant.
CREATE OR REPLACE FUNCTION perimeter_private.argument_names(function_id regproc)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT p.proargnames[2:] FROM pg_catalog.pg_proc AS p WHERE p.oid = function_id);
END;
$$;

-- Raises for an element of a batch. Reading a batch only notices a fault; check_fields says more exactly what it is.
CREATE OR REPLACE FUNCTION perimeter_private.bad_element(
    element text, given jsonb, known text[], template anyelement, problem text
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.check_fields(element, given, known, template);
    RAISE invalid_parameter_value USING MESSAGE = format('%s: %s', element, problem);
END;
$$;

-- >>> sql/05_values/clock.sql
-- The only source of time. Tests and replay replace it, as the owner, in a scratch database.
-- It has no SET clause, so it inlines; it reads no setting, so no caller can move it.
CREATE OR REPLACE FUNCTION perimeter_private.clock()
RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN clock_timestamp();

-- Views show the current window and period, and run as their reader.
GRANT EXECUTE ON FUNCTION perimeter_private.clock TO perimeter_service, perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter_private.seconds_between(earlier timestamptz, later timestamptz)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN extract(EPOCH FROM later - earlier);

-- A wait as callers see it: whole seconds, rounded up. NULL stays NULL.
CREATE OR REPLACE FUNCTION perimeter_private.whole_seconds(seconds numeric)
RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN seconds > 2147483647 THEN 2147483647 ELSE ceil(seconds)::integer END;

CREATE OR REPLACE FUNCTION perimeter_private.touch()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at := perimeter_private.clock();
    RETURN NEW;
END;
$$;

-- >>> sql/05_values/json.sql
-- How values are spelt in JSON, whatever the session's time zone and date style.

CREATE OR REPLACE FUNCTION perimeter_private.time_text(moment timestamptz)
RETURNS text LANGUAGE sql STABLE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- A string, because most JSON readers would turn a number into a float.
CREATE OR REPLACE FUNCTION perimeter_private.money_text(amount numeric)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN trim_scale(amount)::text;

-- Text in lower case, for a search. A to Z come first and by themselves, since a Turkish locale would make I dotless.
CREATE OR REPLACE FUNCTION perimeter_private.folded(given text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN lower(lower(given COLLATE "C") COLLATE "default");

-- >>> sql/05_values/models.sql
-- The models that a call names, or that a key is for. NULL passes.
CREATE OR REPLACE FUNCTION perimeter_private.checked_models(given text[])
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    v_model text;
BEGIN
    IF cardinality(given) > 64 OR array_ndims(given) > 1 THEN
        PERFORM perimeter_private.bad_argument('models', 'must be a list of up to 64 names');
    END IF;
    FOREACH v_model IN ARRAY coalesce(given, '{}') LOOP
        v_model := perimeter_private.checked_id('models has a name that', v_model);
    END LOOP;
    RETURN given;
END;
$$;

-- In a pattern, * stands for any text. Letter case does not count.
CREATE OR REPLACE FUNCTION perimeter_private.model_matches(model text, pattern text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN model COLLATE "C" ILIKE replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%');

-- >>> sql/05_values/subjects.sql
-- A scope is a way to divide a tenant's launches, and a subject is one part: a user, an agent, a tag's value.
-- This file alone knows the scopes. Budgets, holds, suspensions, sums and pruning take (scope, subject) from it.

-- `who` is any row with a user_id, an agent_id and tags: a launch, a run, a ledger entry, a portion.
-- The tenant itself is the subject '', as are launches with no agent. NULL means that it lacks the tag.
CREATE OR REPLACE FUNCTION perimeter_private.subject_of(scope text, who anyelement)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE scope
        WHEN 'tenant' THEN ''
        WHEN 'user' THEN (who).user_id
        WHEN 'agent' THEN coalesce((who).agent_id, '')
        ELSE (who).tags ->> substr(scope, 5)
    END
$$;

-- Its subjects in these scopes.
CREATE OR REPLACE FUNCTION perimeter_private.subjects(who anyelement, scopes text[])
RETURNS TABLE (scope text, subject text) LANGUAGE sql IMMUTABLE AS $$
    SELECT s.scope, perimeter_private.subject_of(s.scope, who) FROM unnest(scopes) AS s (scope)
    WHERE perimeter_private.subject_of(s.scope, who) IS NOT NULL
$$;

-- Every scope in which a launch with these tags has a subject.
CREATE OR REPLACE FUNCTION perimeter_private.scopes_of(tags jsonb)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF tags IS NULL THEN
        RETURN '{tenant,user,agent}'::text[];
    END IF;
    RETURN '{tenant,user,agent}'::text[] || ARRAY(SELECT 'tag:' || jsonb_object_keys(tags));
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.is_tag_name(given text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN given COLLATE "C" ~ '^[a-z][a-z0-9_]{0,31}$';

CREATE OR REPLACE FUNCTION perimeter_private.check_scope(scope text, subject text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (
        scope = ANY (perimeter_private.scopes_of(null))
        OR (starts_with(scope, 'tag:') AND perimeter_private.is_tag_name(substr(scope, 5)))
    ) IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument(
            'scope', 'must be one of tenant, user, agent, or tag:NAME with a name such as session'
        );
    ELSIF scope = 'tenant' AND subject IS NOT NULL THEN
        PERFORM perimeter_private.bad_argument('subject', 'needs the scope user or agent, or a tag''s');
    END IF;
    PERFORM perimeter_private.checked_id_or_null('subject', subject);
END;
$$;

-- Adds portions up by subject, in these scopes.
CREATE OR REPLACE FUNCTION perimeter_private.subtotals_of(portions perimeter_private.portion[], scopes text[])
RETURNS SETOF perimeter_private.subtotal LANGUAGE sql IMMUTABLE AS $$
    SELECT s.scope, s.subject, sum(p.cost), sum(p.tokens), sum(p.runs)
    FROM unnest(portions) AS p, perimeter_private.subjects(p, scopes) AS s
    GROUP BY s.scope, s.subject
$$;

-- >>> sql/05_values/tags.sql
-- A launch's or key's tags, or NULL if it has none.
CREATE OR REPLACE FUNCTION perimeter_private.checked_tags(given jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_names jsonb;
    v_name text;
BEGIN
    IF given IS NULL OR given IN ('null', '{}') THEN
        RETURN null;
    ELSIF jsonb_typeof(given) <> 'object' THEN
        PERFORM perimeter_private.bad_argument('tags', 'must be a JSON object of names to ids');
    END IF;
    v_names := jsonb_path_query_array(given, '$.keyvalue().key');
    IF jsonb_array_length(v_names) > 16 THEN
        PERFORM perimeter_private.bad_argument('tags', format('has %s names (limit 16)', jsonb_array_length(v_names)));
    END IF;
    FOR v_i IN 0..jsonb_array_length(v_names) - 1 LOOP
        v_name := v_names ->> v_i;
        IF NOT perimeter_private.is_tag_name(v_name) THEN
            PERFORM perimeter_private.bad_argument('tags', format(
                'has the name %s; a name is a letter from a to z, then up to 31 of those, digits and underscores',
                to_json(left(v_name, 80))
            ));
        ELSIF jsonb_typeof(given -> v_name) <> 'string' THEN
            PERFORM perimeter_private.bad_argument('tags.' || v_name, 'must be a string');
        ELSIF NOT perimeter_private.is_id(given ->> v_name) THEN
            PERFORM perimeter_private.bad_id('tags.' || v_name, given ->> v_name);
        END IF;
    END LOOP;
    RETURN given;
END;
$$;

-- Whether two sets of tags give one name different ids.
CREATE OR REPLACE FUNCTION perimeter_private.tags_differ(one jsonb, other jsonb)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (one || other <> other || one) IS true;

-- The tags that a key or a parent imposes, with those that a launch adds.
CREATE OR REPLACE FUNCTION perimeter_private.merged_tags(imposed jsonb, added jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF imposed IS NULL OR added IS NULL THEN
        RETURN coalesce(imposed, added);
    ELSIF jsonb_array_length(jsonb_path_query_array(added || imposed, '$.*')) > 16 THEN
        PERFORM perimeter_private.bad_argument('tags', 'has over 16 names, with those of the key or the parent');
    END IF;
    RETURN added || imposed;
END;
$$;

-- Names of tags, in order and each once. NULL is none.
CREATE OR REPLACE FUNCTION perimeter_private.checked_tag_names(argument text, given text[])
RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    given := ARRAY(
        SELECT DISTINCT perimeter_private.keyword(t.name) COLLATE "C" FROM unnest(given) AS t (name) ORDER BY 1
    );
    IF cardinality(given) > 16 OR EXISTS (
        SELECT FROM unnest(given) AS t (name) WHERE perimeter_private.is_tag_name(t.name) IS NOT TRUE
    ) THEN
        PERFORM perimeter_private.bad_argument(argument, 'must be up to 16 names of tags, such as ["session", "team"]');
    END IF;
    RETURN given;
END;
$$;

-- >>> sql/05_values/usage.sql
-- What a run used: up to 32 named counts.
CREATE OR REPLACE FUNCTION perimeter_private.checked_usage(given jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_name text;
    v_names jsonb;
BEGIN
    IF given IS NULL OR given = 'null' THEN
        RETURN null;
    END IF;
    v_names := CASE WHEN jsonb_typeof(given) = 'object' THEN jsonb_path_query_array(given, '$.keyvalue().key') END;
    IF v_names IS NULL OR jsonb_array_length(v_names) > 32 THEN
        PERFORM perimeter_private.bad_argument('usage', 'must be a JSON object of up to 32 whole numbers');
    END IF;
    FOR v_i IN 0..jsonb_array_length(v_names) - 1 LOOP
        v_name := v_names ->> v_i;
        IF NOT perimeter_private.is_id(v_name) THEN
            PERFORM perimeter_private.bad_id('usage has a name that', v_name);
        ELSIF jsonb_typeof(given -> v_name) <> 'number' THEN
            PERFORM perimeter_private.bad_argument('usage.' || v_name, 'must be a whole number');
        END IF;
        PERFORM perimeter_private.checked_count('usage.' || v_name, (given -> v_name)::numeric);
    END LOOP;
    RETURN given;
END;
$$;

-- NULL where the usage names neither count, so that the tokens are unknown.
CREATE OR REPLACE FUNCTION perimeter_private.tokens_in(usage jsonb)
RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN CASE WHEN usage ?| '{input_tokens,output_tokens}' THEN
        coalesce((usage -> 'input_tokens')::bigint, 0) + coalesce((usage -> 'output_tokens')::bigint, 0)
    END;
END;
$$;

-- >>> 0003/alter_up.sql
-- Typed by hand, and copied into up.sql: how the tables change.

-- Uses of credit say whose they are, so that a refund can be passed on to later ones.
ALTER TABLE perimeter_private.draws RENAME TO credit_uses;
ALTER TABLE perimeter_private.credit_uses
ADD scope text, ADD subject text, ADD counted_since timestamptz, ADD overspent numeric NOT NULL DEFAULT 0;
CREATE INDEX credit_uses_of_subject ON perimeter_private.credit_uses (tenant_id, subject, budget, seq)
WHERE subject IS NOT null;
ALTER TABLE perimeter_private.credits ADD carried_since timestamptz;
CREATE INDEX credits_of_subject ON perimeter_private.credits (tenant_id, subject, budget, expires_at);

-- From PostgreSQL 18, each NOT NULL is a named constraint too.
DO $$
DECLARE
    v_name text;
BEGIN
    FOR v_name IN
        SELECT c.conname FROM pg_catalog.pg_constraint AS c
        WHERE c.conrelid = 'perimeter_private.credit_uses'::regclass AND starts_with(c.conname, 'draws_')
    LOOP
        EXECUTE format(
            'ALTER TABLE perimeter_private.credit_uses RENAME CONSTRAINT %I TO %I',
            v_name, replace(v_name, 'draws_', 'credit_uses_')
        );
    END LOOP;
END;
$$;

-- Pruned spend keeps its time, and some of its tags.
ALTER TABLE perimeter_private.carried_spend
ADD tags jsonb, ADD tags_digest bytea NOT NULL DEFAULT '', ADD first_at timestamptz, ADD last_at timestamptz,
ADD by_day boolean NOT NULL DEFAULT false,
DROP CONSTRAINT carried_spend_pkey, ADD PRIMARY KEY (tenant_id, effective_at, user_id, agent_id, tags_digest);
CREATE INDEX carried_spend_to_age ON perimeter_private.carried_spend (tenant_id, effective_at) WHERE NOT by_day;

CREATE TABLE perimeter_private.stored_objects (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    upstream text NOT NULL,
    object_id text NOT NULL,
    kind text,
    tokens bigint,
    digests text,
    granted boolean NOT NULL,
    used_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, upstream, object_id)
);

CREATE INDEX stored_objects_by_use ON perimeter_private.stored_objects (tenant_id, used_at) WHERE NOT granted;

CREATE TABLE perimeter_private.background_calls (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    run_id uuid NOT NULL,
    upstream text NOT NULL,
    receipt jsonb NOT NULL,
    due_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, run_id)
);

-- Admission: a call's own limits, the loop gate, the queue's timeout, the hourly bound on refusals, and keys' limits.
ALTER TABLE perimeter_private.tenants
ADD max_call_cost numeric NOT NULL DEFAULT 25,
ADD max_call_bytes bigint NOT NULL DEFAULT 33554432,
ADD required_tags text[] NOT NULL DEFAULT '{}',
ADD max_repeats integer DEFAULT 30,
ADD queue_timeout_seconds integer NOT NULL DEFAULT 86400,
ADD refusals_per_hour integer DEFAULT 20000,
ADD kept_tags text[] NOT NULL DEFAULT '{}',
ADD CONSTRAINT "max_call_cost must not be negative" CHECK (max_call_cost >= 0),
ADD CONSTRAINT "max_call_bytes must not be negative" CHECK (max_call_bytes >= 0),
ADD CONSTRAINT "max_repeats must be at least 1" CHECK (max_repeats >= 1),
ADD CONSTRAINT "queue_timeout_seconds must be at least 1" CHECK (queue_timeout_seconds >= 1),
ADD CONSTRAINT "refusals_per_hour must not be negative" CHECK (refusals_per_hour >= 0);

ALTER TABLE perimeter_private.states
ADD hourly_refusals integer NOT NULL DEFAULT 0, DROP room, DROP room_lasts, DROP has_counts;
ALTER TABLE perimeter_private.runs ADD is_call boolean NOT NULL DEFAULT false;
DROP SEQUENCE perimeter_private.claim_turns;
ALTER TABLE perimeter_private.keys ADD expires_at timestamptz, ADD models text[];

ALTER TYPE perimeter.decision
ADD ATTRIBUTE held_tokens bigint, ADD ATTRIBUTE lease_seconds integer,
ADD ATTRIBUTE user_id text, ADD ATTRIBUTE agent_id text, ADD ATTRIBUTE tags jsonb;
ALTER TYPE perimeter.claimed_run ADD ATTRIBUTE lease_seconds integer;
COMMENT ON TYPE perimeter.decision IS
'The answer to a launch. A refusal has a `reason`; `retry_after` is the true wait in whole seconds, or NULL where
no wait is known to help; `detail` names the limit, with its figures and a `message`. In shadow mode a launch is
admitted and `detail.would_refuse` has the reason. `replayed` marks the earlier answer to an idempotency key: do
not do the work again. An admitted run holds `held` and `held_tokens`, and once running expires after `lease_seconds`
with no heartbeat. Its `user_id`, `agent_id` and `tags` include what its key or parent gave it.';
COMMENT ON TYPE perimeter.claimed_run IS
'A run that a worker has taken from the queue. `held` is what the worker may spend: the run''s hold, less what its
children have taken. It expires after `lease_seconds` with no heartbeat.';

-- A limit that was changed goes on bounding what it bounded. The queue's timeout is never shorter than it was.
UPDATE perimeter_private.tenants SET
    max_call_cost = coalesce(nullif(max_run_cost, 0.50), max_call_cost),
    max_call_bytes = coalesce(nullif(max_body_bytes, 131072), max_call_bytes),
    queue_timeout_seconds = greatest(run_timeout_seconds, queue_timeout_seconds);

UPDATE perimeter_private.tenant_plans AS p SET own_limits = array(
    SELECT l.name COLLATE "C" FROM unnest(p.own_limits || ARRAY[
        CASE WHEN 'max_run_cost' = any(p.own_limits) AND t.max_run_cost <> 0.50 THEN 'max_call_cost' END,
        CASE WHEN 'max_body_bytes' = any(p.own_limits) AND t.max_body_bytes <> 131072 THEN 'max_call_bytes' END,
        CASE
            WHEN 'run_timeout_seconds' = any(p.own_limits) AND t.run_timeout_seconds > 86400
                THEN 'queue_timeout_seconds'
        END
    ]) AS l (name)
    WHERE l.name IS NOT null
    ORDER BY 1
)
FROM perimeter_private.tenants AS t
WHERE p.tenant_id = t.tenant_id;

UPDATE perimeter_private.plans SET limits = limits || jsonb_strip_nulls(jsonb_build_object(
    'max_call_cost', nullif(limits -> 'max_run_cost', '"0.5"'),
    'max_call_bytes', nullif(limits -> 'max_body_bytes', '131072'),
    'queue_timeout_seconds', CASE WHEN limits -> 'run_timeout_seconds' > '86400' THEN limits -> 'run_timeout_seconds' END
));
UPDATE perimeter_private.plans SET other_limits = other_limits || ('{
    "max_call_cost": "25", "max_call_bytes": 33554432, "required_tags": [], "max_repeats": 30,
    "queue_timeout_seconds": 86400, "refusals_per_hour": 20000, "kept_tags": []
}'::jsonb - array(SELECT jsonb_object_keys(limits)));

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

CREATE TABLE perimeter_private.ended_sessions (
    digest bytea PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

CREATE TABLE perimeter_private.prices (
    model text PRIMARY KEY,
    rates jsonb NOT NULL,
    updated_at timestamptz NOT NULL
);

CREATE TABLE perimeter_private.tenant_prices (
    tenant_id text NOT NULL REFERENCES perimeter_private.states ON DELETE CASCADE,
    model text NOT NULL,
    rates jsonb NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, model)
);

CREATE TABLE perimeter_private.sealed_prices (
    tenant_id text PRIMARY KEY REFERENCES perimeter_private.states ON DELETE CASCADE,
    prices jsonb NOT NULL
);

-- An alert that is being sent now is sent again when its lease has run out.
UPDATE perimeter_private.webhooks SET lease = null WHERE lease IS NOT null;
ALTER TABLE perimeter_private.webhooks RENAME COLUMN leased_tenant TO leased;
ALTER TABLE perimeter_private.webhooks ALTER COLUMN leased TYPE jsonb USING null;
CREATE INDEX slack_webhooks_by_url ON perimeter_private.webhooks (url) WHERE format = 'slack';

-- >>> sql/10_access/types.sql
-- Every tenant, one tenant, or none.
CREATE TYPE perimeter_private.reach AS (everywhere boolean, only_tenant text);

-- >>> sql/20_audit/types.sql
-- An event waiting to be sealed; `data` is a JSON object. A NULL on_behalf_of takes the setting perimeter.on_behalf_of.
CREATE TYPE perimeter_private.event AS (type text, data text, on_behalf_of text);

CREATE OR REPLACE FUNCTION perimeter_private.event(type text, data text, on_behalf_of text DEFAULT null)
RETURNS perimeter_private.event LANGUAGE sql IMMUTABLE
RETURN (type, data, on_behalf_of)::perimeter_private.event;

-- >>> sql/30_gates/types.sql
-- What a gate says of a launch that it stops. `detail` names the limit, with its figures.
CREATE TYPE perimeter_private.refusal AS (reason text, retry_after integer, detail jsonb);

CREATE OR REPLACE FUNCTION perimeter_private.refusal(
    reason text, message text, detail jsonb, seconds_to_wait numeric DEFAULT null
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_refusal perimeter_private.refusal;
BEGIN
    v_refusal.reason := reason;
    v_refusal.retry_after := perimeter_private.whole_seconds(seconds_to_wait);
    v_refusal.detail := detail || jsonb_build_object('message', message);
    RETURN v_refusal;
END;
$$;

CREATE TYPE perimeter_private.launch AS (
    -- admit's arguments, less the tenant.
    user_id text,
    agent_id text,
    body_bytes bigint,
    max_cost numeric,
    idempotency_key text,
    payload jsonb,
    key_id uuid,
    max_body_bytes bigint,
    tags jsonb,
    parent_run_id uuid,
    max_tokens bigint,
    min_cost numeric,
    min_tokens bigint,
    floor_cost numeric,
    floor_tokens bigint,
    models text ARRAY,
    repeats integer,
    tentative boolean,
    -- What screening finds. It ends in a refusal, in an earlier decision to repeat, or with `screened` true.
    fingerprint bytea,
    ancestors uuid ARRAY,
    -- Whose the parent is, and as its `cost` what it has left: NULL if it has ended.
    parent perimeter_private.portion,
    refusal perimeter_private.refusal,
    earlier perimeter.decision,
    screened boolean
);

-- What enforced budgets have left of each unit, where NULL is no limit, and whether a shadow budget applies too.
CREATE TYPE perimeter_private.room AS (cost numeric, tokens numeric, runs numeric, has_shadow boolean);

-- The room of each subject of a batch so far, which is named as its scope, a space and its id. `tightest` is that of
-- the launch at hand.
CREATE TYPE perimeter_private.rooms AS (
    subjects text ARRAY, room perimeter_private.room ARRAY, tightest perimeter_private.room
);

-- >>> sql/50_run/types.sql
-- finish's arguments, less the tenant.
CREATE TYPE perimeter_private.ending AS (
    run_id uuid, status text, cost numeric, error text, usage jsonb, provisional boolean, at_least numeric,
    amend boolean
);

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
-- Removes whatever binds this role, or a dropped or renamed role of its name, and seals that.
CREATE OR REPLACE FUNCTION perimeter_private.unbind(role_name name)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_binding perimeter_private.bindings;
    v_state perimeter_private.states;
BEGIN
    FOR v_binding IN
        SELECT * FROM perimeter_private.bindings AS b
        WHERE b.role_name = role_name OR b.role_id = to_regrole(quote_ident(role_name))
    LOOP
        IF v_binding.tenant_id IS NOT NULL THEN
            v_state := perimeter_private.lock_tenant(v_binding.tenant_id);
            PERFORM perimeter_private.seal(
                v_state, perimeter_private.clock(), 'role.unbound', jsonb_build_object('role_name', v_binding.role_name)
            );
        END IF;
        DELETE FROM perimeter_private.bindings AS b WHERE b.role_id = v_binding.role_id;
    END LOOP;
    RETURN FOUND;
END;
$$;

-- Whether a role could reach every tenant where nothing binds it.
CREATE OR REPLACE FUNCTION perimeter_private.is_wide(role_id regrole)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT
    FROM unnest('{perimeter_operator,perimeter_all_tenants,perimeter_finance,pg_read_all_data}'::text[]) AS w (name)
    WHERE pg_has_role(role_id, to_regrole(w.name), 'MEMBER')
);

-- The first step in binding a role: checks that it can be bound, and marks it for the cluster's other databases.
CREATE OR REPLACE FUNCTION perimeter_private.marked_role(role_name name)
RETURNS regrole LANGUAGE plpgsql AS $$
DECLARE
    v_role regrole := to_regrole(quote_ident(role_name));
    v_caller regrole := perimeter_private.caller_id();
BEGIN
    IF v_role IS NULL THEN
        PERFORM perimeter_private.bad_argument('role_name', 'must name a role that exists');
    ELSIF pg_has_role(v_role, current_user, 'USAGE')
        OR perimeter_private.belongs(v_caller, v_role) AND NOT pg_has_role(v_caller, current_user, 'USAGE')
        OR perimeter_private.is_perimeter_role(role_name) OR role_name ~ '^(pg|perimeter_bound_in)_'
    THEN
        PERFORM perimeter_private.bad_argument(
            'role_name', 'must not be the caller or its group, an owner, a perimeter role or a predefined role'
        );
    -- Any other role reaches nothing where it is not bound, so it can do without the marker.
    ELSIF NOT perimeter_private.set_marker(v_role, true) AND perimeter_private.is_wide(v_role) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format(
                'permission denied: the schema''s owner may not mark %s as bound, so it would reach every tenant '
                'of the cluster''s other databases', v_role
            ),
            HINT = format(
                'As a superuser, run CREATE ROLE %1$I if it is missing, then GRANT %1$I TO %2$s, and bind it again.',
                perimeter_private.marker_role(), v_role
            );
    END IF;
    RETURN v_role;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.bind_role(role_name name, tenant_id text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_role regrole;
    v_tenant text;
    v_state perimeter_private.states;
    v_now timestamptz;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_role := perimeter_private.marked_role(role_name);

    -- Moving a role locks two tenants, so they are taken in order of name.
    FOR v_tenant IN
        SELECT b.tenant_id FROM perimeter_private.bindings AS b
        WHERE (b.role_name = role_name OR b.role_id = v_role) AND b.tenant_id IS NOT NULL
        UNION SELECT tenant_id ORDER BY 1
    LOOP
        PERFORM perimeter_private.lock_tenant(v_tenant);
    END LOOP;
    PERFORM perimeter_private.unbind(role_name);

    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();
    INSERT INTO perimeter_private.bindings (role_id, role_name, tenant_id, updated_at)
    VALUES (v_role, role_name, tenant_id, v_now);
    PERFORM perimeter_private.seal(v_state, v_now, 'role.bound', jsonb_build_object('role_name', role_name));
END;
$$;

COMMENT ON FUNCTION perimeter.bind_role IS
'Confines a role and its members to one tenant, whatever they set and whatever else they are members of, in place of
any earlier binding. In the cluster''s other databases they reach nothing, unless they are bound there too. The role
still needs one of the perimeter roles. After a rename it reaches nothing until it is bound again.';
GRANT EXECUTE ON FUNCTION perimeter.bind_role TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.unbind_role(role_name name)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_role regrole := to_regrole(quote_ident(role_name));
BEGIN
    PERFORM perimeter_private.check_operator();
    IF NOT perimeter_private.set_marker(v_role, false) THEN
        RAISE WARNING '% reaches nothing until a superuser runs: REVOKE % FROM %',
            v_role, quote_ident(perimeter_private.marker_role()), v_role;
    END IF;
    IF NOT perimeter_private.unbind(role_name) THEN
        RAISE EXCEPTION 'role_name % is not bound', to_json(role_name) USING ERRCODE = 'PP005';
    END IF;
    -- This changes nothing, but has every session plan its views again, which for this role may now show more.
    PERFORM pg_advisory_xact_lock(hashtextextended('pgperimeter unbind_role', 0));
    ALTER FUNCTION perimeter_private.planned_to_see_all IMMUTABLE;
END;
$$;

COMMENT ON FUNCTION perimeter.unbind_role IS 'Removes a role''s binding, also that of a role since dropped.';
GRANT EXECUTE ON FUNCTION perimeter.unbind_role TO perimeter_operator;

CREATE OR REPLACE VIEW perimeter.bindings WITH (security_invoker = true) AS
SELECT
    tenant_id,
    role_name,
    coalesce(tenant_id IS NOT null AND role_id = to_regrole(quote_ident(role_name)), false) AS in_force,
    updated_at
FROM perimeter_private.bindings;

COMMENT ON VIEW perimeter.bindings IS
'Roles bound to a tenant. `in_force` is false once the role is dropped or renamed, or its tenant deleted.';
GRANT SELECT ON perimeter.bindings, perimeter_private.bindings TO perimeter_auditor;

-- >>> sql/10_access/confinement.sql
-- What confines a session to one tenant, or to none: a binding of its login, of a group of that, or of the role it set.
--
-- Roles belong to the cluster and bindings to a database. So each database also puts the roles that it binds in a
-- marker role of its own, by which the others know not to treat them as unbound.

CREATE OR REPLACE FUNCTION perimeter_private.marker_role()
RETURNS name LANGUAGE sql STABLE
RETURN ('perimeter_bound_in_' || current_database())::name;

CREATE OR REPLACE FUNCTION perimeter_private.is_marked(role_id regrole)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pg_catalog.pg_auth_members AS m
    WHERE m.member = role_id AND m.roleid = to_regrole(quote_ident(perimeter_private.marker_role()))
);

-- The roles of roles.sql, none of which can be bound.
CREATE OR REPLACE FUNCTION perimeter_private.is_perimeter_role(role_name name)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN role_name IN (
    'perimeter_service', 'perimeter_all_tenants', 'perimeter_operator', 'perimeter_admin', 'perimeter_auditor',
    'perimeter_finance', 'perimeter_credit'
);

-- Whether a role has a group's rights or can take them. Since 16, a role's creator is a member that does neither.
CREATE OR REPLACE FUNCTION perimeter_private.belongs(role_id oid, group_id oid)
RETURNS boolean LANGUAGE sql STABLE
RETURN pg_has_role(
    role_id, group_id,
    CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'USAGE, SET' END
);

-- The tenants of the bindings nearest to a role: its own, or else its groups'. A null element is a binding to nothing,
-- which is also what a binding in another database comes to. NULL if nothing binds the role. It climbs the role's
-- groups, so it costs the same however many bindings there are.
CREATE OR REPLACE FUNCTION perimeter_private.bound_tenants(of_role regrole)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_role oid := of_role;
    v_roles oid[] := ARRAY[v_role];
    v_done integer := 0;
    v_tenant text[];
    v_groups oid[];
    v_group oid;
    v_tenants text[];
    v_marked text[];
BEGIN
    LOOP
        SELECT
            (
                SELECT ARRAY[CASE WHEN b.role_name = pg_get_userbyid(b.role_id) THEN b.tenant_id END]
                FROM perimeter_private.bindings AS b WHERE b.role_id = v_role
            ),
            ARRAY(SELECT m.roleid FROM pg_catalog.pg_auth_members AS m WHERE m.member = v_role)
        INTO v_tenant, v_groups;
        IF v_tenant IS NOT NULL THEN
            v_tenants := array_remove(v_tenants, v_tenant[1]) || v_tenant;
        -- No group can confine the schema's owner.
        ELSIF NOT pg_has_role(of_role, current_user, 'USAGE') THEN
            FOREACH v_group IN ARRAY v_groups LOOP
                CONTINUE WHEN perimeter_private.is_perimeter_role(pg_get_userbyid(v_group));
                CONTINUE WHEN v_group = ANY (v_roles) OR NOT perimeter_private.belongs(of_role, v_group);
                IF starts_with(pg_get_userbyid(v_group), 'perimeter_bound_in_') THEN
                    v_marked := ARRAY[null];
                ELSE
                    v_roles := v_roles || v_group;
                END IF;
            END LOOP;
        END IF;
        v_done := v_done + 1;
        EXIT WHEN v_done = cardinality(v_roles);
        v_role := v_roles[v_done + 1];
    END LOOP;
    RETURN coalesce(v_tenants, v_marked);
END;
$$;

-- The same for this session. The role that it sets can bind a login that is free, or choose among a login's several
-- groups, but never frees it.
CREATE OR REPLACE FUNCTION perimeter_private.confinement()
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_login text[] := perimeter_private.bound_tenants(to_regrole(quote_ident(session_user)));
    v_role text[];
BEGIN
    IF current_setting('role') = 'none' THEN
        RETURN v_login;
    END IF;
    v_role := perimeter_private.bound_tenants(to_regrole(quote_ident(current_setting('role'))));
    RETURN CASE WHEN v_login IS NULL OR v_role <@ v_login THEN v_role ELSE v_login END;
END;
$$;

-- Puts a role in this database's marker, or takes it out. False if the schema's owner may not.
CREATE OR REPLACE FUNCTION perimeter_private.set_marker(role_id regrole, marked boolean)
RETURNS boolean LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    v_marker name := perimeter_private.marker_role();
BEGIN
    IF perimeter_private.is_marked(role_id) <> marked THEN
        -- Two callers would otherwise both make the marker.
        PERFORM pg_advisory_xact_lock(hashtextextended('pgperimeter marker', 0));
        IF to_regrole(quote_ident(v_marker)) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', v_marker);
        END IF;
        EXECUTE format(CASE WHEN marked THEN 'GRANT %I TO %s' ELSE 'REVOKE %I FROM %s' END, v_marker, role_id);
    END IF;
    RETURN perimeter_private.is_marked(role_id) = marked;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN false;
END;
$$;

-- >>> sql/10_access/keys.sql
-- What the chain says of a key: whom it speaks for, never its hash.
CREATE OR REPLACE FUNCTION perimeter_private.key_data(api_key perimeter_private.keys)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'key_id', (api_key).key_id, 'role', (api_key).role, 'agent_id', (api_key).agent_id,
    'user_id', (api_key).user_id, 'any_user', (api_key).any_user, 'label', (api_key).label,
    'tags', (api_key).tags, 'expires_at', perimeter_private.time_text((api_key).expires_at), 'models', (api_key).models
);

CREATE OR REPLACE FUNCTION perimeter_private.is_live(api_key perimeter_private.keys, moment timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (
    (api_key).revoked_at IS NOT null -- gate: the key is revoked
    OR (api_key).expires_at <= moment -- gate: the key has expired
) IS NOT true;

CREATE OR REPLACE FUNCTION perimeter.create_key(
    role text,
    tenant_id text DEFAULT null,
    agent_id text DEFAULT null,
    user_id text DEFAULT null,
    any_user boolean DEFAULT false,
    label text DEFAULT null,
    tags jsonb DEFAULT null,
    expires_at timestamptz DEFAULT null,
    models text[] DEFAULT null
)
RETURNS TABLE (key_id uuid, key text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states;
    v_key perimeter_private.keys;
    v_now timestamptz;
BEGIN
    PERFORM perimeter_private.check_choice('role', role, ARRAY['agent', 'service', 'admin', 'operator', 'metrics']);
    PERFORM perimeter_private.check_given('any_user', any_user);
    tags := perimeter_private.checked_tags(tags);
    IF role NOT IN ('agent', 'service') AND (num_nonnulls(agent_id, user_id, tags, models) > 0 OR any_user) THEN
        PERFORM perimeter_private.bad_argument(
            'agent_id, user_id and any_user', 'are for agent and service keys only, as are tags and models'
        );
    ELSIF any_user AND user_id IS NOT NULL THEN
        PERFORM perimeter_private.bad_argument('user_id', 'cannot be given with any_user');
    ELSIF cardinality(models) = 0 THEN
        PERFORM perimeter_private.bad_argument('models', 'must not be empty; leave it out to allow every model');
    END IF;
    IF role = 'operator' OR (role = 'metrics' AND tenant_id IS NULL) THEN
        PERFORM perimeter_private.check_operator();
        IF tenant_id IS NOT NULL THEN
            PERFORM perimeter_private.bad_argument('tenant_id', 'cannot be given for an operator key');
        END IF;
    ELSE
        v_state := perimeter_private.lock_tenant(tenant_id);
    END IF;
    v_now := perimeter_private.clock();
    PERFORM perimeter_private.check_future('expires_at', expires_at, v_now);

    -- Two random UUIDs hold 244 bits from the server's strong source.
    key := 'pgp_' || encode(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex');
    key_id := gen_random_uuid();
    INSERT INTO perimeter_private.keys AS k (
        key_id, key_hash, role, tenant_id, agent_id, user_id, any_user, tags, label, created_by, created_at, updated_at,
        expires_at, models
    )
    VALUES (
        key_id, sha256(convert_to(key, 'UTF8')), role, tenant_id,
        perimeter_private.checked_id_or_null('agent_id', agent_id),
        perimeter_private.checked_id_or_null('user_id', user_id), any_user OR (role = 'service' AND user_id IS NULL),
        tags, perimeter_private.checked_id_or_null('label', label), perimeter_private.caller(), v_now, v_now,
        expires_at, perimeter_private.checked_models(models)
    )
    RETURNING k.* INTO v_key;
    IF tenant_id IS NOT NULL THEN
        PERFORM perimeter_private.seal(v_state, v_now, 'key.created', perimeter_private.key_data(v_key));
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.create_key IS
'Makes an API key for the role `agent`, `service`, `admin`, `operator` or `metrics`, and returns it once; only its
SHA-256 is stored. An agent key may be bound to an agent, and to a user or (`any_user`) be allowed to name one. Its
`tags` are added to its launches, and its model calls must match one of its `models`, in which `*` stands for any text.
A service key is the same, but may report costs too, and names any user unless it is bound to one. A metrics key only
reads metrics. An operator key has no tenant, and a metrics key need not; only an operator may make such keys. From
`expires_at`, a key is as if revoked.';
GRANT EXECUTE ON FUNCTION perimeter.create_key TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.revoke_key(key_id uuid)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states;
    v_key perimeter_private.keys;
    v_now timestamptz;
BEGIN
    PERFORM perimeter_private.check_given('key_id', key_id);
    SELECT * INTO v_key FROM perimeter_private.keys AS k
    WHERE k.key_id = key_id AND perimeter_private.reaches(perimeter_private.reach(false), k.tenant_id)
        AND (k.tenant_id IS NOT NULL OR perimeter_private.operates_all());
    IF NOT FOUND THEN
        RAISE EXCEPTION 'key_id % is unknown or out of reach', key_id USING ERRCODE = 'PP005';
    END IF;
    IF v_key.tenant_id IS NOT NULL THEN
        v_state := perimeter_private.lock_tenant(v_key.tenant_id);
    END IF;
    v_now := perimeter_private.clock();

    UPDATE perimeter_private.keys AS k SET revoked_at = v_now WHERE k.key_id = key_id AND k.revoked_at IS NULL;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF v_key.tenant_id IS NOT NULL THEN
        PERFORM perimeter_private.seal(v_state, v_now, 'key.revoked', perimeter_private.key_data(v_key));
    END IF;
    RETURN true;
END;
$$;

COMMENT ON FUNCTION perimeter.revoke_key IS
'Revokes a key: nothing is admitted with it once this commits. False if it was revoked already.';
GRANT EXECUTE ON FUNCTION perimeter.revoke_key TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.authenticate(key_hash bytea)
RETURNS TABLE (
    key_id uuid, role text, tenant_id text, agent_id text, user_id text, any_user boolean, tags jsonb,
    expires_at timestamptz, models text[]
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
BEGIN
    RETURN QUERY
    SELECT k.key_id, k.role, k.tenant_id, k.agent_id, k.user_id, k.any_user, coalesce(k.tags, '{}'),
        k.expires_at, k.models
    FROM perimeter_private.keys AS k
    WHERE k.key_hash = key_hash AND perimeter_private.is_live(k, v_now)
        AND perimeter_private.reaches(perimeter_private.reach(false), k.tenant_id);
END;
$$;

COMMENT ON FUNCTION perimeter.authenticate IS
'The key with this SHA-256, if it is neither revoked nor expired and the caller reaches its tenant (for a key with
none, every tenant); otherwise no row. It takes the hash so that keys stay out of the server''s logs.';
GRANT EXECUTE ON FUNCTION perimeter.authenticate TO perimeter_service;

CREATE OR REPLACE VIEW perimeter.keys WITH (security_invoker = true) AS
SELECT
    tenant_id,
    key_id,
    role,
    agent_id,
    user_id,
    any_user,
    label,
    created_by,
    created_at,
    revoked_at,
    updated_at,
    coalesce(tags, '{}') AS tags,
    expires_at,
    models
FROM perimeter_private.keys;

COMMENT ON VIEW perimeter.keys IS 'API keys, without their hashes. Only operators see those that have no tenant.';
GRANT SELECT ON perimeter.keys TO perimeter_auditor;
GRANT SELECT (
    tenant_id, key_id, role, agent_id, user_id, any_user, label, created_by, created_at, revoked_at, updated_at, tags,
    expires_at, models
) ON perimeter_private.keys TO perimeter_auditor;

-- >>> sql/10_access/reach.sql
-- Who is calling, and which tenants they reach. Grants say what a role may do; reach says to whom.
-- These helpers run inside SECURITY DEFINER functions, where current_user is the schema's owner.

CREATE OR REPLACE FUNCTION perimeter_private.is_bound(login name)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM perimeter_private.bindings AS b WHERE b.role_id = to_regrole(quote_ident(login))
    );
END;
$$;

-- A bound login stays itself whatever role it sets.
CREATE OR REPLACE FUNCTION perimeter_private.caller()
RETURNS name LANGUAGE sql STABLE
RETURN CASE
    WHEN current_setting('role') = 'none' OR perimeter_private.is_bound(session_user) THEN session_user
    ELSE current_setting('role')::name
END;

CREATE OR REPLACE FUNCTION perimeter_private.is_operator(role_id regrole)
RETURNS boolean LANGUAGE sql STABLE
RETURN pg_has_role(role_id, 'perimeter_operator', 'USAGE') OR pg_has_role(role_id, current_user, 'USAGE');

-- Finance reaches every tenant, but not together with a role that writes. See roles.sql for why two may not exist.
CREATE OR REPLACE FUNCTION perimeter_private.is_finance(role_id regrole)
RETURNS boolean LANGUAGE sql STABLE
RETURN pg_has_role(role_id, to_regrole('perimeter_finance'), 'USAGE')
AND NOT pg_has_role(role_id, 'perimeter_admin', 'MEMBER') AND NOT pg_has_role(role_id, 'perimeter_service', 'MEMBER')
AND pg_has_role(role_id, to_regrole('perimeter_credit'), 'MEMBER') IS NOT true;

CREATE OR REPLACE FUNCTION perimeter_private.caller_id()
RETURNS regrole LANGUAGE sql STABLE
RETURN to_regrole(quote_ident(perimeter_private.caller()));

-- With `as_operator`, which is how views and reports of every tenant ask, a member of perimeter_all_tenants reaches
-- only the tenant that it names in perimeter.tenant_id. With none named, an empty answer would read as no spend.
CREATE OR REPLACE FUNCTION perimeter_private.reach(as_operator boolean)
RETURNS perimeter_private.reach LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_role regrole := perimeter_private.caller_id();
    v_bound text[] := perimeter_private.confinement();
    v_reach perimeter_private.reach;
BEGIN
    IF v_bound IS NOT NULL THEN
        v_reach.only_tenant := CASE cardinality(v_bound) WHEN 1 THEN v_bound[1] END;
    ELSIF NOT as_operator AND pg_has_role(v_role, 'perimeter_all_tenants', 'USAGE') THEN
        v_reach.everywhere := true;
    ELSIF perimeter_private.is_operator(v_role) OR perimeter_private.is_finance(v_role) THEN
        v_reach.everywhere := true;
    ELSIF pg_has_role(v_role, 'perimeter_all_tenants', 'USAGE') THEN
        v_reach.only_tenant := nullif(current_setting('perimeter.tenant_id', true), '');
        IF v_reach.only_tenant IS NULL THEN
            RAISE insufficient_privilege USING MESSAGE = 'permission denied: a member of perimeter_all_tenants reads '
                'one tenant at a time; first run SET LOCAL perimeter.tenant_id = ''…'' in the same transaction';
        END IF;
    END IF;
    RETURN v_reach;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.reaches(reach perimeter_private.reach, tenant_id text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN ((reach).everywhere OR (reach).only_tenant = tenant_id) IS true;

-- The same error for a tenant that is missing and one that is out of reach, so names cannot be probed.
CREATE OR REPLACE FUNCTION perimeter_private.unknown_tenant(tenant_id text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'tenant_id % is unknown or out of reach',
        to_json(perimeter_private.checked_id('tenant_id', tenant_id))
    USING ERRCODE = 'PP001',
        HINT = 'A login reaches a tenant through bind_role, or as a member of perimeter_all_tenants. '
            'One that is bound in another database reaches nothing here until it is bound here too.';
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.check_reach(tenant_id text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
BEGIN
    IF NOT perimeter_private.reaches(v_reach, tenant_id) THEN
        PERFORM perimeter_private.unknown_tenant(tenant_id);
    END IF;
    RETURN tenant_id;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.operates_all()
RETURNS boolean LANGUAGE sql STABLE
RETURN perimeter_private.is_operator(perimeter_private.caller_id()) AND perimeter_private.confinement() IS null;

-- For acts that belong to no one tenant.
CREATE OR REPLACE FUNCTION perimeter_private.check_operator()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT perimeter_private.operates_all() THEN
        RAISE EXCEPTION 'permission denied: this needs an operator that is not bound to a tenant'
        USING ERRCODE = 'insufficient_privilege';
    END IF;
END;
$$;

-- Turns an admin away. A gateway's login may do the act, but not for an admin, and PP008 tells it so.
CREATE OR REPLACE FUNCTION perimeter_private.operators_only(act text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF perimeter_private.is_operator(perimeter_private.caller_id()) THEN
        RAISE SQLSTATE 'PP008' USING MESSAGE = 'Only an operator ' || act;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = 'permission denied: only an operator ' || act;
END;
$$;

-- >>> sql/10_access/visibility.sql
-- What the one row-level policy asks, once for each statement. See 99_lockdown.

CREATE OR REPLACE FUNCTION perimeter_private.visible_tenant()
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (perimeter_private.reach(true)).only_tenant;
END;
$$;

-- A member of pg_read_all_data sees all too, or its dump would lack rows, unless it names tenants one at a time.
CREATE OR REPLACE FUNCTION perimeter_private.sees_all()
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_role regrole := perimeter_private.caller_id();
BEGIN
    RETURN (
        perimeter_private.is_operator(v_role) OR perimeter_private.is_finance(v_role) IS TRUE
        OR pg_has_role(v_role, 'pg_read_all_data', 'USAGE') AND NOT pg_has_role(v_role, 'perimeter_all_tenants', 'USAGE')
    ) AND perimeter_private.confinement() IS NULL;
END;
$$;

-- Called IMMUTABLE so that the planner asks it. For a reader of one tenant, even a bound operator, the policy then
-- becomes a plain equality: a query for another tenant reads no row, and EXPLAIN has nothing to count. A plan that
-- outlives the answer shows nothing that it should not, since the policy asks sees_all as well.
CREATE OR REPLACE FUNCTION perimeter_private.planned_to_see_all()
RETURNS boolean LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN perimeter_private.sees_all();
END;
$$;

GRANT EXECUTE
ON FUNCTION perimeter_private.visible_tenant, perimeter_private.sees_all, perimeter_private.planned_to_see_all
TO perimeter_service, perimeter_auditor, pg_read_all_data;

-- >>> sql/12_sessions/sessions.sql
-- A session belongs to no tenant, so any edge that can serve some tenant's admins may ask.
CREATE OR REPLACE FUNCTION perimeter_private.check_reaches_any(reach perimeter_private.reach)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF reach.everywhere IS NOT TRUE AND reach.only_tenant IS NULL THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied: this login reaches no tenant';
    END IF;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.end_session(digest bytea, expires_at timestamptz)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.check_reaches_any(perimeter_private.reach(false));
    PERFORM perimeter_private.check_given('digest', digest);
    PERFORM perimeter_private.check_given('expires_at', expires_at);
    -- An hour is left for the edges' clocks, which decide when a token has expired.
    DELETE FROM perimeter_private.ended_sessions AS s
    WHERE s.expires_at < perimeter_private.clock() - interval '1 hour';
    INSERT INTO perimeter_private.ended_sessions VALUES (digest, expires_at) ON CONFLICT DO NOTHING;
END;
$$;

COMMENT ON FUNCTION perimeter.end_session IS
'Records that the holder of an OIDC token, known by a digest of it, has signed out. Every edge then refuses the token.';
GRANT EXECUTE ON FUNCTION perimeter.end_session TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.session_ended(digest bytea)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.check_reaches_any(perimeter_private.reach(false));
    RETURN EXISTS (SELECT FROM perimeter_private.ended_sessions AS s WHERE s.digest = digest);
END;
$$;

COMMENT ON FUNCTION perimeter.session_ended IS 'Whether `end_session` was given this digest.';
GRANT EXECUTE ON FUNCTION perimeter.session_ended TO perimeter_admin;

-- >>> sql/15_tenant/limits.sql
CREATE OR REPLACE FUNCTION perimeter_private.limits_json(limits perimeter_private.tenants)
RETURNS jsonb LANGUAGE sql STABLE
RETURN to_jsonb(limits) - '{tenant_id,created_at,updated_at}'::text[] || jsonb_build_object(
    'window_spend', perimeter_private.money_text((limits).window_spend),
    'max_run_cost', perimeter_private.money_text((limits).max_run_cost),
    'max_call_cost', perimeter_private.money_text((limits).max_call_cost)
);

-- Writes the given keys over a tenant's limits, and returns them all.
CREATE OR REPLACE FUNCTION perimeter_private.change_limits(limits perimeter_private.tenants, changes jsonb)
RETURNS perimeter_private.tenants LANGUAGE plpgsql AS $$
DECLARE
    v_new perimeter_private.tenants;
    v_column text;
    v_check text;
BEGIN
    PERFORM perimeter_private.check_fields(
        'limits', changes,
        ARRAY(SELECT jsonb_object_keys(perimeter_private.limits_json(limits)) COLLATE "C" ORDER BY 1),
        limits
    );
    v_new := jsonb_populate_record(limits, changes);
    v_new.window_spend := perimeter_private.checked_money('window_spend', v_new.window_spend);
    v_new.max_run_cost := perimeter_private.checked_money('max_run_cost', v_new.max_run_cost);
    v_new.max_call_cost := perimeter_private.checked_money('max_call_cost', v_new.max_call_cost);
    v_new.required_tags := perimeter_private.checked_tag_names('required_tags', v_new.required_tags);
    v_new.kept_tags := perimeter_private.checked_tag_names('kept_tags', v_new.kept_tags);

    UPDATE perimeter_private.tenants AS t SET
        max_body_bytes = v_new.max_body_bytes, burst = v_new.burst, refill_per_second = v_new.refill_per_second,
        window_seconds = v_new.window_seconds, window_spend = v_new.window_spend,
        window_launches = v_new.window_launches, cooldown_seconds = v_new.cooldown_seconds,
        max_run_cost = v_new.max_run_cost, max_open_runs = v_new.max_open_runs,
        run_timeout_seconds = v_new.run_timeout_seconds, require_consent = v_new.require_consent,
        spike_limit = v_new.spike_limit, spike_window_seconds = v_new.spike_window_seconds,
        quarantine_seconds = v_new.quarantine_seconds, shadow = v_new.shadow,
        refusals_per_second = v_new.refusals_per_second, refusals_per_hour = v_new.refusals_per_hour,
        max_call_cost = v_new.max_call_cost, max_call_bytes = v_new.max_call_bytes,
        required_tags = v_new.required_tags, max_repeats = v_new.max_repeats,
        queue_timeout_seconds = v_new.queue_timeout_seconds, kept_tags = v_new.kept_tags
    WHERE t.tenant_id = limits.tenant_id;
    RETURN v_new;
EXCEPTION WHEN not_null_violation OR check_violation THEN
    GET STACKED DIAGNOSTICS v_column = COLUMN_NAME, v_check = CONSTRAINT_NAME;
    RAISE invalid_parameter_value USING MESSAGE = coalesce(nullif(v_check, ''), v_column || ' must not be null');
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.put_limits(tenant_id text, limits jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_old perimeter_private.tenants := perimeter_private.read_tenant(tenant_id);
    v_new perimeter_private.tenants := perimeter_private.change_limits(v_old, limits);
    v_now timestamptz := perimeter_private.clock();
    v_untouched text[];
BEGIN
    -- The running window keeps its counters, and ends where a window of the new length does.
    IF v_now < v_state.window_end THEN
        v_state.window_end := perimeter_private.window_end(v_new.window_seconds, v_now);
    END IF;
    v_untouched := ARRAY(
        SELECT k.key FROM jsonb_object_keys(perimeter_private.limits_json(v_old)) AS k (key) WHERE NOT limits ? k.key
    );
    PERFORM perimeter_private.seal(v_state, v_now, 'limits.set', jsonb_build_object(
        'limits', perimeter_private.limits_json(v_new) - v_untouched,
        'previous', perimeter_private.limits_json(v_old) - v_untouched
    ));
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.set_limits(tenant_id text, limits jsonb)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM perimeter_private.put_limits(tenant_id, limits);
    PERFORM perimeter_private.note_own_limits(tenant_id, limits);
END;
$$;

COMMENT ON FUNCTION perimeter.set_limits IS
'Changes the limits whose keys are given, and keeps every counter. JSON null turns off `window_spend`,
`window_launches`, `max_open_runs`, `max_repeats`, `refusals_per_second`, `refusals_per_hour` or `required_tags`. The
keys are the columns of the view `tenants`. A bucket refills when it is next used, at the rate and up to the burst then
in force.';
GRANT EXECUTE ON FUNCTION perimeter.set_limits TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.get_limits(tenant_id text)
RETURNS jsonb LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN perimeter_private.limits_json(perimeter_private.read_tenant(tenant_id));
END;
$$;

COMMENT ON FUNCTION perimeter.get_limits IS 'All of a tenant''s limits, in the form that `set_limits` takes.';
GRANT EXECUTE ON FUNCTION perimeter.get_limits TO perimeter_service, perimeter_auditor;

-- Ends the message of a refusal for a limit that every tenant starts with.
CREATE OR REPLACE FUNCTION perimeter_private.how_to_raise(limit_name text)
RETURNS text LANGUAGE sql STABLE
RETURN format('. An operator can raise it with: pgperimeter limits set TENANT %s=N', limit_name);

-- >>> sql/15_tenant/lock.sql
-- A tenant's state row, locked, for a caller whose reach has been checked.
CREATE OR REPLACE FUNCTION perimeter_private.locked_state(of_tenant text)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_locked record;
    v_is_moving boolean;
    v_timeout text := current_setting('idle_in_transaction_session_timeout');
BEGIN
    -- As one value: a locking query prepares each of its columns twice, at every call.
    SELECT s AS state INTO v_locked FROM perimeter_private.states AS s
    WHERE s.tenant_id = of_tenant AND s.moving IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        SELECT s.moving IS NOT NULL INTO v_is_moving FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant;
        IF NOT FOUND THEN
            PERFORM perimeter_private.unknown_tenant(of_tenant);
        ELSIF v_is_moving THEN
            RAISE object_in_use USING MESSAGE = format('tenant_id %s is moving between shards', to_json(of_tenant));
        END IF;
        -- A move has opened the tenant, or it was made anew, since the first statement began.
        RETURN perimeter_private.locked_state(of_tenant);
    END IF;
    -- A caller that goes idle before it commits would stall the tenant, and even its suspension.
    IF v_timeout = '0' THEN
        v_timeout := set_config('idle_in_transaction_session_timeout', '30s', true);
    END IF;
    RETURN v_locked.state;
END;
$$;

-- The first step of every writer. Limits and the clock are read after it, never before.
CREATE OR REPLACE FUNCTION perimeter_private.lock_tenant(tenant_id text)
RETURNS perimeter_private.states LANGUAGE sql
RETURN perimeter_private.locked_state(perimeter_private.check_reach(tenant_id));

CREATE OR REPLACE FUNCTION perimeter_private.limits_of(state perimeter_private.states)
RETURNS perimeter_private.tenants LANGUAGE plpgsql AS $$
DECLARE
    v_found record;
BEGIN
    SELECT t AS limits INTO v_found FROM perimeter_private.tenants AS t WHERE t.tenant_id = state.tenant_id;
    RETURN v_found.limits;
END;
$$;

-- For work across tenants, which must never wait for one while it holds another.
CREATE OR REPLACE FUNCTION perimeter_private.try_lock_tenant(tenant_id text)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM perimeter_private.states AS s
    WHERE s.tenant_id = tenant_id AND s.moving IS NULL FOR UPDATE SKIP LOCKED;
    RETURN FOUND;
END;
$$;

-- The first step of a reader that runs as the owner.
CREATE OR REPLACE FUNCTION perimeter_private.read_tenant(tenant_id text)
RETURNS perimeter_private.tenants LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_limits perimeter_private.tenants;
BEGIN
    PERFORM perimeter_private.check_reach(tenant_id);
    SELECT * INTO v_limits FROM perimeter_private.tenants AS t WHERE t.tenant_id = tenant_id;
    IF NOT FOUND THEN
        PERFORM perimeter_private.unknown_tenant(tenant_id);
    END IF;
    RETURN v_limits;
END;
$$;

-- The same, for a reader of its counters.
CREATE OR REPLACE FUNCTION perimeter_private.read_state(tenant_id text)
RETURNS perimeter_private.states LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tenant text := (perimeter_private.read_tenant(tenant_id)).tenant_id;
BEGIN
    RETURN (SELECT s FROM perimeter_private.states AS s WHERE s.tenant_id = v_tenant);
END;
$$;

-- The last step of every writer, usually by way of seal. Updating the row, and not only locking it,
-- is what gives a REPEATABLE READ caller a serialization failure in place of a stale answer.
-- This saves what runs change. A column that seldom changes is written by the function that changes it.
-- Returns the chain's last seq.
CREATE OR REPLACE FUNCTION perimeter_private.save_state(state perimeter_private.states)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.states AS s SET
        seq = state.seq, hash = state.hash,
        window_start = state.window_start, window_end = state.window_end,
        spend = state.spend, launches = state.launches, open_until = state.open_until,
        open_runs = state.open_runs, queued_runs = state.queued_runs, has_queue = state.queued_runs > 0,
        held = state.held, held_tokens = state.held_tokens,
        next_expiry = state.next_expiry, next_sweep = state.next_sweep, claim_turn = state.claim_turn,
        updated_at = perimeter_private.clock()
    WHERE s.tenant_id = state.tenant_id;
    RETURN state.seq;
END;
$$;

-- When to sweep a tenant, given that something has just been written that a sweep can remove.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_time(next_sweep timestamptz, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN least(next_sweep, moment + interval '10 minutes');

-- >>> sql/15_tenant/moving.sql
-- While a tenant moves, two shards have its rows, and at least one has only a copy. See sql/router/on_shard/move.sql.
CREATE OR REPLACE FUNCTION perimeter_private.is_copy(of_tenant text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant AND s.moving IS NOT NULL);
END;
$$;

-- >>> sql/15_tenant/tenants.sql
CREATE OR REPLACE FUNCTION perimeter.create_tenant(tenant_id text, limits jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_limits perimeter_private.tenants;
    v_state perimeter_private.states;
    v_seq bigint;
    v_hash bytea;
BEGIN
    PERFORM perimeter_private.check_operator();
    INSERT INTO perimeter_private.tenants AS t (tenant_id, created_at, updated_at)
    VALUES (perimeter_private.checked_id('tenant_id', tenant_id), v_now, v_now)
    ON CONFLICT DO NOTHING RETURNING t.* INTO v_limits;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'tenant_id % already exists', to_json(tenant_id) USING ERRCODE = 'PP004';
    END IF;
    v_limits := perimeter_private.change_limits(v_limits, limits);

    -- A tenant that existed before continues its chain.
    SELECT a.seq, a.hash INTO v_seq, v_hash FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant_id ORDER BY a.seq DESC LIMIT 1;
    INSERT INTO perimeter_private.states AS s (tenant_id, first_seq, seq, hash, updated_at)
    VALUES (tenant_id, coalesce(v_seq, 0) + 1, coalesce(v_seq, 0), coalesce(v_hash, perimeter_private.genesis()), v_now)
    RETURNING s.* INTO v_state;
    PERFORM perimeter_private.note_own_limits(tenant_id, limits);
    PERFORM perimeter_private.seal(
        v_state, v_now, 'tenant.created', jsonb_build_object('limits', perimeter_private.limits_json(v_limits))
    );
END;
$$;

COMMENT ON FUNCTION perimeter.create_tenant IS
'Creates a tenant with the default limits, but for those given (see `set_limits`). It starts with no budget.';
GRANT EXECUTE ON FUNCTION perimeter.create_tenant TO perimeter_operator;

-- However a tenant is deleted, this follows it into the tables that have no foreign key to do so.
CREATE OR REPLACE FUNCTION perimeter_private.erase_tenant()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM perimeter_private.budget_spend AS s WHERE s.tenant_id = OLD.tenant_id;
    DELETE FROM perimeter_private.ledger AS l WHERE l.tenant_id = OLD.tenant_id;
    DELETE FROM perimeter_private.runs AS r WHERE r.tenant_id = OLD.tenant_id;
    RETURN null;
END;
$$;

CREATE OR REPLACE TRIGGER erase_tenant AFTER DELETE ON perimeter_private.states
FOR EACH ROW EXECUTE FUNCTION perimeter_private.erase_tenant();

CREATE OR REPLACE FUNCTION perimeter.delete_tenant(tenant_id text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
BEGIN
    PERFORM perimeter_private.seal(v_state, perimeter_private.clock(), 'tenant.deleted', jsonb_build_object(
        'open_runs', v_state.open_runs, 'held', perimeter_private.money_text(v_state.held)
    ));
    DELETE FROM perimeter_private.tenants AS t WHERE t.tenant_id = tenant_id;
    -- The global tables have no foreign key.
    DELETE FROM perimeter_private.keys AS k WHERE k.tenant_id = tenant_id;
    -- Bound roles stay bound, to nothing: freed, one might reach more.
    UPDATE perimeter_private.bindings AS b SET tenant_id = null WHERE b.tenant_id = tenant_id;
END;
$$;

COMMENT ON FUNCTION perimeter.delete_tenant IS
'Deletes a tenant with its runs, ledger, budgets and keys. Its chain stays, and records this. Roles that were bound
to it reach nothing until they are bound again.';
GRANT EXECUTE ON FUNCTION perimeter.delete_tenant TO perimeter_operator;

CREATE OR REPLACE VIEW perimeter.tenants WITH (security_invoker = true) AS
SELECT
    tenant_id,
    max_body_bytes,
    burst,
    refill_per_second,
    window_seconds,
    window_spend,
    window_launches,
    cooldown_seconds,
    max_run_cost,
    max_open_runs,
    run_timeout_seconds,
    require_consent,
    spike_limit,
    spike_window_seconds,
    quarantine_seconds,
    shadow,
    created_at,
    updated_at,
    refusals_per_second,
    max_call_cost,
    max_call_bytes,
    required_tags,
    max_repeats,
    queue_timeout_seconds,
    refusals_per_hour,
    kept_tags
FROM perimeter_private.tenants;

COMMENT ON VIEW perimeter.tenants IS 'Tenants and their limits.';
GRANT SELECT ON perimeter.tenants, perimeter_private.tenants TO perimeter_auditor;

-- >>> sql/20_audit/anchor.sql
-- Where a chain is verified from: the event before its first. That is the genesis, until prune
-- seals the seq and hash of the last event that it removes.
CREATE OR REPLACE FUNCTION perimeter_private.anchor(tenant_id text, OUT seq bigint, OUT hash bytea)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    SELECT (a.body::json -> 'data' ->> 'through_seq')::bigint, decode(a.body::json -> 'data' ->> 'hash', 'hex')
    INTO seq, hash
    FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant_id AND a.type = 'audit.pruned'
        AND a.type NOT LIKE 'run.%' AND coalesce(a.body::json -> 'data' ->> 'agent_id', '') = ''
    ORDER BY a.seq DESC LIMIT 1;

    seq := coalesce(seq, 0);
    hash := coalesce(hash, perimeter_private.genesis());
END;
$$;

-- >>> sql/20_audit/guard.sql
CREATE OR REPLACE FUNCTION perimeter_private.refuse_change()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% refused: %', TG_OP, TG_ARGV[0] USING ERRCODE = 'PP007';
END;
$$;

CREATE OR REPLACE TRIGGER refuse_change BEFORE UPDATE OR TRUNCATE ON perimeter_private.audit
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.refuse_change('the audit chain is append-only');

-- The only events that may go are those that a sealed anchor stands in for, and those that another shard has.
CREATE OR REPLACE TRIGGER refuse_delete BEFORE DELETE ON perimeter_private.audit
FOR EACH ROW
WHEN (NOT perimeter_private.is_copy(old.tenant_id) AND old.seq > (perimeter_private.anchor(old.tenant_id)).seq)
EXECUTE FUNCTION perimeter_private.refuse_change('the audit chain is append-only');

-- Lets the rest of this call change or remove a tenant's ended runs and ledger, or stops that again. It is kept in
-- the state row because any caller could change a setting.
CREATE OR REPLACE FUNCTION perimeter_private.allow_rewriting(of_tenant text, allowed boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.states AS s SET rewriting = allowed WHERE s.tenant_id = of_tenant;
END;
$$;

-- A deleted tenant has no state row, and its rows go with it.
CREATE OR REPLACE FUNCTION perimeter_private.is_final(of_tenant text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant AND NOT s.rewriting AND s.moving IS NULL
    );
END;
$$;

-- >>> sql/20_audit/read.sql
CREATE OR REPLACE FUNCTION perimeter.read_chain(
    tenant_id text, after_seq bigint DEFAULT null, max_events integer DEFAULT 1000
)
RETURNS TABLE (seq bigint, at text, type text, hash bytea, body text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_sort = off SET jit = off
AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.check_reach(tenant_id);
    PERFORM perimeter_private.check_range('max_events', max_events, 1, 10000);
    RETURN QUERY
    SELECT a.seq, perimeter_private.time_text(a.at), a.type, a.hash, a.body FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant_id AND a.seq > coalesce(after_seq, -9223372036854775807)
    ORDER BY a.seq LIMIT max_events;
END;
$$;

COMMENT ON FUNCTION perimeter.read_chain IS
'A page of up to 10000 events of a chain, also a deleted tenant''s, in order and unchecked, for export and for
verifiers of your own. Call again with the last `seq` as `after_seq`.';
GRANT EXECUTE ON FUNCTION perimeter.read_chain TO perimeter_auditor;

-- The runs that have been decided or booked since an event. With it, a call can read a tenant's history before it
-- takes the lock, and then only what has happened meanwhile.
CREATE OR REPLACE FUNCTION perimeter_private.runs_sealed_after(of_tenant text, after_seq bigint)
RETURNS uuid[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT DISTINCT (a.body::json -> 'data' ->> 'run_id')::uuid FROM perimeter_private.audit AS a
    WHERE a.tenant_id = of_tenant AND a.seq > after_seq AND (a.type LIKE 'run.%' OR a.type = 'spend.adjusted')
);

-- >>> sql/20_audit/seal.sql
-- What the first event of a chain is hashed onto.
CREATE OR REPLACE FUNCTION perimeter_private.genesis()
RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN decode(repeat('00', 32), 'hex');

CREATE OR REPLACE FUNCTION perimeter_private.link(previous bytea, body text)
RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(previous || convert_to(body, 'UTF8'));

-- The start of a body: all that the audit table also keeps in columns, so verification can compare them.
CREATE OR REPLACE FUNCTION perimeter_private.body_start(tenant_json text, seq bigint, at_text text, event_type text)
RETURNS text LANGUAGE sql STABLE
RETURN format('{"v":1,"tenant_id":%s,"seq":%s,"at":"%s","type":"%s",', tenant_json, seq, at_text, event_type);

-- Appends events to the chain of a locked tenant and saves its state. Returns the last seq.
CREATE OR REPLACE FUNCTION perimeter_private.seal_all(
    state perimeter_private.states, moment timestamptz, events perimeter_private.event[]
)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text := to_json(state.tenant_id)::text;
    v_at text := perimeter_private.time_text(moment);
    v_role json := to_json(perimeter_private.caller());
    v_on_behalf_of text := nullif(left(current_setting('perimeter.on_behalf_of', true), 512), '');
    v_event perimeter_private.event;
    v_row perimeter_private.audit;
    v_rows perimeter_private.audit[];
BEGIN
    v_row.tenant_id := state.tenant_id;
    v_row.at := moment;
    v_row.seq := state.seq;
    v_row.hash := state.hash;
    FOREACH v_event IN ARRAY events LOOP
        v_row.seq := v_row.seq + 1;
        v_row.type := v_event.type;
        v_row.body := format(
            '%s"actor":{"role":%s,"on_behalf_of":%s},"data":%s}',
            perimeter_private.body_start(v_tenant, v_row.seq, v_at, v_event.type),
            v_role, coalesce(to_json(coalesce(v_event.on_behalf_of, v_on_behalf_of)), 'null'), v_event.data
        );
        v_row.hash := perimeter_private.link(v_row.hash, v_row.body);
        IF cardinality(events) = 1 THEN
            INSERT INTO perimeter_private.audit VALUES (v_row.*);
        ELSE
            v_rows := array_append(v_rows, v_row);
        END IF;
        IF NOT starts_with(v_row.type, 'run.') THEN
            PERFORM perimeter_private.queue_alerts(v_row);
        END IF;
    END LOOP;
    IF v_rows IS NOT NULL THEN
        INSERT INTO perimeter_private.audit SELECT * FROM unnest(v_rows);
    END IF;
    state.seq := v_row.seq;
    state.hash := v_row.hash;
    RETURN perimeter_private.save_state(state);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.seal(
    state perimeter_private.states, moment timestamptz, event_type text, data jsonb
)
RETURNS bigint LANGUAGE sql
RETURN perimeter_private.seal_all(state, moment, ARRAY[perimeter_private.event(event_type, data::text)]);

-- >>> sql/20_audit/verify.sql
-- STABLE, so that the head, the anchor and the events come from one snapshot.
CREATE OR REPLACE FUNCTION perimeter.verify_chain(
    tenant_id text, after_seq bigint DEFAULT null, max_events bigint DEFAULT null
)
RETURNS TABLE (ok boolean, events bigint, head bytea, broken_at bigint, head_seq bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_sort = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_tenant text := to_json(tenant_id)::text;
    v_state perimeter_private.states;
    v_start bigint;
    v_event record;
BEGIN
    PERFORM perimeter_private.check_reach(tenant_id);
    PERFORM perimeter_private.checked_size('after_seq', after_seq);
    PERFORM perimeter_private.checked_size('max_events', max_events);
    SELECT * INTO v_state FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id;
    IF NOT FOUND AND NOT EXISTS (SELECT FROM perimeter_private.audit AS a WHERE a.tenant_id = tenant_id) THEN
        PERFORM perimeter_private.unknown_tenant(tenant_id);
    END IF;

    SELECT a.seq, a.hash INTO head_seq, head FROM perimeter_private.anchor(tenant_id) AS a;
    IF after_seq > head_seq THEN
        SELECT a.seq, a.hash INTO head_seq, head
        FROM perimeter_private.audit AS a WHERE a.tenant_id = tenant_id AND a.seq = after_seq;
        IF NOT FOUND THEN
            PERFORM perimeter_private.bad_argument('after_seq', 'names no event of this chain');
        END IF;
    END IF;
    v_start := head_seq;

    FOR v_event IN
        SELECT a.seq, a.hash, a.body, starts_with(
            a.body, perimeter_private.body_start(v_tenant, a.seq, perimeter_private.time_text(a.at), a.type)
        ) AS agrees
        FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant_id AND a.seq > v_start
        ORDER BY a.seq LIMIT max_events
    LOOP
        IF (
            v_event.seq = head_seq + 1 AND v_event.agrees AND v_event.hash = perimeter_private.link(head, v_event.body)
        ) IS NOT TRUE THEN
            broken_at := head_seq + 1;
            EXIT;
        END IF;
        head_seq := v_event.seq;
        head := v_event.hash;
    END LOOP;
    events := head_seq - v_start;

    -- At the chain's end, the head kept with the tenant shows what was cut off, added or replaced there.
    IF broken_at IS NULL AND events IS DISTINCT FROM max_events THEN
        broken_at := CASE
            WHEN head_seq <> v_state.seq THEN least(head_seq, v_state.seq) + 1
            WHEN head <> v_state.hash THEN head_seq
        END;
    END IF;
    ok := broken_at IS NULL;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.verify_chain IS
'Recomputes a tenant''s chain, also a deleted tenant''s. `events` counts the good events read; `head` and `head_seq`
are the last of them; `broken_at` is the first seq that is altered or missing. To keep transactions short, give
`max_events` and call again with `after_seq => head_seq` until fewer come back.';
GRANT EXECUTE ON FUNCTION perimeter.verify_chain TO perimeter_auditor;

-- >>> sql/20_audit/view.sql
CREATE OR REPLACE VIEW perimeter.audit WITH (security_invoker = true) AS
SELECT
    tenant_id,
    seq,
    at,
    type,
    body::jsonb -> 'actor' AS actor,
    body::jsonb -> 'data' AS data,
    body,
    hash
FROM perimeter_private.audit;

COMMENT ON VIEW perimeter.audit IS
'The chain: every decision, ending and admin act. `body` is the JSON text as hashed; `actor` and `data` are read
from it.';
GRANT SELECT ON perimeter.audit, perimeter_private.audit TO perimeter_auditor;

-- >>> sql/30_gates/bucket.sql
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

-- >>> sql/30_gates/budget.sql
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

-- >>> sql/30_gates/cap.sql
-- Cap: no model call may hold more than max_call_cost, and no other run more than max_run_cost.

-- What a message calls this launch.
CREATE OR REPLACE FUNCTION perimeter_private.kind_of(launch perimeter_private.launch)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (launch).models IS null THEN 'run' ELSE 'call' END;

CREATE OR REPLACE FUNCTION perimeter_private.cap_of(launch perimeter_private.launch, limits perimeter_private.tenants)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (launch).models IS null THEN (limits).max_run_cost ELSE (limits).max_call_cost END;

CREATE OR REPLACE FUNCTION perimeter_private.cap_refusal(
    launch perimeter_private.launch, needed numeric, limits perimeter_private.tenants
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_kind text := perimeter_private.kind_of(launch);
    v_limit text := format('max_%s_cost', v_kind);
    v_cap text := perimeter_private.money_text(perimeter_private.cap_of(launch, limits));
BEGIN
    RETURN perimeter_private.refusal(
        'run_too_costly',
        format('A %s may cost at most %s, and this one asks for %s', v_kind, v_cap, trim_scale(needed))
        || perimeter_private.how_to_raise(v_limit),
        jsonb_build_object(
            'limit', v_limit, v_limit, v_cap, 'max_cost', perimeter_private.money_text(needed),
            'remaining', v_cap, 'fits_later', false
        )
    );
END;
$$;

-- >>> sql/30_gates/ceilings.sql
-- Whether the breaker would stop a tenant before its budgets do. Commands and doctor only print the answer.

-- The most that each subject's enforced budgets allow in one window of the breaker, with its credits. The subject ''
-- is each one that has no row of its own. `busy_windows` is how many windows it has to spend that in, at eight hours a
-- day; a budget that never resets is given one day.
CREATE OR REPLACE FUNCTION perimeter_private.allowances(limits perimeter_private.tenants, moment timestamptz)
RETURNS TABLE (unit text, scope text, subject text, budget text, amount numeric, busy_windows numeric)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (b.unit, b.scope, s.subject)
        b.unit, b.scope, s.subject, b.name, a.amount, ceil(p.busy_seconds / limits.window_seconds)
    FROM perimeter_private.budgets AS b
    INNER JOIN (
        VALUES ('minute', 60.0, 60.0), ('hour', 3600, 3600), ('day', 86400, 28800), ('week', 604800, 7 * 28800),
            ('month', 2592000, 30 * 28800), ('total', null, 28800)
    ) AS p (period, seconds, busy_seconds) ON b.period = p.period,
    LATERAL (
        SELECT b.subject
        UNION
        SELECT c.subject FROM perimeter_private.credits AS c
        WHERE c.tenant_id = b.tenant_id AND c.budget = b.name AND c.usable AND c.expires_at > moment AND b.subject = ''
    ) AS s,
    LATERAL (
        SELECT b.amount * greatest(ceil(limits.window_seconds / p.seconds), 1) + coalesce(sum(c.remaining), 0) AS amount
        FROM perimeter_private.live_credits(b, s.subject, moment) AS c
    ) AS a
    WHERE b.tenant_id = limits.tenant_id AND NOT b.shadow
    ORDER BY b.unit, b.scope, s.subject, a.amount, b.name COLLATE "C";
END;
$$;

-- The clearest way in which budgets in this unit allow more than the breaker's ceiling. NULLs if there is none.
CREATE OR REPLACE FUNCTION perimeter_private.past_ceiling(
    limits perimeter_private.tenants, of_unit text, ceiling numeric, moment timestamptz,
    OUT budget text, OUT cause text, OUT pressing boolean
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    WITH allowed AS (
        SELECT *, replace(a.scope, 'tag:', '') AS noun FROM perimeter_private.allowances(limits, moment) AS a
        WHERE a.unit = of_unit AND a.amount > 0
    ),
    causes (budget, cause, pressing) AS (
        SELECT a.budget, format('budget %s allows %s', to_json(a.budget), trim_scale(a.amount)),
            a.amount > ceiling * a.busy_windows
        FROM allowed AS a WHERE a.scope = 'tenant' AND a.amount > ceiling
        UNION ALL
        SELECT min(a.budget), format('the budgets by %s allow %s in all', a.noun, trim_scale(sum(a.amount))), true
        FROM allowed AS a WHERE a.subject <> '' GROUP BY a.noun HAVING sum(a.amount) > ceiling
        UNION ALL
        SELECT a.budget, format(
            'budget %s allows %s for each %s, so %s of them can reach that',
            to_json(a.budget), trim_scale(a.amount), a.noun, greatest(ceil(ceiling / a.amount), 1)
        ), ceiling <= 100 * a.amount
        FROM allowed AS a WHERE a.scope <> 'tenant' AND a.subject = ''
    )
    SELECT c.budget, c.cause, c.pressing INTO budget, cause, pressing FROM causes AS c
    WHERE ceiling < coalesce((
        SELECT a.amount FROM perimeter_private.allowances(limits, moment) AS a
        WHERE a.unit = of_unit AND a.scope = 'tenant'
    ), 'infinity')
    ORDER BY c.pressing DESC, c.cause COLLATE "C" LIMIT 1;
END;
$$;

-- Whether the latest runs are so cheap that window_launches of them reach neither a budget nor window_spend.
CREATE OR REPLACE FUNCTION perimeter_private.cheap_runs(
    limits perimeter_private.tenants, moment timestamptz, OUT budget text, OUT cause text, OUT pressing boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_recent record;
BEGIN
    SELECT round(avg(r.cost), 9) AS cost, count(r.cost) AS runs INTO v_recent FROM (
        -- Far enough back to get behind an hour's refusals.
        SELECT l.cost FROM (
            SELECT r.cost, r.admitted FROM perimeter_private.runs AS r
            WHERE r.tenant_id = limits.tenant_id ORDER BY r.run_id DESC LIMIT 25000
        ) AS l
        WHERE l.admitted LIMIT 500
    ) AS r;
    SELECT
        p.budget,
        format(
            'at the recent average of %s each they spend only %s', trim_scale(v_recent.cost), trim_scale(w.spend)
        ),
        v_recent.runs >= least(limits.window_launches, 100)
    INTO budget, cause, pressing
    FROM (SELECT v_recent.cost * limits.window_launches) AS w (spend),
        perimeter_private.past_ceiling(limits, 'cost', w.spend, moment) AS p
    WHERE p.cause IS NOT NULL AND w.spend < coalesce(limits.window_spend, 'infinity');
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.ceilings(tenant_id text)
RETURNS TABLE (budget text, limit_name text, message text, pressing boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    v_limits perimeter_private.tenants := perimeter_private.read_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
BEGIN
    RETURN QUERY
    SELECT DISTINCT ON (c.name) c.budget, c.name, format(
        'The breaker can come first: it stops every launch once %s within %s seconds, and %s',
        CASE c.name
            WHEN 'window_spend' THEN trim_scale(v_limits.window_spend) || ' is spent'
            ELSE v_limits.window_launches || ' are admitted'
        END,
        v_limits.window_seconds, c.cause
    ) || perimeter_private.how_to_raise(c.name), c.pressing
    FROM (
        SELECT 'window_spend', * FROM perimeter_private.past_ceiling(v_limits, 'cost', v_limits.window_spend, v_now)
        UNION ALL
        SELECT 'window_launches', *
        FROM perimeter_private.past_ceiling(v_limits, 'runs', v_limits.window_launches, v_now)
        UNION ALL
        SELECT 'window_launches', * FROM perimeter_private.cheap_runs(v_limits, v_now)
    ) AS c (name)
    WHERE c.cause IS NOT NULL
    ORDER BY c.name, c.pressing DESC, c.cause COLLATE "C";
END;
$$;

COMMENT ON FUNCTION perimeter.ceilings IS
'A row for each ceiling of the breaker that the tenant can reach before its budgets and credits are spent, with a
`message` that says why and how to raise it. It is `pressing` if ordinary use would reach it, and not only a runaway.';
GRANT EXECUTE ON FUNCTION perimeter.ceilings TO perimeter_auditor;

-- >>> sql/30_gates/circuit.sql
-- Circuit: the breaker is two counters over a tumbling window, kept in the tenant's state row.

CREATE OR REPLACE FUNCTION perimeter_private.window_start(window_seconds integer, moment timestamptz)
RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN date_bin(make_interval(secs => window_seconds), moment, timestamptz '1970-01-01 00:00Z');

CREATE OR REPLACE FUNCTION perimeter_private.window_end(window_seconds integer, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN perimeter_private.window_start(window_seconds, moment) + make_interval(secs => window_seconds);

-- The state with empty counters, in the window that holds `moment`.
CREATE OR REPLACE FUNCTION perimeter_private.new_window(
    state perimeter_private.states, window_seconds integer, moment timestamptz
)
RETURNS perimeter_private.states LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A window that has been made longer may reach back over spend that these counters never held.
    state.window_start := greatest(perimeter_private.window_start(window_seconds, moment), state.window_end);
    state.window_end := perimeter_private.window_end(window_seconds, moment);
    state.spend := 0;
    state.launches := 0;
    RETURN state;
END;
$$;

-- The name of the ceiling that the window has reached, or NULL.
CREATE OR REPLACE FUNCTION perimeter_private.ceiling_reached(
    state perimeter_private.states, limits perimeter_private.tenants
)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN (state).spend >= (limits).window_spend THEN 'window_spend' -- gate: circuit, spend
    WHEN (state).launches >= (limits).window_launches THEN 'window_launches' -- gate: circuit, launches
END;

-- Whether a launch at `moment` finds the breaker closed and a ceiling reached.
CREATE OR REPLACE FUNCTION perimeter_private.trips(
    state perimeter_private.states, limits perimeter_private.tenants, moment timestamptz
)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN moment >= (state).open_until AND perimeter_private.ceiling_reached(state, limits) IS NOT null;

-- When a breaker that trips at `moment` closes again.
CREATE OR REPLACE FUNCTION perimeter_private.closing_time(
    state perimeter_private.states, limits perimeter_private.tenants, moment timestamptz
)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN greatest(moment + make_interval(secs => (limits).cooldown_seconds), (state).window_end);

-- A breaker can outlast the window that tripped it; then only its cooldown keeps it open.
CREATE OR REPLACE FUNCTION perimeter_private.circuit_detail(
    state perimeter_private.states, limits perimeter_private.tenants
)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'limit', coalesce(perimeter_private.ceiling_reached(state, limits), 'cooldown_seconds'),
    'spend', perimeter_private.money_text((state).spend),
    'window_spend', perimeter_private.money_text((limits).window_spend),
    'launches', (state).launches,
    'window_launches', (limits).window_launches,
    'open_until', perimeter_private.time_text((state).open_until)
);

CREATE OR REPLACE FUNCTION perimeter_private.circuit_opened(
    state perimeter_private.states, limits perimeter_private.tenants
)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN perimeter_private.event(
    'circuit.opened',
    (perimeter_private.circuit_detail(state, limits) || jsonb_build_object('shadow', (limits).shadow))::text
);

CREATE OR REPLACE FUNCTION perimeter_private.circuit_refusal(
    state perimeter_private.states, limits perimeter_private.tenants, moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_ceiling text := perimeter_private.ceiling_reached(state, limits);
    v_passable timestamptz := CASE
        WHEN limits.window_spend = 0 OR limits.window_launches = 0 THEN null
        WHEN v_ceiling IS NULL THEN state.open_until
        -- A launch before the end of a full window would only trip the breaker again.
        ELSE greatest(state.open_until, state.window_end)
    END;
BEGIN
    RETURN perimeter_private.refusal(
        'circuit_open',
        'Circuit breaker open: ' || CASE v_ceiling
            WHEN 'window_spend' THEN format(
                '%s spent in this window (limit %s)', trim_scale(state.spend), trim_scale(limits.window_spend)
            )
            WHEN 'window_launches' THEN format(
                '%s launches in this window (limit %s)', state.launches, limits.window_launches
            )
            ELSE 'cooling down'
        END || CASE WHEN v_ceiling IS NULL THEN '' ELSE perimeter_private.how_to_raise(v_ceiling) END,
        perimeter_private.circuit_detail(state, limits),
        seconds_to_wait => perimeter_private.seconds_between(moment, v_passable)
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.reset_circuit(tenant_id text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_limits perimeter_private.tenants := perimeter_private.read_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_data jsonb := jsonb_build_object('was_open', v_state.open_until > v_now);
BEGIN
    v_state := perimeter_private.new_window(v_state, v_limits.window_seconds, v_now);
    -- A refund of earlier spend must not come off counters that no longer hold it.
    v_state.window_start := v_now;
    v_state.open_until := '-infinity';
    PERFORM perimeter_private.seal(v_state, v_now, 'circuit.reset', v_data);
END;
$$;

COMMENT ON FUNCTION perimeter.reset_circuit IS 'Closes the breaker and zeroes its window.';
GRANT EXECUTE ON FUNCTION perimeter.reset_circuit TO perimeter_admin;

-- >>> sql/30_gates/circuit_view.sql
CREATE OR REPLACE VIEW perimeter.circuits WITH (security_invoker = true) AS
SELECT
    s.tenant_id,
    CASE WHEN c.moment < s.window_end THEN s.spend ELSE 0 END AS spend,
    CASE WHEN c.moment < s.window_end THEN s.launches ELSE 0 END AS launches,
    CASE WHEN c.moment < s.open_until THEN s.open_until END AS open_until,
    c.moment < s.open_until AS is_open,
    t.window_spend,
    t.window_launches,
    greatest(s.window_end, perimeter_private.window_end(t.window_seconds, c.moment)) AS resets_at,
    s.open_runs,
    s.queued_runs,
    s.held,
    s.updated_at
FROM perimeter_private.states AS s
INNER JOIN perimeter_private.tenants AS t ON s.tenant_id = t.tenant_id
CROSS JOIN perimeter_private.clock() AS c (moment);

COMMENT ON VIEW perimeter.circuits IS
'Each tenant''s breaker in the current window, and its open runs. `open_until` is NULL while the breaker is closed.';
GRANT SELECT ON perimeter.circuits, perimeter_private.states TO perimeter_auditor;
GRANT EXECUTE ON FUNCTION perimeter_private.window_start, perimeter_private.window_end TO perimeter_auditor;

-- >>> sql/30_gates/consent.sql
-- Consent: where the tenant requires it, a user must have given it.

CREATE OR REPLACE FUNCTION perimeter_private.has_consent(tenant_id text, user_id text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (
        SELECT FROM perimeter_private.consents AS c WHERE c.tenant_id = tenant_id AND c.user_id = user_id AND c.granted
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.lacks_consent(limits perimeter_private.tenants, user_id text)
RETURNS boolean LANGUAGE sql STABLE
RETURN (limits).require_consent AND NOT perimeter_private.has_consent((limits).tenant_id, user_id);

CREATE OR REPLACE FUNCTION perimeter_private.consent_refusal()
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal('consent_required', 'This user has not given consent', '{"limit": "require_consent"}');

CREATE OR REPLACE FUNCTION perimeter.set_consent(tenant_id text, user_id text, granted boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
BEGIN
    PERFORM perimeter_private.checked_id('user_id', user_id);
    PERFORM perimeter_private.check_given('granted', granted);
    INSERT INTO perimeter_private.consents (tenant_id, user_id, granted, updated_at)
    VALUES (tenant_id, user_id, granted, v_now)
    ON CONFLICT ON CONSTRAINT consents_pkey DO UPDATE SET granted = excluded.granted;
    PERFORM perimeter_private.seal(
        v_state, v_now, 'consent.set', jsonb_build_object('user_id', user_id, 'granted', granted)
    );
END;
$$;

COMMENT ON FUNCTION perimeter.set_consent IS
'Records that a user gives or withdraws consent. It matters while the limit `require_consent` is on.';
GRANT EXECUTE ON FUNCTION perimeter.set_consent TO perimeter_service, perimeter_admin;

CREATE OR REPLACE VIEW perimeter.consents WITH (security_invoker = true) AS
SELECT
    tenant_id,
    user_id,
    granted,
    updated_at
FROM perimeter_private.consents;

COMMENT ON VIEW perimeter.consents IS 'Each user''s last word on consent.';
GRANT SELECT ON perimeter.consents, perimeter_private.consents TO perimeter_auditor;

-- >>> sql/30_gates/flood.sql
-- The bound on refused floods. Past refusals_per_second or refusals_per_hour, a tenant's refusals get no row or event
-- each. They are counted in its state row, and sealed as one event by the first call after that second.

CREATE OR REPLACE FUNCTION perimeter_private.is_flooded(
    state perimeter_private.states, limits perimeter_private.tenants
)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (
    (state).refusals > (limits).refusals_per_second -- gate: refusals in a second
    OR (state).hourly_refusals > (limits).refusals_per_hour -- gate: refusals in an hour
) IS true;

-- The state with one more refusal. The tenant has caught up, and the caller saves with save_refusal_counts.
CREATE OR REPLACE FUNCTION perimeter_private.count_refusal(
    state perimeter_private.states, limits perimeter_private.tenants, reason text, moment timestamptz
)
RETURNS perimeter_private.states LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_second timestamptz := perimeter_private.window_start(1, moment);
BEGIN
    IF state.refusal_second < perimeter_private.window_start(3600, moment) THEN
        state.hourly_refusals := 0;
    END IF;
    state.refusals := CASE WHEN state.refusal_second = v_second THEN state.refusals + 1 ELSE 1 END;
    state.refusal_second := v_second;
    -- Only those that would get a row count towards the hour.
    IF NOT perimeter_private.is_flooded(state, limits) THEN
        state.hourly_refusals := state.hourly_refusals + 1;
    END IF;
    IF perimeter_private.is_flooded(state, limits) THEN
        state.counted_refusals := coalesce(state.counted_refusals, '{}')
            || jsonb_build_object(reason, coalesce((state.counted_refusals -> reason)::bigint, 0) + 1);
        state.next_expiry := least(state.next_expiry, v_second + interval '1 second');
    END IF;
    RETURN state;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.save_refusal_counts(state perimeter_private.states)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.states AS s
    SET refusal_second = state.refusal_second, refusals = state.refusals, hourly_refusals = state.hourly_refusals,
        counted_refusals = state.counted_refusals
    WHERE s.tenant_id = state.tenant_id;
END;
$$;

-- Seals the count once its second is over. Returns when it will be, if it is not yet.
CREATE OR REPLACE FUNCTION perimeter_private.seal_counted_refusals(state perimeter_private.states, moment timestamptz)
RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    v_due timestamptz := state.refusal_second + interval '1 second';
BEGIN
    IF state.counted_refusals IS NULL THEN
        RETURN null;
    ELSIF moment < v_due THEN
        RETURN v_due;
    END IF;
    PERFORM perimeter_private.seal(state, moment, 'refusals.counted', jsonb_build_object(
        'second', perimeter_private.time_text(state.refusal_second), 'reasons', state.counted_refusals,
        'count', (SELECT sum(r.value::bigint) FROM jsonb_each(state.counted_refusals) AS r)
    ));
    state.counted_refusals := null;
    PERFORM perimeter_private.save_refusal_counts(state);
    RETURN null;
END;
$$;

-- >>> sql/30_gates/hold.sql
-- How much a launch holds: what it asks for, or with a minimum, as much of that as is fair.

-- With no max_cost, a launch asks for all that it may have.
CREATE OR REPLACE FUNCTION perimeter_private.most_cost(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN coalesce(
    (launch).max_cost,
    greatest(coalesce(((launch).parent).cost, perimeter_private.cap_of(launch, limits)), (launch).min_cost)
);

-- The money and the tokens without which it is refused.
CREATE OR REPLACE FUNCTION perimeter_private.least_cost(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN coalesce((launch).floor_cost, (launch).min_cost, perimeter_private.most_cost(launch, limits));

CREATE OR REPLACE FUNCTION perimeter_private.least_tokens(launch perimeter_private.launch)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce((launch).floor_tokens, (launch).min_tokens, (launch).max_tokens, 0);

-- Half of the room, so that the first launch does not starve its siblings; but at least the minimum, while there is
-- that much. NULL if the room has no limit.
CREATE OR REPLACE FUNCTION perimeter_private.fair_part(room numeric, minimum numeric, places integer)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN CASE WHEN room IS NOT null THEN least(room, greatest(minimum, trim_scale(trunc(room * 0.5, places)))) END;

-- The money and the tokens that a launch with a minimum gets.
CREATE OR REPLACE FUNCTION perimeter_private.fitted_cost(
    launch perimeter_private.launch, room perimeter_private.room, limits perimeter_private.tenants
)
RETURNS numeric LANGUAGE sql STABLE
RETURN least(
    perimeter_private.most_cost(launch, limits), perimeter_private.cap_of(launch, limits),
    perimeter_private.fair_part((room).cost, (launch).min_cost, 9)
);

CREATE OR REPLACE FUNCTION perimeter_private.fitted_tokens(launch perimeter_private.launch, room perimeter_private.room)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN least((launch).max_tokens, perimeter_private.fair_part((room).tokens, (launch).min_tokens, 0));

-- >>> sql/30_gates/idempotency.sql
-- Idempotency: a launch whose key was admitted before gets that decision again, and meets no further gate.

-- Stands for the arguments of a launch, whose payload is not kept. A gateway's body_bytes is left out, since it
-- changes with how the same request is spaced. Stored fingerprints must stay good, so an argument that is added
-- counts only where it is given.
CREATE OR REPLACE FUNCTION perimeter_private.fingerprint(asked perimeter_private.launch, agent_id text)
RETURNS bytea LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_arguments jsonb := jsonb_build_array(
        agent_id,
        CASE WHEN asked.key_id IS NULL OR asked.payload IS NULL THEN asked.body_bytes END,
        trim_scale(asked.max_cost),
        asked.payload IS NULL,
        asked.payload
    );
BEGIN
    IF num_nonnulls(asked.tags, asked.parent_run_id, asked.max_tokens) > 0 THEN
        v_arguments := v_arguments || jsonb_build_array(asked.tags, asked.parent_run_id, asked.max_tokens);
    END IF;
    IF num_nonnulls(asked.min_cost, asked.min_tokens) > 0 THEN
        v_arguments := v_arguments || jsonb_build_array(trim_scale(asked.min_cost), asked.min_tokens);
    END IF;
    RETURN sha256(convert_to(v_arguments::text, 'UTF8'));
END;
$$;

-- Whether a queued run has expired or been stopped, or is about to be, without any worker having seen it.
CREATE OR REPLACE FUNCTION perimeter_private.is_lost(
    run perimeter_private.runs, state perimeter_private.states, moment timestamptz
)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN run.started_at IS NULL AND (
        run.status = 'expired'
        OR (run.status = 'queued' AND (run.lease_until <= moment OR perimeter_private.is_stopped(run, state)))
    );
END;
$$;

-- The first decision on this launch's idempotency key, or NULL if the key is free. A lost run gives its key up.
CREATE OR REPLACE FUNCTION perimeter_private.earlier_decision(
    launch perimeter_private.launch, state perimeter_private.states, limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter.decision LANGUAGE plpgsql AS $$
DECLARE
    v_run perimeter_private.runs;
BEGIN
    SELECT * INTO v_run FROM perimeter_private.runs AS r
    WHERE r.tenant_id = state.tenant_id AND r.user_id = launch.user_id AND r.idempotency_key = launch.idempotency_key;
    IF NOT FOUND THEN
        RETURN null;
    ELSIF perimeter_private.is_lost(v_run, state, moment) THEN
        PERFORM perimeter_private.allow_rewriting(state.tenant_id, true);
        UPDATE perimeter_private.runs AS r SET idempotency_key = null, fingerprint = null
        WHERE r.tenant_id = state.tenant_id AND r.run_id = v_run.run_id;
        PERFORM perimeter_private.allow_rewriting(state.tenant_id, false);
        RETURN null;
    ELSIF v_run.fingerprint <> launch.fingerprint THEN -- gate: other arguments for an idempotency key
        RAISE EXCEPTION 'idempotency_key % was already used with other arguments', to_json(launch.idempotency_key)
        USING ERRCODE = 'PP003';
    END IF;
    RETURN perimeter_private.admission(v_run, limits, replayed => true);
END;
$$;

-- >>> sql/30_gates/identity.sql
-- Identity: a launch that comes with an API key is whom the key speaks for.

-- Read under the tenant's lock, which revoke_key takes too: a gateway's cached key can never admit.
CREATE OR REPLACE FUNCTION perimeter_private.launching_key(tenant_id text, key_id uuid)
RETURNS perimeter_private.keys LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_key perimeter_private.keys;
    v_now timestamptz := perimeter_private.clock();
BEGIN
    SELECT * INTO v_key FROM perimeter_private.keys AS k
    WHERE k.key_id = key_id
        AND k.tenant_id = tenant_id -- gate: the key is the tenant's
        AND perimeter_private.is_live(k, v_now) -- gate: the key is live
        AND k.role IN ('agent', 'service');
    IF NOT FOUND THEN
        RAISE EXCEPTION 'key_id % is not a live agent key of this tenant', key_id USING ERRCODE = 'PP006';
    END IF;
    RETURN v_key;
END;
$$;

-- The user that a key launches as: its own, or one that it may name, or else the agent. A body too
-- large to read names no agent, and then the key stands for itself.
CREATE OR REPLACE FUNCTION perimeter_private.user_of(api_key perimeter_private.keys, launch perimeter_private.launch)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(
    (api_key).user_id,
    CASE WHEN (api_key).any_user THEN (launch).user_id END,
    (api_key).agent_id,
    (launch).agent_id,
    'key:' || (api_key).key_id::text
);

-- A child is its parent's user and agent, so a key that would give it others may not launch it.
CREATE OR REPLACE FUNCTION perimeter_private.contradicts(
    launch perimeter_private.launch, api_key perimeter_private.keys
)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (
    (launch).agent_id <> (api_key).agent_id -- gate: another agent
    OR (launch).user_id <> perimeter_private.user_of(api_key, launch) -- gate: another user
    OR perimeter_private.tags_differ((launch).tags, (api_key).tags) -- gate: another tag
    OR ((launch).ancestors IS NOT null AND (launch).agent_id IS null AND (api_key).agent_id IS NOT null)
) IS true;

CREATE OR REPLACE FUNCTION perimeter_private.as_key(launch perimeter_private.launch, api_key perimeter_private.keys)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
BEGIN
    launch.user_id := perimeter_private.user_of(api_key, launch);
    launch.agent_id := coalesce(api_key.agent_id, launch.agent_id);
    IF api_key.tags IS NOT NULL THEN
        launch.tags := perimeter_private.merged_tags(api_key.tags, launch.tags);
    END IF;
    RETURN launch;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.identity_refusal(
    asked perimeter_private.launch, api_key perimeter_private.keys
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_detail jsonb := jsonb_build_object(
        'limit', 'key', 'claimed_agent_id', asked.agent_id, 'claimed_user_id', asked.user_id
    );
    v_what text := 'as that agent or user';
BEGIN
    IF perimeter_private.tags_differ(asked.tags, api_key.tags) THEN
        v_what := 'with those tags';
        v_detail := v_detail || jsonb_build_object('claimed_tags', asked.tags);
    ELSIF asked.parent_run_id IS NOT NULL THEN
        v_what := 'a child of that run';
    END IF;
    RETURN perimeter_private.refusal('identity_mismatch', 'This key may not launch ' || v_what, v_detail);
END;
$$;

-- NULL if the key is for every model that the call names.
CREATE OR REPLACE FUNCTION perimeter_private.model_refusal(models text[], api_key perimeter_private.keys)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_model text;
BEGIN
    SELECT m.name INTO v_model FROM unnest(models) AS m (name) WHERE NOT EXISTS (
        SELECT FROM unnest(api_key.models) AS p (pattern)
        WHERE perimeter_private.model_matches(m.name, p.pattern) -- gate: the key is for the model
    );
    RETURN CASE WHEN FOUND THEN perimeter_private.refusal(
        'model_not_allowed',
        format('This key may not call %s. It is for %s', to_json(v_model), array_to_string(api_key.models, ', ')),
        jsonb_build_object('limit', 'key', 'model', v_model, 'models', api_key.models)
    ) END;
END;
$$;

-- >>> sql/30_gates/loop.sql
-- Loop: a conversation may repeat one cycle of tool calls and results max_repeats times. The meter does the counting.

CREATE OR REPLACE FUNCTION perimeter_private.loop_refusal(repeats integer, limits perimeter_private.tenants)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal(
    'looping',
    format(
        'This conversation has repeated the same tool calls with the same results %s times. Send a message to go on. '
        'The limit is %s',
        repeats, (limits).max_repeats
    ) || perimeter_private.how_to_raise('max_repeats'),
    jsonb_build_object('limit', 'max_repeats', 'max_repeats', (limits).max_repeats, 'repeats', repeats)
);

-- The alert for a looping launch, unless the same user, agent and tags were found looping within the hour.
-- `pending` are the batch's runs, which are not written yet.
CREATE OR REPLACE FUNCTION perimeter_private.loop_detected(
    run perimeter_private.runs, pending perimeter_private.runs[]
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM FROM (
        SELECT p.user_id, p.agent_id, p.tags, p.detail FROM unnest(pending) AS p
        UNION ALL (
            SELECT r.user_id, r.agent_id, r.tags, r.detail FROM perimeter_private.runs AS r
            WHERE r.tenant_id = run.tenant_id AND r.detail IS NOT NULL
                AND r.created_at > run.created_at - interval '1 hour'
            ORDER BY r.created_at DESC LIMIT 1000
        )
    ) AS e
    WHERE e.detail ? 'repeats'
        AND (e.user_id, e.agent_id, e.tags) IS NOT DISTINCT FROM (run.user_id, run.agent_id, run.tags)
    LIMIT 1;
    RETURN CASE WHEN NOT FOUND THEN ARRAY[perimeter_private.event('loop.detected', jsonb_build_object(
        'run_id', run.run_id, 'user_id', run.user_id, 'agent_id', run.agent_id, 'tags', coalesce(run.tags, '{}'),
        'repeats', run.detail -> 'repeats', 'max_repeats', run.detail -> 'max_repeats', 'shadow', run.admitted
    )::text)] END;
END;
$$;

-- >>> sql/30_gates/open_runs.sql
-- Open runs: a tenant may have max_open_runs queued or running at once.

CREATE OR REPLACE FUNCTION perimeter_private.open_runs_refusal(open_runs numeric, limits perimeter_private.tenants)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal(
    'too_many_runs',
    format('Too many open runs: %s (limit %s)', open_runs, (limits).max_open_runs),
    jsonb_build_object('limit', 'max_open_runs', 'max_open_runs', (limits).max_open_runs, 'open_runs', open_runs)
);

-- >>> sql/30_gates/parent.sql
-- Parent: a child is its parent's user, agent and tags, and its hold comes out of what the parent has left.

CREATE OR REPLACE FUNCTION perimeter_private.left_of(held numeric, drawn numeric, cost_so_far numeric)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN greatest(held - coalesce(drawn, 0) - coalesce(cost_so_far, 0), 0);

GRANT EXECUTE ON FUNCTION perimeter_private.left_of TO perimeter_service, perimeter_auditor;

-- The launch with what it inherits. A parent that a suspension has stopped counts as ended.
CREATE OR REPLACE FUNCTION perimeter_private.as_child(launch perimeter_private.launch, state perimeter_private.states)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
DECLARE
    v_parent perimeter_private.runs := perimeter_private.read_run(state.tenant_id, launch.parent_run_id);
    v_left numeric;
BEGIN
    IF launch.user_id <> v_parent.user_id THEN
        PERFORM perimeter_private.bad_argument('user_id', 'contradicts the parent''s');
    ELSIF launch.agent_id <> coalesce(v_parent.agent_id, '') THEN
        PERFORM perimeter_private.bad_argument('agent_id', 'contradicts the parent''s');
    ELSIF perimeter_private.tags_differ(launch.tags, v_parent.tags) THEN
        PERFORM perimeter_private.bad_argument('tags', 'contradict the parent''s');
    ELSIF v_parent.is_call THEN -- gate: a call has no children
        PERFORM perimeter_private.bad_argument('parent_run_id', 'is a model call, which can have no children');
    ELSIF cardinality(v_parent.ancestors) >= 7 THEN
        PERFORM perimeter_private.bad_argument('parent_run_id', 'is 8 levels deep, which is the limit');
    END IF;
    IF v_parent.ended_at IS NULL AND NOT perimeter_private.is_stopped(v_parent, state) THEN
        v_left := perimeter_private.left_of(v_parent.held, v_parent.drawn, v_parent.cost_so_far);
    END IF;

    launch.user_id := v_parent.user_id;
    launch.agent_id := v_parent.agent_id;
    launch.tags := perimeter_private.merged_tags(v_parent.tags, launch.tags);
    launch.ancestors := v_parent.ancestors || v_parent.run_id;
    launch.parent := perimeter_private.portion(
        v_parent.user_id, v_parent.agent_id, v_parent.tags, cost => v_left, tokens => 0, runs => 0
    );
    RETURN launch;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.parent_ended_refusal(launch perimeter_private.launch)
RETURNS perimeter_private.refusal LANGUAGE sql STABLE
RETURN perimeter_private.refusal(
    'parent_ended', 'The parent run has ended',
    jsonb_build_object('limit', 'parent', 'parent_run_id', (launch).parent_run_id)
);

-- A child that asks for all that is left needs something to be left, or a loop of them would never end. It is
-- strict, so a launch with no parent costs no call.
CREATE OR REPLACE FUNCTION perimeter_private.outgrows(launch perimeter_private.launch, parent_has numeric)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        coalesce(launch.floor_cost, launch.min_cost, launch.max_cost) > parent_has, -- gate: more than the parent has
        parent_has = 0
    );
END;
$$;

-- `pending` are the batch's runs, which are not written yet.
CREATE OR REPLACE FUNCTION perimeter_private.parent_refusal(
    launch perimeter_private.launch, limits perimeter_private.tenants, pending perimeter_private.runs[]
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql AS $$
DECLARE
    v_parent perimeter_private.runs := perimeter_private.read_run(limits.tenant_id, launch.parent_run_id);
    v_needed numeric := coalesce(launch.floor_cost, launch.min_cost, launch.max_cost);
    v_later numeric;
BEGIN
    SELECT perimeter_private.left_of(
        v_parent.held + coalesce(sum(perimeter_private.own_hold(o.held, o.drawn)), 0),
        v_parent.drawn, v_parent.cost_so_far
    )
    INTO v_later FROM (
        SELECT r.held, r.drawn, r.ancestors FROM perimeter_private.runs AS r
        WHERE r.tenant_id = limits.tenant_id AND r.lease_until IS NOT NULL
        UNION ALL
        SELECT p.held, p.drawn, p.ancestors FROM unnest(pending) AS p
    ) AS o
    WHERE launch.parent_run_id = ANY (o.ancestors);
    RETURN perimeter_private.refusal(
        'run_too_costly',
        concat(
            'The parent run has ', trim_scale((launch.parent).cost), ' left of its max_cost',
            ', and this one asks for ' || perimeter_private.money_text(v_needed)
        ),
        jsonb_build_object(
            'limit', 'parent', 'parent_run_id', launch.parent_run_id,
            'remaining', perimeter_private.money_text((launch.parent).cost),
            'max_cost', perimeter_private.money_text(v_needed),
            'fits_later', NOT perimeter_private.outgrows(launch, least(v_later, perimeter_private.cap_of(launch, limits)))
        )
    );
END;
$$;

-- >>> sql/30_gates/required_tags.sql
-- Required tags: a launch must have each of them, from itself, its key or its parent. So none escapes a tag's budget.

CREATE OR REPLACE FUNCTION perimeter_private.lacks_tags(tags jsonb, limits perimeter_private.tenants)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN NOT jsonb_exists_all(coalesce(tags, '{}'), (limits).required_tags); -- gate: required tags

CREATE OR REPLACE FUNCTION perimeter_private.tag_refusal(tags jsonb, limits perimeter_private.tenants)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_missing text[] := ARRAY(SELECT t.name FROM unnest(limits.required_tags) AS t (name) WHERE tags -> t.name IS NULL);
BEGIN
    RETURN perimeter_private.refusal(
        'tag_required', 'Required tags are missing: ' || array_to_string(v_missing, ', '),
        jsonb_build_object('limit', 'required_tags', 'missing', v_missing)
    );
END;
$$;

-- >>> sql/30_gates/room.sql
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

-- >>> sql/30_gates/size.sql
-- Size: a launch's body may be as large as the tenant allows for its kind, and as a gateway has read.

CREATE OR REPLACE FUNCTION perimeter_private.size_of(launch perimeter_private.launch)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce((launch).body_bytes, octet_length((launch).payload::text));

CREATE OR REPLACE FUNCTION perimeter_private.size_limit(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (launch).models IS null THEN (limits).max_body_bytes ELSE (limits).max_call_bytes END;

CREATE OR REPLACE FUNCTION perimeter_private.size_ceiling(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN least(perimeter_private.size_limit(launch, limits), (launch).max_body_bytes);

CREATE OR REPLACE FUNCTION perimeter_private.is_too_large(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN perimeter_private.size_of(launch) > perimeter_private.size_ceiling(launch, limits); -- gate: size

CREATE OR REPLACE FUNCTION perimeter_private.size_refusal(
    launch perimeter_private.launch, limits perimeter_private.tenants
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_limit text := CASE WHEN launch.models IS NULL THEN 'max_body_bytes' ELSE 'max_call_bytes' END;
    v_ceiling bigint := perimeter_private.size_ceiling(launch, limits);
BEGIN
    RETURN perimeter_private.refusal(
        'input_too_large',
        concat(
            format('Input is larger than the limit of %s bytes', v_ceiling),
            CASE v_ceiling WHEN perimeter_private.size_limit(launch, limits) THEN
                perimeter_private.how_to_raise(v_limit)
            END
        ),
        jsonb_build_object('limit', v_limit, v_limit, v_ceiling, 'body_bytes', perimeter_private.size_of(launch))
    );
END;
$$;

-- >>> sql/30_gates/suspension.sql
-- Suspension: the emergency stop, for a tenant or any of its subjects.

-- The suspensions of any of a launch's or run's subjects, ended ones too.
CREATE OR REPLACE FUNCTION perimeter_private.suspensions_of(of_tenant text, who anyelement)
RETURNS SETOF perimeter_private.suspensions LANGUAGE sql STABLE AS $$
    SELECT found.* FROM perimeter_private.subjects(who, perimeter_private.scopes_of((who).tags)) AS s, LATERAL (
        SELECT * FROM perimeter_private.suspensions AS p
        WHERE p.tenant_id = of_tenant AND p.scope = s.scope AND p.subject = s.subject OFFSET 0
    ) AS found
$$;

-- NULL if the launch is not suspended.
CREATE OR REPLACE FUNCTION perimeter_private.suspension_refusal(
    tenant_id text, launch perimeter_private.launch, moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_last perimeter_private.suspensions;
    v_until timestamptz;
BEGIN
    SELECT * INTO v_last FROM perimeter_private.suspensions_of(tenant_id, launch) AS s
    WHERE s.ends_at > moment -- gate: suspension
    ORDER BY s.ends_at DESC, s.seq LIMIT 1;
    IF NOT FOUND THEN
        RETURN null;
    END IF;
    v_until := nullif(v_last.ends_at, 'infinity');
    RETURN perimeter_private.refusal(
        'suspended', 'Suspended: ' || v_last.reason,
        jsonb_build_object(
            'limit', 'suspension', 'scope', v_last.scope, 'subject', nullif(v_last.subject, ''),
            'until', perimeter_private.time_text(v_until)
        ),
        seconds_to_wait => perimeter_private.seconds_between(moment, v_until)
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.was_suspended(run perimeter_private.runs)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM perimeter_private.suspensions_of(run.tenant_id, run) AS s WHERE s.seq > run.seq);
END;
$$;

-- Whether a suspension has stopped this run. Runs are not marked, so that stopping any number of them is quick.
CREATE OR REPLACE FUNCTION perimeter_private.is_stopped(run perimeter_private.runs, state perimeter_private.states)
RETURNS boolean LANGUAGE sql STABLE
RETURN CASE WHEN (run).seq < (state).stopped_before THEN perimeter_private.was_suspended(run) ELSE false END;

-- >>> sql/30_gates/suspension_api.sql
CREATE OR REPLACE FUNCTION perimeter_private.suspended_subject(scope text, subject text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.check_scope(scope, subject);
    RETURN CASE WHEN scope = 'tenant' THEN '' ELSE perimeter_private.checked_id('subject', subject) END;
END;
$$;

-- A gateway's login is an operator. It says `as_admin` when it acts for a tenant's admin.
CREATE OR REPLACE FUNCTION perimeter_private.acts_as_operator(as_admin boolean)
RETURNS boolean LANGUAGE sql STABLE
RETURN as_admin IS false AND perimeter_private.is_operator(to_regrole(quote_ident(perimeter_private.caller())));

CREATE OR REPLACE FUNCTION perimeter.suspend(
    tenant_id text,
    reason text,
    scope text DEFAULT 'tenant',
    subject text DEFAULT null,
    until timestamptz DEFAULT null,
    as_admin boolean DEFAULT false
)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_subject text := perimeter_private.suspended_subject(scope, subject);
    v_by_operator boolean := perimeter_private.acts_as_operator(as_admin);
    v_ends_at timestamptz;
    v_stopped integer;
    v_queued uuid[];
BEGIN
    PERFORM perimeter_private.check_reason(reason);
    PERFORM perimeter_private.check_future('until', until, v_now);
    v_state := perimeter_private.caught_up(v_state, v_now);
    -- Of two, the longer stands.
    SELECT greatest(max(s.ends_at), coalesce(until, 'infinity')) INTO v_ends_at FROM perimeter_private.suspensions AS s
    WHERE s.tenant_id = tenant_id AND s.scope = scope AND s.subject = v_subject AND s.by_operator = v_by_operator;
    SELECT count(*), array_agg(r.run_id) FILTER (WHERE r.status = 'queued') INTO v_stopped, v_queued
    FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.lease_until IS NOT NULL
        AND perimeter_private.subject_of(scope, r) = v_subject AND NOT perimeter_private.is_stopped(r, v_state);

    v_state.stopped_before := perimeter_private.seal(v_state, v_now, 'suspension.began', jsonb_build_object(
        'scope', scope, 'subject', subject, 'reason', reason,
        'until', perimeter_private.time_text(nullif(v_ends_at, 'infinity')),
        'by_operator', v_by_operator, 'stopped_runs', v_stopped
    ));
    INSERT INTO perimeter_private.suspensions AS s
        (tenant_id, scope, subject, by_operator, reason, seq, began_at, ends_at, updated_at)
    VALUES (
        tenant_id, scope, v_subject, v_by_operator, reason, v_state.stopped_before,
        v_now, coalesce(until, 'infinity'), v_now
    )
    ON CONFLICT ON CONSTRAINT suspensions_pkey DO UPDATE SET
        reason = excluded.reason, seq = excluded.seq, began_at = excluded.began_at, ends_at = excluded.ends_at
    WHERE excluded.ends_at >= s.ends_at; -- gate: the longer suspension stands
    UPDATE perimeter_private.states AS s
    SET stopped_before = v_state.stopped_before, suspended_until = greatest(s.suspended_until, v_ends_at)
    WHERE s.tenant_id = tenant_id;

    PERFORM perimeter_private.cancel_queued(tenant_id, v_queued[:1000], v_now);
    RETURN v_stopped;
END;
$$;

COMMENT ON FUNCTION perimeter.suspend IS
'Refuses the launches of the tenant, or of one `subject` in a `scope` as budgets have them, until `resume` or `until`.
Suspending again never shortens a suspension. Returns how many open runs it stopped. They stay stopped: a queued one is
cancelled and never claimed, and a running one gets false from `heartbeat` and keeps its hold until it is finished. A
gateway passes `as_admin` when it acts for a tenant''s admin, and then has only an admin''s rights.';
GRANT EXECUTE ON FUNCTION perimeter.suspend TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.resume(
    tenant_id text,
    scope text DEFAULT 'tenant',
    subject text DEFAULT null,
    as_admin boolean DEFAULT false,
    by_operator boolean DEFAULT null
)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_subject text := perimeter_private.suspended_subject(scope, subject);
    v_by_operator boolean;
BEGIN
    SELECT bool_or(s.by_operator) INTO v_by_operator FROM perimeter_private.suspensions AS s
    WHERE s.tenant_id = tenant_id AND s.scope = scope AND s.subject = v_subject AND s.ends_at > v_now
        AND s.by_operator = coalesce(by_operator, s.by_operator);
    IF v_by_operator IS NULL THEN
        RAISE EXCEPTION '% is not suspended%', concat_ws(' ', scope, to_json(coalesce(subject, tenant_id))),
            CASE by_operator WHEN true THEN ' by an operator' WHEN false THEN ' by an admin' ELSE '' END
        USING ERRCODE = 'PP005';
    ELSIF v_by_operator AND NOT perimeter_private.acts_as_operator(as_admin) THEN
        PERFORM perimeter_private.operators_only('lifts an operator''s suspension');
    END IF;

    UPDATE perimeter_private.suspensions AS s SET ends_at = '-infinity'
    WHERE s.tenant_id = tenant_id AND s.scope = scope AND s.subject = v_subject AND s.by_operator = v_by_operator;
    UPDATE perimeter_private.states AS s
    SET suspended_until = (SELECT max(p.ends_at) FROM perimeter_private.suspensions AS p WHERE p.tenant_id = tenant_id)
    WHERE s.tenant_id = tenant_id;
    PERFORM perimeter_private.seal(v_state, v_now, 'suspension.lifted', jsonb_build_object(
        'scope', scope, 'subject', subject, 'by_operator', v_by_operator
    ));
END;
$$;

COMMENT ON FUNCTION perimeter.resume IS
'Lifts one suspension of exactly this scope and subject. An operator''s and an admin''s can stand side by side:
`by_operator` says which, and by default it is the operator''s if there is one. An admin cannot lift an operator''s.';
GRANT EXECUTE ON FUNCTION perimeter.resume TO perimeter_admin;

CREATE OR REPLACE VIEW perimeter.suspensions WITH (security_invoker = true) AS
SELECT
    s.tenant_id,
    s.scope,
    nullif(s.subject, '') AS subject,
    s.reason,
    s.by_operator,
    s.began_at,
    nullif(s.ends_at, 'infinity') AS until,
    s.seq
FROM perimeter_private.suspensions AS s
CROSS JOIN perimeter_private.clock() AS c (moment)
WHERE s.ends_at > c.moment;

COMMENT ON VIEW perimeter.suspensions IS 'The suspensions in force. `seq` is the event that sealed each.';
GRANT SELECT ON perimeter.suspensions, perimeter_private.suspensions TO perimeter_auditor;

-- >>> sql/40_budget/alerts.sql
-- A threshold, or a subject's first refusal, alerts once in a period. It arms again when more amount or credit
-- raises the ceiling. That is worked out when it next matters, so raising a budget touches no counter.

-- Notes the thresholds that the spend of `portions`, which is counted already, has passed. Returns their events.
CREATE OR REPLACE FUNCTION perimeter_private.pass_thresholds(
    state perimeter_private.states, portions perimeter_private.portion[], moment timestamptz
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
    v_fraction numeric;
    v_events perimeter_private.event[];
BEGIN
    FOR v_counter IN
        SELECT b AS budget, s.subject, n.spent, n.credit, n.ceiling, f.passed, f.alerted
        FROM perimeter_private.subtotals_of(portions, state.budget_scopes) AS s,
            perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b,
            perimeter_private.in_unit(b.unit, s.cost, s.tokens, s.runs) AS added (amount),
            perimeter_private.balance(b, s.subject, perimeter_private.holds_in(state), moment) AS n,
            LATERAL (
                SELECT
                    array_agg(t.fraction) FILTER (WHERE t.reached AND t.armed) AS passed,
                    array_agg(t.fraction) FILTER (WHERE t.reached OR NOT t.armed) AS alerted
                FROM (
                    SELECT
                        a.fraction,
                        n.spent >= a.fraction * n.ceiling AS reached, -- gate: a threshold is reached
                        a.fraction <> ALL (n.alerted) OR (
                            n.ceiling > coalesce(n.alerted_ceiling, 0) -- gate: a threshold arms again
                            AND n.spent - added.amount < a.fraction * n.ceiling
                        ) AS armed
                    FROM unnest(b.alert_at) AS a (fraction)
                ) AS t
            ) AS f
        WHERE added.amount > 0 AND perimeter_private.counts_spend(b, moment) AND f.passed IS NOT NULL AND NOT n.replaced
        ORDER BY b.name COLLATE "C", s.subject COLLATE "C"
    LOOP
        UPDATE perimeter_private.budget_spend AS c SET alerted = v_counter.alerted, alerted_ceiling = v_counter.ceiling
        WHERE c.tenant_id = state.tenant_id AND c.counter_id = (v_counter.budget).counter_id
            AND c.period_start = perimeter_private.period_start(v_counter.budget, moment)
            AND c.subject = v_counter.subject;
        FOREACH v_fraction IN ARRAY v_counter.passed LOOP
            v_events := array_append(v_events, perimeter_private.event('budget.threshold', (
                perimeter_private.balance_json(
                    v_counter.budget, v_counter.subject, v_counter.spent, v_counter.credit, moment
                ) || jsonb_build_object('fraction', v_fraction)
            )::text));
        END LOOP;
    END LOOP;
    RETURN v_events;
END;
$$;

-- Notes the ceiling at which a subject was refused. A refusal is no activity, so it puts off no forgetting.
CREATE OR REPLACE FUNCTION perimeter_private.note_refusal(
    budget perimeter_private.budgets, of_subject text, ceiling numeric, moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.budget_spend (
        tenant_id, counter_id, period_start, subject, spent, refused_ceiling, first_at, last_at, sweep_at
    )
    VALUES (
        budget.tenant_id, budget.counter_id, perimeter_private.period_start(budget, moment), of_subject, 0, ceiling,
        null, moment, perimeter_private.first_sweep(budget, moment)
    )
    ON CONFLICT (tenant_id, counter_id, period_start, subject) DO UPDATE SET refused_ceiling = excluded.refused_ceiling;
END;
$$;

-- >>> sql/40_budget/calendar.sql
-- A budget's periods, derived from the clock. Minutes and hours are counted in real time, so the hour that repeats
-- when clocks go back is a period of its own. Longer periods are counted on the local calendar.

-- Where clocks go back, a local time comes twice. PostgreSQL takes the second; a period begins at the first.
CREATE OR REPLACE FUNCTION perimeter_private.first_moment(local_time timestamp, time_zone text)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN timezone(time_zone, local_time) - CASE
    WHEN timezone(time_zone, timezone(time_zone, local_time) - interval '1 hour') = local_time THEN interval '1 hour'
    ELSE interval '0'
END;

-- The start of the period `ahead` of the one that holds `moment`, where periods repeat from `starts_at`. Each is
-- counted from there, so 31 January gives 28 February, then 31 March. It is a definer only so that views, whose
-- readers cannot name first_moment, can call it.
CREATE OR REPLACE FUNCTION perimeter_private.anchored_start(
    period text, time_zone text, starts_at timestamptz, moment timestamptz, ahead integer
)
RETURNS timestamptz LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_length interval := ('1 ' || period)::interval;
    v_anchor timestamp := timezone(time_zone, starts_at);
    v_local timestamp := timezone(time_zone, moment);
    v_count integer;
BEGIN
    IF period IN ('minute', 'hour') THEN
        RETURN date_bin(v_length, moment, starts_at) + ahead * v_length;
    END IF;
    -- From a period that is surely not too early, step back.
    v_count := 1 + CASE period
        WHEN 'month' THEN 12 * (extract(YEAR FROM v_local) - extract(YEAR FROM v_anchor))
            + extract(MONTH FROM v_local) - extract(MONTH FROM v_anchor)
        ELSE floor(extract(EPOCH FROM v_local - v_anchor) / extract(EPOCH FROM v_length))
    END;
    WHILE perimeter_private.first_moment(v_anchor + v_count * v_length, time_zone) > moment LOOP
        v_count := v_count - 1;
    END LOOP;
    RETURN perimeter_private.first_moment(v_anchor + (v_count + ahead) * v_length, time_zone);
END;
$$;

-- Names a period. Where midnight comes twice this is the second one, an hour into the day. A budget on open runs
-- counts no spend, and has days only so that its refusals alert once in each.
CREATE OR REPLACE FUNCTION perimeter_private.period_start(budget perimeter_private.budgets, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE
    WHEN (budget).period = 'total' THEN '-infinity'
    WHEN (budget).starts_at IS null THEN date_trunc(replace((budget).period, 'open', 'day'), moment, (budget).time_zone)
    ELSE perimeter_private.anchored_start((budget).period, (budget).time_zone, (budget).starts_at, moment, 0)
END;

CREATE OR REPLACE FUNCTION perimeter_private.period_end(budget perimeter_private.budgets, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE
    WHEN (budget).period IN ('total', 'open') THEN null
    WHEN (budget).starts_at IS NOT null
        THEN perimeter_private.anchored_start((budget).period, (budget).time_zone, (budget).starts_at, moment, 1)
    WHEN (budget).period IN ('minute', 'hour')
        THEN date_trunc((budget).period, moment, (budget).time_zone) + ('1 ' || (budget).period)::interval
    ELSE perimeter_private.first_moment(
        date_trunc((budget).period, timezone((budget).time_zone, moment)) + ('1 ' || (budget).period)::interval,
        (budget).time_zone
    )
END;

-- Whether a budget counts spend of this time at all.
CREATE OR REPLACE FUNCTION perimeter_private.counts_spend(budget perimeter_private.budgets, moment timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (budget).period <> 'open' AND ((budget).period = 'total' AND moment < (budget).starts_at) IS NOT true;

-- The earliest spend that a budget counts at a moment. The hour allows for a day with two midnights.
CREATE OR REPLACE FUNCTION perimeter_private.counts_since(budget perimeter_private.budgets, moment timestamptz)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_start timestamptz := perimeter_private.period_start(budget, moment);
BEGIN
    RETURN CASE
        WHEN budget.period = 'total' THEN coalesce(budget.starts_at, '-infinity')
        WHEN perimeter_private.period_start(budget, v_start - interval '1 hour') = v_start
            THEN v_start - interval '1 hour'
        ELSE v_start
    END;
END;
$$;

GRANT EXECUTE ON FUNCTION
perimeter_private.first_moment, perimeter_private.anchored_start,
perimeter_private.period_start, perimeter_private.period_end
TO perimeter_service, perimeter_auditor;

-- >>> sql/40_budget/count.sql
-- Keeps the budgets' counters, as spend is booked and refunded.

-- When a sweep should first look at a new counter. It finds the true time then.
CREATE OR REPLACE FUNCTION perimeter_private.first_sweep(budget perimeter_private.budgets, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + least((budget).forget_after, CASE WHEN (budget).period <> 'total' THEN interval '1 hour' END);

-- Counts new spend in every budget that it falls under, each counter once. `portions` are what `entries` add.
-- Returns the thresholds that this passes.
CREATE OR REPLACE FUNCTION perimeter_private.count_spend(
    state perimeter_private.states,
    entries perimeter_private.ledger[],
    portions perimeter_private.portion[],
    moment timestamptz
)
RETURNS perimeter_private.event[] LANGUAGE plpgsql AS $$
DECLARE
    v_watched boolean;
BEGIN
    WITH counted AS (
        INSERT INTO perimeter_private.budget_spend AS c (
            tenant_id, counter_id, period_start, subject, spent, watch_from, first_at, last_at, sweep_at
        )
        SELECT
            b.tenant_id, b.counter_id, perimeter_private.period_start(b, moment), s.subject,
            perimeter_private.in_unit(b.unit, s.cost, s.tokens, s.runs), least(b.alert_at[1], 1) * b.amount,
            moment, moment, perimeter_private.first_sweep(b, moment)
        FROM perimeter_private.subtotals_of(portions, state.budget_scopes) AS s,
            perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b
        WHERE perimeter_private.counts_spend(b, moment)
        ON CONFLICT (tenant_id, counter_id, period_start, subject) DO UPDATE SET
            spent = c.spent + excluded.spent, watch_from = excluded.watch_from,
            first_at = least(c.first_at, moment), last_at = greatest(c.last_at, moment)
        RETURNING c.spent >= c.watch_from AS watched
    )
    SELECT c.watched INTO v_watched FROM counted AS c WHERE c.watched;

    IF v_watched IS NOT TRUE THEN
        RETURN null;
    ELSIF state.credit_until > moment THEN
        PERFORM perimeter_private.use_credits(state, entries, portions, moment);
    END IF;
    RETURN perimeter_private.pass_thresholds(state, portions, moment);
END;
$$;

-- Takes a refund off the counters that hold its charge. A period that is over gets nothing back, nor does a subject
-- that has started afresh since.
CREATE OR REPLACE FUNCTION perimeter_private.count_refund(
    state perimeter_private.states, entry perimeter_private.ledger
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
BEGIN
    IF state.credit_until IS NOT NULL THEN
        PERFORM perimeter_private.refund_credits(entry);
    END IF;
    FOR v_counter IN
        SELECT b.*, s.subject AS of_subject, perimeter_private.period_start(b, entry.effective_at) AS period_start
        FROM perimeter_private.subjects(entry, state.budget_scopes) AS s,
            perimeter_private.budgets_of(entry.tenant_id, s.scope, s.subject) AS b
        WHERE perimeter_private.counts_spend(b, entry.effective_at)
            AND perimeter_private.period_start(b, entry.effective_at)
            >= perimeter_private.period_start(b, entry.booked_at)
    LOOP
        UPDATE perimeter_private.budget_spend AS c
        SET spent = c.spent + least(perimeter_private.in_unit(v_counter.unit, entry.amount, entry.tokens, 0), 0)
        WHERE c.tenant_id = entry.tenant_id AND c.counter_id = v_counter.counter_id
            AND c.period_start = v_counter.period_start AND c.subject = v_counter.of_subject
            AND (v_counter.forget_after IS NULL OR c.first_at <= entry.effective_at);
    END LOOP;
END;
$$;

-- Removes the counters of a subject where it is forgotten. It comes before anything that would make such a
-- subject active, and so bring its old spend back.
CREATE OR REPLACE FUNCTION perimeter_private.start_afresh(
    state perimeter_private.states, scope text, of_subject text, moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
BEGIN
    FOR v_counter IN
        SELECT b.counter_id, perimeter_private.period_start(b, moment) AS period_start
        FROM perimeter_private.budgets_of(state.tenant_id, scope, of_subject) AS b,
            perimeter_private.balance(b, of_subject, perimeter_private.holds_in(state), moment) AS n
        WHERE n.forgotten
    LOOP
        DELETE FROM perimeter_private.budget_spend AS c
        WHERE c.tenant_id = state.tenant_id AND c.counter_id = v_counter.counter_id
            AND c.period_start = v_counter.period_start AND c.subject = of_subject;
    END LOOP;
END;
$$;

-- >>> sql/40_budget/credit_refunds.sql
-- A refund leaves the credits as they would be had the true cost been booked. It comes off its own charge's uses, and
-- what that frees, of the budget's amount or of a credit, goes to the subject's later spend that had to do without.
-- An `account` is any credit of the budget and subject in question.

-- Whether a credit has something left, and was there to pay for a use before the one that did, or where none did.
CREATE OR REPLACE FUNCTION perimeter_private.should_have_paid(
    credit perimeter_private.credits, used perimeter_private.credit_uses, payer perimeter_private.credits
)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (credit).used < (credit).amount
AND (credit).seq < (used).seq AND least((credit).expires_at, (credit).revoked_at) > (used).effective_at
AND (((credit).expires_at, (credit).seq) >= ((payer).expires_at, (payer).seq)) IS NOT true;

-- Changes what a credit, or none, has paid for the entry of `used`.
CREATE OR REPLACE FUNCTION perimeter_private.change_use(used perimeter_private.credit_uses, payer uuid, change numeric)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_row record;
BEGIN
    SELECT max(u.place) + 1 AS next_place, min(u.place) FILTER (WHERE u.credit_id IS NOT DISTINCT FROM payer) AS place
    INTO v_row FROM perimeter_private.credit_uses AS u
    WHERE (u.tenant_id, u.run_id, u.seq, u.effective_at, u.budget, u.unit)
        = (used.tenant_id, used.run_id, used.seq, used.effective_at, used.budget, used.unit);
    used.place := coalesce(v_row.place, v_row.next_place, 1);
    used.credit_id := payer;
    used.amount := change;
    INSERT INTO perimeter_private.credit_uses AS u VALUES (used.*)
    ON CONFLICT ON CONSTRAINT credit_uses_pkey DO UPDATE SET amount = u.amount + change
    RETURNING u.ctid AS place, u.amount INTO v_row;
    DELETE FROM perimeter_private.credit_uses AS u WHERE u.ctid = v_row.place AND v_row.amount = 0;
    IF payer IS NOT NULL THEN
        PERFORM perimeter_private.take_from_credit(used.tenant_id, payer, change, used.effective_at);
    END IF;
END;
$$;

-- The subject's own spend of `spent_at`, which no credit paid for, has fallen by `freed`. Later uses in the same
-- counter give way to the budget's amount, as far as that now reaches. Returns the credits that got something back.
CREATE OR REPLACE FUNCTION perimeter_private.pass_on_amount(
    account perimeter_private.credits, after_seq bigint, spent_at timestamptz, freed numeric
)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_use perimeter_private.credit_uses;
    v_part numeric;
    v_repaid uuid[];
BEGIN
    FOR v_use IN
        SELECT * FROM perimeter_private.credit_uses AS u
        WHERE u.tenant_id = account.tenant_id AND u.subject = account.subject AND u.budget = account.budget
            AND u.scope = account.scope AND u.unit = account.unit AND u.seq > after_seq
            AND u.counted_since <= spent_at AND freed > 0
        ORDER BY u.seq, u.credit_id NULLS LAST
    LOOP
        v_part := least(v_use.amount, freed - v_use.overspent);
        UPDATE perimeter_private.credit_uses AS u SET overspent = greatest(u.overspent - freed, 0)
        WHERE (u.tenant_id, u.run_id, u.seq, u.effective_at, u.budget, u.unit, u.place)
            = (v_use.tenant_id, v_use.run_id, v_use.seq, v_use.effective_at, v_use.budget, v_use.unit, v_use.place)
            AND u.overspent > 0;
        CONTINUE WHEN v_part <= 0;
        PERFORM perimeter_private.change_use(v_use, v_use.credit_id, -v_part);
        CONTINUE WHEN v_use.credit_id IS NULL;
        v_repaid := v_repaid || v_use.credit_id;
        freed := freed - v_part;
        EXIT WHEN freed = 0;
    END LOOP;
    RETURN v_repaid;
END;
$$;

-- Lets credits that got something back pay for the uses that they should have, the earliest first.
CREATE OR REPLACE FUNCTION perimeter_private.pass_on_credits(
    account perimeter_private.credits, first_seq bigint, repaid uuid[]
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_next record;
    v_use perimeter_private.credit_uses;
BEGIN
    WHILE repaid IS NOT NULL LOOP
        WITH spare AS MATERIALIZED (
            SELECT c AS credit FROM perimeter_private.credits AS c
            WHERE c.tenant_id = account.tenant_id AND c.credit_id = ANY (repaid) AND c.used < c.amount
        )
        SELECT u AS used, (s.credit).credit_id, least(u.amount, (s.credit).amount - (s.credit).used) AS part
        INTO v_next
        FROM perimeter_private.credit_uses AS u
        LEFT JOIN perimeter_private.credits AS payer ON u.tenant_id = payer.tenant_id AND u.credit_id = payer.credit_id
        INNER JOIN spare AS s
            ON u.credit_id IS DISTINCT FROM (s.credit).credit_id
                AND perimeter_private.should_have_paid(s.credit, u, payer)
        WHERE u.tenant_id = account.tenant_id AND u.subject = account.subject AND u.budget = account.budget
            AND u.scope = account.scope AND u.unit = account.unit AND u.seq >= first_seq
            AND EXISTS (SELECT FROM spare)
        ORDER BY u.seq, (s.credit).expires_at, (s.credit).seq LIMIT 1;
        EXIT WHEN NOT FOUND;

        v_use := v_next.used;
        first_seq := v_use.seq;
        PERFORM perimeter_private.change_use(v_use, v_next.credit_id, v_next.part);
        PERFORM perimeter_private.change_use(v_use, v_use.credit_id, -v_next.part);
        repaid := repaid || CASE
            WHEN v_use.credit_id IS NOT NULL THEN ARRAY[v_use.credit_id]
            ELSE perimeter_private.pass_on_amount(account, v_use.seq, v_use.effective_at, v_next.part)
        END;
    END LOOP;
END;
$$;

-- Gives a refund back in one account: to what paid for its charge, the last first, and then on.
CREATE OR REPLACE FUNCTION perimeter_private.refund_account(
    account perimeter_private.credits, entry perimeter_private.ledger
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_due numeric := -perimeter_private.in_unit(account.unit, entry.amount, entry.tokens, 0);
    v_own_part numeric := v_due;
    v_use perimeter_private.credit_uses;
    v_repaid uuid[];
    v_charge_seq bigint := (
        SELECT min(l.seq) FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = entry.tenant_id AND l.run_id = entry.run_id AND l.effective_at = entry.effective_at
    );
BEGIN
    FOR v_use IN
        SELECT u.* FROM perimeter_private.credit_uses AS u
        LEFT JOIN perimeter_private.credits AS c ON u.tenant_id = c.tenant_id AND u.credit_id = c.credit_id
        WHERE u.tenant_id = entry.tenant_id AND u.run_id = entry.run_id AND u.effective_at = entry.effective_at
            AND u.budget = account.budget AND u.unit = account.unit AND (u.scope <> account.scope) IS NOT TRUE
        ORDER BY u.seq DESC, c.expires_at DESC, c.seq DESC
    LOOP
        EXIT WHEN v_due = 0;
        v_use.amount := least(v_use.amount, v_due);
        v_due := v_due - v_use.amount;
        PERFORM perimeter_private.change_use(v_use, v_use.credit_id, -v_use.amount);
        IF v_use.credit_id IS NOT NULL THEN
            v_repaid := v_repaid || v_use.credit_id;
            v_own_part := v_own_part - v_use.amount;
        END IF;
    END LOOP;
    v_repaid := v_repaid || perimeter_private.pass_on_amount(account, v_charge_seq, entry.effective_at, v_own_part);
    PERFORM perimeter_private.pass_on_credits(account, v_charge_seq, v_repaid);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.refund_credits(entry perimeter_private.ledger)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_account perimeter_private.credits;
BEGIN
    FOR v_account IN
        SELECT DISTINCT ON (c.budget, c.scope, c.unit) c.*
        FROM perimeter_private.subjects(entry, perimeter_private.scopes_of(entry.tags)) AS s, LATERAL (
            SELECT * FROM perimeter_private.credits AS n
            WHERE n.tenant_id = entry.tenant_id AND n.subject = s.subject AND n.scope = s.scope OFFSET 0
        ) AS c
        WHERE perimeter_private.in_unit(c.unit, entry.amount, entry.tokens, 0) < 0
    LOOP
        PERFORM perimeter_private.refund_account(v_account, entry);
    END LOOP;
END;
$$;

-- >>> sql/40_budget/credit_uses.sql
-- Spend uses a period's amount first, then credits, soonest expiry first.

-- What a subject's entries use, once its own spend has come to the budget's amount. `past_amount` is how far past
-- that it was before them, and negative if it was short. The entries are laid end to end, and so are the credits;
-- each overlap is a use.
CREATE OR REPLACE FUNCTION perimeter_private.uses_for(
    budget perimeter_private.budgets, subject text, entries perimeter_private.ledger[], past_amount numeric,
    moment timestamptz
)
RETURNS TABLE (run_id uuid, seq bigint, place bigint, credit_id uuid, amount numeric, overspent numeric)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH needs AS (
        SELECT e.run_id, e.seq, p.amount, sum(p.amount) OVER (ORDER BY e.seq) + least(past_amount, 0) AS upper_end
        FROM unnest(entries) AS e, perimeter_private.spent_in(e) AS s,
            perimeter_private.in_unit(budget.unit, s.cost, s.tokens, s.runs) AS p (amount)
        WHERE e.effective_at = moment AND perimeter_private.subject_of(budget.scope, e) = subject
    ),
    credits AS (
        SELECT c.credit_id, row_number() OVER turn AS place,
            sum(c.remaining) OVER turn - c.remaining AS lower_end, sum(c.remaining) OVER turn AS upper_end
        FROM perimeter_private.live_credits(budget, subject, moment) AS c WINDOW turn AS (ORDER BY c.expires_at, c.seq)
    ),
    beyond AS (SELECT count(*) + 1 AS place, coalesce(max(c.upper_end), 0) AS lower_end FROM credits AS c),
    supply AS (
        SELECT * FROM credits AS c WHERE c.lower_end < (SELECT max(n.upper_end) FROM needs AS n)
        UNION ALL
        SELECT null, b.place, b.lower_end, 'infinity' FROM beyond AS b
    )
    SELECT n.run_id, n.seq, s.place, s.credit_id, o.amount,
        greatest(past_amount, 0) + greatest(n.upper_end - n.amount - b.lower_end, 0)
    FROM needs AS n, supply AS s, beyond AS b,
        LATERAL (SELECT least(n.upper_end, s.upper_end) - greatest(n.upper_end - n.amount, s.lower_end)) AS o (amount)
    WHERE o.amount > 0;
END;
$$;

-- Takes an amount from a credit, or with a negative one gives it back. The budget's counter of `spent_at` notes it.
CREATE OR REPLACE FUNCTION perimeter_private.take_from_credit(
    of_tenant text, of_credit uuid, taken numeric, spent_at timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_credit perimeter_private.credits;
    v_budget perimeter_private.budgets;
BEGIN
    UPDATE perimeter_private.credits AS c
    SET used = c.used + taken, usable = c.revoked_at IS NULL AND c.used + taken < c.amount
    WHERE c.tenant_id = of_tenant AND c.credit_id = of_credit RETURNING c.* INTO v_credit;
    SELECT * INTO v_budget FROM perimeter_private.budgets AS b
    WHERE b.tenant_id = of_tenant AND b.name = v_credit.budget AND b.scope = v_credit.scope AND b.unit = v_credit.unit;
    UPDATE perimeter_private.budget_spend AS s SET from_credit = s.from_credit + taken
    WHERE s.tenant_id = of_tenant AND s.counter_id = v_budget.counter_id AND s.subject = v_credit.subject
        AND s.period_start = perimeter_private.period_start(v_budget, spent_at)
        AND perimeter_private.counts_spend(v_budget, spent_at)
        AND (v_budget.forget_after IS NULL OR s.first_at <= spent_at);
END;
$$;

-- Pays from credits for the part of `entries` that has taken a counter past its budget's amount. That part is noted
-- even if the credits are used up, since a refund may yet leave them something to pay it with.
CREATE OR REPLACE FUNCTION perimeter_private.use_credits(
    state perimeter_private.states,
    entries perimeter_private.ledger[],
    portions perimeter_private.portion[],
    moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_counter record;
    v_paid record;
BEGIN
    FOR v_counter IN
        SELECT b AS budget, s.subject, n.first_at, n.spent - n.from_credit - added.amount - b.amount AS past_amount
        FROM perimeter_private.subtotals_of(portions, state.budget_scopes) AS s,
            perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b,
            perimeter_private.in_unit(b.unit, s.cost, s.tokens, s.runs) AS added (amount),
            perimeter_private.balance(b, s.subject, perimeter_private.holds_in(state), moment) AS n
        WHERE added.amount > 0 AND perimeter_private.counts_spend(b, moment)
            AND n.spent - n.from_credit > b.amount AND NOT n.replaced
            AND (n.credit > 0 OR EXISTS (
                SELECT FROM perimeter_private.credits AS c
                WHERE c.tenant_id = state.tenant_id AND c.subject = s.subject AND c.budget = b.name
                    AND c.scope = b.scope AND c.unit = b.unit AND c.expires_at > moment AND c.revoked_at IS NULL
                OFFSET 0
            ))
    LOOP
        FOR v_paid IN
            WITH noted AS (
                INSERT INTO perimeter_private.credit_uses AS u (
                    tenant_id, run_id, seq, effective_at, budget, unit, place, credit_id, amount,
                    scope, subject, counted_since, overspent
                )
                SELECT
                    state.tenant_id, n.run_id, n.seq, moment, (v_counter.budget).name, (v_counter.budget).unit,
                    n.place, n.credit_id, n.amount,
                    (v_counter.budget).scope, v_counter.subject,
                    greatest(v_counter.first_at, perimeter_private.counts_since(v_counter.budget, moment)), n.overspent
                FROM perimeter_private.uses_for(
                    v_counter.budget, v_counter.subject, entries, v_counter.past_amount, moment
                ) AS n
                RETURNING u.credit_id, u.amount
            )
            SELECT n.credit_id, sum(n.amount) AS amount FROM noted AS n WHERE n.credit_id IS NOT NULL GROUP BY 1
        LOOP
            PERFORM perimeter_private.take_from_credit(state.tenant_id, v_paid.credit_id, v_paid.amount, moment);
        END LOOP;
    END LOOP;
END;
$$;

-- >>> sql/40_budget/credits.sql
CREATE OR REPLACE FUNCTION perimeter_private.credit_json(credit perimeter_private.credits)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'credit_id', (credit).credit_id, 'budget', (credit).budget, 'scope', (credit).scope,
    'subject', nullif((credit).subject, ''), 'unit', (credit).unit, 'reason', (credit).reason,
    'amount', perimeter_private.money_text((credit).amount), 'used', perimeter_private.money_text((credit).used),
    'expires_at', perimeter_private.time_text((credit).expires_at)
);

-- Whose a credit is: the budget's own subject, or for a budget for each, the one named.
CREATE OR REPLACE FUNCTION perimeter_private.credited_subject(budget perimeter_private.budgets, subject text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_own text := (SELECT min(r.name COLLATE "C") FROM perimeter_private.replacements(budget, subject) AS r);
BEGIN
    PERFORM perimeter_private.check_scope(budget.scope, subject);
    IF budget.subject NOT IN ('', subject) THEN
        PERFORM perimeter_private.bad_argument('subject', 'is not the one that this budget is for');
    ELSIF budget.scope <> 'tenant' AND budget.subject = '' AND subject IS NULL THEN
        PERFORM perimeter_private.bad_argument('subject', 'must be given, as this budget is for each ' || budget.scope);
    ELSIF v_own IS NOT NULL THEN
        PERFORM perimeter_private.bad_argument('subject', format(
            'has a budget of its own, %s, in the place of this one: grant the credit on that', to_json(v_own)
        ));
    END IF;
    RETURN coalesce(subject, budget.subject);
END;
$$;

-- The credits that have something left and no budget to spend it under, of all or those that `changed` bears on.
CREATE OR REPLACE FUNCTION perimeter_private.stranded_credits(
    state perimeter_private.states, changed perimeter_private.budgets, moment timestamptz
)
RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (state.credit_until > moment) IS NOT TRUE THEN
        RETURN '{}'::uuid[];
    END IF;
    RETURN ARRAY(
        SELECT c.credit_id FROM perimeter_private.credits AS c
        WHERE c.tenant_id = state.tenant_id AND c.usable AND c.expires_at > moment
            AND (c.budget = changed.name OR c.subject = changed.subject OR changed.name IS NULL)
            AND NOT EXISTS (
                SELECT FROM perimeter_private.budgets_of(c.tenant_id, c.scope, c.subject) AS b
                WHERE b.name = c.budget AND b.unit = c.unit
                    AND NOT EXISTS (SELECT FROM perimeter_private.replacements(b, c.subject))
            )
    );
END;
$$;

-- Raises if setting a budget has left a credit with none to serve. `before` are those that had none already.
CREATE OR REPLACE FUNCTION perimeter_private.check_none_stranded(
    state perimeter_private.states, changed perimeter_private.budgets, before uuid[]
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_credit perimeter_private.credits;
BEGIN
    SELECT * INTO v_credit FROM perimeter_private.credits AS c
    WHERE c.tenant_id = state.tenant_id AND c.credit_id IN (
        SELECT unnest(perimeter_private.stranded_credits(state, changed, changed.updated_at))
        EXCEPT SELECT unnest(before)
    )
    ORDER BY c.seq LIMIT 1;
    IF FOUND THEN
        PERFORM perimeter_private.bad_argument('name', format(
            '%s, with these terms, would leave %s unable to spend the credit %s, which has %s left. That needs the '
            'budget %s, with the scope %s and the unit %s, to apply%s. Keep that so, or revoke the credit first',
            to_json(changed.name), to_json(state.tenant_id), v_credit.credit_id,
            trim_scale(v_credit.amount - v_credit.used), to_json(v_credit.budget), v_credit.scope, v_credit.unit,
            ' to ' || to_json(nullif(v_credit.subject, ''))::text
        ));
    END IF;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.grant_credit(
    tenant_id text,
    budget text,
    amount numeric,
    subject text DEFAULT null,
    expires_at timestamptz DEFAULT null,
    idempotency_key text DEFAULT null,
    reason text DEFAULT null
)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_expires_at timestamptz := coalesce(expires_at, 'infinity');
    v_budget perimeter_private.budgets;
    v_subject text;
    v_amount numeric := perimeter_private.checked_money('amount', amount);
    v_credit perimeter_private.credits;
BEGIN
    -- A repeat may work out its expiry from the time again, and may come after the budget has changed.
    SELECT * INTO v_credit FROM perimeter_private.credits AS c
    WHERE c.tenant_id = tenant_id AND c.idempotency_key = idempotency_key;
    IF FOUND THEN
        IF (v_credit.budget, v_credit.subject, v_credit.amount, isfinite(v_credit.expires_at))
            IS DISTINCT FROM (budget, coalesce(subject, v_credit.subject), v_amount, isfinite(v_expires_at))
        THEN
            RAISE EXCEPTION 'idempotency_key % was already used with other arguments', to_json(idempotency_key)
            USING ERRCODE = 'PP003';
        END IF;
        RETURN v_credit.credit_id;
    END IF;

    v_budget := perimeter_private.read_budget(tenant_id, 'budget', budget);
    v_subject := perimeter_private.credited_subject(v_budget, subject);
    v_amount := perimeter_private.checked_amount('amount', amount, v_budget.unit);
    PERFORM perimeter_private.check_future('expires_at', expires_at, v_now);
    IF v_amount = 0 THEN
        PERFORM perimeter_private.bad_argument('amount', 'must be above 0');
    ELSIF reason IS NOT NULL THEN
        PERFORM perimeter_private.check_reason(reason);
    END IF;
    INSERT INTO perimeter_private.credits AS c (
        tenant_id, credit_id, budget, scope, subject, unit, amount, expires_at,
        idempotency_key, reason, seq, granted_at, updated_at
    )
    VALUES (
        tenant_id, gen_random_uuid(), budget, v_budget.scope, v_subject, v_budget.unit, v_amount, v_expires_at,
        perimeter_private.checked_id_or_null('idempotency_key', idempotency_key), reason, v_state.seq + 1, v_now, v_now
    )
    RETURNING c.* INTO v_credit;
    UPDATE perimeter_private.states AS s SET credit_until = greatest(s.credit_until, v_expires_at)
    WHERE s.tenant_id = tenant_id;
    PERFORM perimeter_private.seal(v_state, v_now, 'credit.granted', perimeter_private.credit_json(v_credit) - 'used');
    RETURN v_credit.credit_id;
END;
$$;

COMMENT ON FUNCTION perimeter.grant_credit IS
'Adds to a budget, in its unit, and returns the credit''s id. A budget for each needs a `subject`. Spend uses the
period''s amount first, then credits, soonest expiry first; what is left of a credit carries over until `expires_at`.
A repeat with the same `idempotency_key` returns the first credit, with its expiry, and grants nothing.';
GRANT EXECUTE ON FUNCTION perimeter.grant_credit TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.revoke_credit(tenant_id text, credit_id uuid)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_credit perimeter_private.credits;
BEGIN
    PERFORM perimeter_private.check_given('credit_id', credit_id);
    SELECT * INTO v_credit FROM perimeter_private.credits AS c
    WHERE c.tenant_id = tenant_id AND c.credit_id = credit_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'credit_id % is not a credit of this tenant', credit_id USING ERRCODE = 'PP005';
    ELSIF v_credit.revoked_at IS NULL THEN
        UPDATE perimeter_private.credits AS c SET revoked_at = v_now, usable = false
        WHERE c.tenant_id = tenant_id AND c.credit_id = credit_id;
        PERFORM perimeter_private.seal(v_state, v_now, 'credit.revoked', perimeter_private.credit_json(v_credit));
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.revoke_credit IS
'Takes away what is left of a credit. What it has paid for stays paid. A repeat does nothing.';
GRANT EXECUTE ON FUNCTION perimeter.revoke_credit TO perimeter_operator;

CREATE OR REPLACE VIEW perimeter.credits WITH (security_invoker = true) AS
SELECT
    c.tenant_id,
    c.credit_id,
    c.budget,
    nullif(c.subject, '') AS subject,
    c.amount,
    c.used,
    CASE WHEN c.usable AND c.expires_at > n.moment THEN c.amount - c.used ELSE 0 END AS remaining,
    nullif(c.expires_at, 'infinity') AS expires_at,
    c.revoked_at,
    c.scope,
    c.unit,
    c.reason,
    c.idempotency_key,
    c.granted_at,
    c.seq
FROM perimeter_private.credits AS c
CROSS JOIN perimeter_private.clock() AS n (moment);

COMMENT ON VIEW perimeter.credits IS
'Every credit granted. `remaining` is 0 once it has expired or been revoked. A credit serves the budget of its name,
scope and unit, and lies unused while there is none.';
GRANT SELECT ON perimeter.credits, perimeter_private.credits TO perimeter_service, perimeter_auditor;

-- >>> sql/40_budget/history.sql
-- Counts a budget from the ledger: for a new one, and for reconcile.

-- What a budget counts of the ledger from the current period on, entry by entry. It reads the entries sealed after
-- after_seq and up to through_seq; `of_runs`, if given, are their runs. For a budget that forgets, `busy_from` is
-- when a charge's run was admitted.
CREATE OR REPLACE FUNCTION perimeter_private.entries_counted(
    of_budget perimeter_private.budgets, moment timestamptz, after_seq bigint, through_seq bigint, of_runs uuid[]
)
RETURNS TABLE (subject text, busy_from timestamptz, effective_at timestamptz, spent numeric, from_credit numeric)
LANGUAGE sql STABLE AS $$
    SELECT
        e.subject,
        least(e.effective_at, CASE WHEN e.is_charge AND (of_budget).forget_after IS NOT NULL THEN (
            SELECT r.created_at FROM perimeter_private.runs AS r
            WHERE r.tenant_id = (of_budget).tenant_id AND r.run_id = e.run_id
        ) END),
        e.effective_at, e.spent, e.from_credit
    FROM (
        SELECT
            perimeter_private.subject_of((of_budget).scope, l) AS subject, l.effective_at, l.seq, l.run_id,
            perimeter_private.in_unit((of_budget).unit, l.amount, l.tokens, (l.kind = 'charge')::integer) AS spent,
            0::numeric AS from_credit, l.kind = 'charge' AS is_charge
        FROM perimeter_private.ledger AS l
        -- A correction that changes nothing is no activity.
        WHERE l.tenant_id = (of_budget).tenant_id AND (l.kind = 'charge' OR l.amount <> 0 OR l.tokens <> 0)
        UNION ALL
        SELECT c.subject, u.effective_at, u.seq, u.run_id, 0, u.amount, false
        FROM perimeter_private.credit_uses AS u
        INNER JOIN perimeter_private.credits AS c ON u.tenant_id = c.tenant_id AND u.credit_id = c.credit_id
        WHERE u.tenant_id = (of_budget).tenant_id
            AND c.budget = (of_budget).name AND c.scope = (of_budget).scope AND c.unit = (of_budget).unit
    ) AS e
    WHERE e.effective_at >= (SELECT perimeter_private.counts_since(of_budget, moment))
        AND e.seq > after_seq AND e.seq <= through_seq AND (of_runs IS NULL OR e.run_id = ANY (of_runs))
        AND e.subject IS NOT NULL AND (of_budget).subject IN ('', e.subject) AND (of_budget).period <> 'open'
$$;

-- The counters that the ledger's entries between two events come to, `with_pruned` spend or without. A budget that
-- forgets counts a subject from the last time that it had had no open run, and booked nothing, for that long.
CREATE OR REPLACE FUNCTION perimeter_private.recount(
    budget perimeter_private.budgets, moment timestamptz, after_seq bigint, through_seq bigint, with_pruned boolean
)
RETURNS TABLE (
    period_start timestamptz, subject text, spent numeric, from_credit numeric, carried numeric,
    first_at timestamptz, last_at timestamptz
)
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_custom_plan SET enable_seqscan = on SET jit = off SET work_mem = '64MB'
AS $$
DECLARE
    v_start timestamptz := perimeter_private.period_start(budget, moment);
    v_since timestamptz := perimeter_private.counts_since(budget, moment);
    v_end timestamptz := coalesce(perimeter_private.period_end(budget, moment), 'infinity');
    v_runs uuid[] := CASE WHEN after_seq > 0 THEN perimeter_private.runs_sealed_after(budget.tenant_id, after_seq) END;
BEGIN
    RETURN QUERY
    WITH entries AS NOT MATERIALIZED (
        SELECT e.*, 0::numeric AS carried, 0::numeric AS at_least
        FROM perimeter_private.entries_counted(budget, moment, after_seq, through_seq, v_runs) AS e
        UNION ALL
        SELECT c.subject, c.first_at, c.last_at, 0, c.from_credit, c.spent, 0
        FROM perimeter_private.carried_counted(budget, v_since) AS c WHERE with_pruned
        UNION ALL
        SELECT k.subject, k.first_at, k.last_at, 0, 0, 0, k.spent
        FROM perimeter_private.pruned_at_least(budget, moment) AS k WHERE with_pruned
    ),
    busy (subject, since, until) AS (
        SELECT e.subject, e.busy_from, e.effective_at FROM entries AS e
        UNION ALL
        SELECT perimeter_private.subject_of(budget.scope, r), r.created_at, moment FROM perimeter_private.runs AS r
        WHERE r.tenant_id = budget.tenant_id AND r.lease_until IS NOT NULL
    ),
    fresh_starts AS (
        SELECT g.subject, CASE
            WHEN max(g.busy_until) + budget.forget_after <= moment THEN 'infinity'
            ELSE max(g.since) FILTER (WHERE g.since >= g.idle_from + budget.forget_after)
        END AS since
        FROM (
            SELECT b.subject, b.since, b.until AS busy_until, max(b.until) OVER (
                PARTITION BY b.subject ORDER BY b.since ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS idle_from
            FROM busy AS b WHERE budget.forget_after IS NOT NULL
        ) AS g
        GROUP BY g.subject
    ),
    counters AS (
        SELECT
            -- The first case only saves time.
            CASE WHEN e.effective_at < v_end THEN v_start ELSE perimeter_private.period_start(budget, e.effective_at)
            END AS period_start,
            e.subject, sum(e.spent) AS booked, sum(e.from_credit) AS from_credit,
            greatest(sum(e.carried), max(e.at_least)) AS carried,
            greatest(min(e.busy_from), v_since) AS first_at, max(e.effective_at) AS last_at
        FROM entries AS e LEFT JOIN fresh_starts AS f ON e.subject = f.subject AND budget.forget_after IS NOT NULL
        WHERE (e.effective_at < f.since) IS NOT TRUE
        GROUP BY 1, 2
    )
    SELECT
        c.period_start, c.subject, c.booked + c.carried,
        CASE WHEN with_pruned THEN least(c.from_credit, c.booked + c.carried) ELSE c.from_credit END,
        c.carried, c.first_at, c.last_at
    FROM counters AS c;
END;
$$;

-- Adds the ledger's entries between two events to a budget's counters; from the start, with those that were pruned.
CREATE OR REPLACE FUNCTION perimeter_private.count_history(
    budget perimeter_private.budgets, moment timestamptz, after_seq bigint, through_seq bigint
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.budget_spend AS s (
        tenant_id, counter_id, period_start, subject, spent, from_credit, carried, first_at, last_at, sweep_at
    )
    SELECT budget.tenant_id, budget.counter_id, c.*, perimeter_private.first_sweep(budget, moment)
    FROM perimeter_private.recount(budget, moment, after_seq, through_seq, with_pruned => after_seq = 0) AS c
    ON CONFLICT (tenant_id, counter_id, period_start, subject) DO UPDATE SET
        spent = s.spent + excluded.spent, from_credit = s.from_credit + excluded.from_credit,
        first_at = least(s.first_at, excluded.first_at), last_at = greatest(s.last_at, excluded.last_at);
END;
$$;

-- >>> sql/40_budget/holds.sql
-- What open runs hold, in the state row for the tenant and in `holds` for its subjects.

-- The money that an open run holds itself. What its children have drawn, they hold.
CREATE OR REPLACE FUNCTION perimeter_private.own_hold(held numeric, drawn numeric)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN greatest(held - coalesce(drawn, 0), 0);

-- All that a run holds; with a `sign` of -1, as it gives that back.
CREATE OR REPLACE FUNCTION perimeter_private.held_by(run perimeter_private.runs, sign integer DEFAULT 1)
RETURNS perimeter_private.portion LANGUAGE sql IMMUTABLE
RETURN perimeter_private.portion(
    (run).user_id, (run).agent_id, (run).tags,
    cost => sign * perimeter_private.own_hold((run).held, (run).drawn),
    tokens => sign * coalesce((run).max_tokens, 0),
    runs => sign
);

-- The one place where holds change. Negative portions release them. Returns the state.
CREATE OR REPLACE FUNCTION perimeter_private.add_holds(
    state perimeter_private.states, portions perimeter_private.portion[]
)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_portion perimeter_private.portion;
    v_emptied tid[];
BEGIN
    FOREACH v_portion IN ARRAY portions LOOP
        state.held := state.held + v_portion.cost;
        state.held_tokens := state.held_tokens + v_portion.tokens;
        state.open_runs := state.open_runs + v_portion.runs;
    END LOOP;
    IF state.budget_scopes <@ '{tenant}' THEN
        RETURN state;
    END IF;

    WITH changed AS (
        INSERT INTO perimeter_private.holds AS h (tenant_id, scope, subject, held, tokens, runs)
        SELECT state.tenant_id, s.scope, s.subject, s.cost, s.tokens, s.runs
        FROM perimeter_private.subtotals_of(portions, array_remove(state.budget_scopes, 'tenant')) AS s
        ON CONFLICT (tenant_id, scope, subject) DO UPDATE
        SET held = h.held + excluded.held, tokens = h.tokens + excluded.tokens, runs = h.runs + excluded.runs
        RETURNING h.ctid AS place, h.runs
    )
    SELECT array_agg(c.place) INTO v_emptied FROM changed AS c WHERE c.runs = 0;
    IF v_emptied IS NOT NULL THEN
        DELETE FROM perimeter_private.holds AS h WHERE h.ctid = ANY (v_emptied);
    END IF;
    RETURN state;
END;
$$;

-- Takes an amount from the hold of the nearest of `ancestors` that is open, or with a negative one gives it back.
-- Returns the change in what that run holds itself, as none or one portion.
CREATE OR REPLACE FUNCTION perimeter_private.draw_on(tenant_id text, ancestors uuid[], amount numeric)
RETURNS perimeter_private.portion[] LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_change perimeter_private.portion[];
BEGIN
    FOR v_level IN REVERSE coalesce(cardinality(ancestors), 0)..1 LOOP
        UPDATE perimeter_private.runs AS r SET drawn = coalesce(r.drawn, 0) + amount
        WHERE r.tenant_id = tenant_id AND r.run_id = ancestors[v_level] AND r.ended_at IS NULL
        RETURNING ARRAY[perimeter_private.portion(
            r.user_id, r.agent_id, r.tags, tokens => 0, runs => 0,
            cost => perimeter_private.own_hold(r.held, r.drawn) - perimeter_private.own_hold(r.held, r.drawn - amount)
        )]
        INTO v_change;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN v_change;
END;
$$;

-- What the holds should be in these scopes, worked out from the open runs.
CREATE OR REPLACE FUNCTION perimeter_private.holds_from_runs(of_tenant text, scopes text[])
RETURNS SETOF perimeter_private.subtotal LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.subtotals_of(
        ARRAY(
            SELECT perimeter_private.held_by(r) FROM perimeter_private.runs AS r
            WHERE r.tenant_id = of_tenant AND r.lease_until IS NOT NULL
        ),
        scopes
    )
$$;

-- >>> sql/40_budget/owners.sql
-- Whose a budget is: an operator's, a plan's, or the tenant's own admin's. An admin's can only tighten, since every
-- budget must have room, and it replaces none but another admin's.

CREATE OR REPLACE FUNCTION perimeter_private.budget_setter(as_admin boolean)
RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN perimeter_private.acts_as_operator(as_admin) THEN 'operator' ELSE 'admin' END;

-- Raises unless `setter` may make, change or drop this budget, as `read_budget` gives it.
CREATE OR REPLACE FUNCTION perimeter_private.check_setter(budget perimeter_private.budgets, setter text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF setter <> 'admin' OR budget.set_by = 'admin' THEN
        RETURN;
    ELSIF budget.set_by IS NOT NULL THEN
        PERFORM perimeter_private.operators_only('may change the budget ' || to_json(budget.name)::text);
    END IF;
    PERFORM FROM perimeter_private.budgets AS b WHERE b.tenant_id = budget.tenant_id AND b.set_by = 'admin' OFFSET 19;
    IF FOUND THEN
        PERFORM perimeter_private.bad_argument('name', 'is one too many: admins may set 20 budgets for a tenant');
    END IF;
END;
$$;

-- >>> sql/40_budget/set_budget.sql
-- Making, changing and dropping budgets. A budget that counts something new has its history counted before the
-- tenant is locked, into counters that nobody else sees yet. Under the lock, only what came meanwhile is added.

CREATE OR REPLACE FUNCTION perimeter_private.read_budget(
    tenant_id text, argument text, name text, must_exist boolean DEFAULT true
)
RETURNS perimeter_private.budgets LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_name text := perimeter_private.checked_id(argument, name);
    v_budget perimeter_private.budgets;
BEGIN
    SELECT * INTO v_budget FROM perimeter_private.budgets AS b WHERE b.tenant_id = tenant_id AND b.name = v_name;
    IF must_exist AND NOT FOUND THEN
        RAISE EXCEPTION '% % is not a budget of this tenant', argument, to_json(name) USING ERRCODE = 'PP005';
    END IF;
    v_budget.tenant_id := tenant_id;
    v_budget.name := name;
    RETURN v_budget;
END;
$$;

-- Whether anything but new entries has changed what a budget counts since an event. A refund moves uses of credit.
CREATE OR REPLACE FUNCTION perimeter_private.rewritten_after(of_budget perimeter_private.budgets, after_seq bigint)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT 1 FROM perimeter_private.audit AS a
    WHERE a.tenant_id = (of_budget).tenant_id AND a.seq > after_seq AND (
        a.type IN ('audit.pruned', 'user.forgotten', 'tenant.deleted')
        OR (a.type IN ('run.corrected', 'spend.adjusted') AND EXISTS (
            SELECT 1 FROM perimeter_private.credits AS c
            WHERE c.tenant_id = (of_budget).tenant_id AND c.budget = (of_budget).name
        ))
    )
);

-- Leaves a budget's counters to the sweeps, and takes the first step, which for most is the last.
CREATE OR REPLACE FUNCTION perimeter_private.drop_counters(budget perimeter_private.budgets)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF budget.counter_id IS NOT NULL THEN
        INSERT INTO perimeter_private.dropped_counters (tenant_id, counter_id)
        VALUES (budget.tenant_id, budget.counter_id);
        PERFORM perimeter_private.sweep_dropped_counters(budget.tenant_id);
    END IF;
END;
$$;

-- Makes the state's summary of the budgets, and the holds kept for their scopes, fit after one budget has changed
-- from `was` to `now`. Either is NULL where there is none. Returns the state.
CREATE OR REPLACE FUNCTION perimeter_private.refit_state(
    state perimeter_private.states, was perimeter_private.budgets, now perimeter_private.budgets, moment timestamptz
)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
BEGIN
    IF was.scope IS NOT NULL AND NOT EXISTS (
        SELECT FROM perimeter_private.budgets AS b WHERE b.tenant_id = state.tenant_id AND b.scope = was.scope
    ) THEN
        state.budget_scopes := array_remove(state.budget_scopes, was.scope);
        DELETE FROM perimeter_private.holds AS h WHERE h.tenant_id = state.tenant_id AND h.scope = was.scope;
    END IF;
    IF now.scope IS NOT NULL AND now.scope <> ALL (state.budget_scopes) THEN
        state.budget_scopes := ARRAY(SELECT unnest(state.budget_scopes || now.scope) COLLATE "C" ORDER BY 1);
        INSERT INTO perimeter_private.holds (tenant_id, scope, subject, held, tokens, runs)
        SELECT state.tenant_id, h.scope, h.subject, h.cost, h.tokens, h.runs
        FROM perimeter_private.holds_from_runs(state.tenant_id, ARRAY[now.scope]) AS h
        WHERE h.scope <> 'tenant';
    END IF;

    -- All of the tenant's budgets are read only if the one that made this true may be gone.
    IF was.forget_after IS NOT NULL AND now.forget_after IS NULL THEN
        state.forgets := EXISTS (
            SELECT FROM perimeter_private.budgets AS b
            WHERE b.tenant_id = state.tenant_id AND b.forget_after IS NOT NULL
        );
    END IF;
    UPDATE perimeter_private.states AS s
    SET budget_scopes = state.budget_scopes, forgets = state.forgets OR now.forget_after IS NOT NULL
    WHERE s.tenant_id = state.tenant_id;
    state.next_sweep := perimeter_private.sweep_time(state.next_sweep, moment);
    RETURN state;
END;
$$;

-- `changes` has been through checked_changes.
CREATE OR REPLACE FUNCTION perimeter_private.put_budget(
    tenant_id text, name text, changes jsonb, setter text, must_exist boolean DEFAULT false
)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_old perimeter_private.budgets := perimeter_private.read_budget(tenant_id, 'name', name, must_exist);
    v_counted perimeter_private.budgets := perimeter_private.with_terms(v_old, changes);
    v_counted_seq bigint;
    v_new perimeter_private.budgets;
    v_stranded uuid[];
    v_state perimeter_private.states;
BEGIN
    v_counted.counter_id := null;
    IF NOT perimeter_private.count_alike(v_old, v_counted) THEN
        SELECT s.seq INTO v_counted_seq FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id;
        v_counted.counter_id := gen_random_uuid()::text;
        PERFORM perimeter_private.count_history(v_counted, perimeter_private.clock(), 0, v_counted_seq);
    END IF;

    -- The budget is read again, as another call may have changed it meanwhile.
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_old := perimeter_private.read_budget(tenant_id, 'name', name, must_exist);
    v_new := perimeter_private.with_terms(v_old, changes);
    PERFORM perimeter_private.check_setter(v_old, setter);
    v_new.set_by := setter;
    v_new.updated_at := perimeter_private.clock();
    IF perimeter_private.count_alike(v_old, v_new) THEN
        PERFORM perimeter_private.drop_counters(v_counted);
    ELSE
        v_new.counter_id := v_counted.counter_id;
        IF v_counted_seq IS NULL OR NOT perimeter_private.count_alike(v_counted, v_new)
            OR perimeter_private.rewritten_after(v_new, v_counted_seq)
        THEN
            PERFORM perimeter_private.drop_counters(v_counted);
            v_new.counter_id := gen_random_uuid()::text;
            v_counted_seq := 0;
        END IF;
        IF v_counted_seq < v_state.seq THEN
            PERFORM perimeter_private.count_history(v_new, v_new.updated_at, v_counted_seq, v_state.seq);
        END IF;
        PERFORM perimeter_private.drop_counters(v_old);
    END IF;

    IF v_new.counter_id IS DISTINCT FROM v_old.counter_id OR (v_new.shadow, setter) <> (v_old.shadow, v_old.set_by) THEN
        v_stranded := perimeter_private.stranded_credits(v_state, v_new, v_new.updated_at);
    END IF;
    DELETE FROM perimeter_private.budgets AS b WHERE b.tenant_id = tenant_id AND b.name = name;
    INSERT INTO perimeter_private.budgets VALUES (v_new.*);
    IF v_stranded IS NOT NULL THEN
        PERFORM perimeter_private.check_none_stranded(v_state, v_new, v_stranded);
    END IF;
    PERFORM perimeter_private.seal(
        perimeter_private.refit_state(v_state, v_old, v_new, v_new.updated_at), v_new.updated_at, 'budget.set',
        perimeter_private.terms_json(v_new) || jsonb_build_object('budget', name, 'set_by', setter, 'previous', (
            SELECT jsonb_object_agg(o.key, o.value) FROM jsonb_each(perimeter_private.terms_json(v_old)) AS o
            WHERE v_old.counter_id IS NOT NULL AND o.value <> perimeter_private.terms_json(v_new) -> o.key
        ))
    );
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
    shadow boolean DEFAULT false,
    unit text DEFAULT 'cost',
    starts_at timestamptz DEFAULT null,
    forget_after interval DEFAULT null,
    as_admin boolean DEFAULT false
)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.put_budget(tenant_id, name, perimeter_private.checked_changes(jsonb_build_object(
        'amount', amount, 'period', period, 'scope', scope, 'subject', subject, 'time_zone', time_zone,
        'alert_at', alert_at, 'shadow', shadow, 'unit', unit, 'starts_at', starts_at, 'forget_after', forget_after
    )), perimeter_private.budget_setter(as_admin));
END;
$$;

COMMENT ON FUNCTION perimeter.set_budget IS
'Creates or replaces a budget, counting what was already spent in its period. `unit` is `cost`, `tokens` or
`runs`. `period` is `minute`, `hour`, `day`, `week` (from Monday), `month` or `total`, on the calendar of `time_zone`
or repeating from `starts_at`; or `open`, in which only holds count. `scope` is `tenant`, `user`, `agent` or
`tag:NAME`; with no `subject`, each one gets the amount separately, and a budget for a named one replaces that for the
same period and unit. A subject that is idle for `forget_after` starts afresh. Spend that reaches an `alert_at`
fraction seals `budget.threshold`. A `shadow` budget reports and never refuses. An admin, or an operator that passes
`as_admin`, may set, change and drop up to 20 budgets of the tenant''s own, which never replace another''s.
It raises if that would leave a credit where it cannot be spent.';
GRANT EXECUTE ON FUNCTION perimeter.set_budget TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.change_budget(
    tenant_id text, name text, changes jsonb, as_admin boolean DEFAULT false
)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.put_budget(
        tenant_id, name, perimeter_private.checked_changes(changes), perimeter_private.budget_setter(as_admin),
        must_exist => true
    );
END;
$$;

COMMENT ON FUNCTION perimeter.change_budget IS
'Changes the terms of a budget whose keys are given, and keeps the rest. The keys are the arguments of `set_budget`.
JSON null clears `subject`, `starts_at` or `forget_after`.';
GRANT EXECUTE ON FUNCTION perimeter.change_budget TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter_private.delete_budget(tenant_id text, name text, setter text)
RETURNS perimeter_private.budgets LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_budget perimeter_private.budgets := perimeter_private.read_budget(tenant_id, 'name', name);
BEGIN
    PERFORM perimeter_private.check_setter(v_budget, setter);
    DELETE FROM perimeter_private.budgets AS b WHERE b.tenant_id = tenant_id AND b.name = name;
    PERFORM perimeter_private.drop_counters(v_budget);
    PERFORM perimeter_private.seal(
        perimeter_private.refit_state(v_state, was => v_budget, now => null, moment => v_now), v_now, 'budget.dropped',
        jsonb_build_object('budget', name)
    );
    RETURN v_budget;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.drop_budget(tenant_id text, name text, as_admin boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM perimeter_private.note_dropped_budget(
        perimeter_private.delete_budget(tenant_id, name, perimeter_private.budget_setter(as_admin))
    );
END;
$$;

COMMENT ON FUNCTION perimeter.drop_budget IS
'Removes a budget. The ledger keeps its spend, and its credits wait for a budget of the same name. If it stood in
the place of a budget of the tenant''s plan, that one comes back.';
GRANT EXECUTE ON FUNCTION perimeter.drop_budget TO perimeter_admin;

-- >>> sql/40_budget/subject_balance.sql
-- One subject's balance in one budget. Every step is a lookup by key, so the cost is the same with any ledger and
-- any number of open runs or subjects. OFFSET and LIMIT keep it so, whatever the planner believes of a table's size.

-- The budgets that count a subject's spend: those for each in its scope, and its own.
CREATE OR REPLACE FUNCTION perimeter_private.budgets_over(of_tenant text, of_scope text, of_subject text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets AS b
    WHERE b.tenant_id = of_tenant AND b.scope = of_scope AND b.subject = ANY (ARRAY['', of_subject])
$$;

-- The same, for a query that joins them.
CREATE OR REPLACE FUNCTION perimeter_private.budgets_of(of_tenant text, of_scope text, of_subject text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets_over(of_tenant, of_scope, of_subject) OFFSET 0
$$;

CREATE OR REPLACE FUNCTION perimeter_private.budget_counted_by(of_tenant text, of_counter text)
RETURNS SETOF perimeter_private.budgets LANGUAGE sql STABLE AS $$
    SELECT * FROM perimeter_private.budgets AS b WHERE b.tenant_id = of_tenant AND b.counter_id = of_counter LIMIT 1
$$;

CREATE OR REPLACE FUNCTION perimeter_private.holds_in(state perimeter_private.states)
RETURNS perimeter_private.subtotal LANGUAGE sql IMMUTABLE
RETURN perimeter_private.subtotal(
    'tenant', '', cost => (state).held, tokens => (state).held_tokens, runs => (state).open_runs
);

-- What any subject but the tenant holds. There is no row while it has no open run.
CREATE OR REPLACE FUNCTION perimeter_private.holds_of(of_tenant text, of_scope text, of_subject text)
RETURNS TABLE (scope text, subject text, cost numeric, tokens numeric, runs numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    h.scope,
    h.subject,
    h.held,
    h.tokens,
    h.runs
FROM perimeter_private.holds AS h
WHERE h.tenant_id = of_tenant AND h.scope = of_scope AND h.subject = of_subject;
END;

CREATE OR REPLACE FUNCTION perimeter_private.counter_of(
    of_tenant text, of_counter text, of_period timestamptz, of_subject text
)
RETURNS SETOF perimeter_private.budget_spend LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT s.* FROM perimeter_private.budget_spend AS s -- noqa: AM04
WHERE s.tenant_id = of_tenant AND s.counter_id = of_counter AND s.period_start = of_period AND s.subject = of_subject;
END;

-- The credits that a subject can spend under a budget.
CREATE OR REPLACE FUNCTION perimeter_private.live_credits(
    of_budget perimeter_private.budgets, of_subject text, moment timestamptz
)
RETURNS TABLE (credit_id uuid, remaining numeric, expires_at timestamptz, seq bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT
    c.credit_id,
    c.amount - c.used AS remaining,
    c.expires_at,
    c.seq
FROM perimeter_private.credits AS c
WHERE
    c.tenant_id = (of_budget).tenant_id AND c.budget = (of_budget).name AND c.subject = of_subject
    AND c.scope = (of_budget).scope AND c.unit = (of_budget).unit AND c.usable
    AND c.expires_at > moment; -- gate: a credit has not expired
END;

CREATE OR REPLACE FUNCTION perimeter_private.credit_of(
    budget perimeter_private.budgets, of_subject text, moment timestamptz
)
RETURNS TABLE (credit numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT coalesce(sum(c.remaining), 0) FROM perimeter_private.live_credits(budget, of_subject, moment) AS c;
END;

-- A subject's own budget replaces the one for each, unless it is only a shadow, or only one is an admin's.
CREATE OR REPLACE FUNCTION perimeter_private.replaces(own perimeter_private.budgets, budget perimeter_private.budgets)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (own).subject <> '' AND (budget).subject = '' AND (own).period = (budget).period AND (own).unit = (budget).unit
AND NOT (own).shadow AND ((own).set_by = 'admin') = ((budget).set_by = 'admin');

CREATE OR REPLACE FUNCTION perimeter_private.replacements(budget perimeter_private.budgets, of_subject text)
RETURNS TABLE (name text) LANGUAGE sql STABLE
BEGIN ATOMIC
SELECT own.name FROM perimeter_private.budgets AS own
WHERE
    own.tenant_id = (budget).tenant_id AND own.scope = (budget).scope AND own.subject = of_subject
    AND perimeter_private.replaces(own, budget)
OFFSET 0;
END;

-- The same question, for a caller that has read all of the subject's `budgets`.
CREATE OR REPLACE FUNCTION perimeter_private.is_replaced(
    budget perimeter_private.budgets, budgets perimeter_private.budgets[]
)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_other perimeter_private.budgets;
BEGIN
    FOREACH v_other IN ARRAY budgets LOOP
        IF perimeter_private.replaces(v_other, budget) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END;
$$;

-- A subject that has no open run and has booked nothing for forget_after is forgotten: its counter reads as empty.
CREATE OR REPLACE FUNCTION perimeter_private.forgets_at(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, holds perimeter_private.subtotal
)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN coalesce((holds).runs, 0) = 0 THEN (counter).last_at + (budget).forget_after END;

-- How much the period's spend may come to. Spend that went beyond everything takes nothing from a credit granted later.
CREATE OR REPLACE FUNCTION perimeter_private.ceiling_of(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, credit numeric
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN coalesce((counter).from_credit, 0) + CASE
    WHEN credit > 0 THEN credit + greatest((budget).amount, (counter).spent - (counter).from_credit)
    ELSE (budget).amount
END;

CREATE OR REPLACE FUNCTION perimeter_private.held_under(
    budget perimeter_private.budgets, holds perimeter_private.subtotal
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN coalesce(perimeter_private.in_unit((budget).unit, (holds).cost, (holds).tokens, (holds).runs), 0);

-- What is left under the ceiling. It can be negative.
CREATE OR REPLACE FUNCTION perimeter_private.room_under(
    budget perimeter_private.budgets, counter perimeter_private.budget_spend, holds perimeter_private.subtotal,
    credit numeric
)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN perimeter_private.ceiling_of(budget, counter, credit) - coalesce((counter).spent, 0)
- perimeter_private.held_under(budget, holds);

-- The steps above as one query, for views and for sets of subjects. Admission takes them singly, in read_room.
CREATE OR REPLACE FUNCTION perimeter_private.balance(
    budget perimeter_private.budgets, of_subject text, tenant_holds perimeter_private.subtotal, moment timestamptz
)
RETURNS TABLE (
    spent numeric, from_credit numeric, held numeric, credit numeric, ceiling numeric, room numeric,
    replaced boolean, forgotten boolean, forgets_at timestamptz,
    alerted numeric[], alerted_ceiling numeric, refused_ceiling numeric, first_at timestamptz
)
LANGUAGE sql STABLE
BEGIN ATOMIC
WITH holding AS (
    SELECT
        CASE
            WHEN (budget).scope = 'tenant' THEN tenant_holds
            ELSE (
                SELECT perimeter_private.subtotal(h.scope, h.subject, h.cost, h.tokens, h.runs)
                FROM perimeter_private.holds_of((budget).tenant_id, (budget).scope, of_subject) AS h
            )
        END AS holds,
        (
            SELECT s FROM perimeter_private.counter_of(
                (budget).tenant_id, (budget).counter_id, perimeter_private.period_start(budget, moment), of_subject
            ) AS s
        ) AS counter,
        (SELECT c.credit FROM perimeter_private.credit_of(budget, of_subject, moment) AS c) AS credit
    LIMIT 1
),

idling AS (
    SELECT
        *,
        perimeter_private.forgets_at(budget, counter, holds) AS forgets_at
    FROM holding
),

remembered AS (
    SELECT
        holds,
        credit,
        forgets_at,
        CASE WHEN forgets_at <= moment THEN null ELSE counter END AS counter -- gate: an idle subject is forgotten
    FROM idling
    OFFSET 0
)

SELECT
    coalesce((counter).spent, 0) AS spent,
    coalesce((counter).from_credit, 0) AS from_credit,
    perimeter_private.held_under(budget, holds) AS held,
    credit,
    perimeter_private.ceiling_of(budget, counter, credit) AS ceiling,
    perimeter_private.room_under(budget, counter, holds, credit) AS room,
    (budget).subject <> of_subject AND EXISTS (
        SELECT 1 FROM perimeter_private.replacements(budget, of_subject)
    ) AS replaced,
    (forgets_at <= moment) IS true AS forgotten,
    CASE WHEN forgets_at > moment THEN forgets_at END AS forgets_at,
    (counter).alerted AS alerted,
    (counter).alerted_ceiling AS alerted_ceiling,
    (counter).refused_ceiling AS refused_ceiling,
    (counter).first_at AS first_at
FROM remembered;
END;

GRANT EXECUTE ON FUNCTION
perimeter_private.balance, perimeter_private.live_credits, perimeter_private.replacements, perimeter_private.subtotal,
perimeter_private.holds_of, perimeter_private.counter_of, perimeter_private.credit_of, perimeter_private.replaces,
perimeter_private.forgets_at, perimeter_private.ceiling_of, perimeter_private.held_under, perimeter_private.room_under
TO perimeter_service, perimeter_auditor;

-- What refusals and alerts say of a balance.
CREATE OR REPLACE FUNCTION perimeter_private.balance_json(
    budget perimeter_private.budgets, subject text, spent numeric, credit numeric, moment timestamptz
)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'budget', (budget).name, 'scope', (budget).scope, 'subject', nullif(subject, ''),
    'period', (budget).period, 'unit', (budget).unit, 'shadow', (budget).shadow,
    'amount', perimeter_private.money_text((budget).amount), 'credit', perimeter_private.money_text(credit),
    'spent', perimeter_private.money_text(spent),
    'resets_at', perimeter_private.time_text(perimeter_private.period_end(budget, moment))
);

-- >>> sql/40_budget/terms.sql
-- A budget's terms, which are the arguments of set_budget: how they are checked, and how they are sealed.

-- An abbreviation such as CET would be read as a fixed offset and miss summer time, and UTC+3 as three
-- hours west, so only names from the time zone database pass.
CREATE OR REPLACE FUNCTION perimeter_private.checked_time_zone(given text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_upper text := upper(perimeter_private.keyword(given) COLLATE "C");
    v_name text;
BEGIN
    IF v_upper IN ('UTC', 'GMT') THEN
        RETURN v_upper;
    END IF;
    SELECT z.name INTO v_name FROM pg_catalog.pg_timezone_names AS z
    WHERE upper(z.name COLLATE "C") = v_upper
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_timezone_abbrevs AS a WHERE a.abbrev = v_upper);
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

CREATE OR REPLACE FUNCTION perimeter_private.terms_json(budget perimeter_private.budgets)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'amount', perimeter_private.money_text((budget).amount), 'period', (budget).period, 'scope', (budget).scope,
    'subject', nullif((budget).subject, ''), 'time_zone', (budget).time_zone, 'alert_at', (budget).alert_at,
    'shadow', (budget).shadow, 'unit', (budget).unit, 'starts_at', perimeter_private.time_text((budget).starts_at),
    'forget_after', trim_scale(extract(EPOCH FROM (budget).forget_after))::text || ' seconds'
);

-- Checks that `changes` has only terms, and returns it with the time zone as the database spells it. Looking that
-- up is slow, so this comes before the tenant's lock.
CREATE OR REPLACE FUNCTION perimeter_private.checked_changes(changes jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.check_fields(
        'changes', changes,
        ARRAY(SELECT jsonb_object_keys(perimeter_private.terms_json(null)) COLLATE "C" ORDER BY 1),
        null::perimeter_private.budgets
    );
    IF changes ? 'time_zone' THEN
        RETURN changes || jsonb_build_object('time_zone', perimeter_private.checked_time_zone(changes ->> 'time_zone'));
    END IF;
    RETURN changes;
END;
$$;

-- A budget with some of its terms changed, and all of them checked.
CREATE OR REPLACE FUNCTION perimeter_private.with_terms(budget perimeter_private.budgets, changes jsonb)
RETURNS perimeter_private.budgets LANGUAGE plpgsql AS $$
BEGIN
    budget.subject := nullif(budget.subject, '');
    budget := jsonb_populate_record(budget, changes);
    budget.period := perimeter_private.keyword(budget.period);
    budget.unit := perimeter_private.keyword(budget.unit);
    budget.scope := perimeter_private.keyword(budget.scope);
    PERFORM perimeter_private.check_given('shadow', budget.shadow);
    PERFORM perimeter_private.check_choice('period', budget.period, '{minute,hour,day,week,month,total,open}');
    PERFORM perimeter_private.check_choice('unit', budget.unit, '{cost,tokens,runs}');
    PERFORM perimeter_private.check_scope(budget.scope, budget.subject);
    IF budget.period = 'open' AND budget.starts_at IS NOT NULL THEN
        PERFORM perimeter_private.bad_argument('starts_at', 'cannot be given with the period open');
    ELSIF budget.starts_at NOT BETWEEN '1970-01-01 00:00Z' AND '3000-01-01 00:00Z' THEN
        PERFORM perimeter_private.bad_argument('starts_at', 'must be in the years 1970 to 2999');
    ELSIF budget.forget_after NOT BETWEEN interval '1 second' AND interval '100 years' THEN
        PERFORM perimeter_private.bad_argument('forget_after', 'must be from a second to 100 years');
    END IF;

    budget.subject := coalesce(budget.subject, '');
    budget.amount := perimeter_private.checked_amount('amount', budget.amount, budget.unit);
    budget.alert_at := perimeter_private.checked_fractions(budget.alert_at);
    -- In seconds, since the length of a day would depend on each session's time zone.
    budget.forget_after := make_interval(secs => extract(EPOCH FROM budget.forget_after));
    RETURN budget;
END;
$$;

-- Whether two budgets count the same spend, so that one can keep the other's counters.
CREATE OR REPLACE FUNCTION perimeter_private.count_alike(one perimeter_private.budgets, other perimeter_private.budgets)
RETURNS boolean LANGUAGE sql STABLE
RETURN perimeter_private.terms_json(one) - '{amount,alert_at,shadow}'::text[]
= perimeter_private.terms_json(other) - '{amount,alert_at,shadow}'::text[];

-- >>> sql/40_budget/view.sql
-- The subjects that have spent, hold or can spend something under a budget for each. A condition on `subject`
-- reaches the indexes, so one subject's row is a lookup.
CREATE OR REPLACE FUNCTION perimeter_private.active_subjects(of_budget perimeter_private.budgets, moment timestamptz)
RETURNS TABLE (subject text, used numeric) LANGUAGE sql STABLE
BEGIN ATOMIC
WITH signs AS (
    SELECT
        s.subject,
        s.spent AS used
    FROM perimeter_private.budget_spend AS s
    WHERE
        s.tenant_id = (of_budget).tenant_id AND s.counter_id = (of_budget).counter_id AND s.first_at IS NOT null
        AND s.period_start = (SELECT perimeter_private.period_start(of_budget, moment))
        AND ((s.last_at + (of_budget).forget_after <= moment) IS NOT true OR EXISTS (
            SELECT 1 FROM perimeter_private.holds AS busy
            WHERE busy.tenant_id = s.tenant_id AND busy.scope = (of_budget).scope AND busy.subject = s.subject
        ))
    UNION ALL
    SELECT
        h.subject,
        perimeter_private.in_unit((of_budget).unit, h.held, h.tokens, h.runs) AS used
    FROM perimeter_private.holds AS h
    WHERE
        h.tenant_id = (of_budget).tenant_id AND h.scope = (of_budget).scope
        AND perimeter_private.in_unit((of_budget).unit, h.held, h.tokens, h.runs) > 0
    UNION ALL
    SELECT
        c.subject,
        0 AS used
    FROM perimeter_private.credits AS c
    WHERE
        c.tenant_id = (of_budget).tenant_id AND c.budget = (of_budget).name AND c.usable AND c.expires_at > moment
        AND c.scope = (of_budget).scope AND c.unit = (of_budget).unit
)

SELECT
    subject,
    sum(used) AS used
FROM signs
GROUP BY subject;
END;

GRANT EXECUTE ON FUNCTION perimeter_private.active_subjects TO perimeter_service, perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.budgets WITH (security_invoker = true) AS
SELECT
    b.tenant_id,
    b.name,
    listed.subject,
    b.amount,
    n.spent,
    n.held,
    greatest(n.room, 0) AS remaining,
    perimeter_private.period_end(b, c.moment) AS resets_at,
    b.period,
    b.scope,
    b.scope <> 'tenant' AND b.subject = '' AS per_subject,
    b.time_zone,
    b.alert_at,
    b.shadow,
    b.updated_at,
    b.unit,
    n.credit,
    b.starts_at,
    b.forget_after,
    b.set_by
FROM perimeter_private.clock() AS c (moment)
CROSS JOIN perimeter_private.states AS t
CROSS JOIN LATERAL (
    SELECT
        own.name,
        own.subject
    FROM perimeter_private.budgets AS own
    WHERE own.tenant_id = t.tenant_id AND own.subject <> ''
    UNION ALL
    SELECT
        e.name,
        a.subject
    FROM perimeter_private.budgets AS e, perimeter_private.active_subjects(e, c.moment) AS a
    WHERE e.tenant_id = t.tenant_id AND e.subject = '' AND e.scope <> 'tenant'
    UNION ALL
    SELECT
        e.name,
        null AS subject
    FROM perimeter_private.budgets AS e
    WHERE e.tenant_id = t.tenant_id AND e.subject = '' AND (e.scope = 'tenant' OR NOT EXISTS (
        SELECT 1
        FROM
            perimeter_private.active_subjects(e, c.moment) AS a,
            perimeter_private.balance(e, a.subject, null, c.moment) AS other
        WHERE NOT other.replaced
    ))
) AS listed
INNER JOIN perimeter_private.budgets AS b ON t.tenant_id = b.tenant_id AND listed.name = b.name
CROSS JOIN LATERAL perimeter_private.balance(
    b,
    CASE WHEN b.scope = 'tenant' THEN '' ELSE listed.subject END,
    perimeter_private.subtotal('tenant', '', cost => t.held, tokens => t.held_tokens, runs => t.open_runs),
    c.moment
) AS n
WHERE n.replaced IS NOT true;

COMMENT ON VIEW perimeter.budgets IS
'Balances in the current period, in each budget''s `unit`. A budget for each (`per_subject`) has a row for every
subject that has spent, holds or has credit for something, or one row with no subject if none has; launches with no
agent are the subject ''''. `credit` is what is left of the credits. `remaining` includes it, and does not go below
zero. `set_by` is `operator`, `plan` or `admin`.';
GRANT SELECT ON perimeter.budgets, perimeter_private.budgets, perimeter_private.budget_spend, perimeter_private.holds
TO perimeter_service, perimeter_auditor;
GRANT SELECT (tenant_id, held, held_tokens, open_runs) ON perimeter_private.states TO perimeter_service;

CREATE OR REPLACE FUNCTION perimeter.balance(
    tenant_id text,
    user_id text DEFAULT null,
    agent_id text DEFAULT null,
    tags jsonb DEFAULT null,
    key_id uuid DEFAULT null
)
RETURNS TABLE (
    name text, scope text, subject text, unit text, amount numeric, credit numeric, spent numeric, held numeric,
    remaining numeric, resets_at timestamptz, shadow boolean
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.read_state(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_launch perimeter_private.launch;
    v_key perimeter_private.keys;
BEGIN
    v_launch.user_id := perimeter_private.checked_id_or_null('user_id', user_id);
    v_launch.agent_id := perimeter_private.checked_id_or_null('agent_id', agent_id);
    v_launch.tags := perimeter_private.checked_tags(tags);
    IF key_id IS NOT NULL THEN
        v_key := perimeter_private.launching_key(tenant_id, key_id);
        IF perimeter_private.contradicts(v_launch, v_key) THEN
            RAISE insufficient_privilege
            USING MESSAGE = (perimeter_private.identity_refusal(v_launch, v_key)).detail ->> 'message';
        END IF;
        v_launch := perimeter_private.as_key(v_launch, v_key);
    END IF;

    RETURN QUERY
    SELECT
        b.name, b.scope, CASE WHEN b.scope <> 'tenant' THEN s.subject END, b.unit, b.amount,
        n.credit, n.spent, n.held, greatest(n.room, 0), perimeter_private.period_end(b, v_now), b.shadow
    FROM perimeter_private.subjects(v_launch, v_state.budget_scopes) AS s,
        perimeter_private.budgets_of(tenant_id, s.scope, s.subject) AS b,
        perimeter_private.balance(b, s.subject, perimeter_private.holds_in(v_state), v_now) AS n
    WHERE NOT n.replaced
    ORDER BY b.name COLLATE "C";
END;
$$;

COMMENT ON FUNCTION perimeter.balance IS
'A row for each budget that a launch with this user, agent and tags would meet, a new user''s too, with the columns
of the view `budgets`. With no `user_id`, budgets for users are left out. With a `key_id`, it answers for what that
API key would launch as.';
GRANT EXECUTE ON FUNCTION perimeter.balance TO perimeter_service, perimeter_auditor;

-- >>> sql/50_run/adjust.sql
-- Changes of an ended run's cost. Like finish, they only update the run.

-- Raises an ended run's cost, its tokens or both. Returns whether either was lower.
CREATE OR REPLACE FUNCTION perimeter_private.amend_run(
    run perimeter_private.runs, cost numeric, usage jsonb, moment timestamptz
)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_tokens bigint := perimeter_private.tokens_in(usage);
    v_more_tokens boolean := v_tokens > coalesce(run.tokens, 0);
BEGIN
    IF NOT run.admitted THEN
        PERFORM perimeter_private.bad_argument('run_id', 'must name a run that was admitted');
    END IF;
    UPDATE perimeter_private.runs AS r SET
        change = 'amendment', cost = greatest(r.cost, cost), booked_at = moment,
        usage = CASE WHEN v_more_tokens THEN usage ELSE r.usage END, tokens = greatest(r.tokens, v_tokens)
    WHERE r.tenant_id = run.tenant_id AND r.run_id = run.run_id AND r.ended_at IS NOT NULL
        AND (r.cost < cost OR v_more_tokens);
    RETURN FOUND;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.amend(tenant_id text, run_id uuid, cost numeric)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_amount('cost', cost, 'cost');
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
BEGIN
    PERFORM perimeter_private.caught_up(v_state, v_now);
    RETURN perimeter_private.amend_run(perimeter_private.read_run(tenant_id, run_id), v_cost, null, v_now);
END;
$$;

COMMENT ON FUNCTION perimeter.amend IS
'Raises an ended run''s cost to a new total, by one more ledger entry, for a charge that arrives after the end. It
returns false and changes nothing if the run costs that much already, or is still open. So it is safe to repeat.';
GRANT EXECUTE ON FUNCTION perimeter.amend TO perimeter_service;

CREATE OR REPLACE FUNCTION perimeter.adjust(tenant_id text, run_id uuid, cost numeric, reason text)
RETURNS numeric LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_amount('cost', cost, 'cost');
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_run perimeter_private.runs;
BEGIN
    PERFORM perimeter_private.check_reason(reason);
    PERFORM perimeter_private.caught_up(v_state, v_now);
    v_run := perimeter_private.read_run(tenant_id, run_id);
    IF NOT v_run.admitted OR v_run.ended_at IS NULL THEN
        PERFORM perimeter_private.bad_argument('run_id', 'must name a run that was admitted and has ended');
    END IF;
    UPDATE perimeter_private.runs AS r
    SET change = 'adjustment', cost = v_cost, provisional = false, adjustment = reason, booked_at = v_now
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
    RETURN v_cost - v_run.cost;
END;
$$;

COMMENT ON FUNCTION perimeter.adjust IS
'Sets what an ended run really cost, as an invoice shows it, and returns the difference booked. More counts in the
current period; a refund counts in the period that was charged. It is sealed with its reason.';
GRANT EXECUTE ON FUNCTION perimeter.adjust TO perimeter_operator;

-- >>> sql/50_run/claim.sql
-- Their work was never begun, so their idempotency keys are free again.
CREATE OR REPLACE FUNCTION perimeter_private.cancel_queued(of_tenant text, run_ids uuid[], moment timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.runs AS r
    SET status = 'cancelled', cost = 0, booked_at = moment, idempotency_key = null, fingerprint = null
    WHERE r.tenant_id = of_tenant AND r.run_id = ANY (run_ids);
END;
$$;

-- The oldest of a tenant's queued runs, and whether a suspension has stopped each.
CREATE OR REPLACE FUNCTION perimeter_private.queue_head(
    state perimeter_private.states, max_runs integer, moment timestamptz
)
RETURNS TABLE (run_id uuid, stopped boolean) LANGUAGE sql STABLE AS $$
    SELECT r.run_id, perimeter_private.is_stopped(r, state) FROM perimeter_private.runs AS r
    -- Written so that the queue's index is the only one that fits.
    WHERE r.tenant_id = (state).tenant_id AND r.status = 'queued' AND (r.lease_until <= moment) IS false
    ORDER BY r.seq LIMIT max_runs
$$;

CREATE OR REPLACE FUNCTION perimeter_private.claimed_run(run perimeter_private.runs, lease_seconds integer)
RETURNS perimeter.claimed_run LANGUAGE sql IMMUTABLE
RETURN (
    (run).tenant_id, (run).run_id, (run).user_id, (run).agent_id,
    perimeter_private.left_of((run).held, (run).drawn, (run).cost_so_far),
    (run).payload, coalesce((run).tags, '{}'), lease_seconds
)::perimeter.claimed_run;

-- Starts up to max_runs of one tenant's queued runs, oldest first. If it has any, that uses the given turn.
CREATE OR REPLACE FUNCTION perimeter_private.claim_from(tenant_id text, max_runs integer, turn bigint DEFAULT null)
RETURNS perimeter.claimed_run[] LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_limits perimeter_private.tenants := perimeter_private.limits_of(v_state);
    v_lease timestamptz := perimeter_private.lease_end(v_limits, false, v_now);
    v_ids uuid[];
    v_claimed perimeter.claimed_run[];
BEGIN
    v_state := perimeter_private.caught_up(v_state, v_now);
    -- suspend cancels only a step's worth of the queued runs that it stops. The rest go as they come up.
    IF v_state.stopped_before IS NOT NULL THEN
        IF EXISTS (SELECT FROM perimeter_private.queue_head(v_state, max_runs, v_now) AS q WHERE q.stopped) THEN
            v_ids := ARRAY(
                SELECT q.run_id FROM perimeter_private.queue_head(v_state, 1000, v_now) AS q WHERE q.stopped
            );
            PERFORM perimeter_private.cancel_queued(tenant_id, v_ids, v_now);
            v_state := perimeter_private.locked_state(tenant_id);
        END IF;
    END IF;
    v_ids := ARRAY(
        SELECT q.run_id FROM perimeter_private.queue_head(v_state, max_runs, v_now) AS q WHERE NOT q.stopped
    );
    IF cardinality(v_ids) = 0 THEN
        RETURN '{}'::perimeter.claimed_run[];
    END IF;

    WITH started AS (
        UPDATE perimeter_private.runs AS r SET status = 'running', started_at = v_now, lease_until = v_lease
        WHERE r.tenant_id = tenant_id AND r.run_id = ANY (v_ids)
        RETURNING r.seq, perimeter_private.claimed_run(r, v_limits.run_timeout_seconds) AS run
    )
    SELECT array_agg(s.run ORDER BY s.seq) INTO v_claimed FROM started AS s;

    v_state.queued_runs := v_state.queued_runs - cardinality(v_ids);
    v_state.next_expiry := least(v_state.next_expiry, v_lease);
    v_state.claim_turn := coalesce(turn, v_state.claim_turn);
    PERFORM perimeter_private.save_state(v_state);
    RETURN v_claimed;
END;
$$;

-- Waits a moment for a tenant that is busy, as its lock is seldom free but soon passed on. One that has committed
-- nothing for a second is stuck, and not waited for.
CREATE OR REPLACE FUNCTION perimeter_private.lock_busy_tenant(of_tenant text)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '250ms' AS $$
DECLARE
    v_since timestamptz := perimeter_private.clock() - interval '1 second';
BEGIN
    PERFORM FROM perimeter_private.states AS s
    WHERE s.tenant_id = of_tenant AND s.moving IS NULL AND s.updated_at > v_since FOR UPDATE;
    RETURN FOUND;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END;
$$;

-- Shares max_runs evenly among the tenants that have waited longest, and goes round again for what is left. A tenant
-- that is served goes behind all that are queued, so turns need no counter that a copy of the data could leave behind.
CREATE OR REPLACE FUNCTION perimeter_private.claim_fairly(max_runs integer)
RETURNS perimeter.claimed_run[] LANGUAGE plpgsql AS $$
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
    v_claimed perimeter.claimed_run[] := '{}'::perimeter.claimed_run[];
    v_before integer := -1;
    v_tenants text[];
    v_last_turn bigint;
    v_may_wait boolean;
BEGIN
    WHILE cardinality(v_claimed) > v_before AND cardinality(v_claimed) < max_runs LOOP
        v_before := cardinality(v_claimed);
        SELECT coalesce(array_agg(s.tenant_id ORDER BY s.claim_turn, s.tenant_id COLLATE "C"), '{}'), max(s.claim_turn)
        INTO v_tenants, v_last_turn FROM perimeter_private.states AS s
        WHERE s.has_queue AND perimeter_private.reaches(v_reach, s.tenant_id);
        FOR v_i IN 1..cardinality(v_tenants) LOOP
            EXIT WHEN cardinality(v_claimed) = max_runs;
            -- A worker waits only while it has nothing, and leaves a tenant to another worker if it has more to try.
            v_may_wait := CASE WHEN cardinality(v_claimed) = 0 THEN
                pg_try_advisory_xact_lock(hashtext('perimeter.claim'), hashtext(v_tenants[v_i]))
                OR v_i = cardinality(v_tenants)
            ELSE false END;
            CONTINUE WHEN NOT (
                perimeter_private.try_lock_tenant(v_tenants[v_i])
                OR (v_may_wait AND perimeter_private.lock_busy_tenant(v_tenants[v_i]))
            );
            v_claimed := v_claimed || perimeter_private.claim_from(
                v_tenants[v_i],
                ceil((max_runs - cardinality(v_claimed))::numeric / (cardinality(v_tenants) - v_i + 1))::integer,
                turn => v_last_turn + v_i
            );
        END LOOP;
    END LOOP;
    RETURN v_claimed;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.claim(tenant_id text DEFAULT null, max_runs integer DEFAULT 1)
RETURNS SETOF perimeter.claimed_run LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_claimed perimeter.claimed_run[];
BEGIN
    PERFORM perimeter_private.check_range('max_runs', max_runs, 1, 1000);
    v_claimed := CASE
        WHEN tenant_id IS NULL THEN perimeter_private.claim_fairly(max_runs)
        ELSE perimeter_private.claim_from(tenant_id, max_runs)
    END;
    RETURN QUERY SELECT * FROM unnest(v_claimed);
END;
$$;

COMMENT ON FUNCTION perimeter.claim IS
'Takes up to `max_runs` (at most 1000) queued runs, oldest first, marks them running and renews their leases.
With no tenant, it serves those in reach by turns and skips any that stays locked.';
GRANT EXECUTE ON FUNCTION perimeter.claim TO perimeter_service;

-- >>> sql/50_run/finish.sql
-- Ending a run only updates it. The triggers in 55_ledger fill in what is unknown, and do the booking.

CREATE OR REPLACE FUNCTION perimeter_private.checked_ending(ending perimeter_private.ending)
RETURNS perimeter_private.ending LANGUAGE plpgsql AS $$
BEGIN
    IF (ending.status = ANY ('{succeeded,failed,cancelled,cost_aborted,abandoned}')) IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument(
            'status', 'must be one of succeeded, failed, cancelled, cost_aborted, abandoned'
        );
    END IF;
    ending.cost := perimeter_private.checked_money('cost', ending.cost);
    IF num_nonnulls(ending.error, ending.usage, ending.at_least) > 0 THEN
        -- A long error is cut and not refused: nothing about it may keep spend from being booked.
        ending.error := left(ending.error, 2000);
        ending.usage := perimeter_private.checked_usage(ending.usage);
        ending.at_least := perimeter_private.checked_money('at_least', ending.at_least);
    END IF;
    RETURN ending;
END;
$$;

-- Ends a run whose caller never learnt of it, so that no work was done and a retry may do it. A queued run that has
-- an idempotency key stays, for the retry to find. One that a worker has claimed may have cost something.
CREATE OR REPLACE FUNCTION perimeter_private.abandon_run(tenant_id text, run_id uuid, moment timestamptz)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_run(tenant_id, run_id);
    UPDATE perimeter_private.runs AS r SET
        status = 'cancelled', idempotency_key = null, fingerprint = null, booked_at = moment,
        cost = CASE WHEN r.payload IS NULL OR r.status = 'queued' THEN 0 END,
        tokens = CASE WHEN r.payload IS NULL THEN 0 END
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND r.ended_at IS NULL
        AND (r.payload IS NULL OR r.idempotency_key IS NULL);
    RETURN FOUND;
END;
$$;

-- A finish of a run that has ended corrects a provisional cost. Another estimate leaves it provisional. A final cost
-- can only be amended.
CREATE OR REPLACE FUNCTION perimeter_private.correct_run(
    tenant_id text, ending perimeter_private.ending, moment timestamptz
)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_run perimeter_private.runs := perimeter_private.read_run(tenant_id, ending.run_id);
    v_cost numeric := coalesce(ending.cost, greatest(v_run.cost, ending.at_least));
    v_usage jsonb := coalesce(ending.usage, v_run.usage);
    v_estimate boolean := ending.provisional OR ending.cost IS NULL;
BEGIN
    IF ending.amend AND v_run.admitted AND NOT v_run.provisional THEN
        PERFORM perimeter_private.amend_run(v_run, v_cost, ending.usage, moment);
    END IF;
    IF NOT v_run.provisional OR (v_estimate AND v_cost = v_run.cost AND v_usage IS NOT DISTINCT FROM v_run.usage) THEN
        RETURN false;
    END IF;
    UPDATE perimeter_private.runs AS r SET
        change = 'correction', cost = v_cost, provisional = v_estimate, booked_at = moment,
        usage = v_usage, tokens = coalesce(perimeter_private.tokens_in(v_usage), r.tokens)
    WHERE r.tenant_id = tenant_id AND r.run_id = ending.run_id;
    RETURN true;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.finish_run(
    tenant_id text, ending perimeter_private.ending, moment timestamptz
)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    IF ending.status = 'abandoned' THEN
        RETURN perimeter_private.abandon_run(tenant_id, ending.run_id, moment);
    END IF;
    UPDATE perimeter_private.runs AS r SET
        status = ending.status::perimeter_private.run_status, cost = ending.cost, error = ending.error,
        usage = ending.usage, provisional = ending.provisional,
        cost_so_far = greatest(r.cost_so_far, ending.at_least), booked_at = moment
    WHERE r.tenant_id = tenant_id AND r.run_id = ending.run_id AND r.ended_at IS NULL;
    IF FOUND THEN
        RETURN true;
    END IF;
    RETURN perimeter_private.correct_run(tenant_id, ending, moment);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.finish(
    tenant_id text,
    run_id uuid,
    status text,
    cost numeric DEFAULT null,
    error text DEFAULT null,
    usage jsonb DEFAULT null,
    provisional boolean DEFAULT false,
    at_least numeric DEFAULT null,
    amend boolean DEFAULT false
)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_ending perimeter_private.ending;
    v_state perimeter_private.states;
    v_now timestamptz;
BEGIN
    v_ending.run_id := run_id;
    v_ending.status := status;
    v_ending.cost := cost;
    v_ending.error := error;
    v_ending.usage := usage;
    v_ending.provisional := provisional IS true;
    v_ending.at_least := at_least;
    v_ending.amend := amend;
    v_ending := perimeter_private.checked_ending(v_ending);

    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();
    IF v_state.next_expiry <= v_now THEN
        PERFORM perimeter_private.catch_up(v_state, v_now);
    END IF;
    RETURN perimeter_private.finish_run(tenant_id, v_ending, v_now);
END;
$$;

COMMENT ON FUNCTION perimeter.finish IS
'Ends a run as `succeeded`, `failed`, `cancelled` or `cost_aborted` and books its cost, in full even above the
hold. A NULL cost is unknown: it books, provisionally, the largest of the hold, the last `cost_so_far` and `at_least`
(without the hold once the run has had a child, and zero if it never left the queue). `provisional` marks a given cost
as an estimate. On a run that has ended it returns false, unless it corrects a provisional cost; `amend` then raises a
final cost and its tokens, where these are higher. `usage` has whole numbers, of which `input_tokens` and
`output_tokens` are the run''s tokens; without them it books `max_tokens`. The first 2000 characters of `error` are
kept, and never sealed. The status `abandoned` is for a run whose work was never begun: it is cancelled at no cost, and
its idempotency key can be used again.';
GRANT EXECUTE ON FUNCTION perimeter.finish TO perimeter_service;

-- >>> sql/50_run/finish_many.sql
-- Reads finish_many's JSON. An error names the ending at fault.
CREATE OR REPLACE FUNCTION perimeter_private.endings_from(endings jsonb)
RETURNS perimeter_private.ending[] LANGUAGE plpgsql AS $$
DECLARE
    v_keys CONSTANT text[] := perimeter_private.argument_names('perimeter.finish');
    v_endings perimeter_private.ending[] := '{}'::perimeter_private.ending[];
    v_ending perimeter_private.ending;
    v_given jsonb;
BEGIN
    FOR v_given IN SELECT e.value FROM jsonb_array_elements(endings) AS e LOOP
        v_ending := jsonb_populate_record(null::perimeter_private.ending, v_given);
        IF v_given - v_keys <> '{}' OR v_ending.run_id IS NULL THEN
            PERFORM perimeter_private.bad_argument('run_id', 'must not be null');
        END IF;
        v_ending.provisional := v_ending.provisional IS true;
        v_endings := array_append(v_endings, perimeter_private.checked_ending(v_ending));
    END LOOP;
    RETURN v_endings;
EXCEPTION WHEN data_exception THEN
    PERFORM perimeter_private.bad_element(
        format('endings[%s]', cardinality(v_endings)), v_given, v_keys, v_ending, SQLERRM
    );
    RETURN null;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.finish_many(tenant_id text, endings jsonb)
RETURNS SETOF boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_endings perimeter_private.ending[];
    v_state perimeter_private.states;
    v_now timestamptz;
    v_ended bigint[];
BEGIN
    PERFORM perimeter_private.check_batch('endings', endings);
    v_endings := perimeter_private.endings_from(endings);
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();
    PERFORM perimeter_private.caught_up(v_state, v_now);

    -- The set form of finish_run, for each open run's first ending. Going by ctid keeps the order, and the index.
    WITH firsts AS (
        SELECT DISTINCT ON (e.run_id) e.*, (
            SELECT r.ctid FROM perimeter_private.runs AS r
            WHERE r.tenant_id = tenant_id AND r.run_id = e.run_id AND r.ended_at IS NULL
        ) AS place
        FROM unnest(v_endings) WITH ORDINALITY AS e ORDER BY e.run_id, e.ordinality
    ),
    ended AS (
        UPDATE perimeter_private.runs AS r SET
            status = e.status::perimeter_private.run_status, cost = e.cost, error = e.error,
            usage = e.usage, provisional = e.provisional,
            cost_so_far = greatest(r.cost_so_far, e.at_least), booked_at = v_now
        FROM (SELECT * FROM firsts AS f WHERE f.status <> 'abandoned' ORDER BY f.ordinality) AS e
        WHERE r.ctid = e.place
        RETURNING e.ordinality
    )
    SELECT array_agg(d.ordinality) INTO v_ended FROM ended AS d;

    FOR v_i IN 1..cardinality(v_endings) LOOP
        RETURN NEXT CASE
            WHEN v_i = ANY (v_ended) THEN true
            ELSE perimeter_private.finish_run(tenant_id, v_endings[v_i], v_now)
        END;
    END LOOP;
END;
$$;

COMMENT ON FUNCTION perimeter.finish_many IS
'Finishes up to 1000 runs under one lock, and returns what `finish` would for each, in order. `endings` is an array of
objects whose keys are the other arguments of `finish`. The endings are sealed first, then the alerts that their sum
sets off, then any corrections. If one is bad, the call raises, names it by its index from 0, and changes nothing.';
GRANT EXECUTE ON FUNCTION perimeter.finish_many TO perimeter_service;

-- >>> sql/50_run/ids.sql
-- Run ids are version 7 UUIDs: milliseconds since 1970, then random bits. New rows thus go to the end of
-- a tenant's part of each index, however long its history.
CREATE OR REPLACE FUNCTION perimeter_private.run_id_prefix(moment timestamptz)
RETURNS text LANGUAGE sql STABLE
RETURN lpad(to_hex(greatest(floor(date_part('epoch', moment) * 1000), 0)::bigint), 12, '0') || '7';

CREATE OR REPLACE FUNCTION perimeter_private.new_run_id(moment timestamptz)
RETURNS uuid LANGUAGE sql VOLATILE
RETURN (perimeter_private.run_id_prefix(moment) || substr(gen_random_uuid()::text, 16))::uuid;

-- No run made up to `moment` has a higher id.
CREATE OR REPLACE FUNCTION perimeter_private.last_run_id(moment timestamptz)
RETURNS uuid LANGUAGE sql STABLE
RETURN rpad(perimeter_private.run_id_prefix(moment), 32, 'f')::uuid;

CREATE OR REPLACE FUNCTION perimeter_private.read_run(tenant_id text, run_id uuid)
RETURNS perimeter_private.runs LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_found record;
BEGIN
    SELECT r AS run INTO v_found FROM perimeter_private.runs AS r WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
    IF NOT FOUND THEN
        PERFORM perimeter_private.check_given('run_id', run_id);
        RAISE EXCEPTION 'run_id % is not a run of this tenant', run_id USING ERRCODE = 'PP002';
    END IF;
    RETURN v_found.run;
END;
$$;

-- >>> sql/50_run/lease.sql
CREATE OR REPLACE FUNCTION perimeter_private.lease_end(
    limits perimeter_private.tenants, queued boolean, moment timestamptz
)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + make_interval(
    secs => CASE WHEN queued THEN (limits).queue_timeout_seconds ELSE (limits).run_timeout_seconds END
);

-- Does what has fallen due for a locked tenant: it seals the last second's count of refusals, and ends up to `step`
-- overdue runs, oldest first. The bound keeps a call from stalling behind a backlog; the next goes on with it.
-- Returns how many runs it ended.
CREATE OR REPLACE FUNCTION perimeter_private.catch_up(
    state perimeter_private.states, moment timestamptz, step integer DEFAULT 1000
)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_count_due timestamptz := perimeter_private.seal_counted_refusals(state, moment);
    v_expired integer;
    v_unclaimed integer;
BEGIN
    WITH expired AS (
        UPDATE perimeter_private.runs AS r SET status = 'expired', booked_at = moment
        FROM (
            SELECT o.ctid AS place FROM perimeter_private.runs AS o
            WHERE o.tenant_id = state.tenant_id
                AND o.lease_until <= moment -- gate: a run is overdue
            ORDER BY o.lease_until, o.seq LIMIT step
        ) AS overdue
        WHERE r.ctid = overdue.place
        RETURNING r.started_at IS NULL AND NOT perimeter_private.is_stopped(r, state) AS unclaimed
    )
    SELECT count(*), count(*) FILTER (WHERE e.unclaimed) INTO v_expired, v_unclaimed FROM expired AS e;
    IF v_unclaimed > 0 THEN
        PERFORM perimeter_private.seal(
            perimeter_private.locked_state(state.tenant_id), moment, 'queue.expired', jsonb_build_object(
                'count', v_unclaimed,
                'queue_timeout_seconds', (perimeter_private.limits_of(state)).queue_timeout_seconds
            )
        );
    END IF;

    UPDATE perimeter_private.states AS s SET next_expiry = least(v_count_due, (
        SELECT min(r.lease_until) FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id
    ))
    WHERE s.tenant_id = state.tenant_id;
    RETURN v_expired;
END;
$$;

-- The state of a locked tenant once it has caught up. Whatever touches runs starts here, so an overdue run counts as
-- open for nobody, whether or not maintain came by first.
CREATE OR REPLACE FUNCTION perimeter_private.caught_up(state perimeter_private.states, moment timestamptz)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
BEGIN
    IF state.next_expiry <= moment THEN
        PERFORM perimeter_private.catch_up(state, moment);
        RETURN perimeter_private.lock_tenant(state.tenant_id);
    END IF;
    RETURN state;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.heartbeat(tenant_id text, run_id uuid, cost_so_far numeric DEFAULT null)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_cost numeric := perimeter_private.checked_money('cost_so_far', cost_so_far);
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_run perimeter_private.runs;
    v_stopped boolean;
BEGIN
    v_state := perimeter_private.caught_up(v_state, v_now);
    v_run := perimeter_private.read_run(tenant_id, run_id);
    IF v_run.ended_at IS NOT NULL THEN
        RETURN false;
    ELSIF v_cost > perimeter_private.own_hold(v_run.held, v_run.drawn) THEN -- gate: a heartbeat past the hold
        UPDATE perimeter_private.runs AS r
        SET status = 'cost_aborted', cost_so_far = v_cost, cost = v_cost, provisional = true, booked_at = v_now
        WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
        RETURN false;
    END IF;

    v_stopped := perimeter_private.is_stopped(v_run, v_state);
    IF NOT v_stopped THEN
        v_run.lease_until := perimeter_private.lease_end(
            perimeter_private.limits_of(v_state), v_run.status = 'queued', v_now
        );
    END IF;
    UPDATE perimeter_private.runs AS r
    SET lease_until = v_run.lease_until, cost_so_far = coalesce(v_cost, r.cost_so_far)
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id;
    v_state.next_expiry := least(v_state.next_expiry, v_run.lease_until);
    PERFORM perimeter_private.save_state(v_state);
    RETURN NOT v_stopped;
END;
$$;

COMMENT ON FUNCTION perimeter.heartbeat IS
'Renews a run''s lease and notes its own cost so far. False means stop, and finish it: the run has ended, or has been
suspended, or `cost_so_far` is past what its children have left of its hold and this call has ended it as
`cost_aborted`.';
GRANT EXECUTE ON FUNCTION perimeter.heartbeat TO perimeter_service;

-- >>> sql/50_run/views.sql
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
    updated_at,
    coalesce(tags, '{}') AS tags,
    ancestors[cardinality(ancestors)] AS parent_run_id,
    root_run_id,
    max_tokens,
    usage,
    CASE WHEN ended_at IS NOT null THEN coalesce(tokens, 0) END AS tokens,
    CASE WHEN ended_at IS null THEN perimeter_private.left_of(held, drawn, cost_so_far) ELSE 0 END AS remaining
FROM perimeter_private.runs;

COMMENT ON VIEW perimeter.runs IS
'Every launch, admitted or refused, without its payload. `held` is what the run held while it was open; `cost` is
NULL until it ends. `seq` is the event that sealed the decision. `root_run_id` is NULL but for a child. `remaining` is
what an open run has left of its hold, after its children and its own `cost_so_far`.';
GRANT SELECT ON perimeter.runs TO perimeter_service, perimeter_auditor;
GRANT SELECT (
    tenant_id, run_id, user_id, agent_id, admitted, status, reason, held, cost, provisional, cost_so_far, detail,
    error, idempotency_key, key_id, seq, created_at, started_at, lease_until, ended_at, updated_at,
    tags, ancestors, root_run_id, max_tokens, usage, tokens, drawn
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
    created_at,
    coalesce(tags, '{}') AS tags
FROM perimeter_private.runs
WHERE admitted AND detail IS NOT null;

COMMENT ON VIEW perimeter.shadow_refusals IS
'Runs that were admitted only because the tenant or a budget is in shadow mode, and what they went on to cost.';
GRANT SELECT ON perimeter.shadow_refusals TO perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.run_costs WITH (security_invoker = true) AS
SELECT
    r.tenant_id,
    r.run_id,
    r.ancestors[cardinality(r.ancestors)] AS parent_run_id,
    r.cost,
    coalesce(r.cost, 0) + coalesce(below.cost, 0) AS total_cost,
    coalesce(r.tokens, 0) + coalesce(below.tokens, 0) AS total_tokens,
    below.runs AS descendants,
    below.open_runs AS open_descendants
FROM perimeter_private.runs AS r
CROSS JOIN LATERAL (
    SELECT
        sum(d.cost) AS cost,
        sum(d.tokens) AS tokens,
        count(*) AS runs,
        count(*) - count(d.ended_at) AS open_runs
    FROM perimeter_private.runs AS d
    WHERE
        r.drawn IS NOT null AND r.tenant_id = d.tenant_id AND d.root_run_id = coalesce(r.root_run_id, r.run_id)
        AND d.admitted AND r.run_id = any(d.ancestors)
) AS below;

COMMENT ON VIEW perimeter.run_costs IS
'Each run''s own `cost`, and its `total_cost` and `total_tokens` with all that its descendants have booked so far.';
GRANT SELECT ON perimeter.run_costs TO perimeter_service, perimeter_auditor;

-- >>> sql/55_ledger/book.sql
-- Booking: the ledger, the holds, the budgets, the breaker and the chain, each written once for a set of runs.

-- Enters spend everywhere that it is counted, and seals `events` with whatever it sets off. `spent` is what the
-- entries add; their refunds have been counted. Returns the chain's last seq.
CREATE OR REPLACE FUNCTION perimeter_private.post_entries(
    state perimeter_private.states,
    entries perimeter_private.ledger[],
    spent perimeter_private.portion[],
    events perimeter_private.event[]
)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    v_first perimeter_private.ledger := entries[1];
    v_now timestamptz := v_first.booked_at;
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
    v_portion perimeter_private.portion;
    v_cost numeric := 0;
BEGIN
    IF cardinality(entries) = 1 THEN
        INSERT INTO perimeter_private.ledger VALUES (v_first.*);
    ELSE
        INSERT INTO perimeter_private.ledger SELECT * FROM unnest(entries);
    END IF;
    IF v_first.kind <> 'charge' OR v_now <= state.summed_through OR state.seq >= state.sum_at_seq THEN
        PERFORM perimeter_private.keep_sums(state, entries);
    END IF;

    IF cardinality(state.budget_scopes) > 0 AND cardinality(spent) > 0 THEN
        events := events || perimeter_private.count_spend(state, entries, spent, v_now);
        state.next_sweep := perimeter_private.sweep_time(state.next_sweep, v_now);
    END IF;

    IF v_now >= state.window_end THEN -- gate: the window is over, at a booking
        state := perimeter_private.new_window(state, v_limits.window_seconds, v_now);
    END IF;
    FOREACH v_portion IN ARRAY spent LOOP
        v_cost := v_cost + v_portion.cost;
    END LOOP;
    state.spend := state.spend + v_cost;
    IF state.spend >= v_limits.window_spend -- gate: circuit, spend at a booking
        AND state.open_until <= v_now -- gate: the breaker is closed, at a booking
        AND v_cost > 0
    THEN
        state.open_until := perimeter_private.closing_time(state, v_limits, v_now);
        events := events || perimeter_private.circuit_opened(state, v_limits);
    END IF;
    RETURN perimeter_private.seal_all(state, v_now, events);
END;
$$;

-- What an ended run leaves of its hold. It is negative if the run overspent.
CREATE OR REPLACE FUNCTION perimeter_private.unspent(run perimeter_private.runs)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (run).held - coalesce((run).drawn, 0) - (run).cost;

-- Gives what ended children have not spent back to their parents, each parent once. Returns what those hold more.
CREATE OR REPLACE FUNCTION perimeter_private.repay_parents(children perimeter_private.runs[])
RETURNS perimeter_private.portion[] LANGUAGE plpgsql AS $$
DECLARE
    v_child perimeter_private.runs;
    v_family record;
    v_holds perimeter_private.portion[];
BEGIN
    IF cardinality(children) = 1 THEN
        v_child := children[1];
        RETURN perimeter_private.draw_on(v_child.tenant_id, v_child.ancestors, -perimeter_private.unspent(v_child));
    END IF;
    FOR v_family IN
        SELECT c.tenant_id, c.ancestors, sum(perimeter_private.unspent(c)) AS owed
        FROM unnest(children) AS c GROUP BY 1, 2 ORDER BY 2
    LOOP
        v_holds := v_holds || perimeter_private.draw_on(v_family.tenant_id, v_family.ancestors, -v_family.owed);
    END LOOP;
    RETURN v_holds;
END;
$$;

-- Books runs of one tenant that have just ended, and releases their holds.
CREATE OR REPLACE FUNCTION perimeter_private.book_endings(runs perimeter_private.runs[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_first perimeter_private.runs := runs[1];
    v_state perimeter_private.states := perimeter_private.locked_state(v_first.tenant_id);
    v_run perimeter_private.runs;
    v_entry perimeter_private.ledger;
    v_entries perimeter_private.ledger[];
    v_spent perimeter_private.portion[];
    v_released perimeter_private.portion[];
    v_children perimeter_private.runs[];
    v_events perimeter_private.event[];
BEGIN
    IF v_state.rewriting THEN
        RETURN;
    END IF;
    FOREACH v_run IN ARRAY runs LOOP
        v_run.booked_at := v_first.booked_at;
        v_events := array_append(
            v_events, perimeter_private.event('run.finished', perimeter_private.booking_fields(v_run) || '}')
        );
        v_entry := perimeter_private.entry_for(
            v_run, v_state.seq + cardinality(v_events), v_run.cost, coalesce(v_run.tokens, 0)
        );
        v_entries := array_append(v_entries, v_entry);
        IF perimeter_private.exceeds_hold(v_run, v_run.cost) THEN
            v_events := array_append(v_events, perimeter_private.hold_exceeded(v_run));
        END IF;
        v_spent := array_append(v_spent, perimeter_private.spent_in(v_entry));
        v_released := array_append(v_released, perimeter_private.held_by(v_run, sign => -1));
        IF v_run.started_at IS NULL THEN
            v_state.queued_runs := v_state.queued_runs - 1;
        END IF;
        IF v_run.ancestors IS NOT NULL THEN
            v_children := array_append(v_children, v_run);
        END IF;
    END LOOP;

    IF v_children IS NOT NULL THEN
        v_released := v_released || perimeter_private.repay_parents(v_children);
    END IF;
    v_state := perimeter_private.add_holds(v_state, v_released);
    v_state.seq := perimeter_private.post_entries(v_state, v_entries, v_spent, v_events);
END;
$$;

-- Books a change in an ended run's cost. A child's changes what its parent has left, too.
CREATE OR REPLACE FUNCTION perimeter_private.book_change(run perimeter_private.runs)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.locked_state(run.tenant_id);
    v_entries perimeter_private.ledger[];
    v_entry perimeter_private.ledger;
    v_spent perimeter_private.portion[] := '{}'::perimeter_private.portion[];
    v_amount numeric := 0;
    v_holds perimeter_private.portion[];
    v_events perimeter_private.event[];
BEGIN
    IF v_state.rewriting THEN
        RETURN;
    END IF;
    v_entries := perimeter_private.entries_for_change(run, v_state.seq + 1);
    FOREACH v_entry IN ARRAY v_entries LOOP
        v_amount := v_amount + v_entry.amount;
        IF v_entry.amount > 0 OR v_entry.tokens > 0 THEN
            v_spent := v_spent || perimeter_private.spent_in(v_entry);
        END IF;
        CONTINUE WHEN v_entry.amount >= 0 AND v_entry.tokens >= 0;
        PERFORM perimeter_private.count_refund(v_state, v_entry);
        IF v_entry.effective_at >= v_state.window_start THEN
            v_state.spend := greatest(v_state.spend + least(v_entry.amount, 0), 0);
        END IF;
    END LOOP;

    IF v_state.forgets THEN
        PERFORM perimeter_private.start_afresh(v_state, s.scope, s.subject, run.booked_at)
        FROM perimeter_private.subtotals_of(v_spent, v_state.budget_scopes) AS s;
    END IF;
    v_holds := perimeter_private.draw_on(run.tenant_id, run.ancestors, v_amount);
    IF v_holds IS NOT NULL THEN
        v_state := perimeter_private.add_holds(v_state, v_holds);
    END IF;
    v_events := ARRAY[perimeter_private.change_event(run, v_amount)];
    IF perimeter_private.exceeds_hold(run, run.cost) AND NOT perimeter_private.exceeds_hold(run, run.cost - v_amount)
    THEN
        v_events := array_append(v_events, perimeter_private.hold_exceeded(run));
    END IF;
    PERFORM perimeter_private.post_entries(v_state, v_entries, v_spent, v_events);
END;
$$;

-- >>> sql/55_ledger/entries.sql
-- The ledger entries and the event for a run's ending, or for a later change in its cost.

-- An entry as of the run's last booking.
CREATE OR REPLACE FUNCTION perimeter_private.entry_for(
    run perimeter_private.runs, seq bigint, amount numeric, tokens bigint
)
RETURNS perimeter_private.ledger LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_entry perimeter_private.ledger;
BEGIN
    v_entry.tenant_id := run.tenant_id;
    v_entry.run_id := run.run_id;
    v_entry.user_id := run.user_id;
    v_entry.agent_id := run.agent_id;
    v_entry.tags := run.tags;
    v_entry.booked_at := run.booked_at;
    v_entry.effective_at := run.booked_at;
    v_entry.kind := coalesce(run.change, 'charge');
    v_entry.seq := seq;
    v_entry.amount := amount;
    v_entry.tokens := tokens;
    RETURN v_entry;
END;
$$;

-- What an entry adds to spend, leaving out what it refunds.
CREATE OR REPLACE FUNCTION perimeter_private.spent_in(entry perimeter_private.ledger)
RETURNS perimeter_private.portion LANGUAGE sql IMMUTABLE
RETURN perimeter_private.portion(
    (entry).user_id, (entry).agent_id, (entry).tags,
    cost => greatest((entry).amount, 0), tokens => greatest((entry).tokens, 0),
    runs => ((entry).kind = 'charge')::integer
);

-- Payments are refunded one after another. This is the part of a negative `change` that falls on one of them,
-- where `so_far` is that payment with those before it.
CREATE OR REPLACE FUNCTION perimeter_private.refund_part(change numeric, paid numeric, so_far numeric)
RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN -greatest(least(paid, paid - so_far - change), 0);

-- The entries that bring a run's ledger to its cost and tokens. An increase counts now. A refund comes off what the
-- run was charged, latest first, so that no period gets back more than it paid.
CREATE OR REPLACE FUNCTION perimeter_private.entries_for_change(run perimeter_private.runs, seq bigint)
RETURNS perimeter_private.ledger[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    v_part record;
    v_entry perimeter_private.ledger;
    v_entries perimeter_private.ledger[];
BEGIN
    FOR v_part IN
        WITH paid AS (
            SELECT l.effective_at, sum(l.amount) AS amount, sum(l.tokens) AS tokens, max(l.seq) AS last_seq
            FROM perimeter_private.ledger AS l WHERE l.tenant_id = run.tenant_id AND l.run_id = run.run_id
            GROUP BY l.effective_at
        ),
        change AS (
            SELECT run.cost - sum(p.amount) AS amount, coalesce(run.tokens, 0) - sum(p.tokens) AS tokens FROM paid AS p
        ),
        refunds AS (
            SELECT
                p.effective_at,
                perimeter_private.refund_part(c.amount, p.amount, sum(p.amount) OVER latest_first) AS amount,
                perimeter_private.refund_part(c.tokens, p.tokens, sum(p.tokens) OVER latest_first) AS tokens
            FROM paid AS p, change AS c WINDOW latest_first AS (ORDER BY p.last_seq DESC, p.effective_at DESC)
        )
        SELECT u.effective_at, sum(u.amount) AS amount, sum(u.tokens)::bigint AS tokens
        FROM (
            SELECT * FROM refunds AS r WHERE r.amount < 0 OR r.tokens < 0
            UNION ALL
            SELECT run.booked_at, greatest(c.amount, 0), greatest(c.tokens, 0) FROM change AS c
            WHERE c.amount >= 0 OR c.tokens > 0
        ) AS u
        GROUP BY u.effective_at ORDER BY u.effective_at DESC
    LOOP
        v_entry := perimeter_private.entry_for(run, seq, v_part.amount, v_part.tokens);
        v_entry.effective_at := v_part.effective_at;
        v_entry.reason := CASE WHEN run.change = 'adjustment' THEN run.adjustment END;
        v_entries := array_append(v_entries, v_entry);
    END LOOP;
    RETURN v_entries;
END;
$$;

-- The fields that a run's events have only where it has them, as JSON text with a comma before it.
CREATE OR REPLACE FUNCTION perimeter_private.extra_fields(run perimeter_private.runs)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat(
        ',"tags":' || run.tags::text,
        ',"parent_run_id":"' || run.ancestors[cardinality(run.ancestors)]::text || '"',
        ',"max_tokens":' || run.max_tokens::text, ',"usage":' || run.usage::text, ',"tokens":' || run.tokens::text
    );
END;
$$;

-- What every event of a run says of it, as a JSON object that is still open. It is put together as text, which takes
-- a third of the work of building it as jsonb.
CREATE OR REPLACE FUNCTION perimeter_private.run_fields(run perimeter_private.runs)
RETURNS text LANGUAGE sql STABLE
RETURN format(
    '{"run_id":"%s","user_id":%s,"agent_id":%s%s',
    (run).run_id, to_json((run).user_id), coalesce(to_json((run).agent_id), 'null'),
    CASE
        WHEN num_nonnulls((run).tags, (run).ancestors, (run).max_tokens, (run).usage) > 0
            THEN perimeter_private.extra_fields(run)
    END
);

CREATE OR REPLACE FUNCTION perimeter_private.booking_fields(run perimeter_private.runs)
RETURNS text LANGUAGE sql STABLE
RETURN format(
    '%s,"status":"%s","cost":"%s"%s', perimeter_private.run_fields(run), (run).status, trim_scale((run).cost),
    CASE WHEN (run).provisional THEN ',"provisional":true' END
);

CREATE OR REPLACE FUNCTION perimeter_private.change_event(run perimeter_private.runs, amount numeric)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN perimeter_private.event(
    CASE (run).change
        WHEN 'correction' THEN 'run.corrected'
        WHEN 'amendment' THEN 'run.amended'
        ELSE 'spend.adjusted'
    END,
    concat(
        perimeter_private.booking_fields(run), ',"amount":"', trim_scale(amount), '"',
        CASE WHEN (run).change = 'adjustment' THEN ',"reason":' || to_json((run).adjustment)::text END, '}'
    )
);

-- Whether a cost is more than the run held. A caller that chose to hold nothing expects that, and is not told.
CREATE OR REPLACE FUNCTION perimeter_private.exceeds_hold(run perimeter_private.runs, cost numeric)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN cost > perimeter_private.own_hold((run).held, (run).drawn) AND ((run).held > 0 OR (run).is_call);

CREATE OR REPLACE FUNCTION perimeter_private.hold_exceeded(run perimeter_private.runs)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN perimeter_private.event('hold.exceeded', format(
    '%s,"held":"%s"}',
    perimeter_private.booking_fields(run), trim_scale(perimeter_private.own_hold((run).held, (run).drawn))
));

-- >>> sql/55_ledger/sums.sql
-- The sums that reports read. Bookings do not write them one by one: every so often one adds up the entries that
-- have gathered. A report reads the sums, and the ledger for the rest.

CREATE OR REPLACE FUNCTION perimeter_private.sum_step(scope text)
RETURNS interval LANGUAGE sql IMMUTABLE
RETURN CASE WHEN scope = 'tenant' THEN interval '15 minutes' ELSE interval '24 hours' END;

CREATE OR REPLACE FUNCTION perimeter_private.sum_start(scope text, moment timestamptz)
RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN date_bin(perimeter_private.sum_step(scope), moment, timestamptz '1970-01-01 00:00Z');

-- Entries as rows of spend_sums.
CREATE OR REPLACE FUNCTION perimeter_private.sums_of(entries perimeter_private.ledger[])
RETURNS TABLE (scope text, starts_at timestamptz, subject text, cost numeric, tokens numeric, runs bigint)
LANGUAGE sql IMMUTABLE AS $$
    SELECT
        s.scope, perimeter_private.sum_start(s.scope, p.at), s.subject,
        sum((p.spent).cost), sum((p.spent).tokens), sum((p.spent).runs)::bigint
    FROM (
        -- An agent makes many calls, so its subjects are found once for them all.
        SELECT perimeter_private.sum_start('tenant', e.effective_at), perimeter_private.portion(
            e.user_id, e.agent_id, e.tags, sum(e.amount), sum(e.tokens), count(*) FILTER (WHERE e.kind = 'charge')
        )
        FROM unnest(entries) AS e GROUP BY 1, e.user_id, e.agent_id, e.tags
    ) AS p (at, spent), perimeter_private.subjects(p.spent, perimeter_private.scopes_of((p.spent).tags)) AS s
    GROUP BY 1, 2, 3
$$;

CREATE OR REPLACE FUNCTION perimeter_private.add_to_sums(of_tenant text, entries perimeter_private.ledger[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.spend_sums AS s (tenant_id, scope, starts_at, subject, cost, tokens, runs)
    SELECT of_tenant, n.scope, n.starts_at, n.subject, n.cost, n.tokens, n.runs
    FROM perimeter_private.sums_of(entries) AS n
    ON CONFLICT (tenant_id, scope, starts_at, subject) DO UPDATE
    SET cost = s.cost + excluded.cost, tokens = s.tokens + excluded.tokens, runs = s.runs + excluded.runs;
END;
$$;

-- Sums the next 2000 entries, with any others of the same time as the last. Returns whether there may be more.
CREATE OR REPLACE FUNCTION perimeter_private.sum_further(state perimeter_private.states)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_step CONSTANT integer := 2000;
    v_entries perimeter_private.ledger[];
BEGIN
    v_entries := ARRAY(
        SELECT l FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = state.tenant_id AND l.effective_at > state.summed_through
        ORDER BY l.effective_at FETCH FIRST (v_step) ROWS WITH TIES
    );
    PERFORM perimeter_private.add_to_sums(state.tenant_id, v_entries);
    UPDATE perimeter_private.states AS s SET
        summed_through = coalesce(v_entries[cardinality(v_entries)].effective_at, s.summed_through),
        sum_at_seq = state.seq + v_step / 2
    WHERE s.tenant_id = state.tenant_id;
    RETURN cardinality(v_entries) >= v_step;
END;
$$;

-- Keeps the sums true to new entries. Those that count in a time that is summed already, as refunds do, go in at once.
CREATE OR REPLACE FUNCTION perimeter_private.keep_sums(
    state perimeter_private.states, entries perimeter_private.ledger[]
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.add_to_sums(
        state.tenant_id, ARRAY(SELECT e FROM unnest(entries) AS e WHERE e.effective_at <= state.summed_through)
    );
    IF state.seq >= state.sum_at_seq THEN
        PERFORM perimeter_private.sum_further(state);
    END IF;
END;
$$;

-- What was spent from `since` until `until` in one scope, or by one subject of it, in pieces for the caller to add
-- up. `at` is a piece's time: an entry's own, or the start of a sum's step. Of a range that does not begin and end
-- with a step, the edges are read from the ledger, so what prune took from those is missing.
CREATE OR REPLACE FUNCTION perimeter_private.spend_pieces(
    of_tenant text, of_scope text, since timestamptz, until timestamptz, of_subject text DEFAULT null
)
RETURNS TABLE (at timestamptz, subject text, cost numeric, tokens numeric, runs bigint) LANGUAGE sql STABLE AS $$
    WITH bounds AS (
        SELECT
            least(until, perimeter_private.sum_start(
                of_scope, since + perimeter_private.sum_step(of_scope) - interval '1 microsecond'
            )) AS sums_from,
            CASE WHEN until > s.summed_through THEN until ELSE perimeter_private.sum_start(of_scope, until) END,
            CASE
                WHEN until > s.summed_through THEN s.summed_through + interval '1 microsecond'
                ELSE perimeter_private.sum_start(of_scope, until)
            END
        FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant
    )
    SELECT p.* FROM bounds AS b (sums_from, sums_until, tail_from), LATERAL (
        SELECT s.starts_at, s.subject, s.cost, s.tokens, s.runs FROM perimeter_private.spend_sums AS s
        WHERE s.tenant_id = of_tenant AND s.scope = of_scope
            AND s.starts_at >= b.sums_from AND s.starts_at < b.sums_until AND (of_subject IS NULL OR s.subject = of_subject)
        UNION ALL
        SELECT l.* FROM (VALUES (since, b.sums_from), (greatest(b.sums_from, b.tail_from), until)) AS edge (low, high),
            LATERAL (
                SELECT
                    e.effective_at, perimeter_private.subject_of(of_scope, e), e.amount, e.tokens::numeric,
                    (e.kind = 'charge')::integer::bigint
                FROM perimeter_private.ledger AS e
                WHERE e.tenant_id = of_tenant AND e.effective_at >= edge.low AND e.effective_at < edge.high
                    AND perimeter_private.subject_of(of_scope, e) IS NOT NULL
                    AND (of_subject IS NULL OR perimeter_private.subject_of(of_scope, e) = of_subject)
                OFFSET 0
            ) AS l
        OFFSET 0
    ) AS p
$$;

CREATE OR REPLACE FUNCTION perimeter.spend_by(
    tenant_id text,
    scope text DEFAULT 'tenant',
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null,
    max_subjects integer DEFAULT null
)
RETURNS TABLE (subject text, cost numeric, tokens numeric, runs bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off SET work_mem = '64MB'
AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_scope(scope, null);
    PERFORM perimeter_private.checked_size('max_subjects', max_subjects);
    RETURN QUERY
    SELECT nullif(p.subject, ''), sum(p.cost), sum(p.tokens), sum(p.runs)::bigint
    FROM perimeter_private.spend_pieces(
        tenant_id, scope, coalesce(since, '-infinity'), coalesce(until, 'infinity')
    ) AS p
    GROUP BY p.subject ORDER BY 2 DESC, p.subject COLLATE "C" LIMIT max_subjects;
END;
$$;

COMMENT ON FUNCTION perimeter.spend_by IS
'What each subject of a scope (`tenant`, `user`, `agent` or `tag:NAME`) spent from `since` until `until`, the
costliest first. Launches without the tag are left out, and those with no agent have a NULL `subject`. It reads stored
sums, which outlast `prune` for whole UTC days, except by a tag that it does not keep.';
GRANT EXECUTE ON FUNCTION perimeter.spend_by TO perimeter_auditor;

-- >>> sql/55_ledger/trigger.sql
-- The one place where spend is recorded: the update that ends a run, whichever path makes it.
-- A row trigger completes each ending, and a statement trigger books them all at once.

-- After its end, a run changes only in what it cost, and says in `change` by what right.
CREATE OR REPLACE FUNCTION perimeter_private.check_change(was perimeter_private.runs, now perimeter_private.runs)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_changeable CONSTANT text[] := '{cost,tokens,usage,provisional,change,adjustment,booked_at,updated_at}'::text[];
BEGIN
    IF (was.admitted AND to_jsonb(was) - v_changeable = to_jsonb(now) - v_changeable AND CASE now.change
        WHEN 'correction' THEN was.provisional
        WHEN 'amendment' THEN now.cost > was.cost OR (now.cost = was.cost AND now.tokens > coalesce(was.tokens, 0))
        WHEN 'adjustment' THEN now.adjustment IS NOT NULL
    END) IS NOT TRUE AND perimeter_private.is_final(was.tenant_id) THEN
        RAISE EXCEPTION 'run % has ended and is final', was.run_id USING ERRCODE = 'PP007';
    END IF;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.complete_ending()
RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at := perimeter_private.clock();
    IF OLD.ended_at IS NOT NULL THEN
        PERFORM perimeter_private.check_change(OLD, NEW);
        RETURN NEW;
    ELSIF NEW.status IN ('queued', 'running') THEN
        RETURN NEW;
    END IF;

    -- What is unknown is taken to be the hold, unless the run never began, or its children did the spending.
    IF NEW.cost IS NULL THEN
        NEW.cost := CASE
            WHEN OLD.status = 'queued' THEN 0
            ELSE greatest(CASE WHEN OLD.drawn IS NULL THEN OLD.held ELSE 0 END, NEW.cost_so_far)
        END;
        NEW.provisional := true;
    END IF;
    IF NEW.usage IS NOT NULL OR NEW.max_tokens IS NOT NULL THEN
        NEW.tokens := coalesce(
            perimeter_private.tokens_in(NEW.usage), NEW.tokens,
            CASE WHEN OLD.status = 'running' AND OLD.drawn IS NULL THEN NEW.max_tokens END
        );
    END IF;
    NEW.booked_at := coalesce(NEW.booked_at, NEW.updated_at);
    NEW.ended_at := NEW.booked_at;
    NEW.lease_until := null;
    NEW.payload := null;
    RETURN NEW;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.record_spend()
RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_run perimeter_private.runs;
    v_ended perimeter_private.runs[];
BEGIN
    -- A loop over the query itself would cost a cursor.
    FOREACH v_run IN ARRAY ARRAY(SELECT c::perimeter_private.runs FROM changed AS c WHERE c.ended_at IS NOT NULL) LOOP
        IF v_run.change IS NOT NULL THEN
            PERFORM perimeter_private.book_change(v_run);
            CONTINUE;
        ELSIF v_run.tenant_id <> v_ended[1].tenant_id THEN
            PERFORM perimeter_private.book_endings(v_ended);
            v_ended := null;
        END IF;
        v_ended := array_append(v_ended, v_run);
    END LOOP;
    IF v_ended IS NOT NULL THEN
        PERFORM perimeter_private.book_endings(v_ended);
    END IF;
    RETURN null;
END;
$$;

CREATE OR REPLACE TRIGGER complete_ending BEFORE UPDATE ON perimeter_private.runs
FOR EACH ROW EXECUTE FUNCTION perimeter_private.complete_ending();

CREATE OR REPLACE TRIGGER record_spend AFTER UPDATE ON perimeter_private.runs REFERENCING NEW TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.record_spend();

-- Runs and their entries go only by prune, or with their tenant.
CREATE OR REPLACE TRIGGER refuse_delete BEFORE DELETE ON perimeter_private.runs
FOR EACH ROW WHEN (perimeter_private.is_final(old.tenant_id))
EXECUTE FUNCTION perimeter_private.refuse_change('only prune removes runs');

CREATE OR REPLACE TRIGGER refuse_change BEFORE UPDATE OR DELETE ON perimeter_private.ledger
FOR EACH ROW WHEN (perimeter_private.is_final(old.tenant_id))
EXECUTE FUNCTION perimeter_private.refuse_change('the ledger is append-only');

CREATE OR REPLACE TRIGGER refuse_truncate BEFORE TRUNCATE ON perimeter_private.runs
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.refuse_change('only prune removes runs');

CREATE OR REPLACE TRIGGER refuse_truncate BEFORE TRUNCATE ON perimeter_private.ledger
FOR EACH STATEMENT EXECUTE FUNCTION perimeter_private.refuse_change('the ledger is append-only');

-- >>> sql/55_ledger/views.sql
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
    seq,
    coalesce(tags, '{}') AS tags,
    tokens
FROM perimeter_private.ledger;

COMMENT ON VIEW perimeter.ledger IS
'Spend, entry by entry. `kind` is `charge`, `correction`, `amendment` or `adjustment`. A refund is negative, and
counts in the periods of its `effective_at`. `seq` is the event that sealed the entry.';
GRANT SELECT ON perimeter.ledger, perimeter_private.ledger TO perimeter_auditor;

CREATE OR REPLACE VIEW perimeter.spend_by_day WITH (security_invoker = true) AS
SELECT
    tenant_id,
    (effective_at AT TIME ZONE 'UTC')::date AS day,
    user_id,
    agent_id,
    count(*) FILTER (WHERE kind = 'charge') AS runs,
    sum(amount) AS spent,
    sum(tokens) AS tokens
FROM perimeter_private.ledger
GROUP BY tenant_id, day, user_id, agent_id;

COMMENT ON VIEW perimeter.spend_by_day IS 'The ledger summed by UTC day, user and agent.';
GRANT SELECT ON perimeter.spend_by_day TO perimeter_auditor;

-- >>> sql/57_stored/background.sql
-- Background calls. The run stays open, and gateways take turns to ask the provider until one can finish it.

CREATE OR REPLACE FUNCTION perimeter_private.next_asking(moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment + interval '10 seconds';

CREATE OR REPLACE FUNCTION perimeter.follow_background_call(tenant_id text, run_id uuid, upstream text, receipt jsonb)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
BEGIN
    IF jsonb_typeof(receipt) IS DISTINCT FROM 'object' OR octet_length(receipt::text) > 65536 THEN
        PERFORM perimeter_private.bad_argument('receipt', 'must be a JSON object of up to 65536 bytes');
    END IF;
    INSERT INTO perimeter_private.background_calls (tenant_id, run_id, upstream, receipt, due_at)
    VALUES (
        tenant_id, (perimeter_private.read_run(tenant_id, run_id)).run_id,
        perimeter_private.checked_id('upstream', upstream), receipt,
        perimeter_private.next_asking(perimeter_private.clock())
    )
    ON CONFLICT DO NOTHING;
    PERFORM perimeter_private.save_state(v_state);
END;
$$;

COMMENT ON FUNCTION perimeter.follow_background_call IS
'For a gateway: notes that a run goes on at an upstream, with the `receipt` by which any gateway can price it.';
GRANT EXECUTE ON FUNCTION perimeter.follow_background_call TO perimeter_service;

-- A run that has expired has its hold booked. For a day, a gateway that comes back can still correct that.
CREATE OR REPLACE FUNCTION perimeter_private.awaits_provider(run perimeter_private.runs, moment timestamptz)
RETURNS boolean LANGUAGE sql STABLE
RETURN (
    (run).status = 'running'
    OR ((run).status = 'expired' AND (run).provisional AND (run).ended_at > moment - interval '24 hours')
) IS true;

-- Like claim_alert, this writes only rows that no decision reads, and takes no tenant's lock.
CREATE OR REPLACE FUNCTION perimeter.claim_background_calls(upstreams text[], max_calls integer DEFAULT 100)
RETURNS TABLE (tenant_id text, run_id uuid, upstream text, receipt jsonb, running boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
    v_now timestamptz := perimeter_private.clock();
    v_call perimeter_private.background_calls;
    v_run perimeter_private.runs;
BEGIN
    PERFORM perimeter_private.check_range('max_calls', max_calls, 1, 1000);
    FOR v_call IN
        SELECT b.* FROM perimeter_private.background_calls AS b
        INNER JOIN perimeter_private.states AS s ON b.tenant_id = s.tenant_id
        WHERE b.due_at <= v_now AND b.upstream = ANY (upstreams) AND s.moving IS NULL
            AND perimeter_private.reaches(v_reach, b.tenant_id) -- gate: the call is in reach
        ORDER BY b.due_at LIMIT max_calls FOR UPDATE OF b SKIP LOCKED
    LOOP
        SELECT * INTO v_run FROM perimeter_private.runs AS r
        WHERE r.tenant_id = v_call.tenant_id AND r.run_id = v_call.run_id;
        IF perimeter_private.awaits_provider(v_run, v_now) THEN
            UPDATE perimeter_private.background_calls AS b SET due_at = perimeter_private.next_asking(v_now)
            WHERE b.tenant_id = v_call.tenant_id AND b.run_id = v_call.run_id;
            RETURN QUERY
            SELECT v_call.tenant_id, v_call.run_id, v_call.upstream, v_call.receipt, v_run.lease_until > v_now IS true;
        ELSE
            DELETE FROM perimeter_private.background_calls AS b
            WHERE b.tenant_id = v_call.tenant_id AND b.run_id = v_call.run_id;
        END IF;
    END LOOP;
END;
$$;

COMMENT ON FUNCTION perimeter.claim_background_calls IS
'For a gateway: the background calls at its upstreams that nobody has asked after for ten seconds, of all tenants in
reach. It is to ask the provider, and then `finish` each or, if it is `running`, renew its lease.';
GRANT EXECUTE ON FUNCTION perimeter.claim_background_calls TO perimeter_service;

-- >>> sql/57_stored/free_calls.sql
-- A call that costs nothing, such as an upload or a moderation, is no run. A suspension stops it all the same.
CREATE OR REPLACE FUNCTION perimeter.suspension_message(
    tenant_id text,
    user_id text DEFAULT null,
    agent_id text DEFAULT null,
    tags jsonb DEFAULT null,
    key_id uuid DEFAULT null
)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_tenant text := (perimeter_private.read_tenant(tenant_id)).tenant_id;
    v_launch perimeter_private.launch;
BEGIN
    v_launch.user_id := user_id;
    v_launch.agent_id := agent_id;
    v_launch.tags := perimeter_private.checked_tags(tags);
    IF key_id IS NOT NULL THEN
        v_launch := perimeter_private.as_key(v_launch, perimeter_private.launching_key(v_tenant, key_id));
    END IF;
    RETURN (perimeter_private.suspension_refusal(v_tenant, v_launch, perimeter_private.clock())).detail ->> 'message';
END;
$$;

COMMENT ON FUNCTION perimeter.suspension_message IS
'What such a launch would be told if it is suspended, or else NULL. It records nothing.';
GRANT EXECUTE ON FUNCTION perimeter.suspension_message TO perimeter_service;

-- >>> sql/57_stored/objects.sql
-- Stored objects: a provider's responses, conversations, files, containers and caches, by their ids.

CREATE OR REPLACE FUNCTION perimeter.keep_objects(
    tenant_id text, upstream text, objects jsonb, used text[] DEFAULT '{}'
)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_made record;
BEGIN
    PERFORM perimeter_private.checked_id('upstream', upstream);
    PERFORM perimeter_private.check_batch('objects', objects);
    FOR v_made IN
        SELECT * FROM jsonb_to_recordset(objects) AS o (id text, kind text, tokens numeric, digests text)
    LOOP
        IF perimeter_private.checked_id('id', v_made.id) = '*' THEN -- gate: only an operator gives an upstream
            PERFORM perimeter_private.bad_argument('id', 'must name one object');
        END IF;
        INSERT INTO perimeter_private.stored_objects AS s
            (tenant_id, upstream, object_id, kind, tokens, digests, granted, used_at)
        VALUES (
            tenant_id, upstream, v_made.id, perimeter_private.checked_id_or_null('kind', v_made.kind),
            perimeter_private.checked_count('tokens', v_made.tokens),
            perimeter_private.checked_id_or_null('digests', nullif(v_made.digests, '')), false, v_now
        )
        ON CONFLICT ON CONSTRAINT stored_objects_pkey DO UPDATE SET
            kind = excluded.kind, tokens = coalesce(excluded.tokens, s.tokens),
            digests = coalesce(excluded.digests, s.digests), used_at = v_now;
    END LOOP;
    UPDATE perimeter_private.stored_objects AS s SET used_at = v_now
    WHERE s.tenant_id = tenant_id AND s.upstream = upstream AND s.object_id = ANY (used) AND s.used_at < v_now;
    PERFORM perimeter_private.save_state(v_state);
END;
$$;

COMMENT ON FUNCTION perimeter.keep_objects IS
'For a gateway: records what a tenant''s call has stored at an upstream, and the ids that it has `used`. Each of up to
1000 `objects` has an `id`, and may have a `kind`, its size in `tokens` and the meter''s `digests`.';
GRANT EXECUTE ON FUNCTION perimeter.keep_objects TO perimeter_service;

CREATE OR REPLACE FUNCTION perimeter.find_objects(tenant_id text, upstream text, object_ids text[])
RETURNS TABLE (object_id text, kind text, tokens bigint, digests text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_tenant text := (perimeter_private.read_tenant(tenant_id)).tenant_id;
    v_has_all boolean := EXISTS (
        SELECT FROM perimeter_private.stored_objects AS s
        WHERE s.tenant_id = v_tenant AND s.upstream = upstream AND s.object_id = '*'
    );
BEGIN
    RETURN QUERY
    SELECT asked.id, s.kind, s.tokens, s.digests FROM unnest(object_ids) AS asked (id)
    LEFT JOIN perimeter_private.stored_objects AS s
        ON s.tenant_id = v_tenant AND s.upstream = upstream AND asked.id = s.object_id
    WHERE v_has_all OR s.object_id IS NOT NULL; -- gate: the object is the tenant's
END;
$$;

COMMENT ON FUNCTION perimeter.find_objects IS
'Those of the ids that the tenant may name at an upstream, with their sizes where they are known.';
GRANT EXECUTE ON FUNCTION perimeter.find_objects TO perimeter_service;

CREATE OR REPLACE FUNCTION perimeter.grant_object(tenant_id text, upstream text, object_id text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_upstream text := lower(perimeter_private.checked_id('upstream', upstream) COLLATE "C");
BEGIN
    PERFORM perimeter_private.check_operator();
    INSERT INTO perimeter_private.stored_objects (tenant_id, upstream, object_id, granted, used_at)
    VALUES (tenant_id, v_upstream, perimeter_private.checked_id('object_id', object_id), true, v_now)
    ON CONFLICT ON CONSTRAINT stored_objects_pkey DO UPDATE SET granted = true;
    PERFORM perimeter_private.seal(
        v_state, v_now, 'object.granted', jsonb_build_object('upstream', v_upstream, 'object_id', object_id)
    );
END;
$$;

COMMENT ON FUNCTION perimeter.grant_object IS
'Lets a tenant name, read and delete an object at one of the proxy''s upstreams, whoever made it. The id `*` gives it
the whole upstream, where its ids are then not checked. `prune` leaves grants alone.';
GRANT EXECUTE ON FUNCTION perimeter.grant_object TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.revoke_object(tenant_id text, upstream text, object_id text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_upstream text := lower(perimeter_private.checked_id('upstream', upstream) COLLATE "C");
    v_id text := perimeter_private.checked_id('object_id', object_id);
BEGIN
    DELETE FROM perimeter_private.stored_objects AS s
    WHERE s.tenant_id = tenant_id AND s.upstream = v_upstream AND s.object_id = v_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'this tenant has no object % at the upstream %', to_json(v_id), to_json(v_upstream)
        USING ERRCODE = 'PP005';
    END IF;
    PERFORM perimeter_private.seal(
        v_state, perimeter_private.clock(), 'object.revoked',
        jsonb_build_object('upstream', v_upstream, 'object_id', v_id)
    );
END;
$$;

COMMENT ON FUNCTION perimeter.revoke_object IS
'Takes an object, or with the id `*` the whole upstream, away from a tenant. Nothing is deleted at the provider.';
GRANT EXECUTE ON FUNCTION perimeter.revoke_object TO perimeter_operator;

-- Forgets a step of the objects that were last used before `cutoff`. Returns whether that was all.
CREATE OR REPLACE FUNCTION perimeter_private.prune_objects(
    state perimeter_private.states, cutoff timestamptz, step integer
)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_forgotten integer;
BEGIN
    DELETE FROM perimeter_private.stored_objects AS s WHERE s.ctid = ANY (ARRAY(
        SELECT o.ctid FROM perimeter_private.stored_objects AS o
        WHERE o.tenant_id = state.tenant_id AND NOT o.granted AND o.used_at < cutoff LIMIT step
    ));
    GET DIAGNOSTICS v_forgotten = ROW_COUNT;
    RETURN v_forgotten < step;
END;
$$;

CREATE OR REPLACE VIEW perimeter.stored_objects WITH (security_invoker = true) AS
SELECT
    tenant_id,
    upstream,
    object_id,
    kind,
    tokens,
    granted,
    used_at
FROM perimeter_private.stored_objects;

COMMENT ON VIEW perimeter.stored_objects IS
'What each tenant may name at the proxy''s upstreams: what its calls have stored there, and what it was `granted`.';
GRANT SELECT ON perimeter.stored_objects, perimeter_private.stored_objects TO perimeter_auditor;

-- >>> sql/60_admission/admit.sql
-- The planner settings make each statement keep one plan that goes by index. Otherwise statements that take
-- arrays are planned anew at every call, and a plan made while a table was empty scans it once it is large.

-- What a launch would settle for: each minimum is at most the maximum, and each floor at most its minimum.
CREATE OR REPLACE FUNCTION perimeter_private.checked_minimums(launch perimeter_private.launch)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
BEGIN
    launch.min_cost := perimeter_private.checked_money('min_cost', launch.min_cost);
    launch.floor_cost := perimeter_private.checked_money('floor_cost', launch.floor_cost);
    IF launch.min_cost > launch.max_cost THEN
        PERFORM perimeter_private.bad_argument('min_cost', 'must not be over max_cost');
    ELSIF launch.floor_cost > coalesce(launch.min_cost, -1) THEN
        PERFORM perimeter_private.bad_argument('floor_cost', 'needs a min_cost, and must not be over it');
    ELSIF launch.min_tokens NOT BETWEEN 0 AND coalesce(launch.max_tokens, -1) THEN
        PERFORM perimeter_private.bad_argument('min_tokens', 'needs a max_tokens, and must be from 0 to that');
    ELSIF launch.floor_tokens NOT BETWEEN 0 AND coalesce(launch.min_tokens, -1) THEN
        PERFORM perimeter_private.bad_argument('floor_tokens', 'needs a min_tokens, and must be from 0 to that');
    END IF;
    RETURN launch;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.checked_launch(launch perimeter_private.launch)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
BEGIN
    -- A key or a parent can supply the user.
    IF launch.user_id IS NOT NULL OR num_nonnulls(launch.key_id, launch.parent_run_id) = 0 THEN
        launch.user_id := perimeter_private.checked_id('user_id', launch.user_id);
    END IF;
    IF launch.agent_id IS NOT NULL THEN
        launch.agent_id := perimeter_private.checked_id('agent_id', launch.agent_id);
    END IF;
    IF launch.max_cost IS NOT NULL THEN
        launch.max_cost := perimeter_private.checked_money('max_cost', launch.max_cost);
    END IF;
    IF num_nonnulls(launch.body_bytes, launch.max_body_bytes, launch.idempotency_key, launch.max_tokens) > 0 THEN
        launch.body_bytes := perimeter_private.checked_size('body_bytes', launch.body_bytes);
        launch.max_body_bytes := perimeter_private.checked_size('max_body_bytes', launch.max_body_bytes);
        launch.idempotency_key := perimeter_private.checked_id_or_null('idempotency_key', launch.idempotency_key);
        launch.max_tokens := perimeter_private.checked_count('max_tokens', launch.max_tokens);
    END IF;
    IF launch.tags IS NOT NULL THEN
        launch.tags := perimeter_private.checked_tags(launch.tags);
    END IF;
    IF num_nonnulls(launch.min_cost, launch.min_tokens, launch.floor_cost, launch.floor_tokens) > 0 THEN
        launch := perimeter_private.checked_minimums(launch);
    END IF;
    IF num_nonnulls(launch.models, launch.repeats) > 0 THEN
        launch.models := perimeter_private.checked_models(launch.models);
        launch.repeats := perimeter_private.checked_size('repeats', launch.repeats);
    END IF;
    RETURN launch;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.admit(
    tenant_id text,
    user_id text,
    agent_id text DEFAULT null,
    body_bytes bigint DEFAULT null,
    max_cost numeric DEFAULT null,
    idempotency_key text DEFAULT null,
    payload jsonb DEFAULT null,
    key_id uuid DEFAULT null,
    max_body_bytes bigint DEFAULT null,
    tags jsonb DEFAULT null,
    parent_run_id uuid DEFAULT null,
    max_tokens bigint DEFAULT null,
    min_cost numeric DEFAULT null,
    min_tokens bigint DEFAULT null,
    floor_cost numeric DEFAULT null,
    floor_tokens bigint DEFAULT null,
    models text[] DEFAULT null,
    repeats integer DEFAULT null,
    tentative boolean DEFAULT false
)
RETURNS SETOF perimeter.decision LANGUAGE plpgsql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_launch perimeter_private.launch;
    v_state perimeter_private.states;
BEGIN
    v_launch := perimeter_private.checked_launch((
        user_id, agent_id, body_bytes, max_cost, idempotency_key, payload, key_id, max_body_bytes, tags, parent_run_id,
        max_tokens, min_cost, min_tokens, floor_cost, floor_tokens, models, repeats, tentative,
        null, null, null, null, null, null
    )::perimeter_private.launch);
    v_state := perimeter_private.lock_tenant(tenant_id);
    RETURN NEXT (perimeter_private.decide(v_state, ARRAY[v_launch], perimeter_private.clock()))[1];
END;
$$;

COMMENT ON FUNCTION perimeter.admit IS
'Decides whether a launch may start, and seals the decision. The first gate that fails gives the reason. A refusal is a
row, not an error. An admitted run holds `max_cost` (by default `max_run_cost`) and `max_tokens`; with a `payload` it is
queued for a worker, and without one the caller does the work. Commit before calling a model. With `min_cost` it holds
half of what its budgets and parent have left, but at least `min_cost` and at most `max_cost` and its cap; `min_tokens`
does the same for tokens. `tags` is an object of up to 16 names to ids. With `parent_run_id` the run is a child: it has
that run''s user, agent and tags, and its hold, by default all that is left, comes out of that run''s.

For gateways: `key_id` makes the launch answer to that API key''s agent, user, tags and models, and `max_body_bytes` is
the size at which the gateway stopped reading, which can only lower the tenant''s ceiling. For meters: `models` makes it
a model call, under `max_call_cost` and `max_call_bytes`. `repeats` is how often its conversation has just repeated
itself. Where a minimum does not fit, a launch with `floor_cost` or `floor_tokens` takes all that is left, down to that.
A `tentative` launch that is refused as `over_budget` or `run_too_costly` leaves no trace.';
GRANT EXECUTE ON FUNCTION perimeter.admit TO perimeter_service;

-- >>> sql/60_admission/admit_many.sql
-- Reads admit_many's JSON. An error names the request at fault.
CREATE OR REPLACE FUNCTION perimeter_private.launches_from(requests jsonb)
RETURNS perimeter_private.launch[] LANGUAGE plpgsql AS $$
DECLARE
    v_keys CONSTANT text[] := perimeter_private.argument_names('perimeter.admit');
    v_launches perimeter_private.launch[] := '{}'::perimeter_private.launch[];
    v_launch perimeter_private.launch;
    v_request jsonb;
BEGIN
    FOR v_request IN SELECT r.value FROM jsonb_array_elements(requests) AS r LOOP
        IF v_request - v_keys <> '{}' OR ARRAY[
            jsonb_typeof(v_request -> 'user_id'), jsonb_typeof(v_request -> 'agent_id'),
            jsonb_typeof(v_request -> 'idempotency_key')
        ] && '{object,array,number,boolean}' THEN
            PERFORM perimeter_private.bad_argument('user_id, agent_id and idempotency_key', 'must be strings');
        END IF;
        v_launch := jsonb_populate_record(null::perimeter_private.launch, v_request);
        v_launches := array_append(v_launches, perimeter_private.checked_launch(v_launch));
    END LOOP;
    RETURN v_launches;
EXCEPTION WHEN data_exception THEN
    PERFORM perimeter_private.bad_element(
        format('requests[%s]', cardinality(v_launches)), v_request, v_keys, v_launch, SQLERRM
    );
    RETURN null;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.admit_many(tenant_id text, requests jsonb)
RETURNS SETOF perimeter.decision LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_launches perimeter_private.launch[];
    v_state perimeter_private.states;
    v_now timestamptz;
    v_first integer := 1;
    v_keys text[];
    v_key text;
    v_decisions perimeter.decision[];
BEGIN
    PERFORM perimeter_private.check_batch('requests', requests);
    v_launches := perimeter_private.launches_from(requests);
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();

    -- Whether a repeated idempotency key is a replay depends on the fate of its first use, so that is written first.
    FOR v_i IN 1..cardinality(v_launches) LOOP
        v_key := v_launches[v_i].idempotency_key;
        CONTINUE WHEN v_key IS NULL;
        IF v_key = ANY (v_keys) THEN
            v_decisions := v_decisions || perimeter_private.decide(v_state, v_launches[v_first:v_i - 1], v_now);
            v_state := perimeter_private.lock_tenant(tenant_id);
            v_first := v_i;
            v_keys := null;
        END IF;
        v_keys := array_append(v_keys, v_key);
    END LOOP;
    v_decisions := v_decisions || perimeter_private.decide(v_state, v_launches[v_first:], v_now);
    RETURN QUERY SELECT * FROM unnest(v_decisions);
END;
$$;

COMMENT ON FUNCTION perimeter.admit_many IS
'Decides up to 1000 launches under one lock, in order, as if admitted one by one. `requests` is an array of objects
whose keys are the other arguments of `admit`; JSON null is the same as leaving one out. If one request is bad, the
call raises, names it by its index from 0, and changes nothing.';
GRANT EXECUTE ON FUNCTION perimeter.admit_many TO perimeter_service;

-- >>> sql/60_admission/decide.sql
-- Admission. This is its only implementation: admit is a batch of one.

-- Catches up. Of a backlog of overdue runs it takes up to two more steps, if they might spare a refusal.
CREATE OR REPLACE FUNCTION perimeter_private.clear_backlog(
    state perimeter_private.states, limits perimeter_private.tenants, launches perimeter_private.launch[],
    moment timestamptz
)
RETURNS perimeter_private.states LANGUAGE plpgsql AS $$
DECLARE
    v_launch perimeter_private.launch;
    v_rooms perimeter_private.rooms;
BEGIN
    state := perimeter_private.caught_up(state, moment);
    FOR v_step IN 1..2 LOOP
        EXIT WHEN (state.next_expiry <= moment) IS NOT TRUE;
        v_rooms := null;
        FOREACH v_launch IN ARRAY launches LOOP
            v_rooms := perimeter_private.rooms_for(v_launch, v_rooms, state, moment, is_batch => true);
        END LOOP;
        EXIT WHEN (state.open_runs + cardinality(launches) > limits.max_open_runs) IS NOT TRUE AND NOT EXISTS (
            SELECT FROM unnest(v_rooms.room) AS r, (
                SELECT sum(perimeter_private.most_cost(l, limits)) AS cost, coalesce(sum(l.max_tokens), 0) AS tokens
                FROM unnest(launches) AS l
            ) AS asked
            WHERE perimeter_private.may_not_fit(r, asked.cost, asked.tokens)
        );
        state := perimeter_private.caught_up(state, moment);
    END LOOP;
    RETURN state;
END;
$$;

-- Decides launches in order, and writes the outcome once for them all. The tenant is locked, and no two of the
-- launches share an idempotency key.
CREATE OR REPLACE FUNCTION perimeter_private.decide(
    state perimeter_private.states, launches perimeter_private.launch[], moment timestamptz
)
RETURNS perimeter.decision[] LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
    v_is_batch boolean := cardinality(launches) > 1;
    v_key perimeter_private.keys;
    v_decisions perimeter.decision[];
    -- What the batch has left. A user's bucket is at its place in v_users: here as it was read, and in
    -- v_used_buckets once a token is taken.
    v_users text[];
    v_buckets perimeter_private.buckets[];
    v_rooms perimeter_private.rooms;
    v_admitted integer := 0;
    -- The launch at hand.
    v_launch perimeter_private.launch;
    v_place integer;
    v_bucket perimeter_private.buckets;
    v_room perimeter_private.room;
    v_refusal perimeter_private.refusal;
    v_run perimeter_private.runs;
    v_held perimeter_private.portion[];
    -- Yet to be written.
    v_runs perimeter_private.runs[];
    v_used_buckets perimeter_private.buckets[];
    v_holds perimeter_private.portion[] := '{}'::perimeter_private.portion[];
    v_events perimeter_private.event[] := '{}'::perimeter_private.event[];
    v_refused boolean := false;
BEGIN
    IF state.next_expiry <= moment THEN
        state := perimeter_private.clear_backlog(state, v_limits, launches, moment);
    END IF;
    IF moment >= state.window_end THEN -- gate: the window is over, at a launch
        state := perimeter_private.new_window(state, v_limits.window_seconds, moment);
    END IF;
    FOR v_i IN 1..cardinality(launches) LOOP
        v_launch := launches[v_i];
        IF v_launch.key_id IS NOT NULL AND v_launch.key_id IS DISTINCT FROM v_key.key_id THEN
            v_key := perimeter_private.launching_key(state.tenant_id, v_launch.key_id);
        END IF;
        v_launch := perimeter_private.screen(v_launch, v_key, state, v_limits, moment);
        IF v_launch.screened THEN
            v_place := array_position(v_users, v_launch.user_id);
            IF v_place IS NULL THEN
                v_bucket := perimeter_private.read_bucket(v_limits, v_launch.user_id, moment);
                v_place := v_i;
                IF v_is_batch THEN
                    v_users[v_place] := v_launch.user_id;
                    v_buckets[v_place] := v_bucket;
                END IF;
            ELSE
                v_bucket := coalesce(v_used_buckets[v_place], v_buckets[v_place]);
            END IF;
            IF perimeter_private.trips(state, v_limits, moment) AND v_bucket.tokens >= 1 THEN
                state.open_until := perimeter_private.closing_time(state, v_limits, moment);
                v_events := array_append(v_events, perimeter_private.circuit_opened(state, v_limits));
            END IF;
            v_rooms := perimeter_private.rooms_for(v_launch, v_rooms, state, moment, v_is_batch);
            v_room := v_rooms.tightest;
            v_refusal := perimeter_private.first_refusal(
                v_launch, v_bucket, v_room, state.open_runs + v_admitted, v_runs, v_holds, state, v_limits, moment
            );
            IF NOT v_limits.shadow AND (v_refusal.reason IS NULL OR v_refusal.detail @> '{"shadow": true}') THEN
                IF v_launch.min_cost IS NOT NULL THEN
                    v_launch.max_cost := perimeter_private.fitted_cost(v_launch, v_room, v_limits);
                END IF;
                IF v_launch.min_tokens IS NOT NULL THEN
                    v_launch.max_tokens := perimeter_private.fitted_tokens(v_launch, v_room);
                END IF;
            END IF;
        ELSIF (v_launch.earlier).replayed THEN
            v_decisions[v_i] := v_launch.earlier;
            CONTINUE;
        ELSE
            v_refusal := v_launch.refusal;
        END IF;

        v_run := perimeter_private.new_run(v_launch, v_refusal, v_limits, moment);
        IF v_run.admitted THEN
            v_decisions[v_i] := perimeter_private.admission(v_run, v_limits, replayed => false);
            v_admitted := v_admitted + 1;
            state.launches := state.launches + 1;
            state.queued_runs := state.queued_runs + (v_run.payload IS NOT NULL)::integer;
            state.next_expiry := least(state.next_expiry, v_run.lease_until);
            v_held := ARRAY[perimeter_private.held_by(v_run)];
            IF v_run.ancestors IS NOT NULL THEN
                v_held := v_held || perimeter_private.draw_on(state.tenant_id, v_run.ancestors, v_run.held);
            END IF;
            v_holds := v_holds || v_held;
            IF v_i < cardinality(launches) THEN
                v_rooms := perimeter_private.rooms_after(v_rooms, v_held, state.budget_scopes);
            END IF;
        ELSIF v_launch.tentative AND v_run.reason IN ('over_budget', 'run_too_costly') THEN
            v_decisions[v_i] := perimeter_private.refused(v_run, v_refusal, kept => false);
            CONTINUE;
        ELSE
            v_refused := true;
            state := perimeter_private.count_refusal(state, v_limits, v_run.reason, moment);
            v_decisions[v_i] := perimeter_private.refused(
                v_run, v_refusal, kept => NOT perimeter_private.is_flooded(state, v_limits)
            );
            IF v_run.reason = 'over_budget' AND v_run.detail @> '{"fits_later": false}' THEN
                v_events := v_events || perimeter_private.budget_exhausted(state, v_limits, v_launch, v_holds, moment);
            END IF;
            CONTINUE WHEN v_decisions[v_i].run_id IS NULL;
        END IF;

        IF v_launch.screened AND v_bucket.tokens >= 1 THEN
            v_bucket.tokens := v_bucket.tokens - 1;
            v_used_buckets[v_place] := v_bucket;
        END IF;
        IF v_refusal.reason = 'looping' THEN
            v_events := v_events || perimeter_private.loop_detected(v_run, v_runs);
        END IF;
        v_events := array_append(v_events, perimeter_private.decision_event(v_run));
        v_run.seq := state.seq + cardinality(v_events);
        v_runs := array_append(v_runs, v_run);
    END LOOP;

    IF v_refused THEN
        PERFORM perimeter_private.save_refusal_counts(state);
    END IF;
    state.seq := perimeter_private.record_decisions(state, v_runs, v_used_buckets, v_holds, v_events, moment);
    RETURN v_decisions;
END;
$$;

-- >>> sql/60_admission/gates.sql
-- The order of the gates, which is that of the table in docs/concepts.md. Each has its file in 30_gates.

-- The gates that come before the bucket. Shadow mode waives none.
CREATE OR REPLACE FUNCTION perimeter_private.screen(
    asked perimeter_private.launch,
    api_key perimeter_private.keys,
    state perimeter_private.states,
    limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.launch LANGUAGE plpgsql AS $$
DECLARE
    v_launch perimeter_private.launch := asked;
BEGIN
    IF asked.parent_run_id IS NOT NULL THEN
        v_launch := perimeter_private.as_child(v_launch, state);
    END IF;
    -- Identity.
    IF asked.key_id IS NOT NULL THEN
        IF perimeter_private.contradicts(v_launch, api_key) THEN
            asked.refusal := perimeter_private.identity_refusal(asked, api_key);
            RETURN perimeter_private.as_key(asked, api_key);
        END IF;
        v_launch := perimeter_private.as_key(v_launch, api_key);
        IF api_key.models IS NOT NULL THEN
            v_launch.refusal := perimeter_private.model_refusal(asked.models, api_key);
            IF (v_launch.refusal).reason IS NOT NULL THEN
                RETURN v_launch;
            END IF;
        END IF;
    END IF;
    -- Idempotency.
    IF asked.idempotency_key IS NOT NULL THEN
        v_launch.fingerprint := perimeter_private.fingerprint(asked, v_launch.agent_id);
        v_launch.earlier := perimeter_private.earlier_decision(v_launch, state, limits, moment);
        IF (v_launch.earlier).replayed THEN
            RETURN v_launch;
        END IF;
    END IF;
    -- Suspension.
    IF state.suspended_until > moment THEN
        v_launch.refusal := perimeter_private.suspension_refusal(state.tenant_id, v_launch, moment);
        IF (v_launch.refusal).reason IS NOT NULL THEN
            RETURN v_launch;
        END IF;
    END IF;
    -- Parent.
    IF asked.parent_run_id IS NOT NULL AND (v_launch.parent).cost IS NULL THEN
        v_launch.refusal := perimeter_private.parent_ended_refusal(v_launch);
    -- Size.
    ELSIF perimeter_private.is_too_large(v_launch, limits) THEN
        v_launch.refusal := perimeter_private.size_refusal(v_launch, limits);
    ELSE
        v_launch.screened := true;
    END IF;
    RETURN v_launch;
END;
$$;

-- The gates from the bucket on. NULL if the launch passes them all. The bucket and the room are what the batch has
-- left, and `runs` and `holds` what it has yet to write.
CREATE OR REPLACE FUNCTION perimeter_private.first_refusal(
    launch perimeter_private.launch,
    bucket perimeter_private.buckets,
    room perimeter_private.room,
    open_runs integer,
    runs perimeter_private.runs[],
    holds perimeter_private.portion[],
    state perimeter_private.states,
    limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.refusal LANGUAGE plpgsql AS $$
DECLARE
    v_needed numeric := perimeter_private.least_cost(launch, limits);
BEGIN
    IF bucket.tokens < 1 THEN -- gate: rate
        RETURN perimeter_private.rate_refusal(bucket, limits, moment);
    ELSIF moment < state.open_until THEN -- gate: circuit
        RETURN perimeter_private.circuit_refusal(state, limits, moment);
    ELSIF perimeter_private.lacks_consent(limits, launch.user_id) THEN -- gate: consent
        RETURN perimeter_private.consent_refusal();
    ELSIF perimeter_private.lacks_tags(launch.tags, limits) THEN
        RETURN perimeter_private.tag_refusal(launch.tags, limits);
    ELSIF launch.repeats > limits.max_repeats THEN -- gate: loop
        RETURN perimeter_private.loop_refusal(launch.repeats, limits);
    ELSIF perimeter_private.outgrows(launch, (launch.parent).cost) THEN
        RETURN perimeter_private.parent_refusal(launch, limits, runs);
    ELSIF v_needed > perimeter_private.cap_of(launch, limits) THEN -- gate: cap
        RETURN perimeter_private.cap_refusal(launch, v_needed, limits);
    ELSIF open_runs >= limits.max_open_runs THEN -- gate: open runs
        RETURN perimeter_private.open_runs_refusal(open_runs, limits);
    ELSIF perimeter_private.may_not_fit(room, v_needed, perimeter_private.least_tokens(launch)) THEN
        RETURN perimeter_private.budget_refusal(state, limits, launch, holds, moment);
    END IF;
    RETURN null;
END;
$$;

-- >>> sql/60_admission/record.sql
-- What a decision leaves behind. An admission and a refusal take the same path: one event and one run row.

CREATE OR REPLACE FUNCTION perimeter_private.admission(
    run perimeter_private.runs, limits perimeter_private.tenants, replayed boolean
)
RETURNS perimeter.decision LANGUAGE sql IMMUTABLE
RETURN (
    true, (run).run_id, null, null, (run).held, replayed, coalesce((run).detail, '{}'),
    (run).max_tokens, (limits).run_timeout_seconds, (run).user_id, (run).agent_id, coalesce((run).tags, '{}')
)::perimeter.decision;

-- A refusal that is only tentative, or part of a flood, is not `kept` as a run.
CREATE OR REPLACE FUNCTION perimeter_private.refused(
    run perimeter_private.runs, refusal perimeter_private.refusal, kept boolean
)
RETURNS perimeter.decision LANGUAGE sql IMMUTABLE
RETURN (
    false, CASE WHEN kept THEN (run).run_id END, (run).reason,
    CASE WHEN (run).reason = (refusal).reason THEN (refusal).retry_after END, 0, false, (run).detail,
    null, null, null, null, null
)::perimeter.decision;

-- Marks a run with its refusal. Shadow mode admits it all the same, but never waives consent, so a launch that it
-- lets past an earlier gate must still have that.
CREATE OR REPLACE FUNCTION perimeter_private.with_refusal(
    run perimeter_private.runs, screened boolean, refusal perimeter_private.refusal, limits perimeter_private.tenants
)
RETURNS perimeter_private.runs LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF screened AND (limits.shadow OR refusal.detail @> '{"shadow": true}') THEN
        IF NOT perimeter_private.lacks_consent(limits, run.user_id) THEN
            run.detail := refusal.detail || jsonb_build_object('would_refuse', refusal.reason);
            RETURN run;
        END IF;
        refusal := perimeter_private.consent_refusal();
    END IF;
    -- A refused launch is born terminal, and keeps neither its payload nor its idempotency key.
    run.admitted := false;
    run.reason := refusal.reason;
    run.detail := refusal.detail;
    run.status := CASE
        WHEN refusal.reason = 'circuit_open' THEN 'circuit_open'::perimeter_private.run_status ELSE 'failed'
    END;
    run.ended_at := run.created_at;
    run.held := 0;
    run.cost := 0;
    run.started_at := null;
    run.lease_until := null;
    run.payload := null;
    run.idempotency_key := null;
    run.fingerprint := null;
    RETURN run;
END;
$$;

-- A launch's row, but for its seq.
CREATE OR REPLACE FUNCTION perimeter_private.new_run(
    launch perimeter_private.launch, refusal perimeter_private.refusal, limits perimeter_private.tenants,
    moment timestamptz
)
RETURNS perimeter_private.runs LANGUAGE plpgsql AS $$
DECLARE
    v_run perimeter_private.runs;
BEGIN
    v_run.tenant_id := limits.tenant_id;
    v_run.run_id := perimeter_private.new_run_id(moment);
    v_run.user_id := launch.user_id;
    v_run.agent_id := launch.agent_id;
    v_run.held := perimeter_private.most_cost(launch, limits);
    v_run.admitted := true;
    v_run.provisional := false;
    v_run.is_call := launch.models IS NOT NULL;
    v_run.created_at := moment;
    v_run.updated_at := moment;
    v_run.lease_until := perimeter_private.lease_end(limits, launch.payload IS NOT NULL, moment);
    IF launch.payload IS NULL THEN
        v_run.status := 'running'::perimeter_private.run_status;
        v_run.started_at := moment;
    ELSE
        v_run.status := 'queued'::perimeter_private.run_status;
        v_run.payload := launch.payload;
    END IF;
    IF num_nonnulls(launch.key_id, launch.idempotency_key, launch.tags, launch.max_tokens, launch.ancestors) > 0 THEN
        v_run.key_id := launch.key_id;
        v_run.idempotency_key := launch.idempotency_key;
        v_run.fingerprint := launch.fingerprint;
        v_run.tags := launch.tags;
        v_run.max_tokens := launch.max_tokens;
        v_run.ancestors := launch.ancestors;
        v_run.root_run_id := launch.ancestors[1];
    END IF;
    IF refusal.reason IS NOT NULL THEN
        RETURN perimeter_private.with_refusal(v_run, launch.screened, refusal, limits);
    END IF;
    RETURN v_run;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.refusal_fields(run perimeter_private.runs)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat(',"reason":', coalesce(to_json(run.reason), 'null'), ',"detail":', run.detail - 'message');
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.decision_event(run perimeter_private.runs)
RETURNS perimeter_private.event LANGUAGE sql STABLE
RETURN perimeter_private.event(
    CASE WHEN (run).admitted THEN 'run.admitted' ELSE 'run.refused' END,
    format(
        '%s,"held":"%s"%s}', perimeter_private.run_fields(run), trim_scale((run).held),
        CASE WHEN (run).detail IS NOT null THEN perimeter_private.refusal_fields(run) END
    ),
    on_behalf_of => 'key:' || (run).key_id::text
);

-- Returns the chain's last seq. `buckets` has gaps.
CREATE OR REPLACE FUNCTION perimeter_private.record_decisions(
    state perimeter_private.states,
    runs perimeter_private.runs[],
    buckets perimeter_private.buckets[],
    holds perimeter_private.portion[],
    events perimeter_private.event[],
    moment timestamptz
)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.runs SELECT * FROM unnest(runs);
    INSERT INTO perimeter_private.buckets SELECT * FROM unnest(buckets) AS b WHERE b.user_id IS NOT NULL
    ON CONFLICT (tenant_id, user_id) DO UPDATE SET tokens = excluded.tokens, refilled_at = excluded.refilled_at;
    state.next_sweep := perimeter_private.sweep_time(state.next_sweep, moment);
    RETURN perimeter_private.seal_all(perimeter_private.add_holds(state, holds), moment, events);
END;
$$;

-- >>> sql/65_plans/copy.sql
-- Copying a plan into tenants, around what was set on each tenant itself.

-- Limits that were given for a tenant are its own from then on.
CREATE OR REPLACE FUNCTION perimeter_private.note_own_limits(tenant text, limits jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.tenant_plans AS t (tenant_id, own_limits, updated_at)
    VALUES (tenant, ARRAY(SELECT jsonb_object_keys(limits) COLLATE "C" ORDER BY 1), perimeter_private.clock())
    ON CONFLICT (tenant_id) DO UPDATE
    SET own_limits = ARRAY(SELECT DISTINCT unnest(t.own_limits || excluded.own_limits) COLLATE "C" ORDER BY 1);
END;
$$;

-- Gives a locked tenant those of a plan's budgets that it lacks, or has an older copy of.
CREATE OR REPLACE FUNCTION perimeter_private.copy_budgets(
    tenant perimeter_private.tenant_plans, budgets jsonb, overwrite boolean
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.put_budget(tenant.tenant_id, given.fields ->> 'name', given.fields - 'name', 'plan')
    FROM jsonb_array_elements(budgets) AS given (fields)
    WHERE given.fields ->> 'name' <> ALL (tenant.dropped_budgets) AND NOT EXISTS (
        SELECT FROM perimeter_private.budgets AS b
        WHERE b.tenant_id = tenant.tenant_id AND b.name = given.fields ->> 'name' AND (
            (b.set_by = 'operator' AND NOT overwrite)
            OR (b.set_by = 'plan' AND perimeter_private.terms_json(b) = given.fields - 'name')
        )
        OFFSET 0
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.copy_plan(tenant text, plan perimeter_private.plans, overwrite boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant);
    v_limits jsonb := perimeter_private.limits_json(perimeter_private.read_tenant(tenant));
    v_own perimeter_private.tenant_plans;
BEGIN
    UPDATE perimeter_private.tenant_plans AS t SET
        version = plan.version,
        own_limits = CASE WHEN overwrite THEN '{}' ELSE t.own_limits END,
        dropped_budgets = CASE WHEN overwrite THEN '{}' ELSE t.dropped_budgets END
    WHERE t.tenant_id = tenant RETURNING t.* INTO v_own;
    PERFORM perimeter_private.seal(v_state, perimeter_private.clock(), 'plan.applied', jsonb_build_object(
        'plan', plan.name, 'version', plan.version
    ));

    PERFORM perimeter_private.put_limits(tenant, jsonb_object_agg(l.key, l.value))
    FROM jsonb_each((plan.limits || plan.other_limits) - v_own.own_limits) AS l
    WHERE l.value <> v_limits -> l.key HAVING count(*) > 0;
    PERFORM perimeter_private.copy_budgets(v_own, plan.budgets, overwrite);
    PERFORM perimeter_private.delete_budget(tenant, b.name, 'plan') FROM perimeter_private.budgets AS b
    WHERE b.tenant_id = tenant AND b.set_by = 'plan'
        AND NOT plan.budgets @> jsonb_build_array(jsonb_build_object('name', b.name));
END;
$$;

-- After drop_budget. The plan's own stays dropped; one that stood in its place gives way to it.
CREATE OR REPLACE FUNCTION perimeter_private.note_dropped_budget(budget perimeter_private.budgets)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.tenant_plans AS t SET dropped_budgets = t.dropped_budgets || budget.name
    WHERE t.tenant_id = budget.tenant_id AND t.plan IS NOT NULL AND budget.set_by = 'plan';
    PERFORM perimeter_private.copy_budgets(t, jsonb_build_array(given.fields), false)
    FROM perimeter_private.tenant_plans AS t INNER JOIN perimeter_private.plans AS p ON t.plan = p.name,
        jsonb_array_elements(p.budgets) AS given (fields)
    WHERE t.tenant_id = budget.tenant_id AND given.fields ->> 'name' = budget.name;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.assign_plan(tenant_id text, plan text, overwrite boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_plan perimeter_private.plans;
    v_previous text := (SELECT t.plan FROM perimeter_private.tenant_plans AS t WHERE t.tenant_id = tenant_id);
BEGIN
    PERFORM perimeter_private.check_given('overwrite', overwrite);
    IF plan IS NOT NULL THEN
        v_plan := perimeter_private.read_plan(plan);
    END IF;
    UPDATE perimeter_private.tenant_plans AS t SET plan = plan, version = null WHERE t.tenant_id = tenant_id;
    PERFORM perimeter_private.seal(
        v_state, perimeter_private.clock(), 'plan.assigned', jsonb_build_object('plan', plan, 'previous', v_previous)
    );
    IF plan IS NOT NULL THEN
        PERFORM perimeter_private.copy_plan(tenant_id, v_plan, overwrite);
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.assign_plan IS
'Puts a tenant on a plan, and copies that in at once. Limits and budgets that were set on the tenant itself win,
unless `overwrite`. The last plan''s other budgets are dropped. A null `plan` detaches the tenant, which keeps what was
copied.';
GRANT EXECUTE ON FUNCTION perimeter.assign_plan TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.roll_out_plan(name text)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_step CONSTANT integer := 10;
    v_plan perimeter_private.plans;
    v_behind text[];
    v_tenant text;
    v_done integer := 0;
    v_deadline timestamptz;
    v_problem text;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_plan := perimeter_private.read_plan(name);
    -- Listed first, so that no tenant is locked meanwhile.
    v_behind := ARRAY(
        SELECT t.tenant_id FROM perimeter_private.tenant_plans AS t
        WHERE t.plan = v_plan.name AND (t.version < v_plan.version OR t.version > v_plan.version)
            AND NOT perimeter_private.is_copy(t.tenant_id)
    );
    v_deadline := perimeter_private.clock() + interval '100 ms';
    FOREACH v_tenant IN ARRAY v_behind LOOP
        CONTINUE WHEN NOT perimeter_private.try_lock_tenant(v_tenant);
        BEGIN
            -- Since the listing it may have changed plan, or been given this version or a later one.
            PERFORM perimeter_private.copy_plan(v_tenant, p, false)
            FROM perimeter_private.tenant_plans AS t INNER JOIN perimeter_private.plans AS p ON t.plan = p.name
            WHERE t.tenant_id = v_tenant AND p.name = v_plan.name AND t.version <> p.version;
        -- A tenant that cannot take the plan, as when it would strand a credit, holds up no other.
        EXCEPTION WHEN invalid_parameter_value THEN
            v_problem := SQLERRM;
            CONTINUE;
        END;
        v_done := v_done + 1;
        -- A new budget counts its history, which for a large tenant is a step in itself.
        EXIT WHEN v_done = v_step OR perimeter_private.clock() > v_deadline;
    END LOOP;
    IF v_done = 0 AND v_problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = v_problem;
    END IF;
    RETURN cardinality(v_behind) - v_done;
END;
$$;

COMMENT ON FUNCTION perimeter.roll_out_plan IS
'One step of a roll-out: copies the plan into up to 10 of its tenants that are behind, skipping any that is locked,
and stopping early after 100 ms. Returns how many are still behind. Commit, and call again until that is 0. Once
only tenants that cannot take the plan are left, it raises with the cause.';
GRANT EXECUTE ON FUNCTION perimeter.roll_out_plan TO perimeter_operator;

-- >>> sql/65_plans/define.sql
-- Defining plans. Nothing here touches a tenant.

-- Every limit, as a tenant with only these set would have it. The rules for limits are the checks of their
-- table, so they are tried on a row that is then rolled back.
CREATE OR REPLACE FUNCTION perimeter_private.whole_limits(limits jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_trial perimeter_private.tenants;
BEGIN
    BEGIN
        INSERT INTO perimeter_private.tenants AS t (tenant_id, created_at, updated_at)
        VALUES (gen_random_uuid(), '-infinity', '-infinity') RETURNING t.* INTO v_trial;
        v_trial := perimeter_private.change_limits(v_trial, limits);
        RAISE SQLSTATE 'PP0RB';
    EXCEPTION WHEN SQLSTATE 'PP0RB' THEN
        NULL;
    END;
    RETURN perimeter_private.limits_json(v_trial);
END;
$$;

-- A budget's name and all of its terms, checked, with set_budget's defaults.
CREATE OR REPLACE FUNCTION perimeter_private.whole_budget(fields jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_defaults CONSTANT jsonb :=
        '{"period": "day", "scope": "tenant", "time_zone": "UTC", "alert_at": [0.8], "shadow": false, "unit": "cost"}'
        ::jsonb;
BEGIN
    IF jsonb_typeof(fields) <> 'object' OR jsonb_typeof(fields -> 'name') IS DISTINCT FROM 'string' THEN
        PERFORM perimeter_private.bad_argument('budgets', 'must be objects, each with a name');
    END IF;
    RETURN jsonb_build_object('name', perimeter_private.checked_id('name', fields ->> 'name'))
        || perimeter_private.terms_json(
            perimeter_private.with_terms(null, perimeter_private.checked_changes(v_defaults || (fields - 'name')))
        );
EXCEPTION WHEN invalid_parameter_value THEN
    RAISE invalid_parameter_value USING COLUMN = 'budgets', MESSAGE = concat(
        'budget ' || to_json(left(fields ->> 'name', 80)) || ': ', regexp_replace(SQLERRM, '^changes ', 'it ')
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.checked_plan(name text, limits jsonb, budgets jsonb)
RETURNS perimeter_private.plans LANGUAGE plpgsql AS $$
DECLARE
    v_plan perimeter_private.plans;
    v_limits jsonb := perimeter_private.whole_limits(limits);
    v_names bigint;
BEGIN
    v_plan.name := perimeter_private.checked_id('name', name);
    v_plan.other_limits := v_limits - ARRAY(SELECT jsonb_object_keys(limits));
    v_plan.limits := v_limits - ARRAY(SELECT jsonb_object_keys(v_plan.other_limits));
    IF jsonb_typeof(budgets) IS DISTINCT FROM 'array' OR jsonb_path_exists(budgets, '$[100]') THEN
        PERFORM perimeter_private.bad_argument('budgets', 'must be a JSON array of up to 100 objects');
    END IF;
    SELECT coalesce(jsonb_agg(b.fields ORDER BY b.fields ->> 'name' COLLATE "C"), '[]'),
        count(DISTINCT b.fields -> 'name')
    INTO v_plan.budgets, v_names
    FROM jsonb_array_elements(budgets) AS given (fields), perimeter_private.whole_budget(given.fields) AS b (fields);
    IF v_names < jsonb_array_length(budgets) THEN
        PERFORM perimeter_private.bad_argument('budgets', 'must not use a name twice');
    END IF;
    v_plan.version := left(encode(perimeter_private.link('', concat(v_limits, v_plan.budgets)), 'hex'), 16);
    v_plan.updated_at := perimeter_private.clock();
    RETURN v_plan;
END;
$$;

-- Keeps the plan from being dropped until the caller commits.
CREATE OR REPLACE FUNCTION perimeter_private.read_plan(plan text)
RETURNS perimeter_private.plans LANGUAGE plpgsql AS $$
DECLARE
    v_name text := perimeter_private.checked_id('plan', plan);
    v_plan perimeter_private.plans;
BEGIN
    SELECT * INTO v_plan FROM perimeter_private.plans AS p WHERE p.name = v_name FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'plan % is unknown', to_json(v_name) USING ERRCODE = 'PP005';
    END IF;
    RETURN v_plan;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.set_plan(name text, limits jsonb DEFAULT '{}', budgets jsonb DEFAULT '[]')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_plan perimeter_private.plans;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_plan := perimeter_private.checked_plan(name, limits, budgets);
    INSERT INTO perimeter_private.plans VALUES (v_plan.*)
    ON CONFLICT ON CONSTRAINT plans_pkey DO UPDATE
    SET limits = v_plan.limits, other_limits = v_plan.other_limits, budgets = v_plan.budgets, version = v_plan.version;
END;
$$;

COMMENT ON FUNCTION perimeter.set_plan IS
'Creates or replaces a plan. `limits` is as for `set_limits`, and those that it leaves out have their defaults.
`budgets` is an array of up to 100 objects, with the arguments of `set_budget` as keys. No tenant changes until
`roll_out_plan` or `assign_plan`.';
GRANT EXECUTE ON FUNCTION perimeter.set_plan TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.plan_changes(name text, limits jsonb DEFAULT '{}', budgets jsonb DEFAULT '[]')
RETURNS TABLE (setting text, was text, becomes text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_old perimeter_private.plans;
    v_new perimeter_private.plans;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_new := perimeter_private.checked_plan(name, limits, budgets);
    SELECT * INTO v_old FROM perimeter_private.plans AS p WHERE p.name = v_new.name;
    v_old.limits := coalesce(v_old.limits || v_old.other_limits, perimeter_private.whole_limits('{}'));
    RETURN QUERY
    WITH pairs (what, old, new) AS (
        SELECT 'limit ', v_old.limits, v_new.limits || v_new.other_limits
        UNION ALL
        SELECT format('budget %s: ', coalesce(o.fields, n.fields) ->> 'name'), o.fields, n.fields
        FROM jsonb_array_elements(v_old.budgets) AS o (fields)
        FULL JOIN jsonb_array_elements(v_new.budgets) AS n (fields) ON o.fields -> 'name' = n.fields -> 'name'
    )
    SELECT (p.what || k.key) COLLATE "C", coalesce(p.old ->> k.key, 'null'), coalesce(p.new ->> k.key, 'null')
    FROM pairs AS p, jsonb_object_keys(p.old || p.new) AS k (key) WHERE p.old -> k.key <> p.new -> k.key
    UNION ALL
    SELECT rtrim(p.what, ': '), perimeter_private.budget_summary(p.old), perimeter_private.budget_summary(p.new)
    FROM pairs AS p WHERE p.old IS NULL OR p.new IS NULL
    ORDER BY 1;
END;
$$;

COMMENT ON FUNCTION perimeter.plan_changes IS
'What `set_plan` with these arguments would change in the plan. It changes nothing. A budget that is added or removed
is one row, with a null for its missing side.';
GRANT EXECUTE ON FUNCTION perimeter.plan_changes TO perimeter_operator;

-- Such as `5 cost, day, user`.
CREATE OR REPLACE FUNCTION perimeter_private.budget_summary(fields jsonb)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN (fields ->> 'amount') || ' ' || (fields ->> 'unit') || ', ' || (fields ->> 'period') || ', '
|| (fields ->> 'scope') || coalesce(' ' || (fields ->> 'subject'), '');

CREATE OR REPLACE FUNCTION perimeter.drop_plan(name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_name text;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_name := (perimeter_private.read_plan(name)).name;
    -- First, so as to wait for an assignment that is under way, and then see it.
    DELETE FROM perimeter_private.plans AS p WHERE p.name = v_name;
    IF EXISTS (SELECT FROM perimeter_private.tenant_plans AS t WHERE t.plan = v_name) THEN
        PERFORM perimeter_private.bad_argument('name', 'is the plan of some tenants: assign them another first');
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.drop_plan IS 'Removes a plan that no tenant is on.';
GRANT EXECUTE ON FUNCTION perimeter.drop_plan TO perimeter_operator;

-- >>> sql/65_plans/views.sql
CREATE OR REPLACE VIEW perimeter.plans WITH (security_invoker = true) AS
SELECT
    p.name,
    p.limits,
    p.budgets,
    p.version,
    followers.tenants,
    followers.behind,
    p.updated_at
FROM perimeter_private.plans AS p
CROSS JOIN LATERAL (
    SELECT
        count(*) AS tenants,
        count(*) FILTER (WHERE t.version <> p.version) AS behind
    FROM perimeter_private.tenant_plans AS t
    INNER JOIN perimeter_private.states AS s ON t.tenant_id = s.tenant_id
    WHERE t.plan = p.name AND s.moving IS null
) AS followers
WHERE followers.tenants > 0 OR perimeter_private.sees_all();

COMMENT ON VIEW perimeter.plans IS
'Plans, with how many tenants are on each, and how many of those are `behind` its `version`. A reader of one tenant
sees only that tenant''s plan.';

CREATE OR REPLACE VIEW perimeter.tenant_plans WITH (security_invoker = true) AS
SELECT
    t.tenant_id,
    t.plan,
    coalesce(t.version <> p.version, false) AS behind,
    t.own_limits,
    t.dropped_budgets,
    t.updated_at
FROM perimeter_private.tenant_plans AS t
LEFT JOIN perimeter_private.plans AS p ON t.plan = p.name;

COMMENT ON VIEW perimeter.tenant_plans IS
'Each tenant''s plan, or null. No plan changes its `own_limits`, gives it its `dropped_budgets`, or replaces a budget
whose `set_by` is `operator`.';
GRANT SELECT ON perimeter.plans, perimeter.tenant_plans, perimeter_private.plans, perimeter_private.tenant_plans
TO perimeter_auditor;

-- >>> sql/67_prices/prices.sql
-- Sets a tenant's price, or with no rates drops it. Returns the rates that it had.
CREATE OR REPLACE FUNCTION perimeter_private.change_tenant_price(of_tenant text, of_model text, new_rates jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_previous jsonb;
BEGIN
    PERFORM perimeter_private.lock_tenant(of_tenant);
    DELETE FROM perimeter_private.tenant_prices AS p WHERE p.tenant_id = of_tenant AND p.model = of_model
    RETURNING p.rates INTO v_previous;
    INSERT INTO perimeter_private.tenant_prices
    SELECT of_tenant, of_model, new_rates, perimeter_private.clock() WHERE new_rates IS NOT NULL;
    IF new_rates IS DISTINCT FROM v_previous THEN
        PERFORM perimeter_private.seal_price(of_tenant, of_model, new_rates, v_previous, false);
    END IF;
    RETURN v_previous;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.set_price(model text, rates jsonb, tenant_id text DEFAULT null)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_model text := perimeter_private.checked_model(model);
    v_rates jsonb := perimeter_private.checked_rates(rates);
    v_count bigint;
BEGIN
    IF tenant_id IS NULL THEN
        PERFORM perimeter_private.check_operator();
        INSERT INTO perimeter_private.prices VALUES (v_model, v_rates, perimeter_private.clock())
        ON CONFLICT ON CONSTRAINT prices_pkey DO UPDATE SET rates = v_rates;
        PERFORM perimeter_private.seal_prices_now();
        SELECT count(*) INTO v_count FROM perimeter_private.prices;
    ELSE
        PERFORM perimeter_private.change_tenant_price(tenant_id, v_model, v_rates);
        SELECT count(*) INTO v_count FROM perimeter_private.tenant_prices AS p WHERE p.tenant_id = tenant_id;
    END IF;
    IF v_count > 1000 THEN
        PERFORM perimeter_private.bad_argument('model', 'would be the 1001st with a price; a * covers many names');
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.set_price IS
'Sets a model''s price for one tenant, or for all. `*` in its name matches anything. `rates` has `input_mtok` and
`output_mtok`, in dollars for a million tokens, or else `like`, which names a listed model. It may have genai-prices''
other rates, `context_window` and `max_output_tokens`. Every meter heeds it within 5 seconds.';
GRANT EXECUTE ON FUNCTION perimeter.set_price TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.drop_price(model text, tenant_id text DEFAULT null)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_model text := perimeter_private.checked_model(model);
    v_previous jsonb;
BEGIN
    IF tenant_id IS NULL THEN
        PERFORM perimeter_private.check_operator();
        DELETE FROM perimeter_private.prices AS p WHERE p.model = v_model RETURNING p.rates INTO v_previous;
        PERFORM perimeter_private.seal_prices_now();
    ELSE
        v_previous := perimeter_private.change_tenant_price(tenant_id, v_model, null);
    END IF;
    IF v_previous IS NULL THEN
        RAISE EXCEPTION 'no price is set for model %', to_json(v_model) USING ERRCODE = 'PP005';
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.drop_price IS 'Removes a price that `set_price` set with the same `tenant_id`.';
GRANT EXECUTE ON FUNCTION perimeter.drop_price TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.prices_for(tenant_id text)
RETURNS TABLE (model text, rates jsonb, is_own boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_tenant text := (perimeter_private.read_tenant(tenant_id)).tenant_id;
    v_everyones jsonb := perimeter_private.seal_prices(v_tenant);
BEGIN
    RETURN QUERY
    SELECT p.model, p.rates, true FROM perimeter_private.tenant_prices AS p WHERE p.tenant_id = v_tenant
    UNION ALL
    SELECT e.key, e.value, false FROM jsonb_each(v_everyones) AS e;
END;
$$;

COMMENT ON FUNCTION perimeter.prices_for IS
'What a meter reads: the tenant''s own prices, and those for all. It first seals any of the latter that the tenant''s
chain lacks.';
GRANT EXECUTE ON FUNCTION perimeter.prices_for TO perimeter_service;

CREATE OR REPLACE VIEW perimeter.prices WITH (security_invoker = true) AS
SELECT
    p.tenant_id,
    p.model,
    p.rates,
    p.updated_at
FROM perimeter_private.tenant_prices AS p
UNION ALL
SELECT
    null AS tenant_id,
    p.model,
    p.rates,
    p.updated_at
FROM perimeter_private.prices AS p
WHERE (SELECT perimeter_private.sees_all() OR perimeter_private.visible_tenant() IS NOT null);

COMMENT ON VIEW perimeter.prices IS
'The prices that come before the list''s. Those with no `tenant_id` are for all, and a tenant''s own come first.';
GRANT SELECT ON perimeter.prices, perimeter_private.prices, perimeter_private.tenant_prices TO perimeter_auditor;

-- >>> sql/67_prices/rates.sql
-- What a price may say. Rates have genai-prices' names, and are kept as strings, like all money in JSON.

CREATE OR REPLACE FUNCTION perimeter_private.checked_model(model text)
RETURNS text LANGUAGE sql
RETURN lower(perimeter_private.checked_id('model', btrim(model)) COLLATE "C");

CREATE OR REPLACE FUNCTION perimeter_private.checked_rate(name text, given jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_text text := btrim(given #>> '{}');
BEGIN
    IF name = 'like' THEN
        IF jsonb_typeof(given) <> 'string' OR NOT perimeter_private.is_id(v_text) THEN
            PERFORM perimeter_private.bad_argument('rates', 'needs the name of a listed model for like');
        END IF;
        RETURN to_jsonb(v_text);
    ELSIF name IN ('context_window', 'max_output_tokens') THEN
        IF v_text !~ '^[1-9][0-9]{0,8}$' THEN
            PERFORM perimeter_private.bad_argument('rates', 'needs a whole number of tokens for ' || name);
        END IF;
        RETURN to_jsonb(v_text::integer);
    ELSIF name !~ '^(input|output|cache)(_(text|audio|image|video))?(_(read|write(_5m|_1h)?|tool|reasoning|citation))?_mtok$'
        AND name !~ '^[a-z_]{1,40}_(kcount|mchars|hours|gpixels|kpages)$'
    THEN
        PERFORM perimeter_private.bad_argument(
            'rates', format('has an unknown key %s; rates are named like input_mtok', to_json(left(name, 60)))
        );
    ELSIF v_text !~ '^([0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20})$' THEN
        PERFORM perimeter_private.bad_argument('rates', format('needs an amount such as 2.5 for %s', name));
    END IF;
    RETURN to_jsonb(trim_scale(v_text::numeric)::text);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.checked_rates(given jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_rates jsonb;
BEGIN
    IF jsonb_typeof(given) IS DISTINCT FROM 'object' OR octet_length(given::text) > 4096 THEN
        PERFORM perimeter_private.bad_argument('rates', 'must be a JSON object of at most 4096 bytes');
    END IF;
    SELECT jsonb_object_agg(k.name, perimeter_private.checked_rate(k.name, g.value)) INTO v_rates
    FROM jsonb_each(jsonb_strip_nulls(given)) AS g, lower(btrim(g.key) COLLATE "C") AS k (name);
    IF (v_rates ? 'like' OR v_rates ?& '{input_mtok,output_mtok}') IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument(
            'rates', 'must have like, or both input_mtok and output_mtok; write 0 for what is free'
        );
    END IF;
    RETURN v_rates;
END;
$$;

-- >>> sql/67_prices/seal.sql
-- The installation's prices belong to no chain, and a change cannot wait for every tenant's lock. So each tenant's
-- chain catches up with them, at the latest before a meter is given them for that tenant.

CREATE OR REPLACE FUNCTION perimeter_private.seal_price(
    of_tenant text, model text, rates jsonb, previous jsonb, for_all boolean
)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM perimeter_private.seal(
        perimeter_private.locked_state(of_tenant), perimeter_private.clock(),
        CASE WHEN rates IS NULL THEN 'price.dropped' ELSE 'price.set' END,
        jsonb_build_object('model', model, 'rates', rates, 'previous', previous, 'for_all', for_all)
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.installation_prices()
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(p.model, p.rates), '{}') FROM perimeter_private.prices AS p);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.prices_sealed_for(of_tenant text)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT s.prices FROM perimeter_private.sealed_prices AS s WHERE s.tenant_id = of_tenant), '{}');
END;
$$;

-- Returns the installation's prices, all of which the tenant's chain then has. It locks only if some are new to it.
CREATE OR REPLACE FUNCTION perimeter_private.seal_prices(of_tenant text)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_now jsonb := perimeter_private.installation_prices();
    v_sealed jsonb;
    v_model text;
BEGIN
    IF v_now = perimeter_private.prices_sealed_for(of_tenant) THEN
        RETURN v_now;
    END IF;
    PERFORM perimeter_private.locked_state(of_tenant);
    v_now := perimeter_private.installation_prices();
    v_sealed := perimeter_private.prices_sealed_for(of_tenant);
    FOR v_model IN
        SELECT k.model FROM jsonb_object_keys(v_sealed || v_now) AS k (model)
        WHERE v_now -> k.model IS DISTINCT FROM v_sealed -> k.model ORDER BY k.model COLLATE "C"
    LOOP
        PERFORM perimeter_private.seal_price(of_tenant, v_model, v_now -> v_model, v_sealed -> v_model, true);
    END LOOP;
    INSERT INTO perimeter_private.sealed_prices VALUES (of_tenant, v_now)
    ON CONFLICT ON CONSTRAINT sealed_prices_pkey DO UPDATE SET prices = v_now;
    RETURN v_now;
END;
$$;

-- A change is sealed at once for a hundred tenants, if they are not busy.
CREATE OR REPLACE FUNCTION perimeter_private.seal_prices_now()
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_tenant text;
BEGIN
    FOR v_tenant IN SELECT s.tenant_id FROM perimeter_private.states AS s ORDER BY s.tenant_id LIMIT 100 LOOP
        IF perimeter_private.try_lock_tenant(v_tenant) THEN
            PERFORM perimeter_private.seal_prices(v_tenant);
        END IF;
    END LOOP;
END;
$$;

-- >>> sql/70_quarantine/history.sql
-- Written as the index audit_by_agent is, and inlined, so that callers use that index.
CREATE OR REPLACE FUNCTION perimeter_private.agent_events(tenant text, agent text)
RETURNS SETOF perimeter_private.audit LANGUAGE sql STABLE AS $$
    SELECT a.* FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant AND a.type NOT LIKE 'run.%'
        AND coalesce(a.body::json -> 'data' ->> 'agent_id', '') = agent
$$;

CREATE OR REPLACE FUNCTION perimeter.agent_history(
    tenant_id text, agent_id text, before_seq bigint DEFAULT null, max_events integer DEFAULT 50
)
RETURNS TABLE (seq bigint, at timestamptz, type text, actor jsonb, data jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id('agent_id', agent_id);
    PERFORM perimeter_private.check_range('max_events', max_events, 1, 1000);
    RETURN QUERY
    SELECT e.seq, e.at, e.type, e.body::jsonb -> 'actor', e.body::jsonb -> 'data'
    FROM perimeter_private.agent_events(tenant_id, agent_id) AS e
    WHERE e.seq < coalesce(before_seq, 9223372036854775807) ORDER BY e.seq DESC LIMIT max_events;
END;
$$;

COMMENT ON FUNCTION perimeter.agent_history IS
'An agent''s events other than its runs, newest first. Pass the last `seq` as `before_seq` for the next page.';
GRANT EXECUTE ON FUNCTION perimeter.agent_history TO perimeter_auditor;

-- >>> sql/70_quarantine/incidents.sql
-- What an agent's incidents are made of, in order. Parsing every event of a flood would take most of the
-- time, so a second's consecutive refusals are one row, read from the first of them.
CREATE OR REPLACE FUNCTION perimeter_private.incident_events(tenant text, agent text)
RETURNS TABLE (
    seq bigint, last_seq bigint, at timestamptz, last_at timestamptz, times bigint, type text, actor jsonb,
    message text, reason text, began boolean, ends_at timestamptz
)
LANGUAGE sql STABLE AS $$
    WITH numbered AS (
        -- Quotes are escaped inside JSON strings, so only the real field can match.
        SELECT e.seq, e.at, count(*) FILTER (
            WHERE e.type <> 'dispatch.blocked_by_threat' OR e.body LIKE '%"began": true%'
        ) OVER (ORDER BY e.seq ROWS UNBOUNDED PRECEDING) AS turn, e.type
        FROM perimeter_private.agent_events(tenant, agent) AS e
        WHERE e.type IN ('dispatch.blocked_by_threat', 'abuse.throttled', 'threat.released')
    ),
    merged AS (
        SELECT min(n.seq) AS seq, max(n.seq) AS last_seq, max(n.at) AS last_at, count(*) AS times
        FROM numbered AS n GROUP BY n.turn, n.type, date_bin('1 s', n.at, 'epoch')
    )
    SELECT
        m.seq, m.last_seq, a.at, m.last_at, m.times, a.type, b.actor, d.message, d.reason, coalesce(d.began, false),
        a.at + make_interval(secs => coalesce(d.seconds, d.retry_after, 0))
    FROM merged AS m,
        -- The LIMIT keeps this a look-up by key, whatever the planner believes of the agent's share.
        LATERAL (SELECT * FROM perimeter_private.audit AS f WHERE f.tenant_id = tenant AND f.seq = m.seq LIMIT 1) AS a,
        jsonb_to_record(a.body::jsonb) AS b (actor jsonb, data jsonb),
        jsonb_to_record(b.data) AS d (message text, reason text, began boolean, seconds integer, retry_after integer)
$$;

-- Whether an event belongs to the incident before it. Gateways seal side by side, so a refusal can be
-- sealed just after its quarantine's end, or ahead of the refusal that began it.
CREATE OR REPLACE FUNCTION perimeter_private.continues(
    incident perimeter.incident, has_beginning boolean, event_type text, began boolean, moment timestamptz
)
RETURNS boolean LANGUAGE sql STABLE
RETURN (CASE
    WHEN event_type = 'dispatch.blocked_by_threat' AND NOT began THEN moment <= (incident).ends_at + interval '5 s'
    ELSE moment < (incident).ends_at AND (incident).released_at IS null AND NOT (began AND has_beginning)
END) IS true;

CREATE OR REPLACE FUNCTION perimeter.agent_incidents(tenant_id text, agent_id text)
RETURNS SETOF perimeter.incident LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- Statistics lag behind a flood, and would have it sorted on disk in place of read in order.
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_failed bigint[];
    v_event record;
    v_incident perimeter.incident;
    v_has_beginning boolean;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id('agent_id', agent_id);
    v_failed := ARRAY(
        SELECT (e.body::json -> 'data' ->> 'failed_seq')::bigint
        FROM perimeter_private.agent_events(tenant_id, agent_id) AS e WHERE e.type = 'threat.write_failed'
    );
    FOR v_event IN
        SELECT * FROM perimeter_private.incident_events(tenant_id, agent_id) AS e
        WHERE e.seq <> ALL (v_failed) ORDER BY e.seq
    LOOP
        IF NOT perimeter_private.continues(v_incident, v_has_beginning, v_event.type, v_event.began, v_event.at) THEN
            CONTINUE WHEN v_event.type = 'threat.released';
            IF v_incident.first_seq IS NOT NULL THEN
                RETURN NEXT v_incident;
            END IF;
            v_incident := null;
            v_incident.kind := CASE WHEN v_event.type = 'abuse.throttled' THEN 'throttle' ELSE 'spike' END;
            v_incident.began_at := v_event.at;
            v_incident.ends_at := v_event.ends_at;
            v_incident.attempts := 0;
            v_incident.first_seq := v_event.seq;
            v_has_beginning := false;
        END IF;

        v_incident.last_seq := v_event.last_seq;
        v_has_beginning := v_has_beginning OR v_event.began;
        IF v_event.type = 'dispatch.blocked_by_threat' THEN
            v_incident.attempts := v_incident.attempts + v_event.times;
            v_incident.last_attempt_at := v_event.last_at;
            v_incident.message := coalesce(v_incident.message, v_event.message);
        ELSIF v_event.type = 'abuse.throttled' THEN
            -- As in Redis, a shorter throttle does not take the place of a longer one.
            IF v_incident.throttled_at IS NULL OR v_event.ends_at > v_incident.ends_at THEN
                v_incident.throttled_at := v_event.at;
                v_incident.throttled_by := v_event.actor;
                v_incident.reason := v_event.reason;
            END IF;
            v_incident.ends_at := greatest(v_incident.ends_at, v_event.ends_at);
        ELSE
            v_incident.released_at := v_event.at;
            v_incident.released_by := v_event.actor;
            v_incident.ends_at := v_event.at;
        END IF;
    END LOOP;
    IF v_incident.first_seq IS NOT NULL THEN
        RETURN NEXT v_incident;
    END IF;
END;
$$;

COMMENT ON FUNCTION perimeter.agent_incidents IS
'An agent''s quarantines as the chain tells them, oldest first. `kind` is how each began, `spike` or `throttle`;
`attempts` counts its refusals. Throttles and releases that Redis did not take are left out.';
GRANT EXECUTE ON FUNCTION perimeter.agent_incidents TO perimeter_auditor;

-- >>> sql/70_quarantine/refusals.sql
CREATE OR REPLACE FUNCTION perimeter_private.checked_refusals(refusals jsonb)
RETURNS perimeter_private.gate_refusal[] LANGUAGE plpgsql AS $$
DECLARE
    v_refusals perimeter_private.gate_refusal[];
BEGIN
    IF jsonb_typeof(refusals) IS DISTINCT FROM 'array' OR jsonb_array_length(refusals) NOT BETWEEN 1 AND 1000 THEN
        PERFORM perimeter_private.bad_argument('refusals', 'must be a JSON array of 1 to 1000 objects');
    END IF;
    BEGIN
        v_refusals := ARRAY(
            SELECT r FROM jsonb_populate_recordset(null::perimeter_private.gate_refusal, refusals) AS r
        );
    EXCEPTION WHEN data_exception THEN
        PERFORM perimeter_private.bad_argument('refusals', 'has a bad element: ' || left(SQLERRM, 120));
    END;
    RETURN v_refusals;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.seal_refusals(tenant_id text, refusals jsonb)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_refusals perimeter_private.gate_refusal[] := perimeter_private.checked_refusals(refusals);
    v_limits perimeter_private.tenants := perimeter_private.limits_of(v_state);
    v_refusal perimeter_private.gate_refusal;
    v_events perimeter_private.event[] := '{}'::perimeter_private.event[];
BEGIN
    PERFORM perimeter_private.tally(
        tenant_id, perimeter_private.checked_id('agent_id', r.agent_id), v_now,
        quarantines => count(*) FILTER (WHERE r.began), blocked => count(*)
    )
    FROM unnest(v_refusals) AS r GROUP BY r.agent_id;
    v_state := perimeter_private.caught_up(v_state, v_now);
    FOREACH v_refusal IN ARRAY v_refusals LOOP
        -- The refusal that begins a quarantine is always sealed, as alerts and incidents are read from it.
        IF v_refusal.began IS NOT TRUE THEN
            v_state := perimeter_private.count_refusal(v_state, v_limits, 'threat_detected', v_now);
            CONTINUE WHEN perimeter_private.is_flooded(v_state, v_limits);
        END IF;
        -- What a refused caller claimed is cut short, never rejected: it must not keep the batch unsealed.
        v_refusal.user_id := left(v_refusal.user_id, 255);
        v_refusal.message := left(v_refusal.message, 255);
        v_events := array_append(v_events, perimeter_private.event(
            'dispatch.blocked_by_threat', jsonb_strip_nulls(to_jsonb(v_refusal))::text,
            on_behalf_of => 'key:' || v_refusal.key_id::text
        ));
    END LOOP;
    PERFORM perimeter_private.save_refusal_counts(v_state);
    RETURN perimeter_private.seal_all(v_state, v_now, v_events);
END;
$$;

COMMENT ON FUNCTION perimeter.seal_refusals IS
'Seals up to 1000 refusals of the Redis gate as `dispatch.blocked_by_threat`, in order, and returns the last `seq`.
Each has an `agent_id`, and may have `user_id`, `key_id`, `message`, `retry_after` and `began`.';
GRANT EXECUTE ON FUNCTION perimeter.seal_refusals TO perimeter_service;

-- >>> sql/70_quarantine/tally.sql
CREATE OR REPLACE FUNCTION perimeter_private.tally_hour(moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN date_trunc('hour', moment, 'UTC');

CREATE OR REPLACE FUNCTION perimeter_private.tally(
    tenant_id text, agent_id text, moment timestamptz,
    quarantines bigint DEFAULT 0, blocked bigint DEFAULT 0, throttles bigint DEFAULT 0
)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO perimeter_private.threat_tallies AS t
        (tenant_id, hour, agent_id, quarantines, blocked, throttles, updated_at)
    VALUES (tenant_id, perimeter_private.tally_hour(moment), agent_id, quarantines, blocked, throttles, moment)
    ON CONFLICT ON CONSTRAINT threat_tallies_pkey DO UPDATE SET
        quarantines = t.quarantines + quarantines, blocked = t.blocked + blocked, throttles = t.throttles + throttles;
END;
$$;

-- An agent's tally for the hour that holds `since` counts whole, unless all of it is earlier.
CREATE OR REPLACE FUNCTION perimeter_private.tallies_since(tenant text, since timestamptz)
RETURNS SETOF perimeter_private.threat_tallies LANGUAGE sql STABLE AS $$
    SELECT t.* FROM perimeter_private.threat_tallies AS t
    WHERE t.tenant_id = tenant AND t.hour >= perimeter_private.tally_hour(since) AND t.updated_at >= since
$$;

CREATE OR REPLACE FUNCTION perimeter.abuse_queue(hours integer DEFAULT 24, max_agents integer DEFAULT 100)
RETURNS TABLE (
    tenant_id text, agent_id text, quarantines bigint, blocked bigint, mismatches bigint, refused bigint,
    throttles bigint, last_at timestamptz, throttled_until timestamptz, suspended boolean
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_since timestamptz;
BEGIN
    PERFORM perimeter_private.check_operator();
    PERFORM perimeter_private.check_range('hours', hours, 1, 2160);
    PERFORM perimeter_private.check_range('max_agents', max_agents, 1, 1000);
    v_since := v_now - make_interval(hours => hours);

    RETURN QUERY
    WITH worst AS (
        SELECT
            s.tenant_id, c.agent_id, sum(c.quarantines)::bigint AS quarantines, sum(c.blocked)::bigint AS blocked,
            sum(c.mismatches)::bigint AS mismatches, sum(c.refused)::bigint AS refused,
            sum(c.throttles)::bigint AS throttles, max(c.last_at) AS last_at,
            row_number() OVER (
                ORDER BY sum(c.quarantines) DESC, sum(c.blocked + c.mismatches + c.refused) DESC,
                    s.tenant_id, c.agent_id
            ) AS place
        FROM perimeter_private.states AS s
        CROSS JOIN LATERAL (
            SELECT t.agent_id, t.quarantines, t.blocked, 0 AS mismatches, 0 AS refused, t.throttles,
                t.updated_at AS last_at
            FROM perimeter_private.tallies_since(s.tenant_id, v_since) AS t
            UNION ALL
            SELECT r.agent_id, 0, 0, count(*) FILTER (WHERE r.reason = 'identity_mismatch'),
                count(*) FILTER (WHERE r.reason <> 'identity_mismatch'), 0, max(r.created_at)
            FROM perimeter_private.runs AS r
            WHERE r.tenant_id = s.tenant_id AND r.created_at >= v_since
                AND r.detail IS NOT NULL AND NOT r.admitted AND r.agent_id IS NOT NULL
            GROUP BY r.agent_id
        ) AS c
        GROUP BY s.tenant_id, c.agent_id
    )
    SELECT
        w.tenant_id, w.agent_id, w.quarantines, w.blocked, w.mismatches, w.refused, w.throttles, w.last_at,
        (
            SELECT max(a.expires_at) FROM perimeter_private.throttles_at(w.tenant_id, v_now) AS a
            WHERE a.agent_id = w.agent_id
        ),
        EXISTS (
            SELECT FROM perimeter_private.suspensions AS p
            WHERE p.tenant_id = w.tenant_id AND p.ends_at > v_now
                AND (p.scope, p.subject) IN (('tenant', ''), ('agent', w.agent_id))
        )
    FROM worst AS w WHERE w.place <= max_agents ORDER BY w.place;
END;
$$;

COMMENT ON FUNCTION perimeter.abuse_queue IS
'Agents of every tenant, by quarantines and then by refusals, over the last `hours`. `blocked` counts the Redis
gate''s refusals, `mismatches` those of identity, and `refused` those of the other SQL gates. The Redis gate''s
events are tallied by the hour, so a flood that was under way when the period began counts from that hour''s start.
`suspended` is whether the agent, or its whole tenant, is suspended now.';
GRANT EXECUTE ON FUNCTION perimeter.abuse_queue TO perimeter_operator;

-- >>> sql/70_quarantine/throttles.sql
-- A throttle or release takes three steps: seal it here, write it to Redis, then tell the outcome
-- with confirm_threat_act or fail_threat_act.

-- Seals an act and stores it. NULL seconds make it a release.
CREATE OR REPLACE FUNCTION perimeter_private.seal_act(
    state perimeter_private.states, event_type text, agent_id text, seconds integer, reason text
)
RETURNS bigint LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_expires_at timestamptz := v_now + make_interval(secs => seconds);
    v_role name := perimeter_private.caller();
    v_seq bigint := perimeter_private.seal(state, v_now, event_type, jsonb_strip_nulls(jsonb_build_object(
        'agent_id', perimeter_private.checked_id('agent_id', agent_id), 'seconds', seconds, 'reason', reason
    )));
BEGIN
    DELETE FROM perimeter_private.threat_acts AS a WHERE a.tenant_id = state.tenant_id AND a.expires_at <= v_now;
    IF seconds IS NULL THEN
        SELECT greatest(max(a.expires_at), v_now + interval '1 hour') INTO v_expires_at
        FROM perimeter_private.threat_acts AS a
        WHERE a.tenant_id = state.tenant_id AND a.agent_id = agent_id AND a.seconds IS NOT NULL;
    END IF;
    INSERT INTO perimeter_private.threat_acts
        (tenant_id, seq, agent_id, sealed_by, seconds, reason, expires_at, updated_at)
    VALUES (state.tenant_id, v_seq, agent_id, v_role, seconds, reason, v_expires_at, v_now);
    RETURN v_seq;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.seal_throttle(tenant_id text, agent_id text, seconds integer, reason text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
BEGIN
    PERFORM perimeter_private.check_range('seconds', seconds, 60, 86400);
    PERFORM perimeter_private.check_reason(reason);
    PERFORM FROM perimeter_private.keys AS k
    WHERE k.tenant_id = v_state.tenant_id AND 'key:' || k.key_id::text = seal_throttle.agent_id;
    IF FOUND THEN
        PERFORM perimeter_private.bad_argument('agent_id', 'names an API key, which cannot be throttled: revoke it');
    END IF;
    RETURN perimeter_private.seal_act(v_state, 'abuse.throttled', agent_id, seconds, reason);
END;
$$;

COMMENT ON FUNCTION perimeter.seal_throttle IS
'Seals a throttle of 60 seconds to 24 hours, and returns its `seq`. This alone blocks nobody: the caller writes it
to Redis next, as `pgperimeter threats throttle` does.';
GRANT EXECUTE ON FUNCTION perimeter.seal_throttle TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.seal_release(tenant_id text, agent_id text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
BEGIN
    RETURN perimeter_private.seal_act(v_state, 'threat.released', agent_id, null, null);
END;
$$;

COMMENT ON FUNCTION perimeter.seal_release IS
'Seals a release, which lifts the agent''s stored throttles, and returns its `seq`. The caller writes it to Redis
next, as `pgperimeter threats release` does.';
GRANT EXECUTE ON FUNCTION perimeter.seal_release TO perimeter_admin;

-- The act whose outcome the caller may tell: its own, and once.
CREATE OR REPLACE FUNCTION perimeter_private.pending_act(tenant_id text, seq bigint)
RETURNS perimeter_private.threat_acts LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_role name := perimeter_private.caller();
    v_act perimeter_private.threat_acts;
BEGIN
    SELECT * INTO v_act FROM perimeter_private.threat_acts AS a
    WHERE a.tenant_id = tenant_id AND a.seq = seq AND a.sealed_by = v_role AND NOT a.confirmed;
    IF NOT FOUND THEN
        PERFORM perimeter_private.bad_argument('seq', 'must be a throttle or release of yours that has no outcome yet');
    END IF;
    RETURN v_act;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.confirm_threat_act(tenant_id text, seq bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_act perimeter_private.threat_acts := perimeter_private.pending_act(tenant_id, seq);
BEGIN
    UPDATE perimeter_private.threat_acts AS a SET confirmed = true
    WHERE a.tenant_id = v_act.tenant_id AND a.seq = v_act.seq;
    IF v_act.seconds IS NOT NULL THEN
        PERFORM perimeter_private.tally(tenant_id, v_act.agent_id, perimeter_private.clock(), throttles => 1);
    END IF;
    PERFORM perimeter_private.save_state(v_state);
END;
$$;

COMMENT ON FUNCTION perimeter.confirm_threat_act IS
'Records that Redis took the caller''s throttle or release `seq`. Only a confirmed throttle is ever restored.';
GRANT EXECUTE ON FUNCTION perimeter.confirm_threat_act TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter.fail_threat_act(tenant_id text, seq bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_act perimeter_private.threat_acts := perimeter_private.pending_act(tenant_id, seq);
BEGIN
    DELETE FROM perimeter_private.threat_acts AS a WHERE a.tenant_id = v_act.tenant_id AND a.seq = v_act.seq;
    PERFORM perimeter_private.seal(v_state, perimeter_private.clock(), 'threat.write_failed', jsonb_build_object(
        'agent_id', v_act.agent_id, 'failed_seq', seq,
        'act', CASE WHEN v_act.seconds IS NULL THEN 'release' ELSE 'throttle' END
    ));
END;
$$;

COMMENT ON FUNCTION perimeter.fail_threat_act IS
'Seals that Redis did not take the caller''s throttle or release `seq`, which then has no effect.';
GRANT EXECUTE ON FUNCTION perimeter.fail_threat_act TO perimeter_admin;

CREATE OR REPLACE FUNCTION perimeter_private.throttles_at(tenant_id text, moment timestamptz)
RETURNS SETOF perimeter_private.threat_acts LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY
    SELECT t.* FROM perimeter_private.threat_acts AS t
    WHERE t.tenant_id = tenant_id AND t.seconds IS NOT NULL AND t.confirmed AND t.expires_at > moment AND NOT EXISTS (
        SELECT FROM perimeter_private.threat_acts AS r
        WHERE r.tenant_id = t.tenant_id AND r.agent_id = t.agent_id AND r.seconds IS NULL AND r.seq > t.seq
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.live_throttles(tenant_id text)
RETURNS TABLE (agent_id text, seq bigint, left_ms bigint, seconds integer, reason text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_now timestamptz := perimeter_private.clock();
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    RETURN QUERY
    SELECT t.agent_id, t.seq, ceil(perimeter_private.seconds_between(v_now, t.expires_at) * 1000)::bigint,
        t.seconds, t.reason
    FROM perimeter_private.throttles_at(tenant_id, v_now) AS t ORDER BY t.seq;
END;
$$;

COMMENT ON FUNCTION perimeter.live_throttles IS
'The tenant''s throttles that have neither expired nor been released, with the milliseconds that each has left.
The gate writes them back when Redis has lost its data.';
GRANT EXECUTE ON FUNCTION perimeter.live_throttles TO perimeter_service, perimeter_auditor;

-- >>> sql/75_alerts/all_tenants.sql
-- Webhooks for all tenants. They belong to no chain, so adding one locks no tenant and seals nothing.

-- Rows that a prune is removing are left to it, so that the two never wait for each other.
CREATE OR REPLACE FUNCTION perimeter_private.drop_waiting_alerts(webhook text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM perimeter_private.waiting_alerts AS q WHERE (q.tenant_id, q.name, q.seq) IN (
        SELECT o.tenant_id, o.name, o.seq FROM perimeter_private.waiting_alerts AS o
        WHERE o.name = webhook FOR UPDATE SKIP LOCKED
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.add_webhook_for_all(
    name text, url text, events text[] DEFAULT null, format text DEFAULT null, secret text DEFAULT null
)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_webhook perimeter_private.webhooks;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_webhook := perimeter_private.store_webhook(null, name, url, events, format, secret, 0);
    IF EXISTS (SELECT FROM unnest(events) AS e (type) WHERE e.type LIKE 'run.%') THEN
        PERFORM perimeter_private.bad_argument('events', 'of runs go only to the webhook of one tenant');
    END IF;
    -- Some may have been sealed for an earlier webhook of this name while it was being removed.
    PERFORM perimeter_private.drop_waiting_alerts(name);
    RETURN 'whsec_' || encode(v_webhook.secret, 'base64');
END;
$$;

COMMENT ON FUNCTION perimeter.add_webhook_for_all IS
'As `add_webhook`, for every tenant, including those made later. It takes any type of event but `run.*`. Give a
`secret` to share one between databases.';
GRANT EXECUTE ON FUNCTION perimeter.add_webhook_for_all TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.remove_webhook_for_all(name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM perimeter_private.check_operator();
    PERFORM perimeter_private.delete_webhook(null, name);
    PERFORM perimeter_private.drop_waiting_alerts(name);
END;
$$;

COMMENT ON FUNCTION perimeter.remove_webhook_for_all IS
'Removes a webhook for all tenants. What it has yet to get is never sent.';
GRANT EXECUTE ON FUNCTION perimeter.remove_webhook_for_all TO perimeter_operator;

-- >>> sql/75_alerts/delivery.sql
-- Delivery writes a webhook's own rows and nothing else, so it does without the tenant's lock: it never waits
-- for admission or delays it. A lease, and not a transaction, covers the time of the HTTP request.
-- A call updates the row once: a second update would check its foreign key, and so wait for the tenant.

CREATE OR REPLACE FUNCTION perimeter.due_webhooks()
RETURNS TABLE (tenant_id text, name text, head_seq bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(true);
BEGIN
    RETURN QUERY
    SELECT w.tenant_id, w.name, CASE WHEN w.tenant_id IS NOT NULL THEN w.head_seq END FROM perimeter.webhooks AS w
    WHERE w.due AND perimeter_private.reaches(v_reach, w.tenant_id) AND NOT perimeter_private.is_copy(w.tenant_id);
END;
$$;

COMMENT ON FUNCTION perimeter.due_webhooks IS
'The webhooks in reach that are worth a call of `claim_alert`. One for all tenants has a null `tenant_id` and
`head_seq`, and costs the same to ask about however many tenants there are.';
GRANT EXECUTE ON FUNCTION perimeter.due_webhooks TO perimeter_operator;

-- The first step of a deliverer. Returns the webhook's id, or NULL if there is no such webhook.
CREATE OR REPLACE FUNCTION perimeter_private.reached_webhook(tenant text, webhook text)
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    IF tenant IS NULL THEN
        PERFORM perimeter_private.check_operator();
        RETURN (SELECT w.webhook_id FROM perimeter_private.webhooks AS w WHERE w.tenant_id IS NULL AND w.name = webhook);
    END IF;
    PERFORM perimeter_private.check_reach(tenant);
    RETURN (SELECT w.webhook_id FROM perimeter_private.webhooks AS w WHERE w.tenant_id = tenant AND w.name = webhook);
END;
$$;

-- Slack takes one message a second at a URL, however many webhooks share it. The lock is held until the lease shows.
-- The query itself reads the clock, so that no delivery which it sees is later, unless the clock has stepped back.
CREATE OR REPLACE FUNCTION perimeter_private.slack_is_busy(of_url text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended(of_url, 0)) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (
        SELECT FROM perimeter_private.webhooks AS w, perimeter_private.clock() AS c (moment)
        WHERE w.url = of_url AND w.format = 'slack' AND (
            w.lease IS NOT NULL AND w.next_attempt_at > c.moment
            OR w.last_delivered_at > c.moment - interval '1 s' AND w.last_delivered_at <= c.moment
        )
    );
END;
$$;

-- For a webhook of all tenants, these events wait no more. They are as in the column `leased`.
CREATE OR REPLACE FUNCTION perimeter_private.pass_alerts(webhook perimeter_private.webhooks, alerts jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM perimeter_private.waiting_alerts AS q USING jsonb_to_recordset(alerts) AS e (tenant_id text, seq bigint)
    WHERE webhook.tenant_id IS NULL AND q.tenant_id = e.tenant_id AND q.name = webhook.name AND q.seq = e.seq;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.claim_alert(tenant_id text, name text)
RETURNS TABLE (seq bigint, lease uuid, url text, secret bytea, message_id text, body text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_sort = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_id uuid := perimeter_private.reached_webhook(tenant_id, name);
    v_now timestamptz := perimeter_private.clock();
    v_webhook perimeter_private.webhooks;
    v_alerts jsonb;
    v_events perimeter_private.audit[];
BEGIN
    SELECT * INTO v_webhook FROM perimeter_private.webhooks AS w
    WHERE w.webhook_id = v_id AND NOT w.disabled AND (w.next_attempt_at > v_now) IS NOT TRUE
    FOR UPDATE SKIP LOCKED;
    IF NOT FOUND OR (v_webhook.format = 'slack' AND perimeter_private.slack_is_busy(v_webhook.url)) THEN
        RETURN;
    END IF;
    v_alerts := perimeter_private.next_alerts(v_webhook, CASE v_webhook.format WHEN 'slack' THEN 10000 ELSE 1 END);
    IF v_alerts IS NULL THEN
        RETURN;
    END IF;

    seq := (v_alerts -> -1 ->> 'seq')::bigint;
    v_events := ARRAY(
        SELECT a FROM jsonb_to_recordset(v_alerts) AS e (tenant_id text, seq bigint)
        INNER JOIN perimeter_private.audit AS a ON e.tenant_id = a.tenant_id AND e.seq = a.seq
        WHERE perimeter_private.is_wanted(v_webhook.events, a.type, a.body)
    );
    IF cardinality(v_events) = 0 THEN
        PERFORM perimeter_private.pass_alerts(v_webhook, v_alerts);
        UPDATE perimeter_private.webhooks AS w SET delivered_seq = seq, lease = null WHERE w.webhook_id = v_id;
    ELSE
        message_id := 'msg_' || left(encode(perimeter_private.link((v_events[1]).hash, name), 'hex'), 32);
        body := CASE v_webhook.format
            WHEN 'slack' THEN perimeter_private.slack_body(v_events) ELSE perimeter_private.json_body(v_events[1])
        END;
        UPDATE perimeter_private.webhooks AS w SET
            delivered_seq = (v_alerts -> 0 ->> 'seq')::bigint - 1, lease = gen_random_uuid(), leased = v_alerts,
            next_attempt_at = v_now + interval '60 s'
        WHERE w.webhook_id = v_id
        RETURNING w.lease, w.url, w.secret INTO lease, url, secret;
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.claim_alert IS
'Leases a webhook''s next alert for 60 seconds. Commit, send `body` to `url`, then call `finish_alert`. There is no
row unless the webhook is due. A row with no `lease` means that the cursor has moved to `seq` over events that are
not wanted. A null `tenant_id` means the webhook of that name for all tenants. For Slack, `body` is a digest of all
that waits, and there is no row within a second of the last message to the same URL.';
GRANT EXECUTE ON FUNCTION perimeter.claim_alert TO perimeter_operator;

-- 5 seconds, doubling up to 10 minutes, or what the endpoint asked for if that is longer, up to a day.
CREATE OR REPLACE FUNCTION perimeter_private.alert_backoff(earlier_failures integer, retry_after integer)
RETURNS interval LANGUAGE sql IMMUTABLE
RETURN least(greatest(least(5 << least(earlier_failures, 7), 600), retry_after), 86400) * interval '1 s';

CREATE OR REPLACE FUNCTION perimeter.finish_alert(
    tenant_id text,
    name text,
    lease uuid,
    error text DEFAULT null,
    retry_after integer DEFAULT null,
    gone boolean DEFAULT false
)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_id uuid := perimeter_private.reached_webhook(tenant_id, name);
    v_now timestamptz := perimeter_private.clock();
    v_webhook perimeter_private.webhooks;
BEGIN
    IF error IS NOT NULL THEN
        UPDATE perimeter_private.webhooks AS w SET
            lease = null, failures = w.failures + 1, last_error = left(error, 200), disabled = gone IS TRUE,
            failing_since = coalesce(w.failing_since, v_now),
            next_attempt_at = CASE
                WHEN gone IS NOT TRUE THEN v_now + perimeter_private.alert_backoff(w.failures, retry_after)
            END
        WHERE w.webhook_id = v_id AND w.lease = lease;
        RETURN FOUND;
    END IF;

    UPDATE perimeter_private.webhooks AS w SET
        lease = null, delivered_seq = (w.leased -> -1 ->> 'seq')::bigint, last_delivered_at = v_now,
        failures = 0, failing_since = null, last_error = null, next_attempt_at = null
    WHERE w.webhook_id = v_id AND w.lease = lease RETURNING w.* INTO v_webhook;
    PERFORM perimeter_private.pass_alerts(v_webhook, v_webhook.leased);
    RETURN v_webhook.webhook_id IS NOT NULL;
END;
$$;

COMMENT ON FUNCTION perimeter.finish_alert IS
'Moves the cursor past a leased alert or, given an `error`, has it tried again after 5 seconds, doubling up to 10
minutes, and no sooner than `retry_after` seconds, up to a day. An error with `gone` disables the webhook. False if
the lease has passed to another deliverer, or the webhook was removed.';
GRANT EXECUTE ON FUNCTION perimeter.finish_alert TO perimeter_operator;

-- >>> sql/75_alerts/events.sql
-- Which events a webhook wants, and which of them it has yet to get.

-- The shorthand `quarantine`, and every type of event that can be sealed while a tenant has a webhook.
CREATE OR REPLACE FUNCTION perimeter_private.alert_types()
RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY[
    'quarantine', 'abuse.throttled', 'audit.pruned', 'budget.dropped', 'budget.exhausted', 'budget.set',
    'budget.threshold', 'circuit.opened', 'circuit.reset', 'consent.set', 'credit.granted', 'credit.revoked',
    'dispatch.blocked_by_threat', 'hold.exceeded', 'key.created', 'key.revoked', 'limits.set', 'loop.detected',
    'object.granted', 'object.revoked', 'plan.applied', 'plan.assigned', 'price.dropped', 'price.set',
    'queue.expired', 'refusals.counted', 'role.bound', 'role.unbound', 'run.admitted', 'run.amended',
    'run.corrected', 'run.finished', 'run.refused', 'spend.adjusted', 'suspension.began', 'suspension.lifted',
    'threat.released', 'threat.write_failed', 'user.forgotten', 'webhook.added', 'webhook.removed'
];

CREATE OR REPLACE FUNCTION perimeter_private.is_wanted(events text[], event_type text, body text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN event_type = any(events) THEN true
    WHEN 'quarantine' <> all(events) THEN false
    WHEN event_type = 'dispatch.blocked_by_threat' THEN body::json -> 'data' ->> 'began' = 'true'
    ELSE event_type = 'abuse.throttled'
END;

GRANT EXECUTE ON FUNCTION perimeter_private.is_wanted TO perimeter_auditor;

-- Sealing calls this for every event but a run's.
CREATE OR REPLACE FUNCTION perimeter_private.queue_alerts(event perimeter_private.audit)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO perimeter_private.waiting_alerts (tenant_id, name, seq, updated_at)
    SELECT event.tenant_id, w.name, event.seq, event.at FROM perimeter_private.webhooks AS w
    WHERE w.tenant_id IS NULL AND NOT w.disabled AND perimeter_private.is_wanted(w.events, event.type, event.body);
END;
$$;

-- Up to `most` of a webhook's next events, in order, as in its column `leased`; NULL if it is up to date. Where a
-- tenant's next 20,000 events have none that is wanted, it is the last of those, for the cursor to move to.
CREATE OR REPLACE FUNCTION perimeter_private.next_alerts(webhook perimeter_private.webhooks, most integer)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_last bigint;
BEGIN
    IF webhook.tenant_id IS NULL THEN
        -- A clock can step back, so the oldest only names the tenant whose turn it is.
        RETURN (
            SELECT jsonb_agg(e) FROM (
                SELECT q.tenant_id, q.seq FROM (
                    SELECT DISTINCT o.tenant_id FROM (
                        SELECT w.tenant_id FROM perimeter_private.waiting_alerts AS w
                        WHERE w.name = webhook.name AND NOT perimeter_private.is_copy(w.tenant_id)
                        ORDER BY w.updated_at LIMIT most
                    ) AS o
                ) AS t, LATERAL (
                    SELECT w.tenant_id, w.seq FROM perimeter_private.waiting_alerts AS w
                    WHERE w.tenant_id = t.tenant_id AND w.name = webhook.name ORDER BY w.seq LIMIT most
                ) AS q LIMIT most
            ) AS e
        );
    END IF;
    SELECT least(s.seq, webhook.delivered_seq + 20000) INTO v_last
    FROM perimeter_private.states AS s WHERE s.tenant_id = webhook.tenant_id AND s.seq > webhook.delivered_seq;
    RETURN CASE WHEN FOUND THEN (
        SELECT coalesce(jsonb_agg(e), jsonb_build_array(jsonb_build_object('seq', v_last))) FROM (
            SELECT a.tenant_id, a.seq FROM perimeter_private.audit AS a
            WHERE a.tenant_id = webhook.tenant_id AND a.seq > webhook.delivered_seq AND a.seq <= v_last
                AND perimeter_private.is_wanted(webhook.events, a.type, a.body)
            ORDER BY a.seq LIMIT most
        ) AS e
    ) END;
END;
$$;

-- The first event of a tenant, up to `last_seq`, that a webhook has yet to get. NULL if there is none.
CREATE OR REPLACE FUNCTION perimeter_private.next_alert(
    webhook perimeter_private.webhooks, tenant text, last_seq bigint
)
RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF webhook.tenant_id IS NULL THEN
        RETURN (
            SELECT min(q.seq) FROM perimeter_private.waiting_alerts AS q
            WHERE q.tenant_id = tenant AND q.name = webhook.name AND q.seq <= last_seq
        );
    END IF;
    RETURN (
        SELECT a.seq FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant AND a.seq > webhook.delivered_seq AND a.seq <= last_seq
            AND perimeter_private.is_wanted(webhook.events, a.type, a.body)
        ORDER BY a.seq LIMIT 1
    );
END;
$$;

-- The first event, up to `last_seq`, that pruning must keep for a webhook. A dead one is owed nothing.
CREATE OR REPLACE FUNCTION perimeter_private.first_owed(
    tenant text, last_seq bigint, OUT webhook text, OUT seq bigint
)
LANGUAGE plpgsql AS $$
DECLARE
    v_dead_before timestamptz := perimeter_private.clock() - interval '168 hours';
BEGIN
    SELECT w.name, owed.seq INTO webhook, seq
    FROM perimeter_private.webhooks AS w, perimeter_private.next_alert(w, tenant, last_seq) AS owed (seq)
    WHERE (w.tenant_id = tenant OR w.tenant_id IS NULL) AND owed.seq IS NOT NULL
        AND NOT w.disabled AND (w.failing_since <= v_dead_before) IS NOT TRUE
    ORDER BY owed.seq, w.name COLLATE "C" LIMIT 1;
END;
$$;

-- >>> sql/75_alerts/messages.sql
-- What an alert says.

-- ' for user ann', or nothing where the scope is the whole tenant.
CREATE OR REPLACE FUNCTION perimeter_private.for_whom(data jsonb)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(' for ' || replace(data ->> 'scope', 'tag:', '') || ' ' || nullif(data ->> 'subject', ''), '');

-- 'user ann, agent coder, session 7': whose launch or run an event is about.
CREATE OR REPLACE FUNCTION perimeter_private.whose(data jsonb)
RETURNS text LANGUAGE sql STABLE
RETURN concat_ws(', ', 'user ' || (data ->> 'user_id'), 'agent ' || (data ->> 'agent_id'), (
    SELECT string_agg(t.key || ' ' || t.value, ', ' ORDER BY t.key COLLATE "C")
    FROM jsonb_each_text(nullif(data -> 'tags', 'null')) AS t
));

-- An event in a sentence. The types that nobody is paged for are their name and their fields.
CREATE OR REPLACE FUNCTION perimeter_private.alert_sentence(event_type text, data jsonb)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_budget text := format('budget %s%s', data ->> 'budget', perimeter_private.for_whom(data));
    v_of text := concat(' of ', data ->> 'amount', ' ' || nullif(data ->> 'unit', 'cost'));
    v_credit text := '. Credit left: ' || nullif(data ->> 'credit', '0');
    v_resets text := '. It resets at ' || replace(left(data ->> 'resets_at', 16), 'T', ' ') || ' UTC';
BEGIN
    RETURN concat(CASE
        WHEN event_type = 'budget.threshold' THEN concat(
            v_budget, ' has reached ', trim_scale((data ->> 'fraction')::numeric * 100), '%, with ',
            data ->> 'spent', v_of, ' spent', v_credit, v_resets
        )
        WHEN event_type = 'budget.exhausted' THEN concat(
            v_budget, ' has no room for a launch, with ', data ->> 'spent', ' spent and ', data ->> 'held', ' held',
            v_of, v_credit, v_resets
        )
        WHEN event_type = 'circuit.opened' THEN concat(
            'the breaker opened at its limit ', data ->> 'limit', '. In this window, spend is ', data ->> 'spend',
            ' of ' || (data ->> 'window_spend'), ' and launches are ', data ->> 'launches',
            ' of ' || (data ->> 'window_launches'),
            '. It stays open until at least ' || replace(left(data ->> 'open_until', 19), 'T', ' ') || ' UTC'
        )
        WHEN event_type = 'dispatch.blocked_by_threat' THEN concat(
            'agent ', data ->> 'agent_id', ' is quarantined', ' for ' || (data ->> 'retry_after') || ' s',
            '. ' || rtrim(data ->> 'message', '.')
        )
        WHEN event_type = 'abuse.throttled' THEN format(
            'agent %s was throttled for %s s: %s', data ->> 'agent_id', data ->> 'seconds', data ->> 'reason'
        )
        WHEN event_type = 'hold.exceeded' THEN format(
            'run %s (%s) cost %s, which is more than the %s that it held', data ->> 'run_id',
            perimeter_private.whose(data), data ->> 'cost', data ->> 'held'
        )
        WHEN event_type = 'loop.detected' THEN format(
            'an agent (%s) is looping. It has repeated the same tool calls %s times, and the limit is %s',
            perimeter_private.whose(data), data ->> 'repeats', data ->> 'max_repeats'
        )
        WHEN event_type = 'queue.expired' THEN format(
            'queued runs expired after %s s with no worker to claim them: %s',
            data ->> 'queue_timeout_seconds', data ->> 'count'
        )
        WHEN event_type = 'suspension.began'
            THEN concat('launches are suspended', perimeter_private.for_whom(data), ': ', data ->> 'reason')
        ELSE concat(translate(event_type, '._', '  '), (
            SELECT ' (' || string_agg(f.key || ' ' || f.value, ', ' ORDER BY f.key COLLATE "C") || ')'
            FROM jsonb_each_text(data) AS f
        ))
    END, '.', CASE WHEN data -> 'shadow' = 'true' THEN ' This is shadow mode, so nothing is refused.' END);
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.json_body(event perimeter_private.audit)
RETURNS text LANGUAGE sql STABLE
RETURN json_build_object(
    'type', (event).type, 'timestamp', perimeter_private.time_text((event).at), 'tenant_id', (event).tenant_id,
    'seq', (event).seq, 'hash', encode((event).hash, 'hex'), 'actor', (event).body::json -> 'actor',
    'data', (event).body::json -> 'data'
);

-- Lower is more urgent: what stops a whole tenant, then lost money or work, then what stops a part, then the rest.
CREATE OR REPLACE FUNCTION perimeter_private.urgency(event_type text, data jsonb)
RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN data -> 'shadow' = 'true' THEN 5
    WHEN event_type = 'circuit.opened' THEN 0
    WHEN event_type IN ('budget.exhausted', 'suspension.began') AND data ->> 'scope' = 'tenant' THEN 0
    WHEN event_type IN ('hold.exceeded', 'queue.expired') THEN 1
    WHEN event_type IN ('loop.detected', 'dispatch.blocked_by_threat', 'abuse.throttled') THEN 2
    WHEN event_type = 'budget.threshold' AND data ->> 'scope' = 'tenant' THEN 2
    WHEN event_type IN ('budget.exhausted', 'suspension.began') THEN 3
    ELSE 4
END;

-- A line for each of the most urgent events, and a count of the rest by type. Slack reads <…> as a link or a mention,
-- and ids are callers' words, so its three control characters are escaped, and none can begin a line.
CREATE OR REPLACE FUNCTION perimeter_private.slack_body(events perimeter_private.audit[])
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_lines CONSTANT integer := 15;
    v_text text;
BEGIN
    WITH ranked AS (
        SELECT e.tenant_id, e.type, d.data, row_number() OVER (
            ORDER BY perimeter_private.urgency(e.type, d.data), e.at, e.tenant_id COLLATE "C", e.seq
        ) AS place
        FROM unnest(events) AS e, LATERAL (SELECT e.body::jsonb -> 'data') AS d (data)
    ),
    rest AS (SELECT r.type, count(*) AS n, min(r.place) AS place FROM ranked AS r WHERE r.place > v_lines GROUP BY 1)
    SELECT concat_ws(E'\n', (
        SELECT string_agg(translate(left(
            format('Tenant %s: %s', r.tenant_id, perimeter_private.alert_sentence(r.type, r.data)), 1000
        ), E'\r\n', '  '), E'\n' ORDER BY r.place)
        FROM ranked AS r WHERE r.place <= v_lines
    ), (
        SELECT 'And ' || sum(o.n) || ' more: ' || string_agg(o.n || ' ' || o.type, ', ' ORDER BY o.place) || '.'
        FROM rest AS o
    )) INTO v_text;
    RETURN json_build_object(
        'text', replace(replace(replace(v_text, '&', '&amp;'), '<', '&lt;'), '>', '&gt;'),
        'mrkdwn', false, 'unfurl_links', false, 'unfurl_media', false
    );
END;
$$;

-- >>> sql/75_alerts/view.sql
CREATE OR REPLACE VIEW perimeter.webhooks WITH (security_invoker = true) AS
SELECT
    w.tenant_id,
    w.name,
    w.origin,
    w.events,
    CASE WHEN w.tenant_id IS null THEN 0 ELSE w.delivered_seq END AS delivered_seq,
    coalesce(head.seq, (
        SELECT count(*) FROM perimeter_private.waiting_alerts AS q
        WHERE q.name = w.name
    )) AS head_seq,
    w.failures,
    w.last_error,
    w.next_attempt_at,
    w.last_delivered_at,
    w.created_at,
    w.updated_at,
    NOT w.disabled AND (w.next_attempt_at > perimeter_private.clock()) IS NOT true
    AND coalesce(w.delivered_seq < head.seq, (
        SELECT min(q.updated_at) FROM perimeter_private.waiting_alerts AS q
        WHERE q.name = w.name
    ) IS NOT null) AS due,
    w.format,
    w.failing_since,
    w.disabled,
    oldest.seconds AS waiting_seconds,
    CASE
        WHEN w.disabled THEN 'disabled' WHEN w.failures > 0 THEN 'failing' WHEN oldest.seconds >= 60 THEN 'late'
        ELSE 'ok'
    END AS state
FROM perimeter_private.webhooks AS w
CROSS JOIN LATERAL (
    SELECT max(a.seq) AS seq FROM perimeter_private.audit AS a
    WHERE a.tenant_id = w.tenant_id
) AS head
CROSS JOIN LATERAL ( -- noqa: ST05
    SELECT floor(extract(EPOCH FROM perimeter_private.clock() - CASE WHEN w.tenant_id IS null THEN (
        SELECT min(q.updated_at) FROM perimeter_private.waiting_alerts AS q
        WHERE q.name = w.name
    ) ELSE (
        -- The search is bounded. A cursor that is so far behind has no deliverer, whatever waits.
        SELECT a.at FROM perimeter_private.audit AS a
        WHERE a.tenant_id = w.tenant_id AND a.seq > w.delivered_seq
            AND (perimeter_private.is_wanted(w.events, a.type, a.body) OR a.seq > w.delivered_seq + 20000)
        ORDER BY a.seq LIMIT 1
    ) END))::bigint AS seconds
) AS oldest;

COMMENT ON VIEW perimeter.webhooks IS
'Webhooks, without their secrets and with only the origin of their URLs. One is `due` when the chain has grown past
its cursor, `delivered_seq`, and it is not `disabled`, being sent to, or waiting after a failure. One for all tenants
has a null `tenant_id`; its `delivered_seq` is 0, and its `head_seq` counts the alerts that wait. `waiting_seconds` is
the age of the oldest alert that waits. `state` is `disabled`, `failing`, `late` once that age is a minute, or `ok`.';
GRANT SELECT ON perimeter.webhooks, perimeter_private.waiting_alerts TO perimeter_auditor;
GRANT SELECT (
    tenant_id, name, origin, events, delivered_seq, failures, last_error, next_attempt_at, last_delivered_at,
    created_at, updated_at, format, failing_since, disabled
) ON perimeter_private.webhooks TO perimeter_auditor;

-- >>> sql/75_alerts/webhooks.sql
-- A URL's scheme, host and port. The error does not repeat the URL, which may hold a password.
CREATE OR REPLACE FUNCTION perimeter_private.checked_origin(url text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_parts text[] := regexp_match(
        url COLLATE "C", '^(https?://)(?:[^/?#]*@)?([a-z0-9_.-]+|[[][0-9a-f:.]+[]])(?::([0-9]{1,5}))?(?:[/?#].*)?$', 'i'
    );
BEGIN
    IF v_parts IS NULL OR v_parts[3]::integer NOT BETWEEN 1 AND 65535 OR length(url) > 2048
        OR url COLLATE "C" !~ '^[!-~]+$'
    THEN
        PERFORM perimeter_private.bad_argument(
            'url', 'must be an http or https URL with a host, in up to 2048 ASCII characters and no spaces'
        );
    END IF;
    RETURN lower(concat(v_parts[1], v_parts[2], ':' || v_parts[3]) COLLATE "C");
END;
$$;

-- Checks a new webhook and stores it. `secret` is spelt as receivers take it, or is NULL for a new one.
CREATE OR REPLACE FUNCTION perimeter_private.store_webhook(
    tenant_id text, name text, url text, events text[], format text, secret text, head_seq bigint
)
RETURNS perimeter_private.webhooks LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_origin text := perimeter_private.checked_origin(url);
    v_format text := coalesce(format, CASE v_origin WHEN 'https://hooks.slack.com' THEN 'slack' ELSE 'json' END);
    v_events text[] := ARRAY(
        SELECT DISTINCT e.type COLLATE "C"
        FROM unnest(coalesce(events, ARRAY[
            'budget.exhausted', 'budget.threshold', 'circuit.opened', 'hold.exceeded', 'loop.detected', 'quarantine',
            'queue.expired'
        ])) AS e (type)
        ORDER BY 1
    );
    v_webhook perimeter_private.webhooks;
BEGIN
    PERFORM perimeter_private.check_choice('format', v_format, ARRAY['json', 'slack']);
    IF v_events = '{}' OR NOT v_events <@ perimeter_private.alert_types() THEN
        PERFORM perimeter_private.bad_argument(
            'events', 'must be one or more of ' || array_to_string(perimeter_private.alert_types(), ', ')
        );
    ELSIF secret COLLATE "C" !~ '^whsec_[A-Za-z0-9+/]{43}=$' THEN
        PERFORM perimeter_private.bad_argument('secret', 'must be whsec_ and 32 bytes in base64');
    END IF;
    INSERT INTO perimeter_private.webhooks AS w
        (tenant_id, name, url, origin, events, format, delivered_seq, created_at, updated_at, secret)
    VALUES (
        tenant_id, perimeter_private.checked_id('name', name), url, v_origin, v_events, v_format, head_seq,
        v_now, v_now,
        -- Two random UUIDs hold 244 bits from the server's strong source.
        coalesce(
            decode(substr(secret, 7), 'base64'), sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))
        )
    )
    ON CONFLICT DO NOTHING RETURNING w.* INTO v_webhook;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'webhook % already exists', to_json(name) USING ERRCODE = 'PP004';
    END IF;
    RETURN v_webhook;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.delete_webhook(tenant text, webhook text)
RETURNS perimeter_private.webhooks LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := perimeter_private.reached_webhook(tenant, perimeter_private.checked_id('name', webhook));
    v_webhook perimeter_private.webhooks;
BEGIN
    DELETE FROM perimeter_private.webhooks AS w WHERE w.webhook_id = v_id RETURNING w.* INTO v_webhook;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'webhook % is unknown', to_json(webhook) USING ERRCODE = 'PP005';
    END IF;
    RETURN v_webhook;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.add_webhook(
    tenant_id text, name text, url text, events text[] DEFAULT null, format text DEFAULT null
)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_webhook perimeter_private.webhooks :=
        perimeter_private.store_webhook(tenant_id, name, url, events, format, null, v_state.seq);
BEGIN
    PERFORM perimeter_private.seal(v_state, v_webhook.created_at, 'webhook.added', jsonb_build_object(
        'webhook', name, 'origin', v_webhook.origin, 'events', v_webhook.events
    ));
    RETURN 'whsec_' || encode(v_webhook.secret, 'base64');
END;
$$;

COMMENT ON FUNCTION perimeter.add_webhook IS
'Sends the tenant''s events of the chosen types, from now on, to a URL, and returns the signing secret, once. The
default `events` are `circuit.opened`, `budget.threshold`, `budget.exhausted`, `hold.exceeded`, `loop.detected`,
`queue.expired` and `quarantine`, which stands for a throttle and for the refusal that begins a quarantine. `format` is
`json` or `slack`; the default is `json`, but for a URL at hooks.slack.com. Only the URL''s origin is sealed.';
GRANT EXECUTE ON FUNCTION perimeter.add_webhook TO perimeter_operator;

CREATE OR REPLACE FUNCTION perimeter.remove_webhook(tenant_id text, name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_origin text := (perimeter_private.delete_webhook(tenant_id, name)).origin;
BEGIN
    PERFORM perimeter_private.seal(
        v_state, perimeter_private.clock(), 'webhook.removed', jsonb_build_object('webhook', name, 'origin', v_origin)
    );
END;
$$;

COMMENT ON FUNCTION perimeter.remove_webhook IS 'Removes a webhook. What it has yet to get is never sent.';
GRANT EXECUTE ON FUNCTION perimeter.remove_webhook TO perimeter_operator;

-- >>> sql/80_reports/breakdown.sql
-- No stored sum crosses two scopes, so this reads the period's ledger.
CREATE OR REPLACE FUNCTION perimeter.spend_within(
    tenant_id text,
    of_scope text,
    of_subject text,
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null,
    scopes text[] DEFAULT '{tag:subagent,tag:model}',
    max_subjects integer DEFAULT 50
)
RETURNS TABLE (scope text, subject text, spent numeric, tokens numeric, runs bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off
AS $$
#variable_conflict use_variable
BEGIN
    SELECT p.since, p.until INTO since, until FROM perimeter_private.report_range(tenant_id, 24, since, until) AS p;
    PERFORM perimeter_private.check_scope(of_scope, of_subject);
    PERFORM perimeter_private.check_scope(s.scope, null) FROM unnest(scopes) AS s (scope);
    PERFORM perimeter_private.check_range('max_subjects', max_subjects, 1, 1000);
    RETURN QUERY
    SELECT r.scope, r.subject, r.spent, r.tokens, r.runs
    FROM (
        SELECT
            s.scope, w.subject, sum(l.amount) AS spent, sum(l.tokens) AS tokens,
            count(*) FILTER (WHERE l.kind = 'charge') AS runs,
            row_number() OVER (PARTITION BY s.scope ORDER BY sum(l.amount) DESC, w.subject COLLATE "C") AS place
        FROM perimeter_private.ledger AS l, unnest(scopes) AS s (scope),
            nullif(perimeter_private.subject_of(s.scope, l), '') AS w (subject)
        WHERE l.tenant_id = tenant_id AND l.effective_at >= since AND l.effective_at < until
            AND perimeter_private.subject_of(of_scope, l) = coalesce(of_subject, '')
        GROUP BY s.scope, w.subject
    ) AS r
    WHERE r.place <= max_subjects ORDER BY r.scope COLLATE "C", r.place;
END;
$$;

COMMENT ON FUNCTION perimeter.spend_within IS
'One subject''s spend in the time that `spend_over_time` covers, divided in each of `scopes`, the costliest first. Spend
without the tag has a NULL `subject`. What `prune` has removed is left out.';
GRANT EXECUTE ON FUNCTION perimeter.spend_within TO perimeter_auditor;

-- >>> sql/80_reports/budgets.sql
-- The view would work out every subject's balance. This ranks the counters, and asks it only about the fullest.
CREATE OR REPLACE FUNCTION perimeter.fullest_budgets(tenant_id text, max_subjects integer DEFAULT 5)
RETURNS TABLE (
    name text, subject text, amount numeric, spent numeric, held numeric, remaining numeric, resets_at timestamptz,
    period text, scope text, per_subject boolean, shadow boolean, subjects bigint, unit text, credit numeric,
    set_by text
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_range('max_subjects', max_subjects, 1, 1000);
    RETURN QUERY
    WITH shown AS (
        SELECT e.name, t.subject, t.subjects, t.used
        FROM perimeter_private.budgets AS e, LATERAL (
            SELECT a.subject, a.used, count(*) OVER () AS subjects FROM perimeter_private.active_subjects(e, v_now) AS a
            -- Only a subject that has a budget of its own can have this one replaced.
            WHERE CASE
                WHEN a.subject IN (SELECT o.subject FROM perimeter_private.budgets AS o WHERE o.tenant_id = tenant_id)
                THEN NOT (SELECT n.replaced FROM perimeter_private.balance(e, a.subject, null, v_now) AS n)
                ELSE true
            END
            ORDER BY a.used DESC, a.subject COLLATE "C" LIMIT max_subjects
        ) AS t
        WHERE e.tenant_id = tenant_id AND e.subject = '' AND e.scope <> 'tenant'
    ),
    found AS (
        SELECT b.*, s.subjects FROM shown AS s, LATERAL (
            SELECT * FROM perimeter.budgets AS v
            WHERE v.tenant_id = tenant_id AND v.name = s.name AND v.subject = s.subject OFFSET 0
        ) AS b
        UNION ALL
        SELECT b.*, num_nonnulls(b.subject) FROM perimeter_private.budgets AS o, LATERAL (
            SELECT * FROM perimeter.budgets AS v WHERE v.tenant_id = tenant_id AND v.name = o.name OFFSET 0
        ) AS b
        WHERE o.tenant_id = tenant_id AND o.name NOT IN (SELECT s.name FROM shown AS s)
    )
    SELECT
        f.name, f.subject, f.amount, f.spent, f.held, f.remaining, f.resets_at,
        f.period, f.scope, f.per_subject, f.shadow, f.subjects, f.unit, f.credit, f.set_by
    FROM found AS f ORDER BY f.name COLLATE "C", f.spent + f.held DESC, f.subject COLLATE "C";
END;
$$;

COMMENT ON FUNCTION perimeter.fullest_budgets IS
'Rows of the view `budgets`, keeping of each budget the subjects that have used most. `subjects` counts them all.';
GRANT EXECUTE ON FUNCTION perimeter.fullest_budgets TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.subject_budgets(tenant_id text, of_scope text, of_subject text)
RETURNS TABLE (
    name text, scope text, subject text, unit text, amount numeric, credit numeric, spent numeric, held numeric,
    remaining numeric, resets_at timestamptz, shadow boolean, period text, per_subject boolean, set_by text
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_scope(of_scope, of_subject);
    IF of_scope <> 'tenant' THEN
        PERFORM perimeter_private.check_given('subject', of_subject);
    END IF;
    RETURN QUERY
    SELECT n.*, b.period, b.scope <> 'tenant' AND b.subject = '', b.set_by
    FROM perimeter.balance(
        tenant_id, CASE WHEN of_scope = 'user' THEN of_subject END, CASE WHEN of_scope = 'agent' THEN of_subject END,
        CASE WHEN starts_with(of_scope, 'tag:') THEN jsonb_build_object(substr(of_scope, 5), of_subject) END
    ) AS n
    INNER JOIN perimeter_private.budgets AS b ON b.tenant_id = tenant_id AND b.name = n.name
    WHERE n.scope IN ('tenant', of_scope) ORDER BY n.scope = 'tenant', n.name COLLATE "C";
END;
$$;

COMMENT ON FUNCTION perimeter.subject_budgets IS
'The rows of `balance` for one user, agent or value of a tag, then the whole tenant''s, with each budget''s terms.';
GRANT EXECUTE ON FUNCTION perimeter.subject_budgets TO perimeter_auditor;

-- >>> sql/80_reports/endings.sql
CREATE OR REPLACE FUNCTION perimeter.run_endings(tenant_id text, after_seq bigint DEFAULT null)
RETURNS TABLE (last_seq bigint, run_ids uuid[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    IF after_seq IS NOT NULL THEN
        PERFORM perimeter_private.check_range('after_seq', after_seq, 0, 9223372036854775807 - 10000);
    END IF;
    -- A tenant's events commit in order of seq, under its lock, so none can turn up later behind the cursor.
    SELECT least(s.seq, after_seq + 10000) INTO last_seq
    FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id;
    run_ids := ARRAY(
        SELECT (a.body::json -> 'data' ->> 'run_id')::uuid FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant_id AND a.seq > after_seq AND a.seq <= last_seq AND a.type = 'run.finished'
        ORDER BY a.seq
    );
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.run_endings IS
'The admitted runs that ended in the next 10,000 events after `after_seq`, in order, and the `last_seq` to pass next
time. Without `after_seq` it gives no runs, and the head of the chain. It takes no lock, so a service may poll it.';
GRANT EXECUTE ON FUNCTION perimeter.run_endings TO perimeter_service, perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.poll_endings(watches jsonb)
RETURNS TABLE (tenant_id text, last_seq bigint, run_ids uuid[])
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
BEGIN
    IF jsonb_typeof(watches) IS DISTINCT FROM 'array' THEN
        PERFORM perimeter_private.bad_argument('watches', 'must be a JSON array of objects');
    END IF;
    RETURN QUERY
    WITH stirred AS MATERIALIZED (
        SELECT w.tenant_id, w.after_seq, w.run_ids
        FROM jsonb_to_recordset(watches) AS w (tenant_id text, after_seq bigint, run_ids uuid[])
        CROSS JOIN LATERAL (
            SELECT s.seq FROM perimeter_private.states AS s WHERE s.tenant_id = w.tenant_id LIMIT 1
        ) AS head
        WHERE perimeter_private.reaches(v_reach, w.tenant_id)
            AND (head.seq IS DISTINCT FROM w.after_seq OR cardinality(w.run_ids) > 0)
    )
    SELECT t.tenant_id, page.last_seq, page.run_ids || ARRAY(
        SELECT r.run_id FROM perimeter_private.runs AS r
        WHERE r.tenant_id = t.tenant_id AND r.run_id = ANY (t.run_ids) AND r.ended_at IS NOT NULL
            AND r.run_id <> ALL (page.run_ids)
    )
    FROM stirred AS t CROSS JOIN LATERAL perimeter.run_endings(t.tenant_id, t.after_seq) AS page;
END;
$$;

COMMENT ON FUNCTION perimeter.poll_endings IS
'`run_endings` for many tenants in one call. Each watch has a `tenant_id`, and may have an `after_seq`, and `run_ids`
to report if they have ended at any time. A tenant that has nothing new, or is out of reach, has no row.';
GRANT EXECUTE ON FUNCTION perimeter.poll_endings TO perimeter_service, perimeter_auditor;

-- >>> sql/80_reports/events.sql
-- Whether an event is about a subject: as a run's user, agent or tag, or as that of a budget or a suspension.
-- Only a body that mentions the subject is parsed.
CREATE OR REPLACE FUNCTION perimeter_private.event_concerns(body text, scope text, subject text, spelt text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN strpos(body, spelt) = 0 THEN false
    WHEN starts_with(scope, 'tag:') AND body::json -> 'data' -> 'tags' ->> substr(scope, 5) = subject THEN true
    WHEN body::json -> 'data' ->> (scope || '_id') = subject THEN true
    ELSE coalesce(body::json -> 'data' ->> 'scope' = scope AND body::json -> 'data' ->> 'subject' = subject, false)
END;

-- Whether Redis did not take this throttle or release. That is sealed moments later, so the search is short.
CREATE OR REPLACE FUNCTION perimeter_private.act_failed(event perimeter_private.audit)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN event.type IN ('abuse.throttled', 'threat.released') AND EXISTS (
        SELECT FROM (
            SELECT e.type, e.body
            FROM perimeter_private.agent_events(event.tenant_id, event.body::json -> 'data' ->> 'agent_id') AS e
            WHERE e.seq > event.seq ORDER BY e.seq LIMIT 1000
        ) AS later
        WHERE later.type = 'threat.write_failed' AND later.body::json -> 'data' ->> 'failed_seq' = event.seq::text
    );
END;
$$;

-- The chain has no index for these filters, which would slow every admission. So a call reads a bounded
-- stretch of it, and says where to go on.
CREATE OR REPLACE FUNCTION perimeter.find_events(
    tenant_id text,
    type_prefix text DEFAULT null,
    agent_id text DEFAULT null,
    containing text DEFAULT null,
    before_seq bigint DEFAULT null,
    max_events integer DEFAULT 50,
    max_read integer DEFAULT 50000,
    user_id text DEFAULT null,
    run_id uuid DEFAULT null,
    tags jsonb DEFAULT null
)
RETURNS TABLE (events jsonb, next_before_seq bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_sort = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_agent text := to_json(perimeter_private.checked_id_or_null('agent_id', agent_id))::text;
    v_user text := to_json(perimeter_private.checked_id_or_null('user_id', user_id))::text;
    v_run text := to_json(run_id)::text;
    v_tags jsonb := perimeter_private.checked_tags(tags);
    v_some_tag text := (SELECT min(t.value::text) FROM jsonb_each(v_tags) AS t);
    -- As it is spelt inside a JSON string.
    v_text text := perimeter_private.folded(left(substr(to_json(containing)::text, 2), -1));
    v_oldest bigint;
    v_high bigint;
    v_low bigint;
    v_last bigint;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_size('before_seq', before_seq);
    PERFORM perimeter_private.check_range('max_events', max_events, 1, 1000);
    PERFORM perimeter_private.check_range('max_read', max_read, 1, 1000000);
    SELECT min(a.seq), least(max(a.seq), before_seq - 1) INTO v_oldest, v_high
    FROM perimeter_private.audit AS a WHERE a.tenant_id = tenant_id;
    -- A run's events begin with its decision.
    v_oldest := greatest(v_oldest, (
        SELECT r.seq FROM perimeter_private.runs AS r WHERE r.tenant_id = tenant_id AND r.run_id = run_id
    ));
    v_low := greatest(v_high - max_read + 1, v_oldest);

    SELECT
        coalesce(jsonb_agg(jsonb_build_object(
            'seq', f.seq, 'at', perimeter_private.time_text(f.at), 'type', f.type,
            'actor', f.body::jsonb -> 'actor', 'data', f.body::jsonb -> 'data', 'hash', encode(f.hash, 'hex')
        ) || CASE WHEN perimeter_private.act_failed(f.*) THEN '{"failed": true}'::jsonb ELSE '{}' END
        ORDER BY f.seq DESC), '[]'),
        min(f.seq)
    INTO events, v_last
    FROM (
        SELECT a.* FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant_id AND a.seq BETWEEN v_low AND v_high
            AND (type_prefix IS NULL OR starts_with(a.type, type_prefix))
            AND (v_text IS NULL OR strpos(perimeter_private.folded(a.body), v_text) > 0)
            AND (agent_id IS NULL OR perimeter_private.event_concerns(a.body, 'agent', agent_id, v_agent))
            AND (user_id IS NULL OR perimeter_private.event_concerns(a.body, 'user', user_id, v_user))
            AND (run_id IS NULL OR perimeter_private.event_concerns(a.body, 'run', run_id::text, v_run))
            AND (v_some_tag IS NULL OR CASE WHEN strpos(a.body, v_some_tag) > 0 THEN (
                SELECT bool_and(perimeter_private.event_concerns(a.body, 'tag:' || t.key, t.value, v_some_tag))
                FROM jsonb_each_text(v_tags) AS t
            ) END)
        ORDER BY a.seq DESC LIMIT max_events
    ) AS f;

    IF jsonb_array_length(events) = max_events THEN
        v_low := v_last;
    END IF;
    next_before_seq := CASE WHEN v_low > v_oldest THEN v_low END;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.find_events IS
'One row: a JSON array of the events that pass every filter given, newest first. `containing` is text anywhere in
the body, in any letter case; the agent, user, run and tags must match exactly. `failed` marks a throttle or release
that Redis did not take. A call reads at most `max_read` events, so a page can be short or empty: call again with
`next_before_seq` as `before_seq` until that is NULL.';
GRANT EXECUTE ON FUNCTION perimeter.find_events TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.latest_event(tenant_id text, event_type text)
RETURNS TABLE (seq bigint, at timestamptz, type text, actor jsonb, data jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id('event_type', event_type);
    RETURN QUERY
    SELECT e.seq, e.at, e.type, e.body::jsonb -> 'actor', e.body::jsonb -> 'data'
    FROM perimeter_private.agent_events(tenant_id, '') AS e WHERE e.type = event_type ORDER BY e.seq DESC LIMIT 1;
END;
$$;

COMMENT ON FUNCTION perimeter.latest_event IS
'The newest event of a type that concerns no one run or agent, such as `circuit.opened` or `audit.pruned`, however
many runs have followed it. No row if there is none.';
GRANT EXECUTE ON FUNCTION perimeter.latest_event TO perimeter_auditor;

-- >>> sql/80_reports/get_run.sql
-- Whose run a run is. A bound key also owns what other keys launched under the same identity, so that keys can be
-- rotated. A service key that is bound to nothing works on the whole queue, so it owns every run.
CREATE OR REPLACE FUNCTION perimeter_private.owns(api_key perimeter_private.keys, run perimeter_private.runs)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF api_key.role IN ('admin', 'operator') OR run.key_id = api_key.key_id THEN
        RETURN true;
    ELSIF api_key.role = 'agent' AND api_key.agent_id IS NULL AND api_key.user_id IS NULL THEN
        RETURN false;
    END IF;
    RETURN (
        (api_key.agent_id IS NULL OR api_key.agent_id = run.agent_id)
        AND (api_key.user_id IS NULL OR api_key.user_id = run.user_id)
        AND (api_key.tags IS NULL OR coalesce(run.tags, '{}') @> api_key.tags)
    ) IS true;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.get_run(tenant_id text, run_id uuid, key_id uuid DEFAULT null)
RETURNS TABLE (
    status text, admitted boolean, reason text, message text, agent_id text, user_id text, tags jsonb,
    launched_by uuid, parent_run_id uuid, held numeric, cost numeric, provisional boolean, usage jsonb,
    created_at timestamptz, started_at timestamptz, lease_until timestamptz, ended_at timestamptz, remaining numeric,
    is_call boolean
)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_given('run_id', run_id);
    RETURN QUERY
    SELECT
        r.status::text, r.admitted, r.reason, CASE WHEN NOT r.admitted THEN r.detail ->> 'message' END, r.agent_id,
        r.user_id, coalesce(r.tags, '{}'), r.key_id, r.ancestors[cardinality(r.ancestors)], r.held::numeric,
        r.cost::numeric, r.provisional, r.usage, r.created_at, r.started_at, r.lease_until, r.ended_at,
        CASE WHEN r.ended_at IS NULL THEN perimeter_private.left_of(r.held, r.drawn, r.cost_so_far) ELSE 0 END,
        r.is_call
    FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.run_id = run_id AND (key_id IS NULL OR EXISTS (
        SELECT FROM perimeter_private.keys AS k
        WHERE k.key_id = key_id AND coalesce(k.tenant_id, tenant_id) = tenant_id AND k.revoked_at IS NULL
            AND perimeter_private.owns(k, r)
    ));
END;
$$;

COMMENT ON FUNCTION perimeter.get_run IS
'One run, or no row. With `key_id`, only a run that is that API key''s: one that it launched, or that has the agent,
user and tags to which it is bound. An agent key that is bound to neither an agent nor a user has only those that it
launched. `launched_by` is the launch''s key, and `message` says why it was refused. `is_call` marks a model call,
which the meter books: a gateway must let no key finish one, or send its heartbeats.';
GRANT EXECUTE ON FUNCTION perimeter.get_run TO perimeter_service, perimeter_auditor;

-- >>> sql/80_reports/metrics.sql
-- Each figure is a sum over tenants, so shards' figures add up. Only tenants with a recent call are looked into.

-- Refusals since a time, by reason: those that have a run, and those of a flood that were only counted.
CREATE OR REPLACE FUNCTION perimeter_private.recent_refusals(of_tenant text, since timestamptz)
RETURNS TABLE (reason text, launches bigint) LANGUAGE sql STABLE AS $$
    SELECT r.reason, count(*) FROM perimeter_private.runs AS r
    WHERE r.tenant_id = of_tenant AND r.created_at >= since AND r.detail IS NOT NULL AND NOT r.admitted
    GROUP BY r.reason
    UNION ALL
    -- A flood seals at most one count a second.
    SELECT counted.key, counted.value::bigint FROM (
        SELECT a.at, a.type, a.body FROM perimeter_private.audit AS a
        WHERE a.tenant_id = of_tenant AND a.type NOT LIKE 'run.%'
            AND coalesce(a.body::json -> 'data' ->> 'agent_id', '') = ''
            AND (SELECT s.refusal_second >= since FROM perimeter_private.states AS s WHERE s.tenant_id = of_tenant)
        ORDER BY a.seq DESC LIMIT 1000
    ) AS latest, json_each_text(latest.body::json -> 'data' -> 'reasons') AS counted
    WHERE latest.type = 'refusals.counted' AND latest.at >= since
$$;

CREATE OR REPLACE FUNCTION perimeter.metrics(tenant_id text DEFAULT null)
RETURNS TABLE (name text, label text, value numeric)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(tenant_id IS NULL);
    v_now timestamptz := perimeter_private.clock();
    v_today timestamptz := date_trunc('day', v_now, 'UTC');
    v_recently timestamptz := v_now - interval '5 minutes';
BEGIN
    IF tenant_id IS NOT NULL THEN
        PERFORM perimeter_private.read_tenant(tenant_id);
    END IF;
    RETURN QUERY
    WITH seen AS MATERIALIZED (
        SELECT s.* FROM perimeter_private.states AS s
        WHERE perimeter_private.reaches(v_reach, s.tenant_id) AND s.moving IS NULL
            AND (tenant_id IS NULL OR s.tenant_id = tenant_id)
    ),
    totals AS (
        SELECT
            count(*) AS tenants, sum(s.held) AS held, sum(s.open_runs) AS open_runs, sum(s.queued_runs) AS queued_runs,
            count(*) FILTER (WHERE s.open_until > v_now) AS open_breakers
        FROM seen AS s
    ),
    today AS (
        SELECT sum(p.cost) AS spend_today, sum(p.tokens) AS tokens_today, sum(p.runs) AS runs_today
        FROM seen AS s, perimeter_private.spend_pieces(s.tenant_id, 'tenant', v_today, 'infinity') AS p
        WHERE s.updated_at >= v_today
    ),
    hooks AS MATERIALIZED (
        SELECT w.state, w.waiting_seconds FROM perimeter.webhooks AS w
        WHERE perimeter_private.reaches(v_reach, w.tenant_id) AND (tenant_id IS NULL OR w.tenant_id = tenant_id)
            AND NOT perimeter_private.is_copy(w.tenant_id)
    ),
    figures (metric, kind, amount) AS (
        SELECT f.key, null, f.value::numeric FROM totals, today, jsonb_each_text(to_jsonb(totals) || to_jsonb(today)) AS f
        UNION ALL
        SELECT 'budgets', CASE
            WHEN n.room <= 0 THEN 'none'
            WHEN n.room < 0.1 * n.ceiling THEN 'under_10_percent'
            WHEN n.room < 0.25 * n.ceiling THEN 'under_25_percent'
            ELSE 'more'
        END, 1
        FROM seen AS s, perimeter_private.budgets_of(s.tenant_id, 'tenant', '') AS b, perimeter_private.balance(
            b, '', perimeter_private.subtotal('tenant', '', s.held, s.held_tokens, s.open_runs), v_now
        ) AS n
        WHERE NOT b.shadow AND b.period NOT IN ('minute', 'open')
        UNION ALL
        SELECT 'recent_refusals', r.reason, r.launches
        FROM seen AS s, perimeter_private.recent_refusals(s.tenant_id, v_recently) AS r WHERE s.updated_at >= v_recently
        UNION ALL
        SELECT 'webhooks', h.state, 1 FROM hooks AS h
        UNION ALL
        SELECT 'oldest_alert_seconds', null, max(h.waiting_seconds) FROM hooks AS h WHERE h.state <> 'disabled'
        UNION ALL
        -- A series that is missing cannot be told from one that is 0.
        SELECT 'budgets', unnest('{none,under_10_percent,under_25_percent,more}'::text[]), 0
        UNION ALL
        SELECT 'recent_refusals', unnest('{over_budget,rate_limited,circuit_open}'::text[]), 0
        UNION ALL
        SELECT 'webhooks', unnest('{ok,late,failing,disabled}'::text[]), 0
    )
    SELECT f.metric, f.kind, coalesce(sum(f.amount), 0) FROM figures AS f GROUP BY 1, 2 ORDER BY 1, 2;
END;
$$;

COMMENT ON FUNCTION perimeter.metrics IS
'Gauges for monitoring, of one tenant or summed over those that the views would show. No `label` holds an id, so the
number of rows is bounded. The manual lists them.';
GRANT EXECUTE ON FUNCTION perimeter.metrics TO perimeter_auditor;

-- >>> sql/80_reports/periods.sql
-- The time that a report covers: from `since`, up to but not including `until`.

-- Steps are whole hours, as the quarantine gate's tallies are, and aligned to UTC.
CREATE OR REPLACE FUNCTION perimeter_private.report_step(span interval)
RETURNS interval LANGUAGE sql IMMUTABLE
RETURN make_interval(hours => CASE WHEN span <= '48 hours' THEN 1 WHEN span <= '288 hours' THEN 6 ELSE 24 END);

-- Checks a report's arguments. With no `since`, the report begins with the step that holds the moment `hours` ago.
CREATE OR REPLACE FUNCTION perimeter_private.report_range(
    tenant_id text, hours integer, INOUT since timestamptz, INOUT until timestamptz, OUT step interval
)
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_last timestamptz := least(until, v_now);
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    IF since IS NULL THEN
        PERFORM perimeter_private.check_range('hours', hours, 1, 2160);
        step := perimeter_private.report_step(make_interval(hours => hours));
        since := date_bin(step, v_last - make_interval(hours => hours), 'epoch');
    ELSIF since >= coalesce(until, 'infinity') THEN
        PERFORM perimeter_private.bad_argument('until', 'must be later than since: the period ends before it begins');
    ELSIF since < v_last - interval '26400 hours' THEN
        PERFORM perimeter_private.bad_argument('since', 'is too early: a period covers at most 1100 days');
    ELSE
        -- In whole minutes, or the time since `report_period` would tip 48 hours into longer steps.
        step := perimeter_private.report_step(date_trunc('minute', v_last - since));
    END IF;
    until := coalesce(until, 'infinity');
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.report_period(tenant_id text, period text DEFAULT null, hours integer DEFAULT 24)
RETURNS TABLE (since timestamptz, until timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    v_now timestamptz := perimeter_private.clock();
    v_unit text := CASE WHEN period IN ('today', 'yesterday') THEN 'day' ELSE 'month' END;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    IF period IS NULL THEN
        PERFORM perimeter_private.check_range('hours', hours, 1, 2160);
        since := v_now - make_interval(hours => hours);
    ELSIF period IN ('today', 'month') THEN
        since := date_trunc(v_unit, v_now);
    ELSE
        PERFORM perimeter_private.check_choice('period', period, ARRAY['today', 'yesterday', 'month', 'last_month']);
        until := date_trunc(v_unit, v_now);
        since := until - ('1 ' || v_unit)::interval;
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.report_period IS
'`since` and `until` for the reports: of `today`, `yesterday`, this `month` or `last_month` in UTC, or with no `period`
of exactly the last `hours`. `until` is NULL while the period goes on.';
GRANT EXECUTE ON FUNCTION perimeter.report_period TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.report_gaps(
    tenant_id text, since timestamptz DEFAULT null, until timestamptz DEFAULT null
)
RETURNS TABLE (pruned_before timestamptz, counted_refusals bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states;
BEGIN
    SELECT p.since, p.until INTO since, until FROM perimeter_private.report_range(tenant_id, 24, since, until) AS p;
    SELECT s.* INTO v_state FROM perimeter_private.states AS s WHERE s.tenant_id = tenant_id;
    pruned_before := CASE WHEN v_state.pruned_before > since THEN v_state.pruned_before END;
    SELECT coalesce(sum(c.refusals::bigint), 0) INTO counted_refusals
    FROM (
        SELECT (e.body::jsonb #>> '{data,second}')::timestamptz AS at, e.body::jsonb #>> '{data,count}' AS refusals
        FROM perimeter_private.agent_events(tenant_id, '') AS e
        WHERE e.seq >= v_state.first_seq AND e.type = 'refusals.counted' AND e.at >= since
        UNION ALL
        SELECT v_state.refusal_second, r.value FROM jsonb_each_text(v_state.counted_refusals) AS r
    ) AS c
    WHERE c.at >= since AND c.at < until;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.report_gaps IS
'What the reports lack of the time that `spend_over_time` covers. Before `pruned_before`, which is NULL if that is
earlier, runs and refusals are gone. `counted_refusals` came in a flood, and have no run.';
GRANT EXECUTE ON FUNCTION perimeter.report_gaps TO perimeter_auditor;

-- >>> sql/80_reports/refusals.sql
CREATE OR REPLACE FUNCTION perimeter.refusals_by_reason(
    tenant_id text,
    hours integer DEFAULT 24,
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null,
    agent_id text DEFAULT null
)
RETURNS TABLE (shadow boolean, reason text, budget text, launches bigint, cost numeric, last_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
#variable_conflict use_variable
BEGIN
    SELECT p.since, p.until INTO since, until FROM perimeter_private.report_range(tenant_id, hours, since, until) AS p;
    PERFORM perimeter_private.checked_id_or_null('agent_id', agent_id);
    RETURN QUERY
    SELECT
        r.admitted, CASE WHEN r.admitted THEN r.detail ->> 'would_refuse' ELSE r.reason END, r.detail ->> 'budget',
        count(*),
        -- A job's cost is mostly its calls'. Those that shadow mode let pass themselves have rows of their own.
        coalesce(sum(r.cost), 0) + coalesce(sum(CASE WHEN r.drawn IS NOT NULL THEN (
            SELECT sum(d.cost) FROM perimeter_private.runs AS d
            WHERE d.tenant_id = tenant_id AND d.root_run_id = coalesce(r.root_run_id, r.run_id)
                AND r.run_id = ANY (d.ancestors) AND d.detail IS NULL
        ) END), 0),
        max(r.created_at)
    FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.created_at >= since AND r.created_at < until AND r.detail IS NOT NULL
        AND (agent_id IS NULL OR r.agent_id = agent_id)
    GROUP BY 1, 2, 3 ORDER BY 1, 4 DESC, 2, 3;
END;
$$;

COMMENT ON FUNCTION perimeter.refusals_by_reason IS
'The SQL gates'' refusals in the time that `spend_over_time` covers, by reason and budget, of one agent if it is given.
Rows with `shadow` are launches that only shadow mode admitted, and `cost` is what they and their calls cost.';
GRANT EXECUTE ON FUNCTION perimeter.refusals_by_reason TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.refused_callers(
    tenant_id text, minutes integer DEFAULT 15, agent_id text DEFAULT null, max_callers integer DEFAULT 50
)
RETURNS TABLE (launches bigint, latest jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_now timestamptz := perimeter_private.clock();
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_range('minutes', minutes, 1, 1440);
    PERFORM perimeter_private.checked_id_or_null('agent_id', agent_id);
    PERFORM perimeter_private.check_range('max_callers', max_callers, 1, 1000);
    RETURN QUERY
    SELECT c.launches, perimeter_private.run_json(perimeter_private.read_run(tenant_id, c.run_id))
    FROM (
        SELECT count(*) AS launches, (array_agg(r.run_id ORDER BY r.seq DESC))[1] AS run_id, max(r.seq) AS seq
        FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.created_at >= v_now - make_interval(mins => minutes)
            AND r.detail IS NOT NULL AND NOT r.admitted AND (agent_id IS NULL OR r.agent_id = agent_id)
        GROUP BY r.reason, r.detail ->> 'budget', r.key_id, r.user_id, r.agent_id
        ORDER BY 1 DESC, 3 DESC LIMIT max_callers
    ) AS c
    ORDER BY c.launches DESC, c.seq DESC;
END;
$$;

COMMENT ON FUNCTION perimeter.refused_callers IS
'Who was refused in the last `minutes`, most often first: a row for each reason, budget, key, user and agent, with the
`latest` of those launches as `find_runs` gives it.';
GRANT EXECUTE ON FUNCTION perimeter.refused_callers TO perimeter_auditor;

-- >>> sql/80_reports/runs.sql
-- A run as the reports give it: without its payload, or a worker's error text, which may hold anything.
CREATE OR REPLACE FUNCTION perimeter_private.run_json(run perimeter_private.runs)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'run_id', run.run_id, 'parent_run_id', run.ancestors[cardinality(run.ancestors)],
        'user_id', run.user_id, 'agent_id', run.agent_id,
        'key_id', run.key_id, 'tags', run.tags, 'admitted', run.admitted, 'status', run.status, 'reason', run.reason,
        'root_run_id', run.root_run_id,
        'detail', run.detail, 'provisional', run.provisional, 'usage', run.usage, 'tokens', run.tokens,
        'held', perimeter_private.money_text(run.held), 'cost', perimeter_private.money_text(run.cost),
        'cost_so_far', perimeter_private.money_text(run.cost_so_far),
        'created_at', perimeter_private.time_text(run.created_at), 'ended_at', perimeter_private.time_text(run.ended_at)
    )
$$;

-- An index for these filters would slow every admission. So a call reads a bounded stretch of the key, which is in
-- order of age, and says where to go on. Each call is planned anew, which drops the filters that are not given.
CREATE OR REPLACE FUNCTION perimeter.find_runs(
    tenant_id text,
    user_id text DEFAULT null,
    agent_id text DEFAULT null,
    tags jsonb DEFAULT null,
    status text DEFAULT null,
    reason text DEFAULT null,
    before_run_id uuid DEFAULT null,
    max_runs integer DEFAULT 50,
    max_read integer DEFAULT 200000,
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null,
    budget text DEFAULT null,
    root_run_id uuid DEFAULT null,
    dearest boolean DEFAULT false
)
RETURNS TABLE (runs jsonb, next_before uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_custom_plan
AS $$
#variable_conflict use_variable
DECLARE
    v_tags jsonb := perimeter_private.checked_tags(tags);
    v_statuses text[] := enum_range(null::perimeter_private.run_status)::text[];
    v_status perimeter_private.run_status := CASE
        WHEN status = ANY (v_statuses) THEN status::perimeter_private.run_status
    END;
    -- A run's id has its time to the millisecond.
    v_low uuid := perimeter_private.last_run_id(
        least(greatest(since, 'epoch'), '9999-01-01Z') - interval '2 ms'
    );
    v_high uuid := least(
        before_run_id, perimeter_private.last_run_id(greatest(least(until, '9999-01-01Z'), 'epoch') + interval '1 ms')
    );
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.checked_id_or_null('user_id', user_id);
    PERFORM perimeter_private.checked_id_or_null('agent_id', agent_id);
    PERFORM perimeter_private.check_choice('status', coalesce(status, 'open'), v_statuses || '{open,refused,shadow}');
    PERFORM perimeter_private.check_range('max_runs', max_runs, 1, 1000);
    PERFORM perimeter_private.check_range('max_read', max_read, 1, 1000000);
    -- With no filter the page is full at once. Open runs and families have indexes of their own, and are few.
    IF (num_nonnulls(user_id, agent_id, v_tags, status, reason, budget) > 0 OR dearest)
        AND (status IN ('open', 'queued', 'running')) IS NOT TRUE AND root_run_id IS NULL
    THEN
        SELECT r.run_id INTO next_before FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.run_id < v_high AND r.run_id > v_low
        ORDER BY r.run_id DESC OFFSET max_read - 1 LIMIT 1;
    END IF;

    SELECT coalesce(jsonb_agg(
        perimeter_private.run_json(f.*) ORDER BY CASE WHEN dearest THEN f.cost END DESC NULLS LAST, f.run_id DESC
    ), '[]') INTO runs
    FROM (
        SELECT r.* FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.run_id < v_high AND (next_before IS NULL OR r.run_id >= next_before)
            AND r.run_id > v_low AND (since IS NULL OR r.created_at >= since)
            AND (until IS NULL OR r.created_at < until)
            AND (root_run_id IS NULL OR r.root_run_id = root_run_id)
            AND (budget IS NULL OR r.detail ->> 'budget' = budget)
            AND (user_id IS NULL OR r.user_id = user_id)
            AND (agent_id IS NULL OR r.agent_id = agent_id)
            AND (v_tags IS NULL OR r.tags @> v_tags)
            AND (reason IS NULL OR coalesce(r.reason, r.detail ->> 'would_refuse') = reason)
            AND CASE
                WHEN status IS NULL THEN true
                WHEN status = 'open' THEN r.lease_until IS NOT NULL
                WHEN status IN ('queued', 'running') THEN r.lease_until IS NOT NULL AND r.status = v_status
                WHEN status = 'refused' THEN r.detail IS NOT NULL AND NOT r.admitted
                WHEN status = 'shadow' THEN r.detail IS NOT NULL AND r.detail ? 'would_refuse'
                -- A refused launch is stored as failed, and did not fail.
                ELSE r.status = v_status AND (r.admitted OR status <> 'failed')
            END
        ORDER BY CASE WHEN dearest THEN r.cost END DESC NULLS LAST, r.run_id DESC LIMIT max_runs + 1
    ) AS f;

    IF jsonb_array_length(runs) > max_runs THEN
        runs := runs - max_runs;
        next_before := CASE WHEN dearest THEN next_before ELSE (runs -> -1 ->> 'run_id')::uuid END;
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.find_runs IS
'One row: a JSON array of the runs that pass every filter given, newest first. `status` is an admitted run''s, or
`open`, `refused`, or `shadow` for those that only shadow mode admitted. A call reads at most `max_read` runs, so a
page can be short or empty: call again with `next_before` as `before_run_id` until that is NULL. `budget`
is the one that refused a launch, and `root_run_id` keeps that run''s descendants. With `dearest` a page has the
costliest runs of the stretch that it read.';
GRANT EXECUTE ON FUNCTION perimeter.find_runs TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.run_family(tenant_id text, run_id uuid, max_runs integer DEFAULT 500)
RETURNS TABLE (run jsonb, runs jsonb, size bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- The planner cannot know a family's size, and would pair each of its runs with every other.
SET jit = off SET enable_nestloop = off
AS $$
#variable_conflict use_variable
DECLARE
    v_root uuid;
BEGIN
    PERFORM perimeter_private.read_tenant(tenant_id);
    PERFORM perimeter_private.check_range('max_runs', max_runs, 1, 1000);
    v_root := coalesce((perimeter_private.read_run(tenant_id, run_id)).root_run_id, run_id);

    RETURN QUERY
    WITH RECURSIVE members AS MATERIALIZED (
        SELECT r.run_id, r.ancestors[cardinality(r.ancestors)] AS parent_run_id, r.seq, r.cost, r.tokens
        FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND (r.run_id = v_root OR r.root_run_id = v_root)
    ),
    tree AS (
        -- A run whose parent was pruned is a root too.
        SELECT m.*, ARRAY[m.seq] AS path FROM members AS m
        WHERE NOT EXISTS (SELECT FROM members AS p WHERE p.run_id = m.parent_run_id)
        UNION ALL
        SELECT m.*, t.path || m.seq FROM tree AS t INNER JOIN members AS m ON m.parent_run_id = t.run_id
    ),
    totals AS (
        SELECT a.seq, coalesce(sum(a.cost), 0) AS cost, coalesce(sum(a.tokens), 0) AS tokens
        FROM (SELECT unnest(t.path) AS seq, t.cost, t.tokens FROM tree AS t) AS a GROUP BY a.seq
    ),
    placed AS (
        SELECT t.run_id, t.seq, t.path, row_number() OVER (ORDER BY t.path) AS place FROM tree AS t
    ),
    shown AS (
        SELECT p.run_id, p.place, jsonb_build_object(
            'depth', cardinality(p.path) - 1, 'total_cost', perimeter_private.money_text(s.cost),
            'total_tokens', s.tokens
        ) || (
            SELECT perimeter_private.run_json(r.*) FROM perimeter_private.runs AS r
            WHERE r.tenant_id = tenant_id AND r.run_id = p.run_id
        ) AS facts
        FROM placed AS p INNER JOIN totals AS s ON s.seq = p.seq WHERE p.place <= max_runs OR p.run_id = run_id
    )
    SELECT
        (SELECT s.facts FROM shown AS s WHERE s.run_id = run_id),
        (SELECT jsonb_agg(s.facts ORDER BY s.place) FROM shown AS s WHERE s.place <= max_runs),
        (SELECT count(*) FROM members);
END;
$$;

COMMENT ON FUNCTION perimeter.run_family IS
'One row: a run as JSON, the first `max_runs` of the tree that it belongs to, each before its children, and the size
of that tree. Each run has its `depth`, and a `total_cost` and `total_tokens` that count all its descendants.';
GRANT EXECUTE ON FUNCTION perimeter.run_family TO perimeter_auditor;

-- >>> sql/80_reports/spend.sql
-- A period's spend. It comes from the stored sums, so history adds nothing to the work.

CREATE OR REPLACE FUNCTION perimeter.spend_over_time(
    tenant_id text, hours integer DEFAULT 24, since timestamptz DEFAULT null, until timestamptz DEFAULT null
)
RETURNS TABLE (
    starts_at timestamptz, ends_at timestamptz, spent numeric, runs bigint, refused bigint, blocked bigint,
    tokens numeric
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_step interval;
    v_last timestamptz := least(until - interval '1 microsecond', perimeter_private.clock());
BEGIN
    SELECT p.since, p.until, p.step INTO since, until, v_step
    FROM perimeter_private.report_range(tenant_id, hours, since, until) AS p;
    RETURN QUERY
    WITH pieces (at, cost, tokens, runs, refused, blocked) AS (
        SELECT p.at, p.cost, p.tokens, p.runs, 0::bigint, 0::bigint
        FROM perimeter_private.spend_pieces(tenant_id, 'tenant', since, until) AS p
        UNION ALL
        SELECT date_bin(v_step, r.created_at, 'epoch'), 0, 0, 0, count(*), 0 FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND r.created_at >= since AND r.created_at < until
            AND r.detail IS NOT NULL AND NOT r.admitted
        GROUP BY 1
        UNION ALL
        SELECT t.hour, 0, 0, 0, 0, t.blocked FROM perimeter_private.tallies_since(tenant_id, since) AS t
        WHERE t.hour < until
        UNION ALL
        -- A step in which nothing happened is there too.
        SELECT s.at, 0, 0, 0, 0, 0 FROM generate_series(date_bin(v_step, since, 'epoch'), v_last, v_step) AS s (at)
    )
    SELECT
        greatest(b.at, since), least(b.at + v_step, until), sum(p.cost), sum(p.runs)::bigint,
        sum(p.refused)::bigint, sum(p.blocked)::bigint, sum(p.tokens)
    FROM pieces AS p, date_bin(v_step, p.at, 'epoch') AS b (at)
    WHERE b.at <= v_last GROUP BY b.at ORDER BY b.at;
END;
$$;

COMMENT ON FUNCTION perimeter.spend_over_time IS
'Spend and refusals in steps of an hour (up to 48 hours), six hours (up to 288) or a UTC day. It covers exactly the
time from `since` until `until` or now, at most 1100 days; with no `since`, whole steps from the one that holds the
moment `hours` ago, at most 2160. `runs` counts the runs charged, `refused` the refusals of the SQL gates, and
`blocked` those of the Redis gate, which are tallied by the hour.';
GRANT EXECUTE ON FUNCTION perimeter.spend_over_time TO perimeter_auditor;

CREATE OR REPLACE FUNCTION perimeter.top_spenders(
    tenant_id text, hours integer DEFAULT 24, max_subjects integer DEFAULT 10
)
RETURNS TABLE (scope text, subject text, spent numeric, runs bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_since timestamptz := (perimeter_private.report_range(tenant_id, hours, null, null)).since;
BEGIN
    PERFORM perimeter_private.check_range('max_subjects', max_subjects, 1, 1000);
    RETURN QUERY
    SELECT s.scope, b.subject, b.cost, b.runs
    FROM unnest('{user,agent}'::text[]) AS s (scope),
        perimeter.spend_by(tenant_id, s.scope, v_since, max_subjects => max_subjects) AS b
    ORDER BY 1 DESC, 3 DESC, 2;
END;
$$;

COMMENT ON FUNCTION perimeter.top_spenders IS
'The users, then the agents, that spent most in the time that `spend_over_time` covers. `scope` says which a row
is; launches with no agent have a NULL `subject`.';
GRANT EXECUTE ON FUNCTION perimeter.top_spenders TO perimeter_auditor;

-- The scopes of the tags that a tenant has spent under. It steps through the sums' key, a scope at a time.
CREATE OR REPLACE FUNCTION perimeter_private.tag_scopes(of_tenant text)
RETURNS text[] LANGUAGE sql STABLE AS $$
    WITH RECURSIVE summed (scope) AS (
        SELECT ''
        UNION ALL
        SELECT (
            SELECT s.scope FROM perimeter_private.spend_sums AS s
            WHERE s.tenant_id = of_tenant AND s.scope > p.scope ORDER BY s.scope LIMIT 1
        )
        FROM summed AS p WHERE p.scope IS NOT NULL
    ),
    unsummed AS (
        SELECT l.tags FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = of_tenant ORDER BY l.effective_at DESC LIMIT 2000
    )
    SELECT ARRAY(
        SELECT s.scope FROM summed AS s WHERE starts_with(s.scope, 'tag:')
        UNION
        SELECT 'tag:' || jsonb_object_keys(u.tags) FROM unsummed AS u
        ORDER BY 1 LIMIT 200
    )
$$;

CREATE OR REPLACE FUNCTION perimeter.spend_ranking(
    tenant_id text,
    scope text DEFAULT 'user',
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null,
    subject text DEFAULT null,
    max_subjects integer DEFAULT 10
)
RETURNS TABLE (spent numeric, spenders jsonb, scopes text[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
BEGIN
    SELECT p.since, p.until INTO since, until FROM perimeter_private.report_range(tenant_id, 24, since, until) AS p;
    PERFORM perimeter_private.check_scope(scope, subject);
    PERFORM perimeter_private.check_range('max_subjects', max_subjects, 1, 1000);
    SELECT coalesce(sum(b.cost), 0) INTO spent FROM perimeter.spend_by(tenant_id, 'tenant', since, until) AS b;
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'subject', r.subject, 'spent', perimeter_private.money_text(r.cost), 'tokens', r.tokens, 'runs', r.runs
    ) ORDER BY r.cost DESC, r.subject COLLATE "C"), '[]') INTO spenders
    FROM (
        (
            SELECT l.subject, l.cost, l.tokens, l.runs
            FROM perimeter.statement(tenant_id, null, scope, since, until) AS l
            WHERE subject IS NULL ORDER BY l.cost DESC, l.subject COLLATE "C" LIMIT max_subjects
        )
        UNION ALL
        SELECT p.subject, sum(p.cost), sum(p.tokens), sum(p.runs)::bigint
        FROM perimeter_private.spend_pieces(tenant_id, scope, since, until, subject) AS p
        WHERE subject IS NOT NULL GROUP BY p.subject
    ) AS r;
    scopes := perimeter_private.tag_scopes(tenant_id);
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.spend_ranking IS
'One row for the time that `spend_over_time` covers: what the whole tenant `spent`, a JSON array of the `spenders`
who spent most in a scope, or of the one `subject`, and up to 200 `scopes` of tags that its spend can be grouped by.
As in `statement`, spend with no agent or without the tag has a null `subject`.';
GRANT EXECUTE ON FUNCTION perimeter.spend_ranking TO perimeter_auditor;

-- >>> sql/80_reports/statement.sql
CREATE OR REPLACE FUNCTION perimeter.statement(
    tenant_id text DEFAULT null,
    month date DEFAULT null,
    scope text DEFAULT 'tenant',
    since timestamptz DEFAULT null,
    until timestamptz DEFAULT null
)
RETURNS SETOF perimeter.statement_line
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off SET work_mem = '64MB'
AS $$
#variable_conflict use_variable
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(tenant_id IS NULL);
    v_month timestamp := date_trunc(
        'month', coalesce(month, coalesce(since, perimeter_private.clock()) AT TIME ZONE 'UTC')
    );
    v_since timestamptz := v_month AT TIME ZONE 'UTC';
    v_until timestamptz := (v_month + interval '1 month') AT TIME ZONE 'UTC';
BEGIN
    IF tenant_id IS NOT NULL THEN
        PERFORM perimeter_private.read_tenant(tenant_id);
    END IF;
    PERFORM perimeter_private.check_scope(scope, null);
    IF NOT isfinite(month) THEN
        PERFORM perimeter_private.bad_argument('month', 'must be a finite date');
    ELSIF month IS NOT NULL AND num_nonnulls(since, until) > 0 THEN
        PERFORM perimeter_private.bad_argument('month', 'cannot be given with since or until');
    ELSIF until < since THEN
        PERFORM perimeter_private.bad_argument('until', 'must not be before since');
    ELSIF num_nonnulls(since, until) > 0 AND (since, until) IS DISTINCT FROM (v_since, v_until) THEN
        v_month := null;
        v_since := coalesce(since, '-infinity');
        v_until := coalesce(until, 'infinity');
    END IF;

    RETURN QUERY
    SELECT v_month::date, t.tenant_id, scope, nullif(line.subject, ''), line.cost, line.tokens, line.runs
    FROM perimeter_private.states AS t, LATERAL (
        -- The subject '' gets whatever of the tenant's total no other subject has.
        SELECT part.subject, sum(part.cost) AS cost, sum(part.tokens) AS tokens, sum(part.runs)::bigint AS runs
        FROM (
            SELECT '' AS subject, p.cost, p.tokens, p.runs
            FROM perimeter_private.spend_pieces(t.tenant_id, 'tenant', v_since, v_until) AS p
            UNION ALL
            SELECT side.subject, side.sign * p.cost, side.sign * p.tokens, side.sign * p.runs
            FROM perimeter_private.spend_pieces(t.tenant_id, scope, v_since, v_until) AS p,
                LATERAL (VALUES (p.subject, 1), ('', -1)) AS side (subject, sign)
            WHERE scope <> 'tenant'
        ) AS part
        GROUP BY part.subject
    ) AS line
    WHERE (tenant_id IS NULL OR t.tenant_id = tenant_id) AND perimeter_private.reaches(v_reach, t.tenant_id)
        AND (line.cost, line.tokens, line.runs) <> (0, 0, 0)
    ORDER BY t.tenant_id, line.cost DESC, line.subject COLLATE "C";
END;
$$;

COMMENT ON FUNCTION perimeter.statement IS
'Cost, tokens and runs for each subject of a `scope`: `tenant`, `user`, `agent` or `tag:NAME`. It covers the UTC month
that holds the date `month` (by default this one), or else the time from `since` until `until`. With no `tenant_id` it
covers every tenant that the views would show. Spend with no agent or without the tag has a null `subject`, so a
tenant''s rows add up to its ledger. That stays true after `prune`, but pruned spend has only the tags that were kept.';
GRANT EXECUTE ON FUNCTION perimeter.statement TO perimeter_auditor;

-- >>> sql/85_shard/confine_role.sql
CREATE OR REPLACE FUNCTION perimeter.confine_role(role_name name)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    v_role regrole;
BEGIN
    PERFORM perimeter_private.check_operator();
    v_role := perimeter_private.marked_role(role_name);
    PERFORM perimeter_private.unbind(role_name);
    INSERT INTO perimeter_private.bindings (role_id, role_name, tenant_id, updated_at)
    VALUES (v_role, role_name, null, perimeter_private.clock());
END;
$$;

COMMENT ON FUNCTION perimeter.confine_role IS
'Binds a role to no tenant, in place of any earlier binding, so that it reaches nothing until it is bound or unbound.
A router does this on every shard but that of the role''s tenant.';
GRANT EXECUTE ON FUNCTION perimeter.confine_role TO perimeter_operator;

-- >>> sql/85_shard/only_tenant.sql
CREATE OR REPLACE FUNCTION perimeter.only_tenant()
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (perimeter_private.reach(true)).only_tenant;
END;
$$;

COMMENT ON FUNCTION perimeter.only_tenant IS
'The one tenant that the views show the caller, or NULL if they show all or none. A router then fetches no other.';
GRANT EXECUTE ON FUNCTION perimeter.only_tenant TO perimeter_service, perimeter_auditor;

-- >>> sql/90_upkeep/carried.sql
-- What a budget that is counted anew can know of the spend that prune has removed.

-- The carried spend that a budget counts from `since`. A row that lies across that time counts whole. So does what a
-- credit has paid, but only if all of it is later.
CREATE OR REPLACE FUNCTION perimeter_private.carried_counted(of_budget perimeter_private.budgets, since timestamptz)
RETURNS TABLE (subject text, first_at timestamptz, last_at timestamptz, spent numeric, from_credit numeric)
LANGUAGE sql STABLE AS $$
    SELECT e.* FROM (
        SELECT
            perimeter_private.subject_of((of_budget).scope, c) AS subject,
            coalesce(c.first_at, c.effective_at), coalesce(c.last_at, c.effective_at) AS last_at,
            perimeter_private.in_unit((of_budget).unit, c.amount, c.tokens, c.runs), 0::numeric
        FROM perimeter_private.carried_spend AS c
        WHERE c.tenant_id = (of_budget).tenant_id AND c.effective_at >= since - interval '24 hours'
        UNION ALL
        SELECT c.subject, t.at, t.at, 0, c.carried
        FROM perimeter_private.credits AS c, coalesce(c.carried_since, '-infinity') AS t (at)
        WHERE c.tenant_id = (of_budget).tenant_id AND c.carried > 0
            AND c.budget = (of_budget).name AND c.scope = (of_budget).scope AND c.unit = (of_budget).unit
    ) AS e
    WHERE e.last_at >= since AND e.subject IS NOT NULL AND (of_budget).subject IN ('', e.subject)
        AND (of_budget).period <> 'open'
$$;

-- Carried spend lacks the tags that were not kept, and the time of what revision 0002 filed as merely old. Other
-- records may still show that a subject had at least this much pruned spend that the budget counts.
CREATE OR REPLACE FUNCTION perimeter_private.pruned_at_least(of_budget perimeter_private.budgets, moment timestamptz)
RETURNS TABLE (subject text, first_at timestamptz, last_at timestamptz, spent numeric)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_since timestamptz := perimeter_private.counts_since(of_budget, moment);
BEGIN
    -- The counters of budgets, its own earlier terms among them, that hold nothing which this one excludes.
    RETURN QUERY
    SELECT s.subject, greatest(s.first_at, v_since), greatest(s.last_at, v_since), s.carried
    FROM perimeter_private.budgets AS b
    INNER JOIN perimeter_private.budget_spend AS s ON b.tenant_id = s.tenant_id AND b.counter_id = s.counter_id
    WHERE b.tenant_id = of_budget.tenant_id AND b.scope = of_budget.scope AND b.unit = of_budget.unit
        AND (of_budget.subject = '' OR (b.subject IN ('', of_budget.subject) AND s.subject = of_budget.subject))
        AND s.period_start = perimeter_private.period_start(b, moment) AND s.carried > 0 AND of_budget.period <> 'open'
        AND greatest(s.first_at, perimeter_private.counts_since(b, moment)) >= v_since
        AND (of_budget.forget_after IS NULL OR b.forget_after <= of_budget.forget_after
            OR (b.name = of_budget.name AND b.forget_after IS NOT NULL));

    -- The sums of reports, less what the ledger still has.
    RETURN QUERY
    SELECT p.subject, greatest(min(p.at), v_since), greatest(max(p.at), v_since), sum(p.spent)
    FROM (
        SELECT n.subject, n.at, perimeter_private.in_unit(of_budget.unit, n.cost, n.tokens, n.runs) AS spent
        FROM perimeter_private.spend_pieces(
            of_budget.tenant_id, of_budget.scope, v_since, 'infinity', nullif(of_budget.subject, '')
        ) AS n
        UNION ALL
        SELECT e.subject, e.effective_at, -e.spent
        FROM perimeter_private.entries_counted(of_budget, moment, 0, 9223372036854775807, null) AS e
    ) AS p
    WHERE of_budget.period = 'total' AND of_budget.starts_at IS NOT NULL AND of_budget.forget_after IS NULL
        AND EXISTS (
            SELECT FROM perimeter_private.carried_spend AS c
            WHERE c.tenant_id = of_budget.tenant_id AND c.effective_at = '-infinity'
        )
    GROUP BY p.subject HAVING sum(p.spent) > 0;
END;
$$;

-- >>> sql/90_upkeep/carry_forward.sql
-- No period but `total` is longer than 35 days.
CREATE OR REPLACE FUNCTION perimeter_private.carried_horizon(moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN moment - interval '840 hours';

-- The tags whose spend prune keeps: those that the limits name, and those that have a budget. One that forgets is
-- for subjects that come and go, and a million sessions would leave a million rows.
CREATE OR REPLACE FUNCTION perimeter_private.kept_tags(state perimeter_private.states)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
BEGIN
    RETURN v_limits.kept_tags || ARRAY(
        SELECT substr(s.scope, 5) FROM unnest(state.budget_scopes) AS s (scope)
        WHERE starts_with(s.scope, 'tag:') AND EXISTS (
            SELECT FROM perimeter_private.budgets AS b
            WHERE b.tenant_id = state.tenant_id AND b.scope = s.scope AND b.forget_after IS NULL
        )
    );
END;
$$;

-- Spend is filed by the quarter of an hour, on which every calendar period from the hour up starts in every time
-- zone, and by the UTC day once it is old. Either is cut where one of the spend's budgets begins to count.
CREATE OR REPLACE FUNCTION perimeter_private.carried_time(
    state perimeter_private.states, who perimeter_private.portion, spent_at timestamptz, moment timestamptz
)
RETURNS TABLE (filed_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT greatest(max(c.since), date_bin(
        CASE WHEN spent_at < perimeter_private.carried_horizon(moment) THEN interval '24 hours' ELSE '15 min' END,
        spent_at, timestamptz '1970-01-01 00:00Z'
    ))
    FROM perimeter_private.subjects(who, (state).budget_scopes) AS s,
        perimeter_private.budgets_of((state).tenant_id, s.scope, s.subject) AS b,
        perimeter_private.counts_since(b, moment) AS c (since)
    WHERE (b.starts_at IS NOT NULL OR b.period = 'minute') AND c.since <= spent_at
$$;

-- Files entries that are about to go for the budgets that are set later, and a step of the rows that have grown old.
CREATE OR REPLACE FUNCTION perimeter_private.carry_spend(
    state perimeter_private.states, entries perimeter_private.ledger[], kept text[], step integer, moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_horizon timestamptz := perimeter_private.carried_horizon(moment);
    v_aged perimeter_private.carried_spend[];
BEGIN
    WITH aged AS (
        DELETE FROM perimeter_private.carried_spend AS c WHERE c.ctid = ANY (ARRAY(
            SELECT o.ctid FROM perimeter_private.carried_spend AS o
            WHERE o.tenant_id = state.tenant_id AND NOT o.by_day AND o.effective_at < v_horizon - interval '15 min'
            LIMIT step
        ))
        RETURNING c
    )
    SELECT array_agg(a.c) INTO v_aged FROM aged AS a;

    WITH spend (who, first_at, last_at) AS MATERIALIZED (
        SELECT perimeter_private.portion(c.user_id, c.agent_id, c.tags, c.amount, c.tokens, c.runs),
            coalesce(c.first_at, c.effective_at), coalesce(c.last_at, c.effective_at)
        FROM unnest(v_aged) AS c
        UNION ALL
        SELECT
            perimeter_private.portion(
                e.user_id, coalesce(e.agent_id, ''),
                (SELECT jsonb_object_agg(t.key, t.value) FROM jsonb_each(e.tags) AS t WHERE t.key = ANY (kept)),
                e.amount, e.tokens, (e.kind = 'charge')::integer
            ),
            least(e.effective_at, (
                SELECT r.created_at FROM perimeter_private.runs AS r
                WHERE r.tenant_id = state.tenant_id AND r.run_id = e.run_id AND e.kind = 'charge'
            )),
            e.effective_at
        FROM unnest(entries) AS e
    )
    INSERT INTO perimeter_private.carried_spend AS c (
        tenant_id, effective_at, user_id, agent_id, tags, tags_digest,
        amount, tokens, runs, first_at, last_at, by_day, updated_at
    )
    SELECT
        state.tenant_id, t.filed_at,
        (s.who).user_id, (s.who).agent_id, (s.who).tags, coalesce(sha256(convert_to((s.who).tags::text, 'UTF8')), ''),
        sum((s.who).cost), sum((s.who).tokens), sum((s.who).runs),
        min(s.first_at), max(s.last_at), bool_or(s.last_at < v_horizon), moment
    FROM spend AS s, perimeter_private.carried_time(state, s.who, s.last_at, moment) AS t GROUP BY 2, 3, 4, 5
    ON CONFLICT ON CONSTRAINT carried_spend_pkey DO UPDATE SET
        amount = c.amount + excluded.amount, tokens = c.tokens + excluded.tokens, runs = c.runs + excluded.runs,
        first_at = least(coalesce(c.first_at, c.effective_at), excluded.first_at),
        last_at = greatest(c.last_at, excluded.last_at), by_day = c.by_day OR excluded.by_day;
END;
$$;

-- Keeps what budgets and reports still need of entries that are about to go.
CREATE OR REPLACE FUNCTION perimeter_private.carry_forward(
    state perimeter_private.states, entries perimeter_private.ledger[], step integer, moment timestamptz
)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_kept text[] := perimeter_private.kept_tags(state);
    v_row record;
BEGIN
    PERFORM perimeter_private.carry_spend(state, entries, v_kept, step, moment);

    -- For reconcile, which proves counters from the ledger.
    FOR v_row IN
        SELECT c.place,
            sum(perimeter_private.in_unit(b.unit, e.amount, e.tokens, (e.kind = 'charge')::integer)) AS amount
        FROM unnest(entries) AS e, perimeter_private.subjects(e, state.budget_scopes) AS s,
            perimeter_private.budgets_of(state.tenant_id, s.scope, s.subject) AS b,
            LATERAL (
                SELECT n.ctid AS place, n.first_at FROM perimeter_private.budget_spend AS n
                WHERE n.tenant_id = state.tenant_id AND n.counter_id = b.counter_id AND n.subject = s.subject
                    AND n.period_start = perimeter_private.period_start(b, e.effective_at)
                LIMIT 1
            ) AS c
        WHERE perimeter_private.counts_spend(b, e.effective_at)
            AND (b.forget_after IS NULL OR c.first_at <= e.effective_at)
        GROUP BY c.place
    LOOP
        UPDATE perimeter_private.budget_spend AS n SET carried = n.carried + v_row.amount WHERE n.ctid = v_row.place;
    END LOOP;

    -- For reports. The sums of the other tags go with their runs.
    PERFORM perimeter_private.add_to_sums(
        state.tenant_id, ARRAY(SELECT e FROM unnest(entries) AS e WHERE e.effective_at > state.summed_through)
    );
    FOR v_row IN
        SELECT * FROM perimeter_private.sums_of(entries) AS n
        WHERE starts_with(n.scope, 'tag:') AND substr(n.scope, 5) <> ALL (v_kept)
    LOOP
        UPDATE perimeter_private.spend_sums AS s
        SET cost = s.cost - v_row.cost, tokens = s.tokens - v_row.tokens, runs = s.runs - v_row.runs
        WHERE (s.tenant_id, s.scope, s.starts_at, s.subject)
            = (state.tenant_id, v_row.scope, v_row.starts_at, v_row.subject);
        DELETE FROM perimeter_private.spend_sums AS s
        WHERE (s.tenant_id, s.scope, s.starts_at, s.subject)
            = (state.tenant_id, v_row.scope, v_row.starts_at, v_row.subject)
            AND (s.cost, s.tokens, s.runs) = (0, 0, 0);
    END LOOP;
END;
$$;

-- >>> sql/90_upkeep/forget_user.sql
-- A user's id is replaced, not removed, so that every total but the user's own stays as it was.

CREATE OR REPLACE FUNCTION perimeter_private.is_forgotten(user_id text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN starts_with(user_id, 'forgotten:');

CREATE OR REPLACE FUNCTION perimeter_private.names_user(run perimeter_private.runs, user_id text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (run).user_id = user_id OR (run).detail ->> 'claimed_user_id' = user_id;

-- Returns how many of the runs were the user's own. Their free text goes too, as it may repeat the id.
CREATE OR REPLACE FUNCTION perimeter_private.rename_in_runs(of_tenant text, run_ids uuid[], was text, now text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_runs integer;
BEGIN
    PERFORM perimeter_private.allow_rewriting(of_tenant, true);
    UPDATE perimeter_private.runs AS r SET detail = r.detail - 'claimed_user_id'
    WHERE r.tenant_id = of_tenant AND r.run_id = ANY (run_ids) AND r.detail ->> 'claimed_user_id' = was;
    UPDATE perimeter_private.ledger AS l SET user_id = now, reason = null
    WHERE l.tenant_id = of_tenant AND l.run_id = ANY (run_ids) AND l.user_id = was;
    UPDATE perimeter_private.runs AS r SET
        user_id = now, error = null, adjustment = null, idempotency_key = null, fingerprint = null,
        detail = CASE WHEN r.detail ->> 'subject' = was THEN r.detail - '{subject,message}'::text[] ELSE r.detail END
    WHERE r.tenant_id = of_tenant AND r.run_id = ANY (run_ids) AND r.user_id = was;
    GET DIAGNOSTICS v_runs = ROW_COUNT;
    PERFORM perimeter_private.allow_rewriting(of_tenant, false);
    RETURN v_runs;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.rename_in_counters(of_tenant text, was text, now text, moment timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE perimeter_private.carried_spend AS c SET user_id = now WHERE c.tenant_id = of_tenant AND c.user_id = was;
    UPDATE perimeter_private.spend_sums AS s SET subject = now
    WHERE s.tenant_id = of_tenant AND s.scope = 'user' AND s.subject = was;
    UPDATE perimeter_private.budget_spend AS s SET subject = now
    WHERE s.tenant_id = of_tenant AND s.subject = was AND s.counter_id IN (
        SELECT b.counter_id FROM perimeter_private.budgets_of(of_tenant, 'user', was) AS b
        UNION ALL
        SELECT d.counter_id FROM perimeter_private.dropped_counters AS d WHERE d.tenant_id = of_tenant
    );
    UPDATE perimeter_private.credits AS c
    SET subject = now, reason = null, idempotency_key = null, usable = false,
        revoked_at = coalesce(c.revoked_at, moment)
    WHERE c.tenant_id = of_tenant AND c.scope = 'user' AND c.subject = was;
    UPDATE perimeter_private.credit_uses AS u SET subject = now
    WHERE u.tenant_id = of_tenant AND u.scope = 'user' AND u.subject = was;
    UPDATE perimeter_private.keys AS k SET user_id = now, label = null, revoked_at = coalesce(k.revoked_at, moment)
    WHERE k.tenant_id = of_tenant AND k.user_id = was;
    DELETE FROM perimeter_private.buckets AS b WHERE b.tenant_id = of_tenant AND b.user_id = was;
    DELETE FROM perimeter_private.consents AS c WHERE c.tenant_id = of_tenant AND c.user_id = was;
    DELETE FROM perimeter_private.suspensions AS s
    WHERE s.tenant_id = of_tenant AND s.scope = 'user' AND s.subject = was;
    UPDATE perimeter_private.states AS s SET swept_through = null WHERE s.tenant_id = of_tenant;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.forget_user(tenant_id text, user_id text)
RETURNS integer LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.read_state(tenant_id);
    v_read_seq bigint := v_state.seq;
    v_user text := perimeter_private.checked_id('user_id', user_id);
    v_stand_in text := 'forgotten:' || gen_random_uuid()::text;
    v_run_ids uuid[];
    v_now timestamptz;
    v_runs integer;
BEGIN
    -- No index finds a user's runs, so they are looked for before the tenant is locked.
    v_run_ids := ARRAY(
        SELECT r.run_id FROM perimeter_private.runs AS r
        WHERE r.tenant_id = tenant_id AND perimeter_private.names_user(r, v_user)
    );
    v_state := perimeter_private.lock_tenant(tenant_id);
    v_now := perimeter_private.clock();
    PERFORM perimeter_private.caught_up(v_state, v_now);
    PERFORM FROM perimeter_private.runs AS r
    WHERE r.tenant_id = tenant_id AND r.lease_until IS NOT NULL AND r.user_id = v_user LIMIT 1;
    IF FOUND THEN
        PERFORM perimeter_private.bad_argument('user_id', 'has open runs: suspend the user, and wait for them to end');
    END IF;

    PERFORM perimeter.drop_budget(tenant_id, b.name)
    FROM perimeter_private.budgets_of(tenant_id, 'user', v_user) AS b WHERE b.subject = v_user;
    v_runs := perimeter_private.rename_in_runs(
        tenant_id, v_run_ids || perimeter_private.runs_sealed_after(tenant_id, v_read_seq), v_user, v_stand_in
    );
    PERFORM perimeter_private.rename_in_counters(tenant_id, v_user, v_stand_in, v_now);
    PERFORM perimeter_private.seal(
        perimeter_private.locked_state(tenant_id), v_now, 'user.forgotten',
        jsonb_build_object('user_id', v_stand_in, 'runs', v_runs)
    );
    RETURN v_runs;
END;
$$;

COMMENT ON FUNCTION perimeter.forget_user IS
'Erases a user''s id everywhere but in the chain, which keeps it until it is pruned, and returns how many runs the
user had. Runs and spend pass to an id `forgotten:…`, so no other total changes. The user''s consent, bucket, own
budgets and suspension go, and their keys and credits are revoked. An agent id or a tag with the same text stays. The
user must have no open run.';
GRANT EXECUTE ON FUNCTION perimeter.forget_user TO perimeter_operator;

-- >>> sql/90_upkeep/maintain.sql
CREATE OR REPLACE FUNCTION perimeter.maintain()
RETURNS TABLE (expired_runs integer, dropped_buckets integer)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    v_reach perimeter_private.reach := perimeter_private.reach(false);
    v_now timestamptz := perimeter_private.clock();
    v_tenants text[];
    v_tenant text;
    v_state perimeter_private.states;
    v_work integer := 0;
BEGIN
    -- Every tenant visited stays locked until the commit, so the work is bounded. It is shared out evenly, so that
    -- one tenant's backlog keeps no other waiting.
    expired_runs := 0;
    v_tenants := ARRAY(
        SELECT s.tenant_id FROM perimeter_private.states AS s
        WHERE s.next_expiry <= v_now AND perimeter_private.reaches(v_reach, s.tenant_id)
        ORDER BY s.next_expiry LIMIT 100
    );
    FOR v_i IN REVERSE cardinality(v_tenants)..1 LOOP
        CONTINUE WHEN NOT perimeter_private.try_lock_tenant(v_tenants[v_i]);
        expired_runs := expired_runs + perimeter_private.catch_up(
            perimeter_private.locked_state(v_tenants[v_i]), perimeter_private.clock(), (1000 - expired_runs) / v_i
        );
    END LOOP;

    dropped_buckets := 0;
    FOREACH v_tenant IN ARRAY ARRAY(
        SELECT s.tenant_id FROM perimeter_private.states AS s
        WHERE s.next_sweep <= v_now AND perimeter_private.reaches(v_reach, s.tenant_id)
        ORDER BY s.next_sweep LIMIT 100
    ) LOOP
        CONTINUE WHEN NOT perimeter_private.try_lock_tenant(v_tenant);
        v_now := perimeter_private.clock();
        dropped_buckets := dropped_buckets + perimeter_private.sweep(perimeter_private.locked_state(v_tenant), v_now);
        -- A tenant that is due again at once has taken a whole step.
        v_state := perimeter_private.locked_state(v_tenant);
        v_work := v_work + coalesce(v_state.next_sweep <= v_now, false)::integer;
        EXIT WHEN v_work >= 3 OR dropped_buckets >= 10000;
    END LOOP;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.maintain IS
'Expires up to 1000 overdue runs, shared among up to 100 tenants in reach, skipping any that is locked. It also drops
idle buckets and the counters of past periods and forgotten subjects, which `dropped_buckets` counts together. Without
it a tenant''s overdue runs expire at its next call, and are booked in that call''s period. Call it every few seconds,
or not at all.';
GRANT EXECUTE ON FUNCTION perimeter.maintain TO perimeter_service;

-- >>> sql/90_upkeep/prune.sql
-- Removes up to `step` runs whose last booking was before `cutoff`, with their entries and uses of credit.
CREATE OR REPLACE FUNCTION perimeter_private.prune_runs(
    state perimeter_private.states, cutoff timestamptz, step integer, moment timestamptz
)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
    v_used record;
BEGIN
    v_ids := ARRAY(
        SELECT r.run_id FROM perimeter_private.runs AS r
        WHERE r.tenant_id = state.tenant_id AND r.run_id <= perimeter_private.last_run_id(cutoff)
            AND coalesce(r.booked_at, r.ended_at) < cutoff
        ORDER BY r.run_id LIMIT step
    );
    PERFORM perimeter_private.carry_forward(state, ARRAY(
        SELECT l FROM perimeter_private.ledger AS l WHERE l.tenant_id = state.tenant_id AND l.run_id = ANY (v_ids)
    ), step, moment);
    FOR v_used IN
        WITH gone AS (
            DELETE FROM perimeter_private.credit_uses AS u
            WHERE u.tenant_id = state.tenant_id AND u.run_id = ANY (v_ids)
            RETURNING u.credit_id, u.amount, u.effective_at
        )
        SELECT g.credit_id, sum(g.amount) AS amount, min(g.effective_at) AS since FROM gone AS g GROUP BY g.credit_id
    LOOP
        UPDATE perimeter_private.credits AS c SET
            carried = c.carried + v_used.amount,
            carried_since = CASE WHEN c.carried = 0 OR c.carried_since > v_used.since THEN v_used.since
                ELSE c.carried_since END
        WHERE c.tenant_id = state.tenant_id AND c.credit_id = v_used.credit_id;
    END LOOP;

    PERFORM perimeter_private.allow_rewriting(state.tenant_id, true);
    DELETE FROM perimeter_private.ledger AS l WHERE l.tenant_id = state.tenant_id AND l.run_id = ANY (v_ids);
    DELETE FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id AND r.run_id = ANY (v_ids);
    PERFORM perimeter_private.allow_rewriting(state.tenant_id, false);
    RETURN cardinality(v_ids);
END;
$$;

-- Removes a step of the rows that no decision or report reads any more. Returns whether that was all.
CREATE OR REPLACE FUNCTION perimeter_private.prune_counters(
    state perimeter_private.states, cutoff timestamptz, step integer, moment timestamptz
)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_tallies integer;
BEGIN
    PERFORM perimeter_private.sweep_counters(state, moment);
    DELETE FROM perimeter_private.threat_tallies AS t WHERE t.ctid = ANY (ARRAY(
        SELECT o.ctid FROM perimeter_private.threat_tallies AS o
        WHERE o.tenant_id = state.tenant_id AND o.hour < perimeter_private.tally_hour(cutoff) LIMIT step
    ));
    GET DIAGNOSTICS v_tallies = ROW_COUNT;
    DELETE FROM perimeter_private.threat_acts AS a WHERE a.tenant_id = state.tenant_id AND a.expires_at < cutoff;
    DELETE FROM perimeter_private.suspensions AS s
    WHERE s.tenant_id = state.tenant_id AND s.ends_at < cutoff AND (s.seq > (
        SELECT min(r.seq) FROM perimeter_private.runs AS r
        WHERE r.tenant_id = state.tenant_id AND r.lease_until IS NOT NULL
    )) IS NOT TRUE;
    RETURN v_tallies < step AND (perimeter_private.counters_due(state.tenant_id) <= moment) IS NOT TRUE;
END;
$$;

-- How many events at the start of a chain may go: up to `step`, all older than `cutoff`, none owed to a webhook.
CREATE OR REPLACE FUNCTION perimeter_private.prunable_events(tenant_id text, cutoff timestamptz, step integer)
RETURNS integer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    v_anchor bigint := (perimeter_private.anchor(tenant_id)).seq;
    v_last bigint := least(v_anchor + step, (perimeter_private.first_owed(tenant_id, v_anchor + step)).seq - 1);
BEGIN
    SELECT coalesce(min(a.seq) FILTER (WHERE a.at >= cutoff) - 1, max(a.seq)) INTO v_last
    FROM perimeter_private.audit AS a WHERE a.tenant_id = tenant_id AND a.seq > v_anchor AND a.seq <= v_last;

    -- To remove only anchors, and seal another for it, would never end.
    PERFORM FROM perimeter_private.audit AS a
    WHERE a.tenant_id = tenant_id AND a.seq > v_anchor AND a.seq <= v_last
    HAVING bool_or(a.type <> 'audit.pruned') OR count(*) = step;
    RETURN CASE WHEN FOUND THEN v_last - v_anchor ELSE 0 END;
END;
$$;

-- A webhook that keeps the event `seq` from being pruned, if that is old enough to go.
CREATE OR REPLACE FUNCTION perimeter_private.webhook_owed(tenant_id text, seq bigint, cutoff timestamptz)
RETURNS text LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    RETURN (
        SELECT owed.webhook FROM perimeter_private.first_owed(tenant_id, seq) AS owed
        INNER JOIN perimeter_private.audit AS a ON owed.seq = a.seq
        WHERE a.tenant_id = tenant_id AND a.at < cutoff
    );
END;
$$;

CREATE OR REPLACE FUNCTION perimeter.prune(tenant_id text, before timestamptz)
RETURNS TABLE (runs integer, events integer, done boolean, waits_for text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_run_step CONSTANT integer := 1000;
    v_event_step CONSTANT integer := 2000;
    v_state perimeter_private.states := perimeter_private.lock_tenant(tenant_id);
    v_now timestamptz := perimeter_private.clock();
    v_cutoff timestamptz := least(before, v_now);
    v_pruned record;
BEGIN
    IF isfinite(before) IS NOT TRUE THEN
        PERFORM perimeter_private.bad_argument('before', 'must be a finite time');
    END IF;
    runs := perimeter_private.prune_runs(v_state, v_cutoff, v_run_step, v_now);
    events := perimeter_private.prunable_events(tenant_id, v_cutoff, v_event_step);
    done := runs < v_run_step AND events < v_event_step;
    IF done THEN
        done := perimeter_private.prune_counters(v_state, v_cutoff, v_run_step, v_now);
        done := perimeter_private.prune_objects(v_state, v_cutoff, v_run_step) AND done;
        waits_for := perimeter_private.webhook_owed(
            tenant_id, (perimeter_private.anchor(tenant_id)).seq + events + 1, v_cutoff
        );
    END IF;

    IF runs + events > 0 THEN
        -- Retention must not be a way to lose the evidence of tampering.
        SELECT * INTO v_pruned FROM perimeter.verify_chain(tenant_id, max_events => events);
        IF NOT v_pruned.ok THEN
            RAISE EXCEPTION 'the chain is broken at seq %, so it is not pruned', v_pruned.broken_at
            USING ERRCODE = 'PP007';
        END IF;
        UPDATE perimeter_private.states AS s SET pruned_before = greatest(s.pruned_before, v_cutoff)
        WHERE s.tenant_id = tenant_id;
        PERFORM perimeter_private.seal(v_state, v_now, 'audit.pruned', jsonb_build_object(
            'through_seq', v_pruned.head_seq, 'hash', encode(v_pruned.head, 'hex'),
            'before', perimeter_private.time_text(v_cutoff), 'runs', runs, 'events', events
        ));
        DELETE FROM perimeter_private.audit AS a
        WHERE a.tenant_id = tenant_id AND a.seq > v_pruned.head_seq - events AND a.seq <= v_pruned.head_seq;
        DELETE FROM perimeter_private.waiting_alerts AS q WHERE q.tenant_id = tenant_id AND q.seq <= v_pruned.head_seq;
    END IF;
    RETURN NEXT;
END;
$$;

COMMENT ON FUNCTION perimeter.prune IS
'One step of retention: removes up to 1000 runs that ended before `before`, with their ledger entries and
idempotency keys, and up to 2000 events from the start of the chain, and seals an anchor to verify the rest from.
It also forgets the stored objects that were last used before then. No budget''s balance changes. Statements, and
budgets that are set later, still count what was pruned: by user, by agent, and by each tag that is in `kept_tags`
or has a budget that does not forget.
Commit, and call again until `done`. Then `waits_for` names a webhook that has yet to get an event, if that keeps the
rest of the chain from being pruned.';
GRANT EXECUTE ON FUNCTION perimeter.prune TO perimeter_operator;

-- >>> sql/90_upkeep/reconcile.sql
CREATE OR REPLACE FUNCTION perimeter_private.spend_text(cost numeric, tokens numeric, runs numeric)
RETURNS text LANGUAGE sql STABLE
RETURN concat(
    trim_scale(coalesce(cost, 0)), ' and ' || nullif(tokens, 0)::text || ' tokens', ' in ', coalesce(runs, 0), ' charge'
);

-- A run that was admitted and has ended has one charge, and entries that add up to its cost. Others have none.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_ledger(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'run_cost', run_id::text,
        perimeter_private.spend_text(r.cost, r.tokens, r.charges),
        perimeter_private.spend_text(l.cost, l.tokens, l.charges)
    FROM (
        SELECT r.run_id, r.user_id, coalesce(r.agent_id, '') AS agent_id, coalesce(r.tags, '{}') AS tags,
            r.cost, r.tokens, (r.admitted AND r.status NOT IN ('queued', 'running'))::integer AS charges
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id
    ) AS r
    FULL JOIN (
        SELECT l.run_id, l.user_id, coalesce(l.agent_id, '') AS agent_id, coalesce(l.tags, '{}') AS tags,
            sum(l.amount) AS cost, sum(l.tokens) AS tokens, count(*) FILTER (WHERE l.kind = 'charge') AS charges
        FROM perimeter_private.ledger AS l WHERE l.tenant_id = state.tenant_id GROUP BY 1, 2, 3, 4
    ) AS l USING (run_id, user_id, agent_id, tags)
    WHERE (coalesce(r.cost, 0), coalesce(r.tokens, 0), coalesce(r.charges, 0))
        <> (coalesce(l.cost, 0), coalesce(l.tokens, 0), coalesce(l.charges, 0));
END;
$$;

-- A run from the queue has not spent what its children held, unless its worker was told less and that was sealed.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_families(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'spent_twice', r.run_id::text,
        'at most ' || trim_scale(perimeter_private.own_hold(r.held, r.drawn)), perimeter_private.money_text(r.cost)
    FROM perimeter_private.runs AS r
    WHERE r.tenant_id = state.tenant_id AND r.started_at > r.created_at AND r.ended_at >= state.pruned_before
        AND r.cost <= r.held AND perimeter_private.exceeds_hold(r, r.cost)
        AND r.run_id::text NOT IN (
            SELECT a.body::jsonb -> 'data' ->> 'run_id' FROM perimeter_private.audit AS a
            WHERE a.tenant_id = state.tenant_id AND a.type = 'hold.exceeded'
        );
END;
$$;

-- Every decision and booking is told twice, by a row and by the event of its seq. This compares the two
-- tellings over the part of the chain that has verified.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_chain(
    state perimeter_private.states, after_seq bigint, last_seq bigint
)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH sealed AS (
        SELECT a.seq, a.at, CASE WHEN a.type IN ('run.admitted', 'run.refused') THEN d.user_id END AS user_id, CASE
            WHEN a.type IN ('run.admitted', 'run.refused') THEN concat_ws(
                ' ', d.run_id, d.agent_id, coalesce(d.reason, 'admitted'), d.held, d.tags, d.parent_run_id, d.max_tokens
            )
            WHEN a.type = 'credit.granted' THEN concat_ws(' ', d.credit_id, d.budget, d.amount, d.expires_at)
            ELSE concat_ws(' ', d.run_id, d.status, coalesce(d.amount, d.cost), extract(EPOCH FROM a.at))
        END AS story
        FROM perimeter_private.audit AS a
        CROSS JOIN LATERAL jsonb_to_record(a.body::jsonb -> 'data') AS d (
            run_id text, user_id text, agent_id text, reason text, held text, status text, amount text, cost text,
            tags jsonb, parent_run_id text, max_tokens text, credit_id text, budget text, expires_at text
        )
        WHERE a.tenant_id = state.tenant_id AND a.seq > state.first_seq AND a.seq <= last_seq
            AND (a.type LIKE 'run.%' OR a.type IN ('spend.adjusted', 'credit.granted'))
    ),
    stored AS (
        SELECT r.seq, r.user_id, concat_ws(
            ' ', r.run_id, r.agent_id, CASE WHEN r.admitted THEN 'admitted' ELSE r.reason END, trim_scale(r.held),
            r.tags, r.ancestors[cardinality(r.ancestors)], r.max_tokens
        ) AS story
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id
        UNION ALL
        SELECT c.seq, null, concat_ws(
            ' ', c.credit_id, c.budget, trim_scale(c.amount), perimeter_private.time_text(c.expires_at)
        )
        FROM perimeter_private.credits AS c WHERE c.tenant_id = state.tenant_id
        UNION ALL
        SELECT l.seq, null, concat_ws(
            ' ', l.run_id, r.status, trim_scale(sum(l.amount)), extract(EPOCH FROM l.booked_at)
        )
        FROM perimeter_private.ledger AS l
        INNER JOIN perimeter_private.runs AS r ON l.tenant_id = r.tenant_id AND l.run_id = r.run_id
        WHERE l.tenant_id = state.tenant_id GROUP BY l.seq, l.run_id, r.status, l.booked_at
    )
    SELECT 'sealed_event', 'seq ' || seq,
        nullif(concat_ws(' ', sealed.story, sealed.user_id), ''),
        nullif(concat_ws(' ', stored.story, stored.user_id), '')
    FROM sealed FULL JOIN stored USING (seq)
    WHERE (
            sealed.story IS DISTINCT FROM stored.story
            OR (sealed.user_id <> stored.user_id AND NOT perimeter_private.is_forgotten(stored.user_id))
        )
        AND seq > after_seq AND (seq <= last_seq OR seq > state.seq)
        -- prune takes runs and events in separate steps, so for a while either may outlast the other.
        AND (stored.story IS NULL AND sealed.at < state.pruned_before) IS NOT TRUE;
END;
$$;

-- STABLE, so that it reads one snapshot and needs no lock. Nested loops would take quadratic time on a tenant that has
-- grown since the tables were last analysed.
CREATE OR REPLACE FUNCTION perimeter.reconcile(tenant_id text)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    v_state perimeter_private.states := perimeter_private.read_state(tenant_id);
    v_chain record;
BEGIN
    SELECT * INTO v_chain FROM perimeter.verify_chain(tenant_id);
    IF NOT v_chain.ok THEN
        RETURN NEXT ('chain'::text, 'seq ' || v_chain.broken_at, 'intact'::text, 'altered or missing'::text);
    END IF;
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_holds(v_state);
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_budgets(v_state, perimeter_private.clock());
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_credits(v_state);
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_credit_order(v_state, perimeter_private.clock());
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_families(v_state);
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_sums(v_state);
    RETURN QUERY SELECT * FROM perimeter_private.reconcile_ledger(v_state);
    RETURN QUERY
    SELECT * FROM perimeter_private.reconcile_chain(v_state, v_chain.head_seq - v_chain.events, v_chain.head_seq);
END;
$$;

COMMENT ON FUNCTION perimeter.reconcile IS
'Checks that holds, budget counters, credits, sums, runs, ledger and chain agree, and returns a row for each
disagreement. It blocks nothing, but reads the tenant''s whole history in one snapshot: on a large one, use
a standby or a quiet hour.';
GRANT EXECUTE ON FUNCTION perimeter.reconcile TO perimeter_auditor;

-- >>> sql/90_upkeep/reconcile_counters.sql
-- What reconcile asks of the counters: that each is what the runs and the ledger give.

CREATE OR REPLACE FUNCTION perimeter_private.reconcile_holds(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_held perimeter_private.subtotal := perimeter_private.holds_from_runs(state.tenant_id, '{tenant}');
BEGIN
    RETURN QUERY
    SELECT c.kind, null::text, c.expected, c.actual
    FROM (
        SELECT count(*) AS runs, count(*) FILTER (WHERE r.status = 'queued') AS queued,
            min(r.lease_until) AS first_lease
        FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id AND r.status IN ('queued', 'running')
    ) AS o
    CROSS JOIN LATERAL (
        VALUES
        ('open_runs', o.runs::text, state.open_runs::text),
        ('queued_runs', o.queued::text, CASE WHEN state.has_queue THEN state.queued_runs ELSE 0 END::text),
        ('held', perimeter_private.money_text(coalesce(v_held.cost, 0)), perimeter_private.money_text(state.held)),
        ('held_tokens', coalesce(v_held.tokens, 0)::text, state.held_tokens::text),
        (
            'next_expiry', perimeter_private.time_text(least(o.first_lease, state.next_expiry)),
            perimeter_private.time_text(state.next_expiry)
        ),
        ('budget_scopes', ARRAY(
            SELECT DISTINCT b.scope COLLATE "C" FROM perimeter_private.budgets AS b
            WHERE b.tenant_id = state.tenant_id ORDER BY 1
        )::text COLLATE "default", state.budget_scopes::text)
    ) AS c (kind, expected, actual)
    WHERE c.expected IS DISTINCT FROM c.actual;

    RETURN QUERY
    SELECT 'held', concat(scope, ' ', subject),
        perimeter_private.spend_text(e.cost, e.tokens, e.runs), perimeter_private.spend_text(a.held, a.tokens, a.runs)
    FROM perimeter_private.holds_from_runs(state.tenant_id, array_remove(state.budget_scopes, 'tenant')) AS e
    FULL JOIN (SELECT * FROM perimeter_private.holds AS h WHERE h.tenant_id = state.tenant_id) AS a
        USING (scope, subject)
    WHERE (e.cost, e.tokens, e.runs) IS DISTINCT FROM (a.held, a.tokens, a.runs);

    -- An open run has given out the holds and costs of the descendants whose nearest open ancestor it is.
    RETURN QUERY
    WITH open AS (
        SELECT r.* FROM perimeter_private.runs AS r WHERE r.tenant_id = state.tenant_id AND r.lease_until IS NOT NULL
    ),
    given AS (
        SELECT DISTINCT ON (d.run_id) o.run_id, coalesce(d.cost, d.held) AS amount
        FROM perimeter_private.runs AS d, unnest(d.ancestors) WITH ORDINALITY AS a (run_id, level)
        INNER JOIN open AS o ON a.run_id = o.run_id
        WHERE d.tenant_id = state.tenant_id AND d.root_run_id IS NOT NULL
        ORDER BY d.run_id, a.level DESC
    )
    SELECT 'drawn', o.run_id::text,
        perimeter_private.money_text(coalesce(g.amount, 0)), perimeter_private.money_text(coalesce(o.drawn, 0))
    FROM open AS o
    LEFT JOIN (SELECT n.run_id, sum(n.amount) AS amount FROM given AS n GROUP BY n.run_id) AS g ON o.run_id = g.run_id
    WHERE coalesce(g.amount, 0) <> coalesce(o.drawn, 0) AND o.created_at >= state.pruned_before;
END;
$$;

-- The subjects for which a budget has counted less than the records show that it should: it has forgotten one that
-- was not idle, or has lost pruned spend.
CREATE OR REPLACE FUNCTION perimeter_private.lost_spend(budget perimeter_private.budgets, moment timestamptz)
RETURNS TABLE (subject text, at_least numeric, spent numeric) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_start timestamptz := perimeter_private.period_start(budget, moment);
BEGIN
    RETURN QUERY
    WITH known (subject, booked, pruned) AS (
        SELECT r.subject, r.spent, null::numeric
        FROM perimeter_private.recount(budget, moment, 0, 9223372036854775807, with_pruned => false) AS r
        WHERE budget.forget_after IS NOT NULL AND r.period_start = v_start
        UNION ALL
        SELECT p.subject, null, max(p.spent) FROM perimeter_private.pruned_at_least(budget, moment) AS p
        WHERE budget.forget_after IS NULL GROUP BY p.subject
    )
    SELECT * FROM (
        SELECT k.subject, coalesce(k.booked, k.pruned + coalesce(s.spent - s.carried, 0)), coalesce(s.spent, 0)
        FROM known AS k LEFT JOIN perimeter_private.budget_spend AS s
            ON s.tenant_id = budget.tenant_id AND s.counter_id = budget.counter_id AND s.period_start = v_start
                AND k.subject = s.subject
    ) AS l (subject, at_least, spent)
    WHERE l.at_least > l.spent;
END;
$$;

-- A counter of the current period is what prune has carried, and the entries since its subject last started afresh.
-- It may be missing only where the subject has been idle for long enough.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_budgets(state perimeter_private.states, moment timestamptz)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    v_budget perimeter_private.budgets;
    v_start timestamptz;
BEGIN
    FOR v_budget IN SELECT * FROM perimeter_private.budgets AS b WHERE b.tenant_id = state.tenant_id LOOP
        v_start := perimeter_private.period_start(v_budget, moment);
        RETURN QUERY
        WITH counters AS (
            SELECT * FROM perimeter_private.budget_spend AS s
            WHERE s.tenant_id = state.tenant_id AND s.counter_id = v_budget.counter_id AND s.period_start = v_start
        ),
        booked AS (
            SELECT e.subject, sum(e.spent) AS spent, sum(e.from_credit) AS from_credit
            FROM perimeter_private.entries_counted(v_budget, moment, 0, state.seq, null) AS e
            LEFT JOIN counters AS c ON e.subject = c.subject
            WHERE perimeter_private.period_start(v_budget, e.effective_at) = v_start
                AND (v_budget.forget_after IS NULL OR (e.effective_at < c.first_at) IS NOT TRUE)
            GROUP BY e.subject
            HAVING count(c.first_at) > 0 OR (max(e.effective_at) + v_budget.forget_after <= moment) IS NOT TRUE
        )
        SELECT f.kind, concat_ws(' ', v_budget.name, nullif(subject, '')),
            perimeter_private.money_text(f.expected), perimeter_private.money_text(f.actual)
        FROM booked AS e FULL JOIN counters AS c USING (subject), LATERAL (
            VALUES
            ('budget_spent', coalesce(e.spent, 0) + coalesce(c.carried, 0), coalesce(c.spent, 0)),
            ('budget_credit', CASE WHEN c.carried = 0 THEN coalesce(e.from_credit, 0) END, c.from_credit)
        ) AS f (kind, expected, actual)
        WHERE f.expected <> f.actual;

        RETURN QUERY
        SELECT 'budget_lost', concat_ws(' ', v_budget.name, nullif(l.subject, '')),
            'at least ' || trim_scale(l.at_least), perimeter_private.money_text(l.spent)
        FROM perimeter_private.lost_spend(v_budget, moment) AS l;
    END LOOP;
END;
$$;

-- Each subject's sums are its entries up to summed_through, with what prune has carried.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_sums(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH spend AS (
        SELECT perimeter_private.portion(
            l.user_id, l.agent_id, l.tags, sum(l.amount), sum(l.tokens), count(*) FILTER (WHERE l.kind = 'charge')
        ) AS spent
        FROM perimeter_private.ledger AS l
        WHERE l.tenant_id = state.tenant_id AND l.effective_at <= state.summed_through
        GROUP BY l.user_id, l.agent_id, l.tags
        UNION ALL
        SELECT perimeter_private.portion(c.user_id, c.agent_id, c.tags, c.amount, c.tokens, c.runs)
        FROM perimeter_private.carried_spend AS c WHERE c.tenant_id = state.tenant_id
    ),
    expected AS (
        SELECT s.scope, s.subject, perimeter_private.spend_text(
            sum((p.spent).cost), sum((p.spent).tokens), sum((p.spent).runs)
        ) AS total
        FROM spend AS p, perimeter_private.subjects(p.spent, perimeter_private.scopes_of((p.spent).tags)) AS s
        GROUP BY s.scope, s.subject
    ),
    actual AS (
        SELECT s.scope, s.subject, perimeter_private.spend_text(sum(s.cost), sum(s.tokens), sum(s.runs)) AS total
        FROM perimeter_private.spend_sums AS s WHERE s.tenant_id = state.tenant_id GROUP BY s.scope, s.subject
    )
    SELECT 'spend_sum', concat(scope, ' ', subject), e.total, a.total
    FROM expected AS e FULL JOIN actual AS a USING (scope, subject)
    WHERE coalesce(e.total, perimeter_private.spend_text(0, 0, 0))
        <> coalesce(a.total, perimeter_private.spend_text(0, 0, 0));
END;
$$;

-- >>> sql/90_upkeep/reconcile_credits.sql
-- What reconcile asks of credits: that they have paid for what they should, in the right order.

-- A credit has given what its uses say, and no more than it has. No run has used more than it cost.
CREATE OR REPLACE FUNCTION perimeter_private.reconcile_credits(state perimeter_private.states)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'credit_used', c.credit_id::text,
        perimeter_private.money_text(c.carried + coalesce(u.amount, 0)), perimeter_private.money_text(c.used)
    FROM perimeter_private.credits AS c
    LEFT JOIN (
        SELECT n.credit_id, sum(n.amount) AS amount FROM perimeter_private.credit_uses AS n
        WHERE n.tenant_id = state.tenant_id GROUP BY n.credit_id
    ) AS u ON c.credit_id = u.credit_id
    WHERE c.tenant_id = state.tenant_id AND (
        c.used <> c.carried + coalesce(u.amount, 0) OR c.used NOT BETWEEN 0 AND c.amount
        OR c.usable <> (c.revoked_at IS NULL AND c.used < c.amount)
    );

    RETURN QUERY
    SELECT 'credit_drawn', u.run_id::text,
        perimeter_private.money_text(r.amount), perimeter_private.money_text(u.amount)
    FROM (
        SELECT n.run_id, n.unit, sum(n.amount) AS amount FROM perimeter_private.credit_uses AS n
        WHERE n.tenant_id = state.tenant_id GROUP BY n.run_id, n.budget, n.unit
    ) AS u
    LEFT JOIN LATERAL (
        SELECT perimeter_private.in_unit(u.unit, n.cost, n.tokens, 1) AS amount FROM perimeter_private.runs AS n
        WHERE n.tenant_id = state.tenant_id AND n.run_id = u.run_id
    ) AS r ON true
    WHERE (u.amount BETWEEN 0 AND r.amount) IS NOT TRUE;
END;
$$;

-- The credits that have something left, though spend of their time went to a later credit, or beyond them all.
CREATE OR REPLACE FUNCTION perimeter_private.passed_over(of_tenant text)
RETURNS SETOF perimeter_private.credits LANGUAGE sql STABLE AS $$
    WITH payers AS MATERIALIZED (
        SELECT u.subject, u.budget, u.scope, u.unit, u.credit_id,
            max(u.seq) AS last_seq, min(u.effective_at) AS first_at
        FROM perimeter_private.credit_uses AS u WHERE u.tenant_id = of_tenant GROUP BY 1, 2, 3, 4, 5
    ),
    -- This only saves time: few credits come before one that has paid, and have something left.
    suspects AS MATERIALIZED (
        SELECT c AS credit, payer, p.credit_id FROM payers AS p
        LEFT JOIN perimeter_private.credits AS payer ON payer.tenant_id = of_tenant AND p.credit_id = payer.credit_id
        INNER JOIN perimeter_private.credits AS c
            ON (c.tenant_id, c.subject, c.budget, c.scope, c.unit) = (of_tenant, p.subject, p.budget, p.scope, p.unit)
        WHERE c.used < c.amount AND c.seq < p.last_seq AND least(c.expires_at, c.revoked_at) > p.first_at
            AND ((c.expires_at, c.seq) >= (payer.expires_at, payer.seq)) IS NOT TRUE
    )
    SELECT DISTINCT (s.credit).* FROM suspects AS s WHERE EXISTS (
        SELECT FROM perimeter_private.credit_uses AS u
        WHERE (u.tenant_id, u.subject, u.budget, u.scope, u.unit)
            = (of_tenant, (s.credit).subject, (s.credit).budget, (s.credit).scope, (s.credit).unit)
            AND u.credit_id IS NOT DISTINCT FROM s.credit_id
            AND perimeter_private.should_have_paid(s.credit, u, s.payer)
    )
$$;

-- The current counters whose own spend, which no credit paid for, is not what the credits allow. `past_amount` is
-- negative where credit has paid, from first_seq on, though some of the budget's present amount is left. It is
-- positive where a credit that was there all along has not paid, and no budget has changed meanwhile.
CREATE OR REPLACE FUNCTION perimeter_private.misplaced_spend(state perimeter_private.states, moment timestamptz)
RETURNS TABLE (account perimeter_private.credits, past_amount numeric, first_seq bigint, first_at timestamptz)
LANGUAGE plpgsql STABLE SET enable_nestloop = on AS $$
BEGIN
    RETURN QUERY
    SELECT c::perimeter_private.credits, own.past_amount, paid.first_seq, s.first_at
    FROM (
        SELECT DISTINCT ON (n.budget, n.scope, n.unit, n.subject) n.* FROM perimeter_private.credits AS n
        WHERE n.tenant_id = state.tenant_id
        ORDER BY n.budget, n.scope, n.unit, n.subject, (n.usable AND n.expires_at > moment) DESC, n.seq
    ) AS c
    INNER JOIN perimeter_private.budgets AS b
        ON c.tenant_id = b.tenant_id AND c.budget = b.name AND c.scope = b.scope AND c.unit = b.unit
    INNER JOIN perimeter_private.budget_spend AS s
        ON b.tenant_id = s.tenant_id AND b.counter_id = s.counter_id AND c.subject = s.subject
    CROSS JOIN LATERAL (SELECT s.spent - s.from_credit - b.amount) AS own (past_amount)
    CROSS JOIN LATERAL (
        SELECT min(u.seq) FROM perimeter_private.credit_uses AS u
        WHERE own.past_amount < 0 AND u.credit_id IS NOT NULL
            AND (u.tenant_id, u.subject, u.budget, u.scope, u.unit) = (c.tenant_id, c.subject, b.name, b.scope, b.unit)
            AND u.effective_at > b.updated_at AND u.effective_at >= s.first_at
    ) AS paid (first_seq)
    WHERE s.period_start = perimeter_private.period_start(b, moment) AND CASE
        WHEN own.past_amount <= 0 THEN paid.first_seq IS NOT NULL
        WHEN c.usable AND c.granted_at < s.first_at AND c.expires_at > s.last_at AND s.first_at > state.pruned_before
            THEN NOT EXISTS (SELECT FROM perimeter_private.replacements(b, c.subject)) AND NOT EXISTS (
                SELECT FROM perimeter_private.audit AS a
                WHERE a.tenant_id = state.tenant_id AND a.seq > c.seq AND a.at >= s.first_at
                    AND a.type IN ('budget.set', 'budget.dropped')
            )
    END;
END;
$$;

CREATE OR REPLACE FUNCTION perimeter_private.reconcile_credit_order(state perimeter_private.states, moment timestamptz)
RETURNS SETOF perimeter.disagreement LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT 'credit_order', c.credit_id::text, 'used up first', trim_scale(c.amount - c.used) || ' left'
    FROM perimeter_private.passed_over(state.tenant_id) AS c;

    RETURN QUERY
    SELECT 'credit_order', concat_ws(' ', (m.account).budget, nullif((m.account).subject, '')),
        'credit pays for what is past the amount',
        trim_scale(abs(m.past_amount))
        || CASE WHEN m.past_amount < 0 THEN ' of the amount is left' ELSE ' is unpaid' END
    FROM perimeter_private.misplaced_spend(state, moment) AS m;

    RETURN QUERY
    SELECT 'credit_stranded', c.credit_id::text, 'a budget ' || c.budget || ' that can use it', 'one that cannot'
    FROM unnest(perimeter_private.stranded_credits(state, null, moment)) AS s (credit_id)
    INNER JOIN perimeter_private.credits AS c ON c.tenant_id = state.tenant_id AND s.credit_id = c.credit_id
    INNER JOIN perimeter_private.budgets AS b ON c.tenant_id = b.tenant_id AND c.budget = b.name;
END;
$$;

-- >>> sql/90_upkeep/sweep.sql
-- Sweeps remove what no decision reads any more. Each does a bounded step, for a locked tenant.

-- Looks at the next 1000 buckets, and drops those that have filled up again and so say nothing. Returns how many.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_buckets(state perimeter_private.states, moment timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_step CONSTANT integer := 1000;
    v_limits perimeter_private.tenants := perimeter_private.limits_of(state);
    v_full text[];
    v_last text;
BEGIN
    SELECT
        array_agg((n.bucket).user_id) FILTER (
            WHERE perimeter_private.refilled(n.bucket, v_limits, moment) = v_limits.burst
        ),
        CASE WHEN count(*) = v_step THEN max((n.bucket).user_id) END
    INTO v_full, v_last
    FROM (
        SELECT b AS bucket FROM perimeter_private.buckets AS b
        WHERE b.tenant_id = state.tenant_id AND b.user_id > coalesce(state.swept_through, '')
        ORDER BY b.user_id LIMIT v_step
    ) AS n;
    DELETE FROM perimeter_private.buckets AS b WHERE b.tenant_id = state.tenant_id AND b.user_id = ANY (v_full);
    UPDATE perimeter_private.states AS s SET swept_through = v_last WHERE s.tenant_id = state.tenant_id;
    RETURN coalesce(cardinality(v_full), 0);
END;
$$;

-- Removes up to 5000 counters that no budget has any more. Returns how many.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_dropped_counters(of_tenant text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_left integer := 5000;
    v_counter_id text;
    v_removed integer;
BEGIN
    FOR v_counter_id IN
        SELECT d.counter_id FROM perimeter_private.dropped_counters AS d WHERE d.tenant_id = of_tenant LIMIT 100
    LOOP
        DELETE FROM perimeter_private.budget_spend AS s WHERE s.ctid = ANY (ARRAY(
            SELECT c.ctid FROM perimeter_private.budget_spend AS c
            WHERE c.tenant_id = of_tenant AND c.counter_id = v_counter_id LIMIT v_left
        ));
        GET DIAGNOSTICS v_removed = ROW_COUNT;
        v_left := v_left - v_removed;
        EXIT WHEN v_left = 0;
        DELETE FROM perimeter_private.dropped_counters AS d
        WHERE d.tenant_id = of_tenant AND d.counter_id = v_counter_id;
    END LOOP;
    RETURN 5000 - v_left;
END;
$$;

-- Looks at up to 5000 counters that are due. It removes those of forgotten subjects, and of periods that ended an
-- hour ago (a clock may step back), and says when to look at the others again. Returns how many it removed.
CREATE OR REPLACE FUNCTION perimeter_private.sweep_counters(state perimeter_private.states, moment timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_removed integer;
BEGIN
    WITH due AS MATERIALIZED (
        SELECT
            c.place, c.last_at + b.forget_after AS forgets_at, perimeter_private.period_end(b, moment) AS period_end,
            b.name IS NULL OR c.period_start < perimeter_private.period_start(b, moment - interval '1 hour') OR (
                c.last_at + b.forget_after <= moment AND CASE WHEN b.scope = 'tenant' THEN state.open_runs = 0 ELSE (
                    SELECT h.runs FROM perimeter_private.holds AS h
                    WHERE h.tenant_id = state.tenant_id AND h.scope = b.scope AND h.subject = c.subject
                ) IS NULL END
            ) AS is_over,
            b.period = 'total' AND b.forget_after IS NULL AS is_for_ever
        FROM (
            SELECT s.ctid AS place, s.* FROM perimeter_private.budget_spend AS s
            WHERE s.tenant_id = state.tenant_id AND s.sweep_at <= moment ORDER BY s.sweep_at LIMIT 5000
        ) AS c
        LEFT JOIN LATERAL perimeter_private.budget_counted_by(state.tenant_id, c.counter_id) AS b ON true
    ),
    kept AS (
        UPDATE perimeter_private.budget_spend AS s SET sweep_at = CASE WHEN NOT d.is_for_ever THEN
            greatest(least(d.forgets_at, d.period_end + interval '1 hour'), perimeter_private.sweep_time(null, moment))
        END
        FROM due AS d WHERE s.ctid = d.place AND d.is_over IS NOT TRUE
    )
    DELETE FROM perimeter_private.budget_spend AS s
    WHERE s.ctid = ANY (ARRAY(SELECT d.place FROM due AS d WHERE d.is_over));
    GET DIAGNOSTICS v_removed = ROW_COUNT;
    RETURN v_removed + perimeter_private.sweep_dropped_counters(state.tenant_id);
END;
$$;

-- When the next of a tenant's counters is due for a sweep.
CREATE OR REPLACE FUNCTION perimeter_private.counters_due(of_tenant text)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN least(
    (
        SELECT min(s.sweep_at) FROM perimeter_private.budget_spend AS s
        WHERE s.tenant_id = of_tenant
    ),
    (
        SELECT timestamptz '-infinity' FROM perimeter_private.dropped_counters AS d
        WHERE d.tenant_id = of_tenant LIMIT 1
    )
);

-- One step of every sweep. Returns how many buckets and counters went.
CREATE OR REPLACE FUNCTION perimeter_private.sweep(state perimeter_private.states, moment timestamptz)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_dropped integer := perimeter_private.sweep_buckets(state, moment)
        + perimeter_private.sweep_counters(state, moment);
    v_more_to_sum boolean := perimeter_private.sum_further(state);
    v_counters_due timestamptz := perimeter_private.counters_due(state.tenant_id);
BEGIN
    UPDATE perimeter_private.states AS s SET next_sweep = CASE
        WHEN v_more_to_sum OR s.swept_through IS NOT NULL OR v_counters_due <= moment THEN moment
        WHEN EXISTS (SELECT FROM perimeter_private.buckets AS b WHERE b.tenant_id = state.tenant_id)
            THEN perimeter_private.sweep_time(null, moment)
        ELSE v_counters_due
    END
    WHERE s.tenant_id = state.tenant_id;
    RETURN v_dropped;
END;
$$;

-- >>> 0003/after_up.sql
-- Typed by hand, and copied into up.sql: the backfills that need the functions.

-- A refund was a use of its own, below zero. Now it lowers the use that it refunds.
WITH refunded AS (
    DELETE FROM perimeter_private.credit_uses AS u
    WHERE (u.tenant_id, u.run_id) IN (
        SELECT n.tenant_id, n.run_id FROM perimeter_private.credit_uses AS n WHERE n.amount < 0
    )
    RETURNING u.*
),

netted AS (
    SELECT
        r.tenant_id, r.run_id, r.effective_at, r.budget, r.unit, r.credit_id, sum(r.amount) AS amount,
        min(ARRAY[r.seq, r.place]) AS first_use
    FROM refunded AS r GROUP BY 1, 2, 3, 4, 5, 6
)

INSERT INTO perimeter_private.credit_uses (tenant_id, run_id, seq, effective_at, budget, unit, place, credit_id, amount)
SELECT n.tenant_id, n.run_id, n.first_use[1], n.effective_at, n.budget, n.unit, n.first_use[2], n.credit_id, n.amount
FROM netted AS n WHERE n.amount > 0;

-- The uses of the last 35 days learn whose they are. To tell them all would rewrite a large table.
WITH placed AS (
    SELECT u.ctid AS place, u.tenant_id, u.budget, u.unit, u.seq, u.credit_id, u.amount, account.*, CASE
        WHEN u.effective_at >= s.first_at
            THEN greatest(s.first_at, perimeter_private.counts_since(b, perimeter_private.clock()))
        WHEN b.forget_after IS null THEN least(perimeter_private.counts_since(b, u.effective_at), u.effective_at)
        ELSE u.effective_at
    END AS counted_since
    FROM perimeter_private.credit_uses AS u
    CROSS JOIN LATERAL (
        SELECT c.scope, c.subject FROM perimeter_private.credits AS c
        WHERE c.tenant_id = u.tenant_id AND c.credit_id = u.credit_id
        UNION ALL
        SELECT c.scope, c.subject
        FROM perimeter_private.runs AS r, perimeter_private.subjects(r, perimeter_private.scopes_of(r.tags)) AS n,
            perimeter_private.credits AS c
        WHERE r.tenant_id = u.tenant_id AND r.run_id = u.run_id
            AND (c.tenant_id, c.subject, c.budget, c.scope, c.unit)
            = (u.tenant_id, n.subject, u.budget, n.scope, u.unit)
        LIMIT 1
    ) AS account
    LEFT JOIN perimeter_private.budgets AS b ON u.tenant_id = b.tenant_id AND u.budget = b.name
    LEFT JOIN perimeter_private.budget_spend AS s
        ON b.tenant_id = s.tenant_id AND b.counter_id = s.counter_id AND account.subject = s.subject
            AND s.period_start = perimeter_private.period_start(b, perimeter_private.clock())
            AND u.effective_at >= perimeter_private.counts_since(b, perimeter_private.clock())
    WHERE u.effective_at > perimeter_private.carried_horizon(perimeter_private.clock())
)

UPDATE perimeter_private.credit_uses AS u
SET scope = p.scope, subject = p.subject, counted_since = p.counted_since, overspent = coalesce(p.overspent, 0)
FROM (
    SELECT n.*, sum(n.amount) FILTER (WHERE n.credit_id IS null) OVER (
        PARTITION BY n.tenant_id, n.budget, n.scope, n.unit, n.subject, n.counted_since
        ORDER BY n.seq RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS overspent
    FROM placed AS n
) AS p
WHERE u.ctid = p.place;

-- Counters get back the spend that they lost when their budgets were counted anew.
INSERT INTO perimeter_private.budget_spend AS s (
    tenant_id, counter_id, period_start, subject, spent, from_credit, carried, first_at, last_at
)
SELECT (b.budget).tenant_id, (b.budget).counter_id, c.*
FROM (
    SELECT n.budget, array_agg(l.subject) AS subjects
    FROM (
        SELECT o AS budget FROM perimeter_private.budgets AS o
        INNER JOIN perimeter_private.states AS t ON o.tenant_id = t.tenant_id
        WHERE o.forget_after IS NOT null OR t.pruned_before > '-infinity' OFFSET 0
    ) AS n, perimeter_private.lost_spend(n.budget, perimeter_private.clock()) AS l
    GROUP BY 1
) AS b, perimeter_private.recount(b.budget, perimeter_private.clock(), 0, 9223372036854775807, true) AS c
WHERE c.subject = ANY (b.subjects)
ON CONFLICT (tenant_id, counter_id, period_start, subject) DO UPDATE SET
    spent = excluded.spent, carried = excluded.carried, from_credit = greatest(s.from_credit, excluded.from_credit),
    first_at = least(s.first_at, excluded.first_at), last_at = greatest(s.last_at, excluded.last_at)
WHERE excluded.spent > s.spent;

-- Credits come to what they would be had the true costs been booked at first.
DO $$
DECLARE
    v_state perimeter_private.states;
    v_wrong record;
    v_credit perimeter_private.credits;
BEGIN
    FOR v_state IN SELECT * FROM perimeter_private.states AS s WHERE s.credit_until IS NOT NULL LOOP
        FOR v_wrong IN SELECT * FROM perimeter_private.misplaced_spend(v_state, perimeter_private.clock()) LOOP
            v_credit := v_wrong.account;
            IF v_wrong.past_amount < 0 THEN
                UPDATE perimeter_private.credit_uses AS u SET overspent = 0
                WHERE (u.tenant_id, u.subject, u.budget) = (v_credit.tenant_id, v_credit.subject, v_credit.budget)
                    AND u.seq >= v_wrong.first_seq AND u.overspent > 0;
                PERFORM perimeter_private.pass_on_amount(
                    v_credit, v_wrong.first_seq - 1, 'infinity', -v_wrong.past_amount
                );
                CONTINUE;
            END IF;
            -- What went beyond credits that were used up was not noted. It is the last of the subject's own spend.
            PERFORM perimeter_private.change_use(
                jsonb_populate_record(null::perimeter_private.credit_uses, to_jsonb(v_credit) || to_jsonb(n)),
                null, n.amount - n.noted
            )
            FROM (
                SELECT
                    o.*, v_wrong.first_at AS counted_since,
                    least(o.own, v_wrong.past_amount - sum(o.own) OVER latest_first + o.own) AS amount,
                    greatest(v_wrong.past_amount - sum(o.own) OVER latest_first, 0) AS overspent
                FROM (
                    SELECT c.*, c.charged - u.paid AS own, u.noted FROM (
                        SELECT l.run_id, l.effective_at, min(l.seq) AS seq, sum(perimeter_private.in_unit(
                            v_credit.unit, l.amount, l.tokens, (l.kind = 'charge')::integer
                        )) AS charged
                        FROM perimeter_private.ledger AS l
                        WHERE l.tenant_id = v_credit.tenant_id AND l.effective_at >= v_wrong.first_at
                            AND perimeter_private.subject_of(v_credit.scope, l) = v_credit.subject
                        GROUP BY 1, 2
                    ) AS c, LATERAL (
                        SELECT
                            coalesce(sum(d.amount) FILTER (WHERE d.credit_id IS NOT NULL), 0) AS paid,
                            coalesce(sum(d.amount) FILTER (WHERE d.credit_id IS NULL), 0) AS noted
                        FROM perimeter_private.credit_uses AS d
                        WHERE (d.tenant_id, d.run_id, d.effective_at, d.budget, d.unit)
                            = (v_credit.tenant_id, c.run_id, c.effective_at, v_credit.budget, v_credit.unit)
                    ) AS u
                ) AS o
                WINDOW latest_first AS (ORDER BY o.seq DESC)
            ) AS n
            WHERE n.amount > n.noted;
        END LOOP;

        FOR v_credit IN SELECT * FROM perimeter_private.passed_over(v_state.tenant_id) AS c ORDER BY c.expires_at, c.seq
        LOOP
            PERFORM perimeter_private.pass_on_credits(v_credit, 0, ARRAY[v_credit.credit_id]);
        END LOOP;
    END LOOP;
END;
$$;

-- Show the cluster's other databases which roles are bound here. Doctor names any that the owner may not mark.
DO $$
BEGIN
    PERFORM perimeter_private.set_marker(b.role_id, true)
    FROM perimeter_private.bindings AS b INNER JOIN pg_catalog.pg_roles AS r ON b.role_id = r.oid
    WHERE NOT perimeter_private.is_perimeter_role(r.rolname) AND NOT starts_with(r.rolname, 'pg_');
END;
$$;

-- >>> sql/99_lockdown/credit_role.sql
-- A payment service's rights. They do not stand beside the functions because the role may be missing: see roles.sql.
DO $$
BEGIN
    IF to_regrole('perimeter_credit') IS NOT NULL THEN
        GRANT USAGE ON SCHEMA perimeter TO perimeter_credit;
        GRANT EXECUTE ON FUNCTION perimeter.grant_credit, perimeter.schema_version TO perimeter_credit;
    END IF;
END;
$$;

-- >>> sql/99_lockdown/lockdown.sql
-- Rules for every object, applied from the catalog so that a new table, view or function cannot miss them.
DO $$
DECLARE
    v_table regclass;
    v_column name;
BEGIN
    FOR v_table, v_column IN
        SELECT c.oid, a.attname
        FROM pg_catalog.pg_class AS c INNER JOIN pg_catalog.pg_attribute AS a ON c.oid = a.attrelid
        WHERE c.relnamespace = 'perimeter_private'::regnamespace AND c.relkind = 'r'
            AND a.attname IN ('tenant_id', 'updated_at')
    LOOP
        IF v_column = 'updated_at' THEN
            -- Every call updates these two, so save_state and complete_ending do this for them, at less cost.
            CONTINUE WHEN v_table IN ('perimeter_private.states'::regclass, 'perimeter_private.runs'::regclass);
            EXECUTE format(
                'CREATE OR REPLACE TRIGGER touch BEFORE UPDATE ON %s '
                'FOR EACH ROW EXECUTE FUNCTION perimeter_private.touch()',
                v_table
            );
        ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_policy AS p WHERE p.polrelid = v_table) THEN
            -- Not FORCE: the owner's functions check reach themselves, and its pg_dump must see every row.
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', v_table);
            EXECUTE format(
                'CREATE POLICY in_reach ON %s FOR SELECT USING ('
                '(perimeter_private.planned_to_see_all() AND (SELECT perimeter_private.sees_all())) '
                'OR tenant_id = (SELECT perimeter_private.visible_tenant()))',
                v_table
            );
        END IF;
    END LOOP;

    -- PostgreSQL would let the owner write through a simple view, unsealed.
    FOR v_table IN
        SELECT c.oid FROM pg_catalog.pg_class AS c WHERE c.relnamespace = 'perimeter'::regnamespace AND c.relkind = 'v'
    LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER refuse_change INSTEAD OF INSERT OR UPDATE OR DELETE ON %s '
            'FOR EACH ROW EXECUTE FUNCTION perimeter_private.refuse_change(%L)',
            v_table, 'views only read, and functions write'
        );
    END LOOP;
END;
$$;

REVOKE ALL ON SCHEMA perimeter, perimeter_private FROM public;
REVOKE ALL ON ALL TABLES IN SCHEMA perimeter, perimeter_private FROM public;
REVOKE ALL ON ALL SEQUENCES IN SCHEMA perimeter_private FROM public;
REVOKE ALL ON ALL ROUTINES IN SCHEMA perimeter, perimeter_private FROM public;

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
