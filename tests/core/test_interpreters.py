"""Interpreters nest in any order, and primitives may have several outputs or residuals."""

import contextlib
import itertools
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.ops.helpers import close
from tinygrad_lite import Value
from tinygrad_lite.core import Primitive
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.ops.masking import pointwise


class Counter(Interpreter):
    count = 0

    def apply(self, op, args, params):
        self.count += 1
        return super().apply(op, args, params)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_each_interpreter_sees_every_operation_wherever_it_stands(order):
    first, second = Counter(), Counter()
    layers = [first, second, tg.no_grad(), tg.trace_nan()]
    with pytest.raises(FloatingPointError, match="sqrt"), contextlib.ExitStack() as stack:
        for at in order:
            stack.enter_context(layers[at])
        assert not (Value(2.0) * 3).exp().requires_grad
        assert first.count == second.count == 2
        np.sqrt(Value(-1.0))


def test_the_tools_work_inside_one_another():
    def slope(x):
        with tg.trace_nan():
            return tg.grad(lambda y: np.sum(np.sin(y)))(x)

    close(tg.jit(slope)(np.zeros(2)), [1, 1])
    with tg.trace_nan():
        assert tg.gradcheck(slope, np.array([0.5, 1.0]))
        assert "cos(x)" in str(tg.explain(np.sin(Value(1.0, "x"))))


def test_several_outputs_come_from_one_forward_call_and_only_used_ones_run_a_rule():
    calls = []

    def forward(x):
        calls.append("forward")
        return np.sin(x), np.cos(x)

    def rule(grad, out, x, *saved, output):
        calls.append(output)
        sine, cosine = saved or both(x)
        return grad * (-sine if output else cosine)

    both = Primitive("both", forward, (rule,), outputs=2, masking=pointwise)
    x = Value(0.5)
    both(x)[1].backward()
    assert (x.grad, calls) == (-np.sin(0.5), ["forward", 1])
    calls = SimpleNamespace(append=id)  # jit refuses a function that fills a list
    hessian = tg.hessian(lambda x: np.multiply(*both(x)))
    close([hessian(0.5), tg.jit(hessian)(0.5)], [-2 * np.sin(1.0)] * 2)


def test_a_model_and_its_optimiser_pickled_by_the_first_release_still_open():
    model, optimizer = pickle.loads(Path(__file__).with_name("release_1.pickle").read_bytes())
    weight, bias = model.parameters()
    assert (weight.tolist(), weight.grad.tolist(), weight.name) == ([[0.5, 1.5]], [[1, 1]], "W")
    assert (weight.requires_grad, bias.requires_grad, weight.note) == (True, False, "kept")
    assert model(np.ones((1, 2))).tolist() == [[5]]
    optimizer.step()
    close(weight, [[0.5 - 0.75, 1.5 - 0.75]])
