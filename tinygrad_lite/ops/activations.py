"""The neural-network functions that NumPy lacks. None overflows, however large its input."""

import functools
import math
from typing import Any, Never, ParamSpec, Protocol, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinygrad_lite.core import Array, Axis, Node, Operand, Rule, Value, implements
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.choices import where
from tinygrad_lite.ops.masking import Masked, along_axis, both, pointwise, weighted
from tinygrad_lite.ops.reductions import AXIS_REMEDY, with_axes_kept
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.rows import by_columns, peak, summed
from tinygrad_lite.ops.special import bounded, normal_cdf, normal_pdf
from tinygrad_lite.spellings import refuse_keywords

Options = ParamSpec("Options")


class Activation(Protocol[Options]):
    """To a type checker: a Value gives a Value, and plain numbers give plain numbers."""

    @overload
    def __call__(self, x: Value, *args: Options.args, **kwargs: Options.kwargs) -> Value: ...
    @overload
    def __call__(
        self, x: ArrayLike, *args: Options.args, **kwargs: Options.kwargs
    ) -> NDArray[Any]: ...


class _Plain(Protocol[Options]):
    __name__: str

    def __call__(self, x: Array, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...


def _public(function: _Plain[Options]) -> Activation[Options]:
    """Make `function` the method of the same name, too."""
    implements(getattr(Operand, function.__name__))(function)
    return cast(Activation[Options], function)


_activation = functools.partial(declare, elementwise=True, fused=True)
_row_wise = functools.partial(declare, masking=along_axis, fused=True, remedy=AXIS_REMEDY)


def _is_large(x: Array) -> bool:
    return type(x) is np.ndarray and x.size > 4096


def _at_least(x: Array, floor: Array) -> Array:
    """`np.maximum`, which is slow on one number, and on many beside a single `floor`."""
    if type(x) is np.float64:
        return np.float64(floor) if x < floor else x
    return x.clip(floor, np.inf) if _is_large(x) else np.maximum(x, floor)


@functools.cache
def _largest(dtype: Any, sign: int) -> Any:
    return sign * np.finfo(dtype).max


def _sigmoid(x: Array) -> Array:
    if _is_large(x) and x.itemsize > 2 and x.min() > -80:  # in half the passes, with no overflow
        return 1 / (1 + np.exp(-x))
    small = np.exp(-abs(x))  # 1/(1 + e⁻ˣ) on the right, eˣ/(1 + eˣ) on the left
    if type(x) is np.float64:
        return (1 if x >= 0 else small) / (1 + small)
    return np.maximum(small, x >= 0) / (1 + small)


def _leaky(x: Array, slope: Array) -> Array:
    if type(slope) is float and 0 < slope < 1:
        return np.maximum(x, slope * x)
    # Adding the two sides is several times as fast as choosing between them with `np.where`.
    return _at_least(x, 0) - slope * _at_least(-x, 0)


def _leaky_masking(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    x, slope = node.args
    if at:
        used = both(used, x < 0)
    elif len(node.tracked_at) == 1 and (isinstance(slope, Operand) or not np.all(slope)):
        used = both(used, (x > 0) | (slope != 0))
    return pointwise(rule, grad, used, node, at)


sigmoid_op = _activation(
    "sigmoid", _sigmoid, lambda grad, out, x: grad * out * (1 - out), reads="out", symbol="σ"
)
relu_op = _activation(
    "relu",
    lambda x: _at_least(x, 0),
    lambda grad, out, x: grad * (x > 0),
    masking=weighted,
    reads="out",
)
leaky_relu_op = _activation(
    "leaky_relu",
    _leaky,
    lambda grad, out, x, slope: grad * ((x <= 0).astype(x.dtype) * slope + (x > 0)),
    lambda grad, out, x, slope: -grad * relu_op(-x),
    masking=_leaky_masking,
)
# Composed from abs and max, softplus would inherit their corner at 0, where it has none.
softplus_op = _activation(
    "softplus",
    lambda x: _at_least(x, 0) + np.log1p(np.exp(-abs(x))),
    lambda grad, out, x: grad * sigmoid_op(x),
)


def _silu_rule(grad: Array, out: Array, x: Array) -> Array:
    gate = sigmoid_op(x)
    return grad * (gate + bounded(x) * (gate * (1 - gate)))


def _gelu(x: Array) -> Array:
    gate = normal_cdf(x)
    out = _at_least(x, _largest(x.dtype, -1)) * gate
    return (out, gate) if _is_large(x) else out  # a residual: Φ takes most of the time


def _gelu_rule(grad: Array, out: Array, x: Array, *saved: Array) -> Array:
    return grad * ((saved[1] if saved else normal_cdf(x)) + bounded(x) * normal_pdf(x))


# As plain products, these two would be ∞·0 at an infinite input.
silu_op = _activation(
    "silu", lambda x: _at_least(x, _largest(x.dtype, -1)) * _sigmoid(x), _silu_rule, reads="inputs"
)
gelu_op = _activation("gelu", _gelu, _gelu_rule)


@_public
def sigmoid(x: Array) -> Any:
    """1 / (1 + e⁻ˣ)."""
    return sigmoid_op.unary(as_float(x, "sigmoid"))


@_public
def relu(x: Array) -> Any:
    """max(x, 0), with slope 0 at 0. NaN stays NaN."""
    return relu_op.unary(as_float(x, "relu"))


@_public
def leaky_relu(x: Array, negative_slope: Array = 0.01) -> Any:
    """x where it is positive, otherwise `negative_slope * x`."""
    return leaky_relu_op(as_float(x, "leaky_relu"), negative_slope)


@_public
def silu(x: Array) -> Any:
    """x · sigmoid(x)."""
    return silu_op.unary(as_float(x, "silu"))


@_public
def gelu(x: Array, approximate: str = "none") -> Any:
    """x · Φ(x), with Φ the normal distribution function. `approximate="tanh"` is quicker."""
    x = as_float(x, "gelu")
    if approximate == "none":
        return gelu_op(x)
    if approximate != "tanh":
        raise ValueError(f"gelu: approximate is 'none' or 'tanh', not {approximate!r}")
    near = np.clip(x, -30, 30)  # the gate is flat by then, and the cube cannot overflow
    gate = sigmoid_op(math.sqrt(8 / math.pi) * near * (1 + 0.044715 * near * near))
    return where(x < 30, near * gate, x)


@_public
def softplus(x: Array) -> Any:
    """log(1 + eˣ)."""
    return softplus_op.unary(as_float(x, "softplus"))


def _shift(x: Array, top: Array) -> Array:
    """Move the largest element to 0, so that exp cannot overflow. −∞ − (−∞) would be NaN."""
    return x - _at_least(top, _largest(x.dtype, -1))


def _total(powers: Array, axis: Axis) -> Array:
    """After the shift a sum is at least 1, unless the whole row is masked with −∞."""
    return _at_least(summed(powers, axis), 1)


def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(_shift(x, peak(x, axis)))
    return powers / _total(powers, axis)


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = _shift(x, peak(x, axis))
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    x = by_columns(x, axis, 16)
    top = peak(x, axis)
    with np.errstate(over="ignore"):  # beside +∞, which is then the answer
        powers = np.exp(_shift(x, np.minimum(top, _largest(x.dtype, 1))))
    total = _total(powers, axis)
    result = top + np.log(total)
    result = result if keepdims else result.sum(axis=axis)  # which only drops axes of length 1
    if type(x) is np.ndarray and np.isfinite(total).all():
        return result, powers, total  # residuals, which spare the rule a softmax
    return result


def _logsumexp_rule(
    grad: Array, out: Array, x: Array, *saved: Array, axis: Axis, keepdims: bool
) -> Array:
    grad = with_axes_kept(grad, x, axis, keepdims)
    if saved:
        _, powers, total = saved
        return powers * (grad / total)
    return softmax_op(np.minimum(x, _largest(x.dtype, 1)), axis=axis) * grad


softmax_op = _row_wise(
    "softmax",
    _softmax,
    lambda grad, out, x, axis: out * (grad - summed(out * grad, axis)),
    reads="out",
)
log_softmax_op = _row_wise(
    "log_softmax",
    _log_softmax,
    lambda grad, out, x, axis: grad - np.exp(out) * summed(grad, axis),
    reads="out",
)
logsumexp_op = _row_wise("logsumexp", _logsumexp, _logsumexp_rule)


@_public
def softmax(x: Array, axis: Axis = -1, **unknown: Never) -> Any:
    """Probabilities along `axis`. A row that is all −∞ gives zeros."""
    refuse_keywords("softmax", unknown)
    return softmax_op(as_float(x, "softmax"), axis=axis)


@_public
def log_softmax(x: Array, axis: Axis = -1, **unknown: Never) -> Any:
    """log(softmax(x)), accurate where the probability itself would round to 0."""
    refuse_keywords("log_softmax", unknown)
    return log_softmax_op(as_float(x, "log_softmax"), axis=axis)


@_public
def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False, **unknown: Never) -> Any:
    """log(sum(exp(x))), a smooth maximum."""
    refuse_keywords("logsumexp", unknown)
    return logsumexp_op(as_float(x, "logsumexp"), axis=axis, keepdims=keepdims)


implements("scipy.special.expit")(sigmoid)
implements("scipy.special.log_expit")(lambda x: -softplus(-as_float(x, "log_expit")))
implements(np.logaddexp.reduce)(
    lambda array, axis=0, keepdims=False: logsumexp(array, axis, keepdims)
)
