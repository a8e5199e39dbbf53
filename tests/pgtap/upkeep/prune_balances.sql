-- prune changes no budget's balance, now or when one is set later.
BEGIN;
\ir ../helpers.psql
SELECT plan(7);

SELECT pg_temp.set_clock('2029-11-01 12:00+00'), perimeter.create_tenant('tap_acme');
SELECT perimeter.set_budget('tap_acme', p, 100, p, 'user') FROM unnest('{hour,day,month,total}'::text[]) AS p;
SELECT pg_temp.spend(1), pg_temp.set_clock('2030-01-02 12:00+00'), pg_temp.spend(2);
SELECT pg_temp.set_clock('2030-01-06 18:14:59+00'), pg_temp.spend(4), pg_temp.advance(1), pg_temp.spend(8, 'ann', 'intake');
SELECT pg_temp.set_clock('2030-01-07 12:00+00'), pg_temp.spend(16), pg_temp.start(), pg_temp.advance(60);
CREATE TEMP TABLE before AS SELECT name, subject, spent, held FROM perimeter.budgets WHERE tenant_id = 'tap_acme';

SELECT is(runs, 5, 'the whole ledger is pruned') FROM perimeter.prune('tap_acme', pg_temp.now());
SELECT bag_eq($$SELECT name, subject, spent, held FROM perimeter.budgets WHERE tenant_id = 'tap_acme'$$, 'SELECT * FROM before', 'balances stay');
SELECT pg_temp.books_agree();

SELECT perimeter.set_budget('tap_acme', 'new', 100, 'day', time_zone => 'Asia/Kathmandu');
SELECT is(spent, 24.0, 'a new budget counts pruned spend from its own midnight') FROM pg_temp.budget('new');
SELECT perimeter.set_budget('tap_acme', 'new', 100, 'month', 'agent', 'intake');
SELECT is(spent, 8.0, 'and for its own subject') FROM pg_temp.budget('new', 'intake');

SELECT pg_temp.advance(100 * 86400);
SELECT done FROM perimeter.prune('tap_acme', pg_temp.now());
SELECT perimeter.set_budget('tap_acme', 'new', 100, 'total');
SELECT is(spent, 31.0, 'months and prunes later, a new total still counts it all') FROM pg_temp.budget('new');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
