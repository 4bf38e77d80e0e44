"""`gradcheck` passes what is right, fails what is wrong, and changes nothing."""

import math
import pickle
import random

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.ops.random import generator


def report_of(f, *inputs, **options):
    return tg.gradcheck(f, *inputs, **options, raise_exception=False)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def scaled(function, rule, factor):
    return tg.primitive(function, lambda *operands: factor * rule(*operands), name="mine")


def classifier(hidden, activation, dtype=np.float32):
    tg.seed(0)
    first, second = nn.Linear(784, hidden, dtype=dtype), nn.Linear(hidden, 10, dtype=dtype)
    model, x, calls = nn.Sequential(first, second), normal(16, 784).astype(dtype), []

    def loss():
        calls.append(None)
        return nn.CrossEntropyLoss()(second(activation(first(x))), np.arange(16) % 10)

    return model, loss, calls


def test_a_pass_returns_a_truthy_printable_report():
    report = tg.gradcheck(lambda x, w: np.tanh(x @ w), normal(3, 4), Value(normal(4, 2)))
    assert report and report.verdict == "ok" and not report.kinks and not report.unresolved
    assert "all 20 element" in str(report)


def test_a_failure_raises_an_assertion_error_that_holds_the_report():
    square = tg.primitive(np.square, lambda grad, out, x: grad * 5 * x)
    with pytest.raises(AssertionError, match="claimed 15, measured 6") as caught:
        tg.gradcheck(square, 3.0)
    assert isinstance(caught.value, tg.GradcheckError)
    assert pickle.loads(pickle.dumps(caught.value)).report.verdict == "mismatch"


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: 5 * x, np.float32(3)),
        (lambda x: np.sin(x.astype(np.float32)), 0.3),
        (lambda x: x * x, 3),
        (np.log, [1e-300, 1e-12, 1.0, 1e12, 1e300]),
        (np.sin, [1e-20, 1e9]),
        (np.exp, [-700.0, 700.0]),
        (lambda x: x * np.exp(-((x * 1e9) ** 2)), 0.0),
        (np.floor, 1234.5),
        (lambda x: np.cos(x) - 1, 1e-9),
        (lambda x: (x + 1e9) - 1e9, 0.3),
        (lambda x: tg.softmax(x).sum(), [1.0, 2.0, 3.0]),
        (tg.log_softmax, [50.0, -50.0]),
        (tg.softmax, [16.7, -6.9, -11.0]),
        (tg.relu, [-1e-12, 1e-12]),
        (lambda x: np.sqrt(1 - x), 1 - 1e-9),
        (lambda x: np.copysign(x, -0.0), 2.0),
        (np.tanh, np.broadcast_to(0.5, (3,))),
        (np.tanh, normal(2, 3).T),
        (lambda x: (x * x, {"a": x}["a"].sum()), [1.0, 2.0]),
    ],
)
def test_right_gradients_raise_no_false_alarm(f, x):
    assert tg.gradcheck(f, x)


@pytest.mark.parametrize("x", [1e-150, 1e-9, 1.0, 1e9, 1e150])
@pytest.mark.parametrize("factor", [1.001, 0])
def test_a_slip_of_a_thousandth_is_caught_at_any_scale(x, factor):
    assert not report_of(scaled(np.square, lambda grad, out, x: grad * 2 * x, factor), x)
    assert not report_of(scaled(np.log, lambda grad, out, x: grad / x, factor), x)


def test_a_step_too_short_to_move_the_output_is_not_taken_for_flatness():
    assert report_of(lambda x: np.exp(x) - 1, 1e-13, grads=[0.0]).verdict == "mismatch"
    assert report_of(lambda x: float(np.float32(x)), 0.3, grads=[0.0]).verdict == "mismatch"


def test_a_step_too_long_for_a_tiny_input_hides_nothing():
    def ripple(x):
        return x + 1e-12 * np.sin(x / 1e-12)

    assert tg.gradcheck(ripple, 1e-12)
    assert not report_of(ripple, 1e-12, grads=[1.0])


def test_a_tiny_gradient_gets_no_absolute_tolerance():
    assert tg.gradcheck(lambda x: 1 + 1e-7 * x, 2.0, grads=[1e-7])
    assert report_of(lambda x: 1 + 1e-7 * x, 2.0, grads=[9e-7]).verdict == "mismatch"


def test_a_gradient_below_resolution_is_said_to_be():
    lost = report_of(lambda x: 1e20 + x, 1.0, grads=[0.0])
    assert lost.verdict == "unchecked" and "below resolution" in str(lost)
    saturated = tg.gradcheck(np.tanh, [1.0, 16.0])
    assert [index for _, index in saturated.unresolved] == [(1,)]
    assert "Below resolution" in str(saturated)


