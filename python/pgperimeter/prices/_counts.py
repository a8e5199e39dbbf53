"""Reads what a reply says that it used, under genai-prices' names. `input_tokens` includes cached ones."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pgperimeter.prices._list import provider_of

if TYPE_CHECKING:
    from genai_prices.types import Provider

Json = Mapping[str, Any]

# For each shape of usage: the provider that defined it, then genai-prices' names for it, theirs first.
_SHAPES = {
    "chat": ("openai", "chat", "default"),
    "responses": ("openai", "responses"),
    "embeddings": ("openai", "embeddings"),
    "messages": ("anthropic", "default", "anthropic"),
    "gemini": ("google", "default"),
    "bedrock": ("aws", "default"),
}
_OBJECTS = {
    "chat.completion": "chat",
    "chat.completion.chunk": "chat",
    "text_completion": "chat",
    "response": "responses",
    "response.compaction": "responses",
    "list": "embeddings",
    "message": "messages",
}
_TELLING_KEYS = {
    "prompt_tokens": "chat",
    "inputTokens": "bedrock",
    "cache_read_input_tokens": "messages",
    "cache_creation_input_tokens": "messages",
    "input_tokens": "responses",
}
_LANGCHAIN_DETAILS = {
    "cache_read": "cache_read_tokens",
    "cache_creation": "cache_write_tokens",
    "ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    "audio": "input_audio_tokens",
    "audio_tokens": "input_audio_tokens",  # OpenAI's transcriptions have this shape too
}


def dig(data: object, *path: str) -> Any:
    """The value at a path, or None."""
    for step in path:
        if data is None or not isinstance(data, (dict, Mapping)):  # the abstract class is slow to ask
            return None
        data = data.get(step)
    return data


def objects(items: object) -> list[Json]:
    """The objects in an array, or none if it is no array."""
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def counts_of(reply: Json, seller: Provider | None) -> dict[str, int]:
    """The counts that are above zero. There are none if the usage is missing or of no known shape."""
    usage = reply.get("usage")
    usage = usage if isinstance(usage, Mapping) else {}
    named = _OBJECTS.get(str(reply.get("object") or reply.get("type")))
    if "input_token_details" in usage:
        counts = _langchain(usage)
    elif named == "embeddings" and list(usage) == ["total_tokens"]:  # Voyage's
        counts = _extract({"usage": {"prompt_tokens": usage["total_tokens"]}}, named, None)
    else:
        told = (shape for key, shape in _TELLING_KEYS.items() if key in usage)
        counts = _extract(reply, named or next(told, "gemini" if "usageMetadata" in reply else None), seller)
    counts = {name: count for name, count in counts.items() if count}
    if not counts or (not named and _misses_the_cache(usage, counts)):
        return {}
    # Gemini's compatible endpoint counts thinking only in the total.
    if isinstance(total := usage.get("total_tokens"), int) and named == "chat":
        counts["output_tokens"] = max(counts.get("output_tokens", 0), total - counts.get("input_tokens", 0))
    return {name: round(count) for name, count in {**_beside_the_tokens(reply), **counts}.items() if count}


def image_counts(usage: object) -> dict[str, int]:
    """What OpenAI's image models used. Output that is not said to be text is the picture."""
    counts = {
        "input_tokens": dig(usage, "input_tokens"),
        "input_image_tokens": dig(usage, "input_tokens_details", "image_tokens"),
        "cache_read_tokens": dig(usage, "cached_tokens"),
        "cache_image_read_tokens": dig(usage, "cached_tokens_details", "cached_image_tokens"),
        "output_tokens": dig(usage, "output_tokens"),
        "output_image_tokens": dig(usage, "output_tokens_details", "image_tokens")
        or dig(usage, "output_tokens"),
    }
    return {name: count for name, count in counts.items() if type(count) is int and count > 0}


def _extract(reply: Json, shape: str | None, seller: Provider | None) -> dict[str, Any]:
    """As the shape's maker would read it, with what the seller's own dialect adds."""
    if shape is None:
        return _read(reply, seller, ["default"])
    maker, *flavors = _SHAPES[shape]
    counts = _read(reply, provider_of(maker), flavors)
    if seller and seller.id != maker and shape != "messages":
        counts |= _read(reply, seller, flavors)
    return counts


def _read(reply: Json, provider: Provider | None, flavors: list[str]) -> dict[str, Any]:
    if provider is None:
        return {}
    for flavor in flavors:
        with suppress(ValueError):  # the provider has no such flavor, or the usage has another shape
            return vars(provider.extract_usage(reply, api_flavor=flavor)[1])
    return {}


def _langchain(usage: Json) -> dict[str, Any]:
    counts = {name: usage.get(name) for name in ("input_tokens", "output_tokens")}
    counts["output_audio_tokens"] = dig(usage, "output_token_details", "audio")
    details = usage["input_token_details"] or {}
    for key, count in details.items():
        if name := _LANGCHAIN_DETAILS.get(key.removeprefix("priority_").removeprefix("flex_")):
            counts[name] = count
    by_lifetime = sum(count or 0 for key, count in details.items() if key.startswith("ephemeral_"))
    counts["cache_write_tokens"] = counts.get("cache_write_tokens") or by_lifetime
    return counts


def _misses_the_cache(usage: Json, counts: Json) -> bool:
    """Whether some library's own shape tells of cached tokens that were not understood."""
    told = {**usage, **(usage.get("input_token_details") or {})}
    cached = any(
        "cache" in key and "miss" not in key and isinstance(count, int) and count
        for key, count in told.items()
    )
    return cached and not any(name.startswith("cache") for name in counts)


def _beside_the_tokens(reply: Json) -> dict[str, Any]:
    """Billed parts that genai-prices does not read."""
    items = [item for item in objects(reply.get("output")) if item.get("status") != "failed"]
    searches = [item for item in items if dig(item, "action", "type") in (None, "search")]
    grounded = [
        dig(each, "groundingMetadata", "webSearchQueries") for each in objects(reply.get("candidates"))
    ]
    # Gemini 2 bills a prompt that searched once; later models bill each query.
    once = "gemini-2" in str(reply.get("modelVersion"))
    writes = dig(reply, "usage", "input_tokens_details", "cache_write_tokens_details")
    return {
        "cache_read_tokens": dig(reply, "usage", "prompt_cache_hit_tokens"),  # DeepSeek's
        "web_searches": dig(reply, "tool_usage", "web_search", "num_requests")
        or sum(item.get("type") == "web_search_call" for item in searches)
        + sum(1 if once else len(queries) for queries in grounded if queries),
        "storage_searches": sum(item.get("type") == "file_search_call" for item in items),
        "social_searches": sum(item.get("type") == "x_search_call" for item in items),
        "cache_write_1h_tokens": dig(writes, "ttl_12h_tokens"),
    }
