-- The breaker trips when a launch reaches it with window_launches already admitted.
BEGIN;
\ir ../helpers.psql
SELECT plan(9);

SELECT perimeter.create_tenant('tap_acme', '{"window_launches": 3, "burst": 10}');

SELECT pg_temp.flood(20, 'flooder', max_cost => 99);
SELECT pg_temp.shows(c, '{"launches": 0, "open_until": null}', 'a refused flood does not feed it') FROM pg_temp.circuit() AS c;
SELECT is(pg_temp.flood(3), 3, 'launches up to the ceiling are admitted');
SELECT is(pg_temp.launch('flooder'), 'rate_limited', 'a launch stopped earlier does not reach the gate');
SELECT pg_temp.shows(c, '{"launches": 3, "open_until": null}', 'so it is still closed') FROM pg_temp.circuit() AS c;

SELECT pg_temp.shows(d, '{
    "reason": "circuit_open", "retry_after": 3600, "detail": {"limit": "window_launches", "launches": 3, "window_launches": 3}
}', 'the next launch trips it') FROM perimeter.admit('tap_acme', 'bob') AS d;
SELECT pg_temp.advance(3599), pg_temp.flood(3);
SELECT is((launches, open_until), (3::bigint, timestamptz '2030-01-07 13:00+00'), 'refusals neither count nor extend it') FROM pg_temp.circuit();
SELECT is(pg_temp.sealed('circuit.opened'), 1, 'it opened once');

SELECT pg_temp.advance(1), perimeter.set_limits('tap_acme', '{"window_launches": null}');
SELECT is(pg_temp.flood(5, 'cat'), 5, 'null turns the axis off');
SELECT perimeter.set_limits('tap_acme', '{"window_launches": 0}');
SELECT pg_temp.shows(d, '{"reason": "circuit_open", "retry_after": null}', 'under a ceiling of zero no wait helps') FROM perimeter.admit('tap_acme', 'dan') AS d;

SELECT * FROM finish();
ROLLBACK;
