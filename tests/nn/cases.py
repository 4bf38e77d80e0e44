"""Every layer, loss and optimiser, with sample settings and inputs.

`case.build(nn)` takes this package's namespace or PyTorch's, which spell things alike, and
`case.draw(rng)` gives the arguments of a call. `case.in_pytorch` is false for what PyTorch lacks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinygrad_lite import nn as our_nn


class Case(NamedTuple):
    build: Callable
    draw: Callable
    in_pytorch: bool = True


def normal(*shape):
    return lambda rng: [rng.normal(size=shape)]


def pair(first, second):
    return lambda rng: [*first(rng), *second(rng)]


def integers(high, *shape):
    return lambda rng: [rng.integers(high, size=shape)]


def probabilities(*shape):
    return lambda rng: [rng.uniform(0.05, 0.95, shape)]


def distributions(samples, classes):
    return lambda rng: [rng.dirichlet(np.full(classes, 5.0), samples)]


def last_axis(nn):
    return {"axis": -1} if nn is our_nn else {"dim": -1}


def weights(nn, *numbers):
    if nn is our_nn:
        return np.array(numbers)
    import torch

    return torch.tensor(numbers, dtype=torch.float64)


IMAGES = normal(2, 2, 5, 4)

LAYERS = {
    "Identity": Case(lambda nn: nn.Identity(), normal(3, 4)),
    "Sigmoid": Case(lambda nn: nn.Sigmoid(), normal(3, 4)),
    "Tanh": Case(lambda nn: nn.Tanh(), normal(3, 4)),
    "ReLU": Case(lambda nn: nn.ReLU(), normal(3, 4)),
    "LeakyReLU": Case(lambda nn: nn.LeakyReLU(0.2), normal(3, 4)),
    "PReLU": Case(lambda nn: nn.PReLU(), normal(3, 4)),
    "PReLU per channel": Case(lambda nn: nn.PReLU(3, 0.1), normal(2, 3, 2)),
    "SiLU": Case(lambda nn: nn.SiLU(), normal(3, 4)),
    "GELU": Case(lambda nn: nn.GELU(), normal(3, 4)),
    "GELU by tanh": Case(lambda nn: nn.GELU("tanh"), normal(3, 4)),
    "Softplus": Case(lambda nn: nn.Softplus(), normal(3, 4)),
    "Softplus with beta": Case(lambda nn: nn.Softplus(2.0), normal(3, 4)),
    "Softmax": Case(lambda nn: nn.Softmax(**last_axis(nn)), normal(2, 2, 3)),
    "LogSoftmax": Case(lambda nn: nn.LogSoftmax(0), normal(3, 4)),
    "Step": Case(lambda nn: nn.Step(), normal(3, 4), in_pytorch=False),
    "BipolarStep": Case(lambda nn: nn.BipolarStep(), normal(3, 4), in_pytorch=False),
    "Linear": Case(lambda nn: nn.Linear(4, 2), normal(3, 4)),
    "Linear on a vector": Case(lambda nn: nn.Linear(4, 2), normal(4)),
    "Linear on sequences": Case(lambda nn: nn.Linear(3, 2), normal(2, 2, 3)),
    "Linear without bias": Case(lambda nn: nn.Linear(4, 2, bias=False), normal(3, 4)),
    "Sequential": Case(
        lambda nn: nn.Sequential(nn.Linear(3, 1), nn.Tanh(), nn.Linear(1, 2)), normal(4, 3)
    ),
    "MLP": Case(lambda nn: nn.MLP([2, 3, 2], nn.Tanh), normal(4, 2), in_pytorch=False),
    "Flatten": Case(lambda nn: nn.Flatten(), normal(2, 3, 2)),
    "Flatten the front": Case(lambda nn: nn.Flatten(0, 1), normal(2, 3, 2)),
    "Dropout in eval": Case(lambda nn: nn.Dropout().eval(), normal(3, 4)),
    "Dropout of all": Case(lambda nn: nn.Dropout(1.0), normal(3, 4)),
    "Embedding": Case(lambda nn: nn.Embedding(5, 3), integers(5, 4, 2)),
    "LayerNorm": Case(lambda nn: nn.LayerNorm(4), normal(3, 4)),
    "LayerNorm on two axes": Case(lambda nn: nn.LayerNorm((2, 3), bias=False), normal(2, 2, 3)),
    "LayerNorm bare": Case(lambda nn: nn.LayerNorm(4, 0.1, False), normal(3, 4)),
    "BatchNorm1d": Case(lambda nn: nn.BatchNorm1d(3), normal(5, 3)),
    "BatchNorm1d on sequences": Case(lambda nn: nn.BatchNorm1d(2, 0.1, 0.3), normal(3, 2, 3)),
    "BatchNorm1d bare": Case(lambda nn: nn.BatchNorm1d(3, affine=False), normal(5, 3)),
    "BatchNorm1d in eval": Case(lambda nn: nn.BatchNorm1d(2).eval(), normal(1, 2, 3)),
    "BatchNorm2d": Case(lambda nn: nn.BatchNorm2d(2, 0.1, 0.3), normal(2, 2, 3, 2)),
    "BatchNorm2d in eval": Case(lambda nn: nn.BatchNorm2d(2).eval(), normal(1, 2, 2, 2)),
    "Conv2d": Case(lambda nn: nn.Conv2d(2, 2, 3), IMAGES),
    "Conv2d strided": Case(lambda nn: nn.Conv2d(2, 1, (3, 2), (2, 3), (1, 2)), IMAGES),
    "Conv2d same": Case(lambda nn: nn.Conv2d(2, 1, (3, 2), padding="same", bias=False), IMAGES),
    "Conv2d on one image": Case(lambda nn: nn.Conv2d(2, 3, 1), normal(2, 3, 3)),
    "MaxPool2d": Case(lambda nn: nn.MaxPool2d(2), IMAGES),
    "MaxPool2d overlapping": Case(lambda nn: nn.MaxPool2d(3, (2, 1), 1), IMAGES),
    "AvgPool2d": Case(lambda nn: nn.AvgPool2d(2), IMAGES),
    "AvgPool2d overlapping": Case(lambda nn: nn.AvgPool2d((3, 2), 1, 1), IMAGES),
}

# Two calls of these differ, so they compare only under one seed.
RANDOM_LAYERS = {"Dropout": Case(lambda nn: nn.Dropout(0.3), normal(3, 4), in_pytorch=False)}

SCORES = normal(5, 3)
LABELLED = pair(SCORES, integers(3, 5))
SOFT = pair(SCORES, distributions(5, 3))
SEQUENCES = pair(normal(2, 3, 4), integers(3, 2, 4))
BINARY = pair(SCORES, probabilities(5, 3))
WEIGHTS = (0.5, 2.0, 1.5)


def _losses(reduction):
    def loss(name, draw, in_pytorch=True, **settings):
        def build(nn):
            given = {k: weights(nn, *v) if k.endswith("weight") else v for k, v in settings.items()}
            return getattr(nn, name)(reduction=reduction, **given)

        return Case(build, draw, in_pytorch)

    def signs(rng):
        return [rng.choice([-1, 1], (5, 3))]

    def padded(label, draw):
        def with_padding(rng):
            scores, labels = draw(rng)
            labels[..., 0], labels[..., 1] = 2, label
            return [scores, rng.permuted(labels)]

        return with_padding

    both = {"weight": WEIGHTS, "label_smoothing": 0.2}
    return {
        "MSELoss": loss("MSELoss", pair(SCORES, SCORES)),
        "L1Loss": loss("L1Loss", pair(SCORES, SCORES)),
        "SmoothL1Loss": loss("SmoothL1Loss", pair(SCORES, SCORES)),
        "SmoothL1Loss with beta": loss("SmoothL1Loss", pair(SCORES, SCORES), beta=0.4),
        "PerceptronLoss": loss("PerceptronLoss", pair(SCORES, signs), in_pytorch=False),
        "BCELoss": loss("BCELoss", pair(probabilities(5, 3), probabilities(5, 3)), weight=WEIGHTS),
        "BCEWithLogitsLoss": loss("BCEWithLogitsLoss", BINARY),
        "BCEWithLogitsLoss weighted": loss(
            "BCEWithLogitsLoss", BINARY, weight=WEIGHTS, pos_weight=WEIGHTS[::-1]
        ),
        "NLLLoss": loss("NLLLoss", LABELLED),
        "NLLLoss weighted": loss("NLLLoss", SEQUENCES, weight=WEIGHTS),
        "CrossEntropyLoss": loss("CrossEntropyLoss", LABELLED),
        "CrossEntropyLoss on one sample": loss("CrossEntropyLoss", pair(normal(3), integers(3))),
        "CrossEntropyLoss on sequences": loss("CrossEntropyLoss", SEQUENCES),
        "CrossEntropyLoss weighted": loss("CrossEntropyLoss", LABELLED, weight=WEIGHTS),
        "CrossEntropyLoss smoothed": loss("CrossEntropyLoss", LABELLED, label_smoothing=0.1),
        "CrossEntropyLoss weighted and smoothed": loss("CrossEntropyLoss", SEQUENCES, **both),
        "NLLLoss ignoring a class": loss("NLLLoss", padded(0, LABELLED), ignore_index=0),
        "CrossEntropyLoss with padding": loss("CrossEntropyLoss", padded(-100, LABELLED)),
        "CrossEntropyLoss weighted, smoothed and padded": loss(
            "CrossEntropyLoss", padded(7, SEQUENCES), ignore_index=7, **both
        ),
        "CrossEntropyLoss on soft targets": loss("CrossEntropyLoss", SOFT),
        "CrossEntropyLoss on weighted soft targets": loss("CrossEntropyLoss", SOFT, **both),
        "CrossEntropyLoss on probabilities": loss(
            "CrossEntropyLoss",
            pair(distributions(5, 3), integers(3, 5)),
            in_pytorch=False,
            from_logits=False,
        ),
    }


LOSSES = {
    f"{name}, {reduction}": case
    for reduction in ("mean", "sum", "none")
    for name, case in _losses(reduction).items()
}

# Each takes `optim`, ours or PyTorch's, and the parameters.
OPTIMIZERS = {
    "SGD": lambda optim, params: optim.SGD(params),
    "SGD with momentum": lambda optim, params: optim.SGD(params, 0.1, 0.9),
    "SGD with Nesterov and decay": lambda optim, params: optim.SGD(
        params, 0.1, 0.8, nesterov=True, weight_decay=0.05
    ),
    "Adam": lambda optim, params: optim.Adam(params),
    "Adam with decay": lambda optim, params: optim.Adam(params, 0.05, (0.8, 0.9), 1e-3, 0.1),
    "AdamW": lambda optim, params: optim.AdamW(params, 0.05),
    "RMSprop": lambda optim, params: optim.RMSprop(params),
    "RMSprop with momentum and decay": lambda optim, params: optim.RMSprop(
        params, 0.01, 0.9, 1e-4, 0.1, 0.5
    ),
}
