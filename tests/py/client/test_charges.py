"""Each charge is booked once, whoever makes it and whenever."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal

import pytest

from pgperimeter import Perimeter, PerimeterError, RunEnded, Unavailable, UnpricedModel
from pgperimeter.client import current_run

from .helpers import PATIENCE, connected, wait_for

RESPONSE = {"model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
UNPRICED = {"model": "unheard-of"}


def test_threads_that_charge_one_run_all_count(p, books, eager_switching):
    with p.run("acme", "u1") as run, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: run.charge(dict(RESPONSE)), range(24)))
    assert books.endings() == [("succeeded", 24 * Decimal("0.0035"))]


@pytest.mark.parametrize("early", [[], ["0.01"]])
def test_charges_after_the_block_are_booked(p, books, early):
    with pytest.raises(KeyError), p.run("acme", "u1") as run:
        for amount in early:
            run.charge(amount)
        raise KeyError
    for _ in range(2):
        with pytest.raises(RunEnded):
            run.charge("0.20")
    assert books.endings() == [("failed", run.cost)]
    assert sum(books.ledger()) == run.cost == sum(map(Decimal, [*early, "0.40"]))


def test_a_charge_to_a_run_that_was_finished_from_outside_is_booked(p, books):
    with pytest.raises(RunEnded), p.run("acme", "u1") as run:
        p.finish("acme", run.run_id, "cancelled", "0.01")
        run.charge("0.03")
    assert books.ledger() == [Decimal("0.01"), Decimal("0.02")]


@pytest.mark.parametrize(("later", "cost"), [(RESPONSE, "0.05"), ("0.01", "0.05"), ("0.07", "0.07")])
def test_an_unpriced_charge_books_at_least_the_hold_provisionally(p, books, later, cost):
    with ExitStack() as stack:
        run = stack.enter_context(p.run("acme", "u1", max_cost="0.05"))
        with pytest.raises(UnpricedModel):
            run.charge(UNPRICED)
        with pytest.raises(RunEnded) if later == "0.07" else ExitStack():
            run.charge(later)
    assert [(run.cost, run.provisional) for run in books.runs()] == [(Decimal(cost), True)]


def test_an_unpriced_charge_after_the_block_is_not_free(p, books):
    with p.run("acme", "u1", max_cost="0.05") as run:
        run.charge("0.01")
    with pytest.raises(UnpricedModel):
        run.charge(UNPRICED)
    assert sum(books.ledger()) == Decimal("0.05")


def test_closing_finishes_the_open_runs_and_still_books_their_charges(p, books):
    with ExitStack() as blocks:
        runs = [blocks.enter_context(p.run("acme", f"u{number}")) for number in range(19)]
        for run in runs:
            run.charge("0.01")
        p.close()
        assert books.endings() == [("cancelled", Decimal("0.01"))] * 19
        with pytest.raises(RunEnded):
            runs[0].charge("0.01")
    assert sum(books.ledger()) == Decimal("0.20")
    with pytest.raises(PerimeterError, match="closed"), p.run("acme", "u1"):
        pytest.fail("the block ran")


def test_a_finish_outlasts_an_outage_that_its_block_did_not(proxy, connect, books):
    p = connected(connect(proxy.url, timeout=1))
    with pytest.raises(Unavailable), p.run("acme", "u1") as run:
        run.charge("0.01")
        proxy.down = True
    proxy.down = False
    assert wait_for(books.ledger) == [Decimal("0.01")]


def test_a_run_with_no_block_is_ended_in_the_background(p, books):
    run = p.start("acme", "u1", max_cost="0.05")
    with books.locked():
        run.end("succeeded", "0.02", usage={"input_tokens": 7}, provisional=True)
    wait_for(books.ledger)
    assert [(it.cost, it.provisional, it.usage) for it in books.runs()] == [
        (Decimal("0.02"), True, {"input_tokens": 7})
    ]


def test_the_current_run_is_the_innermost_blocks(service_url):
    with Perimeter(service_url, timeout=PATIENCE) as p, p.run("acme", "u1") as outer:
        with p.run("acme", "u1") as inner:
            assert current_run() is inner
        assert current_run() is outer
    assert current_run() is None


async def test_each_task_has_its_own_current_run(ap):
    async def work():
        async with ap.run("acme", "u1") as run:
            await run.charge(0)
            return current_run() is run

    assert await asyncio.gather(work(), work()) == [True, True]
    assert current_run() is None
