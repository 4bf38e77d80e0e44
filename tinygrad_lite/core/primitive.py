"""An operation, declared once: its forward function and one derivative rule per input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from tinygrad_lite.core.convert import Array, as_operand, private_copy, snapshot
from tinygrad_lite.core.graph import Node
from tinygrad_lite.core.interpreters import current
from tinygrad_lite.core.operand import Operand
from tinygrad_lite.core.value import Value, record, unwrapped

# `rule(grad, out, *inputs, **params)` turns the output's gradient into one input's. Written with
# operators and NumPy calls only, the same line runs on arrays, on Values and under `jit`.
Rule = Callable[..., Any]

_NUMBERS = (float, int)  # they stay as they are, to keep float32 float32
_READY = (Value, Operand, *_NUMBERS)


@dataclass(eq=False, repr=False, slots=True)
class Primitive:
    """Calling it on Values adds a Node to the graph. On plain numbers it is just `forward`.

    `forward` may return a tuple: its results, then any residuals. A pass on arrays hands that
    whole tuple to the rules after the inputs. Any other pass leaves them to compute it again.
    """

    name: str
    forward: Callable[..., Array]
    rules: tuple[Any, ...]  # a Rule for each input, or None for one that has no derivative
    _: KW_ONLY
    variadic: bool = False  # it joins any number of inputs, and its one rule parts them again
    outputs: int = 1  # if there are several, the rules are told which `output=` they are for
    masking: Any = None  # which elements of an input the output uses; see masks.py
    discards: bool = False  # a rule may ignore a part of `grad`, and so hide a NaN there
    severs: bool = False  # the graph behind it is lost, so its rule raises
    remedy: str | None = None  # to add to what `forward` raises, along with the inputs' shapes

    # The traits below are for the tools above the core.
    # Whose numbers a rule reads: "all", the "inputs", the "others" of them, or just their "shapes".
    reads: str = "all"  # or "out", if the rule gives the same with `out` in its input's place
    elementwise: bool = False  # each output element depends on the matching input elements alone
    ufunc: np.ufunc | None = None  # the one that it computes
    reduces: np.ufunc | None = None  # it is this ufunc's `reduce`
    chooses: Any = None  # it picks one of two inputs; see ops.registry.Choice
    rearranges: bool = False  # it gives elements of its first input, unchanged
    aliases: bool = False  # its result may share its first input's memory
    fused: bool = False  # `forward` is made of supported calls, so a compiler may look inside
    impure: bool = False  # it draws random numbers or checks data, so must run once, in order
    custom: bool = False  # a user declared it, so nothing is known about what it reads
    squared: Any = None  # it is a length, and this gives its square from those of its inputs
    symbol: str | None = None  # its name in formulas, or "" for a step that nobody would write
    letter: str = ""  # what formulas call a constant array among its inputs
    differentiable_at: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.differentiable_at = {position for position, rule in enumerate(self.rules) if rule}

    def __call__(self, *operands: Any, **params: Any) -> Any:
        interpreter = current()

        # 1. Take the numbers out of each Value, and note which inputs will need a gradient.
        args: list[Array] = []
        inputs: list[Node | None] = []
        tracked_at, arrays_at = [], []
        for operand in operands:
            position = len(args)
            if not isinstance(operand, _READY):
                operand = as_operand(operand, self.name)  # a list of Values becomes one
                arrays_at.append(position)
            if isinstance(operand, Value):
                inputs.append(node := operand.node)
                args.append(node.out if interpreter.plain and not node.loan else unwrapped(operand))
                if node.tracked and (position in self.differentiable_at or self.variadic):
                    tracked_at.append(position)
            else:
                inputs.append(None)
                args.append(operand)
        recording = tracked_at and interpreter.recording
        if recording and (arrays_at or params):  # the caller may write to its own arrays later
            for position in arrays_at:
                args[position] = snapshot(args[position])
            for keyword in params:
                params[keyword] = private_copy(params[keyword])
        saved = tuple(args)

        # 2. Compute.
        try:
            if interpreter.plain:
                out = self.forward(*saved, **params) if params else self.forward(*saved)
            else:
                out = interpreter.apply(self, saved, params)
        except (ValueError, IndexError, TypeError) as error:
            if self.remedy is None:
                raise
            raise self._restated(error, args) from None

        # 3. Record all this in a Node, for the backward pass.
        if type(out) is np.ndarray and not out.ndim:
            out = out[()]
        elif type(out) is tuple:
            saved, out = saved + out, out if self.outputs > 1 else out[0]
        if not recording:
            if not any(inputs):
                return out
            inputs, tracked_at, saved = [], [], ()
        if self.outputs == 1:
            return record(out, self, tuple(inputs), tuple(tracked_at), saved, params)
        history = self, tuple(inputs), tuple(tracked_at), saved
        return tuple(
            record(out[at], *history, params | {"output": at}) for at in range(self.outputs)
        )

    # The engine's two shortcuts, for where small models spend their time.

    def unary(self, x: Any) -> Any:
        """`self(x)` for an elementwise function, whose operand is mostly a tracked Value."""
        is_usual = isinstance(x, Value) and (node := x.node).tracked and node.loan is None
        if not (is_usual and (interpreter := current()).plain and interpreter.recording):
            return self(x)
        return record(self.forward(node.out), self, (node,), (0,), (node.out,))

    def binary(self, a: Any, b: Any) -> Any:
        """`self(a, b)` for an operator, whose operands are mostly tracked Values and numbers."""
        left = right = None
        if isinstance(a, Value):
            left = a.node
            x, is_usual = left.out, left.tracked and left.loan is None
        else:
            x, is_usual = a, isinstance(a, _NUMBERS)
        if isinstance(b, Value):
            right = b.node
            y, is_usual = right.out, is_usual and right.tracked and right.loan is None
        else:
            y, is_usual = b, is_usual and left is not None and isinstance(b, _NUMBERS)
        if not (is_usual and (interpreter := current()).plain and interpreter.recording):
            return self(a, b)
        tracked_at = (1,) if left is None else (0,) if right is None else (0, 1)
        try:
            return record(self.forward(x, y), self, (left, right), tracked_at, (x, y))
        except ValueError as error:
            raise self._restated(error, [x, y]) from None

    def _restated(self, error: Exception, args: list[Array]) -> Exception:
        shown = " and ".join(f"{np.result_type(arg)} {np.shape(arg)}" for arg in args[:4])
        kinds = (np.linalg.LinAlgError, np.exceptions.AxisError, ValueError, IndexError, TypeError)
        kind = next(kind for kind in kinds if isinstance(error, kind))  # callers catch by kind
        return kind(f"{self.name} of {shown}: {str(error).strip(' .')}. {self.remedy}")

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"
