"""Modules, layers and losses, with PyTorch's names, defaults and weight layouts."""

from typing import TYPE_CHECKING

from tinygrad_lite.nn import init, utils
from tinygrad_lite.nn.activations import (
    GELU,
    BipolarStep,
    Identity,
    LeakyReLU,
    LogSoftmax,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Step,
    Tanh,
)
from tinygrad_lite.nn.classification import CrossEntropyLoss, NLLLoss
from tinygrad_lite.nn.containers import MLP, ModuleDict, ModuleList, Sequential
from tinygrad_lite.nn.images import AvgPool2d, Conv2d, MaxPool2d
from tinygrad_lite.nn.layers import Dropout, Embedding, Flatten, Linear
from tinygrad_lite.nn.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    L1Loss,
    MSELoss,
    PerceptronLoss,
    SmoothL1Loss,
)
from tinygrad_lite.nn.members import Buffer, Parameter
from tinygrad_lite.nn.module import Module
from tinygrad_lite.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm

__all__ = [
    "GELU", "MLP", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "BipolarStep", "Buffer", "Conv2d", "CrossEntropyLoss", "Dropout", "Embedding", "Flatten",
    "Identity", "L1Loss", "LayerNorm", "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool2d",
    "Module", "ModuleDict", "ModuleList", "NLLLoss", "PReLU", "Parameter", "PerceptronLoss", "ReLU",
    "Sequential", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Step", "Tanh", "init",
    "utils",
]  # fmt: skip

_INSTEAD = {
    "ParameterList": "a plain list",
    "ParameterDict": "a plain dict",
    "Sign": "nn.BipolarStep, which is -1 at 0, or np.sign",
    "functional": "tg.relu, tg.softmax and the like, or a layer such as nn.MSELoss()",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        remedy = f"; use {_INSTEAD[name]}" if name in _INSTEAD else ""
        raise AttributeError(f"tinygrad_lite.nn has no {name!r}{remedy}")
