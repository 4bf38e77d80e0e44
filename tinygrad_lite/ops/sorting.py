"""Sorting and searching."""

from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, implements
from tinygrad_lite.ops.indexing import ARRAY, Patches
from tinygrad_lite.ops.masking import routed
from tinygrad_lite.ops.rearranging import key_along
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.shapes import as_shape, flat_if_no_axis


def _share_ties(grad: Array, ordered: Array) -> Array:
    starts_run = np.ones(ordered.shape, bool)
    starts_run[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    if starts_run.all():
        return grad
    run = np.cumsum(starts_run) - 1
    means = np.bincount(run, grad.ravel()) / np.bincount(run)
    return means[run].reshape(grad.shape).astype(grad.dtype)


# Average `grad` over each run of equal numbers along the last axis of `ordered`, so that ties share
# evenly, as they do in a maximum. Averaging is symmetric, so it is its own rule.
share_ties: Primitive = declare(
    "share_ties",
    _share_ties,
    lambda grad, out, x, ordered: share_ties(grad, ordered),
    masking=routed,
    aliases=True,
)


def _sort_rule(grad: Array, out: Array, x: Array) -> Patches:
    origins = key_along(x.shape, argsort(x, axis=-1, kind=None), x.ndim - 1)
    return Patches(x, (ARRAY,) * x.ndim, share_ties(grad, out), *origins)


sort = declare("sort", np.sort, _sort_rule, masking=routed)  # along the last axis
argsort = declare("argsort", np.argsort)
partition = declare("partition", np.partition)
argpartition = declare("argpartition", np.argpartition)
searchsorted = declare("searchsorted", np.searchsorted)


@implements(np.sort)
def _sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = flat_if_no_axis(a, axis)
    return sort(a) if axis == a.ndim - 1 else sort(a.swapaxes(axis, -1)).swapaxes(axis, -1)


@implements(np.argsort)
def _argsort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return argsort(a, axis=axis, kind="stable" if stable else kind)


@implements(np.partition)
def _partition(a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Any:
    # The sorted elements, whose ties share their gradient, put in the order that NumPy chose.
    a, axis = flat_if_no_axis(a, axis)
    chosen = partition(a, kth=as_shape(kth), axis=axis, kind=kind)
    return np.take_along_axis(_sort(a, axis), _argsort(_argsort(chosen, axis), axis), axis)


@implements(np.argpartition)
def _argpartition(a: Array, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Any:
    return argpartition(a, kth=as_shape(kth), axis=axis, kind=kind)


implements(np.searchsorted)(lambda a, v, side="left": searchsorted(a, v, side=side))
