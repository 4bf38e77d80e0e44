"""Layers with weights, and the container that chains them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_lite.nn.module import Module, Parameter
from tinygrad_lite.ops.products import linear
from tinygrad_lite.ops.random import generator
from tinygrad_lite.protocol.convert import as_operand


class Sequential(Module):
    """Layers applied one after another, named 0, 1, 2 and so on."""

    def __init__(self, *layers: Any) -> None:
        for position, layer in enumerate(layers):
            setattr(self, str(position), layer)

    def __iter__(self) -> Iterator[Any]:
        return (layer for name, layer in vars(self).items() if name.isdigit())

    def __getitem__(self, position: int) -> Any:
        return list(self)[position]

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


class Linear(Module):
    """`x @ weight.T + bias`, from (..., in_features) to (..., out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: Any = np.float64
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        bound = 1 / math.sqrt(in_features)
        draw = generator().uniform
        self.weight = Parameter(draw(-bound, bound, (out_features, in_features)), dtype=dtype)
        self.bias = Parameter(draw(-bound, bound, out_features), dtype=dtype) if bias else None

    def forward(self, x: Any) -> Any:
        x = as_operand(x, "Linear")
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"Linear({self.in_features}, {self.out_features}) needs {self.in_features} "
                f"features on the last axis, but got shape {x.shape}. Reshape the input to "
                f"(samples, {self.in_features}), or change in_features."
            )
        if x.ndim == 2 and self.bias is not None:
            return linear(x, self.weight, self.bias)
        product = x @ self.weight.T
        return product if self.bias is None else product + self.bias
