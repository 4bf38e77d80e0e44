"""Products of vectors, matrices and tensors. Their sums run in BLAS."""

import itertools
import math
import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_lite.core import Array, Node, Rule, as_operand, implements
from tinygrad_lite.ops.masking import Masked, cleared, through_rule, unchanged
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.rows import ones
from tinygrad_lite.ops.shapes import along, flattened, paired_lengths, reshaped, transposed


def _rows(x: Array) -> Array:
    """All batch axes folded into the rows of one matrix."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def times_transposed(a: Array, b: Array) -> Array:
    """`a @ b.mT`. For long sums, as over images, BLAS does better with the larger factor first."""
    if type(a) is np.ndarray and a.ndim == b.ndim == 2 and a.shape[1] >= 2048 and len(a) < len(b):
        return (b @ a.T).T
    return a @ b.swapaxes(-1, -2)


# NumPy treats a vector as a row on the left and a column on the right, then drops that axis.
def _matmul_left_rule(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return grad * b if a.ndim == 1 else grad[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        return (b @ grad[..., None])[..., 0]
    if type(grad) is np.ndarray and a.ndim > b.ndim == 2:  # one product, not one per batch
        return (_rows(grad) @ b.T).reshape(*a.shape[:-1], len(b))
    return times_transposed(grad, b)


def _matmul_right_rule(grad: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return grad * a if b.ndim == 1 else a[:, None] * grad[..., None, :]
    if b.ndim == 1:
        return (grad if a.ndim == 2 else grad.reshape(grad.size)) @ _rows(a)
    if b.ndim == 2:
        return _rows(a).T @ _rows(grad)  # not one product per batch, and then their sum
    return a.swapaxes(-1, -2) @ grad


def product_masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """An element is used if it meets a factor that is not a constant 0 in a result that is used."""
    args, other = list(node.args), node.args[1 - at]
    if len(node.tracked_at) == 1:
        args[1 - at] = (other != 0).astype(np.float32)
    elif used is True:
        return rule(grad), True
    else:  # one line of ones stands for all the lines
        line = along(at - 2, other.ndim, slice(1)) if other.ndim > 1 else ...
        args[1 - at] = np.ones_like(other, np.float32)[line]
    return rule(grad), through_rule(used, node, at, args)


def _zero_lines(grad: Array, factor: Array, axis: int, keepdims: bool) -> Array:
    if np.isfinite(grad).all():
        return grad
    return np.where(factor.any(axis, keepdims=keepdims), grad, 0)


# A product's gradient, without the infinities and NaNs of results whose `factor` is all zeros.
zero_lines = declare(
    "zero_lines",
    _zero_lines,
    lambda grad, out, x, factor, axis, keepdims: grad,
    masking=unchanged,
    aliases=True,
    symbol="",
)


def _matmul_masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    mine, other = node.args[at], node.args[1 - at]
    if len(node.tracked_at) == 1 and node.out.shape:
        axis = at - 2 if other.ndim > 1 else -1
        grad = zero_lines(grad, other, axis=axis, keepdims=min(mine.ndim, other.ndim) > 1)
    if node.out.shape and not node.inputs[at].inputs:  # a leaf has no use for a mask
        return rule(grad), True
    share, used = product_masking(rule, grad, used, node, at)
    return share if node.out.shape else cleared(share, used), used


matmul = declare(
    "matmul",
    operator.matmul,
    _matmul_left_rule,
    _matmul_right_rule,
    masking=_matmul_masking,
    reads="others",
    remedy="(n, k) @ (k, m) needs the same k on both sides: transpose one, or use * to scale.",
    ufunc=np.matmul,
    letter="X",
)
implements(np.matmul, np.linalg.matmul)(matmul.binary)
# A convolution's product. Like `linear`, it spares large images the search for lines of zeros.
filtered = declare(
    "conv2d",
    operator.matmul,
    *matmul.rules,
    masking=product_masking,
    reads="others",
    ufunc=np.matmul,
    letter="X",
)


def _bias_rule(grad: Array, out: Array, h: Array, weight: Array, bias: Array) -> Array:
    if type(grad) is np.ndarray and len(grad) <= 1024 and bias.shape == grad.shape[1:]:
        return ones(len(grad), grad.dtype).dot(grad)
    return grad  # which the engine sums over the rows


def _linear_masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    if used is not True and at < 2:  # a row of h serves a row of results, and a weight's a column
        used = used.any(1 - at)[:, None]
    return rule(grad), used


# A layer's `h @ weight.T + bias` for a matrix h, as one node in place of three.
linear = declare(
    "linear",
    lambda h, weight, bias: h @ weight.T + bias,
    lambda grad, out, h, weight, bias: grad @ weight,
    lambda grad, out, h, weight, bias: grad.T @ h,
    _bias_rule,
    masking=_linear_masking,
    reads="others",
    fused=True,
    letter="X",
    remedy="The input needs as many columns as the weight has.",
)


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Array, b: Array, axes: Any = 2) -> Any:
    a, b = as_operand(a, "tensordot"), as_operand(b, "tensordot")
    if not np.iterable(axes):
        axes = (range(-axes, 0), range(axes))
    of_a, of_b = (normalize_axis_tuple(n, x.ndim) for n, x in zip(axes, (a, b), strict=True))
    lengths = [a.shape[at] for at in of_a]
    if lengths != [b.shape[at] for at in of_b]:
        raise ValueError(
            f"cannot sum products over axes {of_a} of shape {a.shape} and axes {of_b} of shape "
            f"{b.shape}: their lengths must be equal. Transpose one input."
        )
    a = transposed(a, [*[at for at in range(a.ndim) if at not in of_a], *of_a])
    b = transposed(b, [*of_b, *[at for at in range(b.ndim) if at not in of_b]])
    rows, columns, k = a.shape[: a.ndim - len(of_a)], b.shape[len(of_b) :], math.prod(lengths)
    flat = matmul(reshaped(a, (math.prod(rows), k)), reshaped(b, (k, math.prod(columns))))
    return reshaped(flat, rows + columns)


@implements(np.dot)
def _dot(a: Array, b: Array) -> Any:
    a, b = as_operand(a, "dot"), as_operand(b, "dot")
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Iterable[Array]) -> Any:
    chain = [as_operand(a, "multi_dot") for a in arrays]
    if len(chain) == 2:
        return _dot(*chain)
    ends, middle = {a.ndim for a in chain[:1] + chain[-1:]}, {a.ndim for a in chain[1:-1]}
    if middle != {2} or not ends <= {1, 2}:
        raise ValueError(
            "multi_dot takes two or more matrices, of which the first and the last may be vectors, "
            f"but got shapes {[a.shape for a in chain]}"
        )
    while len(chain) > 1:  # the smallest product first, so that A·B·v never forms A·B
        sizes = [math.prod(a.shape[:-1] + b.shape[1:]) for a, b in itertools.pairwise(chain)]
        at = sizes.index(min(sizes))
        chain[at : at + 2] = [matmul(chain[at], chain[at + 1])]
    return chain[0]


@implements(np.inner)
def _inner(a: Array, b: Array) -> Any:
    a, b = as_operand(a, "inner"), as_operand(b, "inner")
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _flat(a: Array) -> Array:
    return flattened(as_operand(a, "a product"))


implements(np.vdot)(lambda a, b: matmul(_flat(a), _flat(b)))
implements(np.outer, np.linalg.outer)(lambda a, b: _flat(a)[:, None] * _flat(b))


def _every_pair(ufunc: np.ufunc, a: Array, b: Array) -> Any:
    """`np.subtract.outer` and its kin. A ufunc that is not supported says so itself."""
    a, b = as_operand(a, ufunc.__name__), as_operand(b, ufunc.__name__)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nin == 2 and _ufunc.signature is None:
        implements(_ufunc.outer)(partial(_every_pair, _ufunc))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_operand(x, "vecdot"), axis, -1) for x in (x1, x2))
    return matmul(a[..., None, :], b[..., None])[..., 0, 0]


@implements(np.kron)
def _kron(a: Array, b: Array) -> Any:
    a, b = as_operand(a, "kron"), as_operand(b, "kron")
    pairs = paired_lengths(a.shape, b.shape)
    outer = a.reshape([n for m, _ in pairs for n in (m, 1)])
    inner = b.reshape([n for _, m in pairs for n in (1, m)])
    return (outer * inner).reshape([m * n for m, n in pairs])


@implements(np.cross, np.linalg.cross)
def _cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_operand(a, "cross"), as_operand(b, "cross")
    if (a.shape[axisa], b.shape[axisb]) != (3, 3):
        raise ValueError(
            f"cross needs vectors of length 3, but the shapes are {a.shape} and {b.shape}. "
            "In the plane, write a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]."
        )
    (a0, a1, a2), (b0, b1, b2) = np.moveaxis(a, axisa, 0), np.moveaxis(b, axisb, 0)
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axisc)
