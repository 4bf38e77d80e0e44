"""`trace_nan`: stop at the operation that makes a NaN."""

import bisect
import linecache
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import Observer, current_mode, using
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.shares import Deferred
from tinygrad_lite.core.value import Value, next_serial
from tinygrad_lite.protocol.convert import Array

LIBRARIES = tuple(
    os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), np.__file__)
)
MOST_PLACES = 1_000_000  # remembered at a time, so that a long training run does not fill memory

Place = tuple[str, int]


@contextmanager
def trace_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first operation, forward or backward, that makes a NaN."""
    with using(observer=_NanTracer(current_mode().observer)):
        yield


class _NanTracer(Observer):
    def __init__(self, outer: Observer) -> None:
        self.outer, self.read, self.write = outer, outer.read, outer.write
        # Where nodes were made: each place holds from its serial number until the next.
        self.serials: list[int] = []
        self.places: list[Place] = []

    def apply(self, op: Primitive, args: tuple[Any, ...], static: dict[str, Any]) -> Any:
        place = self.note_place()
        with using(observer=self.outer), np.errstate(invalid="ignore"):
            out = self.outer.apply(op, args, static)
        if _holds_nan(out):
            what = "was given a NaN" if any(map(_holds_nan, args)) else "made a NaN"
            evidence = _evidence(op, out, {f"input {at}": arg for at, arg in enumerate(args)})
            raise FloatingPointError(
                f"{op.name} {what} in the forward pass, from {evidence}\n{_quoted(place)}"
            )
        return out

    def around_rules(self, send_back: Any) -> Any:
        send_back = self.outer.around_rules(send_back)
        self.note_place()  # for the nodes that rules make, when they run on Values
        # An earlier `where` or ReLU may yet shut a NaN out, so it counts once it reaches a leaf.
        origins: dict[Value, str] = {}

        def send(
            node: Value, grad: Array, totals: dict[Value, Any], positions: Iterable[int], *rest: Any
        ) -> None:
            shares: dict[Value, Any] = {}
            with using(observer=self.outer):
                send_back(node, grad, shares, positions, *rest)
                for parent, share in shares.items():
                    totals[parent] = totals[parent] + share if parent in totals else share
                    # Indexing's share has no numbers yet, but holds exactly those of `grad`.
                    sent = grad if isinstance(share, Deferred) else share
                    if parent not in origins and (_holds_nan(sent) or _holds_nan(totals[parent])):
                        origins[parent] = origins.get(node) or self.blame(node, grad, sent)
                    if parent in origins and not parent._inputs:
                        raise FloatingPointError(origins[parent])

        return send

    def blame(self, node: Value, grad: Array, share: Array) -> str:
        assert node._op is not None
        operands = {f"input {at}": arg for at, arg in enumerate(node._args)}
        evidence = _evidence(node._op, share, {"incoming gradient": grad, **operands})
        what = "was given a NaN" if _holds_nan(grad) else "made a NaN"
        if not _holds_nan(share):
            what += " by adding opposite infinite gradients"
        made = bisect.bisect(self.serials, node._serial)
        place = _quoted(self.places[made - 1]) if made else "  Trace the forward pass for its line."
        return f"{node._op.name} {what} in the backward pass, from {evidence}\n{place}"

    def note_place(self) -> Place:
        """The line of the user's code that is running."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(LIBRARIES):
            frame = frame.f_back
        place = frame.f_code.co_filename, frame.f_lineno
        if self.places[-1:] != [place]:
            if len(self.places) >= MOST_PLACES:
                del self.serials[: MOST_PLACES // 2], self.places[: MOST_PLACES // 2]
            self.serials.append(next_serial())
            self.places.append(place)
        return place


def _numbers(item: Any) -> Array:
    return item._numbers if isinstance(item, Value) else item


def _holds_nan(item: Any) -> bool:
    numbers = _numbers(item)
    return isinstance(numbers, (np.ndarray, np.generic, float)) and bool(np.isnan(numbers).any())


def _evidence(op: Primitive, result: Array, operands: dict[str, Any]) -> str:
    """The operands at the first NaN, or their ranges where elements do not line up."""
    shown = []
    for name, operand in list(operands.items())[:5]:
        numbers = np.asarray(_numbers(operand), float)
        if op.elementwise and _holds_nan(result) and numbers.shape == result.shape != ():
            at = np.argwhere(np.isnan(_numbers(result)))[0].tolist()
            shown.append(f"{name}{at} = {numbers[tuple(at)]:g}")
        elif numbers.size > 1:
            low, high = numbers.min(), numbers.max()
            shown.append(f"{name} of shape {numbers.shape} between {low:g} and {high:g}")
        elif numbers.size:
            shown.append(f"{name} = {numbers.item():g}")
    return ", ".join(shown)


def _quoted(place: Place) -> str:
    return f'  File "{place[0]}", line {place[1]}\n    {linecache.getline(*place).strip()}'.rstrip()
