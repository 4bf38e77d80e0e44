"""Which slopes to measure: every element of a small problem, random directions of a large one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tinygrad_lite.check.differences import CLOSE, Slope, measure
from tinygrad_lite.check.function import Element, Tested, epsilon_of
from tinygrad_lite.core import Array

RESOLUTION = 5e-4  # a slope is resolved if its error is this fraction of it: 0.1% off then shows
NEGLIGIBLE = 1e-7  # with no gradient to compare it to, an error this small still shows flatness
TRACE = 1e-12  # what rounding leaves of a gradient that should be 0
MOST_TIED = 100  # equal elements that are searched for a hidden kink
DIRECTIONS = 2  # for each large input


class Probe(NamedTuple):
    """A claimed slope beside the measured one. Each array has an entry per row of weights."""

    position: int  # the first that it moves
    element: Element
    claimed: Array
    slope: Slope
    wrong: Array
    unresolved: Array  # too small to be measured to 0.1%
    blind: Array  # so uncertain that even a large gradient could hide


class Probes:
    """Measures `weights @ f` around `point`, against the gradients `claimed` for its rows."""

    def __init__(self, tested: Tested, point: Array, weights: Array, claimed: Array) -> None:
        self.tested, self.point, self.weights, self.claimed = tested, point, weights, claimed
        output = tested.values(point)
        self.shape, self.epsilon = output.shape, epsilon_of(output)
        self.centre, self.magnitudes = output.ravel().astype(float), abs(weights)
        self.largest = abs(claimed).max(axis=1)
        self.scales = [self.scales_of(span) for span in tested.spans.values()]
        self.rounding = np.array([item.rounding for item in tested.inputs])
        self.random = np.random.default_rng(0)
        self.elements: dict[int, Probe] = {}
        self.directions: list[Probe] = []
        self.ties: dict[float, Array] = {}
        self.skipped: list[Array] = []  # inputs on kinks, where directions prove nothing

    def survey(self, is_small: bool) -> None:
        """Check each array apart, lest a small gradient hide beside a large one. Scalars pool."""
        movable, spans = self.tested.movable, self.tested.spans.values()
        groups = [span.start + np.flatnonzero(movable[span]) for span in spans]
        scalars = np.array([group[0] for group in groups if group.size == 1], int)
        for positions in [scalars, *(group for group in groups if group.size > 1)]:
            if is_small or positions.size <= 5:
                self.each(positions)
            else:
                self.sample(positions)

    def each(self, positions: Array) -> None:
        for position in positions:
            self.element(position)

    def element(self, position: int) -> Probe:
        if position not in self.elements:
            probe = self.along(np.array([position]), np.ones(1))
            if probe.wrong.any() and (tie := self.tie(position) & probe.wrong).any():
                slope = probe.slope._replace(kink=probe.slope.kink | tie)
                probe = probe._replace(slope=slope, wrong=probe.wrong & ~tie)
            self.elements[position] = probe
        return self.elements[position]

    def tie(self, position: int) -> Array:
        """The rows with a kink that no single element shows, as in the median of (1, 1, 1).

        There the slopes of the equal elements do not add up to their slope together, and only
        the latter can be held against the claim.
        """
        number = self.point[position]
        if number not in self.ties:
            self.ties[number] = np.zeros(len(self.weights), bool)
            equal = np.flatnonzero(self.point == number)
            if 2 < equal.size <= MOST_TIED:
                whole = self.along(equal, np.ones(equal.size))
                parts = [self.along(one, np.ones(1)).slope for one in equal[:, None]]
                low, high, error, _ = np.sum(parts, axis=0)
                gap = np.maximum(low - whole.slope.high, whole.slope.low - high)
                allowed = error + whole.slope.error + RESOLUTION * equal.size * self.largest
                self.ties[number] = ~whole.wrong & (gap > allowed)
        return self.ties[number]

    def sample(self, positions: Array) -> None:
        """Check a large input at its most unusual elements, and along random directions."""
        numbers, claims = abs(self.point[positions]), abs(self.claimed[-1, positions])
        unusual = positions[[numbers.argmin(), numbers.argmax(), claims.argmax()]]
        failed = any(self.element(position).wrong.any() for position in unusual)
        for _ in range(0 if failed else DIRECTIONS):
            direction = random_weights(self.random, positions.size)
            probe = self.along(positions, direction)
            if probe.slope.kink.any():
                self.skipped.append(positions)
                return
            failed = probe.wrong.any()
            # One wrong element says more than the direction that led to it.
            if not (failed and self.narrow_down(positions, direction).wrong.any()):
                self.directions.append(probe)
            if failed:
                break
        if failed:  # a few more elements show the pattern of the slip
            self.each(self.random.choice(positions, 8))

    def narrow_down(self, positions: Array, direction: Array) -> Probe:
        """Halve a direction that failed until one element is left."""
        while positions.size > 1:
            half = positions.size // 2
            in_first = self.along(positions[:half], direction[:half]).wrong.any()
            keep = slice(half) if in_first else slice(half, None)
            positions, direction = positions[keep], direction[keep]
        return self.element(positions[0])

    def along(self, positions: Array, direction: Array) -> Probe:
        extent, residue = self.scales[self.tested.owner(positions[0])]
        # The mean size, taken so that it cannot overflow. A zero has no scale of its own.
        size = float(abs(self.point[positions] / positions.size).sum()) or extent
        terms = self.claimed[:, positions] * direction
        claimed = terms.sum(axis=1)
        # Tolerances follow one typical element, not the sum, so a large input hides no more.
        typical = abs(terms).mean(axis=1)
        counts = np.diff(positions.searchsorted(self.tested.starts))  # by input; positions ascend
        slack = CLOSE * typical + np.hypot.reduce(self.rounding * np.sqrt(counts))
        steepest = np.maximum(self.largest, np.hypot.reduce(terms, axis=1))
        floors = np.maximum(RESOLUTION * steepest, NEGLIGIBLE)

        slope = measure(partial(self.change, positions, direction), size, claimed, slack, floors)
        # Where the slope cancels or saturates to 0, rounding leaves a trace in a right claim.
        may_be_zero = (slope.low <= slope.error) & (slope.high >= -slope.error)
        slope = slope._replace(error=slope.error + residue + TRACE * may_be_zero)
        tolerance = slope.error + slack
        wrong = (claimed < slope.low - tolerance) | (claimed > slope.high + tolerance)
        if len(wrong) > 1 and slope.kink.any():
            wrong[-1] = False  # summed over outputs, kinks need not bracket the gradient
        reference = np.maximum(typical, slope.high - slope.low)
        is_flat = (typical == 0) & (slope.low == 0) & (slope.error <= NEGLIGIBLE)
        unresolved = ~wrong & ~is_flat & ~(slope.error <= RESOLUTION * reference)  # or NaN
        blind = unresolved & ~(slope.error <= floors.max())
        # An output that is steeper in this direction vouches for those with a mere trace of it.
        unresolved &= (typical == typical.max()) | ~(slope.error <= floors)
        element = self.tested.element(positions[0])
        element = element if positions.size == 1 else Element(element.name, None)
        return Probe(positions[0], element, claimed, slope, wrong, unresolved, blind)

    def scales_of(self, span: slice) -> tuple[float, Array]:
        """An input's magnitude, and what rounding may leave of a gradient that cancels to 0."""
        numbers = np.where(self.tested.movable[span], self.point[span], 0)
        extent = float(abs(numbers).max(initial=0)) or 1.0
        largest = abs(self.claimed[:, span] * (numbers / extent)).max(axis=1, initial=0)
        return extent, TRACE * largest

    def change(self, positions: Array, direction: Array, step: float) -> tuple[Array, Array]:
        """How far each weighted sum moves over a step, and how much of that may be rounding."""
        moved = self.point.copy()
        moved[positions] += step * direction
        try:
            output = self.tested.values(moved).ravel()
            change = output - self.centre  # before the weighted sum, which would round it away
        except (ValueError, ArithmeticError, IndexError, AssertionError):  # outside the domain
            change = np.full(self.centre.size, np.nan)
        lost = ~np.isfinite(change)
        change[lost] = 0
        rounding = self.magnitudes @ (self.epsilon * (abs(self.centre) + abs(change)))
        sums = self.weights @ change
        if lost.any():
            sums[self.magnitudes @ lost > 0] = np.nan
        return sums, rounding


def random_weights(random: np.random.Generator, size: int) -> Array:
    """Random in sign and size, but never near 0, so that every element counts."""
    return random.uniform(0.5, 1.5, size) * random.choice([-1.0, 1.0], size)
