-- Calendar periods, derived from the clock.

CREATE OR REPLACE FUNCTION perimeter_private.period_start(period text, time_zone text, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN period = 'total' THEN '-infinity' ELSE date_trunc(period, moment, time_zone) END;

-- An hour is counted in real time, so the one that repeats when clocks go back is a period of its own.
-- Longer periods are counted on the local calendar.
CREATE OR REPLACE FUNCTION perimeter_private.period_end(period text, time_zone text, moment timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE period
    WHEN 'total' THEN null
    WHEN 'hour' THEN date_trunc('hour', moment, time_zone) + interval '1 hour'
    ELSE timezone(time_zone, date_trunc(period, timezone(time_zone, moment)) + ('1 ' || period)::interval)
END;

CREATE OR REPLACE FUNCTION perimeter_private.subject_of(scope text, user_id text, agent_id text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE scope WHEN 'user' THEN user_id WHEN 'agent' THEN coalesce(agent_id, '') ELSE '' END;

GRANT EXECUTE ON FUNCTION perimeter_private.period_start, perimeter_private.period_end
TO perimeter_service, perimeter_auditor;
