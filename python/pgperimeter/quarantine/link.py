"""Calling Redis from threads, inside a deadline."""

import os
import threading
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any

from redis import exceptions
from redis.connection import Connection, parse_url

from pgperimeter.quarantine.operations import ADMIN_SECONDS
from pgperimeter.quarantine.routing import Node, Router
from pgperimeter.quarantine.scripts import Command, Request

# With a connection each, hundreds of threads starve one another and the server past the deadline.
_CONNECTIONS = 16


class _Node(Node):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.connection(Connection, ADMIN_SECONDS)  # bad options are an error now, not an open gate later
        self._crowded_at = 0.0
        self._silent = False
        self._reset()

    def exchange(self, request: Request, started: float, seconds: float) -> Any:
        if self._pid != os.getpid():  # forked: the sockets are the parent's
            self._reset()
        if not self._turns.acquire(blocking=False):
            self._queue(started, seconds)
        try:
            return self._exchange(request, started, seconds)
        except exceptions.TimeoutError:
            self._silent = True
            raise
        finally:
            self._turns.release()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _reset(self) -> None:
        self._idle: list[Any] = []
        self._turns = threading.Semaphore(_CONNECTIONS)
        self._pid = os.getpid()

    def _queue(self, started: float, seconds: float) -> None:
        """Wait for a turn: past the deadline only while the server is answering those ahead."""
        self._crowded_at = monotonic()
        wait = self._left(started, seconds)
        while not self._turns.acquire(timeout=wait):
            if self._silent or monotonic() > started + ADMIN_SECONDS:
                raise exceptions.TimeoutError("it did not answer in time")
            wait = seconds / 5

    def _left(self, started: float, seconds: float) -> float:
        """How long to wait next. Time lost to other threads must not pass for the server's silence."""
        left = started + seconds - monotonic()
        if not self._silent:
            return seconds if self._crowded_at >= started else max(left, seconds / 5)
        if left <= 0:
            raise exceptions.TimeoutError("it did not answer in time")
        return left

    def _exchange(self, request: Request, started: float, seconds: float) -> Any:
        greeting: list[Command]
        try:
            connection, greeting = self._idle.pop(), []
        except IndexError:
            connection, greeting = self.connection(Connection, self._left(started, seconds))
            connection.socket_timeout = seconds
        try:
            for command in (*greeting, request.command):
                timeout = self._left(started, seconds)
                connection.send_packed_command(connection.pack_command(*command), check_health=False)
                reply = connection.read_response(timeout=timeout)
        except (exceptions.ConnectionError, exceptions.ReadOnlyError):
            connection.disconnect()
            self.close()  # after a restart or a failover, the idle ones are no better
            raise
        except exceptions.TimeoutError:
            connection.disconnect()
            raise
        except exceptions.ResponseError:
            self._keep(connection, usable=command is request.command)
            raise
        self._keep(connection, usable=True)
        return reply

    def _keep(self, connection: Any, *, usable: bool) -> None:
        self._silent = False
        self.answered()
        if usable:
            self._idle.append(connection)
        else:
            connection.disconnect()


class Link:
    """The way to one Redis server or cluster."""

    def __init__(self, url: str) -> None:
        self._router = Router(url, parse_url, _Node)

    def call(self, request: Request, hurry: float | None = None) -> Any:
        """Give the reply, or raise `Unavailable`. In a hurry, wait that long, and not for a silent server."""
        started, attempts = monotonic(), count(1)
        asked = None
        while True:
            node = self._router.node(request.slot)
            try:
                if hurry and node is not asked:
                    node.take_turn()
                asked = node
                return node.exchange(request, started, hurry or ADMIN_SECONDS)
            except (exceptions.RedisError, OSError) as error:
                request = self._router.recover(node, request, error, started, next(attempts))

    def close(self) -> None:
        """Close the idle connections."""
        for node in list(self._router.nodes.values()):
            node.close()
