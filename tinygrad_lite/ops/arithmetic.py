"""Arithmetic, and the operations that choose between their inputs."""

import operator
from typing import Any

import numpy as np

from tinygrad_lite.core.primitive import PYTHON_NUMBERS
from tinygrad_lite.core.shares import may_hold_nan
from tinygrad_lite.ops.registry import declare, elementwise
from tinygrad_lite.protocol.convert import Array, as_operand
from tinygrad_lite.protocol.dispatch import implements

add = elementwise(
    np.add,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: grad,
    forward=operator.add,
)
subtract = elementwise(
    np.subtract,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad,
    forward=operator.sub,
)
multiply = elementwise(
    np.multiply,
    lambda grad, out, a, b: grad * b,
    lambda grad, out, a, b: grad * a,
    forward=operator.mul,
)
divide = elementwise(
    np.divide,
    lambda grad, out, a, b: grad / b,
    lambda grad, out, a, b: -grad * out / b,
    forward=operator.truediv,
)
negative = elementwise(np.negative, lambda grad, out, x: -grad, forward=operator.neg)
positive = elementwise(np.positive, lambda grad, out, x: grad, forward=operator.pos)
absolute = elementwise(np.absolute, lambda grad, out, x: scale(grad, np.sign(x)), forward=abs)


def _power_base_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # x⁰ is flat, but p·xᵖ⁻¹ would be 0·∞ at x = 0.
    if type(p) not in PYTHON_NUMBERS:
        p = p.astype(out.dtype) if p.dtype.kind != "f" else p  # unsigned 0 − 1 would wrap around
        return grad * p * x ** np.where((p == 0) & (x == 0), 0, p - 1)
    if p == 0:
        return flat(grad)
    return grad * p * (x if p == 2 else x ** (p - 1))


def _power_exponent_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # 0ᵖ is flat in p, but xᵖ·ln x would be 0·∞ there.
    return scale(grad * out, np.log(x + (x == 0)))


power = elementwise(np.power, _power_base_rule, _power_exponent_rule, forward=operator.pow)


def flat(grad: Array, *operands: Array, **static: Any) -> Array:
    """The rule of a step function: its slope is 0 wherever it has one."""
    return np.zeros(grad.shape, grad.dtype)[()]


sign = elementwise(np.sign, flat)
floor_divide = elementwise(np.floor_divide, flat, flat, forward=operator.floordiv)
remainder = elementwise(
    np.remainder,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * (a // b),
    forward=operator.mod,
)


def _zero_nan(result: Array, factor: Array) -> Array:
    if not may_hold_nan(result):
        return result
    return np.where((factor == 0) & (result != result), 0, result)


# `result`, but 0 where it is NaN and `factor` is 0. A finite result is never touched: that would
# zero second derivatives.
zero_nan = implements("zero_nan")(
    declare(
        "zero_nan",
        _zero_nan,
        lambda grad, out, result, factor: np.where((result != result) & (out == 0), 0, grad),
        elementwise=True,
    )
)


def scale(grad: Array, factor: Array) -> Array:
    """`grad * factor`, where a factor of 0 shuts out even an infinite gradient."""
    product = grad * factor
    return zero_nan(product, factor) if may_hold_nan(product) else product


where = declare(
    "where",
    np.where,
    None,
    lambda grad, out, condition, a, b: np.where(condition, grad, 0),
    lambda grad, out, condition, a, b: np.where(condition, 0, grad),
    elementwise=True,
)


@implements(np.where)
def _where(condition: Array, x: Array, y: Array) -> Any:
    return where(condition, x, y)


def _winner_rule(grad: Array, out: Array, mine: Array, other: Array) -> Array:
    """The input that was chosen gets the gradient. A tie shares it evenly."""
    return scale(np.where(mine == other, 0.5 * grad, grad), (mine == out) | (mine != mine))


def _choice(ufunc: np.ufunc) -> Any:
    return elementwise(ufunc, _winner_rule, lambda grad, out, a, b: _winner_rule(grad, out, b, a))


maximum, minimum = _choice(np.maximum), _choice(np.minimum)

# At a bound the gradient goes to the bound, and none to x.
clip = declare(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: scale(grad, (x > low) & (x < high)),
    lambda grad, out, x, low, high: scale(grad, (x <= low) & (low < high)),
    lambda grad, out, x, low, high: scale(grad, (x >= high) | (low >= high)),
    elementwise=True,
    fused=True,
)


@implements(np.clip)
def _clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Any:
    a = as_operand(a, "clip")
    # An infinite bound would turn integers, such as indices, into floats.
    limits = np.iinfo(a.dtype) if a.dtype.kind in "iu" else None
    low = next(b for b in (a_min, min, limits.min if limits else -np.inf) if b is not None)
    high = next(b for b in (a_max, max, limits.max if limits else np.inf) if b is not None)
    return clip(a, low, high)


cast = declare(
    "astype",
    lambda x, dtype: np.asarray(x).astype(dtype),
    lambda grad, out, x, dtype: grad,
    elementwise=True,
)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Any:
    dtype = as_operand(np.empty(0, dtype), "astype").dtype
    if dtype.kind != "f" and getattr(x, "_tracked", False):
        x = x.detach()  # integers have no derivative
    return cast(x, dtype=dtype)


@implements(np.copy)
def _copy(a: Array) -> Any:
    return cast(a, dtype=a.dtype)
