"""Item assignment, augmented assignment, and arrays to fill."""

import gc
import operator
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tests.ops.modes import FIRST, SECOND, repeated
from tinygrad_lite import Value
from tinygrad_lite.core.interpreters import Interpreter

NUMBERS = np.array([[1.0, 2.0], [3.0, 5.0]])


def test_every_name_sees_a_write_and_no_earlier_graph_does():
    x = Value([1.0, 2.0])
    v = alias = (x * 3).named("v")
    before = (v**2).sum()
    v[0] = x[1]
    v += 1
    assert (alias.tolist(), alias.name, alias is v) == ([3, 7], "v", True)
    assert tg.gradients(before, x).tolist() == [18, 36]
    assert tg.gradients((v**2).sum(), x).tolist() == [0, 6 + 42]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
)
def test_augmented_assignment_is_numpys_and_keeps_the_dtype(name):
    v, expected = Value(np.float32(NUMBERS)) * 1, np.float32(NUMBERS)
    assert getattr(operator, f"i{name}")(v, NUMBERS.T) is v
    getattr(operator, f"i{name}")(expected, NUMBERS.T)
    assert_array_equal(v.numpy(), expected, strict=True)


@pytest.mark.parametrize("shape", [(2, 3), (3, 2), (2, 2, 2)])
def test_fill_diagonal(shape):
    x, v, expected = Value([2.0, 3.0]), tg.ones(shape), np.ones(shape)
    np.fill_diagonal(v, x)
    np.fill_diagonal(expected, [2, 3])
    assert_array_equal(v.numpy(), expected)
    assert tg.gradients((v**2).sum(), x).tolist() == [4, 6]


def test_a_scalar_rebinds():
    v = tg.ones(2)
    for element in (v[0], v[0, ...]):
        v[1] = 2
        total = element
        total += 1
        assert (total.item(), element.item(), v.tolist()) == (2, 1, [1, 2])


def test_what_is_written_is_copied():
    array, leaf, constant, v = np.ones(1), Value([2.0]), tg.ones(1), tg.zeros(3)
    v[:1], v[1:2], v[2:] = array, leaf, constant
    array[0] = leaf.data[0] = constant.data[0] = 9
    assert v.tolist() == [1, 2, 1]


def test_the_last_of_repeated_indices_wins_and_alone_gets_the_gradient():
    x, v = Value([1.0, 2.0, 3.0]), tg.zeros(2)
    v[[0, 1, 0]] = x
    v.sum().backward()
    assert (v.tolist(), x.grad.tolist()) == ([3, 2], [0, 1, 1])


@pytest.mark.parametrize("key", [slice(None), np.array([True, True])])
def test_a_value_that_is_wholly_overwritten_has_a_gradient_of_zero(key):
    x = Value([1.0, 2.0])
    v = x * 2
    v[key] = 0
    v.sum().backward()
    assert x.grad.tolist() == [0, 0]


@pytest.mark.parametrize("mode", FIRST)
def test_an_overwritten_element_is_left_out_whatever_its_slope(mode):
    def f(x):
        v = np.sqrt(x)
        v[0] = 0
        v[2:] *= x[1]
        return v.sum()

    assert_allclose(FIRST[mode](f)(np.array([0.0, 4.0, 9.0])), [0, 0.25 + 3, 4 / 6])


def powers(x):
    """1 + x + ... + x⁴, by a recurrence that reads what it has written."""
    terms = tg.ones(5)
    for k in range(1, 5):
        terms[k] = terms[k - 1] * x
    return terms.sum()


@pytest.mark.parametrize("mode", SECOND)
def test_second_derivatives_in_every_mode(mode):
    assert_allclose(SECOND[mode](powers)(np.float64(2)), 2 + 6 * 2 + 12 * 4)


def test_derivatives_of_any_order():
    assert [repeated(powers, order)(2.0) for order in (3, 4, 5)] == [6 + 24 * 2, 24, 0]


