"""Runs statements and plans on a pool or on a caller's connection.

On the pool a statement is one message, and so one round trip and one transaction, that carries its own
isolation level and timeout. Nothing is prepared and nothing stays on the session, which suits PgBouncer.
A private statement goes in a pipeline instead, which is slower but sends its arguments apart from its text.
"""

import asyncio
import copy
import math
import threading
import time
from functools import lru_cache
from typing import Any, Generic, NoReturn, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.rows import dict_row
from psycopg.sql import Literal
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from pgperimeter._plans import run
from pgperimeter.client import values
from pgperimeter.client.connections import (
    VERSION_QUERY,
    Link,
    PooledConnection,
    check_version,
    is_stale,
)
from pgperimeter.client.plan import AnyConnection, Params, Pause, Plan, Rows, Statement, T
from pgperimeter.errors import BadArgument, PerimeterError, Unavailable, translate

# The pool's own backoff grows to minutes. Instead it gives up this soon, and waiting callers, who look
# up this often, start it again.
_RECONNECT_SECONDS = 0.25

_READ_COMMITTED = "SET transaction_isolation = 'read committed'"  # lasts for one transaction

_Share = TypeVar("_Share", threading.Semaphore, asyncio.Semaphore)


@lru_cache(maxsize=256)
def _joined(begin: str, sql: str) -> str:
    """The same object each time, which is how psycopg knows a query again."""
    return begin + sql


def scoped(
    sql: str,
    params: Params | None,
    tenant: str | None,
    on_behalf_of: str | None,
    connection: AnyConnection | None,
) -> Statement:
    """A statement in whose transaction the views show `tenant`."""
    return Statement(
        sql, params, tenant, connection, settings={"tenant_id": tenant, "on_behalf_of": on_behalf_of}
    )


def fail(error: psycopg.Error | UnicodeEncodeError, statement: Statement) -> NoReturn:
    """Raise a statement's error as callers should see it."""
    if isinstance(error, UnicodeEncodeError):
        raise BadArgument(f"PostgreSQL cannot store this text: {error.reason}") from None
    if isinstance(error, PoolClosed):
        raise PerimeterError("this client is closed") from None
    if statement.connection and (error.sqlstate or "").startswith("40"):
        raise error  # a serialization failure or deadlock, which the caller's retry loop must recognise
    raise translate(error) from error


