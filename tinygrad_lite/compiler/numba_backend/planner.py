"""Sorting a program's operations into views, loops, tables, BLAS calls, and the rest."""

import numpy as np

from tinygrad_lite.compiler.numba_backend import blas, images, scalars
from tinygrad_lite.compiler.numba_backend.formulas import DTYPES, can_loop
from tinygrad_lite.compiler.numba_backend.kernels import move, move_rows
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, constant
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.ops.indexing import ARRAY, Template, getitem, scatter
from tinygrad_lite.ops.joining import concatenate, stack
from tinygrad_lite.ops.linalg import inv_lower, solve
from tinygrad_lite.ops.shapes import along, broadcast_to


def plan(program: Program) -> Schedule:
    schedule = Schedule(program)
    table, tiny = scalars.Table(schedule), set(filter(scalars.is_tiny, program.instructions))
    for node in program.instructions:
        if len(tiny) > scalars.MANY and node in tiny and table.add(node):
            continue
        if node.op.impure or node.op.custom:
            table.flush()  # its checks come first
        table.fetch(node.args)
        _add(schedule, node)
    table.fetch(program.outputs())
    table.finish()
    return schedule


def _add(schedule: Schedule, node: Variable) -> None:
    """The first way that fits: a view, a loop, BLAS, a kernel that moves data, or NumPy."""
    op, is_native = node.op, all(x.size and x.dtype in DTYPES for x in (node, *node.args))
    templates = _templates(node)
    # Integers and slices alone give views. `x[True]` is a mask.
    is_plain = not any(part == ARRAY or type(part) is bool for key in templates for part in key)
    if op.rearranges and op.aliases and is_plain and _can_be_view(node):
        schedule.identify(node, _view(schedule, node))
    elif can_loop(node):
        schedule.add_to_loop(node)
    elif is_native and op.ufunc is np.matmul and blas.can_multiply(node):
        blas.add_product(schedule, node)
    elif op in (solve, inv_lower) and blas.can_solve(schedule, node):
        blas.add_solve(schedule, node)
    elif is_native and templates == ((ARRAY,),) and _has_rows(node):
        move_rows(schedule, node, node.args, picks=op is getitem)
    elif is_native and op is scatter and is_plain:
        move(schedule, constant(0), node)
        for patch, key in zip(node.args, templates, strict=True):
            move(schedule, patch, schedule.part(node, key), adds=True)
    elif is_native and op in (stack, concatenate):
        _add_join(schedule, node)
    elif is_native and images.can_loop(node):
        images.LOOPS[op](schedule, node)
    else:
        schedule.append(Step([node], list(node.args)))


def _templates(node: Variable) -> tuple[Template, ...]:
    if node.op is scatter:
        return tuple(node.params["templates"])
    return (node.params["template"],) if node.op is getitem else ()


def _can_be_view(node: Variable) -> bool:
    return len(node.args) == 1 and node.size > 0 and not node.args[0].weak


def _view(schedule: Schedule, node: Variable) -> Variable:
    if node.op is getitem:
        return schedule.part(node.args[0], node.params["template"])
    if node.op is broadcast_to:
        return schedule.rearranged(node.args[0], lambda x: np.broadcast_to(x, node.shape))
    return schedule.rearranged(node.args[0], lambda x: node.op.forward(x, **node.params))


def _has_rows(node: Variable) -> bool:
    """Is it `table[indices]`, as in an embedding, or the gradient of that?"""
    source, indices = node.args
    has_axes = node.shape and source.shape and indices.shape
    return bool(has_axes) and indices.dtype.kind in "iu" and source.dtype == node.dtype


def _add_join(schedule: Schedule, node: Variable) -> None:
    axis, start = node.params["axis"], 0
    for arg in node.args:
        stop = start + (1 if node.op is stack else arg.shape[axis])
        key = along(axis, len(node.shape), start if node.op is stack else slice(start, stop))
        move(schedule, arg, schedule.part(node, key))
        start = stop
