-- Of several short budgets a refusal names the tightest, and waits for the last to reset.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.spend(1);
SELECT perimeter.set_budget('tap_acme', 'hourly', 1.1, 'hour'), perimeter.set_budget('tap_acme', 'daily', 1.3, 'day', 'user');

SELECT pg_temp.shows(d, '{"retry_after": 43200, "detail": {"budget": "hourly", "remaining": "0.1"}}', 'both are short')
FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.5) AS d;
SELECT is(retry_after, 3600, 'one with exactly enough room adds no wait') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.3);
SELECT perimeter.set_budget('tap_acme', 'ever', 1.4, 'total');
SELECT is(retry_after, NULL, 'no wait helps against a total') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.5);
SELECT is(pg_temp.launch(max_cost => 0.1), 'admitted', 'a hold of what remains fits them all');

SELECT * FROM finish();
ROLLBACK;
