"""The NumPy back end: one line for each operation, writing into buffers that every call reuses."""

from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import SIGNS, forward_call, loop_dtypes
from tinygrad_lite.compiler.frame import Frame
from tinygrad_lite.compiler.liveness import share_slots
from tinygrad_lite.compiler.program import Program, Variable
from tinygrad_lite.compiler.source import as_tuple

SMALL = 4096  # below this many elements, the cost of a call matters more than its arithmetic


def takes_out(node: Variable) -> bool:
    """Can it write into a buffer?"""
    return bool(node.shape and (node.op.ufunc or node.op.reduces))


def new_buffer(shape: tuple[int, ...], dtype: Any, order: tuple[int, ...] | None) -> Any:
    return np.empty(shape, dtype).transpose(np.argsort(order)) if order else np.empty(shape, dtype)


def bases_of(program: Program) -> dict[Variable, Variable]:
    """For each view, the array whose memory it may share."""
    bases: dict[Variable, Variable] = {}
    for node in program.instructions:
        if node.shape and node.op.aliases and not takes_out(node):
            bases[node] = bases.get(node.args[0], node.args[0])
    return bases


class NumpyBackend(Frame):
    def arithmetic(self) -> list[str]:
        program, bases = self.program, bases_of(self.program)
        # State lives on after the call, so its arrays are new each time.
        written = {node: bases.get(node, node) for _, _, node in program.writes if node}
        buffered = set(filter(takes_out, program.instructions)) - set(written.values())
        # The caller may write to an argument, or to an array that `.grad` has handed out.
        callers = {node for node in program.arguments if type(node) is Variable}
        callers.update(node for _, attribute, node in program.reads if node and attribute == "grad")
        self.to_copy = {node for node, base in written.items() if node.shape and base in callers}

        def layout(node: Variable) -> Any:
            return (node.stored_shape, node.dtype, node.order) if node in buffered else None

        steps: list[Any] = []
        for node in program.instructions:
            viewed = [bases[arg] for arg in node.args if arg in bases]
            if node in buffered and node.op.elementwise:  # it may overwrite an input, but no view
                steps += [((), node.args), ((node,), viewed)]
            else:
                steps.append(((node,), (*node.args, *viewed)))
        kept = [bases.get(node, node) for node in program.outputs()] + program.outputs()
        self.variables = dict(self.inputs)
        self.lines: list[str] = []
        self.buffers: dict[str, Any] = {}  # the arguments of `new_buffer` for each
        self.holders: dict[tuple[Variable, Any], str] = {}  # the buffers for Python floats
        for node, first in share_slots(steps, kept, layout).items():
            self.variables[node] = self.variables.get(first) or self.new_variable(layout(node))
            self.lines.append(self.statement(node))
        if not self.buffers:
            return self.lines
        layouts = list(self.buffers.values())
        opening = self.take_workspace(lambda: [new_buffer(*one) for one in layouts])
        return [*opening, f"{as_tuple(self.buffers)} = work", *self.lines]

    def new_variable(self, layout: Any) -> str:
        variable = self.names.fresh("buffer" if layout else "v")
        if layout:
            self.buffers[variable] = layout
        return variable

    def output(self, node: Variable) -> str:
        return self.refer(node) + ".copy()" * (node in self.to_copy)

    def refer(self, node: Variable) -> str:
        return self.variables[node] if node.constant is None else self.names.literal(node.constant)

    def statement(self, node: Variable) -> str:
        variable, text = self.variables[node], self.expression(node)
        if variable not in self.buffers:
            return f"{variable} = {text}"
        # By position `out` is quicker, but NumPy takes it only by name in some calls.
        keyword = "out=" if node.op.reduces or node.op.chooses else ""
        return f"{text.removesuffix(')')}, {keyword}{variable})"

    def expression(self, node: Variable) -> str:
        op, args = node.op, list(map(self.refer, node.args))
        if op.chooses and not node.shape:
            return self.choice(node, args)
        if op.reduces is np.add and (quick := self.quick_sum(node, args[0])):
            return quick
        if op.ufunc is np.matmul and node.shape:
            is_plain = all(len(arg.shape) <= 2 and arg.dtype == node.dtype for arg in node.args)
            scales = any(arg.size == 1 for arg in node.args)  # `dot` would make 0·∞ zero
            is_quick = is_plain and not scales and node.size <= SMALL
            return ("{}.dot({})" if is_quick else "np.matmul({}, {})").format(*args)
        if not (op.ufunc and op.elementwise) or (node.weak and op.forward not in SIGNS):
            return forward_call(node, args, self.names)
        if not node.weak:
            convert = self.as_array if node.shape else self.as_scalar
            args = list(map(convert, node.args, loop_dtypes(node)))
        if op.forward in SIGNS and not node.shape:
            return SIGNS[op.forward].format(*args)
        return f"{self.names.provide(op.ufunc)}({', '.join(args)})"

    def quick_sum(self, node: Variable, text: str) -> str | None:
        """A count, or a small product with ones, takes a third of the time of a reduction."""
        (terms,), axis = node.args, node.params["axis"]
        if terms.dtype == bool and not node.shape:
            return f"{self.names.provide(node.kind)}(np.count_nonzero({text}))"
        if terms.dtype.char not in "fd" or not 1 < terms.size <= SMALL:
            return None

        def ones(*shape: int) -> str:
            return self.bind(np.ones(shape, node.dtype), "ones")

        if not node.shape and terms.size <= 512:  # on more, NumPy's sum rounds better
            return f"{text}.ravel().dot({ones(terms.size)})"
        if len(terms.shape) == 2 and axis in (0, (0,), -2):
            return f"{ones(*node.shape[:-1], terms.shape[0])}.dot({text})"
        if len(terms.shape) == 2 and axis in (1, (1,), -1):
            return f"{text}.dot({ones(terms.shape[1], *node.shape[1:])})"
        return None

    def choice(self, node: Variable, args: list[str]) -> str:
        when, then, otherwise = node.op.chooses
        for at in {then, otherwise} - {None}:
            arg, kind = node.args[at], self.names.provide(node.kind)
            if node.dtype.kind == "f" and (arg.constant is not None or arg.kind is np.bool_):
                args[at] = self.as_scalar(arg, node.dtype)
            elif arg.kind is not node.kind:
                args[at] = f"{kind}({args[at]})"
        other = self.names.number(node.kind(0)) if otherwise is None else args[otherwise]
        return f"{args[then]} if {' or '.join(when).format(*args)} else {other}"

    def as_scalar(self, node: Variable, dtype: Any) -> str:
        """An operand for work in `dtype`. NumPy is slow to mix floats with other numbers."""
        if dtype.kind == "f" and node.constant is not None:
            with np.errstate(all="ignore"):
                return self.names.number(dtype.type(node.constant))
        if dtype.kind == "f" and node.kind is np.bool_:
            one, zero = (self.names.number(dtype.type(number)) for number in (1, 0))
            return f"({one} if {self.refer(node)} else {zero})"
        return self.refer(node)

    def as_array(self, node: Variable, dtype: Any) -> str:
        """The same for a ufunc, which takes twice as long with a number as with a 0-d array."""
        if dtype.kind == "f" and node.constant is not None and not node.shape:
            with np.errstate(all="ignore"):
                return self.names.number(np.array(node.constant, dtype))
        if dtype.kind == "f" and node.kind is float and (node, dtype) not in self.holders:
            self.holders[node, dtype] = holder = self.new_variable(((), dtype, None))
            self.lines.append(f"{holder}[()] = {self.refer(node)}")
        return self.holders.get((node, dtype)) or self.refer(node)
