"""Initialisers. Each gives a parameter new numbers, drawn from `tg.seed`, and returns it."""

import math

import numpy as np

from tinygrad_lite.core import Array, Value
from tinygrad_lite.ops.random import generator


def constant_(param: Value, val: float) -> Value:
    return _fill(param, np.full(param.shape, val))


def zeros_(param: Value) -> Value:
    return constant_(param, 0.0)


def ones_(param: Value) -> Value:
    return constant_(param, 1.0)


def uniform_(param: Value, a: float = 0.0, b: float = 1.0) -> Value:
    return _fill(param, generator().uniform(a, b, param.shape))


def normal_(param: Value, mean: float = 0.0, std: float = 1.0) -> Value:
    return _fill(param, generator().normal(mean, std, param.shape))


def xavier_normal_(param: Value, gain: float = 1.0) -> Value:
    """Variance 2 / (inputs + outputs), which suits tanh and sigmoid."""
    return normal_(param, std=_xavier_std(param, gain))


def xavier_uniform_(param: Value, gain: float = 1.0) -> Value:
    return _uniform_with_std(param, _xavier_std(param, gain))


def kaiming_normal_(
    param: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    """Variance 2 / inputs, since a ReLU drops half. `a` is the slope of a leaky one."""
    return normal_(param, std=_kaiming_std(param, a, mode, nonlinearity))


def kaiming_uniform_(
    param: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    return _uniform_with_std(param, _kaiming_std(param, a, mode, nonlinearity))


def calculate_gain(nonlinearity: str, param: float = 0.01) -> float:
    """The factor on the weights' spread that makes up for an activation."""
    gains = {"linear": 1.0, "conv2d": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + param**2))
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity is one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(param: Value) -> dict[str, int]:
    """How many inputs each output has, and how many outputs each input."""
    if param.ndim < 2:
        raise ValueError(
            f"Xavier and Kaiming initialisers need a weight of shape (outputs, inputs, ...), not "
            f"{param.shape}. For a bias, use nn.init.zeros_."
        )
    return {"fan_in": param.size // param.shape[0], "fan_out": param.size // param.shape[1]}


def _xavier_std(param: Value, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(param).values()))


def _kaiming_std(param: Value, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode is 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(param)[mode])


def _uniform_with_std(param: Value, std: float) -> Value:
    return uniform_(param, -math.sqrt(3) * std, math.sqrt(3) * std)


def _fill(param: Value, numbers: Array) -> Value:
    if not isinstance(param, Value):
        raise TypeError(
            f"an initialiser takes the parameter itself, such as layer.weight, not "
            f"{type(param).__name__}"
        )
    param.data = numbers
    return param
