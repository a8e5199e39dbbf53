-- A batch may be empty or of 1000, may mix API keys, and may trip the breaker midway.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 2000, "window_launches": 600}');

SELECT is_empty($$SELECT * FROM perimeter.admit_many('tap_acme', '[]')$$, 'an empty batch has no decisions');

SELECT key_id AS one FROM perimeter.create_key('agent', 'tap_acme', agent_id => 'one') \gset
SELECT key_id AS two FROM perimeter.create_key('agent', 'tap_acme', agent_id => 'two') \gset
SELECT is(array_agg(coalesce(reason, 'admitted')), '{admitted,identity_mismatch,admitted}', 'each launch answers to its own key')
FROM perimeter.admit_many('tap_acme', jsonb_build_array(
    jsonb_build_object('key_id', :'one', 'agent_id', 'one'),
    jsonb_build_object('key_id', :'one', 'agent_id', 'two'),
    jsonb_build_object('key_id', :'two', 'agent_id', 'two')
));

SELECT is(
    (max(ordinality) FILTER (WHERE admitted), count(*) FILTER (WHERE reason = 'circuit_open'), count(DISTINCT run_id)),
    (598::bigint, 402::bigint, 1000::bigint), 'of 1000, those up to the ceiling are admitted'
) FROM perimeter.admit_many('tap_acme', to_jsonb(array_fill('{"user_id": "ann"}'::jsonb, '{1000}'))) WITH ORDINALITY;
SELECT is(pg_temp.sealed('circuit.opened'), 1, 'the breaker opens once');

SELECT throws_ok(
    $$SELECT perimeter.admit_many('tap_acme', '[{"user_id": "ann"}, {"key_id": "00000000-0000-0000-0000-000000000000"}]')$$,
    'PP006', NULL, 'a dead key fails the whole batch'
);
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
