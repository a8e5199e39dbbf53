"""The gate's operations, as plans free of I/O, which the sync and async gates share."""

import secrets
from collections.abc import Generator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from pgperimeter.errors import BadArgument
from pgperimeter.quarantine import scripts
from pgperimeter.quarantine.keys import ApiKey, name_of, subject_keys, subject_of, subjects_named, tenant_keys
from pgperimeter.quarantine.results import Threat, whole_seconds
from pgperimeter.quarantine.scripts import Request

T = TypeVar("T")
Plan = Generator[Request, Any, T]

ADMIN_SECONDS = 1.5
"""How long anything but a check waits for each reply."""

_WRITE_WITHIN_MS = int(ADMIN_SECONDS * 500)  # half the wait: the other half is for the reply
_REMEMBER_MS = 300_000  # an epoch or a release must outlast any write that is on its way
_RESTORED_MS = 30_000  # bounds how long an evicted throttle, or one older than a snapshot, is missing
_PAGE = 500
LARGEST = 2**31 - 1


class Fence(NamedTuple):
    """Lets a write through only in time, and only if Redis has kept its data since the fence was opened."""

    epoch: bytes
    not_after: int


def whole_number(name: str, value: int, least: int = 1) -> int:
    """Refuse a number that would stop a script half way, and so leave a key with no expiry."""
    if type(value) is not int or not least <= value <= LARGEST:
        raise BadArgument(f"{name} must be a whole number from {least} to {LARGEST}, not {value!r}")
    return value


def checked_limits(limit: int, window: int, seconds: int) -> tuple[int, int, int]:
    """The gate's three limits, if Redis can use them."""
    return (
        whole_number("spike_limit", limit, least=0),
        whole_number("spike_window_seconds", window),
        whole_number("quarantine_seconds", seconds),
    )


@lru_cache(maxsize=4096, typed=True)
def check(tenant: str, agent: str | ApiKey, limit: int, window: int, seconds: int) -> Request:
    """The one call that counts a dispatch."""
    shared = tenant_keys(tenant)
    own = subject_keys(shared, subject_of(agent))
    keys = [own.quarantine, own.counter, shared.listing, shared.restored]
    return scripts.CHECK(shared.slot, keys, own.subject, *checked_limits(limit, window, seconds))


def open_fence(tenant: str, within_ms: int = _WRITE_WITHIN_MS) -> Plan[Fence]:
    """Read the epoch and Redis's own clock."""
    shared = tenant_keys(tenant)
    epoch, now = yield scripts.OPEN_FENCE(shared.slot, [shared.epoch], secrets.token_hex(8), _REMEMBER_MS)
    return Fence(epoch, now + within_ms)


def throttle(tenant: str, agent: str, seconds: int, reason: str, seq: int = 0) -> Plan[int]:
    """Quarantine an agent for at least `seconds`. Gives the seconds that it now has left."""
    milliseconds = whole_number("seconds", seconds) * 1000
    fence = yield from open_fence(tenant)
    return (yield from write_throttle(tenant, fence, agent, seq, milliseconds, seconds, reason))


def write_throttle(
    tenant: str, fence: Fence, agent: str, seq: int, left_ms: int, seconds: int, reason: str
) -> Plan[int]:
    """Write a throttle that has `left_ms` of its `seconds` to run."""
    details = (left_ms, seconds, reason.encode(errors="replace"))
    return whole_seconds((yield _act(scripts.THROTTLE, tenant, fence, subject_of(agent), seq, *details)))


def release(tenant: str, agent: str | ApiKey, seq: int = 0) -> Plan[bool]:
    """End a quarantine and clear the counter. Gives whether there was a quarantine."""
    subjects = subjects_named(agent)
    fence = yield from open_fence(tenant)
    found = 0
    for subject in subjects:
        found += yield _act(scripts.RELEASE, tenant, fence, subject, seq, _REMEMBER_MS)
    return found > 0


def inspect(tenant: str, agent: str | ApiKey) -> Plan[Threat | None]:
    """The agent's quarantine, if it has one."""
    found = yield from _describe(tenant, subjects_named(agent))
    return found[0] if found else None


def listing(tenant: str) -> Plan[list[Threat]]:
    """The tenant's quarantines, from its own index."""
    shared = tenant_keys(tenant)
    subjects = yield scripts.SUBJECTS(shared.slot, [shared.listing])
    return (yield from _describe(tenant, subjects))


def is_restored(tenant: str) -> Plan[bool]:
    """Whether the tenant's stored throttles were written to Redis lately."""
    shared = tenant_keys(tenant)
    return bool((yield scripts.IS_RESTORED(shared.slot, [shared.restored])))


def mark_restored(tenant: str, fence: Fence) -> Plan[None]:
    """Note that every stored throttle was written behind this fence."""
    shared = tenant_keys(tenant)
    yield scripts.MARK_RESTORED(shared.slot, [shared.epoch, shared.restored], *fence, _RESTORED_MS)


def _act(
    script: scripts.Script, tenant: str, fence: Fence, subject: bytes, *arguments: scripts.Argument
) -> Request:
    shared = tenant_keys(tenant)
    own = subject_keys(shared, subject)
    keys = [shared.epoch, shared.listing, own.quarantine, own.counter, own.released]
    return script(shared.slot, keys, *fence, subject, *arguments)


def _describe(tenant: str, subjects: list[bytes]) -> Plan[list[Threat]]:
    shared = tenant_keys(tenant)
    threats = []
    for start in range(0, len(subjects), _PAGE):
        page = subjects[start : start + _PAGE]
        rows = yield scripts.DESCRIBE(shared.slot, [subject_keys(shared, each).quarantine for each in page])
        for subject, (left, fields) in zip(page, rows, strict=True):
            if left > 0:
                kind, message, reason = (field.decode() for field in fields)
                threats.append(Threat(name_of(subject), whole_seconds(left), kind, message, reason or None))
    return sorted(threats, key=lambda threat: (-threat.retry_after, threat.agent_id))
