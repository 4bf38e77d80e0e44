"""The graph itself: values and gradients in the nodes, and local derivatives on the edges."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import graphviz

from tinygrad_lite.chain.formulas import is_small
from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.live import at_first
from tinygrad_lite.chain.naming import Layer
from tinygrad_lite.chain.paths import Bundle, norm
from tinygrad_lite.render import markup
from tinygrad_lite.render.budget import is_tangled, row_numbers, select
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.figure import Figure, Frame, Step
from tinygrad_lite.render.markup import INK, MUTED, UNSEEN, label, line

# The levels of detail that a slide may go down to.
FULL, STACKED, NO_FORMULAS, NUMBERS = range(4)
LONGEST_NOTE = 90  # characters to a line


class Diagram(Figure):
    levels = 4

    def __init__(
        self, equations: Equations, bundles: dict[Vertex, Bundle], slide: bool,
        max_nodes: int | None, direction: str | None,
    ) -> None:  # fmt: skip
        super().__init__(equations, bundles, slide)
        self.vertices, self.edges = self.subject()
        vertices, edges = select(self.vertices, self.edges, self.graph.wrt, max_nodes)
        self.ids = {vertex: f"n{number}" for number, vertex in enumerate(vertices)}
        self.edge_ids = {edge: f"e{number}" for number, edge in enumerate(edges)}
        self.depth = max(row_numbers(edges).values(), default=0)
        self.direction = direction or ("LR" if self.depth <= 4 else "TB")
        self.directions = [direction] if direction else ["LR", "TB"]

    def subject(self) -> tuple[list[Vertex], list[Edge]]:
        """All that this style would draw, given the room."""
        vertices = self.graph.vertices
        return vertices, [edge for vertex in vertices for edge in vertex.edges]

    def notes(self) -> list[str]:
        notes, say = super().notes(), self.write.say
        if self.level == NUMBERS:
            notes.append(say("Purple: the gradient of {}.", self.graph.output.symbol))
            if any(self.edge_lines(edge, INK) for edge in self.edge_ids):
                notes[-1] += " " + say("On arrows: local derivatives.")
        has_formulas = self.level < NO_FORMULAS
        symbols = self.equations.symbols_in(self.ids, self.edge_ids) if has_formulas else {}
        drawn = {vertex.symbol for vertex in self.ids}
        aside = [x for x in self.graph.vertices if x.symbol in symbols and x.symbol not in drawn]
        given = [self.equations.forward(vertex, defined=False) for vertex in aside]
        given += self.equations.constants(symbols, abbreviated=False)
        given += self.equations.constants(symbols, abbreviated=True)
        rows: list[str] = []
        for one in given:
            if rows and len(rows[-1] + one) < LONGEST_NOTE:
                rows[-1] += f";   {one}"
            else:
                rows.append(one if rows else say("where {}", one))
        return notes + rows

    def draw(self, dot: graphviz.Digraph, frame: Frame) -> None:
        # The limits bound the time that placing a tangled graph may take.
        dot.attr(rankdir=self.direction, nodesep="0.3", nslimit="4", mclimit="0.5")
        dot.attr(ranksep="0.45" if self.direction == "LR" and self.level == FULL else "0.25")
        if is_tangled(list(self.edge_ids)):
            dot.attr(splines="line")
        dot.attr("node", shape="box", style="rounded,filled", margin="0.1,0.05")
        for number, (layer, vertices) in enumerate(self.boxes().items()):
            group = graphviz.Digraph(f"cluster_{number}" if layer else None)
            if layer:
                title = f"<{line(self.text(layer.title, MUTED, 13))}>"
                group.attr(label=title, labelloc="t", labeljust="l", margin="12")
                group.attr(style="rounded,filled", color="#d5dae1", fillcolor="#f7f8fa")
            for vertex in vertices:
                self._add_node(group, vertex, frame)
            dot.subgraph(group)
        for edge in self.edge_ids:
            self._add_edge(dot, edge, frame)
        self._add_omitted(dot)

    def boxes(self) -> dict[Layer | None, list[Vertex]]:
        """A layer's box holds its parameters, its result, and the input that only it uses."""
        homes = {vertex: vertex.layer for vertex in self.ids}
        for edge in self.edge_ids:
            if edge.source.uses == 1 and not homes[edge.source]:
                homes[edge.source] = edge.target.layer
        layers = defaultdict(list)
        # Graphviz starts from the order given. This one reads as the formulas do: a₁ before a₂.
        for vertex in dict.fromkeys([*(edge.source for edge in self.edge_ids), *self.ids]):
            layers[None if self.slide else homes[vertex]].append(vertex)
        return layers

    def _add_node(self, dot: graphviz.Digraph, vertex: Vertex, frame: Frame) -> None:
        id, fill = self.ids[vertex], markup.COMPUTED_FILL if vertex.sources else "white"
        if id in frame.current:
            fill = markup.CURRENT_FILL
        elif vertex is self.graph.output:
            fill = markup.OUTPUT_FILL
        outline = {"penwidth": "2.2", "color": INK} if vertex in self.bundles else {}
        dot.node(
            id, self.node_label(vertex, *self.colours(id, frame)), id=id, fillcolor=fill, **outline
        )

    def node_label(self, vertex: Vertex, value_colour: str, gradient_colour: str) -> str:
        equations, text = self.equations, self.text
        symbol, *definition = equations.definition(vertex)
        title = [text(symbol, INK, 16, bold=True)]
        if (alias := equations.alias(vertex)) and self.level == FULL:
            title.append(text(f"  {alias}", MUTED, 12))
        is_shown = is_small(vertex.data)
        value = f"= {equations.value(vertex)}" if is_shown else equations.shape(vertex.data)
        if definition and self.level < NO_FORMULAS:
            rows = [
                line(*title, text(f" = {definition[0]}", INK, 16)),
                line(text(value, value_colour)),
            ]
        elif is_shown and self.level < NUMBERS:
            rows = [line(*title, text(f" {value}", value_colour, 16))]
        else:
            rows = [line(*title), line(text(value.removeprefix("= "), value_colour, 14))]
        if vertex is not self.graph.output:
            sides = equations.gradient(vertex)[self.level == NUMBERS and is_shown :]
            rows.append(line(text(self.write.equated(sides), gradient_colour, 14)))
        return label(rows)

    def carried(self) -> dict[str, Any]:
        return {id: norm(self.graph.carried(edge)) for edge, id in self.edge_ids.items()}

    @cached_property
    def _stripes(self) -> dict[Edge, dict[str, None]]:
        """The colours of the paths that run along each edge."""
        stripes: dict[Edge, dict[str, None]] = defaultdict(dict)
        palette = iter(self.path_colours)
        for path in self.paths:
            colour = next(palette, INK)
            for edge in path.edges:
                stripes[edge][colour] = None
        return stripes

    def _add_edge(self, dot: graphviz.Digraph, edge: Edge, frame: Frame) -> None:
        id, style = self.edge_ids[edge], {}
        width = at_first(self.widths[id])
        if frame.lit and (stripes := self._stripes.get(edge)):  # which take turns along it
            style["color"] = f";{0.999 / len(stripes):.3f}:".join(stripes)
            width = max(width, 1.5)
        elif id in frame.current:
            style["color"] = INK
        if edge.source.sources and self.direction == "TB":  # keep the spine straight
            style["weight"] = "20"
        # A line's width would move the layout, so one that has yet to be worked out keeps it.
        style |= {"penwidth": f"{width:.2f}", "arrowsize": f"{0.85 - width / 20:.2f}"}
        if rows := self.edge_lines(edge, UNSEEN if id in frame.no_gradient else INK):
            height = ' height="30" valign="bottom"' * self.equations.blank  # room to write
            cells = [f"<td{height}>{row}</td>" for row in rows]
            cells += ['<td height="4"></td>'] * (len(rows) > 1)  # clear of a thick line
            style["label"] = f"<{markup.table(cells, padding=4 if len(rows) == 1 else 2)}>"
        dot.edge(self.ids[edge.source], self.ids[edge.target], id=id, **style)

    def edge_lines(self, edge: Edge, colour: str) -> list[str]:
        sides = self.equations.local(edge, briefly=True)
        is_scalar = self.graph.factors(edge.target)[edge.slot] is not None
        if self.level >= NO_FORMULAS:
            sides = [sides[0], sides[-1]][self.level == NUMBERS :] if is_scalar else []
        elif self.equations.blank:
            sides[-1] *= 3  # room for the formula as well as the number
        lines = [self.write.equated(sides)] if sides else []
        if self.direction == "LR" and self.level and sides:
            lines = [sides[0], *(f"= {side}" for side in sides[1:])]
        elif self.direction == "LR" and self.depth > 3 and len("".join(lines)) > 32:
            lines = [sides[0] + " =", self.write.equated(sides[1:])]
        pad = "  " if self.level == FULL or self.direction == "TB" else ""
        rows = [line(self.text(pad + one + pad, colour, 13)) for one in lines]
        if self.level == FULL and (shapes := self.equations.shapes(edge)):
            rows.append(line(self.text(shapes, MUTED if colour == INK else colour, 11)))
        return rows

    def _add_omitted(self, dot: graphviz.Digraph) -> None:
        """One marker stands for all that is left out, joined to the nodes that it touches."""
        hidden = [edge for edge in self.edges if edge not in self.edge_ids]
        if not hidden:
            return
        say, count = self.write.say, self.write.count
        counts = count(len(self.vertices) - len(self.ids), "value"), count(len(hidden), "edge")
        texts = [
            self.text(say("{} and {} omitted", *counts)),
            self.text(say("Name the values that matter, or raise max_nodes."), MUTED, 12),
        ]
        box = {"style": "rounded,dashed", "margin": "0.2,0.15"}
        dot.node("omitted", label(list(map(line, texts))), id="omitted", **box)
        fed = {edge.target for edge in hidden}
        feeding = {edge.source for edge in hidden if edge.target not in self.ids}
        for vertex, id in self.ids.items():
            if vertex in fed:
                dot.edge("omitted", id, style="dashed")
            if vertex in feeding:
                dot.edge(id, "omitted", style="dashed")

    def steps(self) -> list[Step]:
        equations, equated, steps = self.equations, self.write.equated, []
        for vertex, id in self.ids.items():
            if vertex.sources:
                into = self._drawn(vertex.edges)
                steps.append(Step(True, [id], into, [equations.forward(vertex)]))
        for vertex, id in reversed(self.ids.items()):
            uses = [edge for edge in self.graph.users[vertex] if edge in self.edge_ids]
            sides = [equations.local(edge) for edge in uses[:4]]
            if len(uses) != 1 or uses[0].target is not self.graph.output:  # or it is said already
                sides.append(equations.backward(vertex))
            lines = map(equated, sides)
            steps.append(Step(False, [id], self._drawn(uses), list(lines)))
        return steps

    def _drawn(self, edges: Any) -> list[str]:
        return [self.edge_ids[edge] for edge in edges if edge in self.edge_ids]


class Paths(Diagram):
    """Nothing but the listed paths from `wrt`."""

    def subject(self) -> tuple[list[Vertex], list[Edge]]:
        on = {edge for path in self.paths for edge in path.edges}
        ends = {self.graph.output, *self.bundles, *(edge.target for edge in on)}
        vertices = [vertex for vertex in self.graph.vertices if vertex in ends]
        return vertices, [edge for vertex in vertices for edge in vertex.edges if edge in on]
