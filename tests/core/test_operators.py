"""An operator or method builds the same node as the general route to its primitive."""

import contextlib
import itertools
import operator

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.core import Primitive
from tinygrad_lite.core.interpreters import Interpreter
from tinygrad_lite.ops.registry import PRIMITIVES

BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
}
UNARY = {"negative": operator.neg} | {
    name: operator.methodcaller(name) for name in ("exp", "log", "tanh", "sigmoid", "relu")
}
PLAIN = [2, 0, -0.5, True, np.float64(3), np.float32(3), np.array([1.0, 2.0])]


def values():
    written = Value([1.0, 2.0])
    written.data[0] = 5
    scalars = [Value(x) for x in (1.5, -8.0, 0.0, np.nan, np.inf, np.float32(2))]
    others = [nn.Parameter(2.0), Value(3.0) * 2, Value(2.0, requires_grad=False)]
    return [*scalars, *others, Value(np.float32([1, -2])), written]


def record(value):
    def numbers(x):
        return type(x), repr(x)

    node = value.node
    made_by = node.op, node.inputs, node.tracked_at, list(map(numbers, node.args)), node.params
    return type(value), numbers(node.out), made_by, node.tracked, node.name, node.grad


@pytest.fixture(params=[contextlib.nullcontext, tg.no_grad])
def mode(request):
    with request.param(), np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", BINARY)
def test_binary_operators(mode, name):
    for left, right in itertools.product(range(len(values() + PLAIN)), repeat=2):
        operands = values() + PLAIN  # new each time, so that the write is still pending
        a, b = operands[left], operands[right]
        if isinstance(a, Value) or isinstance(b, Value):
            quick = BINARY[name](a, b)
            assert record(quick) == record(Primitive.__call__(PRIMITIVES[name], a, b))


@pytest.mark.parametrize("name", UNARY)
def test_unary_methods(mode, name):
    for x in values():
        assert record(UNARY[name](x)) == record(Primitive.__call__(PRIMITIVES[name], x))


def test_an_interpreter_sees_every_operation():
    seen = []

    class Watcher(Interpreter):
        def apply(self, op, args, static):
            seen.append(op.name)
            return super().apply(op, args, static)

    x = Value(2.0)
    with Watcher():
        for function in BINARY.values():
            function(x, x), function(x, 2), function(2, x)
        for function in UNARY.values():
            function(x)
    assert seen == [name for name in BINARY for _ in range(3)] + list(UNARY)
