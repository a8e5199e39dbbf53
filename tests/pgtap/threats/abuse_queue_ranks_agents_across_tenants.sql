BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(10);
SELECT perimeter.create_tenant('tap_acme');

-- Each agent as its quarantines, then its blocked, mismatched and refused launches, then its throttles.
CREATE FUNCTION pg_temp.queue(hours integer DEFAULT 24) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT concat_ws(' ', tenant_id, agent_id, quarantines, blocked, mismatches, refused, throttles)
        FROM perimeter.abuse_queue(hours, 1000) WHERE tenant_id LIKE 'tap\_%'
    )
$$;

SELECT is(pg_temp.queue(), '{}', 'nothing has happened yet');

SELECT perimeter.create_tenant('tap_other', '{"shadow": true}');
SELECT perimeter.admit('tap_other', 'ann', 'shadowed', max_cost => 9);
SELECT pg_temp.block(2, true, 'bot', 'tap_other'), pg_temp.block(50, true), pg_temp.advance(7200);
SELECT pg_temp.block(1, true, 'bot', 'tap_other'), pg_temp.block(5), pg_temp.block(5), pg_temp.throttle(600);
SELECT pg_temp.launch(max_cost => 9, agent_id => agent) FROM unnest('{bot, costly, costly, NULL}'::text[]) AS agent;
SELECT pg_temp.launch(agent_id => 'good');
SELECT perimeter.admit('tap_acme', NULL, 'other', key_id => key_id) FROM perimeter.create_key('agent', 'tap_acme', 'liar');
SELECT perimeter.fail_threat_act('tap_acme', perimeter.seal_throttle('tap_acme', 'spared', 60, 'why'));

SELECT is(
    pg_temp.queue(),
    '{tap_other bot 2 3 0 0 0, tap_acme bot 1 60 0 1 1, tap_acme costly 0 0 0 2 0, tap_acme liar 0 0 1 0 0}',
    'by quarantines, then by refusals of every gate'
);
SELECT is((pg_temp.queue(1))[1:2], '{tap_other bot 1 1 0 0 0, tap_acme bot 0 10 0 1 1}', 'older hours drop out');
SELECT results_eq(
    $$SELECT last_at, throttled_until FROM perimeter.abuse_queue() WHERE tenant_id = 'tap_acme' AND agent_id = 'bot'$$,
    $$VALUES (pg_temp.now(), pg_temp.now() + interval '600 s')$$, 'with when it was last seen, and its throttle'
);
SELECT is((SELECT count(*) FROM perimeter.abuse_queue(max_agents => 1)), 1::bigint, 'the queue is cut to length');
SELECT pg_temp.rejects('SELECT perimeter.abuse_queue(0)', 'hours');
SELECT pg_temp.rejects('SELECT perimeter.abuse_queue(24, 1001)', 'max_agents');

SELECT perimeter.prune('tap_acme', pg_temp.now());
SELECT is((pg_temp.queue())[2], 'tap_acme bot 0 10 0 1 1', 'prune drops the tenant''s old hours');
SELECT pg_temp.advance(7200), perimeter.prune('tap_acme', pg_temp.now());
SELECT is_empty($$SELECT FROM perimeter_private.threat_acts WHERE tenant_id = 'tap_acme'$$, 'and its expired throttles');
SELECT perimeter.delete_tenant('tap_other');
SELECT is(pg_temp.queue(), '{}', 'a deleted tenant leaves the queue');

SELECT * FROM finish();
ROLLBACK;
