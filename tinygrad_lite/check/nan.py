"""`trace_nan`: stop at the operation that makes a NaN."""

import inspect
import linecache
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Node, Primitive
from tinygrad_lite.core.graph import backpropagate, holds_nan, next_serial
from tinygrad_lite.core.interpreters import Interpreter, users_frame
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.shares import dense

MOST_PLACES = 1_000_000  # remembered at a time, so that a long training run does not fill memory
_RULES = inspect.unwrap(backpropagate).__code__

Place = tuple[str, int]


@contextmanager
def trace_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first operation, forward or backward, that makes a NaN."""
    with _NanTracer():
        yield


class _NanTracer(Interpreter):
    def __init__(self) -> None:
        # Where Nodes were made: each place holds from its serial number until the next.
        self.places: deque[tuple[int, Place]] = deque(maxlen=MOST_PLACES)

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        _, frame = users_frame()
        place = frame.f_code.co_filename, frame.f_lineno
        if not self.places or self.places[-1][1] != place:
            self.places.append((next_serial(), place))
        with np.errstate(invalid="ignore"):
            out = super().apply(op, args, params)
        results = out[: op.outputs] if type(out) is tuple else (out,)
        for result in filter(holds_nan, results):
            # In a rule, a mask may yet shut a NaN out, so it counts once it reaches a result.
            if all(frame.f_code is not _RULES for frame, _ in traceback.walk_stack(None)):
                what = "was given a NaN" if any(map(holds_nan, args)) else "made a NaN"
                evidence = _evidence(op, result, args)
                raise FloatingPointError(
                    f"{op.name} {what} in the forward pass, from {evidence}\n{_quoted(place)}"
                )
        return out

    def on_nan(self, node: Node, grad: Any) -> None:
        with np.errstate(all="ignore"):
            shares = [dense(x) for _, x, _ in MaskedPass().shares(node, grad, node.tracked_at)]
        share = next(filter(holds_nan, shares), None)
        evidence = _evidence(node.op, share, node.args[: len(node.inputs)], grad)
        what = "was given a NaN" if holds_nan(grad) else "made a NaN"
        if share is None:
            what += " by adding opposite infinite gradients"
        places = (_quoted(place) for since, place in reversed(self.places) if since <= node.serial)
        place = next(places, "  Trace the forward pass for its line.")
        raise FloatingPointError(
            f"{node.op.name} {what} in the backward pass, from {evidence}\n{place}"
        )


def _evidence(op: Primitive, result: Array, args: tuple[Array, ...], grad: Array = None) -> str:
    """The operands at the first NaN, or their ranges where elements do not line up."""
    operands = [] if grad is None else [("incoming gradient", grad)]
    operands += [(f"input {at}", arg) for at, arg in enumerate(args[:5])]
    shown = []
    for name, operand in operands:
        numbers = np.asarray(operand, float)
        if op.elementwise and holds_nan(result) and numbers.shape == result.shape != ():
            at = np.argwhere(np.isnan(result))[0].tolist()
            shown.append(f"{name}{at} = {numbers[tuple(at)]:g}")
        elif numbers.size > 1:
            low, high = numbers.min(), numbers.max()
            shown.append(f"{name} of shape {numbers.shape} between {low:g} and {high:g}")
        elif numbers.size:
            shown.append(f"{name} = {numbers.item():g}")
    return ", ".join(shown)


def _quoted(place: Place) -> str:
    return f'  File "{place[0]}", line {place[1]}\n    {linecache.getline(*place).strip()}'.rstrip()
