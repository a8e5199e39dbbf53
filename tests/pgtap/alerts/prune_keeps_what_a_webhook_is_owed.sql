BEGIN;
\ir ../helpers.psql
SELECT plan(5);
SELECT perimeter.create_tenant('tap_acme');
SELECT perimeter.add_webhook('tap_acme', 'ops', 'http://a.example', '{circuit.reset}') IS NULL;
SELECT pg_temp.launch(), perimeter.reset_circuit('tap_acme'), pg_temp.launch(), pg_temp.advance(10);

SELECT is((SELECT events FROM perimeter.prune('tap_acme', pg_temp.now())), 3, 'events that it does not want may go');
SELECT results_eq($$SELECT events, done, waits_for FROM perimeter.prune('tap_acme', pg_temp.now())$$, $$VALUES (0, true, 'ops')$$, 'but not the alert');
SELECT ok(perimeter.finish_alert('tap_acme', 'ops', lease) AND seq = 4, 'which is still delivered')
FROM perimeter.claim_alert('tap_acme', 'ops');
SELECT is((SELECT events FROM perimeter.prune('tap_acme', pg_temp.now())), 2, 'and may then go too');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
