"""Losses for choosing one class of several."""

import functools
import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_lite.core import Array, Operand, Value, as_operand, unwrapped
from tinygrad_lite.nn.arguments import all_index, first_offender, floats, real, title
from tinygrad_lite.nn.losses import Loss, made_by
from tinygrad_lite.ops.activations import softmax_op
from tinygrad_lite.ops.entropy import cross_entropy, weighted
from tinygrad_lite.ops.logic import require


@functools.lru_cache(maxsize=8)
def _identity(classes: int) -> Array:
    return np.eye(classes, dtype=bool)


def _are_all(kept: Array) -> bool:
    """Under `jit` a later batch may differ, so the answer is no unless it can be assumed."""
    whole = np.count_nonzero(kept) == kept.size
    if isinstance(whole, Operand):
        return hasattr(whole, "_is_assumed") and whole._is_assumed()
    return bool(whole)


class _ClassLoss(Loss):
    """−Σ target · log probability over the classes, which lie along `axis` of the scores.

    The default is PyTorch's, axis 1. A label equal to `ignore_index`, such as padding, has a loss
    of 0 and does not count toward the mean.
    """

    label_smoothing = 0.0
    ignore_index = -100  # which pickles of the first release lack

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        axis: int | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        if not isinstance(ignore_index, Integral):
            raise ValueError(f"{title(self)}: ignore_index is one label, not {ignore_index!r}")
        self.ignore_index = int(ignore_index)
        self.weight: Value | None = self._weights("weight", weight)
        self.axis: int | None = axis

    def _total(self, scores: Array, target: Array, axis: int, divisor: float | None) -> Any:
        """One loss for each sample or, with a `divisor`, their sum divided by it."""
        terms = weighted(scores, target)
        return 0 - (terms.sum(axis=axis) if divisor is None else terms.sum() / divisor)

    def forward(self, scores: Any, target: Any) -> Value:
        scores, target = floats(self, scores), as_operand(target, title(self))
        shape = scores.shape
        axis = self._class_axis(shape, target.shape)
        self._refuse_empty(scores)
        labels = kept = None
        if target.shape == shape:
            target = self._distributions(floats(self, target, scores), axis)
        else:
            labels = target
            target, kept = self._one_hot(labels, shape, axis)
        if smoothing := self.label_smoothing:
            target = target.astype(scores.dtype) * (1 - smoothing) + smoothing / shape[axis]
        if self.weight is not None:
            target = target.astype(scores.dtype) * self._class_weights(self.weight, scores, axis)

        if kept is None and (labels is None or self.weight is None):  # all samples count alike
            divisors = {"mean": math.prod(shape) // shape[axis], "sum": 1, "none": None}
            return self._total(scores, target, axis, divisors[self.reduction])
        losses = self._total(scores, target, axis, None)
        losses = losses if kept is None else np.where(kept, losses, 0)
        if self.reduction != "mean":
            return self._reduce(losses)
        divisor = self._divisor(labels).astype(scores.dtype)
        require(divisor > 0, complaint=self._no_weight)
        return losses.sum() / divisor

    def _divisor(self, labels: Array) -> Array:
        """What the mean divides by, as in PyTorch: the weight of the labels that count."""
        kept = labels != self.ignore_index
        weight: Array = self.weight
        if weight is None:
            return kept.sum()
        if not (weight.requires_grad or isinstance(labels, Operand)):
            weight = unwrapped(weight)  # plain arrays are quicker
        return (weight[np.where(kept, labels, 0).astype(int)] * kept).sum()

    def _class_axis(self, shape: tuple[int, ...], target_shape: tuple[int, ...]) -> int:
        axis = 1 if len(shape) > 1 else 0
        if self.axis is not None:
            axis = normalize_axis_index(self.axis, len(shape), title(self))
        elif len(shape) > 2 and target_shape == shape[:-1] == (shape[0], *shape[2:]):
            raise ValueError(
                f"{title(self)}: with scores of shape {shape}, the labels fit classes on axis 1 "
                "and on the last axis alike. Say which with axis=1 or axis=-1."
            )
        if not shape or shape[axis] < 2:
            raise ValueError(
                f"{title(self)} needs a score for each of two or more classes, but got shape "
                f"{shape}. For a model with one output, use nn.BCEWithLogitsLoss."
            )
        return axis

    def _one_hot(self, labels: Array, shape: tuple[int, ...], axis: int) -> tuple[Array, Array]:
        """The labels as one-hot rows, and which of them count, or None if all do."""
        before, classes, after = shape[:axis], shape[axis], shape[axis + 1 :]
        if labels.shape != before + after:
            remedy = "Pass axis=-1 if the classes are last." if after else ""
            raise ValueError(
                f"{title(self)}: scores of shape {shape}, with the classes on axis {axis}, need "
                f"labels of shape {before + after} or one-hot targets of shape {shape}, but got "
                f"{labels.shape}. {remedy or 'Flatten a column of labels with .ravel().'}"
            )
        kept, are_classes = None, all_index(labels, classes)
        if 0 <= self.ignore_index < classes or not are_classes:
            kept = labels != self.ignore_index
            if _are_all(unwrapped(kept)):
                kept = None
            else:
                labels = np.where(kept, labels, 0)  # any class will do: its loss is left out
        if not after and classes <= 256 and (are_classes or all_index(labels, classes)):
            return _identity(classes).take(labels, 0), kept
        numbers = np.arange(classes).reshape(classes, *[1] * len(after))
        one_hot = labels.reshape((*before, 1, *after)) == numbers
        # A label that is negative, too large, fractional or NaN matches no class.
        require(np.count_nonzero(one_hot) == labels.size, labels, classes, complaint=self._no_class)
        return one_hot, kept

    def _no_class(self, labels: Array, classes: int) -> str:
        culprit = first_offender(np.isin(labels, np.arange(classes)), labels)
        return (
            f"{title(self)}: labels must be whole numbers from 0 to {classes - 1}, but got "
            f"{culprit}. Number the classes from 0, and give the model one output for each. "
            "For a label that marks padding, pass it as ignore_index."
        )

    def _no_weight(self) -> str:
        return (
            f"{title(self)}: every label in this batch is ignored or has a weight of 0, so there "
            "is no mean. Use reduction='sum', or leave those samples out."
        )

    def _distributions(self, target: Array, axis: int) -> Array:
        if self.ignore_index >= 0:
            raise ValueError(
                f"{title(self)}: ignore_index needs class labels, but the target has the scores' "
                "shape. Pass target.argmax(axis)."
            )
        rule = "a target with the scores' shape holds"
        remedy = (
            f"Give class labels with one axis fewer, or axis= if the classes are not on {axis}."
        )
        self._check(target >= 0, target, f"{rule} probabilities", remedy)
        totals = target.sum(axis=axis)
        self._check(totals < 1.02, totals, f"{rule} rows that add up to at most 1", remedy)
        return target

    def _class_weights(self, weight: Value, scores: Array, axis: int) -> Array:
        if weight.shape != (scores.shape[axis],):
            raise ValueError(
                f"{title(self)}: weight has shape {weight.shape}, but scores of shape "
                f"{scores.shape} need one weight for each of {scores.shape[axis]} classes"
            )
        return weight.astype(scores.dtype).reshape(-1, *[1] * (scores.ndim - axis - 1))


class NLLLoss(_ClassLoss):
    """The negative log-likelihood of the labels, given log-probabilities from `LogSoftmax`."""

    def _total(self, scores: Array, target: Array, axis: int, divisor: float | None) -> Any:
        if made_by(scores, softmax_op):
            raise ValueError(
                "NLLLoss takes log-probabilities, but got the output of a softmax. End the model "
                "with nn.LogSoftmax instead."
            )
        return super()._total(scores, target, axis, divisor)


class CrossEntropyLoss(_ClassLoss):
    """Softmax and negative log-likelihood in one, for raw scores of shape (samples, classes).

    The target is class labels of shape (samples,), or probabilities, such as one-hot rows, of the
    scores' shape. With `from_logits=False` the scores are probabilities already.
    """

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        from_logits: bool = True,
        axis: int | None = None,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction, axis=axis)
        self.label_smoothing = real(self, "label_smoothing", label_smoothing, 0, 1)
        self.from_logits = from_logits

    def _total(self, scores: Array, target: Array, axis: int, divisor: float | None) -> Any:
        if not self.from_logits:
            self._check_probabilities(scores, "For raw scores, leave from_logits=True.")
            logs = np.where(scores == 0, -np.inf, np.log(np.where(scores == 0, 1, scores)))
            return super()._total(logs, target, axis, divisor)
        if made_by(scores, softmax_op):
            raise ValueError(
                "CrossEntropyLoss got the output of a softmax, which it would apply a second time. "
                "Remove the model's last softmax, or pass from_logits=False."
            )
        return cross_entropy(scores, target, axis=axis, divisor=divisor)
