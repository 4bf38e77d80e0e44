"""A node of the graph: its numbers, its gradient, and the record of what made it.

One invariant keeps every graph true to its forward pass: the array in `_data` is never written
to. Graphs share it freely, updates replace it, and `.data` hands out a copy.
"""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinygrad_lite.core.backward import backward
from tinygrad_lite.core.mode import UNOBSERVED, current_mode
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.protocol.exits import Exits

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive

next_serial = itertools.count().__next__
NO_STATIC: dict[str, Any] = {}


class Value(Exits):
    """A scalar or tensor that remembers the operation that made it.

    `data` is a number, an array, or a list of them. A list of Values is stacked and keeps its
    graph. With `requires_grad=False` the Value is a constant.
    """

    name: str | None
    _data: Array
    _grad: Array | None
    _tracked: bool
    _serial: int  # the order of creation: a node is always younger than its inputs
    _op: Primitive | None
    _inputs: tuple[Any, ...]  # Values and constants; a leaf has none
    _tracked_at: tuple[int, ...]  # the positions of the inputs that get a gradient
    _args: tuple[Array, ...]  # the inputs' numbers, as they were in the forward pass
    _static: dict[str, Any]  # keywords such as `axis`
    _lent: Array | None  # the writable copy that a leaf's `.data` handed out
    _shown_data: Array  # the read-only copy that an interior Value's `.data` handed out
    _shown_grad: Array  # the copy that `.grad` handed out

    __slots__ = (  # noqa: RUF023
        "name", "_data", "_grad", "_tracked", "_serial", "_op", "_inputs", "_tracked_at", "_args",
        "_static", "_lent", "_shown_data", "_shown_grad", "__weakref__",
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
            link = source.copy() if source is data else source
            self._record(link._data, link._op, link._inputs, link._tracked_at, link._args)
            self._static = link._static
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
        self._data = data
        self._op = op
        self._inputs = inputs
        self._tracked_at = tracked_at
        self._args = args
        self._static = static
        self._tracked = tracked_at != ()
        self._serial = next_serial()
        self.name = self._grad = self._lent = None
        return self

    def backward(self, grad: Any = None) -> None:
        """Add this Value's gradient to `.grad` of every leaf behind it.

        A Value with several elements needs `grad`, the weight of each element.
        """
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
    def shape(self) -> tuple[int, ...]:
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return self._data.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype  # type: ignore[no-any-return]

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

    @property
    def data(self) -> Any:
        """The numbers. Writing to a leaf's changes it from now on, and no earlier graph."""
        numbers = self._take_out()
        if type(numbers) is not np.ndarray:
            return numbers
        if self._inputs:
            if not hasattr(self, "_shown_data"):
                self._shown_data = np.broadcast_to(numbers.copy(), self.shape)  # read-only
            return self._shown_data
        if self._lent is None:
            self._lent = numbers.copy()
        return self._lent

    @data.setter
    def data(self, new: Any) -> None:
        self._require_leaf(".data")
        if new is None or new is not self._lent:  # `p.data -= step` hands the loan back
            current_mode().observer.write(self, "_array", self._conformed(new, ".data"))

    @property
    def grad(self) -> Any:
        """None until computed, then a NumPy scalar or array of this Value's shape and dtype."""
        observer = current_mode().observer
        grad = observer.read(self, "_grad")
        if type(grad) is np.ndarray and grad is not getattr(self, "_shown_grad", None):
            if not grad.shape:
                return grad[()]
            # Rules pass one array on to many nodes, so each gets its own when it is first read.
            grad = self._shown_grad = grad.copy()
            grad.flags.writeable = not self._inputs
            observer.write(self, "_grad", grad)
        return grad

    @grad.setter
    def grad(self, new: Any) -> None:
        if new is not None:
            self._require_leaf(".grad")
            if isinstance(new, (int, float)) and new == 0:
                new = np.zeros(self._data.shape, self._data.dtype)[()]
            else:
                new = self._conformed(new, ".grad")
        current_mode().observer.write(self, "_grad", new)

    @property
    def _array(self) -> Array:
        """`_data`, brought up to date with any writes to the array that `.data` lent out."""
        lent = self._lent  # read once: another thread may be here too
        if lent is not None:
            if lent.tobytes() != self._data.tobytes():
                self._data = lent.copy()
            # Let go of the loan. If it survives, someone still holds it and may write again.
            loan = weakref.ref(lent)
            self._lent = lent = None
            self._lent = loan()
        return self._data

    @_array.setter
    def _array(self, new: Array) -> None:
        self._data, self._lent = new, None

    def _read(self) -> Array:
        return current_mode().observer.read(self, "_array")

    def _take_out(self) -> Array:
        mode = current_mode()
        if mode.on_exit is not None and self._tracked:
            mode.on_exit(self)
        if mode.observer is UNOBSERVED:
            return self._data if self._lent is None else self._lent
        return as_operand(np.asarray(self._read()), "Value")  # a stand-in refuses

    def _conformed(self, new: Any, where: str) -> Array:
        """A private copy of `new` with this Value's shape and, for floats, its dtype."""
        if type(new) is type(self._data) is np.float64:
            return new
        new = as_operand(new, where)
        if isinstance(new, Value):
            new = new._implicit_exit(f"Passing it as {where}")
        if new.shape != self.shape:
            raise ValueError(
                f"{where} must have the Value's shape {self.shape}, but got {new.shape}. "
                "Reshape it, or fill the Value with np.full(v.shape, c)."
            )
        return new.astype(self.dtype) if self.dtype.kind == "f" else private_copy(new)

    def _require_leaf(self, attribute: str) -> None:
        if self._inputs:
            raise AttributeError(
                f"{attribute} of a computed Value is read-only. Change the leaves and compute it "
                "again, or start a new leaf with Value(v.numpy())."
            )

    def _has_aliases(self) -> bool:
        return self.shape != () or (not self._inputs and self._grad is not None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles keep the numbers, name and gradient, but no history."""
        tracked = self._tracked and not self._inputs
        state = (getattr(self, "__dict__", None), {"name": self.name, "_tracked": tracked})
        return _restore, (type(self), self.numpy()[()], private_copy(self._grad)), state


def is_tracked(operand: Array) -> bool:
    return isinstance(operand, Value) and operand._tracked


def _restore(kind: type[Value], data: Array, grad: Array | None) -> Value:
    value = object.__new__(kind)._record(as_operand(data, "Value"))  # joblib passes memmaps
    value._grad = None if grad is None else as_operand(grad, ".grad")
    return value
