"""`compare_gradients`: marking a backward pass that was derived by hand, step by step."""

import functools
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tinygrad_lite.check.causes import Edges
from tinygrad_lite.check.function import Element, epsilon_of, numbers_of
from tinygrad_lite.check.report import difference, listed
from tinygrad_lite.check.slips import mended_shape
from tinygrad_lite.core import Array, Node, Value
from tinygrad_lite.core.graph import Totals, backpropagate, topological_order
from tinygrad_lite.core.masks import MaskedPass
from tinygrad_lite.core.value import seed_for
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.views import require_unchanged, require_whole_gradient


@dataclass
class Step:
    """One gradient. A consequence is off only because the steps before it were."""

    name: str
    right: Array
    status: Literal["right", "wrong", "consequence"] = "right"
    description: str = ""
    slip: str | None = None


@dataclass(repr=False)
class Comparison:
    """The steps in the order of the backward pass. True if all are right."""

    steps: list[Step]

    @property
    def first_wrong(self) -> Step | None:
        return next((step for step in self.steps if step.status == "wrong"), None)

    def __bool__(self) -> bool:
        return self.first_wrong is None

    def __repr__(self) -> str:
        wrong = [step.name for step in self.steps if step.status == "wrong"]
        lines = [f"All {len(self.steps)} step(s) are right."]
        if wrong:
            others = f" Also wrong in their own right: {listed(wrong[1:])}." if wrong[1:] else ""
            lines = [f"The first wrong step is {wrong[0]}.{others}"]
        width = max(len(step.name) for step in self.steps)
        for step in self.steps:
            mark = "WRONG" if step.status == "wrong" else step.status
            lines.append(f"{step.name:{width}}  {mark} {step.description}".rstrip())
            if step.slip:
                lines.append(f"{'':{width}}  Likely slip: {step.slip}.")
        return "\n  ".join(lines)


@np.errstate(all="ignore")
def compare_gradients(
    output: Value,
    by_hand: Mapping[Any, Any],
    *,
    grad: Any = None,
    names: Mapping[str, Any] | Module | None = None,
    rtol: float = 1e-5,
    decimals: int | None = None,
) -> Comparison:
    """Mark `{a Value or its name: its gradient, ...}` against the engine's, changing nothing.

    grad      the gradient that arrives at an `output` of several elements
    names     a dict such as `locals()`, or a Module, for Values that have no name
    rtol      the relative error allowed
    decimals  for work on paper, the number of decimals that each number was rounded to
    """
    seed = seed_for(output, grad, "compare_gradients")
    order = topological_order(output.node)
    claims, labels = _claims(output, set(order), by_hand, names)

    def backward(passed_on: Callable[..., Array], operands: Any = None) -> Totals:
        """What arrives at each node, when each hands on `passed_on(node, what arrived)`."""
        send = MaskedPass(operands)
        return backpropagate(order, seed, lambda x, g, *rest: send(x, passed_on(x, g), *rest))

    right = backward(lambda node, total: total)
    # Jiggling every gradient shows how much rounding each is open to, cancellation included.
    epsilon = max(map(epsilon_of, [*claims.values(), *right.values()]))
    jiggle = functools.partial(np.random.default_rng(0).normal, 1, epsilon**0.75)
    jiggled = [backward(lambda node, g: g * jiggle(g.shape)) for _ in range(3)]
    # Going on from each claim shows what the next should be, were its own step done right.
    usable = {
        node: claim.reshape(node.out.shape)
        for node, claim in claims.items()
        if np.squeeze(claim).shape == np.squeeze(node.out).shape
    }
    carried = backward(usable.get)

    # On paper, the forward pass is rounded too.
    half_unit, on_paper = 0.0, []
    if decimals is not None:
        half_unit, rounded = 0.5 * 10.0**-decimals, functools.partial(_rounded, decimals)
        on_paper = [carried, backward(usable.get, rounded)]

    def gaps(node: Node, claim: Array, expected: list[Array]) -> Array:
        """How far a claim lies outside the span of what is expected, rounding aside."""
        noise = np.max([abs(totals[node] - right[node]) for totals in jiggled], axis=0)
        nearest = np.clip(claim, np.min(expected, axis=0), np.max(expected, axis=0))
        largest = np.max(abs(nearest), initial=0, where=np.isfinite(nearest))
        allowed = rtol * abs(nearest) + np.nan_to_num(noise) + 4 * epsilon * largest + half_unit
        gap = abs(claim - nearest)
        agrees = (claim == nearest) | ((gap <= allowed) & np.isfinite(gap))
        return np.where(agrees, 0, np.nan_to_num(gap, nan=np.inf))

    def follows(node: Node, claim: Array, expected: list[Array]) -> bool:
        """A NaN that an earlier step passed on is no new mistake."""
        passed_on = np.isnan(claim) & np.isnan(expected[0])
        return not np.where(passed_on, 0, gaps(node, claim, expected)).any()

    def mark(node: Node, causes: list[str]) -> Step:
        step, claim, expected = Step(labels[node], right[node]), claims[node], carried[node]
        worked = [totals[node] for totals in on_paper]
        if claim.shape != node.out.shape:
            mended, slip = mended_shape(claim, node.out.shape)
            step.status, step.slip = "wrong", slip
            step.description = f"shape {claim.shape}, should be {node.out.shape}"
            if gaps(node, mended, [expected, *worked]).any():
                step.slip = None
        elif not gaps(node, claim, [step.right, *([] if causes else worked)]).any():
            return step
        elif causes and follows(node, claim, [expected, *worked]):
            step.status, step.description = "consequence", f"of {listed(causes)}"
        else:
            is_spoiled = not np.isfinite(expected).all()  # then nothing follows from those steps
            wanted = step.right if is_spoiled else expected
            worst = Element.of(step.name, gaps(node, claim, [wanted]).argmax(), node.out.shape)
            given = f"even given your {listed(causes)}, " if causes and not is_spoiled else ""
            numbers = difference(claim[worst.at], wanted[worst.at], "should be")
            step.status, step.description = "wrong", f"{given}at {worst}: {numbers}"
            # Rounding blurs every pattern, and past a point any slip would seem to fit.
            near = max(rtol, 1e-4, 2 * half_unit / abs(claim - expected).max())
            if near < 0.2:
                step.slip = Edges(node, order, carried, usable, labels).slip_in(claim, near)
        return step

    steps = []
    behind: dict[Node, dict[str, None]] = {}  # the wrong steps that reach each node, in order
    for node in reversed(order):
        causes = behind.pop(node, {})
        if node in claims:
            steps.append(mark(node, list(causes)))
            if steps[-1].status != "consequence":
                causes = {} if steps[-1].status == "right" else causes | {steps[-1].name: None}
        for parent in node.parents if causes else ():
            behind.setdefault(parent, {}).update(causes)
    return Comparison(steps)


