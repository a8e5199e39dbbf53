"""Plans: generators that yield statements and get back rows, so that they do no I/O themselves."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import psycopg

T = TypeVar("T")

Rows: TypeAlias = list[dict[str, Any]]
Params: TypeAlias = Sequence[Any] | Mapping[str, Any]
AnyConnection: TypeAlias = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]


@dataclass(slots=True)
class Statement:
    """SQL to run: in a transaction of its own on the pool, or else on the caller's `connection`."""

    sql: str
    params: Params | None = None
    tenant: str | None = None  # whose share of the pool it takes
    connection: AnyConnection | None = None
    settings: Mapping[str, str | None] | None = None  # `perimeter.*`, for this transaction
    private: bool = False  # its arguments must stay out of its text, which PostgreSQL logs if it fails
    mergeable: bool = False  # it selects one boolean, and may share a transaction with its tenant's others


@dataclass(slots=True)
class Pause:
    """A wait between statements."""

    seconds: float


# A statement's failure is raised inside the plan, at its `yield`, as a PerimeterError.
Plan: TypeAlias = Generator[Statement | Pause, Rows, T]


def value(statement: Statement) -> Plan[Any]:
    """The one value that a statement returns."""
    [row] = yield statement
    [only] = row.values()
    return only
