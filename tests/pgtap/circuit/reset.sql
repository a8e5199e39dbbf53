-- reset_circuit closes the breaker and zeroes its window.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme', '{"window_spend": 1}');
SELECT pg_temp.start() AS early \gset
SELECT perimeter.finish('tap_acme', :'early', 'succeeded', 1);
SELECT pg_temp.advance(1), perimeter.reset_circuit('tap_acme');

SELECT pg_temp.shows(c, '{"spend": 0, "launches": 0, "open_until": null}', 'it is closed and empty') FROM pg_temp.circuit() AS c;
SELECT pg_temp.shows(e, '{"type": "circuit.reset", "data": {"was_open": true}}', 'the reset is sealed') FROM pg_temp.last_event() AS e;
SELECT is(pg_temp.entries(:'early'), '{1}', 'the ledger keeps the spend');

SELECT pg_temp.spend(0.6), perimeter.adjust('tap_acme', :'early', 0, 'invoice');
SELECT is(spend, 0.6, 'a refund of spend from before the reset frees nothing') FROM pg_temp.circuit();
SELECT pg_temp.spend(0.4);
SELECT is(pg_temp.launch(), 'circuit_open', 'it can trip again in the same window');

SELECT * FROM finish();
ROLLBACK;
