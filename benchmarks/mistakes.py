"""Planted mistakes in hand-derived gradients, written apart from the code that diagnoses them.
Each case has a scalar function of standard normal inputs, and a wrong and a right gradient for
its first input. The kinds are model-labelled: a language model wrote each mistake and named the
one cause it planted, and another cause may happen to explain the same numbers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Mistake(NamedTuple):
    name: str
    kind: str
    forward: Callable
    shapes: list[tuple[int, ...]]
    wrong: Callable
    right: Callable


MISTAKES: list[Mistake] = []


def plant(forward, shapes, right, *slips):
    """Add one case for each (name, kind, wrong gradient) of a model."""
    MISTAKES.extend(Mistake(n, kind, forward, shapes, wrong, right) for n, kind, wrong in slips)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def dsigmoid(z):
    return sigmoid(z) * (1 - sigmoid(z))


def dtanh(z):
    return 1 - np.tanh(z) ** 2


def softmax(z, axis=-1):
    return np.exp(z) / np.sum(np.exp(z), axis=axis, keepdims=True)


def softmax_back(p, g, axis=-1):
    return p * (g - np.sum(g * p, axis=axis, keepdims=True))


def centre(x, axis=None):
    return x - np.mean(x, axis=axis, keepdims=True)


def spread(x, axis):
    return np.sqrt(np.var(x, axis=axis, keepdims=True) + 1e-5)


def normalise(x, axis):
    return centre(x, axis) / spread(x, axis)


def through_variance(x, g, axis):
    """The term of a normalisation's gradient that passes through the variance."""
    xhat = normalise(x, axis)
    return -xhat * np.mean(g * xhat, axis=axis, keepdims=True) / spread(x, axis)


def normalise_back(x, g, axis):
    return centre(g, axis) / spread(x, axis) + through_variance(x, g, axis)


def added(like, index, g):
    out = np.zeros_like(like)
    np.add.at(out, index, g)
    return out


def assigned(like, index, g):
    out = np.zeros_like(like)
    out[index] = g
    return out


# Linear and logistic regression

plant(
    lambda w, x, y: np.mean((y - x @ w) ** 2),
    [(3,), (7, 3), (7,)],
    lambda w, x, y: -2 * x.T @ (y - x @ w) / 7,
    ("least squares: inner minus lost", "sign", lambda w, x, y: 2 * x.T @ (y - x @ w) / 7),
    ("least squares: no 2", "square", lambda w, x, y: -x.T @ (y - x @ w) / 7),
    ("least squares: no 1/N", "mean", lambda w, x, y: -2 * x.T @ (y - x @ w)),
)
plant(
    lambda w, x, y: np.mean((x @ w - y) ** 2),
    [(4, 3), (5, 4), (5, 3)],
    lambda w, x, y: 2 * x.T @ (x @ w - y) / 15,
    ("three outputs: mean over rows only", "mean", lambda w, x, y: 2 * x.T @ (x @ w - y) / 5),
)
plant(
    lambda b, z, y: 0.5 * np.sum((z + b - y) ** 2),
    [(3,), (6, 3), (6, 3)],
    lambda b, z, y: np.sum(z + b - y, axis=0),
    ("bias: batch not summed", "broadcast", lambda b, z, y: z + b - y),
    ("bias: batch averaged", "mean", lambda b, z, y: np.mean(z + b - y, axis=0)),
    ("bias: half already cancels the 2", "square", lambda b, z, y: 2 * np.sum(z + b - y, axis=0)),
)
plant(
    lambda w, x, y: np.sum((x @ w - y) ** 2) + 0.1 * np.sum(w**2),
    [(4,), (6, 4), (6,)],
    lambda w, x, y: 2 * x.T @ (x @ w - y) + 0.2 * w,
    ("ridge: penalty left out", "path", lambda w, x, y: 2 * x.T @ (x @ w - y)),
    ("ridge: penalty subtracted", "sign", lambda w, x, y: 2 * x.T @ (x @ w - y) - 0.2 * w),
    ("ridge: no 2 on the penalty", "square", lambda w, x, y: 2 * x.T @ (x @ w - y) + 0.1 * w),
    ("ridge: no strength", "factor", lambda w, x, y: 2 * x.T @ (x @ w - y) + 2 * w),
)

