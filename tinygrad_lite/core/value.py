"""The user's handle on a Node: its numbers, its gradient, and the ways out of the graph."""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat, starmap
from typing import TYPE_CHECKING, Any, Never, Self

import numpy as np

from tinygrad_lite.core import hooks
from tinygrad_lite.core.convert import LARGE, Array, as_operand, private_copy
from tinygrad_lite.core.graph import Node, holds_nan, next_serial, quick_pass, topological_order
from tinygrad_lite.core.interpreters import current
from tinygrad_lite.core.loans import is_on_loan, settle, users_copy
from tinygrad_lite.core.masks import masked_pass, report_nan
from tinygrad_lite.core.operand import Numbers, Operand
from tinygrad_lite.spellings import refuse_call, refuse_conversion, refuse_keywords, refuse_tensor

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

NO_PARAMS: dict[str, Any] = {}
_allocate = object.__new__
# Each may veto taking a Node's numbers out. All threads obey them: a pool pickles in its own.
exit_guards: set[Callable[[Node], None]] = set()
_accumulating = threading.Lock()  # two threads that add to one leaf must not lose a gradient


class Value(Operand):
    """A scalar or tensor that remembers the operation that made it.

    `data` is a number, an array, or a list of them. A list of Values is stacked and keeps its
    graph. With `requires_grad=False` the Value is a constant. `label` is micrograd's `name`.
    """

    __slots__ = ("__sharing__", "__weakref__", "_frozen", "_out", "_shown_grad", "node")
    node: Node
    _out: Array  # set only if its Node holds `out` weakly; see ops/memory.py
    __sharing__: Any  # set only once it is a view, has one, or is written to; see ops/views.py

    def __init__(
        self, data: Numbers, name: str | None = None, *, requires_grad: bool = True,
        dtype: DTypeLike | None = None, label: str | None = None,
    ) -> None:  # fmt: skip
        source: Any = as_operand(data, "Value")
        if dtype is not None:
            source = as_operand(source.astype(dtype), "Value")
        if requires_grad and source.dtype.kind != "f":
            source = source.astype(np.float64)
        if requires_grad and is_tracked(source):  # stay in the graph, on a Node of its own
            self.node = (source.copy() if isinstance(data, Value) else source).node.shared()
        else:
            numbers = unwrapped(source) if isinstance(source, Value) else private_copy(source)
            self.node = record(numbers).node
        self.node.tracked = requires_grad
        if (name := label if name is None else name) is not None:
            self.named(name)

    def backward(self, grad: Numbers | None = None, **unknown: Never) -> None:
        """Add this Value's gradient to `.grad` of every leaf behind it.

        A Value with several elements needs `grad`, the weight of each element.
        """
        if unknown:
            refuse_keywords("backward", unknown)
        seed, interpreter = seed_for(self, grad, "backward"), current()
        self._leave()  # `.grad` holds plain numbers, so this is a way out of the graph too
        order = topological_order(self.node)
        totals = quick_pass(order, seed)
        if totals is None:
            totals = masked_pass(order, seed)
            if spoiled := [node for node in order if not node.inputs and holds_nan(totals[node])]:
                report_nan(order, seed, spoiled)

        # Nothing is stored until every rule has run, so a failure changes no gradient.
        with _accumulating:
            for node in order:  # a leaf accumulates, and a computed Value shows the latest pass
                if not node.inputs and (earlier := interpreter.read(node, "grad")) is not None:
                    totals[node] = earlier + totals[node]
            write_all(zip(totals, repeat("grad"), totals.values()))

    @property
    def grad(self) -> NDArray[Any] | None:
        """None until computed, then a NumPy scalar or array of this Value's shape and dtype."""
        interpreter = current()
        grad = interpreter.read(self.node, "grad")
        if type(grad) is np.ndarray and grad is not getattr(self, "_shown_grad", None):
            # Rules pass one array on to many Nodes, so each gets its own when it is first read.
            grad = self._shown_grad = users_copy(grad, self.node) if grad.shape else grad[()]
            interpreter.write(self.node, "grad", grad)
        return grad

    @grad.setter
    def grad(self, new: Numbers | None) -> None:
        if new is not None:
            self._require_leaf(".grad")
            if issubclass(type(new), (int, float)) and new == 0:  # a stand-in passes `isinstance`
                out = self.node.out
                new = np.zeros(out.shape, out.dtype) if out.shape else out.dtype.type(0)
            else:
                new = self._conformed(new, ".grad")
        current().write(self.node, "grad", new)

    @property
    def data(self) -> NDArray[Any]:
        """The numbers. Writing to a leaf's changes it from now on, and no earlier graph."""
        node, numbers = self.node, self._take_out()
        if type(numbers) is not np.ndarray:
            return numbers
        if not is_on_loan(node):
            node.loan = node.out, users_copy(numbers, node)
        return node.loan[1]

    @data.setter
    def data(self, new: Numbers) -> None:
        self._require_leaf(".data")
        node = self.node
        if node.loan and is_on_loan(node) and node.loan[1] is new:
            return  # `p.data -= step` hands the loan back
        current().write(node, "out", self._conformed(new, ".data"))

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this Value. Set it on a leaf to freeze or thaw it."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        self._require_leaf(".requires_grad")
        if tracked and self.dtype.kind != "f":
            settle(self.node)
            self.node.out = self.node.out.astype(np.float64)
        self._frozen = is_trainable(self)
        current().write(self.node, "tracked", bool(tracked))

    @property
    def name(self) -> str | None:
        """What pictures and explanations call it."""
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    label = name

    def named(self, name: str) -> Self:
        """Set the name that pictures and explanations show, and return this same Value."""
        if not isinstance(name, str):
            raise TypeError(f"a Value's name is text, not {name!r}. For a vector, pass one list.")
        self.node.name = name
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis. A scalar's is ()."""
        return self.node.out.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        refuse_call("size", ".shape, or .shape[axis]")
        return self.node.out.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self.node.out.dtype

    def detach(self) -> Value:
        """The same numbers as a constant, through which no gradient flows."""
        return Value(self, self.name, requires_grad=False)

    def item(self) -> float:
        """The one number in this Value, as a Python number."""
        if self.size != 1:
            raise ValueError(
                f".item() needs one number, but the shape is {self.shape}. Use .numpy() for all."
            )
        return self._take_out().item()

    def numpy(self) -> NDArray[Any]:
        """A copy of the numbers, as a NumPy array."""
        return np.array(self._take_out())

    def tolist(self) -> Any:
        """The numbers as nested Python lists."""
        return self.numpy().tolist()

    def _leave(self) -> None:
        if exit_guards and self.node.tracked:
            for guard in list(exit_guards):
                guard(self.node)

    def _take_out(self) -> Array:
        node = self.node
        self._leave()
        if not current().plain:
            return np.asarray(unwrapped(self))[()]  # a stand-in refuses
        if node.loan and is_on_loan(node) and not node.inputs:
            return node.loan[1]  # to settle would make `p.data[i]` cost n
        return node.out

    def _implicit_exit(self, how: str) -> Any:
        if self.node.tracked:
            refuse_conversion()
            raise TypeError(
                f"{how} would cut a tracked Value from its graph. To keep the gradient, use "
                "NumPy's functions (np.exp, not math.exp), join Values with tg.array or np.stack, "
                "and fill tg.zeros in place of np.zeros. To take the numbers out on purpose, use "
                ".item() or .numpy()."
            )
        return unwrapped(self)

    def __float__(self) -> float:
        return float(self._implicit_exit("float(), a math function or storing into an array"))

    def __int__(self) -> int:
        return int(self._implicit_exit("int()"))

    def __index__(self) -> int:
        return operator.index(self._implicit_exit("Use as an integer"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._implicit_exit("round()"), digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._implicit_exit("np.array or np.asarray"), dtype=dtype)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"a Value of shape {self.shape} is neither true nor false. Use .any() or .all(), "
                "or np.where to choose element by element."
            )
        return bool(unwrapped(self))

    def __format__(self, spec: str) -> str:
        numbers = unwrapped(self)
        if spec and type(numbers) is np.ndarray:
            return np.array2string(numbers, formatter={"all": lambda number: format(number, spec)})
        return format(numbers, spec) if spec else repr(self)

    def __repr__(self) -> str:
        opening = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(unwrapped(self)), separator=", ", prefix=opening)]
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        if self.dtype != np.float64:
            parts.append(f"dtype={self.dtype}")
        if not self.requires_grad:
            parts.append("requires_grad=False")
        return f"{opening}{', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles keep the numbers, name and gradient, but no history."""
        fields = {"name": self.name, "_tracked": self.node.tracked}
        fields |= {"frozen": is_trainable(self), "severed": bool(self.node.inputs)}
        numbers, grad = self.numpy()[()], private_copy(self.node.grad)
        return _restore, (type(self), numbers, grad), (getattr(self, "__dict__", None), fields)

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        attributes, fields = state
        self.node.tracked, self._frozen = fields["_tracked"], fields.get("frozen", False)
        if fields.get("severed"):  # as a constant, it would drop its part of a gradient in silence
            grad, self.node = self.node.grad, hooks.severed(self).node
            self.node.grad = grad
        self.node.name = fields["name"]
        if attributes:
            vars(self).update(attributes)

    def _conformed(self, new: Any, where: str) -> Array:
        """A private copy of `new` with this Value's shape and, for floats, its dtype."""
        if type(new) is type(self.node.out) is np.float64:
            return new
        new = as_operand(new, where)
        if isinstance(new, Value):
            new = new._implicit_exit(f"Passing it as {where}")
        if new.shape != self.shape:
            raise ValueError(
                f"{where} must have the Value's shape {self.shape}, but got {new.shape}. "
                "Reshape it, or fill the Value with np.full(v.shape, c)."
            )
        return new.astype(self.dtype) if self.dtype.kind == "f" else private_copy(new)

    def _require_leaf(self, attribute: str) -> None:
        if self.node.inputs:
            raise AttributeError(
                f"{attribute} of a computed Value is read-only. Change the leaves and compute it "
                "again, or start a new leaf with Value(v.numpy())."
            )

    def _has_aliases(self) -> bool:
        # A subclass, such as Parameter, is held by name somewhere. So is a leaf in training.
        is_held = type(self) is not Value or (not self.node.inputs and self.node.grad is not None)
        return is_held or self.shape != ()


