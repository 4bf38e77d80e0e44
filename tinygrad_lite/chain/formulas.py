"""The formula on each edge, from running the primitive's own rule on symbols.

There is no table of derivatives here. A Symbol passes for an array, so a rule such as
`grad * out * (1 - out)` runs on it unchanged, and leaves behind the formula of what it did.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.graph import Graph, Node
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core.mode import Observer, using
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.ops.indexing import ARRAY
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.operand import Operand

MOST_OPERANDS = 600  # in the steps of one node; beyond it no formula is tried

ARITHMETIC: dict[str, Callable[..., Term]] = {
    "add": terms.add,
    "subtract": terms.subtract,
    "multiply": terms.multiply,
    "divide": terms.divide,
    "negative": terms.negative,
    "power": terms.power,
    "square": lambda x: terms.power(x, terms.number(2)),
    "bitwise_and": terms.multiply,
}
COMPARISONS = {
    "less": "<", "less_equal": "≤", "greater": ">", "greater_equal": "≥", "equal": "=",
    "not_equal": "≠",
}  # fmt: skip
UNWRITTEN = {"astype", "positive", "zero_nan"}  # bookkeeping that nobody writes on a blackboard


@dataclass(eq=False, slots=True, repr=False)
class Symbol(Operand):
    """A formula, with the numbers that it stands for."""

    term: Term
    _data: Array
    constant: bool = False
    stretched: bool = False  # the term leaves some axes to broadcasting

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self._data)

    @property
    def size(self) -> int:
        return np.size(self._data)

    @property
    def dtype(self) -> Any:
        return np.result_type(self._data)

    def __bool__(self) -> bool:
        return bool(self._data)  # the formula is that of the branch taken

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a symbol has no numbers")

    def in_full(self) -> Term:
        """The term with its broadcasting spelled out, as a sum or a matrix product needs."""
        if not self.stretched:
            return self.term
        if self.term.tensor:
            return terms.make("call", self.term, label=("broadcast", ""))
        return terms.multiply(self.term, terms.name("ones", self.shape))


class Formulas:
    """Each node's definition and the formulas on its edges. None stands for no short formula."""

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
            with using(observer=_Writer()), np.errstate(all="ignore"):
                definition, operands = self._forward(node)
                derivatives = self._backward(node, operands)
        self._known[node] = definition, derivatives
        return definition, derivatives

    def _forward(self, node: Node) -> tuple[Term, dict[Value, Any]]:
        symbols = {source.value: _named(source) for source in node.sources}
        operands: dict[Value, Any] = {}
        for step in reversed(node.steps):
            assert step._op is not None
            args = tuple(
                symbols[x] if at in step._tracked_at else self._constant(x, numbers, step._op)
                for at, (x, numbers) in enumerate(zip(step._inputs, step._args, strict=True))
            )
            if step._op.name == "linear" and not step._op.custom:  # better known by its insides
                symbols[step] = step._op.forward(*args, **step._static)
            else:
                symbols[step] = _write(step._op, args, step._static, step._data)
            operands[step] = (_named(node) if step is node.value else symbols[step]), args
        return symbols[node.value].in_full(), operands

    def _constant(self, operand: Any, numbers: Array, op: Primitive) -> Any:
        symbol = self.graph.names.constant(operand, numbers, op.name)
        if symbol is None:
            return numbers
        self.constants.setdefault(symbol, numbers)
        return Symbol(terms.name(symbol, np.shape(numbers)), numbers, constant=True)

    def _backward(self, node: Node, operands: dict[Value, Any]) -> list[Term]:
        def send(grad: Term) -> list[Term]:
            seed = Symbol(grad, np.ones_like(node.data)[()], constant=grad == terms.ONE)
            try:
                shares = self.graph.send(node, seed, operands.__getitem__)
            except Exception:  # a custom rule may need real numbers, and then has no formula
                return [UNKNOWN] * len(node.sources)
            return [_as_symbol(share).term for share in shares]

        output, factors = self.graph.output, self.graph.factors(node)
        incoming = terms.partial(output.symbol, node.symbol, node.data.shape)
        local = send(terms.ONE) if factors.count(None) < len(factors) else []
        chained = send(terms.ONE if node is output else incoming) if None in factors else []
        return [(chained if f is None else local)[slot] for slot, f in enumerate(factors)]


class _Writer(Observer):
    """Computes each operation of a rule as usual, and writes down its formula."""

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        data = op.forward(*(x._data if isinstance(x, Symbol) else x for x in args), **static)
        if not any(isinstance(x, Symbol) for x in args):
            return data
        result = _write(op, args, static, data)
        if result.term.kind == "sum":
            result.term = terms.factored(result.term)
        if terms.coefficient(result.term)[0] == 0:
            result.term, result.stretched = terms.ZERO, bool(result.shape)
        elif result.constant and any(map(np.shape, args)) and _is_uniform(data):
            if any(part.kind == "name" for part in result.term.walk()):  # but 1/32 stays 1/32
                return _as_symbol(data)  # such as the row sums of one-hot labels
        return result


