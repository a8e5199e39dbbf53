-- A named subject's budget replaces the one for each, of the same scope and period.
BEGIN;
\ir ../helpers.psql
SELECT plan(9);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'each', 1, 'day', 'user');
SELECT perimeter.set_budget('tap_acme', 'more', 2, 'day', 'user', 'ann'), perimeter.set_budget('tap_acme', 'less', 0.5, 'day', 'user', 'bob');
SELECT perimeter.set_budget('tap_acme', 'monthly', 9, 'month', 'user', 'cat'), perimeter.set_budget('tap_acme', 'agent', 9, 'day', 'agent', 'dan');
SELECT perimeter.set_budget('tap_acme', 'trial', 9, 'day', 'user', 'eve', shadow => true);

SELECT is(pg_temp.flood(6, 'ann'), 4, 'it can give more');
SELECT is(pg_temp.flood(6, 'bob'), 1, 'or less');
SELECT is(pg_temp.flood(6, 'cat'), 2, 'one of another period replaces nothing');
SELECT is(pg_temp.flood(6, 'dan'), 2, 'nor one of another scope');
SELECT is(pg_temp.flood(6, 'eve'), 2, 'nor a shadow');
SELECT is_empty($$SELECT * FROM pg_temp.budget('each', 'ann')$$, 'the view leaves out what is replaced');

SELECT perimeter.set_budget('tap_acme', 'passing', 9, 'day', 'user', 'fay'), pg_temp.spend(1, 'fay');
SELECT is(pg_temp.sealed('budget.threshold'), 0, 'a replaced budget raises no alert');
SELECT perimeter.drop_budget('tap_acme', 'passing');
SELECT is(pg_temp.launch('fay'), 'over_budget', 'once the override is dropped, its spend counts against the default');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
