"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here, so a custom primitive gets its formula like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.naming import KNOWN_BY_NAME
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol, write
from tinygrad_lite.chain.terms import SUPERSCRIPT, UNKNOWN, Term
from tinygrad_lite.core import Array, Node, Value, as_operand, unwrapped
from tinygrad_lite.core.graph import dense
from tinygrad_lite.ops.products import linear

MOST_OPERANDS = 3000  # in the steps of one vertex; beyond it no formula is tried


def is_small(numbers: Array) -> bool:
    """Can a reader take in all its numbers?"""
    shape = np.shape(numbers)
    return len(shape) <= 2 and 0 < np.size(numbers) <= 30 and max(shape, default=0) <= 10


@dataclass
class Written:
    """The steps of one vertex, run on symbols."""

    definition: Term = UNKNOWN
    operands: dict[Node, Any] = field(default_factory=dict)  # each step's result and inputs
    derivatives: dict[int, Term] = field(default_factory=dict)
    corners: set[int] = field(default_factory=set)


class Formulas:
    """Each vertex's definition and the formulas on its edges, or UNKNOWN if none is short."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {}
        self.abbreviations: dict[str, Term] = {}  # the constants that stand for a formula
        self.spelled: dict[Node, Callable[[], Term]] = {}  # to use where a Node's own is too long
        self._written: dict[Vertex, Written] = {}

    def definition(self, vertex: Vertex) -> Term:
        return self.written(vertex).definition

    def derivative(self, vertex: Vertex, slot: int) -> Term:
        """∂vertex/∂source between scalars. Otherwise, the source's share of the gradient."""
        written = self.written(vertex)
        if slot not in written.derivatives:
            written.derivatives[slot] = (
                self._backward(vertex, slot) if written.operands else UNKNOWN
            )
        return written.derivatives[slot]

    def is_corner(self, vertex: Vertex, slot: int) -> bool:
        """Is the slope on this edge a convention, as that of relu at 0 is?"""
        self.derivative(vertex, slot)
        return slot in self.written(vertex).corners

    def written(self, vertex: Vertex) -> Written:
        if vertex not in self._written:
            written = self._written[vertex] = Written(self._as_layer(vertex))
            if vertex.sources and sum(len(step.inputs) for step in vertex.steps) <= MOST_OPERANDS:
                self._forward(vertex, written)
            if written.definition == UNKNOWN and vertex.node in self.spelled:
                written.definition = self.spelled[vertex.node]()
        return self._written[vertex]

    def _as_layer(self, vertex: Vertex) -> Term:
        """Conv2d(X, W₁, b₁), for a layer that is better known by its name than by its insides."""
        call = self.graph.names.calls.get(vertex.node)
        if not (call and self.graph.folded and call.args and type(call.module) in KNOWN_BY_NAME):
            return UNKNOWN
        sources = {source.node: named(source).term for source in vertex.sources}
        given = as_operand(call.args[0], "explain")
        node = given.node if isinstance(given, Value) else None
        first = sources.pop(node, None) or self._constant(node, unwrapped(given), "X").term  # type: ignore[arg-type]
        held = [p.node for p in call.module.parameters() if p.node in sources]
        parts = [first, *map(sources.pop, held)]
        return terms.make("call", *parts, *sources.values(), label=(type(call.module).__name__, ""))

    def _writer(self, vertex: Vertex) -> Writer:
        is_stacked = self.graph.folded and self.graph.names.is_stacked(vertex.node)
        return Writer(
            lambda x: self.abbreviated(x) if is_small(x.numbers) else x,
            row_axes=tuple(range(vertex.data.ndim - 1)) if is_stacked else (),
        )

    @np.errstate(all="ignore")
    def _forward(self, vertex: Vertex, written: Written) -> None:
        symbols = {source.node: named(source) for source in vertex.sources}
        with self._writer(vertex) as writer:
            for step in vertex.steps:
                args = tuple(
                    _as_seen(symbols[x], step.args[at])
                    if at in step.tracked_at
                    else self._constant(x, step.args[at], step.op.letter)
                    for at, x in enumerate(step.inputs)
                )
                if step.op is linear:  # better known by its insides
                    symbols[step] = linear.forward(*args)
                elif writer.skips(step.op, args[0], step.out):
                    symbols[step] = Symbol(args[0].in_full(), step.out)
                else:
                    symbols[step] = write(step.op, args, step.params, step.out)
                if symbols[step].term == UNKNOWN and step in self.spelled:
                    symbols[step] = Symbol(self.spelled[step](), step.out)
                result = named(vertex) if step is vertex.node else symbols[step]
                written.operands[step] = (result, *args)
        if written.definition == UNKNOWN:
            written.definition = symbols[vertex.node].in_full()

    def _constant(self, operand: Node | None, numbers: Array, letter: str) -> Any:
        symbol = self.graph.names.constant(operand, numbers, letter)
        return numbers if symbol is None else self.constant(symbol, numbers)

    def constant(self, symbol: str, numbers: Array) -> Symbol:
        plain, repeats = symbol, 1
        while not _same(self.constants.setdefault(symbol, numbers), numbers):
            repeats += 1  # one name for different numbers, such as each sample's y
            symbol = plain + f"({repeats})".translate(SUPERSCRIPT)
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=True)

    def abbreviated(self, softmax: Symbol) -> Symbol:
        """q, as in ∂L/∂z = q − y. The forward pass defines it, and shows its numbers."""
        if softmax.term == UNKNOWN:
            return softmax
        known = (symbol for symbol, term in self.abbreviations.items() if term == softmax.term)
        symbol = next(known, None) or self.graph.names.fresh("q", bare=True)
        self.abbreviations[symbol], self.constants[symbol] = softmax.term, softmax.numbers
        return Symbol(terms.name(symbol, softmax.shape), softmax.numbers)

    @np.errstate(all="ignore")
    def _backward(self, vertex: Vertex, slot: int) -> Term:
        output, written = self.graph.output, self.written(vertex)
        grad = terms.partial(output.symbol, vertex.symbol, vertex.data.shape)
        if vertex is output or self.graph.factors(vertex)[slot] is not None:
            grad = terms.ONE
        is_stretched = grad == terms.ONE and bool(vertex.data.shape)
        seed = Symbol(grad, np.ones_like(vertex.data)[()], grad == terms.ONE, is_stretched)
        try:
            with self._writer(vertex) as writer:
                ((share, _),) = self.graph.send(vertex, seed, True, written.operands.get, [slot])
                term = as_symbol(dense(share)).term
        except Exception:  # a custom rule may need real numbers, and then has no formula
            return UNKNOWN
        if writer.corner:
            written.corners.add(slot)
        return term


def _same(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)


def _as_seen(symbol: Symbol, numbers: Array) -> Symbol:
    """A leaf that changed between two uses is shown as it was at first, so only that is named."""
    is_named = symbol.term.kind == "name"
    return symbol if not is_named or _same(symbol.numbers, numbers) else Symbol(UNKNOWN, numbers)


def named(vertex: Vertex) -> Symbol:
    return Symbol(terms.name(vertex.symbol, vertex.data.shape), vertex.data)
