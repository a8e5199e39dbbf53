"""A launch, an ending and an event each happen once, however calls collide or roll back."""

import hashlib
from decimal import Decimal

import pytest

from .helpers import at_once, blocked


def test_a_finish_rolled_back_and_then_made_twice_books_once(owner, services):
    owner.call("set_budget", "acme", "cap", "1", "total")
    first, second = services(2)
    run_id = first.admit().run_id
    with first.transaction(force_rollback=True):
        assert first.finish(run_id, "0.20")

    assert sorted(at_once(owner, [first, second], lambda s: s.finish(run_id, "0.20"))) == [False, True]
    assert owner.execute("SELECT spent, held FROM perimeter.budgets").fetchall() == [(Decimal("0.20"), 0)]
    assert owner.column("SELECT amount FROM perimeter.ledger") == [Decimal("0.20")]
    owner.assert_consistent()


def test_late_finishes_correct_an_expired_run_once(owner, services, clock):
    sessions = services(8)
    run_id = sessions[0].admit(max_cost="0.50").run_id
    clock.advance(1000)
    assert sum(at_once(owner, sessions, lambda s: s.finish(run_id, "0.20"))) == 1
    assert owner.column("SELECT amount FROM perimeter.ledger ORDER BY seq") == [
        Decimal("0.5"),
        Decimal("-0.3"),
    ]
    assert owner.value("SELECT status FROM perimeter.runs") == "expired"
    owner.assert_consistent()


def test_one_idempotency_key_takes_one_run_one_token_and_one_hold(owner, services):
    owner.call("set_limits", "acme", {"burst": 2, "refill_per_second": 0})
    sessions = services(8)
    decisions = at_once(owner, sessions, lambda s: s.admit(max_cost="0.10", idempotency_key="k"))

    assert {(d.admitted, d.run_id) for d in decisions} == {
        (True, owner.value("SELECT run_id FROM perimeter.runs"))
    }
    assert sum(not d.replayed for d in decisions) == 1
    assert owner.value("SELECT sum(held) FROM perimeter.circuits") == Decimal("0.10")
    assert [sessions[0].admit().reason for _ in range(2)] == [None, "rate_limited"]
    owner.assert_consistent()


def test_a_key_whose_first_use_rolls_back_goes_to_the_caller_behind_it(owner, services):
    first, second = services(2)
    with first.transaction(force_rollback=True):
        first.admit(idempotency_key="k")
        waiting = blocked(owner, second, lambda s: s.admit(idempotency_key="k"))
    decision = waiting.result()
    assert (decision.admitted, decision.replayed) == (True, False)
    assert owner.column("SELECT run_id FROM perimeter.runs") == [decision.run_id]


def test_a_rollback_erases_the_decision_and_frees_what_it_took(owner, services):
    owner.call("set_limits", "acme", {"burst": 1, "refill_per_second": 0, "max_open_runs": 1})
    owner.call("set_budget", "acme", "cap", "0.50", "total", "user")
    head = owner.call("verify_chain", "acme")
    first, second = services(2)
    with first.transaction(force_rollback=True):
        assert [first.admit().admitted for _ in range(2)] == [True, False]

    assert owner.call("verify_chain", "acme") == head
    assert owner.value("SELECT count(*) FROM perimeter.runs") == 0
    assert second.admit().admitted
    owner.assert_consistent()


def test_sixteen_writers_on_a_new_chain_leave_no_fork_and_no_gap(owner, services):
    at_once(owner, services(16), lambda s: [s.finish(s.admit().run_id, "0.01") for _ in range(5)])
    events = owner.execute("SELECT * FROM perimeter.audit WHERE tenant_id = 'acme' ORDER BY seq").fetchall()
    assert [event.seq for event in events] == list(range(1, 1 + 1 + 16 * 5 * 2))
    head = bytes(32)
    for event in events:
        head = hashlib.sha256(head + event.body.encode()).digest()
        assert event.hash == head
    assert [event.at for event in events] == sorted(event.at for event in events)


def test_a_tenant_created_twice_at_once_starts_one_chain(owner, operator, connect):
    creator = connect()
    with creator.transaction():
        creator.call("create_tenant", "new")
        waiting = blocked(owner, operator, lambda s: s.call("create_tenant", "new"))
    assert waiting.exception().sqlstate == "PP004"
    assert owner.column("SELECT type FROM perimeter.audit WHERE tenant_id = 'new'") == ["tenant.created"]


def test_a_tenant_created_while_it_is_deleted_continues_its_chain(owner, operator, connect):
    deleter = connect()
    with deleter.transaction():
        deleter.call("delete_tenant", "acme")
        waiting = blocked(owner, operator, lambda s: s.call("create_tenant", "acme"))
    waiting.result()
    types = owner.column("SELECT type FROM perimeter.audit WHERE tenant_id = 'acme' ORDER BY seq")
    assert types == ["tenant.created", "tenant.deleted", "tenant.created"]
    owner.assert_consistent()


@pytest.mark.parametrize(
    ("call", "counted"),
    [
        ("admit('acme', 'u2')", "runs WHERE user_id = 'u2'"),
        ("""admit_many('acme', '[{"user_id": "u2"}]')""", "runs WHERE user_id = 'u2'"),
        ("claim('acme')", "runs WHERE status = 'running'"),
        ("claim()", "runs WHERE status = 'running'"),
        ("create_key('agent', 'acme')", "keys"),
    ],
)
def test_expanding_a_result_with_a_star_acts_once(owner, operator, call, counted):
    for _ in range(3):
        operator.admit(payload={})
    assert len(operator.execute(f"SELECT (perimeter.{call}).*").fetchall()) == 1
    assert owner.value(f"SELECT count(*) FROM perimeter.{counted}") == 1
