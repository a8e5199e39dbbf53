-- A decision belongs to the caller's transaction.
BEGIN;
\ir ../helpers.psql
SELECT plan(4);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 1}');
SELECT perimeter.set_budget('tap_acme', 'daily', 0.50);

SAVEPOINT undone;
SELECT pg_temp.start() \gset
ROLLBACK TO undone;

SELECT is_empty($$SELECT * FROM perimeter.runs WHERE tenant_id = 'tap_acme'$$, 'a rollback erases the run');
SELECT is(pg_temp.sealed('run.%'), 0, 'and its event');
SELECT is(pg_temp.launch(), 'admitted', 'and gives back its token and its hold');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
