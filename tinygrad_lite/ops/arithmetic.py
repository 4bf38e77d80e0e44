"""Arithmetic, rounding and casts, and the product in which a 0 shuts out an infinity."""

import operator
from typing import Any

import numpy as np

from tinygrad_lite.core.primitive import PYTHON_NUMBERS, Primitive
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
implements(np.conjugate, np.real)(positive)  # every Value is real
implements(np.fabs)(lambda x: absolute(as_float(x, "fabs")))


def as_float(x: Array, where: str) -> Array:
    x = as_operand(x, where)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _widened(x: Array, out: Array) -> Array:
    """Left narrow, an unsigned 0 − 1 would wrap around and the log of an int8 be a float16."""
    return x if type(x) in PYTHON_NUMBERS or x.dtype == out.dtype else x.astype(out.dtype)


def _power_base_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # x⁰ is flat, but p·xᵖ⁻¹ would be 0·∞ at x = 0.
    if type(p) not in PYTHON_NUMBERS:
        p = _widened(p, out)
        return grad * p * x ** np.where((p == 0) & (x == 0), 0, p - 1)
    if p == 0:
        return flat(grad)
    return grad * p * (x if p == 2 else x ** (p - 1))


def _power_exponent_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # 0ᵖ is flat in p, but xᵖ·ln x would be 0·∞ there.
    x = _widened(x, out)
    return scale(grad * out, np.log(x + (x == 0)))


power = elementwise(np.power, _power_base_rule, _power_exponent_rule, forward=operator.pow)
implements(np.float_power)(lambda x, p: power(cast(x, dtype=np.dtype(float)), p))


def flat(grad: Array, *operands: Array, **static: Any) -> Array:
    """The rule of a step function: its slope is 0 wherever it has one."""
    return np.zeros(grad.shape, grad.dtype)[()]


for _step in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    elementwise(_step, flat)
implements(np.fix)(lambda x: np.trunc(x))
rounded = declare("round", np.round, flat, elementwise=True)
implements(np.round, np.around)(lambda a, decimals=0: rounded(a, decimals=decimals))
elementwise(np.heaviside, flat, lambda grad, out, x, at_zero: scale(grad, x == 0))
elementwise(np.copysign, lambda grad, out, a, b: scale(grad, np.sign(a) * np.sign(out)), flat)

floor_divide = elementwise(np.floor_divide, flat, flat, forward=operator.floordiv)
remainder = elementwise(
    np.remainder,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * (a // b),
    forward=operator.mod,
)
elementwise(
    np.fmod,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * np.rint((a - out) / b),
)
implements(np.divmod)(lambda a, b: (floor_divide(a, b), remainder(a, b)))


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


cast: Primitive = declare(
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
