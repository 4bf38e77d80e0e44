"""From the text of a file to its definitions. Titles and comments are told from mistakes here."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tinygrad_lite.formula_file.names import Scope, key, layered
from tinygrad_lite.formula_file.tokens import (
    CLOSING,
    OPENING,
    FormulaError,
    Token,
    kinds_of,
    tokens_of,
    two_readings,
)

LONGEST_LINE = 1000
LIST_NUMBER = re.compile(r"\d+[.)、．）](?!\d)")
REMARK = re.compile(r"[%％]|//")


class Line(NamedTuple):
    number: int
    typed: str  # without its comment
    remark: str  # a comment after % or //, which are also signs of arithmetic
    tokens: list[Token]


@dataclass(eq=False)
class Definition:
    line: Line
    name: str
    parameters: list[str]  # their keys
    is_const: bool
    tokens: list[Token]


@contextmanager
def at_line(number: int, typed: str) -> Iterator[None]:
    """Give an error its line."""
    try:
        yield
    except FormulaError as error:
        cause, shown = _printable(str(error)), _printable(typed[:100])
        raise FormulaError(f"line {number}: {cause}.\n    {shown}") from None


def definitions_in(text: str) -> tuple[dict[str, Definition], Scope]:
    """Each definition under the key of its name, in the file's order."""
    lines = list(_lines(text))
    titles = list(itertools.takewhile(lambda line: not _has_equation(line), lines))
    lines = lines[len(titles) :]
    if not lines:
        raise FormulaError("there are no formulas. Write one a line: x = 2, then y = x^2.")
    definitions: dict[str, Definition] = {}
    for line in _joined(iter(lines)):
        with at_line(line.number, line.typed + line.remark):
            for new in _definitions_on(line):
                earlier = definitions.setdefault(key(new.name), new)
                if earlier is not new:
                    raise FormulaError(
                        f"{new.name} is already defined on line {earlier.line.number}; "
                        "use a new name"
                    )
    scope = Scope({name: "g" if x.parameters else "n" for name, x in definitions.items()})
    used = {key(token.text) for line in lines for token in line.tokens if token.kind == "n"}
    for line in titles:
        with at_line(line.number, line.typed + line.remark):
            _check_title(line, _with_prose(line.tokens, scope, used))
    for line in (line for line in lines if line.remark):
        with at_line(line.number, line.typed + line.remark):
            remark = tokens_of(REMARK.sub("", line.remark[:100]))
            _check_remark(line, _with_prose(remark, scope, used))
    return definitions, scope


def _lines(text: str) -> Iterator[Line]:
    for number, whole in enumerate(text.splitlines(), 1):
        code = re.split("[#＃]", whole, maxsplit=1)[0].strip()
        typed = REMARK.split(code, maxsplit=1)[0]
        with at_line(number, code):
            if "\ufffd" in typed or "\0" in typed:
                raise FormulaError(
                    "the file is not UTF-8 text, nor in an encoding that was named. Save it as "
                    "UTF-8, or name its own, as in --encoding gbk or --encoding cp1252"
                )
            _check_length(typed)
        tokens = tokens_of(typed)
        if marker := LIST_NUMBER.match(typed):
            tokens = [token for token in tokens if token.start >= marker.end()]
        if kinds_of(tokens).strip(";"):
            yield Line(number, typed, code[len(typed) :], tokens)


def _joined(lines: Iterator[Line]) -> Iterator[Line]:
    """A matrix may take several lines: inside brackets, a line goes on after a comma."""
    line = next(lines, None)
    while line:
        following, kinds = next(lines, None), kinds_of(line.tokens)
        is_open = sum(map(kinds.count, OPENING)) > sum(map(kinds.count, CLOSING))
        if following and is_open and (kinds[-1] in ",[" or following.tokens[0].kind == "]"):
            typed, shift = f"{line.typed} {following.typed}", len(line.typed) + 1
            with at_line(line.number, typed):
                _check_length(typed)
            moved = [x._replace(start=x.start + shift, end=x.end + shift) for x in following.tokens]
            line = Line(line.number, typed, following.remark, line.tokens + moved)
        else:
            yield line
            line = following


