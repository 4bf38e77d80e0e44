"""The way from a NumPy function, or a method of a Value, to our version of it."""

import inspect
from typing import Any

import numpy as np

from tinygrad_lite.core import Operand, Value, hooks
from tinygrad_lite.core.dispatch import FAMILIAR, IMPLEMENTATIONS, is_foreign
from tinygrad_lite.core.graph import next_serial
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.labels import call_on_tables
from tinygrad_lite.ops.unsupported import call_numpy, qualified_name
from tinygrad_lite.ops.views import Written
from tinygrad_lite.trees import flatten, unflatten

# These give a view, or their very argument, just where NumPy's do. Any other gives a new array.
MAY_ALIAS = {
    np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d,
    np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.linalg.matrix_transpose,
    np.flip, np.flipud, np.fliplr, np.rot90, np.split, np.array_split, np.vsplit, np.hsplit,
    np.dsplit, np.broadcast_to, np.broadcast_arrays, np.meshgrid, np.diagonal, np.diag, np.einsum,
    np.linalg.diagonal, np.linalg.matrix_power, np.astype, np.real, np.diff,
}  # fmt: skip


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Our version of `function`, with a result that is a view or a copy as NumPy's would be."""
    if kwargs and type(function) is np.ufunc:
        why = f"does not support {'=, '.join(kwargs)}= with a tracked Value"
        if "out" in kwargs:
            why += " (for `array += v`, start from tg.zeros, or write `array = array + v`)"
        return call_numpy(function, args, kwargs, why)
    start, given = next_serial(), (*args, *kwargs.values()) if kwargs else args
    if not FAMILIAR.issuperset(map(type, given)) and any(map(is_foreign, map(type, given))):
        result = call_on_tables(function, args, kwargs)
    elif ours := IMPLEMENTATIONS.get(function) or IMPLEMENTATIONS.get(qualified_name(function)):
        try:
            result = ours(*args, **kwargs)
        except TypeError:
            result = _mismatched(function, ours, args, kwargs)
    elif function.__name__ == "at" and isinstance(args[0], Operand):
        raise TypeError(f"{qualified_name(function)} cannot change a Value. Set v[i] in a loop.")
    else:
        result = call_numpy(function, args, kwargs, "has no derivative here")
    if type(function) is np.ufunc or function in MAY_ALIAS:
        return result
    if isinstance(result, Operand):  # the usual case, and the same as below
        return _on_its_own(result, start)
    results, structure = flatten(result)
    return unflatten(structure, [_on_its_own(x, start) for x in results])


def _on_its_own(result: Any, start: int) -> Any:
    """Our `np.tile` ends in a reshape, and `np.take` in an index. NumPy's give new arrays."""
    if not isinstance(result, Value):
        return result
    if type(result) is Written or result.node.serial < start:  # it is one of the arguments
        return result.astype(result.dtype)
    return value_of(result.node) if hasattr(result, "__sharing__") else result


def _mismatched(function: Any, ours: Any, args: Any, kwargs: Any) -> Any:
    """Handle the TypeError of our version, which may just lack one of NumPy's arguments."""
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as mismatch:
        if (given := _without_defaults(function, kwargs)) != kwargs.keys():
            return call(function, *args, **{key: kwargs[key] for key in given})
        return call_numpy(function, args, kwargs, f"is not supported in this form ({mismatch})")
    raise  # by a name, the error would hold its own frames and so the graph


def _without_defaults(function: Any, kwargs: dict[str, Any]) -> set[str]:
    """The keywords that ask for something. NumPy's own wrappers spell out `casting="same_kind"`."""
    try:
        known = inspect.signature(function).parameters
    except ValueError:  # before NumPy 2.4, those that are written in C have no signature
        return set(kwargs)
    usual = {key: (type(p.default), p.default) for key, p in known.items()}
    return {key for key, item in kwargs.items() if (type(item), item) != usual.get(key)}


hooks.call = call
