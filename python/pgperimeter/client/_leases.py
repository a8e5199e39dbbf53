"""A client's open runs. Their leases are renewed, and they are ended if the client closes first."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from math import inf
from time import monotonic
from typing import NamedTuple

from pgperimeter._db import AsyncDatabase, Batcher, Outcome, PerProcess, Ticket
from pgperimeter._db.values import Money
from pgperimeter.client._books import HEARTBEATS, MOST_BEATS, Books, log
from pgperimeter.client._requests import Status, Usage, to_ending
from pgperimeter.client._results import Decision
from pgperimeter.errors import Unavailable

CLOSED = "the client closed before the run ended"

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 0.25
_LONGEST_BEAT_SECONDS = 30.0
_RENEW = (
    f"SELECT (SELECT (perimeter.get_limits(%s) ->> 'run_timeout_seconds')::float8) AS seconds, {HEARTBEATS}"
)


class Lease:
    """An admitted run, which is kept alive until it is ended. Any thread may use it, and nothing blocks."""

    def __init__(self, leases: "Leases", tenant: str, decision: Decision) -> None:
        self.tenant = tenant
        self.run_id = decision.require()
        self.held = decision.held or Decimal(0)
        self.decision = decision
        self.cost_so_far: Decimal | None = None
        """What a renewal reports."""
        self.on_close: Callable[[], object] | None = None
        """Ends the run when the client closes. Without it, the run is stopped and cancelled."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """The caller's, if the run is not to outlive that."""
        self._leases = leases
        self._stop: Outcome[None] = Outcome()
        self._renew_at = _next_turn(decision.lease_seconds or 0)

    @property
    def stopped(self) -> bool:
        """Whether the work must stop: the run was found ended or suspended, or the client is closing."""
        return self._stop.done

    def on_stop(self, listener: Callable[[], object]) -> None:
        """Have `listener()` called once, on the engine's loop, when the run is stopped."""
        self._stop.then(partial(self._leases.background.call, _tell, listener))

    def end(
        self,
        status: Status,
        cost: Money | None = None,
        error: str | None = None,
        *,
        usage: Usage | None = None,
        provisional: bool = False,
        at_least: Money | None = None,
    ) -> Outcome[bool]:
        """Book the run, however long PostgreSQL is down. The client's later calls for its tenant see that."""
        ending = to_ending(self.run_id, status, cost, error, usage, provisional, at_least)
        booking = self._leases.books.book(self.tenant, ending | {"amend": True})
        self.release()
        return booking

    def release(self) -> None:
        """Renew it no more, and leave it as it is when the client closes."""
        self._leases.open().leases.discard(self)

    def _cut(self) -> None:
        self._stop.set(None)
        if self in self._leases.open().leases:
            self.end("cancelled", error=CLOSED)


class _Renewal(NamedTuple):
    is_open: bool
    seconds: float  # the tenant may have changed it


@dataclass
class _Open:
    leases: set[Lease] = field(default_factory=set)
    watched_by: asyncio.AbstractEventLoop | None = None


class Leases:
    """One timer watches all the runs, and lasts only while there are any."""

    def __init__(self, database: AsyncDatabase, books: Books) -> None:
        self.background = database.background
        self.books = books
        self.open = PerProcess(_Open)
        self._database = database
        self._renewals = Batcher(self.background, self._renew, max_batch=MOST_BEATS, max_waiting=inf)

    def keep(self, lease: Lease) -> None:
        """Keep a run alive. Raises if the client has closed."""
        runs = self.open()
        runs.leases.add(lease)
        if self._database.closed:  # only now, or a `close` in another thread could miss it
            lease.release()
            self._database.check_open()
        if runs.watched_by is None or runs.watched_by.is_closed():
            self.background.call(self._watch, runs)

    async def end_all(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """End the open runs, or those of one loop."""
        for lease in self.open().leases.copy():
            if loop in (None, lease.loop):
                (lease.on_close or partial(self.background.call, lease._cut))()

    def _watch(self, runs: _Open) -> None:
        if runs.leases and (runs.watched_by is None or runs.watched_by.is_closed()):
            runs.watched_by = asyncio.get_running_loop()
            runs.watched_by.call_later(_TICK_SECONDS, self._tick, runs)

    def _tick(self, runs: _Open) -> None:
        runs.watched_by, now = None, monotonic()
        for lease in runs.leases.copy():
            if lease._renew_at <= now:
                lease._renew_at = inf
                renewal = self._renewals.post(lease.tenant, Ticket(lease))
                renewal.then(partial(self.background.spawn, _heed, renewal))
        self._watch(runs)

    async def _renew(self, tenant: str, leases: list[Lease]) -> list[_Renewal]:
        params = [tenant, tenant, [it.run_id for it in leases], [it.cost_so_far for it in leases]]
        try:
            return [_Renewal(**row) for row in await self._database.fetch(_RENEW, params, tenant=tenant)]
        except Unavailable as error:
            log.warning("could not renew the leases of tenant %r: %s", tenant, error)
            raise


async def _heed(renewal: Ticket[Lease, _Renewal]) -> None:
    lease = renewal.call
    if isinstance(renewal.error, Unavailable):
        lease._renew_at = monotonic() + _RETRY_SECONDS
    elif renewal.error:
        log.error("lost run %s: %s", lease.run_id, renewal.error)
        lease._stop.set(None)
    else:
        is_open, seconds = await renewal.result()
        lease._renew_at = _next_turn(seconds)
        if not is_open:
            lease._stop.set(None)


def _next_turn(lease_seconds: float) -> float:
    return monotonic() + min(lease_seconds / 3, _LONGEST_BEAT_SECONDS)


def _tell(listener: Callable[[], object]) -> None:
    try:
        listener()
    except Exception:  # which must not keep other runs from being ended
        log.exception("a listener failed")
