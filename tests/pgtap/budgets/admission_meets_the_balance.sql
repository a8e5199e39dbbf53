-- Admission reads a balance step by step, and views read it in one query. They agree, alone or in a batch.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme', '{"max_run_cost": 1000, "window_spend": null, "run_timeout_seconds": 86400}');
SELECT
    perimeter.set_budget('tap_acme', 'each', 10, 'total', 'user', forget_after => '1 hour'),
    perimeter.set_budget('tap_acme', 'richer', 14, 'total', 'user', 'replaced'),
    perimeter.set_budget('tap_acme', 'weekly', 3, 'week', 'user', 'tightened'),
    perimeter.set_budget('tap_acme', 'trial', 1, 'total', 'user', 'shadowed', shadow => true);
SELECT pg_temp.spend(4, 'forgotten'), pg_temp.spend(4, 'holding'), pg_temp.start(1, 'holding');
SELECT pg_temp.advance(3600);
SELECT pg_temp.spend(2, 'spent'), pg_temp.spend(12, 'overspent');
SELECT perimeter.grant_credit('tap_acme', 'each', 5, u) FROM unnest('{credited,overspent}'::text[]) AS u;

CREATE TEMP TABLE users (place, name, room) AS VALUES
(1, 'new', 10.0), (2, 'spent', 8), (3, 'holding', 5), (4, 'forgotten', 10), (5, 'credited', 15), (6, 'overspent', 5),
(7, 'replaced', 14), (8, 'tightened', 3), (9, 'shadowed', 10);

SELECT results_eq(
    $$SELECT (SELECT min(b.remaining) FROM perimeter.balance('tap_acme', u.name) AS b WHERE NOT b.shadow)
    FROM users AS u ORDER BY u.place$$,
    'SELECT room FROM users ORDER BY place', 'the balances'
);

SAVEPOINT one_by_one;
SELECT array_agg(d.held ORDER BY u.place) AS singly
FROM users AS u, perimeter.admit('tap_acme', u.name, max_cost => 1000, min_cost => 1000, floor_cost => 0.01) AS d \gset
ROLLBACK TO one_by_one;
SELECT is(:'singly'::numeric[], array_agg(room ORDER BY place), 'a launch can take just that much') FROM users;

SELECT is(
    array_agg(d.held ORDER BY d.ordinality),
    ARRAY(SELECT CASE WHEN turn < 3 THEN room / 2 ELSE 0 END FROM users, generate_series(1, 3) AS turn ORDER BY turn, place),
    'and in a batch, the same in two halves and no more'
)
FROM perimeter.admit_many('tap_acme', (
    SELECT jsonb_agg(jsonb_build_object('user_id', u.name, 'max_cost', u.room / 2) ORDER BY turn, u.place)
    FROM users AS u, generate_series(1, 3) AS turn
)) WITH ORDINALITY AS d;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
