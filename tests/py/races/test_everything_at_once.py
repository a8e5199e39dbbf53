"""All kinds of writer together: nothing deadlocks, and the books balance."""

import random
from collections import Counter

import psycopg
import pytest

from .helpers import ROOMY, in_background

TENANTS = ["acme", "globex"]
ROUNDS = 60


@pytest.fixture
def fast_clock(owner):
    """Time passes at a second for each reading, so leases run out in the thick of the work."""
    owner.execute("""
        CREATE SEQUENCE perimeter_private.ticks;
        CREATE OR REPLACE FUNCTION perimeter_private.clock() RETURNS timestamptz LANGUAGE sql VOLATILE
        RETURN now() + nextval('perimeter_private.ticks') * interval '1 second'
    """)
    for tenant in TENANTS:
        owner.call("set_limits", tenant, {"run_timeout_seconds": 60})
        owner.call("set_budget", tenant, "each", "1000", "total", "user")


def launch_and_finish(session, tenant, dice):
    run_id = session.admit(f"u{dice.randrange(3)}", tenant, max_cost="0.10").run_id
    session.call("heartbeat", tenant, run_id, dice.choice(["0.05", "0.05", "0.20"]))
    if dice.random() < 0.7:
        session.finish(run_id, "0.07", tenant)


def enqueue(session, tenant, dice):
    session.call("admit_many", tenant, [{"user_id": f"u{n}", "payload": {}} for n in range(2)])


def work(session, tenant, dice):
    for run in session.call("claim", dice.choice([None, tenant]), 3):
        session.call("heartbeat", run.tenant_id, run.run_id)
        session.finish(run.run_id, dice.choice(["0.03", None]), run.tenant_id)


def maintain(session, tenant, dice):
    session.call("maintain")


def administer(session, tenant, dice):
    session.call("set_limits", tenant, {"burst": dice.randrange(1000, 2000)})
    session.call("set_budget", tenant, "moving", "1000", "total", dice.choice(["tenant", "user", "agent"]))
    key_id = session.call("create_key", "agent", tenant)[0].key_id
    session.call("revoke_key", key_id)


def prune(session, tenant, dice):
    session.call("prune", tenant, "2999-01-01")


def recreate(session, tenant, dice):
    if dice.random() < 0.2:
        session.call("delete_tenant", "globex")
        session.call("create_tenant", "globex", ROOMY)


def run_together(actors):
    """Repeat each (session, act) on a thread of its own, and count the SQLSTATEs raised."""

    def repeat(seed, session, act):
        dice, errors = random.Random(seed), Counter()
        for _ in range(ROUNDS):
            try:
                act(session, dice.choice(TENANTS), dice)
            except psycopg.Error as error:
                errors[error.sqlstate] += 1
        return errors

    futures = [in_background(repeat, seed, *actor) for seed, actor in enumerate(actors)]
    return sum((future.result() for future in futures), Counter())


@pytest.fixture
def traffic(services, fast_clock):
    acts = [launch_and_finish, enqueue, work, maintain] * 2
    return list(zip(services(len(acts)), acts, strict=True))


def test_runs_in_every_stage_leave_counters_equal_to_the_ledger(owner, traffic):
    assert run_together(traffic) == {}
    assert {"succeeded", "cost_aborted", "expired"} <= set(owner.column("SELECT status FROM perimeter.runs"))
    totals = owner.execute("""
        SELECT
            (SELECT sum(amount) FROM perimeter.ledger) AS booked,
            (SELECT sum(spent) FROM perimeter.budgets) AS counted,
            (SELECT sum(cost) FROM perimeter.runs)
    """).fetchone()
    assert totals[0] == totals[1] == totals[2] > 0
    for tenant in TENANTS:
        owner.assert_consistent(tenant)


def test_admin_acts_amid_traffic_never_deadlock(owner, traffic, connect, login):
    url = login("perimeter_operator")
    errors = run_together(traffic + [(connect(url), act) for act in (administer, prune, recreate)])
    # A tenant, run or key may have gone between two calls. Nothing else may go wrong.
    assert set(errors) <= {"PP001", "PP002", "PP005"}
    for tenant in TENANTS:
        owner.assert_consistent(tenant)
