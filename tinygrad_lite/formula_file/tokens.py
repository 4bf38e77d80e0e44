"""Mathematics as people type it, split into tokens that remember where they were typed."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

SPELLINGS = {
    "-": "− – — ‐ ‑",
    "*": r"× ∗ \times \ast",
    "·": r"⋅ ∙ • ・ \cdot",
    "⊙": r"∘ \odot \circ",
    "/": r"÷ ∕ ⁄ \div",
    "^": "ˆ ……",  # Shift-6 on a Chinese keyboard
    "[": "【",
    "]": "】",
    "{": r"\{",
    "}": r"\}",
    "|": r"∣ \vert \lvert \rvert",
    "‖": r"\| \Vert \lVert \rVert",
    "⊤": r"\top \intercal",
    "=": r":= ≔ &= \coloneqq",
    ";": r"\\",
    ".": "。",
    ",": "、",
    "'": "’",
    "_": r"\_",
    "ℓ": r"\ell",
    " sqrt ": "√",
    " ": r"$ \( \) \[ \] \, \; \: \! \quad \qquad",
    "": r"\left \right \big \Big \bigl \bigr \Bigl \Bigr \displaystyle",
}
SIGNS = {typed: sign for sign, spellings in SPELLINGS.items() for typed in spellings.split()}
GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
GREEK |= {name.title(): letter.upper() for name, letter in GREEK.items()}
ACCENTS = {"hat": "\u0302", "widehat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
FONTS = ["mathbf", "mathrm", "mathit", "mathsf", "mathcal", "boldsymbol", "bm", "vec", "text"]
STYLES = "|".join([*ACCENTS, *FONTS, "operatorname"])

SPELLING = re.compile(
    rf"\\(?P<style>{STYLES})(?![a-zA-Z])\s*"
    r"(?:\{(?P<word>(?:[\w\s\\]|\{[\w\\]*\})+)\}|(?P<letter>\\[a-zA-Z]+|\w))"
    rf"|\\(?:var)?(?P<greek>{'|'.join(GREEK)})(?![a-zA-Z])\s*"  # \Delta w is one word
    r"|(?P<space>\\(?:begin|end)\{(?:align|aligned|equation|gather)\*?\}|\\\s)"
    r"|\\[a-zA-Z]+|\\.|……|[:&]=|.",
    re.DOTALL,
)
TOKEN = re.compile(
    r"(?P<d>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<F>\\[dt]?frac(?![a-zA-Z]))"
    r"|(?P<l>\\[a-zA-Z]+(?:_\d|_\{\d+\})?|(?:np|numpy|math)\.[a-z]\w*)"
    r"|(?P<n>[^\W\d](?:(?<=_)\{[\w\s,+-]+\}|[\w\u0300-\u036f'′])*)"  # with hats, bars and primes
    r"|(?P<t>\.T\b)"
    r"|(?P<sign>[*·]{2}|[-+*·⊙@/^()\[\]{}⟮⟯|‖⊤,;=])"
    r"|\S"
)
OPENING, CLOSING = "([{⟮", ")]}⟯"  # ½ is ⟮1/2⟯


class FormulaError(ValueError):
    """What is wrong with a file of formulas."""


class Token(NamedTuple):
    """`kind` is one character, so that a pattern can look at several tokens at once.

    It is the sign itself, or: i an integer, d another number, n a name, l a name out of LaTeX or
    NumPy, F for \\frac, t for .T, and ? for anything else. `start` and `end` index the typed text.
    """

    kind: str
    text: str
    start: int
    end: int

    @property
    def opens(self) -> int:
        """1 for an opening bracket, and -1 for a closing one."""
        return (self.kind in OPENING) - (self.kind in CLOSING)


def tokens_of(typed: str) -> list[Token]:
    signs = list(_signs(typed))
    tokens = []
    for found in TOKEN.finditer("".join(sign.text for sign in signs)):
        kind, text = found.lastgroup or "?", found[0]
        if kind == "sign":
            kind = "^" if len(text) == 2 else text
        elif text.isdecimal():
            kind = "i"
        tokens.append(Token(kind, text, signs[found.start()].start, signs[found.end() - 1].end))
    return tokens


def kinds_of(tokens: list[Token]) -> str:
    return "".join(token.kind for token in tokens)


def two_readings(typed: str, first: str, second: str) -> FormulaError:
    return FormulaError(f"{typed} could mean {first} or {second}. Write the one that you mean")


def _plain(found: re.Match[str]) -> str:
    sign = found[0]
    if found["style"]:
        word = "".join(map(_plain, SPELLING.finditer(found["word"] or found["letter"]))).strip()
        return unicodedata.normalize("NFC", word[:1] + ACCENTS.get(found["style"], "") + word[1:])
    if found["greek"]:
        return GREEK[found["greek"]]
    if found["space"]:
        return " "
    if len(sign) == 1:
        if unicodedata.category(sign) == "Cf":  # invisible, as a pasted byte-order mark is
            return ""
        if _form(sign) == "<fraction>":
            return f"⟮{_ordinary(sign).replace('⁄', '/')}⟯"
        if _form(sign) in ("<wide>", "<narrow>", "<small>"):
            sign = _ordinary(sign)
    return SIGNS.get(sign, sign)


def _signs(typed: str) -> Iterator[Token]:
    """Each character of the plain spelling. x² is x^{2}, where Unicode's normal form has x2."""
    spellings = SPELLING.finditer(typed)
    signs = (Token("?", sign, *found.span()) for found in spellings for sign in _plain(found))
    for is_raised, group in itertools.groupby(signs, lambda sign: _form(sign.text) == "<super>"):
        run = list(group)
        if is_raised:
            power = _ordinary("".join(sign.text for sign in run)).replace("−", "-")
            run = [Token("?", sign, run[0].start, run[-1].end) for sign in f"^{{{power}}}"]
        yield from run


def _ordinary(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _form(sign: str) -> str:
    return unicodedata.decomposition(sign).partition(" ")[0]
