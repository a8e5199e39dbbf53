-- The installer makes the private schema first, for its version table.
CREATE SCHEMA IF NOT EXISTS perimeter_private;
CREATE SCHEMA perimeter;

COMMENT ON SCHEMA perimeter IS 'The API of pgperimeter: functions write, views read.';
COMMENT ON SCHEMA perimeter_private IS 'Tables and helpers of pgperimeter. Not an API.';
