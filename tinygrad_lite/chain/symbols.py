"""A Symbol passes for an array, and keeps the formula of all that is done to it.

So a rule such as `grad * out * (1 - out)` runs on symbols unchanged, and returns its own formula.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.naming import is_rows_of
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core.mode import Observer
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.ops.arithmetic import positive
from tinygrad_lite.ops.indexing import ARRAY
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.operand import Operand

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
UNWRITTEN_OPTIONS = {"divisor", "eps"}
ROW_WISE = {"softmax", "log_softmax", "cross_entropy", "standardize"}


@dataclass(eq=False, slots=True, repr=False)
class Symbol(Operand):
    """A formula, with the numbers that it stands for."""

    term: Term
    _numbers: Array
    constant: bool = False
    stretched: bool = False  # the term leaves some axes to broadcasting
    _tracked = True  # so a NumPy function that has no version here refuses it

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self._numbers)

    @property
    def size(self) -> int:
        return np.size(self._numbers)

    @property
    def dtype(self) -> Any:
        return np.result_type(self._numbers)

    def __bool__(self) -> bool:
        return bool(self._numbers)  # the formula is that of the branch taken

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a symbol has no numbers")

    def in_full(self) -> Term:
        """The term with its broadcasting spelled out, as a sum or a matrix product needs."""
        if not self.stretched:
            return self.term
        if self.term.tensor:
            return terms.make("call", self.term, label=("broadcast", ""))
        return terms.multiply(self.term, terms.name("ones", self.shape))


class Writer(Observer):
    """Computes each operation of a rule as usual, and writes down its formula.

    `row_axes` are leading axes that count as rows, so joining and parting them goes unwritten.
    """

    def __init__(self, row_axes: tuple[int, ...]) -> None:
        self.row_axes = row_axes

    def skips(self, op: Primitive, operand: Any, data: Array) -> bool:
        if not self.row_axes or op.custom or op.name != "reshape":
            return False
        return is_rows_of(*sorted((operand.shape, data.shape), key=len))

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        data = op.forward(*(x._numbers if isinstance(x, Symbol) else x for x in args), **static)
        if not any(isinstance(x, Symbol) for x in args):
            return data
        if self.skips(op, args[0], data):
            return Symbol(args[0].in_full(), data)
        if self.row_axes and op.name == "sum":  # over the rows, for the bias
            static = {**static, "axis": self.row_axes}
        if op.name in ("add", "bitwise_or") and _is_idle_guard(args[1]):
            return write(positive, args[:1], static, data)
        if op.name == "not_equal" and np.all(data):  # a guard too, as in `slope * (x != 0)`
            return as_symbol(data)
        if op.name == "matmul" and tuple(map(np.ndim, args)) == (1, 2):  # Aᵀ·g, with g a column
            vector, matrix = (as_symbol(x).in_full() for x in args)
            return Symbol(terms.matmul(terms.transpose(matrix), vector), data)
        result = write(op, args, static, data)
        result.term = terms.tidied(result.term)
        if result.term == terms.ZERO:
            result.stretched = bool(result.shape)
        has_names = any(part.kind == "name" for part in result.term.walk())  # 1/32 stays 1/32
        if has_names and result.constant and any(map(np.shape, args)) and _is_uniform(data):
            return as_symbol(data)  # such as the row sums of one-hot labels
        return result


def _is_idle_guard(operand: Any) -> bool:
    """Rules guard their corners, as in `log(x + (x == 0))`. Away from one, that is only noise."""
    term = as_symbol(operand).term
    return term.kind == "compare" and term.label in "=≠" and not np.any(operand._numbers)


def as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    if isinstance(operand, Value) or not _is_uniform(operand):
        return Symbol(UNKNOWN, operand)
    return Symbol(terms.number(np.ravel(operand)[0]), operand, True, bool(np.shape(operand)))


def _is_uniform(numbers: Array) -> bool:
    flat = np.ravel(numbers)
    return bool(flat.size and np.all(flat[1:] == flat[0]))


def write(op: Primitive, operands: tuple[Any, ...], static: dict[str, Any], data: Array) -> Symbol:
    """The Symbol for one operation, whose result is `data`."""
    args = [as_symbol(operand) for operand in operands]
    name, shape, first = "" if op.custom else op.name, np.shape(data), args[0]
    constant = all(arg.constant for arg in args)
    if name in UNWRITTEN:
        args = [first]
    elif name == "where" and _is_uniform(first._numbers):
        args = [args[1 if np.all(first._numbers) else 2]]
    elif _only_stretches(name, first, shape, static):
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
        term = terms.make("call", *parts, label=(op.name, _options(name, static, first.ndim)))
    full = not shape or any(arg.shape == shape and not arg.stretched for arg in args)
    return Symbol(term, data, constant, not full)


def _only_stretches(name: str, x: Symbol, shape: tuple[int, ...], static: Any) -> bool:
    """Would broadcasting have done the same unasked?"""
    if name not in ("getitem", "reshape"):
        return name == "broadcast_to"
    adds_axes = all(part in (None, Ellipsis, slice(None)) for part in static.get("template", ()))
    in_front = shape == (1,) * (len(shape) - x.ndim) + x.shape
    return not x.term.tensor or (adds_axes and in_front)


def _outer_product(column: Symbol, row: Symbol) -> Term | None:
    """`u[:, None] * v` is written u·vᵀ."""
    is_column = column.ndim == 2 and column.term.label in (":, None", "…, None")
    is_row = row.shape[:-1] == (1,) if row.stretched else row.ndim == 1
    if column.term.kind == "index" and is_column and is_row and row.term.tensor:
        return terms.matmul(column.term.parts[0], terms.transpose(row.term))
    return None


def _structural(op: Primitive, args: list[Symbol], static: Any, shape: tuple[int, ...]) -> Term:
    name, parts = "" if op.custom else op.name, [arg.in_full() for arg in args]
    if name == "matmul":
        is_column = args[0].ndim == 1 and not _is_row(parts[0])
        left = terms.transpose(parts[0]) if is_column else parts[0]
        return terms.matmul(left, parts[1], tensor=bool(shape))
    if name == "transpose" and len(shape) < 2:
        return parts[0]
    last = len(shape) - 1
    if name == "transpose" and static["axes"] == (*range(last - 1), last, last - 1):
        return terms.transpose(parts[0])
    if name == "getitem":
        return terms.make("index", *parts, label=_index(static["template"]), tensor=bool(shape))
    options = _options(name, static, args[0].ndim)
    if name == "scatter":
        options = "at " + " ".join(f"[{_index(template)}]" for template in static["templates"])
        options = options.replace("{}", "…")
    return terms.make("call", *parts, label=(op.name, options), tensor=bool(shape))


def _is_row(term: Term) -> bool:
    """A vector is written as a column, unless it came from one such as vᵀ·A."""
    while term.kind == "matmul":
        term = term.parts[0]
    return term.kind == "transpose" and len(term.parts[0].shape) == 1


def _index(template: tuple[Any, ...]) -> str:
    """An index as it was typed, with {} for each array in it."""

    def typed(part: Any) -> str:
        if isinstance(part, slice):
            bounds = ("" if n is None else str(n) for n in (part.start, part.stop, part.step))
            return ":".join(bounds).removesuffix(":")
        return {ARRAY: "{}", Ellipsis: "…"}.get(part, str(part))

    return ", ".join(map(typed, template))


def _options(name: str, static: dict[str, Any], ndim: int) -> str:
    """The keywords that a reader needs: numbers, such as the axis of a sum."""
    shown = []
    for key, option in static.items():
        if type(option) is tuple and len(option) == 1:
            option = option[0]
        numbers = option if type(option) is tuple else (option,)
        if not numbers or any(type(n) not in (int, float) for n in numbers):
            continue
        is_usual_axis = key == "axis" and name in ROW_WISE and option in (-1, ndim - 1)
        if not (is_usual_axis or (name and key in UNWRITTEN_OPTIONS)):
            shown.append(f"{key}={option}")
    return ", ".join(shown)
