"""Multiplying by a Jacobian J: from the left by a backward pass, from the right by two."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, current, is_tracked, unwrapped
from tinygrad_lite.core.graph import backpropagate, holds_nan, topological_order
from tinygrad_lite.core.masks import MaskedPass, pass_on_arrays, report_nan
from tinygrad_lite.ops.shapes import flattened
from tinygrad_lite.ops.views import scopes
from tinygrad_lite.recording import Recording
from tinygrad_lite.transforms.batched import Batched
from tinygrad_lite.transforms.call import Call
from tinygrad_lite.transforms.corners import irregular, recorded_pass
from tinygrad_lite.transforms.gradients import as_values
from tinygrad_lite.transforms.mapping import Mapping
from tinygrad_lite.transforms.subgraph import nodes_between

CHUNK = 2**22  # how many elements the gradients of one batched pass may have in all
FEW = 3  # so many plain passes are quicker than a batched one
FORWARD_COST = 10_000  # of setting up forward mode: for each Node, as much as so many elements


class Pullback:
    """u ↦ u·J, for the Jacobian of `output` with respect to `inputs`. Call it as often as needed.

    In a nested call the rules run on Values, so that the result can be differentiated in turn.
    Otherwise they run on the saved arrays, which is several times as fast.
    """

    def __init__(self, call: Call, output: Array, inputs: list[Value]) -> None:
        self.output, self.inputs = output, [value.node for value in inputs]
        order = topological_order(output.node, since=call.start) if is_tracked(output) else []
        starts = [node for node in order if not node.inputs or node.serial < call.start]
        is_direct = set(self.inputs).issuperset(starts)  # every branch leads to an input
        self.order = order if is_direct else nodes_between(self.inputs, output.node)
        self.only = None if is_direct else set(self.order)
        self.nested = call.is_nested(order)

    def __call__(self, seed: Array) -> list[Array]:
        order = self.order
        if not order:
            totals = {}
        elif self.nested:
            totals = recorded_pass(order, seed, self.inputs, as_values)
        elif is_tracked(seed):
            totals = backpropagate(order, seed, MaskedPass(as_values), self.only)
        else:
            totals = pass_on_arrays(order, seed, only=self.only, forget=True)
        return [totals[x] if x in totals else np.zeros_like(x.out) for x in self.inputs]

    @functools.cached_property
    def size(self) -> int:
        """How many elements the gradients of one pass have, for all the examples of any `vmap`."""
        examples = math.prod(scope.size for scope in scopes() if isinstance(scope, Mapping))
        return examples * sum(node.out.size for node in self.order)

    @property
    def has_custom_rule(self) -> bool:
        """A user's rule may take nothing but a plain array for its `grad`."""
        return any(node.inputs and node.op.custom for node in self.order)

    def weights(self) -> Array:
        """A seed that leaves no element out, and in which none cancels another."""
        return (
            irregular(self.output.size)
            .reshape(self.output.shape)
            .astype(float_dtype(self.output))[()]
        )

    def report_nan(self, *results: Array) -> None:
        """Once for all the passes that went into `results`."""
        if self.order and any(holds_nan(unwrapped(result)) for result in results):
            report_nan(self.order, self.weights(), self.inputs)


def pushforward(call: Call, pullback: Pullback) -> Callable[[Array], Array]:
    """v ↦ J·v, for a flat v with an element for each element of the inputs.

    u·J is linear in u, and its Jacobian is Jᵀ whatever u is. So a backward pass through the
    backward pass multiplies by J, and forward mode needs no rules of its own. The first pass runs
    on Values throughout, or the second would take a slope of 0 for a constant 0.
    """
    u = Value(pullback.weights())
    with Recording(True):
        product = join(pullback(u))
    transposed = Pullback(call, product, [u])
    transposed.nested = pullback.nested
    return lambda v: transposed(v if v.dtype == product.dtype else v.astype(product.dtype))[0]


def float_dtype(operand: Array) -> Any:
    return operand.dtype if operand.dtype.kind == "f" else np.dtype(np.float64)


def join(parts: list[Array]) -> Array:
    """All the elements of `parts` as one vector."""
    if len(parts) == 1 and len(parts[0].shape) == 1:
        return parts[0]
    with Recording(True):
        if len(parts) == 1:
            return flattened(parts[0])
        return np.concatenate(parts, axis=None) if parts else np.zeros(0)


def spans(parts: list[Array]) -> list[slice]:
    """Where each of `parts` lies in `join(parts)`."""
    edges = itertools.accumulate((part.size for part in parts), initial=0)
    return [slice(*span) for span in itertools.pairwise(edges)]


def jacobian_matrix(call: Call) -> tuple[Array, bool]:
    """All outputs by all inputs as one matrix, and whether the call is nested."""
    pullback = Pullback(call, join(call.outputs), call.inputs)
    rows, columns = pullback.output.size, sum(x.size for x in call.inputs)
    dtype = float_dtype(pullback.output)
    if not (rows and columns and pullback.order):
        return np.zeros((rows, columns), dtype), pullback.nested
    matrix, setup = None, 0 if current().traced else FORWARD_COST * len(pullback.order)
    if (rows - columns) * pullback.size > setup:
        try:
            matrix = _on_units(call, pushforward(call, pullback), columns, pullback).T
        except (TypeError, ValueError, AttributeError):
            if not pullback.has_custom_rule:  # going by rows asks no more of it
                raise
    if matrix is None:
        matrix = _on_units(call, lambda u: join(pullback(u)), rows, pullback)
    pullback.report_nan(matrix)
    return matrix, pullback.nested


def _on_units(call: Call, linear: Callable[[Array], Array], size: int, pullback: Pullback) -> Array:
    """`linear` of each unit vector, for as many at a time as the bound on memory allows."""
    step, chunks = max(1, CHUNK // pullback.size), []
    for first in range(0, size, step):
        units = np.eye(min(step, size - first), size, first, float_dtype(pullback.output))
        if len(units) <= FEW or (pullback.nested and pullback.has_custom_rule):
            chunks.append(np.stack([linear(unit) for unit in units]))
            continue
        with Mapping(call.caller, len(units)) as mapping:
            chunks += mapping.stacked([linear(Batched(mapping, units))])
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
