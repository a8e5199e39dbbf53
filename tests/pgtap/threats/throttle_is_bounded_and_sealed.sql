BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(12);
SELECT perimeter.create_tenant('tap_acme');

SELECT pg_temp.rejects(format('SELECT perimeter.seal_throttle(%L, %L, %L, %L)', 'tap_acme', agent, seconds, reason), argument)
FROM (VALUES
    ('bot', 59, 'why', 'seconds'), ('bot', 86401, 'why', 'seconds'), ('bot', NULL, 'why', 'seconds'),
    ('bot', 60, ' ', 'reason'), ('bot', 60, NULL, 'reason'), ('', 60, 'why', 'agent_id')
) AS bad (agent, seconds, reason, argument);
SELECT pg_temp.rejects($$SELECT perimeter.seal_release('tap_acme', NULL)$$, 'agent_id');

SET LOCAL perimeter.on_behalf_of = 'oncall';
SELECT pg_temp.throttle(60, 'short'), pg_temp.throttle(86400, 'long');
SELECT is(pg_temp.throttled(), '{short 60000, long 86400000}', '60 seconds and 24 hours are allowed');
SELECT results_eq(
    $$SELECT type, actor ->> 'on_behalf_of', data FROM pg_temp.last_event()$$,
    $$VALUES ('abuse.throttled', 'oncall', '{"agent_id": "long", "seconds": 86400, "reason": "scraping"}'::jsonb)$$,
    'a throttle is sealed with its actor'
);
SELECT pg_temp.release('long');
SELECT results_eq(
    $$SELECT type, actor ->> 'on_behalf_of', data FROM pg_temp.last_event()$$,
    $$VALUES ('threat.released', 'oncall', '{"agent_id": "long"}'::jsonb)$$,
    'so is a release'
);
SELECT pg_temp.books_agree();
SELECT pg_temp.rejects(format($$SELECT perimeter.seal_throttle('tap_acme', 'key:%s', 60, 'why')$$, key_id), 'agent_id')
FROM perimeter.create_key('agent', 'tap_acme');

SELECT * FROM finish();
ROLLBACK;
