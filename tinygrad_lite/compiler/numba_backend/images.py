"""The operations of `ops/windows.py`, each as one loop over all the windows."""

import dataclasses

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_lite.compiler.numba_backend.kernels import kernel, move
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, constant, new_array
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.registry import PRIMITIVES
from tinygrad_lite.ops.windows import first_winners, fold, unfold, window_max


def add_unfold(schedule: Schedule, node: Variable) -> None:
    padded = images = node.args[0]
    if any(map(any, node.params["padding"])) or schedule.view(images).strides[0] != 1:
        padded, middle = _canvas(schedule, images, node, node.params["fill"])
        move(schedule, images, middle)
    windows = _windows(schedule, padded, node)
    move(schedule, windows, schedule.alias(node, windows.shape))


def add_fold(schedule: Schedule, node: Variable) -> None:
    padded, middle = _canvas(schedule, node, node, 0)
    target = _windows(schedule, padded, node)
    source = schedule.rearranged(node.args[0], lambda x: x.reshape(target.shape))
    move(schedule, source, target, adds=True)
    schedule.identify(node, middle)


def add_max(schedule: Schedule, node: Variable) -> None:
    peak = dataclasses.replace(node, op=PRIMITIVES["max"], args=node.args[:1], params={"axis": 1})
    schedule.add_to_loop(peak)
    schedule.identify(node, peak)


def add_winners(schedule: Schedule, node: Variable) -> None:
    windows, peak = map(schedule.in_c_order, node.args[:2])
    channels, places = windows.shape[:2]
    inside = constant(np.ones((1, *windows.shape[1:]), bool) & node.args[2].constant)
    body = [
        "for i in range(n):",
        "    for j in range(m):",
        "        taken = False",
        f"        for place in range({places}):",
        f"            at = (i * {places} + place) * m + j",
        "            wins = (pixels[at] == peak[i * m + j]) | (pixels[at] != pixels[at])",
        "            wins &= inside[place * m + j] != 0",
        "            out[at], taken = wins > taken, wins | taken",
    ]
    pointers = {windows: "pixels", peak: "peak", inside: "inside", node: "out"}
    call = kernel(schedule, pointers, channels, peak.size // channels, body)
    schedule.append(Step([node], [windows, peak], [call]))


LOOPS = {unfold: add_unfold, fold: add_fold, window_max: add_max, first_winners: add_winners}


def can_loop(node: Variable) -> bool:
    knows_padding = node.op is not first_winners or node.args[2].constant is not None
    return node.op in LOOPS and node.args[0].dtype.kind == "f" and knows_padding


def _canvas(schedule: Schedule, images: Variable, node: Variable, fill: float) -> list[Variable]:
    """A padded array with the samples last, and its middle. Both have the axes of `images`."""
    samples, channels, height, width = images.shape
    (above, below), (left, right) = node.params["padding"]
    shape = channels, above + height + below, left + width + right, samples
    move(schedule, constant(fill), whole := new_array(shape, images.dtype))
    padded = schedule.rearranged(whole, lambda x: x.transpose(3, 0, 1, 2))
    middle = ..., slice(above, above + height), slice(left, left + width)
    return [padded, schedule.part(padded, middle)]


def _windows(schedule: Schedule, padded: Variable, node: Variable) -> Variable:
    """A view with the axes (channel, row and column in the window, row, column, sample)."""
    down, across = node.params["stride"]

    def slide(images: Array) -> Array:
        windows = sliding_window_view(images, node.params["kernel"], (2, 3))
        return windows[:, :, ::down, ::across].transpose(1, 4, 5, 2, 3, 0)

    return schedule.rearranged(padded, slide)
