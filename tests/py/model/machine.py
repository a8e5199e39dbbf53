"""Does the same to the database and to the reference, and compares every answer and every view."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal

import psycopg
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from . import strategies as some
from .periods import period_end
from .reference import Raises
from .strategies import pick

MICROSECOND = timedelta(microseconds=1)
MODELLED_EVENTS = ["run.admitted", "run.refused", "run.finished", "circuit.opened", "budget.threshold"]
WHICH = st.integers(0, 5)
SOME_LAUNCHES = st.lists(some.LAUNCHES, min_size=2, max_size=5)


class Machine(RuleBasedStateMachine):
    """`emphasis` overrides the limits drawn. `seen` counts the outcomes reached, over all examples."""

    def __init__(self, database, reference, emphasis, seen):
        super().__init__()
        self.db, self.reference, self.emphasis, self.seen = database, reference, emphasis, seen
        self.tenant = None

    @initialize(scene=some.SCENES, limits=some.LIMITS, launches=SOME_LAUNCHES, data=st.data())
    def create(self, scene, limits, launches, data):
        self.time_zone, now = scene
        limits = limits | self.emphasis
        self.db.move_to(now)
        self.tenant, self.model = self.db.new_tenant(limits), self.reference(limits, now)
        self.last_seq, self.sealed, self.swept = 0, Counter(), False
        self.set_consent("u1", True)
        for name in ("b1", "b2"):
            self.set_budget(name, data)
        self.launch(launches)

    def teardown(self):
        if self.tenant:
            self.db.call("delete_tenant", self.tenant)

    def both(self, expect, function, *arguments):
        """(the reference's answer, the database's rows), or None after both have raised alike."""
        try:
            expected = expect()
        except Raises as raised:
            with pytest.raises(psycopg.Error) as caught:
                self.db.call(function, self.tenant, *arguments)
            assert caught.value.sqlstate == str(raised)
            self.seen[str(raised)] += 1
            return None
        return expected, self.db.call(function, self.tenant, *arguments)

    def act_on_run(self, function, run, *arguments, sql_only=()):
        act = getattr(self.model, function)
        if answers := self.both(lambda: act(run, *arguments), function, run.id, *arguments, *sql_only):
            assert answers[1] == [(answers[0],)]

    def recent_run(self, which):
        """Mostly one that was admitted, as little can happen to the others."""
        runs = [run for run in self.model.runs if not run.reason or which == 5] or self.model.runs
        return runs[-1 - which % len(runs)]

    # Launches

    def admit(self, launch):
        if not (answers := self.both(lambda: self.model.admit(launch), "admit", *launch)):
            return None
        (run, retry_after, replayed), [decision] = answers
        if not replayed:
            run.id = decision.run_id
        assert decision[:6] == (not run.reason, run.id, run.reason, retry_after, run.held, replayed)
        assert decision.detail.get("would_refuse") == run.would_refuse
        if run.reason == "over_budget":
            self.check_budget_named(launch, decision.detail)
        self.seen[
            "replayed" if replayed else run.reason or ("shadow" if run.would_refuse else "admitted")
        ] += 1
        return run

    def check_budget_named(self, launch, detail):
        """It is one that leaves the least, so that a retry with a hold of `remaining` fits them all."""
        budgets = {name: b for name, b in self.model.budgets_for(launch).items() if not b.shadow}
        budget = budgets[detail["budget"]]
        least = min(b.amount - sum(self.model.balance(b, launch)) for b in budgets.values())
        figures = [Decimal(detail[key]) for key in ("amount", "spent", "held", "remaining")]
        assert figures == [budget.amount, *self.model.balance(budget, launch), max(least, 0)]

    @rule(launches=SOME_LAUNCHES)
    def launch(self, launches):
        for launch in launches:
            self.admit(launch)

    @rule(launch=some.LAUNCHES, costs=st.lists(some.COSTS, min_size=1, max_size=3), then=some.LAUNCHES)
    def whole_run(self, launch, costs, then):
        """The usual life of a run, which separate steps would seldom add up to."""
        if run := self.admit(launch):
            for cost in costs[:-1]:
                self.act_on_run("heartbeat", run, cost)
            self.act_on_run("finish", run, "succeeded", costs[-1])
        self.admit(then)

    @rule(which=WHICH)
    def launch_again(self, which):
        self.admit(self.recent_run(which).launch)

    # Runs

    @rule(max_runs=pick(1, 2, 10))
    def claim(self, max_runs):
        runs, rows = self.both(lambda: self.model.claim(max_runs), "claim", max_runs)
        assert rows == [(self.tenant, r.id, *r.launch[:2], r.held, r.launch.payload) for r in runs]
        self.seen["claimed"] += len(rows)

    @rule(which=WHICH, cost=st.none() | some.COSTS)
    def heartbeat(self, which, cost):
        self.act_on_run("heartbeat", self.recent_run(which), cost)

    @rule(which=WHICH, status=pick("succeeded", "failed", "cancelled"), cost=st.none() | some.COSTS)
    def finish(self, which, status, cost):
        self.act_on_run("finish", self.recent_run(which), status, cost)

    @rule(which=WHICH, cost=some.COSTS)
    def adjust(self, which, cost):
        self.act_on_run("adjust", self.recent_run(which), cost, sql_only=["invoice"])

    # The clock

    def move_to(self, moment):
        self.model.move_to(moment)
        self.db.move_to(moment)

    @rule(seconds=pick(0.1, 1, 3.5, 60, 1800, 3600, 86400, 40 * 86400))
    def wait(self, seconds):
        self.move_to(self.model.now + timedelta(seconds=seconds))

    @rule(which=WHICH, launch=some.LAUNCHES, cost=some.COSTS)
    def cross_a_boundary(self, which, launch, cost):
        """Act at the last moment of a period, window, cooldown or lease, and at the first after it."""
        model = self.model
        moments = [period_end(b.period, b.time_zone, model.now) for b in model.budgets.values()]
        moments += [model.window_end(), model.open_until, *(run.lease_until for run in model.runs)]
        ahead = sorted({moment for moment in moments if moment and moment > model.now})
        self.move_to(ahead[which % len(ahead)] - MICROSECOND)
        run = self.admit(launch)
        self.move_to(model.now + MICROSECOND)
        self.admit(launch)
        if run:
            self.act_on_run("finish", run, "succeeded", cost)

    # Admin acts

    @rule(changes=some.LIMIT_CHANGES)
    def set_limits(self, changes):
        # A bucket that maintenance has dropped is full under any later limits, and the reference drops none.
        if not (self.swept and changes.keys() & {"burst", "refill_per_second"}):
            self.both(lambda: self.model.limits.update(changes), "set_limits", changes)

    @rule(name=some.BUDGET_NAMES, data=st.data())
    def set_budget(self, name, data):
        budget = data.draw(some.budgets(self.time_zone))
        self.model.set_budget(name, budget)
        self.db.set_budget(self.tenant, name, budget)

    @rule(name=some.BUDGET_NAMES, amount=some.money("0.4", "3", None))
    def resize_or_drop_budget(self, name, amount):
        if amount and name in self.model.budgets:
            self.model.set_budget(name, self.model.budgets[name]._replace(amount=amount))
            self.db.set_budget(self.tenant, name, self.model.budgets[name])
        else:
            self.both(lambda: self.model.set_budget(name, None), "drop_budget", name)

    @rule(user=some.USERS, granted=st.booleans())
    def set_consent(self, user, granted):
        self.both(lambda: self.model.consents.update({user: granted}), "set_consent", user, granted)

    @rule()
    def reset_circuit(self):
        # A real clock never shows the same time for a charge and for the reset after it.
        self.move_to(self.model.now + MICROSECOND)
        self.both(self.model.reset_circuit, "reset_circuit")

    @rule()
    def maintain(self):
        [result] = self.db.call("maintain")
        assert result.expired_runs == self.model.expire()
        self.swept |= result.dropped_buckets > 0

    @rule(age=pick(0, 60, 86400))
    def prune(self, age):
        before = self.model.now - timedelta(seconds=age)
        _, [result] = self.both(lambda: self.model.prune(before), "prune", before)
        self.seen["pruned"] += result.runs

    # What must hold after every step

    @invariant()
    def runs_agree(self):
        rows = self.db.rows(
            self.tenant,
            "run_id, status, reason, held, cost, provisional, lease_until",
            "runs",
            "ORDER BY seq",
        )
        assert rows == [
            (r.id, r.status, r.reason, r.held, None if r.open else r.cost, r.provisional, r.lease_until)
            for r in self.model.runs
            if not r.pruned
        ]
        self.seen.update({row.status for row in rows})

    @invariant()
    def breaker_agrees(self):
        model = self.model
        open_until = model.open_until if model.now < model.open_until else None
        expected = (model.window_spend(), model.launches, open_until)
        assert self.db.rows(self.tenant, "spend, launches, open_until", "circuits") == [expected]

    @invariant()
    def budgets_agree(self):
        model = self.model
        rows = self.db.rows(self.tenant, "name, subject, spent, held, resets_at", "budgets")
        assert {(row.name, row.resets_at) for row in rows} == {
            (name, period_end(b.period, b.time_zone, model.now)) for name, b in model.budgets.items()
        }
        balances = {
            (name, budget.subject_of(run.launch), *model.balance(budget, run.launch))
            for run in model.runs
            for name, budget in model.budgets_for(run.launch).items()
        }
        assert {row[:4] for row in rows if row.spent or row.held} == {b for b in balances if any(b[2:])}

    @invariant()
    def chain_agrees(self):
        for event in self.db.rows(
            self.tenant, "seq, type", "audit", f"AND seq > {self.last_seq} ORDER BY seq"
        ):
            self.last_seq = event.seq
            self.sealed[event.type] += 1
            self.seen[event.type] += 1
        assert Counter({kind: self.sealed[kind] for kind in MODELLED_EVENTS}) == self.model.events
        self.db.assert_consistent(self.tenant)
