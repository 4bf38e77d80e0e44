"""A NumPy call that has no version here. Only untracked Values may go on to NumPy's own."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Operand
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS, dispatch, implements
from tinygrad_lite.spellings import KEYWORDS, called_function, refuse_keywords, remedy_for


@implements(LookupError)
def _missing(function: Any) -> Callable[..., Any]:
    def on_constants(*args: Any, **kwargs: Any) -> Any:
        return call_numpy(function, args, kwargs, "has no derivative here")

    return IMPLEMENTATIONS.get(qualified_name(function), on_constants)


@implements(TypeError)
def _mismatched(function: Any, ours: Any, args: Any, kwargs: Any) -> Any:
    """Handle the TypeError of our version, which may just lack one of NumPy's arguments."""
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as mismatch:
        if (given := _without_defaults(function, kwargs)) != kwargs.keys():
            return dispatch(function, *args, **{key: kwargs[key] for key in given})
        return call_numpy(function, args, kwargs, f"is not supported in this form ({mismatch})")
    raise  # by a name, the error would hold its own frames and so the graph


@implements(Operand.__array_ufunc__)
def _with_keywords(ufunc: np.ufunc, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    why = f"does not support {'=, '.join(kwargs)}= with a tracked Value"
    if "out" in kwargs:
        why += " (for `array += v`, start from tg.zeros, or write `array = array + v`)"
    return call_numpy(ufunc, args, kwargs, why)


def _without_defaults(function: Any, kwargs: dict[str, Any]) -> set[str]:
    """The keywords that ask for something. NumPy's own wrappers spell out `casting="same_kind"`."""
    known = inspect.signature(function).parameters if hasattr(function, "__wrapped__") else {}
    usual = {key: (type(p.default), p.default) for key, p in known.items()}
    return {key for key, item in kwargs.items() if (type(item), item) != usual.get(key)}


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], why: str) -> Any:
    """Run NumPy's own function on constants. A tracked Value would be cut from its graph."""
    name = qualified_name(function)
    refuse_keywords(name, kwargs.keys() & KEYWORDS)

    def plain(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if not hasattr(type(item), "__is_familiar__"):  # which every Operand has
            return item
        if getattr(item, "requires_grad", False):
            called = called_function()
            culprit = f"{called} calls {name}, which" if called else name
            raise TypeError(f"{culprit} {why}. {remedy_for(called or name)}") from None
        numbers = np.asarray(item)
        numbers.flags.writeable = False  # it is a copy, so a write to it would be lost
        return numbers

    return function(*plain(args), **{key: plain(item) for key, item in kwargs.items()})


def qualified_name(function: Any) -> str:
    """The name that users type, such as `np.linalg.norm` or `np.add.reduce`."""
    name: str = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{qualified_name(function.__self__)}.{name}"
    if getattr(np, name, None) is function:
        return f"np.{name}"
    if getattr(sys.modules.get("scipy.special"), name, None) is function:
        return f"scipy.special.{name}"
    module = getattr(function, "__module__", None) or "ufunc"
    return f"{module.replace('numpy', 'np', 1)}.{name}"
