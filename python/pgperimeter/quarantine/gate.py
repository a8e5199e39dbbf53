"""`Quarantine` and `AsyncQuarantine`."""

import logging
from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

from pgperimeter._plans import run, run_async
from pgperimeter.errors import BadArgument, Unavailable
from pgperimeter.quarantine import operations
from pgperimeter.quarantine.alarm import Alarm
from pgperimeter.quarantine.async_link import AsyncLink
from pgperimeter.quarantine.keys import ApiKey
from pgperimeter.quarantine.link import Link
from pgperimeter.quarantine.results import ALLOWED, SKIPPED, Threat, Verdict, whole_seconds
from pgperimeter.quarantine.scripts import Request

_log = logging.getLogger("pgperimeter.quarantine")

DEADLINE_SECONDS = 0.1

UNRESTORED = Verdict(allowed=True)
"""Equal to any other pass, but by its identity tells `threats` that Redis may lack stored throttles."""

L = TypeVar("L", Link, AsyncLink)


class _Gate(Generic[L]):
    _link_class: type[L]

    def __init__(
        self,
        redis_url: str,
        *,
        spike_limit: int = 60,
        spike_window_seconds: int = 60,
        quarantine_seconds: int = 300,
        deadline: float = DEADLINE_SECONDS,
    ) -> None:
        """Nothing connects yet. The URL may name one server, or any node of a cluster.

        The limits apply where a check names none. `deadline` is the most seconds that a check takes.
        """
        if not 0 < deadline <= operations.ADMIN_SECONDS:
            raise BadArgument(
                f"the deadline for Redis must be above 0 and at most {operations.ADMIN_SECONDS} seconds"
            )
        self._limits = operations.checked_limits(spike_limit, spike_window_seconds, quarantine_seconds)
        self._wait = deadline * 0.8  # the rest is for giving up
        self._link: L = self._link_class(redis_url)
        self._open = Alarm(_log, "The quarantine gate failed open; %d check(s) skipped. %s")

    @property
    def skipped_checks(self) -> int:
        """How many checks have failed open."""
        return self._open.total

    def _request(self, tenant: str, agent: str | ApiKey, limits: Mapping[str, Any] | None) -> Request:
        limit, window, seconds = self._limits
        if limits:
            limit = limits.get("spike_limit", limit)
            window = limits.get("spike_window_seconds", window)
            seconds = limits.get("quarantine_seconds", seconds)
        return operations.check(tenant, agent, limit, window, seconds)

    def _fail_open(self, error: Unavailable) -> Verdict:
        self._open.ring(error)
        return SKIPPED


def _verdict(reply: Any) -> Verdict:
    if isinstance(reply, int):
        return ALLOWED if reply else UNRESTORED
    left, message, began = reply
    return Verdict(False, whole_seconds(left), message.decode(), bool(began))


class Quarantine(_Gate[Link]):
    """Counts each agent's dispatches in Redis, and quarantines one that spikes. Threads may share it.

    `check` fails open. Every other method fails closed, by raising `Unavailable`. Nothing is sealed.
    """

    _link_class = Link

    def check(self, tenant: str, agent: str | ApiKey, limits: Mapping[str, Any] | None = None) -> Verdict:
        """Count one dispatch. `limits` may be a tenant's limits, of which the gate reads its own three."""
        try:
            return _verdict(self._link.call(self._request(tenant, agent, limits), self._wait))
        except Unavailable as error:
            return self._fail_open(error)

    def throttle(self, tenant: str, agent: str, seconds: int, reason: str = "") -> int:
        """Quarantine an agent, never shortening a quarantine. Returns the seconds that it has left."""
        return run(operations.throttle(tenant, agent, seconds, reason), self._link.call)

    def release(self, tenant: str, agent: str | ApiKey) -> bool:
        """End a quarantine and clear the counter. Returns whether there was a quarantine."""
        return run(operations.release(tenant, agent), self._link.call)

    def inspect(self, tenant: str, agent: str | ApiKey) -> Threat | None:
        """The agent's quarantine, or None. Counts nothing."""
        return run(operations.inspect(tenant, agent), self._link.call)

    def quarantined(self, tenant: str) -> list[Threat]:
        """The tenant's quarantines, longest first."""
        return run(operations.listing(tenant), self._link.call)

    def close(self) -> None:
        """Close the connections."""
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncQuarantine(_Gate[AsyncLink]):
    """`Quarantine` for one event loop. Concurrent checks share a pipeline."""

    _link_class = AsyncLink

    async def check(
        self, tenant: str, agent: str | ApiKey, limits: Mapping[str, Any] | None = None
    ) -> Verdict:
        """See `Quarantine.check`."""
        try:
            return _verdict(await self._link.call(self._request(tenant, agent, limits), self._wait))
        except Unavailable as error:
            return self._fail_open(error)

    async def throttle(self, tenant: str, agent: str, seconds: int, reason: str = "") -> int:
        """See `Quarantine.throttle`."""
        return await run_async(operations.throttle(tenant, agent, seconds, reason), self._link.call)

    async def release(self, tenant: str, agent: str | ApiKey) -> bool:
        """See `Quarantine.release`."""
        return await run_async(operations.release(tenant, agent), self._link.call)

    async def inspect(self, tenant: str, agent: str | ApiKey) -> Threat | None:
        """See `Quarantine.inspect`."""
        return await run_async(operations.inspect(tenant, agent), self._link.call)

    async def quarantined(self, tenant: str) -> list[Threat]:
        """See `Quarantine.quarantined`."""
        return await run_async(operations.listing(tenant), self._link.call)

    async def close(self) -> None:
        """Close the connections."""
        await self._link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
