"""Where a native program's arrays live.

Temporaries share one block of scratch. State lives in a bank: one block, with an array made ahead
of time for each weight, moment and gradient. A step reads one bank and fills the other, so the
native call needs two addresses, however many arrays the model has.
"""

import math
from sys import getrefcount
from typing import Any

import numpy as np

from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS, SCRATCH, TABLE
from tinygrad_lite.compiler.program import Variable

ALIGNMENT = 64


def nbytes(node: Variable) -> int:
    return node.size * node.dtype.itemsize


class Layout:
    """Offsets in a block that is yet to be allocated, given the first node in each node's slot."""

    def __init__(self, slots: dict[Variable, Variable]) -> None:
        self.size = 0
        self.offsets: dict[Variable, int] = {}
        self.shown: dict[Variable, str] = {}  # those that Python sees, and their variables
        for node, first in slots.items():
            self.offsets[node] = self.offsets.get(first, self.size)
            self.size += math.ceil(nbytes(node) / ALIGNMENT) * ALIGNMENT if node is first else 0


class Block:
    def __init__(self, layout: Layout) -> None:
        memory = np.zeros(layout.size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        self.address = memory.ctypes.data + start
        self.arrays = tuple(
            np.ndarray(node.stored_shape, node.dtype, memory, start + layout.offsets[node])
            for node in layout.shown
        )
        self.watched = (memory, *self.arrays)  # a view of an array refers to `memory` itself
        del memory
        self.references = sum(map(getrefcount, self.watched))

    def outsiders(self) -> int:
        """The references to it from elsewhere. A graph may still hold old weights."""
        return sum(map(getrefcount, self.watched)) - self.references


def _counts_references() -> bool:
    """Python does not promise that it does. If not, every step gets a new bank."""
    node = Variable.like(np.zeros(2))
    layout = Layout({node: node})
    layout.shown[node] = ""
    block = Block(layout)
    held = [block.arrays[0], block.arrays[0][1:]]
    noticed = block.outsiders()
    held.clear()
    return (noticed, block.outsiders()) == (2, 0)


COUNTS_REFERENCES = _counts_references()


class Workspace:
    """The memory for one call at a time."""

    def __init__(self, table: list[int], scratch: Layout, bank: Layout) -> None:
        self.scratch, self.bank = Block(scratch), bank
        self.table = np.array(table + [0] * MAX_OPERANDS, np.int64)
        self.table[[TABLE, SCRATCH]] = self.table.ctypes.data, self.scratch.address
        self.latest, self.spare = Block(bank), Block(bank)

    def unshared(self, block: Block) -> Block:
        is_free = not block.arrays or (COUNTS_REFERENCES and not block.outsiders())
        return block if is_free else Block(self.bank)

    def load(self, *state: Any) -> tuple[Any, ...]:
        """Copy in state that another step or an eager update has left elsewhere."""
        self.latest = self.unshared(self.latest)
        for array, numbers in zip(self.latest.arrays, state, strict=False):
            array[...] = numbers
        return self.latest.arrays[: len(state)]
