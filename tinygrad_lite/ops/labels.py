"""Arrays that carry labels or units. We give the number that plain floats would, or refuse.

pandas and xarray pair elements by label, skip NaN, and have a `std` and a `[0]` of their own. We
know none of their rules. A call on their data is tried on made-up numbers, once with the labels and
once in plain NumPy, and goes ahead only if the two agree.
"""

import contextlib
import operator
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Value, as_operand, current, hooks, unwrapped
from tinygrad_lite.core.dispatch import is_foreign
from tinygrad_lite.core.graph import holds_nan
from tinygrad_lite.core.value import value_of
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.unsupported import qualified_name
from tinygrad_lite.trees import flatten, unflatten

REMEDY = "Take the numbers out of the table first, with .to_numpy()."
_silencing = threading.RLock()  # threads that overlap would leave all warnings off for good


class Labelled(Value):
    """A result that on plain floats would have been a table, with the labels of `table`."""

    __is_familiar__ = False
    table: Any = None

    def __getitem__(self, key: Any) -> Any:
        is_traced = not current().concrete and any(isinstance(x, Operand) for x in flatten(key)[0])
        if is_traced and not _is_xarray(self.table):
            raise ValueError(f"a traced index may be a label or a position. {REMEDY}")
        if self.ndim == 1 and _is_position(self.table, key):
            return value_of(self.node)[key]
        return _checked("getitem", operator.getitem, (self, key), {})

    def __iter__(self) -> Any:
        return iter(value_of(self.node) if self.ndim == 1 else _checked("iter", list, (self,), {}))

    def __contains__(self, item: Any) -> bool:
        raise ValueError(f"`in` looks at a table's labels, but at an array's numbers. {REMEDY}")

    # An xarray on the left computes for itself, and asks its partner for these two.
    @property
    def variable(self) -> Any:
        return self.table.variable.copy(deep=False, data=value_of(self.node))

    @property
    def coords(self) -> Any:
        return self.table.coords


def table_of(item: Any) -> Any:
    if isinstance(item, Labelled):
        return item.table
    is_theirs = type(item).__module__.partition(".")[0] in ("pandas", "xarray")
    return item if is_theirs and hasattr(type(item), "shape") else None


def _is_xarray(table: Any) -> bool:
    return hasattr(type(table), "isel")


def _is_position(table: Any, key: Any) -> bool:
    """Does `table[key]` mean what it does in NumPy? A shortcut for loops over the rows."""
    if not (type(key) is int or issubclass(type(key), np.integer)):
        return False
    labels: Any = getattr(table, "index", ())
    return _is_xarray(table) or (0 <= key < len(labels) and labels.is_unique and labels[key] == key)


def _have_equal_labels(one: Any, other: Any) -> bool:
    """A shortcut for the usual case, the columns of one frame."""
    if not (type(one) is type(other) and hasattr(type(one), "axes")):
        return False
    return all(mine.equals(theirs) for mine, theirs in zip(one.axes, other.axes, strict=True))


def labelled_like(source: Any, result: Any) -> Any:
    """`result` with the labels of `source`, if that has any and they fit."""
    table = table_of(source)
    if table is None or not isinstance(result, Operand) or not table.shape == result.shape != ():
        return result
    if not isinstance(result, Value):
        raise result.tracer.refusal(f"a table cannot meet a traced number. {REMEDY}")  # type: ignore[attr-defined]
    labelled: Any = value_of(result.node, Labelled)
    labelled.table = table
    return labelled


def _numbers_of(item: Any, where: str) -> Array:
    """What `as_operand` makes of a type that has arithmetic of its own."""
    if isinstance(item, Labelled):
        return value_of(item.node)
    if table_of(item) is None:
        raise TypeError(
            f"{where}: a {type(item).__name__} has arithmetic of its own, such as units or a mask, "
            "which would be lost. Pass a plain array, as from np.asarray(x), "
            "quantity.to_value(unit) or masked.filled(0)."
        )
    return as_operand(item.data if _is_xarray(item) else np.asarray(item), where)


hooks.numbers_of = _numbers_of


