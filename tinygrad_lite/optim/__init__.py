"""Optimisers, with PyTorch's names and defaults."""

from tinygrad_lite.optim.base import Optimizer
from tinygrad_lite.optim.rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]
