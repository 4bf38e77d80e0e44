"""Updating many small parameters as one. Without this file only speed changes."""

from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tinygrad_lite.core import unwrapped
from tinygrad_lite.core.dispatch import Function
from tinygrad_lite.core.value import write_all

# Beyond this many elements in an average parameter, joining them costs more than it saves.
_SMALL = 4096

Spans = list[tuple[slice, tuple[int, ...]]]


@dataclass(slots=True)
class _Joined:
    vectors: list[Any]
    spans: Spans
    columns: list[Any]  # the views of `vectors` that the parameters and their state were given


_last_step: WeakKeyDictionary[Any, _Joined] = WeakKeyDictionary()


def elementwise(update: Function) -> Function:
    """Mark an update rule in which no element depends on another, so it may see many at once."""
    vars(update)["elementwise"] = True
    return update


def step_as_one(optimizer: Any, lr: float) -> bool:
    """Update small parameters as one long vector, if they allow it. Returns whether they did.

    On a small array a NumPy call costs the same whatever the size, and Adam makes 15 of them.
    """
    update = optimizer.update
    if not hasattr(update, "elementwise"):
        return False
    nodes = [param.node for param in optimizer.params]
    grads = [node.grad for node in nodes if node.tracked and node.grad is not None]
    if len(grads) < len(nodes) or not grads[0].shape:
        return False
    memories: list[Any] = list(map(vars, optimizer.state))
    # The first column is the parameters' numbers, and each further one an item of their state.
    columns = [
        [unwrapped(p) if p.node.loan else p.node.out for p in optimizer.params],
        *zip(*map(dict.values, memories), strict=True),
    ]
    last = _last_step.get(optimizer)
    if last is not None and all(map(is_, chain(*columns), chain(*last.columns))):
        spans, vectors = last.spans, last.vectors  # nothing has changed them since
    else:
        spans = _spans(columns)
        if not spans:
            return False
        vectors = [np.concatenate(c, axis=None) if np.ndim(c[0]) else c[0] for c in columns]

    new, *remembered = update(vectors[0], np.concatenate(grads, axis=None), lr, *vectors[1:])
    vectors = [new.astype(vectors[0].dtype, copy=False), *remembered]
    columns = [
        [vector[span].reshape(shape) if shape[1:] else vector[span] for span, shape in spans]
        if type(vector) is np.ndarray
        else [vector] * len(spans)
        for vector in vectors
    ]
    places = [(nodes, "out"), *[(optimizer.state, name) for name in memories[0]]]
    write_all(
        chain(
            *[
                zip(owners, repeat(name), new)
                for (owners, name), new in zip(places, columns, strict=True)
            ]
        )
    )
    _last_step[optimizer] = _Joined(vectors, spans, columns)
    return True


def _spans(columns: list[Any]) -> Spans:
    """Where each parameter lies in the long vector. Empty if they must, or had best, stay apart."""
    arrays = columns[0]
    edges = list(accumulate((array.size for array in arrays), initial=0))
    if len(arrays) < 2 or edges[-1] > _SMALL * len(arrays):
        return []
    if not all(array.shape and array.dtype == arrays[0].dtype for array in arrays):
        return []
    if any(type(column[0]) is float and len(set(column)) > 1 for column in columns):
        return []  # a parameter that sat out a step has a count of its own
    return [(slice(*edges[at : at + 2]), array.shape) for at, array in enumerate(arrays)]
