-- A clock that steps back neither takes tokens nor gives any twice.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 5}');
SELECT pg_temp.flood(2), pg_temp.advance(-60);

SELECT is(pg_temp.flood(5), 3, 'three tokens left are three tokens still');
SELECT is(retry_after, 61, 'the wait includes the step') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(60);
SELECT is(pg_temp.flood(5), 0, 'the minute that passes again refills nothing');
SELECT pg_temp.advance(1);
SELECT is(pg_temp.flood(5), 1, 'the next second does');

SELECT * FROM finish();
ROLLBACK;
