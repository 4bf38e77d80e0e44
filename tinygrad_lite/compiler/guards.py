"""Finding the Python state that a trace froze.

Just before a function first runs, each chain of names in its code is followed and held. The object
at the end of a chain may be handed anywhere, so it is opened: all of a container's items are held,
and each attribute waits until some code that names it runs.
"""

import collections
import contextlib
import functools
import importlib.util
import io
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, MappingView
from typing import Any

import numpy as np

from tinygrad_lite.compiler import outside
from tinygrad_lite.compiler.bytecode import ANY_ATTRIBUTE, REFLECTION, Chain, reads_of
from tinygrad_lite.compiler.outside import CLOCK, DATES, OURS, OUTPUT, origin, unrepeatable
from tinygrad_lite.compiler.program import JitError
from tinygrad_lite.compiler.snapshot import IMMUTABLE, MISSING, Snapshot, changed, own_attribute
from tinygrad_lite.compiler.standin import StandIn
from tinygrad_lite.core import Primitive, Value
from tinygrad_lite.nn.members import (
    Holder,
    fields_of,
    holds_state,
    is_record,
    is_users_own,
    members,
)
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.random import generator
from tinygrad_lite.optim import Optimizer

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
MAPPINGS = (dict, types.MappingProxyType)
CONTAINERS = (list, tuple, set, frozenset, collections.deque, MappingView)
WRAPPERS = (
    types.MethodType, types.BuiltinMethodType, types.MethodWrapperType, staticmethod, classmethod,
    property, functools.partial, functools.cached_property,
)  # fmt: skip
CACHE = type(functools.cache(abs))
PARTS = ("__self__", "__func__", "func", "fget", "args", "keywords")
STATELESS = (*IMMUTABLE, io.IOBase, np.ufunc, type(np.sum))
TRANSPARENT = (object, types.SimpleNamespace, types.ModuleType, threading.local, BaseException)


