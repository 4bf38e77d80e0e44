"""Modules: objects that hold parameters and compute with them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, ParamSpec, Protocol, Self, TypeVar

import numpy as np

from tinygrad_lite.core import Array, Value, current, is_tracked, unwrapped
from tinygrad_lite.core.graph import Node, next_serial
from tinygrad_lite.core.value import write_all
from tinygrad_lite.nn.arguments import float_type

# Saved pickles name Parameter and Buffer as members of this file.
from tinygrad_lite.nn.members import (
    Buffer,
    Holder,
    Parameter,
    checked_members,
    is_parameter,
    is_saved,
    members,
)
from tinygrad_lite.nn.state import as_state, matched
from tinygrad_lite.spellings import KEYWORDS, refuse_keywords, refusing

_training: ContextVar[tuple[int, ...]] = ContextVar("tinygrad_lite_training", default=())
Inputs = ParamSpec("Inputs")
Output = TypeVar("Output", covariant=True)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _HasForward(Protocol[Inputs, Output]):
    def forward(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output: ...


@refusing({"to": ".astype(np.float32). There are no devices"})
class Module(Holder):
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
        stays = new is None or is_saved(new) or isinstance(new, Module)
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

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return ((name, item) for name, item in members(self) if isinstance(item, Module))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The Modules that this one holds, but not those that they hold in turn."""
        found = members(self, deep=False)
        return (item for _, item in found if isinstance(item, Module) and item is not self)

    def named_parameters(self) -> Iterator[tuple[str, Value]]:
        return ((name, item) for name, item in checked_members(self) if is_parameter(item))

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
            if is_saved(item) or (name in wanted and isinstance(item, Value) and not item.node.op)
        }

    def state_dict(self) -> dict[str, Array]:
        """Copies of all parameters and buffers, as NumPy arrays by dotted name."""
        checked_members(self)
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
