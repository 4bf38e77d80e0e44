"""One call of a user's function, recorded on fresh nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core.mode import current_mode, using
from tinygrad_lite.core.value import Value, is_tracked, next_serial, unwrapped
from tinygrad_lite.protocol.convert import Array, as_operand, private_copy
from tinygrad_lite.protocol.tables import labels_met
from tinygrad_lite.trees import flatten, unflatten

Argnums = int | tuple[int, ...]


class Call:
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
        self.caller, self.mode = caller, current_mode()
        self.start = next_serial()  # a Value older than this comes from outside the call

        positions = self._positions(argnums, len(args))
        single = isinstance(argnums, int)
        chosen = [args[position] for position in positions]
        leaves, self.in_structure = flatten(chosen[0] if single else tuple(chosen))
        self.inputs = [self._fresh_node(leaf) for leaf in leaves]
        fresh = unflatten(self.in_structure, self.inputs)
        arguments = list(args)
        for position, argument in zip(positions, [fresh] if single else fresh, strict=True):
            arguments[position] = argument

        self._dependent = {node._serial for node in self.inputs}
        self._independent: set[int] = set()  # serial numbers, which keep no graph alive
        outer_labels = labels_met.set({})
        try:
            with using(recording=True, on_exit=self._refuse_exit):
                leaves, self.out_structure = flatten(function(*arguments, **kwargs))
        finally:
            labels_met.reset(outer_labels)
        self.outputs = [self._output(leaf) for leaf in leaves]

    def _positions(self, argnums: Argnums, count: int) -> list[int]:
        wanted = (argnums,) if isinstance(argnums, int) else argnums
        positions = [at % count for at in wanted if -count <= at < count]
        if len(set(positions)) != len(wanted):
            raise TypeError(
                f"{self.caller}: argnums={argnums} must name different arguments among the {count} "
                "passed by position. Count from 0, and do not pass those arguments by keyword."
            )
        return positions

    def _fresh_node(self, leaf: Any) -> Value:
        leaf = as_operand(leaf, f"{self.caller}: an argument to differentiate")
        return Value(self.from_outside(leaf))

    def from_outside(self, operand: Array) -> Array:
        """What the caller passed: a tracked Value if a graph is being recorded, else numbers."""
        if isinstance(operand, Value) and not (operand._tracked and self.mode.recording):
            return operand._read()
        return operand

    def _output(self, leaf: Any) -> Array:
        if leaf is None:
            raise TypeError(f"{self.caller}: the function returned None. Is `return` missing?")
        return as_operand(leaf, f"{self.caller}: the function's result")

    def _refuse_exit(self, value: Value) -> None:
        if self._depends_on_inputs(value):
            raise TypeError(
                f"{self.caller}: the function takes numbers out of a Value that depends on its "
                "argument (by .item(), .numpy(), .data, .backward(), a copy or a Parameter), so "
                "the derivative would miss that dependence. Keep computing with the Value, using "
                "tg.gradients for an inner derivative, or call .detach() first to hold it constant."
            )
        if self.mode.on_exit is not None:  # an enclosing call has arguments of its own
            self.mode.on_exit(value)

    def _depends_on_inputs(self, value: Value) -> bool:
        """Nodes found not to are remembered, or a loop that logs each step would cost n²."""
        pending, seen = [value], set()
        while pending:
            node = pending.pop()
            serial = node._serial
            if serial in self._dependent:
                return True
            if serial > self.start and serial not in seen and serial not in self._independent:
                seen.add(serial)
                pending += [node._inputs[at] for at in node._tracked_at]
        self._independent |= seen
        return False

    def is_nested(self, order: list[Value]) -> bool:
        """Might the result be differentiated? `order` lists the output's nodes, oldest first."""
        if not self.mode.recording:
            return False
        closes_over_a_value = bool(order) and order[0]._serial < self.start
        return closes_over_a_value or any(node._inputs for node in self.inputs)


def hand_over(result: Array, as_value: bool) -> Any:
    """A result that is the caller's alone: a Value, or else plain NumPy."""
    if as_value:
        return result if is_tracked(result) else Value(result, requires_grad=False)
    numbers = unwrapped(result)
    return private_copy(numbers[()] if type(numbers) is np.ndarray else numbers)
