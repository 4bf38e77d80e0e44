"""Long programs of scalars and tiny arrays, such as a Python loop leaves, as a table of operations.

LLVM would take minutes over so much code. So each element gets a register, and one small kernel
works through the table. An array is only the numbers of its registers: indexing and stacking
rearrange those here, and cost nothing later.
"""

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import loop_dtypes
from tinygrad_lite.compiler.numba_backend import formulas, kernels
from tinygrad_lite.compiler.numba_backend.schedule import Schedule, Step, constant, new_array
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.arithmetic import cast
from tinygrad_lite.ops.indexing import fill, patches_in, scatter
from tinygrad_lite.ops.joining import concatenate, stack
from tinygrad_lite.ops.reductions import over_last_axis

TINY = 16  # elements. On more, a loop of its own is quicker
MANY = 200  # operations. Fewer compile soon enough as loops

# A register is a float64, which holds any of these exactly.
DTYPES = formulas.FLOATS | {np.dtype(bool)}
A, B, C = INPUTS = "r[a]", "r[b]", "r[c]"


def is_tiny(node: Variable) -> bool:
    """Joining many tiny parts counts, however long the result."""
    most = TINY * len(node.args) if node.op.variadic else TINY
    return 0 < node.size <= most and all(0 < arg.size <= TINY for arg in node.args)


