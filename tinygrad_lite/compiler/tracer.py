"""Running a function on stand-ins, to record a `Program`. No lasting state is changed."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, NoReturn, Self, cast

import numpy as np

from tinygrad_lite.compiler import simplify
from tinygrad_lite.compiler.program import Cell, JitError, Program, Result, Variable, fingerprint
from tinygrad_lite.compiler.standin import StandIn, escaped, unwatched
from tinygrad_lite.compiler.watch import Watch
from tinygrad_lite.core import Array, Node, Primitive, Value, current, is_tracked, unwrapped
from tinygrad_lite.core.convert import PYTHON_NUMBERS, as_operand, private_copy
from tinygrad_lite.core.graph import next_serial, topological_order
from tinygrad_lite.core.loans import settle
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.indexing import getitem
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.random import uniform
from tinygrad_lite.ops.shapes import reshape, transpose
from tinygrad_lite.ops.views import Scope, Written
from tinygrad_lite.ops.windows import fold
from tinygrad_lite.trees import flatten, unflatten

MAX_OPERATIONS = 1_000_000


class AlsoCaptured(BaseException):
    """A Value argument was reached by another route too, so a proxy cannot stand for it."""


class Caught(BaseException):
    """An operation has raised on this call's numbers. The function may have a plan B for that."""


class WrongAssumption(BaseException):
    """A program has met data that it was not traced for, before it did anything that shows."""


def _give_up() -> NoReturn:
    raise WrongAssumption


