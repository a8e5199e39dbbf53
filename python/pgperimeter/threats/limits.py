"""Tenants' limits, cached so that a flood costs Redis alone to decide."""

import math
from time import monotonic
from typing import Any

from pgperimeter.errors import PerimeterError, Unavailable
from pgperimeter.threats.flights import Flights
from pgperimeter.threats.steps import Lookup, Plan, Query, Runtime

FRESH_SECONDS = 5.0
_PATIENCE_SECONDS = 0.25  # for fresh limits, when there are stale ones to go by

Limits = dict[str, Any]


class LimitsCache:
    """Holds one entry for each tenant that exists and has been asked about."""

    def __init__(self, runtime: Runtime) -> None:
        self._known: dict[str, tuple[float, Limits]] = {}
        self._fetches = Flights(runtime, self._fetch)

    def get(self, tenant: str) -> Plan[Limits]:
        """The tenant's limits: fresh ones, or the last known while PostgreSQL is down."""
        fetched_at, limits = self._known.get(tenant, (-math.inf, {}))
        if monotonic() < fetched_at + FRESH_SECONDS:
            return limits
        try:
            return (yield from self._fetches.join(tenant, _PATIENCE_SECONDS if limits else None))
        except Unavailable:
            if not limits:
                raise
            return limits
        except PerimeterError:
            self._known.pop(tenant, None)
            raise

    def _fetch(self, tenant: str) -> Plan[Limits]:
        (row,) = yield Lookup(Query("SELECT perimeter.get_limits(%s) AS limits", [tenant]))
        limits: Limits = row["limits"]
        self._known[tenant] = (monotonic(), limits)
        return limits
