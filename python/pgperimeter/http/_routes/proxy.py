"""`/v1/proxy/NAME/…`: the meter as a base URL. It is plain ASGI, so that replies pass as they arrive."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from urllib.parse import quote

import httpx2
from starlette.types import Receive, Scope, Send

from pgperimeter._db import in_thread
from pgperimeter.errors import UnpricedModel
from pgperimeter.http import _bodies, _forwarding
from pgperimeter.http._api_keys import Key
from pgperimeter.http._edge import Edge
from pgperimeter.http._launch import Attempt
from pgperimeter.http._replies import Problem, Reply, log
from pgperimeter.http._routes.proxy_callers import key_of, payer_of
from pgperimeter.http._upstream import Upstream
from pgperimeter.meter import (
    ENCODINGS,
    STALL_SECONDS,
    Payer,
    Relay,
    error_reply,
    inflate,
    request_of,
    shape_at,
    why_unmetered,
)

PREFIX = "/v1/proxy/"
ROUTE = PREFIX + "{upstream}/{path:path}"

_ERROR_BYTES = 65536  # a provider's longer error is cut
_LEAST_HELD_BYTES = 65536  # a call takes some memory, however short its body
_LEAST_BYTES_A_SECOND = 65536
_USE_HTTP = "The proxy meters no WebSocket: make the same call over HTTP"


def is_for(scope: Scope) -> bool:
    """Whether this is a request to the proxy, wherever the app is mounted."""
    return scope["type"] != "lifespan" and _path(scope).startswith(PREFIX)


class Proxy:
    """The route's ASGI app."""

    def __init__(self, edge: Edge) -> None:
        self._edge = edge

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = _ProxiedCall(self._edge, scope, receive, send)
        try:
            await call.answer()
        finally:
            self._edge.metrics.requests(ROUTE, call.code).inc()


