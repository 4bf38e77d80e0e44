"""Which elements of an operation's inputs go into each element of its result.

Elements are numbered as in `array.flat`.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from tinygrad_lite.chain.live import at_first
from tinygrad_lite.core import Array, Node, Primitive
from tinygrad_lite.ops.indexing import scatter
from tinygrad_lite.ops.products import linear
from tinygrad_lite.ops.reductions import mean_op, reduced_axes
from tinygrad_lite.ops.windows import unfold

Place = tuple[int, Any]  # the position of an input, and an element of it or an array of them


class Wiring:
    """`kind` says how an element of the result is made:

    map   by the operation itself, from one element of each input
    copy  it is an element of an input
    sum   by adding up elements of one input, or products of those of two
    None  in some other way
    """

    def __init__(self, op: Primitive, args: Any, params: Any, shape: tuple[int, ...]) -> None:
        self.op, self.args, self.params, self.shape = op, list(map(at_first, args)), params, shape
        self.is_product = op.ufunc is np.matmul or op is linear
        self.kind = None
        if op.elementwise and not (op.custom and params):  # whose keywords may hold arrays
            self.kind = "map"
        elif op.rearranges or op is unfold or (op.variadic and op is not scatter):
            self.kind = "copy"
        elif self.is_product or op.reduces is np.add or op is mean_op:
            self.kind = "sum"

    @classmethod
    def of(cls, node: Node) -> Wiring:
        return cls(node.op, node.args[: len(node.inputs)], node.params, node.out.shape)

    def fan_in(self, marks: dict[int, Array]) -> Array:
        """For each element of the result, how many marked elements of the inputs go into it."""
        if self.kind == "copy":
            joined = np.zeros(self._starts[-1] + 1, bool)
            for at, mark in marks.items():
                joined[self._starts[at] : self._starts[at + 1]] = np.ravel(mark)
            return joined[self.copied]
        total = np.zeros(self.shape)
        for at, mark in marks.items():
            if self.kind == "map" or at == 2:
                total += mark
            elif self.is_product:
                pair = [np.ones(np.shape(arg), np.float32) for arg in self.args[:2]]
                pair[at] = mark.astype(np.float32)
                total += pair[0] @ (pair[1].T if self.op is linear else pair[1])
            else:
                total += np.sum(mark, **self.params)
        return total

    def operands(self, flat: int) -> list[Place]:
        """What a map or a copy reads. A copy of padding reads nothing."""
        if self.kind == "copy":
            found = self.copied.flat[flat]
            at = int(np.searchsorted(self._starts, found, "right")) - 1
            return [(at, found - self._starts[at])] if found >= 0 else []
        return [(at, ids.flat[flat]) for at, ids in enumerate(self._stretched)]

    def summands(self, flat: Any) -> list[Place]:
        """The factors of a sum, each as the array of elements that it runs over."""
        index = np.unravel_index(flat, self._lines[0].shape[:-1])
        return [(at, lines[index]) for at, lines in enumerate(self._lines)]

    @cached_property
    def _stretched(self) -> list[Array]:
        return [np.broadcast_to(numbered(arg), self.shape) for arg in self.args]

    @cached_property
    def _starts(self) -> Array:
        """With the inputs of a copy laid end to end, where each begins."""
        return np.cumsum([0, *map(np.size, self.args if self.op.variadic else self.args[:1])])

    @cached_property
    def copied(self) -> Array:
        """Which of all those elements lands in each place, or −1 for padding."""
        if self.op.elementwise:  # a cast moves nothing, and would turn the numbering into floats
            return numbered(self.args[0])
        params = self.params | ({"fill": -1} if self.op is unfold else {})
        ids = [numbered(x) + start for x, start in zip(self.args, self._starts[:-1], strict=False)]
        return np.asarray(self.op.forward(*ids, *self.args[len(ids) :], **params))

    @cached_property
    def _lines(self) -> list[Array]:
        """For each factor, its elements: the result's axes, then one that is summed over."""
        if not self.is_product:
            gone = reduced_axes(self.args[0], self.params["axis"])
            ids = np.moveaxis(numbered(self.args[0]), gone, range(-len(gone), 0))
            return [ids.reshape(int(np.prod(self.shape)), -1)]
        a, b = map(numbered, self.args[:2])
        columns = b if self.op is linear or b.ndim == 1 else b.swapaxes(-1, -2)
        rows, columns = np.atleast_2d(a, columns)
        return list(np.broadcast_arrays(rows[..., :, None, :], columns[..., None, :, :]))


def numbered(array: Array) -> Array:
    return np.arange(np.size(array)).reshape(np.shape(array))


def element_of(array: Array, flat: Any) -> Array:
    """`array.flat[flat]`, for a number or a stand-in too."""
    return array.flat[flat] if type(array) is np.ndarray else np.ravel(array)[flat]
