"""The training runs of a first course, and what each is meant to show."""

import numpy as np
import pytest

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim


def train(model, loss_fn, data, lr=0.03, weight_decay=0.0, **settings):
    optimizer = optim.Adam(model.parameters(), lr=lr, weight_decay=weight_decay)
    return tg.fit(model, loss_fn, optimizer, data, **settings)


def accuracy(model, X, y):
    with tg.no_grad():
        return (model(X).argmax(axis=1) == y).mean().item()


@pytest.fixture
def rng():
    tg.seed(0)
    return np.random.default_rng(0)


def test_tensors_of_up_to_three_axes_and_a_first_gradient():
    for shape in [(), (6,), (2, 3), (1, 2, 3)]:
        tensor = Value(np.ones(shape))
        assert tensor.ndim == len(shape) and tensor.reshape(-1).shape == (tensor.size,)
    x = Value(2)
    y = x**3 + 2 * x + 1
    y.backward()
    assert (y.item(), x.grad) == (13, 14)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.output = nn.Linear(10, 5), nn.Linear(5, 2)

    def forward(self, x):
        return self.output(tg.relu(self.hidden(x)))


def test_the_pytorch_routine_as_a_subclass_and_as_sequential(rng, tmp_path):
    X = rng.normal(size=(100, 10))
    (X, y), (X_test, y_test) = tg.split(X, (X[:, 0] + X[:, 1] > 0).astype(int))
    assert (len(X), len(X_test)) == (80, 20)
    last_losses = []
    for build in (Net, lambda: nn.Sequential(nn.Linear(10, 5), nn.ReLU(), nn.Linear(5, 2))):
        tg.seed(0)
        model, loss_fn = build(), nn.CrossEntropyLoss()
        optimizer = optim.SGD(model.parameters(), lr=0.5)
        for _ in range(100):
            optimizer.zero_grad()
            loss = loss_fn(model(X), y)
            loss.backward()
            optimizer.step()
        last_losses.append(loss.item())
        tg.save(model, tmp_path / "net.safetensors")
        loaded = tg.load(build(), tmp_path / "net.safetensors")
        assert accuracy(loaded, X_test, y_test) == accuracy(model, X_test, y_test) >= 0.85
    assert last_losses[0] == last_losses[1] < 0.05


def test_gradients_accumulate_over_small_batches_and_several_losses(rng):
    model, loss_fn = Net(), nn.CrossEntropyLoss(reduction="sum")
    X, y = rng.normal(size=(12, 10)), rng.integers(2, size=12)
    weight = model.hidden.weight
    (loss_fn(model(X), y) + (weight**2).sum()).backward()
    at_once = weight.grad
    model.zero_grad()
    for batch, labels in tg.batches(X, y, batch_size=4):
        loss_fn(model(batch), labels).backward()
    (weight**2).sum().backward()
    np.testing.assert_allclose(weight.grad, at_once)


def test_an_mlp_of_scalar_values_learns_two_moons(rng):
    class Neuron(nn.Module):
        def __init__(self, inputs):
            self.w, self.b = [Value(w) for w in rng.uniform(-1, 1, inputs)], Value(0.0)

        def forward(self, xs):
            return sum((w * x for w, x in zip(self.w, xs, strict=True)), self.b)

    class Network(nn.Module):
        def __init__(self):
            self.hidden, self.output = [Neuron(2) for _ in range(6)], Neuron(6)

        def forward(self, xs):
            return self.output([neuron(xs).tanh() for neuron in self.hidden])

    angles, labels = rng.uniform(0, np.pi, 60), np.tile([1, -1], 30)
    points = labels[:, None] * np.column_stack([np.cos(angles) - 0.5, np.sin(angles) - 0.25])
    samples = list(zip((2 * points + rng.normal(0, 0.1, (60, 2))).tolist(), labels, strict=True))
    model = Network()
    for _ in range(25):
        for point, label in samples[:40]:
            model.zero_grad()
            (1 - label * model(point)).relu().backward()
            for parameter in model.parameters():
                parameter.data -= 0.1 * parameter.grad
    assert all(label * model(point).item() > 0 for point, label in samples)


def test_smaller_batches_get_further_in_an_epoch(rng):
    X = rng.normal(size=(64, 2))
    losses = []
    for batch_size in (None, 8, 1):
        tg.seed(0)
        model = nn.Linear(2, 1)
        parts = model, nn.MSELoss(), optim.SGD(model.parameters(), lr=0.02)
        losses.append(tg.fit(*parts, (X, X @ [[2], [3]]), epochs=3, batch_size=batch_size).loss[-1])
    assert losses[0] > 2 * losses[1] > 4 * losses[2]


@pytest.mark.parametrize(
    ("hidden", "activation", "epochs", "low", "high"),
    [
        ([], nn.ReLU, 1000, 0, 0.75),
        ([8], nn.ReLU, 300, 0.85, 1),
        ([32], nn.ReLU, 300, 0.95, 1),
        ([8, 8], nn.ReLU, 300, 0.95, 1),
        ([8, 8], nn.Tanh, 300, 0.95, 1),
    ],
)
def test_a_letter_needs_hidden_layers(rng, hidden, activation, epochs, low, high):
    X = rng.uniform(-1, 1, (300, 2))
    bar, stem = (abs(X[:, 0]) < 0.8) & (abs(X[:, 1] - 0.55) < 0.25), abs(X[:, 0]) < 0.25
    letter_t = (bar | (stem & (abs(X[:, 1]) < 0.8))).astype(int)
    model = nn.MLP([2, *hidden, 2], activation)
    train(model, nn.CrossEntropyLoss(), (X, letter_t), epochs=epochs)
    assert low <= accuracy(model, X, letter_t) <= high


def test_a_hidden_layer_makes_three_rings_separable(rng):
    angles, ring = rng.uniform(0, 2 * np.pi, 90), np.arange(90) % 3
    X = (0.3 + ring[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    linear, hidden = nn.MLP([2, 3]), nn.MLP([2, 8, 3], nn.Tanh)
    for model in (linear, hidden):
        train(model, nn.CrossEntropyLoss(), (X, ring), epochs=200)
    assert accuracy(linear, X, ring) < 0.7 and accuracy(hidden, X, ring) == 1


def test_more_hidden_units_fit_a_sine_better(rng):
    x = np.linspace(-5, 5, 40)[:, None]

    def typical_loss(width):  # a narrow network is at the mercy of its start
        models = [nn.MLP([1, width, 1]) for _ in range(5)]
        return np.mean(
            [train(m, nn.MSELoss(), (x, np.sin(x)), epochs=300).loss[-1] for m in models]
        )

    assert typical_loss(1) > typical_loss(4) > 3 * typical_loss(32)


def test_a_penalty_and_early_stopping_trade_training_loss_for_a_better_model(rng):
    X = rng.normal(size=(340, 2))
    y = (X[:, 0] + rng.normal(0, 0.7, 340) > 0).astype(int)
    data, held_out, loss_fn = (X[:40], y[:40]), (X[40:], y[40:]), nn.CrossEntropyLoss()

    def losses(**settings):
        tg.seed(0)
        model = nn.MLP([2, 32, 2])
        train(model, loss_fn, data, epochs=200, **settings)
        return [loss_fn(model(x), labels).item() for x, labels in (data, held_out)]

    free = losses()
    for restrained in (losses(weight_decay=0.03), losses(validation=held_out, patience=10)):
        assert restrained[0] > free[0] and restrained[1] < free[1] / 2
