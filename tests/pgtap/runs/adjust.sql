-- An operator sets an ended run's cost against an invoice.
BEGIN;
\ir ../helpers.psql
SELECT plan(11);

SELECT perimeter.create_tenant('tap_acme', '{"window_spend": 3}'), perimeter.set_budget('tap_acme', 'daily', 10);
SELECT pg_temp.start() AS run \gset

SELECT pg_temp.rejects(format($$SELECT perimeter.adjust('tap_acme', %L, 1, 'an open run')$$, :'run'), 'run_id');
SELECT pg_temp.rejects(format($$SELECT perimeter.adjust('tap_acme', %L, 1, 'a refusal')$$, run_id), 'run_id')
FROM perimeter.admit('tap_acme', 'ann', max_cost => 9);

SELECT perimeter.finish('tap_acme', :'run', 'succeeded', 1), pg_temp.advance(86400);
SELECT is(perimeter.adjust('tap_acme', :'run', 4, 'invoice 7'), 3.0, 'it returns the difference');
SELECT pg_temp.shows(e, '{"data": {"cost": "4", "amount": "3", "reason": "invoice 7"}}', 'which is sealed with its reason')
FROM pg_temp.last_event('spend.adjusted') AS e;
SELECT is(spent, 3.0, 'and counts today') FROM pg_temp.budget('daily');
SELECT is(pg_temp.launch(), 'circuit_open', 'in the breaker too');

SELECT is(perimeter.adjust('tap_acme', :'run', 0.25, 'credit note'), -3.75, 'it can be done again, downwards');
SELECT results_eq(
    $$SELECT day, spent FROM perimeter.spend_by_day WHERE tenant_id = 'tap_acme' ORDER BY day$$,
    $$VALUES (date '2030-01-07', 0.25), ('2030-01-08', 0)$$, 'no day gets back more than it paid'
);
SELECT pg_temp.shows(r, '{"status": "succeeded", "cost": 0.25}', 'the run has the new cost') FROM pg_temp.run(:'run') AS r;

SELECT perimeter.reset_circuit('tap_acme');
SELECT pg_temp.start() AS run \gset
SELECT perimeter.finish('tap_acme', :'run', 'failed'), perimeter.adjust('tap_acme', :'run', 0.1, 'invoice 8');
SELECT is(perimeter.finish('tap_acme', :'run', 'failed', 0.4), false, 'a late finish does not undo an adjustment');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
