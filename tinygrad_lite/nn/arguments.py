"""Checking the settings and inputs that layers, losses and optimisers are given."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, as_operand
from tinygrad_lite.ops.labels import Labelled


def whole(owner: Any, name: str, value: Any, least: int = 1) -> int:
    """`value` as a Python int, if it is a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(
            f"{title(owner)}: {name} must be a whole number of at least {least}, not {value!r}"
        )
    return int(value)


def real(owner: Any, name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """`value` as a Python float, which unlike NumPy's leaves float32 arrays as they are."""
    if not isinstance(value, Real) or not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(
            f"{title(owner)}: {name} must be a finite number from {low} to {high}, not {value!r}"
        )
    return float(value)


def float_type(owner: Any, dtype: Any) -> np.dtype[Any]:
    if dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise TypeError(f"{title(owner)}: dtype must be np.float32 or np.float64, not {dtype!r}")
    checked: np.dtype[Any] = np.dtype(dtype)
    return checked


def floats(owner: Any, x: Any, like: Array = None) -> Array:
    """An input as floats. Plain data takes the dtype of `like`; a Value of floats keeps its own."""
    if isinstance(x, Value) and type(x) is not Labelled:
        if x.node.tracked or x.dtype.kind == "f":
            return x
    elif hasattr(x, "iloc"):
        x = from_table(title(owner), x)
    else:
        x = as_operand(x, title(owner))
    if like is None:
        return x if x.dtype.kind == "f" else x.astype(np.float64)
    return x if x.dtype == like.dtype else x.astype(like.dtype)


def from_table(where: str, table: Any) -> Array:
    """The numbers of a DataFrame or a Series. Columns of mixed types become floats."""
    array = np.asarray(table)
    if array.dtype != object:
        return as_operand(array, where)
    kinds = table.dtypes.items() if table.ndim == 2 else [(table.name, table.dtype)]
    if text := [name for name, dtype in kinds if dtype.kind not in "fiub"]:
        raise TypeError(
            f"{where}: column {text[0]!r} does not hold numbers. Encode it with "
            "pd.get_dummies or pd.factorize, or drop it."
        )
    return table.to_numpy(dtype=float, na_value=np.nan)


def all_index(numbers: Array, length: int) -> bool:
    """A quick yes for plain integers from 0 to `length` − 1. A no calls for the full check."""
    if type(numbers) is not np.ndarray or numbers.dtype.kind != "i" or not numbers.size:
        return False
    return bool(numbers.item(numbers.argmin()) >= 0 and numbers.item(numbers.argmax()) < length)


def first_offender(holds: Array, data: Array) -> str:
    """The first element of `data` at which `holds` is false, and its place, for a message."""
    index = np.argwhere(~np.atleast_1d(holds))[0].tolist()
    return f"{np.atleast_1d(data)[tuple(index)]} at index {index[0] if len(index) == 1 else index}"


def title(owner: Any) -> str:
    return owner if isinstance(owner, str) else type(owner).__name__
