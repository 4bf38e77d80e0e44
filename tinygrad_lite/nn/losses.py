"""Losses."""

from typing import Any

import numpy as np

from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.activations import log_softmax_op, softmax_op
from tinygrad_lite.ops.arithmetic import scale
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.protocol.convert import as_operand

cross_entropy = declare(
    "cross_entropy",
    lambda logits, target: (
        -(np.where(target == 0, 0, log_softmax_op.forward(logits, -1)) * target).sum(axis=-1)
    ),
    lambda grad, out, logits, target: (
        grad[..., None]
        * (softmax_op(logits, axis=-1) * target.sum(axis=-1, keepdims=True) - target)
    ),
    lambda grad, out, logits, target: -scale(log_softmax_op(logits, axis=-1), grad[..., None]),
    fused=True,
)


class MSELoss(Module):
    def forward(self, prediction: Any, target: Any) -> Any:
        if prediction.shape != np.shape(target):
            raise ValueError(f"MSELoss: shapes {prediction.shape} and {np.shape(target)} differ")
        return ((prediction - target) ** 2).mean()


class CrossEntropyLoss(Module):
    def forward(self, logits: Any, target: Any) -> Any:
        target = as_operand(target, "CrossEntropyLoss")
        if target.shape != logits.shape:
            labels, target = target, target[..., None] == np.arange(logits.shape[-1])
            require(np.count_nonzero(target) == labels.size, labels, complaint=_bad_label)
        return cross_entropy(logits, target.astype(logits.dtype)).mean()


def _bad_label(labels: Any) -> str:
    return f"CrossEntropyLoss: a label in {labels} is not a class index"
