"""From a file's definitions to Values, and to a program that computes them again."""

import codecs
import graphlib
import heapq
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.formula_file import algebra
from tinygrad_lite.formula_file.algebra import Form, Operation, Term
from tinygrad_lite.formula_file.grammar import DEEPEST_NESTING, Step, steps_of
from tinygrad_lite.formula_file.lines import Definition, at_line, definitions_in
from tinygrad_lite.formula_file.names import Scope, key, layered
from tinygrad_lite.formula_file.tokens import FormulaError, kinds_of, tokens_of, two_readings

LARGEST_FILE = 100_000  # bytes
# Functions and matrices let a short file ask for any amount of work.
MOST_STEPS = 100_000  # inside the file's own functions
MOST_ELEMENTS = 5_000_000  # that operations on vectors and matrices read and write


def read(file: BinaryIO, encoding: str | None = None) -> "Formulas":
    """The default `encoding` is UTF-8, or UTF-16 if the file begins with its byte-order mark."""
    content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise FormulaError(f"a file of formulas is at most {LARGEST_FILE:,} bytes.")
    is_marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("utf-16" if is_marked else "utf-8-sig")
    try:
        text = content.decode(encoding, errors="replace")  # a comment may hold anything
    except (LookupError, UnicodeError):
        raise FormulaError(f"{encoding} is not an encoding of text, as gbk or cp1252 is.") from None
    return Formulas(text)


