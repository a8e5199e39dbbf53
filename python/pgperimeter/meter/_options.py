"""What a meter can be told."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, Literal, TypedDict, get_args

from pgperimeter.errors import BadArgument
from pgperimeter.meter._refusal import Unmeterable
from pgperimeter.meter._wires.values import amount

OnLeave = Literal["read_on", "hang_up"]
Allowed = Mapping[str, Decimal | str | int | float]


class MeterOptions(TypedDict, total=False):
    """The keywords of `http_client`."""

    max_output_tokens: int | Mapping[str, int] | None
    count_tokens: Callable[[dict[str, Any]], int | None] | None
    provider: str | None
    unmetered: Collection[str]
    allow_unbilled: bool
    allow: Allowed
    on_leave: OnLeave


@dataclass(frozen=True)
class Options:
    """`MeterOptions`, checked."""

    max_output_tokens: int | Mapping[str, int] | None = None
    count_tokens: Callable[[dict[str, Any]], int | None] | None = None
    provider: str | None = None
    unmetered: Collection[str] = ()
    allow_unbilled: bool = False
    allow: Allowed = field(default_factory=dict)
    on_leave: OnLeave = "read_on"

    def __post_init__(self) -> None:
        if not all(type(limit) is int and limit > 0 for limit in self._limits.values()):
            raise BadArgument("max_output_tokens must be a positive whole number, or one for each model")
        if isinstance(self.unmetered, str):
            raise BadArgument(f"unmetered must be a list of names, such as [{self.unmetered!r}]")
        if self.on_leave not in get_args(OnLeave):
            raise BadArgument("on_leave must be read_on or hang_up")
        if not isinstance(self.allow, Mapping):
            raise BadArgument('allow must give each name an amount, such as {"mcp": "0.50"}')
        self.allowance(self.allow)

    @property
    def _limits(self) -> Mapping[str, int]:
        given = self.max_output_tokens
        return given if isinstance(given, Mapping) else {} if given is None else {"*": given}

    def output_limit(self, model: str) -> int | None:
        """The operator's limit for a request that has none: by its model, or else the longest pattern."""
        if self.max_output_tokens is None:
            return None
        limits = self._limits
        patterns = [model] if model in limits else [name for name in limits if fnmatchcase(model, name)]
        return limits[max(patterns, key=len)] if patterns else None

    def allowance(self, unbounded: Collection[str]) -> Decimal:
        """The most that these tools and modes may add to a call. Refuses one that has not been let in."""
        for name in unbounded:
            if name not in self.allow:
                shown = ascii(name[:64])
                raise Unmeterable(
                    f"This call uses {shown}, which has no limit that the meter can set. To let it in, "
                    f"state the most that it may add to a call: allow={{{shown}: COST}}, "
                    f"or --allow {shown}=COST",
                    reason="unbounded_call",
                )
        return sum((amount(self.allow, name) for name in set(unbounded)), Decimal(0))

    def exempts_model(self, model: str) -> bool:
        """Whether calls to this model pass unmetered."""
        return any(fnmatchcase(model, name) for name in self.unmetered)

    def exempts_path(self, path: str) -> bool:
        """Whether calls to this endpoint pass unmetered. It may be named by the end of its path."""
        return any(fnmatchcase(path, f"*/{name.lstrip('/')}") for name in self.unmetered)
