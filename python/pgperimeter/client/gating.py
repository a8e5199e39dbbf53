"""How the quarantine gate's answers join SQL's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pgperimeter.client.launch import Request
from pgperimeter.client.plan import T
from pgperimeter.client.results import Decision
from pgperimeter.errors import BadArgument, Quarantined

if TYPE_CHECKING:
    from pgperimeter.quarantine import Verdict


def required(threats: T | None) -> T:
    """A client's gate, which it has only with Redis."""
    if threats is None:
        raise BadArgument("the quarantine gate needs a redis_url")
    return threats


def refusal(verdict: Verdict) -> Decision | None:
    """The decision that a verdict makes, if it refuses."""
    if verdict.allowed:
        return None
    detail = {"message": verdict.message}
    return Decision(False, reason=Quarantined.reason, retry_after=verdict.retry_after, detail=detail)


def passed(requests: Sequence[Request], refusals: Sequence[Decision | None]) -> list[Request]:
    """The requests that go on to SQL."""
    return [request for request, refused in zip(requests, refusals, strict=True) if not refused]


def in_order(refusals: Sequence[Decision | None], decisions: Iterable[Decision]) -> list[Decision]:
    """The gate's refusals, with SQL's decisions in the gaps."""
    rest = iter(decisions)
    return [refused or next(rest) for refused in refusals]