BITS = np.array([1.0, 0.0, 0.0, 1.0, 1.0, 0.0])
plant(
    lambda w, x: -np.mean(BITS * np.log(sigmoid(x @ w)) + (1 - BITS) * np.log(sigmoid(-x @ w))),
    [(4,), (6, 4)],
    lambda w, x: x.T @ (sigmoid(x @ w) - BITS) / 6,
    ("logistic: label minus prediction", "sign", lambda w, x: x.T @ (BITS - sigmoid(x @ w)) / 6),
    ("logistic: logit for probability", "other", lambda w, x: x.T @ (x @ w - BITS) / 6),
    (
        "logistic: sigmoid differentiated twice",
        "other",
        lambda w, x: x.T @ ((sigmoid(x @ w) - BITS) * dsigmoid(x @ w)) / 6,
    ),
)

# Layers and small networks

plant(
    lambda w, x, v: np.sum((np.tanh(x @ w) @ v) ** 2) / 2,
    [(3, 4), (5, 3), (4, 2)],
    lambda w, x, v: x.T @ (np.tanh(x @ w) @ v @ v.T * dtanh(x @ w)),
    ("tanh net: no tanh'", "local", lambda w, x, v: x.T @ (np.tanh(x @ w) @ v @ v.T)),
    (
        "tanh net: tanh' of the activation",
        "other",
        lambda w, x, v: x.T @ (np.tanh(x @ w) @ v @ v.T * dtanh(np.tanh(x @ w))),
    ),
    (
        "tanh net: delta.T @ x",
        "transpose",
        lambda w, x, v: (np.tanh(x @ w) @ v @ v.T * dtanh(x @ w)).T @ x,
    ),
)
plant(
    lambda w, x, v: np.sum(np.maximum(x @ w, 0) @ v),
    [(4, 5), (6, 4), (5,)],
    lambda w, x, v: x.T @ ((x @ w > 0) * v),
    ("relu net: no mask", "local", lambda w, x, v: x.T @ (np.ones((6, 5)) * v)),
    ("relu net: gradient masks itself", "other", lambda w, x, v: x.T @ (np.ones((6, 5)) * (v > 0))),
)
plant(
    lambda x, w, g: np.sum(g * (x @ w)),
    [(3, 4), (4, 4), (3, 4)],
    lambda x, w, g: g @ w.T,
    ("dense input: w for w.T", "transpose", lambda x, w, g: g @ w),
)
plant(
    lambda w, x, g: np.sum(g * (x @ w)),
    [(3, 3), (5, 3), (5, 3)],
    lambda w, x, g: x.T @ g,
    ("dense weight: g.T @ x", "transpose", lambda w, x, g: g.T @ x),
    ("dense weight: ones come in", "upstream", lambda w, x, g: x.T @ np.ones_like(g)),
)
plant(
    lambda b, z: np.sum(np.tanh(z + b)),
    [(4,), (4, 4)],
    lambda b, z: np.sum(dtanh(z + b), axis=0),
    ("square batch: bias summed along rows", "other", lambda b, z: np.sum(dtanh(z + b), axis=1)),
    ("square batch: bias from one sample", "broadcast", lambda b, z: dtanh(z + b)[0]),
)
plant(
    lambda z, y: np.sum((sigmoid(z) - y) ** 2),
    [(2, 5), (2, 5)],
    lambda z, y: 2 * (sigmoid(z) - y) * dsigmoid(z),
    ("sigmoid output: no sigmoid'", "local", lambda z, y: 2 * (sigmoid(z) - y)),
    ("sigmoid output: sigmoid' alone", "upstream", lambda z, y: dsigmoid(z)),
    ("sigmoid output: z (1 - z)", "other", lambda z, y: 2 * (sigmoid(z) - y) * z * (1 - z)),
)
plant(
    lambda x, w, g: np.sum(g * (x + np.tanh(x @ w))),
    [(2, 3), (3, 3), (2, 3)],
    lambda x, w, g: g + (g * dtanh(x @ w)) @ w.T,
    ("residual block: no skip", "path", lambda x, w, g: (g * dtanh(x @ w)) @ w.T),
)
plant(
    lambda x, g: np.sum(g * x * sigmoid(x)),
    [(7,), (7,)],
    lambda x, g: g * (sigmoid(x) + x * dsigmoid(x)),
    ("swish: gate held constant", "path", lambda x, g: g * sigmoid(x)),
    ("swish: slope returned", "upstream", lambda x, g: sigmoid(x) + x * dsigmoid(x)),
)

KEPT = np.array([[1.0, 0.0, 1.0, 1.0], [0.0, 1.0, 1.0, 0.0], [1.0, 0.0, 0.0, 1.0]])
plant(
    lambda x, g: np.sum(g * x * KEPT / 0.5),
    [(3, 4), (3, 4)],
    lambda x, g: g * KEPT / 0.5,
    ("dropout: not rescaled by a half", "factor", lambda x, g: g * KEPT),
    ("dropout: no mask", "local", lambda x, g: g / 0.5),
)

