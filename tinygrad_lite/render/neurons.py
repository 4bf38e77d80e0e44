"""The textbook's diagram: units in columns, weights on the lines, and a weight's paths lit."""

import itertools
from dataclasses import replace
from typing import Any

import graphviz
import numpy as np

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Vertex
from tinygrad_lite.chain.live import at_first
from tinygrad_lite.chain.naming import indexed
from tinygrad_lite.chain.network import Input
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.chain.units import Connection, Unit, Units
from tinygrad_lite.chain.wiring import element_of
from tinygrad_lite.core import Array, Node
from tinygrad_lite.render import markup
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.figure import Figure, Frame, Step
from tinygrad_lite.render.markup import INK, LINE, MUTED, Text, label, line
from tinygrad_lite.render.placement import Box, clear_spot

MOST_NAMED, MOST_LABELLED = 6, 12  # lines between two columns
DIAMETER, ROW, PITCH = 112, 126, 310  # points
LIT, FAINT = markup.PATH_COLOURS[0], "#b4bac3"


class Neurons(Figure):
    """`layers` has the equations of the tensors. Those of the caption may be about one element."""

    levels, path_colours = 2, ()

    def __init__(
        self, equations: Equations, bundles: dict[Vertex, Bundle], slide: bool,
        layers: Formulas, shown: Units,
    ) -> None:  # fmt: skip
        super().__init__(equations, bundles, slide)
        self.layers, self.shown, self.root = replace(equations, formulas=layers), shown, shown.root
        self.vertices: dict[Node | None, Vertex] = {x.node: x for x in layers.graph.vertices}
        self.unit_ids = {unit: f"n{number}" for number, unit in enumerate(shown.units)}
        self.line_ids = {one: f"e{number}" for number, one in enumerate(shown.connections)}
        self.places: dict[Unit, complex] = {}
        self.gaps: list[tuple[complex, int]] = []
        tallest = max(map(len, shown.columns))
        pitch, x = max(PITCH, 0 if slide else 75 * tallest), 0.0
        row_height = ROW if tallest > 2 else 1.4 * ROW  # two crossing lines need it for weights
        for column in shown.columns:
            heights = [row_height if isinstance(row, Unit) else ROW / 4 for row in column]
            for row, y in zip(column, np.cumsum(heights) - np.divide(heights, 2), strict=True):
                place = complex(x, sum(heights) / 2 - y)
                if isinstance(row, Unit):
                    self.places[row] = place
                else:
                    self.gaps.append((place, row))
            is_last = shown.connections[-1].weights is None and column is shown.columns[-2]
            x += 170 if is_last else pitch  # the lines to the loss need no room for weights

    def notes(self) -> list[str]:
        say, shown = self.write.say, self.shown
        notes = [say("Purple: the gradient of {}.", self.graph.output.symbol)]
        notes[0] += " " + say("On lines: weights.")
        if shown.samples > 1:
            sample = "The units show sample {} of {}, counting from 0."
            notes[0] += " " + say(sample, shown.sample, shown.samples)
        return super().notes() + notes

    def worked_paths(self) -> list[str]:
        rows = super().worked_paths()
        return rows[-1 - bool(self.equations.lr) :] if self.level else rows

    def carried(self) -> dict[str, Any]:
        sizes = {}
        for one, id in self.line_ids.items():
            if one.weights:
                gradient = self._gradient(one.target.group.total, one.target.flat)
                sizes[id] = abs(gradient * element_of(one.weights.numbers, one.flat))
            else:
                sizes[id] = abs(self._gradient(one.source.group.node, one.source.flat))
        return sizes

    def _gradient(self, node: Node | None, flat: int) -> Array:
        return element_of(self.layers.graph.gradients[node], flat) if node else 0.0

    def _symbol(self, operand: Input | None, node: Node | None, flat: int, letter: str) -> str:
        if vertex := self.vertices.get(node):
            return indexed(vertex.symbol, flat, () if node is self.root else vertex.data.shape)
        assert operand  # only an input or a weight can be a constant
        symbol = self.layers.graph.names.constant(node, operand.numbers, letter)
        return indexed(symbol, flat, operand.numbers.shape) if symbol else ""

    def draw(self, dot: graphviz.Digraph, frame: Frame) -> None:
        dot.attr(layout="neato", splines="line", outputorder="edgesfirst", inputscale="72")
        for unit in self.shown.units:
            self._add_unit(dot, unit, frame)
        for one in sorted(self.line_ids, key=lambda one: one.lit):  # so that lit ones lie on top
            id, is_lit = self.line_ids[one], one.lit and frame.lit
            dot.edge(
                self.unit_ids[one.source], self.unit_ids[one.target], id=id, arrowhead="none",
                color=LIT if is_lit else INK if id in frame.current else FAINT,
                penwidth=f"{max(at_first(self.widths[id]), 1.5 * is_lit):.2f}",
            )  # fmt: skip
        labels = [
            (f"gap{number}", self.text("⋮ " + self.write.count(count, "more unit"), MUTED, 13), at)
            for number, (at, count) in enumerate(self.gaps)
        ]
        taken = [(place, _size(text)) for _, text, place in labels]
        taken += [(place, complex(DIAMETER, 0.8 * DIAMETER)) for place in self.places.values()]
        for id, text, place in labels + self._weights(taken):
            style = {"shape": "plain", "style": "filled", "fillcolor": "white"}
            dot.node(id, label([line(text)], 2), id=id, pos=_pinned(place), **style)

    def _add_unit(self, dot: graphviz.Digraph, unit: Unit, frame: Frame) -> None:
        id, group, node, write = self.unit_ids[unit], unit.group, unit.group.node, self.write
        value_colour, gradient_colour = self.colours(id, frame)
        if vertex := self.vertices.get(node):
            number = element_of(vertex.data, unit.flat)
        elif group.entry:
            number = element_of(group.entry.numbers, unit.flat)
        is_given = not (vertex and vertex.sources)
        texts = [
            self.text(self._symbol(group.entry, node, unit.flat, "X"), bold=True),
            self.text(write.array(number, is_given), value_colour),
        ]
        if vertex and node is not self.root:
            gradient = self.equations.size(self._gradient(node, unit.flat))
            texts.append(self.text(gradient, gradient_colour, 14))
        if biases := [write.given(s * element_of(x.numbers, at)) for s, x, at in unit.biases]:
            texts.append(self.text(f"b = {write.summed(biases)}", MUTED, 13))
        fill = "white" if is_given else markup.COMPUTED_FILL
        if id in frame.current or node is self.root:
            fill = markup.CURRENT_FILL if id in frame.current else markup.OUTPUT_FILL
        dot.node(
            id, label([line(text) for text in texts if text.text], 0), id=id,
            pos=_pinned(self.places[unit]), shape="circle", fixedsize="shape",
            width=f"{DIAMETER / 72:.3f}", style="filled", fillcolor=fill, penwidth="2",
            color=LIT if unit.lit and frame.lit else LINE,
        )  # fmt: skip

    def _weights(self, taken: list[Box]) -> list[tuple[str, Text, complex]]:
        """Each stands on its line. Where some would cover text, only `wrt`'s are shown."""
        lines = {one: (self.places[one.source], self.places[one.target]) for one in self.line_ids}
        weighted, labels = [one for one in lines if one.weights], []
        for _, run in itertools.groupby(weighted, lambda one: one.target.group.column):
            crowd, placed, all_fit = sorted(run, key=lambda one: not one.is_chosen), [], True
            for one in crowd:
                text = self._weight(one, len(crowd) <= MOST_NAMED)
                others = [segment for other, segment in lines.items() if other is not one]
                spot, is_clear = clear_spot(lines[one], _size(text), others, taken)
                placed.append((f"{self.line_ids[one]}w", text, spot))
                taken.append((spot, _size(text)))
                all_fit &= is_clear or text.bold
            is_readable = all_fit and len(crowd) <= MOST_LABELLED
            labels += [one for one in placed if is_readable or one[1].bold]
        return labels

    def _weight(self, one: Connection, has_room: bool) -> Text:
        """w₁ = 0.15, or just the number."""
        leaf = one.weights
        assert leaf
        sides = [self.write.given(element_of(leaf.numbers, one.flat))]
        if one.is_chosen or (has_room and not leaf.numbers.shape):
            sides.insert(0, self._symbol(leaf, leaf.node, one.flat, "W"))
        words = self.write.equated(list(filter(None, sides)))
        return self.text(words, LIT if one.is_chosen else INK, 14, bold=one.is_chosen)

    def steps(self) -> list[Step]:
        forward, backward = [], []
        for group, members in itertools.groupby(self.shown.units, lambda unit: unit.group):
            ids, vertex = [self.unit_ids[unit] for unit in members], self.vertices.get(group.node)
            total = self.vertices.get(group.total)
            both = list(dict.fromkeys(filter(None, [total, vertex])))
            if vertex and vertex.sources:
                into = [id for one, id in self.line_ids.items() if one.target.group is group]
                forward.append(Step(True, ids, into, list(map(self.layers.forward, both))))
            if vertex:
                onward = [id for one, id in self.line_ids.items() if one.source.group is group]
                lines = [self.write.equated(self.layers.backward(x)) for x in reversed(both)]
                backward.append(Step(False, ids, onward, lines))
        return forward + backward[::-1]

    def subjects(self) -> dict[str, tuple[Equations, Vertex]]:
        nodes = {id: unit.group.node for unit, id in self.unit_ids.items()}
        nodes |= {f"{id}w": one.weights.node for one, id in self.line_ids.items() if one.weights}
        owners = {
            x.node: (own, x) for own in (self.layers, self.equations) for x in own.graph.vertices
        }
        found = {id: owners[node] for id, node in nodes.items() if node in owners}
        chosen = [f"{id}w" for one, id in self.line_ids.items() if one.is_chosen]
        if len(self.bundles) == 1 and self.equations.formulas.tensors:  # one element
            found[next(iter(chosen), "wrt")] = self.equations, next(iter(self.bundles))
        return found


def _size(text: Text) -> complex:
    """About the room that it takes."""
    return complex(0.54 * text.size * len(text.text) + 4, 1.2 * text.size + 4)


def _pinned(place: complex) -> str:
    return f"{place.real:.1f},{place.imag:.1f}!"
