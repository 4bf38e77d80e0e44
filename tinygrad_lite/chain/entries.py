"""The formula for one entry of an operation's Jacobian, such as q[0]·(1 − q[0]) for a softmax.

The rule runs on whole tensors, with a gradient that is 1 in one place. Each array that it makes can
then say what any one of its elements is, in terms of elements of the arrays before it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Vertex
from tinygrad_lite.chain.naming import indexed
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node, Primitive
from tinygrad_lite.core.shares import conform, dense
from tinygrad_lite.ops.reductions import mean_op

MOST_TERMS = 4  # in a sum that is spelled out


class Spread(Symbol):
    """A tensor's Symbol. `at(flat)` is the Symbol of one element."""

    __slots__ = ("at",)
    at: Callable[[int], Any]


class Entries:
    def __init__(self, tensors: Formulas, scalars: Formulas) -> None:
        self.tensors, self.scalars = tensors, scalars
        self.shown = {vertex.symbol for vertex in scalars.graph.vertices}

    def definition(self, home: Vertex, node: Node, flat: int) -> Term:
        """softmax(z)[1], for an element of a step of `home`."""
        written = self.tensors.written(home)
        if node is home.node:
            whole = written.definition
        else:
            whole = written.operands[node][0].in_full() if written.operands else UNKNOWN
        return _picked(whole, flat, node.out.shape)

    def slope(self, home: Vertex, node: Node, flat: int, at: int, element: int) -> Symbol:
        """The slope of one element of `node` in one element of its input `at`."""
        operands = [self.spread(x) for x in self.tensors.written(home).operands[node]]
        seed = np.zeros(node.out.shape, node.out.dtype)
        seed.flat[flat] = 1
        with Spreader(self):
            share = node.op.rules[at](seed[()], *operands, **node.params)
            share = dense(conform(share, node.args[at]))
        return as_symbol(_element(share, element))

    def spread(self, whole: Any, at: Callable[[int], Any] | None = None) -> Any:
        if not isinstance(whole, Symbol):
            return whole
        result = Spread(whole.term, whole.numbers, whole.constant, whole.stretched)
        result.at = functools.cache(at or functools.partial(self.by_name, whole))
        return result

    def by_name(self, whole: Symbol, flat: int) -> Symbol:
        number = np.asarray(whole.numbers).flat[flat]
        if whole.term.kind == "number":
            return as_symbol(number)
        if whole.term.kind != "name":
            return Symbol(_picked(whole.in_full(), flat, whole.shape), number, whole.constant)
        symbol = indexed(whole.term.label, flat, whole.shape)
        if meaning := self.tensors.abbreviations.get(whole.term.label):
            self.scalars.abbreviations[symbol] = _picked(meaning, flat, whole.shape)
        if symbol not in self.shown:
            self.scalars.constants[symbol] = number
        return Symbol(terms.name(symbol), number, whole.constant)


class Spreader(Writer):
    """Writes a rule's formula as usual, and keeps the means to write that of any one element."""

    def __init__(self, entries: Entries) -> None:
        super().__init__(entries.tensors.abbreviated, entries.tensors.is_live)
        self.entries = entries

    def _may_count(self, factor: Any, line: Array) -> Array:
        """Which of these elements are not 0, or on a live page may not stay so."""
        if not isinstance(factor, Symbol):
            return np.asarray(factor).flat[line] != 0
        if self.is_live and not factor.constant:
            return [as_symbol(_element(factor, at)).term != terms.ZERO for at in line]
        return np.asarray(factor.numbers).flat[line] != 0

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        whole = super().apply(op, args, params)
        if not isinstance(whole, Symbol):
            return whole
        numbers = [x.numbers if isinstance(x, Symbol) else x for x in args]
        wiring = Wiring(op, numbers, params, whole.numbers)

        def at(flat: int) -> Any:
            number = np.asarray(whole.numbers).flat[flat]
            if wiring.kind != "sum":
                parts = [_element(args[position], i) for position, i in wiring.operands(flat)]
                return op(*parts, **params) if wiring.kind == "map" else (*parts, number)[0]
            factors = wiring.summands(flat)
            counts = np.prod([self._may_count(args[p], line) for p, line in factors], axis=0)
            if np.count_nonzero(counts) > MOST_TERMS:
                return Symbol(UNKNOWN, number)
            summands = (
                functools.reduce(operator.mul, (_element(args[p], line[k]) for p, line in factors))
                for k in np.flatnonzero(counts)
            )
            return sum(summands, 0.0) / (counts.size if op is mean_op else 1)

        is_plain = wiring.kind and whole.term.kind != "number"
        return self.entries.spread(whole, at if is_plain else None)


def _element(array: Any, flat: int) -> Any:
    if isinstance(array, Spread):
        return array.at(int(flat))
    return np.asarray(array).flat[flat] if np.shape(array) else array


def _picked(whole: Term, flat: int, shape: tuple[int, ...]) -> Term:
    if not shape:
        return whole
    return terms.make("index", whole, label=indexed("", flat, shape)[1:-1], tensor=False)
