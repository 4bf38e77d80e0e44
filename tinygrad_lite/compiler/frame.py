"""The part of a generated program that both back ends share: all but the arithmetic.

It checks that the call fits the trace, reads the state, and after the arithmetic writes the state
and builds the results. Nothing is written before the last operation, so a failure changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tinygrad_lite.compiler.program import Cell, JitError, Node, Program, Result, fingerprint
from tinygrad_lite.compiler.snapshot import Snapshot
from tinygrad_lite.compiler.source import Namespace, as_tuple, indent
from tinygrad_lite.core.primitive import Primitive
from tinygrad_lite.core.value import Value
from tinygrad_lite.trees import flatten, unflatten

MISS = object()  # what a program returns for a call that it was not traced for


@dataclass
class Body:
    """A back end's arithmetic. It starts from variables that hold the program's inputs."""

    lines: list[str]
    outputs: dict[Node, str]  # the variable or expression for each output
    checked: set[Node] = field(default_factory=set)  # inputs whose type `lines` check themselves
    closing: list[str] = field(default_factory=list)
    appendix: str = ""  # more source, for the reader


Backend = Callable[[Program, Namespace, dict[Node, str]], Body]


def _no_graph(*ignored: Any) -> NoReturn:
    raise JitError(
        "jit: a compiled function's result has no graph behind it. Call backward() or tg.grad "
        "inside the compiled function, or .detach() the result to use it as a constant."
    )


# An untracked result would be worse: `(result + w).backward()` would leave a path out.
COMPILED = Primitive("jit", _no_graph, _no_graph, variadic=True)


def has_type(variable: str, node: Node | None, names: Namespace) -> str:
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
        self.variables: dict[Node, str] = {}
        self.proxies: dict[int, str] = {}
        for argument, variable in zip(program.arguments, self.arguments, strict=True):
            if argument.node:
                self.variables[argument.node] = variable
            elif argument.proxy is not None:
                self.proxies[id(argument.proxy)] = variable
        positions = tuple(range(len(program.behind) or 1))
        self.unsaved = self.names.bind(positions), self.names.bind((None,) * len(positions))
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
            *[line for cell in self.program.writes for line in self.write(cell, body)],
            *[f"{self.owner(v)}._tracked = {new}" for v, new in self.program.retracked.items()],
            *self.assignments,
            *results,
            *body.closing,
            "return result",
        ]
        source = "\n".join(["def run(arguments):", *indent(lines), ""])
        self.names.run(source)
        return self.names.objects["run"], source + body.appendix

    def owner(self, item: Any) -> str:
        return self.proxies.get(id(item)) or self.names.bind(
            item, "value" if isinstance(item, Value) else "obj"
        )

    def check_call(self) -> list[str]:
        names, conditions = self.names, []
        for argument, variable in zip(self.program.arguments, self.arguments, strict=True):
            if argument.node:
                conditions.append(has_type(variable, argument.node, names))
            elif argument.proxy is not None:
                kind = names.bind(type(argument.proxy), "kind")
                conditions.append(f"type({variable}) is {kind} and not {variable}._inputs")
                conditions.append(f"{variable}._op is {names.bind(argument.proxy._op, 'op')}")
                conditions.append(f"{variable}.name == {names.bind(argument.proxy.name, 'name')}")
            else:
                static, mark = names.bind(argument.static), names.bind(fingerprint(argument.static))
                names.provide(fingerprint, "fingerprint")
                conditions.append(f"({variable} is {static} or fingerprint({variable}) == {mark})")
        if self.proxies:  # they were traced as distinct Values that nothing else refers to
            captured = {value for value in self.program.tracking if id(value) not in self.proxies}
            given = f"{{{', '.join(self.proxies.values())}}}"
            conditions.append(
                f"len({given} - {names.bind(captured, 'captured')}) == {len(self.proxies)}"
            )
        for value, tracked in self.program.tracking.items():
            conditions.append(f"{'not ' * (not tracked)}{self.owner(value)}._tracked")
        return [
            "try:",
            f"    {as_tuple(self.arguments)} = arguments",
            *indent(miss_unless([*conditions, *self.guards.conditions])),
            "except (AttributeError, LookupError, ValueError):",
            "    return MISS",
        ]

    def read_state(self, checked: set[Node]) -> list[str]:
        lines, conditions = [], []
        for cell, variable in zip(self.program.reads, self.state, strict=True):
            owner = self.owner(cell.owner)
            if cell.attribute != "_array":
                lines.append(f"{variable} = {owner}.{cell.attribute}")
            elif (cell.node and cell.node.shape) or id(cell.owner) in self.proxies:
                lines.append(
                    f"{variable} = {owner}._numbers if {owner}._lent is None else {owner}._array"
                )
            else:
                lines.append(f"{variable} = {owner}._numbers")
            if cell.node not in checked:
                conditions.append(has_type(variable, cell.node, self.names))
        return lines + miss_unless(conditions)

    def write(self, cell: Cell, body: Body) -> list[str]:
        owner, new = self.owner(cell.owner), body.outputs[cell.node] if cell.node else "None"
        if cell.attribute != "_array":
            return [f"{owner}.{cell.attribute} = {new}"]
        is_array = cell.node and cell.node.shape
        return [f"{owner}._numbers = {new}", *([f"{owner}._lent = None"] if is_array else [])]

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
        parents = self.program.behind or (Value(0),)
        if self.proxies.keys() & map(id, parents):
            return as_tuple(list(map(self.owner, parents)))
        return self.names.bind(parents, "parents")

    def result(self, variable: str, result: Result, body: Body) -> list[str]:
        def own(node: Node) -> str:
            return body.outputs[node] + ".copy()" * bool(node.shape)

        names = self.names
        if result.node is None:
            return [f"{variable} = {self.owner(result.static)}"]
        if result.kind is None:
            return [f"{variable} = {own(result.node)}"]
        record = [own(result.node)]
        if result.tracked and result.op:
            record += [names.provide(COMPILED, "COMPILED"), "behind", *self.unsaved]
        elif result.op:
            record.append(names.bind(result.op, "op"))
        blank, kind = names.provide(object.__new__, "blank"), names.bind(result.kind, "kind")
        lines = [f"{variable} = {blank}({kind})._record({', '.join(record)})"]
        if result.tracked and not result.op:
            lines.append(f"{variable}._tracked = True")
        if result.grad:
            lines.append(f"{variable}._grad = {own(result.grad)}")
        if result.name is not None:
            lines.append(f"{variable}.name = {names.bind(result.name, 'name')}")
        return lines
