"""What a check reports."""

from dataclasses import dataclass
from typing import Literal

import psycopg

Connection = psycopg.Connection[psycopg.rows.TupleRow]

RUN_AS_OWNER = "Run doctor as the schema's owner."


@dataclass(frozen=True)
class Finding:
    """A fault breaks one of the perimeter's guarantees. A warning is worth a look, but may be intended."""

    severity: Literal["fault", "warning"]
    problem: str
    fix: str


def fault(problem: str, fix: str) -> Finding:
    """Something that breaks a guarantee."""
    return Finding("fault", problem, fix)


def warning(problem: str, fix: str) -> Finding:
    """Something that may be intended."""
    return Finding("warning", problem, fix)
