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
