"""Going back to earlier weights."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_lite.core import unwrapped
from tinygrad_lite.nn.module import Module
from tinygrad_lite.optim import Optimizer

Snapshot = tuple[list[Any], list[dict[str, Any]]]


class Snapshots:
    """Takes and restores the state of a model and its optimiser.

    A step replaces arrays and never writes into them, so a snapshot holds references, not copies,
    and is cheap enough to take at every step.
    """

    def __init__(self, model: Any, optimizer: Optimizer) -> None:
        saved = model._saved().values() if isinstance(model, Module) else []
        self.values = list(dict.fromkeys([*saved, *optimizer.params]))
        self.states = [vars(state) for state in optimizer.state if vars(state)]

    def take(self) -> Snapshot:
        return list(map(unwrapped, self.values)), list(map(dict.copy, self.states))

    def restore(self, snapshot: Snapshot) -> None:
        for value, numbers in zip(self.values, snapshot[0], strict=True):
            value.data, value.grad = numbers, None
        for state, remembered in zip(self.states, snapshot[1], strict=True):
            state.update(remembered)


def is_finite(snapshot: Snapshot) -> bool:
    return all(np.isfinite(numbers).all() for numbers in snapshot[0])


@contextlib.contextmanager
def in_mode(model: Any, training: bool) -> Iterator[None]:
    """Train or evaluate for a while, then give each Module its own mode back."""
    modes = [(m, m.training) for m in model.modules()] if isinstance(model, Module) else []
    try:
        # In a model that is training already, a part that was set to eval() is meant to stay so.
        if modes and not (training and model.training):
            model.train(training)
        yield
    finally:
        for module, mode in modes:
            module.training = mode
