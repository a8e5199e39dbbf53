"""The pool's connections, and the one way that a statement is sent on them.

It goes in a libpq pipeline after its transaction's settings: one round trip, with bound parameters. psycopg's
own pipeline would take a cursor for each statement, and could wait for ever on a server that has frozen.

Behind a pooler such as PgBouncer, nothing is prepared and nothing stays on the session.
"""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult

from pgperimeter._db._driver import VERSION_QUERY, Params, Rows, check_version, numbered
from pgperimeter._db._socket import Socket

_READ_COMMITTED = b"SET transaction_isolation = 'read committed'"  # lasts for one transaction
# The last two spare the schema's functions a change at every call. The session never idles in a transaction.
_FOR_THE_SESSION = """
SELECT set_config('statement_timeout', %s, false),
  set_config('default_transaction_isolation', 'read committed', false),
  set_config('search_path', 'pg_catalog, pg_temp', false),
  set_config('idle_in_transaction_session_timeout', %s, false)"""
_MOST_PREPARED = 100


class Statement(NamedTuple):
    """One that has a `name` is frequent, and is prepared where that is safe."""

    sql: str
    params: Params = ()
    name: str | None = None


class Connection:
    """A connection to a schema that suits this client."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], timeout: float) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._transformer = Transformer(connection)
        self._timeout_ms = str(math.ceil(timeout * 1000))
        self._patience = timeout + 1  # the server times out first, and its answer leaves no doubt
        self._owns_session = False
        self._prepared: dict[tuple[str, object], bytes] = {}
        self._socket = Socket(self._wire)

    @classmethod
    async def open(cls, url: str, timeout: float) -> Self:
        """Connect. Each statement will have `timeout` seconds."""
        options: dict[str, Any] = {"client_encoding": "utf8", "fallback_application_name": "pgperimeter"}
        if "connect_timeout" not in conninfo_to_dict(url) and "PGCONNECT_TIMEOUT" not in os.environ:
            options["connect_timeout"] = math.ceil(timeout)
        self = cls(await psycopg.AsyncConnection.connect(url, autocommit=True, **options), timeout)
        try:
            check_version(server := await self.fetch(Statement(VERSION_QUERY), {}))
            if server[0]["pid"] == self._wire.backend_pid:  # a pooler greets its clients with a made-up one
                await self.fetch(Statement(_FOR_THE_SESSION, [self._timeout_ms] * 2), {})
                self._owns_session = True
        except BaseException:
            self.close()
            raise
        return self

    def is_usable(self) -> bool:
        """Of an idle connection, which is readable only if the server has hung up."""
        return self._wire.status != ConnStatus.BAD and not self._socket.is_readable()

    def close(self) -> None:
        """Hang up."""
        self._socket.forget()
        self._wire.finish()

    async def fetch(self, statement: Statement, settings: Mapping[str, str]) -> Rows:
        """Run a statement in a transaction of its own."""
        try:
            self._wire.enter_pipeline_mode()
            if not self._owns_session:
                self._wire.send_query_params(_READ_COMMITTED, None)
                settings = {"statement_timeout": self._timeout_ms, **settings}
            if settings:
                sql = "SELECT " + ",".join(["set_config(%s,%s,true)"] * len(settings))
                self._send(Statement(sql, [part for setting in settings.items() for part in setting]))
            was_prepared = self._send(statement)
            self._wire.pipeline_sync()
            results = await self._receive()
            self._wire.exit_pipeline_mode()
        except BaseException:
            self.close()
            raise
        if was_prepared and results[-2].status != ExecStatus.COMMAND_OK:
            self._prepared.popitem()
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        return self._rows(results[-1])

    def _send(self, statement: Statement) -> bool:
        """Returns whether it was prepared just now."""
        (sql, params, name), dumper = statement, self._transformer
        dumped = dumper.dump_sequence(params, [PyFormat.AUTO] * len(params))
        key = sql, dumper.types
        is_new = name and self._owns_session and key not in self._prepared
        if preparing := bool(is_new) and len(self._prepared) < _MOST_PREPARED:
            self._prepared[key] = f"{name} {len(self._prepared)}".encode()
            self._wire.send_prepare(self._prepared[key], numbered(sql, len(params)), dumper.types)
        if key in self._prepared:
            self._wire.send_query_prepared(self._prepared[key], dumped, dumper.formats)
        else:
            self._wire.send_query_params(numbered(sql, len(params)), dumped, dumper.types, dumper.formats)
        return preparing

    async def _receive(self) -> list[PGresult]:
        wire, unsent = self._wire, self._wire.flush()
        results: list[PGresult] = []
        while True:
            while unsent or wire.is_busy():
                if not await self._socket.wait(self._patience, or_writable=unsent > 0):
                    raise psycopg.OperationalError(f"it said nothing for {self._patience:g} s")
                wire.consume_input()
                unsent = unsent and wire.flush()
            result = wire.get_result()
            if wire.status == ConnStatus.BAD:
                raise psycopg.OperationalError("the connection is lost")
            if result and result.status == ExecStatus.PIPELINE_SYNC:
                return results
            if result:
                results.append(result)

    def _rows(self, result: PGresult) -> Rows:
        names = [(result.fname(column) or b"").decode() for column in range(result.nfields)]
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)
        return [dict(zip(names, row, strict=True)) for row in rows]
