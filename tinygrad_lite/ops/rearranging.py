"""Picking, repeating and padding elements: all of it indexing, broadcasting and joining."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.ops.indexing import ARRAY, index, scatter, sliced
from tinygrad_lite.ops.registry import reuse_numpys
from tinygrad_lite.ops.shapes import (
    along,
    as_shape,
    broadcast_to,
    flat_if_no_axis,
    flattened,
    hollow,
    paired_lengths,
    reshaped,
)
from tinygrad_lite.ops.views import exact_view


@implements(np.take)
def _take(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = flat_if_no_axis(a, axis)
    indices = as_operand(indices, "take")
    if indices.dtype == bool or not indices.size:
        indices = indices.astype(int)  # to `take`, booleans are 0 and 1, not a mask
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"take: mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    return index(a, along(axis, a.ndim, indices))


def key_along(shape: tuple[int, ...], indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that uses `indices` on one axis and stays in place on the others."""
    lines = list(np.indices([1 if at == axis else n for at, n in enumerate(shape)], sparse=True))
    lines[axis] = indices
    return tuple(lines)


@implements(np.take_along_axis)
def _take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Any:
    arr, axis = flat_if_no_axis(as_operand(arr, "take_along_axis"), axis)
    indices = as_operand(indices, "take_along_axis")
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with as many axes as shape {arr.shape}, but "
            f"got {indices.dtype} {indices.shape}. Add one with np.expand_dims or keepdims=True."
        )
    return index(arr, key_along(arr.shape, indices, axis))


@implements(np.delete)
def _delete(arr: Array, obj: Any, axis: int | None = None) -> Any:
    arr, axis = flat_if_no_axis(as_operand(arr, "delete"), axis)
    unwanted = obj if isinstance(obj, (slice, list)) else np.asarray(obj)
    return _take(arr, np.delete(np.arange(arr.shape[axis]), unwanted), axis)


reuse_numpys(np.flip)
implements(np.flipud)(lambda m: np.flip(m, 0))
implements(np.fliplr)(lambda m: np.flip(m, 1))


@implements(np.rot90)
def _rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Any:
    if len(plane := normalize_axis_tuple(axes, m.ndim, "rot90")) != 2:
        raise ValueError(f"rot90: axes names the two axes of a plane, so cannot be {axes!r}")
    flipped = np.flip(m, [(), plane[1:], plane, plane[:1]][k % 4])
    return flipped.swapaxes(*plane) if k % 2 else flipped


@implements(np.roll)
def _roll(a: Array, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshaped(_roll(flattened(a), shift, 0), a.shape)
    for distance, at in np.broadcast(shift, axis):
        cut = -operator.index(distance) % max(a.shape[at], 1)
        head, tail = (sliced(a, along(at, a.ndim, part)) for part in (slice(cut), slice(cut, None)))
        a = np.concatenate([tail, head], at)
    return a


@implements(np.tile)
def _tile(A: Array, reps: Any) -> Any:
    A = as_operand(A, "tile")
    pairs = paired_lengths(as_shape(reps), A.shape)
    spaced = reshaped(A, tuple([n for _, length in pairs for n in (1, length)]))
    copies = broadcast_to(spaced, shape=sum(pairs, ()))
    return reshaped(copies, tuple([count * length for count, length in pairs]))


@implements(np.repeat)
def _repeat(a: Array, repeats: Any, axis: int | None = None) -> Any:
    a, axis = flat_if_no_axis(a, axis)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if np.ndim(repeats):
        return _take(a, np.repeat(np.arange(length), repeats), axis)
    count = operator.index(repeats)
    copies = np.broadcast_to(np.expand_dims(a, axis + 1), (*before, length, count, *after))
    return copies.reshape((*before, length * count, *after))


@implements(np.pad)
def _pad(
    array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Array = 0
) -> Any:
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()
    if not all(isinstance(width, int) and width >= 0 for pair in widths for width in pair):
        raise ValueError(f"pad: widths are whole numbers, 0 or more, but got {pad_width!r}")
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        for axis, pair in enumerate(widths):
            if any(pair):
                array = _take(array, np.pad(np.arange(array.shape[axis]), pair, mode), axis)
        return array
    if mode != "constant":
        raise TypeError(
            f"pad: mode={mode!r} is not supported; use 'constant', 'edge', 'reflect', 'symmetric' "
            "or 'wrap', or join the border on with np.concatenate"
        )
    if type(constant_values) in (int, float) and constant_values == 0:
        spans = list(zip(widths, array.shape, strict=True))
        middle = tuple(slice(before, before + n) for (before, _), n in spans)
        shape = tuple(before + n + after for (before, after), n in spans)
        return scatter(array, templates=(middle,), shape=shape, dtype=array.dtype)
    fills = np.broadcast_to(as_operand(constant_values, "pad").astype(array.dtype), (array.ndim, 2))
    for axis, pair in enumerate(widths):
        shapes = [(*array.shape[:axis], width, *array.shape[axis + 1 :]) for width in pair]
        before, after = map(np.broadcast_to, fills[axis], shapes)
        array = np.concatenate([before, array, after], axis)
    return array


def _blocks(item: Any) -> tuple[Array, int]:
    """Nested lists joined into one array, and how deep they were."""
    if isinstance(item, tuple):
        raise TypeError("block: arrange the blocks in lists, not in tuples")
    if not isinstance(item, list):
        return as_operand(item, "block"), 0
    inner = [_blocks(part) for part in item]  # NumPy has just walked them, so this ends
    if len(depths := {depth + 1 for _, depth in inner}) != 1:
        raise ValueError("block: every block must lie equally deep, and no list may be empty")
    ndim = max(*depths, *[part.ndim for part, _ in inner])
    parts = [reshaped(part, (1,) * (ndim - part.ndim) + part.shape) for part, _ in inner]
    return np.concatenate(parts, -max(depths)), max(depths)


implements(np.block)(lambda arrays: _blocks(arrays)[0])


def _diagonal_key(length: int, offset: int) -> tuple[Array, Array]:
    return np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0)


@implements(np.diagonal)
def _diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    length = hollow(a).diagonal(offset, axis1, axis2).shape[-1]
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1)) if a.ndim > 2 or axis1 % 2 else a
    result = index(matrices, (..., *_diagonal_key(length, offset)))
    return exact_view(result, a, lambda cells: cells.diagonal(offset, axis1, axis2))


@implements(np.diag)
def _diag(v: Array, k: int = 0) -> Any:
    if v.ndim == 2:
        return _diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}; see np.diagonal")
    shape, key = (v.size + abs(k),) * 2, _diagonal_key(v.size, k)
    return scatter(v, *key, templates=((ARRAY, ARRAY),), shape=shape, dtype=v.dtype)


@implements(np.trace)
def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype)


implements(np.diagflat)(lambda v, k=0: _diag(v.ravel(), k))
reuse_numpys(np.linalg.diagonal, np.linalg.trace)


def _triangle(m: Array, k: int) -> Array:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


# False is a zero that takes any dtype beside it.
implements(np.tril)(lambda m, k=0: np.where(_triangle(m, k), m, False))
implements(np.triu)(lambda m, k=0: np.where(_triangle(m, k - 1), False, m))
