-- A bucket starts full, belongs to one tenant's user, and refills up to its burst.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 5}'), perimeter.create_tenant('tap_other', '{"burst": 1}');

SELECT is(pg_temp.flood(20), 5, 'a new user gets the burst');
SELECT pg_temp.shows(d, '{"reason": "rate_limited", "retry_after": 1, "detail": {"limit": "burst", "burst": 5}}', 'and then waits')
FROM perimeter.admit('tap_acme', 'ann', 'another agent') AS d;
SELECT is(pg_temp.flood(6, 'bob'), 5, 'another user has another bucket');
SELECT ok(admitted, 'and so has the same name in another tenant') FROM perimeter.admit('tap_other', 'ann');

SELECT pg_temp.advance(3);
SELECT is(pg_temp.flood(5), 3, 'three seconds give three tokens');
SELECT pg_temp.advance(600);
SELECT is(pg_temp.flood(7), 5, 'a long rest gives no more than the burst');

SELECT pg_temp.advance(5), perimeter.set_limits('tap_acme', '{"burst": 2}');
SELECT is(pg_temp.flood(5), 2, 'a lowered burst caps what was saved');
SELECT perimeter.set_limits('tap_acme', '{"burst": 50}');
SELECT is(pg_temp.flood(1), 0, 'a raised burst fills nothing');

SELECT * FROM finish();
ROLLBACK;
