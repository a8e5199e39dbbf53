"""Random histories of one tenant give what the reference gives."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import Phase, seed
from hypothesis.stateful import run_state_machine_as_test

from .machine import Machine
from .reference import Tenant
from .strategies import EMPHASES

OUTCOMES = {
    *("input_too_large", "rate_limited", "circuit_open", "consent_required"),
    *("run_too_costly", "too_many_runs", "over_budget"),
    *("admitted", "replayed", "shadow", "claimed", "pruned", "PP003"),
    *("succeeded", "cancelled", "cost_aborted", "expired"),
    *("run.corrected", "spend.adjusted", "circuit.opened", "budget.threshold"),
}


def test_the_database_and_the_reference_never_differ(database, seeded):
    seen = Counter()
    for number, emphasis in enumerate(EMPHASES):
        machine = partial(Machine, database, Tenant, emphasis, seen)
        seed(number)(machine)
        run_state_machine_as_test(machine, settings=seeded(10, stateful_step_count=30))
    assert OUTCOMES - set(+seen) == set(), "the histories have become too tame to test these"


def test_a_refund_leaves_alone_a_longer_window_that_never_held_the_charge(database):
    """A history too particular for chance to find at every run."""
    start = datetime(2026, 3, 10, 12, tzinfo=UTC)
    database.move_to(start)
    tenant = database.new_tenant({"window_seconds": 60})
    refunded = database.admit(tenant=tenant).run_id
    database.finish(refunded, None, tenant)
    database.move_to(start + timedelta(seconds=90))
    database.call("set_limits", tenant, {"window_seconds": 3600})
    database.finish(database.admit(tenant=tenant).run_id, 1, tenant)
    database.finish(refunded, 0, tenant)
    assert database.rows(tenant, "spend", "circuits") == [(1,)]


class HoldsNotCounted(Tenant):
    def balance(self, budget, launch):
        return super().balance(budget, launch)[0], 0


class CeilingsOffByOne(Tenant):
    def reached(self, limit, figure):
        return super().reached(limit, figure) and figure != self.limits[limit]


class TimeZonesIgnored(Tenant):
    def set_budget(self, name, budget):
        super().set_budget(name, budget and budget._replace(time_zone="UTC"))


class LeasesTooLong(Tenant):
    def renew(self, run):
        super().renew(run)
        run.lease_until += timedelta(microseconds=1)


@pytest.mark.parametrize("broken", [HoldsNotCounted, CeilingsOffByOne, TimeZonesIgnored, LeasesTooLong])
def test_a_rule_broken_on_one_side_is_noticed(database, seeded, broken):
    settings = seeded(200, phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(AssertionError):
        run_state_machine_as_test(
            partial(Machine, database, broken, {"max_open_runs": 2}, Counter()), settings=settings
        )
