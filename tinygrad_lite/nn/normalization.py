"""Layers that standardise their input, then give it a learned scale and shift."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value, unwrapped
from tinygrad_lite.nn.arguments import float_type, floats, real, whole
from tinygrad_lite.nn.module import Buffer, Module, Parameter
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


class BatchNorm1d(Module):
    """Standardise each feature of (samples, features) or (samples, features, length).

    Training uses the batch's mean and variance, and keeps running averages of them for `eval()`.
    """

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
        if x.ndim not in (2, 3) or x.shape[1] != features:
            raise ValueError(
                f"BatchNorm1d({features}) needs shape (samples, {features}) or (samples, "
                f"{features}, length), but got {x.shape}. Put the features on axis 1."
            )

        def per_feature(vector: Array) -> Array:
            return vector if x.ndim == 2 else vector.reshape(features, 1)

        if self.training:
            axis = (0,) if x.ndim == 2 else (0, 2)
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
                f"BatchNorm1d needs at least two samples to train on, but got shape {batch.shape}. "
                "Call model.eval() to predict, or leave out a last batch of one: drop_last=True."
            )
        mean, _, variance = moments(batch, axis)
        unbiased = variance * (count / (count - 1))
        for average, latest in ((self.running_mean, mean), (self.running_var, unbiased)):
            average.data = (1 - self.momentum) * unwrapped(
                average
            ) + self.momentum * latest.reshape(-1)
        self.num_batches_tracked.data = unwrapped(self.num_batches_tracked) + 1
