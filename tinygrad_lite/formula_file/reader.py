"""From the lines of a file to Values, by `ast` and a whitelist."""

import ast
import difflib
import itertools
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite.core import Value
from tinygrad_lite.formula_file.tokens import FormulaError, Token, key, tokens_of

LARGEST_FILE = 100_000  # bytes

OPERATORS: dict[type, tuple[str, Any]] = {
    ast.Add: ("{} + {}", np.add),
    ast.Sub: ("{} - {}", np.subtract),
    ast.Mult: ("{} * {}", np.multiply),
    ast.Div: ("{} / {}", np.divide),
    ast.Pow: ("({})^{}", np.power),
    ast.USub: ("-{}", np.negative),
    ast.UAdd: ("{}", lambda x: x),
}
FUNCTIONS: dict[str, Any] = {
    **dict.fromkeys(["σ", "sigmoid"], tg.sigmoid),
    **dict.fromkeys(["ln", "log"], np.log),
    **{name: getattr(tg, name) for name in ("relu", "softplus", "silu", "gelu")},
    **{name: getattr(np, name) for name in ("exp", "log2", "log10", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("arcsin", "arccos", "arctan", "asin", "acos", "atan")},
    "max": np.maximum,
    "min": np.minimum,
}
E = np.float64(np.e)
CONSTANTS = {"e": E, "pi": np.float64(np.pi), "π": np.float64(np.pi)}


class Formulas:
    """The Values that a file defines. `output` is that of its last line."""

    def __init__(self, text: str) -> None:
        self.values: dict[str, Value] = {}
        self.lines: dict[str, int] = {}  # where each name is defined
        lines, steps = text.splitlines(), []
        try:
            for number, line in enumerate(lines, 1):
                if tokens := tokens_of(line):
                    self._declare(tokens, number)
                    steps.append((number, tokens[0].text, tokens[2:]))
            for number, name, tokens in steps:  # noqa: B007  (a failure names this line)
                self.output = self.values[key(name)] = self._value(tokens).named(name)
            if steps and not self.output.node.inputs:
                raise FormulaError("the last line is the output, so make it a formula of the rest")
        except FormulaError as error:
            shown = "".join(filter(str.isprintable, lines[number - 1].expandtabs(1).strip()[:100]))
            raise FormulaError(f"line {number}: {error}.\n    {shown}") from None
        if not steps:
            raise FormulaError("there are no formulas. Write one a line: x = 2, then y = x^2.")

    def __getitem__(self, name: str) -> Value:
        if key(name) not in self.values:
            raise FormulaError(f"{name} is not defined{_suggestion(name, self.values)}")
        return self.values[key(name)]

    def _declare(self, tokens: list[Token], number: int) -> None:
        signs = [token.text for token in tokens]
        if tokens[0].kind != "name" or signs[1:2] != ["="] or signs.count("=") > 1:
            raise FormulaError("a line is one name, one = and an expression, or a # comment")
        if key(signs[0]) in self.lines:
            earlier = self.lines[key(signs[0])]
            raise FormulaError(f"{signs[0]} is already defined on line {earlier}; use a new name")
        self.lines[key(signs[0])] = number

    def _value(self, tokens: list[Token]) -> Value:
        """The Value of one expression. Numbers alone make a leaf."""
        for before, token in itertools.pairwise(tokens):
            ends, starts = before.kind != "sign" or before.text == ")", token.kind != "sign"
            if ends and (starts or (token.text == "(" and before.kind != "name")):
                if self._is_function(before.text):
                    raise FormulaError(f"a function needs brackets: {before.text}({token.text})")
                raise FormulaError(f"a sign such as * is missing after {before.text}")
        # Python sees only signs and placeholders. So `lambda` is a name like any other, and ^
        # is replaced before parsing, where it would bind more loosely than +.
        source = " ".join(
            token.text.replace("^", "**") if token.kind == "sign" else f"_{at}"
            for at, token in enumerate(tokens)
        )
        try:
            tree = ast.parse(source, mode="eval").body
        except SyntaxError:
            raise FormulaError("a number or a name is missing beside a sign") from None

        pending, order = [tree], []
        while pending:  # a loop, since a long sum is a deep tree
            order.append(pending.pop())
            pending += _operands(order[-1])
        results: dict[ast.expr, Any] = {}
        for node in reversed(order):
            results[node] = self._apply(node, [results[x] for x in _operands(node)], tokens)
        result = results[tree]
        if not isinstance(result, Value):
            return Value(result)
        return result if result.name is None else +result  # y = x must not rename x

    @np.errstate(all="ignore")
    def _apply(self, node: ast.expr, operands: list[Any], tokens: list[Token]) -> Any:
        match node:
            case ast.Name(id=placeholder):
                kind, form = tokens[int(placeholder[1:])]
                result = np.float64(float(form)) if kind == "number" else self._look_up(form)
            case ast.BinOp(op=ast.Pow()) if operands[0] is E:
                form, result = "e^{1}", np.exp(operands[1])
            case ast.BinOp(op=op) | ast.UnaryOp(op=op):
                form, function = OPERATORS[type(op)]
                result = function(*operands)
            case ast.Call(func=ast.Name(id=placeholder), keywords=[]):
                name = tokens[int(placeholder[1:])].text
                form, result = f"{name}({{}})", self._function(name, len(operands))(*operands)
            case _:
                raise FormulaError("a comma, a sign or an empty bracket is out of place")
        if not np.isfinite(result.item()):
            shown = form.format(*(f"{operand:.4g}" for operand in operands))
            raise FormulaError(f"{shown} is not a finite number")
        return result

    def _look_up(self, name: str) -> Any:
        if key(name) in self.lines and key(name) not in self.values:
            raise FormulaError(f"{name} is used before line {self.lines[key(name)]} defines it")
        if key(name) in CONSTANTS and key(name) not in self.lines:
            return CONSTANTS[key(name)]
        if self._is_function(name):
            raise FormulaError(f"a function needs brackets: {name}(x), or {name}(x)^2")
        return self[name]

    def _is_function(self, name: str) -> bool:
        return key(name).lower() in FUNCTIONS and key(name) not in self.lines and name != "Σ"

    def _function(self, name: str, count: int) -> Any:
        if key(name) in self.lines or key(name) in CONSTANTS:
            raise FormulaError(f"{name} is a value here, not a function: write {name}*(...)")
        if not self._is_function(name):
            raise FormulaError(f"{name} is not a function. These are: {', '.join(FUNCTIONS)}")
        function = FUNCTIONS[key(name).lower()]
        if count != (wanted := getattr(function, "nin", 1)):
            raise FormulaError(f"{name} takes {wanted} argument(s), not {count}")
        return function


def read(file: BinaryIO) -> Formulas:
    content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise FormulaError(f"a file of formulas is at most {LARGEST_FILE:,} bytes.")
    return Formulas(content.decode("utf-8-sig", errors="replace"))  # a comment may hold anything


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    return node.args if isinstance(node, ast.Call) else []


def _suggestion(name: str, known: Iterable[str]) -> str:
    swapped = [other for other in known if other.lower() == key(name).lower()]
    close = swapped or difflib.get_close_matches(key(name), list(known), n=1)
    return f"; the nearest name is {close[0]}" if close else ""
