"""The equations that every form shows: text, LaTeX, pictures and the page.

An equation is a list of its sides, such as ["∂L/∂ŷ", "2(ŷ − y)", "0.449"]. Every derivative is
written here, so this is the one place that knows what a worksheet leaves blank.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tinygrad_lite.chain.formulas import Formulas, is_small
from tinygrad_lite.chain.graph import Edge, Vertex
from tinygrad_lite.chain.live import always
from tinygrad_lite.chain.paths import Bundle, Path, find_paths, norm
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core import Array, Operand
from tinygrad_lite.core.shares import dense
from tinygrad_lite.render.notation import ROUGHLY, Notation, Shapes

Item = TypeVar("Item")

MOST_FACTORS = 8  # written out in one product or sum


def abridged(items: Sequence[Item], most: int = MOST_FACTORS) -> list[Item | None]:
    """Both ends of a long sequence, with None for its middle."""
    if len(items) <= most:
        return list(items)
    return [*items[: most // 2 - 1], None, *items[-(most // 2 - 1) :]]


class WorkedPath(NamedTuple):
    path: Path
    route: str  # x → a₁ → ŷ → L
    sides: list[str]  # ∂L/∂ŷ · ∂ŷ/∂a₁ · ∂a₁/∂x = 0.449 × (−0.15) × 0.171 = −0.0115


@dataclass(eq=False)
class Equations:
    formulas: Formulas
    write: Notation
    blank: bool
    lr: float | None
    room: float  # the length of the longest formula to show, in characters of plain text

    def __post_init__(self) -> None:
        lr, self.graph = self.lr, self.formulas.graph
        if not (lr is None or (isinstance(lr, (int, float, np.number)) and 0 < lr < np.inf)):
            raise ValueError(f"lr is a learning rate above 0, such as 0.1, not {lr!r}")
        self._plain = Notation(self.write.digits, self.write.decimals)

    def bundles(self, starts: Iterable[Vertex], max_paths: int) -> dict[Vertex, Bundle]:
        return find_paths(self.graph, starts, max_paths, by_size=not self.blank)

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

    def value(self, vertex: Vertex) -> str:
        return self.write.array(vertex.data, is_given=not vertex.sources)

    def shape(self, data: Array) -> str:
        return self.write.say("shape {}", self.write.shape(data.shape))

    def forward(self, vertex: Vertex, defined: bool = True) -> str:
        """a₁ = σ(w₁·x + b₁) = 0.343"""
        sides = self.definition(vertex) if defined else [self.write.name(vertex.symbol)]
        if alias := self.alias(vertex):
            sides[0] += self.write.words(f" ({alias})")
        return self._with_value(sides, vertex.data, not vertex.sources)

    def symbols_in(self, vertices: Iterable[Vertex], edges: Iterable[Edge]) -> dict[str, None]:
        """Those in the definitions of `vertices` and the rules on `edges`, in order."""
        formulas = [*map(self.formulas.definition, vertices)]
        formulas += [] if self.blank else [self.formulas.derivative(edge) for edge in edges]
        parts = (part for term in formulas if self._is_short(term) for part in term.walk())
        return dict.fromkeys(part.label for part in parts if part.kind == "name")

    def constants(self, symbols: Iterable[str], abbreviated: bool) -> list[str]:
        """y = −0.53 for each of `symbols` that is a constant, or else q = softmax(z) = […]."""
        lines = []
        for symbol in filter(self.formulas.constants.__contains__, symbols):
            meaning = self.formulas.abbreviations.get(symbol)
            if bool(meaning) == abbreviated:
                sides = [self.write.name(symbol)]
                sides += [self.write.formula(meaning)] if meaning and meaning != UNKNOWN else []
                lines.append(self._with_value(sides, self.formulas.constants[symbol], not meaning))
        return lines

    def _with_value(self, sides: list[str], data: Array, is_given: bool) -> str:
        if is_small(data):
            return self.write.equated([*sides, self.write.array(data, is_given)])
        return self.write.equated(sides) + self.write.words(", ") + self.shape(data)

    def alias(self, vertex: Vertex) -> str:
        """The model's name for a parameter that formulas call W₁."""
        from_model = vertex.layer and vertex.node in vertex.layer.parameters
        is_other = from_model and vertex.name != vertex.symbol and vertex.name.isprintable()
        return vertex.name if is_other else ""

    def gradient(self, vertex: Vertex) -> list[str]:
        """∂L/∂x = 0.000825"""
        left = self._sized(self._partial(self.graph.output, vertex), vertex)
        return [left, self.size(vertex.gradient)]

    def local(self, edge: Edge, briefly: bool = False) -> list[str]:
        """∂a₁/∂w₁ = a₁(1 − a₁)·x = −0.124, or for tensors ∂L/∂W = (∂L/∂Z)ᵀ·H"""
        factor = self.graph.factors(edge.target)[edge.slot]
        if factor is not None:
            sides = [self._factor(edge)]
        else:
            left = self._partial(self.graph.output, edge.source)
            sides = [self.write.say("part of {}", left) if edge.source.uses > 1 else left]
        if self.blank:
            return [*sides, self.write.gap]
        term = self.formulas.derivative(edge)
        if self._is_short(term) and (factor is None or term.kind != "number"):
            sides.append(self.write.formula(term))
        elif factor is None:
            incoming = self._partial(self.graph.output, edge.target)
            sides.append(self.write.say("backward") + self.write.bracket.format(incoming))
        if factor is not None:
            sides.append((self.write.given if term.kind == "number" else self.write.number)(factor))
        if edge in self.formulas.corners:
            note = "by convention" if briefly else "at a corner, where the slope is a convention"
            sides[-1] = self.write.say("{}, " + note, sides[-1])
        return sides

    def shapes(self, edge: Edge) -> str:
        """(32×16)ᵀ·(32×4) → 16×4, for a rule that is a matrix product."""
        term = UNKNOWN if self.blank else self.formulas.derivative(edge)
        if term.kind != "matmul" or not self._is_short(term) or not term.tensor:
            return ""
        written = Shapes(self.write.digits).formula(term)
        return f"{written} → {self._plain.shape(edge.source.data.shape)}"

    def backward(self, vertex: Vertex) -> list[str]:
        """∂L/∂a₁ = ∂L/∂ŷ · ∂ŷ/∂a₁ = 0.449 × (−0.15) = −0.0673: one step of the backward pass."""
        (left, result), uses = self.gradient(vertex), self.graph.users[vertex]
        if not 0 < len(uses) <= MOST_FACTORS:
            return [left, result]
        chains, products = [], []
        for edge in uses:
            factor = self.graph.factors(edge.target)[edge.slot]
            if factor is None:
                rule = UNKNOWN if self.blank else self.formulas.derivative(edge)
                if not (self._is_short(rule) and rule.tensor and is_small(vertex.data)):
                    return [left, result]
                chains.append(self.write.formula(rule))
            elif edge.target is self.graph.output:
                chains.append(self._factor(edge))
                products.append([factor])
            else:
                incoming = self._partial(self.graph.output, edge.target)
                chains.append(self._chained([incoming, self._factor(edge)]))
                products.append([edge.target.gradient, factor])
        if chains == [left]:
            return [left, result]
        is_scalar = len(products) == len(uses)
        numbers = self._worked(products, vertex.gradient) if is_scalar else [result]
        return [left, self.write.summed(chains), *numbers]

    def update(self, leaf: Vertex) -> list[str]:
        """w ← w − 0.1·∂L/∂w = 0.76 − 0.1 × 0.00835 = 0.759"""
        write, name, lr = self.write, self.write.name(leaf.symbol), self.lr or 0
        step = write.given(lr) + write.dot + self._partial(self.graph.output, leaf)
        sides = [f"{name}{write.gets}{name} {write.minus} {step}"]
        if not is_small(leaf.data):
            return sides
        new = leaf.data - lr * leaf.gradient
        if self.blank:
            return [*sides, write.gap]
        if not isinstance(new, Operand) and 0 < norm(new - leaf.data) < norm(new) / 10:
            hidden = int(math.log10(norm(new) / norm(new - leaf.data)))  # or no change might show
            write = replace(write, digits=min(max(write.digits, hidden + 2), 17))
        if leaf.data.shape:
            return [*sides, write.array(new)]
        product, _ = self.write.worked([[leaf.data], [-lr, leaf.gradient]], new, givens=2)
        return [*sides, product, ROUGHLY + write.number(new)]

    def paths(self, bundle: Bundle) -> Iterator[WorkedPath]:
        start, paths = bundle.start, bundle.paths(self.graph)
        sharing = Counter(edge for path in paths for edge in path.edges)
        for path in paths:
            kept = _telling(path, sharing, len(paths))
            alone = start.gradient if bundle.count == 1 else dense(path.share)
            yield WorkedPath(path, self._route(start, path, kept), self._product(path, kept, alone))

    def _route(self, start: Vertex, path: Path, kept: set[int]) -> str:
        stops = [self.write.name(start.symbol)]
        last = len(path.edges) - 1
        for is_kept, run in itertools.groupby(range(last + 1), lambda at: at in kept or at == last):
            names = [self.write.name(path.edges[at].target.symbol) for at in run]
            skipped = self.write.bracket.format(self.write.count(len(names), "step"))
            stops += names if is_kept or len(names) == 1 else [skipped]
        return self.write.arrow.join(stops)

    def _product(self, path: Path, kept: set[int], contribution: Array) -> list[str]:
        if not path.edges or any(factor is None for factor in path.factors):
            left = self._sized(self.write.say("contribution"), path.start)
            return [left, self.size(contribution)]
        chain: list[str] = []
        factors: list[float | None] = []
        for is_kept, run in itertools.groupby(reversed(range(len(path.edges))), kept.__contains__):
            edges, numbers = zip(*((path.edges[at], path.factors[at]) for at in run), strict=True)
            chain += map(self._factor, edges) if is_kept else [self.write.dots]
            factors += numbers if is_kept else [None] * (not all(map(_is_one, numbers)))
        return [self._chained(chain), *self._worked([factors], contribution)]

    def _worked(self, products: list[Any], result: Array) -> list[str]:
        if len(products) == len(products[0]) == 1:
            return [self.size(result)]
        if self.blank:
            gaps = (self.write.times.join([self.write.gap] * len(each)) for each in products)
            return [" + ".join(gaps), self.write.gap]
        return self.write.worked(products, result)

    def heading(self, bundle: Bundle) -> str:
        """2 paths from x to L"""
        write, shown = self.write, len(bundle.largest)
        ends = write.name(bundle.start.symbol), write.name(self.graph.output.symbol)
        text = write.say("{} from {} to {}", write.count(bundle.count, "path"), *ends)
        if 0 < shown < bundle.count:
            which = "{}, the largest {}" if bundle.ranked else "{}, a sample of {}"
            return write.say(which, text, shown)
        return text

    def remainder(self, bundle: Bundle) -> list[str]:
        """14 other paths = 0.02"""
        others = self.write.count(bundle.count - len(bundle.largest), "other path")
        return [self._sized(others, bundle.start), self.size(dense(bundle.rest))]

    def total(self, bundle: Bundle) -> list[str]:
        """∂L/∂x = 0.012363 − 0.011538 = 0.000825"""
        start = bundle.start
        left, result = self.gradient(start)
        shares = [contribution for _, contribution, *_ in bundle.largest]
        shares += [] if bundle.rest is None else [bundle.rest]
        if start.data.shape or not 1 < len(shares) <= MOST_FACTORS:
            return [left, result]
        return [left, *self._worked([[share] for share in shares], start.gradient)]

    def size(self, derivative: Array) -> str:
        """A derivative's numbers, or if they are too many its norm."""
        if self.blank:
            return self.write.gap
        return self.write.array(derivative if is_small(derivative) else norm(derivative))

    def _sized(self, text: str, vertex: Vertex) -> str:
        return text if is_small(vertex.data) else self.write.norm_of.format(text)

    def _partial(self, of: Vertex, by: Vertex) -> str:
        return self.write.partial(of.symbol, by.symbol)

    def _chained(self, factors: list[str]) -> str:
        return f" {self.write.dot.strip()} ".join(factors)

    def _factor(self, edge: Edge) -> str:
        """∂a/∂x would mean all the ways in which x moves a, so it says when it is one of them."""
        text = self._partial(edge.target, edge.source)
        if not self.graph.folded and edge.target.sources.count(edge.source) > 1:
            position = edge.target.node.tracked_at[edge.slot] + 1
            return self.write.say("{} (as input {})", text, position)
        return self.write.say("{} (direct)", text) if self.graph.has_detour(edge) else text

    def _is_short(self, term: Term) -> bool:
        return term != UNKNOWN and len(self._plain.formula(term)) <= self.room


def _telling(path: Path, sharing: Counter[Edge], paths: int) -> set[int]:
    """Which edges of a long path to write: what sets it apart, then its ends, and 1s last."""
    places = range(len(path.edges))
    if len(places) <= MOST_FACTORS:
        return set(places)
    by_use = sorted(places, key=lambda at: (_is_one(path.factors[at]), min(at, places[-1] - at)))
    rarest = sorted(by_use, key=lambda at: sharing[path.edges[at]])[:2]
    kept = [at for at in rarest if sharing[path.edges[at]] < paths]
    kept += [at for at in by_use if not _is_one(path.factors[at])] or by_use[:2]
    return set(list(dict.fromkeys(kept))[: MOST_FACTORS - 2])


def _is_one(factor: Any) -> bool:
    return always(factor == 1)
