"""A box for each Module, with the norms of its gradients, to see them vanish or explode."""

import math
from functools import cached_property
from typing import Any

from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.naming import Layer, printable
from tinygrad_lite.chain.paths import norm
from tinygrad_lite.core import Node
from tinygrad_lite.nn.module import Call
from tinygrad_lite.render import markup
from tinygrad_lite.render.dot import Diagram
from tinygrad_lite.render.figure import Step
from tinygrad_lite.render.markup import MUTED, label, line

BAR = 90  # points


class Modules(Diagram):
    levels = 2

    def __init__(self, calls: dict[Node, Call], *args: Any) -> None:
        self.calls = calls
        self.held = {p.node for call in calls.values() for p in call.module.parameters()}
        super().__init__(*args)
        self.direction = self.directions[-1]

    def subject(self) -> tuple[list[Vertex], list[Edge]]:
        vertices = [vertex for vertex in self.graph.vertices if vertex.node not in self.held]
        return vertices, [e for x in vertices for e in x.edges if e.source.node not in self.held]

    def boxes(self) -> dict[Layer | None, list[Vertex]]:
        return {None: list(self.ids)}

    def notes(self) -> list[str]:
        legend = "Purple: the norm of the gradient of {}. Bars are on a log scale."
        return [
            *map(self.write.say, self.graph.notes),
            self.write.say(legend, self.graph.output.symbol),
        ]

    def edge_lines(self, edge: Edge, colour: str) -> list[str]:
        return []

    def title(self, vertex: Vertex) -> str:
        if not (call := self.calls.get(vertex.node)):
            is_named = vertex.node in self.graph.names.given or vertex is self.graph.output
            return (
                vertex.symbol if is_named or not vertex.sources else printable(vertex.node.op.name)
            )
        layer = self.graph.names.modules.get(id(call.module))
        return layer.title if layer else printable(type(call.module).__name__)

    @cached_property
    def norms(self) -> dict[Vertex, dict[str, float]]:
        """Of the gradient of each box's result, and of all its parameters together."""
        norms = {vertex: {"output": norm(vertex.gradient)} for vertex in self.ids}
        for vertex, found in norms.items():
            if held := [norm(x.gradient) for x in vertex.sources if x.node in self.held]:
                found["parameters"] = math.hypot(*held)
        return norms

    def bar(self, size: float, colour: str) -> str:
        sizes = [x for each in self.norms.values() for x in each.values() if 0 < x < math.inf]
        low, high = math.log10(min(sizes, default=1)), math.log10(max(sizes, default=1))
        fraction = 1 - (high - math.log10(size)) / max(high - low + 0.5, 3) if size else 0
        length = round(BAR * min(1, fraction)) + 1
        filled = f'<td width="{length}" height="9" bgcolor="{colour}"></td>'
        bar = markup.table([f'{filled}<td width="{BAR + 2 - length}"></td>'], 0)
        return bar.replace("<table", f'<table fixedsize="true" width="{BAR + 2}" height="9"')

    def node_label(self, vertex: Vertex, value_colour: str, gradient_colour: str) -> str:
        """A row of columns that line up from box to box, or the same cells one above the other."""
        text, title = self.text, self.title(vertex)
        if vertex is self.graph.output:
            value = f"{vertex.symbol} = {self.write.number(vertex.data.item())}"
            names = [line(text(title, bold=True))] * (title != vertex.symbol and not self.level)
            return label([*names, line(text(value, value_colour))])
        cells = [(170, line(text(title, bold=True)))]
        if not self.level:
            shape = self.write.shape(vertex.data.shape) or self.equations.value(vertex)
            shape = f"{vertex.symbol}: {shape}" if self.bundles else shape  # which paths name
            cells.append((100, line(text(shape, value_colour, 14))))
        for kind in ("output", "parameters"):
            size, written, bar = self.norms[vertex].get(kind), " ", " "
            if size is not None:
                number = text(self.equations.size(size), gradient_colour, 14)
                written = line(text(self.write.say(kind) + " ", MUTED, 13), number)
                bar = " " if self.equations.blank else self.bar(size, gradient_colour)
            cells += [(90 + 8 * len(kind), written), (BAR + 6, bar)]
        if self.direction == "LR":
            return label([cell for _, cell in cells])
        row = "".join(f'<td width="{width}" align="left">{cell}</td>' for width, cell in cells)
        return f"<{markup.table([row])}>"

    def steps(self) -> list[Step]:
        steps = super().steps()
        vertices = {id: vertex for vertex, id in self.ids.items()}
        return [step._replace(lines=[self.title(vertices[step.nodes[0]])]) for step in steps]
