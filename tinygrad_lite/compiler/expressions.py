"""One operation as a Python expression, on NumPy arrays and scalars."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Variable
from tinygrad_lite.compiler.source import Namespace
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import getitem
from tinygrad_lite.ops.shapes import reshape, transpose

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


def loop_dtypes(node: Variable) -> tuple[np.dtype[Any], ...]:
    """The dtype to which an elementwise operation converts each input before it computes."""
    if ufunc := node.op.ufunc:
        yields = not all(arg.weak for arg in node.args)  # a Python number, to NumPy's beside it
        given = [x.kind if yields and x.kind in (float, int) else x.dtype for x in node.args]
        return tuple(ufunc.resolve_dtypes((*given, None))[:-1])
    if choice := node.op.chooses:
        chosen = choice.then, choice.otherwise
        return tuple(node.dtype if at in chosen else np.dtype(bool) for at in range(len(node.args)))
    return (node.dtype,)


def forward_call(node: Variable, args: list[str], names: Namespace) -> str:
    """The primitive's own forward function: right for every operation, if not the quickest."""
    if node.op.custom:
        return f"{names.bind(_same_shape_always(node), 'custom')}({', '.join(args)})"
    if node.op is transpose and node.params["axes"] == (1, 0):
        return f"{args[0]}.T"
    if node.op is reshape and node.shape:
        return f"{args[0]}.reshape({node.shape})"
    if node.op is cast and node.shape:
        return f"{args[0]}.astype({names.bind(node.dtype, node.dtype.name)})"
    if node.op is getitem and len(args) == 1 and node.shape:
        return f"{args[0]}[{names.literal(node.params['template'])}]"
    keywords = [f"{key}={names.literal(item)}" for key, item in node.params.items()]
    call = f"{names.bind(node.op.forward, node.op.name)}({', '.join(args + keywords)})"
    return call if node.shape or node.weak or node.op.impure else f"{call}[()]"


def _same_shape_always(node: Variable) -> Callable[..., Any]:
    op, params, expected = node.op, node.params, (node.shape, node.dtype)

    def call(*args: Any) -> Any:
        out = op.forward(*args, **params)
        if (out.shape, out.dtype) != expected:
            raise JitError(
                f"jit: {op.name} returned {out.dtype} {out.shape}, but {expected[1]} {expected[0]} "
                "when it was traced. Its shape and dtype may not depend on the numbers."
            )
        return out

    return call
