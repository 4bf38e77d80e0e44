"""Every layer, loss and optimiser gives the eager numbers when compiled."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, snapshot, trainer, with_gradients
from tests.nn.cases import LAYERS, LOSSES, OPTIMIZERS, RANDOM_LAYERS
from tinygrad_lite import nn, optim

MODULES = LAYERS | RANDOM_LAYERS | LOSSES


@pytest.mark.parametrize("name", MODULES)
def test_layer_or_loss(name, jit):
    def run(wrap):
        tg.seed(0)
        module, rng = MODULES[name].build(nn), np.random.default_rng(0)
        function = wrap(with_gradients(module))
        results = [function(*MODULES[name].draw(rng)) for _ in range(3)]
        return results, module.state_dict(), [p.grad for p in module.parameters()]

    assert_same(run(jit), run(lambda function: function))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimiser_with_clipping(name, jit):
    def run(wrap):
        run = trainer(optimizer=lambda params, lr: OPTIMIZERS[name](optim, params))

        @wrap
        def step(x, y):
            run.model.zero_grad()
            run.loss_fn(run.model(x), y).backward()
            norm = nn.utils.clip_grad_norm_(run.model.parameters(), 0.3)
            run.optimizer.step()
            return norm

        return [step(*batch(seed)) for seed in range(20)], snapshot(run)

    assert_same(run(jit), run(lambda function: function))


@pytest.mark.parametrize("backend", [True, "numba"])
def test_fit_trains_to_the_same_weights(backend):
    def run(jit):
        run = trainer(nn.Dropout(0.2))
        data = batch(0, rows=12)  # the last batch is shorter
        tg.fit(
            run.model,
            run.loss_fn,
            run.optimizer,
            data,
            epochs=4,
            batch_size=5,
            validation=batch(1),
            jit=jit,
        )
        return run.model.state_dict()

    assert_same(run(backend), run(False))
