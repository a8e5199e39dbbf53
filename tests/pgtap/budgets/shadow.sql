-- A shadow budget reports and never refuses.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'trial', 0.1, shadow => true);

SELECT pg_temp.shows(d, '{"admitted": true, "held": 0.5, "detail": {"would_refuse": "over_budget", "budget": "trial"}}', 'it admits and reports')
FROM perimeter.admit('tap_acme', 'ann') AS d;
SELECT is(pg_temp.launch(max_cost => 9), 'run_too_costly', 'it waives no other gate');

SELECT perimeter.set_budget('tap_acme', 'real', 0.9);
SELECT pg_temp.shows(d, '{"admitted": false, "detail": {"budget": "real"}}', 'nor an enforced budget, though that is less short')
FROM perimeter.admit('tap_acme', 'ann') AS d;
SELECT perimeter.set_budget('tap_acme', 'trial', 0.1);
SELECT is(pg_temp.launch(max_cost => 0.1), 'over_budget', 'once enforced, it refuses');

SELECT * FROM finish();
ROLLBACK;
