"""The source of each kernel: a few plain loops over pointers."""

import math
from typing import NamedTuple

import numpy as np

from tinygrad_lite.compiler.native import formulas
from tinygrad_lite.compiler.native.formulas import REDUCTIONS, is_reduction, operands
from tinygrad_lite.compiler.native.schedule import Schedule, Step, c_strides
from tinygrad_lite.compiler.program import Node
from tinygrad_lite.compiler.source import indent
from tinygrad_lite.ops.reductions import reduced_axes


class Kernel(NamedTuple):
    """The outermost length `n` is an argument, so arrays of many sizes share one compiled kernel."""

    source: str
    n: int
    operands: list[Node]  # what its pointers point at, after the one to the flag `failed`


def _kernel(parameters: dict[Node, str], n: int, body: list[str]) -> Kernel:
    head = f"def kernel(n, failed, {', '.join(parameters.values())}):"
    return Kernel("\n".join([head, *indent(body), ""]), n, list(parameters))


def _load(element: str, node: Node) -> str:
    """Truth values lie in memory as bytes."""
    return f"({element} != 0)" if node.dtype == bool else element


def _loop_strides(
    node: Node, shape: tuple[int, ...], schedule: Schedule, is_output: bool
) -> list[int]:
    """How far each axis of the loop moves through `node`: 0 where it is broadcast or reduced."""
    own, strides = node.shape, schedule.view(node).strides
    if is_output and is_reduction(node):
        gone = reduced_axes(np.broadcast_to(0, shape), node.static["axis"]) if shape else ()
        own = tuple(1 if axis in gone else length for axis, length in enumerate(shape))
        strides = c_strides(own)
    moving = [stride if length > 1 else 0 for length, stride in zip(own, strides, strict=True)]
    return [0] * (len(shape) - len(own)) + moving


def _merge_axes(shape: tuple[int, ...], strides: list[list[int]]) -> list[tuple[int, list[int]]]:
    """The length and strides of each loop. Axes that every operand steps through evenly are one."""
    loops: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(shape):
        steps = [each[axis] for each in strides]
        if length == 1:
            continue
        if loops and loops[-1][1] == [step * length for step in steps]:
            length *= loops.pop()[0]
        loops.append((length, steps))
    return loops or [(1, [0] * len(strides))]


def fused_loop(step: Step, schedule: Schedule, stored: set[Node]) -> Kernel:
    """One pass that computes all the step's nodes, and writes out those in `stored`."""
    assert step.shape is not None
    loaded = [
        a
        for a in dict.fromkeys(step.inputs)
        if a not in step.nodes and (a.shape or a.constant is None)
    ]
    written = [node for node in step.nodes if node in stored]
    pointers = {node: f"in{at}" for at, node in enumerate(loaded)}
    pointers |= {node: f"out{at}" for at, node in enumerate(written)}
    strides = [_loop_strides(node, step.shape, schedule, node in written) for node in pointers]
    loops = _merge_axes(step.shape, strides)
    moves = {node: [steps[at] for _, steps in loops] for at, node in enumerate(pointers)}

    def element(node: Node) -> str:
        terms = [
            f"i{axis}" + f" * {move}" * (move != 1) for axis, move in enumerate(moves[node]) if move
        ]
        return f"{pointers[node]}[{' + '.join(terms) or 0}]"

    names = {node: f"v{at}" for at, node in enumerate(loaded + step.nodes)}
    setup: list[str] = []
    before: list[str] = []  # these two go around the innermost loop
    after: list[str] = []
    body = [f"{names[node]} = {_load(element(node), node)}" for node in loaded]
    for node in step.nodes:
        name, texts = names[node], [names.get(arg, "") for arg in operands(node)]
        if node.name == "require":
            body.append(
                f"failed[0] |= not {formulas.converted(node.args[0], texts[0], np.dtype(bool))}"
            )
        elif not is_reduction(node):
            body.append(f"{name} = {formulas.formula(node, texts)}")
            if node in stored:
                body.append(f"{element(node)} = {name}")
            if node.weak and node.name in ("divide", "power"):
                body.append(f"failed[0] |= not np.isfinite({name})")  # where Python would raise
        elif node in stored:
            start, combine = REDUCTIONS[node.name]
            size = f"n * {moves[node][0]}" if moves[node][0] else math.prod(node.shape)
            setup += [
                f"for i in range({size}):",
                f"    {pointers[node]}[i] = {formulas.number(start, node.dtype)}",
            ]
            total, dtype = element(node), node.dtype
            if not moves[node][-1]:
                # A running total in a register. In float64, a long sum stays as accurate as NumPy's.
                total, dtype = (
                    name,
                    np.dtype(float) if dtype.kind == "f" and node.name == "sum" else dtype,
                )
                before.append(f"{name} = {formulas.number(start, dtype)}")
                after.append(
                    f"{element(node)} = {combine.format(total=_load(element(node), node), x=formulas.cast(name, node.dtype))}"
                )
            body.append(
                f"{total} = {combine.format(total=total, x=formulas.converted(node.args[0], texts[0], dtype))}"
            )

    for axis in reversed(range(len(loops))):
        body = [
            *before,
            f"for i{axis} in range({loops[axis][0] if axis else 'n'}):",
            *indent(body),
            *after,
        ]
        before = after = []
    return _kernel(pointers, loops[0][0], setup + body)


def row_loop(step: Step) -> Kernel:
    """`table[indices]`, or the scatter that is its gradient."""
    (node,), (source, indices) = step.nodes, step.inputs
    picks = node.name == "getitem"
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
        {source: "source", indices: "indices", node: "out"}, math.prod(indices.shape), body
    )
