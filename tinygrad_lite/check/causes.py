"""The cause of a wrong gradient: a usual slip, on one edge of the graph, that gives it."""

import math
from collections.abc import Iterator

import numpy as np

from tinygrad_lite.check import slips
from tinygrad_lite.check.slips import NOT_SUMMED, OVERWRITTEN, stretches
from tinygrad_lite.core import Array, Node
from tinygrad_lite.core.graph import Totals, backpropagate
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.shares import dense, unbroadcast
from tinygrad_lite.ops.indexing import fill, getitem
from tinygrad_lite.ops.reductions import mean_op, sum_op

SQUARE = "the 2 in the derivative of a square is left out"
TWINS = 1e-5  # how far apart, by rounding, the parts of two twin edges may be
MOST_EDGES = 150  # to try slips on; each costs a few backward passes


class Edges:
    """Those from `target` to the output, or to the Nodes in `claims`, which were marked already.

    `totals` holds the gradients that arrive at the Nodes of `order`, given those claims.
    """

    def __init__(
        self, target: Node, order: list[Node], totals: Totals, claims: Totals,
        labels: dict[Node, str],
    ) -> None:  # fmt: skip
        self.target, self.right, self.grads = target, totals[target], totals | claims
        self.labels = labels
        self.inside = {target: None}  # a dict, as a set that keeps its order
        self.edges: list[tuple[Node, int]] = []  # each is a Node and the position of an input
        for node in order:
            found = [(node, at) for at in node.tracked_at if node.inputs[at] in self.inside]
            if found and node not in claims:
                self.inside[node] = None
            self.edges += found
        if len(self.edges) > MOST_EDGES:
            self.edges = []

    def slip_in(self, claim: Array, rtol: float) -> str | None:
        """What is wrong with `claim`, and why, if the graph can tell."""
        if not (np.isfinite(claim).all() and np.isfinite(self.right).all()):
            return None
        with_cause, without = self.scaled_paths(claim, rtol)
        pattern = slips.pattern_slip(claim, self.right, self.right.ndim, rtol)
        if found := with_cause or pattern or without:
            return found
        for node, at in self.edges:
            share = _share(node, at, self.grads[node])
            for slip, slipped in _slipped_shares(node, at, self.grads[node]):
                if slips.same(self.effect(node, at, slipped - share), claim - self.right, rtol):
                    return f"from {self.label(node.inputs[at])} to {self.label(node)}, {slip}"
        return slips.zeros_slip(claim, self.right, rtol)

    def scaled_paths(self, claim: Array, rtol: float) -> tuple[str | None, str | None]:
        """An edge whose part of the gradient is off by a factor: with a cause, and without."""
        whole, excess = slips.common_factor(claim, self.right, rtol), claim - self.right
        parts, squares = self.parts()
        fits = {edge: slips.common_factor(x + excess, x, rtol) for edge, x in parts.items()}
        causes: dict[str, dict[str, None]] = {}
        unexplained = None
        for (node, at), factor in fits.items():
            # A path that is left out is also a negative multiple of any smaller path like it.
            if factor is None or (factor < 0 and 0 in fits.values()):
                continue
            symptom = f"the path {self.route(node, at)} {slips.factor_in_words(factor, rtol)}"
            if slips.is_telling(factor, parts[node, at], rtol):
                unexplained = unexplained or symptom
            if whole is not None and math.isclose(factor, whole, rel_tol=rtol):
                symptom = f"it {slips.factor_in_words(whole, rtol)}"
            usuals = _usual_factors(node, at, list(self.inside)[1:])
            for usual, cause in [(0.5, SQUARE)] if node in squares else usuals:
                if abs(abs(factor) - usual) < rtol * min(abs(1 - usual), usual):
                    causes.setdefault(symptom, {})[cause] = None
        explained = (f"{symptom}: {'; or '.join(found)}" for symptom, found in causes.items())
        return next(explained, None), unexplained

    def parts(self) -> tuple[dict[tuple[Node, int], Array], set[Node]]:
        """Each edge's part of the gradient, and the products that are squares.

        The twin edges of `w * w` or `w @ w` are one on paper, and so are the paths into them.
        """
        parts = {(x, at): self.effect(x, at, _share(x, at, self.grads[x])) for x, at in self.edges}
        squares = set()
        for node, at in self.edges:
            if at != 1 or (node, 0) not in parts or (node, 1) not in parts:
                continue
            half, other = parts[node, 0], parts[node, 1]
            is_product = node.op.ufunc in (np.multiply, np.matmul)
            if (is_product or node.inputs[0] is node.inputs[1]) and slips.same(half, other, TWINS):
                for edge, part in list(parts.items()):
                    if edge[0].serial <= node.serial and slips.same(part, half, TWINS):
                        del parts[edge]
                parts[node, 0] = half + other
                left, right = (np.sort(arg, None) for arg in node.args[:2])  # one may be transposed
                if is_product and np.array_equal(left, right):
                    squares.add(node)
        return parts, squares

    def effect(self, node: Node, position: int, share: Array) -> Array:
        """What a change in the share of one edge does to the gradient of the target."""
        behind = [other for other in self.inside if other.serial <= node.inputs[position].serial]
        return backpropagate(behind, share, MaskedPass(), self.inside)[self.target]

    def route(self, node: Node, position: int) -> str:
        """An edge, continued until it branches or reaches a Value that has a name."""
        route = [node.inputs[position], node]
        while len(route) < 9 and not (route[-1].name or route[-1] in self.labels):
            onward = {end for end, at in self.edges if end.inputs[at] is route[-1]}
            if len(onward) != 1:
                break
            route += onward
        return " -> ".join(map(self.label, route))

    def label(self, node: Node) -> str:
        return self.labels.get(node) or node.name or (node.op.name if node.op else "a leaf")


