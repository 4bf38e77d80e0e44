"""A traced function: what it reads, the operations it runs, and what it leaves behind."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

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
    def like(sample: Array, *how: Any, **traits: Any) -> Variable:
        if type(sample) in PYTHON_NUMBERS:
            return Variable(type(sample), (), np.dtype(type(sample)), *how, **traits)
        return Variable(type(sample), sample.shape, sample.dtype, *how, **traits)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def weak(self) -> bool:
        """A Python number, which takes the dtype of the array beside it."""
        return self.kind in PYTHON_NUMBERS

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order) if self.order else self.shape


class Cell(NamedTuple):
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
    # For each leaf of the call: a Variable, a proxy for a Value, or else the very object.
    arguments: list[Any] = field(default_factory=list)
    proxies: dict[int, int] = field(default_factory=dict)  # their positions, by id; also of Nodes
    reads: list[Cell] = field(default_factory=list)
    instructions: list[Variable] = field(default_factory=list)
    writes: list[Cell] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    structure: Any = None  # how the results nest
    behind: tuple[Node, ...] = ()  # the tracked Nodes from outside that the results depend on
    tracking: dict[Node, bool] = field(default_factory=dict)  # of each Node from outside
    retracked: dict[Node, bool] = field(default_factory=dict)  # those it leaves frozen or thawed

    def inputs(self) -> list[Variable]:
        given = [*self.arguments, *(cell.node for cell in self.reads)]
        return [node for node in given if type(node) is Variable]

    def outputs(self) -> list[Variable]:
        nodes = [cell.node for cell in self.writes]
        nodes += [node for result in self.results for node in (result.node, result.grad)]
        return [node for node in nodes if node]

    def outline(self) -> Iterator[Hashable]:
        """Everything that decides what the program does, to compare it with another trace."""
        numbers: dict[Any, Hashable] = {node: at for at, node in enumerate(self.inputs())}

        def refer(node: Variable | None) -> Hashable:
            if node not in numbers:
                numbers[node] = fingerprint(node and node.constant)
            return numbers[node]

        for node in self.instructions:
            numbers[node] = len(numbers)
            params = fingerprint(node.params, by_code=True) if node.params else None
            yield node.op.name, tuple(map(refer, node.args)), params
        for owner, attribute, held in self.reads + self.writes:
            yield self.proxies.get(id(owner), id(owner)), attribute, refer(held)
        for result in self.results:
            yield (
                refer(result.node),
                self.proxies.get(id(result.static), fingerprint(result.static)),
            )
        for leaf, tracked in self.retracked.items():
            yield self.proxies.get(id(leaf), id(leaf)), tracked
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
