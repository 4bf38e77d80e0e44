"""The usual mistakes in a gradient, told from the wrong numbers, and the edge that each is on."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node
from tinygrad_lite.core.graph import backpropagate, dense, unbroadcast
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.ops.indexing import fill, getitem

NOT_SUMMED = "a broadcast is not summed: an input that was used many times gets the sum of its uses"
OVERWRITTEN = "repeated indices overwrite one another: add them up with np.add.at"
MOST_EDGES = 150  # to try slips on; each costs a few backward passes


def shape_slip(given: tuple[int, ...], shape: tuple[int, ...]) -> str | None:
    if [n for n in given if n != 1] == [n for n in shape if n != 1]:
        return "the shapes differ only in axes of length 1: see to keepdims, or reshape"
    if len(shape) > 1 and sorted(given) == sorted(shape):
        return "it is transposed"
    return NOT_SUMMED if stretches(shape, given) else None


def pattern_slip(claimed: Array, right: Array, ndim: int, rtol: float = 1e-4) -> str | None:
    """A slip that shapes the whole gradient, whose axes are the last `ndim`. NaN is unknown."""
    if not np.isfinite(claimed).all():
        return None
    if not claimed.any():
        return "it is 0 throughout, so every path is left out"
    if factor := factor_slip(claimed, right, rtol):
        return f"it {factor}"
    is_square = ndim > 1 and claimed.shape[-1] == claimed.shape[-2]
    if is_square and same(claimed.swapaxes(-1, -2), right, rtol):
        return "it is transposed"
    rows = claimed.shape[: claimed.ndim - ndim]
    claimed, right = (np.sort(numbers.reshape(*rows, -1)) for numbers in (claimed, right))
    if same(claimed, right, rtol) and not np.isnan(right).any():
        return "the numbers are right, but in the wrong places"
    return None


def jacobian_slip(claimed: Array, right: Array, out_shape: tuple[int, ...]) -> str | None:
    """Does each input element get the gradient of just one of the outputs that use it?"""
    kept = claimed != 0
    if not ((kept.sum(axis=0) == 1) == right.any(axis=0)).all() or np.isnan(right).any():
        return None
    if len(claimed) == 1 or not same(claimed, right * kept, 1e-4):
        return None
    uses = np.count_nonzero(right, axis=0)
    is_broadcast = stretches(uses.shape, out_shape) and (uses * uses.size == len(right)).all()
    return NOT_SUMMED if is_broadcast else OVERWRITTEN


def factor_slip(claimed: Array, right: Array, rtol: float) -> str | None:
    """Words for the constant that turns `right` into `claimed`, if there is one."""
    known = ~np.isnan(right)
    claimed, right = claimed[known], right[known]
    if not right.any():
        return None
    unit = right / abs(right).max()
    factor = float(claimed @ unit / (right @ unit))
    if not np.isfinite(factor) or not same(factor * right - right, claimed - right, rtol):
        return None
    if abs(factor) <= rtol / 100:
        return "is left out"
    times, how = (abs(factor), "large") if abs(factor) > 1 else (1 / abs(factor), "small")
    words = ["has the wrong sign"] if factor < 0 else []
    whole = round(times) if abs(times - round(times)) <= min(rtol * times, 0.05) else None
    count = next((n for n in range(3, 1001) if abs(times - n / (n - 1)) < 1e-7), None)
    if whole == 2:
        words.append(f"is 2 times too {how}: see to the 2 in the derivative of a square")
    elif whole and whole > 2:
        words.append(f"is {whole} times too {how}: a sum against a mean over {whole} elements")
    elif count:
        words.append(f"is {count}/{count - 1} times too {how}: N against N - 1, as in a variance")
    elif not (whole and words):
        if np.unique(np.round(abs(unit[unit != 0]), 3)).size < 2:
            return None  # any one number is some multiple of any other
        words.append(f"is off by a constant factor of {abs(factor):.6g}")
    return " and ".join(words)


def same(claimed: Array, right: Array, rtol: float) -> bool:
    gaps = np.where(np.isnan(right), 0, abs(claimed - right))
    return bool(gaps.max() <= rtol * np.nan_to_num(abs(right)).max())


def stretches(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = itertools.zip_longest(reversed(shape), reversed(target), fillvalue=1)
    return len(shape) <= len(target) and all(length in (1, full) for length, full in pairs)


def path_slip(
    target: Node,
    gap: Array,
    order: list[Node],
    totals: dict[Node, Any],
    stops: Container[Node],
    labels: dict[Node, str],
    rtol: float,
) -> str | None:
    """The one edge after `target` where a slip would put its gradient off by exactly `gap`.

    `totals` holds the gradients in the graph `order`. The search ends at the nodes in `stops`.
    """
    inside, edges = {target: None}, []  # a dict, as a set that keeps its order
    for node in order:
        found = [(node, at) for at in node.tracked_at if node.inputs[at] in inside]
        if found and node not in stops:
            inside[node] = None
        edges += found
    if len(edges) > MOST_EDGES:
        return None

    def effect(parent: Node, share: Array) -> Array:
        """What a change in the gradient of `parent` does to that of `target`."""
        behind = [node for node in inside if node.serial <= parent.serial]
        return backpropagate(behind, share, MaskedPass(), inside)[target]

    for node, position in edges:
        parent = node.inputs[position]
        share = _share(node, position, totals[node], node.args)
        part = effect(parent, share)
        factor = factor_slip(part + gap, part, rtol)
        if factor:
            return f"the path {_route(node, position, edges, labels)} {factor}"
    for node, position in edges:
        parent = node.inputs[position]
        share = _share(node, position, totals[node], node.args)
        for slip, slipped in _slipped_shares(node, position, totals[node]):
            if same(effect(parent, slipped - share), gap, rtol):
                return f"from {_label(parent, labels)} to {_label(node, labels)}, {slip}"
    return None


def _share(node: Node, position: int, grad: Array, args: tuple[Array, ...]) -> Array:
    masked = MaskedPass(lambda node: (node.out, *args))
    ((_, share, _),) = masked.shares(node, grad, [position])
    return dense(share)


def _slipped_shares(node: Node, position: int, grad: Array) -> Iterator[tuple[str, Array]]:
    """What people get for this edge in place of its true share of `grad`."""
    op, args, shape = node.op, node.args, node.args[position].shape
    if op is getitem and len(args) > 1:
        overwritten = np.zeros(shape)
        overwritten[fill(node.params["template"], iter(args[1:]))] = grad
        yield OVERWRITTEN, overwritten
    if (
        op.ufunc is np.matmul
        and args[1 - position].ndim == 2
        and len(set(args[1 - position].shape)) == 1
    ):
        turned = tuple(arg if at == position else arg.T for at, arg in enumerate(args))
        yield "the other factor is transposed wrongly", _share(node, position, grad, turned)
    if not op.variadic and shape != node.out.shape and stretches(shape, node.out.shape):
        unsummed = op.rules[position](grad, node.out, *args, **node.params)
        if getattr(unsummed, "shape", None) == node.out.shape:
            padded = (1,) * (node.out.ndim - len(shape)) + shape
            for one in (slice(1), slice(-1, None)):
                index = tuple(one if length == 1 else slice(None) for length in padded)
                yield NOT_SUMMED, unsummed[index].reshape(shape)
    if op.elementwise:
        yield f"the local derivative of {op.name} is left out", unbroadcast(grad, shape)
    alone = _share(node, position, np.ones_like(grad)[()], args)
    yield "the local derivative is not multiplied by the incoming gradient", alone


def _route(
    node: Node, position: int, edges: list[tuple[Node, int]], labels: dict[Node, str]
) -> str:
    """An edge, continued until it branches or reaches a Value that has a name."""
    route = [node.inputs[position], node]
    while len(route) < 9 and not (route[-1].name or route[-1] in labels):
        onward = {end for end, at in edges if end.inputs[at] is route[-1]}
        if len(onward) != 1:
            break
        route += onward
    return " -> ".join(_label(stop, labels) for stop in route)


def _label(node: Node, labels: dict[Node, str]) -> str:
    return labels.get(node) or node.name or (node.op.name if node.op else "a leaf")