def test_an_explanation_follows_an_element_through_writes():
    x, v = Value([2.0, 3.0], "x"), tg.zeros(3).named("v")
    v[:2] = x**2
    v[2] = v[0] * v[1]
    loss = v.sum()
    story = tg.explain(loss, wrt=x[0])
    assert sorted(path.contribution for path in story.paths) == [4, 36]
    assert_allclose(tg.explain(loss, wrt=x).total, [40, 30])
    assert "x" in tg.draw(loss).source


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda v: tg.zeros((1, 2)), np.zeros((1, 2))),
        (lambda v: tg.ones(2, np.float32), np.ones(2, np.float32)),
        (lambda v: np.zeros(2, like=v), np.zeros(2)),
        (lambda v: np.empty(2, like=v), np.zeros(2)),
        (lambda v: np.ones(2, int, like=v), np.ones(2, int)),
        (lambda v: tg.array([[1, 2]]), np.array([[1, 2]])),
        (lambda v: np.array([1, 2], float, like=v), np.array([1.0, 2.0])),
    ],
)
def test_arrays_to_fill_are_constant_values(make, expected):
    v = make(Value(1.0))
    assert not v.requires_grad
    assert_array_equal(v.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    "array", [lambda rows, a: tg.array(rows), lambda r, a: np.array(r, like=a)]
)
def test_an_array_of_values_keeps_their_gradients(array):
    a, b = Value(2.0), Value(3.0)
    np.linalg.det(array([[a, 1], [0, b]], a)).backward()
    assert_allclose([a.grad, b.grad], [3, 2])


@pytest.mark.parametrize("like", [np.zeros_like, np.ones_like, np.empty_like])
def test_like_functions_give_values_only_inside_a_transform(like):
    def f(x):
        out = like(x)
        out[:] = np.full_like(x, 2)
        out[0] = x[1] ** 2
        return out.sum()

    assert tg.grad(f)(np.array([1.0, 3.0])).tolist() == [0, 6]
    assert type(like(Value([1.0]))) is np.ndarray


@pytest.mark.parametrize(
    ("write", "kind", "message"),
    [
        (lambda v: operator.setitem(v, 2, 1), IndexError, r"shape \(2,\).*out of bounds"),
        (lambda v: operator.setitem(v, slice(1), [1, 2]), ValueError, "broadcast"),
        (lambda v: operator.setitem(v, 0.5, 1), IndexError, "integers"),
        (lambda v: operator.setitem(v, 0, "a"), TypeError, "real numbers"),
        (lambda v: operator.setitem(v[0], (), 1), TypeError, "scalar"),
        (lambda v: operator.setitem(v.astype(int), 0, v[0]), TypeError, "dtype=float"),
        (lambda v: operator.iadd(v, NUMBERS), ValueError, r"\(2, 2\).*v = v \+ u"),
        (lambda v: operator.iadd(v.astype(int), 0.5), TypeError, r"int64.*v = v \+ u"),
        (lambda v: v[2], IndexError, r"float64 \(2,\).*within the shape"),
        (tg.no_grad(lambda v: operator.setitem(v, 0, 1)), TypeError, r"no_grad.*\.detach\(\)"),
        (tg.no_grad(lambda v: operator.imul(v, 2)), TypeError, "no_grad"),
    ],
)
def test_a_bad_write_says_why_and_changes_nothing(write, kind, message):
    v = tg.zeros(2)
    v[0] = Value(3.0)
    with pytest.raises(kind, match=message):
        write(v)
    assert v.tolist() == [3, 0]


def test_under_no_grad_a_constant_takes_the_numbers_alone():
    v = tg.zeros(2)
    with tg.no_grad():
        v[0] = Value(3.0)
    assert (v.tolist(), v.requires_grad) == ([3, 0], False)


def test_a_table_is_not_added_in_place():
    pd = pytest.importorskip("pandas")
    series = pd.Series([1.0, 2.0], [1, 0])
    with pytest.raises(TypeError, match=r"v = v \+ table"):
        operator.iadd(tg.zeros(2), series)
    with pytest.raises(TypeError, match="to_numpy"):
        (Value(2.0) * series)[0] = 1


@pytest.mark.parametrize("given", [np.ones(2), Value([1.0, 1.0]) * 1])
def test_a_transform_writes_neither_to_its_arguments_nor_outside(given):
    outside = tg.zeros(2)
    for pick in (lambda x: x, lambda x: x[1:], lambda x: outside, lambda x: outside[::-1]):
        with pytest.raises(TypeError, match=r"argument.*\.copy\(\)"):
            tg.grad(lambda x, pick: operator.imul(pick(x), x[0]).sum())(given, pick)


