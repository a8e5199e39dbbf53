"""Calling Redis from threads, inside a deadline. A thread never queues for a connection."""

import os
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any

from redis import exceptions
from redis.connection import Connection, parse_url

from pgperimeter.quarantine.operations import ADMIN_SECONDS
from pgperimeter.quarantine.routing import Node, Router
from pgperimeter.quarantine.scripts import Command, Request

_MOST_IDLE = 64


class _Node(Node):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self.connection(Connection, ADMIN_SECONDS)  # bad options are an error now, not an open gate later
        self._idle: list[Any] = []
        self._pid = os.getpid()

    def exchange(self, request: Request, started: float, seconds: float) -> Any:
        def left() -> float:
            # This process's own slowness must not pass for the server's silence.
            return max(started + seconds - monotonic(), seconds / 5)

        if self._pid != os.getpid():  # forked: the idle sockets are the parent's
            self._idle, self._pid = [], os.getpid()
        greeting: list[Command]
        try:
            connection, greeting = self._idle.pop(), []
        except IndexError:
            connection, greeting = self.connection(Connection, left())
            connection.socket_timeout = seconds
        try:
            for command in (*greeting, request.command):
                connection.send_packed_command(connection.pack_command(*command), check_health=False)
                reply = connection.read_response(timeout=left())
        except (exceptions.ConnectionError, exceptions.ReadOnlyError):
            connection.disconnect()
            self.close()  # after a restart or a failover, the idle ones are no better
            raise
        except exceptions.ResponseError:
            self._keep(connection, usable=command is request.command)
            raise
        self._keep(connection, usable=True)
        return reply

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _keep(self, connection: Any, *, usable: bool) -> None:
        self.answered()
        if usable and len(self._idle) < _MOST_IDLE:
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
