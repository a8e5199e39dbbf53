-- With a burst of 0 nobody passes, and nobody is left with an empty bucket for it.
BEGIN;
\ir ../helpers.psql
SELECT plan(2);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 0, "refill_per_second": 0}');
SELECT is(reason, 'rate_limited', 'there is no token') FROM perimeter.admit('tap_acme', 'ann');
SELECT perimeter.set_limits('tap_acme', '{"burst": 1}');
SELECT ok(admitted, 'the user starts full, like any new one') FROM perimeter.admit('tap_acme', 'ann');

SELECT * FROM finish();
ROLLBACK;
