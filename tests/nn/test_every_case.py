"""What holds for every layer and loss."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.nn.cases import LAYERS, LOSSES, OPTIMIZERS, RANDOM_LAYERS
from tinygrad_lite import nn, optim

CASES = LAYERS | LOSSES


def build(name):
    tg.seed(0)
    case = (CASES | RANDOM_LAYERS)[name]
    return case.build(nn), case.draw(np.random.default_rng(1))


def test_every_public_layer_loss_and_optimiser_has_a_case():
    covered = {type(build(name)[0]).__name__ for name in CASES}
    covered |= {"ModuleDict", "ModuleList"}  # they have no `forward`; see test_containers.py
    assert set(nn.__all__) - covered == {"Buffer", "Module", "Parameter", "init", "utils"}
    kinds = {type(make(optim, [tg.Value(1.0)])).__name__ for make in OPTIMIZERS.values()}
    assert set(optim.__all__) - kinds == {"Optimizer"}


@pytest.mark.parametrize("name", [n for n in CASES | RANDOM_LAYERS if not n.endswith(", sum")])
def test_first_and_second_derivatives_match_finite_differences(name):
    module, (first, *rest) = build(name)
    x = tg.Value(first) if first.dtype.kind == "f" else first

    def curved_loss():
        if name in RANDOM_LAYERS:
            tg.seed(0)
        return np.sin(module(x, *rest) + 0.3).sum()

    leaves = [x] if isinstance(x, tg.Value) else []
    assert tg.gradcheck(curved_loss, wrt=[*leaves, *module.parameters()], order=2)


@pytest.mark.parametrize("name", CASES | RANDOM_LAYERS)
def test_float32_stays_float32_and_inputs_stay_as_they_were(name):
    module, arguments = build(name)
    originals = copy.deepcopy(arguments)
    first, *rest = arguments
    x = tg.Value(first, dtype=np.float32) if first.dtype.kind == "f" else first
    out = module.astype(np.float32)(x, *rest)
    out.sum().backward()
    assert out.dtype == np.float32
    assert all(p.grad.dtype == np.float32 for p in module.parameters())
    assert all(array.dtype != np.float64 for array in module.state_dict().values())
    np.testing.assert_equal(arguments, originals)


@pytest.mark.parametrize("name", CASES)
def test_a_pickled_copy_gives_the_same_result_for_lists(name):
    module, arguments = build(name)
    twin = pickle.loads(pickle.dumps(module))
    assert repr(twin) == repr(module)
    with tg.no_grad():
        expected, got = module(*arguments), twin(*[array.tolist() for array in arguments])
    np.testing.assert_array_equal(np.asarray(got), np.asarray(expected))
