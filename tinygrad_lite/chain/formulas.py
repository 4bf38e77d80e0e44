"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here, so a custom primitive gets its formula like any other.
"""

from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Graph, Node, dense
from tinygrad_lite.chain.notation import SUPERSCRIPT
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol, write
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core.mode import using
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.protocol.convert import Array

MOST_OPERANDS = 600  # in the steps of one node; beyond it no formula is tried


class Formulas:
    """Each node's definition and the formulas on its edges. UNKNOWN stands for no short formula."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants: dict[str, Array] = {}
        self._known: dict[Node, tuple[Term, list[Term]]] = {}

    def definition(self, node: Node) -> Term:
        return self._derive(node)[0]

    def derivative(self, node: Node, slot: int) -> Term:
        """∂node/∂source between scalars. Otherwise, the source's share of the output's gradient."""
        return self._derive(node)[1][slot]

    def _derive(self, node: Node) -> tuple[Term, list[Term]]:
        if node in self._known:
            return self._known[node]
        definition, derivatives = UNKNOWN, [UNKNOWN] * len(node.sources)
        if node.sources and sum(len(step._inputs) for step in node.steps) <= MOST_OPERANDS:
            stacked = self.graph.folded and node.value in self.graph.names.stacked
            writer = Writer(row_axes=tuple(range(node.data.ndim - 1)) if stacked else ())
            with using(observer=writer), np.errstate(all="ignore"):
                definition, operands = self._forward(node, writer)
                derivatives = self._backward(node, operands)
        self._known[node] = definition, derivatives
        return definition, derivatives

    def _forward(self, node: Node, writer: Writer) -> tuple[Term, dict[Value, Any]]:
        symbols = {source.value: _named(source) for source in node.sources}
        operands: dict[Value, Any] = {}
        for step in reversed(node.steps):
            assert step._op is not None
            args = tuple(
                _as_seen(symbols[x], numbers)
                if at in step._tracked_at
                else self._constant(x, numbers, step._op)
                for at, (x, numbers) in enumerate(zip(step._inputs, step._args, strict=True))
            )
            if step._op.name == "linear" and not step._op.custom:  # better known by its insides
                symbols[step] = step._op.forward(*args, **step._static)
            elif writer.skips(step._op, args[0], step._numbers):
                symbols[step] = Symbol(args[0].in_full(), step._numbers)
            else:
                symbols[step] = write(step._op, args, step._static, step._numbers)
            operands[step] = (_named(node) if step is node.value else symbols[step]), args
        return symbols[node.value].in_full(), operands

    def _constant(self, operand: Any, numbers: Array, op: Primitive) -> Any:
        symbol = self.graph.names.constant(operand, numbers, op.name)
        if symbol is None:
            return numbers
        plain, repeats = symbol, 1
        while not _same(self.constants.setdefault(symbol, numbers), numbers):
            repeats += 1  # one name for different numbers, such as each sample's y
            symbol = plain + f"({repeats})".translate(SUPERSCRIPT)
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=True)

    def _backward(self, node: Node, operands: dict[Value, Any]) -> list[Term]:
        def send(grad: Term) -> list[Term]:
            seed = Symbol(grad, np.ones_like(node.data)[()], constant=grad == terms.ONE)
            try:
                shares = list(map(dense, self.graph.send(node, seed, operands.__getitem__)))
            except Exception:  # a custom rule may need real numbers, and then has no formula
                return [UNKNOWN] * len(node.sources)
            return [as_symbol(share).term for share in shares]

        output, factors = self.graph.output, self.graph.factors(node)
        incoming = terms.partial(output.symbol, node.symbol, node.data.shape)
        local = send(terms.ONE) if factors.count(None) < len(factors) else []
        chained = send(terms.ONE if node is output else incoming) if None in factors else []
        return [(chained if f is None else local)[slot] for slot, f in enumerate(factors)]


def _same(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)


def _as_seen(symbol: Symbol, numbers: Array) -> Symbol:
    """A leaf that changed between two uses is shown as it was at first, so only that is named."""
    return symbol if _same(symbol._numbers, numbers) else Symbol(UNKNOWN, numbers)


def _named(node: Node) -> Symbol:
    return Symbol(terms.name(node.symbol, node.data.shape), node.data)
