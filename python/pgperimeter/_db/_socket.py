"""Waiting for a connection's socket, on any event loop."""

import asyncio
import select
from collections.abc import Callable
from time import monotonic

from psycopg.pq.abc import PGconn

from pgperimeter._db._waiting import resolve

_TICK_SECONDS = 0.1


class Socket:
    """The loop goes on watching it until a tick finds it idle, since a busy connection soon waits again."""

    def __init__(self, wire: PGconn) -> None:
        self._wire = wire  # so that it is not collected, and its number reused, while the loop watches it
        self._number = wire.socket
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[bool] = self._loop.create_future()
        self._deadline = 0.0
        self._next_tick: asyncio.TimerHandle | None = None
        self.is_readable = _look_at(self._number)
        """Whether it is, at this moment."""

    async def wait(self, seconds: float, *, or_writable: bool) -> bool:
        """Whether it became readable in time. It may have been read since."""
        self._ready, self._deadline = self._loop.create_future(), monotonic() + seconds
        if self._next_tick is None:
            self._loop.add_reader(self._number, self._wake)
            self._next_tick = self._loop.call_later(_TICK_SECONDS, self._tick)
        if not or_writable:
            return await self._ready
        self._loop.add_writer(self._number, resolve, self._ready, True)
        try:
            return await self._ready
        finally:
            self._loop.remove_writer(self._number)

    def forget(self) -> None:
        """Have the loop watch it no more."""
        if self._next_tick:
            self._next_tick.cancel()
            self._next_tick = None
            self._loop.remove_reader(self._number)

    def _wake(self) -> None:
        if self._ready.done():  # nobody is waiting, and the loop would call back without end
            self.forget()
        else:
            self._ready.set_result(True)

    def _tick(self) -> None:
        if monotonic() >= self._deadline:
            resolve(self._ready, False)
        if self._ready.done():
            self.forget()
        else:
            self._next_tick = self._loop.call_later(_TICK_SECONDS, self._tick)


def _look_at(number: int) -> Callable[[], bool]:
    if not hasattr(select, "poll"):  # Windows. Elsewhere `select` fails if many files are open.
        return lambda: any(select.select([number], [], [], 0))
    poller = select.poll()
    poller.register(number, select.POLLIN)
    return lambda: bool(poller.poll(0))
