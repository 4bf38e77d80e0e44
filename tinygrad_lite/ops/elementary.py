"""Exponentials, logarithms, roots, and the trigonometric and hyperbolic functions."""

import numpy as np

from tinygrad_lite.ops.registry import elementwise

exp = elementwise(np.exp, lambda grad, out, x: grad * out)
expm1 = elementwise(np.expm1, lambda grad, out, x: grad * np.exp(x))
log = elementwise(np.log, lambda grad, out, x: grad / x)
log1p = elementwise(np.log1p, lambda grad, out, x: grad / (1 + x))
sqrt = elementwise(np.sqrt, lambda grad, out, x: grad / (2 * out))

sin = elementwise(np.sin, lambda grad, out, x: grad * np.cos(x))
cos = elementwise(np.cos, lambda grad, out, x: -grad * np.sin(x))
tan = elementwise(np.tan, lambda grad, out, x: grad * (1 + out**2))

tanh = elementwise(np.tanh, lambda grad, out, x: grad * (1 - out**2))
