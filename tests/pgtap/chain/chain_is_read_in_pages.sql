BEGIN;
\ir ../helpers.psql
SELECT plan(6);
SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.make_role('tap_admin', 'perimeter_admin'), perimeter.bind_role('tap_admin', 'tap_acme');
SELECT pg_temp.launch();
SELECT pg_temp.make_role('tap_service', 'perimeter_service', 'perimeter_all_tenants');
SELECT is(pg_temp.outcome($$SELECT perimeter.read_chain('tap_acme')$$, 'tap_service'), '42501', 'a service reads no chain');
SELECT is(pg_temp.outcome($$SELECT perimeter.read_chain('tap_acme')$$, 'tap_admin'), 'ok', 'an admin reads its own');
SELECT is(pg_temp.outcome($$SELECT perimeter.read_chain('tap_other')$$, 'tap_admin'), 'PP001', 'and no other');
SELECT results_eq($$SELECT seq FROM perimeter.read_chain('tap_acme')$$, 'VALUES (1::bigint), (2), (3)', 'from its start');
SELECT results_eq(
    $$SELECT seq, at, type FROM perimeter.read_chain('tap_acme', 1, 1)$$,
    $$VALUES (2::bigint, '2030-01-07T12:00:00.000000Z', 'role.bound')$$, 'or a page at a time'
);
SELECT pg_temp.rejects($$SELECT perimeter.read_chain('tap_acme', 0, 10001)$$, 'max_events');

SELECT * FROM finish();
ROLLBACK;
