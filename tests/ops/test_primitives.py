"""Every registered primitive, against a reference and against finite differences."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_lite as tg
from tests.ops.cases import CASES, REFERENCES, joined
from tinygrad_lite.ops.registry import PRIMITIVES

STEP = 1e-6
PURE = [name for name, op in PRIMITIVES.items() if not op.impure]


def is_float(x):
    return np.asarray(x).dtype.kind == "f"


def differentiable(op, inputs):
    wanted = range(len(inputs)) if op.variadic else sorted(op.differentiable_at)
    return [at for at in wanted if at < len(inputs) and is_float(inputs[at])]


def as_values(inputs, positions):
    return [tg.Value(x, requires_grad=at in positions) for at, x in enumerate(inputs)]


def moved(inputs, steps, scale):
    return [x + scale * steps[at] if at in steps else x for at, x in enumerate(inputs)]


def check_values(name, inputs, static):
    op, positions = PRIMITIVES[name], differentiable(PRIMITIVES[name], inputs)
    expected = joined(REFERENCES[name](*inputs, **static))
    out = joined(op(*as_values(inputs, positions), **static))
    assert out.requires_grad == bool(positions)
    for result in (joined(op(*inputs, **static)), out.numpy()):
        assert np.shape(result) == np.shape(expected)
        np.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-12)


def check_derivatives(name, inputs, static, rng):
    op, positions = PRIMITIVES[name], differentiable(PRIMITIVES[name], inputs)
    weights = rng.normal(size=np.shape(joined(op(*inputs, **static))))

    def loss(args):  # not linear, so that second derivatives pass through each rule's `grad` too
        out = joined(op(*args, **static))
        return np.sum(weights * out + 0.25 * weights * out * out)

    def backward(args):
        values = as_values(args, positions)
        loss(values).backward()
        return [values[at].grad for at in positions]

    first = backward(inputs)
    for at, grad in zip(positions, first, strict=True):
        assert grad.shape == np.shape(inputs[at])
        units = np.eye(grad.size).reshape(grad.size, *grad.shape)
        slopes = [
            loss(moved(inputs, {at: unit}, STEP)) - loss(moved(inputs, {at: unit}, -STEP))
            for unit in units
        ]
        np.testing.assert_allclose(grad.ravel(), np.divide(slopes, 2 * STEP), rtol=1e-6, atol=1e-6)

    values = as_values(inputs, positions)
    leaves = [values[at] for at in positions]
    direction = {at: rng.normal(size=np.shape(inputs[at])) for at in positions}
    tracked_first = tg.gradients(loss(values), leaves)
    slope = sum(np.sum(g * direction[at]) for at, g in zip(positions, tracked_first, strict=True))
    ahead, behind = (backward(moved(inputs, direction, step)) for step in (STEP, -STEP))
    for at, second in enumerate(tg.gradients(slope, leaves)):
        np.testing.assert_allclose(tracked_first[at].numpy(), first[at], rtol=1e-10, atol=1e-12)
        expected = (ahead[at] - behind[at]) / (2 * STEP)
        np.testing.assert_allclose(second.numpy(), expected, rtol=1e-6, atol=1e-6)


def check_float32(name, inputs, static):
    op, positions = PRIMITIVES[name], differentiable(PRIMITIVES[name], inputs)
    values = as_values([np.float32(x) if is_float(x) else x for x in inputs], positions)
    if "dtype" in static:
        static = {**static, "dtype": np.dtype(np.float32)}
    out = joined(op(*values, **static))
    assert out.dtype == np.float32 or out.dtype.kind != "f"
    if positions:
        out.sum().backward()
        leaves = [values[at] for at in positions]
        for leaf, grad in zip(leaves, tg.gradients(out.sum(), leaves), strict=True):
            assert leaf.grad.dtype == grad.dtype == np.float32


@np.errstate(all="ignore")  # as in the backward pass
def check_nothing_is_written(name, inputs, static):
    """A write to a read-only array raises."""
    op = PRIMITIVES[name]
    frozen = [np.broadcast_to(np.array(x), np.shape(x)) for x in inputs]
    out = op.forward(*frozen, **static)
    saved = [np.broadcast_to(x, np.shape(x)) for x in (out if type(out) is tuple else [out])]
    for at, output in itertools.product(differentiable(op, inputs), range(op.outputs)):
        which = {"output": output} if op.outputs > 1 else {}
        args = (*frozen, *saved) if type(out) is tuple else frozen
        op.rules[0 if op.variadic else at](saved[output], saved[output], *args, **static, **which)
    for after, before in zip(frozen, inputs, strict=True):
        np.testing.assert_array_equal(after, before)


def check_traits(name, inputs, static):
    """The compiler reuses an input's memory unless `aliases` says that the result may share it."""
    op = PRIMITIVES[name]
    out = op.forward(*inputs, **static)
    for result in out if type(out) is tuple else [out]:
        sharing = [at for at, x in enumerate(inputs) if np.shares_memory(result, x)]
        assert not sharing or (op.aliases and sharing[0] == 0)
    if op.rearranges:
        assert np.isin(out, inputs[0]).all()
    if op.ufunc or op.reduces:
        np.testing.assert_array_equal(out, (op.ufunc or op.reduces.reduce)(*inputs, **static))


def test_every_primitive_has_a_case():
    assert set(PURE) - set(CASES) == set(), "add these to tests/ops/cases.py"


@pytest.mark.parametrize("name", [name for name in PURE if name in CASES])
@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_primitive(name, seed):
    rng = np.random.default_rng(seed)
    inputs, static = CASES[name](rng)
    check_values(name, inputs, static)
    check_nothing_is_written(name, inputs, static)
    check_float32(name, inputs, static)
    check_traits(name, inputs, static)
    if differentiable(PRIMITIVES[name], inputs):
        check_derivatives(name, inputs, static, rng)
