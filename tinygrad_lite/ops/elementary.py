"""Exponentials, logarithms, roots, and the trigonometric and hyperbolic functions."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, implements
from tinygrad_lite.ops.activations import sigmoid_op
from tinygrad_lite.ops.arithmetic import add
from tinygrad_lite.ops.registry import elementwise

LN2, LN10 = math.log(2), math.log(10)

elementwise(np.exp, lambda grad, out, x: grad * out, reads="out")
elementwise(np.exp2, lambda grad, out, x: grad * out * LN2)
elementwise(np.expm1, lambda grad, out, x: grad * np.exp(x))
elementwise(np.log, lambda grad, out, x: grad / x, reads="inputs", symbol="ln")
elementwise(np.log2, lambda grad, out, x: grad / (x * LN2))
elementwise(np.log10, lambda grad, out, x: grad / (x * LN10))
elementwise(np.log1p, lambda grad, out, x: grad / (1 + x))


def _lead(a: Array, b: Array) -> Array:
    """a − b. −∞ adds nothing to a sum of exponentials, so it trails even another −∞."""
    return a - np.where((a == -np.inf) & (b == -np.inf), 0, b)


# exp(a − out) is the same slope, but rounding spoils it at large inputs.
elementwise(
    np.logaddexp,
    lambda grad, out, a, b: grad * sigmoid_op(_lead(a, b)),
    lambda grad, out, a, b: grad * sigmoid_op(_lead(b, a)),
)
elementwise(
    np.logaddexp2,
    lambda grad, out, a, b: grad * sigmoid_op(_lead(a, b) * LN2),
    lambda grad, out, a, b: grad * sigmoid_op(_lead(b, a) * LN2),
)

square = elementwise(np.square, lambda grad, out, x: grad * 2 * x)
elementwise(np.sqrt, lambda grad, out, x: grad / (2 * out), reads="out")
elementwise(np.cbrt, lambda grad, out, x: grad / (3 * out**2))
elementwise(np.reciprocal, lambda grad, out, x: -grad * out**2)


def direction(x: Array, length: Array) -> Array:
    """x / length, the slope of a length. The zero vector points nowhere."""
    return x / np.where(length == 0, np.inf, length)


elementwise(
    np.hypot,
    lambda grad, out, a, b: grad * direction(a, out),
    lambda grad, out, a, b: grad * direction(b, out),
    squared=add,
)

elementwise(np.sin, lambda grad, out, x: grad * np.cos(x))
elementwise(np.cos, lambda grad, out, x: -grad * np.sin(x))
elementwise(np.tan, lambda grad, out, x: grad * (1 + out**2))
elementwise(np.arcsin, lambda grad, out, x: grad / np.sqrt(1 - x**2))
elementwise(np.arccos, lambda grad, out, x: -grad / np.sqrt(1 - x**2))
elementwise(np.arctan, lambda grad, out, x: grad / (1 + x**2))
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))


def _over_squared_radius(numerator: Array, y: Array, x: Array) -> Array:
    radius = np.hypot(x, y)  # x² + y² would overflow or underflow long before the answer does
    return numerator / radius / radius


elementwise(
    np.arctan2,
    lambda grad, out, y, x: grad * _over_squared_radius(x, y, x),
    lambda grad, out, y, x: -grad * _over_squared_radius(y, y, x),
)

elementwise(np.sinh, lambda grad, out, x: grad * np.cosh(x))
elementwise(np.cosh, lambda grad, out, x: grad * np.sinh(x))
elementwise(np.tanh, lambda grad, out, x: grad * (1 - out**2), reads="out")
# 1/√(x² ± 1), written so that x² cannot overflow.
elementwise(np.arcsinh, lambda grad, out, x: grad / np.hypot(x, 1))
elementwise(np.arccosh, lambda grad, out, x: grad / (np.sqrt(x - 1) * np.sqrt(x + 1)))
elementwise(np.arctanh, lambda grad, out, x: grad / (1 - x**2))


@implements(np.sinc)
def _sinc(x: Array) -> Any:
    # Near 0 the quotient's derivatives cancel to noise, so Taylor's series takes over.
    angle = math.pi * x
    near = abs(angle) < 0.5
    small, large = np.where(near, angle, 0), np.where(near, 1, angle)
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(9))]
    return np.where(near, np.polyval(series, small**2), np.sin(large) / large)
