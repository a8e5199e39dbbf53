"""Gathers a tenant's concurrent calls into one.

A tenant has one batch in flight. Whatever arrives meanwhile goes in the next, so batches grow with the
load and a call that finds the tenant idle waits for nothing.
"""

import asyncio
import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from typing import ClassVar, Generic, TypeVar

from pgperimeter.client.background import Background
from pgperimeter.errors import BadArgument, IdempotencyConflict, InvalidKey, Unavailable, UnknownRun

MAX_BATCH_TEXT = 2**20  # characters, so at most 4 MiB
MAX_WAITING = 10_000  # for each tenant

# One call can cause these, and the batch that raised one is known to have changed nothing.
_ONE_CALLS_FAULT = (BadArgument, IdempotencyConflict, InvalidKey, UnknownRun)

Call = TypeVar("Call")
Answer = TypeVar("Answer")


@dataclass(slots=True)
class _Waiter(Generic[Call, Answer]):
    call: Call
    answer: asyncio.Future[Answer]
    since: float


class Batcher(ABC, Generic[Call, Answer]):
    """A bad call fails alone. One that has waited `timeout` seconds for its turn is not sent."""

    max_batch: ClassVar[int]

    def __init__(self, background: Background, timeout: float) -> None:
        self._background = background
        self._timeout = timeout
        self._queues: dict[str, deque[_Waiter[Call, Answer]]] = {}

    @abstractmethod
    async def _send(self, tenant: str, calls: Sequence[Call], /) -> Sequence[Answer]:
        """Make the calls in order, in one transaction."""

    def _text_length(self, call: Call, /) -> int:
        """How many characters a call adds to its batch, if that can be many."""
        return 0

    def _abandon(self, tenant: str, call: Call, answer: Answer, /) -> None:
        """Told of an answer whose caller was cancelled."""
        return

    async def submit(self, tenant: str, call: Call) -> Answer:
        """Make one call, together with the tenant's others."""
        queue = self._queues.get(tenant)
        if queue is None:
            queue = self._queues[tenant] = deque()
            self._background.spawn(self._serve(tenant, queue))
        elif len(queue) >= MAX_WAITING:
            raise Unavailable(f"{MAX_WAITING} calls of this tenant are already waiting for PostgreSQL")
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        queue.append(_Waiter(call, answer, monotonic()))
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and not answer.exception():  # answered, but not yet woken
                self._abandon(tenant, call, answer.result())
            raise

    async def _serve(self, tenant: str, queue: deque[_Waiter[Call, Answer]]) -> None:
        try:
            while queue:
                await self._answer(tenant, self._next_batch(queue))
        finally:
            del self._queues[tenant]

    def _next_batch(self, queue: deque[_Waiter[Call, Answer]]) -> list[_Waiter[Call, Answer]]:
        batch: list[_Waiter[Call, Answer]] = []
        room = MAX_BATCH_TEXT
        while queue and len(batch) < self.max_batch:
            room -= self._text_length(queue[0].call)
            if batch and room < 0:
                break
            batch.append(queue.popleft())
        return batch

    async def _answer(self, tenant: str, batch: list[_Waiter[Call, Answer]]) -> None:
        too_old = monotonic() - self._timeout
        if late := [waiter for waiter in batch if waiter.since < too_old]:
            _fail(late, Unavailable("PostgreSQL is unavailable: this tenant's earlier calls took too long"))
        batch = [waiter for waiter in batch if not waiter.answer.done()]
        if not batch:
            return
        try:
            answers = await self._send(tenant, [waiter.call for waiter in batch])
        except Exception as error:
            if len(batch) > 1 and isinstance(error, _ONE_CALLS_FAULT):
                await self._answer(tenant, batch[: len(batch) // 2])
                await self._answer(tenant, batch[len(batch) // 2 :])
            else:
                _fail(batch, error)
            return
        for waiter, answer in zip(batch, answers, strict=True):
            if waiter.answer.cancelled():
                self._abandon(tenant, waiter.call, answer)
            else:
                waiter.answer.set_result(answer)


def _fail(batch: list[_Waiter[Call, Answer]], error: Exception) -> None:
    for waiter in batch:
        if not waiter.answer.done():
            own = copy.copy(error)  # a shared exception would gather every waiter's traceback
            own.__cause__ = error.__cause__
            waiter.answer.set_exception(own)
