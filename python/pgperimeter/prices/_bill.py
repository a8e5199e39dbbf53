"""What one reply cost: every billed part of it, once."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

from pgperimeter.errors import UnpricedModel
from pgperimeter.prices._counts import Json, counts_of, dig
from pgperimeter.prices._model import EXACT, Model, find_model
from pgperimeter.prices._steps import billed_steps
from pgperimeter.prices._tools import fees

_TERMS = ("service_tier", "speed", "inference_geo")
# Where Bedrock, Gemini and Vertex put the tier.
_TIER_PATHS = (
    ("serviceTier", "type"),
    ("serviceTier",),
    ("usageMetadata", "serviceTier"),
    ("usageMetadata", "trafficType"),
)
_TELLING = frozenset(["usage", "performanceConfig", *_TERMS, *(path[0] for path in _TIER_PATHS)])


class Bill(NamedTuple):
    """A reply's cost and its usage. `unpriced` names a part with no figure, which counts at its most."""

    cost: Decimal
    usage: dict[str, int]
    unpriced: str | None = None


def price(response: Any, *, provider: str | None = None, model: str | None = None) -> Decimal:
    """The price in US dollars of an SDK's response, or of its JSON as a dict. Uses no network.

    A cost that the provider itself reports comes first. `provider` is a genai-prices id such as "azure";
    by default it is the model's maker. `model` replaces the name in the response. Raises `UnpricedModel`
    for an unknown model, a response with no usage, or one with a billed part that has no price.
    """
    bill = bill_of(as_json(response), provider=provider, model=model)
    if bill.unpriced:
        raise UnpricedModel(f"this response used {bill.unpriced}, which cannot be priced")
    return bill.cost


def price_tokens(
    model: str, *, provider: str | None = None, at: datetime | None = None, **counts: int
) -> Decimal:
    """The price of counted tokens, now or `at` some time. Raises `UnpricedModel`.

    `input_tokens` includes `cache_read_tokens` and `cache_write_tokens`, and the last includes
    `cache_write_1h_tokens`. `output_tokens` includes reasoning.
    """
    return find_model(model, provider=provider).cost({"input_tokens": 0, **counts}, {}, at)


def as_json(response: Any) -> Json:
    """An SDK's object or a LangChain message, as a reply's JSON."""
    data = response.model_dump(by_alias=True) if hasattr(response, "model_dump") else response
    if not isinstance(data, Mapping):
        raise UnpricedModel(f"{type(response).__name__} is not an amount, nor a response that names a model")
    if isinstance(data.get("usage_metadata"), Mapping):
        about = data.get("response_metadata") or data
        model = about.get("model_name") or about.get("model")
        terms = {name: about.get(name) or dig(about, "usage", name) for name in _TERMS}
        cost = dig(about, "token_usage", "cost")
        usage = {"input_token_details": {}, **data["usage_metadata"], "cost": cost}
        return {"id": about.get("id"), "model": model, "usage": usage, **terms}
    if "input_tokens" in data or "prompt_tokens" in data:  # the usage alone
        return {"model": data.get("model"), "usage": data}
    return data


def bill_of(
    reply: Json, *, provider: str | None = None, model: str | Model | None = None, request: Json | None = None
) -> Bill:
    """The bill for a reply's JSON. Raises `UnpricedModel` if nothing in it can be priced.

    A `Model` is the one that `request` asked for, and the reply may name another that answered.
    """
    reported = _reported_cost(reply.get("usage"))
    try:
        asked = model if isinstance(model, Model) else _named(reply, provider, model)
    except UnpricedModel:
        if not reported:
            raise
        return Bill(reported, counts_of(reply, None))
    counts = counts_of(reply, asked.seller)
    if reported or (counts and reported is not None):
        return Bill(reported or Decimal(0), counts)
    if not counts:
        raise UnpricedModel(f"this response from model {asked.name!r} reports no usage that can be priced")

    served = _served(asked, reply) if isinstance(model, Model) else asked
    terms = terms_of(request or {}) | terms_of(reply)
    cost, usage = Decimal(0), Counter[str]()
    with localcontext(EXACT):
        for name, part in billed_steps(reply, counts):
            cost += (asked.other(name) if name else served).cost({"input_tokens": 0, **part}, terms)
            usage.update(part)
        more = list(fees(served, reply, request or {}, counts))
        cost += sum(fee.cost for fee in more)
    return Bill(cost, dict(usage), next((fee.guessed for fee in more if fee.guessed), None))


def terms_of(data: Json) -> dict[str, str]:
    """The tier, speed and region that a request asks for, or that a reply was served under."""
    if _TELLING.isdisjoint(data):
        return {}
    told = {name: dig(data, "usage", name) or data.get(name) for name in _TERMS}
    told["speed"] = told["speed"] or dig(data, "performanceConfig", "latency")  # Bedrock's
    tiers = (dig(data, *path) for path in _TIER_PATHS)
    told["service_tier"] = next(
        (tier for tier in (*tiers, told["service_tier"]) if isinstance(tier, str)), None
    )
    return {
        name: value.lower().removeprefix("on_demand_")
        for name, value in told.items()
        if isinstance(value, str)
    }


def _named(reply: Json, provider: str | None, model: str | None) -> Model:
    name = model or reply.get("model") or reply.get("modelVersion")
    if not isinstance(name, str):
        raise UnpricedModel("this is not an amount, nor a response that names a model: pass model=")
    return find_model(name, provider=provider)


def _served(asked: Model, reply: Json) -> Model:
    """The model that answered, if it has a price. Bedrock's replies leave out the region, which sets it."""
    name = reply.get("model") or reply.get("modelVersion")
    if isinstance(name, str) and not asked.own and not (asked.seller and asked.seller.id == "aws"):
        with suppress(UnpricedModel):
            return asked.other(name)
    return asked


def _reported_cost(usage: object) -> Decimal | None:
    """OpenRouter's, Perplexity's or xAI's own figure."""
    if (ticks := _amount(dig(usage, "cost_in_usd_ticks"))) is not None:
        return ticks.scaleb(-10, EXACT)
    cost = _amount(dig(usage, "cost", "total_cost") or dig(usage, "cost"))
    if cost is not None and dig(usage, "is_byok"):  # `cost` is then only OpenRouter's fee
        return EXACT.add(cost, _amount(dig(usage, "cost_details", "upstream_inference_cost")) or 0)
    return cost


def _amount(value: object) -> Decimal | None:
    if type(value) in (int, float, Decimal) and (amount := Decimal(str(value))).is_finite() and amount >= 0:
        return amount
    return None
