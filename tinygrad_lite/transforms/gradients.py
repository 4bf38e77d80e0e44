"""The backward pass run on Values: it builds a graph of its own, which can be differentiated."""

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from tinygrad_lite.core import Array, Node, Primitive, Value, is_tracked, unwrapped
from tinygrad_lite.core.graph import holds_nan
from tinygrad_lite.core.masks import report_nan
from tinygrad_lite.core.value import seed_for, value_of
from tinygrad_lite.ops.masking import unchanged
from tinygrad_lite.ops.views import require_unchanged
from tinygrad_lite.transforms.corners import recorded_pass
from tinygrad_lite.transforms.subgraph import nodes_between

# A leaf that has changed since a Node used it, with the numbers that it had then.
_as_saved = Primitive(
    "as_saved",
    lambda saved, leaf: saved,
    (None, lambda grad, out, saved, leaf: grad),
    masking=unchanged,
    fused=True,
)


@overload
def gradients(output: Value, wrt: Value, grad: Any = None) -> Value: ...  # type: ignore[overload-overlap]
@overload
def gradients(output: Value, wrt: Iterable[Value], grad: Any = None) -> list[Value]: ...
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
    weights = seed_for(output, grad.detach() if is_tracked(grad) else grad, "gradients")
    for value in wrt:
        require_unchanged(value, output, "gradients")
    seed = grad.astype(output.dtype) if is_tracked(grad) else weights
    nodes = [value.node for value in wrt]
    order = nodes_between(nodes, output.node)
    totals = recorded_pass(order, seed, nodes, as_values) if order else {}
    if any(holds_nan(unwrapped(totals.get(node))) for node in nodes):
        report_nan(order, weights, nodes)
    results = []
    total: Array
    for value in wrt:
        total = totals[value.node] if value.node in totals else np.zeros(value.shape, value.dtype)
        # Rules pass one Value on to many Nodes, so each result gets a Node of its own. One that is
        # a constant is still a function of `value`.
        results.append(+total if is_tracked(total) else np.where(True, total, value))
    return results


def as_values(node: Node) -> tuple[Array, ...]:
    """A Node's result, then its inputs as it saw them: tracked ones as Values, the rest plain."""
    inputs = list(node.args[: len(node.inputs)])
    for position in node.tracked_at:
        parent, saved = node.inputs[position], inputs[position]
        inputs[position] = value_of(parent)
        if not parent.inputs and unwrapped(inputs[position]) is not saved:
            inputs[position] = _as_saved(saved, inputs[position])
    return value_of(node), *inputs
