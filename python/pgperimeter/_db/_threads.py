"""The clients' private event loop, and threads for what blocks.

All are daemons. The standard library's executors refuse work once the main thread has ended, which is just
when a client must connect to book its last runs.
"""

import asyncio
import selectors
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from pgperimeter._db._scopes import PerProcess
from pgperimeter._db._waiting import ENGINE_THREAD, Mailbox, Outcome, is_blocking

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_IDLE_SECONDS = 10  # after which a thread with no job ends
_MOST_SKIPPED = 3

_idle_threads: PerProcess[list[SimpleQueue[Callable[[], None]]]] = PerProcess(list)


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a function that blocks, without holding up an event loop."""
    if is_blocking():
        return function(*arguments)
    outcome: Outcome[T] = Outcome()

    def job() -> None:
        try:
            outcome.set(function(*arguments))
        except Exception as error:
            outcome.fail(error)
        except BaseException as error:  # such as SystemExit, which is for this thread alone
            outcome.fail(RuntimeError(f"a thread's work raised {type(error).__name__}"))

    try:
        _idle_threads().pop().put(job)
    except IndexError:
        try:
            threading.Thread(target=_serve, args=([job],), name="pgperimeter", daemon=True).start()
        except RuntimeError:  # a program that is exiting can start no thread
            job()
    return await outcome.result()


def _serve(jobs: list[Callable[[], None]]) -> None:
    inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
    while jobs:
        jobs.pop()()
        _idle_threads().append(inbox)
        try:
            jobs.append(inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            try:
                _idle_threads().remove(inbox)
            except ValueError:  # somebody has just chosen this thread
                jobs.append(inbox.get())


class _Selector(selectors.SelectSelector if sys.platform == "win32" else selectors.PollSelector):  # type: ignore[misc]
    """Not epoll, whose registrations a forked child would share, and could undo as it exits."""

    _skipped = 0

    def select(self, timeout: float | None = None) -> Any:
        """A loop with work in hand looks at its sockets only now and then, as each look gives up the GIL."""
        if timeout == 0 and self._skipped < _MOST_SKIPPED:
            self._skipped += 1
            return []
        self._skipped = 0
        return super().select(timeout)


class _PrivateLoop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        if executor is None:
            return self.create_task(in_thread(func, *args))
        return super().run_in_executor(executor, func, *args)


class _PrivateMailbox(Mailbox):
    """It has a bell of its own, which takes the loop fewer steps to answer than `call_soon_threadsafe`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self._button, self._bell = socket.socketpair()
        Context().run(loop.add_reader, self._bell, self._answer)

    def _schedule(self) -> None:
        self._button.send(b"\0")

    def _answer(self) -> None:
        self._bell.recv(64)
        self._make_calls()


def _run_for_good(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(KeyboardInterrupt, SystemExit):  # a job can get one as the result of its caller's work
            loop.run_forever()


def _start_private_loop() -> Mailbox:
    mailbox = _PrivateMailbox(_PrivateLoop(_Selector()))
    threading.Thread(target=_run_for_good, args=[mailbox.loop], name=ENGINE_THREAD, daemon=True).start()
    return mailbox


private_mailbox = PerProcess(_start_private_loop)
