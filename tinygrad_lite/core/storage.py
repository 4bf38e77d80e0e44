"""A Value's numbers and gradient, and how users read and write them.

One invariant keeps every graph true to its forward pass: the array in `_numbers` is never written
to. Graphs share it freely, updates replace it, and `.data` hands out a copy.
"""

import weakref
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import UNOBSERVED, current_mode
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.protocol.exits import Exits


class Storage(Exits):
    """The half of `Value` that backpropagation only reads from and stores into."""

    _numbers: Array
    _grad: Array | None
    _lent: Array | None  # the writable copy that a leaf's `.data` handed out
    _shown_data: Array  # the read-only copy that an interior Value's `.data` handed out
    _shown_grad: Array  # the copy that `.grad` handed out
    _inputs: tuple[Any, ...]  # set by `Value`; a leaf has none

    __slots__ = ("_grad", "_lent", "_numbers", "_shown_data", "_shown_grad")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._numbers.shape  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return self._numbers.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._numbers.dtype  # type: ignore[no-any-return]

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
                new = np.zeros(self._numbers.shape, self._numbers.dtype)[()]
            else:
                new = self._conformed(new, ".grad")
        current_mode().observer.write(self, "_grad", new)

    @property
    def _array(self) -> Array:
        """`_numbers`, brought up to date with any writes to the array that `.data` lent out."""
        lent = self._lent  # read once: another thread may be here too
        if lent is not None:
            if lent.tobytes() != self._numbers.tobytes():
                self._numbers = lent.copy()
            # Let go of the loan. If it survives, someone still holds it and may write again.
            loan = weakref.ref(lent)
            self._lent = lent = None
            self._lent = loan()
        return self._numbers

    @_array.setter
    def _array(self, new: Array) -> None:
        self._numbers, self._lent = new, None

    def _read(self) -> Array:
        return current_mode().observer.read(self, "_array")

    def _take_out(self) -> Array:
        mode = current_mode()
        if mode.on_exit is not None and self._tracked:
            mode.on_exit(self)
        if mode.observer is UNOBSERVED:
            return self._numbers if self._lent is None else self._lent
        return as_operand(np.asarray(self._read()), "Value")  # a stand-in refuses

    def _conformed(self, new: Any, where: str) -> Array:
        """A private copy of `new` with this Value's shape and, for floats, its dtype."""
        if type(new) is type(self._numbers) is np.float64:
            return new
        new = as_operand(new, where)
        if isinstance(new, Storage):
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
