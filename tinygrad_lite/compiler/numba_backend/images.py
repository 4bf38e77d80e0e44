"""The operations of `ops/windows.py`, as views, copies and loops."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_lite.compiler.numba_backend.schedule import Schedule, constant, new_array
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.choices import maximum
from tinygrad_lite.ops.registry import PRIMITIVES
from tinygrad_lite.ops.windows import Padding, first_winners, fold, unfold, window_max

MAX_PLACES = 9  # in a window of pooling, whose loop has a few lines for each


def _canvas(
    schedule: Schedule, images: Variable, padding: Padding, fill: float | None
) -> tuple[Variable, Variable]:
    """A padded array with the samples last, and its middle. Both have the axes of `images`."""
    (samples, channels, height, width), ((above, below), (left, right)) = images.shape, padding
    whole = new_array(
        (channels, above + height + below, left + width + right, samples), images.dtype
    )
    if fill is not None:
        schedule.move(constant(fill, images.dtype), whole)
    padded = schedule.rearranged(whole, lambda x: x.transpose(3, 0, 1, 2))
    return padded, schedule.part(padded, np.s_[:, :, above : above + height, left : left + width])


def _windows(schedule: Schedule, padded: Variable, params: dict[str, Any]) -> Variable:
    """A view with the axes (channel, row and column in the window, row, column, sample)."""
    down, across = params["stride"]

    def slide(images: Array) -> Array:
        windows = sliding_window_view(images, params["kernel"], (2, 3))
        return windows[:, :, ::down, ::across].transpose(1, 4, 5, 2, 3, 0)

    return schedule.rearranged(padded, slide)


def _add_fold(schedule: Schedule, node: Variable) -> None:
    padded, middle = _canvas(schedule, node, node.params["padding"], 0)
    target = _windows(schedule, padded, node.params)
    source = schedule.rearranged(node.args[0], lambda x: x.reshape(target.shape))
    schedule.move(source, target, "add")
    schedule.views[node] = schedule.views[middle]


def _is_pooling(node: Variable) -> bool:
    if node.op not in (window_max, first_winners):
        return False
    windows, *_, inside = node.args
    is_usual = len(windows.shape) == 5 and (len(inside.shape) == 5 or inside.constant is True)
    return is_usual and windows.dtype.kind == "f" and windows.shape[1] <= MAX_PLACES


class Images:
    def __init__(self, schedule: Schedule, instructions: list[Variable]) -> None:
        self.schedule = schedule
        self.pooled = [node.args[0] for node in instructions if _is_pooling(node)]
        self.uncopied: dict[Variable, Variable] = {}  # windows that only pooling reads

    def add(self, node: Variable) -> bool:
        """Take the operation in, if it is one of these."""
        if node.op is unfold:
            self.add_unfold(node)
        elif node.op is fold:
            _add_fold(self.schedule, node)
        elif not _is_pooling(node):
            return False
        elif node.op is window_max:
            larger = functools.partial(self.schedule.computed, maximum)
            peak = functools.reduce(larger, self.places(node.args[0]))
            self.schedule.views[node] = self.schedule.view(peak)
        else:
            self.add_winners(node)
        return True

    def add_unfold(self, node: Variable) -> None:
        schedule, (images,), padding = self.schedule, node.args, node.params["padding"]
        padded, is_padded = images, any(map(any, padding))
        if is_padded or schedule.view(images).strides[0] != 1:
            fill = node.params["fill"] if is_padded else None
            padded, middle = _canvas(schedule, images, padding, fill)
            schedule.move(images, middle)
        windows = _windows(schedule, padded, node.params)
        if self.pooled.count(node) == schedule.users[node]:
            self.uncopied[node] = windows
        else:
            schedule.move(windows, schedule.alias(node, windows.shape))

    def places(self, windows: Variable) -> list[Variable]:
        """For each place in the window, the pixels that it visits."""
        windows = self.uncopied.get(windows, windows)
        keys = np.ndindex(windows.shape[1:-3])
        return [self.schedule.part(windows, (slice(None), *key)) for key in keys]

    def add_winners(self, node: Variable) -> None:
        def test(name: str, *args: Variable) -> Variable:
            return self.schedule.computed(PRIMITIVES[name], *args, dtype=bool)

        windows, peak, inside = node.args
        winners, taken = [], constant(False, bool)
        for at, pixels in enumerate(self.places(windows)):
            wins = test("equal", pixels, peak)
            if inside.shape:
                wins = test("bitwise_and", wins, self.schedule.part(inside, np.s_[:, at]))
            wins = test("bitwise_or", wins, test("not_equal", pixels, pixels))
            winners.append(test("greater", wins, taken))
            taken = test("bitwise_or", wins, taken)
        for winner, place in zip(winners, self.places(node), strict=True):
            self.schedule.move(winner, place)
