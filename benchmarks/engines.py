"""One training step (zero, forward, backward, update), written the usual way for each engine.

Each builder returns `step` and the arguments to cycle through. A step returns its loss.
"""

import functools
import math

import numpy as np

from benchmarks.workloads import Scalars

RATE = 0.01


def module_step(model, loss_fn, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def by_hand_step(work, weights, sigmoid):
    def step(*arguments):
        for weight in weights:
            weight.grad = 0
        loss = work.loss(weights, sigmoid, *arguments)
        loss.backward()
        for weight in weights:
            weight.data -= RATE * weight.grad
        return loss

    return step


def ours(work, backend=None, by_hand=False):
    import tinygrad_lite as tg

    if isinstance(work, Scalars):
        weights, batches = [tg.Value(number) for number in work.start], [work.arguments]
        if by_hand:
            return by_hand_step(work, weights, tg.Value.sigmoid), batches
        optimizer = tg.optim.SGD(weights, lr=RATE)

        def step(*arguments):
            optimizer.zero_grad()
            loss = work.loss(weights, tg.Value.sigmoid, *arguments)
            loss.backward()
            optimizer.step()
            return loss

    else:
        model = tg.nn.Sequential(*[getattr(tg.nn, name)(*args) for name, *args in work.layers])
        parameters = list(model.astype(np.float32).parameters())
        for p, numbers in zip(parameters, work.weights([p.shape for p in parameters]), strict=True):
            p.data = numbers
        optimizer = getattr(tg.optim, work.optimizer)(parameters, lr=RATE)
        step = module_step(model, getattr(tg.nn, work.loss)(), optimizer)
        batches = list(work.batches())
    return tg.jit(step, backend=backend) if backend else step, batches


def micrograd(work):
    from micrograd.engine import Value

    def sigmoid(x):  # micrograd has none; this is one node, made as it makes its others
        out = Value(1 / (1 + math.exp(-x.data)), (x,), "sigmoid")

        def backward():
            x.grad += out.data * (1 - out.data) * out.grad

        out._backward = backward
        return out

    return by_hand_step(work, [Value(number) for number in work.start], sigmoid), [work.arguments]


def pytorch(work, fused=False, compiled=False):
    import torch

    model = torch.nn.Sequential(*[getattr(torch.nn, name)(*args) for name, *args in work.layers])
    parameters = list(model.parameters())
    for p, numbers in zip(parameters, work.weights([p.shape for p in parameters]), strict=True):
        p.data = torch.tensor(numbers)
    optimizer = getattr(torch.optim, work.optimizer)(parameters, lr=RATE, fused=fused or None)
    step = module_step(model, getattr(torch.nn, work.loss)(), optimizer)
    batches = [tuple(map(torch.tensor, batch)) for batch in work.batches()]
    return torch.compile(step) if compiled else step, batches


def jax_jit(work):
    import jax
    import jax.numpy as jnp

    # Handing work to a background thread makes JAX up to 2.5 times slower on the small models.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if isinstance(work, Scalars):
        jax.config.update("jax_enable_x64", True)
        weights, batches, adam = work.start, [work.arguments], False

        def loss_fn(weights, *arguments):
            return work.loss(weights, jax.nn.sigmoid, *arguments)

    else:
        linear = [args for name, *args in work.layers if name == "Linear"]
        weights = work.weights([shape for n, m in linear for shape in ((m, n), (m,))])
        weights = [numbers.T.copy() for numbers in weights]  # JAX's usual layout is (in, out)
        batches, adam = list(work.batches()), work.optimizer == "Adam"
        activation = getattr(jax.nn, work.layers[1][0].lower())

        def loss_fn(weights, x, y):
            for at in range(0, len(weights), 2):
                x = (activation(x) if at else x) @ weights[at] + weights[at + 1]
            if work.loss == "MSELoss":
                return ((x - y) ** 2).mean()
            if work.loss == "BCEWithLogitsLoss":
                return (jax.nn.softplus(x) - x * y).mean()
            return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], axis=1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, *arguments):
        loss, grads = jax.value_and_grad(loss_fn)(state[0], *arguments)
        if not adam:
            return (jax.tree.map(lambda w, g: w - RATE * g, state[0], grads),), loss
        weights, means, squares, t = state
        t = t + 1
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)

        def moved(w, m, s):
            return w - RATE * m / (1 - 0.9**t) / (jnp.sqrt(s / (1 - 0.999**t)) + 1e-8)

        return (jax.tree.map(moved, weights, means, squares), means, squares, t), loss

    state = ([jnp.array(np.asarray(numbers)) for numbers in weights],)
    if adam:
        zeros = [[jnp.zeros_like(w) for w in state[0]] for _ in range(2)]
        state = (*state, *zeros, jnp.zeros(()))

    def step(*arguments):
        nonlocal state
        state, loss = update(state, *arguments)
        return loss

    return step, jax.device_put(batches)


ENGINES = {
    "eager": ours,
    "eager-by-hand": functools.partial(ours, by_hand=True),
    "jit-numpy": functools.partial(ours, backend="numpy"),
    "jit-numba": functools.partial(ours, backend="numba"),
    "micrograd": micrograd,
    "torch": pytorch,
    "torch-fused": functools.partial(pytorch, fused=True),
    "torch-compile": functools.partial(pytorch, compiled=True),
    "jax": jax_jit,
}
OURS = ("eager", "eager-by-hand", "jit-numpy", "jit-numba")


def engines_for(name, work):
    if isinstance(work, Scalars):
        extra = ["jit-numba", "jax"] if name == "apple" else ["jit-numba"]
        return ["eager", "eager-by-hand", "jit-numpy", "micrograd", *extra]
    engines = ["eager", "jit-numpy", "jit-numba", "torch", "torch-compile"]
    engines += ["torch-fused"] * (work.optimizer == "Adam")
    return engines + ["jax"] * (work.layers[0][0] == "Linear")
