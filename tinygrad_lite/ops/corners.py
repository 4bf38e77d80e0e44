"""Second derivatives where a length is 0 but the function is smooth, as `norm(x) ** 2` is.

For a length n of x (`abs`, `hypot` or `norm`), the chain rule gives g·x/n, where g is the gradient
of n. At n = 0 the rules return 0. If g is 0 there too, that is exact, but the slope of g·x/n is
not 0: by l'Hôpital's rule g/n tends to ∂g/∂n. No rule can know that number, which lies in the rest
of the graph. So it is measured after the pass, and the slope of x·∂g/∂n is added in. A length
written as a square root has g/2n in place of g·x/n, and is mended in the same way.
"""

from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.core.gradients import differentiate, forward_operands
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.shares import unbroadcast
from tinygrad_lite.core.value import Value, is_tracked
from tinygrad_lite.ops.arithmetic import absolute, power, scale
from tinygrad_lite.ops.elementary import hypot, sqrt
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.norms import euclidean
from tinygrad_lite.ops.reductions import with_axes_kept
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements
from tinygrad_lite.protocol.operand import Operand

LENGTHS = {absolute, hypot, euclidean}
DEEPEST = 3  # lengths inside lengths; each level takes a few times the work of the last

COMPILED = (
    "jit cannot take a second derivative through abs, hypot, norm, std or sqrt where it is exactly "
    "0. Write a squared length as x ** 2, np.sum(x ** 2) or np.var(x), or call without jit."
)


def _unknown_rule(
    grad: Array, out: Array, x: Array, mask: Array, order: int, refuse: bool
) -> Array:
    if order > 1:
        return grad * unknown(x, mask, order=order - 1, refuse=refuse)
    if refuse:
        require(~mask | (grad == 0), complaint=lambda: COMPILED)
    return scale(np.where(mask, np.nan, 0), grad)


# Zeros, whose derivative of the given order is NaN, or an error, wherever `mask` is true.
unknown: Primitive = declare(
    "unknown", lambda x, mask, order, refuse: np.zeros_like(x), _unknown_rule
)


class Corner(NamedTuple):
    length: Value
    grad: Value
    flat: Array  # where both are 0


Shares = list[tuple[Value, Array]]  # nodes, each with a gradient to send back from it


@implements("mend_corners")
def mend_corners(totals: dict[Value, Any], wrt: list[Value], seed: Array) -> None:
    """Give the gradients of `wrt` in `totals` their missing slopes. Their numbers stay the same."""
    latest = totals
    for depth in range(DEEPEST + 1):  # an x may be a length in its turn
        corners = _corners(latest)
        if not corners:
            return
        # Forward mode keeps only what depends on the seed, so a NaN has to depend on it too.
        tie = 1 + (seed * seed).sum() if is_tracked(seed) else 1
        # Under `jit` the numbers are not known yet, and mending would slow every call.
        traced = any(isinstance(corner.flat, Operand) for corner in corners)
        if traced:
            shares, lost = _refusals(corners, tie)
        else:
            shares, lost, curved = _repairs(corners, tie)
            lost |= curved and depth == DEEPEST
        reached = [value for value in dict.fromkeys(wrt) if value in totals]
        if lost is not False:
            shares += [(x, tie * unknown(x, lost, order=1, refuse=traced)) for x in reached]

        nodes, grads = map(_joined, zip(*shares, strict=True))
        latest = differentiate(nodes, wrt, grads.astype(nodes.dtype))
        for value in reached:
            if is_tracked(latest.get(value)):
                totals[value] = totals[value] + (latest[value] - latest[value].detach())
        if traced or not curved:
            return


def _corners(totals: dict[Value, Any]) -> list[Corner]:
    corners = []
    for node, grad in totals.items():
        if node._inputs and (node._op in LENGTHS or _is_root(node)) and is_tracked(grad):
            flat = (node._numbers == 0) & (grad._numbers == 0)
            if isinstance(flat, Operand) or flat.any():
                corners.append(Corner(node, grad, flat))
    return corners


