"""Interpreters stand between the engine and NumPy. They stack, one stack to a thread or task."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tinygrad_lite.core.graph import Node
    from tinygrad_lite.core.primitive import Primitive

_LIBRARIES = ("tinygrad_lite", "numpy")


class Interpreter:
    """Inside its `with` block it sees all that the engine does, and by default hands that on."""

    outer: Interpreter
    recording: bool  # whether operations are added to the graph
    concrete: bool  # whether each array's numbers are known, as they are not under `jit` or `vmap`
    traced = False  # whether not even a NaN can be looked for, as under `jit`
    plain = False  # whether the whole stack computes as NumPy does, so `apply` can be skipped

    def __enter__(self) -> Self:
        self.outer = current()
        self.recording, self.concrete = self.outer.recording, self.outer.concrete
        self.traced = self.outer.traced
        _top.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _top.set(current().outer)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        """Compute one operation, tracked or not."""
        return self.outer.apply(op, args, params)

    def read(self, owner: Any, attribute: str) -> Any:
        """Get state that outlives a step, such as a leaf's `out` or an optimiser's moments."""
        return self.outer.read(owner, attribute)

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        self.outer.write(owner, attribute, new)

    def run_backward(self, order: list[Node], run: Callable[[], Any]) -> Any:
        """Make a backward pass with masks over these Nodes, by calling `run`."""
        return run() if self.outer is self else self.outer.run_backward(order, run)

    def on_nan(self, node: Node, grad: Any) -> None:
        """Given `grad`, the rules of `node` have made a NaN that reached a result."""
        self.outer.on_nan(node, grad)


class _Eager(Interpreter):
    """The bottom of every stack, which does the work."""

    read, write = staticmethod(getattr), staticmethod(setattr)  # type: ignore[assignment]

    def __init__(self) -> None:
        self.outer = self
        self.recording = self.concrete = self.plain = True

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        return op.forward(*args, **params)

    def on_nan(self, node: Node, grad: Any) -> None:
        warnings.warn(
            f"the backward pass through {node.op.name} made a NaN gradient. Where a slope is "
            "infinite or undefined, move off that point, or leave the element out with np.where. "
            "`with tg.trace_nan():` shows the line and the numbers.",
            RuntimeWarning,
            stacklevel=users_frame()[0],
        )


def users_frame() -> tuple[int, FrameType]:
    """The nearest caller outside this package and NumPy, after its depth as a `stacklevel`."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        depth, frame = depth + 1, frame.f_back
    return depth, frame


EAGER: Interpreter = _Eager()
_top = ContextVar("tinygrad_lite_interpreter", default=EAGER)
current = _top.get
