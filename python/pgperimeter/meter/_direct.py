"""HTTP straight to a provider. aiohttp does it in a third of the time that httpx2's own transport takes."""

import asyncio
import math
from collections.abc import AsyncIterator
from functools import cached_property
from ssl import SSLContext

import aiohttp
import httpx2
from yarl import URL

from pgperimeter._db import PerLoop, at_loop_end

_PIECE_BYTES = 2**20
_LONGEST_HEADER = 2**16
_IDLE_SECONDS = 4  # some servers hang up after five, and a call that is sent just then may have been billed
_FRAMING = (b"content-length", b"transfer-encoding", b"expect")

# The first that fits. A call that met one of the first four was never sent, and so is free.
_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    aiohttp.NonHttpUrlClientError: httpx2.UnsupportedProtocol,
    ValueError: httpx2.UnsupportedProtocol,  # a bad URL, or a header with a line break
    TimeoutError: httpx2.ReadTimeout,
    OSError: httpx2.ReadError,
    aiohttp.ClientError: httpx2.RemoteProtocolError,
    aiohttp.http.HttpProcessingError: httpx2.RemoteProtocolError,
}


class Direct(httpx2.AsyncBaseTransport):
    """For requests whose bodies have been read. Idle connections close by themselves."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, content, timeout = request.url, request.content, request.extensions["timeout"]
        encoding = request.headers.encoding
        headers = [
            (name.lower().decode(encoding), value.decode(encoding))
            for name, value in request.headers.raw
            if name.lower() not in _FRAMING
        ]
        if content:
            headers.append(("content-length", str(len(content))))
        try:
            # aiohttp's own timeout for reading begins only once the body has gone.
            async with asyncio.timeout(timeout.get("read")):
                response = await _session().request(
                    request.method,
                    URL(f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}", encoded=True),
                    headers=headers,
                    data=_pieces(content) if len(content) > _PIECE_BYTES else content or None,
                    timeout=aiohttp.ClientTimeout(
                        connect=timeout.get("connect"), sock_read=timeout.get("read")
                    ),
                    ssl=self._trusted if url.scheme == "https" else True,
                    allow_redirects=False,
                )
        except tuple(_ERRORS) as error:
            raise _translated(error) from error
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Stream(response))

    @cached_property
    def _trusted(self) -> SSLContext:
        return httpx2.create_ssl_context()


class _Stream(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while data := await content.readany():
                yield data
        except tuple(_ERRORS) as error:
            # aiohttp raises ahead of what it has already received, which may say what the call cost.
            yield b"".join(content._buffer)
            raise _translated(error) from error

    async def aclose(self) -> None:
        self._response.release()  # which hangs up, unless the reply has ended


async def _pieces(content: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(content), _PIECE_BYTES):
        yield content[start : start + _PIECE_BYTES]


def _translated(error: Exception) -> httpx2.TransportError:
    return next(theirs for kind, theirs in _ERRORS.items() if isinstance(error, kind))(str(error))


def _new_session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        # `max_open_runs` is the limit.
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_IDLE_SECONDS, resolver=aiohttp.ThreadedResolver()
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "content-type", "user-agent"),
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )
    at_loop_end(session.close)
    # The loop keeps it from being collected, by which a forked child would end its parent's connections.
    asyncio.get_running_loop().call_later(math.inf, id, session)
    return session


_session = PerLoop(_new_session)