def _definitions_on(line: Line) -> Iterator[Definition]:
    depth, start, is_after_const = 0, 0, False
    for at, token in enumerate([*line.tokens, Token(";", "", 0, 0)]):
        depth += (token.kind in OPENING) - (token.kind in CLOSING)
        if at < len(line.tokens) and (depth or token.kind not in ",;"):
            continue
        if tokens := line.tokens[start:at]:
            if start and line.tokens[start - 1].kind == "," and tokens[0].kind in "id":
                raise FormulaError(
                    "write numbers with a decimal point and no commas, as in 1234.5, and a "
                    "vector in brackets, as in [1, 2]"
                )
            definition = _definition(line, tokens)
            if is_after_const and not definition.is_const:
                typed = line.typed[tokens[0].start : tokens[-1].end]
                raise two_readings(
                    f"after const, ‘, {typed}’", f"‘, const {typed}’", f"‘; {typed}’"
                )
            is_after_const = definition.is_const and token.kind == ","
            yield definition
        start = at + 1


def _definition(line: Line, tokens: list[Token]) -> Definition:
    is_const = tokens[0].text == "const" and kinds_of(tokens).startswith("nn")
    tokens = tokens[is_const:]
    kinds = kinds_of(tokens)
    mark, end = layered(tokens, kinds, 0)
    head = re.fullmatch(r"(\(n(?:,n)*\))?=[^=]*", kinds[end:])
    if kinds[0] != "n" or not head:
        raise FormulaError("a definition is one name, one = and an expression; # starts a comment")
    equals = kinds.index("=")
    parameters = [key(token.text) for token in tokens[end:equals] if token.kind == "n"]
    if len(set(parameters)) < len(parameters):
        raise FormulaError(f"the arguments of {tokens[0].text} each need a name of their own")
    name = re.sub(r"_\{(\w+)\}", r"_\1", tokens[0].text + mark)
    return Definition(line, name, parameters, is_const, tokens[equals + 1 :])


def _has_equation(line: Line) -> bool:
    return "=" in kinds_of(line.tokens) and set(line.typed.strip()) != {"="}  # not an underline


def _check_title(line: Line, kinds: str) -> None:
    """`kinds` has p for each word of prose. `x: 2`, `lr 0.1` and `x is 2` are no titles."""
    words = re.sub("[^np]", "", kinds)
    if not words:  # an underline or a date
        is_title = not re.search("[id]", kinds) or kinds in ("i-i-i", "i/i/i")
    elif re.search("[<←≈^]", line.typed):
        is_title = False
    elif words == "p":
        is_title = kinds == "p" or not (line.typed[0].islower() or re.search(r"[-\[]", kinds))
    else:
        is_title = "p" in words[1:] and (words[0] == "p" or bool(re.fullmatch("np[^id]*", kinds)))
    if not is_title:
        raise FormulaError(
            "this may be a formula that lacks its =. Write name = expression, or # before a title"
        )


def _check_remark(line: Line, kinds: str) -> None:
    """5% and x // 2 are arithmetic. A comment begins with words, and some are prose."""
    is_percent = line.typed[-1].isdigit() and line.remark[0] != "/"
    if is_percent or not re.match("n*p", kinds):
        raise FormulaError(
            f"{line.remark[:40]} could be a comment or arithmetic. Start a comment with #; write "
            "0.05 for 5%, and / to divide"
        )


def _with_prose(tokens: list[Token], scope: Scope, used: set[str]) -> str:
    """The tokens' kinds, with p for a word of prose, which b, wx and the ln of ln x are not."""
    kinds = ""
    for token in reversed(tokens):
        is_word = token.kind == "n" and (
            sum(map(str.isalpha, token.text)) > 1
            or unicodedata.east_asian_width(token.text[0]) == "W"
        )
        if is_word and (readings := scope.readings(token.text)):
            is_word = readings[0][0][0] == "f" and kinds[:1] in ("", "p")
        elif key(token.text) in used:
            is_word = False
        kinds = ("p" if is_word else token.kind) + kinds
    return kinds


def _check_length(typed: str) -> None:
    if len(typed) > LONGEST_LINE:
        raise FormulaError(f"a formula is at most {LONGEST_LINE:,} characters; name its parts")


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, re.sub(r"\s", " ", text)))
