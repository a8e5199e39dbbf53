-- A new or changed budget counts the spend and the holds that are already there.
BEGIN;
\ir ../helpers.psql
SELECT plan(7);

SELECT perimeter.create_tenant('tap_acme');
SELECT pg_temp.spend(1, 'ann', 'intake'), pg_temp.advance(86400), pg_temp.spend(2, 'ann'), pg_temp.spend(4, 'bob', 'intake');
SELECT pg_temp.start(0.5, 'ann', 'intake') AS run \gset

SELECT perimeter.set_budget('tap_acme', 'b', 10);
SELECT pg_temp.shows(b, '{"spent": 6, "held": 0.5}', 'a new budget counts today') FROM pg_temp.budget('b') AS b;
SELECT perimeter.set_budget('tap_acme', 'b', 20);
SELECT pg_temp.shows(b, '{"spent": 6, "remaining": 13.5}', 'a new amount keeps the count') FROM pg_temp.budget('b') AS b;
SELECT perimeter.set_budget('tap_acme', 'b', 20, 'week');
SELECT is(spent, 7.0, 'a new period counts anew') FROM pg_temp.budget('b');
SELECT perimeter.set_budget('tap_acme', 'b', 20, 'week', 'user');
SELECT pg_temp.shows(b, '{"spent": 3, "held": 0.5}', 'and so does a new scope') FROM pg_temp.budget('b', 'ann') AS b;
SELECT perimeter.set_budget('tap_acme', 'b', 20, 'week', 'agent', 'intake');
SELECT pg_temp.shows(b, '{"spent": 5, "held": 0.5}', 'and a named subject') FROM pg_temp.budget('b', 'intake') AS b;

SELECT perimeter.finish('tap_acme', :'run', 'succeeded', 0.25);
SELECT pg_temp.shows(b, '{"spent": 5.25, "held": 0}', 'a hold older than its budget is released') FROM pg_temp.budget('b', 'intake') AS b;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
