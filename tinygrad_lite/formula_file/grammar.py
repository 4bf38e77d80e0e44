"""The grammar of an expression, with one method for each rule.

    sum      = term {("+" | "-") term}
    term     = product {("*" | "·" | "@" | "⊙" | "/") product}
    product  = signs power {power}                              2x, (x + 1)(x - 1)
    power    = postfix {"^" signs postfix}                      grouped from the right
    postfix  = primary {transpose | "[" integers "]"}
    primary  = number | name | list | "|" sum "|" | "‖" sum "‖" | "\\frac" list list
             | function ["^" integer] (list | power)            tanh²(x), ln x
    list     = opening sum {"," sum} [","] closing

Where custom allows a second reading, as of 1/2x, a rule refuses and shows both. Chains are loops,
and the result is a flat list, so only nesting recurses.
"""

import re
from typing import NamedTuple

from tinygrad_lite.formula_file import algebra
from tinygrad_lite.formula_file.tokens import (
    CLOSING,
    OPENING,
    FormulaError,
    Token,
    kinds_of,
    two_readings,
)

DEEPEST_NESTING = 50
BARS = "|‖"
TERM_SIGNS = "*·@⊙/"
OPERAND = "idncfgF" + OPENING  # the kinds that begin one
END = "$"
SUMS = ("sum", "mean")  # on paper, they take in the whole of the term after them


class Step(NamedTuple):
    """Take `arity` operands off a stack and put one on."""

    rule: algebra.Rule | None  # None for one of the file's own names, or a call of one
    detail: str
    arity: int
    span: slice  # of the typed text


