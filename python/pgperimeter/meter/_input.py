"""The most tokens that a request's input can take. It is a bound, not a guess.

A token takes at least a byte. What a provider has reported or counted of the same input is tighter.
"""

from hashlib import sha256

from pgperimeter.meter._memory import State
from pgperimeter.meter._reading import MEDIA, Prefix, Reading, Recall
from pgperimeter.meter._wires.base import Wire
from pgperimeter.meter._wires.dialects import picture_tokens
from pgperimeter.meter._wires.values import dig, encoded
from pgperimeter.prices import Model

_WIDEST_WINDOW = 2_000_000  # for a model whose own is not known
_ADDED_BYTES = 80  # a limit, and the request for a stream's usage


class Input:
    """One request's input, of `size` bytes."""

    def __init__(self, wire: Wire, reading: Reading, size: int) -> None:
        self._wire, self._found = wire, reading.found
        self._turns, self._recalled, self._searched = reading.turns, reading.recalled, reading.searched
        self._sizes: list[int | None] = []
        self._counted: int | None = None
        self.stated: int | None = None
        """The count of the caller's own function, which replaces the bound."""
        self.may_use = reading.found.may_use | reading.signs | ({"write"} if wire.caches_unasked else set())
        self.reader = sha256(encoded([wire.model(), dig(wire.body, "reasoning", "context")])).hexdigest()[:8]
        is_added_to = wire.limit_field and (wire.limit() is None or wire.body.get("stream"))
        self._all = reading.prefix("", size + (_ADDED_BYTES if is_added_to else 0))
        self._loose = len(encoded(loose)) if (loose := wire.loose()) else 0

    @property
    def digest(self) -> str:
        """Under which to remember this turn's size."""
        return self._turns.digest

    @property
    def is_open(self) -> bool:
        """Whether the bound is the context window, for want of a better one."""
        return self._counted is None and self._tokens(self._wire.priced) is None

    def recall(self, stored: Recall) -> None:
        """Learn the size of each stored object that is input."""
        for stored_id in self._found.included:
            known = stored(stored_id)
            state = State.of(known)
            is_alike = known and (state is None or state.reader == self.reader)
            self._sizes.append(known.tokens if known and is_alike else None)
            self.may_use.update(state.may_use if state else ("write", "1h", *MEDIA))
        if self._found.files or self._found.linked_files:
            self.may_use.update(MEDIA)

    def count(self, tokens: int) -> None:
        """Take a provider's count, which may be an estimate."""
        rest = self._all.text + self._all.media if self._wire.counts_only_media else self._searched
        self._counted = tokens + tokens // 20 + 100 + rest

    def most(self, model: Model) -> int:
        """The bound, as some model would read the input."""
        if self.stated is not None:
            return self.stated
        tokens, window = self._tokens(model), max(window_of(model), self._all.text)
        if self._counted is not None:
            counted = self._for(model, self._counted)
            return counted if tokens is None else min(counted, tokens, window)
        return window if tokens is None else min(tokens, window)

    def _tokens(self, model: Model) -> int | None:
        """The less of the whole as bytes, and the turn before with what is new. None if neither is known."""
        bounds = []
        if self._is_known(Prefix()):
            bounds.append(self._since(Prefix(), self._all, model))
        if self._recalled and self._is_known(prefix := self._recalled[0]):
            bounds.append(
                self._for(model, self._recalled[1]) + self._loose + self._since(prefix, self._turns, model)
            )
        return min(bounds, default=None)

    def _is_known(self, start: Prefix) -> bool:
        has_file = self._found.linked_files or self._all.files > start.files
        return not has_file and None not in self._sizes[start.included :]

    def _since(self, start: Prefix, end: Prefix, model: Model) -> int:
        pictures = end.pictures - start.pictures + self._found.linked_pictures
        stored = sum(self._for(model, size or 0) for size in self._sizes[start.included :])
        media = end.media - start.media + (self._searched if start.digest else 0)
        return end.text - start.text + media + (pictures and pictures * picture_tokens(model)) + stored

    def _for(self, model: Model, tokens: int) -> int:
        """Another model may take half as many tokens again for the same text."""
        return tokens if model.name == self._wire.priced.name else tokens * 3 // 2


def window_of(model: Model) -> int:
    """The most that a model reads at once."""
    return model.context_window or _WIDEST_WINDOW
