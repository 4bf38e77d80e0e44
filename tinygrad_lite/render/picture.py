"""`draw`: the graph with values, gradients and local derivatives, in any format."""

from __future__ import annotations

import os
import pathlib
import re
import threading
from functools import cached_property
from typing import Any

import graphviz

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Graph
from tinygrad_lite.chain.paths import find_paths
from tinygrad_lite.core import Value
from tinygrad_lite.render.dot import Diagram
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.notation import Notation
from tinygrad_lite.render.page import page

FORMATS = ("svg", "png", "pdf", "dot", "html")
MOST_WORKED = 6  # Values whose paths are worked out below the graph

_graphviz_lock = threading.Lock()  # the embedded Graphviz keeps its state in globals


def draw(
    output: Value,
    wrt: Any = None,
    *,
    names: Any = None,
    expand: bool = False,
    max_paths: int = 6,
    digits: int = 3,
    blank: bool = False,
    grad: Any = None,
    dpi: float = 150,
    max_nodes: int | None = None,
    direction: str | None = None,
) -> Picture:
    """A picture of the graph behind `output`, with the paths from `wrt` in colour.

    The arguments up to `grad` are those of `explain`.

    dpi        the resolution of a PNG
    max_nodes  how many nodes to draw; by default a graph too large to read is cut to 12
    direction  "LR" runs across and "TB" down; by default a shallow graph runs across

    It computes the gradients that it shows, and changes nothing.
    """
    notation = Notation(digits)
    graph = Graph(output, wrt, names, expand, grad, "draw")
    equations = Equations(Formulas(graph), notation, blank, room=56)
    return Picture(Diagram(equations, max_nodes, direction), max_paths, dpi)


class Picture:
    """Show it in a notebook, or `.save` it. `.source` is its DOT."""

    def __init__(self, diagram: Diagram, max_paths: int, dpi: float) -> None:
        self._diagram, self._max_paths, self._dpi = diagram, max_paths, _checked(dpi)
        graph = diagram.graph
        self.source = diagram.source(find_paths(graph, graph.wrt[:MOST_WORKED], max_paths))

    def save(self, path: str | os.PathLike[str], *, dpi: float | None = None) -> None:
        """Write .svg, .png, .pdf, .dot, or .html for the interactive page."""
        path = pathlib.Path(path)
        suffix = path.suffix.lower().removeprefix(".")
        if suffix not in FORMATS:
            raise ValueError(
                f"cannot save a picture as {path.name!r}: end the name with .{', .'.join(FORMATS)}"
            )
        # The bytes come first, so that a failure leaves an existing file as it was.
        if suffix == "dot":
            content = self.source.encode()
        elif suffix == "html":
            content = self.html().encode()
        elif suffix == "png":
            resolution = _checked(self._dpi if dpi is None else dpi)
            content = render(self.source.replace("{", f"{{ dpi={resolution:f}", 1), "png")
        elif suffix == "pdf":
            # Blank the date, so that each run writes the same file. Offsets in a PDF must not move.
            dated = render(self.source, "pdf")
            content = re.sub(rb"/CreationDate \(D:[^)]*\)", lambda date: b" " * len(date[0]), dated)
        else:
            content = render(self.source, "svg")
        path.write_bytes(content)

    def html(self) -> str:
        """The interactive page, complete in itself."""
        return page(self._diagram, _inline_svg(self._diagram.source({})), self._max_paths)

    @cached_property
    def _svg(self) -> str:
        # Shrink to the notebook's width, where it would be cropped.
        fit = '<svg style="max-width: 100%; height: auto" '
        return _inline_svg(self.source).replace("<svg ", fit, 1)

    def _repr_svg_(self) -> str:
        return self._svg

    def __repr__(self) -> str:
        return f'<Picture of {len(self._diagram.ids)} values; write it with .save("graph.svg")>'


def _checked(dpi: float) -> float:
    if not isinstance(dpi, (int, float)) or not 10 <= dpi <= 1200:
        raise ValueError(f"dpi is a number from 10 to 1200, not {dpi!r}")
    return dpi


def _inline_svg(source: str) -> str:
    svg = render(source, "svg").decode()
    return svg[svg.index("<svg") :]


def render(source: str, format: str) -> bytes:
    """Lay DOT out with the Graphviz inside pygraphviz, or failing that a system `dot`."""
    try:
        import pygraphviz
    except ImportError:
        try:
            return bytes(graphviz.pipe("dot", format, source.encode()))
        except graphviz.ExecutableNotFound:
            raise RuntimeError(
                "drawing needs Graphviz: run `pip install pygraphviz`, or install Graphviz itself "
                "(`apt install graphviz`, `brew install graphviz`, `winget install graphviz`). "
                "Saving .dot, and tg.explain, work without it."
            ) from None
    with _graphviz_lock:
        return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))
