"""Two savings in a training step. Without this file only speed changes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygrad_lite.core.value import Value
from tinygrad_lite.protocol.dispatch import Function

# Beyond this many elements in an average parameter, joining them costs more than it saves.
_SMALL = 4096

_layout_of = attrgetter("shape", "dtype")


def elementwise(update: Function) -> Function:
    """Mark an update rule in which no element depends on another, so it may see many at once."""
    vars(update)["elementwise"] = True
    return update


def step_as_one(
    update: Callable[..., Any],
    lr: float,
    params: Sequence[Value],
    states: Sequence[SimpleNamespace],
) -> bool:
    """Update small parameters as one long vector, if they allow it. Returns whether they did.

    On a small array a NumPy call costs the same whatever the size, and Adam makes 15 of them.
    """
    if not vars(states[0]) or not hasattr(update, "elementwise"):
        return False
    arrays = [param._array for param in params]
    grads = [param._grad for param in params if param._tracked and param._grad is not None]
    spans = len(grads) == len(params) and _spans(tuple(map(_layout_of, arrays)))
    if not spans:
        return False
    memories = list(map(vars, states))
    joined = {}
    for name, first in memories[0].items():
        items = [memory[name] for memory in memories]
        if type(first) is np.ndarray:
            joined[name] = np.concatenate(items, axis=None)
        elif items.count(first) == len(items):
            joined[name] = first
        else:  # a parameter that sat out a step has a count of its own
            return False

    old = np.concatenate(arrays, axis=None)
    new, *remembered = update(old, np.concatenate(grads, axis=None), lr, *joined.values())
    new = new.astype(old.dtype, copy=False)
    results = list(zip(joined, remembered, strict=True))
    for param, memory, (span, shape) in zip(params, memories, spans, strict=True):
        param._array = new[span].reshape(shape)
        for name, item in results:
            memory[name] = item[span].reshape(shape) if type(item) is np.ndarray else item
    return True


@functools.lru_cache(maxsize=64)
def _spans(layouts: tuple[Any, ...]) -> list[tuple[slice, tuple[int, ...]]]:
    """Where each parameter lies in the long vector. Empty if they are better left apart."""
    shapes, dtypes = zip(*layouts, strict=True)
    edges = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    if len(shapes) < 2 or () in shapes or len(set(dtypes)) > 1 or edges[-1] > _SMALL * len(shapes):
        return []
    return list(zip(map(slice, edges, edges[1:]), shapes, strict=True))


@functools.cache
def keep_freed_memory() -> None:
    """Spare each step from fetching again, page by page, the memory that the last one freed.

    glibc hands free memory back to the system beyond twice the largest block yet freed, up to
    32 MiB. The block here is never touched, so it costs nothing, under any allocator.
    """
    np.empty(31 * 2**20, np.uint8)
