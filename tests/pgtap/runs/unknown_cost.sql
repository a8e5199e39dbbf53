-- An unknown cost books the hold, or zero for a run that never left the queue.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme');
SELECT pg_temp.start(0.3) AS running, pg_temp.start(0.4, payload => '1') AS claimed, pg_temp.start(0.5, payload => '2') AS queued \gset
SELECT perimeter.claim('tap_acme'), perimeter.heartbeat('tap_acme', :'running', 0.1);
SELECT perimeter.finish('tap_acme', run, 'cancelled') FROM unnest(ARRAY[:'running', :'claimed', :'queued']::uuid[]) AS run;

SELECT pg_temp.shows(r, '{"cost": 0.3, "provisional": true}', 'the hold, when it is above cost_so_far') FROM pg_temp.run(:'running') AS r;
SELECT is(pg_temp.entries(:'claimed'), '{0.4}', 'the hold, for a claimed run');
SELECT is(pg_temp.entries(:'queued'), '{0}', 'zero, for a queued one');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
