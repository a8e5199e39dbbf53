-- Periods follow the calendar of the budget's time zone, with no gap and no reset job.
BEGIN;
\ir ../helpers.psql
SELECT plan(51);

-- Spends a whole budget at `starts`, and follows it to `ends`.
CREATE FUNCTION pg_temp.lasts(what text, period text, zone text, starts timestamptz, ends timestamptz)
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_temp.set_clock(starts - interval '1 microsecond'), perimeter.create_tenant('tap_acme');
    PERFORM perimeter.set_budget('tap_acme', 'b', 1, period, time_zone => zone), pg_temp.spend(0.25);
    PERFORM pg_temp.set_clock(starts), pg_temp.spend(1);
    RETURN QUERY SELECT is(
        (b.spent, b.resets_at, d.retry_after), (1.0, ends, extract(EPOCH FROM ends - starts)::integer), what || ': starts empty and knows its end'
    ) FROM pg_temp.budget('b') AS b, perimeter.admit('tap_acme', 'ann') AS d;

    PERFORM perimeter.drop_budget('tap_acme', 'b'), pg_temp.set_clock(ends - interval '1 microsecond');
    PERFORM perimeter.set_budget('tap_acme', 'b', 1, period, time_zone => zone);
    RETURN QUERY SELECT is((b.spent, d.retry_after), (1.0, 1), what || ': a recount at its last moment finds the same')
    FROM pg_temp.budget('b') AS b, perimeter.admit('tap_acme', 'ann') AS d;

    PERFORM pg_temp.set_clock(ends);
    RETURN NEXT is(pg_temp.flood(3), 2, what || ': the next has the whole amount');
    PERFORM perimeter.delete_tenant('tap_acme');
END;
$$;

SELECT pg_temp.lasts('an hour', 'hour', 'UTC', '2030-01-07 12:00Z', '2030-01-07 13:00Z');
SELECT pg_temp.lasts('a day', 'day', 'UTC', '2030-01-07 00:00Z', '2030-01-08 00:00Z');
SELECT pg_temp.lasts('a week from Monday, over New Year', 'week', 'UTC', '2029-12-31 00:00Z', '2030-01-07 00:00Z');
SELECT pg_temp.lasts('January', 'month', 'UTC', '2030-01-01 00:00Z', '2030-02-01 00:00Z');
SELECT pg_temp.lasts('February', 'month', 'UTC', '2030-02-01 00:00Z', '2030-03-01 00:00Z');
SELECT pg_temp.lasts('a leap February', 'month', 'UTC', '2028-02-01 00:00Z', '2028-03-01 00:00Z');
SELECT pg_temp.lasts('an hour in Kathmandu', 'hour', 'Asia/Kathmandu', '2030-01-07 12:15Z', '2030-01-07 13:15Z');
SELECT pg_temp.lasts('a day in Tokyo', 'day', 'asia/tokyo', '2030-01-06 15:00Z', '2030-01-07 15:00Z');
SELECT pg_temp.lasts('a day of 23 hours', 'day', 'America/New_York', '2024-03-10 05:00Z', '2024-03-11 04:00Z');
SELECT pg_temp.lasts('a day of 25 hours', 'day', 'America/New_York', '2024-11-03 04:00Z', '2024-11-04 05:00Z');
SELECT pg_temp.lasts('an hour that will repeat', 'hour', 'America/New_York', '2024-11-03 05:00Z', '2024-11-03 06:00Z');
SELECT pg_temp.lasts('its repeat', 'hour', 'America/New_York', '2024-11-03 06:00Z', '2024-11-03 07:00Z');
SELECT pg_temp.lasts('a week into summer time', 'week', 'Europe/Paris', '2024-03-24 23:00Z', '2024-03-31 22:00Z');
SELECT pg_temp.lasts('a month out of summer time', 'month', 'Europe/Paris', '2024-09-30 22:00Z', '2024-10-31 23:00Z');
SELECT pg_temp.lasts('a day with no midnight', 'day', 'America/Havana', '2024-03-10 05:00Z', '2024-03-11 04:00Z');
SELECT pg_temp.lasts('the day before two midnights', 'day', 'America/Havana', '2024-11-02 04:00Z', '2024-11-03 04:00Z');
SELECT pg_temp.lasts('a day with two midnights', 'day', 'America/Havana', '2024-11-03 04:00Z', '2024-11-04 05:00Z');

SELECT * FROM finish();
ROLLBACK;
