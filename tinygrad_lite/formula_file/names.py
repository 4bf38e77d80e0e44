"""What a word means: one of the file's names, a function, a constant, or a product such as wx."""

from __future__ import annotations

import difflib
import itertools
import re
import unicodedata
from collections import ChainMap

from tinygrad_lite.formula_file.algebra import CONSTANTS, FUNCTIONS
from tinygrad_lite.formula_file.tokens import FormulaError, Token, kinds_of, two_readings

LONGEST_PRODUCT = 40  # characters in a word that is tried as a product
LAYER = re.compile(r"\^(?:\{[(\[]([in])[)\]]\}|[(\[]([in])[)\]])")  # the kinds of ^(1) and ^{(1)}
RAISED = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")

# The kind that a name's token gets, and its key. The kinds are n for a value of the file, g for a
# function of the file, c for a constant and f for a built-in function.
Meaning = tuple[str, str]


def key(name: str) -> str:
    """What a name is looked up by, so that w₁ is w1, and both ways of typing ŷ are one."""
    name = unicodedata.normalize("NFKC", name).replace("′", "'")
    return re.sub(r"_\{(\w+)\}", r"_\1", name.replace(" ", "")) if "{" in name else name


def layered(tokens: list[Token], kinds: str, at: int) -> tuple[str, int]:
    """What a layer's mark adds to the name at `at`, as in w^{(1)}_2, and where the name ends."""
    mark = LAYER.match(kinds, at + 1)
    if not mark:
        return "", at + 1
    layer, end = f"({tokens[mark.start(mark.lastindex or 0)].text})", mark.end()
    layer = layer.translate(RAISED) if "i" in mark[0] else f"^{layer}"
    if kinds[end : end + 1] == "n" and re.match("[_₀-₉]", tokens[end].text):
        return tokens[end].text + layer, end + 1
    return layer, end


class Scope:
    """The names that an expression may use. `kinds` has n or g for the key of each."""

    def __init__(self, kinds: dict[str, str], outer: Scope | None = None) -> None:
        alike: dict[str, list[str]] = {}
        for name in kinds:
            alike.setdefault(_without_underscores(name), []).append(name)
        self.kinds: ChainMap[str, str] = ChainMap(kinds, *(outer.kinds.maps if outer else ()))
        self.alike: ChainMap[str, list[str]] = ChainMap(alike, *(outer.alike.maps if outer else ()))

    def resolved(self, tokens: list[Token], typed: str) -> list[Token]:
        """The tokens, with each word replaced by the names that it stands for."""
        result: list[Token] = []
        kinds, at = kinds_of(tokens), 0
        while at < len(tokens):
            token, end = tokens[at], at + 1
            if token.kind == "l":
                result.append(Token(*_from_a_library(token.text), token.start, token.end))
            elif token.kind == "n":
                mark, after = layered(tokens, kinds, at)
                if mark and (readings := self.readings(token.text, mark)):
                    token, end = token._replace(end=tokens[after - 1].end), after
                else:
                    is_exponent = kinds.endswith(("^", "^{"), 0, at)
                    readings = self.readings(token.text) or self._transposing(token, is_exponent)
                word = typed[token.start : token.end]
                is_called = kinds.startswith("(", end)
                if not readings:
                    raise _no_function(word) if is_called else self.unknown(word, token.text)
                if len(readings) > 1:
                    first, second = (" ".join(name for _, name in x) for x in readings[:2])
                    raise two_readings(word, first, second)
                kind, name = readings[0][-1]
                if kind == "n" and is_called and _built_in(name) and name not in CONSTANTS:
                    raise FormulaError(
                        f"{name}(…) could mean the function, or {name}*(…) with the file's own "
                        f"{name}. Give a product its sign, or the value another name"
                    )
                result += _placed(readings[0], token)
            else:
                result.append(token)
            at = end
        return result

    def readings(self, word: str, mark: str = "") -> list[list[Meaning]]:
        """Up to two ways to read a word as names in a row. A defined name has no rival."""
        if exact := self._exactly(word + mark):
            return [[exact]]
        tails: dict[int, list[list[Meaning]]] = {len(word): [[]]}  # the readings from there on
        for start in reversed(range(len(word) if len(word) <= LONGEST_PRODUCT else 1)):
            found = [
                [meaning, *tail]
                for end in tails
                for meaning in self._meanings(word[start:end] + mark * (end == len(word)))
                for tail in tails[end]
                if not (tail and meaning[0] == "f" and meaning[1][-1].isdigit())  # as in log2x
            ]
            if found:
                tails[start] = found[:2]
        return tails.get(0, [])

    def _meanings(self, word: str) -> list[Meaning]:
        """w_1 is w₁ too, unless the file defines each."""
        if exact := self._exactly(word):
            return [exact]
        alike = self.alike.get(_without_underscores(key(word)), [])
        return [(self.kinds[name], name) for name in alike]

    def unknown(self, typed: str, word: str) -> FormulaError:
        names = {name.lower(): name for name in self.kinds if len(name) <= LONGEST_PRODUCT}
        close = difflib.get_close_matches(key(word).lower(), names, n=1)
        hint = f"; the nearest name is {names[close[0]]}" if close else ""
        return FormulaError(f"{typed} is not defined{hint}")

    def _exactly(self, word: str) -> Meaning | None:
        name = key(word)
        return (self.kinds[name], name) if name in self.kinds else _built_in(word)

    def _transposing(self, token: Token, is_exponent: bool) -> list[list[Meaning]]:
        """The readings of the T in w^T, and of the Tx in w^Tx."""
        if not (is_exponent and token.text.startswith("T")):
            return []
        return [[("⊤", "T"), *rest] for rest in self.readings(token.text[1:])]


def _built_in(word: str) -> Meaning | None:
    if key(word) in CONSTANTS:
        return "c", key(word)
    name = FUNCTION_NAMES.get(_without_underscores(key(word)).lower())
    return ("f", name) if name and word != "Σ" else None


def _from_a_library(word: str) -> Meaning:
    """\\exp and np.exp are the built-in function, whatever the file defines."""
    if word.endswith((".max", ".min")):  # whose second argument is an axis
        raise FormulaError(f"write {word[-3:]} for {word}")
    if word == r"\sum":  # which takes in the whole of the term after it
        raise FormulaError(r"write sum(…) for \sum, with all that is summed inside the brackets")
    if meaning := _built_in(word.removeprefix("\\").rpartition(".")[2]):
        return meaning
    raise _no_function(word)


def _no_function(typed: str) -> FormulaError:
    return FormulaError(f"{typed} is not a function. These are: {', '.join(FUNCTIONS)}")


def _placed(meanings: list[Meaning], token: Token) -> list[Token]:
    """A token for each name in a word. Each has its own place if the word is typed plainly."""
    ends = list(itertools.accumulate((len(name) for _, name in meanings), initial=token.start))
    if ends[-1] != token.end:
        return [Token(*meaning, token.start, token.end) for meaning in meanings]
    return [Token(*meaning, ends[at], ends[at + 1]) for at, meaning in enumerate(meanings)]


def _without_underscores(name: str) -> str:
    return re.sub(r"(?<=\w)_(?=\w)", "", name) if "_" in name else name


FUNCTION_NAMES = {_without_underscores(name): name for name in FUNCTIONS}
