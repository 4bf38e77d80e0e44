"""Comparisons and other questions about numbers. Their answers have no derivative."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, implements
from tinygrad_lite.ops.masking import pointwise
from tinygrad_lite.ops.registry import declare, elementwise
from tinygrad_lite.ops.shapes import hollow

elementwise(np.less, forward=operator.lt)
elementwise(np.less_equal, forward=operator.le)
elementwise(np.greater, forward=operator.gt)
elementwise(np.greater_equal, forward=operator.ge)
elementwise(np.equal, forward=operator.eq)
elementwise(np.not_equal, forward=operator.ne)

_MASKS_ONLY = "&, |, ^ and ~ combine the results of comparisons. For a power, write **."
elementwise(np.bitwise_and, forward=operator.and_, remedy=_MASKS_ONLY)
elementwise(np.bitwise_or, forward=operator.or_, remedy=_MASKS_ONLY)
elementwise(np.bitwise_xor, forward=operator.xor, remedy=_MASKS_ONLY)
elementwise(np.invert, remedy=_MASKS_ONLY)

for _connective in (np.logical_and, np.logical_or, np.logical_xor, np.logical_not):
    elementwise(_connective)
for _predicate in (np.isnan, np.isinf, np.isfinite, np.signbit):
    elementwise(_predicate)
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)

isclose = declare("isclose", np.isclose, elementwise=True)


@implements(np.isclose)
def _isclose(
    a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False
) -> Any:
    return isclose(a, b, rtol, atol, equal_nan=equal_nan)


implements(np.allclose)(lambda *args, **options: _isclose(*args, **options).all())


@implements(np.array_equal)
def _array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    if np.shape(a1) != np.shape(a2):
        return False
    return (np.equal(a1, a2) | (equal_nan & np.isnan(a1) & np.isnan(a2))).all()


# The length of these answers depends on the numbers, so they cannot be primitives.
implements(np.nonzero)(lambda a: np.nonzero(np.asarray(a != 0)))
implements(np.flatnonzero)(lambda a: np.flatnonzero(np.asarray(a != 0)))
implements(np.argwhere)(lambda a: np.argwhere(np.asarray(a != 0)))

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)


def _from_shape(function: Any, a: Array, *args: Any, **options: Any) -> Any:
    """The answer does not depend on the Value's numbers, so it is plain NumPy."""
    return function(hollow(a), *args, **options)


for _question in (
    *(np.size, np.imag, np.isreal, np.iscomplex, np.isrealobj, np.iscomplexobj),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
):
    implements(_question)(partial(_from_shape, _question))


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(
        *(x if isinstance(x, type) else getattr(x, "dtype", x) for x in arrays_and_dtypes)
    )


def _require(holds: Array, *evidence: Array, complaint: Callable[..., str]) -> Array:
    if not (holds.all() if type(holds) is np.ndarray else holds):
        raise ValueError(complaint(*evidence))
    return np.True_


# `require(holds, *evidence, complaint=f)` raises ValueError(f(*evidence)) unless all of `holds`
# is true. Use it in place of `if` for a check on data, and the check also fires under `jit`.
require = declare("require", _require, impure=True, remedy=None)


def _unknown_rule(grad: Array, out: Array, x: Array, mask: Array, order: int) -> Array:
    if order > 1:
        return grad * unknown(x, mask, order=order - 1)
    return np.where(mask, np.nan * grad, 0)


# Zeros like `x`, whose derivative of the given order is NaN wherever `mask` is true.
unknown: Primitive = declare(
    "undefined_slope", lambda x, mask, order: np.zeros_like(x), _unknown_rule, masking=pointwise
)
