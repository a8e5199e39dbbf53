"""Requests that come compressed."""

import httpx2

from pgperimeter.errors import BadArgument
from pgperimeter.meter._request import with_body

ENCODINGS = ("identity", "gzip", "deflate", "zstd")

_LARGEST_BYTES = 2**30


def inflate(content: bytes, encoding: str, ceiling: int) -> bytes:
    """A body as it was written, or of one that is past the ceiling, only a little more than that."""
    coded = httpx2.Response(200, headers={"content-encoding": encoding}, stream=httpx2.ByteStream(content))
    plain = bytearray()
    try:
        for piece in coded.iter_bytes():
            plain += piece
            if len(plain) > ceiling:
                break
    except httpx2.DecodingError as error:
        raise BadArgument(f"the body is not valid {encoding}: {error}") from None
    return bytes(plain)


def inflated(request: httpx2.Request) -> httpx2.Request:
    """The same request, uncompressed."""
    if "content-encoding" not in request.headers:
        return request
    return with_body(request, inflate(request.content, request.headers["content-encoding"], _LARGEST_BYTES))
