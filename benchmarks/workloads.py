"""The models whose training step is timed, described once for every engine."""

import itertools
from dataclasses import dataclass

import numpy as np

BATCHES = 8  # steps cycle through these, so that no engine sees the same arrays every time


def mlp(*sizes, activation="ReLU"):
    layers = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [("Linear", inputs, outputs), (activation,)]
    return layers[:-1]


@dataclass(frozen=True)
class Network:
    """Float32 layers, each given as its class name in `nn` and its arguments."""

    layers: list
    input_shape: tuple
    optimizer: str
    loss: str = "CrossEntropyLoss"

    def batches(self):
        rng = np.random.default_rng(0)
        rows, outputs = self.input_shape[0], self.layers[-1][2]
        for _ in range(BATCHES):
            if self.layers[0][0] == "Embedding":
                x = rng.integers(self.layers[0][1], size=self.input_shape)
            else:
                x = rng.standard_normal(self.input_shape, np.float32)
            if self.loss == "CrossEntropyLoss":
                yield x, rng.integers(outputs, size=rows)
            else:
                yield x, rng.random((rows, outputs), np.float32)

    def weights(self, shapes):
        rng = np.random.default_rng(1)
        return [
            rng.uniform(-1, 1, s).astype("f") / float(np.prod(s[1:]) + 4) ** 0.5 for s in shapes
        ]


@dataclass(frozen=True)
class Scalars:
    """A model with one Value for each weight. `loss` takes them and plain Python numbers."""

    start: list
    loss: object
    arguments: tuple = ()


def apple_loss(weights, sigmoid, x, y):
    w1, b1, w2, b2, w3, w4, b3 = weights
    return (w3 * sigmoid(w1 * x + b1) + w4 * sigmoid(w2 * x + b2) + b3 - y) ** 2


SAMPLES = np.random.default_rng(0).uniform(-1, 1, (100, 3)).tolist()


def neurons_loss(weights, sigmoid):
    total = 0.0
    for *signals, target in SAMPLES:
        remaining = iter(weights)
        for width in (16, 16, 1):
            sums = [
                sum((next(remaining) * s for s in signals), next(remaining)) for _ in range(width)
            ]
            signals = [z.relu() for z in sums] if width > 1 else sums
        total = total + (signals[0] - target) ** 2
    return total * (1 / len(SAMPLES))


CNN = [
    *[("Conv2d", 1, 16, 5), ("ReLU",), ("MaxPool2d", 2)],
    *[("Conv2d", 16, 32, 5), ("ReLU",), ("MaxPool2d", 2)],
    *[("Flatten",), ("Dropout", 0.3), ("Linear", 512, 10)],
]
CHARACTERS = [("Embedding", 27, 10), ("Flatten",), *mlp(30, 200, 27, activation="Tanh")]

WORKLOADS = {
    "apple": Scalars([0.76, -0.23, 0.83, 0.92, -0.15, 0.14, -0.34], apple_loss, (-0.55, -0.53)),
    "neurons": Scalars(np.random.default_rng(1).uniform(-0.5, 0.5, 337).tolist(), neurons_loss),
    "2-16-16-2-sgd": Network(mlp(2, 16, 16, 2), (32, 2), "SGD"),
    "2-16-16-2-adam": Network(mlp(2, 16, 16, 2), (32, 2), "Adam"),
    "64-64-10-sgd": Network(mlp(64, 64, 10), (32, 64), "SGD"),
    "64-64-10-adam": Network(mlp(64, 64, 10), (32, 64), "Adam"),
    "784-128-10": Network(mlp(784, 128, 10), (64, 784), "SGD"),
    "784-1024-1024-10": Network(mlp(784, 1024, 1024, 10), (256, 784), "SGD"),
    "cnn": Network(CNN, (64, 1, 28, 28), "Adam"),
    "characters": Network(CHARACTERS, (32, 3), "Adam"),
    "tanh-regression": Network(mlp(5, 48, 48, 3, activation="Tanh"), (50, 5), "Adam", "MSELoss"),
    "silu-multilabel": Network(
        mlp(20, 30, 7, activation="SiLU"), (17, 20), "SGD", "BCEWithLogitsLoss"
    ),
}
