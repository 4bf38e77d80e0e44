"""The largest paths to the output, their count and the remainder, without listing them all.

This is the backward pass with one change. Where that adds up all that arrives at a node, this
keeps the few largest arrivals apart and adds up the rest. The largest paths from a node continue
as the largest paths from its users, so nothing is lost, however many paths there are.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from tinygrad_lite.chain.graph import Edge, Graph, Vertex, as_float
from tinygrad_lite.chain.live import at_first
from tinygrad_lite.core import Array, Operand
from tinygrad_lite.core.masks import either
from tinygrad_lite.core.shares import Deferred, dense

MOST_PATHS = 100_000
LARGE = 100_000  # elements. A larger leaf's share of each path is not kept, but made when read.

# (size, contribution, its mask, route). A route is (vertex, slot, the rest of the route), or None
# at the output, so paths share their tails and extending one costs the same at any depth.
Arrival = tuple[float, Array, Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """One term of the chain rule. `factors[i]` is ∂names[i + 1]/∂names[i], or None for tensors."""

    names: tuple[str, ...]
    factors: tuple[float | None, ...]
    edges: tuple[Edge, ...]
    start: Vertex
    share: Any

    @functools.cached_property
    def contribution(self) -> Array:
        return like(self.start, dense(self.share))

    def __repr__(self) -> str:
        return (
            f"Path(names={self.names}, factors={self.factors}, contribution={self.contribution!r})"
        )


@dataclass
class Postponed(Deferred):
    """A sum of shares, each as the function that computes it."""

    parts: list[Callable[[], Array]]
    shape: tuple[int, ...]

    def __add__(self, other: Postponed) -> Postponed:
        self.parts += other.parts
        return self

    def dense(self) -> Array:
        return functools.reduce(np.add, (dense(part()) for part in self.parts))


@dataclass(slots=True)
class Bundle:
    """All the paths from one node to the output."""

    start: Vertex
    count: int = 0
    largest: list[Arrival] = field(default_factory=list)
    rest: Array | None = None  # the sum of the paths that are not in `largest`
    rest_used: Any = None
    ranked: bool = True  # norms do not multiply, so past a tensor `largest` is only a sample

    def add_to_rest(self, share: Array, used: Any) -> None:
        if self.rest is not None:
            share, used = self.rest + share, either(self.rest_used, used)
        self.rest, self.rest_used = share, used

    def trim(self, keep: int) -> None:
        self.largest.sort(key=itemgetter(0), reverse=True)
        for _, contribution, used, _ in self.largest[keep:]:
            self.add_to_rest(contribution, used)
        del self.largest[keep:]

    def spell_out(self, by_size: bool) -> None:
        """Turn deferred shares into arrays, once the few that are kept are known."""
        for at, (size, share, used, route) in enumerate(self.largest):
            share = dense(share)
            self.largest[at] = _size(share) if by_size else size, share, dense(used), route
        self.largest.sort(key=itemgetter(0), reverse=True)
        self.rest = dense(self.rest)

    def paths(self, graph: Graph) -> list[Path]:
        paths, start = [], self.start
        for _, contribution, _, route in self.largest:
            edges = []
            while route:
                vertex, slot, route = route
                edges.append(Edge(vertex, slot))
            names = (start.name, *(edge.target.name for edge in edges))
            factors = tuple(graph.factors(vertex)[slot] for vertex, slot in edges)
            paths.append(Path(names, factors, tuple(edges), start, contribution))
        return paths


@np.errstate(all="ignore")
def find_paths(
    graph: Graph, starts: Iterable[Vertex], keep: int, by_size: bool = True
) -> dict[Vertex, Bundle]:
    """The bundle of each of `starts`, all from one pass, with at most `keep` paths in each.

    A worksheet must not pick them `by_size`, which would give a part of the answer away.
    """
    if not isinstance(keep, (int, np.integer)) or keep < 0:
        raise ValueError(f"max_paths is a whole number, 0 or more, not {keep!r}")
    found = {start: Bundle(start) for start in starts}
    between = graph.after(found)

    seed = graph.output.gradient if graph.output.data.shape else 1.0
    can_rank = by_size and not isinstance(graph.output.data, Operand)  # whose numbers may change
    waiting = {graph.output: Bundle(graph.output, 1, [(1.0, seed, True, None)], ranked=can_rank)}
    for vertex in reversed(graph.vertices):
        bundle = waiting.pop(vertex, None)
        if bundle is None:
            continue
        bundle.trim(keep)
        if vertex.data.shape and not _is_large_leaf(vertex):
            bundle.spell_out(by_size)
        if len(bundle.largest) > MOST_PATHS:
            raise ValueError(f"more than {MOST_PATHS:,} paths cannot be listed; lower max_paths")
        if vertex in found:
            found[vertex] = bundle
        factors = graph.factors(vertex)
        onward = []
        for slot, source in enumerate(vertex.sources):
            if source in between:
                into = waiting.get(source) or waiting.setdefault(source, Bundle(source))
                into.count += bundle.count
                into.ranked &= bundle.ranked and factors[slot] is not None
                if len(into.largest) > 2 * keep:  # or a much-used weight would hold every share
                    into.trim(keep)
                onward.append((slot, factors[slot], into))
        for _, grad, used, route in bundle.largest:
            _extend(graph, vertex, grad, used, route, onward, by_size)
        if bundle.rest is not None:
            _extend(graph, vertex, bundle.rest, dense(bundle.rest_used), _REST, onward, False)
    return found


_REST = object()  # in place of a route, for the sum of the paths that are not kept apart


def _is_large_leaf(vertex: Vertex) -> bool:
    return not vertex.sources and vertex.data.size > LARGE


def _extend(
    graph: Graph, vertex: Vertex, grad: Array, used: Any, route: Any, onward: list[Any],
    by_size: bool,
) -> None:  # fmt: skip
    def send(slots: list[int]) -> list[tuple[Any, Any]]:
        typed = vertex.data.dtype.type(grad) if type(grad) is float else grad
        return graph.send(vertex, typed, used, slots=slots)

    def share_along(slot: int) -> Any:
        return send([slot])[0][0]

    sent = None
    for slot, factor, into in onward:
        source = vertex.sources[slot]
        share: Any = math.nan if factor is None else grad * factor
        if type(share) is float and share == share:
            size, mask = abs(share), vertex.masks[slot]
            mask = mask if used is True else mask * used
        elif _is_large_leaf(source):
            share = Postponed([functools.partial(share_along, slot)], source.data.shape)
            is_alone = source.uses == 1 and into.count == 1
            size, mask = _size(share.dense()) if by_size and not is_alone else 0, True
        else:  # a tensor, or perhaps 0 × ∞: the engine knows whether that is a masked branch
            if sent is None:
                slots = [at for at, _, _ in onward if not _is_large_leaf(vertex.sources[at])]
                sent = dict(zip(slots, send(slots), strict=True))
            share, mask = sent[slot]
            if not share.shape:
                share, mask = as_float(share), dense(mask)
            size = _size(grad if isinstance(share, Deferred) else share)
        if route is _REST:
            into.add_to_rest(share, mask)
        else:
            rank = size if by_size else -vertex.node.serial
            into.largest.append((rank, share, mask, (vertex, slot, route)))


def norm(numbers: Array) -> Any:
    """The Euclidean norm, scaled so that the squares of a vanishing gradient do not round to 0."""
    if isinstance(numbers, Operand):  # on a live page
        return np.square(numbers).sum() ** 0.5 if numbers.shape else abs(numbers)
    numbers = np.ravel(numbers, "K")
    if numbers.size > LARGE:  # in parts, which keeps the copies below small
        return math.hypot(*map(norm, np.array_split(numbers, numbers.size // LARGE + 1)))
    peak = float(np.max(np.abs(numbers), initial=0))
    if not 0 < peak < math.inf:
        return peak
    return peak * float(np.linalg.norm(np.divide(numbers, peak, dtype=np.float64)))


def _size(share: Array) -> float:
    size: float = norm(at_first(share))
    return size if size == size else math.inf  # a NaN path is the one to look at first


@np.errstate(over="ignore")
def like(vertex: Vertex, numbers: Array) -> Array:
    """A copy of `numbers` with the node's shape and dtype, for the caller to keep."""
    return np.full(vertex.data.shape, numbers, vertex.data.dtype)[()]
