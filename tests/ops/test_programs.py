"""Composed functions against NumPy itself: one recipe at a time, then in random programs."""

import re

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_lite as tg
from tests.programs import check_derivatives, programs, random_program
from tests.recipes import LINES

WIDENED_BY_NUMPY = "quantile|interp|polyval"  # to float64, where float32 stays float32 here


@pytest.mark.parametrize("recipes", LINES, ids=lambda recipes: recipes[0])
def test_recipe_matches_numpy_to_second_order(recipes):
    for at, recipe in enumerate(recipes):
        for seed in (2 * at, 2 * at + 1):
            program = random_program(seed, 1, recipe)
            (found,) = program.steps(*map(tg.Value, program.inputs))
            (expected,) = program.expected_steps
            assert found.requires_grad and found.shape == expected.shape, program
            if not re.search(WIDENED_BY_NUMPY, recipe):
                assert found.dtype == expected.dtype, program
            tolerance = 1e-5 if program.uses_float32 else 1e-12
            np.testing.assert_allclose(
                found.numpy(), expected, tolerance, tolerance, err_msg=str(program)
            )
            check_derivatives(program)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(programs)
def test_random_program_matches_the_oracle(program):
    check_derivatives(program)


def test_no_program_rounds_a_number_that_is_exactly_halfway():
    check_derivatives(random_program(68409))  # its first draw rounds a sum that comes to −0.75


@pytest.mark.filterwarnings("ignore:the backward pass through undefined_slope")
@pytest.mark.parametrize("seed", [576, 712])
def test_a_length_of_zero_may_have_a_curvature_of_nan(seed):
    program = random_program(seed)
    assert program.has_zero_length and not random_program(0, 1, "np.std($3)").has_zero_length
    check_derivatives(program)


def test_a_seed_always_gives_the_same_program():
    assert repr(random_program(5)) == repr(random_program(5)) != repr(random_program(6))


def test_the_oracle_notices_a_wrong_second_derivative(monkeypatch):
    def frozen_slope(grad, out, x):
        return grad * np.cosh(x.numpy() if isinstance(x, tg.Value) else x)

    monkeypatch.setattr(tg.ops.registry.PRIMITIVES["sinh"], "rules", (frozen_slope,))
    with pytest.raises(AssertionError, match="curvature"):
        check_derivatives(random_program(0, 1, "np.sinh($3)"))
