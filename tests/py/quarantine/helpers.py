"""Lets one test drive both the sync and the async gate."""

import asyncio
import inspect
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PATIENT = 1.5
"""A deadline for tests of counting, which a loaded machine must not turn into tests of failing open."""


class Blocking:
    """An async object, called from threads."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *a, **k: asyncio.run_coroutine_threadsafe(found(*a, **k), self._loop).result()


@contextmanager
def background_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def at_once(calls):
    """Run the calls in a thread each, started together, and give their results."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def eventually(condition):
    """Wait until the condition gives something true, and return that."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def client(url):
    return redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), decode_responses=True)


@contextmanager
def frozen(server):
    """The server accepts connections and answers nothing."""
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)
