BEGIN;
\ir ../helpers.psql
\ir helpers.psql
SELECT plan(11);
SELECT perimeter.create_tenant('tap_acme');

-- Each incident as its kind, attempts, length in seconds, and whether it was released.
CREATE FUNCTION pg_temp.told(agent_id text) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT concat_ws(' ', kind, attempts, extract(EPOCH FROM ends_at - began_at)::integer, CASE WHEN released_at IS NOT NULL THEN 'released' END)
        FROM perimeter.agent_incidents('tap_acme', agent_id)
    )
$$;

SELECT pg_temp.release();
SELECT is(pg_temp.told('bot'), '{}', 'a release of a free agent is no incident');

SELECT pg_temp.block(5, true), pg_temp.advance(10), pg_temp.block(2), pg_temp.advance(10);
SET LOCAL perimeter.on_behalf_of = 'oncall';
SELECT pg_temp.throttle(3600), pg_temp.advance(10);
SET LOCAL perimeter.on_behalf_of = 'support';
SELECT pg_temp.release();
SELECT results_eq(
    $$SELECT kind, message, attempts::integer, began_at, last_attempt_at, throttled_at, throttled_by ->> 'on_behalf_of',
        reason, released_at, released_by ->> 'on_behalf_of', first_seq::integer, last_seq::integer
    FROM perimeter.agent_incidents('tap_acme', 'bot')$$,
    $$VALUES ('spike', 'Rate spike', 7, timestamptz '2030-01-07 12:00:00+00', timestamptz '2030-01-07 12:00:10+00',
        timestamptz '2030-01-07 12:00:20+00', 'oncall', 'scraping', timestamptz '2030-01-07 12:00:30+00', 'support', 3, 11)$$,
    'when it began, how many attempts, and who throttled and released it'
);

SELECT pg_temp.block(1), pg_temp.block(3, true);
SELECT is(pg_temp.told('bot'), '{spike 8 30 released, spike 3 300}', 'a straggler joins its own incident, and a new spike is another');
SELECT pg_temp.block(2, true);
SELECT is((pg_temp.told('bot'))[3], 'spike 2 300', 'so is a spike after Redis forgot the last');

SELECT pg_temp.block(2, false, 'raced'), pg_temp.block(1, true, 'raced');
SELECT is(pg_temp.told('raced'), '{spike 3 300}', 'a beginning that is sealed second is the same incident');

SELECT pg_temp.block(1, true, 'late'), pg_temp.advance(306), pg_temp.block(2, false, 'late');
SELECT is(pg_temp.told('late'), '{spike 1 300, spike 2 300}', 'refusals after the end are another, though its beginning went unsealed');

SELECT pg_temp.throttle(600, 'slow'), pg_temp.throttle(60, 'slow'), pg_temp.advance(600), pg_temp.release('slow');
SELECT pg_temp.throttle(60, 'slow');
SELECT is(pg_temp.told('slow'), '{throttle 0 600, throttle 0 60}', 'a throttle runs its longest time, and then nothing is left to release');

SELECT perimeter.fail_threat_act('tap_acme', perimeter.seal_throttle('tap_acme', 'spared', 60, 'why'));
SELECT is(pg_temp.told('spared'), '{}', 'a throttle that failed is no incident');
SELECT perimeter.fail_threat_act('tap_acme', perimeter.seal_release('tap_acme', 'slow'));
SELECT is((pg_temp.told('slow'))[2], 'throttle 0 60', 'and a release that failed ends none');

SELECT pg_temp.block(1, true, 'sly'), perimeter.seal_refusals('tap_acme', jsonb_build_array(
    jsonb_build_object('agent_id', 'sly', 'user_id', '"began": true')
));
SELECT is(pg_temp.told('sly'), '{spike 2 300}', 'a user''s name cannot change the story');
SELECT pg_temp.rejects($$SELECT perimeter.agent_incidents('tap_acme', NULL)$$, 'agent_id');

SELECT * FROM finish();
ROLLBACK;
