"""How each kind of operation carries a mask back to its inputs. `core/masks.py` says why.

A masking takes `(rule, grad, used, node, at)`, where `rule(grad)` is the share of the input at that
position. It returns the share, free of the NaNs that do not count, and that input's own mask.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.core import Array, Node, Operand, Primitive, Rule
from tinygrad_lite.core.graph import holds_nan
from tinygrad_lite.core.masks import as_mask

Masked = tuple[Any, Any]
Masking = Callable[[Rule, Array, Array, Node, int], Masked]


class Choice(NamedTuple):
    """Input `then` if any of the conditions `when` holds, else input `otherwise`, or 0 for None."""

    when: tuple[str, ...]
    then: int
    otherwise: int | None


def pointwise(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """Each element has a slope of its own, which may be infinite."""
    return cleared(rule(grad), used), used


def unchanged(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """The slope is 1 or −1, so the rule cannot make a NaN."""
    return rule(grad), used


def beside_constant(*moves: Callable[[Array], Array] | None) -> Masking:
    """Of two inputs, one may be a constant that makes the other flat, as 0 does in a power.

    `moves[at](constant)` is 0 where that happens to the input at this position.
    """

    def masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
        if (test := moves[at]) and len(node.tracked_at) == 1:
            used = both(used, test(node.args[1 - at]))
        return pointwise(rule, grad, used, node, at)

    return masking


def scaled(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """A product, in which a constant factor of 0 leaves the other factor out."""
    factor = node.args[1 - at]
    if type(factor) in (int, float) and 0 < abs(factor) < np.inf:
        return rule(grad), used  # no NaN can come of it
    return pointwise(
        rule, grad, both(used, factor) if len(node.tracked_at) == 1 else used, node, at
    )


def routed(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """The rule only moves gradients about or adds them up, so it does the same for the mask."""
    return rule(grad), used is True or through_rule(used, node, at)


def picked(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """Like `routed`, but some elements get nothing. A leaf has no use for a mask."""
    return rule(grad), not node.inputs[at].inputs or through_rule(used, node, at)


def weighted(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """The rule multiplies by finite weights, which are 0 just where an element is left out."""
    weights = through_rule(True, node, at)
    return cleared(rule(grad), weights), weights if used is True else through_rule(used, node, at)


def along_axis(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """Each result depends on a whole line of the input, along `axis` or else the last."""
    if used is not True and used.ndim:
        axis, is_kept = node.params.get("axis", -1), used.ndim == node.args[at].ndim
        used = used.any(axis, keepdims=True) if is_kept else np.expand_dims(used, axis)
    return pointwise(rule, grad, used, node, at)


def by_matrix(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """Each result depends on the whole of one matrix in a stack."""
    share = rule(grad)
    if used is not True:
        used = used.any(tuple(range(share.ndim - 2, used.ndim)))[..., None, None]
    return cleared(share, used), used


def entangled(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """Any result may depend on any element."""
    return pointwise(rule, grad, used is True or used.any(), node, at)


def through_rule(used: Array, node: Node, at: int, args: Any = None) -> Any:
    if used is True:
        used = np.broadcast_to(True, node.out.shape)[()]
    return node.op.rules[at](used, node.out, *(args or node.args), **node.params)


def both(used: Array, other: Array) -> Array:
    if used is True:
        return other
    return used if (other := as_mask(other)) is True else used & other


def cleared(share: Array, used: Array) -> Array:
    is_whole = not isinstance(used, Operand) and as_mask(used) is True
    return share if is_whole else zero_nan(share, used)


def _zero_nan(share: Array, used: Array) -> Array:
    return np.where((used == 0) & (share != share), 0, share) if holds_nan(share) else share


# `share`, but 0 where it is NaN and `used` is 0. To a later pass, those elements are left out.
zero_nan = Primitive(
    "zero_nan",
    _zero_nan,
    (lambda grad, out, share, used: grad,),
    masking=scaled,
    elementwise=True,
    chooses=Choice(("{0} == {0}", "{1}"), 0, None),
    aliases=True,
    symbol="",
)
