"""What the engine does to each rule's result, so that no rule has to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import IMPLEMENTATIONS
from tinygrad_lite.protocol.operand import Operand

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive


class Deferred:
    """A share that is cheap to add up with `+` and costly to spell out, as indexing's is."""

    __array_ufunc__ = None  # makes `array + deferred` call our `__radd__`

    def dense(self) -> Array:
        raise NotImplementedError


def conform(share: Any, arg: Array, op: Primitive, grad: Array) -> Any:
    """Give an input's `share` of `grad` the shape and dtype of that input, `arg`."""
    if isinstance(share, Deferred):
        return share
    if share is not grad and (op.elementwise or not grad.shape) and may_hold_nan(share):
        # Where the gradient is exactly 0 the element went unused, even if its slope is infinite.
        share = IMPLEMENTATIONS["zero_nan"](share, grad)
    if share.shape != arg.shape:
        share = unbroadcast(share, arg.shape)
    return share if share.dtype == arg.dtype else share.astype(arg.dtype)


def unbroadcast(share: Array, shape: tuple[int, ...]) -> Array:
    """An input that was broadcast was used many times, so its gradient is the sum over the uses."""
    added = share.ndim - len(shape)
    if added:
        share = share.sum(axis=tuple(range(added)))
    if share.shape != shape:
        stretched = tuple(axis for axis, length in enumerate(shape) if length != share.shape[axis])
        share = share.sum(axis=stretched, keepdims=True)
    return share


def may_hold_nan(numbers: Array) -> bool:
    if type(numbers) is np.ndarray:
        if not numbers.size:
            return False
        flat = numbers.ravel("K")
        numbers = flat.item(flat.argmax())  # one quick pass, in which a NaN counts as the largest
    elif isinstance(numbers, Operand):
        # A stand-in for numbers that are not known yet has no `_numbers`.
        return not hasattr(numbers, "_numbers") or may_hold_nan(numbers._numbers)
    return bool(numbers != numbers)
