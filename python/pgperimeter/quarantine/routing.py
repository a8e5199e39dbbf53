"""Which server a request goes to, and what to do when it fails.

redis-py's clients are not used, only its connections: the cluster client has to be chosen in advance,
and it sleeps between retries. Following MOVED serves one server and a cluster alike, inside a deadline.
"""

from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, TypeVar

from redis import exceptions

from pgperimeter.errors import BadArgument, Unavailable
from pgperimeter.quarantine.scripts import Command, Request

_REST_SECONDS = 0.3
_ATTEMPTS = 4  # a stale connection, a redirect, an unknown script, and then the call itself


class Resting(exceptions.TimeoutError):
    """The server was silent a moment ago, so it was not asked."""


class Node:
    """One server: how to connect to it, and whether it is worth waiting for."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self._timeouts = 0
        self._timed_out_at = 0.0
        self._rest_until = 0.0

    def connection(self, default_class: type, seconds: float) -> tuple[Any, list[Command]]:
        """A connection that is not yet open, and the commands to greet the server with.

        redis-py would send those itself, but outside the caller's deadline.
        """
        options: dict[str, Any] = {**self.options, "protocol": 2, "driver_info": None}
        options["socket_connect_timeout"] = seconds
        username, password, db = (options.pop(name, None) for name in ("username", "password", "db"))
        greeting: list[Command] = []
        if username or password:
            greeting.append(("AUTH", username or "default", password or ""))
        if db:
            greeting.append(("SELECT", db))
        return options.pop("connection_class", default_class)(**options), greeting

    def take_turn(self) -> None:
        """While the server is silent, let one check at a time find out whether it is back."""
        # One timeout may be a hiccup, which must not open the gate for anyone else.
        if self._timeouts > 1:
            if monotonic() < self._rest_until:
                raise Resting("it has stopped answering")
            self._rest_until = monotonic() + _REST_SECONDS

    def timed_out(self, started: float) -> None:
        """Count a timeout. Calls that waited through the same silence count once."""
        if started >= self._timed_out_at:
            self._timeouts += 1
            self._timed_out_at = monotonic()
            self._rest_until = self._timed_out_at + _REST_SECONDS

    def answered(self) -> None:
        """The server is not silent."""
        self._timeouts = 0


N = TypeVar("N", bound=Node)


class Router(Generic[N]):
    """Sends everything to the URL's server, but for the slots that it has said are elsewhere."""

    def __init__(self, url: str, parse: Callable[[str], Any], node_class: Callable[[Any], N]) -> None:
        try:
            self._options = {"host": "localhost", "port": 6379} | parse(url)
            if "path" in self._options:
                del self._options["host"], self._options["port"]
            self._entry = node_class(self._options)
        except (TypeError, ValueError, exceptions.RedisError):  # their messages can quote the password
            raise BadArgument(
                "the Redis URL must look like redis://:password@host:6379/0, percent-encoded"
            ) from None
        self._node_class = node_class
        self._slots: dict[int, N] = {}
        self.nodes = {(self._options.get("host"), self._options.get("port")): self._entry}

    def node(self, slot: int) -> N:
        """The server to ask about a slot."""
        return self._slots.get(slot, self._entry)

    def recover(self, node: N, request: Request, error: Exception, started: float, attempt: int) -> Request:
        """Learn from a failure. Give the request to try next, or raise `Unavailable`."""
        retry = False
        if isinstance(error, exceptions.NoScriptError):
            request, retry = request.with_source(), True
        elif isinstance(error, exceptions.MovedError):
            self._slots[request.slot] = self._node_at(error.host or node.options["host"], error.port)
            retry = True
        elif isinstance(error, exceptions.ConnectionError):
            self._avoid(node, request.slot)
            retry = attempt == 1  # a connection that was opened before a restart
        elif isinstance(error, exceptions.TimeoutError):
            self._avoid(node, request.slot)
            if not isinstance(error, Resting):
                node.timed_out(started)
        if not retry or attempt == _ATTEMPTS:
            raise Unavailable(f"Redis is unavailable: {error}") from error
        return request

    def _node_at(self, host: str, port: int) -> N:
        node = self.nodes.get((host, port))
        if node is None:
            node = self.nodes[host, port] = self._node_class(self._options | {"host": host, "port": port})
        return node

    def _avoid(self, node: N, slot: int) -> None:
        """Ask another server next time: it will know if a replica has taken over."""
        self._slots.pop(slot, None)
        if node is self._entry:
            nodes = list(self.nodes.values())
            self._entry = nodes[(nodes.index(node) + 1) % len(nodes)]
