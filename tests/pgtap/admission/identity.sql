-- A launch with an API key answers to the key's agent and user.
BEGIN;
\ir ../helpers.psql
SELECT plan(18);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT key_id AS of_agent FROM perimeter.create_key('agent', 'tap_acme', agent_id => 'intake') \gset
SELECT key_id AS of_user FROM perimeter.create_key('agent', 'tap_acme', user_id => 'ann') \gset
SELECT key_id AS any_user FROM perimeter.create_key('agent', 'tap_acme', any_user => true) \gset
SELECT key_id AS plain FROM perimeter.create_key('agent', 'tap_acme') \gset

-- The reason for the refusal, or the user and agent that the run is filed under.
CREATE FUNCTION pg_temp.launch_with(key uuid, claimed_user text, claimed_agent text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(d.reason, concat_ws('/', r.user_id, r.agent_id))
    FROM perimeter.admit('tap_acme', claimed_user, claimed_agent, key_id => key) AS d, pg_temp.run(d.run_id) AS r
$$;

SELECT is(pg_temp.launch_with(:'of_agent', NULL, 'intake'), 'intake/intake', 'the user is the agent if the key has none');
SELECT is(pg_temp.launch_with(:'of_agent', NULL, NULL), 'intake/intake', 'the agent is the key''s');
SELECT is(pg_temp.launch_with(:'of_agent', NULL, 'other'), 'identity_mismatch', 'another agent contradicts the key');
SELECT pg_temp.shows(e, jsonb_build_object(
    'type', 'run.refused', 'actor', jsonb_build_object('on_behalf_of', 'key:' || :'of_agent'),
    'data', '{"agent_id": "intake", "detail": {"claimed_agent_id": "other"}}'::jsonb
), 'which is sealed against the key and its own agent') FROM pg_temp.last_event() AS e;

SELECT is(pg_temp.launch_with(:'of_user', NULL, 'any'), 'ann/any', 'the user is the key''s');
SELECT is(pg_temp.launch_with(:'of_user', 'ann', 'any'), 'ann/any', 'and may be named');
SELECT is(pg_temp.launch_with(:'of_user', 'bob', 'any'), 'identity_mismatch', 'another user contradicts the key');
SELECT is(pg_temp.launch_with(:'plain', 'bob', 'any'), 'identity_mismatch', 'a plain key may not name a user');
SELECT is(pg_temp.launch_with(:'any_user', 'bob', 'any'), 'bob/any', 'an any_user key may');
SELECT is(pg_temp.launch_with(:'any_user', NULL, 'any'), 'any/any', 'and need not');
SELECT is(pg_temp.launch_with(:'plain', NULL, NULL), 'key:' || :'plain', 'with no name at all, the key stands for itself');

SELECT perimeter.admit('tap_acme', 'ann', idempotency_key => 'k');
SELECT is(reason, 'identity_mismatch', 'a key cannot replay another user''s decision')
FROM perimeter.admit('tap_acme', 'ann', idempotency_key => 'k', key_id => :'plain');

SELECT perimeter.revoke_key(:'plain');
SELECT throws_ok(format('SELECT pg_temp.launch_with(%L, NULL, NULL)', key_id), 'PP006', NULL, what || ' launches nothing')
FROM (
    VALUES ('a revoked key', :'plain'::uuid), ('an unknown key', gen_random_uuid())
    UNION ALL SELECT 'another tenant''s key', key_id FROM perimeter.create_key('agent', 'tap_other')
    UNION ALL SELECT 'an admin key', key_id FROM perimeter.create_key('admin', 'tap_acme')
    UNION ALL SELECT 'an operator key', key_id FROM perimeter.create_key('operator')
) AS keys (what, key_id);
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
