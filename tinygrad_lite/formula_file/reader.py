"""From a file's definitions to Values, and to a program that computes them again."""

import codecs
import graphlib
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from tinygrad_lite.core import Value
from tinygrad_lite.formula_file import algebra
from tinygrad_lite.formula_file.algebra import Form, Term
from tinygrad_lite.formula_file.grammar import DEEPEST_NESTING, Parser, Step
from tinygrad_lite.formula_file.lines import definitions_in
from tinygrad_lite.formula_file.names import Scope
from tinygrad_lite.formula_file.tokens import FormulaError, kinds_of, tokens_of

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
        self._steps: dict[str, list[Step]] = {}
        for name, (line, _, parameters, _, tokens) in self._definitions.items():
            scope = Scope(dict.fromkeys(parameters, "n"), self._scope)
            with line.blamed():
                self._steps[name] = Parser(scope.resolved(tokens, line.typed), line.typed).steps
        self._terms: dict[str, Term] = {}
        self._program: list[tuple[Value, Callable[..., Any], list[Any]]] = []  # see `_run`
        self._work = self._elements = 0
        self.leaves: dict[str, Value] = {}

        uses, functions = self._uses()
        for name in self._in_order(uses):
            if name not in functions:
                with self._definitions[name].line.blamed():
                    self._define(name)
        self.output = self._output(set().union(*uses.values()))

    def compute(self) -> Value:
        """The output at the leaves' current numbers, on a graph of its own."""
        new: dict[Value, Value] = {}
        for result, function, operands in self._program:
            operands = [new.get(x, x) if isinstance(x, Value) else x for x in operands]
            new[result] = function(*operands)
        return new[self.output]

    def __getitem__(self, name: str) -> Value:
        """The Value of a name, in any of its spellings."""
        tokens = self._scope.resolved(tokens_of(name), name)
        if kinds_of(tokens) not in ("n", "g"):
            raise self._scope.unknown(name, name)
        if tokens[0].text not in self._terms:
            raise FormulaError(f"{name} is a function. Name its result, as in y = {name}(x)")
        value: Value = self._terms[tokens[0].text].value
        return value

    def _uses(self) -> tuple[dict[str, set[str]], set[str]]:
        """The names that each definition uses, and those that are functions and have no Value.

        f(x) = x^3 is a formula like any other if nothing calls f, and the file defines x.
        """
        named = {name: [x for x in steps if not x.rule] for name, steps in self._steps.items()}
        functions = {step.detail for steps in named.values() for step in steps if step.arity}
        uses = {name: {step.detail for step in steps} for name, steps in named.items()}
        for name, definition in self._definitions.items():
            parameters = definition.parameters
            if name in functions or any(self._scope.kinds.get(x) != "n" for x in parameters):
                functions.add(name)
                uses[name] -= set(parameters)
        return uses, functions

    def _in_order(self, uses: dict[str, set[str]]) -> list[str]:
        """Each name after those that it uses, and otherwise in the file's order."""
        sorter = graphlib.TopologicalSorter({name: sorted(used) for name, used in uses.items()})
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError as error:
            circle = [self._definitions[name] for name in reversed(error.args[1])]
            path = " needs ".join(x.name for x in circle[:10]) + " …" * (len(circle) > 10)
            with circle[0].line.blamed():
                raise FormulaError(f"{circle[0].name} is defined by itself: {path}") from None
        places = {name: place for place, name in enumerate(uses)}
        for name in order:
            places[name] = max(places[x] for x in (name, *uses[name]))
        return sorted(order, key=places.__getitem__)

    def _output(self, used: set[str]) -> Value:
        """Of the formulas that nothing uses: the last definition, or else the only one."""
        values: dict[str, Value] = {x: term.value for x, term in self._terms.items()}
        ends = [x for name, x in values.items() if name not in used and x.node.inputs]
        name, last = next(reversed(self._definitions.items()))
        with last.line.blamed():
            if name not in values and name not in used:
                raise FormulaError(
                    f"nothing uses the function {last.name}. Give each of its arguments a number, "
                    "or end with a formula that calls it"
                )
            if not ends:
                raise FormulaError(
                    "the last line is the output, so make it a formula of a name that is not const"
                )
            if len(ends) > 1 and ends[-1] is not values.get(name):
                raise FormulaError(
                    f"the output could be {ends[-2].name} or {ends[-1].name}. Put it last"
                )
        return ends[-1]

    def _define(self, name: str) -> None:
        definition = self._definitions[name]
        value, form, typed = self._evaluated(name, {}, 0)
        if not isinstance(value, Value):
            value = Value(value, definition.name, requires_grad=not definition.is_const)
            self.leaves[definition.name] = value
        elif definition.is_const:
            raise FormulaError("const marks data, so give it numbers alone")
        else:
            value = self._named(value, definition.name)
        # On paper, x = [1, 2]ᵀ is a column.
        self._terms[name] = Term(value, Form(form.is_row and not form.is_list), typed)

    def _evaluated(self, name: str, arguments: dict[str, Term], depth: int) -> Term:
        self._work += len(self._steps[name]) if depth else 0
        if depth > DEEPEST_NESTING or self._work > MOST_STEPS:
            raise FormulaError(
                f"functions call each other at most {DEEPEST_NESTING} deep, and take at most "
                f"{MOST_STEPS:,} steps in all"
            )
        stack: list[Term] = []
        for rule, detail, arity, span in self._steps[name]:
            typed = self._definitions[name].line.typed[span]
            terms = [stack.pop() for _ in range(arity)][::-1]
            if rule:
                function, form = rule(detail, terms, typed)
                value = self._finite(function, terms, typed)
                is_constant = isinstance(value, Value) and not value.requires_grad
                if is_constant and not value.name and not depth:
                    # A graph keeps no history of constants, so 1 - y would show as bare numbers.
                    is_tight = rule in (algebra.for_index, algebra.for_transpose)
                    value = self._named(value, typed if is_tight else f"({typed})")
            elif terms:
                parameters = self._definitions[detail].parameters
                algebra.check_count(detail, len(parameters), terms)
                given = dict(zip(parameters, map(_enclosed, terms), strict=True))
                value, form, _ = _enclosed(self._evaluated(detail, given, depth + 1))
            elif known := arguments.get(detail) or self._terms.get(detail):
                value, form, _ = known
            else:
                raise FormulaError(f"a function needs brackets: {typed}(x), or {typed}(x)^2")
            stack.append(Term(value, form, typed))
        return stack[0]

    @np.errstate(all="ignore")
    def _finite(self, function: Callable[..., Any], terms: list[Term], typed: str) -> Any:
        if function is algebra.same:
            return terms[0].value
        value = self._run(function, [term.value for term in terms])
        if not np.isfinite(value.numpy() if isinstance(value, Value) else value).all():
            named = [x for x in terms if isinstance(x.value, Value) and not x.ndim]
            where = " and ".join(f"{x.typed} is {x.value:.4g}" for x in named[:2])
            raise FormulaError(f"{typed} is not a finite number{where and ', as '}{where}")
        return value

    def _named(self, value: Value, name: str) -> Any:
        own = np.positive if value.name else algebra.same  # y = x must not rename x
        return self._run(lambda x: own(x).named(name), [value])

    def _run(self, function: Callable[..., Any], operands: list[Any]) -> Any:
        """Compute, and add that to the program unless it was done to numbers alone."""
        self._elements += len(operands) * max((x.size for x in operands if x.shape), default=0)
        if self._elements > MOST_ELEMENTS:
            raise FormulaError(f"operations read and write at most {MOST_ELEMENTS:,} elements")
        value = function(*operands)
        self._elements += value.size if value.shape else 0
        if isinstance(value, Value):
            self._program.append((value, function, operands))
        return value


def _enclosed(term: Term) -> Term:
    return term._replace(form=Form(term.form.is_row))
