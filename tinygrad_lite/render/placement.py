"""Finding room for a label on a straight line. Points and sizes are complex numbers, x + iy."""

import numpy as np

Segment = tuple[complex, complex]
Box = tuple[complex, complex]  # its centre and its size


def clear_spot(own: Segment, size: complex, lines: list[Segment], boxes: list[Box]) -> complex:
    """The point of `own` where a box of this size is farthest from other lines and boxes."""
    fractions = np.linspace(0.2, 0.8, 49)
    spots = (own[0] + fractions * (own[1] - own[0]))[:, None]
    centres, sizes = np.array(boxes).T
    gaps, reach = spots - centres, (size + sizes) / 2
    room = np.maximum(abs(gaps.real) - reach.real, abs(gaps.imag) - reach.imag).min(axis=1)
    if lines:
        starts, ends = np.array(lines).T
        along = (ends - starts) / abs(ends - starts)
        half = (size.real * abs(along.imag) + size.imag * abs(along.real)) / 2
        clear = abs(((spots - starts) / along).imag) - half
        is_beside = (starts.real < spots.real) & (spots.real < ends.real)
        room = np.minimum(room, np.where(is_beside, clear, np.inf).min(axis=1))
    # Any room past a few points is enough, and then the nearer to a third of the way the better.
    return complex(spots[np.argmax(np.minimum(room, 8) - abs(fractions - 0.35)), 0])
