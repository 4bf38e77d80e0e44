"""The steps of a native program, where their arrays lie, and the fusing of loops."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.compiler.numba_backend.formulas import can_loop, loop_shape, operands
from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.core import Array, Primitive
from tinygrad_lite.ops.arithmetic import cast

MAX_FUSED = 48  # Numba's compile time grows faster than a function's length


class View(NamedTuple):
    """Where a node's elements lie in the array of `root`, counted in elements."""

    root: Variable
    offset: int = 0
    strides: tuple[int, ...] = ()


class Call(NamedTuple):
    function: str | int  # the source of a kernel, or the address of a BLAS routine
    operands: list[View]  # it gets a pointer to the first element of each
    lengths: tuple[int, ...] = ()  # a kernel's `n` and `m`


@dataclass(eq=False)
class Step:
    """Native `calls`, or a loop over `shape` that may still grow, or else an operation in NumPy."""

    nodes: list[Variable]  # what it writes
    inputs: list[Variable]
    calls: list[Call] = field(default_factory=list)
    shape: tuple[int, ...] | None = None
    touched: set[Variable] = field(default_factory=set)  # an upper bound on the loop's operands
    can_wait: bool = True  # it checks no data, and no later step reads it yet


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def new_array(shape: tuple[int, ...], dtype: Any) -> Variable:
    return Variable(np.ndarray, shape, np.dtype(dtype))


def constant(numbers: Any, dtype: Any = None) -> Variable:
    with np.errstate(all="ignore"):
        array = np.array(numbers, dtype)
    return Variable.like(array, constant=array)


class Schedule:
    def __init__(self, program: Program) -> None:
        self.steps: list[Step] = []
        self.position: dict[Variable, int] = {}  # the last step that writes to each node
        self.views: dict[Variable, View] = {}
        self.users = Counter([arg for node in program.instructions for arg in node.args])
        self.users.update(program.outputs())

    def view(self, node: Variable) -> View:
        if node in self.views:
            return self.views[node]
        strides = c_strides(node.stored_shape)
        if node.order:
            strides = tuple(strides[node.order.index(axis)] for axis in range(len(strides)))
        return View(node, 0, strides)

    def root(self, node: Variable) -> Variable:
        return self.views[node].root if node in self.views else node

    def made_at(self, node: Variable) -> int:
        return self.position.get(self.root(node), -1)

    def identify(self, node: Variable, other: Variable) -> None:
        """`node` needs no step, since `other` has its numbers."""
        self.views[node] = self.view(other)

    def alias(self, root: Variable, shape: tuple[int, ...], offset: int = 0) -> Variable:
        """A stretch of an array's memory, as an array in C order."""
        node = new_array(shape, root.dtype)
        self.views[node] = View(root, offset, c_strides(shape))
        return node

    def rearranged(self, source: Variable, rearrange: Callable[[Array], Array]) -> Variable:
        """Let NumPy rearrange an array of bytes that is laid out alike, and see where it points."""
        root, offset, strides = self.view(source)
        memory = np.empty(root.size, np.uint8)
        result = rearrange(np.ndarray(source.shape, np.uint8, memory, offset, strides))
        if result.size and not np.may_share_memory(result, memory):  # a reshape had to copy
            return self.alias(self.computed(cast, source), result.shape)
        node = new_array(result.shape, root.dtype)
        self.views[node] = View(root, result.ctypes.data - memory.ctypes.data, result.strides)
        return node

    def part(self, whole: Variable, key: tuple[Any, ...]) -> Variable:
        return self.rearranged(whole, lambda x: x[key if Ellipsis in key else (*key, Ellipsis)])

    def computed(self, op: Primitive, source: Variable, dtype: Any = None) -> Variable:
        """A new elementwise operation, whose result is in C order. `cast` makes a copy."""
        node = Variable(np.ndarray, source.shape, dtype or source.dtype, op, (source,))
        if can_loop(node):
            self.add_to_loop(node)
        else:
            self.append(Step([node], [source]))
        return node

    def in_c_order(self, node: Variable) -> Variable:
        is_in_order = self.view(node).strides == c_strides(node.shape)
        return node if is_in_order else self.computed(cast, node)

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.note(step.nodes, step.inputs, len(self.steps) - 1)

    def note(self, nodes: list[Variable], inputs: Iterable[Variable], at: int) -> None:
        """The step at this position computes `nodes` from `inputs`."""
        self.position.update(dict.fromkeys(nodes, at))
        for made in set(map(self.made_at, inputs)) - {at, -1}:
            self.steps[made].can_wait = False
        self.steps[at].can_wait &= not any(node.op and node.op.impure for node in nodes)

    def add_to_loop(self, node: Variable) -> None:
        """Join the loop that computes an input, or the latest, if all inputs are ready by then."""
        steps, shape, args = self.steps, loop_shape(node), operands(node)
        made_at = list(map(self.made_at, args))
        nearest = max((at for at in made_at if at >= 0 and steps[at].shape == shape), default=-1)
        if shape and 0 <= nearest < max(made_at) and steps[nearest].can_wait:
            # Another input comes too late for that loop, so the loop moves to the end.
            loop, steps[nearest] = steps[nearest], Step([], [])
            self.append(loop)
            made_at = list(map(self.made_at, args))
        for at in (max(made_at), len(steps) - 1) if shape else (max(made_at),):
            if at < 0 or (loop := steps[at]).shape != shape:
                continue
            inside = [arg for arg, made in zip(args, made_at, strict=True) if made == at]
            if any(arg in self.views or arg.op.reduces for arg in inside):
                continue  # complete only once that loop has ended
            touched = (loop.touched | {node, *args}) - {a for a in inside if self.users[a] == 1}
            touched = {part for part in touched if part.constant is None or part.shape}
            if len(loop.nodes) < MAX_FUSED and len(touched) <= MAX_OPERANDS - 3:
                loop.nodes.append(node)
                loop.inputs.extend(args)
                loop.touched = touched
                return self.note([node], args, at)
        self.append(Step([node], list(args), shape=shape, touched={node, *args}))
