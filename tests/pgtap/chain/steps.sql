-- A chain can be verified in steps.
BEGIN;
\ir ../helpers.psql
SELECT plan(5);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.flood(4);

SELECT pg_temp.shows(v, '{"ok": true, "events": 3, "head_seq": 3}', 'a step stops at max_events') FROM perimeter.verify_chain('tap_acme', max_events => 3) AS v;
SELECT is((v.ok, v.events, v.head), (true, 2::bigint, e.hash), 'the next goes on to the head') FROM perimeter.verify_chain('tap_acme', 3, 3) AS v, pg_temp.last_event() AS e;
SELECT pg_temp.shows(v, '{"ok": true, "events": 0}', 'nothing follows the head') FROM perimeter.verify_chain('tap_acme', 5) AS v;
SELECT pg_temp.rejects($$SELECT perimeter.verify_chain('tap_acme', 6)$$, 'after_seq');

ALTER TABLE perimeter_private.audit DISABLE TRIGGER USER;
UPDATE perimeter_private.audit SET body = body || ' ' WHERE tenant_id = 'tap_acme' AND seq = 4;
SELECT is(broken_at, 4::bigint, 'an altered event at the seam is found') FROM perimeter.verify_chain('tap_acme', 3, 3);

SELECT * FROM finish();
ROLLBACK;
