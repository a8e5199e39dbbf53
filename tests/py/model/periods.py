"""Calendar periods, found by reading a local calendar and not by date arithmetic."""

import bisect
import functools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
QUARTER_HOUR = timedelta(minutes=15)


def period_of(period, time_zone, moment):
    """A label that two moments share exactly if they are in one period."""
    local = moment.astimezone(ZoneInfo(time_zone))
    return {
        "hour": (local.date(), local.hour, local.utcoffset()),
        "day": local.date(),
        "week": local.isocalendar()[:2],
        "month": (local.year, local.month),
        "total": None,
    }[period]


@functools.cache
def period_end(period, time_zone, moment):
    """The first quarter of an hour with another label, or None for a period that never ends."""
    if period == "total":
        return None
    start, label = moment - (moment - EPOCH) % QUARTER_HOUR, period_of(period, time_zone, moment)
    steps = bisect.bisect(
        range(32 * 96), False, key=lambda n: period_of(period, time_zone, start + n * QUARTER_HOUR) != label
    )
    return start + steps * QUARTER_HOUR
