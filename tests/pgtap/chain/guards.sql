-- Even the owner's UPDATE, DELETE and TRUNCATE are refused.
BEGIN;
\ir ../helpers.psql
SELECT plan(7);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.spend(1);

SELECT throws_ok($$UPDATE perimeter_private.audit SET body = body WHERE tenant_id = 'tap_acme'$$, 'PP007', NULL, 'UPDATE');
SELECT throws_ok($$DELETE FROM perimeter_private.audit WHERE tenant_id = 'tap_acme' AND seq = 1$$, 'PP007', NULL, 'DELETE of the first event');
SELECT throws_ok($$DELETE FROM perimeter_private.audit WHERE tenant_id = 'tap_acme' AND seq = 3$$, 'PP007', NULL, 'DELETE of the last');
SELECT throws_ok('TRUNCATE perimeter_private.audit', 'PP007', NULL, 'TRUNCATE');
SELECT throws_ok('TRUNCATE perimeter_private.ledger', 'PP007', NULL, 'TRUNCATE of the ledger');

SELECT pg_temp.advance(60), perimeter.reset_circuit('tap_acme');
SELECT done FROM perimeter.prune('tap_acme', pg_temp.now());
SELECT throws_ok($$DELETE FROM perimeter_private.audit WHERE tenant_id = 'tap_acme' AND seq = 4$$, 'PP007', NULL, 'DELETE just past an anchor');
SELECT is_empty($$
    SELECT tgname FROM pg_trigger WHERE tgrelid = 'perimeter_private.audit'::regclass AND pg_get_triggerdef(oid) ~ 'INSERT'
$$, 'nothing fires on INSERT, so a restore does not rehash');

SELECT * FROM finish();
ROLLBACK;
