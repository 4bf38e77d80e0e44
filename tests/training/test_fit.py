import gc
import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.special

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim

_rng = np.random.default_rng(0)
X = _rng.normal(size=(22, 2))
Y = X @ [[2.0], [-1.0]] + _rng.normal(size=(22, 1))


def setup(lr=0.05, seed=0):
    tg.seed(seed)
    model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
    return model, nn.MSELoss(), optim.Adam(model.parameters(), lr=lr)


def state_of(parts):
    return parts[0].state_dict(), parts[2].state_dict()


def test_fit_is_the_hand_written_loop():
    parts = setup()
    history = tg.fit(*parts, (X, Y), epochs=3, batch_size=8)
    by_hand = model, loss_fn, optimizer = setup()
    for epoch in range(3):
        total = 0
        for x, y in tg.batches(X, Y, batch_size=8):
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(x)
        assert history.loss[epoch] == total / 22
    np.testing.assert_equal(state_of(parts), state_of(by_hand))


@pytest.mark.parametrize(
    ("settings", "steps"),
    [({}, 1), ({"batch_size": 1}, 22), ({"batch_size": 8}, 3), ({"batch_size": 99}, 1),
     ({"batch_size": 8, "drop_last": True}, 2)],
)  # fmt: skip
def test_steps_in_an_epoch(settings, steps):
    w = Value([[0.0], [0.0]])
    history = tg.fit(lambda x: x @ w, nn.MSELoss(), optim.SGD([w]), (X, Y), epochs=2, **settings)
    assert history.steps == 2 * steps and ((X @ w - Y) ** 2).mean() < (Y**2).mean()


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_losses_are_per_sample_whatever_the_batches(reduction):
    model = nn.Linear(2, 1)
    parts = model, nn.MSELoss(reduction=reduction), optim.SGD(model.parameters(), lr=0)
    history = tg.fit(*parts, (X, Y), batch_size=8, validation=(X[:9], Y[:9]))
    errors = (model(X).data - Y) ** 2
    assert history.loss == pytest.approx([errors.mean()])
    assert history.val_loss == pytest.approx([errors[:9].mean()])


@pytest.mark.parametrize(("batch_size", "jit"), [(3, False), (8, True), (8, "numba"), (22, False)])
@pytest.mark.parametrize("weight", [None, [1.0, 5.0, 0.5]])
@pytest.mark.parametrize("form", ["labels", "padded", "one-hot"])
def test_class_losses_are_the_mean_over_all_labels_whatever_the_batches(
    form, weight, batch_size, jit
):
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(22, 3, 2)), rng.integers(3, size=(22, 3))
    kept = rng.random((22, 3)) < ([1, 0.5, 0.5] if form == "padded" else 1)
    y = np.eye(3, dtype=int)[labels] if form == "one-hot" else np.where(kept, labels, -100)
    model = nn.Linear(2, 3)
    parts = model, nn.CrossEntropyLoss(weight, axis=-1), optim.SGD(model.parameters(), lr=0)
    history = tg.fit(*parts, (inputs, y), batch_size=batch_size, validation=(inputs, y), jit=jit)

    logs = scipy.special.log_softmax(model(inputs).data, axis=-1)
    shares = np.take(weight or [1, 1, 1], labels) * kept
    total = -(np.take_along_axis(logs, labels[..., None], -1)[..., 0] * shares).sum()
    expected = total / (labels.size if form == "one-hot" else shares.sum())  # as in PyTorch
    assert history.loss + history.val_loss == pytest.approx([expected] * 2, rel=1e-12)


def test_lists_and_tables_give_the_same_run_as_arrays():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0}, index=range(100, 122))
    nullable = table.astype({"a": "Float64", "b": "Int64"})
    plain = table.to_numpy(dtype=float)
    forms = [(plain, Y), (plain.tolist(), Y.tolist()), (table, pd.DataFrame(Y)), (nullable, Y)]
    runs = [tg.fit(*setup(), data, epochs=2, batch_size=8).loss for data in forms]
    assert runs == [runs[0]] * 4


def test_clipping_limits_the_step():
    w = Value([0.0])
    tg.fit(lambda x: x * w, nn.MSELoss(), optim.SGD([w], lr=1), ([1], [100]), clip_norm=0.5)
    assert w.item() == pytest.approx(0.5)


def test_early_stopping_restores_the_best_weights():
    parts = model, loss_fn, _ = setup(lr=0.1)
    validation = (X, 0.3 * Y)  # the model passes this on its way to Y
    history = tg.fit(*parts, (X, Y), epochs=200, validation=validation, patience=3)
    assert history.stopped_early and len(history.loss) == history.best_epoch + 3
    assert loss_fn(model.eval()(X), 0.3 * Y).item() == pytest.approx(min(history.val_loss))
    stopped_there = setup(lr=0.1)
    tg.fit(*stopped_there, (X, Y), epochs=history.best_epoch)
    np.testing.assert_equal(state_of(parts), state_of(stopped_there))


def test_modes_come_back_and_a_part_in_eval_stays_so():
    parts = setup()
    tg.fit(parts[0].eval(), *parts[1:], (X, Y), epochs=2, validation=(X, Y))
    assert not any(module.training for module in parts[0].modules())
    norm = parts[0].train()[1].eval()
    tg.fit(*parts, (X, Y), epochs=2, validation=(X, Y))
    assert norm.num_batches_tracked.item() == 2 and parts[0].training and not norm.training


