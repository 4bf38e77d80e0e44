"""The largest paths to the output, their count and the remainder, without listing them all.

This is the backward pass with one change. Where that adds up all that arrives at a node, this
keeps the few largest arrivals apart and adds up the rest. The largest paths from a node continue
as the largest paths from its users, so nothing is lost, however many paths there are.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from tinygrad_lite.chain.graph import Edge, Graph, Node, dense
from tinygrad_lite.chain.notation import norm
from tinygrad_lite.core.shares import Deferred
from tinygrad_lite.protocol.convert import Array

MOST_PATHS = 100_000

# (size, contribution, route). A route is (node, slot, the rest of the route), or None at the
# output, so paths share their tails and extending one costs the same at any depth.
Arrival = tuple[float, Array, Any]


@dataclass(frozen=True, eq=False)
class Path:
    """One term of the chain rule. `factors[i]` is ∂names[i + 1]/∂names[i], or None for tensors."""

    names: tuple[str, ...]
    factors: tuple[float | None, ...]
    contribution: Array
    edges: tuple[Edge, ...] = field(repr=False)


@dataclass(slots=True)
class Bundle:
    """All the paths from one node to the output."""

    count: int = 0
    largest: list[Arrival] = field(default_factory=list)
    rest: Array | None = None  # the sum of the paths that are not in `largest`
    ranked: bool = True  # norms do not multiply, so past a tensor `largest` is only a sample

    def add_to_rest(self, share: Array) -> None:
        self.rest = share if self.rest is None else self.rest + share

    def trim(self, keep: int) -> None:
        self.largest.sort(key=itemgetter(0), reverse=True)
        for _, contribution, _ in self.largest[keep:]:
            self.add_to_rest(contribution)
        del self.largest[keep:]

    def spell_out(self) -> None:
        """Turn deferred shares into arrays, once the few that are kept are known."""
        shares = [(dense(share), route) for _, share, route in self.largest]
        self.largest = [(_size(share), share, route) for share, route in shares]
        self.largest.sort(key=itemgetter(0), reverse=True)
        self.rest = dense(self.rest)

    def paths(self, graph: Graph, start: Node) -> list[Path]:
        paths = []
        for _, contribution, route in self.largest:
            edges = []
            while route:
                node, slot, route = route
                edges.append(Edge(node, slot))
            names = (start.name, *(edge.target.name for edge in edges))
            factors = tuple(graph.factors(node)[slot] for node, slot in edges)
            paths.append(Path(names, factors, like(start, contribution), tuple(edges)))
        return paths


@np.errstate(all="ignore")
def find_paths(graph: Graph, starts: Iterable[Node], keep: int) -> dict[Node, Bundle]:
    """The bundle of each of `starts`, all from one pass, with at most `keep` paths in each."""
    if not isinstance(keep, (int, np.integer)) or keep < 0:
        raise ValueError(f"max_paths is a whole number, 0 or more, not {keep!r}")
    found = {start: Bundle() for start in starts}
    between = set(found)
    for node in graph.nodes:
        if not between.isdisjoint(node.sources):
            between.add(node)

    seed = np.ones_like(graph.output.data) if graph.output.data.shape else 1.0
    waiting = {graph.output: Bundle(1, [(1.0, seed, None)])}
    for node in reversed(graph.nodes):
        bundle = waiting.pop(node, None)
        if bundle is None:
            continue
        bundle.trim(keep)
        if node.data.shape:
            bundle.spell_out()
        if len(bundle.largest) > MOST_PATHS:
            raise ValueError(f"more than {MOST_PATHS:,} paths cannot be listed; lower max_paths")
        if node in found:
            found[node] = bundle
        factors = graph.factors(node)
        onward = []
        for slot, source in enumerate(node.sources):
            if source in between:
                into = waiting.get(source) or waiting.setdefault(source, Bundle())
                into.count += bundle.count
                into.ranked &= bundle.ranked and factors[slot] is not None
                if len(into.largest) > 2 * keep:  # or a much-used weight would hold every share
                    into.trim(keep)
                onward.append((slot, factors[slot], into))
        for _, grad, route in bundle.largest:
            _extend(graph, node, grad, route, onward)
        if bundle.rest is not None:
            _extend(graph, node, bundle.rest, _REST, onward)
    return found


_REST = object()  # in place of a route, for the sum of the paths that are not kept apart


def _extend(
    graph: Graph, node: Node, grad: Array, route: Any, onward: list[tuple[int, Any, Bundle]]
) -> None:
    shares = None
    for slot, factor, into in onward:
        share = math.nan if factor is None else grad * factor
        size = abs(share)
        if size != size:
            # A tensor, or 0 × ∞. Whether that is a masked branch is for the engine's rules to say.
            shares = shares or graph.send(node, np.asarray(grad, node.data.dtype)[()])
            share = shares[slot] if shares[slot].shape else float(dense(shares[slot]))
            size = _size(grad if isinstance(share, Deferred) else share)
        if route is _REST:
            into.add_to_rest(share)
        else:
            into.largest.append((size, share, (node, slot, route)))


def _size(share: Array) -> float:
    size = norm(share)
    return size if size == size else math.inf  # a NaN path is the one to look at first


@np.errstate(over="ignore")
def like(node: Node, numbers: Array) -> Array:
    """A copy of `numbers` with the node's shape and dtype, for the caller to keep."""
    return np.full(node.data.shape, numbers, node.data.dtype)[()]