# Softmax and attention

HOT = np.eye(3)[[2, 0, 1, 1, 0]]
plant(
    lambda z: -np.sum(HOT * np.log(softmax(z / 4))) / 5,
    [(5, 3)],
    lambda z: (softmax(z / 4) - HOT) / 20,
    ("cross-entropy: no temperature", "factor", lambda z: (softmax(z / 4) - HOT) / 5),
    ("cross-entropy: no 1/N", "mean", lambda z: (softmax(z / 4) - HOT) / 4),
    ("cross-entropy: softmax down columns", "other", lambda z: (softmax(z / 4, 0) - HOT) / 20),
    ("cross-entropy: labels from 1", "other", lambda z: (softmax(z / 4) - HOT[:, [1, 2, 0]]) / 20),
)
plant(
    lambda z, g: np.sum(g * softmax(z)),
    [(3, 5), (3, 5)],
    lambda z, g: softmax_back(softmax(z), g),
    ("softmax: Jacobian's diagonal", "other", lambda z, g: g * softmax(z) * (1 - softmax(z))),
    ("softmax: denominator held constant", "path", lambda z, g: g * softmax(z)),
)


def dscores(q, k, g):
    return softmax_back(softmax(q @ k.T / 2), g)


plant(
    lambda q, k, v, g: np.sum(g * (softmax(q @ k.T / np.sqrt(4)) @ v)),
    [(3, 4), (5, 4), (5, 2), (3, 2)],
    lambda q, k, v, g: dscores(q, k, g @ v.T) @ k / 2,
    ("queries: no 1/sqrt(4)", "factor", lambda q, k, v, g: dscores(q, k, g @ v.T) @ k),
    ("queries: softmax skipped", "local", lambda q, k, v, g: g @ v.T @ k / 2),
)
plant(
    lambda v, s, g: np.sum(g * (softmax(s) @ v)),
    [(4, 3), (4, 4), (4, 3)],
    lambda v, s, g: softmax(s).T @ g,
    ("values: weights not transposed", "transpose", lambda v, s, g: softmax(s) @ g),
)
plant(
    lambda x, g: np.sum(g * np.transpose(x, (1, 2, 0))),
    [(3, 3, 3), (3, 3, 3)],
    lambda x, g: np.transpose(g, (2, 0, 1)),
    ("heads: permutation not inverted", "order", lambda x, g: np.transpose(g, (1, 2, 0))),
)

# Normalisation and statistics

plant(
    lambda x, g: np.sum(g * normalise(x, 0)),
    [(6, 3), (6, 3)],
    lambda x, g: normalise_back(x, g, 0),
    ("batch norm: variance held constant", "path", lambda x, g: centre(g, 0) / spread(x, 0)),
    (
        "batch norm: 1/(N-1) in the variance term",
        "variance",
        lambda x, g: centre(g, 0) / spread(x, 0) + through_variance(x, g, 0) * 6 / 5,
    ),
)
plant(
    lambda x, g: np.sum(g * normalise(x, 1)),
    [(4, 5), (4, 5)],
    lambda x, g: normalise_back(x, g, 1),
    ("layer norm: batch norm's axis", "other", lambda x, g: normalise_back(x, g, 0)),
    (
        "layer norm: variance term's sign",
        "sign",
        lambda x, g: centre(g, 1) / spread(x, 1) - through_variance(x, g, 1),
    ),
)
plant(
    lambda gain, x, g: np.sum(g * gain * normalise(x, 1)),
    [(1, 5), (3, 5), (3, 5)],
    lambda gain, x, g: np.sum(g * normalise(x, 1), axis=0, keepdims=True),
    ("gain: batch not summed", "broadcast", lambda gain, x, g: g * normalise(x, 1)),
    ("gain: raw input used", "other", lambda gain, x, g: np.sum(g * x, axis=0, keepdims=True)),
)
plant(
    lambda x: np.var(x, ddof=1),
    [(8,)],
    lambda x: 2 * centre(x) / 7,
    ("sample variance: over N", "variance", lambda x: 2 * centre(x) / 8),
)
plant(
    lambda x: np.sum(np.std(x, axis=0)),
    [(5, 3)],
    lambda x: centre(x, 0) / (5 * np.std(x, axis=0)),
    ("column deviations: over N-1", "variance", lambda x: centre(x, 0) / (4 * np.std(x, axis=0))),
    ("column deviations: root skipped", "local", lambda x: 2 * centre(x, 0) / 5),
)
plant(
    lambda x, y: np.sum(centre(x) * centre(y)) / 2,
    [(3,), (3,)],
    lambda x, y: centre(y) / 2,
    ("covariance of three: over N", "variance", lambda x, y: centre(y) / 3),
)

