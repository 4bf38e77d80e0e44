"""Arithmetic, rounding and casts."""

import operator
from functools import partial
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, as_operand, implements, is_tracked
from tinygrad_lite.core.convert import PYTHON_NUMBERS
from tinygrad_lite.ops.masking import beside_constant, picked, scaled, unchanged, weighted
from tinygrad_lite.ops.registry import declare, elementwise

add = elementwise(
    np.add,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: grad,
    forward=operator.add,
    reads="shapes",
    masking=unchanged,
)
subtract = elementwise(
    np.subtract,
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad,
    forward=operator.sub,
    reads="shapes",
    masking=unchanged,
    letter="Y",
)
multiply = elementwise(
    np.multiply,
    lambda grad, out, a, b: grad * b,
    lambda grad, out, a, b: grad * a,
    forward=operator.mul,
    reads="others",
    masking=scaled,
)
divide = elementwise(
    np.divide,
    lambda grad, out, a, b: grad / b,
    lambda grad, out, a, b: -grad * out / b,
    forward=operator.truediv,
    masking=beside_constant(None, lambda a: a),
)
negative = elementwise(
    np.negative, lambda grad, out, x: -grad, forward=operator.neg, reads="shapes", masking=unchanged
)
positive = elementwise(
    np.positive, lambda grad, out, x: grad, forward=operator.pos, masking=unchanged, symbol=""
)
absolute = elementwise(
    np.absolute, lambda grad, out, x: grad * np.sign(x), forward=abs, squared=positive, symbol="abs"
)
implements(np.conjugate)(positive)  # every Value is real
implements(np.real)(lambda val: val)
implements(np.fabs)(lambda x: absolute(as_float(x, "fabs")))


def as_float(x: Array, where: str) -> Array:
    if is_tracked(x):
        return x
    x = as_operand(x, where)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def widened(x: Array, out: Array) -> Array:
    """Left narrow, an unsigned 0 − 1 would wrap around and the log of an int8 be a float16."""
    return x if type(x) in PYTHON_NUMBERS or x.dtype == out.dtype else x.astype(out.dtype)


def _power_base_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # x⁰ is flat, but p·xᵖ⁻¹ would be 0·∞ at x = 0.
    if type(p) not in PYTHON_NUMBERS:
        p = widened(p, out)
        return grad * p * x ** np.where((p == 0) & (x == 0), 0, p - 1)
    if p == 0:
        return grad * 0
    return grad * p * (x if p == 2 else x ** (p - 1))


def _power_exponent_rule(grad: Array, out: Array, x: Array, p: Array) -> Array:
    # 0ᵖ is flat in p, but xᵖ·ln x would be 0·∞ there.
    x = widened(x, out)
    return grad * out * np.log(x + (x == 0))


power = elementwise(
    np.power,
    _power_base_rule,
    _power_exponent_rule,
    forward=operator.pow,
    masking=beside_constant(lambda p: p, lambda x: (x != 0) & (x != 1)),
)
implements(np.float_power)(lambda x, p: power(cast(x, dtype=np.dtype(float)), p))


def flat(grad: Array, *operands: Array, **params: Any) -> Array:
    """The rule of a step function: its slope is 0 wherever it has one."""
    return np.zeros(grad.shape, grad.dtype)[()]


STEP: dict[str, Any] = {"masking": picked, "discards": True}

for _step in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    elementwise(_step, flat, **STEP)
if hasattr(np, "fix"):  # NumPy has deprecated it
    implements(np.fix)(lambda x: np.trunc(x))
rounded = declare("round", np.round, flat, elementwise=True, aliases=True, **STEP)
implements(np.round, np.around)(lambda a, decimals=0: rounded(a, decimals=decimals))
elementwise(
    np.heaviside,
    flat,
    lambda grad, out, x, at_zero: grad * (x == 0),
    masking=weighted,
    discards=True,
)
sign_bit = declare(
    "sign_bit", partial(np.copysign, 1), flat, elementwise=True, symbol="sign", **STEP
)
implements(np.copysign)(lambda a, b: absolute(a) * sign_bit(b))

floor_divide = elementwise(np.floor_divide, flat, flat, forward=operator.floordiv, **STEP)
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


cast: Primitive = declare(
    "astype",
    lambda x, dtype: np.asarray(x).astype(dtype),
    lambda grad, out, x, dtype: grad,
    elementwise=True,
    masking=unchanged,
    rearranges=True,
    reads="shapes",
    symbol="",
)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Any:
    dtype = as_operand(np.empty(0, dtype), "astype").dtype
    if not copy and x.dtype == dtype:
        return x
    if dtype.kind != "f" and is_tracked(x):
        x = x.detach()  # integers have no derivative
    return cast(x, dtype=dtype)


implements(np.copy)(lambda a: cast(a, dtype=a.dtype))
