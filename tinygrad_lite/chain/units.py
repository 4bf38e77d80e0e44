"""The units and connections of a network that one diagram shows: one sample, and few to a layer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite.chain.network import Group, Input, Network
from tinygrad_lite.chain.wiring import Wiring, numbered
from tinygrad_lite.core import Array, Node


@dataclass(eq=False)
class Unit:
    group: Group
    flat: int  # which element of the group it is
    lit: bool = False  # whether a path from `wrt` runs through it
    # For each product: the units that feed it, their weights, and its elements of those.
    feeds: list[tuple[list[Unit], Input, Array]] = field(default_factory=list)
    biases: list[tuple[int, Input, int]] = field(default_factory=list)  # sign, array, element


@dataclass(eq=False)
class Connection:
    source: Unit
    target: Unit
    weights: Input | None = None  # None on the way to the loss
    flat: int = 0  # which of them it is
    lit: bool = False
    is_chosen: bool = False  # whether its weight is asked about alone, and not in a whole matrix


class Units:
    """`columns` has the units of each layer, and the count of each run of them that is left out.

    `targets` is what `wrt` asks about. A layer shows `most` units, or one more if that is all.
    """

    def __init__(self, network: Network, targets: dict[Any, Any], sample: int, most: int) -> None:
        self.root, self.targets, self.sample, self.samples = network.root, targets, sample, 1
        self._all: dict[Group, dict[int, Unit]] = {group: {} for group in network.groups}
        self._ends: set[Unit] = set()  # of the single weights that are asked about
        for group in network.groups:
            for product in group.products:
                self._add_product(group, *product)
        groups = sorted(network.groups, key=lambda group: group.column)
        layers = itertools.groupby(groups, lambda group: group.column)
        self.columns = [self._column(list(members), most) for _, members in layers]
        self.units = [row for column in self.columns for row in column if isinstance(row, Unit)]
        self.connections = [one for unit in self.units for one in self._connections_into(unit)]
        ends = network.ends()
        last = [unit for unit in self.units if unit.group in ends]
        if not any(unit.group.node is self.root for unit in last):
            self.columns.append([loss := Unit(Group((), self.root), 0)])
            self.connections += [Connection(unit, loss) for unit in last]
            self.units.append(loss)
        for one in self.connections:
            one.lit |= one.source.lit
            one.target.lit |= one.lit

    def _is_asked(self, node: Node | None, flat: int) -> bool:
        marks = self.targets.get(node, False)
        return marks is None or (marks is not False and bool(marks.flat[flat]))

    def _units(self, group: Group, flats: Array) -> list[Unit]:
        return [self._all[group].setdefault(flat, Unit(group, flat)) for flat in flats.tolist()]

    def _add_product(self, group: Group, source: Group, signal: Input, weight: Input) -> None:
        ids = np.arange(math.prod(group.shape))
        fan_in = _multiplied(signal, weight, ids[:1])[0].size
        width = weight.numbers.size // fan_in if weight.numbers.ndim > 1 else 1
        self.samples = max(self.samples, samples := ids.size // width)
        if not (isinstance(self.sample, (int, np.integer)) and 0 <= self.sample < samples):
            raise ValueError(
                f"sample is a row of the batch, from 0 to {samples - 1}, not {self.sample!r}"
            )
        # In W @ X the samples are columns, and in X @ W they are rows.
        flats = (ids.reshape(-1, width) if weight.at else ids.reshape(width, -1).T)[self.sample]
        inputs, weights = _multiplied(signal, weight, flats)
        sources, (leaf, weights) = self._units(source, inputs[0]), weight.origin(weights)
        marks = self.targets.get(leaf.node)
        for unit, row in zip(self._units(group, flats), weights, strict=True):
            unit.feeds.append((sources, leaf, row))
            for at in () if marks is None else np.flatnonzero(marks.flat[row]):
                self._ends |= {unit, sources[at]}

    def _column(self, groups: list[Group], most: int) -> list[Unit | int]:
        units = [unit for group in groups for unit in self._all[group].values()]
        for group in groups:
            for sign, bias in group.biases:
                leaf, flats = bias.origin(np.broadcast_to(numbered(bias.numbers), group.shape))
                for flat, unit in self._all[group].items():
                    unit.biases.append((sign, leaf, flats.flat[flat]))
        for unit in units:
            parts = [(unit.group.node, unit.flat), (unit.group.total, unit.flat)]
            parts += [(bias.node, flat) for _, bias, flat in unit.biases]
            unit.lit = any(itertools.starmap(self._is_asked, parts))
        first = [unit for unit in units if unit.lit or unit in self._ends]
        preferred = list(dict.fromkeys([*first[: most - 1], units[-1], *units]))
        kept = set(units if len(units) == most + 1 else preferred[:most])
        rows: list[Unit | int] = []
        for is_kept, run in itertools.groupby(units, kept.__contains__):
            members = list(run)
            rows += members if is_kept else [len(members)]
        return rows

    def _connections_into(self, unit: Unit) -> Iterator[Connection]:
        for sources, leaf, row in unit.feeds:
            is_single = leaf.numbers.size == 1 or self.targets.get(leaf.node) is not None
            for source, flat in zip(sources, row, strict=True):
                if source in self.units:
                    lit = self._is_asked(leaf.node, flat)
                    yield Connection(source, unit, leaf, flat, lit, lit and is_single)


def _multiplied(signal: Input, weight: Input, flats: Array) -> tuple[Array, Array]:
    """The elements of an input and of a weight that are multiplied, with a row for each unit."""
    if signal.user.op.elementwise:
        return np.zeros((1, 1), int), np.zeros((1, 1), int)
    lines = dict(Wiring.of(signal.user).summands(flats))
    return lines[signal.at], lines[weight.at]
