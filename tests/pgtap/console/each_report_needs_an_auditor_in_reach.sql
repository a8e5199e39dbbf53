BEGIN;
\ir ../helpers.psql
SELECT plan(5);
SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.make_role(name, parent), perimeter.bind_role(name, tenant)
FROM (VALUES
    ('tap_service', 'perimeter_service'::name, 'tap_acme'),
    ('tap_auditor', 'perimeter_auditor', 'tap_acme'),
    ('tap_stranger'::name, 'perimeter_auditor', 'tap_other')
) AS roles (name, parent, tenant);

SELECT is(
    ARRAY[pg_temp.outcome(call, 'tap_service'), pg_temp.outcome(call, 'tap_auditor'), pg_temp.outcome(call, 'tap_stranger')],
    '{42501, ok, PP001}', report
)
FROM unnest('{spend_over_time, top_spenders, refusals_by_reason, fullest_budgets, find_events}'::text[]) AS report,
    format($$SELECT * FROM perimeter.%s('tap_acme')$$, report) AS call;

SELECT * FROM finish();
ROLLBACK;
