"""Higher derivatives where a length (`abs`, `hypot`, `norm`, `std`) is 0.

There its slope is 0 by convention, and the chain rule multiplies by that slope twice. So whatever
curvature the function has in the length itself would vanish in silence: `abs(x) ** 2` would get 0.
Two things prevent that. A squared length is differentiated as a sum of squares, which has no
corner. Any other curvature is looked for, and where there is some, the derivative is NaN.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Operand, Value, current, is_tracked
from tinygrad_lite.core.graph import Totals, backpropagate, next_serial, topological_order
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.arithmetic import multiply, power
from tinygrad_lite.ops.elementary import square
from tinygrad_lite.ops.logic import unknown
from tinygrad_lite.transforms.subgraph import nodes_between

Operands = Callable[[Node], tuple[Array, ...]]
_WEIGHTS = 2 + np.sin(np.arange(997.0) ** 2)


class CornerPass(MaskedPass):
    """A Node in `detours` sends its gradient through another. One in `factors` scales it first."""

    def __init__(
        self, operands: Operands, detours: dict[Node, Node], factors: dict[Node, Value]
    ) -> None:
        super().__init__(operands)
        self.detours, self.factors = detours, factors

    def __call__(self, node: Node, grad: Array, totals: Totals, positions: Iterable[int]) -> None:
        if node in self.factors:
            grad = grad * self.factors[node]
        elif node in self.detours:
            if node in self.used:
                self.used[self.detours[node]] = self.used.pop(node)
            node, positions = self.detours[node], [0]
        super().__call__(node, grad, totals, positions)


def recorded_pass(
    order: list[Node], seed: Array, wrt: Collection[Node], operands: Operands
) -> Totals:
    """The gradients of `wrt` from rules that run on Values, fit to be differentiated again."""
    lengths = [node for node in order if node.inputs and node.op.squared and current().recording]
    if not lengths:
        return backpropagate(order, seed, MaskedPass(operands), set(order))
    with np.errstate(all="ignore"):
        order, detours = _around_squares(order, set(lengths).difference(wrt), operands)
        totals = backpropagate(order, seed, CornerPass(operands, detours, {}), set(order))
        if factors := _undefined_slopes(lengths, totals):
            totals = backpropagate(order, seed, CornerPass(operands, detours, factors), set(order))
    return totals


def _is_square(node: Node) -> bool:
    if node.op is power:
        exponent = node.args[1]
        is_fixed = node.tracked_at == (0,) and not isinstance(exponent, Operand)
        return is_fixed and not np.ndim(exponent) and bool(exponent == 2)
    return node.op is square or (node.op is multiply and node.inputs[0] is node.inputs[1])


def _around_squares(
    order: list[Node], lengths: set[Node], operands: Operands
) -> tuple[list[Node], dict[Node, Node]]:
    """`order` with a sum of squares added after each length, and the detours that lead to those."""
    squared = [node for node in order if lengths and node.inputs[:1] and node.inputs[0] in lengths]
    if not (squared := list(filter(_is_square, squared))):
        return order, {}
    longer: list[Node] = []
    sums: dict[Node, Value] = {}
    for node in order:
        longer.append(node)
        if node in lengths:
            start, inputs = next_serial(), zip(node.inputs, operands(node)[1:], strict=True)
            squares = [sums[inner] if inner in sums else square(x) for inner, x in inputs]
            sums[node] = node.op.squared(*squares, **node.params)
            longer += [
                new for new in topological_order(sums[node].node, since=start) if new.serial > start
            ]
    return longer, {node: (+sums[node.inputs[0]]).node for node in squared}


def _undefined_slopes(lengths: list[Node], totals: Totals) -> dict[Node, Value]:
    """For each length that is 0 and that its own gradient depends on: ones, with NaN slopes."""
    zeros = {node: node.out == 0 for node in lengths if is_tracked(totals.get(node))}
    zeros = {node: at for node, at in zeros.items() if isinstance(at, Operand) or at.any()}
    if not zeros:
        return {}
    grads: Any = np.concatenate([totals[node] for node in zeros], axis=None)
    seed = np.concatenate(list(zeros.values()), axis=None) * irregular(grads.size)
    order = nodes_between(zeros, grads.node)
    curvatures = (
        backpropagate(order, seed.astype(grads.dtype), MaskedPass(), set(order)) if order else {}
    )
    # A curvature of 0, as in `v * abs(v)`, vouches for the second derivative but not the third.
    return {
        node: 1
        + unknown(value_of(node), at & (curvatures[node] != 0), order=1)
        + unknown(value_of(node), at, order=2)
        for node, at in zeros.items()
        if node in curvatures
    }


def irregular(size: int) -> Array:
    """Weights from 1 to 3, with so little pattern that no sum of them cancels by chance."""
    return _WEIGHTS[:size] if size <= len(_WEIGHTS) else np.resize(_WEIGHTS, size)
