"""`draw`: the graph with values, gradients and local derivatives, in any format."""

from __future__ import annotations

import copy
import os
import pathlib
import re
from functools import cached_property
from typing import Any

from tinygrad_lite.chain.modules import outline
from tinygrad_lite.chain.network import Network
from tinygrad_lite.chain.question import Question
from tinygrad_lite.core import Value
from tinygrad_lite.render.dot import Diagram, Paths
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.figure import Figure
from tinygrad_lite.render.layout import render
from tinygrad_lite.render.modules import Modules
from tinygrad_lite.render.neurons import Neurons
from tinygrad_lite.render.notation import Notation
from tinygrad_lite.render.page import page

FORMATS = ("svg", "png", "pdf", "dot", "html")
STYLES = ("graph", "paths", "neurons", "modules")
MOST_WORKED = 6  # Values whose paths are worked out below the graph
MOST_BOXES, BOXES_ON_A_SLIDE = 40, 14  # before style="modules" looks for larger Modules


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

    The arguments up to `language` are those of `explain`.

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
    notation, question = (
        Notation(digits, decimals, language),
        Question("draw", output, wrt, names, grad),
    )

    def worked(formulas: Any, paths: bool = True) -> tuple[Any, ...]:
        equations = Equations(formulas, notation, blank, 56, lr)
        return (
            equations,
            equations.bundles(formulas.graph.wrt[: MOST_WORKED * paths], max_paths),
            slide,
        )

    figure: Figure
    if style == "neurons":
        network = Network(question.order, question.names)
        tensors = question.around(network.units())
        asked = question.scalars(tensors, False) if question.is_about_elements else tensors
        figure = Neurons(
            network, worked(tensors, False)[0], question.targets, sample, *worked(asked)
        )
    elif style == "modules":
        calls = outline(question.order, max_nodes or (BOXES_ON_A_SLIDE if slide else MOST_BOXES))
        figure = Modules(calls, *worked(question.tensors(set(calls), True)), max_nodes, direction)
    else:
        kind = Paths if style == "paths" else Diagram
        figure = kind(*worked(question.answer(expand, elements)), max_nodes, direction)
    return Picture(figure, max_paths, dpi)


class Picture:
    """Show it in a notebook, or `.save` it. `.source` is its DOT."""

    def __init__(self, figure: Figure, max_paths: int, dpi: float) -> None:
        self._figure, self._max_paths, self._dpi = figure, max_paths, _checked(dpi)
        self.source = copy.copy(figure).source()  # fitting a slide changes the level of detail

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
            frames = list(copy.copy(self._figure).frames())
            width = max(2, len(str(len(frames))))
            sources = {
                path.with_stem(f"{path.stem}-{n:0{width}}"): x for n, x in enumerate(frames, 1)
            }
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
        return page(self._figure, _inline_svg(self._figure.bare()), self._max_paths)

    @cached_property
    def _svg(self) -> str:
        # Shrink to the notebook's width, where it would be cropped.
        fit = '<svg style="max-width: 100%; height: auto" '
        return _inline_svg(self.source).replace("<svg ", fit, 1)

    def _repr_svg_(self) -> str:
        return self._svg

    def __repr__(self) -> str:
        return '<Picture; write it with .save("graph.svg")>'


def _checked(dpi: float) -> float:
    if not isinstance(dpi, (int, float)) or not 10 <= dpi <= 1200:
        raise ValueError(f"dpi is a number from 10 to 1200, not {dpi!r}")
    return dpi


def _inline_svg(source: str) -> str:
    svg = render(source, "svg").decode()
    return svg[svg.index("<svg") :]
