"""Which Values would share memory in NumPy, so that a write to one reaches the others.

A Value's `__sharing__` is its `Place` in a `Memory`, or None for a view of a leaf.
A write turns each Value of that Memory into a `Written`, which finds its new Node when next asked.
Values that nobody writes to are thus never checked.

Whether some results are views depends on a layout that we do not know. Such a result gets a Memory
of its own in the same `Family`, and after a write to one Memory the others refuse to be read.
"""

from __future__ import annotations

import contextvars
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Primitive, Value, current, private_copy, unwrapped
from tinygrad_lite.core.graph import next_serial
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.core.value import is_trainable, value_of
from tinygrad_lite.ops.patchwork import BYPASSED, Patchwork
from tinygrad_lite.recording import Recording

LEAF = (
    "a Parameter, a Buffer, a tracked leaf, a transform's argument, or a view of one. To update "
    "it, write `p.data -= step` or `p.data[i] = c`. To compute with changed elements, take "
    "`v = v.copy()` first."
)
UNRECORDED = (
    "a tracked Value under no_grad, or a view of one that was taken there, since its graph would "
    "miss the write. Write outside no_grad, or to `v.detach()`."
)
READ_ONLY = (
    "a broadcast array, a diagonal or a view of one. Index the array itself, or take "
    "`v = v.copy()` first."
)

# Given some cells, and whether their array lies in C order: is the result a view? None if unknown.
Shares = Callable[[Array, bool], bool | None]
Step = Callable[[Value], Value]

lock = threading.RLock()  # threads may fill one array


class Scope(Interpreter):
    """A call that must not write to the Values that it finds, as those of `tg.grad` and `jit`."""

    since: int  # the serial from which Nodes are the function's own
    traces = False
    must_repeat = False  # whether a Value from outside has got a new Node during this trace

    def refusal(self, reason: str) -> Exception:
        return TypeError(reason)


def scopes() -> Iterator[Scope]:
    """Those under way, the innermost first."""
    interpreter = current()
    while interpreter is not interpreter.outer:
        if isinstance(interpreter, Scope):
            yield interpreter
        interpreter = interpreter.outer


class Family:
    def __init__(self, born: int) -> None:
        self.born, self.written = born, 0  # serials, like those of Nodes
        self.unwritten: set[weakref.ref[Value]] = set()  # its Values that are not `Written` yet

    def foreign_trace(self) -> Scope | None:
        """A trace that began after this array was made, and must leave no stand-ins in it."""
        return next((scope for scope in scopes() if scope.traces and scope.since > self.born), None)


class Memory(Patchwork):
    def __init__(self, node: Node, family: Family, is_c_ordered: bool) -> None:
        super().__init__(node)
        self.family, self.written = family, family.written
        self.is_c_ordered = is_c_ordered  # whether NumPy's array is known to lie row by row
        self.refusal: str | None = None  # what it is, if it may not be written to

    def note_write(self) -> None:
        family = self.family
        self.written = family.written = next_serial()
        while family.unwritten:
            value: Any = family.unwritten.pop()()
            if value is not None and not is_trainable(value):  # else it has been made a leaf since
                del value.node
                value.__class__ = Written

    def require_certain(self) -> None:
        if self.written != self.family.written:
            raise ValueError(
                "this Value may share memory with one that has been written to since, so NumPy "
                "might show other numbers. One of the two is a reshape or ravel of the other, or a "
                "view that was taken under no_grad or by a traced index. Add .copy() there if it "
                "is meant as a copy. Else write to the array itself, as in `A[i] = A[i] + u`, and "
                "take the view afterwards."
            )


