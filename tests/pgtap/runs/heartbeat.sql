-- A heartbeat past the hold aborts the run; false always means stop.
BEGIN;
\ir ../helpers.psql
SELECT plan(10);

SELECT perimeter.create_tenant('tap_acme');
SELECT pg_temp.start(0.10) AS run, pg_temp.start() AS cancelled \gset

SELECT ok(perimeter.heartbeat('tap_acme', :'run', 0.10), 'a cost at the hold goes on');
SELECT ok(perimeter.heartbeat('tap_acme', :'run'), 'and so does a beat with no cost');
SELECT pg_temp.shows(r, '{"status": "running", "cost_so_far": 0.10, "cost": null}', 'which keeps the last one') FROM pg_temp.run(:'run') AS r;
SELECT is(pg_temp.entries(:'run'), '{}', 'nothing is booked yet');

SELECT is(perimeter.heartbeat('tap_acme', :'run', 0.100000001), false, 'a billionth past the hold stops');
SELECT pg_temp.shows(r, '{"status": "cost_aborted", "cost": 0.100000001, "provisional": true}', 'and ends the run') FROM pg_temp.run(:'run') AS r;
SELECT is(perimeter.heartbeat('tap_acme', :'run', 5), false, 'a later beat is told the same');
SELECT is(pg_temp.entries(:'run'), '{0.100000001}', 'and books nothing more');

SELECT perimeter.finish('tap_acme', :'cancelled', 'cancelled');
SELECT is(perimeter.heartbeat('tap_acme', :'cancelled', 0), false, 'cancelling stops a worker');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
