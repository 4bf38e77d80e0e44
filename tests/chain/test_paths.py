"""Paths, their count and their sum, against brute force and the backward pass."""

import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_lite as tg
from tinygrad_lite import Value
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.ops.indexing import Patches

# Each operation with its two partial derivatives, written independently of the engine.
OPERATIONS = [
    (lambda a, b: a + b, lambda a, b: (1, 1)),
    (lambda a, b: a - b, lambda a, b: (1, -1)),
    (lambda a, b: a * b, lambda a, b: (b, a)),
    (lambda a, b: np.sin(a), lambda a, b: (math.cos(a),)),
]
TENSOR_OPERATIONS = [
    lambda a, b: a * b,
    lambda a, b: np.tanh(a) + b,
    lambda a, b: (a * b).sum(),
    lambda a, b: np.stack([a.sum(), b.mean(), a.sum()]),
    lambda a, b: (a * np.ones(3))[[0, 0, 2]] - b,
    lambda a, b: np.arange(9.0).reshape(3, 3) / 9 @ (a + b + np.zeros(3)),
    lambda a, b: np.where(a > 0, a, b),
]
back = st.integers(1, 4)
programs = st.lists(
    st.tuples(st.integers(0, 99), back, back, st.booleans()), min_size=1, max_size=9
)
quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)


def scalar_graph(program):
    values, edges = [Value(0.7, "x"), Value(-1.3, "w")], {}
    for choice, left, right, named in program:
        forward, partials = OPERATIONS[choice % len(OPERATIONS)]
        inputs = values[-min(left, len(values))], values[-min(right, len(values))]
        result = forward(*inputs)
        edges[result] = list(zip(inputs, partials(*(v.item() for v in inputs)), strict=False))
        values.append(result.named(f"n{len(values)}") if named else result)
    return values, edges


def every_path(edges, start, end):
    if end is start:
        return [([start], 1.0)]
    return [
        ([*nodes, end], product * factor)
        for source, factor in edges.get(end, [])
        for nodes, product in every_path(edges, start, source)
    ]


@quick
@given(programs, st.integers(0, 3), st.booleans(), st.integers(0, 5))
def test_paths_equal_brute_force(program, which, expand, max_paths):
    values, edges = scalar_graph(program)
    output, wrt = values[-1], values[which % len(values)]
    behind = [v for v in values[2:-1] if every_path(edges, v, output)]
    routes = {}
    for at, (nodes, product) in enumerate(every_path(edges, wrt, output)):
        folded = not expand and any(v.name for v in behind)
        key = tuple(v.name for v in nodes[1:-1] if v.name) if folded else at
        routes[key] = routes.get(key, 0) + product
    expected = sorted(map(abs, routes.values()), reverse=True)

    story = tg.explain(output, wrt, expand=expand, max_paths=max_paths)
    assert story.path_count == len(routes)
    assert [abs(p.contribution) for p in story.paths] == pytest.approx(expected[:max_paths])
    assert story.total == pytest.approx(sum(routes.values()))
    assert sum(p.contribution for p in story.paths) + story.remainder == pytest.approx(story.total)
    assert not story.is_sample
    for path in story.paths:
        assert math.prod(path.factors) == pytest.approx(path.contribution)
        assert len(path.names) == len(path.factors) + 1


@quick
@given(programs, st.booleans(), st.integers(0, 4))
def test_contributions_through_tensors_sum_to_the_gradient(program, expand, max_paths):
    leaves = [Value(0.4, "s"), Value([0.5, -1.0, 0.8], "v")]
    values = list(leaves)
    for choice, left, right, named in program:
        operation = TENSOR_OPERATIONS[choice % len(TENSOR_OPERATIONS)]
        result = operation(values[-min(left, len(values))], values[-min(right, len(values))])
        values.append(result.named("h") if named else result)
    output = (values[-1] * leaves[0] * leaves[1]).sum()
    story = tg.explain(output, expand=expand, max_paths=max_paths)
    output.backward()
    for leaf in leaves:
        part = story[leaf]
        summed = sum(path.contribution for path in part.paths) + part.remainder
        np.testing.assert_allclose(summed, leaf.grad, rtol=1e-9, atol=1e-12)
        np.testing.assert_array_equal(part.total, leaf.grad)
        assert len(part.paths) == min(max_paths, part.path_count)
    assert "Forward pass" in str(story)


def ladder(rungs):
    x = h = Value(1.0, "x")
    for _ in range(rungs):
        h = 0.75 * h + 0.25 * h
    return h, x


def test_a_ladder_with_2_to_the_200_paths_is_counted_exactly():
    story = tg.explain(*ladder(200), max_paths=3)
    assert story.path_count == 2**200
    largest = [0.75**200, 0.75**199 / 4, 0.75**199 / 4]
    assert [path.contribution for path in story.paths] == pytest.approx(largest, rel=1e-9, abs=0)
    assert story.remainder == pytest.approx(1)
    assert f"{2**200:,} paths from x to L, the largest 3" in str(story)
    assert f"{2**200 - 3:,} other paths = 1" in str(story)


