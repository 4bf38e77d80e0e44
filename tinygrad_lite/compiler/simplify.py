"""Work that a program need not do. Every rewrite keeps NaN, infinity and the dtype as they were.

The tracer itself folds constants and merges repeated operations, as it meets them.
"""

from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Primitive
from tinygrad_lite.ops.arithmetic import cast, divide, multiply, positive, power
from tinygrad_lite.ops.choices import where
from tinygrad_lite.ops.indexing import getitem
from tinygrad_lite.ops.masking import by_matrix
from tinygrad_lite.ops.reductions import sum_op
from tinygrad_lite.ops.shapes import broadcast_to, reshape
from tinygrad_lite.ops.writing import sources

_REWRITTEN = {multiply, divide, power, cast, broadcast_to, positive, reshape, sum_op}


def rewrite(node: Variable, args: tuple[Any, ...]) -> Any:
    """A cheaper way to the same numbers, from the stand-ins and constants `args`, or None."""
    if node.op not in _REWRITTEN:
        return None
    if node.op is power and _is(node.args[1], 2) and _same_type(node.args[0], node):
        return None if node.weak else args[0] * args[0]
    for at, arg in enumerate(node.args[: 2 if node.op is multiply else 1]):
        if _changes_nothing(node, at) and _same_type(arg, node):
            return args[at]
    return None


def narrowed(op: Primitive, args: tuple[Variable, ...], shape: Any) -> tuple[Variable, ...]:
    """The inputs of an elementwise operation, less the broadcasting that it can do itself."""
    for at, arg in enumerate(args if op.ufunc or op is where else ()):
        if arg.op is broadcast_to and not arg.args[0].weak:
            smaller = (*args[:at], arg.args[0], *args[at + 1 :])
            if np.broadcast_shapes(*(one.shape for one in smaller)) == shape:
                args = smaller
    return args


def _changes_nothing(node: Variable, at: int) -> bool:
    """Is the result just the input at this position, given that shape and dtype agree?"""
    if node.op in (multiply, divide, power):
        return _is(node.args[1 - at], 1)
    return node.op is not sum_op or not node.shape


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
