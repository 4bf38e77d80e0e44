"""Running sums and products, and differences between neighbours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_lite.core import Array, Axis, Node, Rule, as_operand, implements, is_tracked
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.masking import Masked, along_axis, cleared, routed
from tinygrad_lite.ops.reductions import (
    from_first_axis,
    in_dtype,
    over_last_axis,
    prepared,
    totalling,
)
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.shapes import along, flat_if_no_axis


def _sums_onward(x: Array, axis: int) -> Array:
    """Each element plus all that follow it."""
    return np.flip(cumsum(np.flip(x, axis), axis=axis), axis)


cumsum = declare(
    "cumsum", np.cumsum, lambda grad, out, x, axis: _sums_onward(grad, axis), masking=routed
)

# The slope of a product in one factor is the product of the others. These rules multiply them out:
# dividing the whole by the factor would fail at a zero, and after an underflow.


def _products_before(running: Array) -> Array:
    """Running products along the last axis, moved on by one so that each leaves itself out."""
    return np.concatenate([np.ones_like(running[..., :1]), running[..., :-1]], -1)


def _with_a_zero(x: Array) -> Array:
    return np.concatenate([x, np.zeros_like(x[..., :1])], -1)


def _followers(x: Array) -> Array:
    """For each place on the last axis, the next element, or 0 at the end."""
    return _with_a_zero(x)[..., 1:]


def _carry_back(terms: Array, factors: Array) -> Array:
    """Solve s[i] = terms[i] + factors[i]·s[i+1] along the last axis, halving it at each step."""
    length = terms.shape[-1]
    if length < 2:
        return terms
    if length % 2:
        terms, factors = _with_a_zero(terms), _with_a_zero(factors)
    first, second = factors[..., ::2], factors[..., 1::2]
    even = _carry_back(terms[..., ::2] + first * terms[..., 1::2], first * second)
    odd = terms[..., 1::2] + second * _followers(even)
    return np.stack([even, odd], -1).reshape(terms.shape)[..., :length]


def _cumprod_rule(grad: Array, out: Array, x: Array, axis: int) -> Array:
    grad, out, x = (array.swapaxes(axis, -1) for array in (grad, out, x))
    # An infinity in a tail that gets no gradient must not spread to the elements before it.
    x = np.where(np.isfinite(x) | (_sums_onward(grad != 0, -1) > 0), x, 1)
    return (_products_before(out) * _carry_back(grad, _followers(x))).swapaxes(axis, -1)


def _cumprod_masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    used = used is True or _sums_onward(used, node.params["axis"])
    return cleared(rule(grad), used), used


def _prod_rule(grad: Array, out: Array, x: Array) -> Array:
    before = _products_before(cumprod(x, axis=-1))
    after = _products_before(cumprod(x[..., ::-1], axis=-1))[..., ::-1]
    return before * after * grad[..., None]


cumprod = declare("cumprod", np.cumprod, _cumprod_rule, masking=_cumprod_masking)
prod = declare("prod", lambda x: np.multiply.reduce(x, -1), _prod_rule, masking=along_axis)


def _running(
    op: Callable[..., Array], a: Array, axis: int | None = None, dtype: Any = None, out: None = None
) -> Any:
    a, axis = flat_if_no_axis(prepared(a, dtype, out), axis)
    return in_dtype(op(a, axis=axis), dtype)


implements(np.cumsum)(partial(_running, cumsum))
implements(np.cumprod)(partial(_running, cumprod))
implements(np.prod)(totalling(np.multiply, partial(over_last_axis, prod)))
implements(np.add.accumulate)(from_first_axis(np.cumsum))
implements(np.multiply.accumulate)(from_first_axis(np.cumprod))
implements(np.multiply.reduce)(from_first_axis(np.prod))


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    return a[along(axis, a.ndim, slice(1, None))], a[along(axis, a.ndim, slice(-1))]


@implements(np.diff)
def _diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Any:
    if n < 0:
        raise ValueError(f"diff: n is how many times to take differences, so cannot be {n}")
    a = as_operand(a, "diff")
    parts = [as_operand(part, "diff") for part in (prepend, a, append) if part is not None]
    if n and len(parts) > 1:
        edge = [1 if at == axis % a.ndim else length for at, length in enumerate(a.shape)]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    length = f.shape[-1]
    if edge_order not in (1, 2) or length <= edge_order:
        raise ValueError(
            f"gradient: edge_order is 1 or 2, and an axis needs more elements than that, but got "
            f"edge_order={edge_order} and a length of {length}"
        )
    if spacing.shape not in ((), (length,)):
        raise ValueError(
            f"gradient: a spacing of shape {spacing.shape} does not fit an axis of length "
            f"{length}. Give one distance, or one coordinate for each element."
        )
    steps = _diff(spacing) if spacing.ndim else np.broadcast_to(spacing, (length - 1,))
    before, after = steps[:-1], steps[1:]
    inner = (f[..., 2:] - f[..., :-2]) / (before + after)
    if spacing.ndim:
        sides = (f[..., 2:] * (before / after) - f[..., :-2] * (after / before)) / (before + after)
        uneven = sides + f[..., 1:-1] * ((after - before) / (before * after))
        # Even steps leave the middle point out, and so a NaN there. Tracked ones may turn uneven.
        is_even = not is_tracked(steps) and (before == after).all()
        inner = np.where(is_even, inner, uneven)
    chords = _diff(f) / steps
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        bends = _diff(chords) / (before + after)
        first, last = first - steps[0] * bends[..., :1], last + steps[-1] * bends[..., -1:]
    return np.concatenate([first, inner, last], -1, dtype=f.dtype)


@implements(np.gradient)
def _gradient(f: Array, *varargs: Array, axis: Axis = None, edge_order: int = 1) -> Any:
    f = as_float(f, "gradient")
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim, "gradient")
    spacings = [as_float(spacing, "gradient") for spacing in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: give one distance, or a spacing for each of {len(axes)} axes")
    results = tuple(
        _slopes(f.swapaxes(at, -1), spacing, edge_order).swapaxes(at, -1)
        for at, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def _trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Any:
    y = as_operand(y, "trapezoid")
    later, earlier = _neighbours(y, axis)
    if x is not None and np.ndim(x := as_operand(x, "trapezoid")) == 1:
        dx = _diff(x).reshape((x.size - 1,) + (1,) * (y.ndim - 1 - axis % y.ndim))
    elif x is not None:
        dx = _diff(x, axis=axis)
    return (dx * (later + earlier)).sum(axis) / 2
