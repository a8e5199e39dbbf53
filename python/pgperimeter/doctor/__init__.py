"""Examines an installation without changing it."""

import psycopg

from pgperimeter.doctor import _access, _drift, _server
from pgperimeter.doctor._finding import Finding, fault
from pgperimeter.doctor._redis import check_redis
from pgperimeter.doctor._version import check_version

__all__ = ["Finding", "examine"]

# These compare with this package's schema, so they mean nothing for another revision.
_SCHEMA_CHECKS = {
    "drift": _drift.check_drift,
    "clock": _drift.check_clock,
    "row security": _drift.check_row_security,
    "grants": _drift.check_grants,
    "triggers": _server.check_triggers,
    "logins": _access.check_logins,
    "bindings": _access.check_bindings,
}
_SERVER_CHECKS = {"durability": _server.check_durability, "transactions": _server.check_transactions}


def examine(database_url: str, redis_url: str | None = None) -> dict[str, list[Finding]]:
    """The findings of each check that could run, by the check's name."""
    try:
        db = psycopg.connect(database_url, autocommit=True, connect_timeout=10, prepare_threshold=None)
    except psycopg.OperationalError as error:
        problem = f"PostgreSQL cannot be reached, so nothing is admitted: {' '.join(str(error).split())}"
        checks = {"database": [fault(problem, "Start PostgreSQL, or correct PGPERIMETER_DATABASE_URL.")]}
    else:
        # One transaction, so that its settings hold, and go no further, behind a pooler.
        with db, db.transaction():
            db.execute(_drift.SETTINGS)
            checks = {"version": list(check_version(db))}
            comparable = all(finding.severity != "fault" for finding in checks["version"])
            remaining = (_SCHEMA_CHECKS if comparable else {}) | _SERVER_CHECKS
            checks |= {name: list(check(db)) for name, check in remaining.items()}
    if redis_url:
        checks["redis"] = list(check_redis(redis_url))
    return checks
