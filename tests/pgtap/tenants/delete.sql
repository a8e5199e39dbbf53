-- Deleting a tenant takes everything of it but its chain.
BEGIN;
\ir ../helpers.psql
SELECT plan(12);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT throws_ok($$SELECT perimeter.create_tenant('tap_acme')$$, 'PP004', NULL, 'a tenant cannot be created twice');
SELECT lives_ok($$SELECT perimeter.create_tenant('tap_ACME')$$, 'ids are case-sensitive');

SELECT perimeter.set_budget('tap_acme', 'each', 5, scope => 'user'), perimeter.set_consent('tap_acme', 'ann', true);
SELECT pg_temp.spend(1), pg_temp.start(), pg_temp.make_role('tap_app', 'perimeter_service', 'perimeter_all_tenants');
SELECT perimeter.bind_role('tap_app', 'tap_acme');
SELECT count(*) FROM perimeter.create_key('agent', 'tap_acme'), perimeter.admit('tap_other', 'ann');
SELECT perimeter.delete_tenant('tap_acme');

SELECT is(array_agg(table_name::text), '{audit}', 'only the chain has rows of it') FROM information_schema.columns
WHERE table_schema = 'perimeter_private' AND column_name = 'tenant_id' AND CASE WHEN table_schema = 'perimeter_private' AND column_name = 'tenant_id' THEN
    query_to_xml(format($$SELECT 1 FROM perimeter_private.%I WHERE tenant_id = 'tap_acme'$$, table_name), false, true, '')::text <> ''
END;
SELECT pg_temp.shows(e, '{"type": "tenant.deleted", "data": {"open_runs": 1, "held": "0.5"}}', 'which records it') FROM pg_temp.last_event() AS e;
SELECT ok(ok, 'and verifies') FROM perimeter.verify_chain('tap_acme');
SELECT is(count(*), 1::bigint, 'another tenant keeps its runs') FROM perimeter.runs WHERE tenant_id = 'tap_other';
SELECT is(pg_temp.outcome('SELECT pg_temp.launch()'), 'PP001', 'the tenant is unknown now');
SELECT is(pg_temp.outcome($$SELECT perimeter.admit('tap_other', 'ann')$$, 'tap_app'), 'PP001', 'its role is not set free');

SELECT seq AS last FROM pg_temp.last_event() \gset
SELECT perimeter.create_tenant('tap_acme');
SELECT is(seq, :last::bigint + 1, 'created again, it continues its chain') FROM pg_temp.last_event();
SELECT is(pg_temp.outcome('SELECT pg_temp.launch()', 'tap_app'), 'PP001', 'and inherits no role');
SELECT pg_temp.books_agree();
SELECT lives_ok($$SELECT perimeter.unbind_role('tap_app')$$, 'the role can be freed');

SELECT * FROM finish();
ROLLBACK;
