"""A NumPy call that has no version here. Only untracked Values may go on to NumPy's own."""

import sys
from typing import Any

import numpy as np

from tinygrad_lite.spellings import KEYWORDS, called_function, refuse_keywords, remedy_for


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
