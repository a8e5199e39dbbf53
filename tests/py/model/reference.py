"""One tenant's rules, as plainly as they can be put: no counters, every balance summed when it is needed."""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from .periods import EPOCH, period_end, period_of


class Raises(Exception):
    """The call must fail with this SQLSTATE, and change nothing."""


class Launch(NamedTuple):
    user_id: str
    agent_id: str | None
    body_bytes: int | None
    max_cost: Decimal | None
    idempotency_key: str | None
    payload: dict | None


class Budget(NamedTuple):
    amount: Decimal
    period: str
    scope: str
    subject: str | None
    time_zone: str
    alert_at: list[Decimal]
    shadow: bool

    def subject_of(self, launch):
        return {"tenant": None, "user": launch.user_id, "agent": launch.agent_id or ""}[self.scope]

    def period_at(self, moment):
        return period_of(self.period, self.time_zone, moment)


@dataclass
class Charge:
    """What is left of a charge after refunds, with the time and the breaker's window that it fell in."""

    amount: Decimal
    at: datetime
    window: object


@dataclass
class Run:
    launch: Launch
    status: str
    held: Decimal
    changed_at: datetime
    reason: str | None = None
    would_refuse: str | None = None
    lease_until: datetime | None = None
    cost_so_far: Decimal = Decimal(0)
    provisional: bool = False
    pruned: bool = False
    charges: list[Charge] = field(default_factory=list)

    @property
    def open(self):
        return self.status in ("queued", "running")

    @property
    def cost(self):
        return sum(charge.amount for charge in self.charges)


