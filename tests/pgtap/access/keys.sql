-- A key is shown once, stored as a hash, and found only within reach.
BEGIN;
\ir ../helpers.psql
SELECT plan(18);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.make_role('tap_admin', 'perimeter_admin', 'perimeter_service'), perimeter.bind_role('tap_admin', 'tap_acme');
SELECT pg_temp.make_role('tap_gateway', 'perimeter_admin', 'perimeter_service', 'perimeter_all_tenants');
SELECT * FROM perimeter.create_key('agent', 'tap_other') \gset other_
SELECT * FROM perimeter.create_key('operator') \gset operator_

CREATE FUNCTION pg_temp.finds(key text) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM perimeter.authenticate(sha256(convert_to(key, 'UTF8'))));

SELECT pg_temp.become('tap_admin');
SELECT * FROM perimeter.create_key('agent', 'tap_acme', 'intake', 'ann', label => 'staging') \gset
SELECT pg_temp.shows(k, '{"role": "agent", "tenant_id": "tap_acme", "agent_id": "intake", "user_id": "ann"}', 'a key is found by its SHA-256')
FROM perimeter.authenticate(sha256(convert_to(:'key', 'UTF8'))) AS k;
SELECT is(data ->> 'key_id', :'key_id', 'its making is sealed') FROM pg_temp.last_event('key.created');
SELECT is(array_agg(label), '{staging}', 'an admin lists its tenant''s keys alone') FROM perimeter.keys;
SELECT ok(NOT (pg_temp.finds(:'other_key') OR pg_temp.finds(:'operator_key') OR pg_temp.finds('wrong')), 'and finds no other');
SELECT is(pg_temp.outcome(format('SELECT perimeter.revoke_key(%L)', :'other_key_id')), 'PP005', 'nor revokes another tenant''s');

SELECT ok(perimeter.revoke_key(:'key_id'), 'it revokes its own');
SELECT is(perimeter.revoke_key(:'key_id'), false, 'once');
SELECT is((pg_temp.finds(:'key'), pg_temp.sealed('key.revoked')), (false, 1), 'which is sealed, and the key is dead');

SELECT pg_temp.become('tap_gateway');
SELECT ok(pg_temp.finds(:'other_key'), 'a member of perimeter_all_tenants finds any tenant''s key');
SELECT ok(pg_temp.finds(:'operator_key'), 'and an operator''s, so that its metrics can be read');
SELECT is(pg_temp.outcome($$SELECT perimeter.create_key('operator')$$), '42501', 'but no admin makes an operator''s');
SELECT is(pg_temp.outcome(format('SELECT perimeter.revoke_key(%L)', :'operator_key_id')), 'PP005', 'or revokes one');

SELECT pg_temp.become();
SELECT ok(pg_temp.finds(:'operator_key'), 'an operator finds it');
SELECT ok(perimeter.revoke_key(:'operator_key_id'), 'and revokes it');
SELECT is_empty(format($$
    SELECT k::text FROM perimeter_private.keys AS k WHERE strpos(k::text, %1$L) > 0
    UNION ALL SELECT body FROM perimeter.audit WHERE tenant_id = 'tap_acme' AND body ~ (%1$L || '|' || encode(sha256(%1$L), 'hex'))
$$, :'key'), 'the key is stored nowhere, and its hash is not sealed');

SELECT pg_temp.rejects($$SELECT perimeter.create_key('admin', 'tap_acme', 'intake')$$, 'agent_id');
SELECT pg_temp.rejects($$SELECT perimeter.create_key('agent', 'tap_acme', user_id => 'ann', any_user => true)$$, 'user_id');
SELECT pg_temp.rejects($$SELECT perimeter.create_key('operator', 'tap_acme')$$, 'tenant_id');

SELECT * FROM finish();
ROLLBACK;
