-- One bad request fails a batch, and is named by its index.
BEGIN;
\ir ../helpers.psql
SELECT plan(20);

SELECT perimeter.create_tenant('tap_acme');

SELECT pg_temp.rejects(format($$SELECT perimeter.admit_many('tap_acme', %s)$$, requests), 'requests')
FROM unnest(ARRAY['NULL', $$'{}'$$, $$'5'$$, $$to_jsonb(array_fill('{"user_id": "ann"}'::jsonb, '{1001}'))$$]) AS requests;

SELECT pg_temp.rejects(
    format($$SELECT perimeter.admit_many('tap_acme', '[{"user_id": "ann"}, %s]')$$, request), 'requests\[1\].*' || cause
)
FROM (VALUES
    ('null', 'object'), ('[]', 'object'), ('"ann"', 'object'),
    ('{}', 'user_id'), ('{"user_id": ""}', 'user_id'), ('{"user_id": 7}', 'user_id'),
    ('{"user_id": "ann", "agent_id": {}}', 'agent_id'),
    ('{"user_id": "ann", "idempotency_key": true}', 'idempotency_key'),
    ('{"user_id": "ann", "maxcost": 1}', 'maxcost'),
    ('{"user_id": "ann", "tenant_id": "other"}', 'tenant_id'),
    ('{"user_id": "ann", "max_cost": -1}', 'max_cost'),
    ('{"user_id": "ann", "max_cost": "NaN"}', 'max_cost'),
    ('{"user_id": "ann", "max_cost": "cheap"}', 'max_cost'),
    ('{"user_id": "ann", "body_bytes": 1.5}', 'body_bytes'),
    ('{"user_id": "ann", "key_id": "x"}', 'key_id')
) AS bad (request, cause);
SELECT is(pg_temp.sealed('run.%'), 0, 'the good request beside it was not decided');

SELECT * FROM finish();
ROLLBACK;
