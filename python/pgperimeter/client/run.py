"""An open run: what it has cost so far, its lease, and how it ends."""

import logging
import traceback
from collections.abc import Callable
from decimal import ROUND_UP, Context, Decimal
from time import monotonic
from typing import Any, Generic, TypeVar

from psycopg.pq import TransactionStatus

from pgperimeter.client import calls, values
from pgperimeter.client.async_database import AsyncDatabase
from pgperimeter.client.database import Database
from pgperimeter.client.launch import Request
from pgperimeter.client.plan import AnyConnection, Pause, Plan, Statement, T, value
from pgperimeter.client.results import Claim, Decision
from pgperimeter.errors import BadArgument, PerimeterError, RunEnded, Unavailable, UnpricedModel
from pgperimeter.prices import price

FIRST_LOOK_SECONDS = 0.25  # a run that ends sooner costs nothing to keep alive
_LONGEST_BEAT_SECONDS = 30.0
_RETRY_SECONDS = 0.2
_EXACT = Context(prec=100, rounding=ROUND_UP, traps=[])  # whatever the application's context is

log = logging.getLogger("pgperimeter.client")

_Db = TypeVar("_Db", Database, AsyncDatabase)


def persist(attempt: Callable[[], Plan[T]], seconds: float) -> Plan[T]:
    """Try a plan that is safe to repeat until PostgreSQL answers, or `seconds` have passed."""
    deadline = monotonic() + seconds
    while True:
        try:
            return (yield from attempt())
        except Unavailable:
            if monotonic() >= deadline:
                raise
        yield Pause(_RETRY_SECONDS)


def claim_of(tenant: str, request: Request, decision: Decision) -> Claim:
    """The run that a decision gives its caller. Raises `Refused` or `Replayed` if it gives none."""
    run_id = decision.require()
    return Claim(
        tenant, run_id, request.get("user_id", ""), request.get("agent_id"), decision.held or Decimal(0)
    )


def _amount(cost: object, provider: str | None) -> Decimal:
    is_money = isinstance(cost, Decimal | str | int | float)
    amount = values.money("cost", str(cost)) if is_money else price(cost, provider=provider)
    # SQL sees only the sum, which would hide a negative charge.
    if not amount.is_finite() or amount < 0:
        raise BadArgument(f"cost must be finite and not negative, not {amount}")
    return amount


