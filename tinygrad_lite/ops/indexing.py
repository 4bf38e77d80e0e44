"""All of NumPy's indexing, and the scatter that sends its gradient back."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Value, as_operand, current, implements, unwrapped
from tinygrad_lite.core.shares import Deferred
from tinygrad_lite.ops.masking import picked
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.shapes import VIEW
from tinygrad_lite.ops.views import Written, maybe_view, part_of, place_of, view

# An index such as `[rows, 1:]` is split in two. Its arrays are inputs of the primitive, so they
# are copied and traced like any other. The rest is a params template: `(ARRAY, slice(1, None))`.
ARRAY = "array"
Template = tuple[Any, ...]


def fill(template: Template, arrays: Iterator[Array]) -> tuple[Any, ...]:
    return tuple([next(arrays) if part == ARRAY else part for part in template])


class Patches(Deferred):
    """Gradients for parts of one array. Each padded with zeros, n reads would cost n²."""

    def __init__(self, whole: Array, template: Template, grad: Array, *arrays: Array) -> None:
        self.shape, self.dtype = whole.shape, whole.dtype
        self.templates, self.operands = [template], [grad, *arrays]
        self.rest: Array | None = None  # the sum of the ordinary, full-size shares

    def __add__(self, other: Any) -> Patches:
        if isinstance(other, Patches):
            self.templates += other.templates
            self.operands += other.operands
            other = other.rest
        if other is not None:
            self.rest = other if self.rest is None else self.rest + other
        return self

    __radd__ = __add__

    def dense(self) -> Array:
        total = scatter(
            *self.operands, templates=tuple(self.templates), shape=self.shape, dtype=self.dtype
        )
        return total if self.rest is None else total + self.rest


getitem = declare(
    "getitem",
    lambda x, *arrays, template: x[fill(template, iter(arrays)) if arrays else template],
    lambda grad, out, x, *arrays, template: Patches(x, template, grad, *arrays),
    remedy="Index within the shape, with integers, slices, integer arrays or boolean masks.",
    masking=picked,
    **VIEW,
)


@implements(operator.getitem)
def index(x: Array, key: Any) -> Any:
    template, arrays = parsed(key)
    if not isinstance(x, Value):
        return getitem(x, *arrays, template=template)
    if not arrays:
        kinds = set(map(type, template))
        is_element = kinds == {int} and len(template) == len(x.shape)
        if not (is_element or bool in kinds):
            return view(getitem, x, template=template)
    elif are_traced(arrays):
        result = getitem(x, *arrays, template=template)
        is_view = not any(array.shape for array in arrays) and (result.shape or ... in template)
        return maybe_view(result, place_of(x)) if is_view else result
    if type(x) is Written:
        return part_of(getitem, x, *arrays, template=template)
    return getitem(x, *arrays, template=template)


def sliced(a: Array, key: Template) -> Array:
    """`a[key]` inside a composed function, where nobody writes and so no view is kept track of."""
    return getitem(a, template=key)


def are_traced(arrays: list[Array]) -> bool:
    """Under `jit`, the numbers of an index may not be known."""
    return not current().concrete and any(isinstance(unwrapped(x), Operand) for x in arrays)


def parsed(key: Any) -> tuple[Template, list[Array]]:
    template, arrays = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is int:
            pass
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            part = slice(*[None if bound is None else operator.index(bound) for bound in bounds])
        elif _is_known_integer(part):
            part = operator.index(part)
        elif not (part is None or part is Ellipsis or type(part) is bool):
            is_empty_list = isinstance(part, (list, tuple)) and not part
            arrays.append(np.zeros(0, int) if is_empty_list else as_operand(part, "indexing"))
            part = ARRAY
        template.append(part)
    return tuple(template), arrays


def _is_known_integer(part: Any) -> bool:
    """NumPy's own integers give views, as Python's do. Arrays of them give copies."""
    kind = type(unwrapped(part))
    return issubclass(kind, (int, np.integer)) and kind is not bool


def _add_at(total: Array, key: tuple[Any, ...], grad: Array) -> None:
    """`np.add.at`, which is several times as fast when it is given flat positions."""
    if total.ndim > 1 and len(key) == 1:  # whole rows, as in an embedding
        width = math.prod(total.shape[1:])
        positions = key[0].astype(np.intp)[..., None] * width + np.arange(width)
    elif total.ndim > 1 and total.size <= 2 * grad.size:  # numbering all of `total` pays off
        positions = np.arange(total.size).reshape(total.shape)[key]
    else:
        return np.add.at(total, key, grad)
    np.add.at(total.reshape(total.size), positions.ravel(), grad.ravel())


def _scatter(
    *operands: Array, templates: tuple[Template, ...], shape: tuple[int, ...], dtype: Any
) -> Array:
    total = np.zeros(shape, dtype)
    remaining = iter(operands)
    for count, template in enumerate(templates):
        grad, key = next(remaining), fill(template, remaining)
        if any(type(part) is np.ndarray and part.dtype != bool for part in key):
            _add_at(total, key, grad)  # `+=` would count a repeated index only once
        elif count:
            total[key] += grad
        else:
            total[key] = grad
    return total


def patches_in(operands: Any, templates: tuple[Template, ...]) -> Iterator[tuple[Any, Any, Any]]:
    """A scatter's operands by patch: the patch, its template, and its index arrays."""
    remaining = iter(operands)
    for template in templates:
        yield next(remaining), template, [next(remaining) for _ in range(template.count(ARRAY))]


def _scatter_rule(
    grad: Array, out: Array, *operands: Array, templates: tuple[Template, ...], **layout: Any
) -> list[Array | None]:
    shares: list[Array | None] = []
    for _, template, arrays in patches_in(operands, templates):
        shares += [getitem(grad, *arrays, template=template), *[None] * len(arrays)]
    return shares


# Zeros with patches added in. For each template the operands hold a patch, then its index arrays.
scatter = declare("scatter", _scatter, _scatter_rule, variadic=True, discards=True)
