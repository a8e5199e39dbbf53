-- A launch is refused when spent + held + its hold would pass the amount.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'daily', 0.30);
SELECT pg_temp.start(0.10) AS first \gset
SELECT perimeter.finish('tap_acme', :'first', 'succeeded', 0.10);
SELECT pg_temp.start(0.10, 'bob') AS second \gset

SELECT pg_temp.shows(d, '{"reason": "over_budget", "retry_after": 43200, "detail": {
    "limit": "budget", "budget": "daily", "amount": "0.3", "spent": "0.1", "held": "0.1", "remaining": "0.1"
}}', 'a billionth too much is refused, with the figures') FROM perimeter.admit('tap_acme', 'cat', max_cost => 0.100000001) AS d;
SELECT is(pg_temp.launch(max_cost => 0.10), 'admitted', 'three tenths fit 0.30 exactly');
SELECT is(pg_temp.launch(max_cost => 0.10), 'over_budget', 'the fourth does not');
SELECT pg_temp.shows(b, '{"amount": 0.30, "spent": 0.10, "held": 0.20, "remaining": 0}', 'the view agrees') FROM pg_temp.budget('daily') AS b;
SELECT is(pg_temp.launch(max_cost => 0), 'admitted', 'a hold of nothing fits a budget that is exactly full');

SELECT perimeter.finish('tap_acme', :'second', 'succeeded', 0.04);
SELECT is(pg_temp.flood(3, max_cost => 0.03), 2, 'what a run did not use is free again');
SELECT pg_temp.spend(1);
SELECT pg_temp.shows(d, '{"reason": "over_budget", "detail": {"remaining": "0"}}', 'a budget that was overrun admits nothing')
FROM perimeter.admit('tap_acme', 'ann', max_cost => 0) AS d;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