@pytest.mark.parametrize("size", [10, 10_000])
def test_one_wrong_element_is_found_at_any_size(size):
    x = np.random.default_rng(0).uniform(1, 2, size)
    right = np.cos(x) + 3
    assert tg.gradcheck(lambda x: (np.sin(x) + 3 * x).sum(), x, grads=[right])
    wrong = right * np.where(np.arange(size) == 7, 1.001, 1)
    (mismatch,) = report_of(lambda x: (np.sin(x) + 3 * x).sum(), x, grads=[wrong]).mismatches
    assert (mismatch.name, mismatch.index, mismatch.claimed) == ("x", (7,), wrong[7])
    assert mismatch.measured == pytest.approx(right[7], rel=1e-6)
    assert "x[7]" in mismatch.description and "0.1%" in mismatch.description


@pytest.mark.parametrize(
    ("f", "x", "kinks"),
    [
        (tg.relu, [1.0, 0.0], [(1,)]),
        (np.max, [3.0, 3.0, 1.0], [(0,), (1,)]),
        (lambda x: np.sort(x)[1], [1.0, 1.0, 1.0], [(0,), (1,), (2,)]),
        (np.sign, [0.0], [(0,)]),
        (lambda x: x**2.5, [0.0], [(0,)]),
    ],
)
def test_a_kink_is_listed_and_passes(f, x, kinks):
    report = tg.gradcheck(f, x)
    assert [index for _, index in report.kinks] == kinks
    assert "Not differentiable here" in str(report)


def test_a_gradient_outside_the_one_sided_slopes_fails():
    assert tg.gradcheck(abs, 0.0, grads=[-1.0])
    assert "one-sided slopes -1 and 1" in str(report_of(abs, 0.0, grads=[1.01]))
    # The two corners cancel, so the function is smooth and the engine's 0 is wrong.
    assert not report_of(lambda x: tg.relu(x) - tg.relu(-x), 0.0)


def test_equal_inputs_excuse_nothing_in_a_smooth_function():
    weights = np.array([1.0, 2.0, 3.0])
    assert not report_of(lambda x: x @ weights, np.ones(3), grads=[weights[::-1]])


def test_a_large_input_on_kinks_is_still_checked():
    x = np.round(normal(1200))
    assert tg.gradcheck(tg.relu, x).kinks
    leaky = tg.primitive(tg.relu, lambda grad, out, x: grad * np.where(x < -1.5, 0.1, x > 0))
    assert not report_of(leaky, x)
    assert not report_of(lambda x: abs(x).sum(), x, grads=[np.sign(x) + (x == 1) * 0.01])


@pytest.mark.parametrize(("size", "verdict"), [(1200, "ok"), (6000, "unchecked")])
def test_a_large_gradient_by_hand_on_kinks_is_checked_singly_or_said_not_to_be(size, verdict):
    x = np.round(normal(size))
    assert report_of(lambda x: abs(x).sum(), x, grads=[np.sign(x)]).verdict == verdict


def test_many_slips_that_no_single_element_shows_are_found_along_a_direction():
    x, slopes = normal(2, 100_000)
    report = report_of(lambda x: x @ slopes, x, grads=[slopes + 1e-6 * abs(slopes) * np.sign(x)])
    (mismatch,) = report.mismatches
    assert mismatch.index is None and "along a random direction" in mismatch.description


def test_inputs_of_one_name_each_get_their_own_mismatch():
    a, b = Value([1.0, 2.0], "w"), Value([3.0, 4.0], "w")
    first, second = report_of(np.dot, a, b, grads=[[-3, -4], [[1, 2]]]).mismatches
    assert "wrong sign" in first.slip and "keepdims" in second.slip


def test_dropout_is_reported_as_random_unless_it_is_seeded():
    dropout = nn.Dropout(0.5)
    report = report_of(dropout, normal(20))
    assert report.verdict == "random" and not report and "eval()" in str(report)
    assert tg.gradcheck(lambda x: tg.seed(0) or dropout(x), normal(20))


def test_randomness_that_two_runs_miss_is_not_taken_for_a_wrong_gradient():
    for seed in range(10):
        tg.seed(seed)
        assert report_of(nn.Dropout(0.3), [1.0]).verdict in ("ok", "random")


