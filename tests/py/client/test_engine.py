"""What the meter asks of the engine, from blocking code and from an event loop."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import psycopg
import pytest

from pgperimeter import OverBudget, Perimeter, Unavailable
from pgperimeter._db import block

from .helpers import PATIENCE, wait_for

LAUNCH = {"user_id": "u1", "max_cost": Decimal("0.05"), "agent_id": None}


@pytest.fixture
def p(service_url):
    with Perimeter(service_url, timeout=PATIENCE) as client:
        yield client


@pytest.mark.parametrize("wait", [block, asyncio.run], ids=["blocking", "async"])
def test_a_booking_that_nobody_waits_for_comes_before_the_next_call(p, books, wait):
    books.budget("0.06")
    for _ in range(5):
        wait(p.engine.admit("acme", LAUNCH)).end("succeeded", "0.001")
    wait(p.engine.admit("acme", LAUNCH)).end("succeeded", "0.01")
    assert p.balance("acme")[0].spent == Decimal("0.015")
    with pytest.raises(OverBudget):
        wait(p.engine.admit("acme", LAUNCH))


def test_a_lease_tells_when_its_run_was_stopped(p, books):
    books.limit(run_timeout_seconds=1)
    lease, told = block(p.engine.admit("acme", LAUNCH)), []
    lease.on_stop(lambda: told.append(lease.stopped))
    p.finish("acme", lease.run_id, "cancelled", 0)
    assert wait_for(lambda: told) == [True]


def test_closing_lets_work_end_and_then_cuts_the_leases_that_are_left(p, books):
    ends, cut, forgotten, released = (block(p.engine.admit("acme", LAUNCH)) for _ in range(4))

    async def last_work():
        await asyncio.sleep(0)
        ends.end("succeeded", "0.01")

    p.engine.before_closing(last_work)
    cut.on_stop(lambda: cut.end("cancelled", "0.02"))
    released.release()
    p.close()
    endings = {run.run_id: (run.status, run.cost) for run in books.runs()}
    assert [endings[lease.run_id] for lease in (ends, cut, forgotten, released)] == [
        ("succeeded", Decimal("0.01")),
        ("cancelled", Decimal("0.02")),
        ("cancelled", Decimal("0.05")),
        ("running", None),
    ]


def test_a_cost_is_booked_although_sql_refuses_its_usage(p, books, caplog):
    usage = {f"kind_{number}": 1 for number in range(33)}
    assert block(block(p.engine.admit("acme", LAUNCH)).end("succeeded", "0.01", usage=usage).result())
    assert books.ledger() == [Decimal("0.01")]
    assert "without its usage" in caplog.text


def test_the_engine_outlives_a_job_that_is_handed_an_interruption(p):
    async def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(Unavailable):
        block(p.engine.spawn(interrupted).result())
    assert p.admit("acme", "u1").admitted


async def test_the_blocking_client_works_under_a_running_loop(p, books):
    with p.run("acme", "u1") as run:
        run.charge("0.01")
    assert books.ledger() == [Decimal("0.01")]


def test_a_program_that_exits_can_still_look_its_host_up_to_book(service_url, books):
    program = """
import sys, pgperimeter, psycopg
run = pgperimeter.Perimeter(sys.argv[1], timeout=60).start("acme", "u1")
run.charge("0.01")
psycopg.connect(sys.argv[1]).execute('''SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
    WHERE usename = user AND datname = current_database() AND pid <> pg_backend_pid()''')"""
    subprocess.run([sys.executable, "-c", program, service_url.replace("127.0.0.1", "localhost")], check=True)
    assert books.endings() == [("cancelled", Decimal("0.01"))]


def test_a_child_that_is_forked_straight_after_a_call_exits_in_silence(service_url, books):
    program = """
import os, sys, pgperimeter
p = pgperimeter.Perimeter(sys.argv[1], timeout=60)
p.admit("acme", "u1"), p.admit("acme", "u1")
if os.fork():
    os.wait()
p.admit("acme", "u1")"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, service_url]
    assert subprocess.run(command, check=True, capture_output=True).stderr == b""
    assert len(books.runs()) == 4


def test_a_connection_that_is_cut_straight_after_a_call_costs_no_launch(p, service_url, books):
    others = "FROM pg_stat_activity WHERE application_name = 'pgperimeter' AND datname = current_database()"
    with psycopg.connect(service_url, autocommit=True) as other:
        for _ in range(5):
            assert p.admit("acme", "u1").admitted
            assert other.execute(f"SELECT pg_terminate_backend(pid, 60000) {others}").fetchall() == [(True,)]
