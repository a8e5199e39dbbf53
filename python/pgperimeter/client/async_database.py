"""`Database` for asyncio, where a tenant's concurrent heartbeats and finishes share a transaction."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

import psycopg
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from pgperimeter._plans import run_async
from pgperimeter.client.background import Background
from pgperimeter.client.batching import Batcher
from pgperimeter.client.connections import VERSION_QUERY, AsyncPooledConnection, check_version, is_stale
from pgperimeter.client.database import BaseDatabase, fail, scoped
from pgperimeter.client.plan import AnyConnection, Params, Pause, Plan, Rows, Statement, T
from pgperimeter.errors import BadArgument


class _Union(Batcher[Statement, Rows]):
    """Runs mergeable statements as one."""

    max_batch = 32  # each updates the tenant's row, whose versions pile up until the commit

    def __init__(
        self, background: Background, timeout: float, run: Callable[[Statement], Awaitable[Rows]]
    ) -> None:
        super().__init__(background, timeout)
        self._run = run

    async def _send(self, tenant: str, statements: Sequence[Statement]) -> list[Rows]:
        sql = " UNION ALL ".join(statement.sql for statement in statements)
        params = [param for statement in statements for param in statement.params or ()]
        return [[row] for row in await self._run(Statement(sql, params, tenant))]


class AsyncDatabase(BaseDatabase[asyncio.Semaphore]):
    """`Database` for asyncio."""

    def __init__(self, url: str, *, pool_size: int = 10, timeout: float = 5) -> None:
        super().__init__(url, pool_size, timeout)
        self._pool = AsyncConnectionPool(url, connection_class=AsyncPooledConnection, **self._pool_options)
        self._background = Background()
        self._union = _Union(self._background, timeout, self._step)

    async def fetch(
        self,
        sql: str,
        params: Params | None = None,
        *,
        tenant: str | None = None,
        on_behalf_of: str | None = None,
        connection: AnyConnection | None = None,
    ) -> Rows:
        """Run SQL in a transaction of its own, in which the views show `tenant`. Rows are dicts."""
        return await self._step(scoped(sql, params, tenant, on_behalf_of, connection))

    async def perform(self, plan: Plan[T]) -> T:
        """Carry out a plan."""
        return await run_async(plan, self._step)

    async def close(self) -> None:
        """Close the pool, once the merged statements are answered."""
        await self._background.drain()
        await self._pool.close()

    async def _step(self, statement: Statement | Pause) -> Rows:
        if isinstance(statement, Pause):
            return await asyncio.sleep(statement.seconds, [])
        if statement.mergeable and statement.tenant and statement.connection is None:
            return await self._union.submit(statement.tenant, statement)
        try:
            if statement.connection is None:
                return await self._on_pool(statement)
            if not isinstance(statement.connection, psycopg.AsyncConnection):
                raise BadArgument("connection must be a psycopg.AsyncConnection")
            async with psycopg.AsyncCursor(statement.connection, row_factory=dict_row) as cursor:
                if not self._version_checked:
                    check_version(await (await cursor.execute(VERSION_QUERY)).fetchone())
                    self._version_checked = True
                return await (await cursor.execute(statement.sql, statement.params, prepare=False)).fetchall()
        except (psycopg.Error, UnicodeEncodeError) as error:
            fail(error, statement)

    async def _on_pool(self, statement: Statement) -> Rows:
        began = time.monotonic()
        share = self._share(statement.tenant, asyncio.Semaphore)
        try:
            async with asyncio.timeout(self.timeout if share.locked() else None):
                await share.acquire()
        except TimeoutError:
            raise self._no_connection() from None
        try:
            connection = await self._connection(began)
            try:
                if statement.private:
                    return await connection.fetch_bound(self._pipeline_begin, statement)
                return await connection.fetch_quoted(self._message(statement, connection), statement.params)
            finally:
                await self._pool.putconn(connection)
        finally:
            share.release()

    async def _connection(self, began: float) -> AsyncPooledConnection:
        if self._pool.closed:
            await self._pool.open()
        while True:
            try:
                connection = await self._pool.getconn(self._next_wait(began))
            except PoolTimeout:
                continue
            if not is_stale(connection):
                return connection
            await connection.close()
            await self._pool.putconn(connection)
