"""The graph, and the backward pass: from the output to the leaves, apply the chain rule."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinygrad_lite.core.convert import Array
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.core.interpreters import current

if TYPE_CHECKING:
    from tinygrad_lite.core.primitive import Primitive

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
    loan: tuple[Array, Array] | None  # an `out`, and the copy of it that `.data` handed out

    __slots__ = (*__annotations__, "__weakref__")

    @property
    def parents(self) -> list[Node]:
        """The inputs that get a gradient."""
        return [self.inputs[position] for position in self.tracked_at]

    # The Node of a large array saves memory by overriding these three; see ops/memory.py.

    def for_rules(self) -> tuple[Array, tuple[Array, ...]]:
        """`out` and `args`, or as much of them as the rules read."""
        return self.out, self.args

    def shared(self) -> Self:
        """This Node, for a Value other than the one that it was made with."""
        return self

    def is_unreadable(self) -> bool:
        """Is it certain that no Value is left through which to read its gradient?"""
        return False

    def settle(self) -> None:
        """Bring a leaf's `out` up to date with whatever a user has written into its `.data`."""
        loan: Any = self.loan or (None, None)  # read once: another thread may be here too
        lent_from, copy = loan
        if lent_from is not self.out:
            self.loan = None
        elif not self.inputs:
            if copy.tobytes() != lent_from.tobytes():
                self.out = copy.copy()
            # Let go of the copy. If it survives, someone still holds it and may write again.
            survivor = weakref.ref(copy)
            self.loan = loan = copy = None
            if (copy := survivor()) is not None:
                self.loan = self.out, copy


Totals = dict[Node, Any]  # each Node's gradient: the sum of the shares that have come back so far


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


def nodes_between(sources: Iterable[Node], output: Node) -> list[Node]:
    """The Nodes on any path from one of `sources` to `output`, in topological order."""
    reached, between = set(sources), []
    oldest = min([source.serial for source in reached], default=output.serial)
    for node in topological_order(output, since=oldest):
        if node.inputs and node.op.severs and node.serial > oldest:
            node.op.rules[0]()  # it raises: one of the paths may have led through this Node
        if node in reached or not reached.isdisjoint(node.parents):
            reached.add(node)
            between.append(node)
    return between


def send_back(node: Node, grad: Array, totals: Totals, positions: Sequence[int]) -> None:
    """The chain rule at one Node: add to the total of each of these inputs its share of `grad`."""
    op, params = node.op, node.params
    if type(node) is Node:
        out, args = node.out, node.args
    else:
        out, args = node.for_rules()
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
        parent = node.inputs[position]
        totals[parent] = totals[parent] + share if parent in totals else share


@np.errstate(all="ignore")  # a NaN is looked for once, afterwards
def backpropagate(
    order: list[Node], seed: Array, send: Callable[..., None] = send_back,
    only: Container[Node] | None = None, forget: bool = False, lean: bool = False,
) -> Totals:  # fmt: skip
    """The gradient of each Node, given `seed` as that of the last in `order`. Changes nothing.

    `only` limits the pass to those Nodes. `forget` frees each gradient once it is sent on, and
    `lean` only those that nobody can read.
    """
    totals = {order[-1]: seed}
    for node in reversed(order):
        grad = totals.get(node)  # complete, since every user of this Node has had its turn
        if type(grad) is not SCALAR:
            if grad is None:
                continue
            grad = totals[node] = dense(grad)
        positions: Sequence[int] = node.tracked_at
        if only is not None:
            positions = [position for position in positions if node.inputs[position] in only]
        if positions:
            send(node, grad, totals, positions)
            if forget or (lean and type(node) is not Node and node.is_unreadable()):
                del totals[node]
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


class Deferred:
    """A share that is cheap to add up with `+` and costly to spell out, as indexing's is."""

    __array_ufunc__ = None  # makes `array + deferred` call our `__radd__`

    def dense(self) -> Array:
        raise NotImplementedError


def dense(share: Any) -> Array:
    return share.dense() if isinstance(share, Deferred) else share


def conform(share: Any, arg: Array) -> Any:
    """Give an input's share the shape and dtype of that input, so that no rule has to."""
    if type(share) is not np.ndarray and isinstance(share, Deferred):
        return share
    if share.shape != arg.shape:
        share = unbroadcast(share, arg.shape)
    return share if share.dtype == arg.dtype else share.astype(arg.dtype)


def unbroadcast(share: Array, shape: tuple[int, ...]) -> Array:
    """An input that was broadcast was used many times, so its gradient is the sum over the uses."""
    summed, added = IMPLEMENTATIONS[unbroadcast], share.ndim - len(shape)
    if added:
        share = summed(share, tuple(range(added)), keepdims=False)
    if share.shape != shape:
        stretched = tuple(axis for axis, length in enumerate(shape) if length != share.shape[axis])
        share = summed(share, stretched, keepdims=True)
    return share


def holds_nan(numbers: Array) -> bool:
    """False also for a stand-in, whose numbers are not known."""
    kind = type(numbers)
    if kind is np.ndarray and numbers.size:
        flat = numbers.ravel("K")
        return math.isnan(flat.item(flat.argmax()))  # a quick pass, in which NaN is the largest
    if kind is SCALAR or issubclass(kind, (float, np.floating)):
        return math.isnan(numbers)
    return hasattr(kind, "examples") and holds_nan(numbers.examples)  # a batch of `vmap`
