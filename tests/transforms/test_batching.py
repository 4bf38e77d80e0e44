"""Every primitive, function, layer and kind of index in a batch, against a loop."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_lite as tg
from tests.nn.cases import LAYERS, LOSSES
from tests.ops.cases import CASES, joined, pick
from tests.ops.test_primitives import PURE, differentiable
from tests.programs import random_program
from tests.recipes import LINES
from tinygrad_lite import nn
from tinygrad_lite.ops.registry import PRIMITIVES

SIZE = 5  # few cases have an axis of this length, so a mixed-up axis shows


def looped(f, in_axes):
    def run(*args):
        size = next(len(x) for x, axis in zip(args, in_axes, strict=True) if axis == 0)
        pairs = list(zip(args, in_axes, strict=True))
        return np.stack(
            [f(*[x if axis is None else x[at] for x, axis in pairs]) for at in range(size)]
        )

    return run


def examples_like(x):
    """They differ, but stay inside the case's domain."""
    if np.asarray(x).dtype.kind == "f":
        return np.stack([x * (1 - 0.02 * at) for at in range(SIZE)])
    return np.stack([np.flip(x) if at % 2 else x for at in range(SIZE)])


def ways_to_batch(inputs, rng, most=3):
    ways = [axes for axes in itertools.product((0, None), repeat=len(inputs)) if 0 in axes]
    for axes in (ways[at] for at in rng.permutation(len(ways))[:most]):
        pairs = zip(inputs, axes, strict=True)
        yield axes, [x if axis is None else examples_like(x) for x, axis in pairs]


def same(found, expected, is_single=False):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = 1e-4 if is_single or found.dtype == np.float32 else 1e-9
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100)


def summary(y):
    return np.sum(np.sin(y + np.arange(y.size).reshape(y.shape)))


def check(f, axes, args, wrt):
    """The results, and their gradients from outside and from inside the batching."""
    mapped, loop = tg.vmap(f, axes), looped(f, axes)
    same(mapped(*args), loop(*args))
    if wrt:
        outside = [tg.grad(lambda *a, g=g: summary(g(*a)), wrt)(*args) for g in (mapped, loop)]
        same(*(np.concatenate(gradients, axis=None) for gradients in outside))

        def gradient(*example):
            return np.concatenate(tg.grad(lambda *a: summary(f(*a)), wrt)(*example), axis=None)

        same(tg.vmap(gradient, axes)(*args), looped(gradient, axes)(*args))


def calls(name, count):
    op, rng = PRIMITIVES[name], np.random.default_rng(0)
    for _ in range(count):
        inputs, static = CASES[name](rng)
        wrt = tuple(differentiable(op, inputs))
        yield rng, lambda *args, static=static: joined(op(*args, **static)), inputs, wrt


@pytest.mark.parametrize("name", PURE)
def test_a_batch_equals_a_loop(name):
    for rng, f, inputs, wrt in calls(name, 3 if PRIMITIVES[name].elementwise else 10):
        for axes, args in ways_to_batch(inputs, rng):
            check(f, axes, args, wrt)


@pytest.mark.parametrize("name", PURE)
def test_a_batch_of_batches_and_a_compiled_one_equal_loops(name):
    for rng, f, inputs, _ in calls(name, 1 if PRIMITIVES[name].elementwise else 3):
        for inner, args in ways_to_batch(inputs, rng, 1):
            same(tg.jit(tg.vmap(f, inner))(*args), looped(f, inner)(*args))
            outer = pick(rng, [inner, (0,) * len(args), (*[None] * (len(args) - 1), 0)])
            pairs = zip(args, outer, strict=True)
            args = [x if axis is None else np.stack([x, x]) for x, axis in pairs]
            expected = looped(looped(f, inner), outer)(*args)
            same(tg.vmap(tg.vmap(f, inner), outer)(*args), expected)


@pytest.mark.parametrize("name", [name for name in PURE if PRIMITIVES[name].differentiable_at])
def test_a_batched_backward_pass_equals_one_for_each_row(name, as_if_large):
    for _, f, inputs, wrt in calls(name, 2):
        values = [tg.Value(x) if at in wrt else x for at, x in enumerate(inputs)]
        rows = [tg.gradients(y, [values[at] for at in wrt]) for y in f(*values).ravel()]
        expected = np.stack([np.concatenate(row, axis=None).numpy() for row in rows])
        same(tg.jacobian(f, wrt, stack=True)(*inputs), expected)


@pytest.mark.parametrize("recipes", LINES, ids=lambda recipes: recipes[0])
def test_each_numpy_function_runs_in_a_batch(recipes):
    for seed, recipe in enumerate(recipes):
        program = random_program(seed, 1, recipe)
        batch = [np.stack([x, x * 0.999]) for x in program.inputs]
        both = tg.value_and_grad(lambda x, program=program: program.function(*x))
        rows = [tg.flatten(both([x[at] for x in batch]))[0] for at in range(2)]
        found = tg.vmap(lambda x, both=both: tg.flatten(both(x))[0])(batch)
        same(found, np.stack(rows), program.uses_float32)


@pytest.mark.parametrize("name", LAYERS | LOSSES)
def test_each_layer_and_loss_runs_in_a_batch(name):
    case = (LAYERS | LOSSES)[name]
    module, inputs = case.build(nn).eval(), case.draw(np.random.default_rng(1))
    args = [np.stack([x, x * 0.99 if x.dtype.kind == "f" else x]) for x in inputs]
    with tg.no_grad():
        check(module, (0,) * len(args), args, ())
    if args[0].dtype.kind == "f":
        for parameter in module.parameters():
            parameter.requires_grad = False
        check(module, (0,) * len(args), args, (0,))


INDICES = [np.array(1), np.array([1, 0, 1]), np.array([[0], [-1]])]
PARTS = [0, -1, None, ..., True, slice(None), slice(1, None), np.array([False, True]), *INDICES * 2]


@pytest.mark.parametrize("seed", range(10))
def test_any_index_reads_and_writes_as_in_a_loop(seed):
    rng, checked = np.random.default_rng(seed), 0
    x = rng.normal(size=(2, 2, 3, 2))
    while checked < 12:
        key = [pick(rng, PARTS) for _ in range(rng.integers(1, 5))]
        try:
            x[tuple(key)]
        except IndexError:
            continue
        places = [at for at, part in enumerate(key) if any(part is index for index in INDICES)]

        def read_and_write(x, *arrays, key=key, places=places):
            given = dict(zip(places, arrays, strict=True))
            index = tuple(given.get(at, part) for at, part in enumerate(key))
            y, part = tg.array(x), tg.array(x)[index]
            y[index] = 2 * part
            return np.concatenate([part, y], axis=None)

        for axes, args in ways_to_batch([x, *[key[at] for at in places]], rng, 2):
            check(read_and_write, axes, args, (0,))
        checked += 1
