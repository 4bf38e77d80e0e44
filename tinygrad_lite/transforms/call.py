"""One call of a user's function, recorded on fresh nodes."""

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np

from tinygrad_lite.core import (
    Array,
    Node,
    Value,
    as_operand,
    current,
    is_tracked,
    private_copy,
    unwrapped,
)
from tinygrad_lite.core.graph import next_serial, topological_order
from tinygrad_lite.core.value import exit_guards, value_of
from tinygrad_lite.ops.labels import labelled_like
from tinygrad_lite.ops.views import Scope
from tinygrad_lite.recording import Recording
from tinygrad_lite.spellings import refuse_conversion
from tinygrad_lite.trees import flatten, unflatten

Argnums = int | tuple[int, ...]


class Call(Recording, Scope):
    """Runs `function`, with each leaf of the arguments at `argnums` replaced by a new node.

    New nodes keep nested calls apart: in `grad(lambda y: x * y)(x)` the argument `y` is not the
    `x` that the function closes over, although they hold the same number.
    """

    def __init__(
        self,
        caller: str,
        function: Callable[..., Any],
        argnums: Argnums,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        super().__init__(True)
        self.caller, self.outer = caller, current()
        self.start = next_serial()  # a Value older than this comes from outside the call

        positions = self._positions(argnums, len(args))
        single = isinstance(argnums, int)
        chosen = [args[position] for position in positions]
        leaves, self.in_structure = flatten(chosen[0] if single else tuple(chosen))
        leaves = [self._fresh(leaf) for leaf in leaves]
        self.inputs, self.since = [value_of(leaf.node) for leaf in leaves], next_serial()
        fresh = unflatten(self.in_structure, leaves)
        arguments = list(args)
        for position, argument in zip(positions, [fresh] if single else fresh, strict=True):
            arguments[position] = argument

        self.nodes = {value.node for value in self.inputs}
        self._independent: WeakSet[Node] = WeakSet()  # or a loop that logs each step would cost n²
        exit_guards.add(self._refuse_exit)
        try:
            with self:
                leaves, self.out_structure = flatten(function(*arguments, **kwargs))
        except ValueError as error:
            # NumPy answers our refusal of `array[i] = v` with "setting an array element with a
            # sequence", since a Value can be indexed.
            if "tg.zeros" not in str(error.__cause__):
                raise
            raise self.refusal(
                "a plain NumPy array cannot hold a tracked Value. Make the array that you fill "
                "with tg.zeros or tg.ones, or build it with tg.array."
            ).with_traceback(error.__traceback__) from None
        finally:
            exit_guards.discard(self._refuse_exit)
        self.outputs = [self._output(leaf) for leaf in leaves]

    def refusal(self, reason: str) -> Exception:
        return TypeError(f"{self.caller}: {reason}")

    def _positions(self, argnums: Argnums, count: int) -> list[int]:
        wanted = (argnums,) if isinstance(argnums, int) else argnums
        positions = [at % count for at in wanted if -count <= at < count]
        if len(set(positions)) != len(wanted):
            raise TypeError(
                f"{self.caller}: argnums={argnums} must name different arguments among the {count} "
                "passed by position. Count from 0, and do not pass those arguments by keyword."
            )
        return positions

    def _fresh(self, leaf: Any) -> Any:
        numbers = as_operand(leaf, f"{self.caller}: an argument to differentiate")
        return labelled_like(leaf, Value(self.from_outside(numbers)))

    def from_outside(self, operand: Array) -> Array:
        """What the caller passed: a tracked Value if a graph is being recorded, else numbers."""
        return operand if is_tracked(operand) and self.outer.recording else unwrapped(operand)

    def _output(self, leaf: Any) -> Array:
        if leaf is None:
            raise TypeError(f"{self.caller}: the function returned None. Is `return` missing?")
        return as_operand(leaf, f"{self.caller}: the function's result")

    def _refuse_exit(self, node: Node) -> None:
        behind = topological_order(node, since=self.start, seen=self._independent)
        if not self.nodes.isdisjoint(behind):
            self._independent.clear()
            refuse_conversion()
            raise TypeError(
                f"{self.caller}: the function takes numbers out of a Value that depends on its "
                "argument (by .item(), .numpy(), .data, .backward(), a copy, a pickle or a "
                "Parameter), so the derivative would miss that dependence. Keep computing with the "
                "Value, using tg.gradients for an inner derivative, or call .detach() first to "
                "hold it constant."
            )

    def is_nested(self, order: list[Node]) -> bool:
        """Might the result be differentiated? `order` lists the output's Nodes, oldest first."""
        closes_over_a_value = bool(order) and order[0].serial < self.start
        is_linked = closes_over_a_value or any(node.inputs for node in self.nodes)
        return is_linked and self.outer.recording


def hand_over(result: Array, as_value: bool) -> Any:
    """A result that is the caller's alone: a Value, or else plain NumPy."""
    if as_value:
        return value_of(result.node) if is_tracked(result) else Value(result, requires_grad=False)
    numbers = unwrapped(result)
    return private_copy(numbers[()] if type(numbers) is np.ndarray else numbers)
