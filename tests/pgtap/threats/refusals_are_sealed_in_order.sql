BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(14);
SELECT perimeter.create_tenant('tap_acme');

SELECT is(perimeter.seal_refusals('tap_acme', jsonb_build_array(
    '{"agent_id": "a", "user_id": "ann", "retry_after": 300, "began": true}'::jsonb,
    jsonb_build_object('agent_id', 'b', 'user_id', repeat('x', 999), 'payload', 1)
)), 3::bigint, 'the last seq is returned');
SELECT results_eq(
    $$SELECT type, data FROM perimeter.audit WHERE tenant_id = 'tap_acme' AND seq > 1 ORDER BY seq$$,
    $$VALUES
        ('dispatch.blocked_by_threat', '{"agent_id": "a", "user_id": "ann", "retry_after": 300, "began": true}'::jsonb),
        ('dispatch.blocked_by_threat', jsonb_build_object('agent_id', 'b', 'user_id', repeat('x', 255)))$$,
    'each is one event, with claims cut short and nothing but the known fields'
);
SELECT is(pg_temp.block(1000), 1003::bigint, 'a batch may hold 1000');

SELECT pg_temp.rejects('SELECT pg_temp.block(1001)', 'refusals');
SELECT pg_temp.rejects(format('SELECT perimeter.seal_refusals(%L, %L)', 'tap_acme', refusals), argument)
FROM (VALUES
    (NULL, 'refusals'), ('{}', 'refusals'), ('[]', 'refusals'), ('[1]', 'refusals'),
    ('[{"agent_id": "a", "retry_after": "soon"}]', 'refusals'),
    ('[{}]', 'agent_id'), ('[{"agent_id": "a"}, {"agent_id": ""}]', 'agent_id')
) AS bad (refusals, argument);

SELECT is(pg_temp.sealed(), 1003, 'a bad batch seals nothing');
SELECT is_empty($$SELECT FROM perimeter.runs WHERE tenant_id = 'tap_acme'$$, 'these refusals make no runs');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
