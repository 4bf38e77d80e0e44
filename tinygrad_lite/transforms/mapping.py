"""`vmap`: a function of one example, run once on all of them.

The graph is recorded above the batching, so its Nodes have one example's shapes, and a derivative
inside the function is that example's. If a result must be differentiated outside, its Nodes are
computed again, on Values that hold all the examples.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_lite.core import Array, Node, Primitive, Value, as_operand, is_tracked, unwrapped
from tinygrad_lite.core.graph import next_serial, topological_order
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.ops.indexing import ARRAY, getitem
from tinygrad_lite.ops.labels import REMEDY, table_of
from tinygrad_lite.ops.random import uniform
from tinygrad_lite.transforms.batched import Batched
from tinygrad_lite.transforms.batching import Batch, batched
from tinygrad_lite.transforms.call import Transform, hand_over
from tinygrad_lite.transforms.gradients import as_values
from tinygrad_lite.trees import Structure, flatten, flatten_like, unflatten


class _Replay(Interpreter):
    """Records a user's primitive with the results that it gave. Run again, it might give others."""

    def __init__(self, examples: Array) -> None:
        self.results = iter(examples)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        return next(self.results)

    def run(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        with self:
            return op(*args, **params)


class Mapping(Transform):
    """The interpreter that applies each operation to `size` examples."""

    def __init__(self, caller: str, size: int) -> None:
        self.caller, self.size = caller, size
        self.start = self.since = next_serial()
        self.index = Batched(self, np.arange(size))  # each example's own position

    def __enter__(self) -> Self:
        super().__enter__()
        self.concrete, self.batch = False, Batch(self, self.outer.apply)
        return self

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if any(map(self.batch.holds, args)):
            out = batched(self.batch, op, args, params)
        elif op is uniform:  # each example gets draws of its own
            out = self.outer.apply(op, args, params | {"shape": (self.size, *params["shape"])})
        else:
            return self.outer.apply(op, args, params)
        if op.outputs == 1:
            return Batched(self, out)
        return tuple(Batched(self, part) for part in out[: op.outputs])

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        old = self.read(owner, attribute) if attribute == "grad" else None
        # Reading `.grad` stores a copy of it.
        is_copy = type(old) is type(new) is np.ndarray and old.tobytes() == new.tobytes()
        if getattr(owner, "serial", 0) < self.since and not is_copy:
            raise self.refusal(
                "the function changes a gradient, a weight or a running statistic, which all the "
                "examples share. Use tg.grad in place of backward(), put batch normalisation in "
                "eval() mode, and make updates outside."
            )
        self.outer.write(owner, attribute, new)

    def example_of(self, examples: Array) -> Array:
        if is_tracked(examples):
            return getitem(examples, self.index, template=(ARRAY,))
        return Value(Batched(self, unwrapped(examples)), requires_grad=False)

    def stacked(self, results: list[Array]) -> list[Array]:
        """For each result, those of all the examples, in the graph if it is."""
        linked = [x for x in results if is_tracked(x) and self.recording]
        seen: set[Node] = set()
        order = [node for x in linked for node in topological_order(x.node, self.start, seen)]
        again: dict[Node, Array] = {}
        for node in order:
            if node.inputs and self.batch.holds(node.out) and node not in again:
                again[node] = self._recorded(node, again)

        def examples(x: Array) -> Array:
            if not (is_tracked(x) and self.recording):
                return self.batch.spread(unwrapped(x))
            return self.batch.spread(self._in_graph(x, again))

        return list(map(examples, results))

    def _in_graph(self, value: Value, again: dict[Node, Array]) -> Array:
        """A tracked Value, with its examples in a Value if they differ."""
        if not self.batch.holds(numbers := value.node.out):
            return value
        if value.node not in again:  # a leaf that the function made
            again[value.node] = Value(numbers.examples)
        return Batched(self, again[value.node])

    @np.errstate(all="ignore")  # whatever there is to warn of has been
    def _recorded(self, node: Node, again: dict[Node, Array]) -> Array:
        args = [self._in_graph(x, again) if is_tracked(x) else x for x in as_values(node)[1:]]
        params = dict(node.params)
        output = params.pop("output") if node.op.outputs > 1 else None
        recording = Batch(self, lambda op, args, params: op(*args, **params))
        if node.op.custom:
            recording.run = _Replay(list(node.out.examples)).run
        out = batched(recording, node.op, args, params)
        return out if output is None else out[output]


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """The function that applies `f` to each slice of its arguments, and stacks the results.

    `in_axes` is the axis to slice, or None for an argument that all the examples share. Give one
    for all the arguments or a tuple with one for each, nested further as they are if need be.
    `out_axes` says in the same way where the examples go in the results. `f` runs once.
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, but got {type(f).__name__}. Write tg.vmap(f)(x).")

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        of_args, of_kwargs = structure[2] if structure else ()
        axes = _axes(in_axes, of_args, "in_axes") + _axes(0, of_kwargs, "a keyword")
        sliced = {
            at: _examples_first(leaf, axis)
            for at, (leaf, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None and leaf is not None
        }
        with Mapping("vmap", _size([len(x) for x in sliced.values()])) as mapping:
            for at, examples in sliced.items():
                leaves[at] = mapping.example_of(examples)
            mapping.since = next_serial()
            results, out_structure = mapping.results(f, *unflatten(structure, leaves))
            axes = _axes(out_axes, out_structure, "out_axes")
            stacks = mapping.stacked(results)
            results = [_placed(mapping, *each) for each in zip(results, stacks, axes, strict=True)]
        nested = mapping.recording and any(map(is_tracked, results))
        # An argument that comes back unchanged must not share its name, `.grad` and `.data`.
        results = [
            x.copy() if is_tracked(x) and x.node.serial < mapping.start else x for x in results
        ]
        return unflatten(out_structure, [hand_over(result, nested) for result in results])

    return mapped


def _axes(given: Any, structure: Structure, name: str) -> list[int | None]:
    """An axis for each leaf. One that is given for a whole container serves all that is in it."""
    if structure and isinstance(given, (tuple, list, dict)):
        kind, keys, children = structure
        where = f"vmap: to match what it describes, {name}"
        items = flatten_like((kind, keys, (None,) * len(children)), given, where)
        parts = zip(keys or range(len(items)), items, children, strict=True)
        return [
            axis for key, item, child in parts for axis in _axes(item, child, f"{name}[{key!r}]")
        ]
    if not (given is None or isinstance(given, (int, np.integer))) or isinstance(given, bool):
        raise TypeError(f"vmap: {name} must be an axis or None, not {given!r}")
    if structure:
        return [axis for child in structure[2] for axis in _axes(given, child, name)]
    return [given if given is None else operator.index(given)]


def _examples_first(leaf: Any, axis: int) -> Array:
    if table_of(leaf) is not None:
        raise TypeError(f"vmap: the slices of a table would lose their labels. {REMEDY}")
    x = as_operand(leaf, "vmap: an argument whose in_axes is not None")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap: an argument of shape {x.shape} has no axis {axis}. Pass the examples as an "
            "array, not a list, and give in_axes=None for an argument that they share."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _size(lengths: list[int]) -> int:
    if len(set(lengths)) != 1 or not lengths[0]:
        raise ValueError(
            f"vmap: the mapped axes have lengths {lengths}, but there must be one number of "
            "examples, of at least 1. Give in_axes=None for just the arguments that they share."
        )
    return lengths[0]


def _placed(mapping: Mapping, result: Array, examples: Array, axis: int | None) -> Array:
    if axis is not None:
        axis = normalize_axis_index(axis, examples.ndim, "vmap: out_axes")
        return np.moveaxis(examples, 0, axis) if axis else examples
    if mapping.batch.holds(unwrapped(result)):
        raise ValueError("vmap: out_axes is None for a result that differs. Give it an axis.")
    return result
