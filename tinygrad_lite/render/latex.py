"""The same notation in LaTeX. It needs only amsmath, and notebooks can typeset it too."""

import itertools
import re
import unicodedata

from tinygrad_lite.chain.terms import SUBSCRIPT, Term
from tinygrad_lite.render.notation import ONE_LETTER, Notation

# Names are set in math mode, since MathJax shows the escapes inside \text as they stand.
SPELLINGS = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "<>=+*/:,;|[]"},
    **{sign: rf"\texttt{{{sign}}}" for sign in "\"'`"},
    "\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}", " ": r"\ ", "-": r"\text{-}",
    "∂": r"\partial ", "∇": r"\nabla ", "′": "{}'", "…": r"\ldots ", "−": "{-}", "×": r"{\times}",
    "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "←": r"\gets ", "ℓ": r"\ell ", "∞": r"\infty ",
    "·": r"{\cdot}", "→": r"\to ",
}  # fmt: skip
ACCENTS = {
    "\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar",
    "\u0307": "dot", "\u0308": "ddot", "\u030c": "check",
}  # fmt: skip
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
CHINESE_FONTS = [
    "FandolSong-Regular.otf", "Noto Serif CJK SC", "Noto Sans CJK SC", "Songti SC", "SimSun",
    "Droid Sans Fallback",
]  # fmt: skip


class Latex(Notation):
    minus, dot, hadamard, times, arrow = "-", r" \cdot ", r" \odot ", r" \times ", r" \to "
    # KaTeX gives up after 1,000 macros, so spaces and dots are made of what it has built in.
    dots, gap, stacked = r"\ldots ", r"\underline{\kern4em}", True
    wide_space, comma, roughly, gets = r"\kern2em ", r",\ ", r" \approx ", r" \gets "
    bracket, square_bracket = r"\left({}\right)", r"\left[{}\right]"
    norm_of, quotient = r"\left\|{}\right\|", r"\frac{{{}}}{{{}}}"

    def words(self, text: str) -> str:
        return rf"\mathrm{{{_escaped(text)}}}"

    def name(self, symbol: str) -> str:
        if symbol in "<>=≤≥≠":
            return SPELLINGS[symbol].strip("{}")
        if re.fullmatch(r"[^·]+·[^·]+", symbol):  # a product of constants
            return self.dot.join(map(self.name, symbol.split("·")))
        if element := re.fullmatch(r"(.+)(\[[\d,]+\])", symbol):
            return f"{{{self.name(element[1])}{element[2].replace(',', '{,}')}}}"
        if ONE_LETTER.match(symbol) and not re.search(r"[ -/:-~]", symbol[1:]):
            return f"{{{_escaped(symbol.translate(SUBSCRIPT))}}}"  # w1 is set as w₁
        return self.words(symbol)

    def function(self, name: str) -> str:
        return self.name(name) + r"\mkern-3mu "

    def partial(self, of: str, by: str) -> str:
        return rf"\frac{{\partial {self._whole(of)}}}{{\partial {self._whole(by)}}}"

    def raised(self, base: str, exponent: Term) -> str:
        return f"{base}^{{{self.formula(exponent)}}}"

    def transposed(self, base: str) -> str:
        return rf"{base}^{{\top}}"

    def _spelled(self, digits: str) -> str:
        text = super()._spelled(digits).replace("−", "-").replace("∞", r"\infty")
        return re.sub(r"e(.+)", r"{\\cdot}10^{\1}", text).replace("NaN", r"\mathrm{NaN}")

    def matrix(self, cells: list[list[str]]) -> str:
        rows = r" \\ ".join(map(" & ".join, cells))
        return rf"\left[\begin{{array}}{{{'r' * len(cells[0])}}} {rows} \end{{array}}\right]"

    def shape(self, shape: tuple[int, ...]) -> str:
        return r"{\times}".join(map(str, shape))


def _escaped(text: str) -> str:
    pieces, scripted = [], False
    for script, run in itertools.groupby(unicodedata.normalize("NFC", text), _script):
        if script:
            plain = unicodedata.normalize("NFKC", "".join(run))
            # TeX refuses a second subscript on one base, so later ones get an empty base.
            pieces.append(f"{'{}' * scripted}{script}{{{''.join(map(_character, plain))}}}")
        else:
            for character in run:
                if character in ACCENTS and pieces:  # x̂ has no code point of its own
                    pieces[-1] = rf"\{ACCENTS[character]}{{{pieces[-1]}}}"
                else:
                    pieces.append(_character(character))
        scripted = bool(script)
    return "".join(pieces)


def _script(character: str) -> str:
    tag = unicodedata.decomposition(character).partition(" ")[0]
    return {"<sub>": "_", "<super>": "^"}.get(tag, "")


def _character(character: str) -> str:
    if character in SPELLINGS or character.isascii():
        return SPELLINGS.get(character, character)
    if character in GREEK:
        word = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"\\{word.lower() if character.islower() else word.title()} "
    base, *marks = list(unicodedata.normalize("NFD", character))
    if len(marks) == 1 and marks[0] in ACCENTS:
        return rf"\{ACCENTS[marks[0]]}{{{_character(base)}}}"
    return rf"\text{{{character}}}"


def document(body: str) -> str:
    """A whole file. For Chinese, say, XeLaTeX and LuaLaTeX get a font and pdfLaTeX code points."""
    foreign = sorted(c for c in set(body) if not c.isascii())
    fonts = [
        r"\ifdefined\pdftexversion",
        *(rf"  \DeclareUnicodeCharacter{{{ord(c):04X}}}{{[U+{ord(c):04X}]}}" for c in foreign),
        r"\else",
        r"  \usepackage[no-math]{fontspec}",
        *(rf"  \IfFontExistsTF{{{font}}}{{\setmainfont{{{font}}}}}{{" for font in CHINESE_FONTS),
        "  " + "}" * len(CHINESE_FONTS),
        r"  \tracinglostchars=3 % A character that the font lacks is an error: name another above.",
        r"\fi",
    ]
    lines = [
        r"\documentclass[fleqn]{article}",
        r"\usepackage{amsmath}",
        r"\usepackage[margin=2cm]{geometry}",
        *(fonts if foreign else []),
        r"\allowdisplaybreaks",
        r"\pagestyle{empty}",
        r"\begin{document}",
        body,
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"
