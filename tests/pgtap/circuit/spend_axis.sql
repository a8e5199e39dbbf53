-- The breaker trips when recorded spend reaches window_spend.
BEGIN;
\ir ../helpers.psql
SELECT plan(10);

SELECT perimeter.create_tenant('tap_acme', '{"window_spend": 1, "max_run_cost": 5, "run_timeout_seconds": 9999}');
SELECT pg_temp.start(5) AS late, pg_temp.start(5) AS later \gset

SELECT pg_temp.spend(0.999999999);
SELECT is(pg_temp.launch(), 'admitted', 'holds do not count, and a billionth short is not the ceiling');
SELECT pg_temp.spend(0.000000001, 'bob');
SELECT is(open_until, '2030-01-07 13:00+00', 'the ending that reaches it opens the breaker') FROM pg_temp.circuit();
SELECT pg_temp.shows(e, '{"type": "circuit.opened", "data": {"limit": "window_spend", "spend": "1"}}', 'and seals that') FROM pg_temp.last_event() AS e;
SELECT pg_temp.shows(d, '{
    "reason": "circuit_open", "retry_after": 3600, "detail": {"limit": "window_spend", "spend": "1", "window_spend": "1"}
}', 'every user is refused') FROM perimeter.admit('tap_acme', 'cat') AS d;

SELECT pg_temp.advance(3599), perimeter.finish('tap_acme', :'late', 'succeeded', 5);
SELECT is(open_until, '2030-01-07 13:00+00', 'spend while it is open does not extend it') FROM pg_temp.circuit();
SELECT is(pg_temp.sealed('circuit.opened'), 1, 'nor open it again');
SELECT pg_temp.advance(1);
SELECT is(pg_temp.launch(), 'admitted', 'the next window admits');
SELECT perimeter.finish('tap_acme', :'later', 'succeeded', 1);
SELECT is(open_until, '2030-01-07 14:00+00', 'and can trip at the very moment that the breaker closed') FROM pg_temp.circuit();

SELECT pg_temp.advance(3600), perimeter.set_limits('tap_acme', '{"window_spend": null}'), pg_temp.spend(1000000);
SELECT is(pg_temp.launch(), 'admitted', 'null turns the axis off');
SELECT perimeter.set_limits('tap_acme', '{"window_spend": 1000000}');
SELECT is(pg_temp.launch(), 'circuit_open', 'a ceiling lowered to the spend trips at the next launch');

SELECT * FROM finish();
ROLLBACK;
