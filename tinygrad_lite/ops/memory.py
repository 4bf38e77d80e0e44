"""Holding less memory for large arrays. Without this file only memory and speed change.

The record of a large result is a `Lean` Node. It keeps the arrays that its rules read until they
have run, and no others. Whoever asks for one that is gone gets it computed again, and from then on
it stays, so no graph is computed more than twice.
"""

from __future__ import annotations

import contextvars
import threading
import weakref
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np

from tinygrad_lite.core import Array, Node, Value, current, hooks, private_copy
from tinygrad_lite.core.graph import Totals

# glibc hands free memory back to the system beyond twice the largest block yet freed, up to 32 MiB,
# and each pass would fetch it again page by page. This block is never touched, so it costs nothing.
np.empty(31 * 2**20, np.uint8)

_copies: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()
_lock = threading.RLock()  # passes in several threads may share a Node


def _shared_copy(array: Array) -> Array:
    """The copy that a graph already holds of this array, if nobody has written to it since."""
    if array.itemsize > 8:  # a long double has padding, and no integer to compare it as
        return private_copy(array)
    place = array.ctypes.data, array.shape, array.strides, array.dtype
    if (copy := _copies.get(place)) is not None:
        old, new = (x.view(f"u{x.itemsize}") for x in (copy, array))  # as floats, −0 would equal 0
        if old.item(0) == new.item(0) and (old == new).all():
            return copy
    copy = _copies[place] = private_copy(array)
    return copy


class Omitted:
    """All that a rule may ask of an array whose numbers it does not read."""

    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, like: Array) -> None:
        self.shape, self.dtype, self.ndim, self.size = like.shape, like.dtype, like.ndim, like.size


class Lean(Node):
    """What `record` swaps in for a new Node. To every reader, it is a Node like any other."""

    __slots__ = (
        "_args", "_handle", "_held", "_is_spent", "_is_whole", "_needed", "_omitted", "_weak",
    )  # fmt: skip

    def __init__(self, value: Value) -> None:
        node, reads = value.node, value.node.op.reads
        self.op, self.params, self.inputs = node.op, node.params, node.inputs
        self.tracked_at, self.serial, self.tracked = node.tracked_at, node.serial, True
        self.name = self.grad = self.loan = self.call = None
        self._handle: Any = weakref.ref(value)  # which holds `out`. None if there are others too.
        self._weak, self._omitted, self._args = weakref.ref(node.out), Omitted(node.out), node.args
        self._needed = node.out if reads in ("all", "out") else None  # until the rules have run
        self._held: Array = None  # `out`, once it is to stay
        self._is_spent = self._is_whole = False
        if reads in ("shapes", "out") or (reads == "others" and len(self.tracked_at) == 1):
            self._omit_args()

    @property
    def out(self) -> Array:
        out = self._weak()
        return self._restored()._held if out is None else out

    @property
    def args(self) -> tuple[Array, ...]:  # type: ignore[override]
        return self._args if self._is_whole else self._restored()._args

    def shared(self) -> Self:
        self._held, self._handle = self.out, None
        return self

    def send_back(
        self, grad: Array, totals: Totals, positions: Sequence[int], saved: Any = None
    ) -> None:
        super().send_back(grad, totals, positions, self._for_rules())
        # `quick_pass` looks for NaN in the gradient of an operation that discards.
        if self._handle is not None and self._handle() is None and not self.op.discards:
            del totals[self]  # no Value is left through which to read it

    def _for_rules(self) -> tuple[Array, tuple[Array, ...]]:
        """`out` and `args`, or as much of them as the rules read."""
        with _lock:
            if self._is_spent or self._is_whole:
                return self.out, self.args
            out, args = self._needed, self._args
            self._is_spent, self._needed = True, None
            self._omit_args()
        if self.op.reads == "out":
            return out, (out,)
        return self._omitted if out is None else out, args

    def _omit_args(self) -> None:
        pairs = zip(self.inputs, self._args, strict=True)
        self._args = tuple([x._omitted if type(x) is Lean else arg for x, arg in pairs])

    def _restored(self) -> Self:
        with _lock:
            contextvars.Context().run(self._recompute)  # which has no interpreters
        return self

    @np.errstate(all="ignore")  # it has warned once already
    def _recompute(self) -> None:
        """Compute again what this Node lacks, and whatever that takes, oldest first."""
        outs: dict[Any, Array] = {self: self._weak()}
        pending = [self]
        for node in pending:
            for parent, arg in zip(node.inputs, node._args, strict=True):
                if type(arg) is Omitted and parent not in outs:
                    outs[parent] = parent._weak()
                    if outs[parent] is None:
                        pending.append(parent)
        for node in sorted(pending, key=attrgetter("serial")):
            pairs = zip(node.inputs, node._args, strict=True)
            # NumPy's operators overwrite an array that has only one reference. This is a second.
            args = [outs[x] if type(arg) is Omitted else arg for x, arg in pairs]
            node._args = tuple(args)
            if outs[node] is None:
                outs[node] = node.op.forward(*args, **node.params)
            node._held, node._weak, node._is_whole = outs[node], weakref.ref(outs[node]), True


def _lean_if_possible(value: Value) -> Node:
    node, op = value.node, value.node.op
    is_repeatable = not (op.custom or op.impure or op.severs) and current().plain
    return Lean(value) if is_repeatable and len(node.args) == len(node.inputs) else node


hooks.shared_copy, hooks.lean_node = _shared_copy, _lean_if_possible
