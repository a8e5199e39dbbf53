-- An owner who turns the guards off and alters an event is found out, at that event.
BEGIN;
\ir ../helpers.psql
SELECT plan(25);

SELECT perimeter.create_tenant('tap_acme'), pg_temp.spend(1), pg_temp.spend(2);
ALTER TABLE perimeter_private.audit DISABLE TRIGGER USER;

-- Where verify_chain finds the chain broken after a statement, which is then undone.
CREATE FUNCTION pg_temp.broken_by(statement text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_seq integer;
BEGIN
    EXECUTE statement || $q$ AND tenant_id = 'tap_acme'$q$;
    SELECT v.broken_at INTO v_seq FROM perimeter.verify_chain('tap_acme') AS v WHERE NOT v.ok;
    RAISE SQLSTATE 'TAP00';
EXCEPTION WHEN SQLSTATE 'TAP00' THEN
    RETURN v_seq;
END;
$$;

CREATE TEMP TABLE changes (name, value) AS VALUES
    ('seq', '99'), ('at', $$at + '1 microsecond'$$), ('tenant_id', $$'tap_other'$$), ('type', $$'run.refused'$$),
    ('hash', 'sha256(hash)'), ('body', $$body || ' '$$);
SELECT set_eq('SELECT name FROM changes', $$
    SELECT attname::text FROM pg_attribute WHERE attrelid = 'perimeter_private.audit'::regclass AND attnum > 0 AND NOT attisdropped
$$, 'every column is tried');

SELECT is(
    pg_temp.broken_by(format('UPDATE perimeter_private.audit SET %s = %s WHERE seq = %s', name, value, seq)), seq,
    format('the %s of event %s', name, seq)
) FROM changes, unnest('{1,3,5}'::integer[]) AS seq;
SELECT is(pg_temp.broken_by('DELETE FROM perimeter_private.audit WHERE seq = ' || seq), seq, 'the loss of event ' || seq)
FROM unnest('{1,3,5}'::integer[]) AS seq;
SELECT is(pg_temp.broken_by('DELETE FROM perimeter_private.audit WHERE true'), 1, 'the loss of all');

SELECT is(pg_temp.broken_by(format($$
    UPDATE perimeter_private.audit AS a SET body = body || ' ', hash = sha256(
        (SELECT p.hash FROM perimeter_private.audit AS p WHERE p.tenant_id = a.tenant_id AND p.seq = a.seq - 1)
        || convert_to(body || ' ', 'UTF8')
    ) WHERE seq = %s
$$, seq)), found_at, format('event %s, rehashed', seq)) FROM (VALUES (3, 4), (5, 5)) AS rehashed (seq, found_at);

SELECT * FROM finish();
ROLLBACK;
