"""Where a native program's arrays live.

Temporaries share one block of scratch. State lives in a bank: one block, with an array made ahead
of time for each weight, moment and gradient. A step reads one bank and fills the other, so the
native call needs two addresses, however many arrays the model has.
"""

import math
from collections import defaultdict
from sys import getrefcount
from typing import Any

import numpy as np

from tinygrad_lite.compiler.numba_backend.toolchain import MAX_OPERANDS, SCRATCH, TABLE
from tinygrad_lite.compiler.program import Variable

ALIGNMENT = 64


def nbytes(node: Variable) -> int:
    return math.prod(node.shape) * node.dtype.itemsize


class Layout:
    """Offsets in a block that is yet to be allocated."""

    def __init__(self) -> None:
        self.size = 0
        self.offsets: dict[Variable, int] = {}
        self.free: dict[int, list[int]] = defaultdict(list)

    def claim(self, node: Variable) -> None:
        if self.free[nbytes(node)]:
            self.offsets[node] = self.free[nbytes(node)].pop()
        else:
            self.offsets[node] = self.size
            self.size += math.ceil(nbytes(node) / ALIGNMENT) * ALIGNMENT

    def release(self, node: Variable) -> None:
        self.free[nbytes(node)].append(self.offsets[node])


class Block:
    def __init__(self, layout: Layout, shown: list[Variable]) -> None:
        memory = np.zeros(layout.size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        self.address = memory.ctypes.data + start
        self.arrays = tuple(
            [
                np.ndarray(node.stored_shape, node.dtype, memory, start + layout.offsets[node])
                for node in shown
            ]
        )
        self.watched = (memory, *self.arrays)  # a view of an array refers to `memory` itself
        del memory
        self.references = sum(map(getrefcount, self.watched))

    def is_free(self) -> bool:
        """Does nothing else refer to it? A graph or a detached Value may still hold old weights."""
        return sum(map(getrefcount, self.watched)) == self.references


def _counts_references() -> bool:
    """Python does not promise that it does. If not, every step gets a new bank."""
    layout, node = Layout(), Variable.like(np.zeros(2))
    layout.claim(node)
    block = Block(layout, [node])
    for is_view in (False, True):
        held = block.arrays[0][1:] if is_view else block.arrays[0]
        is_noticed = not block.is_free()
        del held
        if not (is_noticed and block.is_free()):
            return False
    return True


COUNTS_REFERENCES = _counts_references()


class Workspace:
    """The memory for one call at a time."""

    def __init__(
        self,
        table: list[int],
        scratch: tuple[Layout, list[Variable]],
        bank: tuple[Layout, list[Variable]],
    ) -> None:
        self.scratch = Block(*scratch)
        self.table = np.array(table + [0] * MAX_OPERANDS, np.int64)
        self.table[[TABLE, SCRATCH]] = self.table.ctypes.data, self.scratch.address
        self.bank = bank
        self.latest, self.spare = Block(*bank), Block(*bank)

    def load(self, *state: Any) -> tuple[Any, ...]:
        """Copy in state that another step or an eager update has left elsewhere."""
        if not (COUNTS_REFERENCES and self.latest.is_free()):
            self.latest = Block(*self.bank)
        for array, numbers in zip(self.latest.arrays, state, strict=False):
            array[...] = numbers
        return self.latest.arrays[: len(state)]

    def free_bank(self) -> Block:
        if not (COUNTS_REFERENCES and self.spare.is_free()):
            self.spare = Block(*self.bank)
        return self.spare
