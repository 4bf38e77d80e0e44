"""The figures of a first course on linear classifiers, activations, losses and matrix calculus."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = np.array([[-1], [-1], [-1], [1]]), np.array([[-1], [1], [1], [-1]])


def test_logistic_regression_on_hours_of_study():
    hours = np.array([2, 3, 4, 5, 6, 7, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 22]) / 4
    passed = np.array([0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1])
    tg.seed(0)
    model = nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())
    optimizer = optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    history = tg.fit(model, nn.BCELoss(), optimizer, (hours[:, None], passed[:, None]), epochs=400)
    w, b = model[0].weight.item(), model[0].bias.item()
    assert (w, b, -b / w, 1 / w) == approx((1.504645, -4.077713, 2.710083, 0.664608), abs=1e-6)
    assert history.loss[-1] == approx(0.401494, abs=1e-6)


def test_the_cost_of_a_right_an_unsure_and_a_wrong_probability():
    assert nn.BCELoss(reduction="none")([1, 0.5, 0], [1, 1, 1]).tolist() == [0, math.log(2), 100]


def perceptron(labels, data=CORNERS, epochs=30, lr=1):
    model = nn.Linear(2, 1)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    parts = model, nn.PerceptronLoss(), optim.SGD(model.parameters(), lr=lr)
    tg.fit(*parts, (data, labels), epochs=epochs, batch_size=1, shuffle=False)
    return model


def test_a_point_on_the_boundary_takes_the_full_perceptron_step():
    model = perceptron([[-1]], [[2, 3]], epochs=1, lr=0.5)
    assert (model.weight.tolist(), model.bias.tolist()) == ([[-1, -1.5]], [-0.5])
    assert nn.PerceptronLoss()([2, -3, 4], [-1, 1, 1]) == 5


def test_a_perceptron_learns_and_but_not_xor():
    assert (nn.BipolarStep()(perceptron(AND)(CORNERS)) == AND).all()
    assert not (nn.BipolarStep()(perceptron(XOR)(CORNERS)) == XOR).all()


def two_layers(*arrays):
    model = nn.MLP([2, 2, 1])
    model.load_state_dict(dict(zip(model.state_dict(), arrays, strict=True)))
    return model


def test_xor_by_hand():
    model = two_layers([[1, -1], [-1, 1]], [0, 0], [[0.5, 0.5]], [0])
    assert model(CORNERS).ravel().tolist() == [0, 0.5, 0.5, 0]


def test_xor_from_trained_weights():
    model = two_layers([[0.78, 0.78], [0.42, 0.48]], [-0.78, 0.52], [[-1.03, 0.51]], [0.23])
    assert_allclose(model[:2](CORNERS).data.T, [[0, 0, 0, 0.78], [0.52, 1, 0.94, 1.42]])
    assert_allclose(model(CORNERS).data.ravel(), [0.4952, 0.74, 0.7094, 0.1508])
    assert nn.Step()(model(CORNERS) - 0.5).ravel().tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.Step(), lambda z: int(z > 0)),
        (nn.BipolarStep(), lambda z: 1 if z > 0 else -1),
        (nn.Sigmoid(), lambda z: 1 / (1 + math.exp(-z))),
        (nn.Tanh(), math.tanh),
        (nn.ReLU(), lambda z: max(z, 0)),
        (nn.LeakyReLU(), lambda z: max(z, 0.01 * z)),
        (nn.PReLU(), lambda z: max(z, 0.25 * z)),
        (nn.SiLU(), lambda z: z / (1 + math.exp(-z))),
    ],
)
def test_activations(layer, formula):
    assert layer(Value([-2, 0, 3])).tolist() == approx([formula(z) for z in (-2, 0, 3)])


def test_gradients_vanish_through_sigmoids_and_a_relu_can_die():
    x = Value(0.0)
    nn.Sequential(*[nn.Sigmoid()] * 10)(x).backward()
    assert 0 < x.grad < 0.25**10
    unit = nn.Linear(2, 1)
    unit.bias.data = [-5]
    nn.MSELoss()(unit(CORNERS).relu(), XOR).backward()
    assert not unit.weight.grad.any() and not unit.bias.grad.any()


def test_regression_losses():
    pair = [0.5, -3], [0, 0]
    assert nn.MSELoss(reduction="sum")(*pair) / 2 == nn.MSELoss()(*pair) == 4.625
    assert nn.L1Loss()(*pair) == 1.75
    assert nn.SmoothL1Loss(reduction="none")(*pair).tolist() == [0.125, 2.5]
    assert nn.SmoothL1Loss(beta=0)(*pair) == 1.75


def test_softmax_and_its_cross_entropy():
    z, loss_fn = Value([1, 2, 3]), nn.CrossEntropyLoss()
    q = nn.Softmax()(z).numpy()
    assert q == approx([0.090031, 0.244728, 0.665241], abs=1e-6)
    assert_allclose(tg.jacobian(tg.softmax)(z.numpy()), np.diag(q) - np.outer(q, q))
    assert tg.softmax([0.3, 1.5])[1] == approx(tg.sigmoid(1.2))
    assert loss_fn(np.zeros(10), 4) == approx(2.302585, abs=1e-6)
    assert loss_fn(np.log([0.95, 0.05]), 0) == approx(0.051293, abs=1e-6)
    loss_fn(z, 1).backward()
    assert_allclose(z.grad, q - [0, 1, 0])


def count(model):
    return sum(parameter.size for parameter in model.parameters())


def test_parameter_counts():
    assert count(nn.MLP([7, 5, 3])) == (7 + 1) * 5 + (5 + 1) * 3
    up, down = (count(nn.Linear(*s, dtype=np.float32)) for s in [(2048, 10944), (10944, 2048)])
    assert (up, down, up + down + up) == (22_424_256, 22_415_360, 67_263_872)


def test_linear_layers_collapse_into_one():
    first, second = model = nn.Sequential(nn.Linear(2, 5), nn.Linear(5, 3))
    one = nn.Linear(2, 3)
    one.load_state_dict({"weight": second.weight @ first.weight, "bias": second(first.bias)})
    assert_allclose(one(CORNERS).data, model(CORNERS).data)


def test_one_hidden_layer_encloses_a_convex_polygon():
    model = nn.MLP([2, 4, 1], nn.Step).append(nn.Step())
    sides = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    state = {"0.weight": sides, "0.bias": [1] * 4, "2.weight": [[1] * 4], "2.bias": [-3.5]}
    model.load_state_dict(state)
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    assert (model(points)[:, 0] == (abs(points).sum(axis=1) < 1)).all()


def test_matrix_derivatives_through_two_relu_layers_and_a_softmax():
    tg.seed(0)
    model, labels = nn.MLP([3, 5, 4, 2]), [0, 1, 1, 0, 1, 0]
    signals = [Value(np.random.default_rng(0).normal(size=(6, 3)))]
    for layer in model:
        signals.append(layer(signals[-1]))
    nn.CrossEntropyLoss(reduction="sum")(signals[-1], labels).backward()
    dZ = tg.softmax(signals[-1].data) - np.eye(2)[labels]
    for at in (4, 2, 0):
        H, W = signals[at], model[at].weight
        assert_allclose(W.grad, dZ.T @ H.data)
        assert_allclose(H.grad, dZ @ W.data)
        dZ = (dZ @ W.data) * (H.data > 0)


def test_matrix_identities():
    rng = np.random.default_rng(0)
    (a, b, x), A, W = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), rng.normal(size=(3, 2))
    assert_allclose(tg.grad(lambda x: a @ x)(x), a)
    assert_allclose(tg.grad(lambda x: x @ A @ x)(x), (A + A.T) @ x)
    assert_allclose(tg.grad(lambda X: a @ X @ b)(A), np.outer(a, b))
    assert_allclose(tg.grad(np.trace)(A), np.eye(3))
    assert_allclose(tg.jacobian(lambda x: W.T @ x)(x).T, W)


def test_the_sigmoid_is_steepest_at_zero():
    z = Value(np.arange(-50, 51) / 10)
    z.sigmoid().sum().backward()
    assert (z.grad.max(), z.data[z.grad.argmax()]) == (0.25, 0)


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.Tanh, nn.ReLU])
def test_from_all_zero_weights_hidden_units_stay_alike(activation):
    model = nn.MLP([2, 4, 1], activation)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    history = tg.fit(model, nn.MSELoss(), optimizer, (CORNERS, XOR > 0), epochs=100)
    assert (model[0].weight == model[0].weight[0]).all() and history.loss[-1] > 0.24


def test_logsumexp_is_a_soft_maximum_and_gives_a_soft_minimum():
    x = np.array([1.0, 2.0, -0.5])
    assert tg.logsumexp(x[:2]) > 2 and tg.logsumexp([0, 800]) == 800
    gaps = [tg.logsumexp(scale * x) / scale - 2 for scale in (1, 4, 16, 1000)]
    assert math.log(3) > gaps[0] > gaps[1] > gaps[2] > gaps[3] == 0
    assert -tg.logsumexp(-1000 * x) / 1000 == -0.5
