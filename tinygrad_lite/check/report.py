"""What `gradcheck` found, and how its measurements are put into words."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tinygrad_lite.check.function import Element
from tinygrad_lite.check.probes import Probe, Probes
from tinygrad_lite.check.slips import jacobian_slip, pattern_slip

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


def listed(items: list[str] | list[Element], most: int = 6) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def report_on(probes: Probes, misshapen: list[Mismatch]) -> Report:
    tested = probes.tested
    count = tested.movable.sum()
    how = f"all {count} element(s)"
    if len(probes.elements) < count:
        how = f"{len(probes.directions)} random directions through {count:,} elements"
    report = Report("ok", f"the gradients match finite differences in {how}.")
    if count < tested.point.size:
        held = [tested.element(int(at)) for at in np.flatnonzero(~tested.movable)]
        report.notes.append(
            f"Not finite, or nearly so, and held fixed and not checked: {listed(held)}."
        )

    by_input: dict[int, dict[int, Probe]] = defaultdict(dict)
    for position, probe in sorted(probes.elements.items()):
        by_input[tested.owner(position)][position] = probe
        if probe.slope.kink.any():
            report.kinks.append(tested.element(position))
        elif probe.unresolved.any():
            report.unresolved.append(tested.element(position))
    for which, by_position in by_input.items():
        if any(probe.wrong.any() for probe in by_position.values()):
            report.mismatches.append(_worst_element(probes, which, by_position))
    for position, probe in probes.directions:
        if probe.wrong.any():
            name, row = tested.element(position).name, probe.wrong.argmax()
            claimed, measured = probe.claimed[row], probe.slope.low[row]
            text = f"{name}, along a random direction: {difference(claimed, measured)}"
            report.mismatches.append(Mismatch(name, None, claimed, measured, text))

    for mismatch in misshapen:  # its shape was mended, which may not have mended its numbers
        others = [other for other in report.mismatches if other.name != mismatch.name]
        mismatch.slip = mismatch.slip if len(others) == len(report.mismatches) else None
        report.mismatches = [*others, mismatch]

    blind = [str(tested.element(at)) for at, probe in probes.elements.items() if probe.blind.any()]
    vague: dict[str, float] = {}
    for position, probe in probes.directions:
        name = tested.element(position).name
        blind += [name] if probe.blind.any() and name not in blind else []
        if probe.unresolved.any():
            vague[name] = max(vague.get(name, 0), probe.slope.error.max())
    if report.mismatches:
        rank = {item.name: position for position, item in enumerate(tested.inputs)}
        report.mismatches.sort(key=lambda mismatch: rank[mismatch.name])
        names = list(dict.fromkeys(mismatch.name for mismatch in report.mismatches))
        report.verdict, report.summary = "mismatch", f"wrong gradient for {listed(names)}."
    elif blind:
        report.verdict = "unchecked"
        report.summary = (
            f"the slope at {listed(blind)} is below resolution: no step measures it well enough "
            "to tell right from wrong. Check at a more ordinary point, or scale the function."
        )
    elif vague:
        report.notes.append(
            f"Below resolution: a slip of under {max(vague.values()):.1g} in a single element of "
            f"{listed(list(vague))}."
        )
    return report


def _worst_element(probes: Probes, which: int, by_position: dict[int, Probe]) -> Mismatch:
    """Every array here has a row for each row of weights, and a column for each probe."""
    positions = list(by_position)
    low, high, error, kink = np.stack([probe.slope for probe in by_position.values()], axis=-1)
    wrong = np.stack([probe.wrong for probe in by_position.values()], axis=-1)
    claimed = probes.claimed[:, positions]
    measured = np.clip(claimed, low, high)

    only_last = len(wrong) > 1 and not wrong[:-1].any()
    rows = slice(None) if only_last or len(wrong) == 1 else slice(-1)
    gaps = np.where(wrong, abs(claimed - measured), 0)[rows]
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    element, worst = probes.tested.element(positions[column]), (row, column)

    text = f"{element}{_row_name(probes, int(row))}: {difference(claimed[worst], measured[worst])}"
    if kink[worst]:
        text += f", at a kink with one-sided slopes {low[worst]:.4g} and {high[worst]:.4g}"
    if len(positions) > 1:
        text += f"; {wrong.any(axis=0).sum()} of {len(positions)} elements measured are wrong"

    span, shape = probes.tested.spans[which], probes.tested.inputs[which].leaf.shape
    right = np.full(probes.claimed.shape, np.nan)  # NaN where it is not known
    right[:, positions] = np.where(kink, np.nan, np.where(abs(low) > error, low, 0))
    claimed_part, right_part = (a[rows, span].reshape(-1, *shape) for a in (probes.claimed, right))
    slip = pattern_slip(claimed_part, right_part, len(shape)) or jacobian_slip(
        claimed_part, right_part, probes.shape
    )
    slip = IGNORES_GRAD if only_last or _ignores_grad(probes, span) else slip
    return Mismatch(element.name, element.at, claimed[worst], measured[worst], text, slip)


def _ignores_grad(probes: Probes, span: slice) -> bool:
    claimed = probes.claimed[:, span]
    return bool(len(claimed) > 1 and claimed.any() and (claimed == claimed[0]).all())


def _row_name(probes: Probes, row: int) -> str:
    weights = probes.weights[row]
    if len(probes.weights) == 1 or weights.tolist() == [1]:
        return ""
    if weights.size == 1:
        return f", for an incoming grad of {weights[0]:g}"
    if np.count_nonzero(weights) > 1:
        return ", for a weighted sum of the outputs"
    return f", for {Element.of('output', row, probes.shape)}"
