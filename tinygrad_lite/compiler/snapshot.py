"""Python state, written down as expressions that stay true for as long as it is unchanged."""

import contextlib
import gc
import inspect
import keyword
import operator
import pickle
import threading
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program, fingerprint
from tinygrad_lite.compiler.source import Namespace
from tinygrad_lite.core import Value
from tinygrad_lite.ops.random import generator

MAX_CONDITIONS = 200_000
MAX_ARRAY_BYTES = 64 * 2**20

IMMUTABLE = (
    int, float, complex, str, bytes, range, slice, types.NoneType,
    np.number, np.bool_, np.datetime64, np.dtype,  # but not np.void, a view of an array's row
)  # fmt: skip
MISSING = object()


def same(now: Any, then: Any) -> bool:
    """The same object, or an equal number or text."""
    return now is then or (isinstance(then, IMMUTABLE) and fingerprint(now) == fingerprint(then))


def same_items(now: Any, then: list[Any]) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(same, now, then))


def still_holds(table: dict[Any, Any], then: dict[Any, Any]) -> bool:
    return all(table.get(key, MISSING) is item for key, item in then.items())


def refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if hasattr(container, "extend") else container.update)(items)


class Snapshot:
    """Each `path` below is the user's own name for the thing, for messages."""

    def __init__(self) -> None:
        self.names = Namespace()
        self.bind, self.provide = self.names.bind, self.names.provide
        self.conditions: dict[str, str] = {}  # and the path of each
        self.repairs: dict[str, str] = {}  # a statement that makes a condition true again
        self.settings: dict[str, str] = {}  # the expression, where a condition holds one number
        self.watched: list[tuple[Any, bytes, str]] = []
        self.cached = 0  # the number of entries held in caches
        self.values: dict[Value, str] = {}
        self.assignments: list[str] = []  # what the function sets, and so its program must

    def broken(self) -> Iterator[str]:
        """The conditions that are no longer true."""
        for condition in self.conditions:
            with contextlib.suppress(AttributeError, LookupError, ValueError):
                if eval(condition, self.names.objects):
                    continue
            yield condition

    def refuse_changes(self) -> None:
        """Call after running the function: a replay would not repeat a change that it made."""
        for item, state, path in self.watched:
            if _pickled(item) == state:
                continue
            if item is generator():  # dropout's draws are traced, and leave it alone
                raise JitError(
                    "jit: the function builds a layer, sets initial weights or shuffles data, and "
                    "would replay the same random draw for ever. Do that outside it."
                )
            raise JitError(
                f"jit: the function draws from `{path}`, and would replay the same draw for "
                "ever. Draw outside it, and pass the result as an argument."
            )
        for condition in self.broken():
            raise changed(self.conditions[condition])

    def restore(self) -> None:
        """Undo a trace's changes, so that no stand-in is left in the user's objects."""
        for condition in self.broken():
            with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                exec(self.repairs.get(condition, ""), self.names.objects)

    def find_assignments(self, later: "Snapshot") -> bool:
        """If only numbers and flags have changed since, note how, and change them back."""
        is_alike = set(self.conditions.values()) == set(later.conditions.values())
        if not is_alike or self.cached != later.cached:
            return False
        for condition in self.broken():
            try:
                target = self.settings[condition]
                new = eval(target, self.names.objects)
                self.assignments.append(f"{target} = {self.bind(new)}")
                exec(self.assignments[-1], self.names.objects)  # the target may be read-only
            except (AttributeError, LookupError, TypeError):
                return False
            if not isinstance(new, IMMUTABLE):
                return False
        if self.assignments:
            self.restore()
        return bool(self.assignments)

    def add(self, condition: str, path: str, repair: str = "") -> None:
        self.conditions.setdefault(condition, path)
        self.repairs[condition] = repair
        if len(self.conditions) > MAX_CONDITIONS:
            raise JitError(
                f"jit: the function can reach more than {MAX_CONDITIONS:,} Python values, among "
                f"them `{path}`. Pass data as arrays, in arguments."
            )

    def hold(self, expression: str, item: Any, path: str) -> Any:
        """`expression` must go on giving `item`."""
        condition = f"{expression} is {(was := self.bind(item))}"
        if isinstance(item, IMMUTABLE) and item is not None and type(item) is not bool:
            condition = f"({condition} or {self.provide(same)}({expression}, {was}))"
        if isinstance(item, IMMUTABLE):
            self.settings[condition] = expression
        self.add(condition, path, f"{expression} = {was}")
        return item

    def hold_entry(self, holder: Any, key: Any, path: str) -> Any:
        try:
            item = holder[key]
        except (LookupError, TypeError):
            return MISSING
        text = repr(key) if type(key) in (str, int) else self.bind(key)
        return self.hold(f"{self.bind(holder)}[{text}]", item, path)

    def hold_attribute(self, owner: Any, name: str, path: str) -> Any:
        """Hold an attribute that the object itself stores. MISSING if it does not."""
        target = self.bind(owner)
        if isinstance(getattr(type(owner), name, None), types.MemberDescriptorType):  # a slot
            if hasattr(owner, name):
                return self.hold(f"{target}.{name}", getattr(owner, name), path)
            self.add(f"not hasattr({target}, {name!r})", path, f"del {target}.{name}")
            return MISSING
        item = (own_attribute(owner, "__dict__") or {}).get(name, MISSING)
        if item is MISSING:
            return item
        can_type = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        if can_type and inspect.getattr_static(owner, name, MISSING) is item:
            return self.hold(f"{target}.{name}", item, path)
        return self.hold(f"{target}.__dict__[{name!r}]", item, path)

    def hold_length(self, container: Any, path: str, expression: str = "") -> None:
        now = expression or self.bind(container)
        self.add(f"len({now}) == {len(container)}", path, self.refill(now, container))

    def hold_items(self, container: Any, path: str) -> None:
        if type(container) is list and len(container) <= 8:  # quicker than a call
            self.hold_length(container, path)
            for at in range(len(container)):
                self.hold_entry(container, at, path)
        elif not isinstance(container, (tuple, frozenset)):
            views = {(now := self.bind(container)): container}
            if isinstance(container, Mapping):
                views[f"{now}.values()"] = container.values()
            for view, items in views.items():
                is_same = f"{self.provide(same_items)}({view}, {self.bind(list(items))})"
                self.add(is_same, path, self.refill(now, container))

    def refill(self, expression: str, container: Any) -> str:
        items = dict(container) if isinstance(container, Mapping) else list(container)
        return f"{self.provide(refill)}({expression}, {self.bind(items)})"

    def hold_cache(self, cached: Any, path: str) -> list[Any]:
        """A `functools.cache` may gain entries, but must keep these. Returns all that it holds."""
        # Its results, then its table: nothing but the collector shows them.
        held = [part for part in gc.get_referents(cached) if part is not vars(cached)]
        *_, table = (part for part in held if type(part) is dict)
        self.cached += len(table)
        self.add(f"{self.provide(still_holds)}({self.bind(table)}, {self.bind(dict(table))})", path)
        return [part for part in [*held, *table.values()] if part is not table]

    def hold_unread_values(self, program: Program) -> None:
        """Code may use a Value's dtype or `requires_grad`, and never its numbers."""
        read = {id(cell.owner) for cell in program.reads if cell.attribute == "out"}
        for value, path in self.values.items():
            if id(value.node) not in read:
                self.add(f"{self.bind(value)}.dtype == {self.bind(value.dtype)}", path)
            if value.node not in program.tracking:
                self.add(f"{self.bind(value)}.requires_grad is {value.requires_grad}", path)

    def hold_shape(self, array: Any, path: str) -> None:
        self.add(f"{self.bind(array)}.shape == {array.shape}", path)

    def hold_numbers(self, array: Any, path: str) -> None:
        # Locking the array would not do: older views and np.add.at write through the flag.
        if array.nbytes > MAX_ARRAY_BYTES:
            raise JitError(
                f"jit: `{path}` is over {MAX_ARRAY_BYTES >> 20} MiB, too large to compare on every "
                "call. Pass it as an argument, or hold it in tg.Value(..., requires_grad=False)."
            )
        self.hold_shape(array, path)
        name, was = self.bind(array), self.bind(array.tobytes())
        repair = f"{name}.flat = np.frombuffer({was}, {name}.dtype)"
        self.add(f"{name}.tobytes() == {was}", path, repair)

    def hold_pickle(self, item: Any, path: str) -> bool:
        if was := _pickled(item):
            self.add(f"{self.provide(_pickled)}({self.bind(item)}) == {self.bind(was)}", path)
        return bool(was)

    def watch(self, item: Any, path: str) -> None:
        """A generator or an iterator may move on between calls, but not during one."""
        if not (state := _pickled(item)):
            raise changed(path)
        self.watched.append((item, state, path))


def _pickled(item: Any) -> bytes | None:
    try:
        return pickle.dumps(item)
    except Exception:  # each class refuses in its own way
        return None


def own_attribute(item: Any, name: str) -> Any:
    """None if there is none. No `__getattr__` gets to answer."""
    with contextlib.suppress(AttributeError):
        base = threading.local if issubclass(type(item), threading.local) else object
        return base.__getattribute__(item, name)


def changed(path: str) -> JitError:
    return JitError(
        f"jit: the function changes `{path}`, which a replay would not do. Return what you want "
        "to keep, and count or store it outside. Or keep it in an nn.Buffer, and set its .data."
    )
