"""A Symbol passes for an array, and keeps the formula of all that is done to it.

So a rule such as `grad * out * (1 - out)` runs on symbols unchanged, and returns its own formula.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.live import always, at_first
from tinygrad_lite.chain.terms import UNKNOWN, Term
from tinygrad_lite.core import Array, Operand, Primitive
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.ops.activations import log_softmax_op, logsumexp_op, softmax_op
from tinygrad_lite.ops.arithmetic import positive
from tinygrad_lite.ops.choices import where
from tinygrad_lite.ops.indexing import ARRAY, getitem, scatter
from tinygrad_lite.ops.masking import along_axis
from tinygrad_lite.ops.shapes import broadcast_to, reshape, transpose

ARITHMETIC: dict[Any, Callable[..., Term]] = {
    np.add: terms.total,
    np.subtract: terms.subtract,
    np.multiply: terms.multiply,
    np.divide: terms.divide,
    np.negative: terms.negative,
    np.power: terms.power,
    np.square: lambda x: terms.power(x, terms.number(2)),
    np.bitwise_and: terms.multiply,
}
COMPARISONS: dict[Any, str] = {
    np.less: "<", np.less_equal: "≤", np.greater: ">", np.greater_equal: "≥", np.equal: "=",
    np.not_equal: "≠",
}  # fmt: skip
CORNERS = (np.less, np.less_equal, np.greater, np.greater_equal, np.sign)  # where these tie
UNWRITTEN_OPTIONS = {"divisor", "eps"}
# Operations that NumPy lacks, and that a rule may still be written with. The manual explains them.
WELL_KNOWN = (softmax_op, log_softmax_op, logsumexp_op, scatter)


@dataclass(eq=False, slots=True, repr=False)
class Symbol(Operand):
    """A formula, with the numbers that it stands for."""

    term: Term
    numbers: Array
    constant: bool = False
    stretched: bool = False  # the term leaves some axes to broadcasting
    requires_grad = True  # so a NumPy function that has no version here refuses it

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.numbers)

    @property
    def size(self) -> int:
        return np.size(self.numbers)

    @property
    def dtype(self) -> Any:
        return np.result_type(self.numbers)

    def __bool__(self) -> bool:
        return bool(self.numbers)  # the formula is that of the branch taken

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a symbol has no numbers")

    def in_full(self) -> Term:
        """The term with its broadcasting spelled out, as a sum or a matrix product needs."""
        if not self.stretched:
            return self.term
        if self.term.tensor:
            return terms.make("call", self.term, label=("broadcast_to", str(self.shape)))
        ones = terms.make("call", label=("ones", str(self.shape)), tensor=True)
        return terms.multiply(self.term, ones)


class Writer(Interpreter):
    """Computes each operation of a rule as usual, and writes down its formula.

    `row_axes` are leading axes that count as rows, so joining and parting them goes unwritten.
    `abbreviate` may give a softmax a name of its own.
    """

    def __init__(self, abbreviate: Callable[[Symbol], Symbol], row_axes: tuple[int, ...] = ()):
        self.abbreviate, self.row_axes = abbreviate, row_axes
        self.corner = False  # whether a rule had to choose a side

    def skips(self, op: Primitive, operand: Any, data: Array) -> bool:
        if not self.row_axes or op is not reshape:
            return False
        flat, stack = sorted((operand.shape, data.shape), key=len)
        return len(flat) == 2 < len(stack) and flat[-1] == stack[-1]

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        numbers = tuple(x.numbers if isinstance(x, Symbol) else x for x in args)
        data = super().apply(op, numbers, params)
        if not any(isinstance(x, Symbol) for x in args):
            return data
        if self.skips(op, args[0], data):
            return Symbol(args[0].in_full(), data)
        if self.row_axes and op.reduces is np.add:  # over the rows, for the bias
            params = {**params, "axis": self.row_axes}
        if op.ufunc in (np.add, np.bitwise_or) and _is_idle_guard(args[1]):
            return write(positive, args[:1], params, data)
        if op.ufunc is np.not_equal and np.all(at_first(data)):  # a guard too: `slope * (x != 0)`
            return as_symbol(at_first(data))
        if op.ufunc in CORNERS and any(isinstance(x, Symbol) and not x.constant for x in args):
            self.corner |= always(np.any(numbers[0] == (*numbers, 0)[1]))
        if not (op.elementwise or op.rearranges or op.custom or op.symbol == "" or _is_known(op)):
            return Symbol(UNKNOWN, data)
        result = write(op, args, params, data)
        result.term = terms.tidied(result.term)
        if result.term == terms.ZERO:
            result.stretched = bool(result.shape)
        if op is softmax_op:
            return self.abbreviate(result)
        has_names = any(part.kind == "name" for part in result.term.walk())  # 1/32 stays 1/32
        if has_names and result.constant and any(map(np.shape, args)) and _is_uniform(data):
            return as_symbol(data)  # such as the row sums of one-hot labels
        return result


def _is_idle_guard(operand: Any) -> bool:
    """Rules guard their corners, as in `log(x + (x == 0))`. Away from one, that is only noise."""
    _, factors = terms.coefficient(as_symbol(operand).term)
    is_guard = len(factors) == 1 and factors[0].kind == "compare" and factors[0].label in "=≠"
    return is_guard and not np.any(at_first(operand.numbers))


def _is_known(op: Primitive) -> bool:
    return bool(op in WELL_KNOWN or op.ufunc or hasattr(np, op.name) or hasattr(np.linalg, op.name))


def as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    if not _is_uniform(operand):
        return Symbol(UNKNOWN, operand)
    return Symbol(terms.number(np.ravel(operand)[0]), operand, True, bool(np.shape(operand)))


def _is_uniform(numbers: Array) -> bool:
    if isinstance(numbers, Operand):  # on a live page, it need not stay so
        return False
    flat = np.ravel(numbers)
    return flat.size == 1 or bool(flat.size and flat[-1] == flat[0] and np.all(flat == flat[0]))


def write(op: Primitive, operands: tuple[Any, ...], params: dict[str, Any], data: Array) -> Symbol:
    """The Symbol for one operation, whose result is `data`."""
    args = [as_symbol(operand) for operand in operands]
    if op.symbol == "?":
        return Symbol(UNKNOWN, data)
    if op is where and _is_uniform(args[0].numbers):  # only the branch that it takes is written
        op, args = positive, [args[1 if np.all(args[0].numbers) else 2]]
    args = args[:1] if op.symbol == "" else args
    shape, first, constant = np.shape(data), args[0], all(arg.constant for arg in args)
    if _only_stretches(op, first, shape, params):
        return Symbol(first.term, data, constant, first.stretched or shape != first.shape)
    if op.ufunc is np.multiply and (outer := _outer_product(*args)):
        return Symbol(outer, data, constant)
    if not op.elementwise and op.symbol != "":
        return Symbol(_structural(op, args, params, shape), data, constant)

    parts = [arg.term for arg in args]
    if op.symbol == "":
        term = parts[0]
    elif op is where and parts[2] == terms.ZERO:
        term = terms.multiply(parts[1], parts[0])
    elif op.ufunc in ARITHMETIC:
        term = ARITHMETIC[op.ufunc](*parts)
    elif op.ufunc in COMPARISONS:
        term = terms.make("compare", *parts, label=COMPARISONS[op.ufunc])
    else:
        term = terms.make("call", *parts, label=_label(op, params, first.ndim))
    full = not shape or any(arg.shape == shape and not arg.stretched for arg in args)
    return Symbol(term, data, constant, not full)


def _only_stretches(op: Primitive, x: Symbol, shape: tuple[int, ...], params: Any) -> bool:
    """Would broadcasting have done the same unasked?"""
    if op not in (getitem, reshape):
        return op is broadcast_to
    adds_axes = all(part in (None, Ellipsis, slice(None)) for part in params.get("template", ()))
    in_front = shape == (1,) * (len(shape) - x.ndim) + x.shape
    return not x.term.tensor or (adds_axes and in_front)


def _outer_product(column: Symbol, row: Symbol) -> Term | None:
    """`u[:, None] * v` is written u·vᵀ."""
    is_column = column.ndim == 2 and column.term.label in (":, None", "…, None")
    is_row = row.shape[:-1] == (1,) if row.stretched else row.ndim == 1
    if column.term.kind == "index" and is_column and is_row and row.term.tensor:
        return terms.matmul(column.term.parts[0], terms.transpose(row.term))
    return None


def _structural(op: Primitive, args: list[Symbol], params: Any, shape: tuple[int, ...]) -> Term:
    parts = [arg.in_full() for arg in args]
    if op.ufunc is np.matmul and args[0].ndim == 1:  # a vector is written as a column
        if not shape:
            return terms.matmul(terms.row(parts[0]), parts[1], tensor=False)
        return terms.matmul(terms.transpose(parts[1]), parts[0])
    if op.ufunc is np.matmul:
        return terms.matmul(parts[0], parts[1])
    if op is transpose and len(shape) < 2:
        return parts[0]
    last = len(shape) - 1
    if op is transpose and params["axes"] == (*range(last - 1), last, last - 1):
        return terms.transpose(parts[0])
    if op is getitem:
        return terms.make("index", *parts, label=_index(params["template"]), tensor=bool(shape))
    name, options = _label(op, params, args[0].ndim)
    if op.variadic and op is not scatter:  # NumPy takes them as one list
        parts = [terms.make("list", *parts)]
    if op is scatter:
        options = "at " + " ".join(f"[{_index(template)}]" for template in params["templates"])
        options = options.replace("{}", "…")
    return terms.make("call", *parts, label=(name, options), tensor=bool(shape))


def _index(template: tuple[Any, ...]) -> str:
    """An index as it was typed, with {} for each array in it."""

    def typed(part: Any) -> str:
        if isinstance(part, slice):
            bounds = ("" if n is None else str(n) for n in (part.start, part.stop, part.step))
            return ":".join(bounds).removesuffix(":")
        return {ARRAY: "{}", Ellipsis: "…"}.get(part, str(part))

    return ", ".join(map(typed, template))


def _label(op: Primitive, params: dict[str, Any], ndim: int) -> tuple[str, str]:
    """A function's name, and the keywords that a reader needs, such as the axis of a sum."""
    shown, is_row_wise = [], op.masking is along_axis and "keepdims" not in params
    if is_row_wise and ndim > 1 and params.get("axis") is None:
        shown.append(f"axis={params.get('axis', -1)}")  # not the default, for softmax or for prod
    for key, given in params.items():
        parts = given if type(given) is tuple else (given,)
        parts = tuple(part.item() if isinstance(part, np.generic) else part for part in parts)
        is_one = len(parts) == 1 and (key == "axis" or type(given) is not tuple)
        option = parts[0] if is_one else parts
        if option is False or any(type(part) not in (int, float, str, bool) for part in parts):
            continue
        is_usual_axis = key == "axis" and is_row_wise and option in (-1, ndim - 1)
        if not (is_usual_axis or (key in UNWRITTEN_OPTIONS and not op.custom)):
            shown.append(f"{key}={option!r}")
    return op.symbol or op.name, ", ".join(shown)
