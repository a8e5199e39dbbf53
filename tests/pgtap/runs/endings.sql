-- run_endings follows the chain for runs that have ended.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.spend(1);
SELECT pg_temp.shows(e, '{"last_seq": 3}', 'with no cursor it gives the head') FROM perimeter.run_endings('tap_acme') AS e;
SELECT is(run_ids, '{}', 'and no runs') FROM perimeter.run_endings('tap_acme');

SELECT pg_temp.start() AS older, pg_temp.start() AS newer, pg_temp.start(), pg_temp.flood(1, max_cost => 99) \gset
SELECT perimeter.finish('tap_acme', :'newer', 'failed'), perimeter.finish('tap_acme', :'older', 'succeeded', 1);
SELECT is((last_seq, run_ids), (9::bigint, ARRAY[:'newer', :'older']::uuid[]), 'then the endings since, in order, and no refusal')
FROM perimeter.run_endings('tap_acme', 3);
SELECT is(run_ids, '{}', 'and none twice') FROM perimeter.run_endings('tap_acme', 9);
SELECT pg_temp.rejects($$SELECT perimeter.run_endings('tap_acme', -1)$$, 'after_seq');

SELECT * FROM finish();
ROLLBACK;
