"""What passes between a caller and a provider: which paths, and which headers."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import httpx2

from pgperimeter.http._replies import Problem
from pgperimeter.http._upstream import Upstream
from pgperimeter.meter import LIMITED, RUN_ID, endpoint_start, why_unmetered

Headers = Iterable[tuple[bytes, bytes]]

_PLAIN_PATH = re.compile(r"(/(?!\.\.?(/|$))[\w.:@~+=,-]+)+", re.ASCII)
_VERSION = r"/v\d[a-z\d]*"
# What SDKs put between a base URL and an endpoint.
_BETWEEN = re.compile(
    rf"(/openai|/anthropic)?({_VERSION})?(/deployments/[^/]+|/projects/[^/]+/locations/[^/]+)?"
    r"(/publishers/[^/]+|/openai|/endpoints/openapi)?"
)
_ALWAYS_V1 = ("api.anthropic.com", "api.openai.com", "api.mistral.ai", "api.x.ai")

_KEY_HEADERS = (b"x-api-key", b"authorization", b"api-key", b"x-goog-api-key")
_NOT_MEANT = (b"text/plain", b"application/x-www-form-urlencoded")  # as `curl -d` calls any body
_SIGNED_BY = re.compile(rb"AWS4-\S+ Credential=([^/,]+)")
_NOT_ASKED = re.compile(rb"(?i)(api[-_]?|subscription-)?key|(access|oauth)_token|\$.*|userProject|x-amz-.*")
_WITHHELD = re.compile(
    b"|".join(
        [
            rb".*(authorization|authenticate|api-key|subscription-key)|x-amz-(security-token|date|content-sha256)",
            rb"(set-)?cookie2?",
            rb"perimeter-.*",
            rb"(proxy-)?connection|keep-alive|te|trailers?|transfer-encoding|upgrade|http2-settings|expect|host",
            rb"content-(encoding|md5|digest)|accept-encoding",  # the body is decoded, and may be changed
            rb".*-(organization|project|workspace|account)(-id)?|x-hf-bill-to",
            rb"x-(http-)?method(-override)?|x-(original|rewrite)-url",  # these would name another endpoint
        ]
    )
)
# These speak of the provider's own origin.
_NOT_SHOWN = re.compile(
    rb"(content-)?location|alt-svc|strict-transport-security|access-control-.*|date|server|nel|report-to"
)


def keys_in(headers: Headers, query: bytes) -> list[bytes]:
    """What a caller offers as its key, wherever a provider's SDK puts one."""
    given = dict(headers)
    offered = [given.get(name, b"") for name in _KEY_HEADERS]
    scheme, _, credential = offered[1].partition(b" ")
    signed = _SIGNED_BY.match(offered[1])
    offered[1] = signed[1] if signed else credential if scheme.lower() == b"bearer" else b""
    offered += [unquote_to_bytes(value) for name, value in _pairs(query) if name == b"key"][:1]
    return list(dict.fromkeys(filter(None, map(bytes.strip, offered))))


def target(upstream: Upstream, method: str, path: str, query: bytes) -> httpx2.URL:
    """The URL for a metered or free endpoint. All of the path is matched, so none can lead elsewhere."""
    kept = [b"=".join(pair) for pair in _pairs(query) if not _NOT_ASKED.fullmatch(unquote_to_bytes(pair[0]))]
    return _target(upstream.url, method, path, b"&".join(kept))


@lru_cache(128)
def _target(base_url: str, method: str, path: str, query: bytes) -> httpx2.URL:
    base = urlsplit(base_url.rstrip("/"))
    whole = _joined(base.hostname or "", base.path, path)
    plain, below = unquote(whole), len(unquote(base.path))
    # Only Bedrock's model ids have slashes of their own.
    hides_slash = "%2f" in path.lower() and not path.startswith("/model/")
    start = (
        endpoint_start(method, plain) if _PLAIN_PATH.fullmatch(unquote(path)) and not hides_slash else None
    )
    is_misplaced = "/deployments/" in plain[below:] and not re.fullmatch(
        r"(/[^/]+)?/openai/deployments/(?!.*/deployments/).*", plain
    )
    if start is None or is_misplaced or not _BETWEEN.fullmatch(plain[below:start]):
        why = why_unmetered(plain) or "Only metered and free endpoints are forwarded"
        raise Problem(403, why, "UNMETERED_ENDPOINT")
    try:
        return httpx2.URL(f"{base.scheme}://{base.netloc}{whole}", query=query or None)
    except (httpx2.InvalidURL, UnicodeError):
        raise Problem(400, "The query is not valid in a URL") from None


def asked_headers(headers: Headers, key: bytes, url: httpx2.URL) -> list[tuple[bytes, bytes]]:
    """Those of a caller's headers that the provider at `url` gets."""
    kept = [(name, value) for name, value in _passing(headers) if key not in value]
    if dict(kept).get(b"content-type", b"text/plain").startswith(_NOT_MEANT):
        kept = [pair for pair in kept if pair[0] != b"content-type"]
        kept.append((b"content-type", b"application/json"))
    return [(b"host", url.netloc), *kept]


def shown_headers(response: httpx2.Response, upstream: Upstream | None) -> list[tuple[bytes, bytes]]:
    """Those of a reply's headers that its caller gets."""
    headers = [(name.lower(), value) for name, value in response.headers.raw]
    shown = [(name, value) for name, value in headers if name.decode("latin-1") in (RUN_ID, LIMITED)]
    for name, value in _passing(headers):
        if not _NOT_SHOWN.fullmatch(name) and (upstream is None or upstream.without_secrets(value) == value):
            shown.append((name, value))
    return shown


def _passing(headers: Headers) -> Iterator[tuple[bytes, bytes]]:
    named = b",".join(value for name, value in headers if name == b"connection").lower()
    this_hop = {name.strip() for name in named.split(b",")}
    for name, value in headers:
        if name not in this_hop and not _is_withheld(name):
            yield name, value


@lru_cache(256)
def _is_withheld(name: bytes) -> bool:
    return bool(_WITHHELD.fullmatch(name.replace(b"_", b"-")))


def _joined(host: str, base: str, path: str) -> str:
    """The provider's path, whichever of the two base URLs has the version: one, both or neither."""
    path = re.sub(rf"^(/v1)+(?={_VERSION}/)", "", path)
    for slash in re.finditer("/", base):
        if path.startswith(f"{base[slash.start() :]}/"):
            return base[: slash.start()] + path
    if re.search(rf"{_VERSION}(/|$)|/deployments/", base):
        return base + re.sub(rf"^{_VERSION}(?=/)", "", path)
    wants_v1 = host.endswith(_ALWAYS_V1) or path.startswith("/messages")
    return f"{base}/v1{path}" if wants_v1 and not re.match(rf"{_VERSION}/", path) else base + path


def _pairs(query: bytes) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, _, value in (part.partition(b"=") for part in query.split(b"&") if part)]
