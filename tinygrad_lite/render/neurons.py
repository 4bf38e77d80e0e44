"""The textbook's diagram: units in columns, weights on the lines, and a weight's paths lit."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import graphviz
import numpy as np

from tinygrad_lite.chain.naming import indexed
from tinygrad_lite.chain.network import Group, Input, Network
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node
from tinygrad_lite.core.graph import backpropagate, topological_order
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.render import markup
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.figure import Figure, Frame, Step
from tinygrad_lite.render.markup import INK, LINE, MUTED, label, line
from tinygrad_lite.render.placement import clear_spot

MOST_UNITS, UNITS_ON_A_SLIDE = 5, 3  # in a column. With one more, all are drawn.
MOST_NAMED, MOST_LABELLED = 6, 16  # lines between two columns
DIAMETER, ROW = 96, 112  # points
LIT = markup.PATH_COLOURS[0]


@dataclass(eq=False)
class Unit:
    group: Group
    flat: int
    id: str = ""
    place: complex = 0j
    biases: list[str] = field(default_factory=list)
    lit: bool = False


@dataclass(eq=False)
class Line:
    source: Unit
    target: Unit
    carried: float
    weight: tuple[Input, int] | None = None  # None on the way to the loss
    id: str = ""
    lit: bool = False


class Neurons(Figure):
    """`tensors` has the equations of the layers. Those of the caption may be about one element."""

    levels, path_colours = 2, ()

    def __init__(
        self,
        network: Network,
        tensors: Equations,
        targets: dict[Node, Any],
        sample: int,
        *args: Any,
    ) -> None:
        super().__init__(*args)
        self.network, self.tensors, self.targets, self.sample = network, tensors, targets, sample
        self.vertices = {vertex.node: vertex for vertex in tensors.graph.vertices}
        root, self.samples = network.root, 1
        self.gradients = backpropagate(
            topological_order(root), np.ones_like(root.out)[()], MaskedPass()
        )

        self.flats: dict[Group, dict[int, None]] = {group: {} for group in network.groups}
        wanted: dict[Group, list[int]] = {group: [] for group in network.groups}
        for group in network.groups:
            for source, signal, weight in group.products:
                self._survey(group, source, signal, weight, wanted)
        self.units: dict[tuple[Group, int], Unit] = {}
        self.elided: list[tuple[complex, int]] = []
        self._arrange(wanted)
        self.lines = [line for unit in self.units.values() for line in self._lines_into(unit)]
        self._add_loss()
        for number, one in enumerate(self.lines):
            one.id, one.lit = f"e{number}", one.lit or one.source.lit
            one.target.lit |= one.lit

    def _inputs(self, signal: Input, weight: Input, flat: int) -> tuple[Array, Array]:
        """The elements of an input and of a weight that are multiplied for one unit."""
        product = signal.user
        if product.op.elementwise:
            return np.zeros((2, 1), int)  # type: ignore[return-value]
        lines = dict(Wiring(product.op, product.args, product.params, product.out).summands(flat))
        return lines[signal.at], lines[weight.at]

    def _survey(
        self, group: Group, source: Group, signal: Input, weight: Input, wanted: Any
    ) -> None:
        """Find the elements that belong to the sample, and those that `wrt` is about."""
        width = (
            1
            if weight.numbers.ndim < 2
            else weight.numbers.size // len(self._inputs(signal, weight, 0)[0])
        )
        self.samples = max(self.samples, samples := group.numbers.size // width)
        if not (isinstance(self.sample, (int, np.integer)) and 0 <= self.sample < samples):
            raise ValueError(
                f"sample is a row of the batch, from 0 to {samples - 1}, not {self.sample!r}"
            )
        ids = np.arange(group.numbers.size)
        flats = (
            ids[self.sample :: samples] if weight.at == 0 else ids[self.sample * width :][:width]
        )
        self.flats[group] |= dict.fromkeys(flats.tolist())
        self.flats[source] |= dict.fromkeys(self._inputs(signal, weight, flats[0])[0].tolist())
        leaf = weight.origin()[0].node
        if self.targets.get(leaf) is not None:  # type: ignore[arg-type]
            marks = weight.moved(self.targets[leaf])  # type: ignore[index]
            for flat in flats.tolist():
                inputs, weights = self._inputs(signal, weight, flat)
                if (chosen := inputs[marks.flat[weights]]).size:
                    wanted[group].append(flat)
                    wanted[source] += chosen.tolist()

    def _is_asked(self, node: Node | None, flat: int) -> bool:
        return node in self.targets and (
            self.targets[node] is None or self.targets[node].flat[flat]
        )

    def _arrange(self, wanted: dict[Group, list[int]]) -> None:
        """Choose the units of each column, and place them."""
        most = UNITS_ON_A_SLIDE if self.slide else MOST_UNITS
        groups = sorted(self.network.groups, key=lambda group: group.column)
        columns = []
        for _, members in itertools.groupby(groups, lambda group: group.column):
            units = [Unit(group, flat) for group in members for flat in self.flats[group]]
            for unit in units:
                asked = [
                    (unit.group.node, unit.flat),
                    (unit.group.total, unit.flat),
                    *((x.node, at) for x, at in self._biases(unit)),
                ]
                unit.lit = any(itertools.starmap(self._is_asked, asked))
            first = [unit for unit in units if unit.lit or unit.flat in wanted[unit.group]]
            kept = set(
                list(dict.fromkeys([*first[: most - 1], units[-1], *units]))[
                    : most + (len(units) == most + 1)
                ]
            )
            rows: list[Any] = []
            for is_kept, run in itertools.groupby(units, kept.__contains__):
                rows += run if is_kept else [len(list(run))]
            columns.append(rows)
        tallest = max(map(len, columns))
        self.pitch = (
            max(230, 62 * tallest) if not self.slide else max(190, min(300, 820 / len(columns)))
        )
        for column, rows in enumerate(columns):
            heights = [ROW if isinstance(row, Unit) else ROW / 3 for row in rows]
            tops = sum(heights) / 2 - np.cumsum([0, *heights[:-1]])
            for row, top, height in zip(rows, tops, heights, strict=True):
                place = complex(column * self.pitch, top - height / 2)
                if isinstance(row, Unit):
                    row.id, row.place = f"n{len(self.units)}", place
                    self.units[row.group, row.flat] = row
                else:
                    self.elided.append((place, row))

    def _biases(self, unit: Unit) -> list[tuple[Input, int]]:
        if not unit.group.total:
            return []
        shape = unit.group.total.out.shape
        ids = (
            np.broadcast_to(np.arange(x.numbers.size).reshape(x.numbers.shape), shape)
            for x in unit.group.biases
        )
        return [x.origin(at.flat[unit.flat]) for x, at in zip(unit.group.biases, ids, strict=True)]

    def _lines_into(self, unit: Unit) -> list[Line]:
        lines = []
        for source, signal, weight in unit.group.products:
            delta = np.ravel(self.gradients[signal.user])[unit.flat]
            for flat, at in zip(*self._inputs(signal, weight, unit.flat), strict=True):
                if start := self.units.get((source, flat)):
                    leaf, element = weight.origin(at)
                    carried = abs(delta * weight.numbers.flat[at])
                    lines.append(
                        Line(
                            start,
                            unit,
                            carried,
                            (leaf, element),
                            lit=self._is_asked(leaf.node, element),
                        )
                    )
        return lines

    def _add_loss(self) -> None:
        root, feeding = (
            self.network.root,
            {x for g in self.network.groups for x, _, _ in g.products},
        )
        ends = [unit for unit in self.units.values() if unit.group not in feeding]
        if not any(unit.group.node is root for unit in ends):
            right = max(unit.place.real for unit in ends) + self.pitch * 0.7
            loss = Unit(Group(root.out, root), 0, f"n{len(self.units)}", complex(right, 0))
            self.units[loss.group, 0] = loss
            self.lines += [
                Line(unit, loss, abs(self._gradient(unit.group.node, unit.flat) or 0))
                for unit in ends
            ]

    def _gradient(self, node: Node | None, flat: int) -> Any:
        return np.ravel(self.gradients[node])[flat] if node in self.gradients else None

    def _symbol(self, node: Node | None, numbers: Array, flat: int, letter: str) -> str:
        if node in self.vertices:
            symbol: str | None = self.vertices[node].symbol
        else:
            symbol = self.tensors.graph.names.constant(node, numbers, letter)
        return (
            indexed(symbol, flat, numbers.shape if node is not self.network.root else ())
            if symbol
            else ""
        )

    def _given(self, operand: Input, flat: int, letter: str, named: bool) -> str:
        """w₁ = 0.15"""
        symbol = self._symbol(operand.node, operand.numbers, flat, letter) if named else ""
        return self.write.equated(
            [symbol] * bool(symbol) + [self.write.given(operand.numbers.flat[flat])]
        )

    def notes(self) -> list[str]:
        say = self.write.say
        notes = [say("Purple: the gradient of {}. On lines: weights.", self.graph.output.symbol)]
        if self.samples > 1:
            notes[0] += "  " + say(
                "The units show sample {} of {}, counting from 0.", self.sample, self.samples
            )
        if not self.network.is_whole:
            notes.append(say("Inputs other than weighted ones and biases are not drawn."))
        return super().notes() + notes

    def _paths(self) -> list[str]:
        rows = super()._paths()
        return rows[-1 - bool(self.equations.lr) :] if self.level else rows

    def draw(self, dot: graphviz.Digraph, frame: Frame) -> None:
        dot.attr(layout="neato", splines="line", outputorder="edgesfirst", inputscale="72")
        for unit in self.units.values():
            self._add_unit(dot, unit, frame)
        for number, (place, count) in enumerate(self.elided):
            text = line(self.text("⋮ " + self.write.count(count, "more unit"), MUTED, 13))
            _add_label(dot, f"gap{number}", label([text]), place)
        widths = self.weights({one: one.carried for one in self.lines})
        for one in sorted(self.lines, key=lambda one: one.lit):  # so that lit ones lie on top
            is_lit = one.lit and frame.lit
            colour = LIT if is_lit else INK if one.id in frame.current else "#b4bac3"
            width = max(widths[one], 1.5 * is_lit)
            dot.edge(
                one.source.id,
                one.target.id,
                id=one.id,
                color=colour,
                penwidth=f"{width:.2f}",
                arrowhead="none",
            )
        self._add_weights(dot, frame)

    def _add_unit(self, dot: graphviz.Digraph, unit: Unit, frame: Frame) -> None:
        group, text, (value_colour, gradient_colour) = (
            unit.group,
            self.text,
            self.colours(unit.id, frame),
        )
        symbol = self._symbol(group.node, group.numbers, unit.flat, "X")
        number = np.asarray(group.numbers).flat[unit.flat]
        is_given = not (group.node and group.node.inputs)
        texts = [text(symbol, bold=True)] * bool(symbol)
        texts.append(
            text((self.write.given if is_given else self.write.number)(number), value_colour)
        )
        if group.node in self.gradients and group.node is not self.network.root:
            texts.append(
                text(
                    self.equations.size(self._gradient(group.node, unit.flat)), gradient_colour, 14
                )
            )
        if biases := [self._given(*bias, "B", False) for bias in self._biases(unit)]:
            texts.append(text(f"b = {self.write.summed(biases)}", MUTED, 12))
        fill = (
            markup.OUTPUT_FILL
            if group.node is self.network.root
            else "white"
            if is_given
            else markup.COMPUTED_FILL
        )
        is_lit = unit.lit and frame.lit
        dot.node(
            unit.id, label(list(map(line, texts)), 0), id=unit.id, pos=_pinned(unit.place),
            shape="circle", fixedsize="shape", width=f"{DIAMETER / 72:.3f}", style="filled",
            fillcolor=markup.CURRENT_FILL if unit.id in frame.current else fill,
            color=LIT if is_lit else LINE, penwidth="2",
        )  # fmt: skip

    def _add_weights(self, dot: graphviz.Digraph, frame: Frame) -> None:
        """Each weight stands on its line, where no other line or label is. A crowd has none."""
        segments = {one: (one.source.place, one.target.place) for one in self.lines}
        taken = [(unit.place, complex(DIAMETER, DIAMETER) * 0.85) for unit in self.units.values()]
        weighted = [one for one in self.lines if one.weight]
        for one in sorted(
            weighted, key=lambda one: not self._is_asked(one.weight[0].node, one.weight[1])
        ):  # type: ignore[index]
            (operand, flat), column = one.weight, one.target.group.column  # type: ignore[misc]
            crowd = sum(other.target.group.column == column for other in weighted)
            is_asked = (
                self._is_asked(operand.node, flat)
                and operand.numbers.size == 1
                or (
                    self.targets.get(operand.node) is not None
                    and self._is_asked(operand.node, flat)
                )
            )
            if crowd > MOST_LABELLED and not is_asked:
                continue
            words = self._given(
                operand, flat, "W", is_asked or (crowd <= MOST_NAMED and not operand.numbers.shape)
            )
            text = self.text(words, LIT if is_asked else INK, 13, bold=is_asked)
            size = complex(0.56 * text.size * len(words) + 4, 1.25 * text.size)
            others = [segment for other, segment in segments.items() if other is not one]
            taken.append((clear_spot(segments[one], size, others, taken), size))
            _add_label(dot, f"{one.id}w", label([line(text)], 0), taken[-1][0])

    def steps(self) -> list[Step]:
        forward, backward = [], []
        for group, members in itertools.groupby(self.units.values(), lambda unit: unit.group):
            ids, vertex = [unit.id for unit in members], self.vertices.get(group.node)  # type: ignore[arg-type]
            if vertex and vertex.sources:
                into = [one.id for one in self.lines if one.target.group is group]
                forward.append(Step(True, ids, into, [self.tensors.forward(vertex)]))
            if vertex:
                onward = [one.id for one in self.lines if one.source.group is group]
                backward.append(
                    Step(False, ids, onward, [self.write.equated(self.tensors.backward(vertex))])
                )
        return forward + backward[::-1]

    def panels(self, max_paths: int) -> dict[str, Any]:
        return {
            id: {"heading": self.write.say("Backward pass"), "paths": [], "lines": step.lines}
            for step in self.steps()
            for id in step.nodes
            if not step.is_forward
        }


def _pinned(place: complex) -> str:
    return f"{place.real:.1f},{place.imag:.1f}!"


def _add_label(dot: graphviz.Digraph, name: str, text: str, place: complex) -> None:
    dot.node(name, text, pos=_pinned(place), shape="plain", style="filled", fillcolor="white")
