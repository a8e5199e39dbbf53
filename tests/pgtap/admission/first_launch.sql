-- A tenant with no rows but its own admits its first launch.
BEGIN;
\ir ../helpers.psql
SELECT plan(10);

SELECT perimeter.create_tenant('tap_acme');

SELECT pg_temp.shows(c, '{"spend": 0, "launches": 0, "open_until": null, "open_runs": 0, "held": 0}', 'the breaker starts empty')
FROM pg_temp.circuit() AS c;
SELECT is_empty($$SELECT * FROM perimeter.budgets WHERE tenant_id = 'tap_acme'$$, 'there is no budget');
SELECT is_empty($$SELECT * FROM perimeter.claim('tap_acme')$$, 'there is nothing to claim');
SELECT pg_temp.books_agree();

CREATE TEMP TABLE first AS SELECT * FROM perimeter.admit('tap_acme', 'ann', 'intake');
SELECT pg_temp.shows(
    d, '{"admitted": true, "reason": null, "retry_after": null, "held": 0.50, "replayed": false}',
    'the first launch is admitted, and holds max_run_cost'
) FROM first AS d;
SELECT pg_temp.shows(
    r, '{"user_id": "ann", "agent_id": "intake", "admitted": true, "status": "running", "held": 0.50, "cost": null}',
    'without a payload its run is running'
) FROM first AS d, pg_temp.run(d.run_id) AS r;
SELECT is(e.data ->> 'run_id', d.run_id::text, 'it is sealed') FROM first AS d, pg_temp.last_event('run.admitted') AS e;

SELECT pg_temp.shows(r, '{"status": "queued", "held": 0.07, "started_at": null}', 'with a payload a run is queued')
FROM pg_temp.run(pg_temp.start(0.07, payload => '{"q": 1}')) AS r;

SELECT (perimeter.admit('tap_acme', 'ann')).*;
SELECT is(pg_temp.sealed('run.admitted'), 3, 'expanding the result with .* admits once');
SELECT pg_temp.books_agree();

SELECT * FROM finish();
ROLLBACK;
