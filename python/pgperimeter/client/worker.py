"""The worker loop: claim a run, hand it to a handler, finish it."""

import asyncio
import inspect
import logging
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

from pgperimeter.client import calls
from pgperimeter.client.async_database import AsyncDatabase
from pgperimeter.client.database import Database
from pgperimeter.client.keeping import AsyncKeeper, Keeper
from pgperimeter.client.plan import Plan
from pgperimeter.client.results import Claim
from pgperimeter.client.run import AsyncRun, Run
from pgperimeter.errors import BadArgument, RunEnded, Unavailable

_POLL_SECONDS = 0.25

log = logging.getLogger("pgperimeter.worker")


@contextmanager
def _on_sigterm(stop: Callable[[], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        raise BadArgument("only the main thread can wait for SIGTERM: pass an event as stop")
    previous = signal.signal(signal.SIGTERM, lambda *_: stop())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _surviving(claim: Claim) -> Iterator[None]:
    try:
        yield
    except RunEnded as error:
        log.warning("%s", error)
    except Exception:
        log.exception("run %s failed", claim.run_id)


class _Queue:
    """Claims for a worker, and says once, not on every poll, that PostgreSQL is down."""

    def __init__(self, tenant: str | None, concurrency: int) -> None:
        if concurrency < 1:
            raise BadArgument("concurrency must be at least 1")
        self._tenant = tenant
        self._down = False

    def take(self) -> Plan[Claim | None]:
        try:
            claims = yield from calls.claim(self._tenant)
        except Unavailable as error:
            if not self._down:
                log.warning("waiting to claim runs: %s", error)
            self._down = True
            return None
        self._down = False
        return claims[0] if claims else None


def work(
    database: Database,
    keeper: Keeper,
    handler: Callable[[Run], object],
    tenant: str | None,
    concurrency: int,
    stop: threading.Event | None,
) -> None:
    """Serve the queue from threads."""
    if inspect.iscoroutinefunction(handler):
        raise BadArgument("an async handler needs AsyncPerimeter.work")
    queue = _Queue(tenant, concurrency)
    stopping = stop or threading.Event()

    def serve() -> None:
        try:
            while not stopping.is_set():
                if claim := database.perform(queue.take()):
                    with _surviving(claim), keeper.keep(Run(database, claim)) as run:
                        handler(run)
                else:
                    stopping.wait(_POLL_SECONDS)
        finally:
            stopping.set()

    # This thread never waits on the event, so the signal handler cannot find its lock taken.
    with nullcontext() if stop else _on_sigterm(stopping.set), ThreadPoolExecutor(concurrency) as threads:
        try:
            for loop in [threads.submit(serve) for _ in range(concurrency)]:
                loop.result()
        except KeyboardInterrupt:
            stopping.set()
            raise


async def work_async(
    database: AsyncDatabase,
    keeper: AsyncKeeper,
    handler: Callable[[AsyncRun], Awaitable[object]],
    tenant: str | None,
    concurrency: int,
    stop: asyncio.Event | None,
) -> None:
    """Serve the queue from tasks."""
    queue = _Queue(tenant, concurrency)
    stopping = stop or asyncio.Event()

    async def serve() -> None:
        try:
            while not stopping.is_set():
                if claim := await database.perform(queue.take()):
                    with _surviving(claim):
                        async with keeper.keep(AsyncRun(database, claim)) as run:
                            await handler(run)
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await stopping.wait()
        finally:
            stopping.set()

    loop = asyncio.get_running_loop()
    with nullcontext() if stop else _on_sigterm(lambda: loop.call_soon_threadsafe(stopping.set)):
        for outcome in await asyncio.gather(*(serve() for _ in range(concurrency)), return_exceptions=True):
            if outcome is not None:
                raise outcome
