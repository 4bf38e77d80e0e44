import copy
import pickle

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.nn.cases import OPTIMIZERS
from tinygrad_lite import Value, nn, optim
from tinygrad_lite.nn.utils import clip_grad_norm_

each_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)


def setup(name, dtype=np.float64):
    tg.seed(0)
    model = nn.MLP([2, 3, 1], nn.Tanh, dtype=dtype)
    return model, OPTIMIZERS[name](optim, model.parameters())


def train(model, optimizer, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        nn.MSELoss()(model([[1, 2], [3, -1]]), [[1], [0]]).backward()
        optimizer.step()
    return model.state_dict()


@each_optimizer
def test_a_step_leaves_gradients_and_earlier_graphs_alone(name):
    w = Value([2.0, 3.0])
    optimizer, square = OPTIMIZERS[name](optim, [w]), (w * w).sum()
    w.grad = gradient = np.array([1.0, -1.0])
    optimizer.step()
    np.testing.assert_array_equal(w.grad, gradient)
    optimizer.zero_grad()
    square.backward()
    assert w.grad.tolist() == [4, 6] and w.tolist() != [2, 3]


@each_optimizer
def test_an_unused_head_stays_put(name):
    a, b = nn.Linear(2, 1), nn.Linear(2, 1)
    optimizer = OPTIMIZERS[name](optim, [*a.parameters(), *b.parameters()])
    after_its_turn = train(a, optimizer)
    train(b, optimizer)
    np.testing.assert_equal(a.state_dict(), after_its_turn)
    assert a.weight.grad is None


@each_optimizer
@pytest.mark.parametrize("late", [0, 2])
def test_parameters_step_together_exactly_as_they_would_alone(name, late):
    rng = np.random.default_rng(0)
    together = [Value(rng.normal(size=shape).T) for shape in [(2, 3), 4, (3, 1, 2)]]
    alone = copy.deepcopy(together)
    optimizers = [OPTIMIZERS[name](optim, group) for group in [together, *([p] for p in alone)]]
    for step in range(5):
        for first, second in list(zip(together, alone, strict=True))[step < late :]:
            first.grad = second.grad = rng.normal(size=first.shape[::-1]).T
        for optimizer in optimizers:
            optimizer.step()
    assert [p.tolist() for p in together] == [p.tolist() for p in alone]


@each_optimizer
def test_parameters_keep_their_dtype_and_scalars_stay_scalars(name):
    model, optimizer = setup(name)
    train(model.astype(np.float32), optimizer)
    assert {p.dtype for p in model.parameters()} == {np.dtype(np.float32)}

    mixed = [Value(1, dtype=np.float32), Value([1], dtype=np.float32), Value([1])]
    optimizer = OPTIMIZERS[name](optim, mixed)
    optimizer.lr = np.float64(0.1)
    sum(mixed).backward()
    optimizer.step()
    assert type(mixed[0].data) is np.float32
    assert [p.dtype for p in mixed[1:]] == [np.float32, np.float64]


@each_optimizer
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_run_goes_on_as_the_original_would(name, duplicate):
    run = setup(name)
    train(*run)
    twin = duplicate(run)
    np.testing.assert_equal(train(*twin), train(*setup(name), steps=6))
    np.testing.assert_equal(run[0].state_dict(), train(*setup(name)))


@each_optimizer
def test_loaded_state_resumes_the_run_and_shares_nothing(name):
    model, optimizer = setup(name, np.float32)
    train(model, optimizer)
    optimizer.lr /= 2
    state = optimizer.state_dict()
    other_model, other = setup(name, np.float32)
    other_model.load_state_dict(model.state_dict())
    other.load_state_dict(state)
    for array in state.values():
        array[...] = 0
    assert repr(other) == repr(optimizer)
    np.testing.assert_equal(train(other_model, other), train(model, optimizer))


@each_optimizer
def test_changes_between_steps_take_effect(name):
    model, optimizer = setup(name)
    train(model, optimizer)
    earlier = optimizer.state_dict()
    for change in (
        lambda: model[2].bias.data.fill(3),
        lambda: optimizer.load_state_dict(earlier),
        lambda: model.astype(np.float32),
    ):
        change()
        fresh = copy.deepcopy((model, optimizer))
        np.testing.assert_equal(train(model, optimizer), train(*fresh))


def test_state_of_another_shape_is_refused_whole():
    optimizer = optim.Adam([Value([1.0, 2.0])], lr=0.5)
    with pytest.raises(ValueError, match=r"state.0.exp_avg has shape \(3,\) but needs \(2,\)"):
        optimizer.load_state_dict(optim.Adam([Value([1.0, 2.0, 3.0])]).state_dict())
    assert optimizer.lr == 0.5


def test_a_step_that_fails_changes_nothing():
    class Fussy(optim.Adam):
        def update(self, param, *rest):
            if param.shape == (1,):
                raise MemoryError
            return super().update(param, *rest)

    model, _ = setup("Adam")
    optimizer = Fussy(model.parameters())
    before = model.state_dict(), optimizer.state_dict()
    with pytest.raises(MemoryError):
        train(model, optimizer)
    np.testing.assert_equal((model.state_dict(), optimizer.state_dict()), before)


def test_a_parameter_listed_twice_takes_one_step():
    w = Value(1.0)
    w.grad = 1.0
    optim.SGD(iter([w, w]), lr=0.25).step()
    assert w.data == 0.75


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make",
    [
        lambda params: optim.Adam(params, betas=(0.6, 0.6)),
        lambda params: optim.RMSprop(params, alpha=0.6, momentum=0.6),
        lambda params: optim.SGD(params, momentum=0.6),
    ],
)
def test_running_averages_never_become_denormal(make, dtype):
    w = Value([1.0, 0.0], dtype=dtype)
    optimizer, tiny = make([w]), np.finfo(dtype).tiny
    w.grad = [1.0, 0.0]
    for _ in range(1500):  # 0.6 ** 1500 is below even the denormals of float64
        optimizer.step()
        w.grad = 0
        for average in vars(optimizer.state[0]).values():
            assert np.all((average == 0) | (abs(average) >= tiny))
    assert w.data[1] == 0


