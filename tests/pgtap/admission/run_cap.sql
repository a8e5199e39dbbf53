-- A launch may not ask to hold more than max_run_cost.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme');

SELECT is(pg_temp.launch(max_cost => 0.50), 'admitted', 'a hold at the cap passes');
SELECT pg_temp.shows(d, '{
    "reason": "run_too_costly", "retry_after": null,
    "detail": {"limit": "max_run_cost", "max_run_cost": "0.5", "max_cost": "0.500000001"}
}', 'a billionth more does not') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.500000001) AS d;
SELECT is(held, 0.0, 'a hold of zero is zero, and not the default') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0);

SELECT perimeter.set_limits('tap_acme', '{"max_run_cost": 0}');
SELECT is(pg_temp.launch(max_cost => 0.01), 'run_too_costly', 'a cap of zero means zero');
SELECT is(pg_temp.launch(), 'admitted', 'the default hold always fits the cap');

SELECT * FROM finish();
ROLLBACK;
