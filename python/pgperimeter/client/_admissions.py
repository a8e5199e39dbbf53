"""Admission: the quarantine gate, then SQL. A run whose caller was interrupted meanwhile is abandoned."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

import msgspec

from pgperimeter._db import AnyConnection, AsyncDatabase, Batcher, Outcome, PerProcess, Ticket
from pgperimeter.client._books import Books
from pgperimeter.client._requests import Request, call, to_ending, weight
from pgperimeter.client._results import Decision, Verdict
from pgperimeter.errors import Unavailable

Admission: TypeAlias = Ticket[Request, Decision]

# As JSON, which one call turns into a `Decision`, however a caller's connection loads each type.
_DECISIONS = """
SELECT to_json(decision)::text AS decision FROM (
  SELECT admitted, run_id, reason, retry_after, held, replayed, detail, held_tokens, lease_seconds,
    user_id AS user, agent_id AS agent, coalesce(tags, '{}') AS tags
  FROM {call}) AS decision"""
_read_decision = msgspec.json.Decoder(Decision).decode


class Gate(Protocol):
    """What the client asks of the quarantine gate."""

    async def check(
        self,
        tenant: str,
        agent: str,
        *,
        user: str | None,
        key_id: str | None,
        connection: AnyConnection | None,
    ) -> Verdict: ...


class Admissions:
    """A tenant's concurrent launches share one `admit_many`."""

    def __init__(self, database: AsyncDatabase, books: Books, gate: Gate | None) -> None:
        self._database = database
        self._books = books
        self._gate = gate
        self._batcher = Batcher(
            database.background, self._send, max_batch=1000, timeout=database.timeout, weigh=weight
        )
        # By tenant and idempotency key. A retry waits for these, or it would be told that the work has begun.
        self._abandoning: PerProcess[dict[tuple[str, str], Outcome[None]]] = PerProcess(dict)

    async def decide(
        self, tenant: str, admission: Admission, connection: AnyConnection | None, *, gate: bool = True
    ) -> Decision:
        """Decide one launch. A caller that is then interrupted, here or later, must call `abandon`."""
        if refusal := await self._screen(tenant, admission.call, connection, gate):
            admission.set(refusal)
        elif connection is not None:
            admission.set(*await self._send(tenant, [admission.call], connection))
        else:
            return await self._batcher.submit(tenant, admission)
        return await admission.result()

    def abandon(self, tenant: str, admission: Admission) -> None:
        """See to it that the launch is not sent, or that its run ends at no cost."""

        async def decisions() -> list[Decision]:
            return [await admission.result()]

        if not admission.error:
            self._batcher.withdraw(admission)
            self._abandon(tenant, [admission.call], decisions)

    async def decide_many(
        self, tenant: str, requests: list[Request], connection: AnyConnection | None
    ) -> list[Decision]:
        """Decide a caller's own batch, which succeeds or fails whole."""
        refusals = [await self._screen(tenant, request, connection) for request in requests]
        passed = [request for request, refusal in zip(requests, refusals, strict=True) if not refusal]
        if connection is not None:
            decisions = iter(await self._send(tenant, passed, connection))
        else:
            sending = self._database.background.spawn(self._send, tenant, passed)
            try:
                await sending.wait()
            except BaseException:
                self._abandon(tenant, passed, sending.result)
                raise
            decisions = iter(await sending.result())
        return [refusal or next(decisions) for refusal in refusals]

    async def _screen(
        self, tenant: str, request: Request, connection: AnyConnection | None, gate: bool = True
    ) -> Decision | None:
        """What comes before SQL. Returns the quarantine's refusal, if it makes one."""
        self._database.check_open()
        abandoning = self._abandoning().get((tenant, request.get("idempotency_key", "")))
        if abandoning and not await abandoning.wait(self._database.timeout):
            raise Unavailable("PostgreSQL is unavailable: an earlier launch with this key is still undecided")
        if self._gate is None or not gate or "agent_id" not in request:
            return None
        agent, user, key_id = request["agent_id"], request["user_id"], request.get("key_id")
        verdict = await self._gate.check(tenant, agent, user=user, key_id=key_id, connection=connection)
        return Decision.quarantined(verdict)

    async def _send(
        self, tenant: str, requests: list[Request], connection: AnyConnection | None = None
    ) -> list[Decision]:
        if connection is None:
            await self._books.catch_up(tenant)
        statement = call(_DECISIONS, "admit", tenant, requests)
        rows = await self._database.fetch(
            *statement, tenant=tenant, connection=connection, prepare_as="perimeter.admit"
        )
        return [_read_decision(row["decision"]) for row in rows]

    def _abandon(
        self, tenant: str, requests: list[Request], decisions: Callable[[], Awaitable[list[Decision]]]
    ) -> None:
        async def endings() -> list[tuple[str, Request]]:
            runs = [it.require() for it in await decisions() if it.admitted and not it.replayed]
            return [(tenant, to_ending(run_id, "abandoned")) for run_id in runs]

        keys = [(tenant, request["idempotency_key"]) for request in requests if "idempotency_key" in request]
        abandoning, job = self._abandoning(), self._books.abandon(endings)
        abandoning.update(dict.fromkeys(keys, job))
        job.then(lambda: [abandoning.pop(key, None) for key in keys])
