"""The table from NumPy's functions to ours, and what happens when one is missing."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tinygrad_lite.spellings import KEYWORDS, called_function, refuse_keywords, remedy_for

Function = TypeVar("Function", bound=Callable[..., Any])

# Keys are NumPy's own functions, or the method of a Value where NumPy has no such function.
# SciPy's go by their dotted names, so that it need not be imported.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
FAMILIAR: set[type] = set()  # the types that are known not to be foreign


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Register the decorated function as the Value version of these functions."""

    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def is_foreign(kind: type) -> bool:
    """Has this type arithmetic of its own, as tables and quantities have? NumPy asks the same."""
    overrides = getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)
    is_special = issubclass(kind, np.ndarray) and (kind is np.matrix or hasattr(kind, "mask"))
    if getattr(kind, "__is_familiar__", not (overrides or is_special)):
        FAMILIAR.add(kind)
    return kind not in FAMILIAR


def dispatch(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call our version of `function`. Without one, only untracked Values may go on to NumPy."""
    if not FAMILIAR.issuperset(map(type, args)) and any(map(is_foreign, map(type, args))):
        return IMPLEMENTATIONS[dispatch](function, args, kwargs)
    implementation = IMPLEMENTATIONS.get(function) or IMPLEMENTATIONS.get(qualified_name(function))
    if implementation is None:
        return call_numpy(function, args, kwargs, "has no derivative here")
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            if (given := _without_defaults(function, kwargs)) != kwargs.keys():
                return dispatch(function, *args, **{key: kwargs[key] for key in given})
            return call_numpy(function, args, kwargs, f"is not supported in this form ({mismatch})")
        raise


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
