"""`gradcheck`: its arguments, and the search for the cause once a check has failed."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.check.compare import compare_gradients
from tinygrad_lite.check.report import GradcheckError, Report
from tinygrad_lite.check.sandbox import left_as_found
from tinygrad_lite.check.subject import Input, Subject, subject_of
from tinygrad_lite.check.survey import random_weights
from tinygrad_lite.check.verdict import check
from tinygrad_lite.core.gradients import nodes_between
from tinygrad_lite.core.value import Value

AS_FLOATS = (
    "gradcheck checks integer inputs as floats. To pass on indices or labels as they are, close "
    "over them, wrap them in Value(..., requires_grad=False), or give None for them in grads=."
)
CUT_PATH = (
    "a path is left out: part of the computation leaves the graph. Look for .detach(), .data, "
    ".item(), .numpy() or no_grad"
)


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
    if len(inputs) == 1 and type(inputs[0]) is tuple and Value in map(type, inputs[0]):
        raise TypeError("gradcheck(f, (x, w)) is PyTorch's spelling; write gradcheck(f, x, w)")
    subject = subject_of(f, inputs, wrt, grads)
    has_integers = any(
        np.asarray(x).dtype.kind in "iu" for x in inputs if type(x) in (int, np.ndarray)
    )
    with left_as_found(f, wrt), np.errstate(all="ignore"):
        try:
            report, reached = check(subject, grad), 1
        except (IndexError, TypeError) as error:
            if has_integers:
                error.add_note(AS_FLOATS)
            raise
        while report and reached < order:
            reached += 1
            outputs = subject.values(subject.point).size
            subject = subject.derivative(random_weights(np.random.default_rng(reached), outputs))
            kinks, report = report.kinks, check(subject)
            report.kinks = list(dict.fromkeys(kinks + report.kinks))
            report.summary = f"at order {reached}, {report.summary}"
        if report.mismatches and grads is None:
            _blame_primitive(subject, report)
        elif report.mismatches:
            _blame_step(subject, report, grad)
    if has_integers and report.verdict == "unchecked":
        report.notes.append(AS_FLOATS)
    if raise_exception and not report:
        raise GradcheckError(report)
    return report


def _blame_primitive(subject: Subject, report: Report) -> None:
    """Check the operations behind the output one at a time, each on the numbers that it saw."""
    names = {mismatch.name for mismatch in report.mismatches}
    with subject.at(subject.point) as output:
        sources = [item.leaf for item in subject.inputs if item.name in names]
        nodes = nodes_between(sources, output) if isinstance(output, Value) else []
    suspects = [(node, node._op) for node in reversed(nodes) if node._inputs and node._op]
    tried: Counter[Any] = Counter()
    for node, op in sorted(suspects, key=lambda suspect: not suspect[1].custom):
        tried[op] += 1
        if tried[op] > (10 if op.custom else 1):
            continue
        operands = list(node._args)
        for position in node._tracked_at:
            operands[position] = Value(operands[position], dtype=np.float64)
        inputs = [Input(f"input {at}", operands[at]) for at in node._tracked_at]
        alone = check(Subject(functools.partial(op, **node._static), inputs, operands))
        if alone.mismatches:
            report.primitive = op.name
            for mismatch in report.mismatches:
                mismatch.slip = alone.mismatches[0].slip
            report.notes.append(
                f"The rule of the primitive {op.name!r} is wrong for its "
                f"{alone.mismatches[0].name}, also when it is checked alone."
            )
            return
    for mismatch in report.mismatches:
        mismatch.slip = CUT_PATH


def _blame_step(subject: Subject, report: Report, grad: Any) -> None:
    """A NumPy function usually runs on Values too, and its graph shows which path went wrong."""
    items = {item.name: item for item in subject.inputs}
    for mismatch in report.mismatches[:10]:
        item = items[mismatch.name]
        # Where the engine cannot follow the function, the slip told from the numbers stands.
        with contextlib.suppress(Exception), subject.on_values().at(subject.point) as output:
            (step,) = compare_gradients(output, {item.leaf: item.by_hand}, grad=grad).steps
            if np.isclose(step.right[mismatch.index], mismatch.measured, rtol=1e-3):
                mismatch.slip = step.slip or mismatch.slip
    if not all(mismatch.slip for mismatch in report.mismatches):
        report.notes.append("To find the step at fault, or several, use tg.compare_gradients.")
