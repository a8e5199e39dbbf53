import asyncio
import os
import subprocess
import sys
import time
from functools import partial
from itertools import count

import pytest

from pgperimeter import AsyncQuarantine, BadArgument, Quarantine
from pgperimeter.quarantine import ApiKey, _deadline

from .helpers import PATIENT, at_once, client, eventually

SENTENCE = "Rate spike: 61 dispatches in 60s (limit 60) — quarantined for 300s"
ONE = {"spike_limit": 1}


def test_the_sixty_first_dispatch_begins_a_quarantine(gate):
    passes = [gate.check("acme", "intake") for _ in range(60)]
    assert all(verdict.allowed and not verdict.skipped and verdict.retry_after is None for verdict in passes)
    first, second = gate.check("acme", "intake"), gate.check("acme", "intake")
    assert (first.allowed, first.retry_after, first.message, first.began) == (False, 300, SENTENCE, True)
    assert (second.allowed, second.message, second.began) == (False, SENTENCE, False)


def test_later_refusals_count_down_and_neither_count_nor_extend(gate, redis_url):
    for _ in range(61):
        gate.check("acme", "intake")
    with client(redis_url) as redis:
        [key] = redis.keys("*:quarantine:*")
        redis.pexpire(key, 100_000)
        verdict = gate.check("acme", "intake", {"spike_limit": 1000})
        assert (verdict.allowed, verdict.message) == (False, SENTENCE)
        assert 70 < verdict.retry_after <= 100
        assert redis.pttl(key) <= 100_000
        assert redis.keys("*:counter:*") == []


def test_a_quarantine_ends_by_itself_with_a_clear_counter(gate):
    limits = {"spike_limit": 2, "quarantine_seconds": 1}
    assert [gate.check("acme", "a", limits).allowed for _ in range(3)] == [True, True, False]
    eventually(lambda: gate.quarantined("acme") == [])
    assert [gate.check("acme", "a", limits).allowed for _ in range(3)] == [True, True, False]


def test_the_window_starts_at_the_first_dispatch_and_does_not_slide(gate, redis_url):
    gate.check("acme", "a")
    with client(redis_url) as redis:
        [key] = redis.keys("*:counter:*")
        assert 30 < redis.ttl(key) <= 60
        redis.expire(key, 20)
        gate.check("acme", "a")
        assert redis.ttl(key) <= 20


def test_limits_come_from_the_check_then_the_constructor(open_gate, redis_url):
    gate = open_gate(redis_url, spike_limit=0, spike_window_seconds=7, quarantine_seconds=9)
    verdict = gate.check("acme", "a", {"quarantine_seconds": 11, "burst": 120})
    assert verdict.message == "Rate spike: 1 dispatches in 7s (limit 0) — quarantined for 11s"


def test_no_two_subjects_share_a_counter(gate):
    subjects = [
        ("a:b", "c"),
        ("a", "b:c"),
        ("a%3Ab", "c"),
        ("a}:counter:agent:b", "c"),
        ("a", "b}:counter:agent:c"),
        ("A", "c"),
        ("a", "C"),
        ("a", "c"),
        ("a", "é 中 *"),
        ("a", ApiKey("7")),
        ("a", "key:7"),
        ("a", "agent:key:7"),
    ]
    assert all(gate.check(*subject, ONE).allowed for subject in subjects)
    assert all(gate.check(*subject, ONE).began for subject in subjects)


def test_a_burst_from_threads_and_two_gates_counts_exactly(open_gate, redis_url):
    gates = [open_gate(redis_url), open_gate(redis_url)]
    verdicts = at_once([partial(gate.check, "acme", "a") for gate in gates * 150])
    assert sum(verdict.allowed for verdict in verdicts) == 60
    assert sum(verdict.began for verdict in verdicts) == 1


async def test_a_burst_of_tasks_counts_exactly_on_one_connection(redis_url):
    with client(redis_url) as redis:
        before = redis.info("stats")["total_connections_received"]
        async with AsyncQuarantine(redis_url, deadline=PATIENT) as gate:
            verdicts = await asyncio.gather(*(gate.check("acme", "a") for _ in range(3000)))
        assert redis.info("stats")["total_connections_received"] == before + 1
    assert [verdict.allowed for verdict in verdicts] == [True] * 60 + [False] * 2940


async def test_a_check_leaves_no_task_on_its_callers_loop(redis_url):
    async with AsyncQuarantine(redis_url, deadline=PATIENT) as gate:
        before = asyncio.all_tasks()
        assert (await gate.check("acme", "a")).allowed
        assert asyncio.all_tasks() == before


