"""Sample calls, for the suite that walks the registry, of the primitives behind `nn`."""

import itertools

import numpy as np
import scipy.special

from tests.ops.cases import case, numbers, pick, some_axis, some_shape


def _cross_entropy(logits, target, axis, divisor):
    losses = -(target * scipy.special.log_softmax(logits, axis)).sum(axis)
    return losses if divisor is None else losses.sum() / divisor


@case("cross_entropy", _cross_entropy)
def _draw_cross_entropy(rng):
    logits = numbers(rng, some_shape(rng, 1))
    axis, soft = some_axis(rng, logits.ndim), numbers(rng, logits.shape, signed=False)
    target = pick(rng, [soft, soft == soft.max(axis, keepdims=True)])
    return [logits, target], {"axis": axis, "divisor": pick(rng, [None, 3])}


def _binary(p, target):
    return -target * np.log(p) - (1 - target) * np.log(1 - p)


@case("binary_cross_entropy", _binary)
def _draw_binary(rng):
    shape = some_shape(rng)
    return [numbers(rng, shape, 0.1, 0.9, signed=False) for _ in range(2)], {}


@case("logistic_loss", lambda x, target: _binary(scipy.special.expit(x), target))
def _draw_logistic(rng):
    shape = some_shape(rng)
    return [numbers(rng, shape), numbers(rng, shape, 0.1, 0.9, signed=False)], {}


def _standardize(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


@case("standardize", _standardize)
def _draw_standardize(rng):
    return [numbers(rng, (3, 2, 4))], {"axis": pick(rng, [(0,), (2,), (0, 2)]), "eps": 0.1}


def _unfold(x, kernel, stride, padding, fill):
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, kernel, axis=(2, 3))
    views = views[:, :, :: stride[0], :: stride[1]]
    return views.reshape(*views.shape[:4], -1).transpose(1, 4, 2, 3, 0)


def _fold(windows, shape, **geometry):
    pixels = _unfold(np.arange(np.prod(shape)).reshape(shape), fill=-1, **geometry)
    return np.bincount(pixels.ravel() + 1, windows.ravel(), np.prod(shape) + 1)[1:].reshape(shape)


def _geometry(rng):
    pairs = list(itertools.product((1, 2), repeat=2))
    padding = pick(rng, [((0, 0), (0, 0)), ((1, 0), (0, 1))])
    return {"kernel": pick(rng, pairs), "stride": pick(rng, pairs), "padding": padding}


@case("unfold", _unfold)
def _draw_unfold(rng):
    return [numbers(rng, (2, 2, 3, 2))], {"fill": 0.5, **_geometry(rng)}


@case("fold", _fold)
def _draw_fold(rng):
    shape, geometry = (2, 1, 3, 2), _geometry(rng)
    windows = _unfold(np.zeros(shape), fill=0, **geometry)
    return [numbers(rng, windows.shape)], {"shape": shape, **geometry}


def _convolve(weight, x, **geometry):
    windows = _unfold(x, fill=0, **geometry)
    return weight @ windows.reshape(weight.shape[1], -1)


@case("convolve_images", _convolve)
def _draw_convolve(rng):
    geometry = _geometry(rng)
    weight = numbers(rng, (2, 2 * np.prod(geometry["kernel"])))
    return [weight, numbers(rng, (2, 2, 3, 2))], geometry


@case("window_max", lambda windows, inside: windows.max(1))
def _draw_window_max(rng):
    return [rng.permutation(24).reshape(2, 3, 2, 1, 2) / 10, np.True_], {}


@case("first_winners", lambda windows, peak, inside: np.eye(3, dtype=bool)[windows.argmax(1)].mT)
def _draw_first_winners(rng):
    windows = rng.integers(0, 2, (2, 3, 4)).astype(float)
    return [windows, windows.max(1), np.True_], {}
