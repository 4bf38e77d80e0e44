"""Which slopes to measure: every element of a small problem, random directions of a large one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tinygrad_lite.check.differences import CLOSE, Slope, measure
from tinygrad_lite.check.subject import Subject, epsilon_of
from tinygrad_lite.protocol.convert import Array

RESOLUTION = 5e-4  # a slope is resolved if its error is this fraction of it: 0.1% off then shows
NEGLIGIBLE = 1e-7  # with no gradient to compare it to, an error this small still shows flatness
DIRECTIONS = 2  # for each large input


class Probe(NamedTuple):
    """A claimed slope beside the measured one. Each array has an entry per row of weights."""

    claimed: Array
    slope: Slope
    wrong: Array
    unresolved: Array  # too small to be measured to 0.1%
    blind: Array  # so uncertain that even a large gradient could hide


class Survey:
    """Measures `weights @ f` around `point`, against the gradients `claimed` for its rows.

    `rounding` is the error that each claimed element may owe to a short float type.
    """

    def __init__(
        self, subject: Subject, point: Array, weights: Array, claimed: Array, rounding: Array = 0.0
    ) -> None:
        self.subject, self.point, self.weights = subject, point, weights
        self.claimed, self.rounding = claimed, np.broadcast_to(rounding, point.shape)
        output = subject.values(point)
        self.shape, self.epsilon = output.shape, epsilon_of(output)
        self.centre, self.magnitudes = output.ravel().astype(float), abs(weights)
        self.largest = abs(claimed).max(axis=1)
        self.random = np.random.default_rng(0)
        self.elements: dict[int, Probe] = {}
        self.directions: list[tuple[int, Probe]] = []  # each with a position that it moves
        self.skipped: list[Array] = []  # inputs on kinks, where directions prove nothing

    def element(self, position: int) -> Probe:
        if position not in self.elements:
            self.elements[position] = self.along(np.array([position]), np.ones(1))
        return self.elements[position]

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
                self.directions.append((positions[0], probe))
            if failed:
                break
        if failed:  # a few more elements show the pattern of the slip
            for position in self.random.choice(positions, 8):
                self.element(position)

    def narrow_down(self, positions: Array, direction: Array) -> Probe:
        """Halve a direction that failed until one element is left."""
        while positions.size > 1:
            half = positions.size // 2
            in_first = self.along(positions[:half], direction[:half]).wrong.any()
            keep = slice(half) if in_first else slice(half, None)
            positions, direction = positions[keep], direction[keep]
        return self.element(positions[0])

    def along(self, positions: Array, direction: Array) -> Probe:
        move = np.zeros(self.point.size)
        move[positions] = direction
        size = float(abs(self.point[positions]).mean()) or self.size_around(positions[0])
        terms = self.claimed[:, positions] * direction
        claimed = terms.sum(axis=1)
        # Tolerances follow one typical element, not the sum, so a large input hides no more.
        typical = abs(terms).mean(axis=1)
        slack = CLOSE * typical + np.hypot.reduce(self.rounding[positions], initial=0)
        floor = np.maximum(RESOLUTION * self.largest, NEGLIGIBLE / max(size, 1))

        slope = measure(lambda step: self.change(step * move), size, claimed, slack, floor)
        tolerance = slope.error + slack
        wrong = (claimed < slope.low - tolerance) | (claimed > slope.high + tolerance)
        if len(wrong) > 1 and slope.kink.any():
            wrong[-1] = False  # under weights of both signs, kinks no longer bracket the gradient
        reference = np.maximum(typical, slope.high - slope.low)
        unresolved = ~wrong & (slope.error > RESOLUTION * reference)
        return Probe(claimed, slope, wrong, unresolved, unresolved & (slope.error > floor))

    def size_around(self, position: int) -> float:
        """A zero has no scale of its own, so it takes that of its input."""
        span = self.subject.spans[self.subject.owner(position)]
        return float(abs(self.point[span]).max()) or 1.0

    def change(self, move: Array) -> tuple[Array, Array]:
        try:
            output = self.subject.values(self.point + move).ravel()
            change = output - self.centre  # before the weighted sum, which would round it away
        except (ValueError, ArithmeticError, IndexError, AssertionError):  # outside the domain
            output = change = np.full(self.centre.size, np.nan)
        lost = ~np.isfinite(change)
        rounding = self.epsilon * np.where(lost, 0, np.maximum(abs(output), abs(self.centre)))
        # Outputs that stayed put add no error, unless none moved: then all may hide a change.
        moved = self.magnitudes @ (rounding * (change != 0))
        rounding = np.where(moved > 0, moved, self.magnitudes @ rounding)
        change = self.weights @ np.where(lost, 0, change)
        return np.where(self.magnitudes @ lost > 0, np.nan, change), rounding


def random_weights(random: np.random.Generator, size: int) -> Array:
    """Random in sign and size, but never near 0, so that every element counts."""
    return random.uniform(0.5, 1.5, size) * random.choice([-1.0, 1.0], size)
