"""The neural-network functions that NumPy lacks. None overflows, however large its input."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core.primitive import Primitive, Rule
from tinygrad_lite.ops.arithmetic import as_float, scale
from tinygrad_lite.ops.choices import where
from tinygrad_lite.ops.reductions import AXIS_REMEDY, Axis, with_axes_kept
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.special import normal_cdf, normal_pdf
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import Function, implements, refuse_pytorch_keywords


def _public(function: Function) -> Function:
    """Make `function` a method of Value too, and let it take integers and lists."""
    name = function.__name__

    @functools.wraps(function)
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            refuse_pytorch_keywords(name, kwargs)
        return function(as_float(x, name), *args, **kwargs)

    return implements(name)(call)  # type: ignore[return-value]


def _activation(name: str, forward: Callable[..., Array], *rules: Rule) -> Primitive:
    return declare(name, forward, *rules, elementwise=True, fused=True)


def _at_least(x: Array, floor: Array) -> Array:
    """`np.maximum`, which on one number costs more than all the rest of a node."""
    if type(x) is np.float64:
        return np.float64(floor) if x < floor else x
    return np.maximum(x, floor)


@functools.cache
def _largest(dtype: Any, sign: int) -> Any:
    return sign * np.finfo(dtype).max


def _sigmoid(x: Array) -> Array:
    small = np.exp(-abs(x))  # 1/(1 + e⁻ˣ) on the right, eˣ/(1 + eˣ) on the left
    return _at_least(small, x >= 0) / (1 + small)


sigmoid_op = _activation("sigmoid", _sigmoid, lambda grad, out, x: grad * out * (1 - out))
relu_op = _activation("relu", lambda x: _at_least(x, 0), lambda grad, out, x: scale(grad, x > 0))
# Adding the two sides is several times as fast as choosing between them with `np.where`.
leaky_relu_op = _activation(
    "leaky_relu",
    lambda x, slope: _at_least(x, 0) - slope * _at_least(-x, 0),
    lambda grad, out, x, slope: scale(grad, x > 0) + slope * scale(grad, x <= 0),
    lambda grad, out, x, slope: scale(grad * x, x < 0),
)
# Composed from abs and max, softplus would inherit their corner at 0, where it has none.
softplus_op = _activation(
    "softplus",
    lambda x: _at_least(x, 0) + np.log1p(np.exp(-abs(x))),
    lambda grad, out, x: grad * sigmoid_op(x),
)


def _silu_rule(grad: Array, out: Array, x: Array) -> Array:
    gate = sigmoid_op(x)
    return grad * (gate + scale(x, gate * (1 - gate)))


# As plain products, these two would be ∞·0 at an infinite input.
silu_op = _activation(
    "silu", lambda x: _at_least(x, _largest(x.dtype, -1)) * _sigmoid(x), _silu_rule
)
gelu_op = _activation(
    "gelu",
    lambda x: _at_least(x, _largest(x.dtype, -1)) * normal_cdf(x),
    lambda grad, out, x: grad * (normal_cdf(x) + scale(x, normal_pdf(x))),
)


@_public
def sigmoid(x: Array) -> Any:
    """1 / (1 + e⁻ˣ)."""
    return sigmoid_op(x)


@_public
def relu(x: Array) -> Any:
    """max(x, 0), with slope 0 at 0. NaN stays NaN."""
    return relu_op(x)


@_public
def leaky_relu(x: Array, negative_slope: Array = 0.01) -> Any:
    """x where it is positive, otherwise `negative_slope * x`."""
    return leaky_relu_op(x, negative_slope)


@_public
def silu(x: Array) -> Any:
    """x · sigmoid(x)."""
    return silu_op(x)


@_public
def gelu(x: Array, approximate: str = "none") -> Any:
    """x · Φ(x), with Φ the normal distribution function. `approximate="tanh"` is quicker."""
    if approximate == "none":
        return gelu_op(x)
    if approximate != "tanh":
        raise ValueError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    bounded = np.clip(x, -30, 30)  # the gate is flat by then, and the cube cannot overflow
    gate = sigmoid_op(math.sqrt(8 / math.pi) * bounded * (1 + 0.044715 * bounded * bounded))
    return where(x < 30, bounded * gate, x)


@_public
def softplus(x: Array) -> Any:
    """log(1 + eˣ)."""
    return softplus_op(x)


def _shift(x: Array, peak: Array) -> Array:
    """Move the largest element to 0, so that exp cannot overflow. −∞ − (−∞) would be NaN."""
    return x - np.maximum(peak, _largest(x.dtype, -1))


def _total(powers: Array, axis: Axis) -> Array:
    """After the shift a sum is at least 1, unless the whole row is masked with −∞."""
    return np.maximum(powers.sum(axis=axis, keepdims=True), 1)


def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(_shift(x, x.max(axis=axis, keepdims=True)))
    return powers / _total(powers, axis)


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = _shift(x, x.max(axis=axis, keepdims=True))
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    peak = x.max(axis=axis, keepdims=True)
    with np.errstate(over="ignore"):  # beside +∞, which is then the answer
        powers = np.exp(_shift(x, np.minimum(peak, _largest(x.dtype, 1))))
    return (peak + np.log(_total(powers, axis))).sum(axis=axis, keepdims=keepdims)


def _logsumexp_rule(grad: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    weights = softmax_op(np.minimum(x, _largest(x.dtype, 1)), axis=axis)
    return scale(weights, with_axes_kept(grad, x, axis, keepdims))


softmax_op = declare(
    "softmax",
    _softmax,
    lambda grad, out, x, axis: scale(out, grad - scale(out, grad).sum(axis=axis, keepdims=True)),
    fused=True,
    remedy=AXIS_REMEDY,
)
log_softmax_op = declare(
    "log_softmax",
    _log_softmax,
    lambda grad, out, x, axis: grad - scale(np.exp(out), grad.sum(axis=axis, keepdims=True)),
    fused=True,
    remedy=AXIS_REMEDY,
)
logsumexp_op = declare("logsumexp", _logsumexp, _logsumexp_rule, fused=True, remedy=AXIS_REMEDY)


@_public
def softmax(x: Array, axis: Axis = -1) -> Any:
    """Probabilities along `axis`. A row that is all −∞ gives zeros."""
    return softmax_op(x, axis=axis)


@_public
def log_softmax(x: Array, axis: Axis = -1) -> Any:
    """log(softmax(x)), accurate where the probability itself would round to 0."""
    return log_softmax_op(x, axis=axis)


@_public
def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Any:
    """log(sum(exp(x))), a smooth maximum."""
    return logsumexp_op(x, axis=axis, keepdims=keepdims)


implements("scipy.special.expit")(sigmoid)
implements("scipy.special.log_expit")(lambda x: -softplus(-as_float(x, "log_expit")))
implements(np.logaddexp.reduce)(
    lambda array, axis=0, keepdims=False: logsumexp(array, axis, keepdims)
)
