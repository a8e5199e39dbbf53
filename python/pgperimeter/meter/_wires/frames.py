"""Splits a reply's bytes into its events as they pass, in bounded memory."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pgperimeter.meter._wires.values import Json, object_in

DONE = "[DONE]"
"""The `type` given to the line that ends OpenAI's streams."""
CLIPPED = "pgperimeter.clipped"
"""Marks an object of which only the ends were read."""

_LARGEST_KEPT = 2**22
_ENDS = 2**16

_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{8})[A-Za-z0-9+/]{1000,}")
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_DATA = re.compile(rb"data(?<![^\r\n]data): ?([^\r\n]*)")  # the word first, as `re` finds that quickly
# Within a JSON string these quotes would be escaped.
_FIRST = "id|object|type|model|status|service_tier|incomplete_details"
_LAST = ("usage", "tool_usage", "usageMetadata")
_MEMBER = re.compile(rf'"({_FIRST}|{"|".join(_LAST)})"\s*:\s*')


class Frame(NamedTuple):
    """Bytes for the caller, and the event that they complete, if they do."""

    raw: bytes
    event: Json | None = None


class Frames:
    """A reply that is one JSON object, which is its only event. Each kind of stream is a subclass."""

    is_stream = False

    def __init__(self) -> None:
        self._kept = Kept()

    def feed(self, data: bytes) -> Iterator[Frame]:
        """Take the next bytes."""
        self._kept.add(data)
        yield Frame(data)

    def end(self) -> Iterator[Frame]:
        """Take the end of the body."""
        yield Frame(b"", self._kept.read(self._kept.text))


class ServerEvents(Frames):
    """Server-sent events. Each is passed on as it came, as soon as it is whole."""

    is_stream = True

    def __init__(self) -> None:
        super().__init__()
        self._tail = b""

    def feed(self, data: bytes) -> Iterator[Frame]:
        start, text = len(self._tail), self._tail + data
        last_end = 0
        for blank in _BLANK_LINE.finditer(text):
            yield Frame(self._take(text[start : blank.end()]) + self._unsent(), self._event())
            start = last_end = blank.end()
        self._tail = text[last_end:][-3:]
        if passed := self._take(text[start:]):
            yield Frame(passed)

    def end(self) -> Iterator[Frame]:
        if self._kept.text:
            yield Frame(self._unsent(), self._event())

    def _take(self, data: bytes) -> bytes:
        """Keep a part of an event. One that is too large to hold back is passed on as it comes."""
        passed = self._unsent() + data if self._kept.is_overflowing(data) else b""
        self._kept.add(data)
        return passed

    def _unsent(self) -> bytes:
        return b"" if self._kept.is_shortened else bytes(self._kept.text)

    def _event(self) -> Json:
        kept, self._kept = self._kept, Kept()
        data = b"\n".join(_DATA.findall(kept.text))
        return {"type": DONE} if data.startswith(DONE.encode()) else kept.read(data)


class Kept:
    """The text of one object. A large one loses its base64, and if that is not enough, its middle."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.is_shortened = False
        self._is_clipped = False

    def is_overflowing(self, data: bytes) -> bool:
        """Whether the text would not be whole with these bytes added."""
        return self.is_shortened or len(self.text) + len(data) > _LARGEST_KEPT

    def add(self, data: bytes) -> None:
        """Take the next bytes."""
        self.text += data
        if len(self.text) > _LARGEST_KEPT and not self._is_clipped:
            self.text = bytearray(_BASE64.sub(rb"\1", self.text))
            self.is_shortened, self._is_clipped = True, len(self.text) > _LARGEST_KEPT // 2
        if self._is_clipped:
            del self.text[_ENDS:-_ENDS]

    def read(self, text: bytes | bytearray) -> Json:
        """The object in some of the text; of a clipped one, the members that say what it used."""
        if not self._is_clipped:
            return object_in(text)
        ends, found = text.decode(errors="replace"), Json({CLIPPED: True})
        for member in _MEMBER.finditer(ends):
            if member[1] in _LAST or member[1] not in found:
                with suppress(ValueError, RecursionError):
                    found[member[1]] = json.JSONDecoder().raw_decode(ends, member.end())[0]
        return found
