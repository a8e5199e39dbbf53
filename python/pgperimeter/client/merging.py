"""Merges a tenant's concurrent admissions into one `admit_many`."""

import asyncio
import logging
from collections.abc import Sequence

from pgperimeter.client import calls, values
from pgperimeter.client.async_database import AsyncDatabase
from pgperimeter.client.background import Background
from pgperimeter.client.batching import Batcher
from pgperimeter.client.launch import Request
from pgperimeter.client.results import Decision
from pgperimeter.client.run import persist
from pgperimeter.errors import PerimeterError

log = logging.getLogger("pgperimeter.client")


class Merger(Batcher[Request, Decision]):
    """Admits on the pool, and releases the holds of callers that were cancelled meanwhile."""

    max_batch = 1000

    def __init__(self, database: AsyncDatabase, background: Background) -> None:
        super().__init__(background, database.timeout)
        self._database = database

    async def admit(self, tenant: str, request: Request) -> Decision:
        """Decide one launch, together with the tenant's others."""
        return await self.submit(values.text("tenant", tenant), request)

    async def admit_many(self, tenant: str, requests: Sequence[Request]) -> list[Decision]:
        """Decide a caller's own batch, which succeeds or fails whole."""
        call = self._background.spawn(self._database.perform(calls.admit_many(tenant, requests)))
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            self._background.spawn(self._abandon_all(tenant, requests, call))
            raise

    async def _send(self, tenant: str, requests: Sequence[Request]) -> list[Decision]:
        return await self._database.perform(calls.admit_many(tenant, requests))

    def _text_length(self, request: Request) -> int:
        return sum([len(part) for part in request.values() if isinstance(part, str)])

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
