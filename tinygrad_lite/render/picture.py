"""`draw`: the graph with values, gradients and local derivatives, in any format."""

from __future__ import annotations

import base64
import copy
import itertools
import os
import pathlib
import re
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Vertex
from tinygrad_lite.chain.live import Fixed, tracing
from tinygrad_lite.chain.modules import outline
from tinygrad_lite.chain.network import Network
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.chain.question import Question
from tinygrad_lite.chain.units import Units
from tinygrad_lite.compiler.function import collector_paused
from tinygrad_lite.core import Value
from tinygrad_lite.render.dot import Diagram, Paths
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.figure import Figure
from tinygrad_lite.render.layout import inline_svg, render
from tinygrad_lite.render.modules import Modules
from tinygrad_lite.render.neurons import Neurons
from tinygrad_lite.render.notation import Notation
from tinygrad_lite.render.page import LiveNotation, Page, fixed_page, live_page

FORMATS = ("svg", "png", "pdf", "dot", "html")
STYLES = ("graph", "paths", "neurons", "modules")
MOST_WORKED = 6  # Values whose paths are worked out below the graph
MOST_BOXES, BOXES_ON_A_SLIDE = 40, 14  # before style="modules" looks for larger Modules
MOST_UNITS, UNITS_ON_A_SLIDE = 5, 3  # of a layer, in style="neurons"
FITTED = "max-width: 100%; height: auto"
FINISHED = "a finished graph was drawn. For a live page, give tg.draw a function that computes it."


@collector_paused()
def draw(
    output: Value | Callable[[], Value],
    wrt: Any = None,
    *,
    names: Any = None,
    expand: bool = False,
    max_paths: int = 6,
    digits: int = 3,
    blank: bool = False,
    grad: Any = None,
    elements: bool = False,
    lr: float | None = None,
    decimals: int | None = None,
    language: str = "en",
    style: str = "graph",
    slide: bool = False,
    sample: int = 0,
    dpi: float = 150,
    max_nodes: int | None = None,
    direction: str | None = None,
) -> Picture:
    """A picture of the graph behind `output`, with the paths from `wrt` in colour.

    The arguments up to `language` are those of `explain`. A function gives a live page.

    style      "graph"; "paths", for nothing but those from `wrt`; "neurons"; or "modules"
    slide      lay it out for 16:9, with less detail if that makes the text large enough
    sample     the row of a batch whose numbers style="neurons" shows
    dpi        the resolution of a PNG
    max_nodes  how many nodes to draw; by default a graph too large to read is cut to 12
    direction  "LR" runs across and "TB" down; by default a shallow graph runs across

    It computes the gradients that it shows, and changes nothing.
    """
    if style not in STYLES:
        raise ValueError(f"style is one of {list(STYLES)}, not {style!r}")
    if direction not in (None, "LR", "TB"):
        raise ValueError(f"direction is 'LR' (across) or 'TB' (down), not {direction!r}")
    if style == "paths" and wrt is None:
        raise ValueError(
            "style='paths' shows the paths from one Value or a few. Give them as wrt=."
        )

    def figure_for(question: Question, notation: Notation) -> Figure:
        def worked(formulas: Formulas) -> tuple[Equations, dict[Vertex, Bundle], bool]:
            equations = Equations(formulas, notation, blank, lr, room=56)
            return equations, equations.bundles(formulas.graph.wrt[:MOST_WORKED], max_paths), slide

        if style == "neurons":
            network = Network(question.order, question.names)
            # The paths are those of `explain`, unless they would miss a layer altogether.
            asked = question.answer(False, False, network.results(beside_named_sums=False))
            layers, results = asked.tensors or asked, network.results(beside_named_sums=True)
            if not {vertex.node for vertex in layers.graph.vertices}.issuperset(results):
                layers = question.around(results)
            most = UNITS_ON_A_SLIDE if slide else MOST_UNITS
            return Neurons(*worked(asked), layers, Units(network, question.targets, sample, most))
        if style == "modules":
            most = max_nodes or (BOXES_ON_A_SLIDE if slide else MOST_BOXES)
            calls = outline(question.order, most)
            return Modules(calls, *worked(question.tensors(set(calls), True)), max_nodes, direction)
        kind = Paths if style == "paths" else Diagram
        return kind(*worked(question.answer(expand, elements)), max_nodes, direction)

    question = Question("draw", output, wrt, names, grad)
    figure = figure_for(question, Notation(digits, decimals, language))
    reason = "" if blank else FINISHED
    if callable(output) and not blank:
        try:  # now, since the leaves may have changed by the time that it is saved
            if style == "modules" or grad is not None:
                raise Fixed("neither style='modules' nor grad= has a live page.")
            with tracing(output, question.order) as (tracer, traced):
                question = Question("draw", traced, question.wrt, names, None)
                live = figure_for(question, LiveNotation(digits, decimals, language))
                return Picture(figure, dpi, live_page(live, max_paths, tracer))
        except Fixed as fixed:
            reason = str(fixed)
    return Picture(figure, dpi, partial(fixed_page, figure, max_paths, reason))


