"""Heartbeats and finishes. A tenant's concurrent ones share a transaction."""

import logging
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial
from math import inf
from typing import Any, TypeAlias
from uuid import UUID

from pgperimeter._db import AnyConnection, AsyncDatabase, Batcher, Outcome, PerLoop, Ticket
from pgperimeter.client._requests import Request, call, weight
from pgperimeter.errors import BadArgument, PerimeterError, Unavailable, UnknownRun

Beat: TypeAlias = tuple[UUID, Decimal | None]  # a run, and its cost so far

HEARTBEATS = """perimeter.heartbeat(%s, run_id, cost) AS is_open
FROM unnest(%s::uuid[], %s::numeric[]) AS beats (run_id, cost)"""
MOST_BEATS = 32

log = logging.getLogger("pgperimeter.client")


class Books:
    """`heartbeats` and `finishes` are tried once. What is given to `book` is tried until it is booked."""

    def __init__(self, database: AsyncDatabase) -> None:
        self._database = database
        background, timeout = database.background, database.timeout
        self.heartbeats = Batcher(background, self.beat, max_batch=MOST_BEATS, timeout=timeout)
        self.finishes = Batcher(background, self.finish, max_batch=100, timeout=timeout, weigh=weight)
        self._bookings = Batcher(background, self._persist, max_batch=100, max_waiting=inf, weigh=weight)
        self._last: PerLoop[dict[str, Outcome[bool]]] = PerLoop(dict)  # of each tenant's, until it is booked
        self._abandoning: PerLoop[set[Outcome[None]]] = PerLoop(set)
        self._retrying: set[str] = set()

    async def beat(
        self, tenant: str, beats: list[Beat], connection: AnyConnection | None = None
    ) -> list[bool]:
        """Whether each run is still open."""
        if connection is None:
            await self.catch_up(tenant)
        params = [tenant, *map(list, zip(*beats, strict=True))]
        rows = await self._database.fetch(
            f"SELECT {HEARTBEATS}",
            params,
            tenant=tenant,
            connection=connection,
            prepare_as="perimeter.heartbeat",
        )
        return [row["is_open"] for row in rows]

    async def finish(
        self, tenant: str, endings: list[Request], connection: AnyConnection | None = None
    ) -> list[bool]:
        """Whether each ending changed anything."""
        if connection is None:
            await self.catch_up(tenant)
        return await self._finish(tenant, endings, connection)

    def book(self, tenant: str, ending: Request) -> Outcome[bool]:
        """Finish a run, or amend one that has ended. It never blocks, and a repeat changes nothing."""
        booking: Ticket[Request, bool] = Ticket(ending)
        self._database.background.call(self._post, tenant, booking)
        return booking

    def abandon(self, endings: Callable[[], Awaitable[list[tuple[str, Request]]]]) -> Outcome[None]:
        """Book the runs of a call that is under way, and whose caller has gone, each with its tenant."""

        async def book_all() -> None:
            for booking in [self.book(*each) for each in await endings()]:
                await booking.wait()

        def note() -> None:
            self._abandoning().add(job)
            job.then(partial(self._abandoning().discard, job))

        job = self._database.background.spawn(book_all)
        self._database.background.call(note)
        return job

    async def catch_up(self, tenant: str) -> None:
        """On the engine's loop, let a tenant's earlier bookings go first, unless they are failing."""
        if (last := self._last().get(tenant)) and tenant not in self._retrying:
            await last.wait(self._database.timeout)

    async def settle(self) -> None:
        """On the engine's loop, wait for all that is owed now."""
        owed: list[Outcome[Any]] = [*self._abandoning(), *self._last().values()]
        for each in owed:
            await each.wait()

    def _post(self, tenant: str, booking: Ticket[Request, bool]) -> None:
        last = self._last()
        last[tenant] = booking
        self._bookings.post(tenant, booking).then(lambda: last.get(tenant) is booking and last.pop(tenant))

    async def _finish(
        self, tenant: str, endings: list[Request], connection: AnyConnection | None = None
    ) -> list[bool]:
        statement = call("SELECT answer FROM {call} AS answer", "finish", tenant, endings)
        rows = await self._database.fetch(
            *statement, tenant=tenant, connection=connection, prepare_as="perimeter.finish"
        )
        return [row["answer"] for row in rows]

    async def _attempt(self, tenant: str, endings: list[Request]) -> list[bool]:
        try:
            return await self._finish(tenant, endings)
        except Unavailable:
            self._retrying.add(tenant)
            raise
        except BadArgument as error:
            if len(endings) > 1 or error.argument not in endings[0].keys() & {"cost", "at_least", "usage"}:
                raise
            # Unknown, it books what was held. Unbooked, it would be free until the lease ran out.
            log.error("run %s is booked without its %s: %s", endings[0]["run_id"], error.argument, error)
            rest = {name: part for name, part in endings[0].items() if name != error.argument}
            return await self._attempt(tenant, [rest])

    async def _persist(self, tenant: str, endings: list[Request]) -> list[bool]:
        try:
            return await self._database.persist(partial(self._attempt, tenant, endings))
        except UnknownRun:  # its admission was rolled back
            raise
        except PerimeterError as error:
            if len(endings) == 1 or isinstance(error, Unavailable):  # otherwise the batch is halved
                for ending in endings:
                    log.error(
                        "could not finish run %s at %s: %s", ending["run_id"], ending.get("cost"), error
                    )
            raise
        finally:
            self._retrying.discard(tenant)
