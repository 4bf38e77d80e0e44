"""The part of a generated program that both back ends share: all but the arithmetic.

It checks that the call fits the trace, reads the state, and after the arithmetic writes the state
and builds the results. Nothing is written before the last operation, so a failure changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.compiler.program import JitError, Program, Result, Variable, fingerprint
from tinygrad_lite.compiler.snapshot import Snapshot
from tinygrad_lite.compiler.source import Namespace, as_tuple, indent
from tinygrad_lite.core import Node, Primitive, Value
from tinygrad_lite.core.loans import settle
from tinygrad_lite.core.value import record, value_of
from tinygrad_lite.ops.views import Written, can_move
from tinygrad_lite.trees import flatten, unflatten

MISS = object()  # what a program returns for a call that it was not traced for


@dataclass
class Body:
    """A back end's arithmetic. It starts from variables that hold the program's inputs."""

    lines: list[str]
    outputs: dict[Variable, str]  # the variable or expression for each output
    checked: set[Variable] = field(
        default_factory=set
    )  # inputs whose type `lines` check themselves
    closing: list[str] = field(default_factory=list)
    appendix: str = ""  # more source, for the reader


Backend = Callable[[Program, Namespace, dict[Variable, str]], Body]


def _no_graph(*ignored: Any) -> NoReturn:
    raise JitError(
        "jit: a compiled function's result has no graph behind it. Call backward() or tg.grad "
        "inside the compiled function, or .detach() the result to use it as a constant."
    )


# An untracked result would be worse: `(result + w).backward()` would leave a path out.
COMPILED = Primitive("jit", _no_graph, (_no_graph,), variadic=True)


def has_type(variable: str, node: Variable | None, names: Namespace) -> str:
    if node is None:
        return f"{variable} is None"
    kind = names.provide(node.kind, node.kind.__name__ + "_" * (not node.weak))
    tests = [f"type({variable}) is {kind}"]
    if node.shape:
        dtype = names.bind(node.dtype, f"{node.dtype.name}_")
        tests += [f"{variable}.shape == {node.shape}", f"{variable}.dtype == {dtype}"]
    return " and ".join(tests)


def miss_unless(conditions: list[str]) -> list[str]:
    if not conditions:
        return []
    clauses = [conditions[0], *[f"and {condition}" for condition in conditions[1:]]]
    return ["if not (", *indent(clauses), "):", "    return MISS"]


class Frame:
    def __init__(self, program: Program, guards: Snapshot, assignments: list[str]) -> None:
        self.assignments = assignments  # to Python's own state, as `model.train()` makes
        self.program, self.guards, self.names = program, guards, guards.names
        self.names.provide(MISS, "MISS")
        self.arguments = [self.names.fresh("arg") for _ in program.arguments]
        self.variables: dict[Variable, str] = {}
        self.proxies: dict[int, str] = {}
        for argument, variable in zip(program.arguments, self.arguments, strict=True):
            if argument.node:
                self.variables[argument.node] = variable
            elif argument.proxy is not None:
                self.proxies[id(argument.proxy)] = variable
                self.proxies[id(argument.proxy.node)] = f"{variable}.node"
        positions = tuple(range(len(program.behind) or 1))
        self.unsaved = (
            self.names.bind(positions),
            self.names.bind((np.float64(0),) * len(positions)),
        )
        self.state = [self.names.fresh("state") for _ in program.reads]
        for cell, variable in zip(program.reads, self.state, strict=True):
            if cell.node:
                self.variables[cell.node] = variable

    def compile(self, backend: Backend) -> tuple[Callable[[Any], Any], str]:
        """The function `run(arguments)`, and its source."""
        body = backend(self.program, self.names, dict(self.variables))
        results = self.results(body)
        lines = [
            *self.check_call(),
            *self.read_state(body.checked),
            "",
            *body.lines,
            "",
            *results,
            *self.write_state(body),
            *[f"{self.owner(v)}.tracked = {new}" for v, new in self.program.retracked.items()],
            *self.assignments,
            *body.closing,
            "return result",
        ]
        source = "\n".join(["def run(arguments):", *indent(lines), ""])
        self.names.run(source)
        return self.names.objects["run"], source + body.appendix

    def owner(self, item: Any) -> str:
        return self.proxies.get(id(item)) or self.names.bind(
            item, "node" if isinstance(item, Node) else "obj"
        )

    def check_call(self) -> list[str]:
        names, conditions = self.names, []
        for argument, variable in zip(self.program.arguments, self.arguments, strict=True):
            if argument.node:
                conditions.append(has_type(variable, argument.node, names))
            elif argument.proxy is not None:
                kinds = (
                    (Value, Written) if type(argument.proxy) is Value else (type(argument.proxy),)
                )
                kind = names.bind(kinds, "kinds")
                conditions.append(f"type({variable}) in {kind} and not {variable}.node.inputs")
                conditions.append(
                    f"{variable}.node.op is {names.bind(argument.proxy.node.op, 'op')}"
                )
                conditions.append(
                    f"{variable}.node.name == {names.bind(argument.proxy.name, 'name')}"
                )
            else:
                static, mark = names.bind(argument.static), names.bind(fingerprint(argument.static))
                names.provide(fingerprint, "fingerprint")
                conditions.append(f"({variable} is {static} or fingerprint({variable}) == {mark})")
        if self.proxies:  # they were traced as distinct Values that nothing else refers to
            captured = {node for node in self.program.tracking if id(node) not in self.proxies}
            given = [text for text in self.proxies.values() if text.endswith(".node")]
            distinct = f"{{{', '.join(given)}}} - {names.bind(captured, 'captured')}"
            conditions.append(f"len({distinct}) == {len(given)}")
        pinned = [x.static for x in self.program.arguments if isinstance(x.static, Value)]
        for held in filter(can_move, [*self.guards.values, *pinned]):
            conditions.append(f"{names.bind(held, 'value')}.node is {self.owner(held.node)}")
        for value, tracked in self.program.tracking.items():
            conditions.append(f"{'not ' * (not tracked)}{self.owner(value)}.tracked")
        return [
            "try:",
            f"    {as_tuple(self.arguments)} = arguments",
            *indent(miss_unless([*conditions, *self.guards.conditions])),
            "except (AttributeError, LookupError, ValueError):",
            "    return MISS",
        ]

    def read_state(self, checked: set[Variable]) -> list[str]:
        lines, conditions = [], []
        for cell, variable in zip(self.program.reads, self.state, strict=True):
            owner = self.owner(cell.owner)
            is_array = (cell.node and cell.node.shape) or id(cell.owner) in self.proxies
            if cell.attribute == "out" and is_array:
                lines.append(f"if {owner}.loan: {self.names.provide(settle, 'settle')}({owner})")
            lines.append(f"{variable} = {owner}.{cell.attribute}")
            if cell.node not in checked:
                conditions.append(has_type(variable, cell.node, self.names))
        return lines + miss_unless(conditions)

    def write_state(self, body: Body) -> list[str]:
        """Python handles Ctrl-C at calls and loops, so the stores have none between them."""
        calls, stores = [], []
        for cell in self.program.writes:
            new = body.outputs[cell.node] if cell.node else "None"
            if not new.isidentifier():
                calls.append(f"{(name := self.names.fresh('final'))} = {new}")
                new = name
            stores.append(f"{self.owner(cell.owner)}.{cell.attribute} = {new}")
        return calls + stores

    def results(self, body: Body) -> list[str]:
        lines, leaves = [], []
        if any(result.tracked and result.op for result in self.program.results):
            lines.append(f"behind = {self.behind()}")
        for result in self.program.results:
            leaves.append(variable := self.names.fresh("result"))
            lines += self.result(variable, result, body)
        structure = self.program.structure
        if structure == flatten(0)[1]:
            return [*lines, f"result = {leaves[0]}"]
        if structure == flatten(tuple(leaves))[1]:
            return [*lines, f"result = {as_tuple(leaves)}"]
        self.names.provide(unflatten, "unflatten")
        return [*lines, f"result = unflatten({self.names.bind(structure)}, [{', '.join(leaves)}])"]

    def behind(self) -> str:
        """The parents of every tracked result."""
        parents = self.program.behind or (Value(0).node,)
        if self.proxies.keys() & map(id, parents):
            return as_tuple(list(map(self.owner, parents)))
        return self.names.bind(parents, "parents")

    def result(self, variable: str, result: Result, body: Body) -> list[str]:
        def own(node: Variable) -> str:
            return body.outputs[node] + ".copy()" * bool(node.shape)

        names = self.names
        if result.node is None:
            return [f"{variable} = {self.owner(result.static)}"]
        if result.kind is None:
            return [f"{variable} = {own(result.node)}"]
        history = [own(result.node)]
        if result.tracked and result.op:
            history += [names.provide(COMPILED, "COMPILED"), "behind", *self.unsaved]
        elif result.op:
            history.append(names.bind(result.op, "op"))
        value = f"{names.provide(record, 'record')}({', '.join(history)})"
        if result.kind is not Value:
            value = (
                f"{names.provide(value_of, 'value_of')}({value}.node, {names.bind(result.kind)})"
            )
        lines = [f"{variable} = {value}"]
        if result.tracked and not result.op:
            lines.append(f"{variable}.requires_grad = True")
        if result.grad:
            lines.append(f"{variable}.grad = {body.outputs[result.grad]}")
        if result.name is not None:
            lines.append(f"{variable}.name = {names.bind(result.name, 'name')}")
        return lines
