"""The table from NumPy's functions to ours."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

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
