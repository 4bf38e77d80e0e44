"""Matrix products and triangular systems, as calls of BLAS."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.compiler.numba_backend.formulas import FLOATS
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, constant, new_array
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.ops.linalg import cholesky, inv_lower
from tinygrad_lite.ops.products import zero_lines

MAX_BATCH = 4096  # matrices in one batched product
LONG = 1024  # terms in each sum of a product, from which BLAS needs help to do its best

# A routine, and what each argument points at: a constant, or an array from some element on.
Call = tuple[str, list[Any]]


class Matrix(NamedTuple):
    """Or a stack of them."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(schedule: Schedule, node: Variable, side: int) -> "Matrix":
        """A vector is a row on the left, and a column on the right."""
        shape, strides = node.shape, schedule.view(node).strides
        if len(shape) > 1:
            return Matrix(shape, strides)
        return Matrix((*shape, 1), (*strides, 1)) if side else Matrix((1, *shape), (1, *strides))

    def layout(self) -> Any:
        """How BLAS can read it, if at all: transposed or not, and the step between its rows."""
        (rows, columns), (down, across) = self.shape[-2:], self.strides[-2:]
        if (across == 1 or columns == 1) and (down >= columns or rows == 1):
            return ord("N"), down if rows > 1 else columns
        if (down == 1 or rows == 1) and (across >= rows or columns == 1):
            return ord("T"), across if columns > 1 else rows
        return None

    def offset(self, index: tuple[int, ...]) -> int:
        axes = zip(index[::-1], self.shape[-3::-1], self.strides[-3::-1], strict=False)
        return sum(at * stride for at, length, stride in axes if length > 1)


def can_multiply(node: Variable) -> bool:
    batch = np.broadcast_shapes(*(arg.shape[:-2] for arg in node.args))
    is_empty = any(0 in arg.shape for arg in node.args)
    return node.dtype in FLOATS and not is_empty and math.prod(batch) <= MAX_BATCH


def add_product(schedule: Schedule, node: Variable) -> None:
    (left, right), result = node.args, node
    if len(right.shape) == 2 < len(left.shape):  # one large product, not a batch of small ones
        left = schedule.rearranged(left, lambda x: x.reshape(-1, x.shape[-1]))
    elif len(left.shape) == 2 == len(right.shape):
        (rows, inner), columns = left.shape, right.shape[1]
        if inner >= 2 * LONG and rows < min(columns, 64):  # transposed, it is up to twice as fast
            left, right = (schedule.rearranged(one, np.transpose) for one in (right, left))
            result = new_array((columns, rows), node.dtype)
            schedule.views[node] = schedule.view(schedule.rearranged(result, np.transpose))
    inputs = [left, right]
    for side, one in enumerate(inputs):
        if one.dtype != node.dtype or not Matrix.of(schedule, one, side).layout():
            inputs[side] = schedule.copy_of(one, node.dtype)
    schedule.append(Step("product", [result], inputs))


def product_calls(schedule: Schedule, step: Step) -> Iterator[Call]:
    """BLAS reads by columns, so it is asked for the transposed product, BᵀAᵀ."""
    (node,), (left, right), real = step.nodes, step.inputs, step.nodes[0].dtype.type
    a, b = Matrix.of(schedule, left, 0), Matrix.of(schedule, right, 1)
    (*_, rows, inner), columns = a.shape, b.shape[-1]
    (a_order, a_step), (b_order, b_step) = a.layout(), b.layout()
    # Long sums for a small result go three times as fast in stretches that stay in the cache.
    stretch = LONG if min(rows, columns) >= 8 and rows * columns <= 512 else inner
    for count, index in enumerate(np.ndindex(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))):
        for first in range(0, inner, stretch):
            sizes = [b_order, a_order, columns, rows, min(stretch, inner - first)]
            b_part = [(right, b.offset(index) + first * b.strides[-2]), b_step]
            a_part = [(left, a.offset(index) + first * a.strides[-1]), a_step]
            out = [real(first > 0), (node, count * rows * columns), columns]
            yield "gemm", [*sizes, real(1), *b_part, *a_part, *out]


def can_solve(schedule: Schedule, node: Variable) -> bool:
    """Is the matrix a Cholesky factor or its transpose, and so known to be triangular?"""
    matrix, side = node.args[0], node.args[-1]
    factor, _, strides = schedule.view(matrix)
    if node.op is inv_lower and matrix is not factor:
        return False
    is_whole = matrix.shape == factor.shape and sorted(strides) == [1, factor.shape[-1]]
    is_plain = len(side.shape) == 2 and 0 not in side.shape and factor.dtype == node.dtype == float
    return factor.op is cholesky and is_whole and is_plain


def add_solve(schedule: Schedule, node: Variable) -> None:
    matrix = node.args[0]
    side = constant(np.eye(node.shape[0]), float) if node.op is inv_lower else node.args[1]
    result = new_array(node.shape, node.dtype)
    schedule.move(side, result)
    schedule.append(Step("solve", [result], [matrix]))
    # NumPy's solver spreads NaN and infinity further, so this copy hands such a call over to it.
    schedule.views[node] = schedule.view(schedule.computed(zero_lines, result))


def solve_calls(schedule: Schedule, step: Step) -> Iterator[Call]:
    """Read by columns, A·X = B is Xᵀ·Aᵀ = Bᵀ, and the factor is an upper triangle."""
    (node,), (matrix,) = step.nodes, step.inputs
    rows, columns = node.shape
    settings = map(ord, "RUNN" if schedule.view(matrix).strides[1] == 1 else "RUTN")
    yield "trsm", [*settings, columns, rows, np.float64(1), (matrix, 0), rows, (node, 0), columns]


CALLS = {"product": product_calls, "solve": solve_calls}
