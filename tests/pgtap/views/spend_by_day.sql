-- spend_by_day sums the ledger by UTC day, user and agent.
BEGIN;
\ir ../helpers.psql
SELECT plan(1);

SET LOCAL TIME ZONE 'Pacific/Kiritimati';
SELECT perimeter.create_tenant('tap_acme'), pg_temp.set_clock('2030-01-07 23:59:59+00');
SELECT pg_temp.spend(1), pg_temp.spend(2), pg_temp.spend(4, 'ann', 'intake'), pg_temp.spend(8, 'bob'), pg_temp.flood(1, 'eve', 99);
SELECT pg_temp.start() AS run \gset
SELECT pg_temp.advance(1), perimeter.finish('tap_acme', :'run', 'failed'), perimeter.finish('tap_acme', :'run', 'failed', 16);

SELECT bag_eq($$SELECT day, user_id, agent_id, runs, spent FROM perimeter.spend_by_day WHERE tenant_id = 'tap_acme'$$, $$VALUES
    (date '2030-01-07', 'ann', NULL, 2::bigint, 3.0), ('2030-01-07', 'ann', 'intake', 1, 4),
    ('2030-01-07', 'bob', NULL, 1, 8), ('2030-01-08', 'ann', NULL, 1, 16)
$$, 'a refusal is no run, and a correction is not a second one');

SELECT * FROM finish();
ROLLBACK;
