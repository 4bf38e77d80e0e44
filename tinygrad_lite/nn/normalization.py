"""Layers that standardise their input, then give it a learned scale and shift."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from tinygrad_lite.core import Array, Value, unwrapped
from tinygrad_lite.nn.arguments import float_type, floats, real, title, whole
from tinygrad_lite.nn.members import Buffer, Parameter
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.standardize import moments, standardize


class LayerNorm(Module):
    """Standardise each sample over its last axes, whose lengths are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        lengths = normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
        self.normalized_shape = tuple(whole(self, "normalized_shape", n) for n in lengths)
        self.eps, self.elementwise_affine = real(self, "eps", eps), elementwise_affine
        ones = np.ones(self.normalized_shape, float_type(self, dtype))
        self.weight = Parameter(ones) if elementwise_affine else None
        self.bias = Parameter(0 * ones) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Value:
        x, count = floats(self, x, self.weight), len(self.normalized_shape)
        if x.shape[-count:] != self.normalized_shape:
            raise ValueError(
                f"LayerNorm needs a shape that ends in {self.normalized_shape}, but got {x.shape}. "
                "Put the features last, or change normalized_shape."
            )
        x = standardize(x, axis=tuple(range(x.ndim - count, x.ndim)), eps=self.eps)
        x = x if self.weight is None else x * self.weight
        return x if self.bias is None else x + self.bias


class _BatchNorm(Module):
    """Training uses the batch's mean and variance, and keeps their running averages for `eval`."""

    _layouts: ClassVar[dict[int, str]]  # the shapes that it takes, by their number of axes

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        self.num_features, self.affine = whole(self, "num_features", num_features), affine
        self.eps, self.momentum = real(self, "eps", eps), real(self, "momentum", momentum, 0, 1)
        ones = np.ones(num_features, float_type(self, dtype))
        self.weight = Parameter(ones) if affine else None
        self.bias = Parameter(0 * ones) if affine else None
        self.running_mean, self.running_var = Buffer(0 * ones), Buffer(ones)
        self.num_batches_tracked = Buffer(0, dtype=np.int64)

    def forward(self, x: Any) -> Value:
        x, features = floats(self, x, self.running_mean), self.num_features
        if x.ndim not in self._layouts or x.shape[1] != features:
            shapes = " or ".join(layout.format(features) for layout in self._layouts.values())
            raise ValueError(
                f"{title(self)}({features}) needs shape {shapes}, but got {x.shape}. "
                "Put the features on axis 1."
            )

        def per_feature(vector: Array) -> Array:
            return vector if x.ndim == 2 else vector.reshape(features, *[1] * (x.ndim - 2))

        if self.training:
            axis = (0, *range(2, x.ndim))
            self._track(unwrapped(x), axis)
            out = standardize(x, axis=axis, eps=self.eps)
        else:
            spread = np.sqrt(self.running_var + self.eps)
            out = (x - per_feature(self.running_mean)) / per_feature(spread)
        return out * per_feature(self.weight) + per_feature(self.bias) if self.affine else out

    def _track(self, batch: Array, axis: tuple[int, ...]) -> None:
        count = batch.size // self.num_features
        if count < 2:
            raise ValueError(
                f"{title(self)} needs at least two samples to train on, but got shape "
                f"{batch.shape}. Call model.eval() to predict, or leave out a last batch of one: "
                "drop_last=True."
            )
        mean, _, variance = moments(batch, axis)
        unbiased, share = variance * (count / (count - 1)), self.momentum
        for average, latest in ((self.running_mean, mean), (self.running_var, unbiased)):
            average.data = (1 - share) * unwrapped(average) + share * latest.reshape(-1)
        self.num_batches_tracked.data = unwrapped(self.num_batches_tracked) + 1


class BatchNorm1d(_BatchNorm):
    """Standardise each feature over the samples, and along the length if there is one."""

    _layouts: ClassVar = {2: "(samples, {})", 3: "(samples, {}, length)"}


class BatchNorm2d(_BatchNorm):
    """Standardise each channel over all the pixels of a batch of images."""

    _layouts: ClassVar = {4: "(samples, {}, height, width)"}
