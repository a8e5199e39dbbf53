-- Windows tumble, aligned to the Unix epoch.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme', '{"window_seconds": 7000}');
SELECT pg_temp.set_clock(to_timestamp(7000 * 270000 - 1));
SELECT pg_temp.start() AS straddler \gset
SELECT pg_temp.spend(2);

SELECT is((spend, launches, resets_at), (2.0, 2::bigint, to_timestamp(7000 * 270000)), 'a window ends on a multiple of its length') FROM pg_temp.circuit();
SELECT pg_temp.advance(1);
SELECT pg_temp.shows(c, '{"spend": 0, "launches": 0}', 'the next is empty with no write') FROM pg_temp.circuit() AS c;
SELECT perimeter.finish('tap_acme', :'straddler', 'succeeded', 3);
SELECT pg_temp.shows(c, '{"spend": 3, "launches": 0}', 'spend counts where it is recorded') FROM pg_temp.circuit() AS c;

SELECT pg_temp.advance(-10), pg_temp.spend(1);
SELECT pg_temp.shows(c, '{"spend": 4, "launches": 1}', 'a clock that steps back empties nothing') FROM pg_temp.circuit() AS c;
SELECT pg_temp.advance(20), perimeter.set_limits('tap_acme', '{"window_seconds": 1000}');
SELECT is((spend, resets_at), (4.0, to_timestamp(7000 * 270000 + 1000)), 'a new length keeps the counters') FROM pg_temp.circuit();

SELECT * FROM finish();
ROLLBACK;
