"""Optimisers. Each update rule is plain arithmetic, which runs on arrays and under `jit` alike."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import current_mode
from tinygrad_lite.core.value import Value
from tinygrad_lite.protocol.convert import Array


class Optimizer:
    """Subclasses give `initial_state` and `update`. Neither may write into an array."""

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        self.params = list(params)
        self.lr = float(lr)
        self.state = [SimpleNamespace(**self.initial_state(p)) for p in self.params]

    def initial_state(self, param: Value) -> dict[str, Array]:
        """What to remember about one parameter between steps: arrays and Python floats."""
        return {}

    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        """The parameter's new numbers, followed by its new state."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        write = current_mode().observer.write
        for param in self.params:
            write(param, "_grad", None)

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        observer = current_mode().observer
        read, write = observer.read, observer.write
        lr = read(self, "lr")
        for param, state in zip(self.params, self.state, strict=True):
            grad = read(param, "_grad")
            if grad is None:
                continue
            names = vars(state)
            new, *new_state = self.update(
                read(param, "_array"), grad, lr, *[read(state, name) for name in names]
            )
            write(param, "_array", new)
            for name, item in zip(names, new_state, strict=True):
                write(state, name, item)


class SGD(Optimizer):
    def __init__(self, params: Iterable[Value], lr: float = 1e-3) -> None:
        super().__init__(params, lr)

    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        return (grad * -lr + param,)  # in this order NumPy adds into the temporary


class Adam(Optimizer):
    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.betas, self.eps = betas, eps
        super().__init__(params, lr)

    def initial_state(self, param: Value) -> dict[str, Any]:
        zeros = np.zeros(param.shape, param.dtype)[()]
        return {"step": 0.0, "exp_avg": zeros, "exp_avg_sq": zeros}

    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        (beta1, beta2), (step, mean, square) = self.betas, state
        step = step + 1
        mean = beta1 * mean + (1 - beta1) * grad
        square = beta2 * square + (1 - beta2) * grad * grad
        # Both averages start at 0. Their corrections go into the scalars, not the arrays.
        correction = (1 - beta2**step) ** 0.5
        rate = lr * correction / (1 - beta1**step)
        return param - rate * mean / (np.sqrt(square) + self.eps * correction), step, mean, square
