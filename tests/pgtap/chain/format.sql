-- The chain is as its format says, so that anyone can verify it.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SET LOCAL TIME ZONE 'Asia/Kathmandu';
SET LOCAL datestyle = 'German';
SELECT pg_temp.advance(0.25), perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.start(payload => '"secret"') AS run \gset
SELECT perimeter.finish('tap_acme', :'run', 'failed', 0.1, 'secret'), pg_temp.flood(1, 'zoë', 99);
CREATE TEMP VIEW chain AS SELECT * FROM perimeter.audit WHERE tenant_id = 'tap_acme';

SELECT is(array_agg(seq || ' ' || type ORDER BY seq), '{1 tenant.created,2 run.admitted,3 run.finished,4 run.refused}', 'seq runs from 1, for each tenant') FROM chain;
SELECT is(body::jsonb - 'data', jsonb_build_object(
    'v', 1, 'tenant_id', 'tap_acme', 'seq', 2, 'at', '2030-01-07T12:00:00.250000Z', 'type', 'run.admitted',
    'actor', jsonb_build_object('role', session_user, 'on_behalf_of', NULL)
), 'a body has exactly these fields, in UTC whatever the session') FROM chain WHERE seq = 2;
SELECT is(bool_and(hash = sha256(previous || convert_to(body, 'UTF8'))), true, 'each hash is of the one before and the body')
FROM (SELECT *, lag(hash, 1, decode(repeat('00', 32), 'hex')) OVER (ORDER BY seq) AS previous FROM chain) AS links;
SELECT is_empty($$SELECT * FROM chain WHERE body LIKE '%secret%'$$, 'no payload or error text is sealed');

SET LOCAL TIME ZONE 'America/Los_Angeles';
SELECT is((v.ok, v.events, v.head, v.broken_at), (true, 4::bigint, c.hash, NULL::bigint), 'verify_chain gives the count and the head')
FROM perimeter.verify_chain('tap_acme') AS v, chain AS c WHERE c.seq = 4;

SELECT pg_temp.make_role('tap_admin', 'perimeter_admin'), perimeter.bind_role('tap_admin', 'tap_acme'), pg_temp.become('tap_admin');
SET LOCAL perimeter.on_behalf_of = 'Ann "the boss"';
SELECT perimeter.reset_circuit('tap_acme');
SELECT is(actor, '{"role": "tap_admin", "on_behalf_of": "Ann \"the boss\""}', 'the actor is the caller, and whom it acts for') FROM pg_temp.last_event();

SELECT * FROM finish();
ROLLBACK;
