"""Numbers leave a graph on purpose or not at all."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tinygrad_lite import Value

IMPLICIT_EXITS = [
    float,
    int,
    complex,
    round,
    math.exp,
    math.floor,
    np.float64,
    np.asarray,
    lambda v: np.array([v, v]),
    lambda v: np.array([v, v], dtype=object),
    lambda v: np.sum([v, v]),
    lambda v: np.full(2, v),
    lambda v: np.vectorize(math.sin)(v),
    lambda v: np.ma.ones(2) * v,
    lambda v: np.ma.exp(v),
    lambda v: np.ma.getdata(v),
    lambda v: np.zeros(2).__setitem__(slice(None), v),
]


@pytest.mark.parametrize("leave", IMPLICIT_EXITS)
def test_an_implicit_exit_is_refused_for_a_tracked_value_only(leave):
    with pytest.raises(TypeError, match=r"np\.stack.*\.item\(\) or \.numpy\(\)"):
        leave(Value(2.0))
    assert_array_equal(leave(Value(2.0, requires_grad=False)), leave(2.0))


def test_filling_a_slot_of_an_array_points_to_stack():
    with pytest.raises((TypeError, ValueError)) as caught:
        np.zeros(3)[0] = Value(1.0)
    assert "np.stack" in str(caught.value.__cause__ or caught.value)


def test_adding_into_an_array_says_to_rebind_and_leaves_it_alone():
    total = np.zeros(2)
    with pytest.raises(TypeError, match=r"array = array \+ v"):
        total += Value([1.0, 2.0])
    assert not total.any()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("np.fft.fft", np.fft.fft),
        ("np.spacing", np.spacing),
        ("np.subtract.accumulate", np.subtract.accumulate),
        ("np.exp", lambda v: np.exp(v, out=np.zeros(2), where=[True, False])),
        ("np.concatenate", lambda v: np.concatenate([v, v], out=np.zeros(4))),
    ],
)
def test_what_is_unsupported_raises_when_tracked_and_is_numpys_otherwise(name, call):
    numbers = np.array([1.0, 2.0])
    with pytest.raises(TypeError, match=rf"{name} .*\.numpy\(\)"):
        call(Value(numbers))
    assert_array_equal(call(Value(numbers, requires_grad=False)), call(numbers))


def test_arrays_with_arithmetic_of_their_own_are_refused():
    with pytest.raises(TypeError, match="MaskedArray"):
        Value([1.0, 2.0]) * np.ma.masked_equal([1.0, 2.0], 2.0)


@pytest.mark.parametrize("tracked", [True, False])
def test_explicit_exits_work_on_any_value(tracked):
    v = Value([1.0, 2.5], requires_grad=tracked)
    assert (v[1].item(), v[:1].item(), v.tolist()) == (2.5, 1.0, [1.0, 2.5])
    assert (f"{v[1]:.3f}", f"{v:.1f}") == ("2.500", "[1.0 2.5]")
    assert_array_equal(v.numpy(), np.array([1.0, 2.5]), strict=True)
    with pytest.raises(ValueError, match=r"\(2,\).*\.numpy\(\)"):
        v.item()


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(Value([1.0, 2.0])) == f"{Value([1.0, 2.0])}" == "Value([1., 2.])"
    constant = Value(np.float32(2), "c", requires_grad=False)
    assert repr(constant) == "Value(2., name='c', dtype=float32, requires_grad=False)"
