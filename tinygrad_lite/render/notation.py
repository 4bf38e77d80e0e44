"""Numbers and formulas as plain text. `latex.py` overrides the spelling, and keeps the grammar."""

import math
import re
from collections.abc import Iterable

import numpy as np

from tinygrad_lite.chain import terms
from tinygrad_lite.chain.terms import SUPERSCRIPT, Term
from tinygrad_lite.core import Array

OPERATOR = re.compile(r"[-−+*/·×^]")  # a name such as a+b needs brackets in a formula
ONE_LETTER = re.compile(r"[^\W\d_][\d₀-₉]*")

# How tightly each kind of term binds. A part that binds less than its place needs is bracketed.
SUM, PRODUCT, POWER, ATOM = range(4)


class Notation:
    """Unicode text, with `digits` significant digits."""

    minus, dot, hadamard, times, arrow, dots, gap = "−", "·", " ⊙ ", " × ", " → ", "…", "______"
    bracket, square_bracket, norm_of, quotient = "({})", "[{}]", "‖{}‖", "{}/{}"
    wide_space = "    "
    stacked = False  # whether a fraction's bar does the work of brackets

    def __init__(self, digits: int) -> None:
        if not isinstance(digits, (int, np.integer)) or not 1 <= digits <= 17:
            raise ValueError(f"digits is a whole number from 1 to 17, not {digits!r}")
        self.digits = digits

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

    def number(self, value: Array) -> str:
        text = f"{float(value) + 0.0:.{self.digits}g}"  # adding 0.0 turns −0 into 0
        mantissa, _, exponent = text.partition("e")
        if exponent:
            text = f"{float(text):.0f}" if 0 < int(exponent) < 6 else f"{mantissa}e{int(exponent)}"
        return text.replace("-", "−").replace("inf", "∞").replace("nan", "NaN")

    def shape(self, shape: tuple[int, ...]) -> str:
        return "×".join(map(str, shape))

    def factors(self, values: Iterable[Array | None]) -> str:
        """Numbers multiplied. None stands for some that are left out."""
        texts = [self.dots if value is None else self.number(value) for value in values]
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
                whole = label.is_integer() and abs(label) < 1e6  # a count is never rounded
                text = str(int(label)).replace("-", self.minus) if whole else self.number(label)
                return text, SUM if label < 0 else ATOM if whole else POWER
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
    return right.kind == "sum" and (left.kind == "sum" or _is_letter(left))


def _is_letter(term: Term) -> bool:
    return term.kind == "name" and bool(ONE_LETTER.fullmatch(term.label))


class Shapes(Notation):
    """A formula with each tensor replaced by its shape, to show that the sizes fit."""

    def _write(self, term: Term) -> tuple[str, int]:
        if term.shape:
            return self.bracket.format(self.shape(term.shape)), ATOM
        return super()._write(term)


def counted(count: int, noun: str) -> str:
    """Exact up to 70 digits. Python refuses to print a very long integer, and nobody reads one."""
    if count < 10**70:
        return f"{count:,} {noun}{'' if count == 1 else 's'}"
    exponent, fraction = divmod(math.log10(count), 1)
    return f"about {10**fraction:.2f}e{exponent:.0f} {noun}s"
