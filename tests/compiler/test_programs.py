"""Random programs: compiled equals eager, in value and in the first two derivatives."""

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
