"""Operations that choose between their inputs. Only the chosen one gets the gradient."""

from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand, implements
from tinygrad_lite.ops.masking import Choice, picked, weighted
from tinygrad_lite.ops.registry import declare, elementwise

where = declare(
    "where",
    np.where,
    None,
    lambda grad, out, condition, a, b: np.where(condition, grad, 0),
    lambda grad, out, condition, a, b: np.where(condition, 0, grad),
    elementwise=True,
    masking=picked,
    discards=True,
    chooses=Choice(("{0}",), 1, 2),
)


@implements(np.where)
def _where(condition: Array, *choices: Array) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("where: give both choices, as in np.where(condition, x, y), or neither")
    return where(condition, *choices) if choices else np.nonzero(condition)


@implements(np.select)
def _select(condlist: list[Array], choicelist: list[Array], default: Array = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.nan_to_num)
def _nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Any:
    if not copy:
        raise TypeError("nan_to_num: a Value cannot change in place; write v = np.nan_to_num(v)")
    if x.dtype.kind != "f":
        return x
    largest = np.finfo(x.dtype).max
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return _select([x != x, x == np.inf, x == -np.inf], fills, x)


def _choice(ufunc: np.ufunc, symbol: str, beats: np.ufunc, wins: str) -> Any:
    def rule(grad: Array, out: Array, mine: Array, other: Array) -> Array:
        """The input that was chosen gets the gradient. A tie shares it evenly."""
        won = (beats(mine, other) | (mine != mine)).astype(out.dtype)
        return grad * (won + 0.5 * np.equal(mine, other).astype(out.dtype))

    rules = rule, lambda grad, out, a, b: rule(grad, out, b, a)
    choice = Choice((wins, "{0} != {0}"), 0, 1)
    return elementwise(ufunc, *rules, masking=weighted, chooses=choice, symbol=symbol)


maximum = _choice(np.maximum, "max", np.greater, "{0} >= {1}")
minimum = _choice(np.minimum, "min", np.less, "{0} <= {1}")
implements(np.fmax)(lambda a, b: _select([np.isnan(a), np.isnan(b)], [b, a], maximum(a, b)))
implements(np.fmin)(lambda a, b: _select([np.isnan(a), np.isnan(b)], [b, a], minimum(a, b)))

# At a bound the gradient goes to the bound, and none to x.
clip = declare(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: grad * ((x > low) & (x < high)),
    lambda grad, out, x, low, high: grad * ((x <= low) & (low < high)),
    lambda grad, out, x, low, high: grad * ((x >= high) | (low >= high)),
    elementwise=True,
    masking=weighted,
    fused=True,
)


@implements(np.clip)
def _clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Any:
    a = as_operand(a, "clip")
    # An infinite bound would turn integers, such as indices, into floats.
    limits = np.iinfo(a.dtype) if a.dtype.kind in "iu" else None
    low = next(b for b in (a_min, min, limits.min if limits else -np.inf) if b is not None)
    high = next(b for b in (a_max, max, limits.max if limits else np.inf) if b is not None)
    return clip(a, low, high)
