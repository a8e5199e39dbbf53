"""One model call, from its request to what it books. It does no I/O: a driver takes it through these steps.

1. Make it, which reads the request, and `size_up` the stored objects that it names.
2. Ask SQL for a hold between `floor` and `whole`. If that is refused, the provider's `counter` may help.
3. `fit` the request to what was granted, and send it.
4. `begin` the reply, `feed` it and `end` it, and book its `ending`.
"""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial

import httpx2

from pgperimeter.errors import BadArgument
from pgperimeter.meter._bookmarks import Bookmarks
from pgperimeter.meter._ending import Ending, ending_of
from pgperimeter.meter._input import Input, window_of
from pgperimeter.meter._limits import Choice
from pgperimeter.meter._memory import Kept, Memory, State
from pgperimeter.meter._named import named_by
from pgperimeter.meter._options import Options
from pgperimeter.meter._reading import Learned, Reading
from pgperimeter.meter._receipt import Background, receipt_for
from pgperimeter.meter._refusal import Unmeterable
from pgperimeter.meter._reply import Reply
from pgperimeter.meter._request import with_body
from pgperimeter.meter._wires import wire_at
from pgperimeter.meter._wires.base import model_name, size_of
from pgperimeter.meter._wires.dialects import dialect_of
from pgperimeter.meter._wires.found import Attempt, Stored, Tool, is_id
from pgperimeter.meter._wires.values import Json, encoded, object_in
from pgperimeter.meter._worst_case import Hold, WorstCase
from pgperimeter.prices import NO_PRICES, Prices, find_model, seller_at

__all__ = ["Background", "Call", "Hold", "Memory", "Stored", "named_by"]

_MOST_MODELS = 16


