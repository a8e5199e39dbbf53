"""Runs statements, on the pool or on a caller's connection, and winds the work up when the program ends."""

import atexit
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg
from psycopg.rows import dict_row

from pgperimeter._db import values
from pgperimeter._db._background import Background
from pgperimeter._db._connection import Statement
from pgperimeter._db._driver import VERSION_QUERY, AnyConnection, Params, Rows, check_version, translated
from pgperimeter._db._pool import Pool
from pgperimeter._db._scopes import PerLoop
from pgperimeter._db._threads import private_mailbox
from pgperimeter._db._waiting import block, is_blocking, sleep
from pgperimeter.errors import BadArgument, PerimeterError, Unavailable

T = TypeVar("T")

_RETRY_SECONDS = 0.2


class AsyncDatabase:
    """Connects on first use in each process, and raises only `PerimeterError`.

    A `private` one works on the private loop, and is closed when the program exits. Any other works on its
    callers' loop, and must be closed before that ends.
    """

    def __init__(self, url: str, *, pool_size: int = 10, timeout: float = 5, private: bool = False) -> None:
        if pool_size < 1 or not 0 < timeout < math.inf:
            raise BadArgument("pool_size and timeout must be positive")
        url = values.database_url(url)
        self.timeout = timeout
        self.background = Background(private=private)
        self.closed = False
        self.before_closing: list[Callable[[], Awaitable[object]]] = []
        """Awaited by `close`, the last first."""
        self._give_up_at = math.inf
        self._pool = PerLoop(lambda: Pool(url, pool_size, timeout))
        self._checked: WeakSet[AnyConnection] = WeakSet()
        if private:
            _private.add(self)

    async def fetch(
        self,
        sql: str,
        params: Params | None = None,
        *,
        tenant: str | None = None,
        on_behalf_of: str | None = None,
        connection: AnyConnection | None = None,
        prepare_as: str | None = None,
    ) -> Rows:
        """Run one statement in the `connection`'s transaction, or in its own, where the views show `tenant`.

        On the pool it runs to its end even if the caller is interrupted. `prepare_as` names a frequent call
        of a function. That reads no view, and names its columns, which an upgrade may add to.
        """
        if connection is not None:
            return await self._on_callers(connection, sql, params)
        settings = {}
        if tenant is not None and not prepare_as:
            settings["perimeter.tenant_id"] = values.text("tenant_id", tenant)
        if on_behalf_of is not None:
            settings["perimeter.on_behalf_of"] = values.text("on_behalf_of", on_behalf_of)
        statement = Statement(sql, params or (), prepare_as)
        return await self.background.run(self._on_pool, statement, tenant, settings)

    async def value(self, sql: str, params: Params | None = None, **options: Any) -> Any:
        """As `fetch`, for a statement that gives one value."""
        [row] = await self.fetch(sql, params, **options)
        [only] = row.values()
        return only

    async def persist(self, attempt: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
        """Try what is safe to repeat until PostgreSQL answers: for `seconds`, or `timeout` past closing."""
        deadline = monotonic() + seconds
        while True:
            try:
                return await attempt()
            except Unavailable:
                if monotonic() >= min(deadline, self._give_up_at):
                    raise
            await sleep(_RETRY_SECONDS)

    def check_open(self) -> None:
        """Raise if no new work should begin. What has begun can still be booked."""
        if self.closed:
            raise PerimeterError("this client is closed")

    async def close(self) -> None:
        """Wait for the work that is under way, and close the pool."""
        self.closed = True
        if self.background.private and not private_mailbox.exists():
            return  # nothing has begun, and a program that is exiting could not start the loop
        try:
            for prepare in self.before_closing[::-1]:
                await prepare()
        finally:
            self._give_up_at = min(self._give_up_at, monotonic() + self.timeout)
            self.background.call(lambda: self._pool().close())
        await self.background.drain(3 * self.timeout)

    async def _on_pool(self, statement: Statement, tenant: str | None, settings: dict[str, str]) -> Rows:
        try:
            return await self._pool().fetch(statement, tenant, settings)
        except Exception:
            with translated():  # only now, as a statement that succeeds should not pay for it
                raise

    async def _on_callers(self, connection: Any, sql: str, params: Params | None) -> Rows:
        kind = psycopg.Connection if is_blocking() else psycopg.AsyncConnection
        if not isinstance(connection, kind):
            raise values.bad(
                "connection",
                f"must be psycopg 3's {kind.__name__}, not {type(connection).__module__}."
                f"{type(connection).__name__}. From Django, pass `connection.connection` inside `atomic()`;"
                " from SQLAlchemy, the raw connection's `driver_connection` inside `begin()`",
            )
        with translated(callers_transaction=True):
            if connection not in self._checked:
                check_version(schema := await _execute(connection, VERSION_QUERY, None))
                if schema[0]["router"]:
                    problem = "is to a router, where a rollback erases nothing: connect to the shard"
                    raise values.bad("connection", problem)
                self._checked.add(connection)
            return await _execute(connection, sql, params)


async def _execute(connection: AnyConnection, sql: str, params: Params | None) -> Rows:
    if isinstance(connection, psycopg.Connection):
        return psycopg.Cursor(connection, row_factory=dict_row).execute(sql, params, prepare=False).fetchall()
    cursor = psycopg.AsyncCursor(connection, row_factory=dict_row)
    return await (await cursor.execute(sql, params, prepare=False)).fetchall()


_private: WeakSet[AsyncDatabase] = WeakSet()


@atexit.register
def _close_at_exit() -> None:
    for database in list(_private):
        with suppress(KeyboardInterrupt):  # a second Ctrl-C gives up on one client
            block(database.close())
