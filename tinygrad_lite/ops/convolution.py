"""The convolution of many images, as one operation that never holds all of their windows.

It is `filtered(weight, windows)`, but a 3 × 3 kernel's windows take nine times the images' memory.
So on plain arrays they are made for a band of rows at a time, and made again for the gradient.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Rule
from tinygrad_lite.ops.masking import Masked, through_rule
from tinygrad_lite.ops.products import filtered, times_transposed
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.shapes import reshape
from tinygrad_lite.ops.windows import Pair, add_windows, canvas, fold, pad, unfold, windows_of

BAND = 2**20  # about how many elements the windows of one band have


def positions(shape: tuple[int, ...], kernel: Pair, stride: Pair, padding: Any) -> tuple[int, ...]:
    """The rows, columns and samples of the result."""
    axes = zip(shape[2:], kernel, stride, padding, strict=True)
    return *[(n + sum(margins) - k) // step + 1 for n, k, step, margins in axes], shape[0]


def as_columns(x: Array, **geometry: Any) -> Array:
    """A matrix with a column for each window."""
    windows = unfold(x, fill=0.0, **geometry)
    return reshape(windows, shape=(math.prod(windows.shape[:2]), math.prod(windows.shape[2:])))


def _bands(padded: Array, kernel: Pair, stride: Pair) -> Iterator[tuple[Array, slice]]:
    """Views of the padded images, each with the span of the columns that it gives."""
    channels, height, width, samples = padded.shape
    in_a_row = ((width - kernel[1]) // stride[1] + 1) * samples
    rows = max(1, BAND // (channels * math.prod(kernel) * in_a_row))
    for band, top in enumerate(range(0, height - kernel[0] + 1, rows * stride[0])):
        span = slice(band * rows * in_a_row, (band + 1) * rows * in_a_row)
        yield padded[:, top : top + (rows - 1) * stride[0] + kernel[0]], span


def _banded_columns(x: Array, padding: Any, **window: Pair) -> Iterator[tuple[Array, slice]]:
    for band, span in _bands(pad(x, padding, 0.0), **window):
        windows = windows_of(band, **window)
        yield windows.reshape(math.prod(windows.shape[:2]), -1), span


def _are_plain(*arrays: Array) -> bool:
    return all(type(array) is np.ndarray and array.size for array in arrays)


def _convolve(weight: Array, x: Array, **geometry: Any) -> Array:
    if not _are_plain(weight, x):
        return filtered(weight, as_columns(x, **geometry))
    count = math.prod(positions(x.shape, **geometry))
    out = np.empty((len(weight), count), np.result_type(weight, x))
    for columns, span in _banded_columns(x, **geometry):
        np.matmul(weight, columns, out=out[:, span])
    return out


def _weight_rule(grad: Array, out: Array, weight: Array, x: Array, **geometry: Any) -> Array:
    if not _are_plain(grad, x):
        return grad @ as_columns(x, **geometry).T
    bands = _banded_columns(x, **geometry)
    return sum(times_transposed(grad[:, span], part) for part, span in bands)


def _image_rule(
    grad: Array, out: Array, weight: Array, x: Array, padding: Any, **window: Pair
) -> Array:
    rows, columns, samples = positions(x.shape, padding=padding, **window)
    each = x.shape[1], math.prod(window["kernel"])
    if not _are_plain(grad, weight):
        windows = (weight.T @ grad).reshape(*each, rows, columns, samples)
        return fold(windows, shape=x.shape, padding=padding, **window)
    padded, middle = canvas(x.shape, padding, 0, np.result_type(weight, grad))
    for band, span in _bands(padded, **window):
        add_windows(band, (weight.T @ grad[:, span]).reshape(*each, -1, columns, samples), **window)
    return middle


def _masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    """As in any product, an element is used if it meets a factor that is not a constant 0."""
    args, other = list(node.args), node.args[1 - at]
    is_constant = len(node.tracked_at) == 1
    args[1 - at] = (other != 0).astype(np.float32) if is_constant else np.ones(other.shape, "f")
    return rule(grad), not node.inputs[at].inputs or through_rule(used, node, at, args)


convolve = declare(
    "convolve_images",
    _convolve,
    _weight_rule,
    _image_rule,
    masking=_masking,
    reads="others",
    fused=True,
    symbol="conv2d",
    letter="X",
)
