"""Sealing the gate's refusals: each before it is answered, and a tenant's concurrent ones together."""

import json
import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from pgperimeter._db import Alarm, Batcher, Ticket, sleep
from pgperimeter.errors import PerimeterError, Unavailable

if TYPE_CHECKING:
    from pgperimeter._db import AnyConnection, AsyncDatabase

Refusal = dict[str, Any]

MOST_WAITING = 10_000  # for each tenant
_BATCH = 1000
_SEAL = "SELECT perimeter.seal_refusals(%s, %s)"
_HAS_WRITTEN = "SELECT pg_current_xact_id_if_assigned() IS NOT NULL"
# A pause between a flood's transactions, so that it takes few commits from other tenants. It grows with the
# flood, since a mild one that was gathered would hold them up with bursts of answers.
_PAUSE_SECONDS_EACH = 0.001
_LONGEST_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 10.0
_PATIENCE_IN_OUTAGE_SECONDS = 0.5
# The tenant is locked or being moved. Nothing was sealed, so another try cannot seal a refusal twice.
_BUSY = {"55006", "55P03", "57014"}


class Sealer:
    """A tenant has one transaction at a time, so its refusals keep their order."""

    def __init__(self, database: "AsyncDatabase") -> None:
        self.unsealed = Alarm(
            logging.getLogger("pgperimeter.threats"), "%d refusal(s) stood but were not sealed. %s"
        )
        self._database = database
        self._batcher: Batcher[str, Refusal, None] = Batcher(
            database.background, self._send, max_batch=_BATCH, max_waiting=MOST_WAITING
        )
        self._outage = False

    async def seal(self, tenant: str, refusal: Refusal, connection: "AnyConnection | None") -> None:
        """Wait until the refusal is sealed. If it cannot be, it is counted and logged, and still stands."""
        # A caller that has written may hold the tenant's lock, for which any other connection would wait.
        if connection and await self._database.value(_HAS_WRITTEN, connection=connection):
            await self._database.fetch(_SEAL, [tenant, json.dumps([refusal])], connection=connection)
            return
        sealed = self._batcher.post(tenant, Ticket(refusal))
        sealed.then(lambda: self.unsealed.ring(sealed.error) if sealed.error else None)
        await sealed.wait(_PATIENCE_IN_OUTAGE_SECONDS if self._outage else _PATIENCE_SECONDS)

    async def _send(self, tenant: str, refusals: list[Refusal]) -> list[None]:
        await self._database.persist(partial(self._attempt, tenant, refusals))
        if 1 < len(refusals) < _BATCH:
            await sleep(min(len(refusals) * _PAUSE_SECONDS_EACH, _LONGEST_PAUSE_SECONDS))
        return [None] * len(refusals)

    async def _attempt(self, tenant: str, refusals: list[Refusal]) -> None:
        try:
            await self._database.fetch(_SEAL, [tenant, json.dumps(refusals)], prepare_as="perimeter.seal")
        except PerimeterError as error:
            if isinstance(error, Unavailable) and getattr(error.__cause__, "sqlstate", None) in _BUSY:
                raise
            self._outage = isinstance(error, Unavailable)
            self.unsealed.ring(error, len(refusals))
        else:
            self.unsealed.report(now=self._outage)
            self._outage = False
