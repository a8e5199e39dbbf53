"""Gathers concurrent calls into one.

Each key, such as a tenant, has one batch in flight. Whatever arrives meanwhile goes in the next, so batches
grow with the load, and a call that finds its key idle waits for nothing.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from time import monotonic
from typing import Generic, TypeVar

from pgperimeter._db._background import CANCELLED, Background
from pgperimeter._db._scopes import PerLoop
from pgperimeter._db._waiting import Outcome, resolve
from pgperimeter.errors import BadArgument, IdempotencyConflict, InvalidKey, Unavailable, UnknownRun

Key = TypeVar("Key", bound=Hashable)
Call = TypeVar("Call")
Answer = TypeVar("Answer")

MAX_WEIGHT = 2**20  # of a batch of several calls
_LANE_SECONDS = 0.02


class Ticket(Outcome[Answer], Generic[Call, Answer]):
    """A call, and its answer when that comes."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call
        self.since = monotonic()
        self.taken = False


class _Lane(Generic[Call, Answer]):
    """One key's calls. If it `lingers` it lasts a moment though empty, as a busy caller is soon back."""

    def __init__(self, *, lingers: bool) -> None:
        self.queue: deque[Ticket[Call, Answer]] = deque()
        self.batch: list[Ticket[Call, Answer]] = []
        self._is_young = lingers
        self._loop = asyncio.get_running_loop()
        self._roused: asyncio.Future[None] = self._loop.create_future()
        if lingers:
            self._loop.call_later(_LANE_SECONDS, self._grow_old)

    def add(self, ticket: Ticket[Call, Answer]) -> None:
        self.queue.append(ticket)
        resolve(self._roused, None)

    async def has_more(self) -> bool:
        if self._is_young and not self.queue:
            self._roused = self._loop.create_future()
            await self._roused
        return bool(self.queue)

    def _grow_old(self) -> None:
        self._is_young = False
        resolve(self._roused, None)


class Batcher(Generic[Key, Call, Answer]):
    """`send(key, calls)` makes the calls in order, all or none, and gives an answer for each.

    If it raises one of `faults`, the batch is halved until the bad call fails alone. A call that has waited
    `timeout` seconds for its turn is not sent. `weigh(call)` is its size in characters, if that can be large.
    """

    def __init__(
        self,
        background: Background,
        send: Callable[[Key, list[Call]], Awaitable[Sequence[Answer]]],
        *,
        max_batch: int,
        timeout: float = math.inf,
        max_waiting: float = 10_000,
        weigh: Callable[[Call], int] | None = None,
        faults: tuple[type[Exception], ...] = (BadArgument, IdempotencyConflict, InvalidKey, UnknownRun),
    ) -> None:
        self._background = background
        self._send = send
        self._max_batch = max_batch
        self._timeout = timeout
        self._max_waiting = max_waiting
        self._weigh = weigh
        self._faults = faults
        self._lanes: PerLoop[dict[Key, _Lane[Call, Answer]]] = PerLoop(dict)

    async def submit(self, key: Key, ticket: Ticket[Call, Answer]) -> Answer:
        """Make one call, together with the key's others."""
        self._background.call(self._enqueue, key, ticket, gather=True)
        return await ticket.result()

    def post(self, key: Key, ticket: Ticket[Call, Answer]) -> Ticket[Call, Answer]:
        """Queue one call, which is made whether or not anybody waits for it."""
        self._background.call(self._enqueue, key, ticket)
        return ticket

    def withdraw(self, ticket: Ticket[Call, Answer]) -> None:
        """Fail a call that is still waiting for its turn."""

        def fail() -> None:
            if not ticket.taken:
                ticket.fail(Unavailable("the call was withdrawn"))

        self._background.call(fail)

    def _enqueue(self, key: Key, ticket: Ticket[Call, Answer]) -> None:
        lanes = self._lanes()
        if key not in lanes:
            # A caller may close its own loop as soon as it has its answer.
            lanes[key] = _Lane(lingers=self._background.private)
            self._background.spawn(self._serve, key, lanes[key]).then(partial(self._close_lane, key))
        if len(lanes[key].queue) < self._max_waiting:
            lanes[key].add(ticket)
        else:
            ticket.fail(Unavailable(f"{self._max_waiting} calls are already waiting"))

    async def _serve(self, key: Key, lane: _Lane[Call, Answer]) -> None:
        while await lane.has_more():
            lane.batch = self._take(lane.queue)
            if lane.batch:
                await self._answer(key, lane.batch)

    def _close_lane(self, key: Key) -> None:
        lane = self._lanes().pop(key)
        for ticket in [*lane.batch, *lane.queue]:
            ticket.fail(CANCELLED)  # or else all of them have their answers

    def _take(self, queue: deque[Ticket[Call, Answer]]) -> list[Ticket[Call, Answer]]:
        batch: list[Ticket[Call, Answer]] = []
        weight, too_old = 0, monotonic() - self._timeout
        while queue and len(batch) < self._max_batch:
            weight += self._weigh(queue[0].call) if self._weigh and (batch or len(queue) > 1) else 0
            if batch and weight > MAX_WEIGHT:
                break
            ticket = queue.popleft()
            ticket.taken = True
            if ticket.since < too_old:
                ticket.fail(Unavailable("PostgreSQL is unavailable: earlier calls took too long"))
            if not ticket.done:
                batch.append(ticket)
        return batch

    async def _answer(self, key: Key, batch: list[Ticket[Call, Answer]]) -> None:
        calls = [ticket.call for ticket in batch]
        try:
            answered = list(zip(batch, await self._send(key, calls), strict=True))
        except Exception as error:
            if isinstance(error, self._faults) and any(call != calls[0] for call in calls):
                await self._answer(key, batch[: len(batch) // 2])
                await self._answer(key, batch[len(batch) // 2 :])
            else:
                for ticket in batch:
                    ticket.fail(error)
        else:
            for ticket, answer in answered:
                ticket.set(answer)
