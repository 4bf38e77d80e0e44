"""Zero times infinity: a backward pass that knows which zeros come from the program's structure.

The branch that `where` left out has a gradient of 0 and may have an infinite slope. Their product
is NaN, but the answer is 0. A 0 that arithmetic produced, as in `sqrt(x) ** 2`, says nothing about
the answer. So beside each gradient goes `used`, which is false where an element was left out. Each
primitive's `masking` carries that on to its inputs, and clears the NaNs where it is false.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tinygrad_lite.core.convert import Array
from tinygrad_lite.core.graph import Node, Totals, backpropagate, holds_nan, quick_pass
from tinygrad_lite.core.interpreters import current
from tinygrad_lite.core.operand import Operand
from tinygrad_lite.core.shares import Deferred, conform, dense, unbroadcast


class MaskedPass:
    """What `backpropagate` runs at each Node in place of `send_back`. Each serves one pass.

    `operands(node)` gives the result and the inputs for its rules to run on, such as Values.
    """

    def __init__(self, operands: Callable[[Node], tuple[Array, ...]] | None = None) -> None:
        self.operands = operands or (lambda node: (node.out, *node.args))
        self.used: dict[Node, Any] = {}  # booleans, or just True if every element is used

    def __call__(self, node: Node, grad: Array, totals: Totals, positions: Iterable[int]) -> None:
        for position, share, used in self.shares(node, grad, positions):
            parent = node.inputs[position]
            if parent in totals:
                share, used = totals[parent] + share, either(self.used[parent], used)
            totals[parent], self.used[parent] = share, used

    def shares(self, node: Node, grad: Array, positions: Iterable[int]) -> Iterator[Any]:
        """For each position: that input's share of `grad`, and which of its elements are used."""
        op, params, operands = node.op, node.params, self.operands(node)
        # Where no mask has arrived, `grad` is the seed, whose constant zeros leave elements out.
        used = as_mask(dense(self.used.pop(node, getattr(grad, "requires_grad", False) or grad)))
        if op.variadic:
            shares = op.rules[0](grad, *operands, **params)
            masks = used is True or op.rules[0](used, node.out, *node.args, **params)
        for at in positions:
            if op.variadic:
                share, mask = shares[at], masks is True or masks[at]
            else:
                rule = partial(lambda at, grad: op.rules[at](grad, *operands, **params), at)
                share, mask = op.masking(rule, grad, used, node, at)
            mask = not node.inputs[at].inputs or fitted(mask, node.args[at].shape)
            yield at, conform(share, node.args[at]), mask


def masked_pass(order: list[Node], seed: Array, **options: Any) -> Totals:
    """The backward pass to make when `quick_pass` cannot tell the answer."""
    run = partial(backpropagate, order, seed, MaskedPass(), **options)
    totals: Totals = current().run_backward(order, run)
    return totals


def pass_on_arrays(order: list[Node], seed: Array, send: Any = None, **options: Any) -> Totals:
    """The quick pass, with `send` if it is given, and then if need be the masked one."""
    return quick_pass(order, seed, send=send, **options) or masked_pass(order, seed, **options)


def either(used: Any, other: Any) -> Any:
    return used is True or other is True or used + other


def as_mask(numbers: Array) -> Array:
    """Where `numbers` are not 0, or just True if that is known to be everywhere."""
    if numbers is True or (type(numbers) in (int, float) and numbers):
        return True
    if isinstance(numbers, (float, int)) or numbers.dtype != bool:
        numbers = np.not_equal(numbers, 0)
    return True if not isinstance(numbers, Operand) and numbers.all() else numbers


def fitted(used: Any, shape: tuple[int, ...]) -> Any:
    """An element that was broadcast is used if any of its copies is."""
    if isinstance(used, Deferred) or (used := as_mask(used)) is True or used.shape == shape:
        return used
    return unbroadcast(np.broadcast_to(used, np.broadcast_shapes(used.shape, shape)), shape)


def report_nan(order: list[Node], seed: Array, results: Iterable[Node]) -> None:
    """A NaN is left in the gradient of one of `results`. Say which operation made it."""
    if holds_nan(order[-1].out) or holds_nan(seed):
        return  # it is no news
    masked = MaskedPass()
    origins: dict[Node, tuple[Node, Array]] = {}

    def send(node: Node, grad: Array, totals: Totals, positions: Iterable[int]) -> None:
        masked(node, grad, totals, positions)
        for parent in node.parents:
            total = totals.get(parent)  # a deferred share holds just the numbers of `grad`
            if holds_nan(grad if isinstance(total, Deferred) else total):
                origins.setdefault(parent, origins.get(node, (node, grad)))

    backpropagate(order, seed, send, set(order), forget=True)
    current().on_nan(*next((origins[x] for x in results if x in origins), (order[-1], seed)))
