"""The operation that a sign or a function stands for, which depends on the shapes of its operands.

Nothing is broadcast or transposed to fit where that could be done in two ways.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite.formula_file.tokens import FormulaError, two_readings

E = np.float64(np.e)
CONSTANTS = {"e": E, "pi": np.float64(np.pi), "π": np.float64(np.pi)}

ELEMENTWISE: dict[str, Any] = {
    **dict.fromkeys(["σ", "sigmoid"], tg.sigmoid),
    **dict.fromkeys(["ln", "log"], np.log),
    **{name: getattr(tg, name) for name in ("relu", "leaky_relu", "softplus", "silu", "gelu")},
    **{name: getattr(np, name) for name in ("exp", "log2", "log10", "sqrt", "abs", "sign")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("arcsin", "arccos", "arctan", "asin", "acos", "atan")},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "power")},
}
OF_ALL: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
OF_A_VECTOR: dict[str, Any] = {"softmax": tg.softmax, "norm": np.linalg.norm}
FUNCTIONS = [*ELEMENTWISE, *OF_ALL, *OF_A_VECTOR, "dot", "outer"]
SIGNS: dict[str, Any] = {"+": np.add, "-": np.subtract, "/": np.divide}


class Form(NamedTuple):
    """What the notation says about a result, beyond its shape."""

    is_row: bool = False  # a transposed vector
    is_list: bool = False  # written out in square brackets
    product: str = ""  # "dot", "matrix" or "elementwise", if it is such a product with no brackets


class Term(NamedTuple):
    value: Any  # a Value, or plain numbers if no name is involved
    form: Form
    typed: str

    @property
    def ndim(self) -> int:
        return len(self.value.shape)

    @property
    def is_square(self) -> bool:
        return self.ndim == 2 and self.value.shape[0] == self.value.shape[1] > 1


Operation = tuple[Callable[..., Any], Form]
# Each `for_` function is a Rule. It gets a sign or a name, the operands, and all of that as typed.
Rule = Callable[[str, list[Term], str], Operation]


def same(x: Any) -> Any:
    return x


def for_number(number: str, terms: list[Term], typed: str) -> Operation:
    return lambda: CONSTANTS.get(number) or np.float64(float(number)), Form()


def for_sign(sign: str, terms: list[Term], typed: str) -> Operation:
    """The sign between two factors that stand side by side is a space."""
    if sign in "+-":
        return _elementwise(SIGNS[sign] if terms[1:] else np.negative, terms)
    a, b = terms
    if sign == "/" and a.ndim and b.is_square:
        raise two_readings(typed, f"{a.typed} ⊙ (1/{b.typed})", "a product with an inverse")
    if sign == "*" and a.ndim and b.ndim:
        raise two_readings(typed, f"{a.typed} · {b.typed}", f"{a.typed} ⊙ {b.typed}")

    if sign in "⊙/" or not (a.ndim and b.ndim):
        function, form = _elementwise(SIGNS.get(sign, np.multiply), terms)
        product = "elementwise" if a.ndim and b.ndim else a.form.product
    else:
        function, form = _matrix_product(sign, a, b, typed)
        product = "dot" if a.ndim == b.ndim == 1 and not a.form.is_row else "matrix"
    if b.ndim and a.form.product and (a.form.product != product or product == "dot"):
        raise two_readings(typed, f"({a.typed}) {sign} {b.typed}", "brackets round the last two")
    return function, form._replace(product="" if sign == " " else product)


def for_bracketed_factor(sign: str, terms: list[Term], typed: str) -> Operation:
    if terms[0].ndim:
        a, b = (term.typed for term in terms)
        raise two_readings(typed, f"{a} · {b}", f"an element, by whole numbers as in {a}[0]")
    return for_sign(sign, terms, typed)


def for_power(sign: str, terms: list[Term], typed: str) -> Operation:
    base, exponent = terms
    if base.value is E:
        return _elementwise(lambda e, x: np.exp(x), terms)
    if base.ndim and exponent.typed.strip("{}") in ("T", "ᵀ"):
        name = base.typed
        raise two_readings(f"as T is defined, {typed}", f"{name}.T", f"power({name}, T)")
    if base.is_square:
        each = f"power({base.typed}, n) of each element"
        raise two_readings(typed, each, f"a matrix product such as {base.typed} · {base.typed}")
    return _elementwise(np.power, terms)


def for_function(name: str, terms: list[Term], typed: str) -> Operation:
    if name in ("max", "min") and len(terms) > 1:
        pairwise = np.maximum if name == "max" else np.minimum
        return _elementwise(lambda *items: functools.reduce(pairwise, items), terms)
    if name in ELEMENTWISE:
        wanted = getattr(ELEMENTWISE[name], "nin", 1)
        has_slope = name == "leaky_relu" and len(terms) == 2
        check_count(name, wanted + has_slope, terms)
        return _elementwise(ELEMENTWISE[name], terms)
    if name in ("dot", "outer"):
        check_count(name, 2, terms)
        if name == "dot":
            return _matrix_product("@", terms[0], terms[1], typed)
        _check_vectors(terms, typed)
        return np.outer, Form()

    function = (OF_ALL | OF_A_VECTOR)[name]
    if len(terms) > 1:  # softmax(1, 2, 3)
        if name == "norm" or any(term.ndim for term in terms):
            raise FormulaError(f"{name} takes one vector, so {typed} has too many arguments")
        return lambda *items: function(np.stack(items)), Form()
    if name in OF_A_VECTOR or not terms[0].ndim:
        _check_vectors(terms, typed)
    return function, Form(is_row=name == "softmax" and terms[0].form.is_row)


def for_list(bracket: str, terms: list[Term], typed: str) -> Operation:
    """Brackets round one item only group it, unless it is itself a list: [[1, 2]] is a matrix."""
    first, is_list = terms[0], bracket == "["
    if len(terms) == 1 and not (is_list and first.form.is_list and first.ndim == 1):
        return same, Form(first.form.is_row, is_list and not first.ndim)
    if bracket == "{" or any(x.value.shape != first.value.shape or x.ndim > 1 for x in terms):
        raise FormulaError(f"{typed} is neither a vector, [1, 2], nor a matrix with equal rows")
    if first.ndim and not all(term.form.is_list or term.form.is_row for term in terms):
        rows = f"[{', '.join(f'{term.typed}ᵀ' for term in terms)}]"
        raise two_readings(typed, f"the rows {rows}", f"the columns {rows}ᵀ")
    if not first.ndim and all(term.form.is_list for term in terms):  # [[1], [2]]
        return lambda *items: np.stack(items).reshape(-1, 1), Form()
    return lambda *items: np.stack(items), Form(is_list=True)


def for_transpose(sign: str, terms: list[Term], typed: str) -> Operation:
    (term,) = terms
    if not term.ndim:
        raise FormulaError(f"{typed}: {term.typed} is a single number, and T is not defined")
    if term.ndim == 2:
        return np.transpose, Form()
    return same, Form(not term.form.is_row, term.form.is_list)


def for_index(index: str, terms: list[Term], typed: str) -> Operation:
    places, shape = tuple(map(int, index.split(","))), terms[0].value.shape
    is_inside = all(-n <= at < n for at, n in zip(places, shape, strict=False))
    if len(places) > len(shape) or not is_inside:
        raise FormulaError(f"there is no {typed}: {described(terms[0])}, and indices start at 0")
    return operator.itemgetter(places if places[1:] else places[0]), Form()


def for_bars(bar: str, terms: list[Term], typed: str) -> Operation:
    term = terms[0]
    if bar == "|" and term.ndim:
        whole = f"norm({term.typed})" if term.ndim == 1 else "a determinant"
        raise two_readings(typed, f"abs({term.typed})", whole)
    return for_function("abs" if bar == "|" else "norm", terms, typed)


def check_count(name: str, wanted: int, terms: list[Term]) -> None:
    if len(terms) != wanted:
        raise FormulaError(f"{name} takes {wanted} argument(s), not {len(terms)}")


def described(term: Term) -> str:
    size = "×".join(map(str, term.value.shape))
    kind = ["a single number", f"a vector of {size}", f"a {size} matrix"][term.ndim]
    return f"{term.typed} is {kind}"


def _check_vectors(terms: list[Term], typed: str) -> None:
    for term in terms:
        if term.ndim != 1:
            raise FormulaError(f"{typed} needs a vector, but {described(term)}")


def _elementwise(function: Callable[..., Any], terms: list[Term]) -> Operation:
    """A number goes with every element, and a vector with every row of a matrix."""
    tensors = [term for term in terms if term.ndim]
    largest = max(terms, key=lambda term: term.ndim)
    for term in tensors:
        if term.value.shape != largest.value.shape[-term.ndim :]:
            raise FormulaError(f"the shapes differ: {described(largest)}, and {described(term)}")
        if term.ndim == 1 and largest.is_square and not term.form.is_row:
            raise FormulaError(
                f"{term.typed} could go with each row of {largest.typed} or with each column. "
                f"Write {term.typed}ᵀ for rows; for columns, transpose the matrix too"
            )
    return function, Form(largest.ndim == 1 and all(term.form.is_row for term in tensors))


def _matrix_product(sign: str, a: Term, b: Term, typed: str) -> Operation:
    if a.ndim == b.ndim == 1:
        if b.form.is_row and not a.form.is_row:
            u, v = a.typed, b.typed.removesuffix("ᵀ")
            raise two_readings(typed, f"dot({u}, {v})", f"outer({u}, {v})")
        if sign == " " and a.form.is_row == b.form.is_row:
            raise two_readings(typed, f"{a.typed} · {b.typed}", f"{a.typed} ⊙ {b.typed}")
    if not (a.ndim and b.ndim) or a.value.shape[-1] != b.value.shape[0]:
        raise FormulaError(f"the shapes in {typed} do not fit: {described(a)}, and {described(b)}")
    return np.matmul, Form(is_row=a.form.is_row and b.ndim == 2)
