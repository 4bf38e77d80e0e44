"""`scipy.special`'s functions. SciPy computes them, and is imported only when one is called."""

import importlib
import math

import numpy as np

from tinygrad_lite.core import Array, Primitive, Rule, implements
from tinygrad_lite.ops.registry import declare

ROOT_PI = math.sqrt(math.pi)


def _special(name: str, rule: Rule) -> Primitive:
    def forward(x: Array) -> Array:
        return getattr(importlib.import_module("scipy.special"), name)(x)

    return implements(f"scipy.special.{name}")(declare(name, forward, rule, elementwise=True))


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
_special("gammaln", lambda grad, out, x: grad * digamma(x))
