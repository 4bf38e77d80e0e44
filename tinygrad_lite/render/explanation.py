"""`explain`: a gradient as the sum over its paths, in text and LaTeX."""

from __future__ import annotations

import os
import pathlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from tinygrad_lite.chain.graph import Vertex
from tinygrad_lite.chain.paths import Bundle, Path, like
from tinygrad_lite.chain.question import Question
from tinygrad_lite.compiler.function import collector_paused
from tinygrad_lite.core import Array, Node, Value
from tinygrad_lite.core.shares import dense
from tinygrad_lite.render.derivation import MOST_DERIVATIONS, derivation
from tinygrad_lite.render.equations import Equations
from tinygrad_lite.render.latex import Latex, document
from tinygrad_lite.render.notation import Notation
from tinygrad_lite.render.text import for_console, laid_out


@collector_paused()
def explain(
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
) -> Explanation:
    """Why `output` has the gradient it has: each path, its factors, its product, and their sum.

    output     a Value, or a function with no arguments that computes one
    wrt        a Value behind `output`, an element such as W[1, 0], the name of either, a list of
               these, or a Module; else every leaf
    names      a dict such as `locals()`, or a Module, to take names from
    expand     show every operation, even where names would fold the unnamed ones away
    max_paths  how many paths to list for each Value; the others are counted and summed
    digits     significant digits in print
    blank      leave the derivatives empty, as a worksheet
    grad       the weight of each element of an output that has several
    elements   treat each element of each tensor as a scalar of its own
    lr         add a step of gradient descent at this learning rate
    decimals   print this many decimals, in place of `digits`
    language   "en" or "zh", for the headings and notes

    It computes the gradients that it shows, and changes nothing.
    """
    notation = Notation(digits, decimals, language)
    formulas = Question("explain", output, wrt, names, grad).answer(expand, elements)
    equations, graph = Equations(formulas, notation, blank, lr, room=90), formulas.graph
    starts = graph.wrt or [vertex for vertex in graph.vertices if not vertex.sources]
    return Explanation(equations, equations.bundles(starts, max_paths))


@dataclass(eq=False, repr=False)
class Explanation:
    """Print it, show it in a notebook, or take `.latex()`.

    When it explains several Values, `story[x]` or `story["x"]` is the explanation of one, and
    iterating gives each in turn.
    """

    _equations: Equations
    _bundles: dict[Vertex, Bundle]

    @property
    def name(self) -> str:
        """The name of the Value that is explained."""
        return self._only("name").name

    @property
    def path_count(self) -> int:
        """Exactly how many paths there are, listed or not."""
        return sum(bundle.count for bundle in self._bundles.values())

    @cached_property
    def paths(self) -> list[Path]:
        """At most `max_paths` for each Value, largest first."""
        graph = self._equations.graph
        return [path for bundle in self._bundles.values() for path in bundle.paths(graph)]

    @property
    def total(self) -> Array:
        """The gradient, which is the sum over all paths."""
        vertex = self._only("total")
        return like(vertex, vertex.gradient)

    @property
    def remainder(self) -> Array:
        """The sum of the paths that are not in `paths`."""
        vertex = self._only("remainder")
        rest = self._bundles[vertex].rest
        return like(vertex, 0 if rest is None else dense(rest))

    @property
    def is_sample(self) -> bool:
        """Whether a path that is left out may be larger than those listed, as through tensors."""
        return any(b.rest is not None and not b.ranked for b in self._bundles.values())

    def _only(self, attribute: str) -> Vertex:
        if len(self._bundles) > 1:
            raise ValueError(
                f"this explains {len(self._bundles)} Values, so it has no single {attribute}. "
                f"Write story[x].{attribute}, or pass wrt=x."
            )
        return next(iter(self._bundles))

    def __iter__(self) -> Iterator[Explanation]:
        return (replace(self, _bundles={vertex: paths}) for vertex, paths in self._bundles.items())

    def __len__(self) -> int:
        return len(self._bundles)

    def __getitem__(self, key: Value | str) -> Explanation:
        if isinstance(key, Value):
            readings: list[Any] = [key.node]
        else:
            readings = [
                key,
                str(key).replace(", ", ","),
                self._equations.graph.names.others.get(key),
            ]
        vertices = next(filter(None, map(self._index.get, readings)), [])
        if len(vertices) != 1:
            raise KeyError(f"{key!r} matches {len(vertices)} of the Values explained here, not one")
        return replace(self, _bundles={vertices[0]: self._bundles[vertices[0]]})

    @cached_property
    def _index(self) -> dict[Node | str, list[Vertex]]:
        index: dict[Node | str, list[Vertex]] = {}
        for vertex in self._bundles:
            keys: set[Node | str] = {vertex.node, vertex.name, vertex.symbol}
            for key in keys:
                index.setdefault(key, []).append(vertex)
        return index

    def __repr__(self) -> str:
        return for_console(self._text(), getattr(sys.stdout, "encoding", None))

    @collector_paused()
    def _text(self) -> str:
        lines = derivation(self._equations, self._bundles)
        text = "\n".join(
            laid_out("  " * depth + text) if depth else f"\n{text}" for depth, text in lines
        )
        return text.lstrip("\n")

    def latex(self) -> str:
        """An `align*` environment, for a document that loads amsmath."""
        return f"\\begin{{align*}}\n{self._latex_rows()}\n\\end{{align*}}"

    def _repr_latex_(self) -> str | None:
        if len(self) > MOST_DERIVATIONS:
            return None  # typesetting it would freeze the notebook, which then shows the text
        return f"$$\\begin{{aligned}}\n{self._latex_rows()}\n\\end{{aligned}}$$"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text (.txt) or a whole LaTeX document (.tex)."""
        path = pathlib.Path(path)
        suffix = path.suffix.lower()
        if suffix not in (".txt", ".tex"):
            raise ValueError(
                f"cannot save an explanation as {path.name!r}: end the name with .txt or .tex. "
                "For a picture, use tg.draw(...).save."
            )
        path.write_bytes(
            (document(self.latex()) if suffix == ".tex" else f"{self._text()}\n").encode()
        )

    def _latex_rows(self) -> str:
        equations = replace(self._equations, write=Latex(*astuple(self._equations.write)))
        rows: list[str] = []
        for depth, text in derivation(equations, self._bundles):
            if rows:
                rows.append(r" \\" + ("\n" if depth else "[1.5ex]\n"))
            rows.append(rf"& \kern{depth}em {text}" if depth else rf"& \boldsymbol{{{text}}}")
        return "".join(rows)
