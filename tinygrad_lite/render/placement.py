"""Finding room for a label on a straight line. Points and sizes are complex numbers, x + iy."""

import numpy as np

Segment = tuple[complex, complex]
Box = tuple[complex, complex]  # its centre and its size


def clear_spot(
    own: Segment, size: complex, lines: list[Segment], boxes: list[Box]
) -> tuple[complex, bool]:
    """Where on `own` a box of this size has most room, and whether it is clear of `boxes` there."""
    fractions = np.linspace(0.2, 0.8, 49)
    spots = (own[0] + fractions * (own[1] - own[0]))[:, None]
    centres, sizes = np.array(boxes).T
    gaps, reach = spots - centres, (size + sizes) / 2
    room = np.maximum(abs(gaps.real) - reach.real, abs(gaps.imag) - reach.imag).min(axis=1)
    is_clear = room >= 0
    room *= np.where(is_clear, 1, 100)  # to cover a line is far better than to cover text
    if lines:
        starts, ends = np.array(lines).T
        along = (ends - starts) / abs(ends - starts)
        half = (size.real * abs(along.imag) + size.imag * abs(along.real)) / 2
        clear = abs(((spots - starts) / along).imag) - half
        is_beside = (starts.real < spots.real) & (spots.real < ends.real)
        room = np.minimum(room, np.where(is_beside, clear, np.inf).min(axis=1))
    # Any room past a few points is enough, and then the nearer to a third of the way the better.
    best = np.argmax(np.minimum(room, 8) - abs(fractions - 0.35))
    return complex(spots[best, 0]), bool(is_clear[best])
