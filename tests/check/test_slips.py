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
        (lambda b: X + b, B, G.mean(axis=0), "4 times too small: a sum over 4 elements is taken"),
        (lambda x: x / 3, X, G, "3 times too large: the division by 3 is left out"),
        (lambda x: x * x, X, G * X, "2 times too small: the 2 in the derivative of a square"),
        (lambda x: x + 0.1 * x**2, X, G + 2 * G * X, "too large: the factor 0.1 is left out"),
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


@pytest.mark.parametrize(
    ("penalty", "slope"),
    [
        (lambda w: w @ w, 2 * B),
        (lambda w: np.sum(w * w), 2 * B),
        (lambda w: np.einsum("i,i", w, w), 2 * B),
        (lambda w: np.sum((w - 1) * (w - 1)), 2 * (B - 1)),
        (lambda w: np.sum(w * w * w), 3 * B**2),
        (lambda w: np.sum(np.sin(w + w)), 2 * np.cos(2 * B)),
    ],
)
def test_twin_edges_count_as_one_path(penalty, slope):
    def slip(factor):
        by_hand = X.T @ np.cos(X @ B) + factor * 0.3 * slope
        return slip_of(lambda w: np.sin(X @ w).sum() + 0.3 * penalty(w), B, grads=[by_hand])

    assert slip(0).endswith("-> add is left out")
    assert "times too small" in slip(0.5)
    assert ("the 2 in the derivative of a square" in slip(0.5)) == (np.ptp(slope - 2 * B) < 1e-9)


def test_after_a_nan_no_slip_is_named_and_a_nan_that_follows_is_a_consequence():
    w = tg.Value(B, "w")
    h = (3 * w).named("h")
    spoiled = np.cos(3 * B) * [np.nan, 1, 1, 1]
    for claim, status in [(3 * spoiled, "consequence"), (np.cos(3 * B), "wrong")]:
        last = tg.compare_gradients(np.sin(h).sum(), {h: spoiled, w: claim}).steps[-1]
        assert (last.status, last.slip) == (status, None)
        assert "nan" not in last.description


def test_no_slip_is_invented():
    assert slip_of(np.sin, X, grads=[W], grad=G) is None
    assert slip_of(np.sin, 1.0, grads=[0.7]) is None


@pytest.mark.parametrize(
    ("f", "by_hand", "slip"),
    [
        (
            lambda x: np.sum(x**3),
            X**2,
            "it is 3 times too small: the 3 in the derivative of a power is left out",
        ),
        (
            lambda x: np.mean(np.sin(x)),
            np.cos(X),
            "it is 16 times too large: a mean over 16 elements is taken for a sum",
        ),
        (
            lambda x: np.var(x, axis=0, ddof=1).sum(),
            (X - X.mean(axis=0)) / 2,
            "it is off by a constant factor of 0.75: N against N - 1, for the 4 elements of a mean",
        ),
        (
            lambda x: tg.nn.CrossEntropyLoss()(x, ROWS),
            np.exp(X) / np.exp(X).sum(axis=1, keepdims=True) - np.eye(4)[ROWS],
            "it is 4 times too large: a mean over 4 elements is taken for a sum",
        ),
        # Nothing in these graphs is a square, a mean or a variance.
        (lambda x: np.sum(np.sin(x)), np.cos(X) / 2, "it is 2 times too small"),
        (lambda x: np.sum(np.sin(x)), np.cos(X) * 3, "it is 3 times too large"),
        (lambda x: np.sum(np.sin(x) / 3), np.cos(X) / 4, "it is off by a constant factor of 0.75"),
        (lambda x: np.sum(np.sin(x)), -np.cos(X), "it has the wrong sign"),
        (
            lambda x: np.sum(np.sin(x)),
            np.cos(X) * [[1], [0], [1], [1]],
            "row 1 is 0, and the rest is right",
        ),
        (
            lambda x: np.sum(np.sin(x)),
            np.cos(X) * [1, 1, 0, 1],
            "column 2 is 0, and the rest is right",
        ),
    ],
)
def test_a_cause_is_named_only_if_the_graph_has_it(f, by_hand, slip):
    assert slip_of(f, X, grads=[by_hand]) == slip


def test_a_small_row_that_is_set_to_zero_is_not_said_to_be_misplaced():
    right = G * [[1], [1e-6], [1], [1]]
    slip = slip_of(lambda x: np.sum(x * right), X, grads=[right * [[1], [0], [1], [1]]])
    assert slip == "row 1 is 0, and the rest is right"


@pytest.mark.parametrize("by_hand", [W, W[:1]])
def test_a_wrong_shape_has_no_slip_unless_mending_it_gives_the_right_numbers(by_hand):
    assert slip_of(lambda b: X + b, B, grads=[by_hand], grad=G) is None
    b = tg.Value(B)
    assert tg.compare_gradients(X + b, {b: by_hand}, grad=G).first_wrong.slip is None


def test_the_diagonal_of_a_jacobian_is_not_blamed_on_repeated_indices():
    softmax = tg.primitive(
        lambda z: np.exp(z) / np.exp(z).sum(), lambda grad, out, z: grad * out * (1 - out)
    )
    assert "just one of the outputs" in slip_of(softmax, B)


def test_no_cut_is_blamed_while_a_custom_rule_may_be_wrong():
    flawed = tg.primitive(np.sin, lambda grad, out, x: grad * np.cos(x) * np.where(x > 2, 3, 1))

    def f(x):
        for _ in range(12):  # only the first call sees a number above 2
            x = flawed(x)
        return x

    assert slip_of(f, 2.5) == "it is 3 times too large"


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
