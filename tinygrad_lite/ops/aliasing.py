"""Which of NumPy's functions give views, whatever ours are composed of.

Our `np.tile` ends in a reshape, and `np.diagonal` in an index that copies. NumPy's do the opposite.
A function that is not listed here gives a new array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Value, private_copy, unwrapped
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.shapes import hollow
from tinygrad_lite.ops.views import Written, can_move, exact_view, place_of
from tinygrad_lite.trees import flatten, unflatten

# These are composed of the very views that NumPy takes.
COMPOSED_OF_VIEWS = {
    np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d,
    np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.linalg.matrix_transpose,
    np.flip, np.flipud, np.fliplr, np.rot90, np.split, np.array_split, np.vsplit, np.hsplit,
    np.dsplit,
}  # fmt: skip
# If its test passes, NumPy's own function runs on the arguments' cells, to show what it would do.
ASK_NUMPY: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys(
        [np.broadcast_to, np.broadcast_arrays, np.diagonal, np.linalg.diagonal, np.real],
        lambda *args, **options: True,
    ),
    np.diag: lambda v, k=0: np.ndim(v) == 2,
    np.diff: lambda a, n=1, *args, **options: n == 0,
    np.einsum: lambda *operands, **options: len(operands) <= 3 - isinstance(operands[0], str),
    np.linalg.matrix_power: lambda a, n: n == 1,
    np.meshgrid: lambda *xi, copy=True, **options: not copy,
}


def as_in_numpy(result: Any, start: int, function: Any, args: Any, kwargs: Any) -> Any:
    """`result` as a view or a copy. Our version of `function` began on it at serial `start`."""
    if function in COMPOSED_OF_VIEWS:
        return result
    if type(result) is Value and function not in ASK_NUMPY:  # the usual case, and the same as below
        return _on_its_own(result, start)
    results, structure = flatten(result)
    results = [_on_its_own(x, start) if type(x) in (Value, Written) else x for x in results]
    if function in ASK_NUMPY and Value in map(type, results):
        _link(function, args, kwargs, results)
    return unflatten(structure, results)


def own_copy(operand: Array) -> Array:
    """`private_copy` for whatever a user's function is handed, which may write to a Value too."""
    is_writable = isinstance(operand, Value) and operand.shape and can_move(operand)
    return value_of(operand.node) if is_writable else private_copy(operand)


def _on_its_own(result: Value, start: int) -> Value:
    if type(result) is Written or result.node.serial < start:  # it is one of the arguments
        return result.astype(result.dtype)
    return value_of(result.node) if hasattr(result, "__sharing__") else result


def _link(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], results: Any) -> None:
    given, structure = flatten((args, kwargs))
    if not (any(map(_is_array, given)) and ASK_NUMPY[function](*args, **kwargs)):
        return
    models = list(map(_model, given))
    args, kwargs = unflatten(structure, models)
    for result, cells in zip(results, flatten(function(*args, **kwargs))[0], strict=True):
        for source, model in zip(given, models, strict=True):
            if _is_array(source) and _is_array(result) and np.may_share_memory(cells, model):
                cells = cells.view()
                if function in (np.broadcast_arrays, np.meshgrid):  # NumPy deprecates such writes
                    cells.flags.writeable = False
                exact_view(result, source, cells)
                break


def _is_array(item: Any) -> bool:
    return isinstance(item, Value) and item.shape != ()


def _model(item: Any) -> Array:
    """Its cells, or else anything plain that NumPy will take for it."""
    if _is_array(item) and not isinstance(place := place_of(item), str):
        return place.cells
    return hollow(item) if isinstance(numbers := unwrapped(item), Operand) else numbers