def _claims(
    output: Value, graph: set[Node], by_hand: Any, names: Any
) -> tuple[Totals, dict[Node, str]]:
    """The gradient claimed for each Node, and what to call those that have a name."""
    if not (isinstance(by_hand, Mapping) and by_hand):
        raise TypeError("compare_gradients takes a dict from Values to gradients: {w: dw, b: db}")
    named = names.named_parameters() if isinstance(names, Module) else (names or {}).items()
    given = {name: value for name, value in named if isinstance(value, Value)}
    labels = {}
    for name, held in given.items():
        with suppress(ValueError):  # locals() may hold a view that a write has made unreadable
            labels[held.node] = held.name or name
    called: dict[Any, Node | None] = {}
    for node in (node for node in graph if node.name):
        called[node.name] = None if node.name in called else node  # a shared name is no key
    claims = {}
    for number, (key, claim) in enumerate(by_hand.items(), 1):
        value: Any = given.get(key, key)
        require_unchanged(value, output, "compare_gradients")
        found = value.node if isinstance(value, Value) else called.get(key)
        if found is None:
            raise TypeError(
                f"compare_gradients: each key is a Value, or the name of just one, not {key!r}. "
                "For the names of variables, pass names=locals()."
            )
        require_whole_gradient(found, "compare_gradients")
        name = labels.setdefault(found, found.name or f"entry {number}")
        if found not in graph:
            raise ValueError(
                f"compare_gradients: the output was not computed from {name}, or {name} is not "
                "tracked. Use the Values of the same forward pass."
            )
        claim = numbers_of(claim, f"compare_gradients: the gradient of {name}")
        claims[found] = claim if claim.dtype.kind == "f" else claim.astype(float)
    return claims, labels


def _rounded(decimals: int, node: Node) -> tuple[Array, ...]:
    """The result and inputs of `node` as written down. Leaves and constants were given."""
    pairs = zip((node, *node.inputs), (node.out, *node.args), strict=False)
    return tuple(np.round(x, decimals) if source and source.inputs else x for source, x in pairs)
