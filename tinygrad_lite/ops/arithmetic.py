"""Arithmetic, and the operations that choose between their inputs."""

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


where = declare(
    "where",
    np.where,
    None,
    lambda grad, out, condition, a, b: np.where(condition, grad, 0),
    lambda grad, out, condition, a, b: np.where(condition, 0, grad),
    elementwise=True,
)


@implements(np.where)
def _where(condition: Array, *choices: Array) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("where: give both choices, as in np.where(condition, x, y), or neither")
    return where(condition, *choices) if choices else np.nonzero(condition)


@implements(np.select)
def _select(condlist: list[Array], choicelist: list[Array], default: Array = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.nan_to_num)
def _nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Any:
    if not copy:
        raise TypeError("nan_to_num: a Value cannot change in place; write v = np.nan_to_num(v)")
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return _select([x != x, x == np.inf, x == -np.inf], fills, x)


def _winner_rule(grad: Array, out: Array, mine: Array, other: Array) -> Array:
    """The input that was chosen gets the gradient. A tie shares it evenly."""
    return scale(np.where(mine == other, 0.5 * grad, grad), (mine == out) | (mine != mine))


def _choice(ufunc: np.ufunc) -> Any:
    return elementwise(ufunc, _winner_rule, lambda grad, out, a, b: _winner_rule(grad, out, b, a))


maximum, minimum = _choice(np.maximum), _choice(np.minimum)
implements(np.fmax)(lambda a, b: _select([np.isnan(a), np.isnan(b)], [b, a], maximum(a, b)))
implements(np.fmin)(lambda a, b: _select([np.isnan(a), np.isnan(b)], [b, a], minimum(a, b)))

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
