"""One operation as a Python expression, on NumPy arrays and scalars."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Node
from tinygrad_lite.compiler.source import Namespace
from tinygrad_lite.protocol.dispatch import IMPLEMENTATIONS

SIGNS: dict[Any, str] = {
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.truediv: "{} / {}",
    operator.pow: "{} ** {}",
    operator.neg: "-{}",
    operator.lt: "{} < {}",
    operator.le: "{} <= {}",
    operator.gt: "{} > {}",
    operator.ge: "{} >= {}",
    operator.eq: "{} == {}",
    operator.ne: "{} != {}",
    operator.and_: "{} & {}",
    operator.or_: "{} | {}",
    operator.xor: "{} ^ {}",
    abs: "abs({})",
}

# Choices between scalars, spelled so that a NaN comes out as it does from NumPy.
CHOICES = {
    "maximum": "{0} if {0} >= {1} or {0} != {0} else {1}",
    "minimum": "{0} if {0} <= {1} or {0} != {0} else {1}",
    "where": "{1} if {0} else {2}",
    "zero_nan": "{0} if {0} == {0} or {1} else {zero}",
}

_NEVER_VIEWS = {"where", "astype", "stack", "concatenate", "scatter", "solve", "convolve"}
_NEVER_VIEWS |= {"uniform", "unfold", "fold", "window_max", "first_winners"}


def may_be_view(node: Node) -> bool:
    """Might its forward function return an input's memory? In doubt, yes."""
    return node.op is not None and not node.op.custom and node.name not in _NEVER_VIEWS


def builtin_name(node: Node) -> str:
    """The operation's name, unless a user chose it."""
    return "" if node.op is None or node.op.custom else node.name


def ufunc_of(node: Node) -> np.ufunc | None:
    ufunc = getattr(np, builtin_name(node), None)
    return ufunc if isinstance(ufunc, np.ufunc) and IMPLEMENTATIONS.get(ufunc) is node.op else None


def loop_dtypes(node: Node) -> tuple[np.dtype[Any], ...]:
    """The dtype to which an elementwise operation converts each input before it computes."""
    ufunc = ufunc_of(node)
    if ufunc is not None:
        given = [arg.kind if arg.kind in (float, int) else arg.dtype for arg in node.args]
        if not all(arg.weak for arg in node.args):
            return tuple(ufunc.resolve_dtypes((*given, None))[:-1])
        return tuple(ufunc.resolve_dtypes((*[arg.dtype for arg in node.args], None))[:-1])
    if node.name == "where":
        return np.dtype(bool), node.dtype, node.dtype
    if node.name == "zero_nan":
        return node.dtype, node.args[1].dtype
    return (node.dtype,)


def forward_call(node: Node, args: list[str], names: Namespace) -> str:
    """The primitive's own forward function: right for every operation, if not the quickest."""
    assert node.op is not None
    if node.op.custom:
        return f"{names.bind(_same_shape_always(node), 'custom')}({', '.join(args)})"
    if node.name == "transpose" and node.static["axes"] == (1, 0):
        return f"{args[0]}.T"
    if node.name == "reshape" and node.shape:
        return f"{args[0]}.reshape({node.shape})"
    if node.name == "astype" and node.shape:
        return f"{args[0]}.astype({names.bind(node.dtype, f'{node.dtype.name}_')})"
    if node.name == "getitem" and len(args) == 1 and node.shape:
        return f"{args[0]}[{names.literal(node.static['template'])}]"
    keywords = [f"{key}={names.literal(item)}" for key, item in node.static.items()]
    call = f"{names.bind(node.op.forward, f'{node.name}_')}({', '.join(args + keywords)})"
    return call if node.shape or node.weak or node.op.impure else f"{call}[()]"


def _same_shape_always(node: Node) -> Callable[..., Any]:
    op, static, expected = node.op, node.static, (node.shape, node.dtype)
    assert op is not None

    def call(*args: Any) -> Any:
        out = op.forward(*args, **static)
        if (out.shape, out.dtype) != expected:
            raise JitError(
                f"jit: {op.name} returned {out.dtype} {out.shape}, but {expected[1]} {expected[0]} "
                "when it was traced. Its shape and dtype may not depend on the numbers."
            )
        return out

    return call
