"""Merges a tenant's concurrent admissions into one `admit_many`.

A tenant has one call in flight. Whatever arrives meanwhile goes in the next, so batches grow with the
load and a launch that finds the tenant idle waits for nothing.
"""

import asyncio
import copy
import logging
from collections import deque
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from pgperimeter.client import calls, values
from pgperimeter.client.background import Background
from pgperimeter.client.database import AsyncDatabase
from pgperimeter.client.launch import Request
from pgperimeter.client.results import Decision
from pgperimeter.client.run import persist
from pgperimeter.errors import BadArgument, IdempotencyConflict, InvalidKey, PerimeterError, Unavailable

MAX_BATCH = 1000
MAX_BATCH_TEXT = 2**20  # characters, so at most 4 MiB
MAX_WAITING = 10_000  # for each tenant

# One request can cause these, and the call that raised one is known to have changed nothing.
_ONE_REQUESTS_FAULT = (BadArgument, IdempotencyConflict, InvalidKey)

log = logging.getLogger("pgperimeter.client")


class _Waiter(NamedTuple):
    request: Request
    answer: asyncio.Future[Decision]
    since: float


class Merger:
    """Admits on the pool, and releases the holds of callers that were cancelled meanwhile."""

    def __init__(self, database: AsyncDatabase, background: Background) -> None:
        self._database = database
        self._background = background
        self._queues: dict[str, deque[_Waiter]] = {}

    async def admit(self, tenant: str, request: Request) -> Decision:
        """Decide one launch, together with the tenant's others."""
        queue = self._queues.get(values.text("tenant", tenant))
        if queue is None:
            queue = self._queues[tenant] = deque()
            self._background.spawn(self._serve(tenant, queue))
        elif len(queue) >= MAX_WAITING:
            raise Unavailable(f"{MAX_WAITING} launches of this tenant are already waiting for PostgreSQL")
        answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        queue.append(_Waiter(request, answer, monotonic()))
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and not answer.exception():  # answered, but not yet woken
                self._abandon(tenant, request, answer.result())
            raise

    async def admit_many(self, tenant: str, requests: Sequence[Request]) -> list[Decision]:
        """Decide a caller's own batch, which succeeds or fails whole."""
        call = self._background.spawn(self._database.perform(calls.admit_many(tenant, requests)))
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            self._background.spawn(self._abandon_all(tenant, requests, call))
            raise

    async def _serve(self, tenant: str, queue: deque[_Waiter]) -> None:
        try:
            while queue:
                await self._decide(tenant, self._next_batch(queue))
        finally:
            del self._queues[tenant]

    def _next_batch(self, queue: deque[_Waiter]) -> list[_Waiter]:
        batch: list[_Waiter] = []
        room = MAX_BATCH_TEXT
        while queue and len(batch) < MAX_BATCH:
            room -= sum([len(part) for part in queue[0].request.values() if isinstance(part, str)])
            if batch and room < 0:
                break
            batch.append(queue.popleft())
        return batch

    async def _decide(self, tenant: str, batch: list[_Waiter]) -> None:
        too_old = monotonic() - self._database.timeout
        if late := [waiter for waiter in batch if waiter.since < too_old]:
            _fail(
                late, Unavailable("PostgreSQL is unavailable: this tenant's earlier launches took too long")
            )
        batch = [waiter for waiter in batch if not waiter.answer.done()]
        if not batch:
            return
        try:
            decisions = await self._database.perform(calls.admit_many(tenant, [w.request for w in batch]))
        except Exception as error:
            if len(batch) > 1 and isinstance(error, _ONE_REQUESTS_FAULT):
                await self._decide(tenant, batch[: len(batch) // 2])
                await self._decide(tenant, batch[len(batch) // 2 :])
            else:
                _fail(batch, error)
            return
        for waiter, decision in zip(batch, decisions, strict=True):
            if waiter.answer.cancelled():
                self._abandon(tenant, waiter.request, decision)
            else:
                waiter.answer.set_result(decision)

    async def _abandon_all(
        self, tenant: str, requests: Sequence[Request], call: asyncio.Task[list[Decision]]
    ) -> None:
        try:
            decisions = await call
        except PerimeterError:
            return
        for request, decision in zip(requests, decisions, strict=True):
            self._abandon(tenant, request, decision)

    def _abandon(self, tenant: str, request: Request, decision: Decision) -> None:
        queued = "payload" in request
        # A queued run with a key stays: a retry is told that it is queued, and a worker will end it.
        if decision.admitted and not decision.replayed and not (queued and "idempotency_key" in request):
            self._background.spawn(self._release(tenant, decision, queued))

    async def _release(self, tenant: str, decision: Decision, queued: bool) -> None:
        cost = None if queued else 0  # a worker may have claimed a queued run already
        plan = persist(
            lambda: calls.finish(tenant, decision.require(), "cancelled", cost), self._database.timeout
        )
        try:
            await self._database.perform(plan)
        except PerimeterError as error:
            log.error("abandoned run %s keeps its hold until its lease ends: %s", decision.run_id, error)


def _fail(batch: list[_Waiter], error: Exception) -> None:
    for waiter in batch:
        if not waiter.answer.done():
            own = copy.copy(error)  # a shared exception would gather every waiter's traceback
            own.__cause__ = error.__cause__
            waiter.answer.set_exception(own)
