"""Running a plan: a generator that yields each step it needs, and is sent the reply or thrown the error.

Logic that is written as a plan serves both sync and async callers.
"""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar, cast

from pgperimeter.errors import PerimeterError

Step = TypeVar("Step")
T = TypeVar("T")


def run(plan: Generator[Step, Any, T], perform: Callable[[Step], Any]) -> T:
    """Perform each step, and return the plan's result."""
    try:
        step = next(plan)
        while True:
            try:
                reply = perform(step)
            except PerimeterError as error:
                step = plan.throw(error)
            else:
                step = plan.send(reply)
    except StopIteration as end:
        return cast(T, end.value)


async def run_async(plan: Generator[Step, Any, T], perform: Callable[[Step], Awaitable[Any]]) -> T:
    """As `run`, awaiting each step."""
    try:
        step = next(plan)
        while True:
            try:
                reply = await perform(step)
            except PerimeterError as error:
                step = plan.throw(error)
            else:
                step = plan.send(reply)
    except StopIteration as end:
        return cast(T, end.value)