# Embeddings and indexing

TOKENS = np.array([1, 3, 1, 0, 3, 1])
plant(
    lambda e, g: np.sum(g * e[TOKENS]),
    [(5, 3), (6, 3)],
    lambda e, g: added(e, TOKENS, g),
    ("embedding: rows assigned", "overwrite", lambda e, g: assigned(e, TOKENS, g)),
    (
        "embedding: row 0 as padding",
        "other",
        lambda e, g: added(e, TOKENS, g * TOKENS[:, None].astype(bool)),
    ),
)
plant(
    lambda a, y: np.mean((a[TOKENS] - y) ** 2),
    [(4,), (6,)],
    lambda a, y: added(a, TOKENS, (a[TOKENS] - y) / 3),
    ("group means: assigned", "overwrite", lambda a, y: assigned(a, TOKENS, (a[TOKENS] - y) / 3)),
)

SOURCES, TARGETS = np.array([0, 0, 1, 2, 2]), np.array([1, 2, 3, 3, 0])
plant(
    lambda u, v: np.sum(np.tanh(u[SOURCES] + v[TARGETS])),
    [(3, 2), (4, 2)],
    lambda u, v: added(u, SOURCES, dtanh(u[SOURCES] + v[TARGETS])),
    (
        "graph messages: last edge wins",
        "overwrite",
        lambda u, v: assigned(u, SOURCES, dtanh(u[SOURCES] + v[TARGETS])),
    ),
)

SHUFFLE = np.array([2, 0, 3, 4, 1])
plant(
    lambda x, g: np.sum(g * x[SHUFFLE]),
    [(5, 2), (5, 2)],
    lambda x, g: g[np.argsort(SHUFFLE)],
    ("shuffle: not undone", "order", lambda x, g: g[SHUFFLE]),
)

# Convolutions and sequences


def slide(x, k):
    return k[0] * x[:-2] + k[1] * x[1:-1] + k[2] * x[2:]


plant(
    lambda k, x, g: np.sum(g * slide(x, k)),
    [(3,), (8,), (6,)],
    lambda k, x, g: np.correlate(x, g),
    ("kernel: flipped", "order", lambda k, x, g: np.correlate(x, g)[::-1]),
)
plant(
    lambda x, k, g: np.sum(g * slide(x, k)),
    [(8,), (3,), (6,)],
    lambda x, k, g: np.convolve(g, k),
    ("signal: kernel not flipped", "other", lambda x, k, g: np.correlate(g, k, "full")),
    ("signal: borders zeroed", "other", lambda x, k, g: np.pad(np.convolve(g, k, "same"), 1)),
)
plant(
    lambda b, maps: np.sum(np.tanh(maps + b)),
    [(3, 1, 1), (2, 3, 4, 4)],
    lambda b, maps: np.sum(dtanh(maps + b), axis=(0, 2, 3)).reshape(3, 1, 1),
    (
        "channel bias: pixels not summed",
        "broadcast",
        lambda b, maps: np.sum(dtanh(maps + b), axis=0),
    ),
)
plant(
    lambda x, g: np.sum(g * np.mean(np.reshape(x, (2, 2, 3, 2)), axis=(1, 3))),
    [(4, 6), (2, 3)],
    lambda x, g: np.kron(g, np.ones((2, 2))) / 4,
    ("average pool: as a sum pool", "mean", lambda x, g: np.kron(g, np.ones((2, 2)))),
    ("average pool: tiled, not repeated", "order", lambda x, g: np.tile(g, (2, 2)) / 4),
)


def two_steps(w, h, x, g):
    """What each of two recurrent steps adds to the gradient of their shared weights."""
    first = np.tanh(w @ h + x[0])
    delta = g * dtanh(w @ first + x[1])
    return np.outer(w.T @ delta * (1 - first**2), h), np.outer(delta, first)


