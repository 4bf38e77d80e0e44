"""A graph whose numbers follow its leaves, for the live page.

The function runs on the compiler's stand-ins, and its graph is then analysed like any other. So
each gradient, factor and product comes out as a stand-in, with a program that computes it.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tinygrad_lite.compiler import JitError, jit
from tinygrad_lite.compiler.tracer import Caught, Tracer
from tinygrad_lite.core import Array, Node, Operand, Value
from tinygrad_lite.core.graph import topological_order
from tinygrad_lite.recording import Recording

MOST_NUMBERS = 4000  # in all the Nodes of a live graph


class Fixed(Exception):
    """The page cannot be live, for this reason."""


def at_first(numbers: Array) -> Array:
    """The numbers that a stand-in starts with. They may guide what is shown, but not be shown."""
    return getattr(numbers, "sample", numbers)


def always(truth: Any) -> bool:
    """Is it true, whatever a page does to the leaves?"""
    return not isinstance(truth, Operand) and bool(truth)


@contextlib.contextmanager
def tracing(function: Callable[[], Value], order: list[Node]) -> Iterator[tuple[Tracer, Value]]:
    """Trace `function`, whose graph is `order`, and what the block does with its result."""
    if sum(node.out.size for node in order) > MOST_NUMBERS:
        raise Fixed(f"its graph holds more than {MOST_NUMBERS:,} numbers.")
    if not all(node.out.size for node in order):
        raise Fixed("an array in its graph is empty.")
    try:
        with Recording(True):
            jit(function).prepare()
            with Tracer() as tracer, np.errstate(all="ignore"):
                output = function()
                _require_same_graph(order, topological_order(output.node), tracer)
                yield tracer, output
    except JitError as refusal:
        raise Fixed(str(refusal).removeprefix("jit: ")) from None
    except Caught:
        raise Fixed("the function's operations depend on its numbers.") from None


def _require_same_graph(order: list[Node], traced: list[Node], tracer: Tracer) -> None:
    if [node.op for node in traced] != [node.op for node in order]:
        raise Fixed("the function's operations depend on its numbers.")
    if any(a is not b and not a.inputs for a, b in zip(order, traced, strict=True)):
        raise Fixed("the function makes its own leaves. Make them outside it.")
    outside = {*order} & {*traced}
    if any(getattr(x, "inputs", ()) for x in [*outside, *(x.owner for x in tracer.program.reads)]):
        raise Fixed("the function uses a Value that was computed outside it. Compute it inside.")
