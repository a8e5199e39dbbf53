"""The pool's connections: they check the schema, say why they failed, and never wait for ever."""

import logging
import select
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import monotonic
from typing import Any, Self

import psycopg
from psycopg.abc import PQGen
from psycopg.rows import dict_row

from pgperimeter.client.plan import AnyConnection, Params, Rows, Statement, T
from pgperimeter.errors import PerimeterError, SchemaMismatch, translate

SCHEMA_VERSION = 1
VERSION_QUERY = "SELECT perimeter.schema_version() AS version"

# Callers are told why connecting failed, so a program with no logging set up need not see it on stderr too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


def check_version(row: dict[str, Any] | None) -> None:
    """Raise if `VERSION_QUERY` gave too old a version. A newer schema only adds, so it suits."""
    found = row["version"] if row else 0
    if found < SCHEMA_VERSION:
        raise SchemaMismatch(
            f"the database has perimeter schema version {found}, and this client needs {SCHEMA_VERSION}:"
            " run `pgperimeter migrate`"
        )


@contextmanager
def lone_connection(database_url: str) -> Iterator[psycopg.Connection]:
    """An autocommit connection for a command, outside any pool. The block's errors are translated."""
    try:
        with psycopg.connect(
            database_url, autocommit=True, prepare_threshold=None, client_encoding="UTF8"
        ) as connection:
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            check_version(connection.cursor(row_factory=dict_row).execute(VERSION_QUERY).fetchone())
            yield connection
    except psycopg.Error as error:
        raise translate(error) from error


def is_stale(connection: AnyConnection) -> bool:
    """Whether the server has hung up on an idle connection, which has no other cause to be readable."""
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return bool(poller.poll(0))


@dataclass
class Link:
    """What a pool's connections share. The pool connects in the background and would only log why not."""

    patience: float  # seconds of silence after which the server counts as frozen
    failure: PerimeterError | None = None
    attempted_at: float = 0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Note the failure of an attempt to connect."""
        began = monotonic()
        try:
            yield
        except (psycopg.Error, PerimeterError) as error:
            self.failure = error if isinstance(error, PerimeterError) else translate(error)
            self.attempted_at = began
            raise


class PooledConnection(psycopg.Connection[dict[str, Any]]):
    """A connection of `Perimeter`."""

    link: Link

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        link: Link = options.pop("link")
        with link.attempt():
            connection = super().connect(conninfo, **options)
            connection.link = link
            try:
                check_version(connection.execute(VERSION_QUERY).fetchone())
            except BaseException:
                connection.close()
                raise
            return connection

    def fetch_quoted(self, message: str, params: Params | None) -> Rows:
        """The rows of the last statement in a message that has the arguments quoted in it."""
        cursor = self._kept_cursor.execute(message, params).set_result(-1)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def fetch_bound(self, before: list[str], statement: Statement) -> Rows:
        """The rows of a statement that the server binds, in one transaction with those `before` it."""
        with self.pipeline():
            for sql in before:
                self.execute(sql)
            cursor = self.execute(statement.sql, statement.params)
        return cursor.fetchall()

    @cached_property
    def _kept_cursor(self) -> psycopg.ClientCursor[dict[str, Any]]:
        """A cursor keeps its adapters from one execution of a query to the next."""
        return psycopg.ClientCursor(self)

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        return super().wait(gen, interval, self.link.patience if timeout is None else timeout)


class AsyncPooledConnection(psycopg.AsyncConnection[dict[str, Any]]):
    """A connection of `AsyncPerimeter`."""

    link: Link

    @classmethod
    async def connect(cls, conninfo: str = "", **options: Any) -> Self:
        link: Link = options.pop("link")
        with link.attempt():
            connection = await super().connect(conninfo, **options)
            connection.link = link
            try:
                check_version(await (await connection.execute(VERSION_QUERY)).fetchone())
            except BaseException:
                await connection.close()
                raise
            return connection

    async def fetch_quoted(self, message: str, params: Params | None) -> Rows:
        """See `PooledConnection.fetch_quoted`."""
        cursor = await (await self._kept_cursor.execute(message, params)).set_result(-1)
        return await cursor.fetchall() if cursor.rownumber is not None else []

    async def fetch_bound(self, before: list[str], statement: Statement) -> Rows:
        """See `PooledConnection.fetch_bound`."""
        async with self.pipeline():
            for sql in before:
                await self.execute(sql)
            cursor = await self.execute(statement.sql, statement.params)
        return await cursor.fetchall()

    @cached_property
    def _kept_cursor(self) -> psycopg.AsyncClientCursor[dict[str, Any]]:
        return psycopg.AsyncClientCursor(self)

    async def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        return await super().wait(gen, interval, self.link.patience if timeout is None else timeout)
