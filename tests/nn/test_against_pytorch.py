"""In float64, every layer, loss and optimiser gives PyTorch's numbers."""

import math

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.nn.cases import LAYERS, LOSSES, OPTIMIZERS
from tinygrad_lite import nn, optim

torch = pytest.importorskip("torch")


def assert_same(ours, theirs):
    ours = ours.numpy() if isinstance(ours, tg.Value) else ours
    assert np.shape(ours) == tuple(theirs.shape)
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-9, atol=1e-12)


def twins(build):
    tg.seed(0)
    ours, theirs = build(nn), build(torch.nn).double()
    theirs.load_state_dict({name: torch.tensor(a) for name, a in ours.state_dict().items()})
    return ours, theirs


def assert_same_state(ours, theirs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for name, array in ours.state_dict().items():
        assert_same(array, theirs.state_dict()[name])


def compare_one_pass(ours, theirs, arrays, rng):
    floats = [array.dtype.kind == "f" for array in arrays]
    values = [tg.Value(a) if tracked else a for a, tracked in zip(arrays, floats, strict=True)]
    tensors = [torch.tensor(a, requires_grad=f) for a, f in zip(arrays, floats, strict=True)]
    our_out, their_out = ours(*values), theirs(*tensors)
    assert_same(our_out, their_out)
    seed = rng.normal(size=our_out.shape)
    our_out.backward(seed)
    their_out.backward(torch.tensor(seed))
    leaves = zip([*values, *ours.parameters()], [*tensors, *theirs.parameters()], strict=True)
    for value, tensor in leaves:
        if tensor.requires_grad:
            assert_same(value.grad, tensor.grad)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", [n for n, case in (LAYERS | LOSSES).items() if case.in_pytorch])
def test_outputs_gradients_and_state_over_twenty_steps(name):
    case, rng = (LAYERS | LOSSES)[name], np.random.default_rng(0)
    ours, theirs = twins(case.build)
    optimizers = []
    if list(ours.parameters()):
        optimizers = [optim.SGD(ours.parameters(), 0.1), torch.optim.SGD(theirs.parameters(), 0.1)]
    for _ in range(20 if ours.state_dict() and name in LAYERS else 3):
        compare_one_pass(ours, theirs, case.draw(rng), rng)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_same_state(ours, theirs)
    compare_one_pass(ours.eval(), theirs.eval(), case.draw(rng), rng)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("clip", [None, 2, 1, math.inf])
def test_twenty_optimiser_steps_with_a_changing_rate(name, clip):
    rng = np.random.default_rng(0)
    ours, theirs = twins(LAYERS["Sequential"].build)
    our_optimizer = OPTIMIZERS[name](optim, ours.parameters())
    their_optimizer = OPTIMIZERS[name](torch.optim, theirs.parameters())
    for _ in range(20):
        x, y = rng.normal(size=(8, 3)), rng.normal(size=(8, 2))
        our_optimizer.zero_grad()
        their_optimizer.zero_grad()
        nn.MSELoss()(ours(x), y).backward()
        torch.nn.MSELoss()(theirs(torch.tensor(x)), torch.tensor(y)).backward()
        if clip:
            assert_same(
                nn.utils.clip_grad_norm_(ours.parameters(), 0.7, clip),
                torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.7, clip),
            )
        our_optimizer.step()
        their_optimizer.step()
        our_optimizer.lr *= 0.95
        their_optimizer.param_groups[0]["lr"] *= 0.95
    assert_same_state(ours, theirs)