class Place:
    """The cells that a Value covers. `step`, if there is one, picks them from the whole array."""

    def __init__(self, memory: Memory, cells: Array, step: Step | None = None) -> None:
        self.memory, self.cells, self.step = memory, cells, step
        self.is_whole = cells is memory.cells
        self.node: Node | None = None
        self.as_of = -1  # the latest write when it had its Node
        self.is_bypassed = False  # whether a part of it goes, or after a write would go, around it

    def part(self, cells: Array, step: Step | None = None) -> Place:
        """The place of a view of this one."""
        self.is_bypassed = True
        return Place(self.memory, cells, step)

    def give_to(self, value: Value) -> Value:
        """Make this the place of a Value whose Node is up to date."""
        value.__sharing__, unwritten = self, self.memory.family.unwritten
        self.node, self.as_of = value.node, self.memory.written
        unwritten.add(weakref.ref(value, unwritten.discard))
        return value

    @property
    def refusal(self) -> str | None:
        """What this is, if it may not be written to at present."""
        memory = self.memory
        if any(node.tracked and not node.inputs for node in (memory.node, self.node) if node):
            return LEAF  # a constant that has been thawed
        if memory.is_tracked and not current().recording:
            return UNRECORDED
        return memory.refusal if self.cells.flags.writeable else READ_ONLY

    def latest(self) -> Node:
        memory = self.memory
        with lock:
            if self.node is None or self.as_of != memory.family.written:
                memory.require_certain()
                if trace := memory.family.foreign_trace():
                    trace.must_repeat = True
                    return contextvars.Context().run(self.latest)  # which has no interpreters
                with Recording(True):
                    node = self._read()
                if self.is_bypassed and node.tracked and not self.is_whole:
                    BYPASSED.add(node)
                node.name = self.node.name if self.node else None
                self.node, self.as_of = node, memory.written
            return self.node

    def _read(self) -> Node:
        memory = self.memory
        if self.is_whole:
            return memory.whole()
        # One slice of the joined array is quicker than many pieces, and pays for the joining.
        if self.step and self.cells.size >= max(64, memory.cells.size / 16):
            return self.step(value_of(memory.whole())).node.shared()
        return memory.read(self.cells)


class Written(Value):
    """A Value whose memory has been written to. Only its Node costs anything to ask for."""

    __slots__ = ()
    __sharing__: Place

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self.__sharing__.latest()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.__sharing__.cells.shape)

    @property
    def size(self) -> int:
        return int(self.__sharing__.cells.size)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.__sharing__.memory.dtype

    @property
    def requires_grad(self) -> bool:
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        value_of(node := self.node).requires_grad = tracked
        if tracked:  # a leaf keeps its Node for life, and has that Node's dtype
            leaf: Any = self
            leaf.__class__ = Value
            leaf.node = node

    @property
    def grad(self) -> Any:
        require_whole_gradient(self.node, ".grad")
        return super().grad

    @grad.setter
    def grad(self, new: Any) -> None:
        value_of(self.node).grad = new

    def __repr__(self) -> str:
        return repr(value_of(self.node))

    def __reduce__(self) -> tuple[Any, ...]:
        return value_of(self.node).__reduce__()


def can_move(value: Value) -> bool:
    """Might a write give it another Node? A Parameter, a Buffer or a trained leaf keeps its own."""
    return type(value) is Written or (type(value) is Value and not is_trainable(value))


def own_copy(operand: Array) -> Array:
    """`private_copy` for whatever a user's function is handed, which may write to a Value too."""
    is_writable = isinstance(operand, Value) and operand.shape and can_move(operand)
    return value_of(operand.node) if is_writable else private_copy(operand)


def place_of(value: Value, is_c_ordered: bool = False) -> Place | None:
    """None for a leaf or a view of one, to which nobody may write."""
    if not can_move(value):
        return None
    if not hasattr(value, "__sharing__"):
        with lock:
            if not hasattr(value, "__sharing__"):  # or another thread has just been here
                family = Family(value.node.serial)
                memory = Memory(value.node, family, is_c_ordered or value.ndim == 1)
                Place(memory, memory.cells).give_to(value)
    place: Place | None = value.__sharing__
    return place


def in_c_order(new: Array) -> Any:
    """Note that NumPy would lay this new array out row by row, so a reshape of it is a view."""
    if type(new) is Value and new.ndim > 1:
        place_of(new, is_c_ordered=True)
    return new


