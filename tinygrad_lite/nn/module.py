"""Modules: objects that hold parameters and compute with them."""

from __future__ import annotations

import inspect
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
from tinygrad_lite.nn.state import matched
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
        stays = new is None or is_parameter(new) or isinstance(new, (Buffer, Module))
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
                given = [x.node if isinstance(x, Value) else x for x in args]
                node.call = self, start, given, getattr(node, "call", None)  # for `explain`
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
        return ((name, item) for name, item in members(self) if is_parameter(item))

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
        for parameter in self.parameters():
            write(parameter.node, "grad", None)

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
            if isinstance(item, Value)
            and (
                is_parameter(item)
                or isinstance(item, Buffer)
                or (name in wanted and not item.node.op)
            )
        }

    def state_dict(self) -> dict[str, Array]:
        """Copies of all parameters and buffers, as NumPy arrays by dotted name."""
        return {name: value.numpy() for name, value in self._saved().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy `state` in, all of it or none. Returns the names that `strict=False` passed over."""
        saved = self._saved(state if isinstance(state, Mapping) else ())
        if isinstance(state, Mapping):  # a tied weight needs only one of its names
            given = {saved[name] for name in state if name in saved}
            saved = {name: v for name, v in saved.items() if name in state or v not in given}
        loaded = matched(type(self).__name__, saved, state, strict)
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
            count = sum(parameter.size for parameter in module.parameters())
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
    link = getattr(node, "call", None)
    while link:
        module, start, args, link = link
        yield Call(module, start, args, node)


_SEARCHED = (Module, Value, list, tuple, dict, deque, set, frozenset)


def members(
    holder: Any, every_name: bool = False, deep: bool = True, records: bool = True
) -> Iterator[tuple[str, Any]]:
    """Every Module and Value in `holder`, itself first, by dotted name.

    One that is held twice comes once, unless `every_name` is set. Without `deep`, the walk does
    not look into the Modules that it finds. What records hold comes last: saved optimisers number
    their parameters, and the first release passed over records.
    """
    walks: list[tuple[str, Any, set[int]]] = [("", holder, set())]
    for start, root, seen in walks:
        pending: list[tuple[str | None, Any]] = [(start, root)]
        while pending:
            name, item = pending.pop()
            if name is None:  # the walk has left `item`, so to meet it again is no cycle
                seen.remove(id(item))
            elif item is not root and not isinstance(item, _SEARCHED):
                walks += [(name, item, set(seen) if every_name else seen)] if records else []
            elif id(item) not in seen:
                seen.add(id(item))
                if every_name:
                    pending.append((None, item))
                if isinstance(item, (Module, Value)):
                    yield name, item
                if not isinstance(item, Value if deep or item is holder else (Value, Module)):
                    pending += reversed(_contents(name, item))


def is_record(item: Any) -> bool:
    """Is it a dataclass or a SimpleNamespace, and nothing more?"""
    has_fields = isinstance(item, SimpleNamespace) or hasattr(type(item), "__dataclass_fields__")
    return has_fields and not isinstance(item, _SEARCHED)


def fields_of(record: Any) -> dict[str, Any]:
    declared = getattr(record, "__dataclass_fields__", ())  # which may be kept in slots
    return {name: getattr(record, name, None) for name in declared} | getattr(
        record, "__dict__", {}
    )


def holds_state(holder: Any) -> bool:
    """Would a Module that held it find a Module, a parameter or a buffer there?"""
    found = members(holder) if isinstance(holder, _SEARCHED) or is_record(holder) else ()
    return any(isinstance(item, (Module, Buffer)) or is_parameter(item) for _, item in found)


def _contents(name: str, holder: Any) -> list[tuple[str, Any]]:
    """What a Module or a container holds that may lead to a parameter, by dotted name."""
    if isinstance(holder, Module):
        children = holder._children()
    elif is_record(holder):
        children = fields_of(holder).items()
    else:
        children = holder.items() if isinstance(holder, dict) else enumerate(holder)
    prefix = f"{name}." if name else ""
    found = [
        (f"{prefix}{key}", child)
        for key, child in children
        if isinstance(child, _SEARCHED) or is_record(child)
    ]
    if isinstance(holder, (set, frozenset)):
        if any(isinstance(child, Module) or is_parameter(child) for _, child in found):
            raise TypeError(f"{name} is a set, whose order changes from run to run. Use a list.")
        return []
    return found
