"""Which of NumPy's functions give views, whatever ours are composed of.

Our `np.tile` ends in a reshape, and `np.take` in an index. NumPy's give new arrays all the same.
"""

from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Value, implements, private_copy
from tinygrad_lite.core.dispatch import dispatch
from tinygrad_lite.core.graph import next_serial
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.views import Written, can_move
from tinygrad_lite.trees import flatten, unflatten

# These give a view, or their very argument, just where NumPy's do. Any other gives a new array.
MAY_ALIAS = {
    np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d,
    np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.linalg.matrix_transpose,
    np.flip, np.flipud, np.fliplr, np.rot90, np.split, np.array_split, np.vsplit, np.hsplit,
    np.dsplit, np.broadcast_to, np.broadcast_arrays, np.meshgrid, np.diagonal, np.diag, np.einsum,
    np.linalg.diagonal, np.linalg.matrix_power, np.astype, np.real, np.diff,
}  # fmt: skip


@implements(Operand.__array_function__)
def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    start = next_serial()
    result = dispatch(function, *args, **kwargs)
    if function in MAY_ALIAS:
        return result
    if type(result) is Value:  # the usual case, and the same as below
        return _on_its_own(result, start)
    results, structure = flatten(result)
    results = [_on_its_own(x, start) if type(x) in (Value, Written) else x for x in results]
    return unflatten(structure, results)


def _on_its_own(result: Value, start: int) -> Value:
    if type(result) is Written or result.node.serial < start:  # it is one of the arguments
        return result.astype(result.dtype)
    return value_of(result.node) if hasattr(result, "__sharing__") else result


@implements(private_copy)
def _second_handle(operand: Array) -> Array:
    is_writable = isinstance(operand, Value) and operand.shape and can_move(operand)
    return value_of(operand.node) if is_writable else operand
