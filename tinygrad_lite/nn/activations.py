"""The activation functions as layers."""

from typing import Any

import numpy as np

from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops import activations


class Sigmoid(Module):
    def forward(self, x: Any) -> Any:
        return activations.sigmoid(x)


class ReLU(Module):
    def forward(self, x: Any) -> Any:
        return activations.relu(x)


class Tanh(Module):
    def forward(self, x: Any) -> Any:
        return np.tanh(x)
