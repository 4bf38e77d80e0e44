"""The slope of a function along a line, by finite differences, with an estimate of its error.

No one step suits every function: a long one feels the curvature, and a short one drowns in
rounding. So steps are tried until one settles the matter, which is nearly always the first.
Every array here holds one entry for each output of the function.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinygrad_lite.core import Array

CLOSE = 1e-5  # slopes this near each other, relatively, are the same slope
FIRST_STEP = 4e-6
STEP_RATIO = 7.3  # not a round number, so that two steps never round the same way
FLAT_STEP = 7e-8  # over a shorter one, mere rounding to float32 would look flat
EPSILON = float(np.finfo(float).eps)
SAFETY = 4  # an error is only estimated, so allow this many times as much

# How much the outputs change over a step, and how much of that may be rounding.
Change = Callable[[float], tuple[Array, Array]]


class Slope(NamedTuple):
    """`low` and `high` differ only at a kink, where they are the two one-sided slopes."""

    low: Array
    high: Array
    error: Array
    kink: Array


class Stencil(NamedTuple):
    """What the points at ±1 and ±2 steps say."""

    step: Array
    central: Array
    left: Array
    right: Array
    roughness: Array  # how far the five points are from a parabola, as a slope
    rounding: Array
    movement: Array


def measure(change: Change, size: float, claimed: Array, slack: Array, floor: Array) -> Slope:
    """The slope at step 0, for an input whose magnitude is `size`.

    A clean estimate within `slack` of `claimed` needs no second opinion.
    An output that does not move is flat, if rounding could hide no slope above `floor`.
    """
    slope, error = np.full((2, claimed.size), np.nan)
    quick = Slope(slope, slope, error, np.zeros(claimed.size, bool))  # filled in as outputs settle
    stencils: list[Stencil] = []
    too_short = 0.0
    for step in _steps(size):
        if step < too_short:
            continue
        new = _stencil(change, step)
        stencils.append(new)
        if (np.maximum(new.movement / step, abs(claimed)) <= new.rounding).all():
            too_short = max(too_short, step)  # only rounding shows, and would at any shorter step
        agrees = (abs(new.central - claimed) <= slack) & (new.roughness <= slack)
        flat = (new.movement == 0) & (new.rounding <= floor) & (step > FLAT_STEP * max(size, 1))
        agrees &= np.where(claimed == 0, flat, new.movement > 0)
        # After the likeliest few, two steps that agree and are far from the claim also settle it.
        spread = abs(new.central - stencils[0].central) + new.roughness + new.rounding
        differs = (spread < CLOSE * abs(new.central)) & (abs(new.central - claimed) > 100 * spread)
        settled = np.isnan(slope) & (agrees | (differs & (len(stencils) >= 5)))
        slope[settled] = new.central[settled]
        error[settled] = np.where(agrees, 0, SAFETY * spread)[settled]
        if not np.isnan(slope).any():
            return quick
    thorough = _weigh(sorted(stencils, key=lambda stencil: stencil.step[0]), claimed)
    return Slope(*(np.where(np.isnan(slope), *pair) for pair in zip(thorough, quick, strict=True)))


def _steps(size: float) -> list[float]:
    """Steps in proportion to the input, as log needs, and to 1, as sin needs. Likeliest first."""
    small, large = sorted((size, 1.0))
    powers = sorted(range(-9, 7), key=lambda power: abs(power - 0.1))
    steps = [FIRST_STEP * large * STEP_RATIO**power for power in powers]
    if small < large / 100:
        others = [FIRST_STEP * small * STEP_RATIO**power for power in powers]
        if size < 1e-8:  # the usual first step would stride over everything of that size
            steps, others = others, steps
        low, high = min(steps) / 2, max(steps) * 2
        steps += [step for step in others if not low < step < high]
    exact = [(size + step) - size for step in steps]  # the step that the addition really takes
    return [step for step in exact if step > 0]


def _stencil(change: Change, step: float) -> Stencil:
    changes, roundings = zip(*(change(times * step) for times in (-2, -1, 1, 2)), strict=True)
    far_left, left, right, far_right = changes
    near, far = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
    bend = (far_left + far_right - 4 * (left + right)) / (2 * step)
    return Stencil(
        step=np.full(near.shape, step),
        central=near + (near - far) / 3,  # Richardson: the errors in step² cancel
        left=(left - far_left) / step,  # without the centre, so that they hold beside a jump too
        right=(far_right - right) / step,
        roughness=abs(near - far) + abs(bend),
        rounding=np.fmax.reduce(roundings) / step,
        movement=np.fmax.reduce(np.abs(changes)),
    )


def _weigh(stencils: list[Stencil], claimed: Array) -> Slope:
    """The best estimate from all the steps, which come shortest first."""
    table = Stencil(*np.stack(stencils, axis=1))
    noise = table.rounding + _hidden_noise(table) / table.step
    central, error = _best(table.central, table.roughness + noise)
    (left, left_error), (right, right_error) = _best(table.left, noise), _best(table.right, noise)
    # Where one side is outside the function's domain, the other speaks alone.
    side_error = np.where(np.isnan(left), 0, left_error) + np.where(np.isnan(right), 0, right_error)
    low, high = np.fmin(left, right), np.fmax(left, right)
    kink = (error > 100 * side_error) & ~np.isnan(low)
    # With a kink close by, the side that faces away from it can still confirm the claim.
    for side, its_error in ((left, left_error), (right, right_error)):
        confirms = (abs(claimed - side) <= its_error) & (abs(claimed - central) <= error)
        confirms &= its_error < error
        central, error = np.where(confirms, side, central), np.where(confirms, its_error, error)
    return Slope(
        np.where(kink, low, central),
        np.where(kink, high, central),
        np.where(kink, side_error, error),
        kink,
    )


def _hidden_noise(table: Stencil) -> Array:
    """Rounding that the output's size does not betray, as in cos(x) − 1, which cancels.

    It shows as scatter at the shortest steps that move the output at all. But scatter that is
    large is a jump, and scatter that grows with the step is a kink nearby.
    """
    moved = table.movement > 0
    rank = moved * moved.cumsum(axis=0)
    scatter = np.nan_to_num((table.roughness + _drift(table.central)) * table.step)
    first, second, third, fourth = ((scatter * (rank == n)).max(axis=0) for n in (1, 2, 3, 4))
    noise = np.max([first, second, third], axis=0)
    is_small = noise < 1e-5 * np.fmax.reduce(table.movement)
    noise = np.where(is_small & (fourth < 20 * np.maximum(first, second)), noise, 0)
    # In a saturated function little else is left, but what cancelled was of the order of 1.
    early = np.maximum(first, second)
    return np.maximum(noise, np.where(early < 20 * EPSILON, early, 0))


def _drift(estimates: Array) -> Array:
    """How far each estimate is from that of the next longer step."""
    return abs(np.diff(estimates, axis=0, append=np.nan))


def _best(estimates: Array, errors: Array) -> tuple[Array, Array]:
    """Move to longer steps while they are more precise and agree with the shorter ones.

    Precision alone would mislead: over a step of 10⁶, a sine looks very precisely flat.
    """
    best, least = np.full(estimates.shape[1], np.nan), np.full(estimates.shape[1], np.inf)
    for estimate, error in zip(estimates, SAFETY * (errors + _drift(estimates)), strict=True):
        better = (error < least) & ~(abs(estimate - best) > error + least)
        best, least = np.where(better, estimate, best), np.where(better, error, least)
    return best, least
