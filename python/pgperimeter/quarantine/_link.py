"""Running scripts through redis-py, with every failure as `Unavailable`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import redis
from redis import exceptions
from redis.sentinel import MasterNotFoundError

from pgperimeter.errors import Unavailable
from pgperimeter.quarantine._address import Address, Client
from pgperimeter.quarantine._scripts import Call

FAILURES = (redis.RedisError, exceptions.RedisClusterException, OSError)


def unavailable(cause: object) -> Unavailable:
    """The error for a Redis that failed."""
    return Unavailable(f"Redis is unavailable: {cause}", store="Redis")


class Link:
    """A client that connects on first use, and waits `seconds` for each reply. Threads may share it."""

    def __init__(self, address: Address, seconds: float) -> None:
        self._address = address
        self._seconds = seconds
        self._client: Client | None = None

    def run(self, call: Call) -> Any:
        """The script's reply."""
        try:
            try:
                return self._evaluate(call)
            except MasterNotFoundError:
                raise
            except (redis.ConnectionError, redis.ReadOnlyError):
                # The connection may be from before a restart, an idle timeout or a failover.
                if isinstance(self._client, redis.Redis):
                    self._client.connection_pool.disconnect(inuse_connections=False)
                return self._evaluate(call)
        except FAILURES as error:
            raise unavailable(error) from error

    def pipeline(self, calls: Sequence[Call]) -> list[Any]:
        """The replies to calls for one server, in one round trip. Those that failed are exceptions."""
        try:
            with self.server(calls[0].key).pipeline(transaction=False) as pipeline:
                for call in calls:
                    pipeline.execute_command(*call.command)  # type: ignore[no-untyped-call]
                return pipeline.execute(raise_on_error=False)
        except FAILURES as error:
            return [error] * len(calls)

    def server(self, key: bytes) -> redis.Redis:
        """The client of the one server that holds a key."""
        client = self._connected()
        if isinstance(client, redis.Redis):
            return client
        return client.get_redis_connection(client.get_node_from_key(key))  # type: ignore[no-untyped-call]

    def server_name(self, key: bytes) -> str:
        """Tells a cluster's servers apart, as far as they are known. It does not connect."""
        if isinstance(self._client, redis.RedisCluster):
            with suppress(exceptions.SlotNotCoveredError):
                return str(self._client.get_node_from_key(key).name)  # type: ignore[no-untyped-call]
        return ""

    def close(self) -> None:
        """Close the connections."""
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def _connected(self) -> Client:
        if self._client is None:  # with no lock, behind which callers would wait out a silence in turn
            client = self._address.connect(self._seconds)
            self._client = self._client or client
        return self._client

    def _evaluate(self, call: Call) -> Any:
        client: Any = self._connected()
        route = {}
        if not isinstance(client, redis.Redis):  # given the node, a cluster neither sleeps nor tries again
            route["target_nodes"] = client.get_node_from_key(call.key)
        try:
            return client.execute_command(*call.command, **route)
        except exceptions.NoScriptError:
            # redis-py's Script would load it on every server of a cluster, and fail if any one is down.
            return client.execute_command("EVAL", call.source, *call.command[2:], **route)
