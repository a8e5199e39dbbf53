"""Gets a call its hold: as written if that fits, else after a wait, else with all that is left."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from pgperimeter._db import Outcome
from pgperimeter.client import Engine, Lease
from pgperimeter.errors import OverBudget, Refused, RunTooCostly
from pgperimeter.meter._call import Call

WAIT_SECONDS = 60

_RETRY_SECONDS = 0.25  # a hold that another process has released is found only by asking
_OVERTAKING_SECONDS = 10  # once a call has waited so long, newcomers line up behind it, though they might fit
_LONGEST_LINE = 1000


class _Line(NamedTuple):
    """What is short, in a refusal's own words."""

    budget: str | None
    scope: str | None
    subject: str | None
    parent_run_id: str | None


@dataclass(eq=False)
class _Place:
    payer: str
    since: float = field(default_factory=monotonic)
    woken: Outcome[None] = field(default_factory=Outcome)


class Lines:
    """The calls that wait in this process: a line for each budget and subject. Only its first call asks."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, dict[_Line, deque[_Place]]] = {}
        self._lock = Lock()

    def wake(self, tenant: str) -> None:
        """A hold of this tenant's has been released."""
        if tenant in self._by_tenant:
            with self._lock:
                firsts = [line[0] for line in self._by_tenant.get(tenant, {}).values()]
            for place in firsts:
                place.woken.set(None)

    def overdue(self, tenant: str, payer: str) -> _Line | None:
        """The line that a new call of this payer's must join, before it asks at all."""
        if tenant in self._by_tenant:
            with self._lock:
                for name, line in self._by_tenant.get(tenant, {}).items():
                    is_slow = monotonic() - line[0].since > _OVERTAKING_SECONDS
                    if is_slow and (name.scope == "tenant" or any(it.payer == payer for it in line)):
                        return name
        return None

    def join(self, tenant: str, name: _Line, place: _Place) -> deque[_Place] | None:
        """Stand at the end of a line, unless it is too long."""
        with self._lock:
            line = self._by_tenant.setdefault(tenant, {}).setdefault(name, deque())
            if len(line) >= _LONGEST_LINE:
                return None
            line.append(place)
            return line

    def leave(self, tenant: str, name: _Line, place: _Place) -> None:
        """Step out of a line. The next in it asks at once."""
        with self._lock:
            lines = self._by_tenant.get(tenant, {})
            if place not in (line := lines.get(name, deque())):
                return
            line.remove(place)
            following = line[0] if line else None
            if not line:
                del lines[name]
            if not lines:
                del self._by_tenant[tenant]
        if following:
            following.woken.set(None)


class Admission:
    """One call's tries. Only the last leaves a row if it is refused for want of room."""

    def __init__(self, engine: Engine, lines: Lines, tenant: str, launch: dict[str, Any], call: Call) -> None:
        self.lease: Lease | None = None  # for a caller that is interrupted as `get` returns
        self._engine = engine
        self._lines = lines
        self._tenant = tenant
        self._launch = launch
        self._call = call
        tags = {
            name: tag for name, tag in launch.get("tags", {}).items() if name not in ("model", "subagent")
        }
        self._payer = repr([*map(launch.get, ("user_id", "agent_id", "key_id", "parent_run_id")), tags])
        self._is_first_try = True
        self._takes_the_rest = False
        self._line: _Line | None = None

    async def get(self, count: Callable[[], Awaitable[bool]], patience: float | None) -> Lease:
        """The call's lease, or `Refused`. `count` asks the provider's counter, and says if that helped."""
        deadline = monotonic() + min(WAIT_SECONDS, patience or WAIT_SECONDS)
        self._line = self._lines.overdue(self._tenant, self._payer)
        if self._line is None and (lease := await self._try()):
            return lease
        if (
            await count()
            and not self._lines.overdue(self._tenant, self._payer)
            and (lease := await self._try())
        ):
            return lease
        while monotonic() < deadline and not (self._line is None and self._takes_the_rest):
            if self._line is None:  # no release of holds would make room for its least
                self._takes_the_rest = True
                lease = await self._try()
            else:
                lease, deadline = await self._wait(self._line, deadline)
            if lease:
                return lease
        return await self._last_try()

    async def _wait(self, name: _Line, deadline: float) -> tuple[Lease | None, float]:
        """Stand in one line until admitted, out of time, or stopped by something else."""
        place = _Place(self._payer)
        try:
            if (line := self._lines.join(self._tenant, name, place)) is None:
                return None, 0
            while self._line == name and (left := deadline - monotonic()) > 0:
                await place.woken.wait(min(left, _RETRY_SECONDS) if line[0] is place else left)
                place.woken = Outcome()
                if line[0] is place and (lease := await self._try()):
                    return lease, deadline
            return None, deadline
        finally:
            self._lines.leave(self._tenant, name, place)

    async def _try(self) -> Lease | None:
        try:
            return await self._ask(tentative=True)
        except (OverBudget, RunTooCostly) as refused:
            name = _Line(*map(refused.detail.get, _Line._fields))
            self._line = name if refused.detail.get("fits_later") else None
            return None

    async def _last_try(self) -> Lease:
        self._takes_the_rest = True
        try:
            return await self._ask(tentative=False)
        except (OverBudget, RunTooCostly) as refused:
            raise _explained(refused, self._call) from None

    async def _ask(self, *, tentative: bool) -> Lease:
        call, meets_gate, self._is_first_try = self._call, self._is_first_try, False
        holds = {"max": call.whole}
        if self._takes_the_rest:
            holds |= {"min": call.least, "floor": call.floor}
        elif call.least != call.whole:
            holds["min"] = call.least
        request = self._launch | {"tentative": tentative}
        for name, hold in holds.items():
            request |= {f"{name}_cost": hold.cost, f"{name}_tokens": hold.tokens}
        self.lease = await self._engine.admit(self._tenant, request, gate=meets_gate)
        return self.lease


def _explained(refused: Refused, call: Call) -> Refused:
    why = str(refused).rstrip(".")
    if refused.detail.get("fits_later"):
        refused.args = (f"{why}. This call has waited for the calls that are under way; try it again.",)
        refused.status_code, refused.retry_after = 429, 5
    else:
        refused.args = (f"{why}. This call needs room for {call.describe(call.floor)}.",)
    return refused