@pytest.mark.parametrize(
    ("f", "x", "verdict"),
    [
        (np.log, -1.0, "non-finite"),
        (np.sqrt, 0.0, "non-finite"),
        (lambda x: x[:0], [1.0], "unchecked"),
        (np.sum, np.zeros(0), "unchecked"),
        (lambda x: Value(2.0) * 3, 1.0, "unchecked"),
        (lambda x: np.where(x == 1, x, np.nan), 1.0, "unchecked"),
        (lambda x: x.item() ** 2, 1.0, "mismatch"),
        (tg.primitive(np.sin, lambda grad, out, x: grad[:1]), [1.0, 2.0], "mismatch"),
    ],
)
def test_every_failure_is_falsy_or_raises(f, x, verdict):
    report = report_of(f, x)
    assert report.verdict == verdict and not report
    with pytest.raises(tg.GradcheckError):
        tg.gradcheck(f, x)


def test_plain_functions_are_checked_against_gradients_by_hand():
    def forward(x, labels, w):
        x *= 2  # on a copy
        return math.log(x[labels].sum() * w)

    x, labels = np.array([1.0, 3.0]), np.array([1])
    assert tg.gradcheck(forward, x, labels, 2.0, grads=[np.array([0, 1 / 3]), None, 0.5])
    assert tg.gradcheck(forward, x, labels, 2.0, grads={"w": 0.5})
    assert tg.gradcheck(np.sin, x, grads=[np.cos(x) * [5, -1]], grad=[5, -1])
    assert x.tolist() == [1, 3]


def test_gradients_worked_out_in_float32_pass():
    x, w = normal(50, 4).astype(np.float32), normal(4, seed=1).astype(np.float32)
    dw = x.T @ (1 - np.tanh(x @ w) ** 2)
    assert tg.gradcheck(lambda w: np.tanh(x @ w).sum(), w, grads=[dw])
    assert not report_of(lambda w: np.tanh(x @ w).sum(), w, grads=[dw * np.float32(1.001)])


def test_second_order_catches_a_rule_that_leaves_the_graph():
    def plain(x):
        return x.detach() if isinstance(x, Value) else x

    assert tg.gradcheck(lambda x, w: np.tanh(x * w).sum(), normal(3), 0.7, order=3)
    for rule in (lambda g, out, x: g * np.cos(plain(x)), lambda g, out, x: plain(g) * np.cos(x)):
        sine = tg.primitive(np.sin, rule)
        assert tg.gradcheck(sine, 0.5)
        assert "at order 2, wrong gradient" in str(report_of(sine, 0.5, order=2))


def test_a_large_model_takes_few_evaluations_and_the_parameter_at_fault_is_named():
    model, loss, calls = classifier(128, tg.relu)
    assert "101,770 elements" in str(tg.gradcheck(loss, wrt=model))
    assert len(calls) < 400

    tanh = scaled(np.tanh, lambda grad, out, x: grad * (1 - out**2), 1.001)
    model, loss, calls = classifier(128, tanh)
    report = report_of(loss, wrt=model)
    assert [mismatch.name for mismatch in report.mismatches] == ["0.weight", "0.bias"]
    assert report.primitive == "mine" and len(calls) < 1000


def test_the_many_nearby_kinks_of_a_wide_relu_layer_raise_no_alarm():
    x = np.random.default_rng(0).uniform(-1e-4, 1e-4, 2000)
    assert tg.gradcheck(lambda x: 1e3 + tg.relu(x).sum(), x)


def test_many_scalars_share_their_evaluations():
    leaves, calls = [Value(x) for x in normal(300)], []
    assert tg.gradcheck(lambda: calls.append(None) or sum(v.tanh() for v in leaves), wrt=leaves)
    assert len(calls) < 100


class Counting(nn.Module):
    def __init__(self):
        self.calls, self.seen = 0, np.zeros(1)
        self.total = Value([0.0], requires_grad=False)

    def forward(self, x):
        self.calls += 1
        self.seen += 1
        self.total.data += 1
        return x


@pytest.mark.parametrize("fails", [False, True])
def test_model_gradients_and_random_state_are_left_as_found(fails):
    counting = Counting()
    model = nn.Sequential(nn.Linear(3, 2, dtype=np.float32), nn.BatchNorm1d(2), counting)
    x = normal(5, 3)
    (model(x) ** 3).sum().backward()
    held = model[0].weight.data

    def state():
        return pickle.dumps(
            [
                [(a.dtype.name, a.tolist()) for a in map(np.asarray, model.state_dict().values())],
                [p.grad.tolist() for p in model.parameters()],
                (counting.calls, counting.seen.tolist(), counting.total.tolist(), held.tolist()),
                (generator().bit_generator.state, random.getstate()),
                np.random.get_state()[1].tolist(),  # noqa: NPY002
            ]
        )

    def loss():
        tg.seed(5), random.random(), np.random.seed(1)  # noqa: NPY002
        result = (model(x) ** 3).sum()
        result.backward()
        return result + (model[0].weight.data.sum() if fails else 0)

    before = state()
    assert bool(report_of(loss, wrt=model)) is not fails
    assert state() == before
    held[0, 0] = 9
    assert model[0].weight.numpy()[0, 0] == 9