def _has_views(x: Array) -> bool:
    """NumPy copies a scalar, unless that is itself a view, as `v[0, ...]` is."""
    return isinstance(x, Value) and (x.shape != () or hasattr(x, "__sharing__"))


def exact_view(result: Array, of: Array, pick: Callable[[Array], Array]) -> Any:
    """`result`, which we have computed in some other way, and in NumPy is the view `pick(of)`."""
    if not _has_views(of):
        return result
    place = place_of(of)
    if place is None or (place.memory.is_tracked and not current().recording):
        return maybe_view(result, place)
    return place.part(pick(place.cells)).give_to(result)


def maybe_view(result: Value, place: Place | None) -> Value:
    """`result`, which in NumPy may or may not share the memory at `place`."""
    if place is None:
        result.__sharing__ = None
        return result
    memory = Memory(result.node, place.memory.family, is_c_ordered=False)
    memory.refusal = place.refusal
    return Place(memory, memory.cells).give_to(result)


def view(op: Primitive, x: Array, shares: Shares | None = None, **params: Any) -> Any:
    """`op(x)` as a view of `x`, unless `shares` says otherwise."""
    if not _has_views(x):
        return op(x, **params)
    place = place_of(x)
    is_view = place and (shares(place.cells, place.memory.is_c_ordered) if shares else True)
    if not (place and is_view):
        return op(x, **params) if is_view is False else maybe_view(op(x, **params), place)

    step = partial(op, **params) if place.is_whole else None
    if place.memory.is_tracked and not current().recording:
        return maybe_view(part_of(op, x, **params), place)
    if type(x) is not Written or not _is_in_pieces(place):
        result = op(x, **params)  # first, since its error has the remedy
        return place.part(op.forward(place.cells, **params), step).give_to(result)
    result = object.__new__(Written)  # with no Node yet: `A[i][j] = u` should not cost a row
    result.__sharing__ = place.part(_cells_of(place, op, params), step)
    return result


def part_of(op: Primitive, x: Value, *arrays: Array, **params: Any) -> Any:
    """`op(x, *arrays)` as a copy. If `x` is in pieces, the others stay as they are."""
    if type(x) is not Written or not _is_in_pieces(place := x.__sharing__):
        return op(x, *arrays, **params)
    with lock:
        return value_of(place.memory.read(_cells_of(place, op, params, *map(unwrapped, arrays))))


def _is_in_pieces(place: Place) -> bool:
    memory = place.memory
    memory.require_certain()
    is_in_pieces = not memory.is_joined or memory.is_bypassed
    is_ready = not place.is_whole and place.as_of == memory.written
    return is_in_pieces and not is_ready and not memory.family.foreign_trace()


def _cells_of(place: Place, op: Primitive, params: dict[str, Any], *arrays: Array) -> Array:
    place.is_bypassed = True
    try:
        return op.forward(place.cells, *arrays, **params)
    except (IndexError, ValueError):  # the primitive's own message has the dtype and the remedy
        return op(np.empty(place.cells.shape, place.memory.dtype), *arrays, **params)


def require_unchanged(value: Value, output: Value, caller: str) -> None:
    """Call before taking the gradient of `output` with respect to `value`."""
    if type(value) is not Written:
        return
    computed = output.__sharing__.memory.written if type(output) is Written else output.node.serial
    if value.__sharing__.memory.written > computed:
        raise ValueError(
            f"{caller}: wrt was written to after the output was computed, so the output does not "
            "depend on it as it is now. Keep the earlier Value, and write to a .copy() of it."
        )
    require_whole_gradient(value.node, caller)


def require_whole_gradient(node: Node, caller: str) -> None:
    if node in BYPASSED:
        raise ValueError(
            f"{caller}: this Value was written to and then indexed. Such reads go straight to what "
            "was written, so its own gradient would miss them. Put `v = v.copy()` after the last "
            "write."
        )
