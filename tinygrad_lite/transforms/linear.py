"""Multiplying by a Jacobian J: from the left by a backward pass, from the right by two."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core.backward import propagate, topological_order
from tinygrad_lite.core.gradients import forward_operands, nodes_between
from tinygrad_lite.core.mode import using
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.shares import may_hold_nan
from tinygrad_lite.core.value import Value, is_tracked
from tinygrad_lite.ops.arithmetic import multiply, zero_nan
from tinygrad_lite.ops.corners import mend_corners, patternless
from tinygrad_lite.ops.shapes import flattened
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.transforms.call import Call

_WEIGHTS = patternless(997)  # a sum of weights that cancelled would pass for a masked branch


def _masked_product(grad: Array, factor: Array) -> Array:
    product = grad * factor
    return zero_nan(product, (grad != 0) & (factor != 0)) if may_hold_nan(product) else product


# Going backward, a factor of 0 is met first and masks the infinite slope behind it. Going forward
# the infinity comes first, so a 0 on either side has to shut it out.
_masking_multiply = Primitive(
    "multiply",
    multiply.forward,
    lambda grad, out, a, b: _masked_product(grad, b),
    lambda grad, out, a, b: _masked_product(grad, a),
)


class Pullback:
    """u ↦ u·J, for the Jacobian of `output` with respect to `inputs`. Call it as often as needed.

    In a nested call the rules run on Values, so that the result can be differentiated in turn.
    Otherwise they run on the saved arrays, which is several times as fast.
    """

    def __init__(self, call: Call, output: Array, inputs: list[Value]) -> None:
        self.output, self.inputs = output, inputs
        self.order = topological_order(output, call.start) if is_tracked(output) else []
        self.nested = call.is_nested(self.order)
        self.only = None
        starts = [node for node in self.order if not node._inputs or node._serial < call.start]
        if not set(inputs).issuperset(starts):  # then some branches lead to no input
            self.order = nodes_between(inputs, output)
            self.only = set(self.order)

    def __call__(self, seed: Array) -> list[Array]:
        if not self.order:
            totals = {}
        elif self.nested:
            totals = propagate(self.order, seed, self.only, forward_operands)
            mend_corners(totals, self.inputs, seed)
        else:
            totals = propagate(self.order, seed, self.only, forget=True)
        return [totals[x] if x in totals else np.zeros(x.shape, x.dtype) for x in self.inputs]


def pushforward(call: Call, pullback: Pullback) -> Callable[[Array], Array]:
    """v ↦ J·v, for a flat v with an element for each element of the inputs.

    u·J is linear in u, and its Jacobian is Jᵀ whatever u is. So a backward pass through the
    backward pass multiplies by J, and forward mode needs no rules of its own.
    """
    output = pullback.output
    u = Value(np.resize(_WEIGHTS, output.shape), dtype=float_dtype(output))
    with using(recording=True):
        product = join(pullback(u))
    transposed = Pullback(call, product, [u])
    transposed.nested = pullback.nested
    for node in transposed.order:
        if node._op is multiply:
            node._op = _masking_multiply
    return lambda v: transposed(v.astype(product.dtype))[0]


def float_dtype(operand: Array) -> Any:
    return operand.dtype if operand.dtype.kind == "f" else np.dtype(np.float64)


def join(parts: list[Array]) -> Array:
    """All the elements of `parts` as one vector."""
    with using(recording=True):
        if len(parts) == 1:
            return flattened(parts[0])
        return np.concatenate(parts, axis=None) if parts else np.zeros(0)


def spans(parts: list[Array]) -> list[slice]:
    """Where each of `parts` lies in `join(parts)`."""
    edges = itertools.accumulate((part.size for part in parts), initial=0)
    return [slice(*span) for span in itertools.pairwise(edges)]


def jacobian_matrix(call: Call) -> tuple[Array, bool]:
    """All outputs by all inputs as one matrix, and whether the call is nested."""
    pullback = Pullback(call, join(call.outputs), call.inputs)
    rows, columns = pullback.output.size, sum(x.size for x in call.inputs)
    dtype = float_dtype(pullback.output)
    if not (rows and columns and pullback.order):
        return np.zeros((rows, columns), dtype), pullback.nested
    if columns + 2 < rows:  # setting up forward mode costs about two passes
        try:
            push = pushforward(call, pullback)
            by_column = [push(_unit(at, columns, dtype)) for at in range(columns)]
            return np.stack(by_column, axis=1), pullback.nested
        except (TypeError, ValueError, AttributeError):
            # A user's rule may run on arrays only, and going row by row asks no more of it.
            if not any(node._op and node._op.custom for node in pullback.order):
                raise
    by_row = [join(pullback(_unit(at, rows, dtype))) for at in range(rows)]
    return np.stack(by_row), pullback.nested


def _unit(at: int, size: int, dtype: Any) -> Array:
    vector = np.zeros(size, dtype)
    vector[at] = 1
    return vector
