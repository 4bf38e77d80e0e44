"""Standardising along axes, the heart of layer and batch normalisation, as one node for speed."""

import numpy as np

from tinygrad_lite.core import Array
from tinygrad_lite.ops.masking import along_axis
from tinygrad_lite.ops.reductions import count
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.rows import summed


def _mean(x: Array, axis: tuple[int, ...]) -> Array:
    return summed(x, axis) / count(x, axis)


def moments(x: Array, axis: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The mean, the deviations from it, and the variance. The axes are kept."""
    mean = _mean(x, axis)
    deviations = x - mean
    return mean, deviations, _mean(deviations * deviations, axis)


def _standardize(x: Array, axis: tuple[int, ...], eps: float) -> Array:
    _, deviations, variance = moments(x, axis)
    return deviations / np.sqrt(variance + eps)


def _standardize_rule(
    grad: Array, out: Array, x: Array, axis: tuple[int, ...], eps: float
) -> Array:
    # Each element also moves the mean and the variance, which gives the second and third terms.
    share = grad - _mean(grad, axis) - out * _mean(grad * out, axis)
    return share / np.sqrt(moments(x, axis)[2] + eps)


standardize = declare(
    "standardize", _standardize, _standardize_rule, masking=along_axis, fused=True
)
