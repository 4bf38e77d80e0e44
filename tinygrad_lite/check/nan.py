"""`trace_nan`: stop at the operation that makes a NaN."""

import bisect
import inspect
import linecache
import traceback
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
        self.serials: list[int] = []
        self.places: list[Place] = []

    def apply(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> Any:
        place = self.note_place()
        with np.errstate(invalid="ignore"):
            out = super().apply(op, args, params)
        results = out[: op.outputs] if type(out) is tuple else (out,)
        for result in filter(holds_nan, results):
            # In a rule, a mask may yet shut a NaN out, so it counts once it reaches a result.
            if all(frame.f_code is not _RULES for frame, _ in traceback.walk_stack(None)):
                what = "was given a NaN" if any(map(holds_nan, args)) else "made a NaN"
                evidence = _evidence(op, result, {f"input {at}": x for at, x in enumerate(args)})
                raise FloatingPointError(
                    f"{op.name} {what} in the forward pass, from {evidence}\n{_quoted(place)}"
                )
        return out

    def on_nan(self, node: Node, grad: Any) -> None:
        with np.errstate(all="ignore"):
            shares = [dense(x) for _, x, _ in MaskedPass().shares(node, grad, node.tracked_at)]
        share = next(filter(holds_nan, shares), None)
        operands = {f"input {at}": node.args[at] for at in range(len(node.inputs))}
        evidence = _evidence(node.op, share, {"incoming gradient": grad, **operands})
        what = "was given a NaN" if holds_nan(grad) else "made a NaN"
        if share is None:
            what += " by adding opposite infinite gradients"
        made = bisect.bisect(self.serials, node.serial)
        place = _quoted(self.places[made - 1]) if made else "  Trace the forward pass for its line."
        raise FloatingPointError(
            f"{node.op.name} {what} in the backward pass, from {evidence}\n{place}"
        )

    def note_place(self) -> Place:
        """The line of the user's code that is running."""
        _, frame = users_frame()
        place = frame.f_code.co_filename, frame.f_lineno
        if self.places[-1:] != [place]:
            if len(self.places) >= MOST_PLACES:
                del self.serials[: MOST_PLACES // 2], self.places[: MOST_PLACES // 2]
            self.serials.append(next_serial())
            self.places.append(place)
        return place


def _evidence(op: Primitive, result: Array, operands: dict[str, Any]) -> str:
    """The operands at the first NaN, or their ranges where elements do not line up."""
    shown = []
    for name, operand in list(operands.items())[:5]:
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
