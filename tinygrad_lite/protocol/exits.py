"""The ways in which numbers leave a Value: `.item()`, `float()`, `np.asarray`, printing."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_lite.protocol.operand import Operand


class Exits(Operand):
    """Explicit exits work on any Value. Implicit ones would silently cut a tracked one's graph."""

    __slots__ = ()

    if TYPE_CHECKING:
        name: str | None
        _tracked: bool

        def _read(self) -> Any: ...
        def _take_out(self) -> Any: ...

    def item(self) -> Any:
        """The one number in this Value, as a Python number."""
        numbers = self._take_out()
        if numbers.size != 1:
            raise ValueError(
                f".item() needs one number, but the shape is {self.shape}. Use .numpy() for all."
            )
        return numbers.item()

    def numpy(self) -> Any:
        """A copy of the numbers, as a NumPy array."""
        return np.array(self._take_out())

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def _implicit_exit(self, how: str) -> Any:
        if self._tracked:
            raise TypeError(
                f"{how} would cut a tracked Value from its graph. To keep the gradient, use "
                "NumPy's functions (np.exp, not math.exp) and join Values with np.stack or "
                "np.concatenate. To take the numbers out on purpose, use .item() or .numpy()."
            )
        return self._read()

    def __float__(self) -> Any:
        return float(self._implicit_exit("float(), a math function or storing into an array"))

    def __int__(self) -> int:
        return int(self._implicit_exit("int()"))

    def __index__(self) -> int:
        return operator.index(self._implicit_exit("Use as an integer"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._implicit_exit("round()"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        how = "np.array or np.asarray (which np.r_, scipy.stats and a DataFrame's @ also call)"
        return np.array(self._implicit_exit(how), dtype=dtype)

    def __bool__(self) -> bool:
        numbers = self._read()
        if numbers.size != 1:
            raise ValueError(
                f"a Value of shape {self.shape} is neither true nor false. Use .any() or .all(), "
                "or np.where to choose element by element."
            )
        return bool(numbers)

    def __format__(self, spec: str) -> str:
        numbers = self._read()
        if spec and type(numbers) is np.ndarray:
            return np.array2string(numbers, formatter={"all": lambda number: format(number, spec)})
        return format(numbers, spec) if spec else repr(self)

    def __repr__(self) -> str:
        numbers, opening = self._read(), f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(numbers), separator=", ", prefix=opening)]
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if numbers.dtype != np.float64:
            parts.append(f"dtype={numbers.dtype}")
        if not self._tracked:
            parts.append("requires_grad=False")
        return f"{opening}{', '.join(parts)})"