class _ProxiedCall:
    def __init__(self, edge: Edge, scope: Scope, receive: Receive, send: Send) -> None:
        self.code: int | None = None
        self._edge = edge
        self._scope = scope
        self._receive = receive
        self._send = send
        self._attempt = Attempt(edge, "proxy")
        self._name = _path(scope).removeprefix(PREFIX).partition("/")[0].lower()
        self._upstream: Upstream | None = edge.upstreams.by_name.get(self._name)
        self._shape = shape_at(_path(scope))
        self._held = 0

    async def answer(self) -> None:
        if self._scope["type"] == "websocket":  # at this status, agents fall back to HTTP at once
            why = why_unmetered(self._scope["path"]) or _USE_HTTP
            await self._reply(error_reply(self._shape, 426, "upgrade_required", why))
            return
        try:
            await self._forward()
        except Exception as error:
            if self.code is not None:  # too late for an answer: the server must cut the response short
                raise
            await self._reply(self._refusal(error))

    async def _forward(self) -> None:
        edge, scope, attempt = self._edge, self._scope, self._attempt
        key, credential = await key_of(edge, _forwarding.keys_in(scope["headers"], scope["query_string"]))
        attempt.key = key
        if self._upstream is None:
            raise Problem(404, "This gateway has no such upstream: start it with --upstream NAME=URL")
        url = _forwarding.target(self._upstream, scope["method"], _endpoint(scope), scope["query_string"])
        payer = payer_of(key, dict(scope["headers"]))
        # The key's own agent comes first, or a caller could get another one quarantined.
        attempt.agent = key.agent or (str(payer.agent) if payer.agent else None)
        if refused := await attempt.meet_gate():
            refused.require()

        relay = None
        try:
            content = await self._body(key, payer)
            headers = _forwarding.asked_headers(scope["headers"], credential, url)
            request = request_of(scope["method"], url, headers, content)
            async with _until_caller_leaves(self._receive):
                relay = await edge.upstreams.metering.start(request, payer, edge.upstreams.way_to(self._name))
                if relay.run_id:
                    attempt.record(Reply(201, {"status": "running", "runId": relay.run_id}))
                await self._pass_on(relay, url.host)
        finally:
            release = partial(edge.upstreams.release_bytes, key.tenant, self._held)
            if relay:  # which may outlive its caller
                relay.ended.then(release)
            else:
                release()

    async def _body(self, key: Key, payer: Payer) -> bytes:
        """The body, uncompressed, once there is room to hold it."""
        edge, headers, ceiling = self._edge, dict(self._scope["headers"]), key.max_call_bytes
        encoding = headers.pop(b"content-encoding", b"identity").decode("latin-1").lower()
        if encoding not in ENCODINGS:
            raise Problem(415, f"Content-Encoding must be one of {', '.join(ENCODINGS)}")
        declared = _bodies.declared_size(headers)
        is_open_ended = encoding != "identity" or b"transfer-encoding" in headers
        claim = _LEAST_HELD_BYTES + (0 if declared > ceiling else ceiling if is_open_ended else declared)
        await edge.upstreams.hold_bytes(key.tenant, claim)
        self._held = claim

        seconds = edge.settings.body_timeout
        size, content = await _bodies.read(headers, self._receive, ceiling, seconds, _LEAST_BYTES_A_SECOND)
        if content and encoding != "identity":
            size = len(content := await in_thread(inflate, content, encoding, ceiling))
        if content is None or size > ceiling:
            await edge.upstreams.metering.refuse_as_too_large(payer, size, ceiling)
        self._held = _LEAST_HELD_BYTES + size
        edge.upstreams.release_bytes(key.tenant, claim, keeping=self._held)
        return content

    async def _pass_on(self, relay: Relay, host: str) -> None:
        try:
            response = await relay.reply()
        except httpx2.RequestError as error:
            log.warning("A call to %s failed: %s", host, type(error).__name__)
            code = 504 if isinstance(error, httpx2.TimeoutException) else 502
            why = f"The call to the provider failed: {type(error).__name__}"
            await self._reply(error_reply(self._shape, code, "upstream_failed", why, 1, relay.run_id))
            return
        async with aclosing(response):
            if response.is_success:
                await self._reply(response)
            elif response.status_code == 401:  # it may quote parts of the key, so none of it is shown
                log.warning("The provider at %s refused this gateway's key", host)
                why = "The provider refused this gateway's key"
                await self._reply(error_reply(self._shape, 401, "upstream_key", why, None, relay.run_id))
            else:
                await self._reply(await self._without_secrets(response))

    async def _without_secrets(self, response: httpx2.Response) -> httpx2.Response:
        assert self._upstream
        text = b""
        with suppress(httpx2.RequestError):
            async for data in response.aiter_raw():
                if len(text := text + data) > 2 * _ERROR_BYTES:
                    break
        content = self._upstream.without_secrets(text)[:_ERROR_BYTES]
        response.headers["content-length"] = str(len(content))
        return httpx2.Response(
            response.status_code, headers=response.headers, stream=httpx2.ByteStream(content)
        )

    async def _reply(self, response: httpx2.Response) -> None:
        """A reply that breaks off, or is not read, is left unfinished, so the server drops the connection."""
        kind = "websocket.http.response" if self._scope["type"] == "websocket" else "http.response"
        headers = _forwarding.shown_headers(response, self._upstream)
        whole = b"".join(response.stream) if isinstance(response.stream, httpx2.ByteStream) else None
        self.code = response.status_code
        unbuffered = [(b"x-accel-buffering", b"no")] if whole is None else []
        await self._send({"type": f"{kind}.start", "status": self.code, "headers": [*headers, *unbuffered]})
        if whole is not None:
            await self._send({"type": f"{kind}.body", "body": whole})
            return
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        try:
            async for data in response.stream:
                async with asyncio.timeout(STALL_SECONDS):
                    await self._send({"type": f"{kind}.body", "body": data, "more_body": True})
        except (httpx2.RequestError, TimeoutError) as error:
            log.warning("A reply was broken off: %s", type(error).__name__)
        else:
            await self._send({"type": f"{kind}.body", "body": b""})

    def _refusal(self, error: Exception) -> httpx2.Response:
        """The edge's usual answer, in a provider's shape."""
        if isinstance(error, UnpricedModel):
            error = Problem(403, str(error), "UNPRICED_MODEL")
        reply = self._attempt.reply_to(error)
        self._attempt.record(reply)
        body = reply.body
        wait = body.get("retryAfter") or (1 if body["status"] == "TOO_MANY_BYTES" else None)
        return error_reply(
            self._shape, reply.code, body["status"].lower(), body["error"], wait, body.get("runId")
        )


def _path(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def _endpoint(scope: Scope) -> str:
    """The path below the upstream's name, as it was typed."""
    raw: bytes = scope.get("raw_path") or quote(scope["path"]).encode()
    _, slash, rest = raw.decode("latin-1").partition(PREFIX)[2].lstrip("/").partition("/")
    return slash + rest.removeprefix("/")  # a base URL may end in a slash


@asynccontextmanager
async def _until_caller_leaves(receive: Receive) -> AsyncIterator[None]:
    """Cancels its block, quietly, when the connection closes."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    deadline = asyncio.timeout(None)
    watcher = asyncio.create_task(watch())
    try:
        async with deadline:
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
    finally:
        watcher.cancel()
