"""Finding the Python state that a trace froze.

The walk starts at the function and follows every chain of names in its code. The object at the
end of a chain may be handed anywhere, so it is opened up: all of a container's items, and each
attribute that any of the user's reachable code names.
"""

import collections
import contextlib
import dataclasses
import functools
import io
import os
import random
import sys
import types
from collections.abc import Iterable, Iterator, ValuesView
from typing import Any

import numpy as np

from tinygrad_lite.compiler.bytecode import ANY_ATTRIBUTE, Link, reach_of
from tinygrad_lite.compiler.program import JitError
from tinygrad_lite.compiler.snapshot import IMMUTABLE, MISSING, Snapshot, changed
from tinygrad_lite.compiler.standin import StandIn
from tinygrad_lite.core import Primitive, Value
from tinygrad_lite.nn.module import Module, is_parameter
from tinygrad_lite.ops.random import seed
from tinygrad_lite.optim import Optimizer

OURS = __name__.partition(".")[0]
# Their code is not looked into. Any other package's is, since it may hold the user's settings.
LIBRARIES = {OURS, "numpy", "scipy", "pandas", "numba", "matplotlib", "tqdm", "IPython"}
STANDARD_LIBRARY = os.path.dirname(os.__file__)
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
WRAPPERS = (
    *(types.MethodType, types.BuiltinMethodType, staticmethod, classmethod, property),
    *(functools.partial, functools.cached_property),
)
# Python calls any other special method without the code naming it.
ONLY_IF_NAMED = (
    *("__init__", "__post_init__", "__str__", "__repr__", "__getstate__", "__setstate__"),
    "__annotate_func__",  # from Python 3.14 on; its closure holds the whole class
)


def snapshot_of(roots: dict[str, Any]) -> Snapshot:
    """All that `roots` can reach, apart from the state that programs read afresh."""
    attributes: set[str] = set()
    while True:  # a new method names new attributes, which may lead to new methods
        known = len(attributes)
        walk = Walk(roots, attributes)
        if len(attributes) == known:
            return walk.snapshot


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_library(module: Any) -> bool:
    """Is the module of this name trusted? A user's own may be called `code` or `profile`."""
    package = _package(module)
    if package not in sys.stdlib_module_names:
        return package in LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return not file.endswith(".py") or file.startswith(STANDARD_LIBRARY)


