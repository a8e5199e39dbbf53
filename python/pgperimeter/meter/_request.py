"""Requests whose bodies are in hand. Given `content`, httpx2 would go over the headers many times."""

from collections.abc import Iterable

import httpx2

_OF_THE_BODY = (
    b"content-length",
    b"content-encoding",
    b"transfer-encoding",
    b"content-md5",
    b"content-digest",
)


def request_of(
    method: str, url: httpx2.URL, headers: Iterable[tuple[bytes, bytes]], content: bytes
) -> httpx2.Request:
    """A request with this plain body, whatever the headers said of another."""
    kept = [pair for pair in headers if pair[0].lower() not in _OF_THE_BODY]
    if content or method == "POST":
        kept.append((b"content-length", b"%d" % len(content)))
    request = httpx2.Request(method, url, headers=kept, stream=httpx2.ByteStream(content))
    request.read()
    return request


def with_body(request: httpx2.Request, content: bytes, url: httpx2.URL | None = None) -> httpx2.Request:
    """A copy of a request, with another body."""
    copy = request_of(request.method, url or request.url, request.headers.raw, content)
    copy.extensions.update(request.extensions)
    return copy
