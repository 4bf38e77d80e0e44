"""Long programs of scalars and tiny arrays, such as a Python loop leaves, as a table of operations.

LLVM would take minutes over so much code. So each element gets a register, and one small kernel
works through the table. An array is only the numbers of its registers: indexing and stacking
rearrange those here, and cost nothing later.
"""

import functools
import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import loop_dtypes
from tinygrad_lite.compiler.numba_backend import formulas
from tinygrad_lite.compiler.program import Variable
from tinygrad_lite.core import Array
from tinygrad_lite.ops.indexing import ARRAY, fill, scatter
from tinygrad_lite.ops.joining import concatenate, stack
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.patchwork import numbered
from tinygrad_lite.ops.reductions import over_last_axis

TINY = 16  # elements. On more, a loop of its own is quicker
MANY = 200  # operations. Fewer compile soon enough as loops

# A register is a float64, which holds any of these exactly.
DTYPES = formulas.FLOATS | {np.dtype(bool)}
A, B, C = INPUTS = "r[a]", "r[b]", "r[c]"
GIVEN, CONSTANT = "pass", "r[i] = constants[a]"


def is_tiny(node: Variable) -> bool:
    """Joining many tiny parts counts, however long the result."""
    size, most = math.prod(node.shape), TINY * len(node.args) if node.op.variadic else TINY
    return 0 < size <= most and all(0 < math.prod(arg.shape) <= TINY for arg in node.args)


class Statements:
    """What the kernel does for each code in the table. All of a program's tables share them."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.known: dict[Hashable, str | None] = {}

    def of(self, node: Variable) -> str | None:
        """The statement for one element of an elementwise operation, if there is one."""
        key = node.op, node.kind, node.dtype, *[(arg.kind, arg.dtype) for arg in node.args]
        if key not in self.known:
            self.known[key] = _statement(node)
        return self.known[key]


def _statement(node: Variable) -> str | None:
    if node.op is require:
        return f"failed[0] |= {A} == 0" if node.args[0].dtype in DTYPES else None
    if node.op.reduces or not formulas.can_loop(node) or not DTYPES.issuperset(loop_dtypes(node)):
        return None
    formula = formulas.formula(node, list(map(formulas.cast, INPUTS, loop_dtypes(node))))
    return "; ".join([f"r[i] = {formula}", *formulas.checks(node, "r[i]")])


class Table:
    """Row i is a code and up to three registers to read. Its result goes to register i."""

    def __init__(self, statements: Statements) -> None:
        self.statements = statements
        self.rows: list[int] = []  # end to end
        self.constants: list[float] = []
        self.given: dict[Variable, int] = {}  # arrays to be copied in, and their first registers
        self.inputs: dict[Variable, Array] = {}  # the registers of those, and of constants
        self.results: dict[Variable, Array] = {}

    def __len__(self) -> int:
        return len(self.rows) // 4

    def add(self, node: Variable) -> bool:
        """Take the operation in, if the kernel can run it."""
        op, args, params = node.op, node.args, node.params
        if node.dtype not in DTYPES or any(arg.dtype not in formulas.DTYPES for arg in args):
            return False
        if statement := self.statements.of(node):
            result = self.each(statement, *map(self.read, formulas.operands(node)))
        elif op.rearranges and op.aliases and _are_known(args[1:]):
            indices = [arg.constant for arg in args[1:]]
            result = op.forward(np.asarray(self.read(args[0])), *indices, **params)
        elif op is stack or op is concatenate:
            result = op.forward(*[self.read_as(arg, node.dtype) for arg in args], **params)
        elif op is scatter and all(_are_known(indices) for _, _, indices in patches(node)):
            result = self.scattered(node)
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
        self.results[node] = result
        return True

    def row(self, statement: str, a: int = 0, b: int = 0, c: int = 0) -> int:
        codes = self.statements.codes
        self.rows += codes.setdefault(statement, len(codes)), a, b, c
        return len(self.rows) // 4 - 1

    def each(self, statement: str, *inputs: Array) -> Array:
        """A row for each element."""
        if np.ndarray not in map(type, inputs):
            return self.row(statement, *inputs)
        elements = np.broadcast(*inputs)
        return np.array([self.row(statement, *one) for one in elements]).reshape(elements.shape)

    def constant(self, numbers: Array) -> Array:
        first = len(self.constants)
        self.constants += np.ravel(np.asarray(numbers, float)).tolist()
        return self.each(CONSTANT, numbered(np.shape(numbers), first))

    def read(self, node: Variable) -> Array:
        if node in self.results:
            return self.results[node]
        if node not in self.inputs:
            if node.constant is None:
                self.given[node] = len(self)
                self.inputs[node] = self.each(GIVEN, numbered(node.shape))
            else:
                self.inputs[node] = self.constant(node.constant)
        return self.inputs[node]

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

    def scattered(self, node: Variable) -> Array:
        totals: dict[int, int] = {}  # the register for each position that has had a patch
        cells, add = np.asarray(numbered(node.shape)), _store(f"{A} + {B}", node.dtype)
        for patch, template, indices in patches(node):
            covered = cells[fill(template, (index.constant for index in indices))]
            for at, term in np.broadcast(covered, self.read_as(patch, node.dtype)):
                totals[at] = self.row(add, totals[at], term) if at in totals else term
        zero = self.constant(0) if len(totals) < cells.size else None
        return np.array([totals.get(at, zero) for at in range(cells.size)]).reshape(node.shape)


def patches(node: Variable) -> list[tuple[Variable, tuple[Any, ...], list[Variable]]]:
    """The operands of a scatter: each patch, its template, and the arrays that fill that."""
    remaining = iter(node.args)
    return [
        (next(remaining), template, [next(remaining) for _ in range(template.count(ARRAY))])
        for template in node.params["templates"]
    ]


def _store(text: str, dtype: np.dtype[Any]) -> str:
    return f"r[i] = {formulas.cast(text, dtype)}"


def _are_known(indices: Iterable[Variable]) -> bool:
    return all(index.constant is not None for index in indices)
