"""Turning the graph off and on: the simplest interpreter, and `no_grad`."""

import functools
import inspect
from typing import Any, Self, cast, overload

from tinygrad_lite.core import current
from tinygrad_lite.core.dispatch import Function
from tinygrad_lite.core.interpreters import Interpreter


class Recording(Interpreter):
    """Turns the recording of a graph on or off, and changes no numbers."""

    def __init__(self, recording: bool) -> None:
        self._wanted = recording

    def __enter__(self) -> Self:
        super().__enter__()
        self.recording, self.plain = self._wanted, self.outer.plain
        self.write = self.outer.write  # type: ignore[method-assign]  # see `write_all`
        return self


class _NoGrad:
    def __enter__(self) -> None:
        Recording(False).__enter__()  # a new one each time, so that blocks may nest or overlap

    def __exit__(self, *exception: object) -> None:
        current().__exit__()

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"no_grad cannot decorate the generator {function.__name__}: the mode would leak "
                "to its caller at each yield. Put `with tg.no_grad():` between the yields."
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


@overload
def no_grad() -> _NoGrad: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Any = None) -> Any:
    """Record no graph, in this thread or task: `with tg.no_grad():` or `@tg.no_grad()`."""
    return _NoGrad() if function is None else _NoGrad()(function)
