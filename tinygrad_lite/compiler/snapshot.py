"""Python state, written down as expressions that stay true for as long as it is unchanged."""

import contextlib
import inspect
import keyword
import operator
import pickle
import types
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, fingerprint
from tinygrad_lite.compiler.source import Namespace

MAX_CONDITIONS = 200_000
MAX_ARRAY_BYTES = 64 * 2**20

IMMUTABLE = (int, float, complex, str, bytes, np.generic, np.dtype, range, slice, types.NoneType)
MISSING = object()
PASS_IT_IN = "Do that outside the compiled function, and pass the result as an argument."


def same(now: Any, then: Any) -> bool:
    """The same object, or an equal number or text."""
    return now is then or (isinstance(then, IMMUTABLE) and fingerprint(now) == fingerprint(then))


def same_items(now: Any, then: list[Any]) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(same, now, then))


class Snapshot:
    """Each `path` below is the user's own name for the thing, for messages."""

    def __init__(self) -> None:
        self.names = Namespace()
        self.names.provide(same, "same")
        self.names.provide(same_items, "same_items")
        self.names.provide(pickle.dumps, "pickled")
        self.conditions: dict[str, str] = {}
        self.generators: list[tuple[Any, bytes, str]] = []

    def refuse_changes(self) -> None:
        """Call after running the function: a replay would not repeat a change that it made."""
        for generator, state, path in self.generators:
            if pickle.dumps(generator) != state:
                raise JitError(
                    f"jit: the function draws random numbers from `{path}`, and would replay the "
                    f"same draw for ever. {PASS_IT_IN}"
                )
        for condition, path in self.conditions.items():
            with contextlib.suppress(AttributeError, LookupError, ValueError):
                if eval(condition, self.names.objects):
                    continue
            raise changed(path)

    def add(self, condition: str, path: str) -> None:
        self.conditions.setdefault(condition, path)
        if len(self.conditions) > MAX_CONDITIONS:
            raise JitError(
                f"jit: the function can reach more than {MAX_CONDITIONS:,} Python values, among "
                f"them `{path}`. Pass data as arrays, in arguments."
            )

    def hold(self, expression: str, item: Any, path: str) -> Any:
        """`expression` must go on giving `item`."""
        name = self.names.bind(item, "was")
        condition = f"{expression} is {name}"
        if isinstance(item, IMMUTABLE) and item is not None and type(item) is not bool:
            condition = f"({condition} or same({expression}, {name}))"
        self.add(condition, path)
        return item

    def hold_entry(self, holder: Any, key: Any, path: str) -> Any:
        text = repr(key) if type(key) in (str, int) else self.names.bind(key, "key")
        return self.hold(f"{self.names.bind(holder, 'items')}[{text}]", holder[key], path)

    def hold_attribute(self, owner: Any, name: str, path: str) -> Any:
        """Hold an attribute that the object itself stores. MISSING if it does not."""
        target = self.names.bind(owner, "obj")
        if isinstance(owner, type):
            return MISSING
        if isinstance(getattr(type(owner), name, None), types.MemberDescriptorType):  # a slot
            slot = f"getattr({target}, {name!r}, {self.names.provide(MISSING, 'MISSING')})"
            return self.hold(slot, getattr(owner, name, MISSING), path)
        item = getattr(owner, "__dict__", {}).get(name, MISSING)
        if item is MISSING:
            return item
        can_type = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        if can_type and inspect.getattr_static(owner, name) is item:
            return self.hold(f"{target}.{name}", item, path)
        return self.hold(f"{target}.__dict__[{name!r}]", item, path)

    def hold_length(self, container: Any, path: str) -> None:
        self.add(f"len({self.names.bind(container, 'items')}) == {len(container)}", path)

    def hold_attribute_count(self, owner: Any, path: str) -> None:
        """A new attribute may hide one of the class's."""
        self.add(f"len({self.names.bind(owner, 'obj')}.__dict__) == {len(vars(owner))}", path)

    def hold_items(self, container: Any, path: str) -> None:
        if type(container) is list and len(container) <= 8:  # quicker than a call
            self.hold_length(container, path)
            for at in range(len(container)):
                self.hold_entry(container, at, path)
        else:
            now, then = self.names.bind(container, "items"), self.names.bind(list(container), "was")
            self.add(f"same_items({now}, {then})", path)

    def hold_shape(self, array: Any, path: str) -> None:
        self.add(f"{self.names.bind(array, 'array')}.shape == {array.shape}", path)

    def hold_numbers(self, array: Any, path: str) -> None:
        # Locking the array would not do: older views and np.add.at write through the flag.
        if array.nbytes > MAX_ARRAY_BYTES:
            raise JitError(
                f"jit: `{path}` is over {MAX_ARRAY_BYTES >> 20} MiB, too large to compare on every "
                "call. Pass it as an argument, or hold it in tg.Value(..., requires_grad=False)."
            )
        self.hold_shape(array, path)
        contents = self.names.bind(array.tobytes(), "contents")
        self.add(f"{self.names.bind(array, 'array')}.tobytes() == {contents}", path)

    def hold_pickle(self, item: Any, path: str) -> None:
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            contents = self.names.bind(pickle.dumps(item), "contents")
            self.add(f"pickled({self.names.bind(item, 'obj')}) == {contents}", path)

    def watch_generator(self, generator: Any, path: str) -> None:
        self.generators.append((generator, pickle.dumps(generator), path))


def changed(path: str) -> JitError:
    return JitError(
        f"jit: the function changes `{path}`, which a replay would not do. Return what you want "
        "to keep, and count or store it outside."
    )
