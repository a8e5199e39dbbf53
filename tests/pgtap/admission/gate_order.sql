-- The first gate that fails gives the reason. All fail at first, and are mended one by one.
BEGIN;
\ir ../helpers.psql
SELECT plan(9);

SELECT perimeter.create_tenant('tap_acme', '{
    "max_body_bytes": 1, "burst": 0, "window_launches": 0, "require_consent": true, "max_run_cost": 0.01, "max_open_runs": 0
}');
SELECT perimeter.set_budget('tap_acme', 'daily', 0);
SELECT key_id FROM perimeter.create_key('agent', 'tap_acme', user_id => 'bob') \gset
\set launch 'perimeter.admit(''tap_acme'', ''ann'', body_bytes => 2, max_cost => 0.02)'

SELECT is(reason, 'identity_mismatch', 'identity comes first')
FROM perimeter.admit('tap_acme', 'ann', body_bytes => 2, max_cost => 0.02, key_id => :'key_id');
SELECT is(reason, 'input_too_large', 'then size') FROM :launch;
SELECT perimeter.set_limits('tap_acme', '{"max_body_bytes": 2}');
SELECT is(reason, 'rate_limited', 'then rate') FROM :launch;
SELECT perimeter.set_limits('tap_acme', '{"burst": 100}'), pg_temp.advance(100);
SELECT is(reason, 'circuit_open', 'then circuit') FROM :launch;
SELECT perimeter.set_limits('tap_acme', '{"window_launches": 100}'), perimeter.reset_circuit('tap_acme');
SELECT is(reason, 'consent_required', 'then consent') FROM :launch;
SELECT perimeter.set_consent('tap_acme', 'ann', true);
SELECT is(reason, 'run_too_costly', 'then the run cap') FROM :launch;
SELECT perimeter.set_limits('tap_acme', '{"max_run_cost": 0.02}');
SELECT is(reason, 'too_many_runs', 'then open runs') FROM :launch;
SELECT perimeter.set_limits('tap_acme', '{"max_open_runs": 1}');
SELECT is(reason, 'over_budget', 'then the budget') FROM :launch;
SELECT perimeter.set_budget('tap_acme', 'daily', 0.02);
SELECT ok(admitted, 'and then the launch is admitted') FROM :launch;

SELECT * FROM finish();
ROLLBACK;
