"""One element of a tensor: its scalar paths add up to that element of the gradient."""

import math

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.nn.cases import LAYERS, LOSSES
from tests.programs import random_program
from tinygrad_lite import Value, nn


def check_an_element(loss, leaf, rng, tolerance=1e-9, **options):
    (gradient,) = tg.gradients(loss, [leaf])
    index = tuple(int(rng.integers(length)) for length in leaf.shape)
    story = tg.explain(loss, leaf[index] if index else leaf, elements=not index, **options)
    sizes = float(sum(abs(path.contribution) for path in story.paths) + abs(story.remainder))
    expected = pytest.approx(gradient.numpy()[index], abs=tolerance * (1 + sizes))
    assert np.shape(story.total) == ()
    assert story.total == expected
    assert sum(path.contribution for path in story.paths) + story.remainder == expected
    for path in story.paths:
        assert math.prod(path.factors) == pytest.approx(path.contribution, abs=tolerance * sizes)
    assert "path" in str(story)


@pytest.mark.parametrize("seed", range(150))
def test_an_element_of_a_random_program(seed):
    program, rng = random_program(seed), np.random.default_rng(seed)
    leaves = [Value(x, f"x{at}") for at, x in enumerate(program.inputs)]
    tolerance = 1e-4 if program.uses_float32 else 1e-9
    check_an_element(program.function(*leaves), leaves[seed % len(leaves)], rng, tolerance)


@pytest.mark.parametrize("name", [*LAYERS, *LOSSES])
def test_an_element_through_every_layer_and_loss(name):
    case, rng = (LAYERS | LOSSES)[name], np.random.default_rng(0)
    module, (first, *others) = case.build(nn), case.draw(rng)
    first = Value(first, "input") if first.dtype.kind == "f" else first
    result = module(first, *others)
    loss = (np.sin(result) * rng.normal(size=result.shape)).sum()
    for leaf in [first] * isinstance(first, Value) + list(module.parameters()):
        check_an_element(loss, leaf, rng, names=module)


def test_an_element_through_custom_primitives():
    mix = tg.primitive(np.cumsum, lambda grad, out, x: np.cumsum(grad[::-1])[::-1], name="mix")
    opaque = tg.primitive(np.sin, lambda grad, out, x: grad * np.vectorize(math.cos)(x))
    v = Value([0.1, 0.2, 0.3], "v")
    story = tg.explain(opaque(mix(v).named("s")).sum(), v[1])
    assert [path.names for path in story.paths] == [("v[1]", "s[1]", "L"), ("v[1]", "s[2]", "L")]
    assert story.total == pytest.approx(math.cos(0.3) + math.cos(0.6))
    assert "∂L/∂s[2] = 0.825\n" in str(story)


def test_a_weights_paths_run_through_each_sample(xor):
    loss, model = xor[0](), xor[1]
    story = tg.explain(loss, "0.weight[1, 0]", names=model)
    assert story.paths[0].names == ("0.weight[1,0]", "Z₁[2,1]", "H₁[2,1]", "Z₂[2,0]", "L")
    # The outputs at (1, 0) and (1, 1) are 0.7094 and 0.1508, and unit 1 has the weight 0.51.
    expected = [2 * (0.7094 - 1) / 4 * 0.51, 2 * 0.1508 / 4 * 0.51, 0, 0]
    assert [path.contribution for path in story.paths] == pytest.approx(expected)
    assert "∂Z₂[2,0]/∂H₁[2,1] = W₂[0,1] = 0.51" in str(story)
    assert str(tg.explain(loss, model[0].weight[1, 0], names=model)) == str(story)


def test_softmax_with_cross_entropy_shows_q_minus_y():
    z = Value([1.0, 2.0, 3.0], "z")
    loss = nn.CrossEntropyLoss()(z, np.array(2))
    assert "q = softmax(z) = [0.09, 0.245, 0.665]" in str(tg.explain(loss))
    assert "∂L/∂z = q − y = [0.09, 0.245, −0.335]" in str(tg.explain(loss))
    assert "∂L/∂z[2] = q[2] − y[2] = −0.335" in str(tg.explain(loss, z[2]))


def test_softmaxs_jacobian_has_a_formula_for_each_entry():
    z = Value([1.0, 2.0, 3.0], "z")
    text = str(tg.explain(tg.softmax(z).named("q") @ np.array([1.0, 2.0, 4.0]), z[0]))
    assert "∂q[0]/∂z[0] = q[0]·(1 − q[0]) = 0.0819" in text
    assert "∂q[1]/∂z[0] = −q[0]·q[1] = −0.022" in text


def test_a_whole_small_graph_as_scalars(xor):
    loss, model = xor[0](), xor[1]
    story = tg.explain(loss, names=model, elements=True)
    loss.backward()
    expected = np.concatenate([parameter.grad for parameter in model.parameters()], axis=None)
    assert sorted(part.total for part in story) == pytest.approx(sorted(expected))
    assert story["2.weight[0, 1]"].total == pytest.approx(model[2].weight.grad[0, 1])


def test_one_weight_of_a_large_network_but_not_all_of_them():
    rng, model = np.random.default_rng(0), nn.MLP([784, 128, 10])
    loss = nn.CrossEntropyLoss()(model(rng.normal(size=(64, 784))), rng.integers(10, size=64))
    weight = next(iter(model.parameters()))
    assert tg.explain(loss, weight[5, 300], names=model).path_count == 64 * 10
    check_an_element(loss, weight, rng, names=model)
    with pytest.raises(ValueError, match=r"limit of 60,000 edges.*wrt=W\[1, 0\]"):
        tg.explain(loss, names=model, elements=True)


def test_an_index_out_of_range_is_refused(xor):
    with pytest.raises(ValueError, match=r"no 0.weight\[2, 0\].*shape \(2, 2\)"):
        tg.explain(xor[0](), "0.weight[2, 0]", names=xor[1])
