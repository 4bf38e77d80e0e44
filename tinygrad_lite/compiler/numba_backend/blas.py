"""Matrix products and triangular systems, as calls of BLAS."""

import functools
import math
from typing import Any

import numpy as np

from tinygrad_lite.compiler.numba_backend import toolchain
from tinygrad_lite.compiler.numba_backend.formulas import FLOATS
from tinygrad_lite.compiler.numba_backend.kernels import move
from tinygrad_lite.compiler.numba_backend.schedule import (
    Call,
    Schedule,
    Step,
    View,
    constant,
    new_array,
)
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.linalg import cholesky, inv_lower
from tinygrad_lite.ops.products import zero_lines

MAX_BATCH = 4096  # matrices in one batched product
LONG = 1024  # terms in each sum of a product, from which BLAS needs help to do its best


def can_multiply(node: Variable) -> bool:
    batch = np.broadcast_shapes(*(arg.shape[:-2] for arg in node.args))
    return node.dtype in FLOATS and math.prod(batch) <= MAX_BATCH


def add_product(schedule: Schedule, node: Variable) -> None:
    (a, b), result = node.args, node
    if len(b.shape) == 2 < len(a.shape):  # one large product, not a batch of small ones
        a = schedule.rearranged(a, lambda x: x.reshape(-1, x.shape[-1]))
    elif len(a.shape) == 2 == len(b.shape):
        (rows, inner), columns = a.shape, b.shape[1]
        if inner >= 2 * LONG and rows < min(columns, 64):  # transposed, it is up to twice as fast
            a, b = (schedule.rearranged(one, np.transpose) for one in (b, a))
            result = new_array((columns, rows), node.dtype)
            schedule.identify(node, schedule.rearranged(result, np.transpose))
    # A vector is a row on the left, and a column on the right.
    a = a if len(a.shape) > 1 else schedule.part(a, np.s_[None, :])
    b = b if len(b.shape) > 1 else schedule.part(b, np.s_[:, None])
    (a, a_order, a_step), (b, b_order, b_step) = (_matrix(schedule, x, node.dtype) for x in (a, b))
    (*_, rows, inner), columns, real = a.shape, b.shape[-1], node.dtype.type
    # Long sums for a small result go three times as fast in stretches that stay in the cache.
    stretch = LONG if min(rows, columns) >= 8 and rows * columns <= 512 else inner
    calls = []
    for count, index in enumerate(np.ndindex(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))):
        for first in range(0, inner, stretch):
            # BLAS reads by columns, so it is asked for the transposed product, BᵀAᵀ.
            sizes = b_order, a_order, columns, rows, min(stretch, inner - first)
            b_part = _element(schedule, b, *index, first, 0), b_step
            a_part = _element(schedule, a, *index, 0, first), a_step
            out = real(first > 0), View(result, count * rows * columns), columns
            calls.append(_call("gemm", node.dtype, *sizes, real(1), *b_part, *a_part, *out))
    schedule.append(Step([result], [a, b], calls))


def _matrix(schedule: Schedule, node: Variable, dtype: Any) -> tuple[Variable, int, int]:
    """It or a copy that BLAS can read, whether that is transposed, and the step between rows."""
    (rows, columns), (down, across) = node.shape[-2:], schedule.view(node).strides[-2:]
    if node.dtype == dtype and (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return node, ord("N"), down if rows > 1 else columns
    if node.dtype == dtype and (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return node, ord("T"), across if columns > 1 else rows
    return schedule.computed(cast, node, dtype), ord("N"), columns


def _element(schedule: Schedule, node: Variable, *index: int) -> View:
    """The one at this index, once `node` has been broadcast."""
    root, offset, strides = schedule.view(node)
    axes = zip(index[::-1], node.shape[::-1], strides[::-1], strict=False)
    return View(root, offset + sum(at * stride for at, length, stride in axes if length > 1))


def can_solve(schedule: Schedule, node: Variable) -> bool:
    """Is the matrix a Cholesky factor or its transpose, and so known to be triangular?"""
    matrix, side = node.args[0], node.args[-1]
    factor, _, strides = schedule.view(matrix)
    if factor.op is not cholesky or (node.op is inv_lower and matrix is not factor):
        return False
    is_whole = matrix.shape == factor.shape and sorted(strides) == [1, factor.shape[-1]]
    is_plain = len(side.shape) == 2 and side.size > 0 and factor.dtype == node.dtype == float
    return is_whole and is_plain


def add_solve(schedule: Schedule, node: Variable) -> None:
    """Read by columns, A·X = B is Xᵀ·Aᵀ = Bᵀ, and the factor is an upper triangle."""
    matrix, (rows, columns) = schedule.view(node.args[0]), node.shape
    result = new_array(node.shape, node.dtype)
    move(schedule, constant(np.eye(rows)) if node.op is inv_lower else node.args[1], result)
    settings = map(ord, "RUNN" if matrix.strides[1] == 1 else "RUTN")
    operands = *settings, columns, rows, 1.0, matrix, rows, View(result), columns
    schedule.append(Step([result], [matrix.root], [_call("trsm", node.dtype, *operands)]))
    # NumPy's solver spreads NaN and infinity further, so this copy hands such a call over to it.
    schedule.identify(node, schedule.computed(zero_lines, result))


def _call(routine: str, dtype: Any, *operands: Any) -> Call:
    pointers = [one if type(one) is View else _setting(one) for one in operands]
    return Call(toolchain.blas_address(routine, dtype), pointers)


@functools.lru_cache(maxsize=256, typed=True)
def _setting(number: Any) -> View:
    """An integer takes 64 bits, of which a little-endian machine may read just 32 or 8."""
    return View(constant(number))
