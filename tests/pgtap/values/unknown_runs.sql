-- A run that is unknown, or another tenant's, raises PP002.
BEGIN;
\ir ../helpers.psql
SELECT plan(7);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT run_id AS theirs FROM perimeter.admit('tap_other', 'ann') \gset

SELECT throws_ok(format('SELECT perimeter.' || call, run_id), 'PP002', NULL, format(call, what))
FROM (VALUES ('unknown', gen_random_uuid()), ('theirs', :'theirs')) AS runs (what, run_id), unnest(ARRAY[
    $$heartbeat('tap_acme', %L)$$, $$finish('tap_acme', %L, 'cancelled', 1)$$, $$adjust('tap_acme', %L, 1, 'invoice')$$
]) AS call;
SELECT is(status, 'running', 'the other tenant''s run is untouched') FROM perimeter.runs WHERE tenant_id = 'tap_other';

SELECT * FROM finish();
ROLLBACK;
