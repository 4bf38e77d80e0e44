"""From the text of a file to its definitions. Titles and comments are told from mistakes here."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tinygrad_lite.formula_file.names import Scope, key, layered
from tinygrad_lite.formula_file.tokens import FormulaError, Token, kinds_of, tokens_of, two_readings

LONGEST_LINE = 1000
LIST_NUMBER = re.compile(r"\d+[.)、．）](?![\d,\]])")
REMARK = re.compile(r"[%％]|//")


class Line(NamedTuple):
    number: int
    typed: str  # without its comment
    remark: str  # a comment after % or //, which are also signs of arithmetic
    tokens: list[Token]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give an error this line."""
        try:
            yield
        except FormulaError as error:
            cause, shown = _printable(str(error)), _printable((self.typed + self.remark)[:100])
            raise FormulaError(f"line {self.number}: {cause}.\n    {shown}") from None


class Definition(NamedTuple):
    line: Line
    name: str
    parameters: list[str]  # their keys
    is_const: bool
    tokens: list[Token]


def definitions_in(text: str) -> tuple[dict[str, Definition], Scope]:
    """Each definition under the key of its name, in the file's order."""
    lines = list(_lines(text))
    titles = list(itertools.takewhile(lambda line: not _has_equation(line), lines))
    lines = lines[len(titles) :]
    if not lines:
        raise FormulaError("there are no formulas. Write one a line: x = 2, then y = x^2.")
    definitions: dict[str, Definition] = {}
    for line in _joined(lines):
        with line.blamed():
            for new in _definitions_on(line):
                if (earlier := definitions.setdefault(key(new.name), new)) is not new:
                    where = f"on line {earlier.line.number}"
                    raise FormulaError(f"{new.name} is already defined {where}; use a new name")
    scope = Scope({name: "g" if x.parameters else "n" for name, x in definitions.items()})
    used = {key(token.text) for line in lines for token in line.tokens if token.kind == "n"}
    for line in titles:
        with line.blamed():
            _check_title(line, _with_prose(line.tokens, scope, used))
    for line in (line for line in lines if line.remark):
        with line.blamed():
            remark = tokens_of(REMARK.sub("", line.remark[:100]))
            _check_remark(line, _with_prose(remark, scope, used))
    return definitions, scope


def _lines(text: str) -> Iterator[Line]:
    is_continued = False
    for number, whole in enumerate(text.splitlines(), 1):
        code = re.split("[#＃]", whole, maxsplit=1)[0].strip()
        typed = REMARK.split(code, maxsplit=1)[0]
        marker = LIST_NUMBER.match(typed)
        tokens = [token for token in tokens_of(typed) if not marker or token.start >= marker.end()]
        line, kinds = Line(number, typed, code[len(typed) :], tokens), kinds_of(tokens)
        with line.blamed():
            if "\ufffd" in typed or "\0" in typed:
                raise FormulaError(
                    "the file is not UTF-8 text, nor in an encoding that was named. Save it as "
                    "UTF-8, or name its own, as in --encoding gbk or --encoding cp1252"
                )
            if marker and is_continued and not re.match(r"[\[id]|.*=", kinds):
                raise two_readings(marker[0], "the number of the line", "the next element")
        if kinds.strip(";"):
            is_continued = kinds[-1] in ",["
            yield line


def _joined(lines: list[Line]) -> Iterator[Line]:
    """A matrix may take several lines: inside brackets, a line goes on after a comma."""
    whole, depth = lines[0], 0
    for before, line in itertools.pairwise(lines):
        depth += sum(token.opens for token in before.tokens)
        goes_on = before.tokens[-1].kind in ",[" or line.tokens[0].kind == "]"
        if goes_on and depth > 0 and len(whole.typed) <= LONGEST_LINE:
            shift = len(whole.typed) + 1
            moved = [x._replace(start=x.start + shift, end=x.end + shift) for x in line.tokens]
            typed = f"{whole.typed} {line.typed}"
            whole = Line(whole.number, typed, line.remark, whole.tokens + moved)
        else:
            yield whole
            whole, depth = line, 0
    yield whole


def _definitions_on(line: Line) -> Iterator[Definition]:
    if len(line.typed) > LONGEST_LINE:
        raise FormulaError(f"a formula is at most {LONGEST_LINE:,} characters; name its parts")
    depth = 0
    parts: list[tuple[str, list[Token]]] = [(";", [])]  # each after the sign that sets it off
    for token in line.tokens:
        depth += token.opens
        if token.kind in ",;" and not depth:
            parts.append((token.kind, []))
        else:
            parts[-1][1].append(token)
    is_after_const = False
    for sign, tokens in (part for part in parts if part[1]):
        if sign == "," and tokens[0].kind in "id":
            raise FormulaError(
                "write numbers with a decimal point and no commas, as in 1234.5, and a vector in "
                "brackets, as in [1, 2]"
            )
        definition = _definition(line, tokens)
        if sign == "," and is_after_const and not definition.is_const:
            typed = line.typed[tokens[0].start : tokens[-1].end]
            raise two_readings(f"after const, ‘, {typed}’", f"‘, const {typed}’", f"‘; {typed}’")
        is_after_const = definition.is_const
        yield definition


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
    """5% and x // 2 are arithmetic. A comment has a space before it, and prose after."""
    if not (line.typed[-1].isspace() and re.match("n*p", kinds)):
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


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, re.sub(r"\s", " ", text)))