class Table:
    """Row i is a code and up to three registers to read. Its result goes to register i."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.memory = schedule, new_array((0,), float)  # as of the latest `flush`
        self.rows: list[int] = []  # end to end
        self.constants: list[float] = []
        self.codes: dict[str, int] = {}  # for each statement of the kernel
        self.statements: dict[Hashable, str | None] = {}  # for each elementwise operation
        self.registers: dict[Variable, Array] = {}
        self.unfetched: set[Variable] = set()
        self.stretches: list[tuple[Step, int, int]] = []  # a step, and the rows that it runs

    def add(self, node: Variable) -> bool:
        """Take the operation in, if the kernel can run it."""
        op, args, params = node.op, node.args, node.params
        if node.dtype not in DTYPES or any(arg.dtype not in formulas.DTYPES for arg in args):
            return False
        key = op, node.kind, node.dtype, *[(arg.kind, arg.dtype) for arg in args]
        if key not in self.statements:
            self.statements[key] = _statement(node)
        if statement := self.statements[key]:
            result = self.each(statement, *map(self.read, formulas.operands(node)))
        elif op.rearranges and op.aliases and all(x.constant is not None for x in args[1:]):
            indices = [arg.constant for arg in args[1:]]
            result = op.forward(np.asarray(self.read(args[0])), *indices, **params)
        elif op is stack or op is concatenate:
            result = op.forward(*[self.read_as(arg, node.dtype) for arg in args], **params)
        elif op is scatter and (patches := _patches(node)):
            result = self.scattered(node, patches)
        elif op.reduces and formulas.can_loop(node):
            reduce = functools.partial(self.reduced, op.reduces, node.dtype)
            result = over_last_axis(reduce, np.asarray(self.read(args[0])), params["axis"], False)
            result = result.reshape(node.shape)
        elif op.ufunc is np.matmul:
            left, right = map(self.read, args)
            columns = right.mT[..., None, :, :] if right.ndim > 1 else right
            terms = self.each(f"r[i] = {A} * {B}", left[..., None, :], columns)
            result = self.reduced(np.add, node.dtype, terms).reshape(node.shape)
        else:
            return False
        self.registers[node] = result
        self.unfetched.add(node)
        return True

    def row(self, statement: str, a: int = 0, b: int = 0, c: int = 0) -> int:
        self.rows += self.codes.setdefault(statement, len(self.codes)), a, b, c
        return len(self.rows) // 4 - 1

    def each(self, statement: str, *inputs: Array) -> Array:
        """A row for each element."""
        if np.ndarray not in map(type, inputs):
            return self.row(statement, *inputs)
        elements = np.broadcast(*inputs)
        return np.array([self.row(statement, *one) for one in elements]).reshape(elements.shape)

    def read(self, node: Variable) -> Array:
        if node not in self.registers:
            statement, first = "r[i] = constants[a]", len(self.constants)
            if node.constant is None:  # a step copies it in, so its rows do nothing
                place = self.schedule.alias(self.memory, node.shape, len(self.rows) // 4)
                kernels.move(self.schedule, node, place)
                statement = "pass"
            else:
                self.constants += np.ravel(np.asarray(node.constant, float)).tolist()
            places = np.arange(first, first + node.size).reshape(node.shape)[()]
            self.registers[node] = self.each(statement, places)
        return self.registers[node]

    def read_as(self, node: Variable, dtype: np.dtype[Any]) -> Array:
        registers = self.read(node)
        return registers if node.dtype == dtype else self.each(_store(A, dtype), registers)

    def reduced(self, ufunc: np.ufunc, dtype: np.dtype[Any], lines: Array) -> Array:
        """Along the last axis. Truth values are 0 and 1, so `all` is their minimum."""
        on_numbers: dict[Any, Any] = {np.logical_and: np.minimum, np.logical_or: np.maximum}
        ufunc = on_numbers.get(ufunc, ufunc)
        statement = f"r[i] = {formulas.REDUCTIONS[ufunc][1].format(total=A, x=B)}"
        if dtype.kind == "b" and ufunc is not np.add:
            lines = self.each(_store(A, dtype), lines)
        total = functools.reduce(functools.partial(self.each, statement), np.moveaxis(lines, -1, 0))
        return np.asarray(total if dtype == np.float64 else self.each(_store(A, dtype), total))

    def scattered(self, node: Variable, patches: list[tuple[Variable, Any]]) -> Array:
        totals: dict[int, int] = {}  # the register for each position that has had a patch
        cells, add = np.arange(node.size).reshape(node.shape), _store(f"{A} + {B}", node.dtype)
        for patch, key in patches:
            for at, term in np.broadcast(cells[key], self.read_as(patch, node.dtype)):
                totals[at] = self.row(add, totals[at], term) if at in totals else term
        zero = self.row("r[i] = 0") if len(totals) < node.size else None
        return np.array([totals.get(at, zero) for at in range(node.size)]).reshape(node.shape)

    def flush(self) -> None:
        """Add a step that runs the rows which none runs yet."""
        start, stop = self.memory.size, len(self.rows) // 4
        if start < stop:
            self.memory.shape = (stop,)
            self.schedule.append(step := Step([self.memory], []))
            self.stretches.append((step, start, stop))

    def fetch(self, nodes: Iterable[Variable]) -> None:
        """Make arrays of any that the table computes."""
        schedule = self.schedule
        for node in filter(self.unfetched.__contains__, nodes):
            self.unfetched.remove(node)
            self.flush()
            if node.shape:
                found, places = new_array(node.shape, float), constant(self.registers[node], int)
                kernels.move_rows(schedule, found, (self.memory, places), picks=True)
            else:
                found = schedule.alias(self.memory, (), int(self.registers[node]))
            if node.dtype != found.dtype:
                found = schedule.computed(cast, found, node.dtype)
            schedule.identify(node, found)

    def finish(self) -> None:
        """Write the kernel, now that its statements are known. LLVM makes one jump of its tests."""
        self.flush()
        body = ["for i in range(m, n):"]
        body += ["    code, a, b, c = t[4 * i], t[4 * i + 1], t[4 * i + 2], t[4 * i + 3]"]
        for statement, code in self.codes.items():
            body += [f"    {'el' * bool(code)}if code == {code}:", f"        {statement}"]
        rows, constants = constant(self.rows, np.uint32), constant(self.constants, float)
        pointers = {rows: "t", constants: "constants", self.memory: "r"}
        call = kernels.kernel(self.schedule, pointers, 0, 0, body)
        for step, start, stop in self.stretches:
            step.calls.append(call._replace(lengths=(stop, start)))


def _statement(node: Variable) -> str | None:
    """What the kernel does for one element of an elementwise operation, if it can."""
    if node.op.reduces or not formulas.can_loop(node) or not DTYPES.issuperset(loop_dtypes(node)):
        return None
    args = list(map(formulas.cast, INPUTS, loop_dtypes(node)))
    return "; ".join(formulas.statements(node, "r[i]", args))


def _store(text: str, dtype: np.dtype[Any]) -> str:
    return f"r[i] = {formulas.cast(text, dtype)}"


def _patches(node: Variable) -> list[tuple[Variable, Any]] | None:
    """Each patch of a scatter, and its index. None unless all the indices are constants."""
    patches = []
    for patch, template, indices in patches_in(node.args, node.params["templates"]):
        if any(index.constant is None for index in indices):
            return None
        patches.append((patch, fill(template, (index.constant for index in indices))))
    return patches
