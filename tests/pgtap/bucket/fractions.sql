-- Fractions of a token are kept, however often the bucket is asked.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 2}');
SELECT pg_temp.flood(2);

CREATE FUNCTION pg_temp.launch_after(seconds numeric) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.advance(seconds);
    SELECT pg_temp.launch();
$$;

SELECT is(array_agg(tenth), '{10,20}', 'asked every 100 ms, an empty bucket admits after each second')
FROM generate_series(1, 20) AS tenth WHERE pg_temp.launch_after(0.1) = 'admitted';
SELECT is(pg_temp.launch_after(0.999999), 'rate_limited', 'a microsecond short is no whole token');
SELECT is(pg_temp.launch_after(0.000001), 'admitted', 'exactly one token is');
SELECT is(pg_temp.launch_after(1.5), 'admitted', 'a token and a half admit one launch');
SELECT is(pg_temp.launch_after(0.5), 'admitted', 'and the half is kept');

SELECT * FROM finish();
ROLLBACK;
