-- retry_after is the true wait for a token, rounded up, or NULL if none will come.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 1, "refill_per_second": 0.5}');
SELECT pg_temp.flood(1);

SELECT is(retry_after, 2, 'a wait of exactly 2 s is 2') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(0.1);
SELECT is(retry_after, 2, '1.9 s is 2') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(2);
SELECT is(pg_temp.launch(), 'admitted', 'and a retry then succeeds');
SELECT pg_temp.advance(1.8);
SELECT is(retry_after, 1, '0.2 s is 1') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(1);
SELECT is(pg_temp.launch(), 'admitted', 'and a retry then succeeds');

SELECT perimeter.set_limits('tap_acme', '{"refill_per_second": 1e-12}');
SELECT is(retry_after, 2147483647, 'a wait too long for an integer is the longest') FROM perimeter.admit('tap_acme', 'ann');
SELECT perimeter.set_limits('tap_acme', '{"refill_per_second": 0}'), pg_temp.advance(86400);
SELECT pg_temp.shows(d, '{"reason": "rate_limited", "retry_after": null}', 'with no refill, no wait helps') FROM perimeter.admit('tap_acme', 'ann') AS d;
SELECT perimeter.set_limits('tap_acme', '{"burst": 0, "refill_per_second": 1}');
SELECT pg_temp.shows(d, '{"reason": "rate_limited", "retry_after": null}', 'nor with no burst') FROM perimeter.admit('tap_acme', 'new') AS d;

SELECT * FROM finish();
ROLLBACK;
