"""Numbers and formulas as plain text. `latex.py` overrides the spelling, and keeps the grammar."""

import math
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.terms import SUPERSCRIPT, Term
from tinygrad_lite.core import Array
from tinygrad_lite.render.text import CELL, END, ROW, START
from tinygrad_lite.render.words import LANGUAGES

OPERATOR = re.compile(r"^(?!\([^()]*\)$).*[-−+*/·×^]")  # a name such as a+b needs brackets
ONE_LETTER = re.compile(r"[^\W\d_][\d₀-₉]*")
FUNCTION_LETTERS = set("fgσφψΓΦ")  # before a bracket, these would read as a call
ROUGHLY = "\x01"  # starts a side of an equation that rounding keeps from being equal to the last
TYPED = 10  # A given with no more digits than these was typed by someone, and is shown whole.

# How tightly each kind of term binds. A part that binds less than its place needs is bracketed.
SUM, PRODUCT, POWER, ATOM = range(4)


@dataclass(frozen=True)
class Notation:
    """Unicode text, with `digits` significant digits, or else a fixed number of `decimals`."""

    digits: int = 3
    decimals: int | None = None
    language: str = "en"

    minus, dot, hadamard, times, arrow, dots, gap = "−", "·", " ⊙ ", " × ", " → ", "…", "______"
    bracket, square_bracket, norm_of, quotient = "({})", "[{}]", "‖{}‖", "{}/{}"
    wide_space, comma, roughly, gets = "    ", ", ", " ≈ ", " ← "
    stacked = False  # whether a fraction's bar does the work of brackets

    def __post_init__(self) -> None:
        for name, given, least in (("digits", self.digits, 1), ("decimals", self.decimals or 0, 0)):
            if not isinstance(given, (int, np.integer)) or not least <= given <= 17:
                raise ValueError(f"{name} is a whole number from {least} to 17, not {given!r}")
        if self.language not in LANGUAGES:
            raise ValueError(f"language is one of {list(LANGUAGES)}, not {self.language!r}")

    def say(self, english: str, *parts: object) -> str:
        """A phrase in the reader's language, around `parts` that are written already."""
        template = LANGUAGES[self.language].get(english, english)
        return "".join(
            (text and self.words(text)) + ("" if field is None else str(parts[int(field or at)]))
            for at, (text, field, _, _) in enumerate(string.Formatter().parse(template))
        )

    def count(self, count: int, noun: str) -> str:
        """Exact up to 70 digits. Python refuses to print a very long integer."""
        if count < 10**70:
            number = self.words(f"{count:,}")
        else:
            exponent, fraction = divmod(math.log10(count), 1)
            number = self.say("about {}", self.words(f"{10**fraction:.2f}e{exponent:.0f}"))
        return self.say("{} " + noun + "s" * (count != 1 and self.language == "en"), number)

    def equated(self, sides: Sequence[str]) -> str:
        return " = ".join(sides).replace(f" = {ROUGHLY}", self.roughly)

    def words(self, text: str) -> str:
        return text

    def name(self, symbol: str) -> str:
        return symbol

    def function(self, name: str) -> str:
        return name

    def partial(self, of: str, by: str) -> str:
        return f"∂{self._whole(of)}/∂{self._whole(by)}"

    def _whole(self, symbol: str) -> str:
        return self._part(terms.name(symbol), ATOM)

    def raised(self, base: str, exponent: Term) -> str:
        text = self.formula(exponent)
        if exponent.kind == "number" and text.lstrip("−").isdigit():
            return base + text.translate(SUPERSCRIPT)
        return f"{base}^{self._part(exponent, POWER if exponent.kind == 'number' else ATOM)}"

    def transposed(self, base: str) -> str:
        return f"{base}ᵀ"

    def _digits(self, value: Array, more: int = 0) -> str:
        if self.decimals is None or not abs(value) < 1e15:
            digits = self._significant(value) + more
            return f"{float(value) + 0.0:.{digits}g}"  # adding 0.0 turns −0 into 0
        return f"{float(value):z.{self.decimals + more}f}"

    def _significant(self, value: Array) -> int:
        """All the digits before the point count, or 2¹⁰ would seem to be 1020."""
        return max(self.digits, len(str(int(abs(value)))) if abs(value) < 1e6 else 0)

    def _spelled(self, digits: str) -> str:
        mantissa, _, exponent = digits.partition("e")
        if exponent:
            is_short = 0 < int(exponent) < 6
            digits = f"{float(digits):.0f}" if is_short else f"{mantissa}e{int(exponent)}"
        return digits.replace("-", "−").replace("inf", "∞").replace("nan", "NaN")

    def _typed(self, value: Array, more: int = 0) -> str:
        exact = terms.number(value).label + 0.0
        typed = f"{exact:.{TYPED}g}"
        return typed if typed == f"{exact:.{TYPED + 3}g}" else self._digits(value, more)

    def number(self, value: Array) -> str:
        return self._spelled(self._digits(value))

    def given(self, value: Array) -> str:
        """As it was typed, if it seems to have been."""
        return self._spelled(self._typed(value))

    def array(self, numbers: Array, is_given: bool = False) -> str:
        """A number, a vector as a list, or a matrix."""
        write = self.given if is_given else self.number
        if not np.ndim(numbers):
            return write(numbers)
        cells = [list(map(write, row)) for row in np.atleast_2d(numbers)]
        if numbers.ndim == 2:
            return self.matrix(cells)
        return self.square_bracket.format(self.comma.join(cells[0]))

    def matrix(self, cells: list[list[str]]) -> str:
        return START + ROW.join(map(CELL.join, cells)) + END

    def worked(self, products: list[list[Any]], result: float, givens: int = 0) -> list[str]:
        """The last two sides of 0.462 × 0.393 − 0.462 = −0.28. None is for factors left out.

        They hold as a student would check them. Where the terms of a sum cancel, they get more
        digits. Where rounding still shows in the result, it gets ≈. The first few may be `givens`.
        """
        shown, unit = float(self._digits(result)), 10.0 ** -(self.decimals or 0)
        if self.decimals is None:
            digits = self._significant(shown)
            unit = 10.0 ** (np.floor(np.log10(abs(shown))) + 1 - digits) if shown else 0

        def rounded(more: int) -> list[list[str]]:
            spell = iter([self._typed] * givens)
            return [
                ["" if x is None else next(spell, self._digits)(x, more) for x in factors]
                for factors in products
            ]

        def miss(more: int) -> float:
            return abs(sum(math.prod(float(x or "nan") for x in p) for p in rounded(more)) - shown)

        more = 0
        if self.decimals is None and products[1:] and miss(0) > 1.5 * unit:
            more = next((more for more in range(1, 6) if miss(more) <= unit / 2), 0)
        sign = ROUGHLY if miss(more) > unit * 0.500001 else ""
        return [self.summed(list(map(self._multiplied, rounded(more)))), sign + self.number(result)]

    def shape(self, shape: tuple[int, ...]) -> str:
        return "×".join(map(str, shape))

    def _multiplied(self, factors: list[str]) -> str:
        texts = [self._spelled(digits) if digits else self.dots for digits in factors]
        return self.times.join(
            self.bracket.format(text) if at and text.startswith(self.minus) else text
            for at, text in enumerate(texts)
        )

    def summed(self, texts: list[str]) -> str:
        signed = [
            f" {self.minus} {text[1:]}" if text.startswith(self.minus) else f" + {text}"
            for text in texts[1:]
        ]
        return texts[0] + "".join(signed)

    def formula(self, term: Term) -> str:
        return self._write(term)[0]

    def _part(self, term: Term, needs: int) -> str:
        text, binds = self._write(term)
        return text if binds >= needs else self.bracket.format(text)

    def _write(self, term: Term) -> tuple[str, int]:
        label, parts = term.label, term.parts
        match term.kind:
            case "number":
                text = self.given(label)
                return text, SUM if label < 0 else ATOM if text.isdigit() else POWER
            case "name":
                return self.name(label), SUM if OPERATOR.search(label) else ATOM
            case "partial":
                return self.partial(*label), POWER if self.stacked else PRODUCT
            case "sum":
                return self._sum(parts), SUM
            case "product":
                return self._product(label, parts), SUM if label < 0 else PRODUCT
            case "power":
                return self.raised(self._part(parts[0], ATOM), parts[1]), POWER
            case "transpose":
                return self.transposed(self._part(parts[0], ATOM)), POWER
            case "matmul":
                left = self._part(parts[0], PRODUCT if parts[0].kind == "matmul" else POWER)
                return left + self.dot + self._part(parts[1], POWER), PRODUCT
            case "compare":
                sides = f" {self.name(label)} ".join(map(self.formula, parts))
                return self.square_bracket.format(sides), ATOM
            case "list":
                return self.square_bracket.format(", ".join(map(self.formula, parts))), ATOM
            case "index":
                first, *pieces = map(self.words, label.split("{}"))
                arrays = map(self.formula, parts[1:])
                index = first + "".join(a + b for a, b in zip(arrays, pieces, strict=True))
                return self._part(parts[0], ATOM) + self.square_bracket.format(index), ATOM
        name, options = label
        inside = ", ".join([*map(self.formula, parts), *([self.words(options)] if options else [])])
        return self.function(name) + self.bracket.format(inside), ATOM

    def _sum(self, parts: tuple[Term, ...]) -> str:
        text = self.formula(parts[0])
        for part in parts[1:]:
            if terms.coefficient(part)[0] < 0:
                text += f" {self.minus} {self._part(terms.negative(part), PRODUCT)}"
            else:
                text += f" + {self.formula(part)}"
        return text

    def _product(self, scale: float, parts: tuple[Term, ...]) -> str:
        above = [part for part in parts if part.kind != "over"]
        below = [part.parts[0] for part in parts if part.kind == "over"]
        if abs(scale) != 1 or not above:
            above.insert(0, terms.number(abs(scale)))
        sign = self.minus if scale < 0 else ""
        if not below:
            return sign + self._factors(above)
        if self.stacked:
            sides = [self._factors(x) if x[1:] else self.formula(x[0]) for x in (above, below)]
            return sign + self.quotient.format(*sides)
        divisor = self.bracket.format(self._factors(below)) if below[1:] else self._factors(below)
        return sign + self.quotient.format(self._factors(above), divisor)

    def _factors(self, factors: list[Term]) -> str:
        text = self._part(factors[0], POWER)
        for at, factor in enumerate(factors[1:]):
            before, written = factors[at], self._part(factor, POWER)
            base = factor.parts[0] if factor.kind == "power" else factor
            if factor.tensor and any(earlier.tensor for earlier in factors[: at + 1]):
                text += self.hadamard
            elif not _may_touch(before, base):
                text += self.dot
            text += written
        return text


def _may_touch(left: Term, right: Term) -> bool:
    """2x, 2(a + b) and a(1 − a) need no dot. After a longer name a bracket reads as a call."""
    if left.kind == "number" and left.label.is_integer() and left.label < 1000:
        return right.kind == "sum" or _is_letter(right)
    is_variable = _is_letter(left) and left.label not in FUNCTION_LETTERS
    return right.kind == "sum" and (left.kind == "sum" or is_variable)


def _is_letter(term: Term) -> bool:
    return term.kind == "name" and bool(ONE_LETTER.fullmatch(term.label))


class Shapes(Notation):
    """A formula with each tensor replaced by its shape, to show that the sizes fit.

    A vector is a column. Its length alone, as in (2), would read as a number.
    """

    def _write(self, term: Term) -> tuple[str, int]:
        if term.shape:
            return self.bracket.format(
                self.shape((*term.shape, 1)[: max(len(term.shape), 2)])
            ), ATOM
        return super()._write(term)
