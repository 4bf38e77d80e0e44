"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

# None for a leaf. For a container: its type, its keys if it is a dict, and its items' structures.
# Structures are hashable, and equal when the nesting is the same, the order of keys included.
Structure = tuple[type, tuple[Any, ...] | None, tuple["Structure", ...]] | None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, in order, and what `unflatten` needs. Anything but a container is a leaf."""
    leaves: list[Any] = []
    try:
        return leaves, _take_apart(tree, leaves)
    except RecursionError:
        raise ValueError(
            "a list, tuple or dict holds itself, or is nested hundreds deep. Pass a flatter one."
        ) from None


def _take_apart(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        return kind, None, tuple([_take_apart(item, leaves) for item in tree])
    if kind is dict or kind is OrderedDict:
        return kind, tuple(tree), tuple([_take_apart(item, leaves) for item in tree.values()])
    leaves.append(tree)
    return None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """New containers of the same types around these leaves."""
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_put_together(child, leaves) for child in children]
    if keys is not None:
        return kind(zip(keys, items, strict=True))
    return getattr(kind, "_make", kind)(items)


def flatten_like(structure: Structure, tree: Any, where: str) -> list[Any]:
    """The parts of `tree` that stand where `structure` has leaves. Dicts are matched by key."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if keys is not None:
        if not (isinstance(tree, dict) and tree.keys() == set(keys)):
            raise ValueError(f"{where} must be a dict with the keys {list(keys)}")
    elif not (isinstance(tree, (list, tuple)) and len(tree) == len(children)):
        raise ValueError(f"{where} must be a {kind.__name__} of length {len(children)}")
    leaves = []
    for key, child in zip(keys or range(len(children)), children, strict=True):
        leaves += flatten_like(child, tree[key], f"{where}[{key!r}]")
    return leaves