def test_running_statistics_of_a_model_that_was_not_passed_are_kept():
    norm = nn.BatchNorm1d(2)
    assert tg.gradcheck(lambda x: norm(x) ** 3, normal(4, 2))
    assert norm.running_mean.tolist() == [0, 0]


def test_an_error_in_the_function_leaves_the_model_as_it_was():
    w = Value(np.float32(2))
    with pytest.raises(ZeroDivisionError):
        tg.gradcheck(lambda: w * (1 / 0), wrt=w)
    assert w.dtype == np.float32


def test_it_works_under_no_grad_and_on_compiled_functions():
    with tg.no_grad():
        assert tg.gradcheck(tg.jit(lambda x: np.sin(x).sum()), normal(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.gradcheck(Value(1.0) * 2), "needs the function"),
        (lambda: tg.gradcheck(lambda: 1.0), "nothing to check"),
        (lambda: tg.gradcheck(lambda x: None, 1.0), "returned None"),
        (lambda: tg.gradcheck(lambda x: (x, (x, 1)), [1.0, 2.0], grads=[[1, 1]]), "cache"),
        (lambda: tg.gradcheck(np.sin, nn.Linear(1, 1)), "wrt=model"),
        (lambda: tg.gradcheck(lambda: 1.0, wrt=Value(1.0) * 2), "not a leaf"),
        (lambda: tg.gradcheck(np.add, 1.0, 2.0, grads=[1.0]), "one for each"),
        (lambda: tg.gradcheck(np.sin, [1.0, 2.0], grads=[np.ones(2)]), "grad="),
        (lambda: tg.gradcheck(np.sin, 1.0, grad=[1.0]), "Did you mean"),
        (lambda: tg.gradcheck(np.sin, 1.0, order=0), "order"),
        (lambda: tg.gradcheck(lambda x, i: x[i], [1.0], np.array([0])), "requires_grad=False"),
    ],
)
def test_bad_calls_name_the_remedy(call, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        call()


def test_inputs_in_one_tuple_get_the_spelling_to_use():
    with pytest.raises(TypeError, match=r"write gradcheck\(f, x, w\)"):
        tg.gradcheck(lambda a, b: a * b, (Value(1.0), Value(2.0)))


def test_labels_among_the_inputs_get_advice():
    with pytest.raises(tg.GradcheckError, match="checks integer inputs as floats"):
        tg.gradcheck(nn.CrossEntropyLoss(), np.eye(3), np.array([0, 2, 1]))


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("order", [1, 2])
def test_an_infinite_input_is_held_fixed_and_the_others_are_checked(size, order):
    x = np.append(np.linspace(1, 2, size - 1), -np.inf)
    report = tg.gradcheck(tg.softmax, x, order=order)
    assert f"held fixed and not checked: x[{size - 1}]" in str(report)


def test_a_wrong_rule_behind_an_infinite_mask_is_named():
    mask = np.triu(np.full((3, 3), -np.inf), 1)
    doubled = tg.primitive(np.exp, lambda grad, out, x: 2 * grad * out, name="doubled")
    scores = np.arange(9.0).reshape(3, 3) / 9
    for f in (lambda x: doubled(x + mask), lambda x: tg.softmax(doubled(x) + mask)):
        assert tg.gradcheck(f, scores, raise_exception=False).primitive == "doubled"


EXTREMES = [np.inf, -np.inf, np.nan, np.finfo(float).max, -1.7e308, 5e-324, 0.0]


@pytest.mark.parametrize("extreme", EXTREMES)
@pytest.mark.parametrize(
    "f", [np.tanh, np.exp, np.max, np.sort, tg.softmax, tg.relu, lambda x: np.where(x > 1, 1, x)]
)
def test_any_input_gets_a_report_and_no_right_gradient_is_called_wrong(f, extreme):
    for x in (extreme, np.array([0.5, extreme, 2]), np.full(3, extreme)):
        if np.ndim(x) or f not in (np.sort, tg.softmax):
            assert tg.gradcheck(f, x, raise_exception=False).verdict != "mismatch"
            report = tg.gradcheck(f, x, grads=[x], grad=f(np.ones_like(x)), raise_exception=False)
            assert report.summary
