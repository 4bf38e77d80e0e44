"""Cross-entropies. Composed from log and exp, each would meet 0 · ∞ where a model is certain."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Array
from tinygrad_lite.ops.activations import log_softmax_op, sigmoid_op, softmax_op
from tinygrad_lite.ops.masking import along_axis
from tinygrad_lite.ops.reductions import with_axes_kept
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.rows import ones


def weighted(terms: Array, weights: Array) -> Array:
    """`terms * weights`, where a weight of 0 leaves out even an infinite term."""
    if weights.dtype == bool:
        return np.where(weights, terms, 0)
    return np.where((weights == 0) & (abs(terms) == math.inf), 0, terms) * weights


def _plain_softmax(logits: Array, axis: int) -> Array | None:
    """The textbook formula, in a third of the time, for a matrix in which it cannot overflow."""
    if type(logits) is not np.ndarray or logits.ndim != 2 or axis != 1 or logits.itemsize < 4:
        return None
    sizes = abs(logits)
    if not (sizes.size and sizes.item(sizes.argmax()) < 32):  # argmax is quicker than max
        return None
    powers = np.exp(logits)
    powers /= powers.dot(ones((logits.shape[1], 1), logits.dtype))
    return powers


def _cross_entropy(logits: Array, target: Array, axis: int, divisor: float | None) -> Array:
    if type(target) is np.ndarray and target.dtype == bool:
        predicted = _plain_softmax(logits, axis)
        if predicted is not None:
            logs = np.log(predicted[target])
            loss = 0 - (logs if divisor is None else np.add.reduce(logs) / divisor)
            return loss, predicted  # a residual, which spares the rule from computing it again
    terms = weighted(log_softmax_op.forward(logits, axis), target)
    return 0 - (terms.sum(axis=axis) if divisor is None else terms.sum() / divisor)


def _for_each_class(grad: Array, logits: Array, axis: int, divisor: float | None) -> Array:
    return with_axes_kept(grad, logits, axis, False) if divisor is None else grad / divisor


def _logits_rule(
    grad: Array, out: Array, logits: Array, target: Array, *saved: Array, axis: int, divisor: Any
) -> Array:
    predicted = saved[1] if saved else softmax_op(logits, axis=axis)
    if target.dtype != bool:  # class weights make a row's total differ from 1
        predicted = predicted * target.sum(axis=axis, keepdims=True)
    return (predicted - target) * _for_each_class(grad, logits, axis, divisor)


def _target_rule(
    grad: Array, out: Array, logits: Array, target: Array, *saved: Array, axis: int, divisor: Any
) -> Array:
    return -log_softmax_op(logits, axis=axis) * _for_each_class(grad, logits, axis, divisor)


# −Σ target · log_softmax(logits) along `axis`. A boolean target marks exactly one class in each
# row. With a `divisor`, the result is the sum over all rows divided by it.
cross_entropy = declare(
    "cross_entropy",
    _cross_entropy,
    _logits_rule,
    _target_rule,
    masking=along_axis,
    fused=True,
    letter="Y",
)

LOG_FLOOR = -100.0


def _floored_logs(p: Array) -> tuple[Array, Array]:
    """log p and log(1 − p), neither below the floor."""
    log_p = np.where(p == 0, LOG_FLOOR, np.maximum(np.log(np.where(p == 0, 1, p)), LOG_FLOOR))
    return log_p, np.where(p == 1, LOG_FLOOR, np.log1p(-np.where(p == 1, 0, p)))


def _binary(p: Array, target: Array) -> Array:
    log_yes, log_no = _floored_logs(p)
    return 0 - target * log_yes - (1 - target) * log_no


def _probability_rule(grad: Array, out: Array, p: Array, target: Array) -> Array:
    # Where a log is floored, PyTorch's 1e-12 stands in, so the push is finite but not lost.
    least = max(math.exp(LOG_FLOOR), float(np.finfo(p.dtype).tiny))
    yes, no = np.where(p < least, 1e-12, p), np.where(p == 1, 1e-12, 1 - p)
    return grad * ((1 - target) / no - target / yes)


def _binary_target_rule(grad: Array, out: Array, p: Array, target: Array) -> Array:
    log_yes, log_no = _floored_logs(p)
    return grad * (log_no - log_yes)


binary_cross_entropy = declare(
    "binary_cross_entropy",
    _binary,
    _probability_rule,
    _binary_target_rule,
    elementwise=True,
    fused=True,
    letter="Y",
)

# softplus(x) − target · x, arranged so that no two large numbers are subtracted.
logistic_loss = declare(
    "logistic_loss",
    lambda x, target: np.log1p(np.exp(-abs(x))) + weighted(x, (x > 0) - target),
    lambda grad, out, x, target: grad * (sigmoid_op(x) - target),
    lambda grad, out, x, target: -grad * x,
    elementwise=True,
    fused=True,
    letter="Y",
)
