"""Finding the one edge of a graph at which a slip explains a wrong gradient."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.check.slips import NOT_SUMMED, OVERWRITTEN, factor_slip, same, stretches
from tinygrad_lite.core.backward import propagate, send_back
from tinygrad_lite.core.shares import Deferred, unbroadcast
from tinygrad_lite.core.value import Value
from tinygrad_lite.ops.indexing import fill, getitem
from tinygrad_lite.ops.products import matmul
from tinygrad_lite.protocol.convert import Array

MOST_EDGES = 150  # to try slips on; each costs a few backward passes


def path_slip(
    target: Value,
    gap: Array,
    order: list[Value],
    totals: dict[Value, Any],
    stops: Container[Value],
    labels: dict[Value, str],
    rtol: float,
) -> str | None:
    """The one edge after `target` where a slip would put its gradient off by exactly `gap`.

    `totals` holds the gradients in the graph `order`. The search ends at the nodes in `stops`.
    """
    inside, edges = {target: None}, []  # a dict, as a set that keeps its order
    for node in order:
        found = [(node, at) for at in node._tracked_at if node._inputs[at] in inside]
        if found and node not in stops:
            inside[node] = None
        edges += found
    if len(edges) > MOST_EDGES:
        return None

    def effect(parent: Value, share: Array) -> Array:
        """What a change in the gradient of `parent` does to that of `target`."""
        behind = [node for node in inside if node._serial <= parent._serial]
        return _pulled_back(behind, share)[target]

    for node, position in edges:
        parent = node._inputs[position]
        share = _share(node, position, totals[node], node._args)
        part = effect(parent, share)
        factor = factor_slip(part + gap, part, rtol)
        if factor:
            return f"the path {_route(node, position, edges, labels)} {factor}"
    for node, position in edges:
        parent = node._inputs[position]
        share = _share(node, position, totals[node], node._args)
        for slip, slipped in _slipped_shares(node, position, totals[node]):
            if same(effect(parent, slipped - share), gap, rtol):
                return f"from {_label(parent, labels)} to {_label(node, labels)}, {slip}"
    return None


def _pulled_back(order: list[Value], seed: Array) -> dict[Value, Any]:
    needed = {order[-1]}
    for node in reversed(order):
        if node in needed:
            needed.update(node._inputs[at] for at in node._tracked_at)
    order = [node for node in order if node in needed]
    return propagate(order, seed, set(order))


def _share(node: Value, position: int, grad: Array, args: tuple[Array, ...]) -> Array:
    shares: dict[Value, Any] = {}
    send_back(node, grad, shares, [position], node._numbers, args)
    (share,) = shares.values()
    return share.dense() if isinstance(share, Deferred) else share


def _slipped_shares(node: Value, position: int, grad: Array) -> Iterator[tuple[str, Array]]:
    """What people get for this edge in place of its true share of `grad`."""
    op, args, shape = node._op, node._args, node._inputs[position].shape
    assert op is not None
    if op is getitem and len(args) > 1:
        overwritten = np.zeros(shape)
        overwritten[fill(node._static["template"], iter(args[1:]))] = grad
        yield OVERWRITTEN, overwritten
    if op is matmul and args[1 - position].ndim == 2 and len(set(args[1 - position].shape)) == 1:
        turned = tuple(arg if at == position else arg.T for at, arg in enumerate(args))
        yield "the other factor is transposed wrongly", _share(node, position, grad, turned)
    if not op.variadic and shape != node.shape and stretches(shape, node.shape):
        unsummed = op.rules[position](grad, node._numbers, *args, **node._static)
        if getattr(unsummed, "shape", None) == node.shape:
            padded = (1,) * (node.ndim - len(shape)) + shape
            for one in (slice(1), slice(-1, None)):
                index = tuple(one if length == 1 else slice(None) for length in padded)
                yield NOT_SUMMED, unsummed[index].reshape(shape)
    if op.elementwise:
        yield f"the local derivative of {op.name} is left out", unbroadcast(grad, shape)
    alone = _share(node, position, np.ones_like(grad)[()], args)
    yield "the local derivative is not multiplied by the incoming gradient", alone


def _route(
    node: Value, position: int, edges: list[tuple[Value, int]], labels: dict[Value, str]
) -> str:
    """An edge, continued until it branches or reaches a Value that has a name."""
    route = [node._inputs[position], node]
    while len(route) < 9 and not (route[-1].name or route[-1] in labels):
        onward = {end for end, at in edges if end._inputs[at] is route[-1]}
        if len(onward) != 1:
            break
        route += onward
    return " -> ".join(_label(stop, labels) for stop in route)


def _label(node: Value, labels: dict[Value, str]) -> str:
    return labels.get(node) or node.name or (node._op.name if node._op else "a leaf")
