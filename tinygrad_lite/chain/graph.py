"""The graph at the user's own granularity: unnamed Values fold into the edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.chain.naming import Layer, Names, parents
from tinygrad_lite.core.backward import propagate, seed_for, send_back, topological_order
from tinygrad_lite.core.mode import using
from tinygrad_lite.core.shares import Deferred
from tinygrad_lite.core.value import Value, is_tracked
from tinygrad_lite.nn.module import Module
from tinygrad_lite.protocol.convert import Array

# What a Value's rules run on: its result and its inputs.
Operands = Callable[[Value], tuple[Array, tuple[Array, ...]]]


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """A Value that is shown."""

    value: Value
    name: str
    symbol: str
    data: Array  # as it was in the forward pass
    gradient: Array
    layer: Layer | None
    steps: list[Value]  # the Value itself, then those folded into its edges, latest first
    sources: list[Node]  # where each of its edges starts
    uses: int = 0  # how many edges start here
    factors: list[float | None] | None = None  # filled by `Graph.factors`

    @property
    def edges(self) -> list[Edge]:
        return [Edge(self, slot) for slot in range(len(self.sources))]


class Edge(NamedTuple):
    target: Node
    slot: int

    @property
    def source(self) -> Node:
        return self.target.sources[self.slot]


class Graph:
    """`nodes` lists what is shown, inputs first. `wrt` holds the nodes that were asked about."""

    def __init__(
        self, output: Value, wrt: Any, names: Any, expand: bool, grad: Any, caller: str
    ) -> None:
        if isinstance(output, Module):
            raise TypeError(
                f"{caller} shows a computation, so run the model first: "
                f"tg.{caller}(loss_fn(model(X), y), names=model)"
            )
        seed = seed_for(output, grad, caller)
        root = output
        if grad is not None:  # paths need one number to start from, so show the weighted sum
            with using(recording=True):
                weighted = output * Value(seed, "grad", requires_grad=False)
                root = weighted.sum() if output.shape else weighted
        order = topological_order(root)
        gradients = propagate(order, seed_for(root, None, caller))
        self.names = Names(order, names)
        self.notes: list[str] = []
        targets = self._targets(wrt, order, caller)
        self._check_unreached([x for x in targets if x not in gradients], output, order, caller)

        named = {value for value in order if value in self.names.given and value._inputs}
        named.update(self.names.letters)
        self.folded = not expand and bool(named - {output, root})
        if self.folded:
            leaves = {value for value in order if not value._inputs}
            steps = self._fold(order, named | leaves | {output, root, *targets})
        else:
            steps = {value: [value] for value in order}

        # A leaf may have changed since, but the nodes that used it kept its numbers.
        saved = {v._inputs[at]: v._args[at] for v in reversed(order) for at in v._tracked_at}
        nodes: dict[Value, Node] = {}
        for value in [target for target in targets if target not in steps] + list(steps):
            inner = steps.get(value, [])
            sources = [nodes[x] for step in reversed(inner) for x in parents(step) if x in steps]
            nodes[value] = node = Node(
                value,
                *self.names.assign(value, value is root),
                saved[value] if value in saved else value._read(),
                gradients[value] if inner else np.zeros(value.shape, value.dtype)[()],
                self.names.layers.get(value),
                inner,
                list(dict.fromkeys(sources)) if self.folded else sources,
            )
            for source in node.sources:
                source.uses += 1
        self.nodes, self.output = list(nodes.values()), nodes[root]
        self.wrt = [nodes[target] for target in targets]

    def _targets(self, wrt: Any, order: list[Value], caller: str) -> list[Value]:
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
                targets.append(item)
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
        self, unreached: list[Value], output: Value, order: list[Value], caller: str
    ) -> None:
        """Their gradient is 0, which is true, but in two cases hardly what was asked."""
        if not unreached:
            return
        if output in topological_order(unreached[0]):
            raise ValueError(
                f"{caller}: wrt was computed from the output, so the two seem swapped. The result "
                f"comes first, as in tg.{caller}(loss, wrt=x)."
            )
        if not {value.name for value in order}.isdisjoint(x.name for x in unreached if x.name):
            self.notes.append("The output came from another Value of this name. Compute it again.")

    def _called(self, name: str, order: list[Value], caller: str) -> Value:
        given = self.names.given
        found = [value for value in order if given.get(value) == name]
        if len(found) != 1:
            known = list(dict.fromkeys(given[value] for value in order if value in given))
            raise ValueError(
                f"{caller}: {len(found) or 'no'} Values behind the output are named {name!r}. "
                f"Pass the Value itself, or a name that only one has. Names begin: {known[:12]}"
            )
        return found[0]

    def _fold(self, order: list[Value], shown: set[Value]) -> dict[Value, list[Value]]:
        """The steps of each shown Value.

        A Value that feeds several shown ones is a step of each. A long unnamed recurrence with a
        named result at every turn would make that quadratic, so past a limit it is shown too.
        """
        steps = None
        if not self.names.letters:  # in a model the forks, such as skip connections, are wanted
            steps = _steps(order, shown, limit=50_000 + 4 * len(order))
            if steps is None:
                self.notes.append("Unnamed values that feed several named ones are shown too.")
        return steps or _steps(order, shown | _forks(order, shown), limit=len(order)) or {}

    def send(self, node: Node, grad: Array, operands: Operands | None = None) -> list[Array]:
        """The share of `grad` that goes back along each edge into `node`, by the engine's rules.

        A share may be `Deferred`, as that of one element of a large array is.
        """
        value, operands = node.value, operands or attrgetter("_numbers", "_args")
        totals: dict[Any, Any] = {value: grad}
        if self.folded:
            for step in node.steps:
                send_back(step, dense(totals.pop(step)), totals, step._tracked_at, *operands(step))
            return [totals[source.value] for source in node.sources]
        # Shares go to positions in place of inputs, so that the two edges of x * x stay apart.
        positions = range(len(value._inputs))
        twin: Any = SimpleNamespace(_op=value._op, _static=value._static, _inputs=positions)
        send_back(twin, grad, totals, value._tracked_at, *operands(value))
        return [totals[position] for position in value._tracked_at]

    def factors(self, node: Node) -> list[float | None]:
        """The local derivative on each edge into `node`, or None where an end is a tensor."""
        if node.factors is None:
            node.factors = [None] * len(node.sources)
            if not node.data.shape and not all(source.data.shape for source in node.sources):
                with np.errstate(all="ignore"):
                    shares = self.send(node, node.data.dtype.type(1))
                node.factors = [None if x.shape else float(dense(x)) for x in shares]
        return node.factors


def dense(share: Any) -> Array:
    return share.dense() if isinstance(share, Deferred) else share


def _steps(order: list[Value], shown: set[Value], limit: int) -> dict[Value, list[Value]] | None:
    steps = {}
    for value in order:
        if value in shown:
            steps[value] = found = [value]
            seen = set()
            for step in found:
                for parent in parents(step):
                    if parent not in shown and parent not in seen:
                        seen.add(parent)
                        found.append(parent)
            found.sort(key=attrgetter("_serial"), reverse=True)
            limit -= len(found)
            if limit < 0:
                return None
    return steps


def _forks(order: list[Value], shown: set[Value]) -> set[Value]:
    """The fewest Values to show as well, so that each of the rest is a step of just one."""
    home = {value: value for value in shown}
    for value in reversed(order):
        for parent in parents(value):
            if home.setdefault(parent, home[value]) is not home[value]:
                home[parent] = parent
    return {value for value in order if home[value] is value}
