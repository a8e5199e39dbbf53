-- A service follows the endings of runs by a cursor on the chain.
BEGIN;
\ir ../helpers.psql
SELECT plan(12);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.start() AS early, pg_temp.start() AS failed, pg_temp.start() AS overdue \gset
SELECT perimeter.finish('tap_acme', :'early', 'succeeded', 0);

SELECT results_eq(
    $$SELECT * FROM perimeter.run_endings('tap_acme')$$,
    $$SELECT pg_temp.sealed()::bigint, '{}'::uuid[]$$, 'without a cursor it gives the head, and no runs'
);
SELECT last_seq AS head FROM perimeter.run_endings('tap_acme') \gset

SELECT perimeter.finish('tap_acme', :'failed', 'failed'), perimeter.finish('tap_acme', :'failed', 'failed', 0.1);
SELECT perimeter.finish('tap_other', run_id, 'succeeded') FROM perimeter.admit('tap_other', 'ann');
SELECT pg_temp.advance(901);
SELECT pg_temp.launch(max_cost => 9);
SELECT is(run_ids, ARRAY[:'failed', :'overdue']::uuid[], 'later endings come in order, without corrections or refusals')
FROM perimeter.run_endings('tap_acme', :head);
SELECT is(next.run_ids, '{}', 'and only once')
FROM perimeter.run_endings('tap_acme', :head) AS page, perimeter.run_endings('tap_acme', page.last_seq) AS next;
SELECT is(last_seq, pg_temp.sealed()::bigint, 'a cursor past the head, as after a restore, comes back to it')
FROM perimeter.run_endings('tap_acme', 1000000);

SELECT pg_temp.start() AS late \gset
SELECT count(*) FROM generate_series(1, 10) AS n, perimeter.admit_many('tap_acme', (
    SELECT to_jsonb(array_fill(jsonb_build_object('user_id', 'u' || n, 'body_bytes', 1e9), '{1000}'))
));
SELECT perimeter.finish('tap_acme', :'late', 'succeeded', 0);
SELECT is((last_seq, cardinality(run_ids)), (10000::bigint, 3), 'one call reads at most 10,000 events')
FROM perimeter.run_endings('tap_acme', 0);
SELECT is(run_ids, ARRAY[:'late']::uuid[], 'and the next goes on from there') FROM perimeter.run_endings('tap_acme', 10000);

SELECT pg_temp.rejects($$SELECT perimeter.run_endings('tap_acme', -1)$$, 'after_seq');
SELECT pg_temp.rejects($$SELECT perimeter.run_endings('tap_acme', 9223372036854775807)$$, 'after_seq');

SELECT pg_temp.make_role('tap_service', 'perimeter_service'), pg_temp.make_role('tap_nobody');
SELECT perimeter.bind_role('tap_service', 'tap_acme');
SELECT is(pg_temp.outcome($$SELECT perimeter.run_endings('tap_acme', 0)$$, 'tap_service'), 'ok', 'a service may follow');
SELECT is(pg_temp.outcome($$SELECT perimeter.run_endings('tap_other', 0)$$, 'tap_service'), 'PP001', 'its own tenant only');
SELECT is(pg_temp.outcome($$SELECT perimeter.run_endings('tap_acme', 0)$$, 'tap_nobody'), '42501', 'and no other role');
SELECT is(pg_temp.outcome($$SELECT perimeter.run_endings('tap_missing')$$), 'PP001', 'an unknown tenant is an error');

SELECT * FROM finish();
ROLLBACK;
