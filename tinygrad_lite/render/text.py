"""Plain text: matrices that stand in a line, and consoles that lack the signs."""

import codecs
import re
import unicodedata

# A matrix travels inside a line between these, which no name can hold. Each form then lays it out.
START, CELL, ROW, END = "\x02", "\x1f", "\x1e", "\x03"
PLAIN_SIGNS = {
    "∂": "d", "−": "-", "×": "*", "·": "*", "→": "->", "←": "<-", "…": "...", "≈": "~", "‖": "||",
    "⊙": ".*", "≤": "<=", "≥": ">=", "≠": "!=", "∞": "inf", "′": "'", "⁻": "-", "\u0302": "hat",
}  # fmt: skip


def pieces(line: str) -> list[str | list[list[str]]]:
    """The text and the matrices of a line, in turn."""
    parts = re.split(f"[{START}{END}]", line)
    return [
        [row.split(CELL) for row in part.split(ROW)] if at % 2 else part
        for at, part in enumerate(parts)
        if part
    ]


def laid_out(line: str) -> str:
    """Each matrix starts on the line, and hangs down from it."""
    rows = [""]
    for piece in pieces(line):
        block, indent = [piece] if isinstance(piece, str) else _matrix(piece), _width(rows[0])
        rows += [""] * (len(block) - len(rows))
        for at, text in enumerate(block):
            rows[at] += " " * (indent - _width(rows[at])) + text
    return "\n".join(rows)


def _matrix(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [f"[{'  '.join(map(str.rjust, row, widths))}]" for row in cells]


def _width(text: str) -> int:
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """Mathematics in ASCII: ∂ŷ/∂w₁ as dyhat/dw1, and x² as x^2."""
    assert isinstance(error, UnicodeEncodeError)
    spelled = []
    for at in range(error.start, error.end):
        if _is_raised(error.object[at]) and not _is_raised(error.object[max(at - 1, 0) : at]):
            spelled.append("^")
        character = error.object[at]
        for sign in PLAIN_SIGNS.get(character) or unicodedata.normalize("NFKD", character):
            words = unicodedata.name(sign, "").split()
            spelled.append(words[-1].lower() if "GREEK" in words else PLAIN_SIGNS.get(sign, sign))
    return "".join(spelled).encode("ascii", "backslashreplace").decode(), error.end


def _is_raised(sign: str) -> bool:
    return bool(sign) and unicodedata.decomposition(sign).startswith("<super>")


codecs.register_error("spelled_out", _spelled_out)


def for_console(text: str, encoding: str | None) -> str:
    """`text`, with the signs that `encoding` lacks spelled out."""
    return text.encode(encoding, "spelled_out").decode(encoding) if encoding else text
