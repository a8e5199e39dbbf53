"""The export format: one event a line."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from pgperimeter.audit._lines import read_lines
from pgperimeter.errors import BadArgument

# A row of perimeter.read_chain: seq, at, type, hash, body. A plain tuple, as there are millions.
Event = tuple[int, str, str, bytes, str]


def export_line(tenant: str, event: Event) -> str:
    """An event's line in an export, with its newline. `event` is a row of `perimeter.read_chain`."""
    seq, at, type_, hash_, body = event
    fields = {"tenant_id": tenant, "seq": seq, "at": at, "type": type_, "hash": hash_.hex(), "body": body}
    return json.dumps(fields) + "\n"


def read_export(file: TextIO, tenant: str | None) -> tuple[str, Iterator[Event]]:
    """An export's tenant, which must be `tenant` if that is given, and its events."""

    def convert(line: Any) -> Event:
        nonlocal tenant
        if line["tenant_id"] != tenant:
            if tenant is not None:
                raise ValueError(f"its tenant is {line['tenant_id']!r}, not {tenant!r}")
            tenant = str(line["tenant_id"])
        seq, body = line["seq"], line["body"]
        if type(seq) is not int or type(body) is not str:
            raise TypeError("seq must be an integer, and body a string")
        return seq, line["at"], line["type"], bytes.fromhex(line["hash"]), body

    events = read_lines(file, "an event of this export", convert)
    first = next(events, None)
    if first is None or tenant is None:
        raise BadArgument(f"{file.name} holds no events")
    return tenant, chain([first], events)
