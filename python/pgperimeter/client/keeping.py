"""Keeps a run's lease alive while its block lasts, and finishes the run however the block ends."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from math import inf

from pgperimeter.client.background import Background
from pgperimeter.client.run import FIRST_LOOK_SECONDS, AsyncRun, Run


class Keeper:
    """One thread watches all of a client's runs, and lasts only while there are any."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turns: dict[Run, tuple[float, bool]] = {}  # when next, and whether to renew then
        self._watcher: threading.Thread | None = None

    @contextmanager
    def keep(self, run: Run) -> Iterator[Run]:
        """Guard a block of work."""
        failure = None
        try:
            with self._lock:
                self._turns[run] = time.monotonic() + FIRST_LOOK_SECONDS, False
                if not (self._watcher and self._watcher.is_alive()):
                    self._watcher = threading.Thread(target=self._watch, name="pgperimeter", daemon=True)
                    self._watcher.start()
            yield run
        except BaseException as error:
            failure = error
            raise
        finally:
            with self._lock:
                self._turns.pop(run, None)
            run._database.perform(run._finish(failure))

    def _watch(self) -> None:
        while True:
            time.sleep(FIRST_LOOK_SECONDS / 4)
            with self._lock:
                if not self._turns:
                    self._watcher = None
                    return
                now = time.monotonic()
                due = {run: renew for run, (at, renew) in self._turns.items() if at <= now and not run.ended}
                self._turns.update(dict.fromkeys(due, (inf, True)))
            for run, renew in due.items():
                if renew:  # this waits for the tenant's lock, and must not hold up other tenants' leases
                    threading.Thread(target=self._take_turn, args=(run, True), daemon=True).start()
                else:
                    self._take_turn(run, False)

    def _take_turn(self, run: Run, renew: bool) -> None:
        wait = run._database.perform(run._keep(renew=renew))
        with self._lock:
            if run in self._turns:
                self._turns[run] = time.monotonic() + wait, True


class AsyncKeeper:
    """`Keeper` for asyncio."""

    def __init__(self, background: Background) -> None:
        self._background = background

    @asynccontextmanager
    async def keep(self, run: AsyncRun) -> AsyncIterator[AsyncRun]:
        """Guard a block of work."""
        failure = None
        watcher = asyncio.create_task(self._watch(run))
        try:
            yield run
        except BaseException as error:
            failure = error
            raise
        finally:
            watcher.cancel()
            finish = self._background.spawn(run._database.perform(run._finish(failure)))
            try:
                await asyncio.shield(finish)
            except asyncio.CancelledError:
                # The loop may be about to stop, so wait once more. If cancelled again, the finish goes on.
                with suppress(Exception):
                    await asyncio.shield(finish)
                raise

    async def _watch(self, run: AsyncRun) -> None:
        wait, renew = FIRST_LOOK_SECONDS, False
        while not run.ended:
            await asyncio.sleep(wait)
            # Shielded, as cancelling a statement costs a connection to the server.
            wait = await asyncio.shield(self._background.spawn(run._database.perform(run._keep(renew=renew))))
            renew = True
