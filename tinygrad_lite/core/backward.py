"""The backward pass: visit the graph from the output to the leaves, applying the chain rule."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_lite.core.mode import current_mode
from tinygrad_lite.core.shares import Deferred, conform
from tinygrad_lite.protocol.convert import Array

if TYPE_CHECKING:
    from tinygrad_lite.core.value import Value

_SCALAR = np.float64
_age = attrgetter("_serial")
_accumulating = threading.Lock()  # two threads that add to one leaf must not lose a gradient


def topological_order(output: Value, since: int = 0) -> list[Value]:
    """Every tracked Value behind `output`, inputs before results, ending with `output`.

    A node is made after its inputs, so the order of creation is a topological order. Nodes older
    than the serial number `since` are listed but not looked behind.
    """
    nodes, seen = [output], {output}
    for node in nodes:  # the list grows as we go: a loop, where recursion would overflow
        if node._serial >= since:
            for position in node._tracked_at:
                parent = node._inputs[position]
                if parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
    nodes.sort(key=_age)
    return nodes


def send_back(
    node: Value,
    grad: Array,
    totals: dict[Value, Any],
    positions: Iterable[int],
    out: Array,
    args: tuple[Array, ...],
) -> None:
    """The chain rule at one node: add to `totals` the share of `grad` that each input gets."""
    op: Any = node._op
    static, operands = node._static, (grad, out, *args)
    if op.variadic:
        shares = op.rules[0](*operands, **static)
    for position in positions:
        if op.variadic:
            share = shares[position]
        elif static:
            share = op.rules[position](*operands, **static)
        else:
            share = op.rules[position](*operands)
        # An ordinary number for a scalar input is right as it stands.
        if not (type(share) is type(args[position]) is _SCALAR and share == share):
            share = conform(share, args[position], op, grad)
        parent = node._inputs[position]
        totals[parent] = totals[parent] + share if parent in totals else share


@np.errstate(all="ignore")  # a branch that `where` left out may divide 0 by 0; see `conform`
def propagate(
    order: list[Value],
    seed: Array,
    only: Container[Value] | None = None,
    operands: Callable[[Value], tuple[Array, ...]] | None = None,
    forget: bool = False,
) -> dict[Value, Any]:
    """The gradient of `order[-1]` for each node, given `seed` as its own. Changes nothing.

    `only` limits the pass to those nodes. `operands` gives Values for the rules to run on, in
    place of the arrays that each node saved. `forget` frees each gradient once it is sent on.
    """
    send = current_mode().observer.around_rules(send_back)
    totals = {order[-1]: seed}
    for node in reversed(order):
        # Every user of this node came earlier in the loop, so its total is complete.
        grad = totals[node]
        if type(grad) is not _SCALAR and isinstance(grad, Deferred):
            grad = totals[node] = grad.dense()
        positions: Any = node._tracked_at
        if only is not None:
            positions = [position for position in positions if node._inputs[position] in only]
        if not positions:
            continue
        if forget:
            del totals[node]
        if operands is None:
            send(node, grad, totals, positions, node._numbers, node._args)
        else:
            send(node, grad, totals, positions, node, operands(node))
    return totals


def backward(output: Value, grad: Any = None) -> None:
    """Store the gradient of `output` in `.grad` of every Value behind it."""
    seed = seed_for(output, grad, "backward")
    mode = current_mode()
    if mode.on_exit is not None:
        mode.on_exit(output)  # `.grad` holds plain numbers, so this too is a way out of the graph
    # Nothing is stored until every rule has run, so a failure leaves all gradients as they were.
    totals = propagate(topological_order(output), seed)
    read, write = mode.observer.read, mode.observer.write
    with _accumulating:
        for node, total in totals.items():
            # A leaf accumulates. An interior Value only shows the latest pass.
            earlier = None if node._inputs else read(node, "_grad")
            write(node, "_grad", total if earlier is None else earlier + total)


def seed_for(output: Value, grad: Any, caller: str) -> Array:
    """Where a backward pass starts: 1 for a single number, or the caller's `grad`."""
    if not getattr(output, "_tracked", False):
        raise ValueError(
            f"{caller}: the output is not a tracked Value, so it has no gradient. Compute it from "
            "a Value with requires_grad=True, outside tg.no_grad() and without .detach()."
        )
    if grad is not None:
        return output._conformed(grad, f"grad in {caller}")
    data = output._numbers
    if data.size != 1:
        raise ValueError(
            f"{caller}: the output has shape {data.shape}, but a gradient needs a single number. "
            "Reduce it with .sum() or .mean(), or pass grad= with a weight for each element."
        )
    return np.ones(data.shape, data.dtype) if data.shape else data.dtype.type(1)
