"""Who is calling the proxy: its key, and what its headers say of it."""

from collections.abc import Iterable, Mapping

from pgperimeter.errors import BadArgument, Unavailable
from pgperimeter.http._api_keys import Key, digest_of
from pgperimeter.http._edge import Edge
from pgperimeter.http._messages import tags_of
from pgperimeter.http._replies import Problem, unauthenticated
from pgperimeter.meter import Payer

# Claude Code's, then Codex's, then what other agents send.
_SESSION = (b"x-claude-code-session-id", b"session-id", b"session_id", b"x-session-id")
_SUBAGENT = (b"x-claude-code-agent-id", b"thread-id")


async def key_of(edge: Edge, offered: Iterable[bytes]) -> tuple[Key, bytes]:
    """The first live key among those offered, and its text. A client may send a stale one beside it."""
    failure: Exception | None = None
    for credential in offered:
        try:
            key = await edge.keys.find(digest_of(credential))
        except Unavailable as error:  # no key can be ruled out while any shard is down
            key, failure = None, error
        if key:
            if key.role not in ("agent", "service"):
                raise Problem(403, "This needs an agent or service key")
            return key, credential
    raise failure or unauthenticated()


def payer_of(key: Key, headers: Mapping[bytes, bytes]) -> Payer:
    """What the caller says of itself. SQL decides whether its key may say so."""
    user, agent, parent = (_text(headers, b"perimeter-" + name) for name in (b"user", b"agent", b"parent"))
    session, subagent = _text(headers, *_SESSION), _text(headers, *_SUBAGENT)
    # A child is of its parent's session. Codex's main thread has the session's own id.
    found = {"session": None if parent else session, "subagent": None if subagent == session else subagent}
    tags = {name: value for name, value in found.items() if value and name not in key.tags}
    tags |= tags_of(headers.get(b"perimeter-tags") or b"{}") or {}
    return Payer(key.tenant, user, agent, tags, parent, key.key_id)


def _text(headers: Mapping[bytes, bytes], *names: bytes) -> str | None:
    """The first of these headers that has a value."""
    for name in names:
        if value := headers.get(name):
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise BadArgument(f"the header {name.decode()} must be UTF-8") from None
    return None
