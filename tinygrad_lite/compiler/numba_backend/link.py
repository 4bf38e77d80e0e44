"""Joining the steps into a table of native calls, and the Python that goes around it."""

import functools
import itertools
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import forward_call
from tinygrad_lite.compiler.frame import Body, has_type, miss_unless
from tinygrad_lite.compiler.numba_backend import blas, kernels, toolchain
from tinygrad_lite.compiler.numba_backend.memory import Layout, Workspace, nbytes
from tinygrad_lite.compiler.numba_backend.planner import plan
from tinygrad_lite.compiler.numba_backend.schedule import Step
from tinygrad_lite.compiler.numba_backend.toolchain import (
    ABSOLUTE,
    FAILED,
    NEW,
    OLD,
    SCRATCH,
    TABLE,
)
from tinygrad_lite.compiler.program import JitError, Program, Variable
from tinygrad_lite.compiler.source import Namespace, as_tuple, indent
from tinygrad_lite.ops.random import generator, uniform

MAX_KERNELS = 500
MAX_COPIED_BYTES = 32_768  # a larger input is read where it lies: asking for its address is quicker

Address = tuple[int, int]  # a region, and an offset in bytes


class Linker:
    def __init__(self, program: Program, names: Namespace, variables: dict[Variable, str]) -> None:
        self.program, self.names, self.variables = program, names, variables
        self.inputs = dict(variables)
        self.schedule = plan(program)
        self.homes: dict[Variable, Address] = {}
        self.alive: list[Any] = []  # all that the table holds the address of
        self.settings: dict[Any, Address] = {}  # the numbers that BLAS is given pointers to
        self.place_state()
        self.place_temporaries()
        self.table = [0] * (toolchain.FIRST_BORROWED + len(self.borrowed))
        self.shown: dict[Variable, str] = {}  # the temporaries that Python reads or writes
        self.sources: dict[str, None] = {}

    def place_state(self) -> None:
        """Give each array that the program writes a place in the bank. Find what it replaces."""
        before = {(id(cell.owner), cell.attribute): cell.node for cell in self.program.reads}
        self.banked: dict[Variable, Variable] = {}  # a written node, and it or its copy in the bank
        self.carried: dict[
            Variable, Variable
        ] = {}  # a node in the bank, and the input that it replaces
        for cell in self.program.writes:
            node = cell.node
            if node is None or not node.shape or node.constant is not None or node in self.banked:
                continue
            is_own = node in self.schedule.position and not node.order
            self.banked[node] = node if is_own else self.schedule.copy_of(node)
            old = before.get((id(cell.owner), cell.attribute))
            if old and (old.shape, old.dtype) == (node.shape, node.dtype):
                self.carried[self.banked[node]] = old
        self.bank = Layout()
        for node in dict.fromkeys([*self.carried, *self.banked.values()]):
            self.bank.claim(node)
            self.homes[node] = NEW, self.bank.offsets[node]
            self.variables[node] = self.names.fresh("new")
        self.homes |= {old: (OLD, self.bank.offsets[new]) for new, old in self.carried.items()}

    def place_temporaries(self) -> None:
        schedule = self.schedule
        last_use: dict[Variable, int] = {}
        for at, step in enumerate(schedule.steps):
            roots = [schedule.view(arg).root for arg in step.inputs]
            last_use |= {root: at for root in roots if schedule.position.get(root) != at}
            last_use |= {node: at for node in step.nodes if step.kind != "loop"}
        for node in (*self.program.outputs(), *self.banked.values()):
            last_use[schedule.view(node).root] = len(schedule.steps)
        self.stored = set(last_use)

        given = [node for node in self.inputs if node in last_use and node not in self.homes]
        self.copied = [node for node in given if nbytes(node) <= MAX_COPIED_BYTES]
        self.borrowed = [node for node in given if nbytes(node) > MAX_COPIED_BYTES]
        # A large result of NumPy's is read where it lies, too.
        for node in [step.nodes[0] for step in schedule.steps if step.kind == "numpy"]:
            if nbytes(node) > MAX_COPIED_BYTES and not (node.op.aliases or node in self.homes):
                self.borrowed.append(node)
                self.variables[node] = self.names.fresh("v")
        for region, node in enumerate(self.borrowed, toolchain.FIRST_BORROWED):
            self.homes[node] = region, 0
        self.scratch = Layout()
        for at, made in enumerate([self.copied, *(step.nodes for step in schedule.steps)], -1):
            for node in made:
                if node in last_use and node not in self.homes:
                    self.scratch.claim(node)
                    self.homes[node] = SCRATCH, self.scratch.offsets[node]
            used = schedule.steps[at].inputs + made if at >= 0 else []
            for root in dict.fromkeys(schedule.view(node).root for node in used):
                if last_use.get(root) == at and root in self.scratch.offsets:
                    self.scratch.release(root)

    def address(self, node: Variable, elements_on: int = 0) -> Address:
        root, offset, _ = self.schedule.view(node)
        if root not in self.homes:
            self.homes[root] = self.constant(root.constant)
        region, start = self.homes[root]
        return region, start + (offset + elements_on) * node.dtype.itemsize

    def constant(self, numbers: Any) -> Address:
        self.alive.append(np.ascontiguousarray(numbers))
        return ABSOLUTE, self.alive[-1].ctypes.data

    def add_call(self, function: int, addresses: list[Address]) -> None:
        self.table += [function, len(addresses), *itertools.chain(*addresses)]

    def add_kernel(self, kernel: kernels.Kernel) -> None:
        pointers = (
            "int64",
            *[node.dtype.name.replace("bool", "uint8") for node in kernel.operands],
        )
        lengths = [(ABSOLUTE, length) for length in kernel.lengths]
        self.add_call(
            toolchain.compile_kernel(kernel.source, pointers).address,
            [*lengths, (TABLE, 8 * FAILED), *map(self.address, kernel.operands)],
        )

    def add_blas(self, step: Step) -> None:
        def pointer(item: Any) -> Address:
            if isinstance(item, tuple):
                return self.address(*item)
            # An integer takes 64 bits, of which a little-endian machine may read just 32 or 8.
            if (key := (type(item), item)) not in self.settings:
                self.settings[key] = self.constant(item)
            return self.settings[key]

        for routine, operands in blas.CALLS[step.kind](self.schedule, step):
            address = toolchain.blas_address(routine, step.nodes[0].dtype)
            self.add_call(address, list(map(pointer, operands)))

    def array(self, root: Variable) -> str:
        if root in self.scratch.offsets:
            return self.shown.get(root) or self.shown.setdefault(root, self.names.fresh("scratch"))
        return self.variables[root]

    def in_python(self, node: Variable) -> str:
        """An expression for a node's numbers, in the form that eager code would have them."""
        if node.constant is not None:
            return self.names.literal(node.constant)
        if node in self.inputs and not node.shape:
            return self.inputs[node]
        root, offset, strides = self.schedule.view(node)
        text = self.names.bind(root.constant) if root.constant is not None else self.array(root)
        if not node.shape and len(root.shape) == 1:
            return f"{text}.item({offset})" if node.weak else f"{text}[{offset}]"
        if root is not node or node.order:
            size, dtype = node.dtype.itemsize, self.names.bind(node.dtype)
            steps = tuple(stride * size for stride in strides)
            text = f"np.ndarray({node.shape}, {dtype}, {text}, {offset * size}, {steps})"
        return text if node.shape else f"{text}.item()" if node.weak else f"{text}[()]"

    def run_steps(self) -> list[str]:
        """Native calls, with a line of Python between them for each operation left to NumPy."""
        steps = [step for step in self.schedule.steps if step.nodes]
        loops = {
            step: kernels.kernel_for(step, self.schedule, self.stored)
            for step in steps
            if step.kind not in (*blas.CALLS, "numpy")
        }
        self.sources = dict.fromkeys(kernel.source for kernel in loops.values())
        if len(self.sources) > MAX_KERNELS:
            raise JitError(
                f"jit: this function needs {len(self.sources)} different loops, and Numba gets at "
                f"most {MAX_KERNELS}. Use backend='numpy', or compile a part of it."
            )
        lines, rewind = [], []
        if any(node.op is uniform for node in self.program.instructions):
            state = f"{self.names.bind(generator)}().bit_generator.state"
            lines, rewind = [f"undrawn = {state}"], [f"    {state} = undrawn"]
        for in_numpy, run in itertools.groupby(steps, lambda step: step.kind == "numpy"):
            start = len(self.table)
            for step in run:
                if in_numpy:
                    lines += self.run_in_numpy(step.nodes[0])
                elif step.kind in blas.CALLS:
                    self.add_blas(step)
                else:
                    self.add_kernel(loops[step])
            if not in_numpy:
                call = f"native(work.table, {start}, {len(self.table)}, old.address, new.address)"
                lines += [
                    f"if {call}:  # a check on the data failed",
                    *rewind,  # or the second run would draw other numbers than an eager one
                    "    return in_numpy(arguments)  # which deals with it",
                ]
        return lines

    def run_in_numpy(self, node: Variable) -> list[str]:
        call = forward_call(node, list(map(self.in_python, node.args)), self.names)
        if node.order:
            call += f".transpose{node.order}"
        if self.homes[node][0] >= toolchain.FIRST_BORROWED:
            return self.borrow(node, call)
        return [f"{self.array(node)}[...] = {call}"]

    def borrow(self, node: Variable, array: str) -> list[str]:
        variable = self.variables[node]
        return [
            f"{variable} = np.ascontiguousarray({array})",
            f"work.table[{self.homes[node][0]}] = {variable}.ctypes.data",
        ]

    def hand_over_inputs(self) -> list[str]:
        lines = [f"{self.array(node)}[()] = {self.inputs[node]}" for node in self.copied]
        for node in self.borrowed:
            if node in self.inputs:
                lines += self.borrow(node, self.inputs[node])
        if not self.carried:
            return lines
        state = [self.inputs[old] for old in self.carried.values()]
        in_place = [f"{variable} is held[{at}]" for at, variable in enumerate(state)]
        fits = [has_type(self.inputs[old], old, self.names) for old in self.carried.values()]
        load = [*miss_unless(fits), f"{as_tuple(state)} = work.load({', '.join(state)})"]
        return [
            *lines,
            "held = work.latest.arrays",
            f"if not ({' and '.join(in_place)}):",
            *indent(load),
        ]

    def body(self) -> Body:
        steps, handover = self.run_steps(), self.hand_over_inputs()
        outputs = {
            node: self.in_python(self.banked.get(node, node)) for node in self.program.outputs()
        }
        new_arrays = list(self.bank.offsets)
        workspace = functools.partial(
            Workspace, self.table, (self.scratch, list(self.shown)), (self.bank, new_arrays)
        )
        self.names.provide(toolchain.driver(), "native")
        self.names.bind(self.alive)
        pool = self.names.bind([], "idle")
        lines = [
            "try:",
            f"    work = {pool}.pop()",
            "except IndexError:",
            f"    work = {self.names.bind(workspace, 'allocate')}()",
            f"{as_tuple(list(self.shown.values()))} = work.scratch.arrays",
            *handover,
            "old, new = work.latest, work.free_bank()",
            f"{as_tuple([self.variables[node] for node in new_arrays])} = new.arrays",
            *steps,
            "work.latest, work.spare = new, old",
        ]
        appendix = "".join(f"\n\n{source}" for source in self.sources)
        return Body(lines, outputs, set(self.carried.values()), [f"{pool}.append(work)"], appendix)


def emit(program: Program, names: Namespace, variables: dict[Variable, str]) -> Body:
    return Linker(program, names, variables).body()
