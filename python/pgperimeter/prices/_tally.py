"""Counts each reply once, though a stream tells its usage in pieces and repeats it."""

import threading
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from decimal import Decimal
from operator import attrgetter
from typing import Any

from pgperimeter.errors import UnpricedModel
from pgperimeter.prices._bill import Bill, as_json, bill_of
from pgperimeter.prices._counts import Json, dig, objects
from pgperimeter.prices._model import EXACT

# Anthropic's events, and those that its SDK's helper adds.
_EVENTS = ("message_", "content_block_", "ping", "text", "input_json", "thinking", "signature", "citation")

_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

_NOTHING_NEW: Json = {}
_NO_BILL = Bill(Decimal(0), {})

# Most events do not name their reply. They belong to the one that this thread or task saw last.
_reading: ContextVar[Json | None] = ContextVar("reading", default=None)


def merge_event(reply: Json, event: Json) -> Json:
    """A streamed reply as far as it is known, once one more event has arrived. Usage is a running total."""
    if (whole := event.get("response") or event.get("message")) is not None and isinstance(whole, Mapping):
        return whole
    if event.get("type") == "message_delta" and isinstance(event.get("usage"), Mapping):
        ending = {name: dig(event, "delta", name) for name in ("stop_reason", "stop_details")}
        return {
            **reply,
            **ending,
            "type": "message",
            "usage": _later(reply.get("usage") or {}, event["usage"]),
        }
    if dig(event, "content_block", "type") == "fallback":
        return {**reply, "content": [*objects(reply.get("content")), event["content_block"]]}
    if "choices" in event and (usage := event.get("usage") or dig(event, "x_groq", "usage")):
        return {**event, "object": "chat.completion", "usage": usage}
    return reply


def _later(before: Json, told: Json) -> Json:
    """Some gateways end with an input of 0. It falls in truth only if the reply was made in several steps."""
    after = {**before, **{name: count for name, count in told.items() if count is not None}}
    was, now = (sum(n for name in _INPUTS if type(n := usage.get(name)) is int) for usage in (before, after))
    if now < was and not (now and told.get("iterations")):
        after |= {name: before.get(name) for name in (*_INPUTS, "cache_creation")}
    return after


class Tally:
    """The replies that one run was charged. It is thread-safe."""

    def __init__(self) -> None:
        self.is_metered = False
        self._lock = threading.Lock()
        self._counted: dict[str, Bill] = {}  # by id, for streams alone: their bill so far
        self._booked: set[str] = set()
        self._short: set[str] = set()

    @property
    def is_short(self) -> bool:
        """Whether some reply cost more than was counted: its stream stopped early, or a part has no price."""
        return bool(self._short - self._booked)

    def booked_elsewhere(self, reply_id: str | None) -> None:
        """Note that the meter sees the run's calls, and take a reply as paid for."""
        self.is_metered = True
        if reply_id:
            self._booked.add(reply_id)

    def add(self, response: Any, *, provider: str | None = None, model: str | None = None) -> Bill:
        """What a response, or a stream's chunk or event, adds to the bill. Raises `UnpricedModel`."""
        data = as_json(response)
        reply = _reply_so_far(data) if _is_piece(data) else data
        name = str(reply.get("id") or reply.get("responseId") or "")
        if name in self._booked or reply is _NOTHING_NEW:
            return _NO_BILL
        streamed = reply is not data or "responseId" in data  # Gemini's chunks look like whole replies
        try:
            bill = bill_of(reply, provider=provider, model=model)
        except UnpricedModel:
            if not streamed or _has_usage(reply):
                raise
            with self._lock:
                if name and name not in self._counted:
                    self._short.add(name)
            return _NO_BILL
        with self._lock:
            before = self._counted.get(name, _NO_BILL)
            if streamed or name in self._counted:
                self._counted[name] = max(before, bill, key=attrgetter("cost"))
            if bill.unpriced or data.get("type") == "message_start":
                self._short.add(name)
            elif streamed or name:
                self._short.discard(name)
        if bill.cost < before.cost:
            return _NO_BILL
        return Bill(EXACT.subtract(bill.cost, before.cost), dict(Counter(bill.usage) - Counter(before.usage)))


def _is_piece(data: Json) -> bool:
    kind = str(data.get("type"))
    return data.get("object") in ("chat.completion.chunk", "") or kind.startswith(("response.", *_EVENTS))


def _reply_so_far(piece: Json) -> Json:
    if "choices" in piece:
        return merge_event({"id": piece.get("id")}, piece)
    before = _reading.get() or _NOTHING_NEW
    reply = merge_event(before, piece)
    _reading.set(reply)
    return _NOTHING_NEW if reply is before else reply


def _has_usage(reply: Json) -> bool:
    return bool(reply.get("usage") or dig(reply, "usageMetadata", "totalTokenCount"))


def cost_nothing(error: BaseException | None) -> bool:
    """Whether an exception says that a model's provider answered with an error status, or was never reached.

    It knows the openai and anthropic SDKs, their like, and what frameworks raise from them.
    """
    for _ in range(16):  # causes can form a loop
        if error is None:
            break
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "APIStatusError" in kinds:
            return bool(getattr(error, "status_code", 0) >= 400)  # an error within a stream has status 200
        if "APIConnectionError" in kinds:
            return type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "PoolTimeout")
        error = error.__cause__
    return False
