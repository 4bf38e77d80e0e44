"""A node of the graph: its numbers, and the record of the operation that made them."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from tinygrad_lite.core.backward import backward
from tinygrad_lite.core.mode import current_mode
from tinygrad_lite.core.storage import Storage
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.protocol.refusals import refuse_backward_keywords

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive

next_serial = itertools.count().__next__
NO_STATIC: dict[str, Any] = {}


class Value(Storage):
    """A scalar or tensor that remembers the operation that made it.

    `data` is a number, an array, or a list of them. A list of Values is stacked and keeps its
    graph. With `requires_grad=False` the Value is a constant.
    """

    name: str | None
    _tracked: bool
    _serial: int  # the order of creation: a node is always younger than its inputs
    _op: Primitive | None
    _inputs: tuple[Any, ...]  # Values and constants; a leaf has none
    _tracked_at: tuple[int, ...]  # the positions of the inputs that get a gradient
    _args: tuple[Array, ...]  # the inputs' numbers, as they were in the forward pass
    _static: dict[str, Any]  # keywords such as `axis`

    __slots__ = (  # noqa: RUF023
        "name", "_tracked", "_serial", "_op", "_inputs", "_tracked_at", "_args", "_static",
        "__weakref__",
    )  # fmt: skip

    def __init__(
        self, data: Any, name: str | None = None, *, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        source = as_operand(data, "Value")
        if dtype is not None:
            source = as_operand(source.astype(dtype), "Value")
        if requires_grad and source.dtype.kind != "f":
            source = source.astype(np.float64)
        if not isinstance(source, Value):
            self._record(private_copy(source))
        elif requires_grad and source._tracked:
            # Take over the record of a node that nobody else holds, and so stay in the graph.
            new = source.copy() if source is data else source
            self._record(
                new._numbers, new._op, new._inputs, new._tracked_at, new._args, new._static
            )
        else:
            self._record(source._read())
        self._tracked = requires_grad
        if name is not None:
            self.named(name)

    def _record(
        self,
        data: Array,
        op: Primitive | None = None,
        inputs: tuple[Any, ...] = (),
        tracked_at: tuple[int, ...] = (),
        args: tuple[Array, ...] = (),
        static: dict[str, Any] = NO_STATIC,
    ) -> Self:
        self._numbers = data
        self._op = op
        self._inputs = inputs
        self._tracked_at = tracked_at
        self._args = args
        self._static = static
        self._tracked = tracked_at != ()
        self._serial = next_serial()
        self.name = self._grad = self._lent = None
        return self

    def backward(self, grad: Any = None, **unknown: NoReturn) -> None:
        """Add this Value's gradient to `.grad` of every leaf behind it.

        A Value with several elements needs `grad`, the weight of each element.
        """
        if unknown:
            refuse_backward_keywords(unknown)
        backward(self, grad)

    def named(self, name: str) -> Self:
        """Set the name that pictures and explanations show, and return this same Value."""
        if not isinstance(name, str):
            raise TypeError(f"a Value's name is text, not {name!r}. For a vector, pass one list.")
        self.name = name
        return self

    def detach(self) -> Value:
        """The same numbers as a constant, through which no gradient flows."""
        return Value(self, self.name, requires_grad=False)

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this Value. Set it on a leaf to freeze or thaw it."""
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        self._require_leaf(".requires_grad")
        if tracked and self.dtype.kind != "f":
            self._array = self._array.astype(np.float64)
        current_mode().observer.write(self, "_tracked", bool(tracked))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles keep the numbers, name and gradient, but no history."""
        tracked = self._tracked and not self._inputs
        state = (getattr(self, "__dict__", None), {"name": self.name, "_tracked": tracked})
        return _restore, (type(self), self.numpy()[()], private_copy(self._grad)), state


def is_tracked(operand: Array) -> bool:
    return isinstance(operand, Value) and operand._tracked


def unwrapped(operand: Array) -> Array:
    """A Value's current numbers, uncopied and outside the graph. Anything else as it is."""
    return operand._read() if isinstance(operand, Value) else operand


def _restore(kind: type[Value], data: Array, grad: Array | None) -> Value:
    value = object.__new__(kind)._record(as_operand(data, "Value"))  # joblib passes memmaps
    value._grad = None if grad is None else as_operand(grad, ".grad")
    return value
