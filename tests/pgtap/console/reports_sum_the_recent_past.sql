BEGIN;
\ir ../helpers.psql
SELECT plan(12);
SELECT perimeter.create_tenant(name) FROM unnest('{tap_acme, tap_other}'::text[]) AS name;
SELECT perimeter.finish('tap_other', run_id, 'succeeded', 7) FROM perimeter.admit('tap_other', 'ann');
SELECT perimeter.admit('tap_other', 'ann', max_cost => 9) \gset

SELECT is(
    (SELECT ARRAY[count(*), sum(spent), sum(refused)] FROM perimeter.spend_over_time('tap_acme')), '{25, 0, 0}',
    'a quiet tenant has every step, and nothing of another tenant'
);

SELECT pg_temp.spend(5, 'old');
SELECT pg_temp.launch('old', 9);
SELECT pg_temp.advance(3600);
SELECT pg_temp.spend(0.1, 'ann', 'bot'), pg_temp.spend(0.2, 'bob', 'bot');
SELECT pg_temp.advance(3599.999999);
SELECT pg_temp.flood(2, 'ann', 9);
SELECT pg_temp.advance(0.000001);
SELECT pg_temp.start(0.5, 'ann') AS refunded \gset
SELECT perimeter.finish('tap_acme', :'refunded', 'succeeded', 1), perimeter.adjust('tap_acme', :'refunded', 0.4, 'invoice');
SELECT perimeter.seal_refusals('tap_acme', '[{"type": "dispatch.blocked_by_threat", "agent_id": "bot"}]');
SELECT perimeter.set_budget('tap_acme', 'trial', 0, shadow => true);
SELECT perimeter.finish('tap_acme', pg_temp.start(0.5, 'cy'), 'succeeded', 0.05);
SELECT pg_temp.advance(1800);

SELECT results_eq(
    $$SELECT starts_at, spent, runs::int, refused::int, blocked::int FROM perimeter.spend_over_time('tap_acme', 1)$$,
    $$VALUES ('2030-01-07 13:00+00'::timestamptz, 0.3, 2, 2, 0), ('2030-01-07 14:00+00', 0.45, 2, 0, 1)$$,
    'steps are whole hours, net of refunds, and a shadow refusal is not a refusal'
);

SET LOCAL TIME ZONE 'Asia/Kathmandu';
SELECT is(
    (SELECT ARRAY[max(ends_at - starts_at)::text, trim_scale(sum(spent))::text] FROM perimeter.spend_over_time('tap_acme', hours)),
    ARRAY[step::text, '5.75'], hours || ' hours go in steps of ' || step
)
FROM (VALUES (48, interval '1 hour'), (49, '6 hours'), (288, '6 hours'), (289, '1 day')) AS steps (hours, step);
SELECT is(
    (SELECT max(starts_at) FROM perimeter.spend_over_time('tap_acme', 720)), '2030-01-07 00:00+00', 'days are UTC days'
);

SELECT results_eq(
    $$SELECT scope, subject, spent, runs::int FROM perimeter.top_spenders('tap_acme', 1, 2)$$,
    $$VALUES ('user', 'ann', 0.5, 2), ('user', 'bob', 0.2, 1), ('agent', NULL, 0.45, 2), ('agent', 'bot', 0.3, 2)$$,
    'users and agents are ranked apart, over the same time'
);
SELECT results_eq(
    $$SELECT shadow, reason, budget, launches::int, cost FROM perimeter.refusals_by_reason('tap_acme', 1)$$,
    $$VALUES (false, 'run_too_costly', NULL, 2, 0), (true, 'over_budget', 'trial', 1, 0.05)$$,
    'shadow refusals stand apart, with what they cost'
);

SELECT pg_temp.rejects($$SELECT perimeter.spend_over_time('tap_acme', 2161)$$, 'hours');
SELECT pg_temp.rejects($$SELECT perimeter.refusals_by_reason('tap_acme', NULL)$$, 'hours');
SELECT pg_temp.rejects($$SELECT perimeter.top_spenders('tap_acme', 1, 0)$$, 'max_subjects');

SELECT * FROM finish();
ROLLBACK;
