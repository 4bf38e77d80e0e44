"""Running a function on stand-ins, to record a `Program`. No lasting state is changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any, NoReturn, cast

import numpy as np

from tinygrad_lite.compiler import simplify
from tinygrad_lite.compiler.program import (
    Argument,
    Cell,
    JitError,
    Node,
    Program,
    Result,
    fingerprint,
)
from tinygrad_lite.compiler.standin import StandIn, escaped
from tinygrad_lite.core.mode import Function, Observer, current_mode, using
from tinygrad_lite.core.primitive import PYTHON_NUMBERS, Primitive
from tinygrad_lite.core.value import Value, next_serial
from tinygrad_lite.ops.random import uniform
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.trees import flatten, unflatten

MAX_OPERATIONS = 1_000_000


class AlsoCaptured(BaseException):
    """A Value argument was reached by another route too, so a proxy cannot stand for it."""


class Tracer(Observer):
    def __init__(self) -> None:
        self.program = Program(current_mode().recording)
        self.start = next_serial()  # older Values are state; younger ones belong to this call
        self.state: dict[tuple[int, str], Any] = {}  # what each cell holds by now
        self.written: dict[tuple[int, str], Cell] = {}
        self.replaced: set[Value] = set()
        self.known: dict[Hashable, Any] = {}  # each constant and operation is recorded once
        self.refusal: JitError | None = None

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = JitError(f"jit: {reason}")
        raise self.refusal

    def require_own(self, stand_in: StandIn, observer: Observer) -> None:
        if stand_in.tracer is not observer:
            raise escaped()

    def node_for(self, item: Array) -> Node:
        if type(item) is StandIn:
            self.require_own(item, self)
            return item.node
        key = fingerprint(item)
        if key not in self.known:
            self.known[key] = Node.like(item, constant=private_copy(item))
        return cast(Node, self.known[key])

    def new_input(self, sample: Array) -> StandIn:
        return StandIn(self, Node.like(sample), sample)

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        if op is not uniform and StandIn not in map(type, args):
            return op.forward(*args, **static)  # of constants alone, so a constant
        if op.fused:
            return op.forward(*args, **static)
        nodes = tuple(map(self.node_for, args))
        if op.name == "getitem" and any(n.dtype == bool and n.constant is None for n in nodes[1:]):
            self.refuse(
                "the length of x[mask] changes with the mask. Keep the shape with "
                "np.where(mask, x, 0), and divide by mask.sum() for a mean."
            )
        key = (op, nodes, fingerprint(static) if static else None)
        if key in self.known and not (op.impure or op.custom):
            return self.known[key]

        samples = [arg.sample if type(arg) is StandIn else arg for arg in args]
        if op is uniform:  # the seed is not spent
            sample = np.random.default_rng(0).random(static["shape"], static["dtype"])
        else:
            sample = op.forward(*samples, **static)
            if all(node.constant is not None for node in nodes):  # state set earlier in this call
                return StandIn(self, self.node_for(sample), sample)
        if type(sample) is np.ndarray and not sample.ndim:
            sample = sample[()]
        node = Node.like(sample, op, nodes, static)
        if len(node.shape) > 2 and (op.elementwise or op.name == "fold"):
            node.order = _memory_order(sample)
        result = simplify.rewrite(node, args)
        if result is None:
            result = StandIn(self, node, sample)
            self.program.instructions.append(node)
            if len(self.program.instructions) > MAX_OPERATIONS:
                self.refuse(
                    f"the function runs more than {MAX_OPERATIONS:,} operations. Compile the body "
                    "of its loop, or use arrays in place of scalars."
                )
        self.known[key] = result
        return result

    def around_rules(self, send_back: Function) -> Function:
        def send(node: Any, grad: Array, totals: Any, positions: Any, out: Any, args: Any) -> None:
            if node._op.custom and out is not node:
                # A user's rule may use `if` or SciPy, so the program calls it as it is.
                rules = [functools.partial(_call_rule, rule=rule) for rule in node._op.rules]
                op = Primitive(node._op.name, np.copy, *rules, elementwise=node._op.elementwise)
                node = SimpleNamespace(_op=op, _static=node._static, _inputs=node._inputs)
            send_back(node, grad, totals, positions, out, args)

        return cast(Function, send)

    def is_local(self, owner: Any) -> bool:
        return isinstance(owner, Value) and owner._serial > self.start

    def cell_key(self, owner: Any, attribute: str) -> tuple[int, str]:
        if isinstance(owner, Value):
            if owner in self.replaced:
                raise AlsoCaptured(owner)
            self.program.tracking.setdefault(owner, owner._tracked)
        return id(owner), attribute

    def read(self, owner: Any, attribute: str) -> Any:
        if self.is_local(owner):
            return getattr(owner, attribute)
        key = self.cell_key(owner, attribute)
        if key not in self.state:
            held = getattr(owner, attribute)
            if type(held) is StandIn:
                raise escaped()
            self.state[key] = stand_in = None if held is None else self.new_input(held)
            self.program.reads.append(
                Cell(owner, attribute, None if stand_in is None else stand_in.node)
            )
        return self.state[key]

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        if self.is_local(owner):
            setattr(owner, attribute, new)
            return
        key = self.cell_key(owner, attribute)
        if attribute == "_tracked":  # the engine reads this directly, so `finish` puts it back
            owner._tracked = new
            return
        node = None if new is None else self.node_for(new)
        if node and type(new) is np.ndarray:
            new = StandIn(self, node, node.constant)  # or `p.grad[0] = 1` would go unseen
        self.state[key], self.written[key] = new, Cell(owner, attribute, node)

    def stand_in_for(self, leaf: Any, pinned: set[Value]) -> Any:
        """Record one argument, and return what the function should get for it."""
        argument = Argument()
        self.program.arguments.append(argument)
        if isinstance(leaf, Value) and leaf not in pinned:
            argument.proxy = object.__new__(type(leaf))._record(leaf._array, leaf._op)
            argument.proxy._tracked, argument.proxy._grad = leaf._tracked, leaf._grad
            argument.proxy.name, argument.proxy._serial = leaf.name, leaf._serial
            self.replaced.add(leaf)
            self.read(argument.proxy, "_array")  # so that its shape and dtype are checked
            return argument.proxy
        if type(leaf) in (float, np.ndarray) or isinstance(leaf, (np.number, np.bool_)):
            stand_in = self.new_input(leaf if type(leaf) is float else as_operand(leaf, "jit"))
            argument.node = stand_in.node
            return stand_in
        if hasattr(leaf, "__array__") and not isinstance(leaf, (Value, str, type)):
            self.refuse(f"a {type(leaf).__name__} cannot be an argument. Pass np.asarray(data).")
        if isinstance(leaf, Value):
            self.read(leaf, "_array")
        argument.static = leaf
        return leaf

    def result_for(self, leaf: Any) -> Result:
        if self.is_local(leaf):
            grad = None if leaf._grad is None or leaf._inputs else self.node_for(leaf._grad)
            node = self.node_for(leaf._array)
            return Result(node, None, type(leaf), leaf.name, leaf._tracked, leaf._op, grad)
        if type(leaf) is StandIn or type(leaf) is np.ndarray:
            return Result(self.node_for(leaf))
        if leaf is None or isinstance(leaf, (Value, str, np.generic, *PYTHON_NUMBERS)):
            return Result(static=leaf)
        self.refuse(
            f"the function returned a {type(leaf).__name__}. Return Values, arrays and numbers, "
            "alone or in tuples, lists and dicts."
        )

    def sources_of(self, results: list[Any]) -> tuple[Value, ...]:
        """The tracked Values from outside the call that any of its results depends on."""
        nodes = list(filter(self.is_local, results))
        seen = set(nodes)
        for node in filter(self.is_local, nodes):  # the list grows as we go
            for parent in map(node._inputs.__getitem__, node._tracked_at):
                if parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
        return tuple(node for node in nodes if not self.is_local(node))

    def finish(self) -> None:
        for value, tracked in self.program.tracking.items():
            if value._tracked != tracked:
                self.program.retracked[value], value._tracked = value._tracked, tracked
        # The function, or NumPy, may have caught it and gone down a road that eager never takes.
        if self.refusal:
            raise self.refusal


def _memory_order(array: Array) -> tuple[int, ...] | None:
    """Images lie with their samples last. Buffers laid out alike save a transposing copy."""
    if array.flags.c_contiguous:
        return None
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


_call_rule = Primitive("rule", lambda *args, rule, **static: rule(*args, **static), custom=True)


def trace(
    function: Callable[..., Any], leaves: list[Any], structure: Any, pinned: set[Value]
) -> Program:
    """Record one call. Value arguments in `pinned` are taken as those very objects."""
    tracer = Tracer()
    program = tracer.program
    stand_ins = [tracer.stand_in_for(leaf, pinned) for leaf in leaves]
    args, kwargs = call = unflatten(structure, stand_ins)
    try:
        with using(observer=tracer), np.errstate(all="ignore"):
            returned, program.structure = flatten(function(*args, **kwargs))
    finally:
        tracer.finish()
    leaves_after, structure_after = flatten(call)
    if structure_after != structure or list(map(id, leaves_after)) != list(map(id, stand_ins)):
        tracer.refuse("the function changes a list or dict that it is given. Return a new one.")

    program.results = [tracer.result_for(leaf) for leaf in returned]
    program.writes = list(tracer.written.values())
    program.behind = tracer.sources_of(returned)
    simplify.drop_dead_code(program)
    tracer.known.clear()  # stand-ins point back at the tracer; free their samples now
    tracer.state.clear()
    return program
