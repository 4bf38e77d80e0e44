"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here, so a custom primitive gets its formula like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Edge, Graph, Vertex
from tinygrad_lite.chain.naming import KNOWN_BY_NAME, same
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol, write
from tinygrad_lite.chain.terms import SUPERSCRIPT, UNKNOWN, Term
from tinygrad_lite.core import Array, Node, Operand, as_operand, unwrapped
from tinygrad_lite.core.shares import dense
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.arithmetic import add
from tinygrad_lite.ops.products import linear

MOST_OPERANDS = 3000  # in the steps of one vertex; beyond it no formula is tried


def is_small(numbers: Array) -> bool:
    """Can a reader take in all its numbers?"""
    shape = np.shape(numbers)
    return len(shape) <= 2 and 0 < np.size(numbers) <= 24 and max(shape, default=0) <= 10


@dataclass
class Written:
    """The steps of one vertex, run on symbols."""

    definition: Term = UNKNOWN
    operands: dict[Node, Any] = field(default_factory=dict)  # each step's result and inputs


class Formulas:
    """Each vertex's definition and the formulas on its edges, or UNKNOWN if none is short."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {}
        self.abbreviations: dict[str, Term] = {}  # the constants that stand for a formula
        self.spelled: dict[Node, Callable[[], Term]] = {}  # to use where a Node's own is too long
        self.tensors: Formulas | None = None  # in a graph of elements, those that they are from
        self.corners: set[Edge] = set()  # whose slope turned out a convention, as relu's at 0 is
        self._written: dict[Vertex, Written] = {}
        self._derivatives: dict[Edge, Term] = {}

    def definition(self, vertex: Vertex) -> Term:
        return self.written(vertex).definition

    def derivative(self, edge: Edge) -> Term:
        """∂target/∂source between scalars. Otherwise, the source's share of the gradient."""
        if edge not in self._derivatives:
            operands = self.written(edge.target).operands
            self._derivatives[edge] = self._backward(edge, operands) if operands else UNKNOWN
        return self._derivatives[edge]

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
        given = call.args[0]
        node = given if isinstance(given, Node) else None
        numbers = unwrapped(value_of(node) if node else as_operand(given, "explain"))
        if node not in sources and is_small(numbers):
            return UNKNOWN  # they would be shown, and the caller may have changed them since
        first = sources.pop(given) if node in sources else self._constant(node, numbers, "X").term
        held = [p.node for p in call.module.parameters() if p.node in sources]
        parts = [first, *map(sources.pop, held)]
        return terms.make("call", *parts, *sources.values(), label=(type(call.module).__name__, ""))

    def _writer(self, vertex: Vertex) -> Writer:
        is_stacked = self.graph.folded and self.graph.names.is_stacked(vertex.node)
        row_axes = tuple(range(vertex.data.ndim - 1)) if is_stacked else ()
        return Writer(self.abbreviated, row_axes)

    @np.errstate(all="ignore")
    def _forward(self, vertex: Vertex, written: Written) -> None:
        symbols = {source.node: named(source) for source in vertex.sources}
        with self._writer(vertex) as writer:
            for step in vertex.steps:
                args = tuple(
                    self._as_seen(symbols[x], step.args[at])
                    if at in step.tracked_at
                    else self.operand(step, at)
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

    def _as_seen(self, symbol: Symbol, numbers: Array) -> Symbol:
        """A leaf that changed between two uses is shown as it was at first, and later as w + 3."""
        if symbol.term.kind != "name" or same(symbol.numbers, numbers):
            return symbol
        change = self._constant(None, numbers - symbol.numbers, "Δ")
        return write(add, (symbol, change), {}, numbers)

    def operand(self, step: Node, at: int) -> Any:
        """An input that no gradient goes to: its Symbol, or just the number if it needs none."""
        return self._constant(step.inputs[at], step.args[at], step.op.letter)

    def _constant(self, node: Node | None, numbers: Array, letter: str) -> Any:
        symbol = plain = self.graph.names.constant(node, numbers, letter)
        if symbol is None:
            return numbers
        repeats = 1
        while not same(self.constants.setdefault(symbol, numbers), numbers):
            repeats += 1  # one name for different numbers, such as each sample's y
            symbol = f"{plain}" + f"({repeats})".translate(SUPERSCRIPT)
        is_fixed = not isinstance(numbers, Operand)
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=is_fixed)

    def abbreviated(self, softmax: Symbol) -> Symbol:
        """q, as in ∂L/∂z = q − y. The forward pass defines it, and shows its numbers."""
        if softmax.term == UNKNOWN:
            return softmax
        known = (symbol for symbol, term in self.abbreviations.items() if term == softmax.term)
        symbol = next(known, None) or self.graph.names.fresh("q", bare=True)
        self.abbreviations[symbol], self.constants[symbol] = softmax.term, softmax.numbers
        return Symbol(terms.name(symbol, softmax.shape), softmax.numbers)

    @np.errstate(all="ignore")
    def _backward(self, edge: Edge, operands: dict[Node, Any]) -> Term:
        (vertex, slot), output = edge, self.graph.output
        grad = terms.partial(output.symbol, vertex.symbol, vertex.data.shape)
        if vertex is output or self.graph.factors(vertex)[slot] is not None:
            grad = terms.ONE
        is_stretched = grad == terms.ONE and bool(vertex.data.shape)
        ones = np.ones(vertex.data.shape, vertex.data.dtype)[()]
        seed = Symbol(grad, ones, grad == terms.ONE, is_stretched)
        try:
            with self._writer(vertex) as writer:
                ((share, _),) = self.graph.send(vertex, seed, True, operands.get, [slot])
                term = as_symbol(dense(share)).term
        except Exception:  # a custom rule may need real numbers, and then has no formula
            return UNKNOWN
        if writer.corner:
            self.corners.add(edge)
        return term


def named(vertex: Vertex) -> Symbol:
    return Symbol(terms.name(vertex.symbol, vertex.data.shape), vertex.data)
