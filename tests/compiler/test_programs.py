"""Random programs: compiled equals eager, in value and in the first two derivatives."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same
from tests.programs import random_program


def check_compiles(program, jit):
    def derivatives(*inputs):
        leaves = [tg.Value(x) for x in inputs]
        out = program.function(*leaves)
        pairs = zip(tg.gradients(out, leaves), program.direction, strict=True)
        sum((grad * direction).sum() for grad, direction in pairs).backward()
        second = [leaf.grad for leaf in leaves]
        for leaf in leaves:
            leaf.grad = None
        out.backward()
        return out, [leaf.grad for leaf in leaves], second

    # Traced on other numbers, so that nothing can pass by having been frozen.
    compiled, nearby = jit(derivatives), [x * x.dtype.type(1.001) for x in program.inputs]
    compiled(*nearby)
    rounding = 1e-3 if program.uses_float32 else 1e-10
    try:
        assert_same(compiled(*program.inputs), derivatives(*program.inputs), rounding)
    except AssertionError as error:
        error.add_note(str(program))
        raise
    assert compiled.traces == 1


@pytest.mark.parametrize("block", range(5))
def test_random_programs(block, jit):
    count = 1 if jit.keywords["backend"] == "numba" else 40
    for seed in range(100 * block, 100 * block + count):
        check_compiles(random_program(seed), jit)


def check_follows_state(program, jit, seed):
    """The program's inputs are weights, scaled by settings, and each changes between calls."""
    rng = np.random.default_rng(seed)
    model, options = tg.nn.Module(), {"scale": 1.0, "shift": np.zeros(1, np.float32)}
    model.weights, model.gain = [tg.nn.Parameter(x) for x in program.inputs], 1.0

    def step(factor):
        model.zero_grad()
        out = program.function(*[w * options["scale"] for w in model.weights])
        out = (out + options["shift"].sum()) * factor * (model.gain if model.training else 2)
        (out + sum(p.sum() for p in model.parameters()) + tg.Value(0.0)).backward()
        return out, [w.grad for w in model.weights]

    first = model.weights[0]
    changes = [
        lambda: setattr(first, "data", first.numpy() * first.dtype.type(1.001)),
        lambda: options.update(scale=options["scale"] * 1.001),
        lambda: np.add.at(options["shift"], 0, 1),
        lambda: setattr(model, "gain", model.gain + 1),
        lambda: model.train(not model.training),
        lambda: setattr(first, "requires_grad", not first.requires_grad),
        lambda: model.weights.__setitem__(-1, tg.nn.Parameter(model.weights[-1].numpy())),
    ]
    compiled, rounding = jit(step), 1e-3 if program.uses_float32 else 1e-10
    for at in [0, *rng.choice(len(changes), 2 if jit.keywords["backend"] == "numba" else 6)]:
        changes[at]()
        factor = float(rng.uniform(1, 2))
        assert_same(compiled(factor), step(factor), rounding)


@pytest.mark.parametrize("block", range(3))
def test_random_programs_with_state_that_changes_between_calls(block, jit):
    count = 1 if jit.keywords["backend"] == "numba" else 15
    for seed in range(100 * block, 100 * block + count):
        check_follows_state(random_program(seed), jit, seed)
