"""Quicker routes to the same nodes, for the operations that scalar models spend their time in.

Each handles tracked Values and Python numbers while the engine is simply recording, and leaves
everything else, errors included, to `Primitive.__call__`. Without this file only speed changes.
"""

from collections.abc import Callable
from typing import Any

from tinygrad_lite.core.mode import UNOBSERVED, current_mode
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.ops import activations, arithmetic, elementary

_new = object.__new__


def _binary(op: Primitive, general: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    forward = op.forward

    def shortcut(self: Value, other: Any) -> Any:
        mode = current_mode()
        if not (
            self._tracked and self._lent is None and mode.recording and mode.observer is UNOBSERVED
        ):
            return general(self, other)
        inputs: tuple[Any, Any]
        tracked_at: tuple[int, ...]
        if isinstance(other, Value) and other._tracked and other._lent is None and not reflected:
            inputs, tracked_at, a, b = (self, other), (0, 1), self._numbers, other._numbers
        elif not (isinstance(other, float) or type(other) is int):
            return general(self, other)
        elif reflected:
            inputs, tracked_at, a, b = (other, self), (1,), other, self._numbers
        else:
            inputs, tracked_at, a, b = (self, other), (0,), self._numbers, other
        try:
            out = forward(a, b)
        except ValueError:
            return general(self, other)
        return _new(Value)._record(out, op, inputs, tracked_at, (a, b))

    return shortcut


def _unary(op: Primitive, general: Callable[..., Any]) -> Callable[..., Any]:
    forward = op.forward

    def shortcut(self: Value) -> Any:
        mode = current_mode()
        if not (
            self._tracked and self._lent is None and mode.recording and mode.observer is UNOBSERVED
        ):
            return general(self)
        return _new(Value)._record(forward(self._numbers), op, (self,), (0,), (self._numbers,))

    return shortcut


for _name, _op in {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "pow": arithmetic.power,
}.items():
    for _method, _reflected in ((f"__{_name}__", False), (f"__r{_name}__", True)):
        setattr(Value, _method, _binary(_op, getattr(Value, _method), _reflected))

for _method, _op in {
    "__neg__": arithmetic.negative,
    "exp": elementary.exp,
    "tanh": elementary.tanh,
    "sigmoid": activations.sigmoid_op,
    "relu": activations.relu_op,
}.items():
    setattr(Value, _method, _unary(_op, getattr(Value, _method)))
