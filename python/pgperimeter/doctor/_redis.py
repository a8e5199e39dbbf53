"""Checks of the quarantine gate's Redis."""

from collections.abc import Iterator
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pgperimeter.doctor._finding import Finding, fault, warning

_TIMEOUT_SECONDS = 3


def check_redis(redis_url: str) -> Iterator[Finding]:
    """Whether Redis answers, takes writes, and keeps quarantines when its memory is full."""
    try:
        with redis.Redis.from_url(
            redis_url,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        ) as client:
            client.ping()
            yield from _check_state(client)
    except (redis.RedisError, ValueError) as error:
        yield fault(
            f"Redis cannot be reached, so the quarantine gate is open: {error}",
            "Start Redis, or correct PGPERIMETER_REDIS_URL.",
        )


def _check_state(client: redis.Redis) -> Iterator[Finding]:
    try:
        info: Any = client.info()
    except redis.ResponseError:
        yield warning("This Redis user may not run INFO, so eviction was not checked.", "Grant it +info.")
        return
    if info["role"] != "master" and not info.get("cluster_enabled"):
        yield fault("Redis is a replica, so the quarantine gate is open.", "Point the URL at the primary.")
    limit, policy = info.get("maxmemory"), info.get("maxmemory_policy")
    if limit and policy != "noeviction":
        # Every key of the gate expires, so the volatile-* policies evict them too.
        yield warning(
            f"Redis evicts keys ({policy}), so a quarantine can end early when its memory is full.",
            "Run: CONFIG SET maxmemory-policy noeviction",
        )
    elif limit and info["used_memory"] >= limit:
        yield fault("Redis is out of memory, so the quarantine gate is open.", "Raise its maxmemory.")
