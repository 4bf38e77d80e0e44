"""Joining arrays, and splitting them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.ops.reductions import in_dtype
from tinygrad_lite.ops.registry import declare, reuse_numpys
from tinygrad_lite.ops.shapes import along, flattened


def _stack_rule(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    return [grad[along(axis, grad.ndim, at)] for at in range(len(parts))]


def _stack(*parts: Array, axis: int) -> Array:
    # Python numbers take the dtype of the arrays beside them, as they do in arithmetic.
    dtype = np.result_type(*parts)
    if axis == 0 and not any(type(part) is np.ndarray for part in parts):
        return np.array(parts, dtype)  # ten times as fast on scalars
    return np.stack(parts, axis, dtype=dtype)


stack = declare(
    "stack",
    _stack,
    _stack_rule,
    reads="shapes",
    variadic=True,
    discards=True,
    remedy="Reshape the inputs to one shape, or join them with np.concatenate.",
)


@implements(np.stack)
def _stack_arrays(arrays: Iterable[Array], axis: int = 0, *, dtype: Any = None) -> Any:
    return in_dtype(stack(*arrays, axis=axis), dtype)


def _concatenate_rule(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [grad[along(axis, grad.ndim, slice(*span))] for span in itertools.pairwise(edges)]


concatenate = declare(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _concatenate_rule,
    reads="shapes",
    variadic=True,
    discards=True,
    remedy="The shapes may differ only along `axis`. To join scalars, use np.stack.",
)


@implements(np.concatenate)
def _concatenate(arrays: Iterable[Array], axis: int | None = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        arrays = [flattened(as_operand(a, "concatenate")) for a in arrays]
    return in_dtype(concatenate(*arrays, axis=axis or 0), dtype)


implements(np.append)(lambda arr, values, axis=None: _concatenate([arr, values], axis))


def _each(add_axes: Callable[[Array], Array], arrays: Iterable[Array]) -> list[Array]:
    return [add_axes(as_operand(a, "concatenate")) for a in arrays]


@implements(np.hstack)
def _hstack(tup: Iterable[Array], *, dtype: Any = None) -> Any:
    parts = _each(np.atleast_1d, tup)
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Iterable[Array], *, dtype: Any = None) -> Any:
    return _concatenate(_each(np.atleast_2d, tup), 0, dtype=dtype)


@implements(np.column_stack)
def _column_stack(tup: Iterable[Array]) -> Any:
    return _concatenate(_each(lambda a: a if a.ndim > 1 else a.reshape(a.size, 1), tup), 1)


implements(np.dstack)(lambda tup: _concatenate(_each(np.atleast_3d, tup), 2))


@implements(np.array_split)
def _array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, cuts = as_operand(ary, "split"), np.asarray(indices_or_sections)
    if not cuts.ndim:
        pieces = np.array_split(np.empty((ary.shape[axis], 0)), cuts)
        cuts = np.cumsum([len(piece) for piece in pieces[:-1]])
    spans = itertools.pairwise([0, *cuts.tolist(), None])
    return [ary[along(axis, ary.ndim, slice(*span))] for span in spans]


@implements(np.split)
def _split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    pieces = _array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {np.shape(ary)} does not divide into {len(pieces)} equal "
            "parts. np.array_split allows unequal ones."
        )
    return pieces


reuse_numpys(np.vsplit, np.hsplit, np.dsplit)
