-- A bound login stays itself, whatever role it sets.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other'), pg_temp.make_role('tap_operator', 'perimeter_operator');
-- A test has one login, the owner's, which bind_role would refuse.
INSERT INTO perimeter_private.bindings (role_id, role_name, tenant_id, updated_at)
VALUES (quote_ident(session_user)::regrole, session_user, 'tap_acme', pg_temp.now());
SELECT pg_temp.become('tap_operator');

SELECT is(pg_temp.outcome($$SELECT perimeter.admit('tap_other', 'ann')$$), 'PP001', 'SET ROLE reaches no other tenant');
SELECT is(array_agg(tenant_id), '{tap_acme}', 'and shows none') FROM perimeter.tenants;
SELECT is(pg_temp.launch(), 'admitted', 'its own tenant is in reach');
SELECT is(actor ->> 'role', session_user::text, 'and the login is what is sealed') FROM pg_temp.last_event();

SELECT * FROM finish();
ROLLBACK;
