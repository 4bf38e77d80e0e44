"""From a survey's measurements to a report."""

from collections import defaultdict

import numpy as np

from tinygrad_lite.check.report import Element, Mismatch, Report, difference, listed
from tinygrad_lite.check.slips import jacobian_slip, pattern_slip
from tinygrad_lite.check.survey import Probe, Survey

IGNORES_GRAD = "the rule's result is not proportional to the incoming grad: multiply by it, once"


def report_on(survey: Survey, misshapen: list[Mismatch]) -> Report:
    subject = survey.subject
    how = f"all {subject.point.size} element(s)"
    if len(survey.elements) < subject.point.size:
        how = f"{len(survey.directions)} random directions through {subject.point.size:,} elements"
    report = Report("ok", f"the gradients match finite differences in {how}.", list(misshapen))

    by_input: dict[int, dict[int, Probe]] = defaultdict(dict)
    for position, probe in sorted(survey.elements.items()):
        by_input[subject.owner(position)][position] = probe
        if probe.slope.kink.any():
            report.kinks.append(subject.element(position))
        elif probe.unresolved.any():
            report.unresolved.append(subject.element(position))
    for which, probes in by_input.items():
        if any(probe.wrong.any() for probe in probes.values()):
            report.mismatches.append(_worst_element(survey, which, probes))
    for position, probe in survey.directions:
        if probe.wrong.any():
            name, row = subject.element(position).name, probe.wrong.argmax()
            claimed, measured = probe.claimed[row], probe.slope.low[row]
            text = f"{name}, along a random direction: {difference(claimed, measured)}"
            report.mismatches.append(Mismatch(name, None, claimed, measured, text))

    blind = [str(subject.element(at)) for at, probe in survey.elements.items() if probe.blind.any()]
    vague: dict[str, float] = {}
    for position, probe in survey.directions:
        name = subject.element(position).name
        blind += [name] if probe.blind.any() and name not in blind else []
        if probe.unresolved.any():
            vague[name] = max(vague.get(name, 0), probe.slope.error.max())
    if report.mismatches:
        rank = {item.name: position for position, item in enumerate(subject.inputs)}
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


def _worst_element(survey: Survey, which: int, probes: dict[int, Probe]) -> Mismatch:
    """Every array here has a row for each row of weights, and a column for each probe."""
    positions = list(probes)
    low, high, error, kink = np.stack([probe.slope for probe in probes.values()], axis=-1)
    wrong = np.stack([probe.wrong for probe in probes.values()], axis=-1)
    claimed = survey.claimed[:, positions]
    measured = np.clip(claimed, low, high)

    only_last = len(wrong) > 1 and not wrong[:-1].any()
    rows = slice(None) if only_last or len(wrong) == 1 else slice(-1)
    gaps = np.where(wrong, abs(claimed - measured), 0)[rows]
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    element, worst = survey.subject.element(positions[column]), (row, column)

    text = f"{element}{_row_name(survey, int(row))}: {difference(claimed[worst], measured[worst])}"
    if kink[worst]:
        text += f", at a kink with one-sided slopes {low[worst]:.4g} and {high[worst]:.4g}"
    if len(positions) > 1:
        text += f"; {wrong.any(axis=0).sum()} of {len(positions)} elements measured are wrong"

    span, shape = survey.subject.spans[which], survey.subject.inputs[which].leaf.shape
    right = np.full(survey.claimed.shape, np.nan)  # NaN where it is not known
    right[:, positions] = np.where(kink, np.nan, np.where(abs(low) > error, low, 0))
    claimed_part, right_part = (a[rows, span].reshape(-1, *shape) for a in (survey.claimed, right))
    slip = pattern_slip(claimed_part, right_part, len(shape)) or jacobian_slip(
        claimed_part, right_part, survey.shape
    )
    slip = IGNORES_GRAD if only_last or _ignores_grad(survey, span) else slip
    return Mismatch(element.name, element.at, claimed[worst], measured[worst], text, slip)


def _ignores_grad(survey: Survey, span: slice) -> bool:
    claimed = survey.claimed[:, span]
    return bool(len(claimed) > 1 and claimed.any() and (claimed == claimed[0]).all())


def _row_name(survey: Survey, row: int) -> str:
    weights = survey.weights[row]
    if len(survey.weights) == 1 or weights.tolist() == [1]:
        return ""
    if weights.size == 1:
        return f", for an incoming grad of {weights[0]:g}"
    if np.count_nonzero(weights) > 1:
        return ", for a weighted sum of the outputs"
    return f", for {Element.of('output', row, survey.shape)}"