class Guards:
    def __init__(self, roots: dict[str, Any]) -> None:
        self.snapshot = Snapshot()
        # Code goes by its id, since two functions of different modules may have equal code.
        self.ran: dict[tuple[int, int, bool], tuple[types.CodeType, dict[str, Any], bool]] = {}
        self.known: set[Any] = {None}  # the code that has run, and the attributes that it names
        self.waiting: dict[Any, list[Callable[[], Any]]] = collections.defaultdict(list)
        self.seen: dict[int, Any] = {}
        self.closures: set[int] = set()  # those whose variables are accounted for
        self.pending: list[Callable[[], Any]] = []
        shared = {"np.random": np.random.rand, "random": random.random, "tg.seed": generator()}
        for path, item in (shared | roots).items():
            self.follow(item, [], path)

    def note_run(self, code: types.CodeType, scope: dict[str, Any], is_users: bool) -> None:
        if (run := (id(code), id(scope), is_users)) in self.ran:
            return
        self.ran[run], kind = (code, scope, is_users), origin(scope.get("__name__"))
        self.note_word(str(scope.get("__name__")))
        self.learn({id(code)})
        if kind != "library":
            self.learn(reads_of(code).attributes - (set() if is_users else {ANY_ATTRIBUTE}))
            self.learn({"next"}.intersection(code.co_names))
            self.closures.update(id(x) for x in code.co_consts if isinstance(x, types.CodeType))
        if kind == "user":
            self.hold_globals(code, scope)
        self.catch_up()
        is_closure = kind == "user" and set(code.co_freevars) - {"__class__"}
        if is_closure and id(code) not in self.closures:
            raise _opaque(f"the closure {code.co_qualname}")

    def hold_globals(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        reads = reads_of(code)
        for text in reads.texts:
            self.note_word(text)
        for name, links in reads.chains:
            if name in scope:
                self.follow(self.snapshot.hold_entry(scope, name, name), links, name)
            elif name not in (*code.co_freevars, *code.co_cellvars):  # a built-in, for now
                self.snapshot.add(f"{name!r} not in {self.snapshot.bind(scope)}", name)
        for name, links in reads.imports:
            with contextlib.suppress(KeyError, ImportError):
                name = importlib.util.resolve_name(name, scope.get("__package__"))
                self.follow(sys.modules[name], links, name)

    def note_word(self, word: str) -> None:
        """`np.datetime64("now")` and `pd.Timestamp.now()` show only in the words that they use."""
        self.learn({f"import {word}"})
        if word in CLOCK:
            self.when([DATES], _refuse, unrepeatable(f"`{word}` with dates, which reads a clock"))
        elif DATES.match(word):
            self.learn({DATES})

    def learn(self, keys: set[Any]) -> None:
        self.known |= keys
        self.pending += [action for key in keys for action in self.waiting.pop(key, ())]

    def catch_up(self) -> None:
        while self.pending:
            self.pending.pop()()

    def when(self, keys: Iterable[Any], action: Callable[..., Any], *args: Any) -> None:
        for key in keys:
            queue = self.pending if key in self.known else self.waiting[key]
            queue.append(functools.partial(action, *args))

    def follow(self, item: Any, links: list[tuple[str, Any]], path: str) -> None:
        """Hold each link of a chain for as long as it is a plain look-up, then open its end."""
        for kind, key in links:
            longer, cls = f"{path}.{key}" if kind == "." else f"{path}[{key!r}]", type(item)
            if cls is np.ndarray and (kind == "len" or key in ("shape", "ndim", "size")):
                return self.snapshot.hold_shape(item, path)
            if kind == "." and cls is types.ModuleType and origin(item.__name__) != "user":
                found = getattr(item, key, MISSING)
            elif kind == "." and key in CLOCK and issubclass(cls, type):
                self.note_word(key)
                break
            elif kind == "." and issubclass(cls, Value) and key in ("name", "label"):
                found = self.snapshot.hold_attribute(item.node, "name", longer)
            elif kind == "." and not issubclass(cls, type) and key != "node":
                found = self.snapshot.hold_attribute(item, key, longer)
            elif kind == "[]" and cls in (dict, list, tuple):
                found = self.snapshot.hold_entry(item, key, longer)
            else:
                break
            if found is MISSING:
                break
            item, path = found, longer
        self.pending.append(functools.partial(self.open, item, path[-200:]))

    def open(self, item: Any, path: str) -> None:
        kind, snapshot = type(item), self.snapshot
        package = str(kind.__module__).partition(".")[0]
        if kind is StandIn or (issubclass(kind, Value) and type(item.node.out) is StandIn):
            raise changed(path)
        if package in OUTPUT or id(item) in self.seen:
            return
        self.seen[id(item)] = item
        if kind is str:
            self.note_word(item)
        elif callable(item) and kind is not types.FunctionType:  # it may go by another name
            self.note_word(name := str(own_attribute(item, "__name__") or kind.__name__))
            self.learn({ANY_ATTRIBUTE} if name in REFLECTION else set())
        if issubclass(kind, STATELESS):
            if origin(package) == "user" and issubclass(kind, IMMUTABLE):
                self.open_instance(item, path)
        elif kind is types.FunctionType:
            self.when([id(item.__code__)], self.open_function, item, path)
        elif kind is types.GeneratorType:
            self.when([id(item.gi_code)], _refuse, changed(path))
        elif issubclass(kind, GENERATORS):
            snapshot.watch(item, path)
        elif issubclass(kind, Primitive):
            self.open_all([item.forward, item.rules], path)
        elif issubclass(kind, (np.ndarray, np.void, memoryview)):
            snapshot.hold_numbers(array := np.asarray(item), path)
            self.open_all(array.ravel().tolist() if array.dtype.hasobject else (), path)
            if kind is not np.memmap:
                self.open_instance(item, path)  # for a mask or a unit
        elif kind is CACHE:
            self.open_all([item.__wrapped__, *snapshot.hold_cache(item, path)], path)
        elif issubclass(kind, weakref.ProxyTypes):
            self.follow(item.__repr__.__self__, [], path)  # the object that answers for it
        elif issubclass(kind, type):
            self.open_class(item, path)
        elif item is sys.modules:
            self.open_modules(path)
        elif issubclass(kind, (*MAPPINGS, *CONTAINERS)):
            snapshot.hold_items(item, path)
            self.open_all([*item.values(), *item] if issubclass(kind, MAPPINGS) else item, path)
            self.open_instance(item, path)
        elif issubclass(kind, WRAPPERS):
            inner = own_attribute(item, "func")  # the hook does not see what a partial calls
            is_builtin = type(inner) is types.BuiltinFunctionType
            if is_builtin and outside.reads_outside(inner, is_users=True):
                raise unrepeatable(f"`{inner.__name__}`")
            parts = [own_attribute(item, name) for name in PARTS]
            self.open_all([part for part in parts if type(part) is not types.ModuleType], path)
        elif origin(package) != "user" and "__wrapped__" in (own_attribute(item, "__dict__") or ()):
            self.follow(item.__wrapped__, [], path)  # a decorator's object, such as `jit` makes
        elif package == "pandas" or any(map(_is_opaque, kind.__mro__)):
            self.open_opaque(item, path, package)
        elif not (kind is types.ModuleType and origin(item.__name__) != "user"):
            self.open_instance(item, path)

    def open_all(self, items: Iterable[Any], path: str) -> None:
        for item in items:
            self.follow(item, [], f"{path}[…]")

    def open_modules(self, path: str) -> None:
        """`"dask" in sys.modules` must not open every package. An installed one has to be named."""
        self.snapshot.add(f"len({self.snapshot.bind(sys.modules)}) == {len(sys.modules)}", path)
        for name in list(sys.modules):
            key = None if is_users_own(name) else f"import {name}"
            self.when([key], self.follow, sys.modules, [("[]", name)], path)

    def open_opaque(self, item: Any, path: str, package: str) -> None:
        """An object that keeps its state in C. The hook sees calls of a standard one."""
        if isinstance(item, weakref.ref):
            self.follow(item(), [], path)
        elif isinstance(item, Iterator):
            self.snapshot.watch(item, path)
            self.when(["next"], _refuse, changed(path))
        elif not self.snapshot.hold_pickle(item, path) and (
            callable(item) or origin(package) == "user" or hasattr(item, "__len__")
        ):
            raise _opaque(f"`{path}`")

    def open_function(self, function: types.FunctionType, path: str) -> None:
        """Even a library's closure may hold the user's own objects."""
        snapshot, code = self.snapshot, function.__code__
        self.closures.add(id(code))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        chains: list[Chain] = [(name, []) for name in cells]
        if origin(function.__globals__.get("__name__")) == "user":
            chains = [chain for chain in reads_of(code).chains if chain[0] in cells]
            snapshot.hold(f"{snapshot.bind(function)}.__code__", code, path)
            self.open_all([function.__defaults__, function.__kwdefaults__], path)
            self.open_attributes(function, path)
        for name, links in chains:
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                contents = f"{snapshot.bind(cells[name])}.cell_contents"
                self.follow(snapshot.hold(contents, cells[name].cell_contents, name), links, name)

    def open_class(self, kind: type, path: str, instance: Any = None) -> None:
        def hold(holder: Any, name: str) -> None:
            longer = f"{path}.{name}"
            self.follow(self.snapshot.hold_entry(holder, name, longer), [], longer)

        ours = [base for base in kind.__mro__ if str(base.__module__).startswith(OURS)]
        for base in [base for base in kind.__mro__ if origin(base.__module__) == "user"]:
            self.snapshot.hold_length(vars(base), path)
            for name, member in vars(base).items():
                inner = own_attribute(member, "fget") or own_attribute(member, "__func__")
                function = inner or member
                if type(member) is types.MemberDescriptorType:
                    self.when(_keys(name), self.follow, instance, [(".", name)], path)
                elif type(function) is types.FunctionType:
                    self.when([id(function.__code__)], hold, vars(base), name)
                elif not name.startswith("__") or callable(member):
                    is_ours = name.startswith("__") or any(hasattr(one, name) for one in ours)
                    self.when([None] if is_ours else _keys(name), hold, vars(base), name)

    def open_instance(self, item: Any, path: str) -> None:
        kind, attributes = type(item), own_attribute(item, "__dict__")
        self.open_class(kind, path, item)
        if issubclass(kind, Value):
            self.snapshot.values[item] = path
            self.when(["name", "label"], self.follow, item, [(".", "name")], path)
        for name in fields_of(item) if is_record(item) else ():
            self.when([id(members.__code__)], self.hold_member, item, name, path)
        if not attributes and (issubclass(kind, Value) or attributes is None):
            return
        self.snapshot.hold_length(attributes, path, f"{self.snapshot.bind(item)}.__dict__")
        self.open_attributes(item, path)
        libraries = {base for base in kind.__mro__ if origin(base.__module__) == "library"}
        # A library's code is not read, so it may use any attribute. Module's is known better.
        for name in attributes if libraries and not issubclass(kind, Value) else ():
            if libraries == {Module, Holder} and name != "training":
                self.when([id(members.__code__)], self.hold_member, item, name, path)
            elif name != "_lr":
                self.when([None], self.follow, item, [(".", name)], path)
        if issubclass(kind, Optimizer):  # its rate and state are read afresh on every call
            self.seen.update({id(state): state for state in item.state})

    def open_attributes(self, owner: Any, path: str) -> None:
        for name, item in own_attribute(owner, "__dict__").items():
            if not str(name).startswith("__"):
                keys = [name] if type(item) is types.ModuleType else _keys(name, callable(item))
                keys += ["=="] * isinstance(owner, types.SimpleNamespace)  # which compares in C
                self.when(keys, self.follow, owner, [(".", name)], path)

    def hold_member(self, owner: Any, name: str, path: str) -> None:
        """`parameters()` looks at every attribute, but only to see whether it holds any."""
        bind, item = self.snapshot.bind, own_attribute(owner, name)
        if holds_state(item):
            return self.follow(owner, [(".", name)], path)
        held = f"getattr({bind(owner)}, {name!r})"
        quick = f"type({held}) is {bind(type(item))} or " * isinstance(item, IMMUTABLE)
        self.snapshot.add(f"({quick}not {bind(holds_state)}({held}))", f"{path}.{name}")


def _keys(name: str, is_callable: bool = True) -> list[str]:
    """`optimizer.step()` does not name a counter `self.step`, which could not be called."""
    return [name, ANY_ATTRIBUTE, *[f"{name}()"] * is_callable]


def _is_opaque(kind: type) -> bool:
    """Is it written in C, where it may keep state that no attribute shows?"""
    return type(vars(kind).get("__new__")) is types.BuiltinFunctionType and kind not in TRANSPARENT


def _opaque(what: str) -> JitError:
    return JitError(
        f"jit: cannot see what {what} reads, so a replay might be stale. Use it outside and pass "
        "the result as an argument, or call it in a tg.primitive, which runs on every call."
    )


def _refuse(error: JitError) -> None:
    raise error
