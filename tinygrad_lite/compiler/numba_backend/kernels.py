"""The source of each kernel: a few plain loops over pointers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.compiler.expressions import loop_dtypes
from tinygrad_lite.compiler.numba_backend import formulas
from tinygrad_lite.compiler.numba_backend.formulas import REDUCTIONS
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, c_strides
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.compiler.source import indent
from tinygrad_lite.ops.indexing import getitem
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.reductions import reduced_axes

# LLVM unrolls an inner loop whose length it knows, and then vectorises the loop around it. That is
# best for rows shorter than this, and up to 7 times as slow for longer ones, whose length is `m`.
SHORT = 8


class Kernel(NamedTuple):
    """The outermost length `n` is an argument, so arrays of many sizes share one kernel."""

    source: str
    lengths: tuple[int, int]  # `n`, and the innermost length `m`
    operands: list[Variable]  # what its pointers point at, after the one to the flag `failed`


def _kernel(parameters: dict[Variable, str], lengths: Sequence[int], body: list[str]) -> Kernel:
    head = f"def kernel(n, m, failed, {', '.join(parameters.values())}):"
    return Kernel(
        "\n".join([head, *indent(["no_overlap()", *body]), ""]),
        (lengths[0], lengths[-1]),
        list(parameters),
    )


def _strides(
    node: Variable, shape: tuple[int, ...], schedule: Schedule, is_output: bool
) -> list[int]:
    """How far each axis of the loop moves through `node`: 0 where it is broadcast or reduced."""
    own, strides = node.shape, schedule.view(node).strides
    if is_output and node.op.reduces:
        gone = reduced_axes(np.broadcast_to(0, shape), node.params["axis"]) if shape else ()
        own = tuple(1 if axis in gone else length for axis, length in enumerate(shape))
        strides = c_strides(own)
    moving = [stride if length > 1 else 0 for length, stride in zip(own, strides, strict=True)]
    return [0] * (len(shape) - len(own)) + moving


def _loop_order(shape: tuple[int, ...], strides: list[list[int]]) -> list[int]:
    """For images, the order in which the first full-size operand lies in memory."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    leader = next((each for each in strides if all(each[axis] for axis in axes)), None)
    return sorted(axes, key=lambda axis: -abs(leader[axis])) if leader and len(axes) > 2 else axes


def _merge_axes(shape: tuple[int, ...], strides: list[list[int]]) -> list[tuple[int, list[int]]]:
    """The length and strides of each loop. Axes that every operand steps through evenly are one."""
    loops: list[tuple[int, list[int]]] = []
    for axis in _loop_order(shape, strides):
        length, steps = shape[axis], [each[axis] for each in strides]
        if loops and loops[-1][1] == [step * length for step in steps]:
            length *= loops.pop()[0]
        loops.append((length, steps))
    return loops or [(1, [0] * len(strides))]


def _element(pointer: str, strides: Iterable[int]) -> str:
    terms = [f"i{axis}" + f" * {step}" * (step != 1) for axis, step in enumerate(strides) if step]
    return f"{pointer}[{' + '.join(terms) or 0}]"


def _nested(
    lengths: Sequence[int], inside: list[str], before: Iterable[str] = (), after: Iterable[str] = ()
) -> list[str]:
    """Loops around `inside`, with `before` and `after` around the innermost."""
    bounds = ["n", *map(str, lengths[1:])]
    is_too_big_to_unroll = lengths[-1] >= 32 and any("exp_" in x or "tanh_" in x for x in inside)
    if len(lengths) > 1 and lengths[-1] >= SHORT and not is_too_big_to_unroll:
        bounds[-1] = "m"
    *outer, innermost = (f"for i{axis} in range({bound}):" for axis, bound in enumerate(bounds))
    body = [*before, innermost, *indent(inside), *after]
    for header in reversed(outer):
        body = [header, *indent(body)]
    return body


