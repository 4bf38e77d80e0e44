"""Losses that compare a prediction with a target of the same shape, element by element."""

from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, Value
from tinygrad_lite.nn.arguments import first_offender, floats, real, title
from tinygrad_lite.nn.members import Buffer
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.activations import sigmoid_op
from tinygrad_lite.ops.entropy import binary_cross_entropy, logistic_loss
from tinygrad_lite.ops.logic import require


def made_by(x: Array, op: Primitive) -> bool:
    """Is `x` the result of `op`, perhaps reshaped or indexed since?"""
    if not isinstance(x, Value):
        return False
    node = x.node
    while node.inputs and node.op.rearranges:
        node = node.inputs[0]
    return node.op is op


class Loss(Module):
    """`reduction` is "mean", "sum", or "none" for one loss for each element."""

    def __init__(self, *, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(
                f"{title(self)}: reduction is 'mean', 'sum' or 'none', not {reduction!r}"
            )
        self.reduction = reduction

    def _reduce(self, losses: Array) -> Any:
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def _refuse_empty(self, prediction: Array) -> None:
        if self.reduction == "mean" and 0 in prediction.shape:
            raise ValueError(
                f"{title(self)}: a prediction of shape {prediction.shape} is empty, so it has no "
                "mean. Skip this batch, or use reduction='sum'."
            )

    def _weights(self, name: str, weights: Any) -> Buffer | None:
        if weights is None:
            return None
        buffer = Buffer(floats(self, weights))
        if not np.all(np.isfinite(buffer) & (buffer >= 0)):
            raise ValueError(f"{title(self)}: {name} must be finite and at least 0, not {weights}")
        return buffer

    def _check(self, holds: Array, data: Array, rule: str, remedy: str) -> None:
        def complaint(holds: Array, data: Array) -> str:
            return f"{title(self)}: {rule}, but got {first_offender(holds, data)}. {remedy}"

        require(holds, holds, data, complaint=complaint)

    def _check_probabilities(self, p: Array, remedy: str) -> None:
        # NaN passes, and makes the loss NaN: it means that training diverged, not a wrong call.
        self._check(~((p < 0) | (p > 1)), p, "predictions must lie between 0 and 1", remedy)


class _Elementwise(Loss):
    def _each(self, prediction: Array, target: Array) -> Array:
        raise NotImplementedError

    def forward(self, prediction: Any, target: Any) -> Value:
        prediction = floats(self, prediction)
        target = floats(self, target, prediction)
        if prediction.shape != target.shape:
            raise ValueError(
                f"{title(self)}: the prediction has shape {prediction.shape} and the target "
                f"{target.shape}. Broadcasting would compare the wrong pairs, so give them one "
                "shape, for example with target[:, None] for a model with one output."
            )
        self._refuse_empty(prediction)
        return self._reduce(self._each(prediction, target))


class MSELoss(_Elementwise):
    """(prediction − target)²."""

    def _each(self, prediction: Array, target: Array) -> Array:
        return (prediction - target) ** 2


class L1Loss(_Elementwise):
    """|prediction − target|."""

    def _each(self, prediction: Array, target: Array) -> Array:
        return abs(prediction - target)


class SmoothL1Loss(_Elementwise):
    """A parabola for errors below `beta`, continued by straight lines of slope 1."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = real(self, "beta", beta)

    def _each(self, prediction: Array, target: Array) -> Array:
        error = prediction - target
        size = abs(error)
        if self.beta == 0:
            return size
        near = size < self.beta
        small = np.where(near, error, 0)  # the square of a large error might overflow
        return np.where(near, small**2 * (0.5 / self.beta), size - 0.5 * self.beta)


class PerceptronLoss(_Elementwise):
    """max(0, −label · score) for labels of ±1. Summed, as here by default, gradient descent on it
    is the perceptron rule."""

    def __init__(self, *, reduction: str = "sum") -> None:
        super().__init__(reduction=reduction)

    def _each(self, prediction: Array, target: Array) -> Array:
        remedy = "Convert labels of 0 and 1 with 2 * y - 1."
        self._check(abs(target) == 1, target, "labels must be -1 or +1", remedy)
        margin = target * prediction
        # A point on the boundary takes the full step, or weights of zero would never move.
        return np.where(margin > 0, 0, 0 - margin)


class _Binary(_Elementwise):
    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.weight = self._weights("weight", weight)

    def _check_target(self, target: Array) -> None:
        remedy = "Convert labels of -1 and +1 with (y + 1) / 2."
        self._check((target >= 0) & (target <= 1), target, "targets must be from 0 to 1", remedy)

    def _times(self, array: Array, weight: Array) -> Array:
        if weight is None:
            return array
        product = array * weight.astype(array.dtype)
        if product.shape != array.shape:
            raise ValueError(
                f"{title(self)}: a weight of shape {weight.shape} would stretch the target's "
                f"shape {array.shape}. Give one weight for each column, or the target's shape."
            )
        return product


class BCELoss(_Binary):
    """Binary cross-entropy of probabilities. As in PyTorch, each log is floored at −100."""

    def _each(self, prediction: Array, target: Array) -> Array:
        self._check_probabilities(prediction, "For raw scores, use nn.BCEWithLogitsLoss.")
        self._check_target(target)
        return self._times(binary_cross_entropy(prediction, target), self.weight)


class BCEWithLogitsLoss(_Binary):
    """A sigmoid and `BCELoss` in one, exact at any score. `pos_weight` scales the positives."""

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.pos_weight = self._weights("pos_weight", pos_weight)

    def _each(self, prediction: Array, target: Array) -> Array:
        if made_by(prediction, sigmoid_op):
            raise ValueError(
                "BCEWithLogitsLoss got the output of a sigmoid, which it would apply a second "
                "time. Remove the model's last sigmoid, or use nn.BCELoss."
            )
        self._check_target(target)
        if self.pos_weight is None:
            return self._times(logistic_loss(prediction, target), self.weight)
        # The two terms' weights no longer add up to 1, so take their total out as a factor.
        positive = self._times(target, self.pos_weight)
        total = positive + (1 - target)
        losses = total * logistic_loss(prediction, positive / np.where(total == 0, 1, total))
        return self._times(losses, self.weight)
