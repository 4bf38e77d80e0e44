"""What the engine is doing in this thread or task: recording or not, and who is watching."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive
    from tinygrad_lite.core.value import Value

Function = TypeVar("Function", bound=Callable[..., Any])


class Observer:
    """The engine's one hook. This class just does the work; `jit` and `trace_nan` extend it."""

    # State that outlives a step (weights, gradients, moments) is reached through these two.
    read: Callable[[Any, str], Any] = staticmethod(getattr)
    write: Callable[[Any, str, Any], None] = staticmethod(setattr)

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        """Compute one operation, tracked or not."""
        return op.forward(*args, **static)

    def around_rules(self, send_back: Function) -> Function:
        """Wrap the function that runs one node's rules in a backward pass."""
        return send_back


@dataclass(slots=True)
class Mode:
    recording: bool
    observer: Observer
    on_exit: Callable[[Any], None] | None  # may veto taking a tracked Value's numbers out
    outer: Mode | None  # the mode to go back to


UNOBSERVED = Observer()
_mode = ContextVar("tinygrad_lite_mode", default=Mode(True, UNOBSERVED, None, None))  # noqa: B039
current_mode = _mode.get


@dataclass(slots=True)
class using:
    """Change some parts of the mode inside a `with` block, or for a decorated function."""

    recording: bool | None = None
    observer: Observer | None = None
    on_exit: Callable[[Value], None] | None = None

    def __enter__(self) -> None:
        outer = _mode.get()
        recording = outer.recording if self.recording is None else self.recording
        observer = self.observer or outer.observer
        _mode.set(Mode(recording, observer, self.on_exit or outer.on_exit, outer))

    def __exit__(self, *exception: object) -> None:
        mode = _mode.get()
        _mode.set(mode.outer or mode)  # a paused generator may be closed from another thread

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
def no_grad() -> using: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Any = None) -> Any:
    """Record no graph, in this thread or task: `with tg.no_grad():` or `@tg.no_grad()`."""
    return using(recording=False) if function is None else using(recording=False)(function)
