"""What the gate answers."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Verdict:
    """The answer to one check."""

    allowed: bool
    retry_after: int | None = None
    """On a refusal, the whole seconds that the quarantine has left, rounded up."""
    message: str | None = None
    """On a refusal, a safe sentence for people. It stays the same for the whole quarantine."""
    began: bool = False
    """This check began the quarantine."""
    skipped: bool = False
    """Redis failed, so the dispatch was allowed unchecked."""


@dataclass(frozen=True, slots=True)
class Threat:
    """A quarantine that is in force."""

    agent_id: str
    """The agent, or `key:<id>` for an API key that was counted in place of one."""
    retry_after: int
    kind: str
    """`spike` or `throttle`."""
    message: str
    reason: str | None
    """The operator's words, for a throttle."""


ALLOWED = Verdict(allowed=True)
SKIPPED = Verdict(allowed=True, skipped=True)


def whole_seconds(milliseconds: int) -> int:
    """Round a wait up, so that a retry after it succeeds."""
    return -(-milliseconds // 1000)
