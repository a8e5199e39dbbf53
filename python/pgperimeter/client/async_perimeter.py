"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, Unpack

from psycopg import AsyncConnection

from pgperimeter.client import calls, gating, worker
from pgperimeter.client.async_database import AsyncDatabase
from pgperimeter.client.background import Background
from pgperimeter.client.keeping import AsyncKeeper
from pgperimeter.client.launch import Launch, LaunchOptions, Request, RunOptions, to_request, to_run_request
from pgperimeter.client.merging import Merger
from pgperimeter.client.methods import awaiting
from pgperimeter.client.results import Decision
from pgperimeter.client.run import AsyncRun, claim_of

if TYPE_CHECKING:
    from pgperimeter.threats import AsyncThreats


class AsyncPerimeter:
    """`Perimeter` for one asyncio event loop. A tenant's concurrent calls share transactions."""

    def __init__(
        self,
        database_url: str,
        redis_url: str | None = None,
        *,
        pool_size: int = 10,
        timeout: float = 5,
        redis_timeout: float = 0.1,
    ) -> None:
        self._database = AsyncDatabase(database_url, pool_size=pool_size, timeout=timeout)
        self._background = Background()
        self._merger = Merger(self._database, self._background)
        self._keeper = AsyncKeeper(self._background)
        self._threats: AsyncThreats | None = None
        if redis_url:
            from pgperimeter import threats  # not at the top: it builds on this package, and loads Redis

            self._threats = threats.AsyncThreats(self._database, redis_url, deadline=redis_timeout)

    @property
    def threats(self) -> "AsyncThreats":
        """The quarantine gate, to list, throttle and release agents. Needs a `redis_url`."""
        return gating.required(self._threats)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Wait for admissions and finishes that are under way, then close all connections."""
        try:
            await self._background.drain()
            if self._threats:
                await self._threats.close()
        finally:
            await self._database.close()

    @asynccontextmanager
    async def run(
        self,
        tenant: str,
        user: str,
        agent: str | None = None,
        *,
        connection: AsyncConnection[Any] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[AsyncRun]:
        """See `Perimeter.run`. A task that is cancelled at any point ends its run."""
        request = to_run_request(user, agent, options)
        decision = await self._admit(tenant, request, connection)
        run = AsyncRun(self._database, claim_of(tenant, request, decision))
        await self._database.perform(run._follow(connection))
        async with self._keeper.keep(run):
            yield run

    async def admit(
        self,
        tenant: str,
        user: str,
        agent: str | None = None,
        *,
        connection: AsyncConnection[Any] | None = None,
        **options: Unpack[LaunchOptions],
    ) -> Decision:
        """See `Perimeter.admit`."""
        return await self._admit(tenant, to_request({"user": user, "agent": agent, **options}), connection)

    async def admit_many(
        self, tenant: str, launches: Iterable[Launch], *, connection: AsyncConnection[Any] | None = None
    ) -> list[Decision]:
        """See `Perimeter.admit_many`."""
        requests = [to_request(launch) for launch in launches]
        refusals = [await self._check(tenant, request, connection) for request in requests]
        requests = gating.passed(requests, refusals)
        if connection:
            decisions = await self._database.perform(calls.admit_many(tenant, requests, connection))
        else:
            decisions = await self._merger.admit_many(tenant, requests)
        return gating.in_order(refusals, decisions)

    claim = awaiting(calls.claim)
    heartbeat = awaiting(calls.heartbeat)
    finish = awaiting(calls.finish)
    maintain = awaiting(calls.maintain)
    set_consent = awaiting(calls.set_consent)

    async def work(
        self,
        handler: Callable[[AsyncRun], Awaitable[object]],
        tenant: str | None = None,
        *,
        concurrency: int = 1,
        stop: asyncio.Event | None = None,
    ) -> None:
        """See `Perimeter.work`."""
        await worker.work_async(self._database, self._keeper, handler, tenant, concurrency, stop)

    async def _admit_past_gate(
        self, tenant: str, user: str | None, agent: str | None = None, **options: Unpack[LaunchOptions]
    ) -> Decision:
        """`admit` for the HTTP edge, which has met the quarantine gate before it reads a body."""
        return await self._merger.admit(tenant, to_request({"user": user, "agent": agent, **options}))

    async def _admit(
        self, tenant: str, request: Request, connection: AsyncConnection[Any] | None
    ) -> Decision:
        if refused := await self._check(tenant, request, connection):
            return refused
        if connection:
            return await self._database.perform(calls.admit(tenant, request, connection))
        return await self._merger.admit(tenant, request)

    async def _check(
        self, tenant: str, request: Request, connection: AsyncConnection[Any] | None
    ) -> Decision | None:
        if self._threats is None or "agent_id" not in request:
            return None
        agent, user, key_id = request["agent_id"], request.get("user_id"), request.get("key_id")
        return gating.refusal(
            await self._threats.check(tenant, agent, user=user, key_id=key_id, connection=connection)
        )
