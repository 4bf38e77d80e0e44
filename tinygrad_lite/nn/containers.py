"""Chains of layers."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.nn import activations
from tinygrad_lite.nn.layers import Linear
from tinygrad_lite.nn.module import Module


class Sequential(Module):
    """Layers applied one after another, named 0, 1, 2 and so on. A function is a layer too."""

    def __init__(self, *layers: Any) -> None:
        self.layers: list[Any] = []
        for layer in layers:
            self.append(layer)

    def append(self, layer: Any) -> Self:
        if isinstance(layer, type) or not callable(layer):
            raise TypeError(
                f"Sequential: layer {len(self)} is {layer!r}. Pass each layer as an argument of "
                "its own, already built: Sequential(nn.Linear(2, 3), nn.ReLU()), or "
                "Sequential(*layers) for a list."
            )
        self.layers.append(layer)
        return self

    def forward(self, x: Any) -> Value:
        for layer in self.layers:
            x = layer(x)
        return x

    def _children(self) -> Iterable[tuple[Any, Any]]:
        others = [(name, item) for name, item in vars(self).items() if name != "layers"]
        return [*enumerate(self.layers), *others]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return Sequential(*self.layers[position])
        return self.layers[position]

    def __setitem__(self, position: int, layer: Any) -> None:
        self.layers[position] = layer


class MLP(Sequential):
    """Linear layers of the given widths, inputs first, with `activation` between them.

    The activation is a class such as `nn.Tanh`, its name, a layer to copy, or a function.
    """

    def __init__(
        self, sizes: Iterable[int], activation: Any = "relu", *, dtype: Any = np.float64
    ) -> None:
        super().__init__()
        widths = list(sizes) if isinstance(sizes, Iterable) else []
        if len(widths) < 2:
            raise ValueError(
                f"MLP: sizes lists each layer's width, inputs first, as in MLP([2, 16, 1]), "
                f"but got {sizes!r}"
            )
        prototype = _activation(activation)
        for inputs, outputs in itertools.pairwise(widths):
            if self.layers:
                # A copy, so that each PReLU learns a slope of its own.
                is_layer = isinstance(prototype, Module)
                self.append(copy.deepcopy(prototype).astype(dtype) if is_layer else prototype)
            self.append(Linear(inputs, outputs, dtype=dtype))


def _activation(activation: Any) -> Any:
    if isinstance(activation, str):
        activation = activations.BY_NAME.get(activation.lower().replace("_", ""), activation)
    if not callable(activation):
        raise ValueError(
            f"MLP: activation is a layer, a function or one of {', '.join(activations.BY_NAME)}, "
            f"not {activation!r}"
        )
    return activation() if isinstance(activation, type) else activation
