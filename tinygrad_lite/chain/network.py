"""A graph read as a neural network: units, and the weights that join them.

A unit is a sum of inputs times weights, and what is then done to that one number. This holds for
networks of scalar Values and for dense layers alike.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tinygrad_lite.chain.live import always
from tinygrad_lite.chain.naming import Names, same
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node
from tinygrad_lite.core.graph import topological_order
from tinygrad_lite.ops.products import linear, matmul
from tinygrad_lite.ops.shapes import reshape

LOSSES = (np.subtract, np.square, np.absolute, np.log)  # After a last layer, these start the loss,
HALF_DONE = (np.negative, np.exp)  # and these a sigmoid that is spelled out.


class Input(NamedTuple):
    """An input of a Node, which may be a plain array and so have no Node of its own."""

    user: Node
    at: int

    @property
    def node(self) -> Node | None:
        node: Node | None = self.user.inputs[self.at]
        return node

    @property
    def numbers(self) -> Array:
        numbers = self.user.args[self.at]
        return numbers if hasattr(numbers, "shape") else np.float64(numbers)

    def origin(self, flats: Array = None) -> tuple[Input, Array]:
        """The same elements, before they were transposed, reshaped or picked out."""
        operand = self
        while (node := operand.node) and node.inputs and node.op.rearranges and not node.name:
            flats = None if flats is None else Wiring.of(node).copied.flat[flats]
            operand = Input(node, 0)
        return operand, flats


@dataclass(eq=False)
class Group:
    """One unit, or the units of a layer for all the samples."""

    shape: tuple[int, ...]
    node: Node | None  # what the units give out
    total: Node | None = None  # their weighted sum, or if they are inputs
    entry: Input | None = None  # where they are first used
    products: list[tuple[Group, Input, Input]] = field(default_factory=list)  # input × weight
    biases: list[tuple[int, Input]] = field(default_factory=list)  # each with its sign
    column: int = 0


class Network:
    def __init__(self, order: list[Node], names: Names) -> None:
        self.names, self.root = names, order[-1]
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in order:
            for parent in node.parents:
                self.users[parent].append(node)
        self.sums: dict[Node, Group] = {}
        self.inputs: list[Group] = []
        self.products = {x: at for x in order if (at := self._weight_position(x)) is not None}
        self.later = set(self.products)  # all that comes after a weight
        self.later.update(node for node in order if not self.later.isdisjoint(node.parents))
        for product, at in self.products.items():
            total, signal = self._sum_with(product), Input(product, 1 - at)
            group = self.sums.get(total) or self._new_group(total)
            group.products.append((self._source(signal), signal, Input(product, at)))
        if not self.sums or not all(node.out.size for node in self.products):
            raise _unreadable("none")
        self.groups = self.inputs + [self.sums[node] for node in order if node in self.sums]
        for group in self.groups:
            group.column = max((source.column + 1 for source, _, _ in group.products), default=0)
            self._check_activation(group)

    def results(self, beside_named_sums: bool) -> list[Node]:
        """What the units give out, or only those whose sums have no name."""
        named = () if beside_named_sums else {*self.names.given, *self.names.letters}
        return [x.node for x in self.groups if x.node and x.node.inputs and x.total not in named]

    def ends(self) -> list[Group]:
        """The groups from which the loss is computed, other than through further units."""
        by_node = {x: group for group in self.groups for x in (group.node, group.total) if x}
        behind = topological_order(self.root, seen=set(by_node)) if self.root not in by_node else []
        reached = {self.root, *(parent for node in behind for parent in node.parents)}
        return [group for node, group in by_node.items() if node in reached]

    def _check_activation(self, group: Group) -> None:
        """Between a sum and what its units give out, nothing may come in from another unit."""
        if group.node and group.total and group.node is not group.total:
            inputs = {one.node for one in self.inputs}
            for node in topological_order(group.node, seen={group.total}):
                if node in self.products or node in inputs:
                    raise _unreadable("a skip connection")

    def _weight_position(self, node: Node) -> int | None:
        """Which input of a product is its weight. None if it is no product with a weight."""
        if not node.inputs or node.op is linear:
            return 1 if node.inputs else None
        if not (node.op is matmul or (node.op.ufunc is np.multiply and not node.out.shape)):
            return None
        origins = [Input(node, at).origin()[0].node for at in (0, 1)]

        def may_be_weight(at: int) -> bool:
            if at not in node.tracked_at:  # a frozen matrix may be, but not the ½ of a loss
                return node.op is matmul and np.ndim(node.args[at]) == 2
            return not (x := origins[at]) or (not x.inputs and np.ndim(node.args[at]) <= 2)

        def likeness(at: int) -> tuple[int, ...]:
            leaf = origins[at]
            name = self.names.given.get(leaf, leaf.name or "") if leaf else ""
            is_called_so = leaf in self.names.layers or name.lower().startswith(("w", "θ"))
            uses = len(self.users[leaf]) if leaf else 0
            is_in_usual_place = at == (node.op is matmul)  # w * x, but x @ W
            rank = np.ndim(node.args[at])
            return is_called_so, at in node.tracked_at, rank, -uses, is_in_usual_place

        candidates = filter(may_be_weight, (0, 1) if origins[0] is not origins[1] else ())
        return max(candidates, key=likeness, default=None)

    def _only_user(self, node: Node) -> Node | None:
        return self.users[node][0] if len(self.users[node]) == 1 else None

    def _sum_with(self, node: Node) -> Node:
        """The whole sum of which `node` is a term."""
        while (user := self._only_user(node)) and self._adds(user):
            if node in self.names.given or user.out.shape != node.out.shape:
                break
            node = user
        return node

    def _adds(self, node: Node) -> bool:
        """To subtract a threshold is to add a bias. To subtract a target is a part of the loss."""
        if not node.inputs or node.op.ufunc is not np.subtract:
            return bool(node.inputs) and node.op.ufunc is np.add
        user = self._only_user(node)
        is_activated = user and len(user.inputs) == 1 and user.op.ufunc not in LOSSES
        return bool(is_activated or node in self.names.given or (user and user.op.ufunc is np.add))

    def _new_group(self, total: Node) -> Group:
        group = self.sums[total] = Group(total.out.shape, self._activation(total), total)
        parts = [total]
        for part in parts:
            if part in self.products:
                group.biases += [(1, Input(part, 2))] if part.op is linear else []
                continue
            for at, source in enumerate(part.inputs):
                origin = Input(part, at).origin()[0].node
                sign = -1 if at and part.op.ufunc is np.subtract else 1
                if not (origin and origin.inputs):
                    is_bias = origin or not always(np.all(part.args[at] == 0))  # as sum() starts
                    group.biases += [(sign, Input(part, at))] if is_bias else []
                elif (
                    sign > 0
                    and self._sum_with(source) is total
                    and (source in self.products or self._adds(source))
                ):
                    parts.append(source)
                else:
                    raise _unreadable("a sum with other terms, such as a skip connection")
        return group

    def _activation(self, total: Node) -> Node:
        """What a last layer seems to give out. For any other layer, the next one shows that."""
        node = total
        while (user := self._only_user(node)) and _continues(user):
            if user is self.root or user.op.ufunc in LOSSES or user in self.products:
                break
            is_function = len(user.inputs) == 1 and user.op.ufunc not in HALF_DONE
            if is_function or user in self.names.given:
                return user
            node = user
        return total

    def _source(self, signal: Input) -> Group:
        """The units that `signal` comes from, which now turn out to give it."""
        node = given = signal.node
        while node and node not in self.sums and node.inputs and _continues(node):
            node = node.parents[0]
        while given and given.inputs and given.op is reshape and given is not node:
            given = given.inputs[0]
        if node and node in self.sums:
            self.sums[node].node = given
            return self.sums[node]
        if node and node in self.later:
            raise _unreadable(f"{node.op.name} between two layers")
        for group in self.inputs:
            has_same_numbers = group.entry and same(group.entry.numbers, signal.numbers)
            if group.node is given and (given or has_same_numbers):
                return group
        self.inputs.append(Group(signal.numbers.shape, given, entry=signal))
        return self.inputs[-1]


def _continues(node: Node) -> bool:
    """Is each element of it made from the like element of its first parent, as by an activation?"""
    if not node.tracked_at or node.op in (linear, matmul):
        return False
    is_alike = node.out.shape == node.parents[0].out.shape
    return node.op is reshape or (is_alike and (node.op.elementwise or not node.op.rearranges))


def _unreadable(what: str) -> ValueError:
    return ValueError(
        "style='neurons' needs sums of inputs times weights, plus biases, as in nn.Linear, W @ x "
        f"or w1 * x1 + w2 * x2, and this graph has {what}. Use the default, or style='modules'."
    )
