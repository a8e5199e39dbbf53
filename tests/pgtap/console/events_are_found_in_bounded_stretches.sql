BEGIN;
\ir ../helpers.psql
SELECT plan(16);
SELECT perimeter.create_tenant('tap_acme'), perimeter.create_tenant('tap_other');
SELECT pg_temp.spend(1, 'ann', 'bot');
SELECT pg_temp.launch('bot', 9, 'Say "hi"');
SELECT perimeter.seal_release('tap_acme', 'bot');

-- The seqs found, and where to go on.
CREATE FUNCTION pg_temp.page(arguments text, OUT page text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        $q$SELECT concat_ws(' then ', jsonb_path_query_array(events, '$.seq'), next_before_seq)
        FROM perimeter.find_events('tap_acme', %s)$q$, arguments
    ) INTO page;
END;
$$;

SELECT is(pg_temp.page(arguments), expected, arguments)
FROM (VALUES
    ($$NULL$$, '[5, 4, 3, 2, 1]'),
    ($$max_events => 2$$, '[5, 4] then 4'),
    ($$max_events => 3, before_seq => 4$$, '[3, 2, 1]'),
    ($$before_seq => 1$$, '[]'),
    ($$'run.'$$, '[4, 3, 2]'),
    ($$'%'$$, '[]'),
    ($$agent_id => 'bot'$$, '[5, 3, 2]'),
    ($$'run.', 'bot', 'succeeded'$$, '[3]'),
    ($$containing => 'say "HI'$$, '[4]'),
    ($$'tenant.', max_read => 4$$, '[] then 2'),
    ($$'tenant.', max_read => 4, before_seq => 2$$, '[1]')
) AS pages (arguments, expected);

SELECT is(
    (SELECT (events -> 0) - 'at' FROM perimeter.find_events('tap_acme')),
    (
        SELECT jsonb_build_object('seq', seq, 'type', type, 'actor', actor, 'data', data, 'hash', encode(hash, 'hex'))
        FROM pg_temp.last_event()
    ),
    'an event is as the view shows it'
);

SELECT pg_temp.rejects(format($$SELECT perimeter.find_events('tap_acme', %s => %s)$$, argument, given), argument)
FROM (VALUES ('agent_id', $$''$$), ('before_seq', '-1'), ('max_events', '1001'), ('max_read', '0')) AS bad (argument, given);

SELECT * FROM finish();
ROLLBACK;
