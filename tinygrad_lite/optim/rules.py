"""The update rules. Each is plain arithmetic, which runs on arrays and under `jit` alike."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Value
from tinygrad_lite.nn.arguments import real, title
from tinygrad_lite.optim.base import Optimizer
from tinygrad_lite.optim.joining import elementwise

_BELOW_ONE = 1 - 1e-15


def _zeros(param: Value) -> Array:
    return np.zeros(param.shape, param.dtype)[()]


# While its gradient is 0, a running average decays into the denormal floats and stays there, and
# arithmetic on those is many times slower. The two functions below keep it out.


@functools.cache
def _floors(dtype: Any) -> tuple[float, float]:
    info = np.finfo(dtype)
    return float(info.tiny / info.eps**2), 4 * float(info.tiny)


def _rounded_off(average: Array) -> Array:
    """Drop all digits below about 1e-31 in float32, or 1e-292 in float64. Zero stays zero."""
    offset = _floors(average.dtype)[0]
    return average + offset - offset


def _mean_square(average: Array, grad: Array, decay: float) -> Array:
    return grad * grad * (1 - decay) + average * decay + _floors(grad.dtype)[1]


class SGD(Optimizer):
    """Gradient descent, with optional momentum and an L2 penalty."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum, self.nesterov = real(self, "momentum", momentum, 0, 1), bool(nesterov)
        self.weight_decay = real(self, "weight_decay", weight_decay)
        if nesterov and not momentum:
            raise ValueError("SGD: nesterov=True needs a momentum, such as momentum=0.9")
        super().__init__(params, lr)

    def initial_state(self, param: Value) -> dict[str, Array]:
        return {"momentum_buffer": _zeros(param)} if self.momentum else {}

    @elementwise
    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        if self.weight_decay:
            grad = param * self.weight_decay + grad
        if state or self.momentum:
            velocity = _velocity(self, grad, *state)
            grad = velocity * self.momentum + grad if self.nesterov else velocity
            state = (velocity,)
        return (grad * -lr + param,) + state  # noqa: RUF005


def _velocity(optimizer: Any, push: Array, previous: Array = None) -> Array:
    if previous is None:
        raise ValueError(
            f"this {title(optimizer)} was made without momentum, so it keeps no velocity. Make a "
            f"new one with momentum={optimizer.momentum}."
        )
    return _rounded_off(previous * optimizer.momentum + push)


class RMSprop(Optimizer):
    """Divides each gradient by a running estimate of its size."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
    ) -> None:
        self.alpha, self.eps = real(self, "alpha", alpha, 0, _BELOW_ONE), real(self, "eps", eps)
        self.weight_decay = real(self, "weight_decay", weight_decay)
        self.momentum = real(self, "momentum", momentum, 0, 1)
        super().__init__(params, lr)

    def initial_state(self, param: Value) -> dict[str, Array]:
        names = ["square_avg", "momentum_buffer"] if self.momentum else ["square_avg"]
        return dict.fromkeys(names, _zeros(param))

    @elementwise
    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        if self.weight_decay:
            grad = param * self.weight_decay + grad
        square = _mean_square(state[0], grad, self.alpha)
        move = grad / (np.sqrt(square) + self.eps)
        if len(state) == 1 and not self.momentum:
            return move * -lr + param, square
        velocity = _velocity(self, move, *state[1:])
        return velocity * -lr + param, square, velocity


class Adam(Optimizer):
    """Momentum and RMSprop together. `weight_decay` is an L2 penalty added to the gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        if np.shape(betas) != (2,):
            raise ValueError(f"{title(self)}: betas is a pair such as (0.9, 0.999), not {betas!r}")
        self.betas = tuple(real(self, "each of betas", beta, 0, _BELOW_ONE) for beta in betas)
        self.eps = real(self, "eps", eps)
        self.weight_decay = real(self, "weight_decay", weight_decay)
        super().__init__(params, lr)

    def initial_state(self, param: Value) -> dict[str, Array]:
        return {"step": 0.0, "exp_avg": _zeros(param), "exp_avg_sq": _zeros(param)}

    def _decayed(self, param: Array, grad: Array, lr: Array) -> tuple[Array, Array]:
        return param, param * self.weight_decay + grad

    @elementwise
    def update(self, param: Array, grad: Array, lr: Array, *state: Array) -> tuple[Array, ...]:
        (beta1, beta2), (step, mean, square) = self.betas, state
        if self.weight_decay:
            param, grad = self._decayed(param, grad, lr)
        step = step + 1
        mean = _rounded_off(grad * (1 - beta1) + mean * beta1)
        square = _mean_square(square, grad, beta2)
        # Both averages start at 0. Their corrections go into the scalars, not the arrays.
        correction = (1 - beta2**step) ** 0.5
        rate = lr * correction / (1 - beta1**step)
        return mean / (np.sqrt(square) + self.eps * correction) * -rate + param, step, mean, square


class AdamW(Adam):
    """Adam, with a weight decay that shrinks the weights directly instead of the gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _decayed(self, param: Array, grad: Array, lr: Array) -> tuple[Array, Array]:
        return param * (1 - lr * self.weight_decay), grad
