"""Sorting a program's operations into views, loops, tables, BLAS calls, and the rest."""

from collections.abc import Iterable

import numpy as np

from tinygrad_lite.compiler.numba_backend import blas, scalars
from tinygrad_lite.compiler.numba_backend.formulas import DTYPES, can_loop
from tinygrad_lite.compiler.numba_backend.images import Images
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, constant, new_array
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.indexing import ARRAY, getitem, scatter
from tinygrad_lite.ops.joining import concatenate, stack
from tinygrad_lite.ops.linalg import inv_lower, solve
from tinygrad_lite.ops.shapes import along, broadcast_to


def plan(program: Program) -> Schedule:
    planner = Planner(program)
    tiny = set(filter(scalars.is_tiny, program.instructions))
    for node in _scalars_first(program):
        if not (len(tiny) > scalars.MANY and node in tiny and planner.table.add(node)):
            planner.add(node)
    planner.end_table()
    planner.fetch(program.outputs())
    return planner.schedule


def _scalars_first(program: Program) -> list[Variable]:
    """Arithmetic on scalar inputs, such as Adam's corrections, would cut the loops in two."""
    early = {node for node in program.inputs() if not node.shape}
    for node in program.instructions:
        if not (node.shape or node.op.impure or node.op.custom) and all(
            arg in early or (arg.constant is not None and not arg.shape) for arg in node.args
        ):
            early.add(node)
    return sorted(program.instructions, key=lambda node: node not in early)


class Planner:
    def __init__(self, program: Program) -> None:
        self.schedule = Schedule(program)
        self.images = Images(self.schedule, program.instructions)
        self.table = scalars.Table(self.schedule.statements)  # the one that is being filled
        self.in_registers: dict[Variable, tuple[Variable, Array]] = {}  # of the earlier tables

    def add(self, node: Variable) -> None:
        schedule, op = self.schedule, node.op
        if op.impure or op.custom:
            self.end_table()  # its checks come first
        self.fetch(node.args)
        is_native = all(0 not in x.shape and x.dtype in DTYPES for x in (node, *node.args))
        if _is_view(node):
            schedule.views[node] = schedule.view(self.view_for(node))
        elif can_loop(node):
            schedule.add_to_loop(node)
        elif op.ufunc is np.matmul and blas.can_multiply(node):
            blas.add_product(schedule, node)
        elif op in (solve, inv_lower) and blas.can_solve(schedule, node):
            blas.add_solve(schedule, node)
        elif is_native and op in (getitem, scatter) and _moves_rows(node):
            schedule.append(Step("rows", [node], list(map(schedule.in_c_order, node.args))))
        elif is_native and op in (stack, concatenate):
            self.add_join(node)
        elif is_native and op is scatter and _has_plain_indices(node):
            schedule.move(constant(0, node.dtype), node)
            for patch, key, _ in scalars.patches(node):
                schedule.move(patch, schedule.part(node, key), "add")
        elif not (is_native and self.images.add(node)):
            schedule.append(Step("numpy", [node], list(node.args)))

    def view_for(self, node: Variable) -> Variable:
        source, rearranged = node.args[0], self.schedule.rearranged
        if node.op is getitem:
            return self.schedule.part(source, node.params["template"])
        if node.op is broadcast_to:
            return rearranged(source, lambda x: np.broadcast_to(x, node.shape))
        return rearranged(source, lambda x: node.op.forward(x, **node.params))

    def add_join(self, node: Variable) -> None:
        axis, start = node.params["axis"], 0
        for arg in node.args:
            stop = start + (1 if node.op is stack else arg.shape[axis])
            key = along(axis, len(node.shape), start if node.op is stack else slice(start, stop))
            self.schedule.move(arg, self.schedule.part(node, key))
            start = stop

    def end_table(self) -> None:
        schedule, table = self.schedule, self.table
        if not table.rows:
            return
        self.table, registers = scalars.Table(schedule.statements), new_array((len(table),), float)
        self.fetch(table.given)
        for node, first in table.given.items():
            schedule.move(node, schedule.alias(registers, node.shape, first))
        inputs = [constant(table.rows, np.uint32), constant(table.constants, float)]
        schedule.append(Step("table", [registers], inputs))
        self.in_registers |= {node: (registers, at) for node, at in table.results.items()}

    def fetch(self, nodes: Iterable[Variable]) -> None:
        """Make arrays of any that a table computes."""
        schedule = self.schedule
        for node in nodes:
            if node in self.table.results:
                self.end_table()
            if node not in self.in_registers:
                continue
            registers, at = self.in_registers.pop(node)
            if node.shape:
                args = registers, constant(at, np.int64)
                found = Variable(np.ndarray, node.shape, registers.dtype, getitem, args)
                schedule.append(Step("rows", [found], list(args)))
            else:
                found = schedule.alias(registers, (), int(at))
            if node.dtype != found.dtype:
                found = schedule.copy_of(found, node.dtype)
            schedule.views[node] = schedule.view(found)


def _is_view(node: Variable) -> bool:
    if not (node.op.rearranges and node.op.aliases) or 0 in node.shape or node.args[0].weak:
        return False
    return _has_plain_indices(node) if node.op is getitem else len(node.args) == 1


def _templates(node: Variable) -> tuple[tuple[object, ...], ...]:
    return tuple(node.params["templates"]) if node.op is scatter else (node.params["template"],)


def _has_plain_indices(node: Variable) -> bool:
    """Integers and slices alone, which give views. `x[True]` is a mask."""
    return not any(part == ARRAY or type(part) is bool for key in _templates(node) for part in key)


def _moves_rows(node: Variable) -> bool:
    """Is it `table[indices]`, as in an embedding, or the gradient of that?"""
    if _templates(node) != ((ARRAY,),):
        return False
    source, indices = node.args
    has_axes = node.shape and source.shape and indices.shape
    return bool(has_axes) and indices.dtype.kind in "iu" and source.dtype == node.dtype
