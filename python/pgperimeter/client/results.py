"""What admission and the queue return."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from pgperimeter.errors import Replayed, refusal_class


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer to one launch. A refusal is a decision too; a quarantine's has no run."""

    admitted: bool
    run_id: UUID | None = None
    reason: str | None = None
    retry_after: int | None = None
    held: Decimal | None = None
    replayed: bool = False
    detail: dict[str, Any] = field(default_factory=dict)

    def require(self) -> UUID:
        """The id of the new run. Raises `Refused` or `Replayed` if the work must not start."""
        if self.replayed:
            raise Replayed(f"this launch was already admitted, as run {self.run_id}", run_id=self.run_id)
        if self.admitted and self.run_id:
            return self.run_id
        raise refusal_class(str(self.reason))(
            str(self.detail.get("message", self.reason)),
            reason=self.reason,
            retry_after=self.retry_after,
            detail=self.detail,
            run_id=self.run_id,
        )


@dataclass(frozen=True)
class Claim:
    """A run taken from the queue, which is now the claimer's to finish."""

    tenant: str
    run_id: UUID
    user: str
    agent: str | None
    held: Decimal
    payload_json: str = field(default="null", repr=False)

    @cached_property
    def payload(self) -> Any:
        """Parsed on first use, so that one which Python cannot read fails its own run and no other."""
        return json.loads(self.payload_json)
