"""A graph whose numbers follow its leaves, for the live page.

The function runs as usual, for the graph that is drawn, and on the compiler's stand-ins, which
gives each Node a twin. The backward pass on the twins is traced like any other work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.naming import Names, indexed
from tinygrad_lite.chain.paths import Bundle, edges_of
from tinygrad_lite.compiler import JitError, jit
from tinygrad_lite.compiler.tracer import Caught, Tracer
from tinygrad_lite.core import Array, Node, Value
from tinygrad_lite.core.graph import topological_order
from tinygrad_lite.core.shares import dense
from tinygrad_lite.journal import Journal
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.masking import both, cleared
from tinygrad_lite.recording import Recording

MOST_NUMBERS = 4000  # in all the Nodes of a live graph


class Fixed(Exception):
    """The page cannot be live, for this reason."""


def is_function(output: Any) -> bool:
    return callable(output) and not isinstance(output, Module)


def run_once(function: Any) -> Any:
    """Its result, with nothing changed, not even a batch norm's running averages."""
    with Journal() as journal, Recording(True):
        try:
            return function()
        finally:
            journal.undo()


class Live:
    """`order` is the graph that `function` gave. `leaves` has the stand-in of each that it read."""

    def __init__(self, function: Callable[[], Value], order: list[Node]) -> None:
        if sum(node.out.size for node in order) > MOST_NUMBERS:
            raise Fixed(f"its graph holds more than {MOST_NUMBERS:,} numbers.")
        if not all(node.out.size for node in order):
            raise Fixed("an array in its graph is empty.")
        try:
            with Recording(True):
                jit(function).prepare()
                self.tracer = Tracer()
                with self.tracer, np.errstate(all="ignore"):
                    traced = topological_order(function().node)
        except JitError as refusal:
            raise Fixed(str(refusal).removeprefix("jit: ")) from None
        except Caught:
            traced = []
        if [node.op for node in traced] != [node.op for node in order]:
            raise Fixed("the function's operations depend on its numbers.")
        self.twins = dict(zip(order, traced, strict=True))
        if any(self.twins[node] is not node for node in order if not node.inputs):
            raise Fixed("the function makes its own leaves. Make them outside it.")
        reads = {cell.node: cell for cell in self.tracer.program.reads if cell.node}
        is_outside = (self.twins[node] is node for node in order if node.inputs)
        if any(is_outside) or any(getattr(cell.owner, "inputs", ()) for cell in reads.values()):
            raise Fixed(
                "the function uses a Value that was computed outside it. Compute it inside."
            )
        self.inputs = {x: getattr(cell.owner, cell.attribute) for x, cell in reads.items()}
        self.leaves = {cell.owner: x for x, cell in reads.items() if cell.attribute == "out"}

    def follow(self, formulas: Formulas, bundles: Iterable[Bundle]) -> None:
        """Put stand-ins in place of a graph's numbers. Call it inside the tracer."""
        graph, origins = formulas.graph, formulas.origins
        nodes = {origins.get(vertex.node, (vertex, 0))[0].node for vertex in graph.vertices}
        order = list(self.twins.values())
        shown = {self.twins.get(node, node) for node in nodes}
        twin = Graph(order, Names(order, None), [], shown if graph.folded else set())
        twins = {vertex.node: vertex for vertex in twin.vertices}
        places: dict[Vertex, tuple[Vertex, int | None]] = {}
        for vertex in graph.vertices:
            whole, flat = origins.get(vertex.node, (vertex, None))
            if whole.node in self.twins:  # or else it is a `wrt` that the output does not use
                places[vertex] = twins[self.twins[whole.node]], flat
        for vertex, (whole, flat) in places.items():
            vertex.data, vertex.gradient = _at(whole.data, flat), _at(whole.gradient, flat)
            self._follow_edges(vertex, twin, places)
        graph.twins = self.twins
        graph.gradients = {node: twin.gradients[other] for node, other in self.twins.items()}
        if formulas.tensors:
            known = _elements_of(formulas.tensors)
            formulas.constants = {x: known[x] for x in formulas.constants if x in known}
        for bundle in bundles:
            _follow_paths(bundle, graph, twin, places)

    def _follow_edges(self, vertex: Vertex, twin: Graph, places: dict[Vertex, Any]) -> None:
        whole, flat = places[vertex]
        seed = np.zeros(whole.data.shape, whole.data.dtype)
        seed.flat[flat or 0] = 1
        sent = twin.send(whole, seed[()]) if not vertex.data.shape and whole.sources else []
        vertex.factors, vertex.masks, vertex.carried = [], [], {}
        for slot, source in enumerate(vertex.sources):
            factor = mask = None
            if sent and not source.data.shape:
                start, at = places[source]
                share, mask = sent[slot if flat is None else whole.sources.index(start)]
                factor = _at(dense(share), at)
                mask = mask is True or _at(dense(mask), at)
            else:
                vertex.carried[slot] = dense(twin.send(whole, whole.gradient, slots=[slot])[0][0])
            vertex.factors.append(factor)
            vertex.masks.append(mask)


def _at(numbers: Array, flat: int | None) -> Array:
    return numbers if flat is None else np.ravel(numbers)[flat]


def _elements_of(tensors: Formulas) -> dict[str, Array]:
    """Each element of each tensor that has a symbol, by its own symbol."""
    arrays = tensors.constants | {vertex.symbol: vertex.data for vertex in tensors.graph.vertices}
    return {
        indexed(symbol, flat, array.shape): number
        for symbol, array in arrays.items()
        for flat, number in enumerate(np.ravel(array))
    }


def _follow_paths(bundle: Bundle, graph: Graph, twin: Graph, places: dict[Vertex, Any]) -> None:
    """The listed paths stay the same ones, so they need not stay the largest."""
    for at, (size, _, _, route) in enumerate(bundle.largest):
        share: Any = np.float64(1)
        used: Any = True
        for vertex, slot in reversed(edges_of(route)):
            if (factor := graph.factors(vertex)[slot]) is None:
                share, used = map(dense, twin.send(places[vertex][0], share, used, slots=[slot])[0])
            else:
                used = both(used, vertex.masks[slot])
                share = cleared(share * factor, used)
        bundle.largest[at] = size, share, used, route
    if bundle.rest is not None:
        bundle.rest = bundle.start.gradient - sum(share for _, share, _, _ in bundle.largest)
    bundle.ranked = False
