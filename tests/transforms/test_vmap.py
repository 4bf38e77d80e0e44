"""`vmap` as a user meets it: axes, nesting, writes, masks, layers and refusals."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_lite as tg
from tests.core import test_random_writes as writes
from tests.ops.test_zero_times_infinity import STRUCTURAL
from tests.programs import random_program
from tinygrad_lite import Value, nn

rng = np.random.default_rng(0)
X, Y, W = rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=3)


def loss(w, x, y):
    return (np.tanh(x @ w) - y) ** 2


def test_per_sample_gradients_match_the_formula():
    out = np.tanh(X @ W)
    found = tg.vmap(tg.grad(loss), in_axes=(None, 0, 0))(W, X, Y)
    assert type(found) is np.ndarray
    assert_allclose(found, (2 * (out - Y) * (1 - out**2))[:, None] * X)


def test_axes_nest_like_the_arguments_and_results():
    def f(params, pair, unused, *, shift):
        return {"sum": params["a"] * pair[0] + pair[1] + shift, "b": (params["b"], W)}

    mapped = tg.vmap(f, ({"b": None, "a": -1}, 0, 0), {"sum": 1, "b": (None, 0)})
    found = mapped({"a": X.T, "b": 2.0}, [X, Y], None, shift=Y)
    assert_allclose(found["sum"], (X * X + 2 * Y[:, None]).T)
    assert found["b"][0] == 2
    assert_array_equal(found["b"][1], [W] * 5)


def test_results_belong_to_the_caller():
    for result in tg.vmap(lambda x: (x, W, 1.0))(X):
        assert result.flags.writeable and result.flags.owndata


def test_python_numbers_keep_float32():
    f = tg.vmap(lambda x, c: np.stack([x[0] * c, c, 1]), (0, None))
    for run in (f, tg.jit(f)):
        assert run(X.astype(np.float32), 2.0).dtype == np.float32


def summed_gradient(f):
    return tg.grad(lambda x: np.sum(f(x)))


@pytest.mark.parametrize(
    "order",
    list(itertools.permutations([tg.vmap, tg.vmap, summed_gradient, tg.jit])),
    ids=lambda order: " ".join(f.__name__ for f in order),
)
def test_it_nests_with_grad_jit_and_itself_in_any_order(order):
    def f(x):
        return np.sin(x) * x

    for transform in order:
        f = transform(f)
    assert_allclose(f(X), np.sin(X) + X * np.cos(X))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_compiled_batch_takes_new_numbers(backend):
    eager = tg.vmap(tg.grad(loss), (None, 0, 0))
    compiled = tg.jit(eager, backend=backend)
    for scale in (1, 2):
        assert_allclose(compiled(W / scale, X * scale**2, Y), eager(W / scale, X * scale**2, Y))
    assert compiled.traces == 1


def test_an_inner_batch_may_close_over_an_outer_example():
    gaps = tg.vmap(lambda a: tg.vmap(lambda b: np.sum((a - b) ** 2))(X))(X[:2])
    assert_allclose(gaps, ((X[:2, None] - X) ** 2).sum(-1))


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_have_the_derivatives_of_a_loop(seed):
    program = random_program(seed)
    examples = [
        [x * x.dtype.type(scale) for x in map(np.asarray, program.inputs)] for scale in (1, 1.001)
    ]
    batch = [np.stack(parts) for parts in zip(*examples, strict=True)]

    def f(x):
        return program.function(*x)

    def close(found, expected):
        tolerance = 1e-3 if program.uses_float32 else 1e-8
        assert_allclose(found, expected, tolerance, tolerance)

    hessian = tg.hessian(f, stack=True)
    close(tg.vmap(hessian)(batch), [hessian(x) for x in examples])
    together = tg.hessian(lambda x: tg.vmap(f)(x).sum(), stack=True)(batch)
    close(together.sum(), sum(hessian(x).sum() for x in examples))


def test_backward_reaches_the_arguments_and_the_weights_of_a_model():
    model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 2))
    labels, gradients = np.array([0, 1, 1, 0, 1]), []

    def one(x, label):
        return nn.CrossEntropyLoss()(model(x[None]), label[None])

    for losses in (tg.vmap(one), lambda x, y: nn.CrossEntropyLoss(reduction="none")(model(x), y)):
        x = Value(X)
        model.zero_grad()
        (losses(x, labels) @ Y).backward()
        gradients.append(tg.flatten([x.grad, *[p.grad for p in model.parameters()]])[0])
    assert_allclose(*gradients, atol=1e-12)
    with tg.no_grad():
        assert type(tg.vmap(one)(Value(X), labels)) is np.ndarray


def test_per_sample_gradients_of_a_models_weights():
    model = nn.Sequential(
        nn.Conv2d(1, 2, 2), nn.MaxPool2d(2, padding=1), nn.Flatten(), nn.Linear(8, 1)
    )
    images = np.random.default_rng(0).normal(size=(4, 1, 1, 3, 3))

    def gradient(image):
        return tg.flatten(tg.gradients(model(image).sum() ** 2, model.parameters()))[0].detach()

    assert_allclose(tg.vmap(gradient)(images), [gradient(image).numpy() for image in images])


def test_the_checking_tools_see_through_a_batch():
    tg.gradcheck(tg.vmap(loss, (None, 0, 0)), W, X, Y, order=2)
    w = Value(W)
    story = tg.explain(tg.vmap(loss, (None, 0, 0))(w, X, Y).sum(), w)
    assert_allclose(story.total, tg.grad(lambda w: loss(w, X, Y).sum())(W))
    with pytest.raises(FloatingPointError, match="log"), tg.trace_nan():
        tg.vmap(np.log)(Value(X))


def test_an_example_is_a_slice_of_the_tracked_argument():
    x = Value(Y)
    assert_allclose(tg.vmap(lambda one: tg.gradients(one**2, x))(x).numpy(), np.diag(2 * Y))


def test_a_gradient_from_outside_can_be_read():
    w = Value(W)
    (w * w).sum().backward()
    assert_allclose(tg.vmap(lambda x: x * w.grad)(X), 2 * W * X)


def test_detach_holds_an_example_constant():
    assert_allclose(summed_gradient(tg.vmap(lambda x: x * x.detach()))(Y), Y)


def test_a_result_may_depend_on_a_leaf_that_the_function_makes():
    scale = Value(2.0)
    tg.vmap(lambda x: Value(x) ** 2 * scale)(X).sum().backward()
    assert_allclose(scale.grad, np.sum(X**2))


def test_backward_works_on_a_leaf_that_the_function_makes():
    def slope(x):
        leaf = Value(x)
        (leaf**3).sum().backward()
        return leaf.grad

    assert_allclose(tg.vmap(slope)(X), 3 * X**2)


@pytest.mark.parametrize("seed", range(60))
def test_random_writes_do_what_they_do_in_a_loop(seed):
    both = tg.value_and_grad(f := writes.function_of(writes.random_program(seed, True), tg))
    batch = np.stack([writes.X, writes.X * 1.01])
    try:
        values, gradients = zip(*map(both, batch), strict=True)
    except (TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            tg.vmap(both)(batch)
        return
    assert_allclose(tg.vmap(f)(batch), values)
    assert_allclose(tg.vmap(both)(batch)[1], gradients, atol=1e-12)
    assert_allclose(summed_gradient(tg.vmap(f))(batch), gradients, atol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STRUCTURAL)
def test_masks_hold_inside_and_outside_a_batch(name):
    f, at, slope = STRUCTURAL[name]
    inside, outside = tg.vmap(tg.grad(f)), summed_gradient(tg.vmap(f))
    for gradient in (inside, outside, tg.jit(inside), tg.jit(outside)):
        assert_allclose(gradient(np.stack([at, at, at])), [slope] * 3, atol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STRUCTURAL)
def test_masks_hold_in_a_jacobians_batch_of_rows_or_columns(name, as_if_large):
    f, at, slope = STRUCTURAL[name]
    for rows in (1, 4):
        found = tg.jacobian(lambda x, rows=rows: f(x) * np.ones(rows))(at)
        assert_allclose(found, [slope] * rows, atol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_example_has_a_mask_of_its_own():
    def f(w, x, counts):
        return np.where(counts, x @ w, 0)

    args = np.array([[1.0, 2], [np.nan, np.inf]]), np.array([True, False])
    w, axes = np.ones(2), (None, 0, 0)
    assert_array_equal(tg.vmap(tg.grad(f), axes)(w, *args), [[1, 2], [0, 0]])
    assert_array_equal(tg.grad(lambda w: tg.vmap(f, axes)(w, *args).sum())(w), [1, 2])


def test_a_nan_warns_once_and_spoils_only_its_example():
    with pytest.warns(RuntimeWarning, match="through sqrt") as caught:
        found = tg.vmap(tg.grad(lambda x: np.sqrt(x) ** 2))(np.array([4.0, 0, 0]))
    assert_array_equal(found, [1, np.nan, np.nan])
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_curvature_at_a_corner_is_exact_or_nan():
    x = np.array([0.0, 1.0])
    for f, expected in [
        (lambda x: abs(x) ** 2, [2, 2]),
        (lambda x: np.cosh(abs(x)), [np.nan, np.cosh(1)]),
    ]:
        assert_allclose(tg.vmap(tg.grad(tg.grad(f)))(x), expected)
        assert_allclose(summed_gradient(summed_gradient(tg.vmap(f)))(x), expected)
        assert_allclose(summed_gradient(tg.vmap(tg.grad(f)))(x), expected)


def test_a_custom_primitive_sees_one_example_at_a_time():
    ramp = tg.primitive(
        lambda x: x if x > 0 else 0 * x, lambda grad, out, x: grad * float(x > 0), elementwise=True
    )
    assert_array_equal(tg.vmap(ramp)(Y), np.maximum(Y, 0))
    assert_array_equal(tg.vmap(tg.grad(ramp))(Y), Y > 0)
    assert_array_equal(summed_gradient(tg.vmap(ramp))(Y), Y > 0)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_custom_primitive_runs_once_for_each_example(depth):
    draws = itertools.count(1)
    scaled = tg.primitive(lambda x: x * next(draws), lambda grad, out, x: grad * out / x)

    def f(x):
        return (y := scaled(x)), y.detach()

    x = Value(X)
    found, first = (tg.vmap(f) if depth == 1 else tg.vmap(tg.vmap(f)))(x)
    found.sum().backward()
    assert_array_equal(found.numpy(), first.numpy())
    assert_allclose(x.grad, first.numpy() / X)
    assert next(draws) == 1 + (len(X) if depth == 1 else X.size)


@pytest.mark.parametrize("axis", [0, None])
def test_an_argument_that_comes_back_unchanged_is_a_value_of_its_own(axis):
    x = Value(X, "x")
    y = tg.vmap(lambda x, _: x, in_axes=(axis, 0), out_axes=axis)(x, Y).named("y")
    (y.sum() + 2 * x.sum()).backward()
    assert x.name == "x"
    assert (y.grad == 1).all()
    assert (x.grad == 3).all()


def test_dropout_draws_a_mask_for_each_example_and_its_gradient_uses_that_mask():
    dropout, ones = nn.Dropout(0.5), np.ones((4, 64))
    tg.seed(0)
    expected = [dropout(row) for row in ones]
    tg.seed(0)
    x = Value(ones)
    found = tg.vmap(dropout)(x)
    found.sum().backward()
    assert_array_equal(found.numpy(), expected)
    assert_array_equal(x.grad, expected)
    assert len(np.unique(tg.vmap(lambda _: dropout(ones[0]))(Y), axis=0)) == 5


def test_a_check_on_data_names_the_example_that_fails():
    lookup = tg.vmap(nn.Embedding(3, 2))
    for run in (lookup, tg.jit(lookup)):
        assert run(np.array([[0, 1], [2, 2]])).shape == (2, 2, 2)
        with pytest.raises(ValueError, match="rows 0 to 2, but got -1"):
            run(np.array([[0, 1], [2, -1]]))


def fill(array, x):
    array[0] = x[0]
    return array


OUTSIDE, LEAF, NORM = tg.zeros(3), Value(1.0), nn.BatchNorm1d(1)
POSITIVE = tg.primitive(lambda x: x[x > 0], None, name="positives")


@pytest.mark.parametrize(
    ("f", "remedy"),
    [
        (lambda x: x if x[0] > 0 else -x, "np.where"),
        (lambda x: x[0].item(), "look at it outside"),
        (lambda x: f"{x[0]:.2f}", "look at it outside"),
        (lambda x: np.fft.fft(x), "tg.primitive"),
        (lambda x: W[x.argmax()], "index arrays with tg.array"),
        (lambda x: x[x > 0], r"np.where\(mask"),
        (lambda x: fill(np.zeros(3), x), "tg.zeros"),
        (lambda x: fill(x, x), r"\.copy\(\)"),
        (lambda x: fill(OUTSIDE, x), r"\.copy\(\)"),
        (lambda x: fill(tg.grad(np.sum)(x * x) * tg.grad(np.prod)(x), x), r"tg.array\(x\)"),
        (lambda x: (LEAF * x).sum().backward(), "Use tg.grad"),
        (lambda x: NORM(x[:, None]), r"eval\(\)"),
        (lambda x: None, "`return` missing"),
        (POSITIVE, "one shape for all"),
    ],
)
def test_what_cannot_be_batched_is_refused_with_the_remedy(f, remedy):
    with pytest.raises(TypeError, match=f"vmap: .*{remedy}"):
        tg.vmap(f)(X)
    assert LEAF.grad is None and not OUTSIDE.numpy().any()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.sum(axis=-2),
        lambda x: x.argmax(axis=1),
        lambda x: x[0] @ x,
        lambda x: x @ np.ones(1),
        lambda x: x[0, 0],
        lambda x: np.linalg.inv(x),
        lambda x: np.stack([x, x], -3),
        lambda x: np.concatenate([x[0], x[1]]),
        lambda x: np.broadcast_to(x, ()),
        lambda x: np.sort(x[0]),
        lambda x: x.transpose(()),
    ],
)
def test_what_is_wrong_for_one_example_does_not_reach_the_batchs_axis(f):
    with pytest.raises((ValueError, IndexError)):
        tg.vmap(f)(X[:3])


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (X, W), r"lengths \[5, 3\]"),
        ({}, (X[:0], X[:0]), "at least 1"),
        ({}, (X, 2.0), "in_axes=None"),
        ({}, (X, "text"), "in_axes is not None"),
        ({}, (X, pd.Series(Y)), "to_numpy"),
        ({"in_axes": None}, (X, X), r"lengths \[\]"),
        ({"in_axes": (0,)}, (X, X), "in_axes must be a tuple of length 2"),
        ({"in_axes": (0, (0,))}, (X, X), r"in_axes\[1\] must be an axis or None"),
        ({"in_axes": 2}, (X, X), "no axis 2"),
        ({"out_axes": 2}, (X, X), "out_axes: axis 2"),
        ({"out_axes": None}, (X, X), "Give it an axis"),
    ],
)
def test_wrong_axes_are_explained(options, args, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.vmap(np.add, **options)(*args)


def test_an_example_cannot_be_used_after_its_call_or_in_another_thread():
    kept, errors = [], []

    def use(x):
        with pytest.raises(TypeError, match="outlived") as caught:
            np.exp(x)
        errors.append(caught)

    def f(x):
        kept.append(x)
        thread = threading.Thread(target=use, args=(x,))
        thread.start()
        thread.join()
        return x

    tg.vmap(f)(X)
    use(kept[0])
    with pytest.raises(TypeError, match="outlived"):
        tg.vmap(lambda x: x + kept[0])(X)
    assert len(errors) == 2
