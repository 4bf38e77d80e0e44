"""Modules: objects that hold parameters and compute with them."""

from __future__ import annotations

import functools
import inspect
import sys
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, Protocol, Self, TypeVar

import numpy as np

from tinygrad_lite.core import Array, Value, as_operand, current, is_tracked, unwrapped
from tinygrad_lite.core.graph import Node, next_serial
from tinygrad_lite.core.value import is_trainable, write_all
from tinygrad_lite.nn.arguments import float_type
from tinygrad_lite.nn.state import as_state, matched
from tinygrad_lite.spellings import KEYWORDS, refuse_keywords, refusing

_training: ContextVar[tuple[int, ...]] = ContextVar("tinygrad_lite_training", default=())
Inputs = ParamSpec("Inputs")
Output = TypeVar("Output", covariant=True)


class Parameter(Value):
    """A leaf that a Module trains. It stays part of the Module while it is frozen."""

    def __init__(
        self, data: Any, name: str | None = None, *, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        source = as_operand(data, "Parameter")
        numbers = source.numpy() if isinstance(source, Value) else source  # `tg.grad` may refuse
        super().__init__(numbers, name, requires_grad=requires_grad, dtype=dtype)


class Buffer(Value):
    """A constant that is saved with its Module but not trained, such as a running mean."""

    def __init__(self, data: Any, name: str | None = None, *, dtype: Any = None) -> None:
        super().__init__(data, name, requires_grad=False, dtype=dtype)


def is_parameter(item: Any) -> bool:
    """A plain leaf that is or was tracked counts too, or it would be trained but not saved."""
    return isinstance(item, Parameter) or (isinstance(item, Value) and is_trainable(item))


def _is_saved(item: Any) -> bool:
    return is_parameter(item) or isinstance(item, Buffer)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _HasForward(Protocol[Inputs, Output]):
    def forward(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output: ...


@refusing({"to": ".astype(np.float32). There are no devices"})
class Module:
    """Subclass it, hold Parameters and Modules as attributes, and define `forward`.

    Lists, tuples, dicts, dataclasses and SimpleNamespaces of them are searched too, to any depth.
    """

    training: bool = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        is_built_in = cls.__module__.startswith("tinygrad_lite.")
        if is_built_in and args and is_tracked(args[0]):
            raise TypeError(
                f"nn.{cls.__name__} is a class. Build it first, and then call it on the data: "
                f"nn.{cls.__name__}(settings)(data)"
            )
        if is_built_in and kwargs:
            refuse_keywords(f"nn.{cls.__name__}", kwargs.keys() & KEYWORDS)
        return super().__new__(cls)

    def __init__(self) -> None:  # beside a __new__, object's own would ignore stray arguments
        super().__init__()

    def __setattr__(self, name: str, new: Any) -> None:
        held = vars(self).get(name)
        stays = new is None or _is_saved(new) or isinstance(new, Module)
        if isinstance(held, (Parameter, Buffer)) and not stays:
            raise TypeError(
                f"{type(self).__name__}.{name} is a {type(held).__name__}, and its replacement "
                f"would be neither trained nor saved. To change its numbers, set .{name}.data. "
                "To replace it on purpose, `del` it first."
            )
        super().__setattr__(name, new)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(
        self: _HasForward[Inputs, Output], *args: Inputs.args, **kwargs: Inputs.kwargs
    ) -> Output:
        start = next_serial()
        result = self.forward(*args, **kwargs)
        outs: Any = result if type(result) is tuple else (result,)
        for out in outs:
            if isinstance(out, Value) and (node := out.node).tracked_at and node.serial > start:
                given = []
                for x in args:  # a comprehension would cost as much as all the rest
                    given.append(x.node if isinstance(x, Value) else x)
                node.call = self, start, given, node.call  # for `explain`
        return result

    def _children(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return ((name, item) for name, item in members(self) if isinstance(item, Module))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The Modules that this one holds, but not those that they hold in turn."""
        found = members(self, deep=False)
        return (item for _, item in found if isinstance(item, Module) and item is not self)

    def named_parameters(self) -> Iterator[tuple[str, Value]]:
        return ((name, item) for name, item in _checked_members(self) if is_parameter(item))

    def parameters(self) -> Iterator[Value]:
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Value]:
        return (item for _, item in members(self) if isinstance(item, Buffer))

    def register_buffer(self, name: str, data: Any) -> None:
        setattr(self, name, Buffer(data))

    def apply(self, function: Callable[[Module], Any]) -> Self:
        """Call `function` on every Module in this one, each after those that it holds."""
        seen = {id(self)}
        path: list[tuple[Module, Iterator[Module]]] = [(self, self.children())]
        while path:
            child = next((child for child in path[-1][1] if id(child) not in seen), None)
            if child is None:
                function(path.pop()[0])
            else:
                seen.add(id(child))
                path.append((child, child.children()))
        return self

    def zero_grad(self) -> None:
        write = current().write
        for _, item in members(self):  # at every step, so without the search of plain objects
            if is_parameter(item):
                write(item.node, "grad", None)

    def train(self, mode: bool = True) -> Self:
        """Set the mode here, and call `train` of each child, which a subclass may override."""
        self.training, above = mode, (*_training.get(), id(self))
        token = _training.set(above)
        try:
            for child in self.children():
                if id(child) not in above:  # a child may hold its parent
                    child.train(mode)
        finally:
            _training.reset(token)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def astype(self, dtype: Any) -> Self:
        """Convert parameters, their gradients and float buffers in place, and return the Module."""
        dtype, write = float_type("astype", dtype), current().write
        for value in self._saved().values():
            if value.dtype.kind == "f":
                write(value.node, "out", unwrapped(value).astype(dtype))
                value.grad = value.grad  # which takes the new dtype
        return self

    def _saved(self, wanted: Container[str] = ()) -> dict[str, Value]:
        """A constant leaf counts too if it is `wanted`: it may have been thawed and trained."""
        return {
            name: item
            for name, item in members(self, every_name=True)  # tied weights have two names
            if _is_saved(item) or (name in wanted and isinstance(item, Value) and not item.node.op)
        }

    def state_dict(self) -> dict[str, Array]:
        """Copies of all parameters and buffers, as NumPy arrays by dotted name."""
        _checked_members(self)
        return {name: value.numpy() for name, value in self._saved().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy `state` in, all of it or none. Returns the names that `strict=False` passed over."""
        saved = self._saved(as_state(self, state))
        given = {saved[name] for name in state if name in saved}  # a tied weight needs one name
        saved = {name: v for name, v in saved.items() if name in state or v not in given}
        loaded = matched(self, saved, state, strict)
        new: dict[Value, tuple[str, Array]] = {}
        for name, array in loaded.items():
            twin, other = new.setdefault(saved[name], (name, array))
            if twin != name and not np.array_equal(array, other, equal_nan=True):
                raise ValueError(
                    f"{twin} and {name} are one tied weight here, but differ in the state, so "
                    "nothing was loaded. Untie them, or leave one out of the state."
                )
        write_all([(value.node, "out", array) for value, (_, array) in new.items()])
        missing = [name for name in saved if name not in loaded]
        return IncompatibleKeys(missing, [name for name in state if name not in loaded])

    def extra_repr(self) -> str:
        """The settings to print: constructor arguments that are kept under their own name."""
        shown = []
        for name, argument in inspect.signature(type(self)).parameters.items():
            setting = getattr(self, name, argument.default)
            if setting is None and argument.default is True:  # such as a bias that was left out
                setting = False
            if isinstance(setting, (int, float, str, tuple)) and setting != argument.default:
                required = argument.default is argument.empty
                shown.append(repr(setting) if required else f"{name}={setting!r}")
        return ", ".join(shown)

    def __repr__(self) -> str:
        rows, holders = [], [""]
        for name, module in members(self, every_name=True):
            if not isinstance(module, Module):
                continue
            while not name.startswith(holders[-1]):
                holders.pop()
            label = f"{'  ' * len(holders)}{name.removeprefix(holders[-1])}: " if name else ""
            count = sum(item.size for _, item in members(module) if is_parameter(item))
            rows.append((f"{label}{type(module).__name__}({module.extra_repr()})", count))
            if name:
                holders.append(f"{name}.")
        width, digits = max(len(text) for text, _ in rows), len(f"{rows[0][1]:,}")
        return "\n".join(
            f"{text:{width}}  {count:{digits},} parameter{'s' * (count != 1)}" if count else text
            for text, count in rows
        )


class Call(NamedTuple):
    """One run of a Module. It made the Nodes that are younger than `start`, up to `result`."""

    module: Module
    start: int
    args: list[Any]  # with its Node for each Value
    result: Node


def calls_of(node: Node) -> Iterator[Call]:
    """The calls that returned `node`, outermost first."""
    link = node.call
    while link:
        module, start, args, link = link
        yield Call(module, start, args, node)


_CONTAINERS = (list, tuple, dict, deque, set, frozenset)
_SEARCHED = (Module, Value, *_CONTAINERS)
_DATA = {str, int, float, np.float32, np.float64, np.ndarray}


def is_record(item: Any) -> bool:
    """Is it a dataclass or a SimpleNamespace, and nothing more?"""
    has_fields = isinstance(item, SimpleNamespace) or hasattr(type(item), "__dataclass_fields__")
    return has_fields and not isinstance(item, _SEARCHED)


def fields_of(record: Any) -> dict[str, Any]:
    declared = getattr(type(record), "__dataclass_fields__", getattr(type(record), "__slots__", ()))
    fields = {name: getattr(record, name, None) for name in declared}
    return fields | getattr(record, "__dict__", {})


def members(
    holder: Any, every_name: bool = False, deep: bool = True, opens: Callable[..., bool] = is_record
) -> Iterator[tuple[str, Any]]:
    """Every Module and Value in `holder` by dotted name, and each object that it leaves unopened.

    One that is held twice comes once, unless `every_name` is set. Without `deep`, the walk does
    not look into the Modules that it finds. What the objects that it `opens` hold comes last: saved
    optimisers number their parameters, and the first release opened none.
    """
    walks: list[tuple[str, Any, set[int]]] = [("", holder, set())]
    for start, root, seen in walks:
        pending: list[tuple[str | None, Any]] = [(start, root)]
        while pending:
            name, item = pending.pop()
            if name is None:  # the walk has left `item`, so to meet it again is no cycle
                seen.remove(id(item))
            elif item is root or isinstance(item, _SEARCHED):
                if id(item) in seen:
                    continue
                seen.add(id(item))
                if every_name:
                    pending.append((None, item))
                if isinstance(item, (Module, Value)):
                    yield name, item
                if not isinstance(item, Value if deep or item is holder else (Value, Module)):
                    pending += reversed(_contents(name, item))
            elif opens(item):
                walks.append((name, item, set(seen) if every_name else seen))
            else:
                yield name, item


def _checked_members(module: Module) -> list[tuple[str, Any]]:
    """An object of the user's may be a part of the model or its owner, so only they can say."""
    found = list(members(module))
    if all(isinstance(item, (Module, Value)) for _, item in found):
        return found
    known = {id(item) for _, item in found}
    for name, item in members(module, opens=lambda item: True):
        if id(item) not in known and is_parameter(item) and item.requires_grad:
            raise TypeError(
                f"{type(module).__name__}.{name} is inside a plain object, so it would be neither "
                "trained nor saved. Make that object a dataclass or an nn.Module. To leave it out "
                "on purpose, freeze the parameter, or hold a function that returns the object."
            )
    return found


def holds_state(holder: Any) -> bool:
    """Would a Module that held it find a Module, a parameter or a buffer there?"""
    found = members(holder) if isinstance(holder, _SEARCHED) or is_record(holder) else ()
    return any(isinstance(item, Module) or _is_saved(item) for _, item in found)


def _contents(name: str, holder: Any) -> list[tuple[str, Any]]:
    """What `holder` holds that may lead to a parameter, by dotted name."""
    if isinstance(holder, Module):
        children = holder._children()
    elif not isinstance(holder, _CONTAINERS):
        children = fields_of(holder).items()
    elif _DATA.issuperset(map(type, holder.values() if isinstance(holder, dict) else holder)):
        return []  # a vocabulary or a log may be long, and this looks through it in C
    else:
        children = holder.items() if isinstance(holder, dict) else enumerate(holder)
    prefix = f"{name}." if name else ""
    found = [
        (f"{prefix}{key}", child)
        for key, child in children
        if isinstance(child, _SEARCHED) or is_record(child) or is_users_own(type(child).__module__)
    ]
    if isinstance(holder, (set, frozenset)):
        if any(isinstance(child, Module) or is_parameter(child) for _, child in found):
            raise TypeError(f"{name} is a set, whose order changes from run to run. Use a list.")
        return []
    return found


@functools.cache
def is_users_own(module: str) -> bool:
    """A library's object, such as a logger or a progress bar, may lead to the whole program."""
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", "")
    is_installed = "site-packages" in str(file) or "dist-packages" in str(file)
    return not (is_installed or package == "tinygrad_lite" or package in sys.stdlib_module_names)
