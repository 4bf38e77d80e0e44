"""One line of mathematics as people type it, split into names, numbers and Python's signs."""

import itertools
import re
import unicodedata
from typing import NamedTuple

LONGEST_LINE = 1000
DEEPEST_NESTING = 50

SPELLINGS = {
    "-": "−–—‐‑",
    "*": "×·⋅∙•∗・",
    "/": "÷∕⁄",
    "^": "ˆ",
    "(": "[【",
    ")": "]】",
    ".": "。",
    ",": "、",
    "'": "’",
    " sqrt ": "√",
}
SIGNS = {typed: sign for sign, spellings in SPELLINGS.items() for typed in spellings}
TOKEN = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<name>[^\W\d][\w\u0300-\u036f'′]*)"  # with hats, bars and primes
    r"|(?P<sign>\*\*|[-+*/^(),=])"
    r"|(?P<other>\S)"
)
HINTS = {"|": "write abs(x)", "%": "write 0.05 for 5%, and # before a comment"}


class FormulaError(ValueError):
    """What is wrong with a file of formulas."""


class Token(NamedTuple):
    kind: str
    text: str


def tokens_of(line: str) -> list[Token]:
    code = re.split("[#＃]", line, maxsplit=1)[0].strip()
    if "\ufffd" in code or "\0" in code:
        raise FormulaError("the file is not UTF-8 text. Save it again with the encoding UTF-8")
    if len(code) > LONGEST_LINE:
        raise FormulaError(f"a formula is at most {LONGEST_LINE:,} characters; name its parts")
    code = with_powers("".join(map(_plain, code.replace("……", "^"))))  # Shift-6 in Chinese
    tokens = [Token(m.lastgroup or "", m[0]) for m in TOKEN.finditer(code.strip().rstrip(";"))]
    depth = 0
    for before, token in itertools.pairwise([Token("sign", ""), *tokens]):
        if token.kind == "other":
            hint = HINTS.get(token.text, "the signs are + - * / ^ ( ), and # starts a comment")
            raise FormulaError(f"{token.text!r} has no meaning in a formula: {hint}")
        depth += (token.text == "(") - (token.text == ")")
        if depth > DEEPEST_NESTING:
            raise FormulaError(f"brackets nest at most {DEEPEST_NESTING} deep; name the parts")
        if depth < 0:
            raise FormulaError("a bracket is closed that was never opened")
        if before.text == "," and token.kind == "number" and not depth:
            raise FormulaError("write numbers with a decimal point and no commas, as in 1234.5")
    if depth:
        raise FormulaError("a bracket is opened and never closed; a formula takes one line")
    return tokens


def key(name: str) -> str:
    """What a name is looked up by, so that w₁ is w1, and both ways of typing ŷ are one."""
    return unicodedata.normalize("NFKC", name).replace("′", "'")


def with_powers(text: str) -> str:
    """x² as x^(2). Unicode's own normal form would make it x2, which is another name."""
    parts = []
    for is_raised, run in itertools.groupby(text, lambda sign: _form(sign) == "<super>"):
        part = "".join(run)
        parts.append(f"^({key(part).replace('−', '-')})" if is_raised else part)
    return "".join(parts)


def _plain(sign: str) -> str:
    if unicodedata.category(sign) == "Cf":  # invisible, as a pasted byte-order mark is
        return ""
    if _form(sign) == "<fraction>":
        return f"({key(sign).replace('⁄', '/')})"
    if _form(sign) in ("<wide>", "<narrow>", "<small>"):
        sign = key(sign)
    return SIGNS.get(sign, sign)


def _form(sign: str) -> str:
    return unicodedata.decomposition(sign).partition(" ")[0]
