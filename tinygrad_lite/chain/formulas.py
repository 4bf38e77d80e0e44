"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here, so a custom primitive gets its formula like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.naming import KNOWN_BY_NAME, same
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol
from tinygrad_lite.chain.terms import SUPERSCRIPT, UNKNOWN, Term
from tinygrad_lite.core import Array, Node, Operand, as_operand, unwrapped
from tinygrad_lite.core.shares import dense
from tinygrad_lite.ops.activations import softmax_op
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
    derivatives: dict[int, Term] = field(default_factory=dict)
    corners: set[int] = field(default_factory=set)


class Formulas:
    """Each vertex's definition and the formulas on its edges, or UNKNOWN if none is short."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {}
        self.abbreviations: dict[str, Term] = {}  # the constants that stand for a formula
        self.spelled: dict[Node, Callable[[], Term]] = {}  # to use where a Node's own is too long
        # A graph of elements has the formulas of its `tensors`, and where in them each scalar is.
        self.tensors: Formulas | None = None
        self.origins: dict[Node, tuple[Vertex, int]] = {}
        self.is_live = bool(graph.names.twins)  # then a formula has to hold for any numbers
        self._written: dict[Vertex, Written] = {}

    def definition(self, vertex: Vertex) -> Term:
        return self.written(vertex).definition

    def derivative(self, vertex: Vertex, slot: int) -> Term:
        """∂vertex/∂source between scalars. Otherwise, the source's share of the gradient."""
        written = self.written(vertex)
        if slot not in written.derivatives:
            term = self._backward(vertex, slot) if written.operands else UNKNOWN
            written.derivatives[slot] = term
        return written.derivatives[slot]

    def is_corner(self, vertex: Vertex, slot: int) -> bool:
        """Is the slope on this edge a convention, as that of relu at 0 is?"""
        self.derivative(vertex, slot)
        return slot in self.written(vertex).corners and not self.is_live

    def write_all(self) -> None:
        for vertex in self.graph.vertices:
            self.written(vertex)
            for edge in vertex.edges:
                self.derivative(*edge)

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
        numbers = unwrapped(as_operand(node.out if node else given, "explain"))
        first = sources.pop(given) if node in sources else self._constant(node, numbers, "X").term
        held = [p.node for p in call.module.parameters() if p.node in sources]
        parts = [first, *map(sources.pop, held)]
        return terms.make("call", *parts, *sources.values(), label=(type(call.module).__name__, ""))

    def _writer(self, vertex: Vertex) -> Writer:
        is_stacked = self.graph.folded and self.graph.names.is_stacked(vertex.node)
        row_axes = tuple(range(vertex.data.ndim - 1)) if is_stacked else ()
        return Writer(self.abbreviated, self.is_live, row_axes)

    @np.errstate(all="ignore")
    def _forward(self, vertex: Vertex, written: Written) -> None:
        symbols = {source.node: named(source) for source in vertex.sources}
        with self._writer(vertex) as writer:
            for step in vertex.steps:
                args = tuple(
                    _as_seen(symbols[x], step.args[at])
                    if at in step.tracked_at
                    else self.operand(step, at)
                    for at, x in enumerate(step.inputs)
                )
                if step.op is linear:  # better known by its insides
                    symbols[step] = linear.forward(*args)
                elif writer.skips(step.op, args[0], step.out):
                    symbols[step] = Symbol(args[0].in_full(), step.out)
                else:
                    symbols[step] = writer.symbol(step.op, args, step.params, step.out)
                if symbols[step].term == UNKNOWN and step in self.spelled:
                    symbols[step] = Symbol(self.spelled[step](), step.out)
                result = named(vertex) if step is vertex.node else symbols[step]
                written.operands[step] = (result, *args)
        if written.definition == UNKNOWN:
            written.definition = symbols[vertex.node].in_full()

    def operand(self, step: Node, at: int) -> Any:
        """An input that no gradient goes to: its Symbol, or just the number if it needs none."""
        shown = self.graph.names.twins.get(step, step).args[at]
        return self._constant(step.inputs[at], step.args[at], step.op.letter, shown)

    def _constant(self, node: Node | None, numbers: Array, letter: str, shown: Any = None) -> Any:
        shown = numbers if shown is None else shown
        symbol = plain = self.graph.names.constant(node, shown, letter)
        if symbol is None:
            return numbers
        repeats = 1
        while not same(self.constants.setdefault(symbol, shown), shown):
            repeats += 1  # one name for different numbers, such as each sample's y
            symbol = f"{plain}" + f"({repeats})".translate(SUPERSCRIPT)
        is_fixed = not (isinstance(shown, Operand) or (self.is_live and self.tensors))
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=is_fixed)

    def abbreviated(self, softmax: Symbol, logits: Array, axis: Any) -> Symbol:
        """q, as in ∂L/∂z = q − y. The forward pass defines it, and shows its numbers."""
        shown = softmax.numbers
        if self.is_live:
            twins = self.graph.names.twins
            found = (twins[x].args[0] for x in twins if x.inputs and x.args[0] is logits)
            if (twin := next(found, None)) is None:
                return softmax
            with twin.tracer:
                shown = softmax_op(twin, axis=axis)
        if softmax.term == UNKNOWN:
            return softmax
        known = (symbol for symbol, term in self.abbreviations.items() if term == softmax.term)
        symbol = next(known, None) or self.graph.names.fresh("q", bare=True)
        self.abbreviations[symbol], self.constants[symbol] = softmax.term, shown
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


def _as_seen(symbol: Symbol, numbers: Array) -> Symbol:
    """A leaf that changed between two uses is shown as it was at first, so only that is named."""
    is_named = symbol.term.kind == "name"
    return symbol if not is_named or same(symbol.numbers, numbers) else Symbol(UNKNOWN, numbers)


def named(vertex: Vertex) -> Symbol:
    return Symbol(terms.name(vertex.symbol, vertex.data.shape), vertex.data)