@pytest.mark.parametrize(
    ("store", "remedy"),
    [
        (lambda x: operator.setitem(np.zeros(2), 0, x[0]), "tg.zeros"),
        (lambda x: operator.setitem(np.zeros((2, 2)), 0, x), "tg.zeros"),
        (lambda x: operator.setitem(np.zeros(2), [0, 1], x[0]), "tg.zeros"),
        (lambda x: operator.iadd(np.zeros(2), x), "tg.zeros"),
        (lambda x: np.array([x[0], x[1]]), "tg.array"),
        (np.asarray, "tg.array"),
    ],
)
def test_a_plain_array_names_the_value_to_use_in_its_place(store, remedy):
    with pytest.raises(TypeError, match=remedy):
        tg.grad(store)(np.ones(2))


def test_a_gradient_for_a_value_is_whole_or_refused():
    x, v = Value([1.0, 2.0]), tg.zeros(2)
    v[:] = x * 3
    whole = (v**2).sum() + v[0]
    assert tg.gradients(whole, v).tolist() == [7, 12]
    v[0] = x[1]
    with pytest.raises(ValueError, match=r"after the output was computed.*\.copy\(\)"):
        tg.gradients(whole, v)
    v[0] = x[1]
    by_element = v[0] * v[1]
    by_element.backward()
    for ask in (lambda: tg.gradients(by_element, v), lambda: v.grad):
        with pytest.raises(ValueError, match=r"indexed.*v = v\.copy\(\)"):
            ask()
    v = v.copy()
    (v[0] * v[1]).backward()
    assert v.grad.tolist() == [6, 2]


def test_gradients_that_are_equal_do_not_share_a_write():
    a, b = Value([1.0, 2.0]), Value([3.0, 4.0])
    nested = tg.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))
    for first, second in (tg.gradients(((a + b) ** 2).sum(), [a, b]), nested(a, b)):
        first *= 0
        assert second.tolist() == [8, 12]


def test_a_rule_that_writes_to_its_gradient_spoils_no_other():
    def rule(grad, out, x):
        grad *= 2
        return grad

    double, x = tg.primitive(lambda x: 2 * x, rule), Value([1.0, 2.0])
    assert tg.gradients(((x + double(x)) ** 2).sum(), x).tolist() == [18, 36]


def test_threads_may_fill_one_array():
    x, v = Value(2.0), tg.zeros(400)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: operator.setitem(v, i, x * i + v[i]), range(400)))
    assert v.tolist() == list(range(0, 800, 2))


def by_element(x, n):
    h = tg.ones(n)
    for t in range(1, n):
        h[t] = x * h[t - 1] + len(h)
    return h.sum()


def by_row(x, n):
    y = tg.ones((n, 2))
    for t in range(n - 1):
        y[t + 1] = x * y[t] + y[:, 0][t]
        y[t + 1][0] *= 0.1
    return y.sum()


def into_a_tracked_array(x, n):
    v = x * np.ones(n)
    for t in range(1, n - 1):
        v[t] -= x * v[t - 1 : t + 2].mean()
    return v.sum()


class Work(Interpreter):
    elements = 0

    def apply(self, op, args, params):
        out = super().apply(op, args, params)
        self.elements += 1 + np.size(out) * (not op.aliases)
        return out


@pytest.mark.parametrize("fill", [by_element, by_row, into_a_tracked_array])
def test_filling_takes_work_and_memory_in_proportion_to_the_length(fill):
    def cost(n):
        tracemalloc.start()
        with Work() as work:
            tg.hvp(fill, 0.5, 1.0, n)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([work.elements, peak])

    assert np.all(cost(200) / cost(50) < [4.2, 6])  # Python's containers grow in leaps


def test_what_has_been_overwritten_is_let_go():
    v = tg.zeros(5000)
    tracemalloc.start()
    for _ in range(200):
        v[1:] = np.ones(4999)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 10 * 8 * v.size


def test_a_filled_array_is_freed_without_the_collector():
    gc.disable()
    try:
        v = Value([1.0, 2.0]) * 2
        watched, view = weakref.ref(v.node), v[:1]
        view[0] = v[1]
        view.sum(), v.sum()
        del v, view
        assert watched() is None
    finally:
        gc.enable()


def test_label_is_micrograds_word_for_the_name():
    a = Value(2.0, label="a")
    b = a * 2
    b.label = "b"
    assert (a.name, a.label, b.name) == ("a", "a", "b")
