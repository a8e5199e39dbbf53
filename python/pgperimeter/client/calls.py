"""One plan for each SQL function that a service calls.

JSON is read as text, since a caller's connection may load `jsonb` in a way of its own.
"""

import json
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias
from uuid import UUID

from pgperimeter.client import values
from pgperimeter.client.launch import Request
from pgperimeter.client.plan import AnyConnection, Plan, Statement, value
from pgperimeter.client.results import Claim, Decision
from pgperimeter.client.values import Money

Status: TypeAlias = Literal["succeeded", "failed", "cancelled", "cost_aborted"]

_DECISION = "SELECT admitted, run_id, reason, retry_after, held, replayed, detail::text"

# Each payload travels as a string and is parsed alone, so that none can spill into a neighbour.
_ADMIT_MANY = f"""{_DECISION} FROM perimeter.admit_many(%s, (
  SELECT coalesce(jsonb_agg(CASE WHEN request ? 'payload'
    THEN jsonb_set(request, '{{payload}}', (request ->> 'payload')::jsonb) ELSE request END ORDER BY n), '[]')
  FROM jsonb_array_elements(%s) WITH ORDINALITY AS requests (request, n)))"""

# Every argument is given, in order: PostgreSQL is slower to plan a call that needs names or defaults.
_ADMIT = f"{_DECISION} FROM perimeter.admit(%s, %s, %s, %s::bigint, %s, %s, %s, %s, %s::bigint)"
_ADMIT_ARGUMENTS = (
    "user_id", "agent_id", "body_bytes", "max_cost", "idempotency_key", "payload", "key_id", "max_body_bytes",
)  # fmt: skip


def _decision(row: dict[str, Any]) -> Decision:
    row["detail"] = json.loads(row["detail"]) if row["detail"] not in (None, "{}") else {}
    return Decision(**row)


def _for_tenant(
    sql: str,
    tenant: str,
    *params: object,
    connection: AnyConnection | None,
    private: bool = False,
    mergeable: bool = False,
) -> Statement:
    return Statement(
        sql,
        (values.text("tenant", tenant), *params),
        tenant,
        connection,
        private=private,
        mergeable=mergeable,
    )


def admit(tenant: str, request: Request, connection: AnyConnection | None = None) -> Plan[Decision]:
    """Decide one launch."""
    arguments = map(request.get, _ADMIT_ARGUMENTS)
    [row] = yield _for_tenant(_ADMIT, tenant, *arguments, connection=connection, private="payload" in request)
    return _decision(row)


def admit_many(
    tenant: str, requests: Sequence[Request], connection: AnyConnection | None = None
) -> Plan[list[Decision]]:
    """Decide launches in order, in one call."""
    if len(requests) == 1:
        return [(yield from admit(tenant, requests[0], connection))]
    batch = json.dumps(requests, ensure_ascii=False)
    private = any("payload" in request for request in requests)
    rows = yield _for_tenant(_ADMIT_MANY, tenant, batch, connection=connection, private=private)
    return [_decision(row) for row in rows]


def claim(
    tenant: str | None = None, max_runs: int = 1, *, connection: AnyConnection | None = None
) -> Plan[list[Claim]]:
    """Take up to `max_runs` queued runs, of one tenant or of any in reach."""
    rows = yield Statement(
        "SELECT tenant_id, run_id, user_id, agent_id, held, payload::text"
        " FROM perimeter.claim(%s, %s::integer)",
        (None if tenant is None else values.text("tenant", tenant), values.whole("max_runs", max_runs, 32)),
        tenant,
        connection,
    )
    return [
        Claim(r["tenant_id"], r["run_id"], r["user_id"], r["agent_id"], r["held"], r["payload"]) for r in rows
    ]


def heartbeat(
    tenant: str,
    run_id: UUID | str,
    cost_so_far: Money | None = None,
    *,
    connection: AnyConnection | None = None,
) -> Plan[bool]:
    """Renew a run's lease. False means that the run has ended: stop the work."""
    cost = None if cost_so_far is None else values.money("cost_so_far", cost_so_far)
    sql = "SELECT perimeter.heartbeat(%s, %s, %s)"
    return value(
        _for_tenant(
            sql, tenant, values.uuid_text("run_id", run_id), cost, connection=connection, mergeable=True
        )
    )


def finish(
    tenant: str,
    run_id: UUID | str,
    status: Status,
    cost: Money | None = None,
    error: str | None = None,
    *,
    connection: AnyConnection | None = None,
) -> Plan[bool]:
    """End a run and book its cost (None: unknown). False means that it had ended, and nothing changed."""
    return value(
        _for_tenant(
            "SELECT perimeter.finish(%s, %s, %s, %s, %s)",
            tenant,
            values.uuid_text("run_id", run_id),
            values.text("status", status),
            None if cost is None else values.money("cost", cost),
            None if error is None else values.storable(str(error)),
            connection=connection,
            mergeable=True,
        )
    )


def maintain(*, connection: AnyConnection | None = None) -> Plan[dict[str, int]]:
    """Do a bounded amount of upkeep. Returns the counts `expired_runs` and `dropped_buckets`."""
    sql = "SELECT expired_runs, dropped_buckets FROM perimeter.maintain()"
    [counts] = yield Statement(sql, connection=connection)
    return counts


def set_consent(
    tenant: str, user: str, granted: bool, *, connection: AnyConnection | None = None
) -> Plan[None]:
    """Record that a user has granted or withdrawn consent."""
    sql = "SELECT perimeter.set_consent(%s, %s, %s::boolean)"
    yield _for_tenant(sql, tenant, values.text("user", user), granted, connection=connection)
