"""An array that is written to, kept as the pieces that were written.

No saved array may change, and a new copy for each of n writes would cost n². So a write only notes
which elements now come from its piece, and a read goes straight to the pieces that it covers. Both
are composed of indexing and joining, so they need no rules of their own.
"""

import itertools
import math
from typing import Any
from weakref import WeakSet

import numpy as np

from tinygrad_lite.core import Array, Node, Value, is_tracked, unwrapped
from tinygrad_lite.core.value import value_of

SPAN = 2**36  # a cell holds: the number of a piece × SPAN + a flat position in that piece

GATHERED: WeakSet[Node] = WeakSet()  # made from the pieces, so what is behind it is not the array
BYPASSED: WeakSet[Node] = WeakSet()  # a read went around it, so its gradient is not the array's


class Patchwork:
    """`node` is the whole array, if `is_joined`. Else only `pieces` and `cells` are up to date.

    `cells` has the array's shape, so NumPy's own indexing, and its own views, apply to it.
    """

    def __init__(self, node: Node) -> None:
        self.node, self.is_joined = node, True
        self.dtype: np.dtype[Any] = node.out.dtype
        self.cells = np.empty(node.out.shape, np.int64)  # untouched until the first write
        self.pieces: list[Array] = []
        self.held = 0  # how many elements the pieces have
        self.holds_tracked = False
        self.is_bypassed = False  # whether a read since the last write went around `node`

    @property
    def is_tracked(self) -> bool:
        return self.node.tracked if self.is_joined else self.holds_tracked

    def write(self, cells: Array, key: Any, piece: Array) -> None:
        """`cells[key] = piece`, where `cells` are ours or a view of them."""
        if self.held > 4 * self.cells.size + 1024:  # most have been overwritten; let go of them
            self.whole()
        if self.is_joined:
            self._start_afresh()
        first = len(self.pieces) * SPAN
        self.pieces.append(piece)
        cells[key] = numbered(piece.shape, first)
        self.held += piece.size
        self.holds_tracked |= is_tracked(piece)
        self.is_joined = self.is_bypassed = False

    def replace(self, node: Node) -> None:
        """A write to every element."""
        self.node, self.is_joined, self.is_bypassed, self.pieces = node, True, False, []

    def whole(self) -> Node:
        if not self.is_joined:
            joined = self._gathered(self.cells)
            if self.holds_tracked and not is_tracked(joined):  # its slope is 0, not missing
                joined = np.where(True, joined, next(filter(is_tracked, self.pieces)).sum())
            self.node, self.is_joined = _own_node(joined), True
            GATHERED.add(self.node)
            if self.is_bypassed:  # later reads go the same way as the earlier ones
                BYPASSED.add(self.node)
            else:
                self.pieces = []
        return self.node

    def read(self, cells: Array) -> Node:
        """The elements at some of our cells, in time that does not depend on the others."""
        if not self.pieces:
            self._start_afresh()
        elif self.is_joined and not self.is_bypassed:
            self.pieces[0] = as_piece(value_of(self.node))
        self.is_bypassed |= self.holds_tracked and not self.is_joined
        node = _own_node(self._gathered(cells))
        if self.is_bypassed:
            GATHERED.add(node)
        return node

    def _start_afresh(self) -> None:
        self.cells[...] = numbered(self.cells.shape)
        self.pieces = [as_piece(value_of(self.node))]
        self.held, self.holds_tracked = self.cells.size, self.node.tracked

    def _gathered(self, cells: Array) -> Array:
        if not cells.shape:
            owner, offset = divmod(int(cells), SPAN)
            piece = self.pieces[owner]
            if not piece.shape:
                return piece.astype(self.dtype)  # for a Node of its own
            return piece[np.unravel_index(offset, piece.shape)]
        if not cells.size:
            return np.empty(cells.shape, self.dtype)

        owners = cells.ravel() // SPAN
        offsets = cells.ravel() - owners * SPAN
        order = np.argsort(owners, kind="stable")
        parts, count = [], 0
        in_order = owners[order]
        changes = np.flatnonzero(in_order[1:] != in_order[:-1]) + 1
        for first, last in itertools.pairwise([0, *changes.tolist(), order.size]):
            part, group = self.pieces[in_order[first]], order[first:last]
            if part.size > 2 * group.size:  # all of it would cost more than the read is worth
                part = part[np.unravel_index(offsets[group], part.shape)]
                offsets[group] = np.arange(group.size)
            offsets[group] += count
            parts.append(part)
            count += part.size
        if len({part.shape for part in parts}) > 1:
            joined = np.concatenate(parts, axis=None)
        else:
            joined = np.stack(parts) if len(parts) > 1 else parts[0]
        if not np.array_equal(offsets, np.arange(count)):
            return (joined if joined.ndim == 1 else joined.flatten())[offsets.reshape(cells.shape)]
        if joined.shape != cells.shape:
            return joined.reshape(cells.shape)
        return joined if len(parts) > 1 else joined.astype(self.dtype)


def numbered(shape: tuple[int, ...], first: int = 0) -> Array:
    return np.arange(first, first + math.prod(shape)).reshape(shape) if shape else first


def as_piece(operand: Array) -> Array:
    """A computed Value as it is. A constant's `.data` may yet change, so take its numbers."""
    return operand if is_tracked(operand) else unwrapped(operand)


def _own_node(result: Array) -> Node:
    value = result if isinstance(result, Value) else Value(result, requires_grad=False)
    return value.node.shared()
