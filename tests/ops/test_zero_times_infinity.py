"""0 × ∞ is 0 where the 0 comes from the program's structure, and NaN where arithmetic made it."""

import math
import random
import warnings

import numpy as np
import pytest
from scipy.optimize import minimize

import tinygrad_lite as tg
from tests.ops.helpers import close
from tests.ops.modes import FIRST, SECOND, forward, repeated
from tinygrad_lite import Value, nn

quiet = pytest.mark.filterwarnings("ignore::RuntimeWarning")
T = np.array([0.0, 4.0])
POINTS = np.array([[0.0, 0.0], [3.0, 2.0]])
GAPS = POINTS[:, None] - POINTS

# A function, a point and the slope there, worked out by hand.
STRUCTURAL = {
    "where": (lambda x: np.where(x > 0, np.log(x), 0), 0.0, 0),
    "where, outside the domain": (lambda x: np.where(x > 0, np.sqrt(x), x), -1.0, 1),
    "where before the root": (lambda x: np.sqrt(np.where(x > 0, x, 0)), -1.0, 0),
    "index": (lambda x: np.sqrt(x)[1], T, [0, 0.25]),
    "index after a product": (
        lambda x: (np.sqrt(x)[:, None] @ np.ones((1, 3)))[1, 0],
        T,
        [0, 0.25],
    ),
    "index after a join": (lambda x: np.stack([np.sqrt(x), x])[1], 0.0, 1),
    "index after a running sum": (lambda x: np.cumsum(np.sqrt(x[::-1]))[0], T, [0, 0.25]),
    "the loser of a maximum": (lambda x: np.maximum(np.sqrt(x), 1), 0.0, 0),
    "the loser of max": (lambda x: np.sqrt(x).max(), T, [0, 0.25]),
    "relu's flat side": (lambda x: np.sqrt(tg.relu(x)), -1.0, 0),
    "relu's corner": (lambda x: np.sqrt(tg.relu(x)), 0.0, 0),
    "a leak of 0": (lambda x: np.sqrt(tg.leaky_relu(x, 0)), -1.0, 0),
    "clip": (lambda x: np.arccos(np.clip(x, -1, 1)), 1.0, 0),
    "a step": (lambda x: np.floor(np.sqrt(x)) + np.sqrt(np.floor(x)), 0.0, 0),
    "a constant factor": (lambda k: np.sqrt(k * T).sum(), 1.0, 1),
    "a constant factor after the root": (lambda x: (T * np.sqrt(x)).sum(), T, [0, 1]),
    "a comparison as a factor": (lambda x: ((x > 0) * np.sqrt(x)).sum(), T, [0, 0.25]),
    "a constant numerator": (lambda k: np.sqrt(T / k).sum(), 1.0, -1),
    "a constant exponent": (lambda x: np.sqrt(x) ** 0, 0.0, 0),
    "a constant base": (lambda p: np.sqrt(T**p).sum(), 2.0, 2 * math.log(4)),
    "a constant in a dot product": (lambda x: T @ np.sqrt(x), T, [0, 1]),
    "a constant row": (lambda k: np.sqrt(POINTS @ k).sum(), np.array([0.0, 2.0]), [0.75, 0.5]),
    "a constant column": (lambda k: np.sqrt(k @ POINTS.T).sum(), np.array([0.0, 2.0]), [0.75, 0.5]),
    "a kernel's diagonal": (
        lambda length: np.exp(-np.sqrt(np.sum((GAPS / length) ** 2, -1))).sum(),
        math.sqrt(13),
        2 / math.e / math.sqrt(13),
    ),
    "a kernel with a length for each axis": (
        lambda k: np.exp(-np.sqrt(GAPS**2 @ k)).sum(),
        np.array([0.0, 0.25]),
        [-9 / math.e, -4 / math.e],
    ),
}
ARITHMETIC = {
    "a mixture": (lambda w: np.logaddexp(np.log(w) + 2, np.log(1 - w)), 0.0),
    "a mixture by logsumexp": (lambda w: tg.logsumexp(np.log(np.stack([w, 1 - w])) + T), 0.0),
    "a softmax of logs": (lambda w: tg.softmax(np.log(np.stack([w, 1 - w])))[0], 0.0),
    "a squared root": (lambda x: np.sqrt(x) ** 2, 0.0),
    "a root of a cube": (lambda x: np.cbrt(x**3), 0.0),
    "a product of roots": (lambda x: np.prod(np.sqrt(x) * np.ones(2)), 0.0),
    "a tracked factor": (lambda x: np.sqrt(x * x), 0.0),
    "a norm of roots": (lambda x: np.linalg.norm(np.sqrt(x) * np.ones(2)) ** 2, 0.0),
    "the absolute value of a root": (lambda x: abs(np.sqrt(x)) ** 2, 0.0),
    "a root of an absolute value": (lambda x: np.sqrt(abs(x)) ** 2, 0.0),
    "an exponential of a log": (lambda x: np.exp(np.log(x)), 0.0),
    "a sigmoid of a log": (lambda x: tg.sigmoid(np.log(x)), 0.0),
    "a tie": (lambda x: np.maximum(np.sqrt(x), 0) ** 2, 0.0),
}


