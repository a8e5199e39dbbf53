"""One event loop's connections, and how tenants share them."""

import asyncio
from time import monotonic
from weakref import WeakValueDictionary, ref

import psycopg

from pgperimeter._db._connection import Connection, Statement
from pgperimeter._db._driver import Rows
from pgperimeter._db._places import Places
from pgperimeter.errors import Unavailable

_BRIEF_LOCK_WAIT = "50ms"
_LONGEST_PAUSE_SECONDS = 1.0
_LIFETIME_SECONDS = 1800  # so that a quiet program gives its connections back, and follows a changed address


class Pool:
    """A tenant takes at most a third of the connections, and so do all the statements that wait for locks.

    Once closed it connects for each statement, so that a charge which comes late is still booked.
    """

    def __init__(self, url: str, size: int, timeout: float) -> None:
        self._url = url
        self._size = size
        self._timeout = timeout
        self._is_closed = False
        self._idle: list[Connection] = []
        self._kept: set[Connection] = set()  # those that go back to `_idle` after a statement
        self._places = Places(size)
        self._lock_waits = Places(size // 3)
        self._shares: WeakValueDictionary[str | None, Places] = WeakValueDictionary()
        self._newest_share: Places | None = None  # kept, as the next call is likely its tenant's too

    async def fetch(self, statement: Statement, tenant: str | None, settings: dict[str, str]) -> Rows:
        """Run a statement in a transaction of its own, with these settings."""
        deadline, share = monotonic() + self._timeout, self._share(tenant)
        if not await share.take(self._timeout):
            raise self._no_connection()
        try:
            return await self._outwait_locks(statement, settings, deadline)
        finally:
            share.release()

    def close(self) -> None:
        """Close the idle connections now, and the others as their statements end."""
        self._is_closed = True
        for connection in list(self._kept):
            self._retire(connection)

    def _share(self, tenant: str | None) -> Places:
        share = self._shares.get(tenant)
        if share is None:
            size = self._size if tenant is None else max(1, self._size // 3)
            share = self._newest_share = self._shares[tenant] = Places(size)
        return share

    async def _outwait_locks(self, statement: Statement, settings: dict[str, str], deadline: float) -> Rows:
        """A statement with no place among the lock waits gives way if it meets a lock, and tries again."""
        pause = 0.0
        while not await self._lock_waits.take(pause):
            try:
                return await self._attempt(statement, settings | {"lock_timeout": _BRIEF_LOCK_WAIT}, deadline)
            except psycopg.errors.LockNotAvailable:
                pause = min(2 * pause + 0.05, _LONGEST_PAUSE_SECONDS)
                if monotonic() + pause >= deadline:
                    raise
        try:
            return await self._attempt(statement, settings, deadline)
        finally:
            self._lock_waits.release()

    async def _attempt(self, statement: Statement, settings: dict[str, str], deadline: float) -> Rows:
        if not await self._places.take(deadline - monotonic()):
            raise self._no_connection()
        try:
            connection = await self._connection()
            try:
                return await connection.fetch(statement, settings)
            finally:
                if connection in self._kept:
                    self._idle.append(connection)
                else:
                    connection.close()
        finally:
            self._places.release()

    async def _connection(self) -> Connection:
        while self._idle:
            if self._idle[-1].is_usable():
                return self._idle.pop()
            self._retire(self._idle[-1])
        connection = await Connection.open(self._url, self._timeout)
        if not self._is_closed:
            self._kept.add(connection)
            # Weakly, so that a client which is dropped unclosed takes its connections with it.
            asyncio.get_running_loop().call_later(_LIFETIME_SECONDS, _retire, ref(self), ref(connection))
        return connection

    def _retire(self, connection: Connection) -> None:
        self._kept.discard(connection)
        if connection in self._idle:
            self._idle.remove(connection)
            connection.close()

    def _no_connection(self) -> Unavailable:
        return Unavailable(f"PostgreSQL is unavailable: no connection came free in {self._timeout:g} s")


def _retire(pool: ref[Pool], connection: ref[Connection]) -> None:
    if (its_pool := pool()) and (old := connection()):
        its_pool._retire(old)
