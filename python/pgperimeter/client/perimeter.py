"""The blocking client."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, Unpack

from psycopg import Connection

from pgperimeter.client import calls, gating, worker
from pgperimeter.client.database import Database
from pgperimeter.client.keeping import Keeper
from pgperimeter.client.launch import Launch, LaunchOptions, Request, RunOptions, to_request, to_run_request
from pgperimeter.client.methods import blocking
from pgperimeter.client.results import Decision
from pgperimeter.client.run import Run, claim_of

if TYPE_CHECKING:
    from pgperimeter.threats import Threats


class Perimeter:
    """A thread-safe client. It connects on first use, and raises `Unavailable` while PostgreSQL is down.

    With `redis_url`, launches that name an agent meet the quarantine gate first, which fails open
    after `redis_timeout` seconds. `timeout` bounds the wait for a connection and then each statement.
    A method that is given a `connection` works inside its transaction, and leaves the commit to the caller.
    """

    def __init__(
        self,
        database_url: str,
        redis_url: str | None = None,
        *,
        pool_size: int = 10,
        timeout: float = 5,
        redis_timeout: float = 0.1,
    ) -> None:
        self._database = Database(database_url, pool_size=pool_size, timeout=timeout)
        self._keeper = Keeper()
        self._threats: Threats | None = None
        if redis_url:
            from pgperimeter import threats  # not at the top: it builds on this package, and loads Redis

            self._threats = threats.Threats(self._database, redis_url, deadline=redis_timeout)

    @property
    def threats(self) -> "Threats":
        """The quarantine gate, to list, throttle and release agents. Needs a `redis_url`."""
        return gating.required(self._threats)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections."""
        if self._threats:
            self._threats.close()
        self._database.close()

    @contextmanager
    def run(
        self,
        tenant: str,
        user: str,
        agent: str | None = None,
        *,
        connection: Connection[Any] | None = None,
        **options: Unpack[RunOptions],
    ) -> Iterator[Run]:
        """Admit a launch, keep its lease alive through the block, and finish it once, however that ends.

        Raises `Refused` or `Replayed` instead of starting the block. The run books the sum that was
        charged; with no charge its cost is unknown, which books the hold.
        """
        request = to_run_request(user, agent, options)
        run = Run(self._database, claim_of(tenant, request, self._admit(tenant, request, connection)))
        self._database.perform(run._follow(connection))
        with self._keeper.keep(run):
            yield run

    def admit(
        self,
        tenant: str,
        user: str,
        agent: str | None = None,
        *,
        connection: Connection[Any] | None = None,
        **options: Unpack[LaunchOptions],
    ) -> Decision:
        """Decide a launch. A refusal is returned, not raised. An admitted run needs a `finish`."""
        return self._admit(tenant, to_request({"user": user, "agent": agent, **options}), connection)

    def admit_many(
        self, tenant: str, launches: Iterable[Launch], *, connection: Connection[Any] | None = None
    ) -> list[Decision]:
        """Decide up to 1000 launches in order, in one transaction. One bad launch fails them all."""
        requests = [to_request(launch) for launch in launches]
        refusals = [self._check(tenant, request, connection) for request in requests]
        plan = calls.admit_many(tenant, gating.passed(requests, refusals), connection)
        return gating.in_order(refusals, self._database.perform(plan))

    claim = blocking(calls.claim)
    heartbeat = blocking(calls.heartbeat)
    finish = blocking(calls.finish)
    maintain = blocking(calls.maintain)
    set_consent = blocking(calls.set_consent)

    def work(
        self,
        handler: Callable[[Run], object],
        tenant: str | None = None,
        *,
        concurrency: int = 1,
        stop: threading.Event | None = None,
    ) -> None:
        """Claim queued runs and call `handler(run)` for each, as if inside a `run` block.

        Returns once the runs in hand are finished: after `stop` is set or, without one, after SIGTERM.
        """
        worker.work(self._database, self._keeper, handler, tenant, concurrency, stop)

    def _admit(self, tenant: str, request: Request, connection: Connection[Any] | None) -> Decision:
        return self._check(tenant, request, connection) or self._database.perform(
            calls.admit(tenant, request, connection)
        )

    def _check(self, tenant: str, request: Request, connection: Connection[Any] | None) -> Decision | None:
        if self._threats is None or "agent_id" not in request:
            return None
        agent, user, key_id = request["agent_id"], request.get("user_id"), request.get("key_id")
        return gating.refusal(
            self._threats.check(tenant, agent, user=user, key_id=key_id, connection=connection)
        )
