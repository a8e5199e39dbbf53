"""One model's rates: what counted tokens cost, and the most that uncounted ones can."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, localcontext
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from pgperimeter.errors import UnpricedModel
from pgperimeter.prices import _facts as facts
from pgperimeter.prices._list import bare, look_up, seller_at, snapshot
from pgperimeter.prices._own import NO_PRICES, OwnPrice, Prices, own_price
from pgperimeter.prices._rates import Rates, dearest, priced
from pgperimeter.prices._tools import most_fee

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

EXACT = Context(prec=60)  # whatever the application's context is

_LONGEST_CALL = timedelta(hours=1)  # some rates change with the time of day

Terms = Mapping[str, str]
"""What a call was served under: `service_tier`, `speed` and `inference_geo`."""


@dataclass(frozen=True)
class Model:
    """A priced model at an upstream. `listed` is its entry in the list of `seller`, where there is one."""

    name: str
    listed: ModelInfo | None
    seller: Provider | None
    own_price: OwnPrice | None
    provider: str | None
    url: str | None
    stored: Prices = field(repr=False)

    @property
    def own(self) -> bool:
        """Whether the price is the user's."""
        return self.own_price is not None

    @cached_property
    def context_window(self) -> int | None:
        """The most tokens that the model reads at once, if that is known."""
        if self.own_price and self.own_price.context_window:
            return self.own_price.context_window
        entries = (self.listed, look_up(self.name, None).entry)  # a reseller's list often has none
        listed = next((entry.context_window for entry in entries if entry and entry.context_window), 0)
        return max(listed, facts.first(facts.WINDOWS, self._known_as) or 0) or None

    @cached_property
    def max_output_tokens(self) -> int | None:
        """The most tokens that the model writes in a reply, if that is known."""
        own = self.own_price.max_output_tokens if self.own_price else None
        return own or facts.first(facts.MOST_OUTPUT, self._known_as)

    def other(self, name: str) -> Model:
        """Another model at the same upstream. Raises `UnpricedModel`."""
        return find_model(name, provider=self.provider, url=self.url, stored=self.stored)

    def cost(self, counts: Mapping[str, int], terms: Terms, at: datetime | None = None) -> Decimal:
        """The price of usage, which is counted under genai-prices' names."""
        rates = self._rates(terms, at or datetime.now(UTC), "cache_write_1h_tokens" in counts)
        try:
            parts = priced(rates, counts)
        except ValueError as error:
            raise UnpricedModel(f"this usage of {self.name!r} cannot be priced: {error}") from None
        with localcontext(EXACT):
            tokens = parts["input_price"] + parts["output_price"]
            return parts["total_price"] + tokens * (self._multiple(terms) - 1)

    def ceiling(self, inputs: int, outputs: int, terms: Terms, may_use: Collection[str]) -> Decimal:
        """The most that so many tokens can cost, in a call that starts now.

        `may_use` names the dearer kinds of token that the request can incur: `write`, `1h`, `audio`,
        `image` and `video`. A provider may serve a call under standard terms, so those count too.
        """
        if terms.get("service_tier") == "auto" and self._lists("service_tier", "priority"):
            terms = {**terms, "service_tier": "priority"}  # it is left to the account's settings
        now = datetime.now(UTC)
        varies = self.listed and isinstance(self.listed.prices, list)
        with localcontext(EXACT):
            return max(
                dearest(self._rates(served, moment, "1h" in may_use), inputs, outputs, may_use)
                * self._multiple(served)
                for moment in ([now, now + _LONGEST_CALL] if varies else [now])
                for served in ([terms, {}] if terms else [{}])
            )

    def fee(self, tool: Mapping[str, Any]) -> Decimal:
        """The most that one use of a provider's tool costs, beyond this model's tokens."""
        return most_fee(self, tool)

    def has_rate(self, name: str) -> bool:
        """Whether the model has a price for something, such as `web_searches_kcount`."""
        return self._rates({}, datetime.now(UTC), False).get(name) is not None

    @property
    def _seller_id(self) -> str:
        return self.seller.id if self.seller else ""

    @cached_property
    def _known_as(self) -> str:
        """Its names, for the tables of facts. A deployment's own name says nothing."""
        like = self.own_price.like if self.own_price else None
        return f"{bare(like or self.name)} {self.listed.id if self.listed else ''}"

    @cached_property
    def _list_price(self) -> ModelInfo | None:
        return None if self.own_price and not self.own_price.like else self.listed

    @cached_property
    def _is_regional(self) -> bool:
        models = facts.first(facts.REGIONS, self.url or "")
        return bool(models and self._list_price and re.search(models, self._list_price.id))

    def _rates(self, terms: Terms, at: datetime, writes_long: bool) -> Rates:
        rates: Rates = {}
        if self._list_price:
            rates["requests_kcount"] = facts.first(facts.SEARCH_MODELS, self._known_as)
            varies = any(each.when.items() <= terms.items() for each in self._list_price.price_variants or ())
            rates |= vars(self._list_price.get_prices(at, terms if varies else None))  # terms cost a copy
        rates |= self.own_price.rates if self.own_price else {}
        if writes_long and rates.get("cache_write_mtok") and not rates.get("cache_write_1h_mtok"):
            rates["cache_write_1h_mtok"] = _times(rates["input_mtok"], facts.LONG_WRITE)
        return rates

    def _multiple(self, terms: Terms) -> Decimal:
        """What the region and the tier do to the price of tokens, where the list does not say."""
        region = facts.REGIONAL if self._is_regional or terms.get("inference_geo") == "us" else 1
        unlisted = [value for name, value in terms.items() if not self._lists(name, value)]
        known = (facts.TIERS.get((self._seller_id, value)) for value in unlisted)
        return region * max(filter(None, known), default=Decimal(1))

    def _lists(self, term: str, value: str) -> bool:
        """Whether the list has rates for a tier or a speed."""
        variants = self._list_price.price_variants if self._list_price else None
        return any(variant.when.get(term) == value for variant in variants or ())


