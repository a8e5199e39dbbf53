-- prune does not destroy the evidence of tampering.
BEGIN;
\ir ../helpers.psql
SELECT plan(2);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.spend(1), pg_temp.advance(60);
ALTER TABLE perimeter_private.audit DISABLE TRIGGER USER;
UPDATE perimeter_private.audit SET body = body || ' ' WHERE tenant_id = 'tap_acme' AND seq = 2;
ALTER TABLE perimeter_private.audit ENABLE TRIGGER USER;

SELECT throws_ok($$SELECT perimeter.prune('tap_acme', pg_temp.now())$$, 'PP007', NULL, 'a broken chain is not pruned');
SELECT is(broken_at, 2::bigint, 'and still shows where it broke') FROM perimeter.verify_chain('tap_acme');

SELECT * FROM finish();
ROLLBACK;
