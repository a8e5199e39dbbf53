-- The breaker stays open until the later of its cooldown and its window's end.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT perimeter.create_tenant('tap_acme', '{"window_seconds": 300, "cooldown_seconds": 120, "window_spend": 1}');

SELECT pg_temp.advance(10), pg_temp.spend(1);
SELECT is(retry_after, 290, 'tripped at 10 s, it waits for the window') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(289.5);
SELECT is(retry_after, 1, 'to its last moment') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(0.5);
SELECT is(pg_temp.launch(), 'admitted', 'and no longer');

SELECT pg_temp.advance(290), pg_temp.spend(1);
SELECT is(retry_after, 120, 'tripped at 290 s, it waits for the cooldown') FROM perimeter.admit('tap_acme', 'ann');
SELECT pg_temp.advance(119.999999);
SELECT pg_temp.shows(d, '{"reason": "circuit_open", "retry_after": 1, "detail": {"limit": "cooldown_seconds"}}', 'into the next window')
FROM perimeter.admit('tap_acme', 'ann') AS d;
SELECT pg_temp.shows(c, '{"spend": 0, "is_open": true}', 'whose counters are empty') FROM pg_temp.circuit() AS c;
SELECT pg_temp.advance(0.000001);
SELECT pg_temp.shows(c, '{"open_until": null, "is_open": false}', 'then it closes by itself') FROM pg_temp.circuit() AS c;
SELECT is(pg_temp.launch(), 'admitted', 'and admits');

SELECT * FROM finish();
ROLLBACK;
