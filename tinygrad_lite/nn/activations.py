"""The activation functions as layers."""

import math
from typing import Any

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.nn.arguments import float_type, floats, real, whole
from tinygrad_lite.nn.members import Parameter
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops import activations


class Identity(Module):
    """Passes its input on unchanged."""

    def forward(self, x: Any) -> Value:
        return x


class Step(Module):
    """1 where x > 0, otherwise 0. Its slope is 0, so nothing before it can learn."""

    def forward(self, x: Any) -> Value:
        return np.sign(activations.relu(x))


class BipolarStep(Step):
    """The perceptron's sign function: +1 where x > 0, otherwise −1. `np.sign` is 0 at 0."""

    def forward(self, x: Any) -> Value:
        return 2 * super().forward(x) - 1


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, x: Any) -> Value:
        return activations.sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Any) -> Value:
        return x.tanh() if isinstance(x, Value) else np.tanh(floats(self, x))


class ReLU(Module):
    """max(x, 0)."""

    def forward(self, x: Any) -> Value:
        return activations.relu(x)


class LeakyReLU(Module):
    """x where it is positive, otherwise `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = real(self, "negative_slope", negative_slope, -math.inf)

    def forward(self, x: Any) -> Value:
        return activations.leaky_relu(x, self.negative_slope)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one in all, or one for each channel on axis 1."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, dtype: Any = np.float64
    ) -> None:
        self.num_parameters = whole(self, "num_parameters", num_parameters)
        slope = real(self, "init", init, -math.inf)
        self.weight = Parameter(np.full(num_parameters, slope, float_type(self, dtype)))

    def forward(self, x: Any) -> Value:
        x, channels = floats(self, x, self.weight), self.num_parameters
        if channels > 1 and x.shape[1:2] != (channels,):
            raise ValueError(
                f"PReLU({channels}) needs shape (samples, {channels}, ...), but got {x.shape}. "
                "PReLU() has one slope, which fits any shape."
            )
        slopes = self.weight.reshape((channels, *[1] * (x.ndim - 2)) if channels > 1 else ())
        return activations.leaky_relu(x, slopes)


class SiLU(Module):
    """x · sigmoid(x)."""

    def forward(self, x: Any) -> Value:
        return activations.silu(x)


class GELU(Module):
    """x · Φ(x), with Φ the normal distribution function."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Value:
        return activations.gelu(x, self.approximate)


class Softplus(Module):
    """log(1 + exp(beta · x)) / beta."""

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = real(self, "beta", beta, 1e-30)

    def forward(self, x: Any) -> Value:
        if self.beta == 1:
            return activations.softplus(x)
        return activations.softplus(floats(self, x) * self.beta) / self.beta


class _AlongAxis(Module):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis


class Softmax(_AlongAxis):
    """Probabilities along `axis`."""

    def forward(self, x: Any) -> Value:
        return activations.softmax(x, self.axis)


class LogSoftmax(_AlongAxis):
    """The logs of the probabilities along `axis`."""

    def forward(self, x: Any) -> Value:
        return activations.log_softmax(x, self.axis)


BY_NAME = {
    kind.__name__.lower(): kind
    for kind in (ReLU, Tanh, Sigmoid, LeakyReLU, PReLU, SiLU, GELU, Softplus, Identity)
}
