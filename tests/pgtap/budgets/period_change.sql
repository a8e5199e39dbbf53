-- Spend belongs to the period in which it is booked; open holds to the current one.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT pg_temp.set_clock('2027-12-31 23:59+00'), perimeter.create_tenant('tap_acme');
SELECT perimeter.set_budget('tap_acme', 'month', 1, 'month', 'user'), perimeter.set_budget('tap_acme', 'total', 5, 'total');
SELECT pg_temp.start(0.5) AS run \gset
SELECT pg_temp.spend(0.4), pg_temp.advance(120);

SELECT pg_temp.shows(b, '{"spent": 0, "held": 0.5}', 'December''s hold counts in January') FROM pg_temp.budget('month', 'ann') AS b;
SELECT perimeter.finish('tap_acme', :'run', 'succeeded', 0.3);
SELECT pg_temp.shows(b, '{"spent": 0.3, "held": 0}', 'and is charged there, leaving no negative hold') FROM pg_temp.budget('month', 'ann') AS b;

SELECT pg_temp.set_clock('2028-01-31 12:00+00');
SELECT is(resets_at, '2028-02-01 00:00+00', 'the month of 31 January ends on 1 February') FROM pg_temp.budget('month', 'ann');
SELECT pg_temp.set_clock('2028-02-29 12:00+00');
SELECT is(resets_at, '2028-03-01 00:00+00', 'that of 29 February on 1 March') FROM pg_temp.budget('month');
SELECT pg_temp.shows(b, '{"spent": 0.7, "resets_at": null}', 'a total counts everything once, and never resets') FROM pg_temp.budget('total') AS b;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