class Tracer(Scope):
    traces = True

    def __init__(self, may_assume: bool = False) -> None:
        self.may_assume = may_assume
        self.program = Program(current().recording)
        self.since = next_serial()  # older Nodes are state; younger ones belong to this call
        self.state: dict[tuple[int, str], Any] = {}  # what each cell holds by now
        self.written: dict[tuple[int, str], Cell] = {}
        self.replaced: set[Node] = set()
        self.known: dict[Hashable, Any] = {}  # each constant and operation is recorded once
        self.refused: JitError | None = None
        self.failed = False  # whether an operation has raised because of its numbers

    def __enter__(self) -> Self:
        super().__enter__()
        self.concrete, self.traced = False, True
        return self

    def refusal(self, reason: str) -> JitError:
        self.refused = JitError(f"jit: {reason}")
        return self.refused

    def require_active(self) -> None:
        interpreter = current()
        while interpreter is not self:
            if interpreter is interpreter.outer:
                raise escaped()
            interpreter = interpreter.outer

    def assume(self, holds: StandIn) -> bool:
        """Spare the usual call the work for a rare case. The first rare call is traced again."""
        if not (self.may_assume and holds.sample):
            return False
        self.instruction(require, (holds,), {"complaint": _give_up})
        return True

    def node_for(self, item: Array) -> Variable:
        if type(item) is StandIn:
            if item.tracer is not self:
                raise escaped()
            return item.node
        key = fingerprint(item)
        if (node := self.known.get(key)) is None:
            node = self.known[key] = Variable.like(item, constant=private_copy(item))
        return cast(Variable, node)

    def new_input(self, sample: Array) -> StandIn:
        return StandIn(self, Variable.like(sample), sample)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op.fused or (op is not uniform and StandIn not in map(type, args)):
            return op.forward(*args, **params)  # opened up, or of constants alone and so a constant
        try:  # what an operation reads, it reads afresh on every call
            return unwatched(self.instruction, op, args, params)
        except Exception:
            self.failed |= simplify.may_fail(op, tuple(map(self.node_for, args)))
            raise

    def instruction(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op in (reshape, transpose) and args[0].node.weak:  # Python's numbers have neither
            args = (args[0].astype(args[0].dtype),)
        samples = [arg.sample if type(arg) is StandIn else arg for arg in args]
        if op.outputs > 1:  # an instruction has one result, so they travel end to end
            parts = op.forward(*samples, **params)
            ends = np.cumsum([part.size for part in parts[:-1]])
            pieces = np.split(self.apply(_joined(op), args, params), ends)
            return tuple(piece.reshape(x.shape) for piece, x in zip(pieces, parts, strict=True))
        nodes = tuple(map(self.node_for, args))
        if op is getitem and any(n.dtype == bool and n.constant is None for n in nodes[1:]):
            raise self.refusal(
                "the length of x[mask] changes with the mask. Keep the shape with "
                "np.where(mask, x, 0), and divide by mask.sum() for a mean."
            )
        key = (op, nodes, fingerprint(params) if params else None)
        if key in self.known and not (op.impure or op.custom):
            return self.known[key]

        if op.custom:
            self.may_assume = False  # a call that began again would do this twice
        if op is uniform:  # the seed is not spent
            sample = np.random.default_rng(0).random(params["shape"], params["dtype"])
        else:
            sample = op.forward(*samples, **params)
            if all(node.constant is not None for node in nodes):  # state set earlier in this call
                return StandIn(self, self.node_for(sample), sample)
        if type(sample) is np.ndarray and not sample.ndim:
            sample = sample[()]
        node = Variable.like(sample, op, nodes, params)
        if len(node.shape) > 2 and (op.elementwise or op is fold):
            node.order = _memory_order(sample)
        result = simplify.rewrite(node, args)
        if result is None:
            result = StandIn(self, node, sample)
            self.program.instructions.append(node)
            if len(self.program.instructions) > MAX_OPERATIONS:
                raise self.refusal(
                    f"the function runs more than {MAX_OPERATIONS:,} operations. Compile the body "
                    "of its loop, or use arrays in place of scalars."
                )
        self.known[key] = result
        return result

    def run_backward(self, order: list[Node], run: Callable[[], Any]) -> Any:
        """The engine's own rules read no state, and under the profile hook are slow."""
        has_users_rules = any(node.op.custom for node in order if node.inputs)
        return run() if has_users_rules else unwatched(run)

    def on_nan(self, node: Node, grad: Any) -> None:
        """Compiled code gives no warnings."""

    def is_local(self, owner: Any) -> bool:
        return isinstance(owner, Node) and owner.serial > self.since

    def cell_key(self, owner: Any, attribute: str) -> tuple[int, str]:
        if isinstance(owner, Node):
            if owner in self.replaced:
                raise AlsoCaptured(owner)
            self.program.tracking.setdefault(owner, owner.tracked)
        return id(owner), attribute

    def read(self, owner: Any, attribute: str) -> Any:
        if self.is_local(owner):
            return getattr(owner, attribute)
        key = self.cell_key(owner, attribute)
        if key not in self.state:
            held = getattr(owner, attribute)
            if type(held) is StandIn:
                raise escaped()
            self.state[key] = None if held is None else self.new_input(held)
            node = None if held is None else self.state[key].node
            self.program.reads.append(Cell(owner, attribute, node))
        return self.state[key]

    def write(self, owner: Any, attribute: str, new: Any) -> None:
        key = None if self.is_local(owner) else self.cell_key(owner, attribute)
        if not key or attribute == "tracked":  # the engine reads that directly; see `finish`
            return self.outer.write(owner, attribute, new)
        node = None if new is None else self.node_for(new)
        if node and type(new) is np.ndarray:
            new = StandIn(self, node, node.constant)  # or `p.grad[0] = 1` would go unseen
        self.state[key], self.written[key] = new, Cell(owner, attribute, node)

    def stand_in_for(self, leaf: Any, pinned: set[Value]) -> Any:
        """Record one argument, and return what the function should get for it."""
        program = self.program
        if isinstance(leaf, Value):
            settle(leaf.node)
            if leaf not in pinned:
                self.replaced.add(leaf.node)
                leaf = value_of(copy.copy(leaf.node), _kind(leaf))
                program.proxies[id(leaf)] = program.proxies[id(leaf.node)] = len(program.arguments)
            self.read(leaf.node, "out")  # so that its shape and dtype are checked
        elif type(leaf) in (float, np.ndarray) or isinstance(leaf, (np.number, np.bool_)):
            leaf = self.new_input(leaf if type(leaf) is float else as_operand(leaf, "jit"))
        elif hasattr(type(leaf), "__array__") and not isinstance(leaf, (str, type)):
            raise self.refusal(
                f"a {type(leaf).__name__} cannot be an argument. Pass np.asarray(data)."
            )
        program.arguments.append(leaf.node if type(leaf) is StandIn else leaf)
        return leaf

    def result_for(self, leaf: Any) -> Result:
        if isinstance(leaf, Value) and self.is_local(node := leaf.node):
            grad = None if node.grad is None or node.inputs else self.node_for(node.grad)
            out = self.node_for(unwrapped(leaf))
            return Result(out, None, _kind(leaf), node.name, node.tracked, node.op, grad)
        if type(leaf) is StandIn or type(leaf) is np.ndarray:
            return Result(self.node_for(leaf))
        if leaf is None or isinstance(leaf, (Value, str, np.generic, *PYTHON_NUMBERS)):
            return Result(static=leaf)
        raise self.refusal(
            f"the function returned a {type(leaf).__name__}. Return Values, arrays and numbers, "
            "alone or in tuples, lists and dicts."
        )

    def sources_of(self, results: list[Any]) -> tuple[Node, ...]:
        """The tracked Nodes from outside the call that any of its results depends on."""
        seen: set[Node] = set()
        local = [x.node for x in results if isinstance(x, Value) and self.is_local(x.node)]
        behind = [node for end in local for node in topological_order(end, self.since, seen)]
        return tuple(node for node in behind if not self.is_local(node))

    def finish(self) -> None:
        """Put back each `tracked` that the function has set."""
        for node, tracked in self.program.tracking.items():
            if node.tracked != tracked:
                self.program.retracked[node] = node.tracked
                current().write(node, "tracked", tracked)
        # The function, or NumPy, may have caught it and gone down a road that eager never takes.
        if self.refused:
            raise self.refused


def _kind(value: Value) -> type[Value]:
    return Value if type(value) is Written else type(value)


def _memory_order(array: Array) -> tuple[int, ...] | None:
    """Images lie with their samples last. Buffers laid out alike save a transposing copy."""
    if array.flags.c_contiguous:
        return None
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


@functools.cache
def _joined(op: Primitive) -> Primitive:
    def forward(*args: Array, **params: Any) -> Array:
        return np.concatenate(op.forward(*args, **params), axis=None)

    return dataclasses.replace(op, forward=forward, outputs=1)


def trace(
    function: Callable[..., Any],
    leaves: list[Any],
    structure: Any,
    pinned: set[Value],
    watch: Watch,
    may_assume: bool,
) -> Program:
    """Record one call. Value arguments in `pinned` are taken as those very objects."""
    tracer = Tracer(may_assume)
    program = tracer.program
    stand_ins = [tracer.stand_in_for(leaf, pinned) for leaf in leaves]
    args, kwargs = call = unflatten(structure, stand_ins)
    try:
        with tracer, np.errstate(all="ignore"), watch():
            returned, program.structure = flatten(function(*args, **kwargs))
            for leaf in returned:
                is_tracked(leaf)  # an array that was filled gets its Node only when asked
    except Exception as error:
        if not tracer.failed or isinstance(error, JitError):
            raise
    finally:
        tracer.finish()
    if tracer.failed:
        raise Caught
    if tracer.must_repeat:
        return trace(function, leaves, structure, pinned, watch, may_assume)
    leaves_after, structure_after = flatten(call)
    if structure_after != structure or list(map(id, leaves_after)) != list(map(id, stand_ins)):
        raise tracer.refusal(
            "the function changes a list or dict that it is given. Return a new one."
        )

    program.results = [tracer.result_for(leaf) for leaf in returned]
    program.writes = list(tracer.written.values())
    program.behind = tracer.sources_of(returned)
    simplify.drop_dead_code(program)
    tracer.known.clear()  # stand-ins point back at the tracer; free their samples now
    tracer.state.clear()
    return program
