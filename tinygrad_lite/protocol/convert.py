"""Turning what callers pass in into numbers, or refusing it."""

from typing import Any

import numpy as np

from tinygrad_lite.protocol.operand import Operand

# A NumPy array or scalar, a Python number, or an Operand that stands in for one.
Array = Any


def as_operand(data: Any, where: str) -> Array:
    """Real numbers as a NumPy array or scalar, uncopied. A list that holds Values is stacked."""
    if isinstance(data, Operand):
        return data
    if type(data) is not np.ndarray:
        if isinstance(data, (list, tuple)) and _holds_operand(data):
            items = [item if type(item) is float else as_operand(item, where) for item in data]
            return np.stack(items)
        if isinstance(data, np.matrix) or (isinstance(data, np.ndarray) and hasattr(data, "mask")):
            raise TypeError(
                f"{where}: a {type(data).__name__} has arithmetic of its own, which would be lost. "
                "Pass a plain array, from np.asarray(matrix) or masked.filled(0)."
            )
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{where}: give rows of equal length. {error}") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"{where} takes real numbers, but got {type(data).__name__} with dtype {array.dtype}. "
            "Convert it first, for example with np.asarray(data, dtype=float)."
        )
    return array if array.ndim else array[()]


def private_copy(array: Array) -> Array:
    """A copy that no caller can write to. Scalars and stand-ins never change, so need none."""
    return array.copy("K") if type(array) is np.ndarray else array


def _holds_operand(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Operand) for kind in kinds):
        return True
    if not any(issubclass(kind, (list, tuple)) for kind in kinds):
        return False
    return any(_holds_operand(item) for item in items if isinstance(item, (list, tuple)))
