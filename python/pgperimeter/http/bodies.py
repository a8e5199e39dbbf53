"""Reading and parsing what callers send, in bounded time and memory."""

import asyncio
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn

import simplejson
from starlette.types import Receive

from pgperimeter.http.replies import Problem

MAX_DEPTH = 64
# Enough for any double. PostgreSQL writes numbers out in full, so a short exponent could expand to megabytes.
MAX_DIGITS = 400
_LARGEST_SIZE = 2**63 - 1


class Body(NamedTuple):
    """A body that was read, or only the size of one that is past the ceiling."""

    size: int
    content: bytes | None


async def read(headers: Mapping[bytes, bytes], receive: Receive, ceiling: int, seconds: float) -> Body:
    """Measure a body as it arrives, and stop reading once it is past the ceiling."""
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise Problem(415, "Content-Encoding is not supported: send the body uncompressed")
    declared = headers.get(b"content-length", b"")
    if declared.isdigit() and (size := int(declared.lstrip(b"0")[:20] or 0)) > ceiling:
        return Body(min(size, _LARGEST_SIZE), None)
    content = bytearray()
    try:
        async with asyncio.timeout(seconds):
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise Problem(400, "The connection closed before the body ended")
                chunk = message.get("body", b"")
                if len(content) + len(chunk) > ceiling:
                    return Body(len(content) + len(chunk), None)
                content += chunk
                if not message.get("more_body"):
                    return Body(len(content), bytes(content))
    except TimeoutError:
        raise Problem(408, f"The body did not arrive within {seconds:g} s") from None


def parse(content: bytes) -> dict[str, Any]:
    """A JSON object, with its numbers exact."""
    try:
        value = _decoder.decode(content.decode())
    except UnicodeDecodeError as error:
        raise Problem(400, f"The body is not valid UTF-8, at byte {error.start}") from None
    except simplejson.JSONDecodeError as error:
        raise Problem(400, f"The body is not valid JSON: {error}") from None
    except RecursionError:
        _too_deep()
    if not isinstance(value, dict):
        raise Problem(400, "The body must be a JSON object")
    if content.count(b"[") + content.count(b"{") > MAX_DEPTH:
        _check_depth(value)
    return value


def serialise(value: object) -> str:
    """What `parse` gave, as JSON again with the same numbers."""
    return _encoder.encode(value)


def _check_depth(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        members = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [inner for each in members for inner in each if isinstance(inner, dict | list)]
    if level:
        _too_deep()


def _too_deep() -> NoReturn:
    raise Problem(400, f"The body is nested too deeply (limit {MAX_DEPTH} levels)") from None


def _checked_number(text: str) -> str:
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_DIGITS or (exponent and abs(int(exponent)) > MAX_DIGITS):
        raise Problem(
            400, f"The number {text:.20} has too many digits or too large an exponent (limit {MAX_DIGITS})"
        )
    return text


def _not_a_number(text: str) -> NoReturn:
    raise Problem(400, f"The body is not valid JSON: {text} is not a number")


_decoder = simplejson.JSONDecoder(
    parse_int=lambda text: int(_checked_number(text)),
    parse_float=lambda text: Decimal(_checked_number(text)),
    parse_constant=_not_a_number,
)
_encoder = simplejson.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