def test_a_count_too_long_for_python_to_print_is_abbreviated():
    h = x = Value(0.0, "x")
    for _ in range(15_000):
        h = h + h
    with np.errstate(over="ignore"):
        story = tg.explain(h, x, max_paths=1)
    assert story.path_count == 2**15_000
    assert "about 2.82e4515 paths" in str(story)


def test_a_tiny_remainder_is_not_lost_beside_a_large_path():
    x = Value(1.0)
    assert tg.explain(x * 1e20 + x * 3e-5, x, max_paths=1).remainder == 3e-5


def test_tensor_paths_past_the_limit_are_labelled_a_sample():
    v = Value([1.0, 2.0], "v")
    output = (v + 2 * v + 3 * v).sum()
    assert not tg.explain(output, v).is_sample
    story = tg.explain(output, v, max_paths=2)
    assert story.is_sample
    assert "3 paths from v to L, a sample of 2" in str(story)
    assert set(story.paths[0].factors) == {None}
    assert story.remainder.tolist() == [1, 1]


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("start", [0.0, [0.0, 4.0]])
@pytest.mark.parametrize("max_paths", [0, 6])
def test_a_masked_branch_contributes_zero(start, expand, max_paths):
    x = Value(start, "x")
    with np.errstate(divide="ignore"):
        output = (np.where(x > 0, np.log(x).named("u"), 0) + 2 * x).sum()
    story = tg.explain(output, x, expand=expand, max_paths=max_paths)
    summed = sum(path.contribution for path in story.paths) + story.remainder
    assert summed.tolist() == story.total.tolist() == (2 if start == 0 else [2, 2.25])


def test_a_dead_relu_shuts_out_an_infinite_slope_but_a_true_nan_shows():
    x = Value(-1.0)
    assert tg.explain(np.sqrt(x.relu()), x).paths[0].contribution == 0
    story = tg.explain(np.sqrt((x + 1).named("a") ** 2) + 5 * x, x, max_paths=1)
    assert np.isnan(story.total)
    assert np.isnan(story.paths[0].contribution)
    assert story.remainder == 5


def test_the_same_value_as_both_operands_gives_two_paths():
    x = Value(4.0)
    assert [path.contribution for path in tg.explain(x * x, x).paths] == [4, 4]


def test_a_scalar_edge_through_unnamed_tensors_has_a_number():
    w = Value(2.0, "w")
    output = (w * np.array([1.0, 2.0])).sum().named("s") ** 2
    assert tg.explain(output, w).paths[0].factors == (3, 12)


def test_results_keep_the_dtype_and_belong_to_the_caller():
    v = Value(np.ones(2, np.float32))
    story = tg.explain(v.sum(), v)
    assert story.total.dtype == story.paths[0].contribution.dtype == np.float32
    story.total[0] = story.paths[0].contribution[0] = 7
    assert story.total.tolist() == [1, 1]
    assert str(story).endswith("= [1, 1]")


def test_an_unnamed_recurrence_with_named_results_takes_linear_work(monkeypatch):
    w, h, total = Value(1.0, "w"), Value(0.5), 0
    for _ in range(1000):
        h = h * w
        total = total + (h * h).named("error")
    calls, shares = [], MaskedPass.shares
    monkeypatch.setattr(MaskedPass, "shares", lambda *args: calls.append(1) or shares(*args))
    story = tg.explain(total, w)
    assert 0 < len(calls) <= 3000
    assert story.total == pytest.approx(0.25 * 1000 * 1001)
    assert "are shown too" in str(story)


def test_explaining_does_not_keep_a_graph_alive():
    gc.disable()
    try:
        x = Value(2.0)
        output = (x * x).exp()
        alive = weakref.ref(output.node)
        str(tg.explain(output)), tg.draw(output, x)
        del output
        assert alive() is None
    finally:
        gc.enable()


def test_reading_each_element_of_an_array_takes_linear_work(monkeypatch):
    v = Value(np.arange(500.0))
    output = sum(element * element for element in v)
    spelled_out, dense = [], Patches.dense
    monkeypatch.setattr(Patches, "dense", lambda self: spelled_out.append(1) or dense(self))
    story = tg.explain(output, v, max_paths=2)
    assert len(spelled_out) < 10
    assert [path.contribution.max() for path in story.paths] == [499, 499]
    assert story.remainder.tolist() == [*range(0, 998, 2), 0]


def test_a_large_leaf_has_its_paths_and_its_remainder():
    v = Value(np.ones(200_000), "v")
    story = tg.explain((2 * v + 7 * v + 3 * v).sum(), v, max_paths=1)
    assert set(story.paths[0].contribution) == {7}
    assert set(story.remainder) == {5}


def test_listing_every_path_of_a_ladder_is_refused():
    with pytest.raises(ValueError, match="lower max_paths"):
        tg.explain(*ladder(200), max_paths=10**12)
