"""A semaphore with a time limit. Every statement takes three, and asyncio's are slow even when free."""

import asyncio
from collections import deque

from pgperimeter._db._waiting import resolve


class Places:
    """So many places on one event loop. Those who wait get them in order."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._turns: deque[asyncio.Future[bool]] = deque()

    async def take(self, seconds: float) -> bool:
        """Whether a place came free in time."""
        if self._free:
            self._free -= 1
            return True
        if seconds <= 0:
            return False
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = loop.create_future()
        self._turns.append(turn)
        timer = loop.call_later(seconds, resolve, turn, False)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self.release()
            raise
        finally:
            timer.cancel()

    def release(self) -> None:
        """Give a place back."""
        while self._turns:
            if not (turn := self._turns.popleft()).done():
                turn.set_result(True)
                return
        self._free += 1
