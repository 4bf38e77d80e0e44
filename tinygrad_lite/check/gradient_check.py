"""`gradcheck`: is there a slope to measure, does the claim agree with it, and if not, why?"""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.check.compare import compare_gradients
from tinygrad_lite.check.function import Input, Tested, left_as_found, numbers_of, tested_function
from tinygrad_lite.check.probes import Probes, random_weights
from tinygrad_lite.check.report import GradcheckError, Report, listed, report_on
from tinygrad_lite.core import Array, Value
from tinygrad_lite.transforms.subgraph import nodes_between

AS_FLOATS = (
    "gradcheck checks integer inputs as floats. To pass on indices or labels as they are, close "
    "over them, wrap them in Value(..., requires_grad=False), or give None for them in grads=."
)
CUT_PATH = (
    "a path is left out: part of the computation leaves the graph. Look for .detach(), .data, "
    ".item(), .numpy() or no_grad"
)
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
    if len(inputs) == 1 and type(inputs[0]) is tuple and Value in map(type, inputs[0]):
        raise TypeError("gradcheck(f, (x, w)) is PyTorch's spelling; write gradcheck(f, x, w)")
    tested = tested_function(f, inputs, wrt, grads)
    has_integers = any(
        np.asarray(x).dtype.kind in "iu" for x in inputs if type(x) in (int, np.ndarray)
    )
    with left_as_found(f, wrt), np.errstate(all="ignore"):
        try:
            report, reached = check(tested, grad), 1
        except (IndexError, TypeError) as error:
            if has_integers:
                error.add_note(AS_FLOATS)
            raise
        while report and reached < order:
            reached += 1
            outputs = tested.values(tested.point).size
            tested = tested.derivative(random_weights(np.random.default_rng(reached), outputs))
            kinks, report = report.kinks, check(tested)
            report.kinks = list(dict.fromkeys(kinks + report.kinks))
            report.summary = f"at order {reached}, {report.summary}"
        if report.mismatches and grads is None:
            _blame_primitive(tested, report)
        elif report.mismatches:
            _blame_step(tested, report, grad)
    if has_integers and report.verdict == "unchecked":
        report.notes.append(AS_FLOATS)
    if raise_exception and not report:
        raise GradcheckError(report)
    return report


def _blame_primitive(tested: Tested, report: Report) -> None:
    """Check the operations behind the output one at a time, each on the numbers that it saw."""
    names = {mismatch.name for mismatch in report.mismatches}
    sources = [item.leaf.node for item in tested.inputs if item.name in names]
    with tested.at(tested.point):
        output = tested.call()
        nodes = nodes_between(sources, output.node) if isinstance(output, Value) else []
    suspects = [node for node in reversed(nodes) if node.inputs]
    tried: Counter[Any] = Counter()
    all_sound = True
    for node in sorted(suspects, key=lambda suspect: not suspect.op.custom):
        op = node.op
        tried[op] += 1
        if tried[op] > (10 if op.custom else 1):
            all_sound &= not op.custom
            continue
        params = {key: x for key, x in node.params.items() if key != "output" or op.custom}
        operands = list(node.args[: len(node.inputs)])
        for position in node.tracked_at:
            operands[position] = Value(operands[position], dtype=np.float64)
        inputs = [Input(f"input {at}", operands[at]) for at in node.tracked_at]
        alone = check(Tested(functools.partial(op, **params), inputs, operands))
        all_sound &= bool(alone) or not op.custom
        if alone.mismatches:
            report.primitive = op.name
            for mismatch in report.mismatches:
                mismatch.slip = alone.mismatches[0].slip
            report.notes.append(
                f"The rule of the primitive {op.name!r} is wrong for its "
                f"{alone.mismatches[0].name}, also when it is checked alone."
            )
            return
    for mismatch in report.mismatches if all_sound else ():  # then only the graph can be wrong
        mismatch.slip = CUT_PATH


