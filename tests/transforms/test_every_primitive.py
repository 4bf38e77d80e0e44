"""Forward mode has no rules of its own, so every primitive's rule must also serve for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg
from tests.ops.cases import CASES, joined
from tests.ops.test_primitives import PURE, STEP, differentiable, moved
from tests.programs import random_program
from tinygrad_lite.ops.registry import PRIMITIVES


@pytest.mark.parametrize("name", [name for name in PURE if PRIMITIVES[name].differentiable_at])
def test_jvp_equals_finite_differences(name):
    op, rng = PRIMITIVES[name], np.random.default_rng(0)
    for _ in range(8):
        inputs, static = CASES[name](rng)
        x = {at: inputs[at] for at in differentiable(op, inputs)}
        v = {at: rng.normal(size=np.shape(inputs[at])) for at in x}

        def f(x, inputs=inputs, static=static):
            return joined(
                op(*(x.get(at, constant) for at, constant in enumerate(inputs)), **static)
            )

        ahead, behind = (joined(op(*moved(inputs, v, step), **static)) for step in (STEP, -STEP))
        assert_allclose(tg.jvp(f, x, v), (1.0 * ahead - behind) / (2 * STEP), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_match_their_oracle(seed):
    program = random_program(seed)
    x, v = program.inputs, program.direction

    def f(x):
        return program.function(*x)

    flat = np.concatenate(v, axis=None)
    curvatures = [
        tg.jvp(lambda x: tg.jvp(f, x, v), x, v),
        np.concatenate(tg.hvp(f, x, v), axis=None) @ flat,
        flat @ tg.hessian(f, stack=True)(x) @ flat,
    ]
    tolerance = 1e-3 if program.uses_float32 else 1e-5
    assert_allclose(tg.jvp(f, x, v), program.slope, tolerance, tolerance)
    assert_allclose(curvatures, program.curvature, tolerance, tolerance)