class FusedLoop:
    """One pass that computes all of a step's nodes, and writes out those in `stored`."""

    def __init__(self, step: Step, schedule: Schedule, stored: set[Variable]) -> None:
        assert step.shape is not None
        outside = [arg for arg in dict.fromkeys(step.inputs) if arg not in step.nodes]
        self.loaded = [arg for arg in outside if arg.shape or arg.constant is None]
        self.nodes, self.written = step.nodes, [node for node in step.nodes if node in stored]
        self.names = {node: f"v{at}" for at, node in enumerate(self.loaded + step.nodes)}
        self.pointers = {node: f"in{at}" for at, node in enumerate(self.loaded)}
        self.pointers |= {node: f"out{at}" for at, node in enumerate(self.written)}
        strides = [_strides(n, step.shape, schedule, n in self.written) for n in self.pointers]
        self.lengths, steps = zip(*_merge_axes(step.shape, strides), strict=True)
        self.moves = {node: [each[at] for each in steps] for at, node in enumerate(self.pointers)}
        self.setup: list[str] = []  # before all the loops
        self.before: list[str] = []  # before the innermost one
        self.inside = [f"{self.names[node]} = {self.load(node)}" for node in self.loaded]
        self.after: list[str] = []

    def element(self, node: Variable) -> str:
        return _element(self.pointers[node], self.moves[node])

    def load(self, node: Variable) -> str:
        """Truth values lie in memory as bytes."""
        return f"({self.element(node)} != 0)" if node.dtype == bool else self.element(node)

    def first_input(self, node: Variable, dtype: np.dtype[Any]) -> str:
        return formulas.converted(node.args[0], self.names.get(node.args[0], ""), dtype)

    def compute(self, node: Variable) -> None:
        name, operands = self.names[node], formulas.operands(node)
        texts = [self.names.get(arg, "") for arg in operands]
        args = list(map(formulas.converted, operands, texts, loop_dtypes(node)))
        self.inside.append(f"{name} = {formulas.formula(node, args)}")
        if node in self.written:
            self.inside.append(f"{self.element(node)} = {name}")
        self.inside += formulas.checks(node, name)

    def reduce(self, node: Variable) -> None:
        (start, combine), moves = REDUCTIONS[node.op.reduces], self.moves[node]
        count = math.prod(node.shape)
        size = f"n * {moves[0]}" if self.lengths[0] * moves[0] == count else count
        fill = f"{self.pointers[node]}[i] = {formulas.number(start, node.dtype)}"
        self.setup += [f"for i in range({size}):", f"    {fill}"]

        def add_to_result(term: str) -> str:
            return f"{self.element(node)} = {combine.format(total=self.load(node), x=term)}"

        if moves[-1]:
            self.inside.append(add_to_result(self.first_input(node, node.dtype)))
            return
        # A running total in a register. In float64, a long sum stays as accurate as NumPy's.
        is_float_sum = node.op.reduces is np.add and node.dtype.kind == "f"
        total, dtype = self.names[node], np.dtype(float) if is_float_sum else node.dtype
        self.before.append(f"{total} = {formulas.number(start, dtype)}")
        term = self.first_input(node, dtype)
        self.inside.append(f"{total} = {combine.format(total=total, x=term)}")
        self.after.append(add_to_result(formulas.cast(total, node.dtype)))

    def kernel(self) -> Kernel:
        for node in self.nodes:
            if node.op is require:
                self.inside.append(f"failed[0] |= not {self.first_input(node, np.dtype(bool))}")
            elif not node.op.reduces:
                self.compute(node)
            elif node in self.written:
                self.reduce(node)
        body = _nested(self.lengths, self.inside, self.before, self.after)
        return _kernel(self.pointers, self.lengths, self.setup + body)


def move_loop(step: Step, schedule: Schedule) -> Kernel:
    """Copy an array into a part of another, or add it there."""
    source, target = step.inputs
    adds = step.kind == "add"
    # Parts that are added may overlap, and then only their source has an order to follow.
    pointers = {source: "source", target: "out"} if adds else {target: "out", source: "source"}
    strides = [_strides(node, target.shape, schedule, False) for node in pointers]
    lengths, steps = zip(*_merge_axes(target.shape, strides), strict=True)
    element = {
        name: _element(name, moves)
        for name, moves in zip(pointers.values(), zip(*steps, strict=True), strict=True)
    }
    sign = "=" if not adds else "|=" if target.dtype == bool else "+="
    move = f"{element['out']} {sign} {formulas.cast(element['source'], target.dtype)}"
    return _kernel(pointers, lengths, _nested(lengths, [move]))


def table_loop(step: Step, codes: dict[str, int]) -> Kernel:
    """Work through a table of operations on scalars. LLVM makes one jump of all the tests."""
    (registers,), (rows, constants) = step.nodes, step.inputs
    body = ["code, a, b, c = rows[4 * i], rows[4 * i + 1], rows[4 * i + 2], rows[4 * i + 3]"]
    for statement, code in codes.items():
        body += [f"{'el' * bool(code)}if code == {code}:", f"    {statement}"]
    pointers = {rows: "rows", constants: "constants", registers: "r"}
    return _kernel(pointers, registers.shape, ["for i in range(n):", *indent(body)])


def kernel_for(step: Step, schedule: Schedule, stored: set[Variable]) -> Kernel:
    if step.kind == "loop":
        return FusedLoop(step, schedule, stored).kernel()
    if step.kind == "table":
        return table_loop(step, schedule.statements.codes)
    return row_loop(step) if step.kind == "rows" else move_loop(step, schedule)


def row_loop(step: Step) -> Kernel:
    """`table[indices]`, or the scatter that is its gradient."""
    (node,), (source, indices) = step.nodes, step.inputs
    picks = node.op is getitem
    rows, *rest = (source if picks else node).shape
    width = math.prod(rest)
    in_table, in_order = f"row * {width} + j", f"i * {width} + j"
    move = (
        f"out[{in_order}] = source[{in_table}]"
        if picks
        else f"out[{in_table}] += source[{in_order}]"
    )
    body = [
        *([] if picks else [f"for i in range({rows * width}):", "    out[i] = 0"]),
        "for i in range(n):",
        "    row = int64(indices[i])",
        f"    row += {rows} * (row < 0)",
        f"    if not 0 <= row < {rows}:",
        "        failed[0] = 1",
        "        return",
        f"    for j in range({width}):",
        f"        {move}",
    ]
    return _kernel(
        {source: "source", indices: "indices", node: "out"}, [math.prod(indices.shape)], body
    )
