BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(11);
SELECT perimeter.create_tenant('tap_acme');

SELECT perimeter.create_tenant('tap_other');
SELECT pg_temp.make_role('tap_' || name, ('perimeter_' || name)::name)
FROM unnest('{service, auditor, admin, operator}'::text[]) AS name;
SELECT pg_temp.make_role('tap_stranger', 'perimeter_operator'), perimeter.bind_role('tap_stranger', 'tap_other');
SELECT perimeter.bind_role(name, 'tap_acme') FROM unnest('{tap_service, tap_auditor, tap_admin}'::name[]) AS name;

SELECT is(
    (
        SELECT string_agg(pg_temp.outcome('SELECT ' || call, name), ' ' ORDER BY n)
        FROM unnest('{tap_service, tap_auditor, tap_admin, tap_operator, tap_stranger}'::name[]) WITH ORDINALITY AS r (name, n)
    ),
    expected, call
)
FROM (VALUES
    ($$pg_temp.block(1)$$, 'ok 42501 42501 ok PP001'),
    ($$perimeter.seal_throttle('tap_acme', 'bot', 60, 'why')$$, '42501 42501 42501 ok PP001'),
    ($$perimeter.seal_release('tap_acme', 'bot')$$, '42501 42501 ok ok PP001'),
    ($$perimeter.confirm_threat_act('tap_acme', 1)$$, '42501 42501 22023 22023 PP001'),
    ($$perimeter.fail_threat_act('tap_acme', 1)$$, '42501 42501 22023 22023 PP001'),
    ($$perimeter.live_throttles('tap_acme')$$, 'ok ok ok ok PP001'),
    ($$perimeter.agent_history('tap_acme', 'bot')$$, '42501 ok ok ok PP001'),
    ($$perimeter.agent_incidents('tap_acme', 'bot')$$, '42501 ok ok ok PP001'),
    ($$perimeter.abuse_queue()$$, '42501 42501 42501 ok 42501')
) AS calls (call, expected);

SELECT pg_temp.become('tap_operator');
SELECT perimeter.seal_throttle('tap_acme', 'bot', 60, 'why') AS pending \gset
SELECT pg_temp.become();
SELECT is(
    pg_temp.outcome(format($$SELECT perimeter.%s('tap_acme', %s)$$, outcome, :pending), 'tap_admin'), '22023',
    'an admin cannot call ' || outcome || ' on an operator''s throttle'
)
FROM unnest('{confirm_threat_act, fail_threat_act}'::text[]) AS outcome;

SELECT * FROM finish();
ROLLBACK;
