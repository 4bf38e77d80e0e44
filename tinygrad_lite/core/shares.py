"""Fitting what a rule returns to the input that it is for, so that no rule has to."""

from typing import Any

import numpy as np

from tinygrad_lite.core import hooks
from tinygrad_lite.core.convert import Array


class Deferred:
    """A share that is cheap to add up with `+` and costly to spell out, as indexing's is."""

    __array_ufunc__ = None  # makes `array + deferred` call our `__radd__`

    def dense(self) -> Array:
        raise NotImplementedError


def dense(share: Any) -> Array:
    return share.dense() if isinstance(share, Deferred) else share


def conform(share: Any, arg: Array) -> Any:
    """Give an input's share the shape and dtype of that input."""
    if type(share) is not np.ndarray and isinstance(share, Deferred):
        return share
    if share.shape != arg.shape:
        share = unbroadcast(share, arg.shape)
    return share if share.dtype == arg.dtype else share.astype(arg.dtype)


def unbroadcast(share: Array, shape: tuple[int, ...]) -> Array:
    """An input that was broadcast was used many times, so its gradient is the sum over the uses."""
    if added := share.ndim - len(shape):
        share = hooks.summed(share, tuple(range(added)), keepdims=False)
    if share.shape != shape:
        stretched = tuple(axis for axis, length in enumerate(shape) if length != share.shape[axis])
        share = hooks.summed(share, stretched, keepdims=True)
    return share