class Picture:
    """Show it in a notebook, or `.save` it. `.source` is its DOT."""

    def __init__(self, figure: Figure, dpi: float, page: str | Callable[[], str]) -> None:
        self._figure, self._dpi, self._page = figure, _checked(dpi), page
        figure = copy.copy(figure)  # fitting a slide changes its level of detail
        self.source = figure.sources(figure.whole)[0]

    def save(
        self, path: str | os.PathLike[str], *, dpi: float | None = None, steps: bool = False
    ) -> None:
        """Write .svg, .png, .pdf, .dot, or .html for the interactive page.

        With `steps`, "step.png" becomes step-01.png and so on: a frame for each step of the forward
        and the backward pass, and a last one with everything, all on one layout.
        """
        path = pathlib.Path(path)
        suffix = path.suffix.lower().removeprefix(".")
        if suffix not in FORMATS:
            raise ValueError(
                f"cannot save a picture as {path.name!r}: end the name with .{', .'.join(FORMATS)}"
            )
        if suffix == "html" and steps:
            raise ValueError(
                "the page has the steps built in. For frames, save .png, .svg or .pdf."
            )
        sources = {path: self.source}
        if steps:
            figure = copy.copy(self._figure)
            frames = figure.sources(figure.stepwise)
            width = max(2, len(str(len(frames))))
            stems = (f"{path.stem}-{number:0{width}}" for number in itertools.count(1))
            sources = {path.with_stem(stem): x for x, stem in zip(frames, stems, strict=False)}
            if (stale := path.with_stem(next(stems))).exists():
                message = f"{stale.name} and any later frames are left from another picture"
                warnings.warn(message, stacklevel=2)
        for file, source in sources.items():  # The bytes come first, so a failure spoils no file.
            file.write_bytes(self._content(source, suffix, self._dpi if dpi is None else dpi))

    def _content(self, source: str, suffix: str, dpi: float) -> bytes:
        if suffix == "dot":
            return source.encode()
        if suffix == "html":
            return self.html().encode()
        if suffix == "png":
            return render(source.replace("{", f"{{ dpi={_checked(dpi):f}", 1), "png")
        # Blank a PDF's date, so that each run writes the same file. Its offsets must not move.
        date = rb"/CreationDate \(D:[^)]*\)" if suffix == "pdf" else rb"(?!)"
        return re.sub(date, lambda found: b" " * len(found[0]), render(source, suffix))

    def html(self) -> str:
        """The interactive page, complete in itself."""
        return self._page if isinstance(self._page, str) else self._page()

    def page(self, height: int = 760) -> Page:
        """The interactive page, for a notebook to show. `height` is in pixels."""
        return Page(self.html(), height)

    @cached_property
    def _svg(self) -> str:
        return inline_svg(self.source).replace("<svg ", f'<svg style="{FITTED}" ', 1)

    def _repr_svg_(self) -> str:
        return self._svg

    def _repr_html_(self) -> str:
        """JupyterLab puts an SVG in an <img> of its own, which it would crop."""
        address = "data:image/svg+xml;base64," + base64.b64encode(self._svg.encode()).decode()
        return f'<img style="{FITTED}" alt="A computation graph" src="{address}">'

    def __repr__(self) -> str:
        return '<Picture; write it with .save("graph.svg")>'


def _checked(dpi: float) -> float:
    if not isinstance(dpi, (int, float)) or not 10 <= dpi <= 1200:
        raise ValueError(f"dpi is a number from 10 to 1200, not {dpi!r}")
    return dpi