async def test_a_blocked_event_loop_does_not_open_the_gate(redis_url):
    async with AsyncQuarantine(redis_url, deadline=1) as gate:
        check = asyncio.create_task(gate.check("acme", "a"))
        await asyncio.sleep(0)
        time.sleep(1)
        assert not (await check).skipped


async def test_a_flood_that_keeps_the_event_loop_busy_does_not_open_the_gate(redis_url):
    async def dispatch(number):
        await asyncio.sleep(0)
        if number % 1000 == 0:
            time.sleep(0.15)
        return await gate.check("acme", "a")

    async with AsyncQuarantine(redis_url, deadline=1) as gate:
        await gate.throttle("acme", "a", 600)
        assert not any(verdict.allowed for verdict in await asyncio.gather(*map(dispatch, range(12_000))))


async def test_a_lost_script_is_no_timeout_however_slow_our_own_threads_are(redis_url, monkeypatch):
    monkeypatch.setattr(_deadline, "monotonic", count(time.monotonic(), 10).__next__)
    async with AsyncQuarantine(redis_url, deadline=PATIENT) as gate:
        with client(redis_url) as redis:
            redis.script_flush()
        await asyncio.gather(*(gate.check("acme", "a") for _ in range(100)))
        assert gate.skipped_checks == 0


@pytest.mark.parametrize("gate_class", [Quarantine, AsyncQuarantine])
def test_a_forked_child_checks_on_connections_of_its_own(redis_url, gate_class):
    gate = gate_class(redis_url, spike_limit=2, deadline=PATIENT)

    def check():
        verdict = gate.check("acme", "a")
        return verdict if gate_class is Quarantine else asyncio.run(verdict)

    check()
    if not (child := os.fork()):
        os._exit(check().skipped)
    assert os.waitpid(child, 0)[1] == 0
    assert check().began


async def test_a_cancelled_check_does_not_shift_the_others_replies(redis_url):
    async with AsyncQuarantine(redis_url, deadline=PATIENT) as gate:
        await gate.throttle("acme", "bad", 60)
        cancelled, kept = (asyncio.create_task(gate.check("acme", agent)) for agent in ("bad", "good"))
        for _ in range(2):
            await asyncio.sleep(0)
        cancelled.cancel()
        assert (await kept).allowed
        assert not (await gate.check("acme", "bad")).allowed


def test_a_check_is_one_script_call(gate, redis_url):
    gate.check("acme", "a")
    with client(redis_url) as redis:
        redis.config_resetstat()
        for _ in range(100):
            gate.check("acme", "a")
        calls = redis.info("commandstats")
    assert calls["cmdstat_evalsha"]["calls"] == 100
    assert "cmdstat_eval" not in calls


def test_the_url_chooses_the_database(open_gate, redis_url):
    other = redis_url.removesuffix("/0") + "/3"
    open_gate(other).check("acme", "a")
    with client(redis_url) as zero, client(other) as three:
        assert (zero.dbsize(), three.dbsize()) == (0, 1)


@pytest.mark.parametrize("bad", ["", "x" * 256, "é" * 128, "a\0b", "a\nb", "\ud800", None, 7])
def test_a_malformed_id_is_an_error_that_names_it(gate, bad):
    with pytest.raises(BadArgument, match="tenant"):
        gate.check(bad, "a")
    with pytest.raises(BadArgument, match="agent"):
        gate.check("acme", bad)


@pytest.mark.parametrize("bad", [0, -1, 1.5, "60", None, 2**31])
def test_a_malformed_limit_is_an_error_that_writes_nothing(gate, redis_url, bad):
    with pytest.raises(BadArgument, match="spike_window_seconds"):
        gate.check("acme", "a", {"spike_window_seconds": bad})
    with client(redis_url) as redis:
        assert redis.dbsize() == 0


@pytest.mark.parametrize("gate_class", [Quarantine, AsyncQuarantine])
@pytest.mark.parametrize("url", ["127.0.0.1:1", "redis://127.0.0.1:port", "redis://127.0.0.1:1?colour=red"])
def test_a_malformed_url_is_an_error_and_not_an_open_gate(gate_class, url):
    with pytest.raises(BadArgument, match="Redis URL"):
        gate_class(url)


def test_the_gate_loads_no_database_driver_or_web_stack():
    code = "import sys; from pgperimeter import AsyncQuarantine, Quarantine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "redis" in loaded.split()
    assert not {"alembic", "sqlalchemy", "psycopg", "fastapi", "starlette", "uvicorn"} & set(loaded.split())
