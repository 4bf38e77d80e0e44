"""Each operation that Numba can run, as a formula for one element."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.compiler.calls import SIGNS, builtin_name, loop_dtypes
from tinygrad_lite.compiler.program import Node

FLOATS: set[Any] = set(map(np.dtype, ("float32", "float64")))
NARROW_INTEGERS: set[Any] = set(map(np.dtype, ("uint8", "int32")))
DTYPES = FLOATS | NARROW_INTEGERS | {np.dtype(bool), np.dtype("int64")}

_ANY_DTYPE = {
    "astype": "{0}",
    "positive": "{0}",
    "where": "select({0}, {1}, {2})",
    "maximum": "select(({0} >= {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} <= {1}) | ({0} != {0}), {0}, {1})",
    "logical_and": "({0} != 0) & ({1} != 0)",
    "logical_or": "({0} != 0) | ({1} != 0)",
    "logical_not": "{0} == 0",
}
_FLOATS_ONLY = {
    "zero_nan": "select(({0} != {0}) & ({1} == 0), {type}(0), {0})",
    "exp": "exp_{type}({0})",
    "tanh": "tanh_{type}({0})",
    "erf": "math.erf({0})",
    "erfc": "math.erfc({0})",
}
for _family in (
    (np.sqrt, np.log, np.log1p, np.log2, np.log10, np.expm1, np.exp2),
    (np.sin, np.cos, np.tan, np.sinh, np.cosh),
    (np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh),
    (np.sign, np.floor, np.ceil, np.trunc, np.isnan, np.isinf, np.isfinite),
):
    _FLOATS_ONLY |= {ufunc.__name__: f"np.{ufunc.__name__}({{0}})" for ufunc in _family}

# Numba computes these one element at a time, so on larger arrays NumPy's SIMD loops win.
_UNVECTORISED = {"power", "log", "log1p", "log2", "log10", "expm1", "exp2", "sin", "cos", "tan"}
_WORTH_A_DETOUR = 2048

# Where a reduction starts, and how it takes in one more element.
REDUCTIONS = {
    "sum": (0, "add({total}, {x})"),
    "max": (-math.inf, "select(({x} > {total}) | ({x} != {x}), {x}, {total})"),
    "min": (math.inf, "select(({x} < {total}) | ({x} != {x}), {x}, {total})"),
    "all": (True, "{total} & {x}"),
    "any": (False, "{total} | {x}"),
}


def is_reduction(node: Node) -> bool:
    return builtin_name(node) in REDUCTIONS


def operands(node: Node) -> tuple[Node, ...]:
    """The inputs that a loop reads. A check needs its evidence only once it has failed."""
    return node.args[:1] if node.name == "require" else node.args


def loop_shape(node: Node) -> tuple[int, ...]:
    return node.args[0].shape if is_reduction(node) or node.name == "require" else node.shape


def can_loop(node: Node) -> bool:
    name = builtin_name(node)
    if not name or 0 in loop_shape(node):
        return False
    if any(part.dtype not in DTYPES for part in (node, *operands(node))):
        return False
    if name in REDUCTIONS:
        return name not in ("max", "min") or node.dtype in FLOATS
    if name in _UNVECTORISED and math.prod(node.shape) > _WORTH_A_DETOUR:
        return False
    return name == "require" or _template(node) is not None


def _template(node: Node) -> str | None:
    assert node.op is not None
    name = node.name
    if not node.op.elementwise or (node.weak and node.kind is int):
        return None
    if name not in _ANY_DTYPE and name not in _FLOATS_ONLY and node.op.forward not in SIGNS:
        return None
    working = set(loop_dtypes(node))
    if not working <= DTYPES:
        return None
    if name == "astype" and node.args[0].dtype.kind == "f" and node.dtype.kind in "iu":
        return None  # LLVM leaves NaN as an integer undefined
    if any(arg.kind is int for arg in node.args) and working & NARROW_INTEGERS:
        return None  # the Python integer may not fit
    if name in _FLOATS_ONLY:
        return _FLOATS_ONLY[name] if loop_dtypes(node)[0] in FLOATS else None
    if name in ("power", "divide") and not working <= FLOATS:
        return None
    return _ANY_DTYPE.get(name) or SIGNS[node.op.forward]


def formula(node: Node, texts: list[str]) -> str:
    """`texts` name the inputs. Numba promotes dtypes by its own rules, so casts are written."""
    template = _template(node)
    assert template is not None
    dtypes = loop_dtypes(node)
    args = [converted(*each) for each in zip(node.args, texts, dtypes, strict=True)]
    text = template.format(*args, type=type_name(dtypes[0]))
    exact = node.dtype.kind == "f" and node.op is not None and node.op.forward in SIGNS
    return text if exact or node.name == "astype" else f"{type_name(node.dtype)}({text})"


def converted(node: Node, text: str, dtype: np.dtype[Any]) -> str:
    if node.constant is not None and not node.shape:
        return number(node.constant, dtype)
    return text if node.dtype == dtype else cast(text, dtype)


def cast(text: str, dtype: np.dtype[Any]) -> str:
    return f"({text} != 0)" if dtype.kind == "b" else f"{dtype.name}({text})"


def number(constant: Any, dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return f"boolean({bool(constant)})"
    return f"{dtype.name}({float(constant) if dtype.kind == 'f' else int(constant)!r})"


def type_name(dtype: np.dtype[Any]) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name
