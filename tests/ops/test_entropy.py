"""Cross-entropy's rule reuses the latest softmax, which must never be another loss's."""

import numpy as np
from scipy.special import softmax

from tests.ops.helpers import close
from tinygrad_lite import Value, nn


def test_losses_of_changed_logits_and_other_axes_keep_their_own_gradients():
    first, second = np.random.default_rng(0).normal(size=(2, 3, 3))
    logits, losses = Value(first), []
    for numbers in (first, second):
        logits.data[:] = numbers
        for axis in (0, 1):
            loss = nn.CrossEntropyLoss(reduction="sum", axis=axis)(logits, np.arange(3))
            losses.append((loss, softmax(numbers, axis) - np.eye(3)))
    for loss, expected in losses * 2:
        logits.grad = None
        loss.backward()
        close(logits.grad, expected)
