"""A reply's bytes, between the task that reads the provider and a caller on any thread or loop."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from math import inf
from time import monotonic

import httpx2

from pgperimeter._db import Outcome, block

STALL_SECONDS = 30  # a caller that takes nothing from a full pipe for so long has left
_MOMENT_SECONDS = 0.001


class Pipe:
    """Each field has one writer, so it needs no lock, and a finalizer may call `leave`."""

    def __init__(self, capacity: int, patience: float | None, on_leave: Callable[[], object]) -> None:
        self.has_left = False
        self._capacity = capacity
        self._patience = inf if patience is None else patience
        self.on_leave: Callable[[], object] | None = on_leave
        self._chunks: deque[bytes] = deque()
        self._given = self._taken = 0
        self._is_closed = False
        self._error: Exception | None = None
        self._heard_at = monotonic()
        self._arrival: Outcome[None] = Outcome()
        self._room: Outcome[None] = Outcome()
        self._wants_more: Outcome[None] = Outcome()

    def note_life(self) -> None:
        """The provider has sent something, so the caller's timeout begins again."""
        self._heard_at = monotonic()

    async def put(self, data: bytes) -> None:
        """Add bytes, once there is room for them."""
        while self._given - self._taken > self._capacity and not self.has_left:
            self._room = Outcome()
            is_full = self._given - self._taken > self._capacity and not self.has_left
            if is_full and not await self._room.wait(STALL_SECONDS):
                self.close(error=httpx2.ReadError(f"The reply was left unread for {STALL_SECONDS} s"))
                self.leave()
        self._add(data)

    async def hand_over(self, data: bytes) -> None:
        """Add bytes, and give the caller a moment to use them: it cannot run while the engine does."""
        if data and not self.has_left:
            self._wants_more = Outcome()
            self._add(data)
            await self._wants_more.wait(_MOMENT_SECONDS)

    def close(self, last: bytes = b"", error: Exception | None = None) -> None:
        """End the reply, with an error if it is not whole."""
        if not self._is_closed:
            self._add(last)
            self._error, self._is_closed = error, True
            self._arrival.set(None)

    async def take(self) -> bytes:
        """All that has come, or nothing at the end."""
        began = monotonic()
        while True:
            arrival = self._arrival = Outcome()
            was_closed = self._is_closed
            if data := b"".join([self._chunks.popleft() for _ in range(len(self._chunks))]):
                self._taken += len(data)
                self._room.set(None)
                return data
            if was_closed and self._error:
                raise self._error
            if was_closed:
                return b""
            self._wants_more.set(None)
            await self.wait_for(arrival, began)

    async def wait_for(self, outcome: Outcome[None] | Outcome[httpx2.Response], since: float) -> None:
        """The caller's read timeout is kept here. On the connection itself it would lose the reply."""
        while not outcome.done:
            left = max(since, self._heard_at) + self._patience - monotonic()
            if left <= 0:
                raise httpx2.ReadTimeout("timed out")
            await outcome.wait(None if left == inf else left)

    def leave(self) -> None:
        """The caller wants no more."""
        if not self.has_left:
            self.has_left = True
            self._room.set(None)
            if on_leave := self.on_leave:
                on_leave()

    def _add(self, data: bytes) -> None:
        if data and not self.has_left:
            self._given += len(data)
            self._chunks.append(data)
            self._arrival.set(None)


class Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """The caller's end of a pipe. However the caller goes, the pipe learns of it."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe

    def __iter__(self) -> Iterator[bytes]:
        try:
            while data := block(self._pipe.take()):
                yield data
        finally:
            self._pipe.leave()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while data := await self._pipe.take():
                yield data
        finally:
            self._pipe.leave()

    def close(self) -> None:
        self._pipe.leave()

    async def aclose(self) -> None:
        self._pipe.leave()

    def __del__(self) -> None:
        self._pipe.leave()
