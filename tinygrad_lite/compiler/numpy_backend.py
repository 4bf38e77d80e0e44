"""The NumPy back end: one line for each operation, writing into buffers that every call reuses."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import SIGNS, forward_call, loop_dtypes
from tinygrad_lite.compiler.frame import Body
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.compiler.source import Namespace, as_tuple
from tinygrad_lite.ops.choices import where

SMALL = 4096  # below this many elements, the cost of a call matters more than its arithmetic


def takes_out(node: Variable) -> bool:
    """Can it write into a buffer?"""
    return bool(node.shape and (node.op.ufunc or node.op.reduces))


def storage_of(program: Program) -> dict[Variable, set[Variable]]:
    """For each array, the inputs and buffer-filling operations whose memory it may share."""
    storage = {node: {node} for node in program.inputs() if node.shape}
    for node in program.instructions:
        if takes_out(node):
            storage[node] = {node}
        elif node.shape and node.op.aliases:
            storage[node] = storage.get(node.args[0], set())
    return storage


def new_buffer(shape: tuple[int, ...], dtype: Any, order: tuple[int, ...] | None) -> Any:
    return np.empty(shape, dtype).transpose(np.argsort(order)) if order else np.empty(shape, dtype)


class Emitter:
    def __init__(self, program: Program, names: Namespace, variables: dict[Variable, str]) -> None:
        self.program, self.names, self.variables = program, names, variables
        self.storage = storage_of(program)
        # State lives on after the call, so its arrays are new each time.
        self.lasting = {
            o for cell in program.writes if cell.node for o in self.storage.get(cell.node, ())
        }
        self.last_use: dict[Variable, int] = {}
        for at, node in enumerate(program.instructions):
            for arg in (node, *node.args):
                self.last_use.update(dict.fromkeys((arg, *self.storage.get(arg, ())), at))
        for node in program.outputs():
            self.last_use.update(dict.fromkeys((node, *self.storage.get(node, ())), -1))
        self.buffers: dict[str, tuple[Any, ...]] = {}  # the arguments of `new_buffer` for each
        self.free: dict[Any, list[str]] = defaultdict(list)  # names to reuse, by what they hold
        self.lines: list[str] = []

    def body(self) -> Body:
        dying = defaultdict(list)
        for node, at in self.last_use.items():
            if node.op:
                dying[at].append(node)
        lines = self.lines
        for at, node in enumerate(self.program.instructions):
            # An elementwise result may overwrite an input, unless a view of it is read as well.
            in_place = node.op.ufunc and node.op.elementwise
            early = [
                n for n in dying[at] if in_place and n in node.args and self.only_view(n, node)
            ]
            self.release(early)
            lines.append(self.statement(node))
            self.release([n for n in dying[at] if n not in early])

        outputs = {node: self.refer(node) for node in self.program.outputs()}
        # The caller may write to an argument, or to an array that `.grad` has handed out.
        callers = {argument.node for argument in self.program.arguments}
        callers |= {cell.node for cell in self.program.reads if cell.attribute == "grad"}
        for cell in self.program.writes:
            if cell.node and callers & self.storage.get(cell.node, set()):
                outputs[cell.node] = f"{self.refer(cell.node)}.copy()"
        if not self.buffers:
            return Body(lines, outputs)
        layouts = list(self.buffers.values())
        # Each call that is under way, in whatever thread, has a set of buffers to itself.
        pool = self.names.bind([], "idle")
        allocate = self.names.bind(lambda: tuple(new_buffer(*one) for one in layouts), "allocate")
        opening = [
            "try:",
            f"    buffers = {pool}.pop()",
            "except IndexError:",
            f"    buffers = {allocate}()",
            f"{as_tuple(list(self.buffers))} = buffers",
        ]
        return Body(opening + lines, outputs, closing=[f"{pool}.append(buffers)"])

    def only_view(self, owner: Variable, user: Variable) -> bool:
        return all(arg is owner or owner not in self.storage.get(arg, ()) for arg in user.args)

    def release(self, nodes: list[Variable]) -> None:
        for node in nodes:
            variable = self.variables[node]
            self.free[self.buffers.get(variable)].append(variable)

    def claim(self, node: Variable, layout: tuple[Any, ...] | None) -> str:
        self.variables[node] = self.take(layout)
        return self.variables[node]

    def take(self, layout: tuple[Any, ...] | None) -> str:
        if self.free[layout]:
            variable = self.free[layout].pop()
        else:
            variable = self.names.fresh("buffer" if layout else "v")
            if layout:
                self.buffers[variable] = layout
        return variable

    def refer(self, node: Variable, dtype: Any = None, as_array: bool = False) -> str:
        """An expression for `node`. A constant number is converted to `dtype` ahead of time."""
        if node.constant is None:
            return self.variables[node]
        if node.shape or dtype is None or dtype.kind != "f":
            return self.names.literal(node.constant)
        with np.errstate(all="ignore"):
            number = np.array(node.constant, dtype)
        return self.names.number(number if as_array else number[()])

    def statement(self, node: Variable) -> str:
        if not takes_out(node):
            expression = self.expression(node)
            return f"{self.claim(node, None)} = {expression}"
        call = self.array_call(node)
        if node in self.lasting:
            return f"{self.claim(node, None)} = {call})"
        # By position `out` is quicker, but NumPy takes it only by name in some calls.
        keyword = "out=" if node.op.reduces or node.op.chooses else ""
        return f"{call}, {keyword}{self.claim(node, (node.stored_shape, node.dtype, node.order))})"

    def ufunc_operand(self, arg: Variable, dtype: Any) -> str:
        """A ufunc takes twice as long with a Python float as with a 0-d array."""
        if arg.kind is not float or arg.constant is not None or dtype.kind != "f":
            return self.refer(arg, dtype, as_array=True)
        holder = self.take(layout := ((), dtype, None))
        self.lines.append(f"{holder}[()] = {self.refer(arg)}")
        self.free[layout].append(holder)  # the next line uses it, and has no other scalar
        return holder

    def array_call(self, node: Variable) -> str:
        """A call that lacks its closing bracket, so that `out` can follow."""
        names, first = self.names, node.args[0]
        if node.op.ufunc is np.matmul:
            left, right = map(self.refer, node.args)
            quick = all(len(a.shape) <= 2 and a.dtype == node.dtype for a in node.args)
            scales = any(math.prod(a.shape) == 1 for a in node.args)  # `dot` would make 0·∞ zero
            if quick and not scales and math.prod(node.shape) <= SMALL:
                return f"{left}.dot({right}"
            return f"{names.provide(np.matmul, 'matmul')}({left}, {right}"
        if ufunc := node.op.ufunc:
            args = map(self.ufunc_operand, node.args, loop_dtypes(node))
            return f"{names.provide(ufunc, ufunc.__name__)}({', '.join(args)}"
        axis, keepdims = node.params["axis"], node.params["keepdims"]
        if (
            node.op.reduces is np.add
            and len(first.shape) == 2
            and first.dtype.char in "fd"
            and math.prod(first.shape) <= SMALL
        ):
            # On a small matrix, a product with ones takes a third of the time of a reduction.
            rows, columns = first.shape
            if axis in (0, (0,), -2):
                ones = np.ones((1, rows) if keepdims else rows, node.dtype)
                return f"{names.bind(ones, 'ones')}.dot({self.refer(first)}"
            if axis in (1, (1,), -1):
                ones = np.ones((columns, 1) if keepdims else columns, node.dtype)
                return f"{self.refer(first)}.dot({names.bind(ones, 'ones')}"
        is_by_rows = len(first.shape) == 2 and axis in (1, (1,), -1) and keepdims
        if node.op.reduces is np.maximum and is_by_rows and 0 < math.prod(first.shape) <= SMALL:
            # On short rows, one segment of `reduceat` takes down to half the time of `reduce`.
            start = names.bind(np.zeros(1, np.intp), "start")
            return (
                f"{names.provide(np.maximum, 'maximum')}.reduceat({self.refer(first)}, {start}, 1"
            )
        return forward_call(node, [self.refer(first)], names)[:-1]

    def expression(self, node: Variable) -> str:
        ufunc, args = node.op.ufunc, [self.refer(arg) for arg in node.args]
        if node.op.chooses and not node.shape:
            return self.choice(node, args)
        if node.op.reduces is np.add and not node.shape and (quick := self.total(node, args[0])):
            return quick
        if node.op is where:
            args[1:] = [self.refer(arg, node.dtype, as_array=True) for arg in node.args[1:]]
        is_ufunc = ufunc and node.op.elementwise
        if node.shape or not is_ufunc or (node.weak and node.op.forward not in SIGNS):
            return forward_call(node, args, self.names)
        if not node.weak:
            for at, dtype in enumerate(loop_dtypes(node)):
                args[at] = self.as_number(node.args[at], node) or self.refer(node.args[at], dtype)
        if node.op.forward in SIGNS:
            return SIGNS[node.op.forward].format(*args)
        return f"{self.names.provide(ufunc, ufunc.__name__)}({', '.join(args)})"

    def total(self, node: Variable, text: str) -> str | None:
        """The sum of a whole array, in a third of the time of a reduction."""
        (terms,), provide = node.args, self.names.provide
        if terms.dtype == bool and terms.shape:
            count = f"{provide(np.count_nonzero, 'count_nonzero')}({text})"
            return f"{provide(node.kind, f'{node.kind.__name__}_')}({count})"
        if len(terms.shape) == 1 and terms.dtype.char in "fd" and terms.shape[0] <= 128:
            return f"{text}.dot({self.names.bind(np.ones(terms.shape, node.dtype), 'ones')})"
        return None

    def choice(self, node: Variable, args: list[str]) -> str:
        when, then, otherwise = node.op.chooses
        kind = self.names.provide(node.kind, f"{node.kind.__name__}_")
        for at in {then, otherwise} - {None}:
            if node.args[at].constant is not None:
                args[at] = self.names.number(node.kind(node.args[at].constant))
            elif node.args[at].kind is not node.kind:
                args[at] = self.as_number(node.args[at], node) or f"{kind}({args[at]})"
        other = self.names.number(node.kind(0)) if otherwise is None else args[otherwise]
        return f"{args[then]} if {' or '.join(when).format(*args)} else {other}"

    def as_number(self, arg: Variable, user: Variable) -> str | None:
        """A truth value as 1 or 0: NumPy is slow to mix its booleans with floats."""
        if arg.kind is not np.bool_ or user.dtype.kind != "f":
            return None
        one, zero = (self.names.number(user.kind(number)) for number in (1, 0))
        return f"({one} if {self.refer(arg)} else {zero})"


def emit(program: Program, names: Namespace, variables: dict[Variable, str]) -> Body:
    return Emitter(program, names, variables).body()
