-- Each alert_at fraction seals budget.threshold once a period.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', 'daily', 10);
SELECT pg_temp.start() AS run \gset

SELECT pg_temp.spend(7.999999999);
SELECT is(pg_temp.sealed('budget.threshold'), 0, 'holds do not count, and a billionth short is not 0.8');
SELECT pg_temp.spend(0.000000001);
SELECT pg_temp.shows(e, '{
    "type": "budget.threshold", "data": {"budget": "daily", "fraction": 0.8, "spent": "8", "amount": "10"}
}', 'exactly 0.8 is') FROM pg_temp.last_event() AS e;

SELECT perimeter.finish('tap_acme', :'run', 'succeeded', 1), perimeter.set_budget('tap_acme', 'daily', 10.5), pg_temp.spend(0.1);
SELECT is(pg_temp.sealed('budget.threshold'), 1, 'neither more spend nor a new amount repeats it');
SELECT pg_temp.advance(86400), pg_temp.spend(9);
SELECT is(pg_temp.sealed('budget.threshold'), 2, 'the next period has its own');

SELECT perimeter.drop_budget('tap_acme', 'daily');
SELECT perimeter.set_budget('tap_acme', 'each', 1, scope => 'user', alert_at => '{1, 0.5, 0.50, 2}');
SELECT perimeter.set_budget('tap_acme', 'quiet', 100, alert_at => '{}');
SELECT pg_temp.spend(1, 'bob'), pg_temp.spend(0.5, 'cat');
SELECT is(
    array_agg(concat(data ->> 'subject', ' ', trim_scale((data -> 'fraction')::numeric)) ORDER BY seq), '{bob 0.5,bob 1,cat 0.5}',
    'one booking can pass several, and each subject has its own'
) FROM perimeter.audit WHERE tenant_id = 'tap_acme' AND type = 'budget.threshold' AND data ->> 'budget' = 'each';
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
