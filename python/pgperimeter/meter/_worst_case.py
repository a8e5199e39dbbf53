"""The most that a call can cost, for a limit on output and a limit on the uses of the provider's tools."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_UP, Context, Decimal, localcontext
from functools import cached_property
from itertools import chain, islice, repeat, starmap
from operator import mul
from typing import NamedTuple

from pgperimeter.meter._input import Input, window_of
from pgperimeter.meter._wires.base import Wire
from pgperimeter.meter._wires.dialects import REASONS_PAST_ITS_LIMIT, is_among
from pgperimeter.meter._wires.found import USE_TOKENS, Attempt, Found, Tool
from pgperimeter.prices import Model

EXACT = Context(prec=60)  # whatever the application's context is

_DEFAULT_USES = 30
_MOST_USES = 300
_SMALLEST_AMOUNT = Decimal("1e-9")  # that SQL keeps


class Limits(NamedTuple):
    """What the meter can write in a request."""

    output: int
    uses: int


class Hold(NamedTuple):
    """The most that a call can take of a budget, within some limits."""

    cost: Decimal
    inputs: int
    outputs: int
    limits: Limits

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.inputs + self.outputs


@dataclass(frozen=True)
class WorstCase:
    """A request's arithmetic. `allowed` is what the operator says that its unbounded parts may add."""

    wire: Wire
    found: Found
    input: Input
    attempts: list[Attempt]
    models: dict[str, Model]
    allowed: Decimal

    @property
    def most_uses(self) -> int:
        """The highest limit on uses that is worth writing, or 0 if there is nothing to limit."""
        given = [
            _DEFAULT_USES if tool.uses is None else tool.uses
            for tool in self.found.tools
            if not tool.is_fixed
        ]
        return min(max(given, default=0), _MOST_USES)

    @property
    def samples_once(self) -> bool:
        """Whether the input that a reply reports at its start is all that it can be billed."""
        found = self.found
        return len(self.attempts) == 1 and not (
            found.tools or found.unbounded or found.compacts_at or found.fee
        )

    def hold(self, limits: Limits) -> Hold:
        """Every model that may answer does, and each uses all that it may."""
        cost, inputs, outputs, context = Decimal(0), 0, 0, 0
        uses = [self.uses_of(tool, limits.uses) for tool in self.found.tools]
        results = self._results(uses) if uses else []
        with localcontext(EXACT):
            for attempt in self.attempts:
                model = self.models[attempt.model]
                output = self._output(model, min(attempt.limit or limits.output, limits.output))
                # A model that takes over reads what the one before it wrote.
                read, written, last = self._loop(model, self.input.most(model) + outputs, output, results)
                cost += self.ceiling(attempt, read, written)
                inputs, outputs, context = inputs + read, outputs + written, max(context, last)
            if uses:
                fees, helped = zip(*(self.use(tool, context) for tool in self.found.tools), strict=True)
                combine = sum if self.wire.limits_each_tool else max
                cost += len(self.attempts) * combine(map(mul, uses, fees))
                inputs += len(self.attempts) * combine(map(mul, uses, helped))
            if self.allowed:
                inputs += self._tokens_for(self.allowed)
            cost = (cost + self.found.fee + self.allowed).quantize(_SMALLEST_AMOUNT, ROUND_UP)
            return Hold(cost.normalize() + 0, inputs, outputs, limits)

    def largest(self, least: Limits, floor: Limits, whole: Limits, fits: Callable[[Hold], bool]) -> Hold:
        """The most that fits: the uses of tools first, with the least output, and then more output."""

        def highest(low: int, high: int, limits: Callable[[int], Limits]) -> int:
            higher = range(low + 1, high + 1)
            return low + bisect_right(higher, False, key=lambda value: not fits(self.hold(limits(value))))

        uses = highest(floor.uses, whole.uses, lambda uses: Limits(least.output, uses))
        return self.hold(
            Limits(highest(floor.output, whole.output, lambda output: Limits(output, uses)), uses)
        )

    def ceiling(self, attempt: Attempt, inputs: int, outputs: int) -> Decimal:
        """The most that so many tokens can cost."""
        terms = self.wire.terms() | (attempt.terms or {})
        listed = self.models[attempt.model].ceiling(inputs, outputs, terms, self.input.may_use)
        return EXACT.multiply(listed, self.found.markup)

    def use(self, tool: Tool, context: int) -> tuple[Decimal, int]:
        """What one use of a tool costs beside the model's own tokens, and the tokens of its helper."""
        fee = self._fees[id(tool)]
        if not tool.helper:
            return fee, 0
        helper = self.models[tool.helper.model]
        inputs = min(context * 3 // 2, window_of(helper))
        outputs = tool.helper.limit or most_output(helper)
        return EXACT.add(fee, self.ceiling(tool.helper, inputs, outputs)), inputs + outputs

    @staticmethod
    def uses_of(tool: Tool, limit: int) -> int:
        """How often a tool can be used, under the meter's limit."""
        return limit if tool.uses is None else tool.uses if tool.is_fixed else min(tool.uses, limit)

    def _output(self, model: Model, limit: int) -> int:
        reasoning = most_output(model) if is_among(REASONS_PAST_ITS_LIMIT, model) else 0
        return self.wire.choices() * (limit + reasoning + self.found.output)

    def _results(self, uses: list[int]) -> list[int]:
        """What the tools add before each sampling after the first, in the dearest order."""
        wire = self.wire
        tools = sorted(zip((tool.adds for tool in self.found.tools), uses, strict=True), reverse=True)
        if not wire.limits_each_tool:
            return list(islice(chain.from_iterable(starmap(repeat, tools)), max(uses, default=0)))
        # Uses beyond the provider's last sampling must have been made side by side, at worst in the first.
        steps = min(sum(uses), wire.most_samplings - 1 if wire.most_samplings else _MOST_USES)
        later = list(islice(chain.from_iterable(starmap(repeat, tools[::-1])), max(steps - 1, 0)))
        return [sum(starmap(mul, tools)) - sum(later), *later[::-1]] if steps else []

    def _loop(self, model: Model, first: int, output: int, results: list[int]) -> tuple[int, int, int]:
        """The tokens read and written over all samplings, and the most that is in the context at the end."""
        is_each, window = self.wire.limits_each_sampling, max(window_of(model), first)
        contexts, unloaded = [first], self.found.deferred
        for result in results:
            loaded = min(unloaded, USE_TOKENS)
            wrote = output if is_each or len(contexts) == 1 else 0
            contexts.append(min(contexts[-1] + result + wrote + loaded, window))
            unloaded -= loaded
        trigger = self.found.compacts_at
        summarized = [min(size + output, window) for size in contexts if trigger and size + output >= trigger]
        samplings = (len(contexts) if is_each else 1) + len(summarized)
        return sum(contexts) + sum(summarized), samplings * output, contexts[-1] + output

    @cached_property
    def _fees(self) -> dict[int, Decimal]:
        fee = self.wire.priced.fee
        return {id(tool): fee(tool.spec) if tool.fee is None else tool.fee for tool in self.found.tools}

    def _tokens_for(self, cost: Decimal) -> int:
        """For a budget in tokens, what an amount buys of the model's input."""
        rate = self.wire.priced.ceiling(1000, 0, {}, ()) / 1000
        return min(int(cost / rate), 2**40) if rate else window_of(self.wire.priced)


def most_output(model: Model) -> int:
    """What a model can write when nothing limits it."""
    return model.max_output_tokens or window_of(model)
