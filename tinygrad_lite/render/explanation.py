"""`explain`: a gradient as the sum over its paths, in text and LaTeX."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.paths import Bundle, Path, find_paths, like
from tinygrad_lite.core import Array, Node, Value
from tinygrad_lite.render.equations import Equations, abridged
from tinygrad_lite.render.latex import Latex, document
from tinygrad_lite.render.notation import Notation, counted

MOST_ROWS = 60  # in the forward pass, and among the local derivatives
MOST_DERIVATIONS = 50  # further leaves get one line each

Line = tuple[int, str]  # its depth (0 for a heading) and its text


def explain(
    output: Value,
    wrt: Any = None,
    *,
    names: Any = None,
    expand: bool = False,
    max_paths: int = 6,
    digits: int = 3,
    blank: bool = False,
    grad: Any = None,
) -> Explanation:
    """Why `output` has the gradient it has: each path, its factors, its product, and their sum.

    wrt        a Value behind `output`, its name, a list of these, or a Module; else every leaf
    names      a dict such as `locals()`, or a Module, to take names from
    expand     show every operation, even where names would fold the unnamed ones away
    max_paths  how many paths to list for each Value; the others are counted and summed
    digits     significant digits in print
    blank      leave the derivatives empty, as a worksheet
    grad       the weight of each element of an output that has several

    It computes the gradients that it shows, and changes nothing.
    """
    notation = Notation(digits)
    graph = Graph(output, wrt, names, expand, grad, "explain")
    starts = graph.wrt or [vertex for vertex in graph.vertices if not vertex.sources]
    return Explanation(Formulas(graph), find_paths(graph, starts, max_paths), notation, blank)


@dataclass(eq=False, repr=False)
class Explanation:
    """Print it, show it in a notebook, or take `.latex()`.

    When it explains several Values, `story[x]` or `story["x"]` is the explanation of one, and
    iterating gives each in turn.
    """

    _formulas: Formulas
    _bundles: dict[Vertex, Bundle]
    _notation: Notation
    _blank: bool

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
        graph = self._formulas.graph
        return [p for vertex, bundle in self._bundles.items() for p in bundle.paths(graph, vertex)]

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
        return like(vertex, 0 if rest is None else rest)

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
        vertices = self._index.get(key.node if isinstance(key, Value) else key, [])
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
        lines = self._lines(self._notation)
        return "\n".join(("  " * depth or "\n") + text for depth, text in lines).lstrip("\n")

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
        path.write_bytes((document(self.latex()) if suffix == ".tex" else f"{self}\n").encode())

    def _latex_rows(self) -> str:
        rows: list[str] = []
        for depth, text in self._lines(Latex(self._notation.digits)):
            if rows:
                rows.append(r" \\" + ("\n" if depth else "[1.5ex]\n"))
            rows.append("& " + r"\quad " * depth + (text if depth else rf"\boldsymbol{{{text}}}"))
        return "".join(rows)

    def _lines(self, notation: Notation) -> Iterator[Line]:
        graph, words = self._formulas.graph, notation.words
        equations = Equations(self._formulas, notation, self._blank, room=90)
        starts = list(self._bundles)
        paths = {
            vertex: self._bundles[vertex].paths(graph, vertex)
            for vertex in starts[:MOST_DERIVATIONS]
        }
        yield from _givens(equations, paths)
        for start, listed in paths.items():
            yield from _derivation(equations, start, self._bundles[start], listed)
        if len(starts) > len(paths):
            yield 0, words(f"{counted(len(starts) - len(paths), 'more value')}, in brief")
        for start in starts[len(paths) :]:
            count = counted(self._bundles[start].count, "path")
            yield 1, " = ".join(equations.gradient(start)) + words(f", by {count}")
        yield from ((0, words(note)) for note in graph.notes)


def _givens(equations: Equations, paths: dict[Vertex, list[Path]]) -> Iterator[Line]:
    """The forward values and the local derivatives that the listed paths draw on."""
    write = equations.write
    edges = {edge for listed in paths.values() for path in listed for edge in path.edges}
    targets = {edge.target for edge in edges}
    involved = targets.union(paths, *(vertex.sources for vertex in targets))
    vertices = [vertex for vertex in equations.graph.vertices if vertex in involved]

    yield 0, write.words("Forward pass")
    shown = abridged(vertices, MOST_ROWS)
    given = [equations.forward(vertex) for vertex in shown if vertex and not vertex.sources]
    given += equations.constants(filter(None, shown))
    abreast = 4 if all(len(text) < 24 for text in given) else 2
    for first in range(0, len(given), abreast):
        yield 1, write.wide_space.join(given[first : first + abreast])
    for vertex in shown:
        if vertex is None:
            yield 1, write.words(f"… {counted(len(vertices) - len(shown) + 1, 'more value')}")
        elif vertex.sources:
            yield 1, equations.forward(vertex)

    if edges:
        yield 0, write.words("Local derivatives")
    ordered = [edge for vertex in reversed(vertices) for edge in vertex.edges if edge in edges]
    listed = abridged(ordered, MOST_ROWS)
    for edge in listed:
        if edge is None:
            yield 1, write.words(f"… {counted(len(edges) - len(listed) + 1, 'more edge')}")
            continue
        shapes = equations.shapes(edge)
        beside = write.wide_space + write.words(shapes) if shapes else ""
        yield 1, " = ".join(equations.local(edge)) + beside


def _derivation(
    equations: Equations, start: Vertex, bundle: Bundle, paths: list[Path]
) -> Iterator[Line]:
    yield 0, equations.heading(start, bundle)
    total = equations.total(start, bundle)
    for path in paths:
        yield 1, equations.route(start, path)
        sides = equations.product(start, path)
        if bundle.count == 1 and len(sides) == 3:  # the one product is the gradient itself
            sides, total = [total[0], *sides], []
        elif bundle.count == 1:
            continue
        if len(path.edges) > 4 and len(sides) > 2:
            yield 2, " = ".join(sides[:-2])
            yield 3, "= " + " = ".join(sides[-2:])
        else:
            yield 2, " = ".join(sides)
    if bundle.rest is not None:
        yield 1, " = ".join(equations.remainder(start, bundle))
    if total:
        yield 1, " = ".join(total)
