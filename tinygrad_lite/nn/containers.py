"""Chains, lists and dicts of layers."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.nn import activations
from tinygrad_lite.nn.arguments import title
from tinygrad_lite.nn.layers import Linear
from tinygrad_lite.nn.module import Module


def _checked(owner: Module, key: int | str, layer: Any) -> Any:
    if isinstance(layer, type) or not callable(layer):
        raise TypeError(
            f"{title(owner)}: layer {key} is {layer!r}. Pass each layer on its own and already "
            "built: Sequential(nn.Linear(2, 3), nn.ReLU()), or for a list Sequential(*layers) "
            "or ModuleList(layers)."
        )
    return layer


class _Numbered(Module):
    """Holds layers that are named 0, 1, 2 and so on."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        self.layers: list[Any] = []
        self.extend(() if modules is None else modules)

    def append(self, layer: Any) -> Self:
        return self.insert(len(self), layer)

    def insert(self, position: int, layer: Any) -> Self:
        self.layers.insert(position, _checked(self, position, layer))
        return self

    def extend(self, layers: Iterable[Any]) -> Self:
        for layer in list(layers):  # which may be these very layers
            self.append(layer)
        return self

    __iadd__ = extend

    def _children(self) -> Iterable[tuple[Any, Any]]:
        others = [(name, item) for name, item in vars(self).items() if name != "layers"]
        return [*enumerate(self.layers), *others]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __setitem__(self, position: int, layer: Any) -> None:
        self.layers[position] = layer

    def __delitem__(self, position: int | slice) -> None:
        del self.layers[position]


class ModuleList(_Numbered):
    """Layers by number, for a `forward` of your own. A plain list serves as well."""

    def __getitem__(self, position: int | slice) -> Any:
        found = self.layers[position]
        return ModuleList(found) if isinstance(position, slice) else found


class ModuleDict(Module, MutableMapping[str, Any]):
    """Layers by name, which are its attributes too. A plain dict serves as well."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # as for any Module, and unlike a dict

    def __init__(self, modules: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        self.update(() if modules is None else modules)

    def __setitem__(self, key: str, layer: Any) -> None:
        if not isinstance(key, str) or "." in key or key in dir(type(self)):
            raise KeyError(
                f"ModuleDict: {key!r} cannot name a layer. Choose text that has no dot and that "
                "is not the name of a method."
            )
        setattr(self, key, _checked(self, key, layer))

    def __getitem__(self, key: str) -> Any:
        if not callable(vars(self).get(key)):
            raise KeyError(key)
        return vars(self)[key]

    def __delitem__(self, key: str) -> None:
        del vars(self)[key]

    def __len__(self) -> int:
        return sum(map(callable, vars(self).values()))

    def __iter__(self) -> Iterator[str]:
        return iter([key for key, item in vars(self).items() if callable(item)])


class Sequential(_Numbered):
    """Layers applied one after another, named 0, 1, 2 and so on. A function is a layer too."""

    def __init__(self, *layers: Any) -> None:
        super().__init__(layers)

    def forward(self, x: Any) -> Value:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, position: int | slice) -> Any:
        found = self.layers[position]
        return Sequential(*found) if isinstance(position, slice) else found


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
