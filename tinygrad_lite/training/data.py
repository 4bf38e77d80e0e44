"""Data sets: arrays with one row for each sample, checked, split and cut into batches."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, as_operand
from tinygrad_lite.nn.arguments import from_table, real, whole
from tinygrad_lite.ops.random import generator


def split(*arrays: Any, test: float = 0.2, seed: int | None = None) -> tuple[Any, Any]:
    """Shuffle rows, and hold out the fraction `test`: `(X, y), (Xv, yv) = split(X, y)`.

    A single array gives two arrays. Without `seed`, the shuffle comes from `tg.seed`.
    """
    columns = as_columns("split", arrays)
    count = len(columns[0])
    held_out = round(count * real("split", "test", test, 0, 1))
    if not 0 < held_out < count:
        raise ValueError(f"split: test={test} of {count} rows leaves one part empty")
    order = generator_for(seed).permutation(count)
    return _rows(columns, order[held_out:]), _rows(columns, order[:held_out])


def batches(
    *arrays: Any,
    batch_size: int,
    shuffle: bool = True,
    drop_last: bool = False,
    seed: int | None = None,
) -> Iterator[Any]:
    """One pass over the rows: `for x, y in batches(X, Y, batch_size=32)`.

    The last batch may be short, unless `drop_last` leaves it out.
    """
    columns = as_columns("batches", arrays)
    count = len(columns[0])
    starts = batch_starts("batches", count, batch_size, drop_last)
    order = generator_for(seed).permutation(count) if shuffle else np.arange(count)
    return cut(columns, starts, order)


def cut(columns: Sequence[Array], starts: range, order: Array = None) -> Iterator[Any]:
    """Batches of the rows in this `order`. Without one, they are views."""
    for start in starts:
        span = slice(start, start + starts.step)
        yield [column[span] for column in columns] if order is None else _rows(columns, order[span])


def batch_starts(caller: str, count: int, batch_size: int, drop_last: bool) -> range:
    size = whole(caller, "batch_size", batch_size)
    if drop_last and size > count:
        raise ValueError(f"{caller}: batch_size={size} with drop_last leaves none of {count} rows")
    return range(0, count - size + 1 if drop_last else count, size)


def generator_for(seed: int | None) -> np.random.Generator:
    return generator() if seed is None else np.random.default_rng(seed)


def _rows(columns: Sequence[Array], chosen: Array) -> Any:
    parts = tuple([column.take(chosen, axis=0) for column in columns])
    return parts if len(parts) > 1 else parts[0]


def training_data(data: Any, validation: Any) -> tuple[list[Array], list[Array]]:
    """Both of `fit`'s pairs as arrays. The second is empty without validation."""
    X, y = _pair("data", data)
    if validation is None:
        return [X, y], []
    Xv, yv = _pair("validation", validation)
    if (X.shape[1:], y.shape[1:]) != (Xv.shape[1:], yv.shape[1:]):
        raise ValueError(
            f"fit: the data has shapes {X.shape} and {y.shape}, but the validation {Xv.shape} and "
            f"{yv.shape}. Only the number of rows may differ."
        )
    for tables in zip(data, validation, strict=True):
        columns = [list(table.columns) for table in tables if hasattr(table, "columns")]
        if columns[1:] and columns[0] != columns[1]:
            raise ValueError(
                f"fit: the data has the columns {columns[0]}, but the validation {columns[1]}, and "
                "they are paired by position. Select the same ones, as in Xv[X.columns]."
            )
    return [X, y], [Xv, yv]


def _pair(name: str, pair: Any) -> tuple[Array, Array]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"fit: {name} must be a pair (X, y), not this {type(pair).__name__}")
    X, y = as_columns(f"fit's {name}", pair)
    refuse_non_finite(f"fit: X of the {name} holds", X, pair[0])
    refuse_non_finite(f"fit: y of the {name} holds", y, pair[1])
    return X, y


def as_columns(caller: str, arrays: Sequence[Any]) -> list[Array]:
    """Arrays, lists and DataFrames as NumPy arrays of numbers, all of one length."""
    columns = [as_array(f"{caller}, array {at}", array) for at, array in enumerate(arrays)]
    lengths = [len(column) if column.ndim else 0 for column in columns]
    if not lengths or not all(lengths):
        shapes = ", ".join(str(column.shape) for column in columns)
        raise ValueError(f"{caller} needs arrays with a row for each sample, but got [{shapes}]")
    if len(set(lengths)) > 1:
        raise ValueError(
            f"{caller}: the arrays have {' and '.join(map(str, lengths))} rows, so row "
            f"{min(lengths)} has no partner. Give each one row for each sample, on the first axis."
        )
    labels = [array.index for array in arrays if hasattr(array, "iloc")]
    for other in labels[1:]:
        if not other.equals(labels[0]) and set(other) == set(labels[0]):
            raise ValueError(
                f"{caller}: two tables have the same row labels in different orders, and rows are "
                "paired by position. Align them with y.loc[X.index], or pass y.to_numpy()."
            )
    # Rows are picked at every step, and `take` would copy the whole of any other layout each time.
    return [np.ascontiguousarray(column) for column in columns]


def as_array(where: str, data: Any) -> Array:
    if isinstance(data, Value):
        return data.numpy()
    if hasattr(data, "iloc"):
        return from_table(where, data)
    try:
        return as_operand(data, where)
    except TypeError:
        cells = np.asarray(data)
        if cells.dtype != object or not all(c is None or isinstance(c, Real) for c in cells.flat):
            raise
        return cells.astype(float)  # None, as a gap in a list, becomes NaN


def refuse_non_finite(where: str, column: Array, source: Any) -> None:
    """`source` is what `column` was made from. A table's own labels name the place."""
    if column.dtype.kind != "f" or np.isfinite(column).all():
        return
    row, *rest = index = np.unravel_index(np.isfinite(column).argmin(), column.shape)
    place = f"row {row}"
    if hasattr(source, "iloc") and (label := source.index.tolist()[row]) != row:
        place += f" (labelled {label!r})"
    if len(rest) == 1:
        place += f", column {source.columns[rest[0]] if hasattr(source, 'iloc') else rest[0]}"
    raise ValueError(f"{where} {column[index]} in {place}. Fill in or drop such rows first.")
