"""Calling Redis from an event loop: one connection a server, with concurrent calls sent as one pipeline."""

import asyncio
from itertools import count
from time import monotonic
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio.connection import Connection, parse_url

from pgperimeter.quarantine.operations import ADMIN_SECONDS
from pgperimeter.quarantine.routing import Node, Router
from pgperimeter.quarantine.scripts import Request

_TICK_SECONDS = 0.005
_LONGEST_TICK_SECONDS = 0.015


class _Call(NamedTuple):
    request: Request
    reply: asyncio.Future[Any]


class _Node(Node):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options | {"socket_timeout": None})
        self.connection(Connection, ADMIN_SECONDS)  # bad options are an error now, not an open gate later
        self._connection: Connection | None = None
        self._queue: list[_Call] = []
        self._pump: asyncio.Task[None] | None = None

    def send(self, call: _Call) -> None:
        self._queue.append(call)
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._drain())

    async def close(self) -> None:
        if self._pump is not None and not self._pump.done():
            self._pump.cancel()
            await asyncio.wait([self._pump])
        await self._disconnect()

    async def _drain(self) -> None:
        while self._queue:
            calls, self._queue = [call for call in self._queue if not call.reply.done()], []
            try:
                async with asyncio.timeout(ADMIN_SECONDS):
                    await self._exchange(calls)
            except asyncio.CancelledError:
                await self._disconnect()
                raise
            except Exception as error:  # whatever it was, the callers must hear of it
                await self._disconnect()
                for call in calls:
                    _fail(call.reply, error)

    async def _exchange(self, calls: list[_Call]) -> None:
        connection = self._connection or await self._connect()
        commands = [call.request.command for call in calls]
        await connection.send_packed_command(connection.pack_commands(commands), check_health=False)
        demoted = False
        for call in calls:
            try:
                reply = await connection.read_response()
            except exceptions.ResponseError as error:
                demoted |= isinstance(error, exceptions.ReadOnlyError)
                _fail(call.reply, error)
            else:
                if not call.reply.done():
                    call.reply.set_result(reply)
            self.answered()
        if demoted:  # after a failover, the same name may lead to the new primary
            await self._disconnect()

    async def _connect(self) -> Any:
        connection, greeting = self.connection(Connection, ADMIN_SECONDS)
        self._connection = connection
        for command in greeting:
            await connection.send_packed_command(connection.pack_command(*command), check_health=False)
            await connection.read_response()
        return connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.disconnect(nowait=True)


class _Watch:
    """Times calls out with one timer, on a clock that nearly stops while the event loop is blocked.

    By the wall clock, a burst that kept the loop busy would open the gate with its replies unread.
    """

    def __init__(self) -> None:
        self._blocked = 0.0
        self._ticked = 0.0
        self._waiting: list[tuple[float, asyncio.Future[Any]]] = []

    def now(self) -> float:
        now = monotonic()
        return (min(now, self._ticked + _LONGEST_TICK_SECONDS) if self._waiting else now) - self._blocked

    def future(self, until: float) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if not self._waiting or self._waiting[0][1].get_loop() is not loop:
            self._waiting = []
            self._ticked = monotonic()
            loop.call_later(_TICK_SECONDS, self._tick)
        future = loop.create_future()
        self._waiting.append((until, future))
        return future

    def _tick(self) -> None:
        now = self.now()
        self._ticked = monotonic()
        self._blocked = self._ticked - now
        for until, future in self._waiting:
            if until <= now:
                _fail(future, TimeoutError())
        self._waiting = [entry for entry in self._waiting if not entry[1].done()]
        if self._waiting:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)


def _fail(reply: asyncio.Future[Any], error: Exception) -> None:
    if reply.done():
        return
    if isinstance(error, TimeoutError):
        error = exceptions.TimeoutError("it did not answer in time")
    elif not isinstance(error, exceptions.RedisError):
        error = exceptions.ConnectionError(repr(error))
    reply.set_exception(error)


class AsyncLink:
    """The way to one Redis server or cluster."""

    def __init__(self, url: str) -> None:
        self._router = Router(url, parse_url, _Node)
        self._watch = _Watch()

    async def call(self, request: Request, hurry: float | None = None) -> Any:
        """Give the reply, or raise `Unavailable`. In a hurry, wait that long, and not for a silent server."""
        started, attempts = monotonic(), count(1)
        until = self._watch.now() + (hurry or ADMIN_SECONDS) - _TICK_SECONDS
        asked = None
        while True:
            node = self._router.node(request.slot)
            try:
                if hurry and node is not asked:
                    node.take_turn()
                asked = node
                reply = self._watch.future(until)
                node.send(_Call(request, reply))
                return await reply
            except exceptions.RedisError as error:
                request = self._router.recover(node, request, error, started, next(attempts))

    async def close(self) -> None:
        """Close the connections."""
        for node in list(self._router.nodes.values()):
            await node.close()
