"""One request on its way to a provider, and the reply on its way back."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from time import monotonic

import httpx2

from pgperimeter._db import Outcome
from pgperimeter.meter._network import Way
from pgperimeter.meter._pipe import Body, Pipe

_GATHERED_BYTES = 2**20  # a shorter reply that is no stream is handed over whole
_UNREAD_BYTES = 2**24  # of one reply, for a caller in this process
_UNSENT_BYTES = 2**18  # and for one behind the proxy
_OF_THE_BODY = (b"content-encoding", b"content-length", b"transfer-encoding")


class Relay:
    """`run` works on the engine's loop, and the caller awaits `reply` wherever it is.

    By itself it serves a call that costs nothing, and hangs up when the caller leaves.
    """

    run_id: str | None = None

    def __init__(
        self,
        request: httpx2.Request,
        way: Way,
        patience: float | None,
        note: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> None:
        """`note` is told of a whole reply that has succeeded, before the caller is."""
        self.ended: Outcome[None] = Outcome()
        self._request = request
        self._way = way
        self._note = note
        self._pipe = Pipe(_UNSENT_BYTES if way.upstream else _UNREAD_BYTES, patience, self._note_leaving)
        self._reply: Outcome[httpx2.Response] = Outcome()
        self._task: asyncio.Task[object] | None = None
        self._was_sent = False

    async def reply(self) -> httpx2.Response:
        """The reply, decompressed. Its stream is a `ByteStream` if it has come whole."""
        try:
            await self._pipe.wait_for(self._reply, monotonic())
            reply = await self._reply.result()
        except BaseException:
            self._pipe.leave()
            raise
        if isinstance(reply.stream, httpx2.ByteStream):
            return reply
        # Only the caller refers to the body, so it is collected if the caller drops it.
        return httpx2.Response(
            reply.status_code, headers=reply.headers, stream=Body(self._pipe), extensions=reply.extensions
        )

    async def run(self) -> None:
        """Send the request, and read the reply."""
        self._task = asyncio.current_task()
        try:
            await self._exchange()
        except (Exception, asyncio.CancelledError) as error:
            self._task = None  # it is cut only once
            await self._break_off(error)
        finally:
            self._task = None
            self._pipe.on_leave = None  # so that a reply which is kept does not keep its request
            self.ended.set(None)

    def stop(self) -> None:
        """Cut it off. Call this on the engine's loop."""
        self._cut()

    async def _exchange(self) -> None:
        await self._way.prepare(self._request)
        if self._is_unwanted():
            raise asyncio.CancelledError
        self._was_sent = True
        upstream = await self._way.network.handle_async_request(self._request)
        try:
            await self._pass_on(upstream)
        finally:
            with suppress(httpx2.HTTPError):
                await upstream.aclose()

    async def _pass_on(self, upstream: httpx2.Response) -> None:
        gathered, most_gathered = bytearray(), self._begin(upstream)
        if not most_gathered:
            self._answer(upstream, None)
        is_first = not most_gathered
        async for data in _plain(upstream):
            self._pipe.note_life()
            if is_first:
                is_first, data = False, await self._hand_over_first(data)
            gathered += await self._read(data)
            if self._reply.done or len(gathered) > most_gathered or self._pipe.has_left:
                self._answer(upstream, None)
                await self._pipe.put(bytes(gathered))
                gathered.clear()
        gathered += await self._read_last()
        if self._reply.done:
            self._pipe.close(bytes(gathered))
            return
        if self._note and upstream.is_success:
            await self._note(bytes(gathered))
        self._answer(upstream, bytes(gathered))

    async def _hand_over_first(self, data: bytes) -> bytes:
        """Pass a stream's first event on, before those that came with it are read. Returns them."""
        event, end, rest = data.partition(b"\n\n")
        await self._pipe.hand_over(await self._read(event + end))
        return rest

    def _answer(self, upstream: httpx2.Response, content: bytes | None) -> None:
        if self._reply.done:
            return
        own, is_head = self._own_headers(), self._request.method == "HEAD"
        if content is not None and not is_head:
            own["content-length"] = str(len(content))
        dropped = [*map(str.encode, own), *(() if is_head else _OF_THE_BODY)]
        headers = [pair for pair in upstream.headers.raw if pair[0].lower() not in dropped]
        headers += [(name.encode(), value.encode()) for name, value in own.items()]
        stream = httpx2.AsyncByteStream() if content is None else httpx2.ByteStream(content)
        self._reply.set(
            httpx2.Response(
                upstream.status_code, headers=headers, stream=stream, extensions=upstream.extensions
            )
        )

    def _note_leaving(self) -> None:
        if task := self._task:
            with suppress(RuntimeError):  # the loop has closed
                task.get_loop().call_soon_threadsafe(self._on_leave)

    def _cut(self) -> None:
        if self._task:
            self._task.cancel()

    # A paid call does more at each of these steps.

    def _is_unwanted(self) -> bool:
        return self._pipe.has_left

    def _begin(self, upstream: httpx2.Response) -> int:
        """Take the reply's head. Returns how much of its body to gather before the caller gets any."""
        return 0 if "text/event-stream" in upstream.headers.get("content-type", "") else _GATHERED_BYTES

    def _own_headers(self) -> dict[str, str]:
        return {}

    async def _read(self, data: bytes) -> bytes:
        return data

    async def _read_last(self) -> bytes:
        return b""

    def _on_leave(self) -> None:
        self._cut()

    async def _break_off(self, error: BaseException) -> None:
        failure = error if isinstance(error, Exception) else httpx2.ReadError("The call was cut off")
        self._reply.fail(failure)
        self._pipe.close(error=failure)


def _plain(reply: httpx2.Response) -> AsyncIterable[bytes]:
    """Its body, decompressed. httpx2 would take each event through three more generators for nothing."""
    assert isinstance(reply.stream, httpx2.AsyncByteStream)
    return reply.aiter_bytes() if "content-encoding" in reply.headers else reply.stream
