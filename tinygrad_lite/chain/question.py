"""From the arguments of `explain` and `draw` to the graph that answers them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.chain.elements import Elements
from tinygrad_lite.chain.formulas import Formulas
from tinygrad_lite.chain.graph import Graph
from tinygrad_lite.chain.naming import Names
from tinygrad_lite.chain.wiring import Wiring
from tinygrad_lite.core import Array, Node, Value, is_tracked
from tinygrad_lite.core.graph import topological_order
from tinygrad_lite.core.value import seed_for
from tinygrad_lite.journal import Journal
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.patchwork import GATHERED
from tinygrad_lite.ops.views import require_unchanged, require_whole_gradient
from tinygrad_lite.recording import Recording
from tinygrad_lite.spellings import refuse_tensor

ELEMENT = re.compile(r"(.+?)\s*\[\s*(-?\d+(?:\s*,\s*-?\d+)*)\s*\]")


class Question:
    """`targets` has each Node in `wrt`, with booleans if only some of its elements are meant."""

    def __init__(self, caller: str, output: Any, wrt: Any, names: Any, grad: Any) -> None:
        if isinstance(output, Module):
            raise TypeError(
                f"{caller} shows a computation, so run the model first: "
                f"tg.{caller}(loss_fn(model(X), y), names=model)"
            )
        if callable(output):  # nothing may change, not even a batch norm's running averages
            with Journal() as journal, Recording(True):
                try:
                    output = output()
                finally:
                    journal.undo()
        seed, root, self.result = seed_for(output, grad, caller), output, output
        if grad is not None:  # paths need one number to start from, so show the weighted sum
            with Recording(True):
                weighted = output * Value(seed, "grad", requires_grad=False)
                root = weighted.sum() if output.shape else weighted
        self.caller, self.output, self.order = caller, output.node, topological_order(root.node)
        self.names, self.inside = Names(self.order, names), set(self.order)
        self.targets: dict[Node, Array | None] = {}
        self.wrt = None if wrt is None else _listed(wrt, caller)
        for node, marks in map(self._target, self.wrt or ()):
            require_whole_gradient(node, caller)
            earlier = self.targets.get(node, False)
            self.targets[node] = None if marks is None or earlier is None else marks | earlier

    def answer(self, expand: bool, elements: bool, units: Iterable[Node] = ()) -> Formulas:
        tensors = self.tensors(set(), False) if expand else self.around(units)
        if not elements and all(marks is None for marks in self.targets.values()):
            return tensors
        return Elements(tensors, self.targets, elements, self.caller).formulas

    def around(self, units: Iterable[Node]) -> Formulas:
        """The graph of what has a name, of the ends of layers, and of `units`."""
        for node in units:
            self.names.letters.setdefault(node, "H" if node.out.shape else "h")
        named = {node for node in self.order if node in self.names.given and node.inputs}
        named = (named | self.names.letters.keys()) - {self.output, self.order[-1]}
        return self.tensors(named, forks=bool(self.names.letters))

    def tensors(self, shown: set[Node], forks: bool) -> Formulas:
        """The graph with just the Nodes in `shown` between its ends, or all if there are none."""
        shown = shown and shown | {self.output}
        graph = Graph(self.order, self.names, list(self.targets), shown, forks)
        unreached = [node for node in self.targets if node not in self.inside]
        if unreached and self.output in topological_order(unreached[0]):
            raise ValueError(
                f"{self.caller}: wrt was computed from the output, so the two seem swapped. The "
                f"result comes first, as in tg.{self.caller}(loss, wrt=x)."
            )
        if not {node.name for node in self.order}.isdisjoint(x.name for x in unreached if x.name):
            graph.notes.append("The output came from another Value of this name. Compute it again.")
        return Formulas(graph)

    def _target(self, item: Any) -> tuple[Node, Array | None]:
        if isinstance(item, str):
            return self._called(item)
        if not is_tracked(item):
            refuse_tensor(self.caller, item)
            kind = "constant Value" if isinstance(item, Value) else type(item).__name__
            raise TypeError(
                f"{self.caller}: wrt is a tracked Value or its name, but got a {kind}. Wrap the "
                "input in Value(...) before computing the output."
            )
        require_unchanged(item, self.result, self.caller)
        # `W[1, 0]` is a new Value, which the output knows nothing of. It stands for an element.
        node, elements = item.node, np.arange(item.size)
        while node not in self.inside and node.inputs and node.op.rearranges:
            if node in GATHERED:
                raise ValueError(
                    f"{self.caller}: wrt is part of an array that was written to, and the output "
                    "did not read it from that array as it is now. Put `v = v.copy()` after the "
                    "last write, and compute the output from that."
                )
            if node.op.elementwise:
                break  # a copy is a Value of its own
            node, elements = node.inputs[0], Wiring.of(node).copied.flat[elements]
        if node is item.node or node not in self.inside:
            return item.node, None
        marks = np.zeros(node.out.shape, bool)
        marks.flat[elements] = True
        return node, marks

    def _called(self, name: str) -> tuple[Node, Array | None]:
        given = self.names.given
        found = [node for node in self.order if given.get(node) == name]
        if not found and name in self.names.others:
            return self.names.others[name], None
        if not found and (element := ELEMENT.fullmatch(name)):
            node, _ = self._called(element[1])
            marks = np.zeros(node.out.shape, bool)
            try:
                marks[tuple(map(int, element[2].split(",")))] = True
            except IndexError:
                raise ValueError(
                    f"{self.caller}: there is no {name}, since {element[1]} has shape "
                    f"{node.out.shape}. Indices start at 0."
                ) from None
            return node, marks
        if len(found) != 1:
            known = list(dict.fromkeys(given[node] for node in self.order if node in given))
            raise ValueError(
                f"{self.caller}: {len(found) or 'no'} Values behind the output are named {name!r}. "
                f"Pass the Value itself, or a name that only one has. Names begin: {known[:12]}"
            )
        return found[0], None


def _listed(wrt: Any, caller: str) -> list[Any]:
    if hasattr(wrt, "parameters"):
        wrt = [parameter for parameter in wrt.parameters() if parameter.requires_grad]
    is_one = isinstance(wrt, (Value, str)) or hasattr(wrt, "shape") or not isinstance(wrt, Iterable)
    items = [wrt] if is_one else list(wrt)
    if not items:
        raise ValueError(f"{caller}: wrt is empty. Leave it out, or give a tracked Value.")
    return items
