"""Each operation that Numba can run, as a formula for one element."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import SIGNS, loop_dtypes
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.ops.arithmetic import cast as astype
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.products import zero_lines
from tinygrad_lite.ops.special import erf, erfc

FLOATS: set[Any] = set(map(np.dtype, ("float32", "float64")))
NARROW_INTEGERS: set[Any] = set(map(np.dtype, ("uint8", "int32")))
DTYPES = FLOATS | NARROW_INTEGERS | {np.dtype(bool), np.dtype("int64")}

# Keys are NumPy's ufuncs, or else our primitives.
_ANY_DTYPE: dict[Any, str] = {
    **dict.fromkeys([astype, np.positive, zero_lines, require], "{0}"),
    np.logical_and: "({0} != 0) & ({1} != 0)",
    np.logical_or: "({0} != 0) | ({1} != 0)",
    np.logical_not: "{0} == 0",
}
_FLOATS_ONLY: dict[Any, str] = {
    np.exp: "exp_{type}({0})",
    np.tanh: "tanh_{type}({0})",
    erf: "math.erf({0})",
    erfc: "math.erfc({0})",
}
_BUILT_IN = {np.sqrt, np.sign, np.floor, np.ceil, np.trunc, np.isnan, np.isinf, np.isfinite}
_BUILT_IN |= {np.sinh, np.cosh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh}
# Numba computes these and `power` one element at a time, so on larger arrays NumPy's loops win.
_UNVECTORISED = {np.log, np.log1p, np.log2, np.log10, np.expm1, np.exp2, np.sin, np.cos, np.tan}
_WORTH_A_DETOUR = 2048
_FLOATS_ONLY |= {ufunc: f"np.{ufunc.__name__}({{0}})" for ufunc in _BUILT_IN | _UNVECTORISED}

# Where a reduction starts, and how it takes in one more element.
REDUCTIONS: dict[Any, tuple[float, str]] = {
    np.add: (0, "add({total}, {x})"),
    np.maximum: (-math.inf, "maximum({total}, {x})"),
    np.minimum: (math.inf, "-maximum(-{total}, -{x})"),
    np.logical_and: (True, "{total} & {x}"),
    np.logical_or: (False, "{total} | {x}"),
}


def operands(node: Variable) -> tuple[Variable, ...]:
    """The inputs that a loop reads. A check needs its evidence only once it has failed."""
    return node.args[:1] if node.op in (require, zero_lines) else node.args


def loop_shape(node: Variable) -> tuple[int, ...]:
    return node.args[0].shape if node.op.reduces or node.op is require else node.shape


def can_loop(node: Variable) -> bool:
    if 0 in loop_shape(node) or any(part.dtype not in DTYPES for part in (node, *operands(node))):
        return False
    if node.op.reduces:
        return node.op.reduces not in (np.maximum, np.minimum) or node.dtype in FLOATS
    is_slow = node.op.ufunc in (*_UNVECTORISED, np.power) and node.size > _WORTH_A_DETOUR
    return not is_slow and _template(node) is not None


def _template(node: Variable) -> str | None:
    op, key = node.op, node.op.ufunc or node.op
    template = _ANY_DTYPE.get(key) or _FLOATS_ONLY.get(key) or SIGNS.get(op.forward)
    if op.chooses:
        when, then, otherwise = op.chooses
        other = "{type}(0)" if otherwise is None else f"{{{otherwise}}}"
        template = f"select(({') | ('.join(when)}), {{{then}}}, {other})"
    if template is None or (node.weak and node.kind is int):
        return None
    working = set(loop_dtypes(node))
    if not working <= (FLOATS if key in (*_FLOATS_ONLY, np.power, np.divide) else DTYPES):
        return None
    if op is astype and node.args[0].dtype.kind == "f" and node.dtype.kind in "iu":
        return None  # LLVM leaves NaN as an integer undefined
    integers = [abs(arg.constant or 0) for arg in node.args if arg.kind is int]
    if integers and (working & NARROW_INTEGERS or max(integers) >= 2**63):
        return None  # a Python integer may not fit
    return template


def statements(node: Variable, result: str, args: list[str]) -> list[str]:
    """Numba promotes dtypes by its own rules, so `args` must have the node's `loop_dtypes`."""
    text = str(_template(node)).format(*args, type=type_name(loop_dtypes(node)[0]))
    if not (node.op is astype or (node.dtype.kind == "f" and node.op.forward in SIGNS)):
        text = f"{type_name(node.dtype)}({text})"
    if node.op is require:
        return [f"{result} = {text}", f"failed[0] |= not {result}"]
    # Python would raise, or there is work to do that only the other back end does.
    is_checked = (node.weak and node.op.ufunc in (np.divide, np.power)) or node.op is zero_lines
    return [f"{result} = {text}", *[f"failed[0] |= not np.isfinite({result})"] * is_checked]


def converted(node: Variable, text: str, dtype: np.dtype[Any]) -> str:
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
