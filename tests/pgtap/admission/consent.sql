-- While consent is required, only users who have granted it may launch.
BEGIN;
\ir ../helpers.psql
SELECT plan(8);

SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');

SELECT perimeter.set_consent('tap_acme', 'bob', false);
SELECT is(pg_temp.launch('bob'), 'admitted', 'consent does not matter until it is required');

SELECT perimeter.set_limits('tap_acme', '{"require_consent": true}'), perimeter.set_consent('tap_other', 'ann', true);
SELECT pg_temp.shows(d, '{"reason": "consent_required", "retry_after": null}', 'consent to another tenant is none')
FROM perimeter.admit('tap_acme', 'ann') AS d;
SELECT is(pg_temp.launch('bob'), 'consent_required', 'a user who declined is refused');

SELECT perimeter.set_consent('tap_acme', 'ann', true);
SELECT pg_temp.shows(e, '{"type": "consent.set", "data": {"user_id": "ann", "granted": true}}', 'a grant is sealed') FROM pg_temp.last_event() AS e;
SELECT is(pg_temp.launch('ann'), 'admitted', 'and admits its user');
SELECT is(pg_temp.launch('Ann'), 'consent_required', 'and no other: ids are case-sensitive');

SELECT pg_temp.advance(5), perimeter.set_consent('tap_acme', 'ann', false);
SELECT is(pg_temp.launch('ann'), 'consent_required', 'a withdrawal counts at once');
SELECT is((granted, updated_at), (false, pg_temp.now()), 'the view has the last word, and its time')
FROM perimeter.consents WHERE tenant_id = 'tap_acme' AND user_id = 'ann';

SELECT * FROM finish();
ROLLBACK;
