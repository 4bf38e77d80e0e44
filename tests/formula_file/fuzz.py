"""Random and costly files, read under caps on memory and time.

Each must give finite numbers or a FormulaError. For a longer run:
python -m tests.formula_file.fuzz 200000
"""

import io
import random
import resource
import sys
import time

import numpy as np

from tinygrad_lite.formula_file import FormulaError, read
from tinygrad_lite.formula_file.reader import LARGEST_FILE

MEMORY = 2**30  # bytes of address space, on top of what the imports take
SECONDS = 20  # of processor time, for one file

GIVEN = "x = 2; w₁ = -1; v = [1, 2]; W = [[1, 2], [3, 4]]; const c = 1; f(t) = t²\ny = "
OPERANDS = [*"xxxvvvWWce02½", "w_{1}", "1e308", "0.5", "vᵀ", "W[0]", "[1]", "w₁x"]
PATTERNS = [
    *(f"@{sign}@" for sign in [*"+-*·⊙/^ ,", ""]),
    *(f"{name}(@)" for name in ("f", "ln", "sum", "max", "softmax", "norm", "leaky_relu", "x", "")),
    *(f"{name}(@, @)" for name in ("max", "dot", "outer", "power", "leaky_relu", "mean", "")),
    "[@]", "[@, @]", "|@|", "‖@‖", "-@", "@²", "@ᵀ", "@[1]", "sin @", r"\frac{@}{@}", "@^(1)",
]  # fmt: skip
PIECES = [
    *"xv2.e+-*/^()[]{}|,;=²⁻⁽⁾₁½σ√#%$\\_'\n \0\u0302", "//", "const ", ":=", "np.", r"\hat",
    r"\left", r"\frac", r"\top", r"\text{", "z = ", "g(t) = ", "1. ", "max(", "\nTitle\n",
]  # fmt: skip


def random_file(generator):
    text = "@"
    for _ in range(generator.randrange(6)):
        text = text.replace("@", generator.choice(PATTERNS), 1)
    while "@" in text:
        text = text.replace("@", generator.choice(OPERANDS), 1)
    text = GIVEN + text
    for _ in range(generator.choice([0, 0, 0, 1, 1, 6])):
        at = generator.randint(generator.choice([0, len(GIVEN)]), len(text) + len(GIVEN))
        piece = generator.choice([*PIECES, chr(generator.randrange(0xD800))])
        text = text[:at] + piece + text[at + generator.randrange(2) :]
    return text


def filled(line, start="x = 1\n"):
    """As many lines as fit, each with its number for N and the number before for M."""
    lines, size = [start], len(start.encode())
    while True:
        new = line.replace("N", str(len(lines))).replace("M", str(len(lines) - 1)) + "\n"
        if (size := size + len(new.encode())) > LARGEST_FILE:
            return "".join(lines)
        lines.append(new)


def costly_files():
    vector = "x = 1\nv = [" + "1," * 490 + "1]\nW = outer(v, v)\n"
    yield (
        "x = 1\nf0(t) = t\n"
        + "".join(f"f{n + 1}(t) = f{n}(f{n}(t))\n" for n in range(40))
        + ("y = f40(x)")
    )
    yield (
        "x = 1\nf0(t) = t\n"
        + "".join(f"f{n + 1}(t) = f{n}(t)\n" for n in range(3000))
        + ("y = f3000(x)")
    )
    yield filled("aN = WW", vector)
    yield filled("aN = max(W" + ",1" * 490 + ")", vector)
    yield filled("aN = " + "x" * 40)
    yield filled("aN = " + "x" * 990)
    yield filled("aN = " + "|" * 990)
    yield filled("aN = " + r"\hat{" * 190)
    yield r"\hat{" * 19_000 + "\n" + "x " * 2000 + "\nx = 1"
    yield filled("aM = aN")
    yield filled("x,", "x = 1\ny = [")


def check(text):
    start = time.process_time()
    try:
        formulas = read(io.BytesIO(text.encode()))
        assert np.isfinite(formulas.output.numpy()).all()
        assert np.array_equal(formulas.compute().numpy(), formulas.output.numpy())
        is_read = True
    except FormulaError as error:
        assert str(error).startswith(("line ", "there are no formulas")), error
        is_read = False
    except Exception as error:
        error.add_note(repr(text[:300]))
        raise
    assert time.process_time() - start < SECONDS, text[:300]
    return is_read


if __name__ == "__main__":
    with open("/proc/self/statm") as sizes:
        cap = int(sizes.read().split()[0]) * resource.getpagesize() + MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for text in costly_files():
        check(text)
    print(sum(check(random_file(random.Random(seed))) for seed in range(int(sys.argv[1]))))
