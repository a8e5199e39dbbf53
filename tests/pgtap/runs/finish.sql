-- finish books a run's real cost, once, and releases its hold.
BEGIN;
\ir ../helpers.psql
SELECT plan(12);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'daily', 100);
SELECT pg_temp.start() AS run \gset

SAVEPOINT undone;
SELECT perimeter.finish('tap_acme', :'run', 'succeeded', 0.20);
ROLLBACK TO undone;

SELECT ok(perimeter.finish('tap_acme', :'run', 'succeeded', 0.20), 'the first finish that lasts returns true');
SELECT pg_temp.shows(e, '{"type": "run.finished", "data": {"status": "succeeded", "cost": "0.2"}}', 'and is sealed') FROM pg_temp.last_event() AS e;
SELECT is(perimeter.finish('tap_acme', :'run', 'failed', 0.40, 'late'), false, 'a second returns false');
SELECT pg_temp.shows(r, '{"status": "succeeded", "cost": 0.20, "error": null}', 'and changes nothing') FROM pg_temp.run(:'run') AS r;
SELECT is((pg_temp.entries(:'run'), pg_temp.sealed('run.finished')), ('{0.20}'::numeric[], 1), 'there is one entry and one event');
SELECT pg_temp.shows(b, '{"spent": 0.20, "held": 0}', 'the budget has the spend, and not the hold') FROM pg_temp.budget('daily') AS b;
SELECT pg_temp.shows(c, '{"spend": 0.20, "held": 0, "open_runs": 0}', 'and so has the breaker') FROM pg_temp.circuit() AS c;

SELECT pg_temp.start(0.1) AS run \gset
SELECT perimeter.finish('tap_acme', :'run', 'failed', 7, repeat('x', 5000));
SELECT is(pg_temp.entries(:'run'), '{7}', 'a failure is booked too, in full, above its hold');
SELECT is(length(error), 2000, 'a long error is cut, and not refused') FROM pg_temp.run(:'run');

SELECT pg_temp.start(payload => '"secret"') AS run \gset
SELECT perimeter.finish('tap_acme', :'run', 'cost_aborted', 0);
SELECT is(pg_temp.entries(:'run'), '{0}', 'a cost of zero is zero');
SELECT is(payload, NULL, 'the payload is dropped') FROM perimeter_private.runs WHERE tenant_id = 'tap_acme' AND run_id = :'run';
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
