"""JSON from a stranger: read within stated limits, and looked into without trusting its shape."""

import json
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import msgspec

from pgperimeter.errors import BadArgument

Json = dict[str, Any]

MOST_DEPTH = 128
MOST_VALUES = 500_000
_MOST_DIGITS = 400

_SLICE = 2**18  # no step over so many bytes keeps other threads waiting
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_NOT_BEFORE_VALUES = bytes(set(range(256)) - set(b"[{,"))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class Skip(NamedTuple):
    """Where a body has whole turns that need not be parsed, each with its comma, and their most values."""

    start: int
    end: int
    values: int


def parse(content: bytes, values_elsewhere: int = 0) -> Json:
    """A request's body, or a part of it. Raises `BadArgument`."""
    _check_size(content, values_elsewhere)
    try:
        body = _STRICT.decode(content.decode().removeprefix("\ufeff"))
    except ValueError as error:
        raise BadArgument(f"the body is not JSON that can be metered: {error}") from None
    if not isinstance(body, dict):
        raise BadArgument("the body must be a JSON object")
    return body


def most_values(text: bytes) -> int:
    """A quick bound on the values in some JSON, as `MOST_VALUES` counts them."""
    return len(text.translate(None, _NOT_BEFORE_VALUES))


def encoded(value: object) -> bytes:
    """Compact JSON."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair, which JavaScript leaves when it cuts a string
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def object_in(text: bytes | bytearray) -> Json:
    """A provider's JSON object, or an empty one if it sent something else."""
    try:
        found = _decoded(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def objects(items: object) -> list[Json]:
    """The objects in an array, or an object alone."""
    if isinstance(items, list):
        return [item for item in items if isinstance(item, dict)]
    return [items] if isinstance(items, dict) else []


def listed(items: object) -> list[Any]:
    """An array, or an empty one."""
    return items if isinstance(items, list) else []


def dig(value: object, *path: str) -> Any:
    """The value at a path, or None."""
    for step in path:
        if not isinstance(value, dict):
            return None
        value = value.get(step)
    return value


def kind(value: Json) -> str:
    """An object's `type`, as text whatever was sent."""
    found = value.get("type")
    return found if isinstance(found, str) else "" if found is None else "?"


def nested(items: object) -> Iterator[Json]:
    """Messages or parts, and those within them. A tool's arguments and schema are not looked into."""
    waiting = objects(items)
    while waiting:
        item = waiting.pop()
        yield item
        for name in ("content", "output", "source"):
            if within := item.get(name):
                waiting += objects(within)


def whole(holder: object, name: str, least: int = 1) -> int | None:
    """A count in the request. Some servers take 0 or -1 for no limit, so those are refused."""
    value = dig(holder, name)
    if value is None:
        return None
    if type(value) not in (int, float) or not least <= value < 2**31 or value % 1:
        raise BadArgument(f"{name} must be a whole number from {least} to {2**31 - 1}")
    return int(value)


def amount(holder: Mapping[str, object], name: str) -> Decimal:
    """A sum of money, as a number or as text."""
    with suppress(ArithmeticError):
        if 0 <= (value := Decimal(str(holder[name]))) < 10**9:
            return value
    raise BadArgument(f"{name} must be given an amount, such as 0.50")


def _decoded(text: bytes | bytearray) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError):  # half of a surrogate pair, or a NaN, must not hide the usage
        return json.loads(text)


def _check_size(content: bytes, values: int) -> None:
    """Count the commas and brackets outside strings, before anything is built of them."""
    if len(content) <= _SLICE and most_values(content) <= min(MOST_DEPTH, MOST_VALUES - values):
        return
    depth = in_string = 0
    escape = b""
    for start in range(0, len(content), _SLICE):
        text = (escape + content[start : start + _SLICE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if text.endswith(b"\\") else b""
        pieces = text.translate(None, _NOT_STRUCTURE).split(b'"')
        structure = b"".join(pieces[in_string::2])
        in_string ^= (len(pieces) - 1) % 2
        depths = list(accumulate(array("b", structure.translate(_STEPS, b",")), initial=depth))
        depth = depths[-1]
        values += sum(map(structure.count, b",[{"))
        if max(depths) > MOST_DEPTH:
            raise BadArgument(f"the body is nested more than {MOST_DEPTH} deep")
        if values > MOST_VALUES:
            raise BadArgument(f"the body has more than {MOST_VALUES:,} values")


def _unambiguous(members: list[tuple[str, object]]) -> Json:
    """The provider might read the other of two limits."""
    if len(found := dict(members)) < len(members):
        raise ValueError("an object repeats a name")
    return found


def _integer(digits: str) -> int:
    """A long one takes quadratic time."""
    if len(digits) > _MOST_DIGITS:
        raise ValueError(f"a number has more than {_MOST_DIGITS} digits")
    return int(digits)


def _no_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


# The hook, being Python, also lets other threads run between objects.
_STRICT = json.JSONDecoder(object_pairs_hook=_unambiguous, parse_int=_integer, parse_constant=_no_number)
