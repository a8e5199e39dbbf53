-- In a batch, holds count against their own subject's budget and no other's.
BEGIN;
\ir ../helpers.psql
SELECT plan(2);

SELECT perimeter.create_tenant('tap_acme');
SELECT perimeter.set_budget('tap_acme', 'users', 0.5, scope => 'user'), perimeter.set_budget('tap_acme', 'agents', 1, scope => 'agent');

SELECT is(array_agg(coalesce(detail ->> 'budget', 'admitted')), '{admitted,admitted,users,agents,admitted}', 'together they may hold more than any one has')
FROM perimeter.admit_many('tap_acme', '[
    {"user_id": "ann"}, {"user_id": "bob"}, {"user_id": "ann", "agent_id": "intake"},
    {"user_id": "cat"}, {"user_id": "cat", "agent_id": "intake"}
]');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
