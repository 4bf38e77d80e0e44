"""A traced function: what it reads, the operations it runs, and what it leaves behind."""

from __future__ import annotations

import functools
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Primitive, Value
from tinygrad_lite.core.convert import PYTHON_NUMBERS


class JitError(RuntimeError):
    """`jit` cannot promise the eager answer for this function. The message gives the remedy."""


@dataclass(eq=False, repr=False, slots=True)
class Variable:
    """One array or number: an operation's result, a constant, or else an input."""

    kind: type  # np.ndarray, a NumPy scalar type, or Python's float, int or bool
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    op: Any = None  # a Primitive
    args: tuple[Variable, ...] = ()
    params: Any = None
    constant: Array | None = None
    order: tuple[int, ...] | None = None  # its axes as they lie in memory, unless in C order

    @staticmethod
    def like(sample: Array, *how: Any, constant: Array | None = None) -> Variable:
        if type(sample) in PYTHON_NUMBERS:
            node = Variable(type(sample), (), np.dtype(type(sample)), *how)
        else:
            node = Variable(type(sample), sample.shape, sample.dtype, *how)
        node.constant = constant
        return node

    @property
    def weak(self) -> bool:
        """A Python number, which takes the dtype of the array beside it."""
        return self.kind in PYTHON_NUMBERS

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order) if self.order else self.shape


@dataclass(slots=True)
class Argument:
    """One leaf of the call's arguments: numbers (`node`), a Value (`proxy`), or else `static`."""

    node: Variable | None = None
    proxy: Value | None = None
    static: Any = None

    @property
    def parts(self) -> tuple[Any, ...]:
        return () if self.proxy is None else (self.proxy, self.proxy.node)


@dataclass(slots=True)
class Cell:
    """An attribute that outlives the call, such as a leaf's `out` or `grad`."""

    owner: Any
    attribute: str
    node: Variable | None  # None stands for None, as in a gradient that has not been computed


@dataclass(slots=True)
class Result:
    """One leaf of what the function returns: plain numbers, a new Value, or else `static`."""

    node: Variable | None = None
    static: Any = None
    kind: type[Value] | None = None  # this and the rest describe a new Value
    name: str | None = None
    tracked: bool = False
    op: Primitive | None = None
    grad: Variable | None = None


@dataclass
class Program:
    recording: bool
    arguments: list[Argument] = field(default_factory=list)
    reads: list[Cell] = field(default_factory=list)
    instructions: list[Variable] = field(default_factory=list)
    writes: list[Cell] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    structure: Any = None  # how the results nest
    behind: tuple[Node, ...] = ()  # the tracked Nodes from outside that the results depend on
    tracking: dict[Node, bool] = field(default_factory=dict)  # of each Node from outside
    retracked: dict[Node, bool] = field(default_factory=dict)  # those it leaves frozen or thawed

    def epsilon(self) -> float:
        """The rounding of the shortest float type in it."""
        dtypes = {
            node.dtype for node in self.inputs() + self.instructions if node.dtype.kind == "f"
        }
        return max(float(np.finfo(dtype).eps) for dtype in {np.dtype(float), *dtypes})

    def inputs(self) -> list[Variable]:
        nodes = [item.node for item in self.arguments] + [cell.node for cell in self.reads]
        return [node for node in nodes if node]

    def outputs(self) -> list[Variable]:
        nodes = [cell.node for cell in self.writes]
        nodes += [node for result in self.results for node in (result.node, result.grad)]
        return [node for node in nodes if node]

    def outline(self) -> Iterator[Hashable]:
        """Everything that decides what the program does, to compare it with another trace."""
        numbers: dict[Any, Hashable] = {node: at for at, node in enumerate(self.inputs())}
        proxies = {id(part): at for at, given in enumerate(self.arguments) for part in given.parts}

        def refer(node: Variable | None) -> Hashable:
            if node not in numbers:
                numbers[node] = fingerprint(node and node.constant)
            return numbers[node]

        for node in self.instructions:
            numbers[node] = len(numbers)
            params = fingerprint(node.params, by_code=True) if node.params else None
            yield node.op.name, tuple(map(refer, node.args)), params
        for cell in self.reads + self.writes:
            yield proxies.get(id(cell.owner), id(cell.owner)), cell.attribute, refer(cell.node)
        for result in self.results:
            static = proxies.get(id(result.static), fingerprint(result.static))
            yield refer(result.node), static
        for value, tracked in self.retracked.items():
            yield proxies.get(id(value), id(value)), tracked
        yield self.structure


def fingerprint(item: Any, by_code: bool = False) -> Any:
    """Equal only for items that act alike: 1 differs from 1.0, 0.0 from -0.0, and NaN is NaN.

    With `by_code`, two closures or bound methods made by one `def` count as the same.
    """
    if type(item) in (int, str):
        return type(item), item
    if isinstance(item, (np.ndarray, np.generic)):
        return type(item), item.dtype, item.shape, item.tobytes()
    if isinstance(item, (float, slice)):
        return type(item), repr(item)
    if isinstance(item, (tuple, list)):
        return type(item), tuple([fingerprint(part, by_code) for part in item])
    if isinstance(item, dict):
        return dict, tuple([(key, fingerprint(part, by_code)) for key, part in item.items()])
    if by_code and callable(item) and not isinstance(item, type):
        function = item.func if isinstance(item, functools.partial) else item
        return getattr(function, "__code__", type(function))
    if isinstance(item, (int, str, bytes, np.dtype, range, frozenset, type, types.MethodType)):
        return type(item), item
    if getattr(getattr(type(item), "__dataclass_params__", None), "frozen", False):
        parts = [getattr(item, part.name) for part in fields(item)]
        return type(item), fingerprint(parts, by_code)
    return type(item), id(item)  # its own `==` may overlook a difference, or be elementwise
