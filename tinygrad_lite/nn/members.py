"""What a Module holds, and the search that finds it."""

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygrad_lite.core import Value, as_operand
from tinygrad_lite.core.value import is_trainable


class Holder:
    """All that the search needs to know of a Module."""

    def _children(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()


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


def is_saved(item: Any) -> bool:
    return is_parameter(item) or isinstance(item, Buffer)


_CONTAINERS = (list, tuple, dict, deque, set, frozenset)
_SEARCHED = (Holder, Value, *_CONTAINERS)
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
                if isinstance(item, (Holder, Value)):
                    yield name, item
                if not isinstance(item, Value if deep or item is holder else (Value, Holder)):
                    pending += reversed(_contents(name, item))
            elif opens(item):
                walks.append((name, item, set(seen) if every_name else seen))
            else:
                yield name, item


def checked_members(module: Holder) -> list[tuple[str, Any]]:
    """An object of the user's may be a part of the model or its owner, so only they can say."""
    found = list(members(module))
    if all(isinstance(item, (Holder, Value)) for _, item in found):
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
    return any(isinstance(item, Holder) or is_saved(item) for _, item in found)


def _contents(name: str, holder: Any) -> list[tuple[str, Any]]:
    """What `holder` holds that may lead to a parameter, by dotted name."""
    if isinstance(holder, Holder):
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
        if any(isinstance(child, Holder) or is_parameter(child) for _, child in found):
            raise TypeError(f"{name} is a set, whose order changes from run to run. Use a list.")
        return []
    return found


@functools.cache
def is_users_own(module: str) -> bool:
    """A library's object, such as a logger or a progress bar, may lead to the whole program."""
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", "")
    is_installed = "site-packages" in str(file) or "dist-packages" in str(file)
    return not (is_installed or package == "tinygrad_lite" or package in sys.stdlib_module_names)
