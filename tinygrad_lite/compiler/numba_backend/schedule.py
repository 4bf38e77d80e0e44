"""Sorting a program's operations into views, fused loops, BLAS products, and the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_lite.compiler.numba_backend import scalars
from tinygrad_lite.compiler.numba_backend.formulas import (
    DTYPES,
    FLOATS,
    can_loop,
    loop_shape,
    operands,
)
from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import ARRAY, getitem, scatter
from tinygrad_lite.ops.joining import concatenate, stack
from tinygrad_lite.ops.shapes import along, broadcast_to
from tinygrad_lite.ops.windows import Padding, fold, unfold

MAX_FUSED = 48  # Numba's compile time grows faster than a function's length
MAX_BATCH = 4096  # matrices in one batched product


class View(NamedTuple):
    """Where a node's elements lie in the array of `root`, counted in elements."""

    root: Variable
    offset: int
    strides: tuple[int, ...]


@dataclass(eq=False)
class Step:
    kind: Literal["loop", "product", "rows", "copy", "add", "table", "numpy"]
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

        tiny = set(filter(scalars.is_tiny, program.instructions))
        self.statements = scalars.Statements()
        self.table = scalars.Table(self.statements)  # the one that is being filled
        self.in_registers: dict[Variable, tuple[Variable, Array]] = {}  # from earlier tables
        for node in sorted(program.instructions, key=lambda node: node not in early):
            if len(tiny) > scalars.MANY and node in tiny and self.table.add(node):
                continue
            if node.op.impure or node.op.custom:
                self.end_table()  # its checks come first
            self.fetch(node.args)
            self.add(node)
        self.end_table()
        self.fetch(program.outputs())

    def end_table(self) -> None:
        table, self.table = self.table, scalars.Table(self.statements)
        if not table.rows:
            return
        registers = _array((len(table),), np.dtype(float))
        for node, first in table.given.items():
            self.fetch([node])
            self.move(node, self.alias(node.shape, View(registers, first, c_strides(node.shape))))
        inputs = [_constant(table.rows, np.uint32), _constant(table.constants, float)]
        self.append(Step("table", [registers], inputs))
        for node, numbers in table.registers.items():
            if node.op and node not in table.given:
                self.in_registers[node] = registers, numbers

    def fetch(self, nodes: Iterable[Variable]) -> None:
        """Make arrays of any that a table has computed."""
        for node in nodes:
            if node.op and node in self.table.registers and node not in self.table.given:
                self.end_table()
            if node not in self.in_registers:
                continue
            registers, numbers = self.in_registers.pop(node)
            if node.shape:
                args = registers, _constant(numbers, np.int64)
                found = Variable(np.ndarray, node.shape, registers.dtype, getitem, args)
                self.append(Step("rows", [found], list(args)))
            else:
                found = self.alias((), View(registers, int(numbers), ()))
            self.views[node] = self.view(
                found if node.dtype == found.dtype else self.copy_of(found, node.dtype)
            )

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
        if node.op is getitem and not _has_plain_indices(node):
            rearranges = False
        if rearranges and len(node.args) == 1 and 0 not in node.shape and not node.args[0].weak:
            self.add_view(node)
        elif can_loop(node):
            self.add_to_loop(node)
        elif node.op.ufunc is np.matmul and _suits_blas(node):
            inputs = [self.for_blas(arg, side, node.dtype) for side, arg in enumerate(node.args)]
            self.append(Step("product", [node], inputs))
        elif node.op in (getitem, scatter) and _moves_rows(node):
            self.append(Step("rows", [node], list(map(self.in_c_order, node.args))))
        elif node.op in (stack, concatenate) and _is_native(node):
            self.add_join(node)
        elif node.op is scatter and _is_native(node) and _has_plain_indices(node):
            self.move(_constant(0, node.dtype), node)
            for patch, key, _ in scalars.patches(node):
                self.move(patch, self.part(node, key), "add")
        elif node.op in (unfold, fold) and _is_native(node):
            self.add_unfold(node) if node.op is unfold else self.add_fold(node)
        else:
            self.append(Step("numpy", [node], list(node.args)))

    def append(self, step: Step) -> None:
        self.position.update(dict.fromkeys(step.nodes, len(self.steps)))
        self.steps.append(step)

    def alias(self, shape: tuple[int, ...], view: View) -> Variable:
        node = _array(shape, view.root.dtype)
        self.views[node] = view
        return node

    def rearranged(self, source: Variable, rearrange: Callable[[Array], Array]) -> Any:
        """Let NumPy rearrange an array of bytes that is laid out alike, and see where it points.

        None if NumPy had to copy.
        """
        root, offset, strides = self.view(source)
        memory = np.empty(math.prod(root.shape), np.uint8)
        result = rearrange(np.ndarray(source.shape, np.uint8, memory, offset, strides))
        if result.size and not np.may_share_memory(result, memory):
            return None
        offset = result.ctypes.data - memory.ctypes.data
        return self.alias(result.shape, View(root, offset, result.strides))

    def part(self, whole: Variable, key: tuple[Any, ...]) -> Any:
        return self.rearranged(whole, lambda x: x[key if Ellipsis in key else (*key, Ellipsis)])

    def add_view(self, node: Variable) -> None:
        source = node.args[0]
        if node.op is getitem:
            found = self.part(source, node.params["template"])
        elif node.op is broadcast_to:
            found = self.rearranged(source, lambda x: np.broadcast_to(x, node.shape))
        else:
            found = self.rearranged(source, lambda x: node.op.forward(x, **node.params))
        self.views[node] = (
            self.views[found]
            if found
            else View(self.copy_of(source, source.dtype), 0, c_strides(node.shape))
        )

    def move(self, source: Variable, target: Variable, kind: Any = "copy") -> None:
        """Write to `target`, which is all or part of an array that is made in several steps."""
        if source.constant is not None:
            source = _constant(source.constant, target.dtype)
        if 0 not in target.shape:
            self.append(Step(kind, [self.view(target).root], [source, target]))

    def add_join(self, node: Variable) -> None:
        axis, start = node.params["axis"], 0
        for arg in node.args:
            stop = start + (1 if node.op is stack else arg.shape[axis])
            key = along(axis, len(node.shape), start if node.op is stack else slice(start, stop))
            self.move(arg, self.part(node, key))
            start = stop

    def canvas(self, images: Variable, padding: Padding) -> tuple[Variable, Variable]:
        """A padded array with the samples last, and its middle. Both have the axes of `images`."""
        (samples, channels, height, width), ((above, below), (left, right)) = images.shape, padding
        shape = channels, above + height + below, left + width + right, samples
        padded = self.rearranged(_array(shape, images.dtype), lambda x: x.transpose(3, 0, 1, 2))
        return padded, self.part(padded, np.s_[:, :, above : above + height, left : left + width])

    def windows(self, padded: Variable, params: dict[str, Any]) -> Any:
        """A view with the axes (channel, row and column in the window, row, column, sample)."""
        down, across = params["stride"]

        def slide(images: Array) -> Array:
            windows = sliding_window_view(images, params["kernel"], (2, 3))
            return windows[:, :, ::down, ::across].transpose(1, 4, 5, 2, 3, 0)

        return self.rearranged(padded, slide)

    def add_unfold(self, node: Variable) -> None:
        (images,), padding = node.args, node.params["padding"]
        padded, is_padded = images, any(map(any, padding))
        if is_padded or self.view(images).strides[0] != 1:
            padded, middle = self.canvas(images, padding)
            if is_padded:
                self.move(_constant(node.params["fill"], node.dtype), self.view(padded).root)
            self.move(images, middle)
        windows = self.windows(padded, node.params)
        self.move(windows, self.alias(windows.shape, View(node, 0, c_strides(windows.shape))))

    def add_fold(self, node: Variable) -> None:
        padded, middle = self.canvas(node, node.params["padding"])
        target = self.windows(padded, node.params)
        source = self.rearranged(node.args[0], lambda x: x.reshape(target.shape))
        self.move(_constant(0, node.dtype), self.view(padded).root)
        self.move(source, target, "add")
        self.views[node] = self.views[middle]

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


def _array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Variable:
    return Variable(np.ndarray, shape, dtype)


def _constant(numbers: Any, dtype: Any) -> Variable:
    with np.errstate(all="ignore"):
        array = np.array(numbers, dtype)
    return Variable.like(array, constant=array)


def _is_native(node: Variable) -> bool:
    return 0 not in node.shape and all(one.dtype in DTYPES for one in (node, *node.args))


def _has_plain_indices(node: Variable) -> bool:
    """Integers and slices alone, which give views. `x[True]` is a mask."""
    templates = node.params.get("templates") or [node.params["template"]]
    return not any(part == ARRAY or type(part) is bool for key in templates for part in key)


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
