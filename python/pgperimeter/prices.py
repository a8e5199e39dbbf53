"""Prices a provider's response with the list that genai-prices ships. Needs the extra `prices`."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pgperimeter.errors import UnpricedModel

__all__ = ["price"]

# A response's `object` or `type`, to the names that genai-prices has for that shape of usage.
_FLAVORS = {
    "chat.completion": ("chat", "default"),
    "chat.completion.chunk": ("chat", "default"),
    "text_completion": ("chat", "default"),
    "response": ("responses",),
    "list": ("embeddings",),
    "message": ("anthropic", "default"),
}


def price(response: Any, *, provider: str | None = None) -> Decimal:
    """The list price in US dollars of an SDK's response, or of its JSON as a dict.

    `provider` is a genai-prices id such as "azure"; by default it is the model's maker. Raises
    `UnpricedModel` for an unknown model or a response with no usage. Uses no network.
    """
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        raise UnpricedModel("pricing a response needs pgperimeter's extra `prices`") from None

    data = response.model_dump(by_alias=True) if hasattr(response, "model_dump") else response
    model = isinstance(data, Mapping) and (data.get("model") or data.get("modelVersion"))
    if not isinstance(model, str):
        raise UnpricedModel(f"{type(response).__name__} is not an amount, nor a response that names a model")
    shape = str(data.get("object") or data.get("type"))
    if shape == "list":  # OpenAI's embeddings, whose names genai-prices does not trace to their maker
        provider = provider or "openai"
    try:
        seller, listed = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError as error:
        raise UnpricedModel(f"no price is known for model {model!r}: {error}") from None

    tier = data.get("service_tier")
    for flavor in _FLAVORS.get(shape, ("default", "chat")):
        with suppress(ValueError):  # the provider has no such flavor, or the usage has another shape
            _, usage = seller.extract_usage(data, api_flavor=flavor)
            context = {"service_tier": tier} if tier else None
            return listed.calc_price(usage, seller, price_context=context).total_price
    raise UnpricedModel(f"this response from model {model!r} reports no usage that can be priced")
