-- admit_many decides in order, as if its launches were admitted one by one.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

CREATE TEMP TABLE requests AS
SELECT position, request FROM jsonb_array_elements('[
    {"user_id": "ann", "max_cost": 0.3, "idempotency_key": "a"},
    {"user_id": "ann", "body_bytes": 101},
    {"user_id": "ann", "max_cost": 0.3, "idempotency_key": "a"},
    {"user_id": "ann", "max_cost": "0.3"},
    {"user_id": "ann", "max_cost": 0.2, "payload": {"q": 1}},
    {"user_id": "ann"},
    {"user_id": "bob", "max_cost": 0.6, "idempotency_key": "b"},
    {"user_id": "bob", "max_cost": 0.4, "idempotency_key": "b", "agent_id": "intake"},
    {"user_id": "eve"},
    {"user_id": "cat", "max_cost": 0.2},
    {"user_id": "cat", "max_cost": 0.1, "agent_id": null, "payload": null},
    {"user_id": "cat", "max_cost": 0}
]') WITH ORDINALITY AS r (request, position);

SELECT
    perimeter.create_tenant(t, '{"burst": 3, "max_body_bytes": 100, "max_open_runs": 4, "require_consent": true}'),
    perimeter.set_budget(t, 'all', 1), perimeter.set_budget(t, 'each', 0.5, scope => 'user'),
    perimeter.set_consent(t, 'ann', true), perimeter.set_consent(t, 'bob', true), perimeter.set_consent(t, 'cat', true)
FROM unnest('{tap_acme,tap_single}'::text[]) AS t;

CREATE TEMP TABLE together AS
SELECT * FROM perimeter.admit_many('tap_acme', (SELECT jsonb_agg(request ORDER BY position) FROM requests)) WITH ORDINALITY;
CREATE TEMP TABLE singly AS
SELECT d.*, r.position FROM requests AS r, perimeter.admit(
    'tap_single', request ->> 'user_id', request ->> 'agent_id', (request ->> 'body_bytes')::bigint,
    (request ->> 'max_cost')::numeric, request ->> 'idempotency_key', nullif(request -> 'payload', 'null')
) AS d;

SELECT is(array_agg(coalesce(reason, CASE WHEN replayed THEN 'replayed' ELSE 'admitted' END) ORDER BY ordinality), '{
    admitted, input_too_large, replayed, over_budget, admitted, rate_limited,
    run_too_costly, admitted, consent_required, over_budget, admitted, too_many_runs
}', 'each launch sees the tokens, holds, places and keys that those before it took') FROM together;
SELECT results_eq(
    'SELECT admitted, reason, retry_after, held, replayed, detail FROM together ORDER BY ordinality',
    'SELECT admitted, reason, retry_after, held, replayed, detail FROM singly ORDER BY position',
    'the decisions are those of admit, to the last figure'
);
SELECT results_eq(
    $$SELECT seq, type, data - 'run_id' FROM perimeter.audit WHERE tenant_id = 'tap_acme' ORDER BY seq$$,
    $$SELECT seq, type, data - 'run_id' FROM perimeter.audit WHERE tenant_id = 'tap_single' ORDER BY seq$$,
    'and so are the events'
);
SELECT pg_temp.shows(c, '{"launches": 4, "open_runs": 4, "queued_runs": 1, "held": 1}', 'and the counters') FROM pg_temp.circuit() AS c;
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
