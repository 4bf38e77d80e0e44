"""`gradcheck`: gradients against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.check.findings import report_on
from tinygrad_lite.check.report import Element, GradcheckError, Mismatch, Report, listed
from tinygrad_lite.check.sandbox import left_as_found
from tinygrad_lite.check.subject import Subject, numbers_of, subject_of
from tinygrad_lite.check.survey import Survey, random_weights
from tinygrad_lite.protocol.convert import Array

MOST_ELEMENTS = 1000  # that are checked one by one; fewer if the function is costly
MOST_WORK = 20_000  # elements times the operations in the function
MOST_OUTPUTS = 100  # that each get a backward pass of their own


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    wrt: Any = None,
    grads: Any = None,
    grad: Any = None,
    order: int = 1,
    raise_exception: bool = True,
) -> Report:
    """Check the gradients of `f(*inputs)` against finite differences, changing nothing.

    wrt              a Module, or leaves that `f` uses without taking them as arguments
    grads            gradients derived by hand, one for each input, to check in place of the
                     engine's; `f` may then be plain NumPy
    grad             with `grads`, the gradient that arrives at an output of several elements
    order            2 checks second derivatives as well, and so on
    raise_exception  False returns a falsy report in place of raising `GradcheckError`
    """
    if not callable(f):
        raise TypeError(
            "gradcheck evaluates a function many times, so it needs the function and not its "
            "result: write gradcheck(f, x), or gradcheck(lambda: loss(...), wrt=model)."
        )
    if order < 1 or (order > 1 and grads is not None):
        raise ValueError(f"gradcheck: order is 1 or more, and 1 with grads=, but got {order}")
    if grad is not None and grads is None:
        raise TypeError("gradcheck: grad= weights the output for grads=. Did you mean grads=[...]?")
    subject = subject_of(f, inputs, wrt, grads)
    with left_as_found(f, wrt), np.errstate(all="ignore"):
        report = check(subject, subject.point, grad)
        for reached in range(2, order + 1):
            if report:
                size = subject.values(subject.point).size
                subject = subject.derivative(random_weights(np.random.default_rng(reached), size))
                kinks, report = report.kinks, check(subject, subject.point)
                report.kinks = list(dict.fromkeys(kinks + report.kinks))
                report.summary = f"at order {reached}, {report.summary}"
    if raise_exception and not report:
        raise GradcheckError(report)
    return report


def check(subject: Subject, point: Array, grad: Any = None) -> Report:
    output = subject.values(point)
    if not (output.size and point.size):
        return Report("unchecked", "the inputs or the output are empty, so nothing was compared.")
    if not np.isfinite(output).all():
        return Report(
            "non-finite",
            f"the function's value is not finite ({output[~np.isfinite(output)][0]}). Check at a "
            "point inside its domain. `with tg.trace_nan():` finds where a NaN is made.",
        )
    # Two runs can agree by chance, so look harder before blaming the gradient.
    report = _randomness(subject, point, output, runs=1)
    if report is None:
        report = _compare(subject, point, output, grad)
    if not report and report.verdict != "random":
        random = _randomness(subject, point, output, runs=20)
        return report if random is None else random
    return report


def _randomness(subject: Subject, point: Array, output: Array, runs: int) -> Report | None:
    if all(np.array_equal(subject.values(point), output) for _ in range(runs)):
        return None
    return Report(
        "random",
        "two evaluations at the same point differ, so the function has no slope to measure. Turn "
        "dropout off with model.eval(), or call tg.seed(0) at the start of the function.",
    )


def _compare(subject: Subject, point: Array, output: Array, grad: Any) -> Report:
    is_small = point.size <= min(MOST_ELEMENTS, max(20, MOST_WORK / (subject.work + 1)))
    by_hand = subject.inputs[0].by_hand is not None
    rounding, unreached = np.zeros(point.size), []
    if by_hand:
        weights = _given_weights(output, grad)
        claimed = np.zeros((1, point.size))
        for item, span in zip(subject.inputs, subject.spans, strict=True):
            given = numbers_of(item.by_hand, f"gradcheck: the gradient of {item.name}")
            if given.shape != item.leaf.shape:
                text = f"{item.name} has shape {item.leaf.shape}, its gradient {given.shape}"
                return Report("mismatch", text, [Mismatch(item.name, None, np.nan, np.nan, text)])
            claimed[0, span] = given.ravel()
    else:
        weights = _chosen_weights(output.size, is_small)
        try:
            claimed, unreached = subject.backward(point, weights)
        except Exception as error:
            return Report("mismatch", f"the backward pass raised {type(error).__name__}: {error}")
    if not np.isfinite(claimed).all():
        row, position = np.argwhere(~np.isfinite(claimed))[0]
        which, index = subject.locate(position)
        return Report(
            "non-finite",
            f"the gradient of {Element(subject.inputs[which].name, index)} is "
            f"{claimed[row, position]}, where the input is {point[position]:.6g}.",
        )

    survey = Survey(subject, point, weights, claimed, rounding)
    for positions in _groups(subject):
        if is_small or positions.size <= 5 or not survey.sample(positions):
            for position in positions:
                survey.element(position)
    report = report_on(survey, output.shape)
    if report and len(unreached) == len(subject.inputs):
        return Report("unchecked", f"the output does not depend on {listed(unreached)}.")
    return report


def _groups(subject: Subject) -> list[Array]:
    """Each array is checked apart, lest a small gradient hide beside a large one. Scalars pool."""
    spans = [np.arange(span.start, span.stop) for span in subject.spans]
    scalars = np.array([span[0] for span in spans if span.size == 1], int)
    return [scalars, *(span for span in spans if span.size > 1)]


def _chosen_weights(outputs: int, is_small: bool) -> Array:
    """A row for each backward pass: the whole Jacobian if it is small, then a mixed row.

    The mixed row exposes a rule that ignores or distorts the gradient that it is given.
    """
    random = np.random.default_rng(1)
    if outputs == 1 or (is_small and outputs <= MOST_OUTPUTS):
        plain = np.eye(outputs)
    else:
        plain = abs(random_weights(random, outputs))
    mixed = random_weights(random, outputs)
    mixed[0] = -1.37
    return np.vstack([plain, mixed])


def _given_weights(output: Array, grad: Any) -> Array:
    weights = np.ones(output.shape) if grad is None else numbers_of(grad, "gradcheck: grad")
    if weights.shape != output.shape or (grad is None and output.size > 1):
        raise ValueError(
            f"gradcheck: the function's output has shape {output.shape}, but grads= are gradients "
            "of a single number. Return the loss alone, or pass the gradient that arrives at the "
            "output as grad=, in that shape."
        )
    return weights.reshape(1, -1).astype(float)
