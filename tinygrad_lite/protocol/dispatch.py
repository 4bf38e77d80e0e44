"""The table from NumPy's functions to ours, and what happens when one is missing."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Keys are NumPy's own function objects, or names for what NumPy lacks ("sigmoid") and for what
# must not be imported ("scipy.special.erf").
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}

PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "ddof"}


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Register the decorated function as the Value version of these NumPy functions."""

    def register(implementation: Function) -> Function:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def dispatch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call our version of `function`. Without one, only untracked Values may go on to NumPy."""
    implementation = IMPLEMENTATIONS.get(function) or IMPLEMENTATIONS.get(qualified_name(function))
    if implementation is None:
        return call_numpy(function, args, kwargs, "has no derivative here")
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        refuse_pytorch_keywords(qualified_name(function), kwargs)
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            return call_numpy(function, args, kwargs, f"is not supported in this form ({mismatch})")
        raise


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], why: str) -> Any:
    """Run NumPy's own function on constants. A tracked Value would be cut from its graph."""
    refuse_pytorch_keywords(qualified_name(function), kwargs)
    refusal = TypeError(
        f"{qualified_name(function)} {why}. Compose it from supported operations or declare it "
        "with tg.primitive; if you need no gradient, take the numbers out with .numpy() or .item()."
    )

    def plain(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(plain, item))
        if not hasattr(item, "_tracked"):
            return item
        if item._tracked:
            raise refusal
        numbers = np.asarray(item)
        numbers.flags.writeable = False  # it is a copy, so a write to it would be lost
        return numbers

    if isinstance(function, str):
        raise refusal
    return function(*plain(args), **{key: plain(item) for key, item in kwargs.items()})


def refuse_pytorch_keywords(name: str, kwargs: dict[str, Any]) -> None:
    for theirs, ours in PYTORCH_KEYWORDS.items():
        if theirs in kwargs:
            raise TypeError(f"{name}: {theirs}= is PyTorch's spelling; write {ours}=") from None


def qualified_name(function: Any) -> str:
    """The name that users type, such as `np.linalg.norm`, `np.add.reduce` or `sigmoid`."""
    if isinstance(function, str):
        return function
    name: str = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{qualified_name(function.__self__)}.{name}"
    if getattr(np, name, None) is function:
        return f"np.{name}"
    if getattr(sys.modules.get("scipy.special"), name, None) is function:
        return f"scipy.special.{name}"
    module = getattr(function, "__module__", None) or "ufunc"
    return f"{module.replace('numpy', 'np', 1)}.{name}"
