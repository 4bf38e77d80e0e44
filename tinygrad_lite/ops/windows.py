"""Sliding windows over images. Laid out as columns, they make a convolution one matrix product.

Images are (samples, channels, height, width), and windows (channels, place in the window, rows,
columns, samples). With the samples last, NumPy's inner loops run over long, unbroken stretches.
"""

import itertools
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive
from tinygrad_lite.ops.masking import picked, weighted
from tinygrad_lite.ops.registry import declare

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]  # (above, below), (left, right)


def canvas(shape: tuple[int, ...], padding: Padding, fill: float, dtype: Any) -> tuple[Any, Any]:
    """A padded array with the samples last, and the view of its middle as images."""
    (samples, channels, height, width), ((above, below), (left, right)) = shape, padding
    padded = np.full((channels, above + height + below, left + width + right, samples), fill, dtype)
    return padded, padded[:, above : above + height, left : left + width].transpose(3, 0, 1, 2)


def _places(padded: Array, kernel: Pair, stride: Pair) -> list[Array]:
    """For each place in the window, a view of the pixels that it visits."""
    rows, columns = padded.shape[1] - kernel[0] + 1, padded.shape[2] - kernel[1] + 1
    return [
        padded[:, top : top + rows : stride[0], left : left + columns : stride[1]]
        for top, left in itertools.product(*map(range, kernel))
    ]


def pad(x: Array, padding: Padding, fill: float) -> Array:
    """The padded images, with the samples last."""
    padded = x.transpose(1, 2, 3, 0)
    if any(map(any, padding)) or not padded.flags.c_contiguous:
        padded, middle = canvas(x.shape, padding, fill, x.dtype)
        middle[...] = x
    return padded


def windows_of(padded: Array, kernel: Pair, stride: Pair) -> Array:
    places = _places(padded, kernel, stride)
    windows = np.empty((len(padded), len(places), *places[0].shape[1:]), padded.dtype)
    for place, pixels in enumerate(places):
        windows[:, place] = pixels
    return windows


def add_windows(padded: Array, windows: Array, kernel: Pair, stride: Pair) -> None:
    for place, pixels in enumerate(_places(padded, kernel, stride)):
        pixels += windows[:, place]


def _fold(
    windows: Array, shape: tuple[int, ...], kernel: Pair, stride: Pair, padding: Padding
) -> Array:
    padded, middle = canvas(shape, padding, 0, windows.dtype)
    add_windows(padded, windows, kernel, stride)
    return middle


# `unfold` copies each pixel into every window that covers it, and `fold` adds the copies up
# again. So each is the other's derivative.
unfold = declare(
    "unfold",
    lambda x, kernel, stride, padding, fill: windows_of(pad(x, padding, fill), kernel, stride),
    lambda grad, out, x, fill, **geometry: fold(grad, shape=x.shape, **geometry),
    reads="shapes",
    masking=picked,
)
fold: Primitive = declare(
    "fold",
    _fold,
    lambda grad, out, windows, shape, **geometry: unfold(grad, fill=0.0, **geometry),
    masking=picked,
)


def _first_winners(windows: Array, peak: Array, inside: Array) -> Array:
    winners = windows == peak[:, None]
    if inside is not True:  # the padding ties with pixels of −∞
        winners &= inside
    if np.isnan(peak).any():
        winners |= np.isnan(windows)
    taken = winners[:, 0].copy()
    for place in range(1, windows.shape[1]):
        winners[:, place] &= ~taken
        taken |= winners[:, place]
    return winners


# The largest pixel of each window. Unlike np.max, it gives a tie's gradient to the first alone.
# `inside` says which places hold pixels and not padding, or is True if all do.
first_winners = declare("first_winners", _first_winners)
window_max = declare(
    "window_max",
    lambda windows, inside: windows.max(axis=1),
    lambda grad, out, windows, inside: grad[:, None] * first_winners(windows, out, inside),
    masking=weighted,
)
