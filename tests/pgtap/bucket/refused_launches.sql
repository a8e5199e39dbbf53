-- A token stays spent when a later gate refuses; an earlier gate takes none.
BEGIN;
\ir ../helpers.psql
SELECT plan(3);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 2, "max_body_bytes": 10}');

SELECT pg_temp.flood(1, 'ann', max_cost => 99);
SELECT is(pg_temp.flood(2, 'ann'), 1, 'the run cap leaves the token spent');

SELECT perimeter.admit('tap_acme', 'bob', body_bytes => 11);
SELECT is(pg_temp.flood(3, 'bob'), 2, 'size takes no token');

SELECT key_id FROM perimeter.create_key('agent', 'tap_acme', user_id => 'cat') \gset
SELECT perimeter.admit('tap_acme', 'dan', key_id => :'key_id');
SELECT is((pg_temp.flood(3, 'cat'), pg_temp.flood(3, 'dan')), (2, 2), 'nor does identity, from either user');

SELECT * FROM finish();
ROLLBACK;