plant(
    lambda w, h, x, g: np.sum(g * np.tanh(w @ np.tanh(w @ h + x[0]) + x[1])),
    [(3, 3), (3,), (2, 3), (3,)],
    lambda *inputs: sum(two_steps(*inputs)),
    ("recurrence: last step only", "path", lambda *inputs: two_steps(*inputs)[1]),
    ("recurrence: steps averaged", "mean", lambda *inputs: sum(two_steps(*inputs)) / 2),
)
plant(
    lambda z, h, c, g: np.sum(g * (sigmoid(z) * h + (1 - sigmoid(z)) * c)),
    [(2, 4), (2, 4), (2, 4), (2, 4)],
    lambda z, h, c, g: g * (h - c) * dsigmoid(z),
    ("update gate: minus of 1 - z lost", "sign", lambda z, h, c, g: g * (h + c) * dsigmoid(z)),
)
plant(
    lambda x, g: np.sum(g * np.cumsum(x)),
    [(6,), (6,)],
    lambda x, g: np.cumsum(g[::-1])[::-1],
    ("running sum: not flipped back", "order", lambda x, g: np.cumsum(g[::-1])),
    ("running sum: off by one", "other", lambda x, g: np.sum(g) - np.cumsum(g)),
)

# Likelihoods, polynomials and physics

plant(
    lambda mu, s, y: np.sum(s + 0.5 * (y - mu) ** 2 * np.exp(-2 * s)),
    [(3,), (3,), (5, 3)],
    lambda mu, s, y: np.sum(mu - y, axis=0) * np.exp(-2 * s),
    (
        "Gaussian mean: sigma unsquared",
        "other",
        lambda mu, s, y: np.sum(mu - y, axis=0) * np.exp(-s),
    ),
)
plant(
    lambda s, r: np.sum(s + 0.5 * r**2 * np.exp(-2 * s)),
    [(6,), (6,)],
    lambda s, r: 1 - r**2 * np.exp(-2 * s),
    ("Gaussian log scale: no normaliser", "path", lambda s, r: -(r**2) * np.exp(-2 * s)),
    ("Gaussian log scale: no exp'", "local", lambda s, r: np.exp(-s) - r**2 * np.exp(-3 * s)),
)
plant(
    lambda logvar, mu, e, g: np.sum(g * (mu + np.exp(logvar / 2) * e)),
    [(2, 3), (2, 3), (2, 3), (2, 3)],
    lambda logvar, mu, e, g: g * e * np.exp(logvar / 2) / 2,
    (
        "sampling: exponent's half lost",
        "factor",
        lambda logvar, mu, e, g: g * e * np.exp(logvar / 2),
    ),
)
plant(
    lambda x: np.sum(x**3),
    [(5,)],
    lambda x: 3 * x**2,
    ("five cubes: no 3", "factor", lambda x: x**2),
    ("five cubes: power not lowered", "other", lambda x: 3 * x**3),
)
plant(
    lambda x: np.mean(x**4),
    [(4,)],
    lambda x: 4 * x**3 / 4,
    ("four fourth powers: no 4", "factor", lambda x: x**3 / 4),
)
plant(
    lambda x, a: x @ a @ x,
    [(4,), (4, 4)],
    lambda x, a: (a + a.T) @ x,
    ("quadratic form: taken as symmetric", "other", lambda x, a: 2 * a @ x),
)
plant(
    lambda x, c: np.exp(-np.sum((x - c) ** 2)),
    [(2,), (2,)],
    lambda x, c: -2 * (x - c) * np.exp(-np.sum((x - c) ** 2)),
    (
        "radial basis in a plane: no 2",
        "square",
        lambda x, c: (c - x) * np.exp(-np.sum((x - c) ** 2)),
    ),
)
plant(
    lambda v, x, y: 0.5 * np.sum((x + 0.1 * v - y) ** 2),
    [(5, 2), (5, 2), (5, 2)],
    lambda v, x, y: 0.1 * (x + 0.1 * v - y),
    ("Euler step of ten numbers: no 0.1", "factor", lambda v, x, y: x + 0.1 * v - y),
)
plant(
    lambda phase, t, a: np.sum(a * np.cos(t + phase)),
    [(), (7,), (7,)],
    lambda phase, t, a: -np.sum(a * np.sin(t + phase)),
    ("wave: cos' as sin", "sign", lambda phase, t, a: np.sum(a * np.sin(t + phase))),
    ("wave: phase not summed", "broadcast", lambda phase, t, a: -a * np.sin(t + phase)),
)
plant(
    lambda x, g: np.sum(g * np.arctan(x)),
    [(3, 3), (3, 3)],
    lambda x, g: g / (1 + x**2),
    ("arctan: arcsinh's derivative", "other", lambda x, g: g / np.sqrt(1 + x**2)),
)
