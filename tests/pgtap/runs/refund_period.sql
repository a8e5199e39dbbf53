-- A refund counts only in the period that was charged; a further charge counts now.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme');
SELECT perimeter.set_budget('tap_acme', p, 10, p) FROM unnest('{day,week}'::text[]) AS p;
SELECT pg_temp.start(0.5) AS cheaper, pg_temp.start(0.1) AS dearer \gset
SELECT perimeter.finish('tap_acme', :'cheaper', 'failed'), perimeter.finish('tap_acme', :'dearer', 'failed');
SELECT pg_temp.advance(86400), pg_temp.spend(1), perimeter.finish('tap_acme', :'cheaper', 'failed', 0.2);

SELECT is((booked_at, effective_at), (pg_temp.now(), timestamptz '2030-01-07 12:00+00'), 'the entry has both times')
FROM perimeter.ledger WHERE tenant_id = 'tap_acme' AND amount < 0;
SELECT is(spent, 1.0, 'today gets nothing back') FROM pg_temp.budget('day');
SELECT is(spend, 1.0, 'nor does this window') FROM pg_temp.circuit();
SELECT is(spent, 1.3, 'the week, which paid, does') FROM pg_temp.budget('week');

SELECT perimeter.finish('tap_acme', :'dearer', 'failed', 0.5);
SELECT is(spent, 1.4, 'a correction upwards counts today') FROM pg_temp.budget('day');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
