"""Modules, layers and losses, with PyTorch's names, defaults and weight layouts."""

from tinygrad_lite.nn.activations import ReLU, Sigmoid, Tanh
from tinygrad_lite.nn.layers import Linear, Sequential
from tinygrad_lite.nn.losses import CrossEntropyLoss, MSELoss
from tinygrad_lite.nn.module import Module, Parameter

__all__ = [
    "CrossEntropyLoss",
    "Linear",
    "MSELoss",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
]
