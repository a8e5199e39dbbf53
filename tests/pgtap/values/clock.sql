-- Time is the server's, and no setting moves it.
BEGIN;
\ir ../helpers.psql
SELECT plan(3);

:real_clock;
SELECT perimeter.create_tenant('tap_acme');
SELECT clock_timestamp() AS before \gset
SELECT pg_temp.start() AS run \gset

SELECT ok(created_at BETWEEN :'before' AND clock_timestamp(), 'a launch has the time of its call, not its transaction''s') FROM pg_temp.run(:'run');
SELECT is(e.at, r.created_at, 'which is read once') FROM pg_temp.run(:'run') AS r, pg_temp.last_event() AS e;
SELECT is_empty($$
    SELECT oid::regproc FROM pg_proc
    WHERE pronamespace IN ('perimeter'::regnamespace, 'perimeter_private'::regnamespace) AND prokind = 'f' AND proname <> 'clock'
        AND pg_get_functiondef(oid) ~* '\m(now\(|(clock|statement|transaction|current)_timestamp|current_date)'
    UNION ALL
    SELECT oid FROM pg_proc WHERE oid = 'perimeter_private.clock'::regproc AND (proconfig IS NOT NULL OR pg_get_functiondef(oid) ~ 'setting')
$$, 'one function reads the time, and it reads no setting');

SELECT * FROM finish();
ROLLBACK;
