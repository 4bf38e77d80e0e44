"""Checking a state dict in full before any of it is loaded."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, as_operand
from tinygrad_lite.core.value import is_trainable
from tinygrad_lite.nn.arguments import title


def as_state(owner: Any, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{title(owner)}.load_state_dict takes a dict from state_dict(), not "
            f"{type(given).__name__}. For a file, use tg.load(model, path)."
        )
    return given


def matched(owner: Any, current: Mapping[str, Array], given: Any, strict: bool) -> dict[str, Array]:
    """Private copies of `given`, in the dtypes of `current`. One error lists all that is amiss."""
    faults, loaded = [], {}
    missing = [name for name in current if name not in given] if strict else []
    if not all(is_frozen_value(current[name]) for name in missing):
        faults.append(f"missing {_some(missing)}")
    if strict and (unexpected := [str(name) for name in given if name not in current]):
        faults.append(f"unexpected {_some(unexpected)}")
    misshapen = []
    for name in filter(given.__contains__, current):
        item = given[name]
        new = as_operand(item.numpy() if isinstance(item, Value) else item, f"state {name!r}")
        if new.shape != current[name].shape:
            misshapen.append(f"{name} has shape {new.shape} but needs {current[name].shape}")
        loaded[name] = np.array(new, current[name].dtype, order="C")[()]
    if misshapen:
        faults.append(_some(misshapen))
    if faults:
        raise ValueError(
            f"The state does not fit this {title(owner)}, so nothing was loaded: "
            f"{'; '.join(faults)}. Build the {title(owner)} as it was when the state was taken."
        )
    warn_of_lacking(missing)
    return loaded


def is_frozen_value(item: Any) -> bool:
    """The first release took a plain Value for a constant while it was frozen, and saved none."""
    return type(item) is Value and is_trainable(item) and not item.requires_grad


def warn_of_lacking(names: list[str], stacklevel: int = 4) -> None:
    if names:
        message = f"The saved state lacks {_some(names)}, left as they are"
        warnings.warn(message, stacklevel=stacklevel)


def _some(items: list[str], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
