"""Finding the Python state that a trace froze.

The walk starts at the function and follows every chain of names in its code. The object at the
end of a chain may be handed anywhere, so it is opened up: all of a container's items, and each
attribute that any of the user's reachable code names.
"""

import collections
import contextlib
import functools
import io
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program
from tinygrad_lite.compiler.reach import ANY_ATTRIBUTE, Link, reach_of
from tinygrad_lite.compiler.snapshot import IMMUTABLE, MISSING, PASS_IT_IN, Snapshot, changed
from tinygrad_lite.compiler.standin import StandIn
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.nn.module import Module, is_parameter
from tinygrad_lite.ops.random import seed
from tinygrad_lite.optim import Optimizer

OURS = __name__.partition(".")[0]
LIBRARIES = {OURS, "numpy", "scipy", "pandas", "numba", *sys.stdlib_module_names}
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
WRAPPERS = (
    *(types.MethodType, types.BuiltinMethodType, staticmethod, classmethod, property),
    *(functools.partial, functools.cached_property),
)


def snapshot_of(roots: dict[str, Any], program: Program) -> Snapshot:
    """All that `roots` can reach, apart from the state that `program` reads afresh."""
    live = {(id(cell.owner), cell.attribute) for cell in program.reads + program.writes}
    attributes: set[str] = set()
    while True:  # a new method names new attributes, which may lead to new methods
        known = len(attributes)
        walk = Walk(roots, live, attributes)
        if len(attributes) == known:
            return walk.snapshot


def _package(item: Any) -> str:
    name = item.__name__ if isinstance(item, types.ModuleType) else item.__module__
    return str(name).partition(".")[0]


