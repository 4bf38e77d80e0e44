"""Checking a state dict in full before any of it is loaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, as_operand


def matched(owner: str, current: Mapping[str, Array], given: Any, strict: bool) -> dict[str, Array]:
    """Private copies of `given`, in the dtypes of `current`. One error lists all that is amiss."""
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{owner}.load_state_dict takes a dict from state_dict(), not {type(given).__name__}. "
            "For a file, use tg.load(model, path)."
        )
    faults, loaded = [], {}
    if strict and (missing := [name for name in current if name not in given]):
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
            f"The state does not fit this {owner}, so nothing was loaded: {'; '.join(faults)}. "
            f"Build the {owner} as it was when the state was taken."
        )
    return loaded


def _some(items: list[str], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