def test_divergence_names_the_step_and_keeps_weights_with_a_finite_loss():
    w = Value([1.0])
    # Each step multiplies w by about −2e50, so the fifth loss, near 1e402, overflows.
    with pytest.raises(FloatingPointError, match="inf at step 5, in epoch 5") as error:
        tg.fit(lambda x: x * w, nn.MSELoss(), optim.SGD([w], lr=1e50), ([1], [0]), epochs=9)
    assert w.item() == pytest.approx(-8e150)
    assert error.value.history.steps == 4


@pytest.mark.parametrize("validation", [None, ([1], [1])])
def test_a_last_step_that_ruins_the_weights_is_taken_back(validation):
    w = Value([0.0])
    with pytest.raises(FloatingPointError, match="after step 1, in epoch 1"):
        parts = lambda x: x * np.sqrt(w), nn.MSELoss(), optim.SGD([w])
        tg.fit(*parts, ([1], [1]), validation=validation)
    assert w.item() == 0


def test_ctrl_c_halfway_through_an_update_leaves_the_last_whole_step():
    parts = model, _, optimizer = setup()
    whole_step, calls = optimizer.step, iter(range(1, 9))

    def step():
        whole_step()
        if next(calls) == 4:
            model[0].weight.data[...] = np.nan
            raise KeyboardInterrupt

    optimizer.step = step
    with pytest.raises(KeyboardInterrupt) as interrupt:
        tg.fit(*parts, (X, Y), epochs=9)
    three_steps = setup()
    assert tg.fit(*three_steps, (X, Y), epochs=3) == interrupt.value.history
    np.testing.assert_equal(state_of(parts), state_of(three_steps))


def test_a_resumed_run_equals_an_uninterrupted_one():
    whole = setup()
    tg.fit(*whole, (X, Y), epochs=4, batch_size=8)
    halves = setup()
    for _ in range(2):
        tg.fit(*halves, (X, Y), epochs=2, batch_size=8)
        halves = pickle.loads(pickle.dumps(halves))
    np.testing.assert_equal(state_of(halves), state_of(whole))


def run_one(parts, data=(X, Y)):
    history = tg.fit(*parts, data, epochs=15, batch_size=8, validation=data, seed=1)
    return history.loss, state_of(parts)


def sweep():
    return [setup(lr, seed) for seed, lr in enumerate([0.1, 0.03, 0.01, 0.003])]


def test_training_in_threads_equals_training_in_turn():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(run_one, sweep()))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_equal(results, [run_one(parts) for parts in sweep()])


def test_a_sweep_runs_in_joblibs_process_pool():
    # joblib hands large arrays over as read-only memory maps. Here, every array.
    pool = joblib.Parallel(n_jobs=2, max_nbytes=0)
    jobs = [
        joblib.delayed(tg.fit)(*parts, (X, Y), epochs=15, batch_size=8, seed=1) for parts in sweep()
    ]
    assert [history.loss for history in pool(jobs)] == [run_one(parts)[0] for parts in sweep()]


def test_no_graph_outlives_its_step():
    model, loss_fn, optimizer = setup()
    alive = []

    def counting(prediction, target):
        if optimizer.state[0].step in (5, 200):
            alive.append(sum(type(item) is Value for item in gc.get_objects()))
        return loss_fn(prediction, target)

    gc.collect()
    gc.disable()
    try:
        tg.fit(model, counting, optimizer, (X, Y), epochs=201)
    finally:
        gc.enable()
    assert alive[0] == alive[1]


@pytest.mark.parametrize("terminal", [False, True])
def test_the_progress_bar_shows_only_on_a_terminal(terminal, monkeypatch):
    pytest.importorskip("ipykernel")  # to have imported it is not to be in a notebook
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    tg.fit(*setup(), (X, Y), epochs=2, batch_size=8)
    shown = stream.getvalue()
    assert "6/6" in shown and "loss=" in shown if terminal else not shown


def spoiled(array, index, number=np.nan):
    array = array.copy()
    array[index] = number
    return array


TABLE = pd.DataFrame(X, columns=["age", "height"], index=range(100, 122))


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ((X, Y[:20]), {}, "22 and 20 rows, so row 20"),
        ((spoiled(X, (7, 1)), Y), {}, "X of the data holds nan in row 7, column 1"),
        (
            (X, Y),
            {"validation": (X, spoiled(Y, 3, np.inf))},
            "y of the validation holds inf in row 3",
        ),
        ((TABLE.mask(X[4, 1] == X), Y), {}, r"row 4 \(labelled 104\), column height"),
        ((TABLE.astype("Float64").mask(X[4, 1] == X), Y), {}, "nan in row 4"),
        ((TABLE.assign(town="Bern"), Y), {}, "column 'town' does not hold numbers"),
        ((TABLE, TABLE[["age"]][::-1]), {}, "different orders"),
        (([[1, 2], [3, None]], [[1], [2]]), {}, "row 1"),
        (X, {}, r"pair \(X, y\)"),
        ((X[:0], Y[:0]), {}, "a row for each sample"),
        ((X, Y[:, 0]), {}, r"\(22, 1\) and the target \(22,\)"),
        ((X, Y), {"validation": (X[:, :1], Y)}, "Only the number of rows may differ"),
        ((X, Y), {"patience": 2}, "pass validation="),
        ((X, Y), {"batch_size": 0}, "batch_size must be"),
        ((X, Y), {"epochs": 2.5}, "epochs must be"),
        ((X, Y), {"batch_size": 30, "drop_last": True}, "leaves none"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(data, settings, message):
    parts = setup()
    with pytest.raises((ValueError, TypeError), match=message):
        tg.fit(*parts, data, **settings)
    np.testing.assert_equal(state_of(parts), state_of(setup()))


def test_an_optimiser_of_another_model_is_refused():
    with pytest.raises(ValueError, match="none of this model's parameters"):
        tg.fit(*setup()[:2], setup()[2], (X, Y))
