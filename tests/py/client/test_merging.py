import asyncio
from decimal import Decimal
from uuid import uuid4

import pytest

import pgperimeter
from pgperimeter import AsyncPerimeter, BadArgument, Decision, Unavailable

from .helpers import PATIENCE, until


@pytest.fixture
async def watched(proxy):
    async with AsyncPerimeter(proxy.url, timeout=PATIENCE) as client:
        yield client


def together(*calls):
    return asyncio.gather(*calls, return_exceptions=True)


async def test_concurrent_launches_share_calls_and_each_gets_its_own_decision(watched, proxy, books):
    books.limit(max_open_runs=1200)
    decisions = await together(*(watched.admit("acme", f"u{n}") for n in range(1500)))
    assert proxy.count(b"perimeter.admit") == 2
    assert [decision.admitted for decision in decisions] == [True] * 1200 + [False] * 300
    users = {run.run_id: run.user_id for run in books.runs()}
    assert [users[decision.run_id] for decision in decisions] == [f"u{n}" for n in range(1500)]


async def test_callers_that_are_answered_together_come_back_together(watched, proxy, eager_switching):
    async def launch_often(user):
        for _ in range(5):
            await watched.admit("acme", user)

    await asyncio.gather(*(launch_often(f"u{n}") for n in range(500)))
    assert proxy.count(b"perimeter.admit") == 5


async def test_a_batch_is_bounded_in_size(watched, proxy):
    decisions = await together(*(watched.admit("acme", "u1", payload="x" * 100_000) for _ in range(25)))
    assert all(decision.admitted for decision in decisions)
    assert proxy.count(b"perimeter.admit") == 3


async def test_bad_launches_fail_alone(ap, books):
    await ap.admit("acme", "u1", idempotency_key="k")
    bad = [
        ({"agent": ""}, BadArgument),
        ({"payload_json": '1}, {"user_id": "smuggled"'}, BadArgument),
        ({"payload_json": '"\\ud800"'}, BadArgument),
        ({"payload_json": "[" * 50_000 + "]" * 50_000}, BadArgument),
        ({"body_bytes": 10**30}, BadArgument),
        ({"key_id": "not a uuid"}, BadArgument),
        ({"key_id": uuid4()}, pgperimeter.InvalidKey),
        ({"idempotency_key": "k", "max_cost": "0.01"}, pgperimeter.IdempotencyConflict),
    ]
    mixed = [case for each in bad for case in (each, ({}, Decision))]
    outcomes = await together(*(ap.admit("acme", "u1", **options) for options, _ in mixed))
    assert [type(outcome) for outcome in outcomes] == [kind for _, kind in mixed]
    assert len(books.runs()) == 1 + len(bad)


async def test_a_batch_in_doubt_is_never_sent_again(watched, proxy, books):
    proxy.lose_reply = b"perimeter.admit"
    outcomes = await together(*(watched.admit("acme", "u1") for _ in range(4)))
    assert [type(outcome) for outcome in outcomes] == [Unavailable] * 4
    assert len(books.runs()) == 4


async def test_a_locked_tenant_leaves_connections_for_others(ap, books, db):
    db.execute("SELECT perimeter.create_tenant('other')")
    open_runs = await together(*(ap.admit("acme", "u1") for _ in range(30)))
    with books.locked():
        stuck = together(
            *(ap.finish("acme", run.run_id, "succeeded", 0) for run in open_runs),
            *(ap.admit("acme", "u2") for _ in range(30)),
        )
        await until(lambda: books.blocked() >= 2)
        assert (await ap.admit("other", "u1")).admitted
        assert not stuck.done()
    assert [type(outcome) for outcome in await stuck] == [bool] * 30 + [Decision] * 30


async def test_concurrent_heartbeats_and_finishes_share_calls_and_each_gets_its_own_answer(
    watched, proxy, books
):
    runs = [decision.run_id for decision in await watched.admit_many("acme", [{"user": "u1"}] * 8)]
    assert await together(*(watched.heartbeat("acme", run_id) for run_id in runs)) == [True] * 8
    steps = [
        step
        for number, run_id in enumerate(runs)
        for step in (
            watched.finish("acme", run_id, "succeeded", f"0.0{number}", error="100%"),
            watched.finish("acme", run_id, "failed", 9),
        )
    ]
    assert await together(*steps) == [True, False] * 8
    assert (proxy.count(b"perimeter.heartbeat"), proxy.count(b"perimeter.finish")) == (1, 1)
    assert {run.run_id: run.cost for run in books.runs()} == {
        run_id: Decimal(number) / 100 for number, run_id in enumerate(runs)
    }


async def test_bad_finishes_fail_alone(ap, books):
    good, bad = (decision.run_id for decision in await ap.admit_many("acme", [{"user": "u1"}] * 2))
    outcomes = await together(
        ap.finish("acme", bad, "succeeded", -1),
        ap.finish("acme", good, "succeeded", "0.1"),
        ap.finish("acme", uuid4(), "succeeded"),
        ap.heartbeat("acme", bad),
    )
    assert [type(outcome) for outcome in outcomes] == [BadArgument, bool, pgperimeter.UnknownRun, bool]
    assert books.ledger() == [Decimal("0.1")]
