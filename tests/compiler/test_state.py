"""Weights, gradients, optimiser state and random draws are live on every call."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, snapshot, trainer
from tinygrad_lite import Value, nn, optim


def story(run, step):
    """A training run with everything that a user may do between two steps."""
    losses = [step(*batch(0)), step(*batch(1))]
    saved = copy.deepcopy((run.model.state_dict(), run.optimizer.state_dict()))
    losses += [run.step(*batch(2)), step(*batch(3))]
    run.optimizer.lr = 0.2
    losses.append(step(*batch(4)))
    weight = next(run.model.parameters())
    held = weight.data
    held[0, 0] = 3
    losses.append(step(*batch(5)))
    run.model.load_state_dict(saved[0])
    run.optimizer.load_state_dict(saved[1])
    losses.append(step(*batch(6)))
    weight.requires_grad = False
    losses.append(step(*batch(7)))
    run.model.eval()
    losses.append(step(*batch(8)))
    return losses, snapshot(run)


def test_compiled_steps_mix_with_eager_steps_and_edits(jit):
    eager = trainer(nn.BatchNorm1d(4), nn.Dropout(0.3), optimizer=optim.SGD)
    expected = story(eager, eager.step)
    compiled = trainer(nn.BatchNorm1d(4), nn.Dropout(0.3), optimizer=optim.SGD)
    assert_same(story(compiled, jit(compiled.step)), expected)


def test_adam_state_is_live(jit):
    eager, compiled = trainer(), trainer()
    assert_same(story(compiled, jit(compiled.step)), story(eager, eager.step))


def test_new_weights_and_rates_need_no_new_trace(jit):
    run = trainer()
    step = jit(run.step)
    for seed in range(4):
        step(*batch(seed))
        run.optimizer.lr *= 0.5
        run.model.load_state_dict(run.model.state_dict())
    assert step.traces == 1


def test_a_changed_dtype_gets_its_own_trace(jit):
    layer, x = nn.Linear(3, 2), np.ones((2, 3), "f")
    forward = jit(layer)
    assert forward(x).dtype == np.float64
    layer.astype(np.float32)
    assert_same(forward(x), layer(x))


def test_later_calls_leave_earlier_results_alone(jit):
    double = jit(lambda x: (2 * x, Value(x) * 2))
    results = [double(np.full(2, n)) for n in (1.0, 2.0, 3.0, 4.0)]
    assert [plain[0] for plain, _ in results] == [2, 4, 6, 8]
    assert [value.data[0] for _, value in results] == [2, 4, 6, 8]


def test_results_share_no_memory_with_arguments_or_state(jit):
    w, x = Value([1.0, 2.0]), np.array([3.0, 4.0])

    @jit
    def step(x):
        w.data = x
        return x.T, x.T

    first, second = step(x)
    x[:], first[:] = 0, 0
    assert w.data.tolist() == second.tolist() == [3, 4]


@pytest.mark.parametrize("keep", [Value.detach, lambda w: w[0].detach(), lambda w: w * w])
def test_old_weights_held_by_a_graph_survive_later_steps(jit, keep):
    run = trainer()
    step, weight = jit(run.step), next(run.model.parameters())
    for _ in range(3):
        step(*batch(0))
    before, kept = weight.numpy(), keep(weight)
    numbers = kept.numpy()
    for seed in range(5):
        step(*batch(seed))
    np.testing.assert_array_equal(kept.numpy(), numbers)
    if kept.requires_grad:
        np.testing.assert_array_equal(tg.gradients(kept.sum(), weight).numpy(), 2 * before)


def test_gradients_accumulate_over_passes_and_calls(jit):
    w = Value([1.0, 2.0])

    @jit
    def twice(x):
        (w * x).sum().backward()
        (w * w).sum().backward()

    for calls in range(1, 6):
        twice(np.array([3.0, 4.0]))
        assert w.grad.tolist() == [5 * calls, 8 * calls]


def test_an_update_between_forward_and_backward_keeps_the_old_gradient(jit):
    w = Value(2.0)

    @jit
    def step():
        w.grad, y = None, w * w
        w.data = w.detach() / 2
        y.backward()
        return w.grad, tg.gradients(y, w).detach()

    assert [(grad, again.item()) for grad, again in (step(), step())] == [(4, 4), (2, 2)]


def test_a_constant_that_the_step_stores_cannot_be_edited_unseen():
    w = Value([1.0, 2.0])

    def edit():
        w.data = np.zeros(2)
        w.data[0] = 5

    with pytest.raises(tg.JitError, match="Return it"):
        tg.jit(edit)()
    assert w.data.tolist() == [1, 2]


def test_weights_set_from_a_gradient_do_not_share_its_memory(jit):
    w = Value([1.0, 2.0])
    w.grad = np.ones(2)
    shown = w.grad
    jit(lambda: setattr(w, "data", w.grad))()
    shown[:] = 7
    assert w.numpy().tolist() == [1, 1]


def test_a_captured_parameter_is_current_and_gets_a_gradient(jit):
    w = Value(2.0)

    @jit
    def step(x):
        w.grad, y = None, w * w * x
        y.backward()
        return y

    step(1.0)
    w.data = 5.0
    assert (step(3.0).item(), w.grad, step.traces) == (75, 30, 1)


def test_value_arguments_get_gradients_without_new_traces(jit):
    step = jit(lambda a, b: (a * a * b).backward())
    for number in (1.0, 2.0, 3.0):
        a, b = Value(number), Value(10.0)
        step(a, b)
        assert (a.grad, b.grad) == (20 * number, number**2)
    assert step.traces == 1
    both = Value(2.0)
    step(both, both)
    assert both.grad == 12


@pytest.mark.parametrize("order", [(0, 1, 0), (1, 0, 1)])
def test_an_argument_that_is_also_captured_is_one_value(jit, order):
    w = Value(3.0)
    slope = jit(lambda a: tg.gradients(a * w, w))
    for choice in order:
        assert slope([w, Value(5.0)][choice]).item() == [6, 5][choice]


def test_dropout_draws_a_fresh_mask_each_call_from_the_seed(jit):
    layer, x = nn.Dropout(0.5), np.ones(64)
    tg.seed(1)
    expected = [layer(x) for _ in range(5)]
    tg.seed(1)
    compiled = jit(layer)
    masks = [compiled(x) for _ in range(5)]
    assert_same(masks, expected)
    assert len({np.asarray(mask).tobytes() for mask in masks}) == 5


@pytest.mark.parametrize("good_calls", [0, 1])
def test_a_call_that_raises_draws_what_an_eager_one_does(jit, good_calls):
    def losses(wrap):
        step, (x, y) = wrap(trainer(nn.Dropout(0.5)).step), batch(0)
        found = [step(x, y) for _ in range(good_calls)]
        with pytest.raises(ValueError, match="labels must be"):
            step(x, y + 7)
        return [found, step(x, y)]

    assert_same(losses(jit), losses(lambda step: step))


def test_a_call_does_not_fail_on_a_mask_that_only_its_trace_drew(jit):
    layer = nn.Dropout(0.3)
    inverse = jit(lambda x: np.linalg.inv(np.diag(layer(x))))
    assert np.random.default_rng(0).random(4, "f").min() < 0.3  # the trace's draw
    tg.seed(1)
    assert_same(np.asarray(inverse(np.ones(4))), 0.7 * np.eye(4))


@pytest.mark.parametrize("new", [np.ones(3), nn.Buffer(np.ones(3))])
def test_setting_data_again_overrides_a_write_between_calls(jit, new):
    state = nn.Buffer(np.zeros(3))

    @jit
    def reset():
        state.data = new

    reset()
    held = state.data
    held[0] = 7
    reset()
    assert state.tolist() == [1, 1, 1]
    held[1] = 7
    assert state.tolist() == [1, 1, 1]


def test_a_write_to_a_result_of_no_axes_reaches_no_later_call(jit):
    start = jit(lambda: np.zeros(()))
    start()[...] = 7
    assert start() == 0


def test_dropout_of_everything_gives_zeros(jit):
    assert jit(nn.Dropout(1.0))(Value(np.ones(3))).numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize("label", [2, -1])
@pytest.mark.parametrize("good_calls", [0, 3])
def test_a_bad_label_raises_and_changes_nothing(jit, label, good_calls):
    run = trainer(nn.BatchNorm1d(4))
    step, (x, y) = jit(run.step), batch(0)
    for _ in range(good_calls):
        step(x, y)
    before = copy.deepcopy(snapshot(run))
    with pytest.raises(ValueError, match=str(label)):
        step(x, np.array([0, 1, label, 0, 1]))
    assert_same(snapshot(run), before, rounding=0)
    assert np.isfinite(step(x, y).item())


def test_an_index_out_of_range_raises(jit):
    table = Value(np.arange(6.0).reshape(3, 2))
    pick = jit(lambda rows: table[rows])
    assert pick(np.array([0, -1])).numpy().tolist() == [[0, 1], [4, 5]]
    for bad in (3, -4):
        with pytest.raises(IndexError):
            pick(np.array([0, bad]))


def test_backward_through_a_result_is_an_error(jit):
    w = Value(2.0)
    result = jit(lambda x: w * x)(3.0)
    with pytest.raises(tg.JitError, match="inside the compiled function"):
        (result + w).backward()
    with pytest.raises(tg.JitError):
        tg.gradients(result, w)
    assert w.grad is None


def test_inside_a_graph_or_a_transform_it_differentiates_as_written(jit):
    cube, x = jit(lambda x: x**3), Value(1.0)
    cube(2 * x).backward()
    assert x.grad == 24
    assert tg.grad(cube)(2.0) == 12
    assert jit(lambda x: cube(x) + 1)(2.0) == 9


def test_no_grad_is_respected(jit):
    w = Value(2.0)
    scaled = jit(lambda x: w * x)
    assert scaled(1.0).requires_grad
    with tg.no_grad():
        assert not scaled(1.0).requires_grad


def test_threads_share_one_compiled_function(jit):
    matrix = np.random.default_rng(0).normal(size=(40, 40))

    def function(x):
        return (np.tanh(x @ matrix) @ matrix).sum(axis=0)

    inputs = [np.full((40, 40), n / 200) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(jit(function), inputs)), list(map(function, inputs)))


def test_a_copy_of_a_compiled_model_has_weights_of_its_own(jit):
    compiled, x = jit(nn.Linear(3, 2, bias=False)), np.ones((1, 3))
    expected = compiled(x).numpy()
    twin = pickle.loads(pickle.dumps(compiled))
    compiled.function.weight.data *= 2
    assert_same([twin(x).numpy(), compiled(x).numpy()], [expected, 2 * expected])


def test_check_passes_a_true_step_and_applies_it_once(jit):
    eager = trainer(nn.Dropout(0.3))
    expected = [eager.step(*batch(seed)) for seed in range(3)]
    run = trainer(nn.Dropout(0.3))
    step = jit(run.step, check=True)
    assert_same([step(*batch(seed)) for seed in range(3)], expected)
    assert_same(snapshot(run), snapshot(eager))


def test_check_catches_a_library_that_was_patched_between_calls(jit, monkeypatch):
    w = Value(1.0)

    def step():
        w.data = w.detach() * np.e

    checked = jit(step, check=True)
    monkeypatch.setattr(np, "e", 2.0)
    checked()
    monkeypatch.setattr(np, "e", 3.0)
    with pytest.raises(tg.JitError, match="run eagerly"):
        checked()
    assert w.item() == 2


def test_a_failed_call_keeps_an_earlier_write_to_data():
    h = nn.Buffer(np.zeros(2))

    @tg.jit
    def step(i):
        h.data = np.ones(2)
        return h[i]

    step(np.array([0]))
    h.data[0] = 7
    with pytest.raises(IndexError):
        step(np.array([5]))
    assert h.tolist() == [7, 1]


def test_a_step_may_scale_the_gradient_of_a_scalar():
    s = tg.Value(3.0)

    @tg.jit
    def step():
        s.grad = 0
        (s * s).backward()
        s.grad = s.grad * 0.5

    step()
    assert s.grad == 3
