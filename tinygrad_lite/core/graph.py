"""The graph, and the backward pass: from the output to the leaves, apply the chain rule."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinygrad_lite.core.convert import Array
from tinygrad_lite.core.interpreters import current
from tinygrad_lite.core.operand import Operand
from tinygrad_lite.core.shares import Deferred, conform

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive

Totals = dict["Node", Any]  # each Node's gradient: the sum of the shares that have come back so far

next_serial = itertools.count().__next__
SCALAR = np.float64
_age = attrgetter("serial")


class Node:
    """The record of one operation. A leaf is a Node with no inputs.

    No array here is ever written to, so graphs share them freely. An update gives a leaf a new
    array, and the Nodes that used the old one keep it in their `args`.
    """

    out: Array
    op: Primitive  # None if a user made it
    inputs: tuple[Any, ...]  # a Node for each Value, and None for each plain number or array
    tracked_at: tuple[int, ...]  # the positions of the inputs that get a gradient
    args: tuple[Array, ...]  # the inputs' numbers, then any residuals
    params: dict[str, Any]  # keywords, such as `axis`
    serial: int  # the order of creation: a Node is always younger than its inputs
    tracked: bool
    name: str | None
    call: Any  # None unless a Module returned it; see nn.module.calls_of
    grad: Array
    loan: Any  # None unless `.data` has handed out a copy; see loans.py

    __slots__ = (*__annotations__, "__weakref__")

    @property
    def parents(self) -> list[Node]:
        """The inputs that get a gradient."""
        return [self.inputs[position] for position in self.tracked_at]

    def send_back(
        self, grad: Array, totals: Totals, positions: Sequence[int], saved: Any = None
    ) -> None:
        """The chain rule: add to the total of each of these inputs its share of `grad`."""
        op, params = self.op, self.params
        out, args = saved or (self.out, self.args)
        shares = op.rules[0](grad, out, *args, **params) if op.variadic else None
        for position in positions:
            if shares:
                share = shares[position]
            elif params:
                share = op.rules[position](grad, out, *args, **params)
            elif len(args) == 2:  # the same as below, but quicker
                share = op.rules[position](grad, out, args[0], args[1])
            else:
                share = op.rules[position](grad, out, *args)
            if not type(share) is type(args[position]) is SCALAR:
                share = conform(share, args[position])
            parent = self.inputs[position]
            totals[parent] = totals[parent] + share if parent in totals else share

    def shared(self) -> Self:
        """This Node, for a second Value. The Node of a large array takes note of that."""
        return self


def topological_order(output: Node, since: int = 0, seen: Any = None) -> list[Node]:
    """Every tracked Node behind `output`, inputs before results, ending with `output`.

    The walk does not look behind Nodes older than `since`, and leaves out those in `seen`.
    """
    nodes, pending, seen = [], [output], set() if seen is None else seen
    while pending:  # a loop, where recursion would overflow
        nodes.append(node := pending.pop())
        if node.serial >= since:
            for position in node.tracked_at:
                parent = node.inputs[position]
                if parent not in seen:
                    seen.add(parent)
                    pending.append(parent)
    nodes.sort(key=_age)
    return nodes


@np.errstate(all="ignore")  # a NaN is looked for once, afterwards
def backpropagate(
    order: list[Node], seed: Array, send: Callable[..., None] | None = None,
    only: Container[Node] | None = None, forget: bool = False,
) -> Totals:  # fmt: skip
    """The gradient of each Node, given `seed` as that of the last in `order`. Changes nothing.

    `send` runs in place of `Node.send_back`, `only` limits the pass to those Nodes, and `forget`
    frees each gradient once it is sent on.
    """
    totals = {order[-1]: seed}
    for node in reversed(order):
        grad = totals.get(node)  # complete, since every user of this Node has had its turn
        if grad is None:
            continue
        if type(grad) is not SCALAR and isinstance(grad, Deferred):
            grad = totals[node] = grad.dense()
        positions: Sequence[int] = node.tracked_at
        if only is not None:
            positions = [position for position in positions if node.inputs[position] in only]
        if positions:
            if send:
                send(node, grad, totals, positions)
            else:
                node.send_back(grad, totals, positions)
            if forget:
                totals.pop(node, None)
    return totals


def quick_pass(order: list[Node], seed: Array, **options: Any) -> Totals | None:
    """A backward pass with no checks on the way. None if it takes masks to tell the answer."""
    if current().traced:
        return None
    totals = backpropagate(order, seed, **options)
    for node, total in totals.items():
        # A NaN spreads to the leaves, unless a rule discards it on the way.
        if (not node.inputs or node.op.discards) and holds_nan(total):
            return None
    return totals


def holds_nan(numbers: Array) -> bool:
    kind = type(numbers)
    if kind is np.ndarray and numbers.size:
        flat = numbers.ravel("K")
        return math.isnan(flat.item(flat.argmax()))  # a quick pass, in which NaN is the largest
    if kind is SCALAR or issubclass(kind, (float, np.floating)):
        return math.isnan(numbers)
    return issubclass(kind, Operand) and numbers._holds_nan()
