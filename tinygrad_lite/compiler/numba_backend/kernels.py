"""The source of each kernel: a few plain loops over pointers."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import loop_dtypes
from tinygrad_lite.compiler.numba_backend import formulas
from tinygrad_lite.compiler.numba_backend.schedule import Call, Schedule, Step, c_strides, constant
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.compiler.source import indent
from tinygrad_lite.ops.reductions import reduced_axes

# LLVM unrolls an inner loop whose length it knows, and then vectorises the loop around it. That is
# best for rows shorter than this, and up to 7 times as slow for longer ones, whose length is `m`.
SHORT = 8

Pointers = dict[Variable, str]  # a kernel's arrays, and what it calls them


def kernel(schedule: Schedule, pointers: Pointers, n: int, m: int, body: list[str]) -> Call:
    """The lengths `n` and `m` are arguments, so that arrays of many sizes share one kernel."""
    head = f"def kernel(n, m, failed, {', '.join(pointers.values())}):"
    source = "\n".join([head, *indent(["no_overlap()", *body]), ""])
    return Call(source, list(map(schedule.view, pointers)), (n, m))


class Nest:
    """Nested loops over `shape`, whose lines are yet to be filled in. `totals` are reduced."""

    def __init__(
        self, schedule: Schedule, shape: Any, pointers: Pointers, totals: Any = ()
    ) -> None:
        self.schedule, self.shape, self.pointers = schedule, shape, pointers
        strides = [self.strides_of(node, node in totals) for node in pointers]
        axes = [axis for axis, length in enumerate(shape) if length > 1]
        leader = next((each for each in strides if all(each[axis] for axis in axes)), None)
        if leader and len(axes) > 2:  # images go in the order of the first full-size operand
            axes.sort(key=lambda axis: -abs(leader[axis]))
        loops: list[tuple[int, list[int]]] = []
        for axis in axes:  # those that every operand steps through evenly make one loop
            length, steps = shape[axis], [each[axis] for each in strides]
            if loops and loops[-1][1] == [step * length for step in steps]:
                length *= loops.pop()[0]
            loops.append((length, steps))
        self.lengths, moves = zip(*(loops or [(1, [0] * len(strides))]), strict=True)
        self.moves = dict(zip(pointers, zip(*moves, strict=True), strict=True))
        self.setup: list[str] = []  # before all the loops
        self.before: list[str] = []  # before the innermost one
        self.inside: list[str] = []
        self.after: list[str] = []

    def strides_of(self, node: Variable, is_total: bool) -> list[int]:
        """How far each axis moves through `node`: 0 where it is broadcast or reduced."""
        shape, own, strides = self.shape, node.shape, self.schedule.view(node).strides
        if is_total:
            gone = reduced_axes(np.broadcast_to(0, shape), node.params["axis"]) if shape else ()
            own = tuple(1 if axis in gone else length for axis, length in enumerate(shape))
            strides = c_strides(own)
        moving = [stride if length > 1 else 0 for length, stride in zip(own, strides, strict=True)]
        return [0] * (len(shape) - len(own)) + moving

    def element(self, node: Variable) -> str:
        moves = enumerate(self.moves[node])
        terms = [f"i{axis}" + f" * {step}" * (step != 1) for axis, step in moves if step]
        return f"{self.pointers[node]}[{' + '.join(terms) or 0}]"

    def load(self, node: Variable) -> str:
        """Truth values lie in memory as bytes."""
        return f"({self.element(node)} != 0)" if node.dtype == bool else self.element(node)

    def reduce(self, node: Variable, total: str, term: str) -> None:
        """Take `term` into a reduction, for which the variable `total` is free."""
        (start, combine), moves = formulas.REDUCTIONS[node.op.reduces], self.moves[node]
        size = f"n * {moves[0]}" if self.lengths[0] * moves[0] == node.size else node.size
        fill = f"{self.pointers[node]}[i] = {formulas.number(start, node.dtype)}"
        self.setup += [f"for i in range({size}):", f"    {fill}"]
        add_to_result = f"{self.element(node)} = {combine.format(total=self.load(node), x='{}')}"
        if moves[-1]:
            term = formulas.converted(node.args[0], term, node.dtype)
            return self.inside.append(add_to_result.format(term))
        # A running total in a register. In float64, a long sum stays as accurate as NumPy's.
        is_float_sum = node.op.reduces is np.add and node.dtype.kind == "f"
        dtype = np.dtype(float) if is_float_sum else node.dtype
        term = formulas.converted(node.args[0], term, dtype)
        self.before.append(f"{total} = {formulas.number(start, dtype)}")
        self.inside.append(f"{total} = {combine.format(total=total, x=term)}")
        self.after.append(add_to_result.format(formulas.cast(total, node.dtype)))

    def call(self) -> Call:
        n, m, bounds = self.lengths[0], self.lengths[-1], ["n", *self.lengths[1:]]
        if len(bounds) > 1 and m >= SHORT:
            bounds[-1] = "m"
        *outer, header = (f"for i{axis} in range({bound}):" for axis, bound in enumerate(bounds))
        body = [*self.before, header, *indent(self.inside), *self.after]
        for header in reversed(outer):
            body = [header, *indent(body)]
        return kernel(self.schedule, self.pointers, n, m, self.setup + body)


def fused_loop(schedule: Schedule, step: Step, stored: set[Variable]) -> Call:
    """One pass that computes all of a step's nodes, and writes out those in `stored`."""
    outside = [arg for arg in dict.fromkeys(step.inputs) if arg not in step.nodes]
    loaded = [arg for arg in outside if arg.shape or arg.constant is None]
    written = [node for node in step.nodes if node in stored]
    names = {node: f"v{at}" for at, node in enumerate(loaded + step.nodes)}
    pointers = {node: f"in{at}" for at, node in enumerate(loaded)}
    pointers |= {node: f"out{at}" for at, node in enumerate(written)}
    nest = Nest(schedule, step.shape, pointers, [node for node in written if node.op.reduces])
    nest.inside += [f"{names[node]} = {nest.load(node)}" for node in loaded]
    for node in step.nodes:
        args = formulas.operands(node)
        texts = [names.get(arg, "") for arg in args]
        if not node.op.reduces:
            texts = list(map(formulas.converted, args, texts, loop_dtypes(node)))
            nest.inside += formulas.statements(node, names[node], texts)
            nest.inside += [f"{nest.element(node)} = {names[node]}"] if node in stored else []
        elif node in stored:
            nest.reduce(node, names[node], texts[0])
    return nest.call()


