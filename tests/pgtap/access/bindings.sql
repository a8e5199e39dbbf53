-- A binding confines one role, and never passes to another.
BEGIN;
\ir ../helpers.psql
SELECT plan(13);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.make_role('tap App', 'perimeter_service'), perimeter.bind_role('tap App', 'tap_acme');
\set launch 'SELECT pg_temp.launch()'
\set elsewhere 'SELECT perimeter.admit(''tap_other'', ''ann'')'

SELECT pg_temp.shows(e, '{"type": "role.bound", "data": {"role_name": "tap App"}}', 'binding is sealed') FROM pg_temp.last_event() AS e;
SELECT is(pg_temp.outcome(:'launch', 'tap App'), 'ok', 'the role reaches its tenant');
SELECT perimeter.bind_role('tap App', 'tap_other');
SELECT is(ARRAY[pg_temp.outcome(:'launch', 'tap App'), pg_temp.outcome(:'elsewhere', 'tap App')], '{PP001,ok}', 'binding again moves it');
SELECT is(type, 'role.unbound', 'and the tenant that it left is told') FROM pg_temp.last_event();

ALTER ROLE "tap App" RENAME TO tap_renamed;
SELECT is(pg_temp.outcome(:'elsewhere', 'tap_renamed'), 'PP001', 'a renamed role reaches nothing');
SELECT perimeter.bind_role('tap_renamed', 'tap_acme');
SELECT is(pg_temp.outcome(:'launch', 'tap_renamed'), 'ok', 'until it is bound again');

DROP ROLE tap_renamed;
SELECT pg_temp.make_role('tap_renamed', 'perimeter_service');
SELECT is(pg_temp.outcome(:'launch', 'tap_renamed'), 'PP001', 'a later role of the same name does not get the binding');
SELECT is(in_force, false, 'which the view shows') FROM perimeter.bindings WHERE role_name = 'tap_renamed';

SELECT perimeter.bind_role('tap_renamed', 'tap_acme'), perimeter.unbind_role('tap_renamed');
SELECT is(pg_temp.outcome(:'launch', 'tap_renamed'), 'PP001', 'unbinding ends the reach');
SELECT throws_ok($$SELECT perimeter.unbind_role('tap_renamed')$$, 'PP005', NULL, 'and cannot be done twice');
SELECT pg_temp.rejects(format($$SELECT perimeter.bind_role(%L, 'tap_acme')$$, r), 'role_name') FROM unnest(ARRAY[session_user, 'perimeter_service']) AS r;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
