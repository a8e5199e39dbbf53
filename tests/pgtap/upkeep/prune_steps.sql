-- prune works in bounded steps, and the books agree after each.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 0}');
SELECT count(*) FROM generate_series(1, 3) AS n,
    perimeter.admit_many('tap_acme', to_jsonb(array_fill(jsonb_build_object('user_id', 'user' || n), '{700}')));
SELECT pg_temp.advance(60);

SELECT pg_temp.shows(p, '{"runs": 1000, "events": 2000, "done": false}', 'the first step stops at its bounds') FROM perimeter.prune('tap_acme', pg_temp.now()) AS p;
SELECT pg_temp.books_agree();
SELECT pg_temp.shows(p, '{"runs": 1000, "events": 101, "done": false}', 'the second goes on') FROM perimeter.prune('tap_acme', pg_temp.now()) AS p;
SELECT pg_temp.books_agree();
SELECT pg_temp.shows(p, '{"runs": 100, "events": 0, "done": true}', 'the last says so') FROM perimeter.prune('tap_acme', pg_temp.now()) AS p;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