def call_on_tables(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `function` on arguments of which some have arithmetic of their own."""
    if isinstance(function, np.ufunc) and not function.signature:
        return _elementwise(qualified_name(function), function, args)
    return _checked(qualified_name(function), function, args, kwargs)


def _plain(args: tuple[Any, ...], where: str) -> list[Any]:
    return [as_operand(arg, where) if is_foreign(type(arg)) else arg for arg in args]


def _elementwise(name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    plain = _plain(args, name)
    table, *others = [table for table in map(table_of, args) if table is not None] or [None]
    for other in others:
        if other is table or _have_equal_labels(table, other):
            continue
        tables = table, other
        numbers = [_made_up(one.shape, at) for at, one in enumerate(tables)]
        table = _tried(np.subtract, *map(_with_labels, tables, numbers))
        if not _same(table, _tried(np.subtract, *numbers)):
            raise ValueError(
                f"{name}: two tables have other labels, or the same row labels in different "
                "orders, and here elements are paired by position. Align them, as with "
                f"y.loc[X.index]. {REMEDY}"
            )
    result = function(*plain)
    if type(result) is tuple:
        return tuple(labelled_like(table, part) for part in result)
    return labelled_like(table, result)


def _checked(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    count, args = len(args), (*args, *kwargs.values())  # a table may come by keyword
    plain = _plain(args, name)

    def run(*given: Any) -> Any:
        return function(*given[:count], **dict(zip(kwargs, given[count:], strict=True)))

    def trial(with_gap: bool) -> tuple[Any, bool]:
        ours, theirs = list(plain), list(args)
        for at, arg in enumerate(args):
            if isinstance(plain[at], Operand):
                ours[at] = theirs[at] = _sample(plain[at], at, with_gap)
                if table_of(arg) is not None:
                    theirs[at] = _with_labels(table_of(arg), ours[at])
        expected = _tried(run, *theirs)
        # Where the table has no such method, plain floats give no number to disagree with.
        is_moot = isinstance(expected, Exception) and not isinstance(expected, KeyError)
        return expected, is_moot or _same(expected, _tried(run, *ours))

    expected, agrees = trial(with_gap=False)
    if not agrees:
        raise ValueError(f"{name} means one thing on a table and another in NumPy. {REMEDY}")
    floats = [x for x in plain if isinstance(x, Value) and x.dtype.kind == "f"]
    gappy = [x for x in floats if not current().concrete or holds_nan(unwrapped(x))]
    for x in gappy if gappy and not trial(with_gap=True)[1] else ():
        require(x == x, complaint=lambda: f"{name} of a table skips NaN. Drop or fill those rows.")
    results, structure = flatten(run(*plain))
    sources = flatten(expected)[0]  # an exception among them has no labels to give
    return unflatten(structure, map(labelled_like, sources + [None] * len(results), results))


def _made_up(shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def _sample(operand: Array, seed: int, with_gap: bool) -> Array:
    """Actual numbers could agree by chance, as zeros do. Indices and masks have to be actual."""
    if operand.dtype.kind != "f":
        alternating = np.resize(np.array([0, 1], operand.dtype), operand.shape)
        return unwrapped(operand) if current().concrete else alternating
    numbers = _made_up(operand.shape, seed)
    numbers.flat[: int(with_gap)] = np.nan
    return numbers


def _with_labels(table: Any, numbers: Array) -> Any:
    if _is_xarray(table):
        return table.copy(deep=False, data=numbers)
    return type(table)(numbers, *table.axes) if hasattr(table, "axes") else numbers


def _tried(function: Callable[..., Any], *args: Any) -> Any:
    try:
        with _silencing, warnings.catch_warnings(action="ignore"):
            return function(*args)
    except Exception as error:
        return error


def _same(one: Any, other: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        pairs = zip(flatten(one)[0], flatten(other)[0], strict=True)
        return all(
            a is b or _are_close(np.asarray(a, float), np.asarray(b, float)) for a, b in pairs
        )
    return False


def _are_close(a: Array, b: Array) -> bool:
    """Only rounding may differ: on a million rows, n against n − 1 shows in the seventh digit."""
    if a.shape != b.shape:
        return False
    largest = np.max(abs(a), initial=0, where=np.isfinite(a))
    return np.array_equal(a, b) or np.allclose(a, b, rtol=0, atol=1e-11 * largest, equal_nan=True)


def _mirrored(name: str, member: Any) -> Any:
    """A member of Operand that checks itself against the table's member of that name."""

    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        found = getattr(x, name)
        return found if isinstance(member, property) else found(*args, **kwargs)

    def method(*args: Any, **kwargs: Any) -> Any:
        if name == "abs" or (name.startswith("__") and not name.endswith("matmul__")):
            return _elementwise(name.strip("_"), call, args)
        return _checked(f".{name}" if name[0] != "_" else name.strip("_"), call, args, kwargs)

    return property(method) if isinstance(member, property) else method


for _name, _member in vars(Operand).items():
    _is_operator = _name.replace("__r", "__", 1).strip("_") in {
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"),
        *("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"),
    }
    if _is_operator or _name == "T" or (callable(_member) and _name[0] != "_"):
        setattr(Labelled, _name, _mirrored(_name, _member))
