-- Shadow mode never waives size, consent or identity.
BEGIN;
\ir ../helpers.psql
SELECT plan(6);

SELECT perimeter.create_tenant('tap_acme', '{"shadow": true, "require_consent": true, "max_body_bytes": 10}');
SELECT perimeter.set_consent('tap_acme', 'ann', true);
SELECT key_id FROM perimeter.create_key('agent', 'tap_acme', user_id => 'ann') \gset

SELECT pg_temp.shows(d, '{"admitted": false, "reason": "input_too_large"}', 'size') FROM perimeter.admit('tap_acme', 'ann', body_bytes => 11) AS d;
SELECT pg_temp.shows(d, '{"admitted": false, "reason": "identity_mismatch"}', 'identity') FROM perimeter.admit('tap_acme', 'bob', key_id => :'key_id') AS d;
SELECT is(pg_temp.launch('bob'), 'consent_required', 'consent');

SELECT perimeter.set_limits('tap_acme', '{"window_launches": 0}');
SELECT pg_temp.shows(d, '{"admitted": false, "reason": "consent_required", "retry_after": null}', 'consent, behind a waived breaker')
FROM perimeter.admit('tap_acme', 'bob') AS d;
SELECT perimeter.set_limits('tap_acme', '{"burst": 0}');
SELECT is(pg_temp.launch('bob'), 'consent_required', 'consent, behind a waived bucket');
SELECT is_empty($$SELECT * FROM perimeter.shadow_refusals WHERE tenant_id = 'tap_acme'$$, 'real refusals are not listed as shadows');

SELECT * FROM finish();
ROLLBACK;