def test_clipping_scales_all_gradients_alike_and_only_when_needed():
    a, b, unused = Value(1.0), Value([1.0], dtype=np.float32), Value(1.0)
    a.grad, b.grad = 3.0, [4.0]
    assert clip_grad_norm_([a, b, unused], 10) == 5
    assert (a.grad, b.grad.tolist()) == (3, [4])
    assert clip_grad_norm_([a, b, unused], 1) == 5
    assert (a.grad, b.grad[0]) == pytest.approx((0.6, 0.8))
    assert b.grad.dtype == np.float32 and unused.grad is None


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e25), (np.float64, 1e200)])
def test_clipping_survives_gradients_whose_squares_overflow(dtype, size):
    w = Value([0, 0], dtype=dtype)
    w.grad = [3 * size, 4 * size]
    assert clip_grad_norm_(w, 1) == pytest.approx(5 * size)
    assert w.grad == pytest.approx([0.6, 0.8])
    w.grad = 0
    assert clip_grad_norm_(w, 1) == 0 and not w.grad.any()


def with_late_momentum():
    w = Value(1.0)
    optimizer = optim.SGD([w])
    w.grad, optimizer.momentum = 1.0, 0.9
    optimizer.step()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.SGD(iter([])), "no parameters"),
        (lambda: optim.SGD(nn.MLP([1, 1])), r"model.parameters\(\)"),
        (lambda: optim.SGD(nn.Linear(1, 1).parameters), r"model.parameters\(\)"),
        (lambda: optim.SGD(Value([1.0, 2.0])), "list of Values"),
        (lambda: optim.SGD([Value(1.0) * 0.1]), "parameter 0 is a computed"),
        (lambda: optim.SGD([np.ones(2)]), "nn.Parameter"),
        (lambda: optim.SGD([{"params": []}]), "one optimiser for each group"),
        (lambda: optim.SGD([Value(1.0)], lr=-1), "lr must be"),
        (lambda: optim.SGD([Value(1.0)], nesterov=True), "needs a momentum"),
        (lambda: optim.Adam([Value(1.0)], betas=(0.9, 1)), "betas"),
        (lambda: setattr(optim.Adam([Value(1.0)]), "lr", np.nan), "lr must be"),
        (lambda: clip_grad_norm_(iter([]), 1), "afresh"),
        (lambda: clip_grad_norm_([Value(1.0)], -1), "max_norm"),
        (with_late_momentum, "made without momentum"),
    ],
)
def test_bad_input_is_refused_with_the_remedy(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
