-- One call of maintain does bounded work, and the next goes on with it.
BEGIN;
\ir ../helpers.psql
SELECT plan(3);

SELECT pg_temp.hide_other_tenants(), perimeter.create_tenant('tap_acme', '{"max_open_runs": null}');
SELECT count(*) FROM generate_series(0, 1) AS half, perimeter.admit_many('tap_acme', (
    SELECT jsonb_agg(jsonb_build_object('user_id', half || '-' || n, 'max_cost', 0)) FROM generate_series(1, 505) AS n
));
SELECT pg_temp.advance(901);

SELECT pg_temp.shows(m, '{"expired_runs": 1000, "dropped_buckets": 1000}', 'the first call stops at its bound') FROM perimeter.maintain() AS m;
SELECT pg_temp.shows(m, '{"expired_runs": 10, "dropped_buckets": 10}', 'the second does the rest') FROM perimeter.maintain() AS m;
SELECT is(open_runs, 0, 'no run is left open') FROM pg_temp.circuit();

SELECT * FROM finish();
ROLLBACK;
