"""A write reaches what it would reach in NumPy, or something raises."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tests.programs import ENGINE, PLAIN, _Builder
from tests.recipes import LINES
from tinygrad_lite import Value, nn

pytestmark = pytest.mark.filterwarnings("ignore:Numpy has detected:DeprecationWarning")
NUMBERS = np.arange(1.0, 7.0).reshape(2, 3)


def after_a_write(line, scope, inputs, make, into_result):
    """The result of `line` and its inputs, once one or the other has been written to."""
    arrays = {name: make(x) for name, x in inputs.items()}
    result = eval(line, scope | arrays)
    for array in [result] if into_result else arrays.values():
        if array.shape:
            array[(0,) * array.ndim] = 7
    return [np.array(x.numpy() if isinstance(x, Value) else x) for x in (result, *arrays.values())]


def agrees_or_is_refused(line, inputs, into_result):
    try:
        expected = after_a_write(line, PLAIN, inputs, copy.copy, into_result)
    except (ValueError, IndexError):  # it is read-only, or empty
        return
    try:
        found = after_a_write(line, ENGINE, inputs, lambda x: tg.array(Value(x)), into_result)
    except ValueError as error:
        assert "may share memory" in str(error), line
        return
    except TypeError as error:
        assert "broadcast" in str(error), line
        return
    for mine, theirs in zip(found, expected, strict=True):
        assert_array_equal(mine == 7, theirs == 7, err_msg=line)


@pytest.mark.parametrize("into_result", [False, True])
@np.errstate(all="ignore")
def test_each_function_gives_a_view_just_where_numpys_does(into_result):
    for seed, recipe in enumerate(itertools.chain(*LINES)):
        builder = _Builder(seed)
        line = builder.expression(recipe)
        inputs = {name: builder.plain[name] for name in builder.directions}
        agrees_or_is_refused(line, inputs, into_result)


IDLE = """
np.tile(a, 1); np.repeat(a, 1, 0); a.repeat(1); np.roll(a, 0, 0); np.pad(a, 0, "edge")
np.diff(a, 0); np.real(a); a.conj(); np.conj(a); a.astype(float, copy=False); a.astype(float)
np.astype(a, float, copy=False); np.einsum("ij->ij", a); np.einsum("ij->ji", a); a.flatten()
np.einsum("ii->i", a[:, :2]); np.meshgrid(a[0], a[1], copy=False)[1]; np.meshgrid(a[0])[0]
np.linalg.matrix_power(a[:, :2], 1); np.broadcast_arrays(a, a[0])[0]; np.full_like(a, a[0])
a.take([0, 1], 0); a.dot(1); a.cumsum(0); a.clip(); a.round(1); a.max(()); a.mean(()); a.sum(())
a[np.int64(1)]; a[np.array(1)]; a[a[:, 0].argmax()]; a[True]; a[...]; a[0, 0, ...]; a[()]
a[:, ::2].ravel(); a[0, ::2].ravel(); a[0, ::2].reshape(-1); a.T.reshape(-1); a.T.ravel("F")
np.atleast_1d(a[0, 0]); a[0, 0][None]; np.atleast_3d(a); a.diagonal(); np.diag(a[0]); np.copy(a)
np.concatenate([a]); np.hstack([a]); np.delete(a, [], 0); np.select([a > 0], [a]); np.flip(a, ())
a.take(0, 0); np.take(a, 0, 1); np.diff(a); np.einsum("ij,ij->ji", a, a); np.diag(a); a.trace()
"""


@pytest.mark.parametrize("line", IDLE.strip().replace("\n", "; ").split("; "))
@pytest.mark.parametrize("into_result", [False, True])
def test_a_call_with_little_to_do_is_a_view_just_where_numpys_is(line, into_result):
    agrees_or_is_refused(line, {"a": NUMBERS}, into_result)


@pytest.mark.parametrize(
    "take",
    [lambda a: a[1], lambda a: a.T, lambda a: a.reshape(3, 2), np.ravel, lambda a: a.T[::-1, 1]],
)
def test_a_write_and_its_gradient_go_both_ways_between_a_view_and_its_base(take):
    def f(x, array):
        base = array(NUMBERS) * x[0]
        base = base.copy()
        view = take(base)
        view[-1] = x[1] ** 2
        base[1, 0] += x[2]
        return np.sum(base**2) + np.sum(view**3)

    x = np.array([0.5, 0.7, -0.2])
    slopes = [(f(x + h, np.array) - f(x - h, np.array)) / 2e-6 for h in 1e-6 * np.eye(3)]
    value, gradient = tg.value_and_grad(f)(x, tg.array)
    assert_allclose(value, f(x, np.array))
    assert_allclose(gradient, slopes, rtol=1e-7)


def test_a_broadcast_takes_integers_of_any_kind():
    n = tg.array(2)
    assert np.broadcast_arrays(tg.ones(1), n, nn.Buffer(np.arange(2)))[1].tolist() == [2, 2]
    assert np.broadcast_to(tg.ones(1), n).shape == np.broadcast_to(n, 2).shape


def test_an_array_that_needs_no_broadcasting_can_still_be_written_to():
    base = tg.zeros((2, 2))
    np.broadcast_arrays(base, base[0])[0][0, 1] = 5
    assert base.tolist() == [[0, 5], [0, 0]]


def test_a_compiled_function_follows_writes_to_an_array_from_outside():
    outside = tg.zeros(3)
    compiled = tg.jit(lambda x: (outside[1:] * x).sum())
    for at, expected in ((1, 10), (2, 20)):
        outside[at] = 5
        assert compiled(2.0).item() == expected


def test_views_still_share_once_their_base_is_gone():
    base = tg.zeros(3)
    head, tail = base[:2], base[1:]
    del base
    head += 1
    assert tail.tolist() == [1, 0]


def test_where_numpys_layout_would_decide_the_other_value_raises_and_a_copy_helps():
    base = Value(NUMBERS) * 2
    flat, safe = base.reshape(-1), base.reshape(-1).copy()
    flat[0] = 0
    assert (flat.tolist()[:2], safe.tolist()[:2]) == ([0, 4], [2, 4])
    for use in (lambda: base * 2, lambda: base[0], lambda: base.__setitem__(0, 1)):
        with pytest.raises(ValueError, match=r"may share memory.*\.copy\(\)"):
            use()


def test_a_view_that_was_taken_under_no_grad_neither_writes_nor_goes_stale():
    base = Value(NUMBERS) * 2
    with tg.no_grad():
        row = base[0]
    with pytest.raises(TypeError, match="no_grad"):
        row[0] = 1
    base[0, 0] = 1
    with pytest.raises(ValueError, match="no_grad"):
        row.numpy()


@pytest.mark.parametrize("take", [np.diagonal, np.diag, lambda a: np.broadcast_to(a, (2, 2, 3))])
def test_numpys_read_only_views_follow_their_base(take):
    base = tg.array(NUMBERS)
    view = take(base)
    base *= 2
    assert_array_equal(view.numpy(), take(2 * NUMBERS))
    with pytest.raises(TypeError, match=r"broadcast array, a diagonal.*\.copy\(\)"):
        view[0] = 1


@pytest.mark.parametrize("kind", [Value, nn.Parameter, nn.Buffer])
@pytest.mark.parametrize("take", [lambda a: a, lambda a: a[0], lambda a: a.T.reshape(-1)[1:]])
def test_a_leaf_and_its_views_are_written_only_through_data(kind, take):
    leaf = kind(NUMBERS)
    for _ in ("tracked", "frozen"):
        with pytest.raises(TypeError, match=r"p\.data -= step.*\.copy\(\)"):
            take(leaf)[0] = 0
        leaf.requires_grad = False
    assert_array_equal(leaf.data, NUMBERS)


def test_a_constant_that_was_filled_can_become_a_leaf():
    w = tg.zeros(2)
    w[0] = w[1] + 3
    assert w[0].item() == 3
    head = w[:1]
    w.requires_grad = True
    (w[0] * w[0] + w[1:].sum()).backward()
    w.data -= w.grad
    assert (w.tolist(), w[0].item()) == ([-3, -1], -3)
    for target in (w, head):
        with pytest.raises(TypeError, match=r"p\.data -= step"):
            target[0] = 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_of_a_filled_value_is_an_ordinary_one(duplicate):
    v = tg.zeros(2)
    v[0] = 1
    twin = duplicate(v)
    assert (type(twin), repr(twin)) == (Value, repr(v))
    twin[1] = 2
    assert (v.tolist(), twin.tolist()) == ([1, 0], [1, 2])


@pytest.mark.parametrize("take", [lambda w: w[1:], np.transpose, np.diagonal])
@pytest.mark.parametrize("was_written", [False, True])
def test_a_view_refuses_a_gradient_that_an_older_view_of_it_goes_around(take, was_written):
    v = Value(NUMBERS).copy()
    if was_written:
        v[0, 0] = 5
    w = v[:, :2]
    part = take(w)
    v *= 2
    total = part.sum() + w.sum()
    total.backward()
    for ask in (lambda: tg.gradients(total, w), lambda: w.grad):
        with pytest.raises(ValueError, match=r"v = v\.copy\(\)"):
            ask()


def test_filled_integers_that_become_a_leaf_are_floats():
    w = tg.array([1, 2])
    w[0] = 3
    w.requires_grad = True
    (w.copy() * w).sum().backward()
    assert (w.dtype, w.grad.tolist()) == (np.float64, [6, 4])


def test_a_filled_view_that_becomes_a_leaf_stays_one():
    table = tg.zeros((2, 2))
    table[0] = 3
    row = table[0]
    row.requires_grad = True
    table[1] = 1
    (Value(2.0) * row).sum().backward()
    assert row.grad.tolist() == [2, 2]


def test_a_function_with_nothing_to_do_copies_a_parameter():
    weight = nn.Parameter([1.0, 2.0])
    padded = np.pad(weight, 0, "edge")
    weight.data += 1
    assert padded.tolist() == [1, 2]


def test_a_scalar_view_at_a_batched_index_does_not_go_stale():
    def f(x, at):
        v = x.copy()
        element = v[at, ...]
        v *= 2
        return element

    with pytest.raises(ValueError, match="may share memory"):
        tg.vmap(f)(NUMBERS, np.array([0, 1]))
