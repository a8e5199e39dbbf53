-- If a window fills during a cooldown, the true wait is for that window's end.
BEGIN;
\ir ../helpers.psql
SELECT plan(3);

SELECT perimeter.create_tenant('tap_acme', '{"window_seconds": 300, "cooldown_seconds": 120, "window_spend": 1}');
SELECT pg_temp.start() AS late \gset
SELECT pg_temp.advance(290), pg_temp.spend(1);
SELECT pg_temp.advance(20), perimeter.finish('tap_acme', :'late', 'succeeded', 1);

SELECT is(open_until, '2030-01-07 12:06:50+00', 'the spend does not extend the cooldown') FROM pg_temp.circuit();
SELECT is(retry_after, 290, 'but the wait told is the window''s') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(290);
SELECT is(pg_temp.launch(), 'admitted', 'and a retry then succeeds');

SELECT * FROM finish();
ROLLBACK;
