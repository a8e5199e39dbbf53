-- A budget of zero means zero, and only dropping a budget lifts it.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'frozen', 0);

SELECT pg_temp.shows(e, '{"type": "budget.set", "data": {"budget": "frozen", "amount": "0"}}', 'setting is sealed') FROM pg_temp.last_event() AS e;
SELECT pg_temp.shows(d, '{"reason": "over_budget", "retry_after": null}', 'no period will have room') FROM perimeter.admit('tap_acme', 'ann', max_cost => 0.01) AS d;
SELECT perimeter.drop_budget('tap_acme', 'frozen');
SELECT pg_temp.shows(e, '{"type": "budget.dropped", "data": {"budget": "frozen"}}', 'dropping is sealed') FROM pg_temp.last_event() AS e;
SELECT is(pg_temp.launch(), 'admitted', 'and lifts it');
SELECT throws_ok($$SELECT perimeter.drop_budget('tap_acme', 'frozen')$$, 'PP005', NULL, 'it cannot be dropped twice');

SELECT * FROM finish();
ROLLBACK;
