"""Training code as people write it gives the eager numbers, from a few traces."""

import dataclasses
import itertools
import logging

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, snapshot, trainer
from tinygrad_lite import Value, nn, optim


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def trainer_class(jit):
    @dataclasses.dataclass
    class Trainer:
        model: nn.Module
        optimizer: optim.Optimizer
        history: list = dataclasses.field(default_factory=list)
        step: int = 0

        @jit
        def train_step(self, x, y):
            logging.getLogger(__name__).debug("one more step")
            logits = self.model(x)
            descend(self.optimizer, nn.CrossEntropyLoss()(logits, y))
            return (logits.argmax(axis=1) == y).mean()

        def fit(self):
            self.rng = np.random.default_rng(0)
            for self.step in range(8):
                self.history.append(self.train_step(*batch(self.rng.integers(9))))
            return self.history, snapshot(self)

    run = trainer()
    return Trainer(run.model, run.optimizer).fit()


def modes_set_inside(jit):
    run = trainer(nn.Dropout(0.5))
    step = jit(lambda x, y: (run.model.train(), run.step(x, y))[1])
    predict = jit(lambda x: run.model.eval()(x))
    return [
        (step(*batch(seed)), run.model.training, predict(batch(0)[0]), run.model.training)
        for seed in range(8)
    ]


def gan_that_freezes(jit):
    maker, judge = nn.Linear(3, 3), nn.Linear(3, 1)
    optimizers = {net: optim.Adam(net.parameters(), lr=0.1) for net in (maker, judge)}

    @jit
    def step(net, sign, x):
        for each in optimizers:
            for p in each.parameters():
                p.requires_grad = each is net
        return descend(optimizers[net], sign * tg.softplus(judge(maker(x))).mean())

    return [
        (step(net, sign, batch(seed)[0]), maker.bias.requires_grad, judge.bias.numpy())
        for seed in range(6)
        for net, sign in ((maker, 1.0), (judge, -1.0))
    ]


def rate_set_inside(jit):
    run = trainer()

    @jit
    def step(x, y, progress):
        run.optimizer.lr = 0.1 * np.cos(progress)
        run.optimizer.lr *= 0.5
        return run.step(x, y)

    losses = [step(*batch(seed), seed / 6) for seed in range(6)]
    with pytest.raises(ValueError, match="lr must be"):
        step(*batch(0), 3.0)
    return losses, run.optimizer.lr, snapshot(run)


def carried_state(jit):
    cell, kept = nn.Linear(3, 3), nn.Buffer(np.zeros(3))
    optimizer = optim.SGD(cell.parameters(), lr=0.1, momentum=0.9)

    @jit
    def step(rows, h):
        for row in rows:
            h = np.tanh(cell(h) + row + kept)
        kept.data = h.detach()
        descend(optimizer, (h**2).sum())
        return h.detach()

    h = np.zeros(3)
    return [h := step(batch(seed)[0], h) for seed in range(6)]


def accumulation_and_average(jit):
    run = trainer()
    weights = list(run.model.parameters())
    averages = [Value(w.numpy(), requires_grad=False) for w in weights]
    accumulate = jit(lambda x, y: run.loss_fn(run.model(x), y).backward())

    @jit
    def update():
        run.optimizer.step()
        run.optimizer.zero_grad()
        for average, w in zip(averages, weights, strict=True):
            average.data = 0.9 * average + 0.1 * w.detach()

    for seed in range(12):
        accumulate(*batch(seed))
        if seed % 3 == 2:
            update()
    return averages, snapshot(run)


def attention(jit):
    project = nn.Linear(4, 12)
    optimizer, mask = optim.SGD(project.parameters(), lr=0.1), np.tri(3, dtype=bool)

    @jit
    def step(x):
        q, k, v = project(x).reshape(2, 3, 3, 2, 2).transpose(2, 0, 3, 1, 4)
        weights = tg.softmax(np.where(mask, q * 0.5 @ k.mT, -np.inf), axis=-1)
        return descend(optimizer, ((weights @ v).transpose(0, 2, 1, 3) ** 2).mean())

    return [step(batch(seed, rows=8)[0].reshape(2, 3, 4)) for seed in range(4)]


def physics_informed(jit):
    net = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
    optimizer = optim.SGD(net.parameters(), lr=0.1)

    @jit
    def step(t):
        slope = tg.grad(lambda t: net(t).sum())(Value(t))
        return descend(optimizer, ((slope + net(t)) ** 2).mean())

    return [step(batch(seed)[0][:, :1]) for seed in range(4)]


def images(jit):
    def centred(x):
        return tg.relu(x - x.mean(axis=(2, 3), keepdims=True))

    conv, pool = nn.Conv2d(1, 4, 3, padding=1), nn.MaxPool2d(2)
    optimizer = optim.SGD(conv.parameters(), lr=0.1)
    step = jit(lambda x: (y := centred(conv(x)), descend(optimizer, pool(y).mean())))
    return [step(batch(seed, rows=360)[0].reshape(9, 1, 10, 12)) for seed in range(3)]


ANY_BACK_END = [trainer_class, modes_set_inside, gan_that_freezes, accumulation_and_average]
ANY_BACK_END += [carried_state, physics_informed]
CASES = [(story, "numpy") for story in ANY_BACK_END]
CASES += itertools.product([rate_set_inside, attention, images], ["numpy", "numba"])


@pytest.mark.parametrize(("story", "backend"), CASES)
def test_ordinary_code_compiles(story, backend):
    compiled = []

    def jit(function):
        compiled.append(tg.jit(function, backend=backend))
        return compiled[-1]

    def run(wrap):
        tg.seed(0)
        return story(wrap)

    assert_same(run(jit), run(lambda function: function))
    assert max(function.traces for function in compiled) <= 3


@pytest.mark.parametrize("dropout", [False, True])
@pytest.mark.parametrize("by_keyword", [False, True])
def test_a_label_that_is_first_ignored_in_a_later_batch_is_left_out(dropout, by_keyword, jit):
    def losses(compiled):
        run = trainer(*[nn.Dropout(0.5)] * dropout)
        step, found = compiled(run.step), []
        for seed in range(4):
            x, y = batch(seed)
            y[1] = -100 if seed == 2 else y[1]
            found.append((step(x, y=y) if by_keyword else step(x, y)).item())
        assert getattr(step, "traces", 0) <= 2
        return found

    assert losses(jit) == pytest.approx(losses(lambda step: step))
