"""A graph read as a neural network: units, and the weights that join them.

A unit is a sum of inputs times weights, and what is then done to that one number. This holds for
networks of scalar Values and for dense layers alike.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tinygrad_lite.chain.naming import Names
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node
from tinygrad_lite.ops.products import linear, matmul
from tinygrad_lite.ops.shapes import reshape


class Input(NamedTuple):
    """An input of a Node, which may be a plain array and so have no Node of its own."""

    user: Node
    at: int

    @property
    def node(self) -> Node | None:
        return self.user.inputs[self.at]  # type: ignore[no-any-return]

    @property
    def numbers(self) -> Array:
        return np.asarray(self.user.args[self.at])

    def origin(self, flat: int | None = None) -> tuple[Input, int]:
        """The same element, before it was transposed, reshaped or picked out."""
        operand = self
        while (node := operand.node) and node.inputs and node.op.rearranges and not node.name:
            if flat is not None:
                flat = Wiring(node.op, node.args, node.params, node.out).operands(flat)[0][1]
            operand = Input(node, 0)
        return operand, flat or 0

    def moved(self, marks: Array) -> Array:
        """Booleans for the elements of its origin, as they lie here."""
        node = self.node
        if not node or self.origin()[0] == self:
            return marks
        wiring = Wiring(node.op, node.args, node.params, node.out)
        return wiring.fan_in({0: Input(node, 0).moved(marks)})


@dataclass(eq=False)
class Group:
    """One unit, or the units of a layer for all the samples."""

    numbers: Array
    node: Node | None  # what the units give out
    total: Node | None = None  # their weighted sum, unless they are inputs
    products: list[tuple[Group, Input, Input]] = field(default_factory=list)  # input × weight
    biases: list[Input] = field(default_factory=list)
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
        self.is_whole = True  # whether weighted inputs and biases are all that the sums hold
        products = {node: at for node in order if (at := self._weight_position(node)) is not None}
        for product, at in products.items():
            total = product
            while len(self.users[total]) == 1 and self.users[total][0].op.ufunc is np.add:
                if total in names.given or self.users[total][0].out.shape != total.out.shape:
                    break
                total = self.users[total][0]
            group = self.sums.get(total) or self._new_group(total, products)
            signal = Input(product, 1 - at)
            group.products.append((self._source(signal), signal, Input(product, at)))
        self.groups = [*self.inputs, *sorted(self.sums.values(), key=lambda x: x.total.serial)]  # type: ignore[union-attr]
        for group in self.groups:
            group.column = max((source.column + 1 for source, _, _ in group.products), default=0)

    def units(self) -> list[Node]:
        if not self.sums:
            raise ValueError(
                "style='neurons' needs sums of inputs times weights, as in nn.Linear, W @ x or "
                "w1 * x1 + w2 * x2, and this graph has none. Use the default style."
            )
        return [group.node for group in self.groups if group.node and group.node.inputs]

    def _weight_position(self, node: Node) -> int | None:
        """Which input of a product is its weight. None if it is no product with a weight."""
        if not node.inputs:
            return None
        if node.op is linear:
            return 1
        if not (node.op is matmul or (node.op.ufunc is np.multiply and not node.out.shape)):
            return None
        origins = [Input(node, at).origin()[0].node for at in (0, 1)]

        def likeness(at: int) -> tuple[bool | int, ...]:
            leaf = origins[at]
            name = self.names.given.get(leaf, "") if leaf else ""
            is_called_so = leaf in self.names.layers or name.lower().startswith(("w", "θ"))
            uses = len(self.users[leaf]) if leaf else 0
            return (
                bool(leaf and leaf.tracked),
                is_called_so,
                np.ndim(node.args[at]),
                -uses,
                at == (node.op is matmul),
            )

        fixed = [
            at
            for at, leaf in enumerate(origins)
            if (not leaf.inputs and leaf.tracked if leaf else False)
            or (node.op is matmul and at not in node.tracked_at)
        ]
        is_layer = origins[0] is not origins[1] and all(
            np.ndim(node.args[at]) <= 2 for at in fixed[-1:]
        )
        return max(fixed, key=likeness) if fixed and is_layer else None

    def _new_group(self, total: Node, products: dict[Node, int]) -> Group:
        """The sum `total`, with its biases, and the activation that seems to follow it."""
        group = self.sums[total] = Group(total.out, total, total)
        parts = [total]
        for part in parts:
            if part in products:
                group.biases += [Input(part, 2)] if part.op is linear else []
                continue
            for at, source in enumerate(part.inputs):
                origin = Input(part, at).origin()[0].node
                if source in products or (
                    source
                    and source.inputs
                    and source.op.ufunc is np.add
                    and source not in self.sums
                ):
                    parts.append(source)
                elif origin and origin.inputs:
                    self.is_whole = False
                elif origin or np.any(part.args[at]):
                    group.biases.append(Input(part, at))
        node = total
        while len(self.users[node]) == 1 and _continues(user := self.users[node][0]):
            if (
                user is self.root
                or user.op.ufunc in (np.subtract, np.square, np.log)
                or user in products
            ):
                break
            node, is_first = user, group.node is total
            if is_first and (
                user in self.names.given
                or (
                    len(user.inputs) == 1
                    and user.op.ufunc is not np.negative
                    and user.op.ufunc is not np.exp
                )
            ):
                group.node, group.numbers = user, user.out
        return group

    def _source(self, signal: Input) -> Group:
        """The units that `signal` comes from, which now turn out to give it."""
        node = signal.node
        while node and node not in self.sums and node.inputs and _continues(node):
            node = node.parents[0]
        given = signal.node
        while given and given.inputs and given.op is reshape and given is not node:
            given = given.inputs[0]
        if node in self.sums and given:
            self.sums[node].node, self.sums[node].numbers = given, given.out
            return self.sums[node]
        for group in self.inputs:
            if group.node is given and (given or np.array_equal(group.numbers, signal.numbers)):
                return group
        shape = given.out.shape if given else signal.numbers.shape
        self.inputs.append(Group(signal.numbers.reshape(shape), given))
        return self.inputs[-1]


def _continues(node: Node) -> bool:
    """Is each element of it made from the like element of its first parent, as by an activation?"""
    if not node.tracked_at or node.op in (linear, matmul):
        return False
    is_alike = node.out.shape == node.parents[0].out.shape
    return node.op is reshape or (is_alike and (node.op.elementwise or not node.op.rearranges))
