BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(7);
SELECT perimeter.create_tenant('tap_acme');

SELECT is_empty($$SELECT FROM perimeter.agent_history('tap_acme', 'bot')$$, 'an unseen agent has none');

SELECT pg_temp.block(3, true), pg_temp.block(1, true, 'other'), pg_temp.launch(agent_id => 'bot'), pg_temp.release();
SELECT results_eq(
    $$SELECT seq::integer, type FROM perimeter.agent_history('tap_acme', 'bot', max_events => 2)$$,
    $$VALUES (7, 'threat.released'), (4, 'dispatch.blocked_by_threat')$$,
    'runs and other agents are left out'
);
SELECT results_eq(
    $$SELECT seq::integer, data ->> 'began' FROM perimeter.agent_history('tap_acme', 'bot', 4)$$,
    $$VALUES (3, 'false'), (2, 'true')$$, 'the next page starts below the last seq'
);
SELECT results_eq(
    $$SELECT seq, at, type, actor, data FROM perimeter.agent_history('tap_acme', 'bot', max_events => 1)$$,
    $$SELECT seq, at, type, actor, data FROM pg_temp.last_event()$$, 'rows are the chain''s own'
);
SELECT pg_temp.rejects($$SELECT perimeter.agent_history('tap_acme', '')$$, 'agent_id');
SELECT pg_temp.rejects($$SELECT perimeter.agent_history('tap_acme', 'bot', max_events => 0)$$, 'max_events');
SELECT pg_temp.rejects($$SELECT perimeter.agent_history('tap_acme', 'bot', max_events => 1001)$$, 'max_events');

SELECT * FROM finish();
ROLLBACK;
