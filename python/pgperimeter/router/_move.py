"""Moves a tenant from one shard to another while it is in use.

The directory says where the tenant is, and changing it is what makes the move. The source stops taking calls
before that, and the target starts after it. So a move that was cut short is settled by opening the tenant
wherever the directory says it is, and removing any other copy.
"""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import psycopg

from pgperimeter.errors import NotFound, Unavailable, UnknownTenant
from pgperimeter.router._servers import (
    Connection,
    connect,
    open_router,
    open_shards,
    read_shards,
    script,
    value,
)
from pgperimeter.router._watch import SILENCE_SECONDS, Watch

# After the history, what changed meanwhile is copied, until a round is this small or is the last of these.
_FEW_ROWS = 2000
_ROUNDS = 5
# How long statements that looked the tenant up before the change may go on reading the source.
_GRACE_SECONDS = 10

_MOVING = "SELECT moving FROM perimeter_private.states WHERE tenant_id = %s"
_IS_OPEN = f"{_MOVING} AND moving IS NULL"
_SET_MOVING = """
    UPDATE perimeter_private.states SET moving = %s WHERE tenant_id = %s AND moving IS NOT DISTINCT FROM %s
"""
_REDIRECT = "UPDATE perimeter_router.directory SET shard = %s WHERE tenant_id = %s"
_EARLIER_CALLS = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND state = 'active' AND query_start < %s
"""


@dataclass(frozen=True)
class Moved:
    """What a move did. If the tenant was there already, `source` is the target and the figures are 0."""

    source: str
    rows: int = 0
    pause_seconds: float = 0


def move_tenant(url: str, tenant: str, target: str, on_step: Callable[[str], None] = lambda _: None) -> Moved:
    """Move a tenant to the shard `target`. `on_step` is told of each step once it is done."""
    with open_router(url) as router, ExitStack() as stack:
        conninfos = read_shards(router)
        if target not in conninfos:
            raise NotFound(f"there is no shard {target}: choose from {', '.join(conninfos)}")
        stack.enter_context(_only_mover(router, tenant))
        listed = value(router, "SELECT perimeter_router.shard_of(%s)", tenant)
        # Any other shard is only searched for copies, so it may be down.
        shards = stack.enter_context(open_shards(conninfos, (listed, target)))
        watch = stack.enter_context(Watch())
        for name, shard in list(shards.items()):
            try:
                watch.add(name, conninfos[name], shard)
                shard.execute(script("on_shard/move.sql"))
            except (Unavailable, psycopg.OperationalError):
                if name in (listed, target):
                    raise
                del shards[name]
        source = _settle(router, shards, tenant, listed)
        if source == target:
            return Moved(source)

        move = _Move(tenant, shards[source], shards[target])
        locker = stack.enter_context(closing(connect(conninfos[source], f"shard {source}")))
        watch.add(source, conninfos[source], locker)
        rows = move.copy_history(on_step)
        paused = time.monotonic()
        move.close_source(locker, partial(watch.within, shard=target), on_step)
        router.execute(_REDIRECT, [target, tenant])
        on_step("changed the directory")
        shards[target].execute(_SET_MOVING, [None, tenant, move.id])
        pause = time.monotonic() - paused
        on_step("opened the target")
        _await_earlier_calls(router)
        shards[source].execute("SELECT pg_temp.drop_copy(%s, %s)", [tenant, move.id])
        return Moved(source, rows, pause)


@contextmanager
def _only_mover(router: Connection, tenant: str) -> Iterator[None]:
    if not value(router, "SELECT pg_try_advisory_lock(hashtextextended('move ' || %s, 0))", tenant):
        raise Unavailable(f"another move of tenant {tenant} is under way")
    try:
        yield
    finally:
        # Closing frees the lock only once the server has ended the session, and the next move may come first.
        with suppress(psycopg.OperationalError):
            router.execute("SELECT pg_advisory_unlock_all()")


def _settle(router: Connection, shards: Mapping[str, Connection], tenant: str, home: str) -> str:
    """Finish or undo an earlier move, and return the tenant's shard."""
    copies = {name: move for name, shard in shards.items() if (move := value(shard, _MOVING, tenant))}
    open_on = [name for name, shard in shards.items() if shard.execute(_IS_OPEN, [tenant]).rowcount]
    if open_on and home not in open_on:  # The router was restored, or failed over, to before a move.
        home = open_on[0]
        router.execute(_REDIRECT, [home, tenant])
    if home in copies:
        shards[home].execute(_SET_MOVING, [None, tenant, copies[home]])
    for name, move in copies.items():
        shards[name].execute("SELECT pg_temp.drop_copy(%s, %s)", [tenant, move])
    if not open_on and home not in copies:
        raise UnknownTenant(f"tenant {tenant} is unknown")
    return home


