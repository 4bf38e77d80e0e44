"""The diagram in Graphviz's DOT. Names appear only inside labels, and escaped."""

import html
from collections import defaultdict

import graphviz

from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.naming import Layer
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.render.budget import is_tangled, row_numbers, select
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.notation import counted

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PATH_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# The interactive page tells a node's lines apart by these colours.
INK, VALUE, GRADIENT, MUTED, LINE = "#1a1a1a", "#222222", "#6a3d9a", "#5f6670", "#8a919c"
FONT = "Arial,Helvetica,sans-serif"

LONGEST_CHAIN = 60  # characters of ∂L/∂a · ∂a/∂x in the table of paths


class Diagram:
    def __init__(self, equations: Equations, max_nodes: int | None, direction: str | None) -> None:
        if direction not in (None, "LR", "TB"):
            raise ValueError(f"direction is 'LR' (across) or 'TB' (down), not {direction!r}")
        self.equations, self.graph = equations, equations.graph
        vertices, edges = select(self.graph, max_nodes)
        self.ids = {vertex: f"n{number}" for number, vertex in enumerate(vertices)}
        self.edge_ids = {edge: f"e{number}" for number, edge in enumerate(edges)}
        self.depth = max(row_numbers(edges).values(), default=0)
        self.direction = direction or ("LR" if self.depth <= 4 else "TB")

    def source(self, bundles: dict[Vertex, Bundle]) -> str:
        """The DOT, with the paths of `bundles` in colour and worked out below the graph."""
        colours, caption = self._paths(bundles)
        dot = graphviz.Digraph(
            "gradient",
            graph_attr={"rankdir": self.direction, "fontname": FONT, "bgcolor": "white"},
            node_attr={"shape": "box", "style": "rounded,filled", "fontname": FONT},
            edge_attr={"fontname": FONT, "fontsize": "13", "arrowsize": "0.8", "color": LINE},
        )
        # The limits bound the time that placing a tangled graph may take.
        dot.attr(pad="0.2", nodesep="0.3", nslimit="4", mclimit="0.5")
        dot.attr(ranksep="0.45" if self.direction == "LR" else "0.25")
        if is_tangled(list(self.edge_ids)):
            dot.attr(splines="line")
        dot.attr("node", margin="0.1,0.05", color=LINE, fontsize="14")
        for number, (layer, vertices) in enumerate(self._layers().items()):
            group = graphviz.Digraph(f"cluster_{number}" if layer else None)
            if layer:
                group.attr(
                    label=f"<{_text(layer.title, MUTED, 13)}>",
                    labelloc="t",
                    labeljust="l",
                    margin="12",
                )
                group.attr(style="rounded,filled", color="#d5dae1", fillcolor="#f7f8fa")
            for vertex in vertices:
                self._add_node(group, vertex, vertex in bundles)
            dot.subgraph(group)
        for edge, edge_id in self.edge_ids.items():
            style = {}
            if stripes := colours.get(edge):
                style = {"color": ":".join(stripes), "penwidth": "1.5" if stripes[3:] else "2.4"}
            if edge.source.sources and self.direction == "TB":  # keep the spine straight
                style["weight"] = "20"
            ends = self.ids[edge.source], self.ids[edge.target]
            dot.edge(*ends, label=self._edge_label(edge), id=edge_id, **style)
        self._add_omitted(dot)
        notes = list(self.graph.notes)
        if constants := self.equations.constants(self.ids):
            notes.append("Constants:  " + ";   ".join(constants[:8]) + " …" * (len(constants) > 8))
        caption += [f'<td colspan="4" align="left">{_text(n, MUTED, 13)}</td>' for n in notes]
        if caption:
            dot.attr(label=_table(['<td height="10"></td>', *caption], padding=3), labelloc="b")
        return str(dot.source)

    def _layers(self) -> dict[Layer | None, list[Vertex]]:
        """A layer's box holds its parameters, its result, and the input that only it uses."""
        homes = {vertex: vertex.layer for vertex in self.ids}
        for edge in self.edge_ids:
            if edge.source.uses == 1 and not homes[edge.source]:
                homes[edge.source] = edge.target.layer
        layers = defaultdict(list)
        # Graphviz starts from the order given. This one reads as the formulas do: a₁ before a₂.
        for vertex in dict.fromkeys([*(edge.source for edge in self.edge_ids), *self.ids]):
            layers[homes[vertex]].append(vertex)
        return layers

    def _add_node(self, dot: graphviz.Digraph, vertex: Vertex, is_start: bool) -> None:
        equations, write = self.equations, self.equations.write
        symbol, *definition = equations.definition(vertex)
        title = f"<b>{_text(symbol, INK, 16)}</b>"
        if vertex.data.shape:
            value = "shape " + write.shape(vertex.data.shape)
        else:
            value = "= " + write.number(vertex.data)
        if alias := equations.alias(vertex):
            title += _text(f"  {alias}", MUTED, 12)
        if definition:
            rows = [title + _text(f" = {definition[0]}", INK, 16), _text(value, VALUE, 15)]
        elif vertex.data.shape:
            rows = [title, _text(value, VALUE, 14)]
        else:
            rows = [title + _text(f" {value}", VALUE, 16)]
        if vertex is not self.graph.output:
            rows.append(_text(" = ".join(equations.gradient(vertex)), GRADIENT, 14))
        fill = (
            "#fdf3d7" if vertex is self.graph.output else "#e8f1f9" if vertex.sources else "white"
        )
        dot.node(
            self.ids[vertex],
            _table([f"<td>{row}</td>" for row in rows]),
            id=self.ids[vertex],
            fillcolor=fill,
            **({"penwidth": "2.2", "color": INK} if is_start else {}),
        )

    def _edge_label(self, edge: Edge) -> str:
        sides = self.equations.local(edge)
        if self.equations.blank:
            sides[-1] *= 3  # room for the formula as well as the number
        lines = [" = ".join(sides)]
        if self.direction == "LR" and self.depth > 3 and len(lines[0]) > 32:  # width is scarce
            lines = [sides[0] + " =", " = ".join(sides[1:])]
        rows = [_text(f"  {line}  ", INK, 13) for line in lines]
        if shapes := self.equations.shapes(edge):
            rows.append(_text(shapes, MUTED, 11))
        height = ' height="30" valign="bottom"' if self.equations.blank else ""  # room to write
        return _table([f"<td{height}>{row}</td>" for row in rows], padding=1 if rows[1:] else 3)

    def _add_omitted(self, dot: graphviz.Digraph) -> None:
        """One marker stands for all that is left out, joined to the nodes that it touches."""
        vertices = len(self.graph.vertices) - len(self.ids)
        edges = sum(vertex.uses for vertex in self.graph.vertices) - len(self.edge_ids)
        if not vertices and not edges:
            return
        lines = [
            _text(f"{counted(vertices, 'value')} and {counted(edges, 'edge')} omitted", INK, 15),
            _text("Name the values that matter, or raise max_nodes.", MUTED, 12),
        ]
        label = _table([f"<td>{line}</td>" for line in lines])
        dot.node("omitted", label, id="omitted", style="rounded,dashed", margin="0.2,0.15")
        hidden = [vertex for vertex in self.graph.vertices if vertex not in self.ids]
        feeding = {source for vertex in hidden for source in vertex.sources}
        for vertex, node_id in self.ids.items():
            if any(edge not in self.edge_ids for edge in vertex.edges):
                dot.edge("omitted", node_id, style="dashed")
            if vertex in feeding:
                dot.edge(node_id, "omitted", style="dashed")

    def _paths(self, bundles: dict[Vertex, Bundle]) -> tuple[dict[Edge, list[str]], list[str]]:
        """The colours on each edge, and the rows of the table that works the paths out."""
        equations, palette, rows = self.equations, iter(PATH_COLOURS), []
        colours: dict[Edge, list[str]] = defaultdict(list)

        def cell(text: str, span: int = 1, colour: str = INK) -> str:
            return f'<td colspan="{span}" align="left">{_text(text, colour, 15)}</td>'

        for start, bundle in bundles.items():
            heading = _text(equations.heading(start, bundle), INK, 15)
            rows.append(f'<td colspan="4" align="left"><b>{heading}</b></td>')
            for path in bundle.paths(self.graph, start):
                colour = next(palette, INK)
                for edge in path.edges:
                    if edge in self.edge_ids and colour not in colours[edge]:
                        colours[edge].append(colour)
                chain, *numbers = equations.product(start, path)
                swatch = f"<td><b>{_text('▬▬', colour, 15)}</b></td>"
                route = cell(equations.route(start, path) + "   ")
                if len(chain) > LONGEST_CHAIN and numbers[1:]:  # the route says the same
                    rows.append(swatch + route + cell(" = ".join(numbers), 2))
                else:
                    rows.append(swatch + route + cell(chain) + cell("= " + " = ".join(numbers)))
            if bundle.rest is not None:
                rows.append("<td></td>" + cell(" = ".join(equations.remainder(start, bundle)), 3))
            total = " = ".join(equations.total(start, bundle))
            rows.append("<td></td>" + cell(total, 3, GRADIENT))
        return colours, rows


def _text(text: str, colour: str, size: int) -> str:
    # Even in an HTML label, Graphviz would replace \N with the node's id.
    literal = html.escape(text).replace("\\", "\\\\")
    return f'<font color="{colour}" point-size="{size}">{literal}</font>'


def _table(rows: list[str], padding: int = 1) -> str:
    cells = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="{padding}">{cells}</table>>'