class BaseDatabase(Generic[_Share]):
    """What the blocking and the awaiting pool share."""

    def __init__(self, url: str, pool_size: int, timeout: float) -> None:
        if pool_size < 1 or not 0 < timeout < math.inf:
            raise BadArgument("pool_size and timeout must be positive")
        values.database_url(url)
        self.timeout = timeout
        # The server times out first, and its answer leaves no doubt about what happened.
        self._link = Link(patience=timeout + 1)
        milliseconds = math.ceil(timeout * 1000)
        self._begin = f"{_READ_COMMITTED};SET LOCAL statement_timeout = {milliseconds};"
        # In a pipeline, SET LOCAL would work but log a warning.
        self._pipeline_begin = [
            _READ_COMMITTED,
            f"SELECT set_config('statement_timeout', '{milliseconds}', true)",
        ]
        self._pool_size = pool_size
        self._shares: WeakValueDictionary[str | None, _Share] = WeakValueDictionary()
        self._newest_share: _Share | None = None  # kept alive, as the next call is likely its tenant's too
        self._version_checked = False
        self._pool_options: dict[str, Any] = {
            "min_size": 0,
            "max_size": pool_size,
            "open": False,
            "reconnect_timeout": _RECONNECT_SECONDS,
            "kwargs": {
                "link": self._link,
                "autocommit": True,
                "prepare_threshold": None,
                "row_factory": dict_row,
                "client_encoding": "utf8",
                "connect_timeout": math.ceil(timeout),
                "fallback_application_name": "pgperimeter",
            },
        }

    def _share(self, tenant: str | None, semaphore: type[_Share]) -> _Share:
        """A tenant's writers take turns on its lock anyway, so more connections would only starve others."""
        share = self._shares.get(tenant)
        if share is None:
            size = self._pool_size if tenant is None else max(1, self._pool_size // 3)
            share = self._newest_share = self._shares.setdefault(tenant, semaphore(size))
        return share

    def _message(self, statement: Statement, connection: AnyConnection) -> str:
        if not statement.settings:
            return _joined(self._begin, statement.sql)
        settings = "".join(
            f"SET LOCAL perimeter.{name} = {Literal(values.text(name, setting)).as_string(connection)};"
            for name, setting in statement.settings.items()
            if setting is not None
        )
        if statement.params is not None:
            settings = settings.replace("%", "%%")
        return self._begin + settings + statement.sql

    def _next_wait(self, began: float) -> float:
        """How long to wait next for a connection. Raises once there is no point."""
        if self._link.failure and self._link.attempted_at >= began:
            raise copy.copy(self._link.failure)
        left = began + self.timeout - time.monotonic()
        if left <= 0:
            raise self._no_connection()
        return min(left, _RECONNECT_SECONDS)

    def _no_connection(self) -> Unavailable:
        return Unavailable(f"PostgreSQL is unavailable: no connection came free in {self.timeout:g} s")


class Database(BaseDatabase[threading.Semaphore]):
    """A pool that opens on first use and raises only `PerimeterError`."""

    def __init__(self, url: str, *, pool_size: int = 10, timeout: float = 5) -> None:
        super().__init__(url, pool_size, timeout)
        self._pool = ConnectionPool(url, connection_class=PooledConnection, **self._pool_options)

    def fetch(
        self,
        sql: str,
        params: Params | None = None,
        *,
        tenant: str | None = None,
        on_behalf_of: str | None = None,
        connection: AnyConnection | None = None,
    ) -> Rows:
        """Run SQL in a transaction of its own, in which the views show `tenant`. Rows are dicts."""
        return self._step(scoped(sql, params, tenant, on_behalf_of, connection))

    def perform(self, plan: Plan[T]) -> T:
        """Carry out a plan."""
        return run(plan, self._step)

    def close(self) -> None:
        """Close the pool."""
        self._pool.close()

    def _step(self, statement: Statement | Pause) -> Rows:
        if isinstance(statement, Pause):
            time.sleep(statement.seconds)
            return []
        try:
            if statement.connection is None:
                return self._on_pool(statement)
            if not isinstance(statement.connection, psycopg.Connection):
                raise BadArgument("connection must be a psycopg.Connection")
            with psycopg.Cursor(statement.connection, row_factory=dict_row) as cursor:
                if not self._version_checked:
                    check_version(cursor.execute(VERSION_QUERY).fetchone())
                    self._version_checked = True
                return cursor.execute(statement.sql, statement.params, prepare=False).fetchall()
        except (psycopg.Error, UnicodeEncodeError) as error:
            fail(error, statement)

    def _on_pool(self, statement: Statement) -> Rows:
        began = time.monotonic()
        share = self._share(statement.tenant, threading.Semaphore)
        if not share.acquire(timeout=self.timeout):
            raise self._no_connection()
        try:
            connection = self._connection(began)
            try:
                if statement.private:
                    return connection.fetch_bound(self._pipeline_begin, statement)
                return connection.fetch_quoted(self._message(statement, connection), statement.params)
            finally:
                self._pool.putconn(connection)
        finally:
            share.release()

    def _connection(self, began: float) -> PooledConnection:
        if self._pool.closed:
            self._pool.open()
        while True:
            try:
                connection = self._pool.getconn(self._next_wait(began))
            except PoolTimeout:
                continue
            if not is_stale(connection):
                return connection
            connection.close()
            self._pool.putconn(connection)
