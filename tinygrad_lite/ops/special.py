"""`scipy.special`'s functions. SciPy computes them, and is imported only when one is called."""

import importlib
import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, Rule, as_operand, implements, is_tracked
from tinygrad_lite.ops.arithmetic import widened
from tinygrad_lite.ops.masking import beside_constant
from tinygrad_lite.ops.registry import declare

ROOT_PI = math.sqrt(math.pi)


def _special(name: str, *rules: Rule | None, **traits: Any) -> Primitive:
    def forward(*inputs: Array) -> Array:
        return getattr(importlib.import_module("scipy.special"), name)(*inputs)

    op = declare(name, forward, *rules, elementwise=True, **traits)
    return implements(f"scipy.special.{name}")(op)


def _erfc(x: Array) -> Array:
    try:
        from scipy.special import erfc
    except ImportError:  # gelu needs this one, with or without SciPy
        return np.vectorize(math.erfc, otypes=[np.result_type(x, 1.0)])(x)
    return erfc(x).astype(np.result_type(x, 1.0), copy=False)


# Beyond the bounds e⁻ˣ is 0. They keep x·e⁻ˣ at 0 too, where an infinite x would make it NaN.
bounded = declare(
    "bounded",
    lambda x: np.minimum(np.maximum(x, -1000), 1000),
    lambda grad, out, x: grad * (x == out),
    elementwise=True,
    fused=True,
    symbol="",
)


def _bell(x: Array) -> Array:
    return np.exp(-(bounded(x) ** 2))


erfc = declare("erfc", _erfc, lambda grad, out, x: -grad * 2 / ROOT_PI * _bell(x), elementwise=True)
implements("scipy.special.erfc")(erfc)


@implements("scipy.special.ndtr")
def normal_cdf(x: Array) -> Array:
    return 0.5 * erfc(x * -math.sqrt(0.5))  # 1 + erf would lose the left tail to rounding


def normal_pdf(x: Array) -> Array:
    return np.exp(-0.5 * bounded(x) ** 2) / math.sqrt(2 * math.pi)


erf = _special("erf", lambda grad, out, x: grad * 2 / ROOT_PI * _bell(x))
_special("erfinv", lambda grad, out, x: grad * ROOT_PI / 2 * np.exp(out**2))
_special("ndtri", lambda grad, out, p: grad / normal_pdf(out))
_special("logit", lambda grad, out, p: grad / (p * (1 - p)))


def _polygamma(x: Array, n: int) -> Array:
    from scipy.special import polygamma

    return polygamma(n, x).astype(np.result_type(x, 1.0))


polygamma: Primitive = declare(
    "polygamma", _polygamma, lambda grad, out, x, n: grad * polygamma(x, n=n + 1), elementwise=True
)
digamma = _special("psi", lambda grad, out, x: grad * polygamma(x, n=1))
_special("gamma", lambda grad, out, x: grad * out * digamma(x))
gammaln = _special("gammaln", lambda grad, out, x: grad * digamma(x))


def _erfcx_derivative(x: Array, n: int) -> Array:
    """With y = erfcx(x), y⁽ᵏ⁺¹⁾ = 2x·y⁽ᵏ⁾ + 2k·y⁽ᵏ⁻¹⁾. At a large x that cancels to noise."""
    from scipy.special import erfcx

    wide = np.asarray(x, np.float64)
    near, far = np.minimum(wide, 3), np.maximum(wide, 3)
    upward, earlier = erfcx(near), -2 / ROOT_PI
    for k in range(1, n + 1):
        upward, earlier = 2 * near * upward + earlier, 2 * k * upward
    # Run backward, it is a continued fraction for the ratio of each derivative to the one before.
    downward, ratio = erfcx(far), 0 * far
    for k in range(n + 40, 0, -1):
        ratio = k / (ratio / 2 - far)
        if k <= n:
            downward = downward * ratio
    return np.where(wide < 3, upward, downward).astype(np.result_type(x, 1.0))


erfcx_derivative: Primitive = declare(
    "erfcx_derivative",
    _erfcx_derivative,
    lambda grad, out, x, n: grad * erfcx_derivative(x, n=n + 1),
    elementwise=True,
)
erfcx = _special("erfcx", lambda grad, out, x: grad * erfcx_derivative(x, n=1))


def _log_ndtr_rule(grad: Array, out: Array, x: Array) -> Array:
    # Density over probability. Both underflow on the left, and erfcx overflows on the right.
    left = math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5))
    return grad * np.where(x < 0, left, normal_pdf(x) / np.exp(out))


_special("log_ndtr", _log_ndtr_rule)

# A constant x of 0 makes these flat in y, even where the logarithm is infinite.
_ZERO_TIMES_LOG = beside_constant(None, lambda x: x)
xlogy = _special(
    "xlogy",
    lambda grad, out, x, y: grad * np.log(widened(y, out)),
    lambda grad, out, x, y: grad * x / y,
    masking=_ZERO_TIMES_LOG,
)
_special(
    "xlog1py",
    lambda grad, out, x, y: grad * np.log1p(widened(y, out)),
    lambda grad, out, x, y: grad * x / (1 + y),
    masking=_ZERO_TIMES_LOG,
)
_special(
    "rel_entr",
    lambda grad, out, x, y: grad * (np.log(x) - np.log(widened(y, out)) + 1),
    lambda grad, out, x, y: -grad * x / y,
    masking=_ZERO_TIMES_LOG,
)
_special("entr", lambda grad, out, x: -grad * (np.log(x) + 1))

_special(
    "betaln",
    lambda grad, out, a, b: grad * (digamma(a) - digamma(a + b)),
    lambda grad, out, a, b: grad * (digamma(b) - digamma(a + b)),
)
_special(
    "beta",
    lambda grad, out, a, b: grad * out * (digamma(a) - digamma(a + b)),
    lambda grad, out, a, b: grad * out * (digamma(b) - digamma(a + b)),
)


def _gamma_density(a: Array, x: Array) -> Array:
    # At a large a the terms nearly cancel, which would leave few of float32's digits.
    a, x = (as_operand(each, "gammainc").astype(np.float64) for each in (a, x))
    return np.exp(xlogy(a - 1, x) - x - gammaln(a))


def _incomplete_gamma(name: str, rule: Rule) -> None:
    op = _special(name, None, rule)

    @implements(f"scipy.special.{name}")
    def in_x_only(a: Array, x: Array) -> Any:
        if is_tracked(as_operand(a, name)):
            raise TypeError(
                f"scipy.special.{name}(a, x) has a derivative here in x, but not in a. Hold a "
                "constant with a.detach(), or declare the function with tg.primitive."
            )
        return op(a, x)


_incomplete_gamma("gammainc", lambda grad, out, a, x: grad * _gamma_density(a, x))
_incomplete_gamma("gammaincc", lambda grad, out, a, x: -grad * _gamma_density(a, x))
