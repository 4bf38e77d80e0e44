"""The steps of a native program, where their arrays lie, and the fusing of loops."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from tinygrad_lite.compiler.numba_backend.formulas import loop_shape, operands
from tinygrad_lite.compiler.numba_backend.scalars import Statements
from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Array, Primitive
from tinygrad_lite.ops.arithmetic import cast

MAX_FUSED = 48  # Numba's compile time grows faster than a function's length

Kind = Literal["loop", "rows", "copy", "add", "table", "product", "solve", "numpy"]


class View(NamedTuple):
    """Where a node's elements lie in the array of `root`, counted in elements."""

    root: Variable
    offset: int
    strides: tuple[int, ...]


@dataclass(eq=False)
class Step:
    kind: Kind
    nodes: list[Variable]
    inputs: list[Variable]  # what it reads; a product may read a copy of its argument
    shape: tuple[int, ...] | None = None  # this and the rest describe a loop
    touched: set[Variable] = field(default_factory=set)  # an upper bound on its operands
    can_wait: bool = True  # it checks no data, and no later step reads it yet


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def new_array(shape: tuple[int, ...], dtype: Any) -> Variable:
    return Variable(np.ndarray, shape, np.dtype(dtype))


def constant(numbers: Any, dtype: Any) -> Variable:
    with np.errstate(all="ignore"):
        array = np.array(numbers, dtype)
    return Variable.like(array, constant=array)


class Schedule:
    def __init__(self, program: Program) -> None:
        self.steps: list[Step] = []
        self.position: dict[Variable, int] = {}  # the last step that writes to each node
        self.views: dict[Variable, View] = {}
        self.statements = Statements()
        self.users = Counter([arg for node in program.instructions for arg in node.args])
        self.users.update(program.outputs())

    def view(self, node: Variable) -> View:
        if node in self.views:
            return self.views[node]
        strides = c_strides(node.stored_shape)
        if node.order:
            strides = tuple(strides[node.order.index(axis)] for axis in range(len(strides)))
        return View(node, 0, strides)

    def alias(self, root: Variable, shape: tuple[int, ...], offset: int = 0) -> Variable:
        """A stretch of an array's memory, as an array in C order."""
        node = new_array(shape, root.dtype)
        self.views[node] = View(root, offset, c_strides(shape))
        return node

    def rearranged(self, source: Variable, rearrange: Callable[[Array], Array]) -> Variable:
        """Let NumPy rearrange an array of bytes that is laid out alike, and see where it points."""
        root, offset, strides = self.view(source)
        memory = np.empty(math.prod(root.shape), np.uint8)
        result = rearrange(np.ndarray(source.shape, np.uint8, memory, offset, strides))
        if result.size and not np.may_share_memory(result, memory):  # a reshape had to copy
            return self.alias(self.copy_of(source), result.shape)
        node = new_array(result.shape, root.dtype)
        self.views[node] = View(root, result.ctypes.data - memory.ctypes.data, result.strides)
        return node

    def part(self, whole: Variable, key: tuple[Any, ...]) -> Variable:
        return self.rearranged(whole, lambda x: x[key if Ellipsis in key else (*key, Ellipsis)])

    def computed(self, op: Primitive, *args: Variable, dtype: Any = None) -> Variable:
        """A new elementwise operation. Its result is like its first input, but in C order."""
        node = Variable(np.ndarray, args[0].shape, np.dtype(dtype or args[0].dtype), op, args)
        self.add_to_loop(node)
        return node

    def copy_of(self, node: Variable, dtype: Any = None) -> Variable:
        return self.computed(cast, node, dtype=dtype)

    def in_c_order(self, node: Variable) -> Variable:
        return node if self.view(node).strides == c_strides(node.shape) else self.copy_of(node)

    def move(self, source: Variable, target: Variable, kind: Kind = "copy") -> None:
        """Write to `target`, which is all or part of an array that is made in several steps."""
        if source.constant is not None:
            source = constant(source.constant, target.dtype)
        if 0 not in target.shape:
            self.append(Step(kind, [self.view(target).root], [source, target]))

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.note(step.nodes, step.inputs, len(self.steps) - 1)

    def note(self, nodes: list[Variable], inputs: Iterable[Variable], at: int) -> None:
        """The step at this position computes `nodes` from `inputs`."""
        self.position.update(dict.fromkeys(nodes, at))
        for made in set(map(self.made_at, inputs)) - {at, -1}:
            self.steps[made].can_wait = False
        self.steps[at].can_wait &= not any(node.op and node.op.impure for node in nodes)

    def made_at(self, node: Variable) -> int:
        return self.position.get(self.views[node].root if node in self.views else node, -1)

    def add_to_loop(self, node: Variable) -> None:
        """Join the loop that computes an input, or the latest, if all inputs are ready by then."""
        shape, args = loop_shape(node), operands(node)
        made_at = list(map(self.made_at, args))
        loops = [at for at in made_at if at >= 0 and self.steps[at].shape == shape]
        if shape and loops and max(loops) < max(made_at) and self.steps[max(loops)].can_wait:
            # Another input comes too late for that loop, so the loop moves to the end.
            loop, self.steps[max(loops)] = self.steps[max(loops)], Step("loop", [], [])
            self.append(loop)
            made_at = list(map(self.made_at, args))
        for at in (max(made_at), len(self.steps) - 1) if shape else (max(made_at),):
            if at < 0 or self.steps[at].shape != shape:
                continue
            loop = self.steps[at]
            inside = [arg for arg, made in zip(args, made_at, strict=True) if made == at]
            if any(arg in self.views or arg.op.reduces for arg in inside):
                continue  # complete only once that loop has ended
            touched = (loop.touched | {node, *args}) - {a for a in inside if self.users[a] == 1}
            touched = {part for part in touched if part.constant is None or part.shape}
            if len(loop.nodes) < MAX_FUSED and len(touched) <= MAX_OPERANDS - 3:
                loop.nodes.append(node)
                loop.inputs.extend(args)
                loop.touched = touched
                self.note([node], args, at)
                return
        self.append(Step("loop", [node], list(args), shape, {node, *args}))
