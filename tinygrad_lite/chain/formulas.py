"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here, so a custom primitive gets its formula like any other.
"""

from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol, write
from tinygrad_lite.chain.terms import SUPERSCRIPT, UNKNOWN, Term
from tinygrad_lite.core import Array, Node, Primitive
from tinygrad_lite.core.graph import dense
from tinygrad_lite.ops.products import linear

MOST_OPERANDS = 600  # in the steps of one vertex; beyond it no formula is tried


class Formulas:
    """Each vertex's definition and the formulas on its edges, or UNKNOWN if none is short."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {}
        self._known: dict[Vertex, tuple[Term, list[Term]]] = {}

    def definition(self, vertex: Vertex) -> Term:
        return self._derive(vertex)[0]

    def derivative(self, vertex: Vertex, slot: int) -> Term:
        """∂vertex/∂source between scalars. Otherwise, the source's share of the gradient."""
        return self._derive(vertex)[1][slot]

    def _derive(self, vertex: Vertex) -> tuple[Term, list[Term]]:
        if vertex in self._known:
            return self._known[vertex]
        definition, derivatives = UNKNOWN, [UNKNOWN] * len(vertex.sources)
        if vertex.sources and sum(len(step.inputs) for step in vertex.steps) <= MOST_OPERANDS:
            stacked = self.graph.folded and vertex.node in self.graph.names.stacked
            writer = Writer(row_axes=tuple(range(vertex.data.ndim - 1)) if stacked else ())
            with writer, np.errstate(all="ignore"):
                definition, operands = self._forward(vertex, writer)
                derivatives = self._backward(vertex, operands)
        self._known[vertex] = definition, derivatives
        return definition, derivatives

    def _forward(self, vertex: Vertex, writer: Writer) -> tuple[Term, dict[Node, Any]]:
        symbols = {source.node: _named(source) for source in vertex.sources}
        operands: dict[Node, Any] = {}
        for step in vertex.steps:
            args = tuple(
                _as_seen(symbols[x], step.args[at])
                if at in step.tracked_at
                else self._constant(x, step.args[at], step.op)
                for at, x in enumerate(step.inputs)
            )
            if step.op is linear:  # better known by its insides
                symbols[step] = linear.forward(*args)
            elif writer.skips(step.op, args[0], step.out):
                symbols[step] = Symbol(args[0].in_full(), step.out)
            else:
                symbols[step] = write(step.op, args, step.params, step.out)
            operands[step] = (_named(vertex) if step is vertex.node else symbols[step], *args)
        return symbols[vertex.node].in_full(), operands

    def _constant(self, operand: Any, numbers: Array, op: Primitive) -> Any:
        symbol = self.graph.names.constant(operand, numbers, op)
        if symbol is None:
            return numbers
        plain, repeats = symbol, 1
        while not _same(self.constants.setdefault(symbol, numbers), numbers):
            repeats += 1  # one name for different numbers, such as each sample's y
            symbol = plain + f"({repeats})".translate(SUPERSCRIPT)
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=True)

    def _backward(self, vertex: Vertex, operands: dict[Node, Any]) -> list[Term]:
        def send(grad: Term) -> list[Term]:
            seed = Symbol(grad, np.ones_like(vertex.data)[()], constant=grad == terms.ONE)
            try:
                shares = [dense(x) for x, _ in self.graph.send(vertex, seed, True, operands.get)]
            except Exception:  # a custom rule may need real numbers, and then has no formula
                return [UNKNOWN] * len(vertex.sources)
            return [as_symbol(share).term for share in shares]

        output, factors = self.graph.output, self.graph.factors(vertex)
        incoming = terms.partial(output.symbol, vertex.symbol, vertex.data.shape)
        local = send(terms.ONE) if factors.count(None) < len(factors) else []
        chained = send(terms.ONE if vertex is output else incoming) if None in factors else []
        return [(chained if f is None else local)[slot] for slot, f in enumerate(factors)]


def _same(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)


def _as_seen(symbol: Symbol, numbers: Array) -> Symbol:
    """A leaf that changed between two uses is shown as it was at first, so only that is named."""
    return symbol if _same(symbol.numbers, numbers) else Symbol(UNKNOWN, numbers)


def _named(vertex: Vertex) -> Symbol:
    return Symbol(terms.name(vertex.symbol, vertex.data.shape), vertex.data)
