"""Sorting a program's operations into views, fused loops, BLAS products, and the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from tinygrad_lite.compiler.numba_backend.formulas import (
    DTYPES,
    FLOATS,
    can_loop,
    loop_shape,
    operands,
)
from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import ARRAY, getitem, scatter
from tinygrad_lite.ops.shapes import broadcast_to

MAX_FUSED = 48  # Numba's compile time grows faster than a function's length
MAX_BATCH = 4096  # matrices in one batched product


class View(NamedTuple):
    """Where a node's elements lie in the array of `root`, counted in elements."""

    root: Variable
    offset: int
    strides: tuple[int, ...]


@dataclass(eq=False)
class Step:
    kind: Literal["loop", "product", "rows", "numpy"]
    nodes: list[Variable]
    inputs: list[Variable]  # what it reads; a product may read a copy of its argument
    shape: tuple[int, ...] | None = None  # of a loop
    touched: set[Variable] = field(default_factory=set)  # an upper bound on a loop's operands


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def blas_layout(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[str, int] | None:
    """How BLAS can read a matrix: transposed or not, and the step between its rows."""
    (rows, columns), (down, across) = shape[-2:], strides[-2:]
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return "N", down if rows > 1 else columns
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return "T", across if columns > 1 else rows
    return None


class Schedule:
    """The steps, in order, with a copy added wherever an input lies awkwardly in memory."""

    def __init__(self, program: Program) -> None:
        self.steps: list[Step] = []
        self.position: dict[Variable, int] = {}  # the step that computes each node
        self.views: dict[Variable, View] = {}
        self.users: dict[Variable, int] = {}
        for node in (*program.outputs(), *(a for n in program.instructions for a in n.args)):
            self.users[node] = self.users.get(node, 0) + 1
        # Arithmetic on scalar inputs, such as Adam's corrections, would cut the loops in two.
        early = {node for node in program.inputs() if not node.shape}
        for node in program.instructions:
            simple = all(a in early or (a.constant is not None and not a.shape) for a in node.args)
            if simple and not node.shape and not (node.op.impure or node.op.custom):
                early.add(node)
        for node in sorted(program.instructions, key=lambda node: node not in early):
            self.add(node)

    def view(self, node: Variable) -> View:
        if node in self.views:
            return self.views[node]
        strides = c_strides(node.stored_shape)
        if node.order:
            strides = tuple(strides[node.order.index(axis)] for axis in range(len(strides)))
        return View(node, 0, strides)

    def copy_of(self, node: Variable, dtype: Any) -> Variable:
        copy = Variable(np.ndarray, node.shape, dtype, cast, (node,), {"dtype": dtype})
        self.add(copy)
        return copy

    def add(self, node: Variable) -> None:
        rearranges = node.op.rearranges and node.op.aliases
        if node.op is getitem and any(type(part) is bool for part in node.params["template"]):
            rearranges = False  # x[True] is a mask
        if rearranges and len(node.args) == 1 and 0 not in node.shape and not node.args[0].weak:
            self.add_view(node)
        elif can_loop(node):
            self.add_to_loop(node)
        elif node.op.ufunc is np.matmul and _suits_blas(node):
            inputs = [self.for_blas(arg, side, node.dtype) for side, arg in enumerate(node.args)]
            self.append(Step("product", [node], inputs))
        elif node.op in (getitem, scatter) and _moves_rows(node):
            self.append(Step("rows", [node], list(map(self.in_c_order, node.args))))
        else:
            self.append(Step("numpy", [node], list(node.args)))

    def append(self, step: Step) -> None:
        self.position.update(dict.fromkeys(step.nodes, len(self.steps)))
        self.steps.append(step)

    def add_view(self, node: Variable) -> None:
        """Let NumPy rearrange an array of bytes that is laid out alike, and see where it points."""
        source = node.args[0]
        root, offset, strides = self.view(source)
        memory = np.empty(math.prod(root.shape), np.uint8)
        model = np.ndarray(source.shape, np.uint8, memory, offset, strides)
        if node.op is getitem:
            key = node.params["template"]
            result = model[key if Ellipsis in key else (*key, Ellipsis)]
        elif node.op is broadcast_to:
            result = np.broadcast_to(model, node.shape)
        else:
            result = node.op.forward(model, **node.params)
        if np.may_share_memory(result, memory):
            self.views[node] = View(root, result.ctypes.data - memory.ctypes.data, result.strides)
        else:  # NumPy had to copy, and so do we
            self.views[node] = View(self.copy_of(source, source.dtype), 0, c_strides(node.shape))

    def add_to_loop(self, node: Variable) -> None:
        """Join the loop that computes an input, or the latest, if all inputs are ready by then."""
        shape, args = loop_shape(node), operands(node)
        made_at = [self.position.get(self.view(arg).root, -1) for arg in args]
        for at in (max(made_at), len(self.steps) - 1) if shape else (max(made_at),):
            if at < 0 or self.steps[at].shape != shape:
                continue
            loop = self.steps[at]
            inside = [arg for arg, made in zip(args, made_at, strict=True) if made == at]
            if any(arg in self.views or arg.op.reduces for arg in inside):
                continue  # complete only once that loop has ended
            touched = (loop.touched | {node, *args}) - {a for a in inside if self.users.get(a) == 1}
            touched = {part for part in touched if part.constant is None or part.shape}
            if len(loop.nodes) < MAX_FUSED and len(touched) <= MAX_OPERANDS - 2:
                loop.nodes.append(node)
                loop.inputs.extend(args)
                loop.touched, self.position[node] = touched, at
                return
        self.append(Step("loop", [node], list(args), shape, {node, *args}))

    def as_matrix(self, node: Variable, side: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Shape and strides, with a vector as a row on the left or a column on the right."""
        shape, strides = node.shape, self.view(node).strides
        if len(shape) > 1:
            return shape, strides
        return ((*shape, 1), (*strides, 1)) if side else ((1, *shape), (1, *strides))

    def for_blas(self, node: Variable, side: int, dtype: Any) -> Variable:
        readable = node.dtype == dtype and blas_layout(*self.as_matrix(node, side))
        return node if readable else self.copy_of(node, dtype)

    def in_c_order(self, node: Variable) -> Variable:
        in_order = self.view(node).strides == c_strides(node.shape)
        return node if in_order else self.copy_of(node, node.dtype)


def _suits_blas(product: Variable) -> bool:
    batch = np.broadcast_shapes(*(arg.shape[:-2] for arg in product.args))
    is_empty = any(0 in arg.shape for arg in product.args)
    return product.dtype in FLOATS and not is_empty and math.prod(batch) <= MAX_BATCH


def _moves_rows(node: Variable) -> bool:
    """Is it `table[indices]`, as in an embedding, or the gradient of that?"""
    if node.params.get("templates", (node.params.get("template"),)) != ((ARRAY,),):
        return False
    source, indices = node.args
    if indices.dtype.kind not in "iu" or source.dtype != node.dtype:
        return False
    return all(
        one.shape and 0 not in one.shape and one.dtype in DTYPES for one in (node, *node.args)
    )
