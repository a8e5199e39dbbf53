-- Calendar periods, derived from the clock.

-- Names a period. Where midnight comes twice this is the second one, an hour into the day.
CREATE OR REPLACE FUNCTION perimeter_private.period_start(period text, time_zone text, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN period = 'total' THEN '-infinity' ELSE date_trunc(period, moment, time_zone) END;

-- Where clocks go back from 01:00, midnight comes twice. PostgreSQL takes the second; a day begins at the first.
CREATE OR REPLACE FUNCTION perimeter_private.first_moment(local_time timestamp, time_zone text)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN timezone(time_zone, local_time) - CASE
    WHEN timezone(time_zone, timezone(time_zone, local_time) - interval '1 hour') = local_time THEN interval '1 hour'
    ELSE interval '0'
END;

-- An hour is counted in real time, so the one that repeats when clocks go back is a period of its own.
-- Longer periods are counted on the local calendar.
CREATE OR REPLACE FUNCTION perimeter_private.period_end(period text, time_zone text, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE period
    WHEN 'total' THEN null
    WHEN 'hour' THEN date_trunc('hour', moment, time_zone) + interval '1 hour'
    ELSE perimeter_private.first_moment(
        date_trunc(period, timezone(time_zone, moment)) + ('1 ' || period)::interval, time_zone
    )
END;

CREATE OR REPLACE FUNCTION perimeter_private.subject_of(scope text, user_id text, agent_id text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE scope WHEN 'user' THEN user_id WHEN 'agent' THEN coalesce(agent_id, '') ELSE '' END;

GRANT EXECUTE ON FUNCTION perimeter_private.period_start, perimeter_private.period_end, perimeter_private.first_moment
TO perimeter_service, perimeter_auditor;
