"""Turning what callers pass in into numbers, or refusing it."""

from typing import Any

import numpy as np

from tinygrad_lite.core import hooks
from tinygrad_lite.core.dispatch import FAMILIAR, is_foreign
from tinygrad_lite.core.operand import Operand
from tinygrad_lite.spellings import refuse_unreal

# A NumPy array or scalar, a Python number, or an Operand that stands in for one.
Array = Any

PYTHON_NUMBERS = (float, int, bool)
LARGE = 2**17  # bytes from which an array is worth the care of ops/memory.py


def as_operand(data: Any, where: str) -> Array:
    """Real numbers as a NumPy array or scalar, uncopied. A list that holds Values is stacked."""
    if type(data) is np.ndarray and data.ndim and data.dtype.kind in "fiub":
        return data
    if type(data) not in FAMILIAR and is_foreign(type(data)):
        return hooks.numbers_of(data, where)
    if isinstance(data, Operand):
        # A stand-in for a Python float becomes NumPy's float64, as the float itself would.
        return data.astype(np.float64) if data.__class__ is float else data  # type: ignore[comparison-overlap]
    if isinstance(data, (list, tuple)) and _holds_operand(data):
        # Python numbers stay as they are, to take the dtype of the Values beside them.
        return np.stack([x if type(x) in (int, float) else as_operand(x, where) for x in data])
    if getattr(type(data), "__array_ufunc__", True) is None:
        raise TypeError(f"{where}: a {type(data).__name__} does not work with NumPy's functions")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{where}: give rows of equal length. {error}") from None
    if array.dtype.kind not in "fiub":
        refuse_unreal(where, data, array.dtype)
        raise TypeError(
            f"{where} takes real numbers, but got {type(data).__name__} with dtype {array.dtype}. "
            "Convert it first, for example with np.asarray(data, dtype=float)."
        )
    return array if array.ndim else array[()]


def private_copy(array: Array) -> Array:
    """A copy that shares no write with the original. Scalars and stand-ins never change."""
    return array.copy("K") if type(array) is np.ndarray else array


def snapshot(array: Array) -> Array:
    """A copy for the graph. Nobody writes to it, so a large one may serve many Nodes."""
    is_large = type(array) is np.ndarray and array.nbytes >= LARGE // 4
    return hooks.shared_copy(array) if is_large else private_copy(array)


def _holds_operand(items: list[Any] | tuple[Any, ...], depth: int = 1) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Operand) for kind in kinds):
        return True
    if not any(issubclass(kind, (list, tuple)) for kind in kinds):
        return False
    if depth == 64:
        raise ValueError("a list holds itself, or is nested deeper than NumPy's limit of 64 axes")
    return any(_holds_operand(x, depth + 1) for x in items if isinstance(x, (list, tuple)))