def _blame_step(tested: Tested, report: Report, grad: Any) -> None:
    """A NumPy function usually runs on Values too, and its graph shows which path went wrong."""
    items = {item.name: item for item in tested.inputs}
    for mismatch in [one for one in report.mismatches if one.index is not None][:10]:
        item = items[mismatch.name]
        # Where the engine cannot follow the function, the slip told from the numbers stands.
        with contextlib.suppress(Exception), tested.at(tested.point):
            output = tested.call(on_values=True)
            (step,) = compare_gradients(output, {item.leaf: item.by_hand}, grad=grad).steps
            if np.isclose(step.right[mismatch.index], mismatch.measured, rtol=1e-3):
                mismatch.slip = step.slip or mismatch.slip
    if not all(mismatch.slip for mismatch in report.mismatches):
        report.notes.append("To find the step at fault, or several, use tg.compare_gradients.")


def check(tested: Tested, grad: Any = None) -> Report:
    output = tested.values(tested.point)
    if not (output.size and tested.point.size):
        return Report("unchecked", "the inputs or the output are empty, so nothing was compared.")
    if not tested.movable.any():
        return Report("non-finite", "every input is infinite, NaN or about to overflow.")
    if not np.isfinite(output).all():
        return Report(
            "non-finite",
            f"the function's value is not finite ({output[~np.isfinite(output)][0]}). Check at a "
            "point inside its domain. `with tg.trace_nan():` finds where a NaN is made.",
        )

    def repeats(times: int) -> bool:
        return all(np.array_equal(tested.values(tested.point), output) for _ in range(times))

    if repeats(1):
        report = _compare(tested, output, grad)
        if report or repeats(30):  # two runs can agree by chance
            return report
    return Report(
        "random",
        "two evaluations at the same point differ, so the function has no slope to measure. Turn "
        "dropout off with model.eval(), or call tg.seed(0) at the start of the function.",
    )


def _compare(tested: Tested, output: Array, grad: Any) -> Report:
    point, is_by_hand = tested.point, tested.inputs[0].by_hand is not None
    is_small = point.size <= min(MOST_ELEMENTS, max(20, MOST_WORK / (tested.work + 1)))
    weights = _given_weights(output, grad) if is_by_hand else _chosen_weights(output.size, is_small)
    try:
        claimed, unreached = tested.backward(point, weights)
    except Exception as error:
        return Report("mismatch", f"the backward pass raised {type(error).__name__}: {error}")
    probes = Probes(tested, point, weights, claimed)
    report = _measured(probes, is_small)
    if report and probes.skipped and not is_by_hand:
        # Just off its kinks the same rules run, and there directions do prove something.
        nudge = probes.random.uniform(1e-3, 2e-3, point.size) * np.where(point == 0, 1e-2, point)
        probes = Probes(tested, point + nudge, weights, tested.backward(point + nudge, weights)[0])
        kinks, report = report.kinks, _measured(probes, is_small)
        report.kinks = kinks
        report.notes.append("A large input sits on kinks, so it was checked just beside them.")
    elif report and 0 < sum(map(len, probes.skipped)) <= 5 * MOST_ELEMENTS:
        probes.each(np.concatenate(probes.skipped))
        return report_on(probes)
    if report and len(unreached) == len(tested.inputs):
        return Report(
            "unchecked",
            f"the output does not depend on {listed(unreached)}. The function gets copies of its "
            "inputs; list Values that it finds by itself in wrt=.",
        )
    if report and unreached:
        report.notes.append(f"The output does not depend on {listed(unreached)}.")
    if report and probes.skipped:
        name = tested.element(probes.skipped[0][0]).name
        report.verdict = "unchecked"
        report.summary = f"{name} is large and sits on kinks. Check a smaller or a random input."
    return report


def _measured(probes: Probes, is_small: bool) -> Report:
    if not np.isfinite(probes.claimed).all():
        row, at = np.argwhere(~np.isfinite(probes.claimed))[0]
        return Report(
            "non-finite",
            f"the gradient of {probes.tested.element(at)} is {probes.claimed[row, at]}, where the "
            f"input is {probes.point[at]:.6g}.",
        )
    probes.survey(is_small)
    return report_on(probes)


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
