"""The backward pass run on Values: it builds a graph of its own, which can be differentiated."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core.backward import propagate, seed_for, topological_order
from tinygrad_lite.core.value import Value, is_tracked
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import IMPLEMENTATIONS


def gradients(output: Value, wrt: Value | Iterable[Value], grad: Any = None) -> Any:
    """The gradient of `output` for each Value in `wrt`, as tracked Values. `.grad` is left alone.

    A single Value gives a single result. `grad` weights the elements of `output`, and may itself
    be tracked. A Value that `output` does not use gets zeros.
    """
    if isinstance(wrt, Value):
        return gradients(output, [wrt], grad)[0]
    wrt = list(wrt) if isinstance(wrt, Iterable) else [wrt]
    for position, value in enumerate(wrt):
        if not is_tracked(value):
            raise TypeError(
                f"gradients: wrt[{position}] is not a tracked Value. Wrap it in Value(...) before "
                "computing the output."
            )
    if is_tracked(grad):
        seed_for(output, grad.detach(), "gradients")
        seed = grad.astype(output.dtype)
    else:
        seed = seed_for(output, grad, "gradients")

    totals = differentiate(output, wrt, seed)
    IMPLEMENTATIONS["mend_corners"](totals, wrt, seed)  # for the likes of `abs(x) ** 2` at 0
    results = []
    for value in wrt:
        total = totals[value] if value in totals else np.zeros(value.shape, value.dtype)
        if not is_tracked(total):
            total = np.where(True, total, value)  # a constant, but still a function of `value`
        results.append(total)
    return results


def differentiate(output: Value, wrt: list[Value], seed: Array) -> dict[Value, Any]:
    """The gradient of each node between `wrt` and `output`, from rules that run on Values."""
    order = nodes_between(wrt, output)
    return propagate(order, seed, set(order), forward_operands) if order else {}


def nodes_between(sources: list[Value], output: Value) -> list[Value]:
    """The nodes on any path from one of `sources` to `output`, in topological order."""
    reached = set(sources)
    oldest = min((source._serial for source in sources), default=output._serial)
    between = []
    for node in topological_order(output, since=oldest):
        if node in reached or any(node._inputs[at] in reached for at in node._tracked_at):
            reached.add(node)
            between.append(node)
    return between


def forward_operands(node: Value) -> tuple[Array, ...]:
    """A node's inputs as it saw them: tracked ones as Values, the rest as saved numbers."""
    operands = list(node._args)
    for position in node._tracked_at:
        parent, saved = node._inputs[position], node._args[position]
        if not parent._inputs and parent._read() is not saved:
            # The leaf has changed since. Stand a node with the old numbers in front of it.
            parent = parent.copy()
            parent._numbers, parent._args = saved, (saved,)
        operands[position] = parent
    return tuple(operands)