def find_model(
    name: str, *, provider: str | None = None, url: str | None = None, stored: Prices = NO_PRICES
) -> Model:
    """A model as `provider` sells it, or else the provider at `url`, or else the one that its name tells.

    Raises `UnpricedModel` if neither the user nor the list has a price for it.
    """
    if (own := own_price(name, stored)) or any(stored):
        return _model(name, provider, url, own, stored)
    return _listed_model(name, provider, url, snapshot().timestamp)


@lru_cache(1024)
def _listed_model(name: str, provider: str | None, url: str | None, edition: object) -> Model:
    return _model(name, provider, url, None, NO_PRICES)


def _model(name: str, provider: str | None, url: str | None, own: OwnPrice | None, stored: Prices) -> Model:
    at = seller_at(url, provider)
    seller, listed = look_up(own.like if own and own.like else name, at)
    if own and own.like and not listed:
        listed = look_up(own.like, None).entry
    if not (own or listed):
        source = seller.id if seller else at or "any provider"
        command = (
            f"set one with `pgperimeter price set {shlex.quote(name)} --like LISTED_MODEL`,"
            " or with `--input-mtok` and `--output-mtok` in place of `--like`"
        )
        # Only a meter has an upstream, and only a meter reads the prices in the database.
        advice = command if url else "set one of your own"
        raise UnpricedModel(f"no price is known for model {name!r} from {source}: {advice}")
    return Model(name, listed, seller, own, provider, url, stored)


def _times(rate: Any, factor: int) -> Any:
    from genai_prices.types import Tier, TieredPrices

    if isinstance(rate, Decimal):
        return EXACT.multiply(rate, factor)
    tiers = [Tier(tier.start, _times(tier.price, factor)) for tier in rate.tiers]
    return TieredPrices(_times(rate.base, factor), tiers)
