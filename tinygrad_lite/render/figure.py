"""What the styles of picture share: the caption, the weight of lines, frames and slides."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import graphviz
import numpy as np

from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.paths import Bundle
from tinygrad_lite.core import Array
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
    caption: str = ""


class Figure:
    """A style draws its nodes and lines in `draw`. It has `levels` of detail, the fullest first."""

    levels = 1
    path_colours: Sequence[str] = markup.PATH_COLOURS

    def __init__(self, equations: Equations, bundles: dict[Vertex, Bundle], slide: bool) -> None:
        self.equations, self.graph, self.write = equations, equations.graph, equations.write
        self.bundles, self.slide = bundles, slide
        self.layers = equations  # those of whole tensors, if a style shows them beside elements
        self.paths = [path for bundle in bundles.values() for path in bundle.paths(self.graph)]
        self.ids: dict[Vertex, str] = {}  # of the shapes that stand for vertices and for edges
        self.edge_ids: dict[Edge, str] = {}
        self.level, self.direction, self.directions = 0, "LR", ["LR"]

    def draw(self, dot: graphviz.Digraph, frame: Frame) -> None:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        raise NotImplementedError

    def carried(self) -> dict[str, Any]:
        """The size of the gradient that goes along each line."""
        raise NotImplementedError

    def subjects(self) -> dict[str, tuple[Equations, Vertex]]:
        """What each shape stands for, which the page explains when it is chosen."""
        return {id: (self.equations, vertex) for vertex, id in self.ids.items()}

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

    @cached_property
    @np.errstate(all="ignore")
    def widths(self) -> dict[str, Array]:
        """It has no `if` on a number, so that a live page can compute it too."""
        carried = self.carried()
        if self.equations.blank or not carried:
            return dict.fromkeys(carried, 1.2)
        sizes = np.stack(list(carried.values())).astype(float)
        is_usable = (sizes > 0) & (sizes < np.inf)
        most = np.where(is_usable, sizes, 1e-300).max()
        decades = np.log10(most) - np.log10(np.where(is_usable, sizes, most).min())
        # The square root, or a higher one if even that would leave most lines as hairs.
        fractions = np.fmin(sizes / most, 1) ** (1 / np.maximum(decades, 2))
        return dict(zip(carried, 0.5 + 5 * fractions, strict=True))

    def whole(self) -> list[Frame]:
        """Everything, with the paths from `wrt` in colour and worked out below."""
        return [Frame(lit=True, caption=self._caption(self.worked_paths()))]

    def bare(self) -> list[Frame]:
        """For the page, which works the paths out beside the picture."""
        return [Frame(lit=not self.ids, caption=self._caption([]))]

    def stepwise(self) -> list[Frame]:
        """A frame for each step and then the whole, with captions of one size, so nothing moves."""
        steps, frames = self.steps(), []
        for at, step in enumerate(steps):
            title = self.write.say("Forward pass" if step.is_forward else "Backward pass")
            rows = [self._cell(title, 4, bold=True), *(self._cell(text, 4) for text in step.lines)]
            frames.append(frame := Frame({*step.nodes, *step.edges}, caption=self._caption(rows)))
            for later in steps[at + 1 :]:
                if later.is_forward:
                    frame.no_value.update(later.nodes)
                else:
                    frame.no_gradient.update(later.nodes, later.edges)
        frames.append(Frame(lit=True, caption=self._caption(self.worked_paths() or ["<td></td>"])))
        sizes = [size_of(f'graph {{ fontname="{FONT}" label=<{x.caption}> }}') for x in frames]
        for frame, size in zip(frames, sizes, strict=True):
            frame.caption = markup.padded(frame.caption, size, np.max(sizes, axis=0))
        return frames

    def sources(self, frames: Callable[[], list[Frame]]) -> list[str]:
        """The DOT of each frame."""
        if not self.slide:
            return list(map(self.source, frames()))
        text, size = self.fit(frames, SLIDE)
        if text < LEGIBLE:
            warnings.warn(
                f"draw: on a slide this has text of {text:.0f} pt. To show less, give wrt= with "
                "style='paths', name fewer Values, or lower max_paths.",
                stacklevel=users_frame()[0],
            )
        spare = (room * SLIDE_TEXT / text - need for room, need in zip(SLIDE, size, strict=True))
        pad = ",".join(f"{points / 2 / 72:.4f}" for points in spare)
        inches = f"{SLIDE[0] / 72:.4f},{SLIDE[1] / 72}!"
        return [self.source(frame, size=inches, pad=pad) for frame in frames()]

    def fit(
        self, frames: Callable[[], list[Frame]], room: tuple[int, int], fullest: int = 0
    ) -> tuple[float, tuple[float, float]]:
        """Take the fullest detail that is legible in `room`, or else the largest.

        Gives the size that text then has, and that of the drawing before it is scaled.
        """
        tried = []
        for level in range(fullest, self.levels):
            self.level = level
            last = frames()[-1]
            for direction in self.directions:
                self.direction = direction
                size = size_of(self.source(last))
                zoom = min(x / (need + 2 * MARGIN) for x, need in zip(room, size, strict=True))
                tried.append((min(zoom * SLIDE_TEXT, LARGEST_TEXT), -level, direction, size))
            if max(tried)[0] >= LEGIBLE:
                break
        text, level, self.direction, size = max(tried)
        self.level = -level
        return text, size

    def source(self, frame: Frame, **page: str) -> str:
        dot = graphviz.Digraph(
            "gradient",
            graph_attr={"fontname": FONT, "bgcolor": "white", "pad": "0.2", **page},
            node_attr={"fontname": FONT, "color": LINE, "fontsize": "14"},
            edge_attr={"fontname": FONT, "color": LINE, "fontsize": "13"},
        )
        self.draw(dot, frame)
        if frame.caption:
            dot.attr(label=f"<{frame.caption}>", labelloc="b")
        return str(dot.source)

    def _cell(self, text: str, span: int = 1, colour: str = INK, **style: Any) -> str:
        written = markup.line(self.text(text, colour, **style))
        return f'<td colspan="{span}" align="left">{written}</td>'

    def _caption(self, rows: list[str]) -> str:
        rows = rows + [self._cell(note, 4, MUTED, size=13) for note in self.notes()]
        return markup.table(['<td height="10"></td>', *rows], padding=3) if rows else ""

    def worked_paths(self) -> list[str]:
        """The rows of the table that works the paths out."""
        equations, equated, cell = self.equations, self.write.equated, self._cell
        rows, palette = [], iter(self.path_colours)
        for start, bundle in self.bundles.items():
            rows.append(cell(equations.heading(bundle), 4, bold=True))
            total = equations.total(bundle)
            for _, route, (chain, *numbers) in equations.paths(bundle):
                row = cell("▬▬", 1, next(palette, INK)) if self.path_colours else "<td></td>"
                row += cell(route + "   ")
                if bundle.count == 1 and not numbers[1:]:  # its one number is the gradient
                    row, total = row + cell(equated(total), 2, GRADIENT), []
                elif numbers[1:] and (len(chain) > LONGEST_CHAIN or self.level):
                    row += cell(equated(numbers), 2)  # the route says what the factors are
                else:
                    row += cell(chain) + cell("= " + equated(numbers))
                rows.append(row)
            closing = [(total, GRADIENT)] if total else []
            if bundle.rest is not None:
                closing.insert(0, (equations.remainder(bundle), INK))
            if equations.lr and start.is_leaf:
                closing.append((equations.update(start), INK))
            rows += ["<td></td>" + cell(equated(sides), 3, colour) for sides, colour in closing]
        return rows
