"""Comparisons and other questions about numbers. Their answers have no derivative."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.ops.registry import declare, elementwise
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements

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

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*(x.dtype if hasattr(x, "_tracked") else x for x in arrays_and_dtypes))


def _require(holds: Array, *evidence: Array, complaint: Callable[..., str]) -> Array:
    if not (holds.all() if type(holds) is np.ndarray else holds):
        raise ValueError(complaint(*evidence))
    return np.True_


# `require(holds, *evidence, complaint=f)` raises ValueError(f(*evidence)) unless all of `holds`
# is true. Use it in place of `if` for a check on data, and the check also fires under `jit`.
require = declare("require", _require, impure=True)
