"""The providers behind the proxy, and the meter that their calls pass."""

import asyncio
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from time import monotonic
from typing import Any

import httpx2

from pgperimeter import prices
from pgperimeter._db import Alarm
from pgperimeter.client import Engine
from pgperimeter.errors import BadArgument, PerimeterError
from pgperimeter.http._cloud_credentials import credentials_for
from pgperimeter.http._replies import Problem, log
from pgperimeter.http._settings import Settings
from pgperimeter.http._upstream import Upstream
from pgperimeter.meter import Allowance, Commons, Metering, Network, Options, Way

_NAMED_URL = re.compile(r"([A-Za-z][\w-]*)=(https?://.*)", re.ASCII)
_ROOM_SECONDS = 30
_LOOK_SECONDS = 0.05


class Upstreams:
    """An edge's providers, by name."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.by_name = _by_name(settings.upstream) | {
            name.lower(): it for name, it in settings.upstreams.items()
        }
        self.metering = Metering(engine, _options(settings))
        self._engine = engine
        self._bodies = Allowance(settings.max_held_bytes)
        self.release_bytes = self._bodies.give_back
        self._settings = settings
        self._refreshing = ExitStack()
        if self.by_name or settings.refresh_prices:
            prices.load_list()
        if settings.prices:
            prices.load_prices(settings.prices)
        self._network = Network() if self.by_name else httpx2.AsyncBaseTransport()

    def start(self) -> None:
        """Begin the background work."""
        for name, upstream in self.by_name.items():
            if not (upstream.key or upstream.credentials or name in self._settings.upstreams):
                log.warning("%s is not set, so calls to %s carry no key", _key_variable(name), name)
        if self._settings.refresh_prices:
            self._refreshing.enter_context(prices.refresh_prices())

    def way_to(self, name: str) -> Way:
        """How calls reach an upstream."""
        return Way(self._network, self.by_name[name].authorize, name, self.by_name[name].shared)

    async def hold_bytes(self, tenant: str, size: int) -> None:
        """Wait until this process has room for a tenant's body."""
        deadline = monotonic() + _ROOM_SECONDS
        while not self._bodies.take(tenant, size):
            if monotonic() >= deadline:
                why = "This gateway holds too many bytes of this tenant's calls already"
                raise Problem(429, why, "TOO_MANY_BYTES")
            await asyncio.sleep(_LOOK_SECONDS)

    async def settle_background_calls(self) -> None:
        """Take turns at the calls that any gateway has left going on at these upstreams."""
        failed = Alarm(log, "Asking after background calls failed %d time(s). %s")
        while self.by_name:
            try:
                await Commons.of(self._engine).followers.adopt(
                    self._engine, list(self.by_name), self._way_within
                )
            except PerimeterError as error:
                failed.ring(error)
            await asyncio.sleep(self._settings.maintain_interval)

    def stop(self, seconds: float) -> None:
        """Stop the background work. Replies that are under way get so long, once the database is closing."""
        self._refreshing.close()
        Commons.of(self._engine).stop_seconds = seconds

    async def close(self) -> None:
        """Close the connections to the providers."""
        await self._network.aclose()

    def _way_within(self, name: str, url: str) -> Way | None:
        """The key goes only to its own upstream, whatever URL the database has."""
        base = str(httpx2.URL(self.by_name[name].url)).rstrip("/")
        return self.way_to(name) if url.startswith(f"{base}/") and ".." not in url else None


def _by_name(given: Iterable[str]) -> dict[str, Upstream]:
    """By name, from `NAME=URL`. Each key comes from the environment."""
    upstreams = {}
    for text in given:
        if not (named := _NAMED_URL.fullmatch(text)) or named[1].lower() in upstreams:
            raise BadArgument("each upstream must be NAME=URL, once: openai=https://api.openai.com/v1")
        try:
            url = str(httpx2.URL(named[2]))
        except httpx2.InvalidURL as error:
            raise BadArgument(f"the URL of upstream {named[1]} is not valid: {error}") from None
        key = os.environ.get(_key_variable(named[1]), "").strip()
        upstreams[named[1].lower()] = Upstream(url, key, credentials=None if key else credentials_for(url))
    return upstreams


def _key_variable(name: str) -> str:
    return f"PGPERIMETER_UPSTREAM_KEY_{name.upper().replace('-', '_')}"


def _options(settings: Settings) -> Options:
    limits = (text.rpartition("=") for text in settings.max_output_tokens)
    try:
        by_model = {model or "*": int(tokens) for model, _, tokens in limits}
    except ValueError:
        raise BadArgument("max_output_tokens must be TOKENS or MODEL=TOKENS") from None
    allowed = {name: cost for name, _, cost in (text.rpartition("=") for text in settings.allow)}
    if "" in allowed:
        raise BadArgument("allow must be NAME=COST, such as mcp=0.50")
    on_leave: Any = settings.on_leave.lower().replace("-", "_")
    return Options(max_output_tokens=by_model or None, allow=allowed, on_leave=on_leave)