class Call:
    """Making one is the slow step, so a large one is made on a thread. Its body must have been read."""

    whole: Hold
    """The call as it was written."""
    least: Hold
    """The least that it asks for while money is left."""
    floor: Hold
    """The least that it is worth sending with."""

    def __init__(
        self,
        request: httpx2.Request,
        options: Options,
        *,
        tenant: str | None,
        memory: Memory,
        prices: Prices = NO_PRICES,
    ) -> None:
        self._request, self._options, self._tenant, self._memory = request, options, tenant, memory
        self._reply: Reply | None = None
        self._usage: dict[str, int] = {}
        self._was_counted = False
        self.limited: str | None = None
        self.verdict: httpx2.Response | None = None

        url, path = request.url, request.url.path
        if path.endswith("/") or b"%" in url.raw_path:
            url = url.copy_with(path=path.rstrip("/"))
            path = url.path
        origin = f"{url.scheme}://{url.host}{path}"
        if not (speaks := wire_at(path)):
            raise Unmeterable(f"The meter cannot price {path}", reason="unmetered_endpoint")
        dialect = dialect_of(seller_at(origin, options.provider))
        bookmarks: Bookmarks[Learned] = Bookmarks(
            request.content, speaks.turns_field, tenant, memory.bookmarks
        )
        wire = self._wire = speaks(url, request.headers, request.content, dialect, bookmarks.skip)
        self.model = model_name(wire.model())
        attempts = [Attempt(self.model), *wire.fallbacks()]
        self.models = _names(attempts)
        self.is_exempt = all(map(options.exempts_model, self.models))
        if self.is_exempt:
            return

        wire.priced = find_model(self.model, provider=options.provider, url=origin, stored=prices)
        reading = Reading(wire, bookmarks, partial(memory.get, tenant))
        found = self._found = reading.found
        self._marks, self._cycle = reading.marks, reading.cycle
        self._input = Input(wire, reading, len(request.content))
        self.models = _names(attempts + [tool.helper for tool in found.tools if tool.helper])
        models = {name: wire.priced.other(name) for name in self.models[1:]} | {self.model: wire.priced}
        self._worst = WorstCase(
            wire, found, self._input, attempts, models, options.allowance(found.unbounded)
        )
        if options.count_tokens and (counted := options.count_tokens(wire.unskip())) is not None:
            self._input.stated, self._was_counted = counted, True

    @property
    def named(self) -> set[str]:
        """The ids of the stored objects that the request names."""
        return (
            named_by(self._request.url.path, self._request.content) if self.is_exempt else self._found.named
        )

    @property
    def repeats(self) -> int:
        """For the loop gate."""
        return self._cycle.repeats

    def size_up(self, sizes: Mapping[str, Stored]) -> None:
        """Learn what is known of the objects in `named`, and work out the three holds."""

        def stored(stored_id: str) -> Stored | None:
            given = sizes.get(stored_id)
            return (
                given
                if given and (given.tokens or given.state)
                else self._memory.get(self._tenant, stored_id)
            )

        self._input.recall(stored)
        if self._found.previous and (state := State.of(stored(self._found.previous))):
            self._cycle = state.cycle.after(self._marks)
            if kept := state.tools:
                tool = Tool(
                    {"type": "stored"}, kept.uses, self._wire.limits_each_tool, kept.adds, fee=kept.fee
                )
                self._found.tool(tool, kept=True)
        self._weigh()

    def describe(self, hold: Hold) -> str:
        """A hold, in the words of a refusal."""
        return f"{hold.inputs:,} tokens of input and {hold.outputs:,} of output"

    def counter(self) -> httpx2.Request | None:
        """The request for the provider's free count of the input, if it has one and has not been asked."""
        if self._was_counted:
            return None
        self._was_counted = True
        self._wire.unskip()
        if not (asked := self._wire.counter()):
            return None
        request = with_body(self._request, encoded(asked[1]), asked[0])
        request.headers.pop("idempotency-key", None)  # which is the call's own
        request.headers["accept"] = "application/json"
        return request

    def counted(self, status: int, content: bytes) -> bool:
        """Take the counter's answer. Returns whether the holds went down."""
        tokens, before = self._wire.count_in(object_in(content)), self.floor
        if status != 200 or type(tokens) is not int or not 0 < tokens < 2**31:
            return False
        self._input.count(tokens)
        self._weigh()
        return self.floor.tokens < before.tokens

    def fit(self, cost: Decimal, tokens: int | None = None) -> httpx2.Request:
        """The request to send, with limits that keep it within what was granted."""
        self._held = self._choice.within(cost, tokens)
        self.limited = self._choice.write(self._held.limits)
        self._wire.prepare()
        return with_body(self._request, self._wire.encode()) if self._wire.is_changed else self._request

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        """Take the head of the reply."""
        guards_limit = self._choice.stop(self._held.limits) is not None
        self._reply = Reply(self._wire, status, httpx2.Headers(headers), guards_limit=guards_limit)

    @property
    def is_stream(self) -> bool:
        """Whether the reply comes as events."""
        return bool(self._reply and self._reply.is_stream)

    @property
    def withholds(self) -> bool:
        """Whether the reply must be read whole before any is passed on, since `verdict` may replace it."""
        is_whole = self._reply and self._reply.is_success and not self._reply.is_stream
        return bool(is_whole and self._choice.stop(self._held.limits))

    @property
    def is_over(self) -> bool:
        """Whether the reply has ended."""
        return bool(self._reply and self._reply.is_over)

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes of the reply. Returns those to pass on."""
        assert self._reply
        was_over = self._reply.is_over
        return self._reply.feed(data) + (b"" if was_over else self._conclude(self._reply))

    def end(self) -> bytes:
        """Take the end of the reply's body. Returns the last bytes to pass on."""
        assert self._reply
        was_over = self._reply.is_over
        return self._reply.end() + (b"" if was_over else self._conclude(self._reply, is_end=True))

    def interruption(self, reason: str, message: str) -> bytes:
        """An error with which to end a stream."""
        return self._reply.error_frame(503, reason, message) if self._reply and self.is_stream else b""

    def ending(self, error: BaseException | None = None) -> Ending:
        """What to book now. `error` is what cut the call, if something did."""
        ending = ending_of(self._worst, self._held, self._reply, error)
        if self._reply and self._reply.hit_limit and (stop := self._choice.stop(self._held.limits)):
            return ending._replace(status="failed", error=f"{stop.reason}: {stop.message}")
        return ending

    @property
    def reply_id(self) -> str | None:
        """The provider's name for the reply."""
        found = self._reply and (self._reply.known.get("id") or self._reply.known.get("responseId"))
        return found if is_id(found) else None

    @property
    def made(self) -> list[Stored]:
        """The objects that the provider keeps of this call, as far as they are known."""
        if not self._reply or not self._reply.is_success:
            return []
        made = list(self._wire.made(self._reply.known, self._usage))
        state = self._state() if made and self.is_over else ""
        return [each._replace(state=state) for each in made if is_id(each.id)]

    @property
    def background(self) -> Background | None:
        """Where to ask after the reply, while the provider goes on with it whoever listens."""
        if not (self._reply and self.reply_id and self._wire.goes_on(self._reply.known)):
            return None
        url, path = self._wire.url, f"{self._wire.url.path}/{self.reply_id}"
        return Background(self.reply_id, url.copy_with(path=path), url.copy_with(path=f"{path}/cancel"))

    def receipt(self) -> Json:
        """What `settle` needs to book a background call."""
        return receipt_for(self._wire, self._found, self._held, self._options.provider, self._state())

    def _weigh(self) -> None:
        self._choice = Choice(self._worst, self._options.output_limit(self.model))
        self.whole, self.least, self.floor = self._choice.whole, self._choice.least, self._choice.floor

    def _conclude(self, reply: Reply, *, is_end: bool = False) -> bytes:
        """Remember a whole reply's size, and make an error of one that stopped at the meter's limit."""
        if not (reply.is_over or is_end):
            return b""
        if reply.is_success and reply.has_last_usage and not reply.has_failed and (bill := reply.bill()):
            self._usage = {"output_tokens": 0, **bill.usage}
            if size := size_of(self._usage):
                self._memory.put(
                    self._tenant, Stored(self._input.digest, "turn", size + self._wire.unread(reply.known))
                )
            for stored in self.made:
                self._memory.put(self._tenant, stored)
        released = b""
        if reply.hit_limit and self._choice.is_short_of(self._held.limits, self._usage.get("output_tokens")):
            released = reply.release()
        if not reply.hit_limit or not (stop := self._choice.stop(self._held.limits)):
            return released
        if reply.is_stream:
            return reply.error_frame(*stop)
        headers, content = self._wire.error(*stop)
        self.verdict = httpx2.Response(
            stop.status, headers=headers | {"x-should-retry": "false"}, content=content
        )
        return b""

    def _state(self) -> str:
        cycle = self._cycle.after([("call", self._reply.calls)] if self._reply else [])
        worst, kept, tools = self._worst, None, self._found.kept_tools
        if tools or (worst.allowed and self._wire.limits_each_tool):
            uses = sum(worst.uses_of(tool, self._held.limits.uses) for tool in tools)
            fees = [worst.use(tool, window_of(self._wire.priced))[0] for tool in tools]
            uses = max(uses, 1)
            fee = max(fees, default=0) + worst.allowed / uses
            kept = Kept(uses, max((tool.adds for tool in tools), default=0), round(fee, 9))
        return str(State(self._input.reader, tuple(sorted(self._input.may_use)), cycle, kept))


def _names(attempts: list[Attempt]) -> list[str]:
    if len(attempts) > _MOST_MODELS:
        raise BadArgument(f"a request may name at most {_MOST_MODELS} models")
    return list(dict.fromkeys(attempt.model for attempt in attempts))
