"""A Value among Python's operators and NumPy's dispatch."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_lite as tg
from tinygrad_lite import Value, nn

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
NUMBERS = np.array([2.0, 5.0])


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
@pytest.mark.parametrize("other", [2, 2.5, np.float64(2), np.array(2), np.array([2, 3]), [2, 3]])
def test_anything_on_either_side_gives_one_value(name, other):
    function, v = getattr(operator, name), Value(NUMBERS)
    for found, expected in [
        (function(v, other), function(NUMBERS, other)),
        (function(other, v), function(other, NUMBERS)),
    ]:
        assert (type(found), found.requires_grad) == (Value, name in ARITHMETIC)
        assert_array_equal(found.data, expected, strict=True)


def test_an_array_on_the_left_of_a_product_does_not_unpack_the_value(monkeypatch):
    v, matrix = Value(NUMBERS), np.arange(6.0).reshape(3, 2)
    monkeypatch.setattr(Value, "__getitem__", None)
    (matrix @ v + np.dot(matrix, v)).sum().backward()
    assert_array_equal(v.grad, [12, 18])


def test_pandas_on_the_left_gives_a_value():
    column = pytest.importorskip("pandas").Series([1.0, 2.0])
    v = Value(3.0)
    (column * v + np.subtract(column, v)).sum().backward()
    assert v.grad == 1


def test_masks_combine():
    v = Value([1.0, 2.0, 3.0])
    assert ((v > 1) & ~(v > 2)).tolist() == [False, True, False]
    assert (((v > 2) | (v < 2)) ^ True).tolist() == [False, True, False]
    with pytest.raises(TypeError, match=r"write \*\*"):
        v ^ 2


def test_equality_is_elementwise_while_hashing_is_by_identity():
    a, b = Value([1.0, 2.0]), Value([1.0, 2.0])
    assert (a == b).tolist() == [True, True]
    assert (len({a, b, a}), {a: "a", b: "b"}[a]) == (2, "a")
    assert a not in (None, "auto")
    assert a != "auto"


def test_only_one_number_has_a_truth_value():
    assert [bool(Value(x)) for x in (0, 2, [0.0])] == [False, True, False]
    with pytest.raises(ValueError, match=r"\.any\(\)"):
        bool(Value([1.0, 2.0]))


def test_iteration_and_builtins_keep_the_graph():
    v = Value([1.0, -2.0])
    a, b = v
    (sum(v) + max(a, b) + abs(b) + +next(reversed(v))).backward()
    assert_array_equal(v.grad, [2, 1])
    with pytest.raises(TypeError, match="scalar Value"):
        list(a)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_augmented_assignment_rebinds_a_scalar(name):
    start = Value(5.0)
    result = getattr(operator, f"i{name}")(start, 2.0)
    assert (start.item(), result.item()) == (5, getattr(operator, name)(5.0, 2.0))


def test_a_running_total_keeps_the_graph():
    x = Value(2.0)
    for total in (0, np.float64(0), Value(0.0)):
        for _ in range(3):
            total += x * x
        assert tg.gradients(total, x).item() == 12


@pytest.mark.parametrize("name", [*ARITHMETIC, "matmul"])
def test_augmented_assignment_is_refused_where_it_would_mislead(name):
    trained = Value(1.0)
    trained.backward()
    for target in (Value(NUMBERS), Value(NUMBERS).T, nn.Parameter(1.0), trained):
        with pytest.raises(TypeError, match=r"p\.data -= step.*v = v \S+ u"):
            getattr(operator, f"i{name}")(target, 2.0)


@pytest.mark.parametrize("tracked", [True, False])
def test_numpys_own_ways_to_write_are_refused(tracked):
    v = Value(NUMBERS, requires_grad=tracked)
    with pytest.raises(TypeError, match=r"np\.add\.at.*v\[i\]"):
        np.add.at(v, [0], 1)
    with pytest.raises((TypeError, ValueError), match=r"out=|read-only"):
        np.add(NUMBERS, 1, out=v)
    assert_array_equal(v.data, NUMBERS)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (lambda v: v.sum(dim=0), "axis="),
        (lambda v: v.mean(0, keepdim=True), "keepdims="),
        (lambda v: v.std(unbiased=True), "ddof="),
        (lambda v: v.softmax(dim=1), "axis="),
        (lambda v: tg.log_softmax(v, dim=1), "axis="),
        (lambda v: v.dim(), r"\.ndim"),
        (lambda v: v.view(4), r"\.reshape"),
        (lambda v: v.float(), r"\.astype\(np\.float32\)"),
        (lambda v: v.unsqueeze(0), "expand_dims"),
        (lambda v: v.masked_fill(v > 0, 0), r"np\.where"),
        (lambda v: tg.tensor([1.0]), r"tg\.Value"),
        (lambda v: v.transpose(0, 1), "swapaxes"),
        (lambda v: v.transpose(-2, -1), "swapaxes"),
        (lambda v: v[None].transpose(1, 2), "swapaxes"),
    ],
)
def test_a_pytorch_spelling_fails_with_ours(theirs, ours):
    with pytest.raises((TypeError, AttributeError), match=f"PyTorch.*{ours}"):
        theirs(Value(np.eye(2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.transpose(1, 0),
        lambda a: a.transpose((0, 1)),
        lambda a: a.transpose(),
        lambda a: a.reshape(3, -1),
        lambda a: a.reshape((6,)),
        lambda a: a.sum(1, keepdims=True),
        lambda a: a.std(),
        lambda a: a.var(axis=0, ddof=1),
        lambda a: a.clip(1, 4),
        lambda a: a.flatten(),
        lambda a: a.mT,
    ],
)
def test_methods_take_numpys_arguments_and_defaults(call):
    numbers = np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(call(Value(numbers)).data, call(numbers), rtol=1e-15, strict=True)


@pytest.mark.parametrize("name", ["abs", "exp", "log", "sqrt", "sin", "cos", "tan", "tanh"])
def test_a_method_is_numpys_function_of_that_name(name):
    assert getattr(Value(0.7), name)().item() == getattr(np, name)(0.7)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("leaky_relu", -0.01),
        ("silu", -1 / (1 + math.e)),
        ("gelu", -math.erfc(0.5**0.5) / 2),
        ("softplus", math.log(1 + 1 / math.e)),
    ],
)
def test_an_activation_is_also_a_method(name, expected):
    assert getattr(Value(-1.0), name)().item() == pytest.approx(expected, rel=1e-12)


def test_divmod_gives_a_quotient_and_a_remainder_with_their_slopes():
    v = Value(7.0)
    assert [part.item() for part in (*divmod(v, 2), *divmod(16, v))] == [3, 1, 2, 2]
    sum((*divmod(v, 2), *divmod(16, v))).backward()
    assert v.grad == 1 - 2


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("retain_graph", "leave it out"),
        ("create_graph", "tg.gradients"),
        ("inputs", "tg.gradients"),
        ("gradient", "write grad="),
        ("seed", "no seed="),
    ],
)
def test_pytorchs_keywords_of_backward_say_what_to_write(keyword, advice):
    v = Value(2.0)
    with pytest.raises(TypeError, match=advice):
        (v * v).backward(**{keyword: True})
    assert v.grad is None
