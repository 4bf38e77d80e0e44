"""Joining the steps into a table of native calls, and the Python that goes around it."""

import functools
import itertools
import threading
from typing import Any

import numpy as np

from tinygrad_lite.compiler.expressions import forward_call
from tinygrad_lite.compiler.frame import Frame, miss_unless
from tinygrad_lite.compiler.liveness import share_slots
from tinygrad_lite.compiler.numba_backend import kernels, toolchain
from tinygrad_lite.compiler.numba_backend.memory import Layout, Workspace, nbytes
from tinygrad_lite.compiler.numba_backend.planner import plan
from tinygrad_lite.compiler.numba_backend.schedule import Call, View
from tinygrad_lite.compiler.numpy_backend import NumpyBackend
from tinygrad_lite.compiler.program import JitError, Variable
from tinygrad_lite.compiler.source import as_tuple, indent
from tinygrad_lite.ops.arithmetic import cast

MAX_KERNELS = 500
MAX_COPIED_BYTES = 32_768  # a larger input is read where it lies: asking for its address is quicker


class NumbaBackend(Frame):
    def arithmetic(self) -> list[str]:
        self.schedule = plan(self.program)
        self.homes: dict[Variable, tuple[int, int]] = {}  # a region, and an offset in bytes
        self.constants: list[Any] = []
        self.bind(self.constants)  # to keep them alive, since the table holds just their addresses
        self.place_state()
        self.place_temporaries()
        self.table = [0] * (toolchain.FIRST_BORROWED + len(self.borrowed))
        steps, handover = self.run_steps(), self.hand_over_inputs()
        self.outputs = {x: self.in_python(self.banked.get(x, x)) for x in self.program.outputs()}

        # Native code cannot raise, so on bad data it hands the call to the other back end.
        other = functools.cache(NumpyBackend(self.program, self.guards).compile)
        lock = threading.Lock()  # or two threads would write their lines into one program

        def in_numpy(arguments: Any) -> Any:
            with lock:
                run, _ = other()
            return run(arguments)

        self.names.provide(in_numpy)
        self.names.provide(toolchain.driver(), "native")
        return [
            *self.take_workspace(functools.partial(Workspace, self.table, self.scratch, self.bank)),
            f"{as_tuple(self.scratch.shown.values())} = work.scratch.arrays",
            *handover,
            "old, new = work.latest, work.unshared(work.spare)",
            f"{as_tuple(self.bank.shown.values())} = new.arrays",
            *steps,
            "work.latest, work.spare = new, old",
        ]

    def output(self, node: Variable) -> str:
        return self.outputs[node]

    def place_state(self) -> None:
        """Give each array that the program writes a place in the bank. Find what it replaces."""
        before = {(id(owner), attribute): node for owner, attribute, node in self.program.reads}
        self.banked: dict[Variable, Variable] = {}  # a written node, and it or its copy in the bank
        self.carried: dict[Variable, Variable] = {}  # a node in the bank, and the input it replaces
        for owner, attribute, node in self.program.writes:
            if node is None or not node.shape or node.constant is not None or node in self.banked:
                continue
            is_own = node in self.schedule.position and not node.order
            self.banked[node] = node if is_own else self.schedule.computed(cast, node)
            old = before.get((id(owner), attribute))
            if old and (old.shape, old.dtype) == (node.shape, node.dtype):
                self.carried[self.banked[node]] = old
        self.bank = Layout({node: node for node in (*self.carried, *self.banked.values())})
        for node, offset in self.bank.offsets.items():
            self.homes[node], self.bank.shown[node] = (
                (toolchain.NEW, offset),
                self.names.fresh("new"),
            )
            if node in self.carried:
                self.homes[self.carried[node]] = toolchain.OLD, offset

    def place_temporaries(self) -> None:
        """Only what another step or Python reads leaves its loop, and needs memory."""
        steps, root = self.schedule.steps, self.schedule.root
        kept = set(map(root, (*self.program.outputs(), *self.banked.values())))
        reads = [[x for x in map(root, step.inputs) if x not in step.nodes] for step in steps]
        self.stored = kept.union(*reads, *(step.nodes for step in steps if step.shape is None))
        given = [node for node in self.inputs if node in self.stored and node not in self.homes]
        self.copied = [node for node in given if nbytes(node) <= MAX_COPIED_BYTES]
        self.borrowed = [node for node in given if nbytes(node) > MAX_COPIED_BYTES]
        for region, node in enumerate(self.borrowed, toolchain.FIRST_BORROWED):
            self.homes[node] = region, 0
        homeless = self.stored - self.homes.keys()
        writes = [[node for node in step.nodes if node in homeless] for step in steps]
        uses = [(self.copied, []), *zip(writes, reads, strict=True)]
        self.scratch = Layout(share_slots(uses, kept, nbytes))
        self.homes |= {node: (toolchain.SCRATCH, at) for node, at in self.scratch.offsets.items()}

    def run_steps(self) -> list[str]:
        """Native calls, with a line of Python between them for each operation left to NumPy."""
        steps, lines = [step for step in self.schedule.steps if step.nodes], []
        for step in steps:
            if step.shape is not None:
                step.calls.append(kernels.fused_loop(self.schedule, step, self.stored))
        functions = dict.fromkeys(call.function for step in steps for call in step.calls)
        sources = [f"\n\n{function}" for function in functions if isinstance(function, str)]
        if len(sources) > MAX_KERNELS:
            raise JitError(
                f"jit: this function needs {len(sources)} different loops, and Numba gets at "
                f"most {MAX_KERNELS}. Use backend='numpy', or compile a part of it."
            )
        self.appendix = "".join(sources)
        for is_native, run in itertools.groupby(steps, lambda step: bool(step.calls)):
            if not is_native:
                lines += [self.run_in_numpy(step.nodes[0]) for step in run]
                continue
            start = len(self.table)
            self.table += [word for step in run for call in step.calls for word in self.words(call)]
            native = f"native(work.table, {start}, {len(self.table)}, old.address, new.address)"
            lines.append(f"if {native}:  # a check on the data failed")
            lines += indent([*self.rewind, "return in_numpy(arguments)  # which deals with it"])
        return lines

    def words(self, call: Call) -> list[int]:
        """A call as the driver reads it."""
        function, addresses = call.function, list(map(self.address, call.operands))
        if isinstance(function, str):
            types = [view.root.dtype.name.replace("bool", "uint8") for view in call.operands]
            function = toolchain.compile_kernel(function, ("int64", *types)).address
            lengths = [(toolchain.ABSOLUTE, length) for length in call.lengths]
            addresses = [*lengths, (toolchain.TABLE, 8 * toolchain.FAILED), *addresses]
        return [int(function), len(addresses), *itertools.chain(*addresses)]

    def address(self, view: View) -> tuple[int, int]:
        if view.root not in self.homes:
            self.constants.append(numbers := np.ascontiguousarray(view.root.constant))
            self.homes[view.root] = toolchain.ABSOLUTE, numbers.ctypes.data
        region, start = self.homes[view.root]
        return region, start + view.offset * view.root.dtype.itemsize

    def array(self, root: Variable) -> str:
        """The variable for an array as it is stored."""
        if root in self.scratch.offsets and root not in self.scratch.shown:
            self.scratch.shown[root] = self.names.fresh("scratch")
        return self.scratch.shown.get(root) or self.bank.shown.get(root) or self.inputs[root]

    def in_python(self, node: Variable) -> str:
        """An expression for a node's numbers, in the form that eager code would have them."""
        if node.constant is not None:
            return self.names.literal(node.constant)
        if node in self.inputs and not node.shape:
            return self.inputs[node]
        root, offset, strides = self.schedule.view(node)
        text, size = self.array(root), node.dtype.itemsize
        if not node.shape and len(root.shape) == 1:
            return f"{text}.item({offset})" if node.weak else f"{text}[{offset}]"
        if root is not node or node.order:
            dtype, steps = self.bind(node.dtype), tuple(stride * size for stride in strides)
            text = f"np.ndarray({node.shape}, {dtype}, {text}, {offset * size}, {steps})"
        return text if node.shape else f"{text}.item()" if node.weak else f"{text}[()]"

    def run_in_numpy(self, node: Variable) -> str:
        call = forward_call(node, list(map(self.in_python, node.args)), self.names)
        return f"{self.array(node)}[...] = {call}" + f".transpose{node.order}" * bool(node.order)

    def hand_over_inputs(self) -> list[str]:
        lines = [f"{self.array(node)}[()] = {self.inputs[node]}" for node in self.copied]
        for node in self.borrowed:
            variable = self.inputs[node]
            lines.append(f"{variable} = np.ascontiguousarray({variable})")
            lines.append(f"work.table[{self.homes[node][0]}] = {variable}.ctypes.data")
        if self.carried:  # state that the last call left in its bank needs no check and no copy
            self.checked.update(olds := self.carried.values())
            state = [self.inputs[old] for old in olds]
            in_place = [f"{variable} is held[{at}]" for at, variable in enumerate(state)]
            lines += ["held = work.latest.arrays", f"if not ({' and '.join(in_place)}):"]
            lines += indent(miss_unless(list(map(self.has_type, olds))))
            lines.append(f"    {as_tuple(state)} = work.load{as_tuple(state)}")
        return lines
