-- Spend is recorded by the update that ends a run, whoever makes it, and then the run is final.
BEGIN;
\ir ../helpers.psql
SELECT plan(14);

SELECT perimeter.create_tenant('tap_acme');
SELECT pg_temp.start() AS run \gset
SELECT pg_temp.flood(2, 'bob', 0.1), pg_temp.flood(1, 'eve', 99);

UPDATE perimeter_private.runs SET status = 'succeeded', cost = 0.2 WHERE tenant_id = 'tap_acme' AND run_id = :'run';
SELECT is((pg_temp.entries(:'run'), pg_temp.sealed('run.finished')), ('{0.2}'::numeric[], 1), 'the owner''s own UPDATE is booked and sealed');
UPDATE perimeter_private.runs SET status = 'cancelled' WHERE tenant_id = 'tap_acme' AND user_id = 'bob';
SELECT pg_temp.shows(c, '{"spend": 0.4, "held": 0, "open_runs": 0}', 'also one of several rows') FROM pg_temp.circuit() AS c;

SELECT throws_ok(
    format($$UPDATE perimeter_private.runs SET %s WHERE tenant_id = 'tap_acme' AND user_id = %L$$, change, user_id),
    'PP007', NULL, format('%s refuses %s', what, change)
)
FROM (VALUES ('an ended run', 'ann'), ('a provisional run', 'bob'), ('a refusal', 'eve')) AS runs (what, user_id),
    unnest(ARRAY[$$status = 'running'$$, $$user_id = 'other'$$, 'held = 9']) AS change;
SELECT throws_ok($$UPDATE perimeter_private.runs SET cost = 0 WHERE tenant_id = 'tap_acme' AND user_id = 'ann'$$, 'PP007', NULL, 'a known cost is final');
SELECT throws_ok($$UPDATE perimeter_private.ledger SET amount = 0 WHERE tenant_id = 'tap_acme'$$, 'PP007', NULL, 'and so is the ledger');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
