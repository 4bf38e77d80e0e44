"""The way from a NumPy function, or a method of a Value, to our version of it."""

import inspect
from typing import Any

import numpy as np

from tinygrad_lite.core import Operand, hooks
from tinygrad_lite.core.dispatch import FAMILIAR, IMPLEMENTATIONS, is_foreign
from tinygrad_lite.core.graph import next_serial
from tinygrad_lite.ops.aliasing import as_in_numpy
from tinygrad_lite.ops.labels import call_on_tables
from tinygrad_lite.ops.unsupported import call_numpy, qualified_name


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Our version of `function`, with a result that is a view or a copy as NumPy's would be."""
    if kwargs and type(function) is np.ufunc:
        why = f"does not support {'=, '.join(kwargs)}= with a tracked Value"
        if "out" in kwargs:
            why += " (for `array += v`, start from tg.zeros, or write `array = array + v`)"
        return call_numpy(function, args, kwargs, why)
    if function is np.astype and not kwargs.get("copy", True) and args[0].dtype == args[1]:
        return args[0]
    start = next_serial()
    if not FAMILIAR.issuperset(map(type, args)) and any(map(is_foreign, map(type, args))):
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
    if type(function) is np.ufunc:  # which always makes a new array
        return result
    return as_in_numpy(result, start, function, args, kwargs)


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
    known = inspect.signature(function).parameters if hasattr(function, "__wrapped__") else {}
    usual = {key: (type(p.default), p.default) for key, p in known.items()}
    return {key for key, item in kwargs.items() if (type(item), item) != usual.get(key)}


hooks.call = call
