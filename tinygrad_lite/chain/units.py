"""The units and connections of a network that one diagram shows: one sample, and few to a layer."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_lite.chain.network import Group, Input, Network
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node


@dataclass(eq=False)
class Unit:
    group: Group
    flat: int  # which element of the group it is
    lit: bool = False  # whether a path from `wrt` runs through it

    def biases(self) -> Iterator[tuple[int, Input, int]]:
        """Each one's sign, where it is kept, and which element of that it is."""
        for sign, bias in self.group.biases:
            yield sign, *bias.origin(bias.stretched(self.group.shape, self.flat))


@dataclass(eq=False)
class Connection:
    source: Unit
    target: Unit
    weight: tuple[Input, int] | None = None  # None on the way to the loss
    lit: bool = False


class Units:
    """`columns` has the units of each layer, and the count of each run of them that is left out.

    `targets` is what `wrt` asks about. A layer shows `most` units, or one more if that is all.
    """

    def __init__(self, network: Network, targets: dict[Any, Any], sample: int, most: int) -> None:
        self.network, self.targets, self.sample, self.samples = network, targets, sample, 1
        self._flats: dict[Group, dict[int, None]] = defaultdict(dict)  # the sample's elements
        self._ends: set[tuple[Group, int]] = set()  # of the weights that are asked about
        for group in network.groups:
            for source, signal, weight in group.products:
                self._find_sample(group, source, signal, weight)
        groups = sorted(network.groups, key=lambda group: group.column)
        layers = itertools.groupby(groups, lambda group: group.column)
        self.columns = [self._column(list(members), most) for _, members in layers]
        self.units = [row for column in self.columns for row in column if isinstance(row, Unit)]
        self.connections = [one for unit in self.units for one in self._connections_into(unit)]
        self._add_loss()
        for one in self.connections:
            one.lit |= one.source.lit
            one.target.lit |= one.lit

    def is_asked(self, node: Node | None, flat: int) -> bool:
        if node is None or node not in self.targets:
            return False
        return self.targets[node] is None or bool(self.targets[node].flat[flat])

    def _find_sample(self, group: Group, source: Group, signal: Input, weight: Input) -> None:
        fan_in, size = len(_multiplied(signal, weight, 0)[0]), int(np.prod(group.shape))
        width = weight.numbers.size // fan_in if weight.numbers.ndim > 1 else 1
        self.samples = max(self.samples, samples := size // width)
        if not (isinstance(self.sample, (int, np.integer)) and 0 <= self.sample < samples):
            raise ValueError(
                f"sample is a row of the batch, from 0 to {samples - 1}, not {self.sample!r}"
            )
        # In W @ X the samples are columns, and in X @ W they are rows.
        ids = range(size)
        flats = (
            ids[self.sample :: samples] if weight.at == 0 else ids[self.sample * width :][:width]
        )
        self._flats[group] |= dict.fromkeys(flats)
        self._flats[source] |= dict.fromkeys(_multiplied(signal, weight, flats[0])[0].tolist())
        leaf = weight.origin()[0].node
        if leaf and self.targets.get(leaf) is not None:
            marks = weight.moved(self.targets[leaf])
            for flat in flats:
                inputs, weights = _multiplied(signal, weight, flat)
                for chosen in inputs[marks.flat[weights]].tolist():
                    self._ends |= {(group, flat), (source, chosen)}

    def _column(self, groups: list[Group], most: int) -> list[Unit | int]:
        units = [Unit(group, flat) for group in groups for flat in self._flats[group]]
        for unit in units:
            parts = [(unit.group.node, unit.flat), (unit.group.total, unit.flat)]
            parts += [(bias.node, flat) for _, bias, flat in unit.biases()]
            unit.lit = any(itertools.starmap(self.is_asked, parts))
        first = [unit for unit in units if unit.lit or (unit.group, unit.flat) in self._ends]
        preferred = list(dict.fromkeys([*first[: most - 1], units[-1], *units]))
        kept = set(units if len(units) == most + 1 else preferred[:most])
        rows: list[Unit | int] = []
        for is_kept, run in itertools.groupby(units, kept.__contains__):
            members = list(run)
            rows += members if is_kept else [len(members)]
        return rows

    def _connections_into(self, unit: Unit) -> list[Connection]:
        shown, connections = {(one.group, one.flat): one for one in self.units}, []
        for source, signal, weight in unit.group.products:
            for flat, at in zip(*_multiplied(signal, weight, unit.flat), strict=True):
                if start := shown.get((source, flat)):
                    leaf, element = weight.origin(at)
                    is_asked = self.is_asked(leaf.node, element)
                    connections.append(Connection(start, unit, (weight, at), is_asked))
        return connections

    def _add_loss(self) -> None:
        root, groups = self.network.root, self.network.ends()
        ends = [unit for unit in self.units if unit.group in groups]
        if not any(unit.group.node is root for unit in ends):
            self.units.append(loss := Unit(Group((), root), 0))
            self.columns.append([loss])
            self.connections += [Connection(unit, loss) for unit in ends]


def _multiplied(signal: Input, weight: Input, flat: int) -> tuple[Array, Array]:
    """The elements of an input and of a weight that are multiplied for one unit."""
    product = signal.user
    if product.op.elementwise:
        return np.zeros(1, int), np.zeros(1, int)
    lines = dict(Wiring.of(product).summands(flat))
    return lines[signal.at], lines[weight.at]
