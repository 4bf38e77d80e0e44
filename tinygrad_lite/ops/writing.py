"""`v[i] = u` and `v += u`. They move a Value on to a newer Node, and change no earlier graph."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import (
    Array,
    Operand,
    Primitive,
    Value,
    as_operand,
    current,
    implements,
    is_tracked,
    unwrapped,
)
from tinygrad_lite.ops.indexing import ARRAY, Template, are_traced, fill, parsed
from tinygrad_lite.ops.labels import Labelled
from tinygrad_lite.ops.patchwork import as_piece, numbered
from tinygrad_lite.ops.reductions import in_dtype
from tinygrad_lite.ops.views import LEAF, Place, Written, lock, place_of, scopes


@implements(operator.setitem)
def assign(v: Any, key: Any, new: Any) -> None:
    place = _writable(v, "`v[i] = u`")
    template, arrays = parsed(key)
    if not arrays and _is_there(new, place, template):
        return
    arrays, piece = list(map(unwrapped, arrays)), _piece(new, place)
    is_mask = template == (ARRAY,) and arrays[0].dtype == bool and arrays[0].shape == v.shape
    if is_mask and not piece.shape:
        _replace(place, np.where(arrays[0], piece, v))
    elif are_traced(arrays):
        origins = sources(*arrays, template=template, shape=v.shape, given=piece.shape)
        _replace(place, np.concatenate([v, piece], axis=None)[origins])
    else:
        _write(place, fill(template, iter(arrays)), piece)


@implements(operator.iadd)
def update(v: Operand, operate: Callable[[Any, Any], Any], sign: str, other: Any) -> Any:
    """Any augmented assignment."""
    if type(v) is Written and not v.shape:
        return NotImplemented  # Python then rebinds the name, as for any scalar
    place = _writable(v, f"`v {sign}= u`", f" For a new Value, write `v = v {sign} u`.")
    result = operate(v, other)
    if result is NotImplemented:
        return result
    if isinstance(result, Labelled):
        raise TypeError(f"`v {sign}= table` would drop the labels. Write `v = v {sign} table`.")
    dtype = place.memory.dtype
    if result.shape != v.shape or not np.can_cast(result.dtype, dtype, "same_kind"):
        raise (TypeError if result.shape == v.shape else ValueError)(
            f"`v {sign}= u` gives {result.dtype} {result.shape}, which does not fit into v's "
            f"{dtype} {v.shape}. Write `v = v {sign} u`."
        )
    _replace(place, in_dtype(result, dtype))
    return v


@implements(np.fill_diagonal)
def _fill_diagonal(a: Operand, val: Any) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix or axes of one length, not shape {a.shape}")
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _writable(v: Any, write: str, hint: str = "") -> Place:
    if not isinstance(v, Value):
        raise TypeError(f"{write} cannot change a {type(v).__name__}. Make a new array instead.")
    if isinstance(v, Labelled):
        raise TypeError(
            f"{write} cannot change a Value that came from a table, which goes by labels. Take "
            f"the numbers out of the table first, with .to_numpy().{hint}"
        )
    place, scope = place_of(v), next(scopes(), None)
    if scope and (place.memory.family.born if place else v.node.serial) < scope.since:
        raise scope.refusal(
            f"{write} cannot change the function's argument, a Value from outside it, or a view "
            f"of those. Take `v = v.copy()` first, or make the array inside the function.{hint}"
        )
    if place is None or place.refusal:
        raise TypeError(f"{write} cannot change {place.refusal if place else LEAF}{hint}")
    if not v.shape:
        raise TypeError(f"{write} cannot change a scalar. Give the name a new Value.")
    place.memory.require_certain()
    return place


def _is_there(new: Any, place: Place, key: Template) -> bool:
    """`v[1:] -= u` writes through a view, and then assigns that view to the place where it is."""
    if type(new) is not Written or new.__sharing__.memory is not place.memory:
        return False
    try:
        return bool(
            place.cells[key].__array_interface__ == new.__sharing__.cells.__array_interface__
        )
    except IndexError:
        return False


def _piece(new: Any, place: Place) -> Array:
    """`new` as it is now, in the array's dtype."""
    dtype, given = place.memory.dtype, new
    new = as_operand(given, "`v[i] = u`")
    if not isinstance(new, Operand):  # NumPy checks that a Python number fits
        return np.array(given if type(given) in (int, float) else new, dtype)[()]
    if dtype.kind != "f" and is_tracked(new) and current().recording:
        raise TypeError(
            f"`v[i] = u` would round a tracked Value to v's {dtype} and lose its gradient. Make v "
            "with dtype=float, or write u.astype(v.dtype) to round on purpose."
        )
    return as_piece(new.astype(dtype))


def _write(place: Place, key: Any, piece: Array) -> None:
    with lock:
        try:
            place.memory.write(place.cells, key, piece)
        except (IndexError, ValueError, TypeError) as error:
            raise type(error)(
                f"`v[i] = u`, with v of shape {place.cells.shape} and u of shape {piece.shape}: "
                f"{str(error).strip(' .')}. Index within the shape, and give u a shape that "
                "broadcasts to that of v[i]."
            ) from None
        place.memory.note_write()


def _replace(place: Place, result: Value) -> None:
    if not place.is_whole:
        return _write(place, ..., as_piece(result))
    with lock:
        place.memory.replace(result.node.shared())
        place.memory.note_write()


def _sources(
    *arrays: Array, template: Template, shape: tuple[int, ...], given: tuple[int, ...]
) -> Array:
    origins = numbered(shape)
    origins[fill(template, iter(arrays))] = numbered(given, math.prod(shape))
    return origins


# Where each element comes from after `v[key] = u`, with the elements of v and u laid end to end.
sources = Primitive("sources", _sources, ())
