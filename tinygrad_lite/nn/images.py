"""Convolution and pooling, for images of shape (samples, channels, height, width)."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value
from tinygrad_lite.nn.arguments import float_type, floats, title, whole
from tinygrad_lite.nn.layers import weight_and_bias
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.convolution import BAND, as_columns, convolve, positions
from tinygrad_lite.ops.products import filtered
from tinygrad_lite.ops.shapes import reshape, transpose
from tinygrad_lite.ops.windows import Padding, Pair, unfold, window_max

Size = int | Sequence[int]


class _Sliding(Module):
    """Slides a window over each image. Subclasses say what becomes of the windows."""

    kernel_size: Pair
    stride: Pair
    padding: Pair | str

    def _pair(self, name: str, size: Size, least: int = 1) -> Pair:
        both = size if isinstance(size, Sequence) and len(size) == 2 else (size, size)
        return whole(self, name, both[0], least), whole(self, name, both[1], least)

    def _margins(self) -> Padding:
        if isinstance(self.padding, str):
            tall, wide = self.kernel_size  # an even kernel gets its extra pixel after the image
            return ((tall - 1) // 2, tall // 2), ((wide - 1) // 2, wide // 2)
        vertical, horizontal = self.padding
        return (vertical, vertical), (horizontal, horizontal)

    def extra_repr(self) -> str:
        return re.sub(r"\((\d+), \1\)", r"\1", super().extra_repr())  # (5, 5) as 5

    def _slide(self, x: Array, **geometry: Any) -> Array:
        """From images to (channels, rows, columns, samples)."""
        raise NotImplementedError

    def forward(self, x: Any) -> Value:
        x, margins = floats(self, x), self._margins()
        least = tuple(k - sum(margin) for k, margin in zip(self.kernel_size, margins, strict=True))
        if x.ndim not in (3, 4) or x.shape[-2] < least[0] or x.shape[-1] < least[1]:
            raise ValueError(
                f"{title(self)} needs shape (samples, channels, height, width), with images of at "
                f"least {least}, but got {x.shape}. Reshape the input, or add padding."
            )
        batch = x if x.ndim == 4 else x[None]
        out = self._slide(batch, kernel=self.kernel_size, stride=self.stride, padding=margins)
        images = transpose(out, axes=(3, 0, 1, 2))
        return images if x.ndim == 4 else images[0]


class Conv2d(_Sliding):
    """Convolution with a weight of shape (out_channels, in_channels, height, width).

    `padding` is a number of zeros for each side, or "same" to keep the size of the image.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        *,
        bias: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        self.in_channels = whole(self, "in_channels", in_channels)
        self.out_channels = whole(self, "out_channels", out_channels)
        self.kernel_size = self._pair("kernel_size", kernel_size)
        self.stride = self._pair("stride", stride)
        if not isinstance(padding, str):
            self.padding = self._pair("padding", padding, 0)
        elif padding == "valid" or (padding == "same" and self.stride == (1, 1)):
            self.padding = "same" if padding == "same" else (0, 0)
        else:
            raise ValueError(
                f"Conv2d: padding is a number, 'valid', or with stride 1 'same', not {padding!r}"
            )
        shape = (out_channels, in_channels, *self.kernel_size)
        self.weight, self.bias = weight_and_bias(shape, bias, float_type(self, dtype))

    def forward(self, x: Any) -> Value:
        x = floats(self, x, self.weight)
        if x.shape[-3:-2] != (self.in_channels,):
            raise ValueError(
                f"Conv2d needs shape (samples, {self.in_channels}, height, width), but got "
                f"{x.shape}. Add a missing channel axis with x[:, None], move a last one with "
                "x.transpose(0, 3, 1, 2), or change in_channels."
            )
        # The graph copies plain arrays. Better the images now than their many windows later.
        return super().forward(x if isinstance(x, Value) else Value(x, requires_grad=False))

    def _slide(self, x: Array, **geometry: Any) -> Array:
        weight, shape = self.weight.reshape(self.out_channels, -1), positions(x.shape, **geometry)
        if weight.shape[1] * math.prod(shape) > 2 * BAND:  # fewer windows are quicker kept
            out = convolve(weight, x, **geometry)
        else:
            out = filtered(weight, as_columns(x, **geometry))
        if self.bias is not None:
            out = out + self.bias.reshape(-1, 1)
        return reshape(out, shape=(self.out_channels, *shape))


class _Pool(_Sliding):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self.kernel_size = self._pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else self._pair("stride", stride)
        self.padding = self._pair("padding", padding, 0)
        if any(2 * pad > size for pad, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(
                f"{title(self)}: padding {self.padding} must be at most half of kernel_size "
                f"{self.kernel_size}"
            )


class MaxPool2d(_Pool):
    """The largest pixel of each window. Of several that tie, the first gets the gradient."""

    def _slide(self, x: Array, **geometry: Any) -> Array:
        windows = unfold(x, fill=-math.inf, **geometry)
        if self.padding == (0, 0):
            return window_max(windows, True)
        inside = unfold(np.ones((1, 1, *x.shape[2:]), bool), fill=False, **geometry)
        return window_max(windows, inside)


class AvgPool2d(_Pool):
    """The mean of each window, counting its padding as zeros."""

    def _slide(self, x: Array, **geometry: Any) -> Array:
        return unfold(x, fill=0.0, **geometry).mean(axis=1)