class Walk:
    def __init__(self, roots: dict[str, Any], attributes: set[str]) -> None:
        self.snapshot, self.attributes = Snapshot(), attributes
        self.seen: set[int] = set()
        self.classes: set[type] = set()
        self.pending = [(item, path) for path, item in roots.items()]
        for item, path in self.pending:
            if StandIn in (type(item), isinstance(item, Value) and type(item.node.out)):
                raise changed(path)
            if not isinstance(item, IMMUTABLE) and id(item) not in self.seen:
                self.seen.add(id(item))
                self.open(item, path[-200:])

    def is_named(self, name: str, is_callable: bool = True) -> bool:
        """`optimizer.step()` does not name a counter `self.step`, which could not be called."""
        if name in self.attributes or ANY_ATTRIBUTE in self.attributes:
            return True
        return is_callable and f"{name}()" in self.attributes

    def named_attributes(self, owner: Any) -> list[str]:
        return [name for name, item in vars(owner).items() if self.is_named(name, callable(item))]

    def follow(self, item: Any, links: list[Link], path: str) -> None:
        """Hold each link of a chain for as long as it is a plain look-up, then open its end."""
        for kind, key in links:
            longer = f"{path}.{key}" if kind == "." else f"{path}[{key!r}]"
            if type(item) is np.ndarray and (kind == "len" or key in ("shape", "ndim", "size")):
                return self.snapshot.hold_shape(item, path)
            if kind == "." and isinstance(item, types.ModuleType) and _is_library(item.__name__):
                found = getattr(item, key, MISSING)
            elif kind == "." and (key == "name" or not isinstance(item, Value)):
                owner = item.node if isinstance(item, Value) else item
                found = self.snapshot.hold_attribute(owner, key, longer)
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
            raise JitError(
                f"jit: the function can reach the iterator `{path}`, which a replay would not "
                "advance. Keep it outside, and pass each item as an argument."
            )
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
        elif _holds_numbers(type(item)):
            self.snapshot.hold_pickle(item, path)
        else:
            self.open_container(item, path)
            self.open_instance(item, path)

    def open_module(self, module: types.ModuleType, path: str) -> None:
        if not _is_library(module.__name__):
            self.open_attributes(module, self.named_attributes(module), path)
        elif module in (random, np.random) or (module is np and "random" in self.attributes):
            self.pending += [(random.random, "random"), (np.random.rand, "np.random")]

    def open_function(self, function: types.FunctionType, path: str) -> None:
        """A library's function is trusted, but its closure may hold the user's own."""
        snapshot, code = self.snapshot, function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        chains: list[tuple[str, list[Link]]] = [(name, []) for name in cells]
        if not _is_library(function.__globals__.get("__name__")):
            reach = reach_of(code)
            chains = reach.chains
            self.attributes |= reach.attributes
            snapshot.hold(f"{snapshot.names.bind(function, 'function')}.__code__", code, path)
            self.pending += [(function.__defaults__, path), (function.__kwdefaults__, path)]
            self.pending += [(sys.modules.get(name), name) for name in reach.imports]
            self.open_attributes(function, self.named_attributes(function), path)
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
        ours = [base for base in kind.__mro__ if _package(base.__module__) == OURS]
        unused = list(ONLY_IF_NAMED) if instance is not None else []
        if unused and dataclasses.is_dataclass(kind) and kind not in self.classes:
            unused += ["__eq__", "__replace__"]  # it names every field, but needs a second instance
        self.classes.add(kind)
        for base in kind.__mro__:
            if _is_library(base.__module__):
                continue
            members = vars(base)
            self.snapshot.hold_length(self.snapshot.names.bind(members, "items"), members, path)
            for name, member in members.items():
                if name.startswith("__"):
                    wanted = callable(member) and (name not in unused or name in self.attributes)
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
            self.pending += [(key, path) for key in item if not isinstance(key, IMMUTABLE)]
            self.pending += [(part, f"{path}[{key!r}]") for key, part in item.items()]
        elif isinstance(item, (list, tuple, set, frozenset, collections.deque, ValuesView)):
            if not isinstance(item, (tuple, frozenset)):
                self.snapshot.hold_items(item, path)
            self.pending += [(part, f"{path}[{at}]") for at, part in enumerate(item)]

    def open_instance(self, item: Any, path: str) -> None:
        stored = getattr(item, "__dict__", None)
        if isinstance(getattr(item, "__self__", None), GENERATORS):  # a method written in Cython
            self.pending.append((item.__self__, path))
        if stored and "__wrapped__" in stored:  # a decorator's object, such as `jit` makes
            self.pending.append((item.__wrapped__, path))
            if _is_library(type(item).__module__):
                return
        self.open_class(type(item), path, item)
        if isinstance(item, Value):
            self.snapshot.values[item] = path
            self.open_attributes(item, ["name"] * ("name" in self.attributes), path)
        if stored is None or (isinstance(item, Value) and not stored):
            return
        used = self.used_by_library(item)
        if isinstance(item, Optimizer):  # its rate and state are read afresh on every call
            self.seen.update(map(id, item.state))
            used.remove("_lr")
        used.update(self.named_attributes(item))
        self.snapshot.hold_attribute_count(item, path)
        self.open_attributes(item, [name for name in stored if name in used], path)

    @staticmethod
    def used_by_library(item: Any) -> set[str]:
        """The attributes that a library's own code reads, which the walk does not look into."""
        ours = {base for base in type(item).__mro__ if _package(base.__module__) == OURS}
        if isinstance(item, (collections.UserDict, collections.UserList, collections.ChainMap)):
            return {"data", "maps"}
        if ours == {Module}:
            members = [
                name for name, it in item._members() if isinstance(it, Module) or is_parameter(it)
            ]
            return {"training", *(name.partition(".")[0] for name in members)}
        return set(vars(item)) if ours and not isinstance(item, Value) else set()

    def open_attributes(self, owner: Any, names: Iterable[str], path: str) -> None:
        for name in [name for name in names if not name.startswith("__")]:
            self.follow(owner, [(".", name)], path)


def _holds_numbers(kind: type) -> bool:
    """Is it another library's table, sparse matrix, polynomial or spline?"""
    package = _package(kind.__module__)
    is_polynomial = kind is np.poly1d or kind.__module__.startswith("numpy.polynomial")
    return package in ("pandas", "scipy", "array") or kind is bytearray or is_polynomial


def _has_entry(container: Any, key: Any) -> bool:
    if type(container) is dict:
        return type(key) in (str, int) and key in container
    is_position = type(container) in (list, tuple) and type(key) is int
    return is_position and -len(container) <= key < len(container)
