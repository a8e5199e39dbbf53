"""Calls of `admit` and `finish`, which each have a form for one request and a form for many."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias
from uuid import UUID

from pgperimeter._db import values
from pgperimeter._db.values import Money

Request: TypeAlias = dict[str, Any]  # by SQL's names for the arguments
Status: TypeAlias = Literal["succeeded", "failed", "cancelled", "cost_aborted", "abandoned"]
Usage: TypeAlias = Mapping[str, int]

# Each payload travels as a string and is parsed alone, so that none can spill into a neighbour.
_WITH_PAYLOADS = """(
  SELECT jsonb_agg(CASE WHEN request ? 'payload'
    THEN jsonb_set(request, '{payload}', (request ->> 'payload')::jsonb) ELSE request END ORDER BY n)
  FROM jsonb_array_elements(%s) WITH ORDINALITY AS requests (request, n))"""


def call(query: str, function: str, tenant: str, requests: Sequence[Request]) -> tuple[str, list[object]]:
    """The statement and parameters that give a row for each request. `{call}` in `query` is the call."""
    if len(requests) == 1:
        arguments = [part if type(part) is str else _as_parameter(part) for part in requests[0].values()]
        return _call_of_one(query, function, *requests[0]), [tenant, *arguments]
    batch = _WITH_PAYLOADS if any("payload" in request for request in requests) else "%s"
    sql = query.replace("{call}", f"perimeter.{function}_many(%s, {batch})")
    return sql, [tenant, json.dumps(requests, ensure_ascii=False, default=str)]


@lru_cache(256)
def _call_of_one(query: str, function: str, *names: str) -> str:
    arguments = "".join(f", {name} => %s" for name in names)
    return query.replace("{call}", f"perimeter.{function}(%s{arguments})")


def _as_parameter(part: object) -> object:
    """A number goes as text, so that one prepared statement serves for any size."""
    if isinstance(part, dict):
        return json.dumps(part, default=str)
    return str(part) if type(part) is int else part


def weight(request: Request) -> int:
    """About how many characters a request adds to its batch."""
    return sum(map(len, map(str, request.values())))


def to_ending(
    run_id: UUID | str,
    status: str,
    cost: Money | None = None,
    error: str | None = None,
    usage: Usage | None = None,
    provisional: bool = False,
    at_least: Money | None = None,
) -> Request:
    """The arguments of `perimeter.finish`, other than the tenant."""
    ending: Request = {"run_id": values.uuid_text("run_id", run_id), "status": values.text("status", status)}
    if cost is not None:
        ending["cost"] = values.money_text("cost", cost)
    if error is not None:
        ending["error"] = values.storable(str(error))
    if usage is not None:
        ending["usage"] = values.object_of(values.whole)("usage", usage)
    if provisional:
        ending["provisional"] = True
    if at_least is not None:
        ending["at_least"] = values.money_text("at_least", at_least)
    return ending