def test_max_pooling_breaks_ties_as_pytorch_does():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 2, (3, 2, 6, 6)).astype(float)
    for name in ("MaxPool2d", "MaxPool2d overlapping"):
        compare_one_pass(*twins(LAYERS[name].build), [images], rng)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("xavier_uniform_", {"gain": 2.0}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
    ],
)
def test_initialisers_draw_from_pytorchs_distributions(name, settings):
    tg.seed(0)
    torch.manual_seed(0)
    shape = (200, 50, 3, 2)
    ours = getattr(nn.init, name)(nn.Parameter(np.zeros(shape)), **settings).numpy()
    theirs = getattr(torch.nn.init, name)(torch.zeros(shape), **settings).numpy()
    levels = [0.02, 0.2, 0.8, 0.98]
    np.testing.assert_allclose(np.quantile(ours, levels), np.quantile(theirs, levels), rtol=0.03)


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.Linear(30, 2000),
        lambda nn: nn.Conv2d(3, 2000, 3),
        lambda nn: nn.Embedding(100, 50),
    ],
)
def test_default_weights_have_pytorchs_spread(build):
    tg.seed(0)
    torch.manual_seed(0)
    for ours, theirs in zip(build(nn).parameters(), build(torch.nn).parameters(), strict=True):
        assert ours.numpy().std() == pytest.approx(theirs.std().item(), rel=0.05)


def residual_network(nn):
    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.body = nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
                nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
                nn.BatchNorm2d(outputs),
            )
            self.shortcut = nn.Sequential()
            if stride > 1:
                self.shortcut.append(nn.Conv2d(inputs, outputs, 1, stride))

        def forward(self, x):
            return (self.body(x) + self.shortcut(x)).relu()

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(1, 3, 3, padding=1)
            self.blocks = nn.ModuleList([Block(3, 3, 1), Block(3, 4, 2)])
            self.head = nn.Sequential(nn.AvgPool2d(3), nn.Flatten(), nn.Linear(4, 5))
            self.loss = nn.CrossEntropyLoss()

        def forward(self, images, labels):
            x = self.stem(images)
            for block in self.blocks:
                x = block(x)
            scores = self.head(x)
            return self.loss(scores, labels), scores

    return Network()


def character_model(nn):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict(
                {
                    "letters": nn.Embedding(7, 4),
                    "blocks": nn.ModuleList(
                        nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4), nn.GELU()) for _ in range(2)
                    ),
                    "head": nn.Linear(4, 7),
                }
            )
            self.loss = nn.CrossEntropyLoss(ignore_index=-1)

        def forward(self, letters, following):
            x = self.parts.letters(letters)
            for block in self.parts["blocks"]:
                x = x + block(x.cumsum(1))  # each place sees the letters up to its own
            scores = self.parts["head"](x)
            return self.loss(scores.reshape(-1, 7), following.reshape(-1)), scores

    return Network()


def images(rng):
    return rng.normal(size=(3, 1, 6, 6)), rng.integers(5, size=3)


def padded_words(rng):
    words = rng.integers(1, 7, (3, 6)) * (np.arange(6) < rng.integers(2, 7, (3, 1)))
    return words[:, :-1], np.where(words[:, 1:], words[:, 1:], -1)


@pytest.mark.parametrize("wrap", [lambda step: step, tg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("build", "draw"), [(residual_network, images), (character_model, padded_words)]
)
def test_a_whole_model_trains_and_predicts_as_in_pytorch(build, draw, wrap):
    rng, (ours, theirs) = np.random.default_rng(0), twins(build)
    optimizers = [optim.SGD(ours.parameters(), 0.1), torch.optim.SGD(theirs.parameters(), 0.1)]

    def step(model, optimizer, x, y):
        optimizer.zero_grad()
        loss, scores = model(x, y)
        loss.backward()
        optimizer.step()
        return loss, scores, *[parameter.grad for parameter in model.parameters()]

    our_step = wrap(lambda x, y: step(ours, optimizers[0], x, y))
    for training in (True, True, True, False):
        ours.train(training)
        theirs.train(training)
        batch = draw(rng)
        expected = step(theirs, optimizers[1], *map(torch.tensor, batch))
        for found, tensor in zip(our_step(*batch), expected, strict=True):
            assert_same(found, tensor)
    assert_same_state(ours, theirs)
