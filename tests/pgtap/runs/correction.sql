-- The first real cost corrects a provisional one, by one more entry.
BEGIN;
\ir ../helpers.psql
SELECT plan(11);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'daily', 10);
SELECT pg_temp.start(0.50) AS run \gset
SELECT pg_temp.advance(901), pg_temp.flood(1, max_cost => 0);

SELECT is(perimeter.finish('tap_acme', :'run', 'succeeded'), false, 'a finish with no cost corrects nothing');
SELECT ok(perimeter.finish('tap_acme', :'run', 'succeeded', 0.20), 'one with a cost does');
SELECT is(perimeter.finish('tap_acme', :'run', 'succeeded', 0.20), false, 'once');
SELECT is(pg_temp.entries(:'run'), '{0.50,-0.30}', 'the charge stays, beside its refund');
SELECT pg_temp.shows(r, '{"status": "expired", "cost": 0.20, "provisional": false}', 'the status is kept') FROM pg_temp.run(:'run') AS r;
SELECT pg_temp.shows(e, '{"type": "run.corrected", "data": {"cost": "0.2", "amount": "-0.3"}}', 'it is sealed') FROM pg_temp.last_event() AS e;
SELECT is((b.spent, c.spend), (0.20, 0.20), 'budget and breaker have 0.20 in all') FROM pg_temp.budget('daily') AS b, pg_temp.circuit() AS c;

SELECT pg_temp.start(0.1) AS run \gset
SELECT perimeter.heartbeat('tap_acme', :'run', 0.3);
SELECT ok(perimeter.finish('tap_acme', :'run', 'failed', 0.35), 'a heartbeat''s abort is corrected too');
SELECT is(pg_temp.entries(:'run'), '{0.3,0.05}', 'upwards');

SELECT pg_temp.start(0.1) AS run \gset
SELECT perimeter.finish('tap_acme', :'run', 'cancelled'), perimeter.finish('tap_acme', :'run', 'failed', 0.1);
SELECT is(perimeter.finish('tap_acme', :'run', 'failed', 0.2), false, 'a cost that was confirmed is final too');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
