"""Reads a reply as it passes, to learn what it used and how it ended."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

import httpx2

from pgperimeter.errors import UnpricedModel
from pgperimeter.meter._wires.base import Wire
from pgperimeter.meter._wires.frames import Frame, Frames
from pgperimeter.meter._wires.values import Json, encoded
from pgperimeter.prices import Bill

_MOST_WITHHELD = 2**22
_MALFORMED = (TypeError, AttributeError, ValueError, ArithmeticError)  # such a reply is still the caller's


class Reply:
    """`known` is the reply as far as it has been read, and `is_over` says that nothing more will come.

    If `guards_limit`, the caller sees no more of a stream once it says that it stopped at its limit.
    """

    def __init__(self, wire: Wire, status: int, headers: httpx2.Headers, *, guards_limit: bool) -> None:
        self.status = status
        self.is_success = 200 <= status < 300
        self.known: Json = {}
        self.is_over = False
        self.has_last_usage = False
        self.has_output = False
        self.has_failed = False
        self.hit_limit = False
        self.output_bytes = 0
        self._wire, self._headers, self._guards_limit = wire, headers, guards_limit
        self._frames = wire.framing(headers.get("content-type", "").lower()) if self.is_success else Frames()
        self.is_stream = self._frames.is_stream
        self._calls = sha256()
        self._is_mid_event = False
        self._withheld = bytearray()
        self._bill: Bill | None = None  # as of the last event

    @property
    def calls(self) -> str:
        """A digest of its tool calls."""
        return self._calls.hexdigest()

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes. Returns those to pass on."""
        return self._passed(self._frames.feed(data))

    def end(self) -> bytes:
        """Take the end of the body. A stream that ends without saying so, or what it used, was cut."""
        passed = self._passed(self._frames.end())
        self.is_over |= not self.is_stream or self.has_last_usage or self.has_failed
        return passed

    def release(self) -> bytes:
        """Take it that the limit was not the meter's. Returns the events that were kept back."""
        if len(self._withheld) >= _MOST_WITHHELD:
            return b""
        self.hit_limit = self._guards_limit = False
        return bytes(self._withheld)

    def error_frame(self, status: int, reason: str, message: str) -> bytes:
        """An error to end the stream with, even within an event that was too large to hold back."""
        return b"\n\n" * self._is_mid_event + self._wire.error_frame(status, reason, message)

    def bill(self) -> Bill | None:
        """What it says that it has used, if it does."""
        if self._bill is None:
            with suppress(UnpricedModel, *_MALFORMED):
                self._bill = self._wire.bill(self.known, self._headers)
        return self._bill

    def _passed(self, frames: Iterable[Frame]) -> bytes:
        passed = []
        for raw, event in frames:
            if event is not None:
                self._read(event)
            if self.is_stream and event is not None and self._wire.hides(event):
                continue
            if self.is_stream and self.hit_limit:
                self._withheld += raw if len(self._withheld) < _MOST_WITHHELD else b""
            else:
                passed.append(raw)
                self._is_mid_event = event is None
        return b"".join(passed)

    def _read(self, event: Json) -> None:
        wire, self._bill = self._wire, None
        self.has_failed |= wire.has_failed(event)
        self.hit_limit |= self._guards_limit and wire.hit_limit(event)
        for call in filter(None, wire.calls(event)):
            self._calls.update(call.encode(errors="replace") if isinstance(call, str) else encoded(call))
        if not self.is_stream:
            self.known, self.has_last_usage = event, True
            return
        with suppress(*_MALFORMED):
            self.known = wire.merge(self.known, event)
        for text in wire.output(event):
            if isinstance(text, str):
                self.has_output = True
                self.has_last_usage &= not text
                self.output_bytes += len(text.encode(errors="replace"))
        self.has_last_usage |= wire.has_last_usage(event)
        self.is_over |= wire.is_last(event)
