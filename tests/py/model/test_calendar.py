"""Budgets follow the local calendar through each awkward change of the clocks, step by step."""

from datetime import timedelta
from decimal import Decimal

import pytest

from ..races.helpers import ROOMY
from .periods import period_end, period_of
from .strategies import AWKWARD_MOMENTS

PERIODS = ["hour", "day", "week", "month"]


@pytest.mark.parametrize(("time_zone", "start"), AWKWARD_MOMENTS, ids=str)
def test_spend_counts_in_the_period_that_the_local_calendar_shows(database, time_zone, start):
    database.move_to(start)
    tenant = database.new_tenant(ROOMY)
    for period in PERIODS:
        database.call("set_budget", tenant, period, 1000, period, time_zone=time_zone)

    moments = [start + n * timedelta(minutes=20) for n in range(15)]
    for count, now in enumerate(moments, 1):
        database.move_to(now)
        database.finish(database.admit(tenant=tenant).run_id, Decimal(1), tenant)
        for period, spent, resets_at in database.rows(tenant, "period, spent, resets_at", "budgets"):
            labels = [period_of(period, time_zone, moment) for moment in moments[:count]]
            assert (spent, resets_at) == (labels.count(labels[-1]), period_end(period, time_zone, now))
        database.assert_consistent(tenant)
