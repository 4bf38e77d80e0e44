"""An operation, declared once: its forward function and one derivative rule per input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import UNOBSERVED, current_mode
from tinygrad_lite.core.value import Value
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.protocol.operand import Operand
from tinygrad_lite.protocol.refusals import restated

# `rule(grad, out, *inputs, **static)` turns the output's gradient into one input's. Written with
# operators and NumPy calls only, the same line runs on arrays, on Values and under `jit`.
Rule = Callable[..., Any]

PYTHON_NUMBERS = (float, int, bool)  # left as they are: beside float32 they stay float32
_READY = (Operand, float, int)


class Primitive:
    """Calling it on Values adds a node to the graph. On plain numbers it is just `forward`.

    An input whose rule is None or missing has no derivative. The traits:

    elementwise  each output element depends on the matching input elements alone
    variadic     it takes any number of inputs, and its one rule returns a gradient for each
    fused        `forward` is itself made of supported calls, so a compiler may look inside
    impure       it draws random numbers or checks data, so must run exactly once, in order
    custom       a user declared it, so nothing is known about what it reads
    remedy       what to tell a user whose inputs `forward` refuses
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule | None,
        elementwise: bool = False,
        variadic: bool = False,
        fused: bool = False,
        impure: bool = False,
        custom: bool = False,
        remedy: str = "",
    ) -> None:
        self.name, self.forward, self.remedy = name, forward, remedy
        self.rules: tuple[Any, ...] = rules
        self.elementwise, self.variadic = elementwise, variadic
        self.fused, self.impure, self.custom = fused, impure, custom
        self.differentiable_at = {position for position, rule in enumerate(rules) if rule}

    def __call__(self, *operands: Any, **static: Any) -> Any:
        mode = current_mode()
        observer = mode.observer

        # 1. Take the numbers out of each Value, and note which inputs will need a gradient.
        inputs, args = [*operands], [*operands]
        tracked_at, arrays_at, any_value = [], [], False
        for position, operand in enumerate(operands):
            if not isinstance(operand, Value):
                if isinstance(operand, _READY):
                    continue
                operand = inputs[position] = args[position] = as_operand(operand, self.name)
                if not isinstance(operand, Value):  # a list of Values has just become one
                    arrays_at.append(position)
                    continue
            any_value = True
            is_current = observer is UNOBSERVED and operand._lent is None
            args[position] = operand._numbers if is_current else observer.read(operand, "_array")
            if operand._tracked and (position in self.differentiable_at or self.variadic):
                tracked_at.append(position)

        recording = tracked_at and mode.recording
        if recording:  # the caller may write to its own arrays before the backward pass
            for position in arrays_at:
                inputs[position] = args[position] = private_copy(args[position])
            for keyword in static:
                static[keyword] = private_copy(static[keyword])

        # 2. Compute.
        forward_args = tuple(args)
        try:
            if observer is UNOBSERVED:
                out = self.forward(*forward_args, **static)
            else:
                out = observer.apply(self, forward_args, static)
        except (ValueError, IndexError, TypeError) as error:
            if self.impure or self.custom:  # their messages are their own
                raise
            raise restated(error, self.name, forward_args, self.remedy) from None
        if type(out) is np.ndarray and not out.ndim:
            out = out[()]

        # 3. Wrap the result in a node that remembers all this, for the backward pass.
        if not any_value:
            return out
        node = object.__new__(Value)
        if not recording:
            return node._record(out, self)
        return node._record(out, self, tuple(inputs), tuple(tracked_at), forward_args, static)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"
