"""Makes a plan into a method of either client, so that its arguments and docstring are written once."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from pgperimeter.client.plan import Plan, T

P = ParamSpec("P")


def _describe(method: Any, plan: Callable[..., Plan[Any]]) -> None:
    """Let `help` show the plan's arguments and result."""
    signature = inspect.signature(plan)
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    wraps(plan)(method).__dict__["__signature__"] = signature.replace(
        parameters=[this, *signature.parameters.values()],
        return_annotation=signature.return_annotation.__args__[-1],
    )


def blocking(plan: Callable[P, Plan[T]]) -> Callable[Concatenate[Any, P], T]:
    """A method of `Perimeter`."""

    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._database.perform(plan(*args, **kwargs))
        return result

    _describe(method, plan)
    return method


def awaiting(plan: Callable[P, Plan[T]]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A method of `AsyncPerimeter`."""

    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await self._database.perform(plan(*args, **kwargs))
        return result

    _describe(method, plan)
    return method
