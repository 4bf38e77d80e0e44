"""What the styles of picture share: the caption, the weight of lines, frames and slides."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import graphviz

from tinygrad_lite.chain.graph import Vertex
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.core.interpreters import users_frame
from tinygrad_lite.render import markup
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.layout import size_of
from tinygrad_lite.render.markup import FONT, GRADIENT, INK, LINE, MUTED, UNSEEN, VALUE, Text

LONGEST_CHAIN = 60  # characters of ∂L/∂a · ∂a/∂x in the table of paths
SLIDE, MARGIN = (960, 540), 12  # points
SLIDE_TEXT, LEGIBLE, LARGEST_TEXT = 16, 14, 26


class Step(NamedTuple):
    """One step of the forward or the backward pass, and the ids of what it works out."""

    is_forward: bool
    nodes: list[str]
    edges: list[str]
    lines: list[str]


@dataclass
class Frame:
    """The ids of what is being worked out, and of what is yet to be."""

    current: set[str] = field(default_factory=set)
    no_value: set[str] = field(default_factory=set)
    no_gradient: set[str] = field(default_factory=set)
    lit: bool = False  # whether the paths from `wrt` are in colour


class Figure:
    """A style draws its nodes and lines in `draw`. It has `levels` of detail, the fullest first."""

    levels, path_colours = 1, markup.PATH_COLOURS

    def __init__(self, equations: Equations, bundles: dict[Vertex, Bundle], slide: bool) -> None:
        self.equations, self.graph, self.write = equations, equations.graph, equations.write
        self.bundles, self.slide = bundles, slide
        self.paths = {start: list(equations.paths(start, bundles[start])) for start in bundles}
        self.level, self.direction, self.directions = 0, "LR", ["LR"]

    def draw(self, dot: graphviz.Digraph, frame: Frame) -> None:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        raise NotImplementedError

    def panels(self, max_paths: int) -> dict[str, Any]:
        """What the page says of each node."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        return [self.write.say(note) for note in self.graph.notes]

    def text(self, text: str, colour: str = INK, size: int = 15, bold: bool = False) -> Text:
        """On a slide nothing is in small print."""
        return Text(text, colour, SLIDE_TEXT if self.slide else size, bold)

    def colours(self, id: str, frame: Frame) -> tuple[str, str]:
        """Those of a value and of a gradient. What is yet to come still takes its room."""
        return (
            UNSEEN if id in frame.no_value else VALUE,
            UNSEEN if id in frame.no_gradient else GRADIENT,
        )

    def weights(self, sizes: Mapping[Any, float]) -> dict[Any, float]:
        """The width of each line, for the size of the gradient that it carries."""
        usable = [size for size in sizes.values() if 0 < size < math.inf]
        if self.equations.blank or not usable:
            return dict.fromkeys(sizes, 1.2)
        # The square root, or a higher one if even that would leave most lines as hairs.
        decades = math.log10(max(usable)) - math.log10(min(usable))
        power = 1 / max(2, decades)
        return {key: 0.5 + 5 * min(1, size / max(usable)) ** power for key, size in sizes.items()}

    def source(self) -> str:
        """The DOT, with the paths from `wrt` in colour and worked out below."""
        return next(self._fitted(lambda: [(Frame(lit=True), self._caption(self._paths()))]))

    def bare(self) -> str:
        """The DOT for the page, which lights paths itself."""
        return self._source(Frame(), self._caption([]))

    def frames(self) -> Iterator[str]:
        """The DOT for each step, and then for the whole, all on one layout."""
        steps, frames = self.steps(), []
        for at, step in enumerate(steps):
            frame = Frame({*step.nodes, *step.edges})
            for later in steps[at + 1 :]:
                if later.is_forward:
                    frame.no_value.update(later.nodes)
                else:
                    frame.no_gradient.update(later.nodes, later.edges)
            title = self.write.say("Forward pass" if step.is_forward else "Backward pass")
            texts = [self.text(title, bold=True), *map(self.text, step.lines)]
            frames.append((frame, [self._cell(text, 4) for text in texts]))

        def captioned() -> list[tuple[Frame, str]]:
            every = [*frames, (Frame(lit=True), self._paths())]
            captions = [self._caption(rows) or markup.table(["<td></td>"]) for _, rows in every]
            sizes = [size_of(f'graph {{ fontname="{FONT}" label=<{one}> }}') for one in captions]
            width, height = (math.ceil(max(lengths)) for lengths in zip(*sizes, strict=True))
            box = f'<td width="{width}" height="{height}" valign="top"><table border="0"><tr><td>{{}}</td></tr></table></td>'
            return [
                (frame, markup.table([box.format(one)]))
                for (frame, _), one in zip(every, captions, strict=True)
            ]

        return self._fitted(captioned)

    def _fitted(self, captioned: Any) -> Iterator[str]:
        """On a slide, at the fullest detail that is legible, or else the largest."""
        if not self.slide:
            return (self._source(*each) for each in captioned())
        tried = []
        for self.level in range(self.levels):
            frames = captioned()
            for self.direction in self.directions:
                size = size_of(self._source(*frames[-1]))
                zoom = min(
                    room / (need + 2 * MARGIN) for room, need in zip(SLIDE, size, strict=True)
                )
                tried.append(
                    (
                        min(zoom, LARGEST_TEXT / SLIDE_TEXT),
                        -self.level,
                        self.direction,
                        size,
                        frames,
                    )
                )
            if max(tried)[0] * SLIDE_TEXT >= LEGIBLE:
                break
        zoom, level, self.direction, size, frames = max(tried)
        self.level = -level
        if zoom * SLIDE_TEXT < LEGIBLE:
            warnings.warn(
                f"draw: on a slide this has text of {zoom * SLIDE_TEXT:.0f} pt. To show less, give "
                "wrt= with style='paths', name fewer Values, or lower max_paths.",
                stacklevel=users_frame()[0],
            )
        pads = [f"{(room / zoom - need) / 144:.4f}" for room, need in zip(SLIDE, size, strict=True)]
        page = {"size": f"{SLIDE[0] / 72:.4f},{SLIDE[1] / 72}!", "pad": ",".join(pads)}
        return (self._source(*each, **page) for each in frames)

    def _source(self, frame: Frame, caption: str, **page: str) -> str:
        dot = graphviz.Digraph(
            "gradient",
            graph_attr={"fontname": FONT, "bgcolor": "white", "pad": "0.2", **page},
            node_attr={"fontname": FONT, "color": LINE, "fontsize": "14"},
            edge_attr={"fontname": FONT, "color": LINE, "fontsize": "13"},
        )
        self.draw(dot, frame)
        if caption:
            dot.attr(label=f"<{caption}>", labelloc="b")
        return str(dot.source)

    def _cell(self, text: Text, span: int = 1) -> str:
        return f'<td colspan="{span}" align="left">{markup.line(text)}</td>'

    def _caption(self, rows: list[str]) -> str:
        rows = rows + [self._cell(self.text(note, MUTED, 13), 4) for note in self.notes()]
        return markup.table(['<td height="10"></td>', *rows], padding=3) if rows else ""

    def _paths(self) -> list[str]:
        """The rows of the table that works the paths out."""
        equations, equated, palette = self.equations, self.write.equated, iter(self.path_colours)

        def cell(text: str, span: int = 1, colour: str = INK, bold: bool = False) -> str:
            return self._cell(self.text(text, colour, bold=bold), span)

        rows = []
        for start, bundle in self.bundles.items():
            rows.append(cell(equations.heading(start, bundle), 4, bold=True))
            for _, route, (chain, *numbers) in self.paths[start]:
                row = cell("▬▬", 1, next(palette, INK)) if self.path_colours else "<td></td>"
                row += cell(route + "   ")
                if numbers[1:] and (len(chain) > LONGEST_CHAIN or self.level):  # as the route says
                    rows.append(row + cell(equated(numbers), 2))
                else:
                    rows.append(row + cell(chain) + cell("= " + equated(numbers)))
            if bundle.rest is not None:
                rows.append("<td></td>" + cell(equated(equations.remainder(start, bundle)), 3))
            rows.append("<td></td>" + cell(equated(equations.total(start, bundle)), 3, GRADIENT))
            if equations.lr and not start.sources:
                rows.append("<td></td>" + cell(equated(equations.update(start)), 3))
        return rows