@quiet
@pytest.mark.parametrize("mode", FIRST)
@pytest.mark.parametrize("name", STRUCTURAL)
def test_a_structural_zero_shuts_out_an_infinite_slope(name, mode):
    function, x, slope = STRUCTURAL[name]
    close(FIRST[mode](function)(x), slope)


@quiet
@pytest.mark.parametrize("mode", FIRST)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_an_arithmetic_zero_gives_no_finite_guess(name, mode):
    function, x = ARITHMETIC[name]
    assert np.isnan(FIRST[mode](function)(x))


@quiet
@pytest.mark.parametrize("mode", SECOND)
@pytest.mark.parametrize(
    ("function", "x", "curvature"),
    [
        (lambda x: np.where(x > 0, np.log(x), 0), 0.0, 0),
        (lambda x: np.sqrt(tg.relu(x)), -1.0, 0),
        (lambda x: np.sin(np.where(x > 0, x**1.5, 0) + x), 0.0, 0),
        (lambda k: np.sqrt(k * T).sum(), 1.0, -0.5),
        (lambda k: np.sqrt(POINTS @ (k * np.array([0, 2]))).sum(), 1.0, -0.5),
        (lambda x: (np.exp(x) - 1) ** 2, 0.0, 2),  # a gradient of 0 hides no curvature
        (lambda x: (x**1.5) ** (4 / 3), 0.0, np.nan),  # x², but through 0 × ∞
        (lambda x: x**1.5 * x**0.5, 0.0, np.nan),
    ],
)
def test_second_derivatives(function, x, curvature, mode):
    close(SECOND[mode](function)(x), curvature)


@quiet
@pytest.mark.parametrize("order", [3, 4])
def test_a_masked_branch_stays_masked_to_any_order(order):
    assert repeated(lambda x: np.where(x > 0, np.log(x), np.exp(x)), order)(0.0) == 1
    assert repeated(lambda x: np.sqrt(tg.relu(x)), order)(-1.0) == 0


@quiet
def test_a_zero_that_is_tracked_at_another_level_is_not_constant():
    def slope(t):
        return tg.grad(lambda k: np.sqrt(k * t))(1.0)

    assert slope(0.0) == slope(Value(0.0, requires_grad=False)) == 0
    assert np.isnan(slope(Value(0.0)))


@quiet
def test_a_weight_of_zero_leaves_an_element_out_only_if_it_is_untracked():
    x = Value(T)
    np.sqrt(x).backward([0, 1])
    close(x.grad, [0, 0.25])
    close(tg.gradients(np.sqrt(x), x, [0, 1]), [0, 0.25])
    close(tg.gradients(np.sqrt(x), x, Value([0, 1])), [np.nan, 0.25])


@quiet
@pytest.mark.parametrize(
    "hide",
    [
        lambda x: np.where(x > 1, x, 0),
        lambda x: np.concatenate([[0.0], x[1:]]),
        lambda x: np.floor(x),
        tg.primitive(np.floor, lambda grad, out, x: np.zeros(2)),
    ],
)
def test_an_interior_gradient_is_masked_though_its_nan_would_reach_no_leaf(hide):
    hidden = hide(Value(T))
    np.where(hidden > 0, np.log(hidden), 0).sum().backward()
    close(hidden.grad, [0, 0.25])


def test_layers_pass_a_mask_on():
    model = nn.Sequential(
        nn.Linear(2, 3), nn.LayerNorm(3), nn.Tanh(), nn.Linear(3, 2), nn.Softmax()
    )
    x, clean = Value([[0.0, 1.0], [4.0, 1.0]]), Value([[4.0, 1.0]])
    model(np.sqrt(x))[1, 0].backward()
    model(np.sqrt(clean))[0, 0].backward()
    close(x.grad, [[0, 0], *clean.grad])


