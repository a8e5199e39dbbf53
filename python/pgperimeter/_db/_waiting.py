"""Waiting for another thread's work, from an event loop or from blocking code.

A signal's handler can raise anywhere in the main thread, and leave a `threading.Event` or a
`concurrent.futures.Future` locked for good. So what is here shares no lock between threads.
"""

import asyncio
import copy
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial, wraps
from math import inf
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from pgperimeter._db._scopes import PerLoop
from pgperimeter.errors import PerimeterError, Unavailable

T = TypeVar("T")
P = ParamSpec("P")

ENGINE_THREAD = "pgperimeter-engine"
_SIGNAL_SECONDS = 0.1

_blocking = ContextVar("pgperimeter.blocking", default=False)

is_blocking = _blocking.get
"""Whether the caller is within `block`."""


def block(work: Awaitable[T]) -> T:
    """Do a coroutine's work in this thread. It must wait only for outcomes and `sleep`, which then block."""
    context = copy_context()
    context.run(_blocking.set, True)
    try:
        context.run(next, work.__await__())
    except StopIteration as returned:
        value: T = returned.value
        return value
    raise RuntimeError("blocking code awaited something that needs an event loop")


def blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of a method, for a class that keeps the method's object as `_inner`."""

    @wraps(method)
    def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return block(method(self._inner, *arguments, **options))

    return call


async def sleep(seconds: float) -> None:
    """Pause the caller."""
    await Outcome().wait(seconds)


class Mailbox:
    """Calls for a loop to make, in order. Those that come together wake it once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._calls: deque[Callable[[], object]] = deque()
        self._is_woken = False
        self._gathering: asyncio.AbstractEventLoop | None = None

    def put(self, call: Callable[[], object], *, gather: bool = False) -> None:
        """From any thread. With `gather`, the caller's loop first lets its other ready tasks put theirs."""
        self._calls.append(call)
        if not gather or is_blocking():
            self._wake()
        elif self._gathering is not (caller := asyncio.get_running_loop()):
            caller.call_soon(self._end_gathering)
            self._gathering = caller

    def _end_gathering(self) -> None:
        self._gathering = None
        self._wake()

    def _wake(self) -> None:
        if self._calls and not self._is_woken:
            try:
                self._is_woken = True
                self._schedule()
            except BaseException:  # a signal's, which must not leave other threads' calls unmade
                self._schedule()
                raise

    def _schedule(self) -> None:
        try:
            self.loop.call_soon_threadsafe(self._make_calls, context=Context())
        except RuntimeError:  # the loop is closed, so nobody waits there
            return

    def _make_calls(self) -> None:
        self._is_woken = False
        try:
            while self._calls:
                self._calls.popleft()()
        finally:
            self._wake()


running_mailbox = PerLoop(lambda: Mailbox(asyncio.get_running_loop()))


class Outcome(Generic[T]):
    """A value or an error that is yet to come, for any thread or loop. To stop waiting stops nothing."""

    _value: T

    def __init__(self) -> None:
        self.done = False
        self.error: Exception | None = None
        self._callbacks: list[Callable[[], object]] = []

    def set(self, value: T) -> None:
        """Give the value, unless the outcome has come already."""
        if not self.done:
            self._value, self.done = value, True
            self._call_back()

    def fail(self, error: Exception) -> None:
        """Give the error. Each outcome has its own copy, or that would gather every waiter's traceback."""
        if not self.done:
            own = copy.copy(error) if isinstance(error, PerimeterError) else error
            own.__cause__ = error.__cause__
            self.error, self.done = own, True
            self._call_back()

    def then(self, callback: Callable[[], object]) -> None:
        """Call back once it has come, in whichever thread finds that."""
        self._callbacks.append(callback)
        if self.done:
            self._call_back()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it came in time."""
        if self.done:
            return True
        if is_blocking():
            self._block_for(inf if seconds is None else seconds)
        else:
            await self._suspend_for(seconds)
        return self.done

    async def result(self) -> T:
        """Return the value, or raise the error."""
        if not await self.wait():
            raise Unavailable("a finalizer cannot wait for PostgreSQL")
        if self.error:
            raise self.error
        return self._value

    def _call_back(self) -> None:
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:  # another thread took it
                return
            callback()

    def _block_for(self, seconds: float) -> None:
        if sys.is_finalizing() or _is_engine():
            return  # the garbage collector is calling, and the engine cannot run meanwhile
        pending, deadline = threading.Lock(), time.monotonic() + seconds
        pending.acquire()
        self.then(pending.release)
        while not self.done and (left := deadline - time.monotonic()) > 0:
            # A signal that comes just before the wait does not interrupt it, and is handled only after it.
            pending.acquire(timeout=min(left, _SIGNAL_SECONDS))

    async def _suspend_for(self, seconds: float | None) -> None:
        mailbox, thread = running_mailbox(), threading.get_ident()
        came: asyncio.Future[None] = mailbox.loop.create_future()
        wake = partial(resolve, came, None)

        def callback() -> None:
            if threading.get_ident() == thread and not mailbox.loop.is_closed():
                wake()
            else:
                # Woken at a batch's first answer, callers would come back in smaller batches.
                mailbox.put(wake, gather=_is_engine())

        self.then(callback)
        timer = None if seconds is None else mailbox.loop.call_later(seconds, wake)
        try:
            await came
        finally:
            if timer:
                timer.cancel()
            if not self.done:
                with suppress(ValueError):
                    self._callbacks.remove(callback)


def _is_engine() -> bool:
    return threading.current_thread().name == ENGINE_THREAD


def resolve(future: asyncio.Future[T], value: T) -> None:
    """Give a future its value, unless it has one or was cancelled."""
    if not future.done():
        future.set_result(value)
