"""The equations that every form shows: text, LaTeX, pictures and the page.

An equation is a list of its sides, such as ["∂L/∂ŷ", "2(ŷ − y)", "0.449"]. Every derivative is
written here, so this is the one place that knows what a worksheet leaves blank.
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.paths import Bundle, Path, norm
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core import Array
from tinygrad_lite.render.notation import Notation, Shapes, counted

Item = TypeVar("Item")

MOST_FACTORS = 8  # written out in one product or sum


def abridged(items: Sequence[Item], most: int = MOST_FACTORS) -> list[Item | None]:
    """Both ends of a long sequence, with None for its middle."""
    if len(items) <= most:
        return list(items)
    return [*items[: most // 2 - 1], None, *items[-(most // 2 - 1) :]]


class Equations:
    """`room` is the length of the longest formula to show, in characters of plain text."""

    def __init__(self, formulas: Formulas, notation: Notation, blank: bool, room: int) -> None:
        self.formulas, self.graph = formulas, formulas.graph
        self.write, self.blank, self.room = notation, blank, room
        self._plain = Notation(notation.digits)

    def definition(self, vertex: Vertex) -> list[str]:
        """a₁ = σ(w₁·x + b₁)"""
        sides = [self.write.name(vertex.symbol)]
        if self._is_short(term := self.formulas.definition(vertex)):
            sides.append(self.write.formula(term))
        elif vertex.sources:
            whole = vertex.layer.kind.__name__ if vertex.layer else "f"
            function = self.write.function(whole if vertex.steps[1:] else vertex.node.op.name)
            inputs = (self.write.name(x.symbol if x else "…") for x in abridged(vertex.sources, 6))
            sides.append(function + self.write.bracket.format(", ".join(inputs)))
        return sides

    def forward(self, vertex: Vertex) -> str:
        """a₁ = σ(w₁·x + b₁) = 0.343"""
        return self._with_value(self.definition(vertex), vertex.data, vertex)

    def constants(self, vertices: Iterable[Vertex]) -> list[str]:
        """y = −0.53, for each constant that has a symbol in the formulas of `nodes`."""
        used: dict[str, None] = {}
        for vertex in vertices:
            derivatives = (self.formulas.derivative(*edge) for edge in vertex.edges)
            for term in filter(self._is_short, [self.formulas.definition(vertex), *derivatives]):
                used.update((part.label, None) for part in term.walk() if part.kind == "name")
        known = self.formulas.constants
        return [self._with_value([self.write.name(s)], known[s]) for s in used if s in known]

    def _with_value(self, sides: list[str], data: Array, vertex: Vertex | None = None) -> str:
        notes = []
        if vertex and (alias := self.alias(vertex)):
            sides = [sides[0] + self.write.words(f" ({alias})"), *sides[1:]]
        if np.shape(data):
            notes.append(self.write.words("shape ") + self.write.shape(data.shape))
        else:
            sides = [*sides, self.write.number(data)]
        return self.write.words(", ").join([" = ".join(sides), *notes])

    def alias(self, vertex: Vertex) -> str:
        """The model's name for a parameter that formulas call W₁."""
        from_model = vertex.layer and vertex.node in vertex.layer.parameters
        is_other = from_model and vertex.name != vertex.symbol and vertex.name.isprintable()
        return vertex.name if is_other else ""

    def gradient(self, vertex: Vertex) -> list[str]:
        """∂L/∂x = 0.000825"""
        return [
            self._sized(self._partial(self.graph.output, vertex), vertex),
            self.size(vertex.gradient),
        ]

    def local(self, edge: Edge) -> list[str]:
        """∂a₁/∂w₁ = a₁(1 − a₁)·x = −0.124, or for tensors ∂L/∂W = (∂L/∂Z)ᵀ·H"""
        factor = self.graph.factors(edge.target)[edge.slot]
        left = self._factor(edge)
        if factor is None:
            left = self._partial(self.graph.output, edge.source)
        if edge.source.uses > 1 and (factor is None or self._is_repeated(edge)):
            left = self.write.words("part of ") + left
        if self.blank:
            return [left, self.write.gap]
        term, sides = self.formulas.derivative(*edge), [left]
        if self._is_short(term) and (factor is None or term.kind != "number"):
            sides.append(self.write.formula(term))
        elif factor is None:
            incoming = self._partial(self.graph.output, edge.target)
            sides.append(self.write.function("backward") + self.write.bracket.format(incoming))
        return sides if factor is None else [*sides, self.write.number(factor)]

    def _is_repeated(self, edge: Edge) -> bool:
        return edge.target.sources.count(edge.source) > 1

    def shapes(self, edge: Edge) -> str:
        """(32×16)ᵀ·(32×4) → 16×4, for a rule that holds a matrix product."""
        term = self.formulas.derivative(*edge)
        if self.blank or term.kind != "matmul" or not self._is_short(term) or not term.tensor:
            return ""
        written = Shapes(self.write.digits).formula(term)
        return f"{written} → {self._plain.shape(edge.source.data.shape)}"

    def backward(self, vertex: Vertex, uses: list[Edge]) -> list[str]:
        """∂L/∂a₁ = ∂L/∂ŷ · ∂ŷ/∂a₁ = 0.449 × (−0.15) = −0.0673: one step of the backward pass."""
        left, result = self.gradient(vertex)
        factors = [self.graph.factors(user)[slot] for user, slot in uses]
        if None in factors or len(uses) != vertex.uses or not 0 < len(uses) <= MOST_FACTORS:
            return [left, result]
        output = self.graph.output
        chains = [f"{self._partial(output, edge.target)} · {self._factor(edge)}" for edge in uses]
        products = [
            self.write.factors([edge.target.gradient, factor])
            for edge, factor in zip(uses, factors, strict=True)
        ]
        numbers = [] if self.blank else [self.write.summed(products)]
        return [left, " + ".join(chains), *numbers, result]

    def route(self, start: Vertex, path: Path) -> str:
        """x → a₁ → ŷ → L"""
        vertices = abridged([start, *(edge.target for edge in path.edges)], MOST_FACTORS + 1)
        skipped = counted(len(path.edges) + 2 - len(vertices), "step")
        return self.write.arrow.join(
            self.write.name(vertex.symbol) if vertex else self.write.words(f"({skipped})")
            for vertex in vertices
        )

    def product(self, start: Vertex, path: Path) -> list[str]:
        """∂L/∂ŷ · ∂ŷ/∂a₁ · ∂a₁/∂x = 0.449 × (−0.15) × 0.171 = −0.0115"""
        result = self.size(path.contribution)
        if None in path.factors or not path.edges:
            return [self._sized(self.write.words("contribution"), start), result]
        chain = f" {self.write.dot.strip()} ".join(
            self._factor(edge) if edge else self.write.dots for edge in abridged(path.edges[::-1])
        )
        if len(path.edges) == 1:
            return [chain, result]
        factors = abridged(path.factors[::-1])
        if self.blank:
            return [chain, self.write.times.join([self.write.gap] * len(factors)), result]
        return [chain, self.write.factors(factors), result]

    def heading(self, start: Vertex, bundle: Bundle) -> str:
        """2 paths from x to L"""
        words, shown = self.write.words, len(bundle.largest)
        text = words(f"{counted(bundle.count, 'path')} from ") + self.write.name(start.symbol)
        text += words(" to ") + self.write.name(self.graph.output.symbol)
        if 0 < shown < bundle.count:
            text += words(f", the largest {shown}" if bundle.ranked else f", a sample of {shown}")
        return text

    def remainder(self, start: Vertex, bundle: Bundle) -> list[str]:
        """the other 14 paths = 0.02"""
        others = counted(bundle.count - len(bundle.largest), "other path")
        return [self._sized(self.write.words(others), start), self.size(bundle.rest)]

    def total(self, start: Vertex, bundle: Bundle) -> list[str]:
        """∂L/∂x = 0.0124 − 0.0115 = 0.000825"""
        left, result = self.gradient(start)
        shares = [contribution for _, contribution, *_ in bundle.largest]
        shares += [] if bundle.rest is None else [bundle.rest]
        if start.data.shape or not 1 < len(shares) <= MOST_FACTORS:
            return [left, result]
        return [left, self.write.summed([self.size(share) for share in shares]), result]

    def size(self, derivative: Array) -> str:
        """A derivative as one number: itself, or an array's norm."""
        if self.blank:
            return self.write.gap
        return self.write.number(norm(derivative) if np.shape(derivative) else derivative)

    def _sized(self, text: str, vertex: Vertex) -> str:
        return self.write.norm_of.format(text) if vertex.data.shape else text

    def _partial(self, of: Vertex, by: Vertex) -> str:
        return self.write.partial(of.symbol, by.symbol)

    def _factor(self, edge: Edge) -> str:
        """An edge into the output would look like the whole gradient, so says when it is not."""
        text = self._partial(edge.target, edge.source)
        is_one_of_several = edge.target is self.graph.output and edge.source.uses > 1
        return text + self.write.words(" (direct)") if is_one_of_several else text

    def _is_short(self, term: Term) -> bool:
        return term != UNKNOWN and len(self._plain.formula(term)) <= self.room