def test_a_mixture_weight_is_not_reported_as_fitted_on_its_bound():
    y = np.random.default_rng(0).normal(np.repeat([0.0, 3.0], [300, 700]))

    def misfit(w):
        return -np.logaddexp(np.log(w[0]) - y**2 / 2, np.log(1 - w[0]) - (y - 3) ** 2 / 2).sum()

    with warnings.catch_warnings(action="ignore"):
        fit = minimize(tg.value_and_grad(misfit), [0.0], jac=True, bounds=[(0, 1)])
    assert not fit.success or fit.x[0] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda f: f(Value(np.zeros(3))).sum().backward(),
        lambda f: tg.gradients(f(x := Value(np.zeros(3))).sum(), x),
        lambda f: tg.grad(lambda x: f(x).sum())(np.zeros(3)),
        lambda f: tg.jacobian(f)(np.zeros(3)),
        lambda f: tg.jacobian(lambda x: f(x) * np.ones(9))(0.0),
        lambda f: tg.jvp(f, 0.0, 1.0),
        lambda f: tg.hessian(lambda x: f(x).sum())(np.zeros(3)),
    ],
)
def test_a_nan_from_the_backward_pass_gives_one_warning_at_the_users_line(differentiate):
    with pytest.warns(RuntimeWarning, match="through sqrt") as caught:
        differentiate(lambda x: np.exp(np.sqrt(2 * x) ** 2))
    assert [warning.filename for warning in caught] == [__file__]


def test_no_warning_for_a_masked_nan_a_forward_nan_or_compiled_code():
    with np.errstate(all="ignore"):
        assert tg.grad(lambda x: np.where(x > 0, np.log(x), 0))(0.0) == 0
        assert np.isnan(tg.grad(np.sqrt)(-1.0))
        assert np.isnan(tg.jit(tg.grad(lambda x: np.sqrt(x) ** 2))(0.0))


# Random programs on [0, 1]², evaluated exactly on its edges. None has a corner of its own: each
# selection is fixed, or has its switch outside the range. `{}` takes a number from 0 to 1.
STEPS = [
    "np.sqrt({})", "np.cbrt({})", "{} ** 2", "{} ** 1.5", "{} ** 3", "np.square({})", "1 - {}",
    "np.exp(np.log({}))", "np.exp(-1 / {})", "np.arcsin({}) / np.pi", "np.arccos({}) / np.pi",
    "np.sin({})", "np.cos({})", "np.tanh({})", "tg.sigmoid(np.log({}))", "{} * {}", "({} + {}) / 2",
    "{} / (1 + {})", "0 * {}", "0 / (1 + {})", "np.exp(np.logaddexp(np.log({}), np.log({}))) / 2",
    "tg.softmax(np.log(np.stack([{}, 1 + {}])))[0]", "np.prod(np.stack([{}, {}]))",
    "np.cumprod(np.stack([{}, {}, {}]))[1]", "np.stack([{}, {}])[1]", "np.where(True, {}, {})",
    "np.maximum({}, {} - 2)", "np.stack([{}, {} + 2]).min()", "tg.relu({} - 2)",
    "np.floor({} / 3 + 0.5)", "np.clip({} + 2, 0, 1)", "np.array([0, 1.0]) @ np.stack([{}, {}])",
    "(np.tri(2) / 2 @ np.stack([{}, {}]))[0]",
]  # fmt: skip


def program_on_the_unit_square(seed):
    chance, names, lines = random.Random(seed), ["x[0]", "x[1]"], []
    for at in range(chance.randint(2, 5)):
        operands = [names[-1] if at else names[0], *chance.choices(names, k=2)]
        step = chance.choice(STEPS)
        lines.append(f"t{at} = {step.format(*chance.sample(operands, 3))}")
        names.append(f"t{at}")
    source = "\n    ".join(["def program(x):", *lines, f"return {names[-1]}"])
    exec(source, namespace := {"np": np, "tg": tg})
    return namespace["program"], source


def agrees_from_inside(program, x, axis, slope):
    """Do shorter steps into the square close in on `slope`? Some do as slowly as h^(1/9)."""
    inward = np.eye(2, dtype=np.longdouble)[axis] * (1 if x[axis] < 1 else -1)
    x = x.astype(np.longdouble)
    measured = [(program(x + h * inward) - program(x)) / h * inward[axis] for h in (1e-4, 1e-8)]
    far, near = abs(np.array(measured) - slope)
    return near < 1e-5 * (1 + abs(slope)) or near < 0.5 * far


@quiet
@pytest.mark.parametrize("mode", [tg.grad, forward, lambda f: tg.jit(tg.grad(f))])
def test_a_finite_gradient_on_a_bound_is_the_slope_from_inside(mode):
    finite = []
    for seed in range(300):
        program, source = program_on_the_unit_square(seed)
        gradient = mode(program)
        for x in np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0, 0.5], [0.5, 1]]):
            if np.isfinite(program(x)):
                for axis, slope in enumerate(gradient(x)):
                    finite.append(np.isfinite(slope))
                    assert not finite[-1] or agrees_from_inside(program, x, axis, slope), (
                        f"slope {slope} in x[{axis}] at {x} of\n{source}"
                    )
    assert 0.6 < np.mean(finite) < 0.95  # so NaN is not the answer to everything, and does occur