def _usual_factors(node: Node, position: int, nodes: list[Node]) -> Iterator[tuple[float, str]]:
    """The factors that people get this edge wrong by, each of which comes from its own numbers."""
    op, arg = node.op, node.args[position]
    other = node.args[1 - position] if len(node.inputs) == 2 else np.nan
    number = float(other) if np.ndim(other) == 0 and len(node.tracked_at) == 1 else 0.0
    if op.ufunc is np.square or (op.ufunc is np.power and position == 0 and number):
        power = 2 if op.ufunc is np.square else number
        kind = "square" if power == 2 else "power"
        yield 1 / abs(power), f"the {power:g} in the derivative of a {kind} is left out"
    elif op.ufunc is np.multiply and number:
        yield 1 / abs(number), f"the factor {number:g} is left out"
    elif op.ufunc is np.divide and position == 0 and number:
        yield abs(number), f"the division by {number:g} is left out"
    elif type(n := node.params.get("divisor")) is int and n:  # a loss that takes its own mean
        yield n, f"a mean over {n} elements is taken for a sum"

    if op is mean_op or op is sum_op or op.elementwise:
        many, few = sorted([arg, node.out], key=np.size, reverse=True)
        count = many.size // max(few.size, 1)
        for n in dict.fromkeys([count, *(n for n in many.shape if n and not count % n)]):
            if op is mean_op:
                yield n, f"a mean over {n} elements is taken for a sum"
            else:
                yield 1 / n, f"a sum over {n} elements is taken for a mean"
    if op is mean_op or op.ufunc is np.divide:  # a variance has a mean in it, and then divides
        for n in {x.args[0].size // max(x.out.size, 1) for x in nodes if x.op is mean_op}:
            for ratio in [n / (n - 1), (n - 1) / n] if n > 1 else ():
                yield ratio, f"N against N - 1, for the {n} elements of a mean"


def _share(node: Node, position: int, grad: Array, args: tuple[Array, ...] = ()) -> Array:
    masked = MaskedPass(lambda node: (node.out, *(args or node.args)))
    ((_, share, _),) = masked.shares(node, grad, [position])
    return dense(share)


def _slipped_shares(node: Node, position: int, grad: Array) -> Iterator[tuple[str, Array]]:
    """What people get for this edge in place of its true share of `grad`."""
    op, args, shape = node.op, node.args, node.args[position].shape
    if op is getitem and len(args) > 1:
        overwritten = np.zeros(shape)
        overwritten[fill(node.params["template"], iter(args[1:]))] = grad
        yield OVERWRITTEN, overwritten
    other = args[1 - position] if op.ufunc is np.matmul else None
    if other is not None and other.ndim == 2 and other.shape == other.T.shape:
        turned = tuple(arg if at == position else arg.T for at, arg in enumerate(args))
        yield "the other factor is transposed wrongly", _share(node, position, grad, turned)
    if not op.variadic and shape != node.out.shape and stretches(shape, node.out.shape):
        unsummed = op.rules[position](grad, node.out, *args, **node.params)
        if getattr(unsummed, "shape", None) == node.out.shape:
            padded = (1,) * (node.out.ndim - len(shape)) + shape
            for one in (slice(1), slice(-1, None)):
                index = tuple(one if length == 1 else slice(None) for length in padded)
                yield NOT_SUMMED, unsummed[index].reshape(shape)
    if op.elementwise:
        yield f"the local derivative of {op.name} is left out", unbroadcast(grad, shape)
    alone = _share(node, position, np.ones_like(grad)[()])
    yield "the local derivative is not multiplied by the incoming gradient", alone
