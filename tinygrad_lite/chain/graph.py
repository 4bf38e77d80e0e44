"""The graph at the user's own granularity: unnamed Nodes fold into the edges."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.chain.naming import Layer, Names
from tinygrad_lite.core import Array, Node, Operand, unwrapped
from tinygrad_lite.core.graph import SCALAR, backpropagate, topological_order
from tinygrad_lite.core.masks import MaskedPass, pass_on_arrays
from tinygrad_lite.core.shares import dense
from tinygrad_lite.core.value import value_of


@dataclass(eq=False, slots=True, repr=False)
class Vertex:
    """A Node that is shown."""

    node: Node
    name: str
    symbol: str
    data: Array  # as it was in the forward pass
    gradient: Array
    layer: Layer | None
    steps: list[Node]  # those folded into its edges, in order, and then the Node itself
    sources: list[Vertex]  # where each of its edges starts
    is_leaf: bool  # so that gradient descent updates it
    uses: int = 0  # how many edges start here
    factors: list[Any] | None = None  # filled by `Graph.factors`
    masks: list[Any] = field(default_factory=list)  # whether each factor's edge is used at all

    @property
    def edges(self) -> list[Edge]:
        return [Edge(self, slot) for slot in range(len(self.sources))]


class Edge(NamedTuple):
    target: Vertex
    slot: int

    @property
    def source(self) -> Vertex:
        return self.target.sources[self.slot]


class Graph:
    """`vertices` lists what is shown, inputs first. `wrt` holds those that were asked about.

    With any Nodes in `shown`, the others but for leaves and `targets` fold into the edges.
    """

    def __init__(
        self, order: list[Node], names: Names, targets: list[Node], shown: set[Node],
        forks: bool = False,
    ) -> None:  # fmt: skip
        root, self.names, self.folded = order[-1], names, bool(shown)
        self.notes: list[str] = []
        seed = np.ones(root.out.shape, root.out.dtype)[()]
        # A large array's own `send_back` would drop a gradient that no Value shows.
        self.gradients = gradients = pass_on_arrays(order, seed, Node.send_back)
        unreached = [target for target in targets if target not in gradients]
        if self.folded:
            leaves = {node for node in order if not node.inputs}
            steps = self._fold(order, shown | leaves | {root, *targets}, forks)
        else:
            steps = {node: [node] for node in order}

        # A leaf may have changed since, but the Nodes that used it kept its numbers.
        saved = {n.inputs[at]: n.args[at] for n in reversed(order) for at in n.tracked_at}
        vertices: dict[Node, Vertex] = {}
        for node in [*unreached, *steps]:
            inner = steps.get(node, [])
            sources = [vertices[x] for step in inner for x in step.parents if x in steps]
            vertices[node] = Vertex(
                node,
                *self.names.assign(node, node is root),
                saved[node] if node in saved else unwrapped(value_of(node)),
                gradients[node] if inner else np.zeros(node.out.shape, node.out.dtype)[()],
                self.names.layers.get(node),
                inner,
                list(dict.fromkeys(sources)) if self.folded else sources,
                not node.inputs,
            )
            for source in vertices[node].sources:
                source.uses += 1
        self.vertices, self.output = list(vertices.values()), vertices[root]
        self.wrt = [vertices[target] for target in targets]

    @cached_property
    def users(self) -> dict[Vertex, list[Edge]]:
        """The edges that start at each vertex."""
        users: dict[Vertex, list[Edge]] = {vertex: [] for vertex in self.vertices}
        for vertex in self.vertices:
            for edge in vertex.edges:
                users[edge.source].append(edge)
        return users

    @cached_property
    def symbols(self) -> dict[str, Vertex]:
        return {vertex.symbol: vertex for vertex in self.vertices}

    def after(self, starts: Iterable[Vertex]) -> set[Vertex]:
        """`starts`, and the vertices on their paths to the output."""
        between = set(starts)
        for vertex in self.vertices:
            if not between.isdisjoint(vertex.sources):
                between.add(vertex)
        return between

    def has_detour(self, edge: Edge) -> bool:
        """Does a longer path join the same two vertices?"""
        target, source = edge.target, edge.source
        if source.uses == 1:
            return False
        reached = [use.target for use in self.users[source] if use.target is not target]
        seen = set(reached)
        for vertex in reached:
            for user, _ in self.users[vertex] if vertex.node.serial < target.node.serial else ():
                if user is target:
                    return True
                if user not in seen:
                    seen.add(user)
                    reached.append(user)
        return False

    def _fold(self, order: list[Node], shown: set[Node], forks: bool) -> dict[Node, list[Node]]:
        """The steps of each shown Node.

        A Node that feeds several shown ones is a step of each. A long unnamed recurrence with a
        named result at every turn would make that quadratic, so past a limit it is shown too.
        """
        steps = None
        if not forks:  # in a model they are wanted, for the sake of its skip connections
            steps = _steps(order, shown, limit=50_000 + 4 * len(order))
            if steps is None:
                self.notes.append("Unnamed values that feed several named ones are shown too.")
        return steps or _steps(order, shown | _forks(order, shown), limit=len(order)) or {}

    @np.errstate(all="ignore")
    def send(
        self, vertex: Vertex, grad: Array, used: Any = True, operands: Any = None,
        slots: Sequence[int] | None = None,
    ) -> list[tuple[Any, Any]]:  # fmt: skip
        """What goes back along each edge into `vertex`, or those in `slots`: a share, and its mask.

        A share may be `Deferred`, as that of one element of a large array is.
        """
        node, masked = vertex.node, MaskedPass(operands)
        masked.used[node] = used
        slots = range(len(vertex.sources)) if slots is None else slots
        if not self.folded:  # by position, so that the two edges of x * x stay apart
            positions = [node.tracked_at[slot] for slot in slots]
            return [(share, mask) for _, share, mask in masked.shares(node, grad, positions)]
        ends, only = [vertex.sources[slot].node for slot in slots], None
        if len(ends) < len(vertex.sources):
            only = set(ends)
            only.update(step for step in vertex.steps if not only.isdisjoint(step.inputs))
        totals = backpropagate(vertex.steps, grad, masked, only, forget=True)
        return [(totals[end], masked.used[end]) for end in ends]

    def carried(self, edge: Edge) -> Array:
        """The part of its source's gradient that comes along this edge."""
        vertex, factor = edge.target, self.factors(edge.target)[edge.slot]
        if edge.source.uses == 1:
            return edge.source.gradient
        if factor is not None:
            return vertex.gradient * factor
        return dense(self.send(vertex, vertex.gradient, slots=[edge.slot])[0][0])

    def factors(self, vertex: Vertex) -> list[float | None]:
        """The local derivative on each edge into `vertex`, or None where an end is a tensor."""
        if vertex.factors is None:
            vertex.factors = [None] * len(vertex.sources)
            if not vertex.data.shape and not all(source.data.shape for source in vertex.sources):
                sent = self.send(vertex, vertex.data.dtype.type(1))
                vertex.factors = [None if x.shape else as_float(x) for x, _ in sent]
                vertex.masks = [x.shape != () or dense(mask) for x, mask in sent]
        return vertex.factors


def as_float(share: Any) -> Any:
    """Python's floats are the quickest to multiply along paths. A stand-in stays as it is."""
    if type(share) is not SCALAR and isinstance(share := dense(share), Operand):
        return share
    return float(share)


def _steps(order: list[Node], shown: set[Node], limit: int) -> dict[Node, list[Node]] | None:
    steps, seen = {}, set(shown)  # so each walk stops at what is shown
    for node in filter(shown.__contains__, order):
        steps[node] = topological_order(node, seen=seen)
        seen.difference_update(steps[node][:-1])
        limit -= len(steps[node])
        if limit < 0:
            return None
    return steps


def _forks(order: list[Node], shown: set[Node]) -> set[Node]:
    """The fewest Nodes to show as well, so that each of the rest is a step of just one."""
    home = {node: node for node in shown}
    for node in reversed(order):
        for parent in node.parents:
            if home.setdefault(parent, home[node]) is not home[node]:
                home[parent] = parent
    return {node for node in order if home[node] is node}
