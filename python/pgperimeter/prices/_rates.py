"""Sums over a table of rates. genai-prices does each of them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pgperimeter.prices._list import snapshot

if TYPE_CHECKING:
    from genai_prices.types import CalcPrice

Rates = dict[str, Any]
"""By genai-prices' names, such as `input_mtok`. Each is an amount, tiers of amounts, or None."""

_DEARER_KINDS = frozenset(("write", "1h", "audio", "image", "video"))


def priced(rates: Rates, counts: Mapping[str, int]) -> "CalcPrice":
    """What counted usage costs. Raises `ValueError` if it is unclear or contradicts itself."""
    from genai_prices.types import ModelPrice, Usage

    # Its time grows with the square of the number of rates, of which most replies use few.
    idle = _idle(tuple(rates), frozenset(counts), snapshot().timestamp) if all(counts.values()) else ()
    needed = {name: rate for name, rate in rates.items() if name not in idle}
    return ModelPrice(**needed).calc_price(Usage(**counts))


def dearest(rates: Rates, inputs: int, outputs: int, may_use: Collection[str]) -> Decimal:
    """Every token at the dearest rate that its side may have, in the first tier or the one reached."""
    from genai_prices.types import TieredPrices, calc_unit_price

    cost = calc_unit_price(rates.get("requests_kcount"), 1, inputs, 1000)
    for names, count in zip(_sides(tuple(rates), frozenset(may_use)), (inputs, outputs), strict=True):
        costs = [
            calc_unit_price(rates[name], count, tier, 10**6)
            for name in names
            for tier in ((0, inputs) if isinstance(rates[name], TieredPrices) else (0,))
        ]
        cost += max(costs, default=0)
    return cost


@lru_cache(1024)
def _idle(rates: tuple[str, ...], counted: frozenset[str], edition: object) -> frozenset[str]:
    """The rates for what is surely zero, in any usage that has just these counts, all above zero."""
    from genai_prices import Usage

    usage, idle = Usage(**dict.fromkeys(counted, 1)), set()
    for name in rates:
        with suppress(ValueError, AttributeError):  # these counts leave it open, or it has another name
            if not getattr(usage, name.replace("_mtok", "_tokens").removesuffix("_kcount")):
                idle.add(name)
    return frozenset(idle)


@lru_cache(1024)
def _sides(rates: tuple[str, ...], may_use: frozenset[str]) -> tuple[list[str], list[str]]:
    """The rates that tokens of input can incur, and those for output."""
    names = [
        name
        for name in rates
        if name.endswith("_mtok") and _DEARER_KINDS.intersection(name.split("_")) <= may_use
    ]
    outputs = [name for name in names if name.startswith("output_")]
    return [name for name in names if name not in outputs], outputs
