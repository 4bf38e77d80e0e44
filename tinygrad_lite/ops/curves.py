"""Polynomials, interpolation and convolution."""

import operator
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.indexing import index
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.products import product_masking
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.sorting import searchsorted


@implements(np.polyval)
def _polyval(p: Any, x: Array) -> Any:
    x = as_operand(x, "polyval")
    total = np.zeros(x.shape, x.dtype if x.dtype.kind == "f" else int)[()]
    for coefficient in p if isinstance(p, (list, tuple)) else as_operand(p, "polyval"):
        total = total * x + coefficient
    return total


@implements(np.vander)
def _vander(x: Array, N: int | None = None, increasing: bool = False) -> Any:
    columns = x.size if N is None else operator.index(N)
    if x.ndim != 1 or columns < 0:
        raise ValueError(f"vander takes a vector and an N of 0 or more, not shape {x.shape}, {N=}")
    return x[:, None] ** np.arange(columns)[:: 1 if increasing else -1]


@implements(np.interp)
def _interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Any:
    x, xp, fp = (as_float(array, "interp") for array in (x, xp, fp))
    if xp.shape != fp.shape or xp.ndim != 1 or not xp.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}"
        )
    require(xp[:-1] <= xp[1:], complaint=lambda: "interp: xp must increase; see np.argsort")
    before, after = x < xp[0], x > xp[-1]
    x = np.where(before | after, xp[0], x)
    end = np.minimum(searchsorted(xp, x, side="right"), xp.size - 1)
    (x0, x1), (f0, f1) = ((index(knots, end - 1), index(knots, end)) for knots in (xp, fp))
    empty = x0 == x1  # only a repeated last knot
    fraction = np.where(empty, 1, (x - x0) / (x1 - x0 + empty))
    outside = [fp[0] if left is None else left, fp[-1] if right is None else right]
    return np.where(before, outside[0], np.where(after, outside[1], f0 + fraction * (f1 - f0)))


def _convolve_rule(grad: Array, out: Array, mine: Array, other: Array, mode: str) -> Array:
    grows = mode == "valid" and mine.size > other.size
    return convolve(grad, other[::-1], mode="full" if grows else "valid")


convolve = declare(
    "convolve",
    np.convolve,
    _convolve_rule,
    lambda grad, out, a, v, mode: _convolve_rule(grad, out, v, a, mode),
    masking=product_masking,
    remedy="Give two vectors, neither empty.",
)


@implements(np.convolve)
def _convolve(a: Array, v: Array, mode: str = "full") -> Any:
    a, v = (np.atleast_1d(as_operand(array, "convolve")) for array in (a, v))
    if mode in ("full", "valid"):
        return convolve(a, v, mode=mode)
    if mode != "same":
        raise ValueError(f"convolve: mode is 'full', 'same' or 'valid', not {mode!r}")
    start = (min(a.size, v.size) - 1) // 2
    return convolve(a, v, mode="full")[start : start + max(a.size, v.size)]


@implements(np.correlate)
def _correlate(a: Array, v: Array, mode: str = "valid") -> Any:
    a, v = as_operand(a, "correlate"), as_operand(v, "correlate")
    # NumPy slides the shorter one, which decides where mode="same" is centred.
    return _convolve(a, v[::-1], mode) if a.size >= v.size else _convolve(v, a[::-1], mode)[::-1]
