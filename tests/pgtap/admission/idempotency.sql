-- An admitted key returns its first decision and takes nothing more.
BEGIN;
\ir ../helpers.psql
SELECT plan(16);

SELECT perimeter.create_tenant('tap_acme', '{"burst": 2, "refill_per_second": 0}'), perimeter.create_tenant('tap_other');
\set launch 'perimeter.admit(''tap_acme'', ''ann'', ''intake'', 9, 0.10, ''k'', ''{"a": 1, "b": 2}'')'
SELECT run_id FROM :launch \gset

SELECT pg_temp.shows(d, jsonb_build_object('admitted', true, 'replayed', true, 'run_id', :'run_id', 'held', 0.10), 'a repeat is a replay') FROM :launch AS d;
SELECT ok(replayed, 'however its number and its payload are spelt') FROM perimeter.admit('tap_acme', 'ann', 'intake', 9, 0.1000, 'k', '{"b":2,"a":1}');
SELECT pg_temp.shows(c, '{"launches": 1, "open_runs": 1, "held": 0.10}', 'replays hold and count nothing') FROM pg_temp.circuit() AS c;
SELECT is(pg_temp.sealed('run.%'), 1, 'and seal nothing');
SELECT is(pg_temp.flood(3), 1, 'and take no token');

SELECT perimeter.set_limits('tap_acme', '{"max_body_bytes": 0, "max_open_runs": 0}');
SELECT ok(replayed, 'keys are looked up before the gates') FROM :launch;
SELECT perimeter.finish('tap_acme', :'run_id', 'succeeded', 0.01);
SELECT pg_temp.shows(d, '{"replayed": true, "held": 0.10}', 'and replay after the run has ended') FROM :launch AS d;

SELECT throws_ok(format($$SELECT perimeter.admit('tap_acme', 'ann', %s)$$, arguments), 'PP003', NULL, 'the same key with another ' || what)
FROM (VALUES
    ('agent', $$'other', 9, 0.10, 'k', '{"a": 1, "b": 2}'$$),
    ('size', $$'intake', 8, 0.10, 'k', '{"a": 1, "b": 2}'$$),
    ('hold', $$'intake', 9, 0.11, 'k', '{"a": 1, "b": 2}'$$),
    ('payload', $$'intake', 9, 0.10, 'k', '{"a": 1}'$$),
    ('kind of run', $$'intake', 9, 0.10, 'k'$$)
) AS changed (what, arguments);

SELECT perimeter.set_limits('tap_acme', '{"max_open_runs": null}');
SELECT pg_temp.shows(d, '{"admitted": true, "replayed": false}', 'a key belongs to its user') FROM perimeter.admit('tap_acme', 'bob', idempotency_key => 'k') AS d;
SELECT pg_temp.shows(d, '{"admitted": true, "replayed": false}', 'and its tenant') FROM perimeter.admit('tap_other', 'ann', idempotency_key => 'k') AS d;

SELECT is(reason, 'run_too_costly', 'a keyed launch can be refused') FROM perimeter.admit('tap_acme', 'cat', max_cost => 9, idempotency_key => 'k');
SELECT pg_temp.shows(d, '{"admitted": true, "replayed": false}', 'which does not use up the key') FROM perimeter.admit('tap_acme', 'cat', idempotency_key => 'k') AS d;

SELECT * FROM finish();
ROLLBACK;
