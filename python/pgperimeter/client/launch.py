"""A launch as callers describe it, and as `perimeter.admit` takes it."""

from collections.abc import Callable, Mapping
from typing import Any, Required, TypeAlias, TypedDict
from uuid import UUID

from pgperimeter.client import values
from pgperimeter.client.values import Money
from pgperimeter.errors import BadArgument


class RunOptions(TypedDict, total=False):
    """What a launch may say about itself. None is the same as leaving one out."""

    max_cost: Money | None
    body_bytes: int | None
    max_body_bytes: int | None
    idempotency_key: str | None
    key_id: UUID | str | None


class LaunchOptions(RunOptions, total=False):
    """With a payload, as a value or as serialised JSON, the run is queued for a worker."""

    payload: Any
    payload_json: str | None


class Launch(LaunchOptions, total=False):
    """One launch for `admit_many`: the arguments of `admit`, by name."""

    user: Required[str]
    agent: str | None


# SQL's argument names, to text and integers.
Request: TypeAlias = dict[str, Any]

_ARGUMENTS: dict[str, tuple[str, Callable[[str, Any], object]]] = {
    "user": ("user_id", values.text),
    "agent": ("agent_id", values.text),
    "max_cost": ("max_cost", lambda name, amount: str(values.money(name, amount))),
    "body_bytes": ("body_bytes", values.whole),
    "max_body_bytes": ("max_body_bytes", values.whole),
    "idempotency_key": ("idempotency_key", values.text),
    "key_id": ("key_id", values.uuid_text),
    "payload": ("payload", values.serialise),
    "payload_json": ("payload", values.json_text),
}


def to_request(launch: Mapping[str, Any]) -> Request:
    """Turn a launch into the arguments of `perimeter.admit`, other than the tenant."""
    request: Request = {}
    for name, given in launch.items():
        if name not in _ARGUMENTS:
            raise BadArgument(f"unknown argument {name!r}: a launch takes {', '.join(_ARGUMENTS)}")
        if given is not None:
            argument, convert = _ARGUMENTS[name]
            if argument == "payload" and argument in request:
                raise BadArgument("give payload or payload_json, not both")
            request[argument] = convert(name, given)
    return request


def to_run_request(user: str, agent: str | None, options: RunOptions) -> Request:
    """The request for a launch whose caller does the work."""
    request = to_request({"user": user, "agent": agent, **options})
    if "payload" in request:
        raise BadArgument("run() takes no payload: admit() queues one for a worker")
    return request
