"""Work that a program need not do. Every rewrite keeps NaN, infinity and the dtype as they were.

The tracer itself folds constants and merges repeated operations, as it meets them.
"""

from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import Node, Program


def rewrite(node: Node, args: tuple[Any, ...]) -> Any:
    """A cheaper way to the same numbers, from the stand-ins and constants `args`, or None."""
    name = node.name
    if node.op is None or node.op.custom:
        return None
    if (
        name == "power"
        and _is(node.args[1], 2)
        and _same_type(node.args[0], node)
        and not node.weak
    ):
        return args[0] * args[0]
    for at, arg in enumerate(node.args[: 2 if name == "multiply" else 1]):
        if _same_type(arg, node) and _changes_nothing(name, node, at):
            return args[at]
    return None


def _changes_nothing(name: str, node: Node, at: int) -> bool:
    """Is the result just the input at this position, given that shape and dtype agree?"""
    if name in ("multiply", "divide", "power"):
        return _is(node.args[1 - at], 1)
    if name == "zero_nan":
        return _nothing_to_mask(*node.args)
    if name == "sum":
        return not node.shape
    return name in ("astype", "broadcast_to", "positive", "reshape")


def _nothing_to_mask(result: Node, factor: Node) -> bool:
    """Can we tell that `result` is never NaN where `factor` is 0?"""
    if factor.constant is not None and np.all(factor.constant != 0):
        return True
    while result.name == "zero_nan":  # which only takes NaNs away
        result = result.args[0]
    if result.name == "negative":
        result = result.args[0]
    if result.name == "multiply" and factor in result.args:
        return _is_finite(result.args[1 - result.args.index(factor)])
    if result.name == "where":
        return all(choice is factor or _is_finite(choice) for choice in result.args[1:])
    return result is factor


def _is_finite(node: Node) -> bool:
    if node.constant is not None:
        return bool(np.all(np.abs(node.constant) < 6e4))  # finite in every float dtype
    return node.dtype.kind != "f"


def _is(node: Node, number: int) -> bool:
    if node.constant is None:
        return False
    return bool(np.all(node.constant == number) if node.shape else node.constant == number)


def _same_type(one: Node, other: Node) -> bool:
    return one.kind is other.kind and one.shape == other.shape and one.dtype == other.dtype


def drop_dead_code(program: Program) -> None:
    """Keep what an output needs, and whatever may raise on bad data or draws random numbers."""
    needed = set(program.outputs())
    for node in reversed(program.instructions):
        assert node.op is not None
        checks_indices = node.name == "getitem" and len(node.args) > 1
        if node in needed or node.op.impure or node.op.custom or checks_indices:
            needed.add(node)
            needed.update(node.args)
    program.instructions = [node for node in program.instructions if node in needed]
