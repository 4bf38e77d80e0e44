"""A failure names the likely slip."""

import numpy as np
import pytest

import tinygrad_lite as tg

rng = np.random.default_rng(0)
X, W, G = rng.normal(size=(3, 4, 4))
B, ROWS = rng.normal(size=4), np.array([2, 2, 0, 3])


def slip_of(f, *inputs, **options):
    return tg.gradcheck(f, *inputs, **options, raise_exception=False).mismatches[0].slip


def overwritten(grad, x, rows):
    share = np.zeros_like(x)
    share[rows] = grad
    return share


@pytest.mark.parametrize(
    ("f", "x", "by_hand", "slip"),
    [
        (np.sin, X, -G * np.cos(X), "it has the wrong sign"),
        (np.square, X, G * X, "it is 2 times too small"),
        (np.square, X, -4 * G * X, "wrong sign and is 2 times too large"),
        (lambda b: X + b, B, G.mean(axis=0), "4 times too small: a sum against a mean"),
        (lambda x: x / 3, X, G / 4, "4/3 times too small: N against N - 1"),
        (np.sin, X, 0.3 * G * np.cos(X), "constant factor of 0.3"),
        (lambda w: X @ w, W, G.T @ X, "it is transposed"),
        (lambda x: x @ W, X, G @ W, "the other factor is transposed"),
        (lambda w: X[:, :2] @ w, W[:2], G.T @ X[:, :2], "it is transposed"),
        (lambda w: X[:, :2] @ w, W[:2], (G.T @ X[:, :2]).reshape(2, 4), "in the wrong places"),
        (lambda b: X + b, B, G, "a broadcast is not summed"),
        (lambda b: X + b, B, G[0], "a broadcast is not summed"),
        (lambda b: X + b, B, G.sum(axis=0, keepdims=True), "keepdims"),
        (lambda x: x[ROWS], X, overwritten(G, X, ROWS), "repeated indices overwrite"),
        (lambda x: x * np.sin(x), X, G * np.sin(X), "the path x -> sin -> multiply is left out"),
        (lambda x: x - x.mean(), X, G + G.mean(), "x -> mean -> subtract has the wrong sign"),
        (lambda x: np.tanh(x * W), X, G * W, "the local derivative of tanh is left out"),
        (np.exp, X, np.exp(X), "not multiplied by the incoming gradient"),
    ],
)
def test_slips_in_gradients_by_hand(f, x, by_hand, slip):
    assert slip in slip_of(f, x, grads=[by_hand], grad=G)


def test_no_slip_is_invented():
    assert slip_of(np.sin, X, grads=[W], grad=G) is None
    assert slip_of(np.sin, 1.0, grads=[0.7]) is None


def test_a_function_that_the_engine_cannot_follow_still_gets_a_slip():
    assert "wrong sign" in slip_of(lambda x: np.asarray(x) @ B, B, grads=[-B])


@pytest.mark.parametrize(
    ("forward", "rule", "slip"),
    [
        (np.cos, lambda grad, out, x: grad * np.sin(x), "wrong sign"),
        (np.sin, lambda grad, out, x: np.cos(x), "incoming grad"),
        (np.mean, lambda grad, out, x: grad * np.ones_like(x), "4 times too large"),
        (lambda b: X + b, lambda grad, out, b: grad[0], "broadcast is not summed"),
        (lambda x: x[ROWS], lambda grad, out, x: overwritten(grad, x, ROWS), "repeated indices"),
    ],
)
def test_the_wrong_primitive_is_named_with_its_slip(forward, rule, slip):
    sound = tg.primitive(np.sinh, lambda grad, out, x: grad * np.cosh(x), name="sound")
    broken = tg.primitive(forward, rule, name="broken")
    report = tg.gradcheck(lambda b: sound(broken(sound(W @ b / 4))).sum(), B, raise_exception=False)
    assert report.primitive == "broken" and "'broken'" in str(report)
    assert slip in report.mismatches[0].slip


def test_a_cut_in_the_graph_is_a_path_left_out():
    assert ".detach()" in slip_of(lambda x: x * np.sin(x.detach()), B)
