"""genai-prices' list, and the one look-up of a name in it, however a reseller spells the name.

genai-prices is imported on first use, since it is optional and slow to load.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pgperimeter.errors import UnpricedModel
from pgperimeter.prices._facts import HOSTS, PREFIXES, SAME_RATES, SELLERS, first

if TYPE_CHECKING:
    from genai_prices import UpdatePrices
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

_RESOURCE = re.compile(r"^(arn:aws[\w-]*:bedrock:[^/]*(:inference-profile|:foundation-model)|(.*/)?models)/")


class Listing(NamedTuple):
    """Who sells a model, and its entry there. Either may be unknown."""

    seller: Provider | None
    entry: ModelInfo | None


def snapshot() -> DataSnapshot:
    """genai-prices' list, as shipped or as last refreshed."""
    return _source()()


@cache
def _source() -> Callable[[], DataSnapshot]:
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        raise UnpricedModel("pricing needs pgperimeter's extra `prices` or `meter`") from None
    return get_snapshot


def load_list() -> None:
    """Load the list now, rather than in the first call. Raises `UnpricedModel` if it is not installed."""
    snapshot()


def refresh_prices(url: str | None = None) -> UpdatePrices:
    """Fetch genai-prices' list now and every hour, in the background, until the result's `stop()`.

    Nothing else in pricing uses the network. If a fetch fails, the last list stays in use.
    """
    snapshot()
    from genai_prices import UpdatePrices

    updater = UpdatePrices(url=url) if url else UpdatePrices()
    updater.start()
    return updater


def seller_at(url: str | None, provider: str | None = None) -> str | None:
    """The list's id of `provider`, or else of the provider at `url`. None for a host that is not known."""
    return _seller_at(url, provider, snapshot().timestamp)


def provider_of(seller: str | None) -> Provider | None:
    """The provider that has this id."""
    return next((each for each in snapshot().providers if each.id == seller), None)


@lru_cache(1024)
def bare(name: str) -> str:
    """A model's name without the resource path or ARN around it."""
    return _RESOURCE.sub("", name.lower())


def look_up(name: str, seller: str | None) -> Listing:
    """A model in its seller's list. With no seller, the name must tell who sells it, or who makes it."""
    return _look_up(name.lower(), seller, snapshot().timestamp)


# These remember for one edition of the list. Its own look-ups would keep every name that a caller made up.
@lru_cache(1024)
def _seller_at(url: str | None, provider: str | None, edition: object) -> str | None:
    from genai_prices.data_snapshot import find_provider_by_id

    providers = snapshot().providers
    if provider and provider.lower() != "litellm":  # whose names tell their seller
        named = find_provider_by_id(providers, provider)
        return named.id if named else provider
    hosts = (*HOSTS, *((f"^(?:{each.api_pattern})", each.id) for each in providers))
    return first(hosts, url) if url else None


@lru_cache(4096)
def _look_up(name: str, seller: str | None, edition: object) -> Listing:
    prefix, rest = (*re.split("[/:]", name, maxsplit=1), "")[:2]
    named = provider_of(PREFIXES.get(prefix, prefix)) if rest else None
    if named and seller in (None, named.id):
        listing = look_up(rest, named.id)
        if listing.entry or not seller:
            return listing
    provider = provider_of(seller) if seller else _maker(bare(name))
    if provider is None:
        return Listing(None, None)
    dotted = re.sub(r"^(anthropic/claude-\D*\d)-(\d)\b", r"\1.\2", name)  # OpenRouter takes both
    spellings = filter(None, (name, bare(name), dotted, first(SAME_RATES, bare(name))))
    entries = (provider.find_model(each, all_providers=snapshot().providers) for each in spellings)
    return Listing(provider, next(filter(None, entries), None))


def _maker(name: str) -> Provider | None:
    makers = (each for each in snapshot().providers if each.model_match and each.model_match.is_match(name))
    return provider_of(first(SELLERS, name)) or next(makers, None)
