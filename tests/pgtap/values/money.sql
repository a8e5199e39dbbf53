-- Money is exact to nine places; finer input rounds up.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme', '{"window_spend": null, "max_run_cost": 0.4999999991}');

SELECT is(max_run_cost, 0.5, 'a limit rounds up') FROM perimeter.tenants WHERE tenant_id = 'tap_acme';
SELECT is(held, 0.000000001, 'a hold never rounds to nothing') FROM perimeter.admit('tap_acme', 'ann', max_cost => 1e-30);
SELECT is(held, 0.1, 'trailing zeros are not finer') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.100000000000);
SELECT pg_temp.spend(0.0000000011);
SELECT is(data -> 'cost', '"0.000000002"', 'a cost rounds up, and is sealed as a plain string') FROM pg_temp.last_event();
SELECT pg_temp.spend(3000000000), pg_temp.spend(3000000000.000000001);
SELECT is(spend, 6000000000.000000003, 'billions and billionths add up exactly') FROM pg_temp.circuit();
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
