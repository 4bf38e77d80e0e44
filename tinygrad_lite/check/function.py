"""The function under test, as a map from one float64 vector to another that leaves no trace."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.check.slips import mended_shape
from tinygrad_lite.core import (
    Array,
    Node,
    Primitive,
    Value,
    as_operand,
    is_tracked,
    private_copy,
    unwrapped,
)
from tinygrad_lite.core.graph import Totals, topological_order
from tinygrad_lite.core.masks import pass_on_arrays
from tinygrad_lite.journal import Journal
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.random import generator
from tinygrad_lite.ops.views import Scope, own_copy
from tinygrad_lite.transforms import gradients


class Element(NamedTuple):
    """One number of one input."""

    name: str
    at: tuple[int, ...] | None  # None stands for many of them

    @staticmethod
    def of(name: str, position: Any, shape: tuple[int, ...]) -> Element:
        return Element(name, tuple(map(int, np.unravel_index(position, shape))))

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.at))}]" if self.at else self.name


@dataclass(eq=False)
class Input:
    name: str
    leaf: Value  # the function reads this leaf, and each evaluation lends it other numbers
    by_hand: Array = None
    rounding: float = 0.0  # what `by_hand` may owe to the float type that it was worked out in


class Tested:
    """All the inputs lie end to end in `point`, and `spans` says where each one is."""

    def __init__(
        self, f: Callable[..., Any], inputs: list[Input], args: Sequence[Any] = ()
    ) -> None:
        self.f, self.inputs, self.args = f, inputs, args
        self.point = np.concatenate([unwrapped(x.leaf) for x in inputs], axis=None, dtype=float)
        self.movable = abs(self.point) < np.finfo(float).max / 4  # a step would not overflow
        self.starts = np.cumsum([0, *(item.leaf.size for item in inputs)])
        self.spans = dict(zip(inputs, map(slice, self.starts, self.starts[1:]), strict=False))
        self.work = 0.0  # the cost of one evaluation

    def call(self, on_values: bool = False) -> Array:
        """An Input among the arguments stands for its plain numbers, unless Values are wanted."""
        args = list(self.args)
        for at, arg in enumerate(args):
            if isinstance(arg, Input):
                args[at] = arg.leaf if on_values else unwrapped(arg.leaf)
        return joined(self.f(*map(own_copy, args)))

    @contextmanager
    def at(self, point: Array) -> Iterator[None]:
        """Set the inputs to `point` for the length of the block."""
        with Sandbox() as sandbox, np.errstate(all="ignore"):
            sandbox.recording, sandbox.since = True, sandbox.start
            try:
                for item, span in self.spans.items():
                    unwrapped(item.leaf)  # which the sandbox notes
                    sandbox.write(item.leaf.node, "out", point[span].reshape(item.leaf.shape)[()])
                yield
                self.work = sandbox.work
            finally:
                sandbox.undo()

    def values(self, point: Array) -> Array:
        with self.at(point):
            return np.array(unwrapped(self.call()))  # a copy: the function may reuse its buffer

    def backward(self, point: Array, weights: Array) -> tuple[Array, list[str]]:
        """The gradient claimed for each row of `weights`, and the inputs that were not reached."""
        if self.inputs[0].by_hand is not None:
            given = [mended_shape(item.by_hand, item.leaf.shape)[0] for item in self.inputs]
            return np.concatenate(given, axis=None, dtype=float)[None], []
        claimed, totals = np.zeros((len(weights), point.size)), Totals()
        with self.at(point):
            if is_tracked(output := self.call()):
                order = topological_order(output.node)
                for row, seed in zip(claimed, weights.reshape(-1, *output.shape), strict=True):
                    totals = pass_on_arrays(order, seed)
                    for item, span in self.spans.items():
                        row[span] = np.ravel(totals.get(item.leaf.node, 0))
        return claimed, [item.name for item in self.inputs if item.leaf.node not in totals]

    def derivative(self, weights: Array) -> Tested:
        """The backward pass as a function to test in turn: its gradients are second derivatives."""
        seed, leaves = Value(weights), [item.leaf for item in self.inputs]

        def backward_pass() -> Any:
            output = self.call()
            return gradients(output, leaves, seed.reshape(output.shape))

        return Tested(backward_pass, [*self.inputs, Input("the incoming grad", seed)])

    def owner(self, position: int) -> int:
        """Which input holds this position of `point`."""
        return int(self.starts.searchsorted(position, side="right")) - 1

    def element(self, position: int) -> Element:
        item = self.inputs[self.owner(position)]
        return Element.of(item.name, position - self.spans[item].start, item.leaf.shape)


def numbers_of(data: Any, where: str) -> Array:
    return unwrapped(as_operand(data, where))


def epsilon_of(numbers: Array) -> float:
    """The relative spacing of these numbers. Integers count as float64."""
    return float(np.finfo(numbers.dtype if numbers.dtype.kind == "f" else float).eps)


def joined(output: Any) -> Array:
    """Several results count as one long vector."""
    where = "gradcheck: the result of the function"
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, (tuple, list)) and output:
        try:
            return np.concatenate([as_operand(part, where) for part in output], axis=None)
        except (TypeError, ValueError):
            raise TypeError(
                "gradcheck: the function returned something besides arrays. If it is a cache for "
                "the backward pass, leave it out, as in `lambda x, w: forward(x, w)[0]`."
            ) from None
    if output is None:
        raise TypeError("gradcheck: the function returned None. Return the loss, or any array.")
    return as_operand(output, where)


def tested_function(f: Callable[..., Any], args: tuple[Any, ...], wrt: Any, grads: Any) -> Tested:
    """Sort the arguments of `gradcheck` into inputs to check and constants to pass on."""
    if any(isinstance(arg, Module) for arg in args):
        raise TypeError("gradcheck: pass a model by keyword, as in gradcheck(loss, wrt=model)")
    given = [*zip(_argument_names(f, args), args, strict=True), *_held_leaves(wrt).items()]
    by_hand = _one_each(grads, [name for name, _ in given])
    inputs, passed = [], list(args)
    for at, (name, arg) in enumerate(given):
        if _is_constant(arg) if grads is None else by_hand[at] is None:
            continue
        item, numbers = Input(name, arg), numbers_of(arg, f"gradcheck: {name}")
        inputs.append(item)
        if at < len(args):
            item.leaf = Value(numbers, name, dtype=np.float64)
            passed[at] = item.leaf if grads is None or isinstance(arg, Value) else item
        if grads is not None:
            item.by_hand = numbers_of(by_hand[at], f"gradcheck: grads of {name}")
            epsilon = max(epsilon_of(numbers), epsilon_of(item.by_hand))
            item.rounding = 20 * epsilon * float(np.max(abs(item.by_hand), initial=0))
    if not inputs:
        raise ValueError(
            "gradcheck has nothing to check. Pass the function's inputs after it, as in "
            "gradcheck(f, x), or the Values that it uses, as in gradcheck(f, wrt=model)."
        )
    return Tested(f, inputs, passed)


def _is_constant(arg: Any) -> bool:
    if isinstance(arg, Value):
        return not arg.requires_grad
    return arg is None or isinstance(arg, str) or bool(as_operand(arg, "gradcheck").dtype == bool)


def _argument_names(f: Callable[..., Any], args: tuple[Any, ...]) -> list[str]:
    try:
        parameters = inspect.signature(f.forward if isinstance(f, Module) else f).parameters
        declared = [p.name for p in parameters.values() if p.kind < p.VAR_POSITIONAL]
    except ValueError:  # a function written in C
        declared = []
    declared += [f"input {position}" for position in range(len(declared), len(args))]
    return [getattr(arg, "name", None) or name for arg, name in zip(args, declared, strict=False)]


def _held_leaves(wrt: Any) -> dict[str, Value]:
    """The tracked leaves in `wrt`, each once, under distinct names."""
    if isinstance(wrt, Module):
        wrt = dict(wrt.named_parameters())
    if wrt is None or isinstance(wrt, (Value, np.ndarray, float)):
        wrt = [] if wrt is None else [wrt]
    named = wrt.items() if isinstance(wrt, Mapping) else ((None, value) for value in wrt)
    held: dict[str, Value] = {}
    seen = set()
    for position, (key, value) in enumerate(named):
        if not isinstance(value, Value) or value.node.inputs:
            raise TypeError(
                f"gradcheck: wrt[{key or position!r}] is not a leaf Value. Give a Module, or the "
                "Values that the function starts from. Plain arrays go after the function."
            )
        name = key or value.name
        if value.requires_grad and value not in seen:
            held[name if name and name not in held else f"wrt[{position}]"] = value
            seen.add(value)
    return held


def _one_each(grads: Any, names: list[str]) -> list[Any]:
    if grads is None:
        return [None] * len(names)
    if isinstance(grads, Mapping):
        if unknown := [key for key in grads if key not in names]:
            raise ValueError(f"gradcheck: grads names {unknown[0]!r}, but the inputs are {names}")
        return [grads.get(name) for name in names]
    each = list(grads) if isinstance(grads, (list, tuple)) else [grads]
    if len(each) != len(names):
        raise ValueError(
            f"gradcheck: grads holds {len(each)} gradient(s) for the inputs {names}. List one "
            "for each, in order, with None for an input to leave unchecked."
        )
    return each


class Sandbox(Journal, Scope):
    """Computes in float64, and notes each older leaf that is touched, such as a running mean."""

    work = 0.0  # in operations on small arrays

    def read(self, owner: Any, attribute: str) -> Any:
        # `v.data *= 2` changes a leaf, and is seen only as a read.
        is_older = attribute == "out" and owner.serial < self.start
        if is_older and (id(owner), "loan") not in self.entries:
            self.note(owner, "out")
            self.note(owner, "loan")
        return self.outer.read(owner, attribute)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op is cast and params["dtype"].kind == "f":  # float32 would round the step away
            params = {"dtype": np.dtype(np.float64)}
        out = self.outer.apply(op, args, params)
        self.work += 1 + np.size(out[0] if type(out) is tuple else out) / 500
        return out

    def on_nan(self, node: Node, grad: Any) -> None:
        """The report says so."""

    def undo(self) -> None:
        super().undo()
        for _, attribute, loan in self.entries.values():
            if attribute == "loan" and loan and loan[1].flags.writeable:
                loan[1][...] = loan[0]


@contextmanager
def left_as_found(*models: Any) -> Iterator[None]:
    """Put back what the engine cannot see change: random generators and a Module's attributes."""
    with ExitStack() as undo:
        bits = generator().bit_generator
        undo.callback(setattr, bits, "state", bits.state)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(random.setstate, random.getstate())
        for model in models:
            for _, module in model.named_modules() if isinstance(model, Module) else ():
                undo.callback(vars(module).update, dict(vars(module)))
                undo.callback(vars(module).clear)
                for item in vars(module).values():
                    if type(item) is np.ndarray and item.flags.writeable:
                        undo.callback(np.copyto, item, private_copy(item))
        yield
