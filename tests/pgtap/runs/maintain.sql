-- maintain expires leases and drops idle buckets, for the tenants in reach.
BEGIN;
\ir ../helpers.psql
SELECT plan(7);

SELECT pg_temp.hide_other_tenants();
SELECT perimeter.create_tenant('tap_acme', '{"burst": 3, "refill_per_second": 0.002}'), perimeter.create_tenant('tap_other');
SELECT pg_temp.shows(m, '{"expired_runs": 0, "dropped_buckets": 0}', 'at first there is nothing to do') FROM perimeter.maintain() AS m;

SELECT pg_temp.flood(1, 'idle'), pg_temp.flood(3, 'busy');
SELECT perimeter.admit('tap_other', 'ann');
SELECT pg_temp.make_role('tap_service', 'perimeter_service'), perimeter.bind_role('tap_service', 'tap_acme');
SELECT pg_temp.become('tap_service'), pg_temp.advance(899);
SELECT pg_temp.shows(m, '{"expired_runs": 0, "dropped_buckets": 1}', 'only a full bucket is dropped') FROM perimeter.maintain() AS m;
SELECT pg_temp.advance(1);
SELECT is(expired_runs, 4, 'a bound login expires its own tenant''s runs') FROM perimeter.maintain();
SELECT is((pg_temp.flood(4, 'idle'), pg_temp.flood(4, 'busy')), (3, 1), 'no decision is changed by it');

SELECT pg_temp.become();
SELECT pg_temp.shows(m, '{"expired_runs": 1, "dropped_buckets": 1}', 'the owner reaches the rest') FROM perimeter.maintain() AS m;
SELECT pg_temp.shows(m, '{"expired_runs": 0, "dropped_buckets": 0}', 'and nothing is done twice') FROM perimeter.maintain() AS m;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