def _await_earlier_calls(router: Connection) -> None:
    changed_at, deadline = value(router, "SELECT now()"), time.monotonic() + _GRACE_SECONDS
    while value(router, _EARLIER_CALLS, changed_at) and time.monotonic() < deadline:
        time.sleep(0.02)


class _Move:
    """The copying. Each round sends what was written since the round before began."""

    def __init__(self, tenant: str, source: Connection, target: Connection) -> None:
        self.id = uuid.uuid4()
        self._tenant, self._source, self._target = tenant, source, target
        self._since: str | None = None
        self._round_seconds = 0.0

    def copy_history(self, on_step: Callable[[str], None]) -> int:
        """Copy all that there is, and return the rows of the first round. No call waits for this."""
        counts: list[int] = []
        while not counts or (counts[-1] > _FEW_ROWS and len(counts) < _ROUNDS):
            counts.append(self._round("more" if counts else "first"))
            on_step(f"copied {counts[-1]:,} rows")
        return counts[0]

    def close_source(
        self,
        locker: Connection,
        within: Callable[[float], AbstractContextManager[None]],
        on_step: Callable[[str], None],
    ) -> None:
        """Copy the rest under the tenant's lock. If this is cut short, the tenant goes on where it was.

        The lock is taken on a connection of its own, so that the round's snapshot comes after it. The source
        frees it by itself after a time that fits the round before, even if this process is what has stopped.
        """
        seconds = SILENCE_SECONDS + 3 * self._round_seconds
        with locker.transaction():
            locker.execute(f"SET LOCAL idle_in_transaction_session_timeout = {round(1000 * (seconds + 1))}")
            locker.execute("SELECT perimeter_private.lock_tenant(%s)", [self._tenant])
            with within(seconds):
                rows = self._round("last")
            on_step(f"paused, and copied {rows:,} more")
            locker.execute(_SET_MOVING, [self.id, self._tenant, None])
        on_step("closed the source")
        # This is the last moment at which the move can be undone without the target.
        try:
            with within(SILENCE_SECONDS):
                self._target.execute("SELECT")
        except psycopg.OperationalError:
            locker.execute(_SET_MOVING, [None, self._tenant, self.id])
            raise

    def _round(self, name: str) -> int:
        began = time.monotonic()
        with self._source.transaction(), self._target.transaction():
            self._source.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            rows = self._copy(name)
        self._round_seconds = time.monotonic() - began
        return rows

    def _copy(self, round_name: str) -> int:
        source, target, tenant = self._source, self._target, self._tenant
        since = self._since
        self._since = value(source, "SELECT pg_snapshot_xmin(pg_current_snapshot())::xid::text")
        [head] = source.execute("SELECT * FROM pg_temp.head(%s)", [tenant])
        changes = source.execute("SELECT * FROM pg_temp.changes(%s, %s)", [tenant, since]).fetchall()
        rows = 0
        target.execute("SELECT pg_temp.take_head(%s, %s, %s, %s, %s)", [self.id, round_name, *head])
        for table, total, changed_rows, all_keys in changes:
            target.execute("SELECT pg_temp.expect(%s)", [table])
            self._send(changed_rows, "changed_rows")
            if not value(target, "SELECT pg_temp.make_room(%s, %s, %s)", table, tenant, total):
                self._send(all_keys, "all_keys")
                target.execute("SELECT pg_temp.delete_others(%s, %s, %s)", [table, tenant, total])
            rows += target.execute(f"INSERT INTO {table} TABLE pg_temp.changed_rows").rowcount
        return rows

    def _send(self, query: str, table: str) -> None:
        with (
            self._source.cursor().copy(f"COPY ({query}) TO STDOUT") as rows,
            self._target.cursor().copy(f"COPY pg_temp.{table} FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write(row)
