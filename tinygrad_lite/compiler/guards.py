"""Guards: expressions that stay true while the Python state that a trace froze is unchanged.

The walk starts at the function and follows every chain of names in its code. The object at the
end of a chain may be handed anywhere, so it is opened up: all of a container's items, and each
attribute that any of the user's reachable code names.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import io
import keyword
import operator
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program, fingerprint
from tinygrad_lite.compiler.reach import ANY_ATTRIBUTE, Link, reach_of
from tinygrad_lite.compiler.source import Namespace
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.random import seed
from tinygrad_lite.optim import Optimizer

MAX_GUARDS = 200_000
MAX_ARRAY_BYTES = 64 * 2**20

OURS = __name__.partition(".")[0]
LIBRARIES = {OURS, "numpy", "scipy", "pandas", "numba", *sys.stdlib_module_names}
IMMUTABLE = (int, float, complex, str, bytes, np.generic, np.dtype, range, slice, types.NoneType)
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
WRAPPERS = (types.MethodType, types.BuiltinMethodType, functools.partial, property)
WRAPPERS_TOO = (staticmethod, classmethod, functools.cached_property)
MISSING = object()

PASS_IT_IN = "Do that outside the compiled function, and pass the result as an argument."


def same(now: Any, then: Any) -> bool:
    """The same object, or an equal number or text."""
    return now is then or (isinstance(then, IMMUTABLE) and fingerprint(now) == fingerprint(then))


def same_items(now: Any, then: list[Any]) -> bool:
    return len(now) == len(then) and (
        all(map(operator.is_, now, then)) or all(map(same, now, then))
    )


def _package(item: Any) -> str:
    name = item.__name__ if isinstance(item, types.ModuleType) else item.__module__
    return str(name).partition(".")[0]


class Guards:
    """A snapshot of all that `roots` can reach, apart from what `program` reads afresh."""

    def __init__(self, roots: dict[str, Any], program: Program) -> None:
        self.live = {(id(cell.owner), cell.attribute) for cell in program.reads + program.writes}
        self.attributes: set[str] = set()
        named = -1
        while named < len(self.attributes):  # a new method names new attributes, and so on
            named = len(self.attributes)
            self.names = Namespace()
            self.names.provide(same, "same")
            self.names.provide(same_items, "same_items")
            self.conditions: dict[str, str] = {}  # each expression, and the user's name for it
            self.generators: list[tuple[Any, bytes, str]] = []
            self.seen: set[int] = set()
            self.pending = [(item, path) for path, item in roots.items()]
            for item, path in self.pending:
                if not isinstance(item, IMMUTABLE) and id(item) not in self.seen:
                    self.seen.add(id(item))
                    self.open(item, path[-200:])
                if len(self.conditions) > MAX_GUARDS:
                    raise JitError(
                        f"jit: the function can reach more than {MAX_GUARDS:,} Python values, "
                        f"among them `{path}`. Pass data as arrays, in arguments."
                    )

    def refuse_changes(self) -> None:
        """Call after running the function: a replay would not repeat a change that it made."""
        for generator, state, path in self.generators:
            if pickle.dumps(generator) != state:
                raise JitError(
                    f"jit: the function draws random numbers from `{path}`, and would replay the "
                    f"same draw for ever. {PASS_IT_IN}"
                )
        for condition, path in self.conditions.items():
            try:
                holds = eval(condition, self.names.objects)
            except (AttributeError, LookupError, ValueError):
                holds = False
            if not holds:
                raise JitError(
                    f"jit: the function changes `{path}`, which a replay would not do. Return "
                    "what you want to keep, and count or store it outside."
                )

    def hold(self, expression: str, item: Any, path: str) -> None:
        """`expression` must go on giving `item`."""
        name = self.names.bind(item, "was")
        condition = f"{expression} is {name}"
        if isinstance(item, IMMUTABLE) and name.startswith("was"):
            condition = f"({condition} or same({expression}, {name}))"
        self.conditions.setdefault(condition, path)

    def hold_entry(self, mapping: Any, key: Any, path: str) -> Any:
        text = repr(key) if type(key) in (str, int) else self.names.bind(key, "key")
        self.hold(f"{self.names.bind(mapping, 'scope')}[{text}]", mapping[key], path)
        return mapping[key]

    def hold_attribute(self, owner: Any, name: str, path: str) -> Any:
        """Guard an attribute that is stored in the object itself. MISSING if it is not."""
        if isinstance(getattr(type(owner), name, None), types.MemberDescriptorType):
            item = getattr(owner, name, MISSING)
        elif isinstance(owner, type):
            return MISSING
        else:
            item = getattr(owner, "__dict__", {}).get(name, MISSING)
        if item is not MISSING:
            target = self.names.bind(owner, "obj")
            plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
            if (
                plain
                and inspect.getattr_static(owner, name) is item
                and not hasattr(item, "__get__")
            ):
                self.hold(f"{target}.{name}", item, path)
            elif name in getattr(owner, "__dict__", ()):
                self.hold(f"{target}.__dict__[{name!r}]", item, path)
            else:
                self.hold(f"getattr({target}, {name!r})", item, path)
        return item

    def hold_length(self, container: Any, path: str) -> None:
        self.conditions[f"len({self.names.bind(container, 'scope')}) == {len(container)}"] = path

    def follow(self, item: Any, links: list[Link], path: str) -> None:
        """Guard each link of a chain for as long as it is a plain look-up, then open its end."""
        for kind, key in links:
            longer = f"{path}.{key}" if kind == "." else f"{path}[{key!r}]"
            if isinstance(item, types.ModuleType) and _package(item) in LIBRARIES and kind == ".":
                found = getattr(item, key, MISSING)
            elif type(item) is np.ndarray and key in ("shape", "ndim", "size", "dtype"):
                return self.hold_layout(item, path)
            elif kind == "." and not isinstance(item, Value):
                found = self.hold_attribute(item, key, longer)
            elif type(item) is dict and not isinstance(key, slice) and key in item:
                found = self.hold_entry(item, key, longer)
            elif type(item) in (list, tuple) and type(key) is int and -len(item) <= key < len(item):
                found = self.hold_entry(item, key, longer)
            else:
                break
            if found is MISSING:
                break
            item, path = found, longer
        self.pending.append((item, path))

    def open(self, item: Any, path: str) -> None:
        if item is seed or isinstance(item, random.SystemRandom):
            raise JitError(f"jit: `{path}` would run only once. Call it outside the function.")
        if isinstance(item, GENERATORS):
            self.generators.append((item, pickle.dumps(item), path))
        elif isinstance(item, Iterator) and not isinstance(item, io.IOBase):
            raise JitError(f"jit: the iterator `{path}` would advance only once. {PASS_IT_IN}")
        elif isinstance(item, types.FunctionType):
            self.open_function(item, path)
        elif isinstance(item, WRAPPERS + WRAPPERS_TOO) or isinstance(
            getattr(item, "__self__", None), GENERATORS
        ):
            for name in ("__self__", "__func__", "func", "fget", "args", "keywords"):
                self.pending.append((getattr(item, name, None), path))
        elif isinstance(item, np.ndarray):
            self.open_array(item, path)
        elif isinstance(item, type):
            self.open_class(item, path)
        elif isinstance(item, types.ModuleType):
            if _package(item) not in LIBRARIES:
                self.open_attributes(item, path, self.is_named)
            elif item in (random, np.random) or (item is np and "random" in self.attributes):
                self.pending += [(random.random, "random"), (np.random.rand, "np.random")]  # noqa: NPY002
        elif _package(type(item)) in ("pandas", "scipy", "array") or type(item) is bytearray:
            self.hold_pickle(item, path)
        else:
            self.open_container(item, path)
            self.open_instance(item, path)

    def open_function(self, function: types.FunctionType, path: str) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        chains: list[tuple[str, list[Link]]] = [(name, []) for name in cells]
        if str(function.__globals__.get("__name__")).partition(".")[0] not in LIBRARIES:
            reach = reach_of(code)
            chains = reach.chains
            self.attributes |= reach.attributes
            self.hold(f"{self.names.bind(function, 'function')}.__code__", code, path)
            self.pending += [(function.__defaults__, path), (function.__kwdefaults__, path)]
            self.pending += [(sys.modules.get(name), name) for name in reach.imports]
            self.open_attributes(function, path, self.is_named)
        for name, links in chains:
            if name in cells:
                with contextlib.suppress(ValueError):  # a variable that has no value yet
                    item = cells[name].cell_contents
                    self.hold(f"{self.names.bind(cells[name], 'cell')}.cell_contents", item, name)
                    self.follow(item, links, name)
            elif name in function.__globals__:
                self.follow(self.hold_entry(function.__globals__, name, name), links, name)

    def open_class(self, kind: type, path: str, owner: Any = None) -> None:
        """Guard a user's class: the members that are named, or that Python or we would call."""
        ours = [base for base in kind.__mro__ if _package(base) == OURS]
        for base in kind.__mro__:
            if _package(base) in LIBRARIES:
                continue
            members = vars(base)
            for name, member in members.items():
                if name.startswith("__"):
                    wanted = callable(member) and (name != "__init__" or owner is None)
                else:
                    wanted = self.is_named(name) or any(hasattr(one, name) for one in ours)
                if wanted and isinstance(member, types.MemberDescriptorType):
                    if owner is not None:
                        self.follow(owner, [(".", name)], path)
                elif wanted:
                    self.pending.append(
                        (self.hold_entry(members, name, f"{path}.{name}"), f"{path}.{name}")
                    )

    def open_container(self, item: Any, path: str) -> None:
        name = functools.partial(self.names.bind, stem="items")
        if isinstance(item, (dict, types.MappingProxyType)):
            self.hold_length(item, path)
            if item:
                self.conditions[f"same_items({name(item)}, {name(list(item))})"] = path
                values = name(list(item.values()))
                self.conditions[f"same_items({name(item)}.values(), {values})"] = path
            self.pending += [(part, f"{path}[{key!r}]") for key, part in item.items()]
        elif isinstance(item, (list, tuple, set, frozenset, collections.deque)):
            if type(item) is list and len(item) <= 8:
                self.hold_length(item, path)
                for at in range(len(item)):
                    self.hold_entry(item, at, path)
            elif not isinstance(item, (tuple, frozenset)):
                self.conditions[f"same_items({name(item)}, {name(list(item))})"] = path
            self.pending += [(part, f"{path}[{at}]") for at, part in enumerate(item)]

    def open_instance(self, item: Any, path: str) -> None:
        if isinstance(item, Primitive):
            if item.custom:
                self.pending += [(item.forward, path), (item.rules, path)]
            return
        if "__wrapped__" in getattr(item, "__dict__", ()):  # a decorator's object, as `jit` makes
            self.pending.append((item.__wrapped__, path))
            if _package(type(item)) in LIBRARIES:
                return
        if isinstance(item, Optimizer):
            self.seen.update(map(id, item.state))  # read afresh on every call
        self.open_class(type(item), path, item)
        ours = {base for base in type(item).__mro__ if _package(base) == OURS}

        def wanted(name: str) -> bool:
            if (id(item), name) in self.live:
                return name.lstrip("_") in self.attributes
            if isinstance(item, Value) or not ours:
                return self.is_named(name)
            # Our own classes use all their attributes; a bare Module, those that hold weights.
            return (
                ours != {Module}
                or self.is_named(name)
                or name == "training"
                or _holds_weights(vars(item)[name])
            )

        if hasattr(item, "__dict__") and (vars(item) or not isinstance(item, Value)):
            self.conditions[
                f"len({self.names.bind(item, 'obj')}.__dict__) == {len(vars(item))}"
            ] = path
            self.open_attributes(item, path, wanted)

    def open_attributes(self, owner: Any, path: str, wanted: Callable[[str], bool]) -> None:
        for name in list(vars(owner)):
            if not name.startswith("__") and wanted(name):
                self.follow(owner, [(".", name)], path)

    def is_named(self, attribute: str) -> bool:
        return attribute in self.attributes or ANY_ATTRIBUTE in self.attributes

    def hold_layout(self, array: Any, path: str) -> None:
        self.conditions[f"{self.names.bind(array, 'array')}.shape == {array.shape}"] = path

    def open_array(self, array: Any, path: str) -> None:
        # Locking the array would not do: older views and np.add.at write through the flag.
        if array.nbytes > MAX_ARRAY_BYTES:
            raise JitError(
                f"jit: `{path}` is over {MAX_ARRAY_BYTES >> 20} MiB, too large to compare on every "
                f"call. Pass it as an argument, or hold it as tg.Value({path}, requires_grad=False)."
            )
        self.hold_layout(array, path)
        contents = self.names.bind(array.tobytes(), "contents")
        self.conditions[f"{self.names.bind(array, 'array')}.tobytes() == {contents}"] = path
        if array.dtype == object:
            self.pending.append((tuple(array.flat), path))

    def hold_pickle(self, item: Any, path: str) -> None:
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            contents = self.names.bind(pickle.dumps(item), "contents")
            self.names.provide(pickle.dumps, "pickled")
            self.conditions[f"pickled({self.names.bind(item, 'obj')}) == {contents}"] = path


def _holds_weights(item: Any) -> bool:
    if isinstance(item, (list, tuple, dict)):
        return any(map(_holds_weights, item.values() if isinstance(item, dict) else item))
    return isinstance(item, (Module, Value))
