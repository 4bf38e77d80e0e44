"""Gradient clipping."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Value, current
from tinygrad_lite.nn.arguments import real


def clip_grad_norm_(
    parameters: Value | Iterable[Value], max_norm: float, norm_type: float = 2.0
) -> Any:
    """Scale all gradients alike, so that their joint norm is at most `max_norm`.

    Returns the norm that they had before.
    """
    if max_norm != math.inf:
        max_norm = real("clip_grad_norm_", "max_norm", max_norm)
    if norm_type != math.inf:
        norm_type = real("clip_grad_norm_", "norm_type", norm_type, 1)
    parameters = [parameters] if isinstance(parameters, Value) else list(parameters)
    if not parameters or not all(isinstance(p, Value) for p in parameters):
        raise ValueError(
            "clip_grad_norm_ got no parameters. Pass model.parameters(), and call it afresh at "
            "each step, since one pass uses it up."
        )
    read, write = current().read, current().write
    grads = {p.node: read(p.node, "grad") for p in parameters if p.size}
    grads = {node: grad for node, grad in grads.items() if grad is not None}
    if not grads:
        return np.float64(0)

    sizes = abs(np.concatenate([grad.reshape(-1) for grad in grads.values()]))
    norm = peak = sizes.max()
    if norm_type != math.inf:  # measured against the peak, exploding gradients cannot overflow
        relative = sizes / np.where(peak == 0, 1, peak)
        norm = peak * (relative**norm_type).sum() ** (1 / norm_type)
    factor = np.minimum(max_norm / (norm + 1e-6), 1)
    for node, grad in grads.items():
        write(node, "grad", grad * factor.astype(grad.dtype))
    return norm
