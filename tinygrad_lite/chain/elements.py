"""A graph of tensors as a graph of scalars, so that one element has a chain rule of its own.

The part of the graph that some elements reach is computed again on scalar Values. Paths, formulas
and pictures then need nothing new.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.entries import Entries, picked
from tinygrad_lite.chain.formulas import Formulas, named
from tinygrad_lite.chain.graph import Graph, Vertex
from tinygrad_lite.chain.live import MOST_NUMBERS, Fixed, at_first
from tinygrad_lite.chain.naming import Names, indexed
from tinygrad_lite.chain.symbols import Symbol, as_symbol
from tinygrad_lite.chain.wiring import Wiring, element_of
from tinygrad_lite.core import Array, Node, Operand, Primitive, Value
from tinygrad_lite.core.graph import topological_order
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.shares import conform, dense
from tinygrad_lite.ops.arithmetic import positive
from tinygrad_lite.ops.masking import along_axis, pointwise
from tinygrad_lite.ops.products import linear
from tinygrad_lite.ops.reductions import mean_op
from tinygrad_lite.recording import Recording

MOST_EDGES = 60_000
MOST_WORK = 10**8  # elements that rules may go through, in the search for a Jacobian's entries
FEW = 4  # A longer sum shows the terms that matter, and one number for all the others.

# A sum gives the tensor's own `number`. In another order it might round across a corner.
total = Primitive(
    "add",
    lambda *parts, number: number,
    (lambda grad, out, *parts, number: [grad] * len(parts),),
    variadic=True,
    elementwise=True,
    ufunc=np.add,
    fused=True,
)
# One entry of a Jacobian. `formula` spells it, if anyone asks.
entry = Primitive(
    "entry",
    lambda x, slope, formula: x * 0,
    (lambda grad, out, x, slope, formula: grad * (formula() if type(grad) is Symbol else slope),),
    masking=pointwise,
    symbol="?",
    fused=True,
)

Rows = dict[int, list[tuple[int, int, Any]]]  # for an element: (input, its element, the slope)


class Elements:
    """`formulas` is the scalar graph from the elements in `targets`, or if `is_whole` every leaf's.

    `targets` has booleans for the elements of each Node that are meant, or None for all of them.
    """

    def __init__(
        self, tensors: Formulas, targets: dict[Node, Any], is_whole: bool, caller: str
    ) -> None:
        self.tensors, self.caller = tensors, caller
        self.shown = {vertex.node: vertex for vertex in tensors.graph.vertices}
        self.homes = {step: v for v in tensors.graph.vertices for step in v.steps}
        asked = {x: np.broadcast_to(m is None or m, x.out.shape) for x, m in targets.items()}
        leaves = [x for x in self.shown if is_whole and not x.inputs]
        starts = asked | {leaf: np.broadcast_to(True, leaf.out.shape) for leaf in leaves}
        self.marks = dict(starts)
        self.wirings: dict[Node, Wiring] = {}  # of the Nodes that a marked element goes into
        self.rows: dict[Node, Rows] = {}
        self.edges = self.work = 0
        self.cells: dict[Node, dict[int, Value]] = {}
        self.origins: dict[Node, tuple[Vertex, int]] = {}  # of each scalar that is shown
        self.spelled: dict[Node, Any] = {}
        self.wiring, self.constant = cache(Wiring.of), cache(tensors.operand)

        root = tensors.graph.output.node
        order = [*(x for x in asked if not self.shown[x].steps), *topological_order(root)]
        self._count(sum(map(np.count_nonzero, starts.values())))
        with Recording(True), np.errstate(all="ignore"):
            for node in order:  # all the counting comes first, so that a refusal is quick
                self._spread(node)
            for node in order:
                self._replay(node, node in starts)
            output = self.cells.get(root, {}).get(0)
            if output is None:  # no element reaches it
                vertex = tensors.graph.output
                output = self._named(Value(element_of(vertex.data, 0)), vertex, 0)
        wrt = [self.cells[x][int(at)].node for x in asked for at in np.flatnonzero(asked[x])]
        self.formulas = self._graph(output.node, wrt)

    def _graph(self, root: Node, targets: list[Node]) -> Formulas:
        order = topological_order(root)
        names = Names(order, None)
        names.taken = self.tensors.graph.names.taken  # a formula may have symbols of both graphs
        for node, (vertex, flat) in self.origins.items():
            names.settled[node] = node.name or "", self._label(vertex, vertex.symbol, flat)
            if vertex.layer:
                names.layers[node] = vertex.layer
        formulas = Formulas(Graph(order, names, targets, set(self.origins)))
        for cell in formulas.graph.vertices:  # paths may start at an element of a computed tensor
            cell.is_leaf = cell.is_leaf and self.origins[cell.node][0].is_leaf
        formulas.graph.notes += self.tensors.graph.notes
        formulas.spelled, formulas.tensors = self.spelled, self.tensors
        return formulas

    def _count(self, edges: int, work: int = 0) -> None:
        self.edges, self.work = self.edges + edges, self.work + work
        if self.edges > MOST_NUMBERS and isinstance(self.tensors.graph.output.data, Operand):
            raise Fixed(f"element by element, its graph has more than {MOST_NUMBERS:,} edges.")
        if self.edges > MOST_EDGES or self.work > MOST_WORK:
            raise ValueError(
                f"{self.caller}: element by element, this graph is past the limit of "
                f"{MOST_EDGES:,} edges, or as much work. Ask for one element, as in wrt=W[1, 0], "
                "on fewer samples or nearer the output. Or explain the whole tensors."
            )

    def _spread(self, node: Node) -> None:
        """Mark the elements of `node` that a marked element goes into."""
        marks = {
            at: self.marks[x] for at in node.tracked_at if (x := node.inputs[at]) in self.marks
        }
        if not marks or not node.out.size:
            return
        wiring = self.wirings[node] = self.wiring(node)
        if wiring.kind:
            counts = wiring.fan_in(marks)
            self._count(int(counts.sum()) // (10 if wiring.kind == "copy" else 1))
        else:
            self.rows[node] = self._jacobian(node, marks)
            counts = np.zeros(node.out.shape)
            counts.flat[list(self.rows[node])] = 1
        self.marks[node] = (counts > 0) | self.marks.get(node, False)

    def _jacobian(self, node: Node, marks: dict[int, Array]) -> Rows:
        """The entries that are not 0, in the marked columns, by the operation's own rules.

        A block of rows is tried at once with random weights, and halved only if it holds any.
        """
        rows: Rows = {}
        blocks, random = [range(node.out.size)], np.random.default_rng(0)
        while blocks:
            block, seed = blocks.pop(), np.zeros(node.out.shape, node.out.dtype)
            weights = random.uniform(1, 2, len(block)) if block[1:] else 1
            seed.flat[block.start : block.stop] = weights
            shares = MaskedPass().shares(node, seed[()], marks)
            slopes, found = {}, {}
            for at, share, used in shares:
                slopes[at] = dense(share)
                if not isinstance(slopes[at], Operand):
                    used = slopes[at] != 0
                elif node.op.masking is not along_axis:  # on a live page, a 0 need not stay so
                    used = True
                found[at] = np.flatnonzero(marks[at] & used)
            self._count(0, 5000 + seed.size + sum(slope.size for slope in slopes.values()))
            if len(block) == 1:
                row = [(at, int(i), element_of(slopes[at], i)) for at in found for i in found[at]]
                rows |= {block[0]: row} if row else {}
                self._count(len(row))
            elif any(map(len, found.values())):
                blocks += [block[len(block) // 2 :], block[: len(block) // 2]]
        return rows

    def _replay(self, node: Node, is_start: bool) -> None:
        vertex, wiring = self.shown.get(node), self.wirings.get(node)
        if vertex and wiring and wiring.kind == "copy" and not is_start:
            names = self.tensors.graph.names
            is_wanted = node in names.given or node in names.calls
            vertex = vertex if is_wanted or vertex is self.tensors.graph.output else None
        cells = self.cells[node] = {}
        for flat in np.flatnonzero(self.marks.get(node, False)).tolist():
            cell = self._element(node, wiring, flat) if wiring else None
            if not (isinstance(cell, Value) and cell.requires_grad):  # a path starts here
                cell = Value(element_of(self.shown[node].data, flat))
            elif vertex and wiring and wiring.kind == "copy":
                cell = positive(cell)
            if cell.node not in self.origins and wiring and wiring.kind != "copy":
                self.spelled[cell.node] = partial(self._spell, node, flat)
            cells[flat] = self._named(cell, vertex, flat) if vertex else cell

    def _element(self, node: Node, wiring: Wiring, flat: int) -> Any:
        operand, number = partial(self._operand, node), element_of(node.out, flat)
        if wiring.kind == "map":
            return node.op(*(operand(*place) for place in wiring.operands(flat)), **node.params)
        if wiring.kind == "copy":
            return next((operand(*place) for place in wiring.operands(flat)), None)
        if wiring.kind is None:
            parts = []
            for at, i, slope in self.rows[node].get(flat, []):
                formula = cache(partial(self._slope, node, flat, at, i))
                parts.append(entry(operand(at, i), slope=slope, formula=formula))
            return total(*parts, number=number) if parts else None
        factors = wiring.summands(flat)
        count = len(factors[0][1])
        kept = np.full(count, count <= FEW)
        numbers = np.ones(count, node.out.dtype)
        for at, line in factors:
            numbers = numbers * element_of(node.args[at], line)
            if at in node.tracked_at and node.inputs[at] in self.marks:
                kept |= element_of(self.marks[node.inputs[at]], line)
        parts = [[operand(at, line[k]) for at, line in factors] for k in np.flatnonzero(kept)]
        parts = [_product(*part) if part[1:] else part[0] for part in parts]
        parts += [] if kept.all() else [numbers[~kept].sum()]
        parts += [operand(2, flat % node.out.shape[-1])] if node.op is linear else []
        if node.op is mean_op:
            return total(*parts, number=numbers.sum()) / count
        return total(*parts, number=number)

    def _operand(self, node: Node, at: int, flat: int) -> Any:
        """One element of an input: a scalar of the new graph, or else a constant."""
        source, array = node.inputs[at], node.args[at]
        if type(array) in (int, float, bool):
            return array
        number = element_of(array, flat)
        if at not in node.tracked_at or flat not in self.cells.get(source, ()):
            return self._constant(node, at, flat, number)
        cell = self.cells[source][flat]
        if source.inputs or at_first(cell.node.out) == at_first(number):
            return cell
        return total(cell, number - cell.node.out, number=number)  # a leaf that has changed

    def _constant(self, node: Node, at: int, flat: int, number: Array) -> Any:
        """An element that no path goes through, with its name if it is a copy of one that has."""
        while at in node.tracked_at and node.inputs[at] not in self.shown:
            wiring = self.wiring(node := node.inputs[at])
            if wiring.kind != "copy" or not (places := wiring.operands(flat)):
                return number
            ((at, flat),) = places
        is_shown = at in node.tracked_at
        whole = named(self.shown[node.inputs[at]]) if is_shown else self.constant(node, at)
        if not isinstance(whole, Symbol):
            return number
        symbol = indexed(whole.term.label, flat, whole.shape)
        original = element_of(node.args[at], flat)  # so that one name has one stand-in
        return Value(original, symbol, requires_grad=False, dtype=number.dtype)

    def _named(self, cell: Value, vertex: Vertex, flat: int) -> Value:
        self.origins[cell.node] = vertex, flat
        return cell.named(self._label(vertex, vertex.name, flat))

    def _label(self, vertex: Vertex, name: str, flat: int) -> str:
        is_output = vertex is self.tensors.graph.output
        return name if is_output else indexed(name, flat, vertex.data.shape)

    def _spell(self, node: Node, flat: int) -> terms.Term:
        """softmax(z)[1], for an element that has no short formula in other elements."""
        home = self.homes[node]
        written = self.tensors.written(home)
        if node is home.node:
            return picked(written.definition, flat, node.out.shape)
        whole = written.operands[node][0].in_full() if written.operands else terms.UNKNOWN
        return picked(whole, flat, node.out.shape)

    def _slope(self, node: Node, flat: int, at: int, element: int) -> Symbol:
        """The slope of one element of `node` in one element of its input `at`."""
        operands = self.tensors.written(self.homes[node]).operands[node]
        seed = np.zeros(node.out.shape, node.out.dtype)
        seed.flat[flat] = 1
        with Entries(self.tensors, self.formulas) as entries:
            share = node.op.rules[at](seed[()], *operands, **node.params)
            share = dense(conform(share, node.args[at]))
        return as_symbol(entries.element(share, element))


def _product(a: Any, b: Any) -> Any:
    """A product of constants is not recorded, so its name keeps the formula."""
    result, names = a * b, [getattr(factor, "name", None) for factor in (a, b)]
    is_constant = all(names) and not result.requires_grad
    return result.named("{}·{}".format(*names)) if is_constant else result
