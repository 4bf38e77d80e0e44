"""`compare_gradients` on a batch norm, whose backward pass is written out by hand."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value

N = 6


def marked(*slips, dtype=np.float64):
    rng = np.random.default_rng(0)
    x, bias, gamma = (Value(rng.normal(size=shape), dtype=dtype) for shape in ((N, 3), 3, 3))
    dout = rng.normal(size=(N, 3)).astype(dtype)
    h = x + bias  # its gradient cancels to 0, which leaves only rounding to compare
    mean = h.mean(axis=0)
    centred = h - mean
    var = (centred**2).mean(axis=0)
    xhat = centred / np.sqrt(var + 1e-5)
    out = gamma * xhat

    c, std = centred.numpy(), np.sqrt(var.numpy() + 1e-5)
    dgamma = dout * xhat.numpy() if "unsummed" in slips else (dout * xhat.numpy()).sum(axis=0)
    dxhat = dout * gamma.numpy()
    dvar = (dxhat * c).sum(axis=0) * (0.5 if "sign" in slips else -0.5) / std**3
    dcentred = dxhat / std + dvar * 2 * c / (1 if "sum" in slips else N)
    dmean = -dcentred.sum(axis=0)
    dh = dcentred + (0 if "path" in slips else dmean / N)
    by_hand = {bias: dh.sum(axis=0), h: dh, mean: dmean, centred: dcentred, var: dvar}
    by_hand |= {xhat: dxhat, gamma: dgamma}
    comparison = tg.compare_gradients(out, by_hand, grad=dout, names=locals())
    assert x.grad is None and h.grad is None
    return comparison, {step.name: step for step in comparison.steps}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_pass_is_truthy_and_runs_from_the_output(dtype):
    comparison, steps = marked(dtype=dtype)
    assert comparison and comparison.first_wrong is None
    assert list(steps) == ["xhat", "var", "centred", "mean", "h", "gamma", "bias"]


def test_the_first_wrong_step_is_named_and_later_ones_are_its_consequences():
    comparison, steps = marked("sign")
    assert not comparison and comparison.first_wrong.name == "var"
    assert "wrong sign" in steps["var"].slip
    assert [name for name in steps if steps[name].status == "consequence"] == ["centred", "h"]
    assert "first wrong step is var" in str(comparison) and "consequence of var" in str(comparison)


def test_several_slips_are_told_apart_in_one_run():
    _, steps = marked("sign", "sum", "path", "unsummed")
    slips = {name: step.slip for name, step in steps.items() if step.status == "wrong"}
    assert list(slips) == ["var", "centred", "h", "gamma"]
    assert "power -> var is 6 times too large: a mean over 6 elements" in slips["centred"]
    assert "h -> mean is left out" in slips["h"]
    assert "not summed" in slips["gamma"]
    assert steps["bias"].status == "consequence"


def test_numbers_from_paper_pass_with_a_looser_tolerance():
    x = Value(1.0, "x")
    assert not tg.compare_gradients(np.sin(x), {x: 0.540})
    assert tg.compare_gradients(np.sin(x), {x: 0.540}, rtol=1e-2)


@pytest.mark.parametrize("claim", [np.nan, np.inf, 0])
def test_nothing_but_the_gradient_is_right(claim):
    x = Value(1e-20, "x")
    assert not tg.compare_gradients(x * x, {x: claim})


def test_a_small_element_is_not_lost_beside_a_large_one():
    x = Value(np.array([1e3, 1e-3], np.float32))
    assert not tg.compare_gradients((x * x).sum(), {x: np.array([2e3, -2e-3])})


def test_a_value_from_another_forward_pass_is_refused():
    x = Value(1.0)
    with pytest.raises(ValueError, match="same forward pass"):
        tg.compare_gradients(x * 2, {(x * 2).named("stale"): 1.0})
    with pytest.raises(TypeError, match="each key is a Value"):
        tg.compare_gradients(x * 2, {"x": 2.0})


def test_a_key_may_be_a_name_that_one_value_has():
    x = Value(3.0, "x")
    square = x * x
    marks = tg.compare_gradients(2 * square, {"square": 2, "x": -12}, names={"square": square})
    assert [(step.name, step.status) for step in marks.steps] == [
        ("square", "right"),
        ("x", "wrong"),
    ]
    with pytest.raises(TypeError, match="just one"):
        tg.compare_gradients(x * Value(1.0, "x"), {"x": 1})


@pytest.mark.parametrize(("claim", "is_right"), [(0.01, True), (0.02, False), (0.0, False)])
def test_a_number_worked_on_paper_is_right_to_its_decimals(claim, is_right):
    x = Value(3.0)
    assert bool(tg.compare_gradients(0.0149 * x, {x: claim}, decimals=2)) is is_right


def test_rounding_on_paper_is_carried_through_both_passes():
    w = Value(0.31)
    z = 9 * w
    a = z.sigmoid()  # 0.9421, written down as 0.94
    loss = 20 * a**2
    on_paper = {a: 37.6, z: 2.12, w: 19.08}  # 40 × 0.94, then × 0.94 × 0.06, then × 9
    assert tg.compare_gradients(loss, on_paper, decimals=2)
    assert not tg.compare_gradients(loss, on_paper, rtol=0.01)
    marks = tg.compare_gradients(loss, on_paper | {z: -2.12, w: -19.08}, decimals=2)
    assert [step.status for step in marks.steps] == ["right", "wrong", "consequence"]
