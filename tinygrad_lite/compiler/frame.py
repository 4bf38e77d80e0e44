"""The part of a generated program that both back ends share: all but the arithmetic.

It checks that the call fits the trace, reads the state, and after the arithmetic writes the state
and builds the results. Nothing is written before the last operation, so a failure changes nothing.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program, Result, Variable, fingerprint
from tinygrad_lite.compiler.snapshot import Snapshot
from tinygrad_lite.compiler.source import as_tuple, indent
from tinygrad_lite.core import Node, Primitive, Value
from tinygrad_lite.core.loans import settle
from tinygrad_lite.core.value import record, value_of
from tinygrad_lite.ops.random import generator, uniform
from tinygrad_lite.ops.views import Written, can_move
from tinygrad_lite.trees import flatten, unflatten

MISS = object()  # what a program returns for a call that it was not traced for


def _no_graph(*ignored: Any) -> NoReturn:
    raise JitError(
        "jit: a compiled function's result has no graph behind it. Call backward() or tg.grad "
        "inside the compiled function, or .detach() the result to use it as a constant."
    )


# An untracked result would be worse: `(result + w).backward()` would leave a path out.
COMPILED = Primitive("jit", _no_graph, (_no_graph,), variadic=True)


def miss_unless(conditions: list[str]) -> list[str]:
    if not conditions:
        return []
    clauses = [conditions[0], *[f"and {condition}" for condition in conditions[1:]]]
    return ["if not (", *indent(clauses), "):", "    return MISS"]


class Frame:
    """A back end is a subclass, which gives `arithmetic` and `output`."""

    appendix = ""  # more source, for the reader

    def __init__(self, program: Program, guards: Snapshot) -> None:
        self.program, self.guards, self.names = program, guards, guards.names
        self.bind = self.names.bind
        self.names.provide(MISS, "MISS")
        self.arguments = [self.names.fresh("arg") for _ in program.arguments]
        self.state = [self.names.fresh("state") for _ in program.reads]
        given = [*program.arguments, *(cell.node for cell in program.reads)]
        pairs = zip(given, self.arguments + self.state, strict=True)
        self.inputs = {node: variable for node, variable in pairs if type(node) is Variable}
        self.checked: set[Variable] = set()  # the inputs whose types `arithmetic` checks itself
        self.closing: list[str] = []
        # A call that fails is made again, and must then draw the same random numbers.
        self.draws = f"{self.names.provide(generator)}().bit_generator.state"
        is_random = any(node.op is uniform for node in program.instructions)
        self.rewind = [f"{self.draws} = undrawn"] if is_random else []

    def arithmetic(self) -> list[str]:
        """Lines that compute the outputs from the variables in `inputs`."""
        raise NotImplementedError

    def output(self, node: Variable) -> str:
        """An expression for one of the outputs, after those lines."""
        raise NotImplementedError

    def compile(self) -> tuple[Callable[[Any], Any], str]:
        """The function `run(arguments)`, and its source."""
        body = self.arithmetic()
        if self.rewind:
            handler = ["except BaseException:", *indent([*self.rewind, "raise"])]
            body = [f"undrawn = {self.draws}", "try:", *indent(body), *handler]
        lines = [*self.check_call(), *self.read_state(), "", *body, ""]
        lines += [*self.results(), *self.write_state(), *self.closing, "return result"]
        source = "\n".join(["def run(arguments):", *indent(lines), ""])
        exec(compile(source, "<tg.jit>", "exec"), self.names.objects)
        return self.names.objects["run"], source + self.appendix

    def take_workspace(self, allocate: Callable[[], Any]) -> list[str]:
        """Each call that is under way, in whatever thread, has the memory in `work` to itself."""
        pool, new = self.bind([], "idle"), self.bind(allocate, "allocate")
        self.closing.append(f"{pool}.append(work)")
        return ["try:", f"    work = {pool}.pop()", "except IndexError:", f"    work = {new}()"]

    def owner(self, item: Any) -> str:
        if (at := self.program.proxies.get(id(item))) is None:
            return self.bind(item)
        return self.arguments[at] + ".node" * isinstance(item, Node)

    def owners(self, nodes: tuple[Node, ...]) -> str:
        are_fixed = self.program.proxies.keys().isdisjoint(map(id, nodes))
        return self.bind(nodes) if are_fixed else as_tuple(map(self.owner, nodes))

    def has_type(self, node: Variable) -> str:
        variable = self.inputs[node]
        tests = [f"type({variable}) is {self.names.provide(node.kind)}"]
        if node.shape:
            dtype = self.bind(node.dtype, node.dtype.name)
            tests += [f"{variable}.shape == {node.shape}", f"{variable}.dtype == {dtype}"]
        return " and ".join(tests)

    def check_call(self) -> list[str]:
        program, bind, conditions = self.program, self.bind, []
        given, held = [], list(self.guards.values)
        for argument, variable in zip(program.arguments, self.arguments, strict=True):
            if type(argument) is Variable:
                conditions.append(self.has_type(argument))
            elif id(argument) in program.proxies:
                kinds = (Value, Written) if type(argument) is Value else (type(argument),)
                given.append(node := f"{variable}.node")
                conditions.append(f"type({variable}) in {bind(kinds)} and not {node}.inputs")
                conditions.append(f"{node}.op is {bind(argument.node.op)}")
                conditions.append(f"{node}.name == {bind(argument.name)}")
            else:
                is_alike = f"{bind(fingerprint)}({variable}) == {bind(fingerprint(argument))}"
                conditions.append(f"({variable} is {bind(argument)} or {is_alike})")
                held += [argument] * isinstance(argument, Value)
        if given:  # they were traced as distinct Values that nothing else refers to
            captured = {node for node in program.tracking if id(node) not in program.proxies}
            conditions.append(f"len({{{', '.join(given)}}} - {bind(captured)}) == {len(given)}")
        for value in filter(can_move, held):
            conditions.append(f"{bind(value)}.node is {self.owner(value.node)}")
        for leaf, tracked in program.tracking.items():
            conditions.append(f"{'not ' * (not tracked)}{self.owner(leaf)}.tracked")
        return [
            "try:",
            f"    {as_tuple(self.arguments)} = arguments",
            *indent(miss_unless([*conditions, *self.guards.conditions])),
            "except (AttributeError, LookupError, ValueError):",
            "    return MISS",
        ]

    def read_state(self) -> list[str]:
        lines, conditions = [], []
        for (item, attribute, node), variable in zip(self.program.reads, self.state, strict=True):
            owner = self.owner(item)
            if attribute == "out" and ((node and node.shape) or id(item) in self.program.proxies):
                lines.append(f"if {owner}.loan: {self.names.provide(settle, 'settle')}({owner})")
            lines.append(f"{variable} = {owner}.{attribute}")
            if node not in self.checked:
                conditions.append(self.has_type(node) if node else f"{variable} is None")
        return lines + miss_unless(conditions)

    def write_state(self) -> list[str]:
        """Python handles Ctrl-C at calls and loops, so the stores have none between them."""
        calls, stores = [], []
        for item, attribute, node in self.program.writes:
            new = self.output(node) if node else "None"
            if not new.isidentifier():
                calls.append(f"{(name := self.names.fresh('final'))} = {new}")
                new = name
            stores.append(f"{self.owner(item)}.{attribute} = {new}")
            if attribute == "out" and node and node.shape:
                # `new` may be the very array that `.data` once lent a copy of.
                stores.append(f"{self.owner(item)}.loan = None")
        for leaf, tracked in self.program.retracked.items():
            stores.append(f"{self.owner(leaf)}.tracked = {tracked}")
        return calls + stores + self.guards.assignments

    def results(self) -> list[str]:
        program, lines = self.program, []
        if any(result.tracked and result.op for result in program.results):
            # The Node of every tracked result has these as its inputs, and zeros as their numbers.
            parents = program.behind or (Value(0).node,)
            unsaved = tuple(range(len(parents))), (np.float64(0),) * len(parents)
            lines.append(f"behind = {self.owners(parents)}")
            lines.append(f"positions, zeros = {self.bind(unsaved)}")
        if program.structure is None:
            return lines + self.result("result", program.results[0])
        leaves = [self.names.fresh("result") for _ in program.results]
        for variable, result in zip(leaves, program.results, strict=True):
            lines += self.result(variable, result)
        whole = as_tuple(leaves)
        if program.structure != flatten(tuple(leaves))[1]:
            whole = f"{self.names.provide(unflatten)}({self.bind(program.structure)}, {whole})"
        return [*lines, f"result = {whole}"]

    def result(self, variable: str, result: Result) -> list[str]:
        if result.node is None:
            return [f"{variable} = {self.owner(result.static)}"]
        numbers = self.output(result.node) + ".copy()" * (result.node.kind is np.ndarray)
        if result.kind is None:
            return [f"{variable} = {numbers}"]
        provide, history = self.names.provide, self.bind(result.op)
        if result.tracked and result.op:
            history = f"{provide(COMPILED, 'COMPILED')}, behind, positions, zeros"
        value = f"{provide(record)}({numbers}, {history})"
        if result.kind is not Value:
            value = f"{provide(value_of)}({value}.node, {self.bind(result.kind)})"
        lines = [f"{variable} = {value}"]
        if result.tracked and not result.op:
            lines.append(f"{variable}.requires_grad = True")
        if result.grad:
            lines.append(f"{variable}.grad = {self.output(result.grad)}")
        if result.name is not None:
            lines.append(f"{variable}.name = {self.bind(result.name)}")
        return lines
