"""The tools above the engine, on Values that have been written to."""

import numpy as np
import pytest

import tinygrad_lite as tg


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradcheck_takes_a_function_that_fills_an_array(dtype):
    def f(x):
        out = np.zeros_like(x)
        out[0] = x[1] ** 2
        out += tg.ones(2, dtype) * x
        return out * out[0]

    assert tg.gradcheck(f, np.array([0.5, 2], dtype), order=2)


@pytest.mark.parametrize("ask", [tg.explain, lambda out, v: tg.compare_gradients(out, {v: [1, 1]})])
def test_a_value_that_was_overwritten_since_is_refused(ask):
    v = tg.Value([1.0, 2.0]) * 2
    out = v.sum()
    v[0] = 0
    with pytest.raises(ValueError, match="after the output was computed"):
        ask(out, v)


def test_jit_sees_a_new_label():
    w = tg.Value(1.0, label="a")
    f = tg.jit(lambda x: x * len(w.label))
    assert f(2.0) == 2
    w.label = "abc"
    assert f(2.0) == 6


def test_a_value_that_was_written_to_and_indexed_is_refused_by_name_too():
    x = tg.Value([1.0, 2.0])
    v = x * 2
    v[0] = x[1] * 3
    out = v[0] * v[1] + v.sum()
    for key in (v, "v"):
        with pytest.raises(ValueError, match="written to and then indexed"):
            tg.compare_gradients(out, {key: [5, 7]}, names={"v": v})
    v = v.copy()
    assert tg.compare_gradients(v[0] * v[1] + v.sum(), {"v": [5, 7]}, names={"v": v})


@pytest.mark.parametrize(
    "ask",
    [
        lambda out, v: tg.explain(out, "v", names={"v": v}),
        lambda out, v: tg.explain(out, "v[0]", names={"v": v}),
        lambda out, v: tg.draw(out, v.named("v").name),
        lambda out, v: tg.compare_gradients(out, {v.named("v").name: [5, 7]}),
    ],
)
def test_no_name_gets_round_the_refusal(ask):
    x = tg.Value([1.0, 2.0])
    v = x * 2
    v[0] = x[1] * 3
    with pytest.raises(ValueError, match="written to and then indexed"):
        ask(v[0] * v[1] + v.sum(), v)


def test_a_gradient_that_misses_some_reads_is_not_shown_under_the_arrays_name():
    x = tg.Value([1.0, 2.0], "x")
    filled = tg.zeros(2).named("filled")
    filled[:] = x * 2
    story = tg.explain(filled[0] * filled[1] + filled.sum(), x)
    assert story.total.tolist() == [10, 6]
    assert "∂filled" not in str(story)


@pytest.mark.parametrize(
    "part", [lambda v: v[0, 0], lambda v: v[0][0], lambda v: v.T[0, 0], lambda v: v[0, :1]]
)
def test_an_element_of_a_filled_array_is_not_taken_for_what_it_was_filled_from(part):
    v = tg.zeros((2, 2))
    v[:] = tg.Value([3.0, 1.0])
    with pytest.raises(ValueError, match=r"written to.*v\.copy\(\)"):
        tg.explain(v[0, 0] * v[1, 0] ** 2 + v.sum(), part(v))
    v = v.copy()
    assert tg.explain(v[0, 0] * v[1, 0] ** 2 + v.sum(), part(v)).total == 3**2 + 1


def test_an_element_that_was_overwritten_since_is_refused():
    x = tg.Value([1.0, 2.0])
    v = x * 2
    out = v[0] * v[1]
    v[0] = x[1]
    with pytest.raises(ValueError, match="written to"):
        tg.explain(out, v[0])


def test_an_element_of_an_array_that_was_filled_and_then_used_whole():
    v = tg.zeros(2)
    v[:] = tg.Value(3.0)
    assert tg.explain((v**2).sum() + v[0], v[0]).total == 2 * 3 + 1


def test_an_element_of_an_unused_copy_has_no_gradient():
    x = tg.Value([1.0, 2.0])
    assert tg.explain((x**3).sum(), x.copy()[1]).total == 0


def test_an_unreadable_view_among_the_names_is_passed_over():
    x = tg.Value([[1.0, 2.0], [3.0, 4.0]])
    doubled = x * 2
    flat = doubled.ravel()
    doubled[0, 0] = x[1, 1]
    out, names = (doubled**2).sum(), {"x": x, "flat": flat}
    right = [[0, 8 * 2], [8 * 3, 8 * 4 + 2 * 4]]
    with pytest.raises(ValueError, match="may share memory"):
        flat.sum()
    assert tg.explain(out, "x", names=names).total.tolist() == right
    assert tg.compare_gradients(out, {"x": right}, names=names)
