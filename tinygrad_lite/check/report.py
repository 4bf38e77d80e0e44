"""What `gradcheck` found, and how its measurements are put into words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tinygrad_lite.check.function import Element, Input
from tinygrad_lite.check.probes import Probe, Probes
from tinygrad_lite.check.slips import jacobian_slip, mended_shape, pattern_slip

Verdict = Literal["ok", "mismatch", "non-finite", "random", "unchecked"]
IGNORES_GRAD = "the rule's result is not proportional to the incoming grad: multiply by it, once"


@dataclass
class Mismatch:
    """The worst element of an input whose gradient is wrong."""

    name: str
    index: tuple[int, ...] | None  # None if only a sum over many elements showed it
    claimed: float
    measured: float
    description: str
    slip: str | None = None


@dataclass(repr=False)
class Report:
    """True only if the verdict is "ok"."""

    verdict: Verdict
    summary: str
    mismatches: list[Mismatch] = field(default_factory=list)
    kinks: list[Element] = field(default_factory=list)
    unresolved: list[Element] = field(default_factory=list)
    primitive: str | None = None  # the primitive whose rule is wrong
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def __repr__(self) -> str:
        lines = []
        for mismatch in self.mismatches[:10]:
            lines.append(mismatch.description)
            if mismatch.slip:
                lines.append(f"  Likely slip: {mismatch.slip}.")
        if self.kinks:
            lines.append(
                f"Not differentiable here: {listed(self.kinks)}. At a kink, any gradient between "
                "the two one-sided slopes passes."
            )
        if self.unresolved:
            lines.append(
                f"Below resolution: {listed(self.unresolved)}. The slope is zero, or too small "
                "beside the output to be measured to 0.1%."
            )
        return "\n  ".join([f"gradcheck {self.verdict}: {self.summary}", *lines, *self.notes])


class GradcheckError(AssertionError):
    """A check that did not pass. `.report` holds the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def difference(claimed: float, right: float, source: str = "measured") -> str:
    error = f"{abs(claimed - right):.2g}"
    if 0 < abs(claimed - right) < abs(right):
        error += f", or {100 * abs(claimed / right - 1):.3g}%"
    return f"claimed {claimed + 0.0:.7g}, {source} {right + 0.0:.7g} (off by {error})"


def listed(items: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def report_on(probes: Probes) -> Report:
    tested, singles = probes.tested, [probes.elements[at] for at in sorted(probes.elements)]
    count = tested.movable.sum()
    how = f"all {count} element(s)"
    if len(singles) < count:
        how = f"{len(probes.directions)} random directions through {count:,} elements"
    report = Report("ok", f"the gradients match finite differences in {how}.")
    if held := [tested.element(int(at)) for at in np.flatnonzero(~tested.movable)]:
        report.notes = [
            f"Not finite, or nearly so, and held fixed and not checked: {listed(held)}."
        ]
    report.kinks = [probe.element for probe in singles if probe.slope.kink.any()]
    smooth = [probe for probe in singles if not probe.slope.kink.any()]
    report.unresolved = [probe.element for probe in smooth if probe.unresolved.any()]

    by_input: list[list[Probe]] = [[] for _ in tested.inputs]
    for probe in singles + probes.directions:
        by_input[tested.owner(probe.position)].append(probe)
    for item, found in zip(tested.inputs, by_input, strict=True):
        is_wrong, shape = any(probe.wrong.any() for probe in found), item.leaf.shape
        if item.by_hand is not None and (given := item.by_hand.shape) != shape:
            # Its shape was mended, which may not have mended its numbers.
            slip = None if is_wrong else mended_shape(item.by_hand, shape)[1]
            text = f"{item.name} has shape {shape}, but its gradient has shape {given}"
            report.mismatches.append(Mismatch(item.name, None, np.nan, np.nan, text, slip))
        elif is_wrong:
            report.mismatches.append(_worst(probes, item, found))

    if wrong := [mismatch.name for mismatch in report.mismatches]:
        report.verdict, report.summary = "mismatch", f"wrong gradient for {listed(wrong)}."
    elif blind := {x.element: None for x in singles + probes.directions if x.blind.any()}:
        report.verdict = "unchecked"
        report.summary = (
            f"the slope at {listed([*blind])} is below resolution: no step measures it well enough "
            "to tell right from wrong. Check at a more ordinary point, or scale the function."
        )
    elif vague := [probe for probe in probes.directions if probe.unresolved.any()]:
        error = max(probe.slope.error.max() for probe in vague)
        names = listed([*dict.fromkeys(probe.element for probe in vague)])
        report.notes.append(
            f"Below resolution: a slip of under {error:.1g} in a single element of {names}."
        )
    return report


def _worst(probes: Probes, item: Input, found: list[Probe]) -> Mismatch:
    """Every array here has a row for each row of weights, and a column for each probe."""
    singles = [probe for probe in found if probe.element.at is not None]
    found = singles if any(probe.wrong.any() for probe in singles) else found
    low, high, _, kink = np.stack([probe.slope for probe in found], axis=-1)
    claimed, wrong = np.stack([(probe.claimed, probe.wrong) for probe in found], axis=-1)
    measured = np.clip(claimed, low, high)

    # The last of several rows is there only to vary the incoming gradient.
    only_last = len(wrong) > 1 and not wrong[:-1].any()
    rows = slice(None) if only_last or len(wrong) == 1 else slice(-1)
    gaps = np.where(wrong, abs(claimed - measured), 0)[rows]
    worst = row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    element, numbers = found[column].element, difference(claimed[worst], measured[worst])
    if element.at is None:
        text = f"{element}, along a random direction: {numbers}"
        return Mismatch(*element, claimed[worst], measured[worst], text)

    text = f"{element}{_row_name(probes, int(row))}: {numbers}"
    if kink[worst]:
        text += f", at a kink with one-sided slopes {low[worst]:.4g} and {high[worst]:.4g}"
    if len(found) > 1:
        text += f"; {wrong.any(axis=0).sum()} of {len(found)} elements measured are wrong"
    slip = IGNORES_GRAD if only_last else _slip(probes, item, found, rows)
    return Mismatch(*element, claimed[worst], measured[worst], text, slip)


def _slip(probes: Probes, item: Input, singles: list[Probe], rows: slice) -> str | None:
    span = probes.tested.spans[item]
    claimed = probes.claimed[:, span]
    if len(claimed) > 1 and claimed.any() and (claimed == claimed[0]).all():
        return IGNORES_GRAD
    right = np.full(claimed.shape, np.nan)  # NaN where it is not known
    for probe in singles:
        low, _, error, kink = probe.slope
        slope = np.where(abs(low) > error, low, 0)
        right[:, probe.position - span.start] = np.where(kink, np.nan, slope)
    claimed, right = (x[rows].reshape(-1, *item.leaf.shape) for x in (claimed, right))
    pattern = pattern_slip(claimed, right, item.leaf.ndim)
    return pattern or jacobian_slip(claimed, right, probes.shape)


def _row_name(probes: Probes, row: int) -> str:
    weights = probes.weights[row]
    if len(probes.weights) == 1 or weights.tolist() == [1]:
        return ""
    if weights.size == 1:
        return f", for an incoming grad of {weights[0]:g}"
    if np.count_nonzero(weights) > 1:
        return ", for a weighted sum of the outputs"
    return f", for {Element.of('output', row, probes.shape)}"