def _is_root(node: Value) -> bool:
    exponent = node._inputs[-1]
    return node._op is sqrt or (node._op is power and type(exponent) is float and exponent == 0.5)


def _repairs(corners: list[Corner], tie: Array) -> tuple[Shares, bool, bool]:
    """The missing shares; whether one of a root is beyond repair; whether any is other than 0.

    They are exact up to a term in n², so the derivative that this term reaches is marked unknown.
    """
    shares: Shares = []
    lost = curved = False
    for (length, _, flat), slope in zip(corners, _slopes(corners), strict=True):
        curved |= bool(slope.any())
        if length._op is euclidean:
            (x,) = forward_operands(length)
            flat, slope = (with_axes_kept(array, x, **length._static) for array in (flat, slope))
        is_known = np.isfinite(slope)
        known = np.where(is_known, slope, 0)
        for x in _inputs(length):
            if _is_root(length):
                if is_tracked(tie):  # in forward mode a repair would change the first derivative
                    is_known, known = slope == 0, np.zeros_like(slope)
                lost |= not is_known.all()
                share = known / 2 + tie * unknown(x, slope != 0, order=1, refuse=False)
            else:
                all_of_x = np.broadcast_to(unbroadcast(x, flat.shape), x.shape)
                share = x * (known + tie * unknown(all_of_x, flat, order=2, refuse=False))
                share = share + tie * unknown(x, ~is_known, order=1, refuse=False)
            shares.append((x, share))
    return shares, lost, curved


def _refusals(corners: list[Corner], tie: Array) -> tuple[Shares, Array]:
    """Shares that raise when differentiated at a corner, and whether a root is at one."""
    shares: Shares = []
    for length, _, flat in corners:
        if not _is_root(length):
            for x in _inputs(length):
                mask = with_axes_kept(flat, x, **length._static) if length._static else flat
                shares.append((x, tie * unknown(x, mask, order=1, refuse=True)))
    roots = [corner for corner in corners if _is_root(corner.length)]
    lost: Array = False
    if roots:  # many are in masked branches, where g stays 0 and nothing is missing
        slopes = _measure(roots, patternless(sum(root.length.size for root in roots)))
        for root, slope in zip(roots, slopes, strict=True):
            lost = lost | (root.flat & (slope != 0)).any()
    return shares, lost


def _inputs(length: Value) -> list[Array]:
    """The tracked inputs, as the length saw them."""
    operands = forward_operands(length)
    inputs = [operands[at] for at in length._tracked_at]
    return [np.broadcast_to(x, length.shape) for x in inputs] if length._op is hypot else inputs


def _slopes(corners: list[Corner]) -> list[Array]:
    """∂g/∂n for each element. NaN if g depends on another corner too, as in `abs(x) * abs(y)`."""
    weights = patternless(sum(corner.length.size for corner in corners))
    measured = zip(corners, _measure(corners, 1), _measure(corners, weights), strict=True)
    slopes = []
    for (length, _, flat), slope, weighted in measured:
        own, weights = np.split(weights, [length.size])
        with np.errstate(all="ignore"):
            # Only a g that depends on its own n alone is scaled by its own weight.
            error = abs(weighted - own.reshape(length.shape) * slope)
            is_alone = error <= np.finfo(length.dtype).eps ** 0.5 * abs(slope)
        slopes.append(np.where(flat, np.where(is_alone, slope, np.nan), 0))
    return slopes


def _measure(corners: list[Corner], weights: Array) -> list[Array]:
    """For each n, the slope of the weighted sum of every corner's g."""
    lengths, grads, flats = map(list, zip(*corners, strict=True))
    joined = _joined(grads)
    seed = (_joined(flats) * weights).astype(joined.dtype)
    slopes = differentiate(joined, lengths, seed)
    return [slopes.get(length, np.zeros_like(length)) for length in lengths]


def _joined(parts: Any) -> Array:
    return np.concatenate(parts, axis=None)


def patternless(size: int) -> Array:
    """Weights from 1 to 3, so irregular that no sum of them cancels by chance."""
    return 2 + np.sin(np.arange(size, dtype=float) ** 2)
