-- Ids are opaque text of up to 255 bytes, and stay text.
BEGIN;
\ir ../helpers.psql
SELECT plan(28);

CREATE FUNCTION pg_temp.round_trip(id text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    v_run uuid;
BEGIN
    PERFORM perimeter.create_tenant('tap_acme'), perimeter.set_budget('tap_acme', id, 1, 'day', 'user', id);
    SELECT d.run_id INTO v_run FROM perimeter.admit('tap_acme', id, id, idempotency_key => id) AS d;
    PERFORM perimeter.finish('tap_acme', v_run, 'failed', 1, id);
    RETURN NEXT is(pg_temp.launch(id), 'over_budget', left(id, 30) || ' has its own budget');
    RETURN QUERY SELECT is(e.data ->> 'agent_id', id, 'and is sealed as it was given') FROM pg_temp.last_event('run.finished') AS e;
    RETURN NEXT pg_temp.books_agree();
    PERFORM perimeter.delete_tenant('tap_acme');
END;
$$;

SELECT pg_temp.round_trip(id)
FROM unnest(ARRAY[repeat('x', 255), repeat('é', 127), $$'; DROP TABLE runs; --$$, '"},"x":\', '{a,NULL}', 'null', ' ', '%s', '日本🙂']) AS id;

SELECT perimeter.create_tenant('tap_"é\');
SELECT ok(ok, 'a tenant id that JSON must escape verifies') FROM perimeter.verify_chain('tap_"é\');

SELECT * FROM finish();
ROLLBACK;
