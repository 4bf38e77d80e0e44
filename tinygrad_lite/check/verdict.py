"""The steps of one check: is there a slope to measure, what is claimed, and do the two agree?"""

from typing import Any

import numpy as np

from tinygrad_lite.check.findings import report_on
from tinygrad_lite.check.report import Mismatch, Report, listed
from tinygrad_lite.check.slips import shape_slip
from tinygrad_lite.check.subject import Subject, epsilon_of, numbers_of
from tinygrad_lite.check.survey import Survey, random_weights
from tinygrad_lite.protocol.convert import Array

MOST_ELEMENTS = 1000  # that are checked one by one; fewer if the function is costly
MOST_WORK = 20_000  # elements times the operations in the function
MOST_OUTPUTS = 100  # that each get a backward pass of their own


def check(subject: Subject, grad: Any = None) -> Report:
    output = subject.values(subject.point)
    if not (output.size and subject.point.size):
        return Report("unchecked", "the inputs or the output are empty, so nothing was compared.")
    if not np.isfinite(output).all():
        return Report(
            "non-finite",
            f"the function's value is not finite ({output[~np.isfinite(output)][0]}). Check at a "
            "point inside its domain. `with tg.trace_nan():` finds where a NaN is made.",
        )

    def repeats(times: int) -> bool:
        return all(np.array_equal(subject.values(subject.point), output) for _ in range(times))

    if repeats(1):
        report = _compare(subject, output, grad)
        if report or repeats(30):  # two runs can agree by chance
            return report
    return Report(
        "random",
        "two evaluations at the same point differ, so the function has no slope to measure. Turn "
        "dropout off with model.eval(), or call tg.seed(0) at the start of the function.",
    )


def _compare(subject: Subject, output: Array, grad: Any) -> Report:
    is_small = subject.point.size <= min(MOST_ELEMENTS, max(20, MOST_WORK / (subject.work + 1)))
    if subject.inputs[0].by_hand is not None:
        return _compare_by_hand(subject, _given_weights(output, grad), is_small)
    weights = _chosen_weights(output.size, is_small)
    try:
        claimed, unreached = subject.backward(subject.point, weights)
    except Exception as error:
        return Report("mismatch", f"the backward pass raised {type(error).__name__}: {error}")
    survey = Survey(subject, subject.point, weights, claimed)
    report = _measured(survey, is_small)
    if report and survey.skipped:
        # Just off its kinks the same rules run, and there directions do prove something.
        nudge = survey.random.uniform(1e-3, 2e-3, subject.point.size)
        nearby = subject.point + nudge * np.where(subject.point == 0, 1e-2, subject.point)
        survey = Survey(subject, nearby, weights, subject.backward(nearby, weights)[0])
        kinks, report = report.kinks, _measured(survey, is_small)
        report.kinks = kinks
        report.notes.append("A large input sits on kinks, so it was checked just beside them.")
    if report and len(unreached) == len(subject.inputs):
        return Report(
            "unchecked",
            f"the output does not depend on {listed(unreached)}. The function gets copies of its "
            "inputs; list Values that it finds by itself in wrt=.",
        )
    if report and unreached:
        report.notes.append(f"The output does not depend on {listed(unreached)}.")
    return _unless_skipped(report, survey)


def _compare_by_hand(subject: Subject, weights: Array, is_small: bool) -> Report:
    claimed, rounding = np.zeros((2, 1, subject.point.size))
    misshapen = []
    for item, span in zip(subject.inputs, subject.spans, strict=True):
        given, shape = numbers_of(item.by_hand, f"gradcheck: grads of {item.name}"), item.leaf.shape
        if given.shape != shape:
            text = f"{item.name} has shape {shape}, but its gradient has shape {given.shape}"
            slip = shape_slip(given.shape, shape)
            misshapen.append(Mismatch(item.name, None, np.nan, np.nan, text, slip))
            continue
        claimed[0, span] = given.ravel()
        precision = max(item.epsilon, epsilon_of(given))
        rounding[0, span] = 20 * precision * abs(claimed[0, span]).max(initial=0)
    survey = Survey(subject, subject.point, weights, claimed, rounding[0])
    report = _measured(survey, is_small, misshapen)
    if report and 0 < sum(map(len, survey.skipped)) <= 5 * MOST_ELEMENTS:
        for position in np.concatenate(survey.skipped):
            survey.element(position)
        return report_on(survey, [])
    return _unless_skipped(report, survey)


def _measured(survey: Survey, is_small: bool, misshapen: list[Mismatch] | None = None) -> Report:
    subject = survey.subject
    if not np.isfinite(survey.claimed).all():
        row, position = np.argwhere(~np.isfinite(survey.claimed))[0]
        return Report(
            "non-finite",
            f"the gradient of {subject.element(position)} is {survey.claimed[row, position]}, "
            f"where the input is {survey.point[position]:.6g}.",
        )
    # Each array is checked apart, lest a small gradient hide beside a large one. Scalars pool.
    left_out = {mismatch.name for mismatch in misshapen or []}
    pairs = zip(subject.inputs, subject.spans, strict=True)
    groups = [np.arange(span.start, span.stop) for item, span in pairs if item.name not in left_out]
    scalars = np.array([group[0] for group in groups if group.size == 1], int)
    for positions in [scalars, *(group for group in groups if group.size > 1)]:
        if is_small or positions.size <= 5:
            for position in positions:
                survey.element(position)
        else:
            survey.sample(positions)
    return report_on(survey, misshapen or [])


def _unless_skipped(report: Report, survey: Survey) -> Report:
    if report and survey.skipped:
        name = survey.subject.element(survey.skipped[0][0]).name
        report.verdict = "unchecked"
        report.summary = f"{name} is large and sits on kinks. Check a smaller or a random input."
    return report


def _chosen_weights(outputs: int, is_small: bool) -> Array:
    """A row for each backward pass: the whole Jacobian if it is small, or else a random sum.

    A last row of negative weights exposes a rule that ignores or distorts its incoming gradient.
    """
    random = np.random.default_rng(1)
    if outputs == 1 or (is_small and outputs <= MOST_OUTPUTS):
        plain = np.eye(outputs)
    else:
        plain = abs(random_weights(random, outputs))
    return np.vstack([plain, -abs(random_weights(random, outputs)).round(2)])


def _given_weights(output: Array, grad: Any) -> Array:
    weights = np.ones(output.shape) if grad is None else numbers_of(grad, "gradcheck: grad")
    if weights.shape != output.shape or (grad is None and output.size > 1):
        raise ValueError(
            f"gradcheck: the function's output has shape {output.shape}, but grads= are gradients "
            "of a single number. Return the output alone, without a cache, and pass the gradient "
            "that arrives at it as grad=, in the same shape."
        )
    return weights.reshape(1, -1).astype(float)