def record(
    out: Array, op: Any = None, inputs: tuple[Any, ...] = (), tracked_at: tuple[int, ...] = (),
    args: tuple[Array, ...] = (), params: dict[str, Any] = NO_PARAMS,
) -> Value:  # fmt: skip
    """A new Node, and a Value for it. Every Node is made here."""
    value = _allocate(Value)
    value.node = node = Node()
    node.out, node.op, node.params = out, op, params
    node.inputs, node.tracked_at, node.args = inputs, tracked_at, args
    node.serial, node.tracked = next_serial(), tracked_at != ()
    node.name = node.grad = node.loan = node.call = None
    if type(out) is np.ndarray and out.nbytes >= LARGE and tracked_at:
        value.node, value._out = hooks.lean_node(value), out
    return value


def value_of(node: Node, kind: type[Value] = Value) -> Value:
    """A new handle on `node`."""
    value = _allocate(kind)
    value.node = node.shared()
    return value


def is_tracked(operand: Array) -> bool:
    return isinstance(operand, Value) and operand.node.tracked


def is_trainable(value: Value) -> bool:
    """Is it a leaf that is tracked, or that was until it was frozen?"""
    return not value.node.inputs and (value.node.tracked or getattr(value, "_frozen", False))


def unwrapped(operand: Array) -> Array:
    """A Value's current numbers, uncopied and outside the graph. Anything else as it is."""
    if not isinstance(operand, Value):
        return operand
    if operand.node.loan:
        settle(operand.node)
    return current().read(operand.node, "out")