def _named(node: Node) -> Symbol:
    return Symbol(terms.name(node.symbol, node.data.shape), node.data)


def _as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    if isinstance(operand, Value) or not _is_uniform(operand):
        return Symbol(UNKNOWN, operand)
    return Symbol(terms.number(np.ravel(operand)[0]), operand, True, bool(np.shape(operand)))


def _is_uniform(numbers: Array) -> bool:
    return bool(np.size(numbers) and np.all(numbers == np.ravel(numbers)[0]))


def _write(op: Primitive, operands: tuple[Any, ...], static: dict[str, Any], data: Array) -> Symbol:
    """The Symbol for one operation, whose result is `data`."""
    args = [_as_symbol(operand) for operand in operands]
    name, shape, first = "" if op.custom else op.name, np.shape(data), args[0]
    constant = all(arg.constant for arg in args)
    if name in UNWRITTEN:
        args = [first]
    elif name == "where" and _is_uniform(first._data):
        args = [args[1 if np.all(first._data) else 2]]
    elif _only_adds_axes(name, first.shape, shape, static):
        return Symbol(first.term, data, constant, first.stretched or shape != first.shape)
    elif name == "multiply" and (outer := _outer_product(*args)):
        return Symbol(outer, data, constant)
    elif not op.elementwise:
        return Symbol(_structural(op, args, static, shape), data, constant)

    parts = [arg.term for arg in args]
    if name in UNWRITTEN or (name == "where" and len(parts) == 1):
        term = parts[0]
    elif name == "where" and parts[2] == terms.ZERO:
        term = terms.multiply(parts[1], parts[0])
    elif name in ARITHMETIC:
        term = ARITHMETIC[name](*parts)
    elif name in COMPARISONS:
        term = terms.make("compare", *parts, label=COMPARISONS[name])
    else:
        term = terms.make("call", *parts, label=(op.name, _options(name, static)))
    full = not shape or any(arg.shape == shape and not arg.stretched for arg in args)
    return Symbol(term, data, constant, not full)


def _only_adds_axes(name: str, old: tuple[int, ...], new: tuple[int, ...], static: Any) -> bool:
    if name == "getitem":
        return all(part in (None, Ellipsis, slice(None)) for part in static["template"])
    if name == "reshape":
        return len(new) >= len(old) and [n for n in old if n != 1] == [n for n in new if n != 1]
    return name == "broadcast_to"


def _outer_product(column: Symbol, row: Symbol) -> Term | None:
    """`u[:, None] * v` is written u·vᵀ."""
    is_column = column.stretched and column.term.tensor and column.shape[1:] == (1,)
    is_row = row.shape[:-1] == (1,) if row.stretched else row.ndim == 1
    if is_column and is_row and row.term.tensor:
        return terms.matmul(column.term, terms.transpose(row.term))
    return None


def _structural(op: Primitive, args: list[Symbol], static: Any, shape: tuple[int, ...]) -> Term:
    name, parts = "" if op.custom else op.name, [arg.in_full() for arg in args]
    if name == "matmul":
        product = terms.matmul(*parts)
        return product if shape else terms.make("matmul", *parts, tensor=False)
    if name == "transpose" and len(shape) < 2:
        return parts[0]
    if name == "transpose" and static["axes"] == (*range(len(shape) - 2), *_last_two(shape)):
        return terms.transpose(parts[0])
    if name == "getitem" and not args[0].term.tensor:
        return parts[0] if shape else args[0].term
    if name == "getitem":
        return terms.make("index", *parts, label=_index(static["template"]), tensor=bool(shape))
    options = _options(name, static)
    if name == "scatter":
        options = "at " + " ".join(f"[{_index(template)}]" for template in static["templates"])
        options = options.replace("{}", "…")
    return terms.make("call", *parts, label=(op.name, options), tensor=bool(shape))


def _last_two(shape: tuple[int, ...]) -> tuple[int, int]:
    return len(shape) - 1, len(shape) - 2


def _index(template: tuple[Any, ...]) -> str:
    """An index as it was typed, with {} for each array in it."""

    def typed(part: Any) -> str:
        if isinstance(part, slice):
            bounds = ("" if n is None else str(n) for n in (part.start, part.stop, part.step))
            return ":".join(bounds).removesuffix(":")
        return {ARRAY: "{}", Ellipsis: "…"}.get(part, str(part))

    return ", ".join(map(typed, template))


def _options(name: str, static: dict[str, Any]) -> str:
    """The keywords that a reader needs: numbers such as an axis, unless it is softmax's usual one."""
    shown = []
    for key, option in static.items():
        if type(option) is tuple and len(option) == 1:
            option = option[0]
        numbers = option if type(option) is tuple else (option,)
        is_numeric = numbers and all(type(n) in (int, float) for n in numbers)
        if is_numeric and key != "shape" and not (option == -1 and name.endswith("softmax")):
            shown.append(f"{key}={option}")
    return ", ".join(shown)
