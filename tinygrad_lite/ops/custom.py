"""Primitives that users declare. Their functions are wrapped, since they may do anything."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Primitive, Rule, Value, as_operand, unwrapped
from tinygrad_lite.core.masks import fitted
from tinygrad_lite.ops.masking import Masked, cleared, entangled
from tinygrad_lite.ops.views import own_copy
from tinygrad_lite.trees import flatten, unflatten


def primitive(
    forward: Callable[..., Array],
    *rules: Rule | None,
    name: str | None = None,
    elementwise: bool | None = None,
) -> Primitive:
    """Declare an operation from its forward function and one rule per input.

    `forward(*inputs, **params)` runs on plain NumPy. `rule(grad, out, *inputs, **params)` returns
    that input's gradient; None marks an input that has none. A rule made of operators and NumPy
    calls also gives higher derivatives and formulas. `elementwise=True`, the default for a ufunc,
    lets `np.where` mask elements whose slope is not finite.
    """
    label = name or getattr(forward, "__name__", "custom").strip("<>")
    if not rules or not all(callable(f) for f in (forward, *(r for r in rules if r is not None))):
        raise TypeError(
            f"primitive {label}: give the forward function, then one rule for each input, as in "
            "tg.primitive(np.sinh, lambda grad, out, x: grad * np.cosh(x), name='sinh')"
        )

    def checked_forward(*args: Array, **params: Any) -> Array:
        if len(args) != len(rules):
            raise TypeError(
                f"{label} has {len(rules)} rule(s) but got {len(args)} input(s). Declare a rule "
                "or None for each input, and pass other arguments by keyword."
            )
        out = as_operand(forward(*map(own_copy, args), **params), f"the result of {label}")
        if any(isinstance(item, Value) for item in (out, *flatten(params)[0])):
            raise TypeError(
                f"{label} used a Value that is not one of its inputs, which would get no "
                "gradient. Pass it by position, and declare a rule for it."
            )
        if out.dtype.kind != "f" and any(rules):  # its gradient would be rounded to that dtype
            return out.astype(np.result_type(1.0, *args))
        return own_copy(out)

    if elementwise is None:
        elementwise = isinstance(forward, np.ufunc) and forward.signature is None
    checked = [rule and _checked_rule(rule, label, at) for at, rule in enumerate(rules)]
    traits: dict[str, Any] = {"elementwise": elementwise, "custom": True, "discards": True}
    masking = _pointwise if elementwise else entangled
    return _Custom(label, checked_forward, tuple(checked), masking=masking, **traits)


def _pointwise(rule: Rule, grad: Array, used: Array, node: Node, at: int) -> Masked:
    share = rule(grad)
    return cleared(share, fitted(used, share.shape)), used  # the rule may have undone broadcasting


class _Custom(Primitive):
    def __call__(self, *operands: Any, **params: Any) -> Any:
        leaves, structure = flatten(params)  # the caller may write to these before backward
        return super().__call__(*operands, **unflatten(structure, map(own_copy, leaves)))


def _checked_rule(rule: Rule, name: str, position: int) -> Rule:
    def checked(*operands: Array, **params: Any) -> Array:
        # Copies, because a rule that writes `grad *= 2` would change other nodes' gradients.
        result = rule(*map(own_copy, operands), **params)
        share = own_copy(as_operand(result, f"the result of rule {position} of {name}"))
        if isinstance(share, Value) and not any(isinstance(x, Value) for x in operands):
            share = unwrapped(share)  # the rule closes over a Value, and this pass runs on arrays
        shape, out_shape = np.shape(operands[2 + position]), operands[1].shape
        if share.shape != shape and not (share.shape == out_shape and _fits(shape, out_shape)):
            raise ValueError(
                f"rule {position} of {name} returned shape {share.shape} for an input of shape "
                f"{shape}. Return the input's shape, or the output's if the input was broadcast."
            )
        return share

    # On arrays the rule may use `if` or SciPy, so to `jit` it is one operation, called as it is.
    opaque = Primitive(f"rule {position} of {name}", checked, (), custom=True)

    @functools.wraps(rule)
    def run(*operands: Array, **params: Any) -> Array:
        keeps_record = any(getattr(x, "requires_grad", False) for x in operands)
        return (checked if keeps_record else opaque)(*operands, **params)

    return run


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Does `shape` broadcast to `target`?"""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, full) for length, full in pairs)