class Parser:
    """Making one parses the tokens into `steps`."""

    def __init__(self, tokens: list[Token], typed: str) -> None:
        self.tokens, self.typed, self.kinds = tokens, typed, kinds_of(tokens) + END
        self.at = 0
        self.steps: list[Step] = []
        self.inside = [""]  # for each level of nesting, the innermost bracket or bar that is open
        self.doubtful_bars: tuple[int, int] | None = None  # a pair whose second could also open
        self.sum()
        if self.kind != END:
            raise self.unexpected()

    def sum(self) -> None:
        first = self.at
        self.term()
        while self.kind in "+-":
            sign = self.take().kind
            self.term()
            self.emit(algebra.for_sign, sign, 2, first)

    def term(self) -> None:
        first = self.at
        self.product()
        while self.kind in TERM_SIGNS:
            sign, divisor = self.take().kind, self.at
            second = self.product()
            if sign == "/" and second < self.at:
                raise self.ambiguous(first, divisor, second)
            self.emit(algebra.for_sign, sign, 2, first)

    def product(self) -> int:
        """Returns where the first factor ends."""
        start, negations, first = self.at, self.signs(), self.at
        self.power()
        second = self.at
        while self.is_at_operand():
            self.check_factor(first)
            rule = algebra.for_bracketed_factor if self.kind == "[" else algebra.for_sign
            self.power()
            self.emit(rule, " ", 2, first)
        self.negate(negations, start)
        return second

    def power(self) -> None:
        first = base = self.at
        self.postfix()
        raised = []  # for each ^: where its base and its exponent begin, and the exponent's signs
        while self.kind == "^":
            self.take()
            raised.append((base, self.at, self.signs()))
            base = self.at
            self.postfix()
        for base, exponent, negations in reversed(raised):
            self.negate(negations, exponent)
            self.emit(algebra.for_power, "^", 2, base)
        bare = [at for _, at, _ in raised if self.kinds[at] not in "([{"]
        if bare and self.is_at_operand():  # e^2x and e^-w x, but not x^2 y
            after = self.at
            if not self.is_spaced(after) or any(self.kinds[at] in "+-" for at in bare):
                self.postfix()
                raise self.ambiguous(first, bare[0], after)

    def postfix(self) -> None:
        first = self.at
        self.primary()
        while found := self.ahead(r"t|\^⊤|\^\{⊤\}|\[(-?i(?:,-?i)*)\]"):
            if found[1] and (self.kinds[first] in "id" or self.is_spaced(self.at)):
                return  # no index, so the product decides
            index = "".join(token.text for token in self.tokens[self.at + 1 : found.end() - 1])
            self.at = found.end()
            self.emit(algebra.for_index if found[1] else algebra.for_transpose, index, 1, first)

    def primary(self) -> None:
        first, kind = self.at, self.kind
        if len(self.inside) > DEEPEST_NESTING + 1:
            raise FormulaError(f"brackets nest at most {DEEPEST_NESTING} deep; name the parts")
        if kind in "idc":
            self.emit(algebra.for_number, self.take().text, 0, first)
        elif kind == "n" or (kind == "g" and self.kinds[first + 1] not in OPENING):
            self.emit(None, self.take().text, 0, first)
        elif kind in "fg":
            self.call()
        elif kind in OPENING:
            self.emit(algebra.for_list, kind, self.list(may_be_tight=kind == "["), first)
        elif kind in BARS:
            self.emit(algebra.for_bars, kind, self.list(closing=kind), first)
            if self.kind in OPERAND + BARS or (self.kind in "+-" and not self.is_spaced(self.at)):
                self.doubtful_bars = self.doubtful_bars or (first, self.at - 1)
        elif kind == "F":
            self.take()
            for _ in range(2):
                if self.kind != "{":
                    raise FormulaError(r"a fraction is written \frac{a}{b}")
                self.primary()
            self.emit(algebra.for_sign, "/", 2, first)
            self.emit(algebra.for_list, "{", 1, first)
        else:
            raise self.unexpected()

    def call(self) -> None:
        first, function = self.at, self.take()
        name, exponent = self.text(first), None
        if found := self.ahead(r"\^(?:(i)|[{(](i)[})])"):
            exponent, self.at = found.start(found.lastindex or 0), found.end()
        elif self.ahead(r"\^[{(]?-i"):
            raise two_readings(f"{name}⁻¹(x)", f"1/{name}(x)", "the inverse, such as arcsin(x)")
        if name == r"\sqrt" and self.kind == "[":
            raise FormulaError(r"write x^(1/3) for \sqrt[3]{x}")

        argument, count = self.at, 1
        if self.kind in OPENING:
            count = self.list(may_be_tight=True)
        elif self.kind in OPERAND + BARS and function.text not in SUMS:
            self.inside.append(self.inside[-1])
            self.power()
            self.inside.pop()
        else:
            raise FormulaError(f"a function needs brackets: {name}(x), or {name}(x)^2")
        self.check_argument(first, argument)

        rule = algebra.for_function if function.kind == "f" else None
        self.emit(rule, function.text, count, first)
        if exponent is not None:
            self.emit(algebra.for_number, self.tokens[exponent].text, 0, first)
            self.emit(algebra.for_power, "^", 2, first)

    def list(self, closing: str = CLOSING, may_be_tight: bool = False) -> int:
        """Returns the number of items. Any bracket closes any other."""
        first, commas = self.at, []
        self.inside.append(self.take().kind)
        self.sum()
        while self.kind == ",":
            self.take()
            if self.kind not in CLOSING:
                commas.append(self.at - 1)
                self.sum()
        if self.kind == END:
            raise FormulaError("a bracket or a bar is opened and never closed")
        if self.kind not in closing:
            raise self.unexpected()
        self.take()
        self.inside.pop()
        # [1,2] is a vector, but (x - 0,5) and [0,5, 1,5] may hold decimal commas.
        tight = [at for at in commas if not self.is_spaced(at + 1)]
        for at in () if may_be_tight and tight == commas else tight:
            if self.kinds.startswith("i,i", at - 1):
                whole, part = self.tokens[at - 1].text, self.tokens[at + 1].text
                typed = f"in {self.text(first)}, {whole},{part}"
                raise two_readings(typed, f"{whole}.{part}", f"{whole}, {part}")
        return len(commas) + 1

    def check_factor(self, first: int) -> None:
        """Refuse a factor with no sign before it, if it could be something else."""
        at, before = self.at, self.tokens[self.at - 1]
        if self.kind in "id⟮" or (before.kind == "i" and self.ahead(r"F\{i\}\{i\}")):  # 1 000, 2½
            raise FormulaError(f"a sign such as * is missing after {self.text(first)}")
        if self.ahead(r"\([id]\)\$") and self.is_spaced(at):
            label = self.text(at, at + 3)
            raise two_readings(label, f"a factor, *{label},", f"a label, # {label}")
        if before.kind == "n" and (found := self.ahead(r"\((?:-?[id]|n|i,i)\)")):
            name, inner = self.text(at - 1), self.text(at + 1, found.end() - 1)
            raise FormulaError(
                f"{name}({inner}) could mean {name}·({inner}), or {name} at {inner}. Give a "
                f"product its sign; a function is defined as in f(x) = x^2, and an element "
                f"is {name}[0]"
            )
        if self.kind in BARS and self.doubtful_bars and self.doubtful_bars[1] < at - 1:
            (opened, closed), last = self.doubtful_bars, self.kinds.find(self.kind, at + 1)
            if last > 0:
                ends = [opened, closed, at, last]
                a, b, c = (self.text(ends[n] + 1, ends[n + 1]) for n in range(3))
                typed = self.text(opened, last + 1)
                raise two_readings(typed, f"abs({a}) {b} abs({c})", f"abs({a} abs({b}) {c})")

    def check_argument(self, first: int, argument: int) -> None:
        """Refuse a call if what follows it could belong to the argument."""
        name, opening, after = self.tokens[first].text, self.kinds[argument], self.at
        if opening not in OPENING:  # a second function may end it, as in sin x cos x
            is_ended = opening != "f" and bool(self.ahead(f"[{TERM_SIGNS}]?f"))
            is_doubtful = (self.is_at_operand() or self.kind in TERM_SIGNS) and not is_ended
        elif opening == "⟮":
            is_doubtful = self.is_at_operand()
        elif name in SUMS:  # sum (x - y)^2
            is_doubtful = self.is_spaced(argument) and (self.kind == "^" or self.is_at_operand())
        else:  # LaTeX prints \sin{x}^2 as sin x²
            is_doubtful = opening == "{" and name != "sqrt" and self.kind == "^"
        if is_doubtful:
            self.at += self.kind in TERM_SIGNS + "^"
            self.product()
            raise self.ambiguous(first, argument, after)

    def signs(self) -> int:
        """Returns how many are minus signs."""
        first = self.at
        while self.kind in "+-":
            self.take()
        return self.kinds.count("-", first, self.at)

    def negate(self, times: int, first: int) -> None:
        for _ in range(times):
            self.emit(algebra.for_sign, "-", 1, first)

    @property
    def kind(self) -> str:
        return self.kinds[self.at]

    def take(self) -> Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def ahead(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.kinds, self.at)

    def is_at_operand(self) -> bool:
        """After an operand, a bar closes the one that is open, if there is one."""
        return self.kind in OPERAND or (self.kind in BARS and self.kind != self.inside[-1])

    def is_spaced(self, at: int) -> bool:
        gap = self.typed[self.tokens[at - 1].end : self.tokens[at].start]
        return bool(re.search(r"\s|\\[,;:]", gap))

    def emit(self, rule: algebra.Rule | None, detail: str, arity: int, first: int) -> None:
        span = slice(self.tokens[first].start, self.tokens[self.at - 1].end)
        self.steps.append(Step(rule, detail, arity, span))

    def text(self, first: int, end: int | None = None) -> str:
        """What was typed for the tokens from `first` up to `end`, or up to here."""
        return self.typed[self.tokens[first].start : self.tokens[(end or self.at) - 1].end]

    def ambiguous(self, first: int, inner: int, after: int) -> FormulaError:
        """What follows `after` may or may not belong to the operand that begins at `inner`."""
        outside = f"({self.text(first, after)}){self.text(after)}"
        inside = f"{self.text(first, inner)}({self.text(inner)})"
        return two_readings(self.text(first), outside, inside)

    def unexpected(self) -> FormulaError:
        if self.kind == END:
            after = f" after {self.text(self.at - 1)}" if self.at else " after ="
            return FormulaError(f"a number or a name is missing{after}")
        typed = self.text(self.at, self.at + 1)
        if self.kind == "?":
            return FormulaError(
                f"{typed!r} has no meaning in a formula: the signs are + - * / ^ ( ), and # "
                "starts a comment"
            )
        if self.kind in CLOSING and not self.inside[-1]:
            return FormulaError(f"the bracket {typed} is closed but was never opened")
        if self.kind == ";":
            return FormulaError(f"{typed} is out of place. A matrix is written [[1, 2], [3, 4]]")
        return FormulaError(f"{typed} is out of place: a number or a name is missing beside it")
