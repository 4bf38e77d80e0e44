"""Making, changing and copying Values."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value, nn


def test_one_step_of_descent_on_a_neuron():
    x, w, b = Value(-0.55, name="x"), Value(0.76, name="w1"), Value(-0.23, name="b1")
    a = (w * x + b).sigmoid().named("a1")
    ((a - 0.5) ** 2).backward()
    w.data -= 0.1 * w.grad
    s = 1 / (1 + np.exp(0.648))
    assert_allclose(w.data, 0.76 - 0.1 * 2 * (s - 0.5) * s * (1 - s) * -0.55, rtol=1e-14)
    assert (x.name, a.name, (x * w).name) == ("x", "a1", None)


def test_attributes_are_numpys():
    numbers = np.arange(6.0).reshape(2, 3)
    v = Value(numbers)
    assert (v.shape, v.ndim, v.size, v.dtype, len(v)) == ((2, 3), 2, 6, np.float64, 2)
    assert_array_equal(v.T.numpy(), numbers.T, strict=True)
    assert v.tolist() == numbers.tolist()
    assert type(v[1, 2].item()) is float


@pytest.mark.parametrize(
    ("data", "options", "dtype"),
    [
        (3, {}, np.float64),
        (True, {}, np.float64),
        (np.int8(3), {}, np.float64),
        (3, {"dtype": int}, np.float64),
        (np.array(3.0), {}, np.float64),
        (np.float32(3), {}, np.float32),
        (3, {"dtype": "float32"}, np.float32),
        (3, {"requires_grad": False}, np.int64),
    ],
)
def test_a_scalars_data_is_a_numpy_scalar(data, options, dtype):
    assert type(Value(data, **options).data) is dtype


def test_float32_stays_float32_beside_python_numbers():
    x = Value(np.float32([1, 2]))
    y = 2 ** (1 - x / 3.0) + Value([x[0], 2]) + Value([0.5, x[1]])
    y.mean().backward()
    assert y.dtype == y.grad.dtype == x.grad.dtype == np.float32


def test_integers_get_fractional_gradients():
    x = Value([1, 2])
    (x * 0.5).sum().backward()
    assert_array_equal(x.grad, [0.5, 0.5])


@pytest.mark.parametrize("data", [1j, [1, 2j], "3", ["a"], None, {"a": 1}, np.array([1], object)])
def test_data_that_is_not_real_is_refused(data):
    with pytest.raises(TypeError, match="Value takes real numbers"):
        Value(data)


def test_malformed_lists_are_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="holds itself"):
        Value(endless)
    with pytest.raises(ValueError, match="equal length"):
        Value([[1, 2], [3]])
    with pytest.raises(TypeError, match="pass one list"):
        Value(1.0, 2.0)


def test_comparisons_and_argmax_are_untracked_and_convert():
    v = Value([1.0, 3.0])
    assert not any(u.requires_grad for u in (v > 2, v == v, v.argmax(), v.astype(int)))
    assert (bool(v[1] > 2), float(v.argmax()), "ab"[v.argmax()]) == (True, 1.0, "b")
    assert_array_equal(np.asarray(v > 2), [False, True], strict=True)


def test_a_value_made_of_values_keeps_the_graph():
    a, b = Value(2.0), Value(3.0)
    matrix = Value([[a * b, 1], (b, a)], name="m")
    (matrix.sum() + Value(a) + Value(b, dtype=np.float32)).backward()
    assert_array_equal(matrix.data, [[6, 1], [3, 2]])
    assert (a.grad, b.grad, a.name) == (5, 4, None)


def test_detach_stops_the_gradient_and_shares_nothing():
    x = Value([2.0], name="x")
    held = x.detach()
    (held * x).sum().backward()
    held.data[0] = 9
    assert (x.grad[0], x.data[0], held.grad, held.name) == (2, 2, None, "x")


def test_a_parameter_is_always_a_leaf():
    a = Value(2.0)
    p = nn.Parameter([a, a * a])
    p.sum().backward()
    p.data -= p.grad
    assert (a.grad, p.tolist()) == (None, [1, 3])


def test_a_leaf_can_be_frozen_and_thawed():
    x, n = Value(2.0), Value(3, requires_grad=False)
    x.requires_grad, n.requires_grad = False, True
    y = x * n / 4
    y.backward()
    assert (x.grad, n.grad) == (None, 0.5)
    with pytest.raises(AttributeError, match="computed Value is read-only"):
        y.requires_grad = False


def add_in_place(p):
    p.data += 10


def assign_element(p):
    p.data[0] = 11


def assign_whole(p):
    p.data = np.array([11, 12])


def write_through_a_view(p):
    p.data[:1].reshape(1, 1)[0] = 11


def add_at(p):
    np.add.at(p.data, [0], 10)


@pytest.mark.parametrize(
    "write", [add_in_place, assign_element, assign_whole, write_through_a_view, add_at]
)
@pytest.mark.parametrize("lent_before", [False, True])
def test_a_write_changes_later_graphs_and_no_earlier_one(write, lent_before):
    p = Value([1.0, 2.0])
    _held = p.data if lent_before else None
    view, before = p[:1], (p**3).sum()
    write(p)
    after = (p**3).sum()
    first = tg.gradients(before, p)
    assert (first.data[0], tg.gradients(first[0], p).data[0], view.item()) == (3, 6, 1)
    assert tg.gradients(after, p).data[0] == 363
    before.backward()
    assert (p.grad[0], p.data[0], p.dtype) == (3, 11, np.float64)


def test_an_array_lent_long_ago_still_writes_to_the_leaf_and_not_to_graphs():
    p = Value([1.0, 2.0])
    view = p.data[:1]
    squares = []
    for number in (3, 4, 5):
        view[0] = number
        squares.append(p[0] * p[0])
    assert [tg.gradients(square, p).data[0] for square in squares] == [6, 8, 10]


def test_a_write_that_changes_only_a_sign_or_a_nan_is_seen():
    p = Value([0.0, np.nan])
    p.data[0] = -0.0
    assert np.signbit(p).tolist() == [True, False]


def test_an_optimiser_step_between_forward_and_backward_is_harmless():
    w = Value(2.0)
    y = w * w
    w.grad = 1.0
    tg.optim.SGD([w], lr=1.0).step()
    w.grad = None
    y.backward()
    assert (w.data, w.grad) == (1, 4)


@pytest.mark.parametrize(
    ("outside", "use"),
    [
        (np.array([3.0, 0.0]), lambda w, a: w * a),
        ([3.0, 0.0], lambda w, a: a * w),
        (np.array([3.0, 0.0]), lambda w, a: w @ a),
        (np.array([3.0, 0.0]), lambda w, a: w * Value(a, requires_grad=False)),
        (np.array([0, 0, 0]), lambda w, index: w[index]),
        ([0, 0, 0], lambda w, index: w[index]),
        (np.array([True, False]), lambda w, mask: 3 * w[mask]),
        (np.array([True, False]), lambda w, mask: np.where(mask, 3 * w, 0)),
    ],
)
def test_a_callers_array_is_copied_on_entry(outside, use):
    w, outside = Value([1.0, 1.0]), copy.copy(outside)
    y = use(w, outside).sum()
    outside[1] = 1
    y.backward()
    assert_array_equal(w.grad, [3, 0])


def test_no_array_passed_in_or_taken_out_is_the_values_own():
    given, assigned = np.ones(2), np.ones(2)
    v, u = Value(given), Value(given)
    u.data = assigned
    given[0] = assigned[0] = v.numpy()[0] = np.asarray(v.detach())[0] = 5
    assert_array_equal([v.data, u.data], np.ones((2, 2)))


def test_a_computed_values_data_is_read_only():
    x = Value([0.0])
    y = np.exp(x)
    with pytest.raises(ValueError, match="read-only"):
        y.data[0] = 5
    with pytest.raises(AttributeError, match="Change the leaves"):
        y.data = [5.0]
    with contextlib.suppress(ValueError):  # before 2.5, NumPy ignores the read-only flag here
        np.add.at(y.data, [0], 5)  # NumPy lets this one ignore the flag
    y.backward()
    assert (x.grad[0], y.item()) == (1, 1)


COPIES = [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize("kind", [Value, nn.Parameter])
def test_a_copy_keeps_name_and_gradient_in_storage_of_its_own(duplicate, kind):
    p = kind(np.float32([1, 2]), name="w")
    (p * p).sum().backward()
    p.data[0] = 3
    twin = duplicate(p)
    assert (type(twin), twin.name, twin.dtype) == (kind, "w", np.float32)
    twin.sum().backward()
    twin.data[1] = 0
    assert_array_equal([twin.data, twin.grad, p.data, p.grad], [[3, 0], [3, 5], [3, 2], [2, 4]])


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_of_a_deep_graphs_output_holds_data_without_history(duplicate):
    y = Value(0.0)
    for _ in range(5000):
        y = y + 1
    twin = duplicate(y)
    assert (twin.data, type(twin.data)) == (5000, np.float64)
    with pytest.raises(RuntimeError, match=r"copied.*\.detach\(\)"):
        twin.backward()


def test_a_deep_copy_keeps_attributes_and_shared_parameters():
    p = nn.Parameter(1.0)
    p.tags = ["bias"]
    first, second = copy.deepcopy([p, p])
    assert first is second
    assert first.tags == p.tags
    assert first.tags is not p.tags


def test_a_value_loaded_as_a_memory_map_can_still_be_updated(tmp_path):
    joblib = pytest.importorskip("joblib")
    joblib.dump(Value([1.0, 2.0]), tmp_path / "v")
    v = joblib.load(tmp_path / "v", mmap_mode="r")
    v.data -= 1
    assert v.tolist() == [0, 1]
