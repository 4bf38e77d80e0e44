"""Special functions. SciPy computes them quickly, but is optional."""

import math

import numpy as np

from tinygrad_lite.ops.registry import declare
from tinygrad_lite.protocol.convert import Array


def _erfc(x: Array) -> Array:
    try:
        from scipy.special import erfc
    except ImportError:
        return np.vectorize(math.erfc, otypes=[np.result_type(x, 1.0)])(x)
    return erfc(x)


erfc = declare(
    "erfc",
    _erfc,
    lambda grad, out, x: grad * (-2 / math.sqrt(math.pi)) * np.exp(-(x**2)),
    elementwise=True,
)


def normal_cdf(x: Array) -> Array:
    return 0.5 * erfc(x * -math.sqrt(0.5))  # 1 + erf would lose the left tail to rounding
