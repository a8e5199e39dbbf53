"""Reads JSON Lines in bounded memory."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO, TypeVar

from pgperimeter.errors import BadArgument

_Record = TypeVar("_Record")

_LONGEST_LINE = 2**20
# Files that were saved with a byte order mark and then joined have one in the middle.
_PADDING = " \t\r\n\ufeff"


def read_lines(file: TextIO, what: str, convert: Callable[[Any], _Record]) -> Iterator[_Record]:
    """`convert` of each line's JSON. A line that it cannot take is reported as not being `what`."""
    decode = json.JSONDecoder().raw_decode
    try:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise BadArgument(f"{file.name}, line {number}, is too long to be {what}")
            if not (text := line.strip(_PADDING)):
                continue
            try:
                value, end = decode(text)
                if end < len(text):
                    raise ValueError("more than one value")
                record = convert(value)
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                raise BadArgument(f"{file.name}, line {number}, is not {what}: {_why(error, line)}") from None
            yield record
    except UnicodeDecodeError:
        raise BadArgument(f"{file.name} is not UTF-8 text: unpack it, or save it as UTF-8") from None


def _why(error: Exception, line: str) -> str:
    if isinstance(error, json.JSONDecodeError | RecursionError):
        cut_short = line.startswith("{") and not line.endswith("\n")
        return "the file is cut short" if cut_short else "each line must be one whole JSON object"
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return f"it is malformed ({error})"
