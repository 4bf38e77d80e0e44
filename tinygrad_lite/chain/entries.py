"""The formula for one entry of an operation's Jacobian, such as q[0]·(1 − q[0]) for a softmax.

The rule runs on whole tensors, with a gradient that is 1 in one place. One element of its result is
then traced back through each operation that it ran, to elements of arrays that have names.
"""

import functools
import operator
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.naming import indexed
from tinygrad_lite.chain.symbols import Symbol, Writer, as_symbol
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.chain.wiring import Wiring, element_of
from tinygrad_lite.core import Array, Operand, Primitive
from tinygrad_lite.ops.reductions import mean_op

MOST_TERMS = 4  # in a sum that is spelled out


class Entries(Writer):
    """Writes formulas of `tensors` as usual. Afterwards `element` gives one for `scalars`."""

    def __init__(self, tensors: Formulas, scalars: Formulas) -> None:
        super().__init__(tensors.abbreviated)
        self.tensors, self.scalars = tensors, scalars
        self._made: dict[Symbol, tuple[Wiring, tuple[Any, ...]]] = {}  # how, and from what
        self._traced_back = functools.cache(self._trace_back)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        whole = super().apply(op, args, params)
        if isinstance(whole, Symbol):
            numbers = [x.numbers if isinstance(x, Symbol) else x for x in args]
            self._made[whole] = Wiring(op, numbers, params, whole.shape), args
        return whole

    def element(self, whole: Any, flat: int) -> Any:
        if isinstance(whole, Symbol):
            return self._traced_back(whole, int(flat))
        return element_of(whole, flat) if np.shape(whole) else whole

    def _trace_back(self, whole: Symbol, flat: int) -> Any:
        wiring, args = self._made.get(whole, (None, ()))
        number = element_of(whole.numbers, flat)
        if whole.term.kind == "number":
            return as_symbol(number)
        if not (wiring and wiring.kind):
            return Symbol(self._by_name(whole, flat), number, whole.constant)
        if wiring.kind != "sum":
            parts = [self.element(args[at], i) for at, i in wiring.operands(flat)]
            return (
                wiring.op(*parts, **wiring.params) if wiring.kind == "map" else (*parts, number)[0]
            )
        factors = [(args[at], line) for at, line in wiring.summands(flat)]
        counts = np.all([self._may_count(*factor) for factor in factors], axis=0)
        if np.count_nonzero(counts) > MOST_TERMS:
            return Symbol(UNKNOWN, number)
        summands = (
            functools.reduce(operator.mul, (self.element(x, line[k]) for x, line in factors))
            for k in np.flatnonzero(counts)
        )
        # Not with +, which would take the test for a tie for a guard, and leave it out.
        total = terms.tidied(terms.total(terms.ZERO, *(as_symbol(x).term for x in summands)))
        divisor = terms.number(counts.size if wiring.op is mean_op else 1)
        return Symbol(terms.tidied(terms.divide(total, divisor)), number, whole.constant)

    def _may_count(self, factor: Any, line: Array) -> Array:
        """Which of these elements are not 0, or on a live page may not stay so."""
        numbers = as_symbol(factor).numbers
        if isinstance(numbers, Operand):
            return [as_symbol(self.element(factor, at)).term != terms.ZERO for at in line]
        return element_of(numbers, line) != 0

    def _by_name(self, whole: Symbol, flat: int) -> Term:
        if whole.term.kind != "name":
            return picked(whole.in_full(), flat, whole.shape)
        symbol = indexed(whole.term.label, flat, whole.shape)
        if meaning := self.tensors.abbreviations.get(whole.term.label):
            self.scalars.abbreviations[symbol] = picked(meaning, flat, whole.shape)
        if symbol not in self.scalars.graph.symbols:
            self.scalars.constants[symbol] = element_of(whole.numbers, flat)
        return terms.name(symbol)


def picked(whole: Term, flat: int, shape: tuple[int, ...]) -> Term:
    """softmax(z)[1]"""
    if not shape:
        return whole
    return terms.make("index", whole, label=indexed("", flat, shape)[1:-1], tensor=False)
