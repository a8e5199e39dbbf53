BEGIN;
\ir ../helpers.psql
SELECT plan(2);
SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT perimeter.set_budget('tap_other', 'theirs', 1);
SELECT perimeter.set_budget('tap_acme', 'all', 10), perimeter.set_budget('tap_acme', 'each', 1, scope => 'user');
SELECT pg_temp.spend(0.1, 'ann'), pg_temp.spend(0.2, 'bob'), pg_temp.start(0.3, 'cy');

SELECT results_eq(
    $$SELECT name, subject, spent, held, remaining, subjects::int FROM perimeter.fullest_budgets('tap_acme', 2)$$,
    $$VALUES ('all', NULL, 0.3, 0.3, 9.4, 0), ('each', 'cy', 0, 0.3, 0.7, 3), ('each', 'bob', 0.2, 0, 0.8, 3)$$,
    'every budget is listed, with the subjects that have spent or hold most'
);
SELECT pg_temp.rejects($$SELECT perimeter.fullest_budgets('tap_acme', 0)$$, 'max_subjects');

SELECT * FROM finish();
ROLLBACK;