def seconds(span):
    return Fraction(span // timedelta(microseconds=1), 10**6)


class Tenant:
    def __init__(self, limits, now):
        self.limits, self.now = dict(limits), now
        self.runs, self.budgets, self.buckets, self.consents = [], {}, {}, {}
        self.events, self.alerted = Counter(), set()
        self.reset_circuit()

    # Time and the breaker

    def move_to(self, moment):
        if moment >= self.window_end():
            self.window, self.launches = object(), 0
        self.now = moment

    def window_end(self):
        length = timedelta(seconds=self.limits["window_seconds"])
        return self.now - (self.now - EPOCH) % length + length

    def window_spend(self):
        return sum(c.amount for run in self.runs for c in run.charges if c.window is self.window)

    def reached(self, limit, figure):
        return self.limits[limit] is not None and figure >= self.limits[limit]

    def trip(self):
        if self.now >= self.open_until:
            cooled = self.now + timedelta(seconds=self.limits["cooldown_seconds"])
            self.open_until = max(cooled, self.window_end())
            self.events["circuit.opened"] += 1

    def reset_circuit(self):
        self.window, self.launches, self.open_until = object(), 0, EPOCH

    # Budgets

    def set_budget(self, name, budget):
        """Set or, with None, drop. Only a budget that goes on counting the same spend keeps its alerts."""
        old = self.budgets.pop(name, None)
        if not (old and budget and old[1:5] == budget[1:5]):
            self.alerted = {alert for alert in self.alerted if alert[0] != name}
        if budget:
            self.budgets[name] = budget
        elif not old:
            raise Raises("PP005")

    def budgets_for(self, launch):
        own = {n: b for n, b in self.budgets.items() if b.subject and b.subject == b.subject_of(launch)}
        replaced = {(b.scope, b.period) for b in own.values() if not b.shadow}
        each = {
            n: b for n, b in self.budgets.items() if not b.subject and (b.scope, b.period) not in replaced
        }
        return own | each

    def balance(self, budget, launch):
        """(spent, held) of a budget, for the subject that this launch belongs to."""
        runs = [run for run in self.runs if budget.subject_of(run.launch) == budget.subject_of(launch)]
        period = budget.period_at(self.now)
        spent = sum(c.amount for run in runs for c in run.charges if budget.period_at(c.at) == period)
        return spent, sum(run.held for run in runs if run.open)

    # Admission

    def take_token(self, user):
        """Yield a refusal, or take a token."""
        burst, rate = self.limits["burst"], Fraction(self.limits["refill_per_second"])
        tokens, since = self.buckets.setdefault(user, (burst, self.now))
        tokens = min(burst, tokens + seconds(self.now - since) * rate)
        if tokens < 1:
            yield "rate_limited", (1 - tokens) / rate if rate and burst else None, False
        self.buckets[user] = (tokens - 1, self.now)

    def pass_circuit(self):
        full = self.reached("window_spend", self.window_spend()) or self.reached(
            "window_launches", self.launches
        )
        if full:
            self.trip()
        if self.now < self.open_until:
            never = self.reached("window_spend", 0) or self.reached("window_launches", 0)
            passable = max(self.open_until, self.window_end()) if full else self.open_until
            yield "circuit_open", None if never else seconds(passable - self.now), False

    def pass_budgets(self, launch, hold):
        short = [
            b for b in self.budgets_for(launch).values() if sum(self.balance(b, launch)) + hold > b.amount
        ]
        enforced = [budget for budget in short if not budget.shadow]
        if short:
            ends = [
                hold <= b.amount and period_end(b.period, b.time_zone, self.now) for b in enforced or short
            ]
            yield "over_budget", seconds(max(ends) - self.now) if all(ends) else None, not enforced

    def lacks_consent(self, launch):
        return self.limits["require_consent"] and not self.consents.get(launch.user_id)

    def gates(self, launch, hold):
        """Yields (reason, wait, only a shadow). Just the first is read, so later gates are never reached."""
        size = len(str(launch.payload or "")) if launch.body_bytes is None else launch.body_bytes
        if size > self.limits["max_body_bytes"]:
            yield "input_too_large", None, False
        yield from self.take_token(launch.user_id)
        yield from self.pass_circuit()
        if self.lacks_consent(launch):
            yield "consent_required", None, False
        if hold > self.limits["max_run_cost"]:
            yield "run_too_costly", None, False
        if self.reached("max_open_runs", sum(run.open for run in self.runs)):
            yield "too_many_runs", None, False
        yield from self.pass_budgets(launch, hold)

    def admit(self, launch):
        """(run, retry_after, replayed)"""
        for run in self.runs:
            same_key = (run.launch.user_id, run.launch.idempotency_key) == (
                launch.user_id,
                launch.idempotency_key,
            )
            if launch.idempotency_key and same_key and not run.reason and not run.pruned:
                if run.launch != launch:
                    raise Raises("PP003")
                self.expire()
                return run, None, True
        self.expire()

        hold = self.limits["max_run_cost"] if launch.max_cost is None else launch.max_cost
        reason, wait, shadow = next(self.gates(launch, hold), (None, None, False))
        would_refuse = None
        if reason not in (None, "input_too_large") and (shadow or self.limits["shadow"]):
            would_refuse, wait = reason, None
            reason = "consent_required" if self.lacks_consent(launch) else None

        if reason:
            run = Run(launch, reason if reason == "circuit_open" else "failed", Decimal(0), self.now, reason)
        else:
            run = Run(launch, "queued" if launch.payload else "running", hold, self.now, None, would_refuse)
            self.renew(run)
            self.launches += 1
        self.runs.append(run)
        self.events["run.refused" if reason else "run.admitted"] += 1
        return run, wait and math.ceil(wait), False

    # Runs and spend

    def renew(self, run):
        run.lease_until = self.now + timedelta(seconds=self.limits["run_timeout_seconds"])

    def expire(self):
        overdue = [run for run in self.runs if run.open and run.lease_until <= self.now]
        for run in sorted(overdue, key=lambda run: run.lease_until):
            self.end(run, "expired", None)
        return len(overdue)

    def end(self, run, status, cost):
        if cost is None:
            run.provisional = True
            cost = Decimal(0) if run.status == "queued" else max(run.held, run.cost_so_far)
        run.status, run.lease_until = status, None
        self.events["run.finished"] += 1
        self.book(run, cost)

    def book(self, run, cost):
        """Make the run's charges add up to `cost`. A refund comes off the latest first."""
        run.changed_at = self.now
        for charge in reversed(run.charges):
            charge.amount -= min(charge.amount, max(run.cost - cost, 0))
        if cost == run.cost:
            return
        run.charges.append(Charge(cost - run.cost, self.now, self.window))
        if self.reached("window_spend", self.window_spend()):
            self.trip()
        for name, budget in self.budgets_for(run.launch).items():
            for fraction in budget.alert_at:
                alert = (name, budget.subject_of(run.launch), budget.period_at(self.now), fraction)
                if (
                    alert not in self.alerted
                    and self.balance(budget, run.launch)[0] >= fraction * budget.amount
                ):
                    self.alerted.add(alert)
                    self.events["budget.threshold"] += 1

    def claim(self, max_runs):
        self.expire()
        claimed = [run for run in self.runs if run.status == "queued"][:max_runs]
        for run in claimed:
            run.status = "running"
            self.renew(run)
        return claimed

    def look_up(self, run):
        if run.pruned:
            raise Raises("PP002")
        self.expire()

    def heartbeat(self, run, cost_so_far):
        self.look_up(run)
        if run.open:
            self.renew(run)
            run.cost_so_far = run.cost_so_far if cost_so_far is None else cost_so_far
            if run.cost_so_far > run.held:
                run.provisional = True
                self.end(run, "cost_aborted", cost_so_far)
        return run.open

    def finish(self, run, status, cost):
        self.look_up(run)
        if run.open:
            self.end(run, status, cost)
        elif run.provisional and cost is not None:
            run.provisional = False
            self.book(run, cost)
        else:
            return False
        return True

    def adjust(self, run, cost):
        if not run.pruned and (run.reason or (run.open and run.lease_until > self.now)):
            raise Raises("22023")
        self.look_up(run)
        difference, run.provisional = cost - run.cost, False
        self.book(run, cost)
        return difference

    def prune(self, before):
        for run in self.runs:
            run.pruned |= not run.open and run.changed_at < before
