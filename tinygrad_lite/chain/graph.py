"""The graph at the user's own granularity: unnamed Nodes fold into the edges."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.chain.naming import Layer, Names
from tinygrad_lite.core import Array, Node, Value, is_tracked, unwrapped
from tinygrad_lite.core.graph import backpropagate, dense, quick_pass, topological_order
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.value import seed_for, value_of
from tinygrad_lite.nn.module import Module
from tinygrad_lite.recording import Recording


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
    uses: int = 0  # how many edges start here
    factors: list[float | None] | None = None  # filled by `Graph.factors`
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
    """`vertices` lists what is shown, inputs first. `wrt` holds those that were asked about."""

    def __init__(
        self, output: Value, wrt: Any, names: Any, expand: bool, grad: Any, caller: str
    ) -> None:
        if isinstance(output, Module):
            raise TypeError(
                f"{caller} shows a computation, so run the model first: "
                f"tg.{caller}(loss_fn(model(X), y), names=model)"
            )
        seed, root = seed_for(output, grad, caller), output
        if grad is not None:  # paths need one number to start from, so show the weighted sum
            with Recording(True):
                weighted = output * Value(seed, "grad", requires_grad=False)
                root = weighted.sum() if output.shape else weighted
        order, seed = topological_order(root.node), seed_for(root, None, caller)
        gradients = quick_pass(order, seed) or backpropagate(order, seed, MaskedPass())
        self.names = Names(order, names)
        self.notes: list[str] = []
        targets = self._targets(wrt, order, caller)
        unreached = [target for target in targets if target not in gradients]
        self._check_unreached(unreached, output.node, order, caller)

        ends = {output.node, root.node}
        named = {node for node in order if node in self.names.given and node.inputs}
        named.update(self.names.letters)
        self.folded = not expand and bool(named - ends)
        if self.folded:
            leaves = {node for node in order if not node.inputs}
            steps = self._fold(order, named | leaves | ends | set(targets))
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
                *self.names.assign(node, node is root.node),
                saved[node] if node in saved else unwrapped(value_of(node)),
                gradients[node] if inner else np.zeros_like(node.out)[()],
                self.names.layers.get(node),
                inner,
                list(dict.fromkeys(sources)) if self.folded else sources,
            )
            for source in vertices[node].sources:
                source.uses += 1
        self.vertices, self.output = list(vertices.values()), vertices[root.node]
        self.wrt = [vertices[target] for target in targets]

    def _targets(self, wrt: Any, order: list[Node], caller: str) -> list[Node]:
        if wrt is None:
            return []
        if hasattr(wrt, "parameters"):
            wrt = [parameter for parameter in wrt.parameters() if parameter.requires_grad]
        several = isinstance(wrt, Iterable) and not isinstance(wrt, (Value, str, np.ndarray))
        targets = []
        for item in wrt if several else [wrt]:
            if isinstance(item, str):
                targets.append(self._called(item, order, caller))
            elif is_tracked(item):
                targets.append(item.node)
            else:
                kind = "constant Value" if isinstance(item, Value) else type(item).__name__
                raise TypeError(
                    f"{caller}: wrt is a tracked Value or its name, but got a {kind}. Wrap the "
                    "input in Value(...) before computing the output."
                )
        if not targets:
            raise ValueError(f"{caller}: wrt is empty. Leave it out, or give a tracked Value.")
        return list(dict.fromkeys(targets))

    def _check_unreached(
        self, unreached: list[Node], output: Node, order: list[Node], caller: str
    ) -> None:
        """Their gradient is 0, which is true, but in two cases hardly what was asked."""
        if not unreached:
            return
        if output in topological_order(unreached[0]):
            raise ValueError(
                f"{caller}: wrt was computed from the output, so the two seem swapped. The result "
                f"comes first, as in tg.{caller}(loss, wrt=x)."
            )
        if not {node.name for node in order}.isdisjoint(x.name for x in unreached if x.name):
            self.notes.append("The output came from another Value of this name. Compute it again.")

    def _called(self, name: str, order: list[Node], caller: str) -> Node:
        given = self.names.given
        found = [node for node in order if given.get(node) == name]
        if len(found) != 1:
            known = list(dict.fromkeys(given[node] for node in order if node in given))
            raise ValueError(
                f"{caller}: {len(found) or 'no'} Values behind the output are named {name!r}. "
                f"Pass the Value itself, or a name that only one has. Names begin: {known[:12]}"
            )
        return found[0]

    def _fold(self, order: list[Node], shown: set[Node]) -> dict[Node, list[Node]]:
        """The steps of each shown Node.

        A Node that feeds several shown ones is a step of each. A long unnamed recurrence with a
        named result at every turn would make that quadratic, so past a limit it is shown too.
        """
        steps = None
        if not self.names.letters:  # in a model the forks, such as skip connections, are wanted
            steps = _steps(order, shown, limit=50_000 + 4 * len(order))
            if steps is None:
                self.notes.append("Unnamed values that feed several named ones are shown too.")
        return steps or _steps(order, shown | _forks(order, shown), limit=len(order)) or {}

    @np.errstate(all="ignore")
    def send(
        self, vertex: Vertex, grad: Array, used: Any = True, operands: Any = None
    ) -> list[tuple[Any, Any]]:
        """What goes back along each edge into `vertex`: a share of `grad`, and its mask.

        A share may be `Deferred`, as that of one element of a large array is.
        """
        node, masked = vertex.node, MaskedPass(operands)
        masked.used[node] = used
        if not self.folded:  # by position, so that the two edges of x * x stay apart
            return [(share, mask) for _, share, mask in masked.shares(node, grad, node.tracked_at)]
        totals = backpropagate(vertex.steps, grad, masked, forget=True)
        return [(totals[source.node], masked.used[source.node]) for source in vertex.sources]

    def factors(self, vertex: Vertex) -> list[float | None]:
        """The local derivative on each edge into `vertex`, or None where an end is a tensor."""
        if vertex.factors is None:
            vertex.factors = [None] * len(vertex.sources)
            if not vertex.data.shape and not all(source.data.shape for source in vertex.sources):
                sent = self.send(vertex, vertex.data.dtype.type(1))
                vertex.factors = [None if x.shape else float(dense(x)) for x, _ in sent]
                vertex.masks = [x.shape != () or dense(mask) for x, mask in sent]
        return vertex.factors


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
