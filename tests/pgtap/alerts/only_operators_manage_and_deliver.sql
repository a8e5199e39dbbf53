BEGIN;
\ir ../helpers.psql
SELECT plan(13);
SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT perimeter.add_webhook(t, 'ops', 'http://a.example') IS NULL FROM unnest('{tap_acme,tap_other}'::text[]) AS t;
SELECT pg_temp.make_role('tap_admin', 'perimeter_admin', 'perimeter_service'), perimeter.bind_role('tap_admin', 'tap_acme');
SELECT pg_temp.make_role('tap_operator', 'perimeter_operator');
SELECT pg_temp.make_role('tap_elsewhere', 'perimeter_operator'), perimeter.bind_role('tap_elsewhere', 'tap_other');

SELECT is(pg_temp.outcome('SELECT perimeter.' || call, role_name), outcome, role_name || ': ' || call)
FROM unnest(ARRAY[
    $$add_webhook('tap_acme', 'new', 'http://a.example')$$, $$remove_webhook('tap_acme', 'ops')$$,
    $$claim_alert('tap_acme', 'ops')$$, $$finish_alert('tap_acme', 'ops', gen_random_uuid())$$
]) AS call,
    (VALUES ('tap_admin'::name, '42501'), ('tap_operator', 'ok'), ('tap_elsewhere', 'PP001')) AS r (role_name, outcome);

SELECT pg_temp.become('tap_admin');
SELECT string_agg(tenant_id, ',') AS seen FROM perimeter.webhooks \gset
SELECT pg_temp.become();
SELECT is(:'seen'::text, 'tap_acme', 'an admin sees its own tenant''s webhooks');

SELECT * FROM finish();
ROLLBACK;