def move(schedule: Schedule, source: Variable, target: Variable, adds: bool = False) -> None:
    """Copy or add to `target`, which is all or part of an array that is made in several steps."""
    if 0 in target.shape:
        return
    if source.constant is not None:
        source = constant(source.constant, target.dtype)
    # Parts that are added may overlap, and then only their source has an order to follow.
    pointers = {source: "source", target: "out"} if adds else {target: "out", source: "source"}
    nest = Nest(schedule, target.shape, pointers)
    sign = _plus(target) if adds else "="
    term = formulas.cast(nest.element(source), target.dtype)
    nest.inside.append(f"{nest.element(target)} {sign} {term}")
    schedule.append(Step([schedule.root(target)], [source], [nest.call()]))


def move_rows(schedule: Schedule, node: Variable, args: Iterable[Variable], picks: bool) -> None:
    """`table[indices]` if it `picks`, or else the scatter that is its gradient."""
    source, indices = map(schedule.in_c_order, args)
    rows, *rest = (source if picks else node).shape
    width = math.prod(rest)
    in_table, in_order = f"[row * {width} + j]", f"[i * {width} + j]"
    pick, add = f"out{in_order} = source{in_table}", f"out{in_table} {_plus(node)} source{in_order}"
    body = [
        *([] if picks else [f"for i in range(m * {width}):", "    out[i] = 0"]),
        "for i in range(n):",
        "    row = int64(indices[i])",
        "    row += m * (row < 0)",
        "    if not 0 <= row < m:",
        "        failed[0] = 1",
        "        return",
        f"    for j in range({width}):",
        f"        {pick if picks else add}",
    ]
    pointers = {source: "source", indices: "indices", node: "out"}
    call = kernel(schedule, pointers, indices.size, rows, body)
    schedule.append(Step([node], [source, indices], [call]))


def _plus(total: Variable) -> str:
    """A byte that counted truth values would come round to 0."""
    return "|=" if total.dtype == bool else "+="