class _Run(Generic[_Db]):
    def __init__(self, database: _Db, claim: Claim) -> None:
        self.tenant = claim.tenant
        self.run_id = claim.run_id
        self.user = claim.user
        self.agent = claim.agent
        self.held = claim.held
        self.payload_json = claim.payload_json
        """The payload as text, whose numbers are exact."""
        self.cost: Decimal | None = None
        """The sum charged, or None before the first charge."""
        self.ended = False
        """Whether the run is known to have ended. Work that seldom charges can poll this."""
        self._database: _Db = database
        self._claim = claim
        self._uncounted: Exception | None = None  # why the last charge failed
        self._uncommitted: tuple[AnyConnection, str] | None = None  # the caller's, with its transaction id

    @property
    def payload(self) -> Any:
        """What was queued for the worker, or None."""
        return self._claim.payload

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.run_id} of {self.tenant!r}: held {self.held}, cost {self.cost}>"

    def _follow(self, connection: AnyConnection | None) -> Plan[None]:
        """Note the caller's transaction, if the run was admitted in one."""
        if connection and connection.info.transaction_status == TransactionStatus.INTRANS:
            xid = yield from value(Statement("SELECT pg_current_xact_id()::text", connection=connection))
            self._uncommitted = connection, xid

    def _home(self) -> Plan[AnyConnection | None]:
        """The caller's connection until it commits the run, which only it can see. Then None: the pool."""
        if uncommitted := self._uncommitted:
            connection, xid = uncommitted
            status = yield from value(Statement("SELECT pg_xact_status(%s)", (xid,)))
            if status == "in progress":
                return connection
            if status == "aborted":
                raise RunEnded(f"run {self.run_id} was rolled back with its transaction", run_id=self.run_id)
            self._uncommitted = None
        return None

    def _charge(self, cost: object, provider: str | None) -> Plan[Decimal]:
        before, self._uncounted = self.cost, None
        try:
            amount = _amount(cost, provider)
            self.cost = _EXACT.add(before or 0, amount)
            alive = yield from persist(self._heartbeat, self._database.timeout)
        except (BadArgument, UnpricedModel) as error:  # SQL would refuse a bad sum at the finish too
            self.cost, self._uncounted = before, error
            raise
        if not alive:
            self.ended = True
            why = (
                f"has cost {self.cost}, past its hold of {self.held}"
                if self.cost > self.held
                else "has ended"
            )
            raise RunEnded(f"run {self.run_id} {why}", run_id=self.run_id)
        return amount

    def _heartbeat(self) -> Plan[bool]:
        home = yield from self._home()
        return (yield from calls.heartbeat(self.tenant, self.run_id, self.cost, connection=home))

    def _keep(self, *, renew: bool) -> Plan[float]:
        """Look after the lease, from the background. Returns the seconds until the next turn."""
        try:
            if (yield from self._home()):
                return FIRST_LOOK_SECONDS
            if renew and not (yield from calls.heartbeat(self.tenant, self.run_id, self.cost)):
                self.ended = True
            sql = "SELECT (perimeter.get_limits(%s) ->> 'run_timeout_seconds')::float8"
            lease: float = yield from value(Statement(sql, (self.tenant,)))
            return min(lease / 3, _LONGEST_BEAT_SECONDS)
        except Unavailable as error:
            log.warning("could not renew the lease of run %s: %s", self.run_id, error)
        except PerimeterError as error:
            log.error("lost run %s: %s", self.run_id, error)
            self.ended = True
        return FIRST_LOOK_SECONDS

    def _finish(self, failure: BaseException | None) -> Plan[None]:
        """End the run as its block ended. Raises only if the block did not."""
        self.ended = True
        try:
            # A repeat of a finish that did arrive changes nothing.
            yield from persist(lambda: self._book(failure), 3 * self._database.timeout)
        except PerimeterError as error:
            if failure is None:
                raise
            if not isinstance(error, RunEnded):
                log.error("could not finish run %s, which cost %s: %s", self.run_id, self.cost, error)

    def _book(self, failure: BaseException | None) -> Plan[bool]:
        status: calls.Status = "succeeded"
        message = None
        if failure is not None:
            status = "failed" if isinstance(failure, Exception) else "cancelled"
            message = "".join(traceback.format_exception_only(failure)).strip()
        cost = self.cost
        uncounted = isinstance(self._uncounted, UnpricedModel) or (failure and failure is self._uncounted)
        if uncounted and cost is not None and cost < self.held:
            cost = None  # the sum would make the last charge free
        home = yield from self._home()
        if home and home.info.transaction_status == TransactionStatus.INERROR:
            return False  # the caller can only roll back, which erases the run
        return (yield from calls.finish(self.tenant, self.run_id, status, cost, message, connection=home))


class Run(_Run[Database]):
    """An admitted run, with `tenant`, `run_id`, `user`, `agent`, `held`, `payload`, `cost` and `ended`."""

    def charge(self, cost: object, *, provider: str | None = None) -> Decimal:
        """Add an amount, or the price of a provider's response, to the run's cost. Returns what it added.

        Raises `RunEnded` once the run is past its hold, cancelled or expired. The charge still counts.
        """
        return self._database.perform(self._charge(cost, provider))


class AsyncRun(_Run[AsyncDatabase]):
    """`Run` for asyncio."""

    async def charge(self, cost: object, *, provider: str | None = None) -> Decimal:
        """See `Run.charge`."""
        return await self._database.perform(self._charge(cost, provider))
