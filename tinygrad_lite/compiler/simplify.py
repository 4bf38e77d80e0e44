"""Work that a program need not do. Every rewrite keeps NaN, infinity and the dtype as they were.

The tracer itself folds constants and merges repeated operations, as it meets them.
"""

from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Primitive
from tinygrad_lite.ops.arithmetic import cast, divide, multiply, positive, power
from tinygrad_lite.ops.indexing import getitem
from tinygrad_lite.ops.masking import by_matrix
from tinygrad_lite.ops.reductions import sum_op
from tinygrad_lite.ops.shapes import broadcast_to, reshape
from tinygrad_lite.ops.writing import sources

_MAY_CHANGE_NOTHING = {cast, broadcast_to, positive, reshape, sum_op}


def rewrite(node: Variable, args: tuple[Any, ...]) -> Any:
    """A cheaper way to the same numbers, from the stand-ins and constants `args`, or None."""
    op = node.op
    if op in _MAY_CHANGE_NOTHING and _same_type(node.args[0], node):
        return None if op is sum_op and node.shape else args[0]
    if op in (multiply, divide, power):
        a, b = node.args
        if _is(b, 1) and _same_type(a, node):
            return args[0]
        if op is multiply and _is(a, 1) and _same_type(b, node):
            return args[1]
        if op is power and _is(b, 2) and _same_type(a, node) and not node.weak:
            return args[0] * args[0]
    return None


def _is(node: Variable, number: int) -> bool:
    if node.constant is None:
        return False
    return bool(np.all(node.constant == number) if node.shape else node.constant == number)


def _same_type(one: Variable, other: Variable) -> bool:
    return one.kind is other.kind and one.shape == other.shape and one.dtype == other.dtype


def may_fail(op: Primitive, args: tuple[Variable, ...]) -> bool:
    """Might it raise on some numbers and not on others? A function may count on that."""
    if op.ufunc in (np.divide, np.floor_divide, np.remainder, np.power):
        return all(arg.weak or arg.dtype.kind != "f" for arg in args)
    is_indexed = op is sources or (op is getitem and len(args) > 1)
    return op.impure or op.custom or op.masking is by_matrix or is_indexed


def drop_dead_code(program: Program) -> None:
    """Keep what an output needs, and whatever may raise on bad data or draws random numbers."""
    needed = set(program.outputs())
    for node in reversed(program.instructions):
        if node in needed or may_fail(node.op, node.args):
            needed.add(node)
            needed.update(node.args)
    program.instructions = [node for node in program.instructions if node in needed]