def write_all(changes: Iterable[tuple[Any, str, Any]]) -> None:
    """Write to lasting state. The loop runs in C, where no Ctrl-C can stop it halfway."""
    deque(starmap(current().write, changes), maxlen=0)


def seed_for(output: Value, grad: Any, caller: str) -> Array:
    """Where a backward pass starts: 1 for a single number, or the caller's `grad`."""
    if not is_tracked(output):
        refuse_tensor(caller, output)
        raise ValueError(
            f"{caller}: the output is not a tracked Value, so it has no gradient. Compute it from "
            "a Value with requires_grad=True, outside tg.no_grad() and without .detach()."
        )
    if grad is not None:
        return output._conformed(grad, f"grad in {caller}")
    out = output.node.out
    if out.size != 1:
        raise ValueError(
            f"{caller}: the output has shape {out.shape}, but a gradient needs a single number. "
            "Reduce it with .sum() or .mean(), or pass grad= with a weight for each element."
        )
    return np.ones(out.shape, out.dtype) if out.shape else out.dtype.type(1)


def _restore(kind: type[Value], data: Array, grad: Array | None) -> Value:
    """Saved pickles name this function."""
    node = record(as_operand(data, "Value")).node  # joblib passes memory maps
    node.grad = None if grad is None else as_operand(grad, ".grad")
    return value_of(node, kind)
