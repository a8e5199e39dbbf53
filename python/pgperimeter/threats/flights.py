"""Sharing one piece of work for a tenant among all the callers who need it at once."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, TypeVar

from pgperimeter.errors import PerimeterError, Unavailable
from pgperimeter.threats.steps import NO_ANSWER, Event, Plan, Runtime, Wait

T = TypeVar("T")


@dataclass
class _Flight(Generic[T]):
    done: Event
    started: float = field(default_factory=monotonic)
    result: T | None = None
    error: PerimeterError | None = None


class Flights(Generic[T]):
    """Runs `work(tenant)` in the background, one at a time for each tenant."""

    def __init__(self, runtime: Runtime, work: Callable[[str], Plan[T]]) -> None:
        self._runtime = runtime
        self._work = work
        self._lock = threading.Lock()
        self._flights: dict[str, _Flight[T]] = {}

    def join(self, tenant: str, patience: float | None) -> Plan[T]:
        """The work's result. Once it is `patience` seconds old nobody waits for it: that is `Unavailable`."""
        with self._lock:
            flight = self._flights.get(tenant)
            if flight is None:
                flight = _Flight(self._runtime.event())
                self._runtime.spawn(self._fly(tenant, flight))
                self._flights[tenant] = flight
        yield Wait(flight.done, patience and max(flight.started + patience - monotonic(), 0))
        if flight.error is not None:
            raise type(flight.error)(str(flight.error)) from flight.error
        if flight.result is None:
            raise Unavailable(NO_ANSWER)
        return flight.result

    def _fly(self, tenant: str, flight: _Flight[T]) -> Plan[None]:
        try:
            flight.result = yield from self._work(tenant)
        except PerimeterError as error:
            flight.error = error
        finally:
            with self._lock:
                del self._flights[tenant]
            flight.done.set()