class Formulas:
    """The Values that a file defines, at the numbers that it gives.

    `leaves` has those that are numbers alone, by name. `output` is the last definition, or if that
    is a leaf or is used by another, the one formula that nothing uses.
    """

    def __init__(self, text: str) -> None:
        self._definitions, self._scope = definitions_in(text)
        self._steps = {name: self._parsed(x) for name, x in self._definitions.items()}
        self._called = {
            x.detail for steps in self._steps.values() for x in steps if x.action == "call"
        }
        self._terms: dict[str, Term] = {}
        self._program: list[tuple[Callable[..., Any], list[int]]] = []
        self._work = self._elements = 0
        self.leaves: dict[str, Value] = {}

        uses = {name: self._uses(name) for name in self._definitions}
        for name in self._in_order(uses):
            if self._is_value(name):
                self._define(name)
        self._result = self._terms[self._output(set().union(*uses.values()))]
        self.output: Value = self._result.value

    def compute(self) -> Value:
        """The output at the leaves' current numbers, on a graph of its own."""
        results: list[Any] = []
        for function, slots in self._program:
            results.append(function(*[results[slot] for slot in slots]))
        output: Value = results[self._result.slot]
        return output

    def __getitem__(self, name: str) -> Value:
        """The Value of a name, in any of its spellings."""
        word, tokens = name, tokens_of(name)
        if kinds_of(tokens).startswith("n"):
            mark, end = layered(tokens, kinds_of(tokens), 0)
            word = tokens[0].text + mark if end == len(tokens) else name
        found = [meaning for _, meaning in self._scope.meanings(word)]
        if len(found) == 1 and found[0] in self._terms:
            value: Value = self._terms[found[0]].value
            return value
        if key(word) in self._definitions:
            raise FormulaError(f"{name} is a function. Name its result, as in y = {name}(x)")
        raise self._scope.unknown(name, word)

    def _parsed(self, definition: Definition) -> list[Step]:
        scope, line = Scope(dict.fromkeys(definition.parameters, "n"), self._scope), definition.line
        with at_line(line.number, line.typed):
            return steps_of(scope.resolved(definition.tokens, line.typed), line.typed)

    def _is_value(self, name: str) -> bool:
        """f(x) = x^3 is a formula like any other if nothing calls f, and the file defines x."""
        parameters = self._definitions[name].parameters
        return name not in self._called and all(self._scope.kinds.get(x) == "n" for x in parameters)

    def _uses(self, name: str) -> set[str]:
        used = {step.detail for step in self._steps[name] if step.action in ("name", "call")}
        return used if self._is_value(name) else used - set(self._definitions[name].parameters)

    def _in_order(self, uses: dict[str, set[str]]) -> Iterator[str]:
        """Each name after those that it uses, and otherwise in the file's order."""
        places = {name: place for place, name in enumerate(uses)}
        sorter = graphlib.TopologicalSorter({name: sorted(used) for name, used in uses.items()})
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            circle = [self._definitions[name] for name in reversed(error.args[1])]
            path = " needs ".join(x.name for x in circle[:10]) + " …" * (len(circle) > 10)
            with at_line(circle[0].line.number, circle[0].line.typed):
                raise FormulaError(f"{circle[0].name} is defined by itself: {path}") from None
        ready: list[tuple[int, str]] = []
        while sorter.is_active():
            for name in sorter.get_ready():
                heapq.heappush(ready, (places[name], name))
            _, name = heapq.heappop(ready)
            yield name
            sorter.done(name)

    def _output(self, used: set[str]) -> str:
        """Of the formulas that nothing uses: the last definition, or else the only one."""
        values = {name: term.value for name, term in self._terms.items() if name not in used}
        ends = [name for name, x in values.items() if x.requires_grad and x.name not in self.leaves]
        name, last = next(reversed(self._definitions.items()))
        with at_line(last.line.number, last.line.typed):
            if name in ends:
                return name
            if name not in used and name not in values:
                raise FormulaError(
                    f"nothing uses the function {last.name}. Give each of its arguments a number, "
                    "or end with a formula that calls it"
                )
            if not ends:
                raise FormulaError(
                    "the last line is the output, so make it a formula of a name that is not const"
                )
            if len(ends) > 1:
                first, second = (values[name].name for name in ends[-2:])
                raise FormulaError(f"the output could be {first} or {second}. Put it last")
        return ends[0]

    def _define(self, name: str) -> None:
        definition = self._definitions[name]
        shown = definition.name
        with at_line(definition.line.number, definition.line.typed):
            term = self._evaluated(name, {}, 0)
            if isinstance(term.value, Value):
                if definition.is_const:
                    raise FormulaError("const marks data, so give it numbers alone")
                term = self._named(term, shown)
            else:
                leaf = Value(term.value, shown, requires_grad=not definition.is_const)
                term = term._replace(value=leaf, slot=self._given(leaf))
                self.leaves[shown] = leaf
        # On paper, x = [1, 2]ᵀ is a column.
        self._terms[name] = term._replace(form=Form(term.form.is_row and not term.form.is_list))

    def _named(self, term: Term, name: str) -> Term:
        own = np.positive if term.value.name else algebra.same  # y = x must not rename x
        value, slot = self._run(lambda x: own(x).named(name), [term])
        return term._replace(value=value, slot=slot)

    def _evaluated(self, name: str, arguments: dict[str, Term], depth: int) -> Term:
        self._work += len(self._steps[name]) if depth else 0
        if depth > DEEPEST_NESTING or self._work > MOST_STEPS:
            raise FormulaError(
                f"functions call each other at most {DEEPEST_NESTING} deep, and take at most "
                f"{MOST_STEPS:,} steps in all"
            )
        stack: list[Term] = []
        for step in self._steps[name]:
            typed = self._definitions[name].line.typed[step.start : step.end]
            terms = [stack.pop() for _ in range(step.arity)][::-1]
            if step.action == "name":
                term = arguments.get(step.detail) or self._terms.get(step.detail)
                if term is None:
                    raise FormulaError(f"a function needs brackets: {typed}(x), or {typed}(x)^2")
            elif step.action == "call":
                parameters = self._definitions[step.detail].parameters
                algebra.check_count(step.detail, len(parameters), terms)
                given = {x: _enclosed(term) for x, term in zip(parameters, terms, strict=True)}
                term = _enclosed(self._evaluated(step.detail, given, depth + 1))
            else:
                term = self._applied(_operation(step, terms, typed), terms, typed)
                if not depth and _is_unnamed_constant(term.value):
                    # A graph keeps no history of constants, so 1 - y would show as bare numbers.
                    is_tight = step.action in ("index", "transpose")
                    term = self._named(term, typed if is_tight else f"({typed})")
            stack.append(term._replace(typed=typed))
        return stack[0]

    @np.errstate(all="ignore")
    def _applied(self, operation: Operation, terms: list[Term], typed: str) -> Term:
        function, form = operation
        if function is algebra.same:
            return terms[0]._replace(form=form)
        value, slot = self._run(function, terms)
        if not np.isfinite(value.numpy() if isinstance(value, Value) else value).all():
            named = [x for x in terms if isinstance(x.value, Value) and not x.ndim]
            where = " and ".join(f"{x.typed} is {x.value:.4g}" for x in named[:2])
            raise FormulaError(f"{typed} is not a finite number{where and ', as '}{where}")
        return Term(value, form, typed, slot)

    def _run(self, function: Callable[..., Any], terms: list[Term]) -> tuple[Any, int]:
        """The result and its slot. What is done to numbers alone is not done again."""
        self._elements += len(terms) * max((x.value.size for x in terms if x.ndim), default=0)
        if self._elements > MOST_ELEMENTS:
            raise FormulaError(f"operations read and write at most {MOST_ELEMENTS:,} elements")
        value = function(*(term.value for term in terms))
        self._elements += value.size if value.shape else 0
        if not isinstance(value, Value):
            return value, self._given(value)
        self._program.append((function, [term.slot for term in terms]))
        return value, len(self._program) - 1

    def _given(self, value: Any) -> int:
        self._program.append((lambda: value, []))
        return len(self._program) - 1


def _is_unnamed_constant(value: Any) -> bool:
    return isinstance(value, Value) and not value.requires_grad and value.name is None


def _enclosed(term: Term) -> Term:
    return term._replace(form=Form(term.form.is_row))


def _operation(step: Step, terms: list[Term], typed: str) -> Operation:
    match step.action:
        case "number":
            return lambda: np.float64(float(step.detail)), Form()
        case "constant":
            return lambda: algebra.CONSTANTS[step.detail], Form()
        case "function":
            return algebra.for_function(step.detail, terms, typed)
        case "list":
            return algebra.for_list(step.detail, terms, typed)
        case "transpose":
            return algebra.for_transpose(terms[0], typed)
        case "index":
            return algebra.for_index(step.detail, terms[0], typed)
        case "bars":
            return algebra.for_bars(terms[0], typed)
        case "beside a bracket" if terms[0].ndim:
            a, b = terms[0].typed, terms[1].typed
            raise two_readings(typed, f"{a} · {b}", f"an element, by whole numbers as in {a}[0]")
    return algebra.for_sign(step.detail, terms, typed)
