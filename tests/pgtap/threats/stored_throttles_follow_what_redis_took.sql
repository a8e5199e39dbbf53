BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(14);
SELECT perimeter.create_tenant('tap_acme');

SELECT is(pg_temp.throttled(), '{}', 'a new tenant has none');

SELECT perimeter.seal_throttle('tap_acme', 'bot', 600, 'why') AS failed \gset
SELECT is(pg_temp.throttled(), '{}', 'a throttle does not count until it is confirmed');
SELECT perimeter.fail_threat_act('tap_acme', :failed);
SELECT is(
    (SELECT data FROM pg_temp.last_event('threat.write_failed')),
    jsonb_build_object('agent_id', 'bot', 'act', 'throttle', 'failed_seq', :failed), 'its failure is sealed'
);
SELECT pg_temp.rejects(format($$SELECT perimeter.confirm_threat_act('tap_acme', %s)$$, :failed), 'seq');

SELECT pg_temp.throttle(86400), pg_temp.throttle(60), pg_temp.advance(59.9995);
SELECT is(pg_temp.throttled(), '{bot 86340001, bot 1}', 'the time left is rounded up');
SELECT pg_temp.advance(0.0005);
SELECT is(pg_temp.throttled(), '{bot 86340000}', 'a shorter throttle ends without ending the longer');

SELECT perimeter.seal_release('tap_acme', 'bot') AS failed \gset
SELECT is(pg_temp.throttled(), '{}', 'a release counts from its seal');
SELECT perimeter.fail_threat_act('tap_acme', :failed);
SELECT is(pg_temp.throttled(), '{bot 86340000}', 'but lifts nothing once it has failed');
SELECT is((SELECT data ->> 'act' FROM pg_temp.last_event()), 'release', 'which is sealed');

SELECT perimeter.seal_release('tap_acme', 'bot') AS failed \gset
SELECT perimeter.seal_release('tap_acme', 'bot') AS taken \gset
SELECT perimeter.confirm_threat_act('tap_acme', :taken), perimeter.fail_threat_act('tap_acme', :failed);
SELECT is(pg_temp.throttled(), '{}', 'one release''s failure does not undo another');
SELECT pg_temp.rejects(format($$SELECT perimeter.fail_threat_act('tap_acme', %s)$$, :taken), 'seq');

SELECT pg_temp.advance(7200), pg_temp.throttle(60, 'other'), perimeter.prune('tap_acme', pg_temp.now());
SELECT is(pg_temp.throttled(), '{other 60000}', 'a release is kept as long as the throttle that it lifted');
SELECT pg_temp.throttle(600);
SELECT is(pg_temp.throttled(), '{other 60000, bot 600000}', 'and does not lift a later one');

SELECT pg_temp.advance(86400), pg_temp.release();
SELECT is(
    (SELECT count(*) FROM perimeter_private.threat_acts WHERE tenant_id = 'tap_acme'), 1::bigint, 'expired acts are dropped'
);

SELECT * FROM finish();
ROLLBACK;
