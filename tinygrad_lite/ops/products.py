"""Matrix products, which run in BLAS."""

import operator

import numpy as np

from tinygrad_lite.ops.registry import declare
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements


def _rows(x: Array) -> Array:
    """All batch axes folded into the rows of one matrix."""
    return x if x.ndim == 2 else x.reshape(int(np.prod(x.shape[:-1])), x.shape[-1])


# NumPy treats a vector as a row on the left and a column on the right, then drops that axis.
def _matmul_left_rule(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return grad * b if a.ndim == 1 else grad[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        return (b @ grad[..., None])[..., 0]
    return grad @ b.swapaxes(-1, -2)


def _matmul_right_rule(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return grad * a if b.ndim == 1 else a[:, None] * grad[..., None, :]
    if b.ndim == 1:
        return (grad if a.ndim == 2 else grad.reshape(grad.size)) @ _rows(a)
    if b.ndim == 2:
        return _rows(a).T @ _rows(grad)  # one product, not one per batch and then their sum
    return a.swapaxes(-1, -2) @ grad


matmul = implements(np.matmul)(
    declare(
        "matmul",
        operator.matmul,
        _matmul_left_rule,
        _matmul_right_rule,
        remedy="(n, k) @ (k, m) needs the same k on both sides: transpose one, or use * to scale.",
    )
)

# A layer's `h @ weight.T + bias` for a matrix h, as one node in place of three.
linear = declare(
    "linear",
    lambda h, weight, bias: h @ weight.T + bias,
    lambda grad, out, h, weight, bias: grad @ weight,
    lambda grad, out, h, weight, bias: grad.T @ h,
    lambda grad, out, h, weight, bias: grad,
    fused=True,
    remedy="The input needs as many columns as the weight has.",
)