class Walk:
    def __init__(self, roots: dict[str, Any], live: set[tuple[int, str]], names: set[str]) -> None:
        self.snapshot, self.live, self.attributes = Snapshot(), live, names
        self.seen: set[int] = set()
        self.pending = [(item, path) for path, item in roots.items()]
        for item, path in self.pending:
            if type(item) is StandIn:
                raise changed(path)
            if not isinstance(item, IMMUTABLE) and id(item) not in self.seen:
                self.seen.add(id(item))
                self.open(item, path[-200:])

    def is_named(self, attribute: str) -> bool:
        return attribute in self.attributes or ANY_ATTRIBUTE in self.attributes

    def follow(self, item: Any, links: list[Link], path: str) -> None:
        """Hold each link of a chain for as long as it is a plain look-up, then open its end."""
        for kind, key in links:
            longer = f"{path}.{key}" if kind == "." else f"{path}[{key!r}]"
            if type(item) is np.ndarray and key in ("shape", "ndim", "size", "dtype"):
                return self.snapshot.hold_shape(item, path)
            if kind == "." and isinstance(item, types.ModuleType) and _package(item) in LIBRARIES:
                found = getattr(item, key, MISSING)
            elif kind == "." and not isinstance(item, Value):
                found = self.snapshot.hold_attribute(item, key, longer)
            elif kind == "[]" and _has_entry(item, key):
                found = self.snapshot.hold_entry(item, key, longer)
            else:
                break
            if found is MISSING:
                break
            item, path = found, longer
        self.pending.append((item, path))

    def open(self, item: Any, path: str) -> None:
        if item is seed or isinstance(item, random.SystemRandom):
            raise JitError(f"jit: `{path}` would run only once. Call it outside the function.")
        if isinstance(item, Iterator) and not isinstance(item, io.IOBase):
            raise JitError(f"jit: the iterator `{path}` would advance only once. {PASS_IT_IN}")
        if isinstance(item, GENERATORS):
            self.snapshot.watch_generator(item, path)
        elif isinstance(item, types.FunctionType):
            self.open_function(item, path)
        elif isinstance(item, WRAPPERS):
            parts = ("__self__", "__func__", "func", "fget", "args", "keywords")
            self.pending += [(getattr(item, part, None), path) for part in parts]
        elif isinstance(item, Primitive):
            self.pending += [(item.forward, path), (item.rules, path)] * item.custom
        elif isinstance(item, np.ndarray):
            self.snapshot.hold_numbers(item, path)
            self.pending.append((tuple(item.flat) if item.dtype == object else (), path))
        elif isinstance(item, type):
            self.open_class(item, path)
        elif isinstance(item, types.ModuleType):
            self.open_module(item, path)
        elif _package(type(item)) in ("pandas", "scipy", "array") or type(item) is bytearray:
            self.snapshot.hold_pickle(item, path)
        else:
            self.open_container(item, path)
            self.open_instance(item, path)

    def open_module(self, module: types.ModuleType, path: str) -> None:
        if _package(module) not in LIBRARIES:
            self.open_attributes(module, filter(self.is_named, vars(module)), path)
        elif module in (random, np.random) or (module is np and "random" in self.attributes):
            self.pending += [(random.random, "random"), (np.random.rand, "np.random")]

    def open_function(self, function: types.FunctionType, path: str) -> None:
        """A library's function is trusted, but its closure may hold the user's own."""
        snapshot, code = self.snapshot, function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        chains: list[tuple[str, list[Link]]] = [(name, []) for name in cells]
        if str(function.__globals__.get("__name__")).partition(".")[0] not in LIBRARIES:
            reach = reach_of(code)
            chains = reach.chains
            self.attributes |= reach.attributes
            snapshot.hold(f"{snapshot.names.bind(function, 'function')}.__code__", code, path)
            self.pending += [(function.__defaults__, path), (function.__kwdefaults__, path)]
            self.pending += [(sys.modules.get(name), name) for name in reach.imports]
            self.open_attributes(function, filter(self.is_named, vars(function)), path)
        for name, links in chains:
            if name in cells:
                with contextlib.suppress(ValueError):  # a variable that has no value yet
                    contents = f"{snapshot.names.bind(cells[name], 'cell')}.cell_contents"
                    item = snapshot.hold(contents, cells[name].cell_contents, name)
                    self.follow(item, links, name)
            elif name in function.__globals__:
                self.follow(snapshot.hold_entry(function.__globals__, name, name), links, name)

    def open_class(self, kind: type, path: str, instance: Any = None) -> None:
        """Hold a user's class: the members that are named, or that Python or we would call."""
        ours = [base for base in kind.__mro__ if _package(base) == OURS]
        for base in kind.__mro__:
            if _package(base) in LIBRARIES:
                continue
            members = vars(base)
            self.snapshot.hold_length(members, path)
            for name, member in members.items():
                if name.startswith("__"):
                    wanted = callable(member) and (name != "__init__" or instance is None)
                else:
                    wanted = self.is_named(name) or any(hasattr(one, name) for one in ours)
                if wanted and isinstance(member, types.MemberDescriptorType):
                    self.follow(instance, [(".", name)], path)
                elif wanted:
                    self.snapshot.hold_entry(members, name, f"{path}.{name}")
                    self.pending.append((member, f"{path}.{name}"))

    def open_container(self, item: Any, path: str) -> None:
        if isinstance(item, (dict, types.MappingProxyType)):
            self.snapshot.hold_items(item, path)
            self.snapshot.hold_items(item.values(), path)
            self.pending += [(part, f"{path}[{key!r}]") for key, part in item.items()]
        elif isinstance(item, (list, tuple, set, frozenset, collections.deque)):
            if not isinstance(item, (tuple, frozenset)):
                self.snapshot.hold_items(item, path)
            self.pending += [(part, f"{path}[{at}]") for at, part in enumerate(item)]

    def open_instance(self, item: Any, path: str) -> None:
        stored = getattr(item, "__dict__", None)
        if isinstance(getattr(item, "__self__", None), GENERATORS):  # a method written in Cython
            self.pending.append((item.__self__, path))
        if stored and "__wrapped__" in stored:  # a decorator's object, such as `jit` makes
            self.pending.append((item.__wrapped__, path))
            if _package(type(item)) in LIBRARIES:
                return
        self.open_class(type(item), path, item)
        if stored is None or (isinstance(item, Value) and not stored):
            return
        if isinstance(item, Optimizer):
            self.seen.update(map(id, item.state))  # read afresh on every call
        used = self.used_by_us(item)
        wanted = [name for name in stored if name in used or self.is_named(name)]
        self.snapshot.hold_attribute_count(item, path)
        self.open_attributes(item, [n for n in wanted if (id(item), n) not in self.live], path)

    @staticmethod
    def used_by_us(item: Any) -> set[str]:
        """The attributes that this library's own code reads, which the walk does not look into."""
        ours = {base for base in type(item).__mro__ if _package(base) == OURS}
        if ours == {Module}:
            members = [
                name for name, it in item._members() if isinstance(it, Module) or is_parameter(it)
            ]
            return {"training", *(name.partition(".")[0] for name in members)}
        return set(vars(item)) if ours and not isinstance(item, Value) else set()

    def open_attributes(self, owner: Any, names: Iterable[str], path: str) -> None:
        for name in [name for name in names if not name.startswith("__")]:
            self.follow(owner, [(".", name)], path)


def _has_entry(container: Any, key: Any) -> bool:
    if type(container) is dict:
        return type(key) in (str, int) and key in container
    is_position = type(container) in (list, tuple) and type(key) is int
    return is_position and -len(container) <= key < len(container)
