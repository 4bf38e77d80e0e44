"""The `tinygrad-lite` command."""

import argparse
import contextlib
import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tinygrad_lite as tg
from tinygrad_lite import formula_file
from tinygrad_lite.render.picture import STYLES
from tinygrad_lite.render.words import LANGUAGES

SAMPLE = Path(__file__).parent / "examples" / "apple.txt"
PICTURES = (".svg", ".png", ".pdf", ".html", ".dot")
DERIVATIONS = (".tex", ".txt")
FILE_FORMAT = f"""\
FILE holds definitions, written as on paper or in LaTeX. Numbers alone make a
leaf, const marks data, and the last formula is the output:

  x = -0.55, w = 0.76    # a comment
  const y = 0.5
  a = sigmoid(wx + 1)
  L = (a - y)^2

Longer samples, with xor.txt and softmax.txt beside it:
  {SAMPLE}"""
# One name in a list of them. A comma or a space inside brackets, as in W[1, 0], does not end it.
LISTED_NAME = re.compile(r"(?:[\[{][^\[\]{}]*[\]}]|[^,\s])+")


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled_out")
    options = _parser().parse_args(argv)
    try:
        # Files are written first, so that a reader that stops early, such as `head`, costs none.
        print(options.run(options), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
    except (OSError, ValueError, RuntimeError) as error:
        cause: object = error
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        print(f"tinygrad-lite: {cause}", file=sys.stderr)
        return 1
    return 0


def _apple(options: argparse.Namespace) -> str:
    from tinygrad_lite.examples import apple

    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            apple.main(options.output)
    except RuntimeError:  # with no picture, the lesson is still worth having
        print(printed.getvalue())
        raise
    return printed.getvalue().rstrip("\n")


def _explain(options: argparse.Namespace) -> str:
    for path in options.output:
        if path.suffix.lower() not in PICTURES + DERIVATIONS:
            raise ValueError(f"-o {path}: end the name with {', '.join(PICTURES + DERIVATIONS)}")
        if _is_source(path, options.file):
            raise ValueError(f"-o {path} would overwrite the formulas. Choose another name.")
    if options.steps and not any(path.suffix.lower() in PICTURES for path in options.output):
        raise ValueError("--steps needs a picture to write, as in -o step.png")
    try:
        if options.file == "-":
            formulas = formula_file.read(sys.stdin.buffer, options.encoding)
        else:
            with open(options.file, "rb") as file:
                formulas = formula_file.read(file, options.encoding)
        wrt = [_target(formulas, name) for name in LISTED_NAME.findall(",".join(options.wrt))]
        if formulas.output.size != 1:
            raise formula_file.FormulaError(
                f"the output {formulas.output.name} has {formulas.output.size} elements, but a "
                f"gradient needs one number. Add a line: total = sum({formulas.output.name})"
            )
    except formula_file.FormulaError as error:
        source = "standard input" if options.file == "-" else options.file
        raise ValueError(f"{source}: {error}") from None

    shared = _chosen(
        options, "blank", "digits", "expand", "max_paths", "lr", "decimals", "language", "elements"
    )
    story = tg.explain(formulas.output, wrt or None, **shared)
    for path in options.output:
        if path.suffix.lower() in DERIVATIONS:
            story.save(path)
        else:
            layout = _chosen(options, "direction", "dpi", "max_nodes", "style", "slide", "sample")
            is_page = path.suffix.lower() == ".html"  # which a function makes live
            drawn = formulas.compute if is_page else formulas.output
            picture = tg.draw(drawn, wrt or None, **shared, **layout)
            picture.save(path, steps=options.steps and not is_page)
    return story.latex() if options.latex else str(story)


def _target(formulas: formula_file.Formulas, typed: str) -> tg.Value | str:
    """A leaf, or else what the library calls it: each run of the formulas makes new results."""
    element = re.fullmatch(r"(.*[^^])\[(.*)\]", typed)  # but W^[1] is a layer's matrix
    value = formulas[element[1] if element else typed]
    if not value.requires_grad:
        raise formula_file.FormulaError(f"{value.name} is const, so it has no gradient")
    if element:
        return f"{value.name}[{element[2]}]"
    return value if value.name in formulas.leaves else str(value.name)


def _is_source(path: Path, file: str) -> bool:
    try:
        return os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if file == "-" else file))
    except (OSError, AttributeError):  # either is missing, or the input is no file
        return False


def _chosen(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that were given. The others keep the library's defaults."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tinygrad-lite", description="Show why a gradient has its value."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {tg.__version__}")
    commands = parser.add_subparsers(title="commands", required=True)

    apple = commands.add_parser("apple", help="work through backpropagation on a small network")
    apple.set_defaults(run=_apple)
    apple.add_argument(
        "-o", "--output", type=Path, default="apple.svg", help="the diagram (default: apple.svg)"
    )

    explain = commands.add_parser(
        "explain",
        help="show the chain rule for your own formulas",
        epilog=FILE_FORMAT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    explain.set_defaults(run=_explain)
    add = explain.add_argument
    add("file", metavar="FILE", help="the formulas; - reads standard input")
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--wrt", metavar="NAME", help="as x, x,w or W[1,0] (default: every leaf)", **many)
    add("--encoding", metavar="NAME", help="of FILE, such as gbk (default: UTF-8 or UTF-16)")
    formats = " ".join(PICTURES + DERIVATIONS)
    add("-o", "--output", type=Path, help=f"also write {formats}; may be repeated", **many)
    add("--latex", action="store_true", help="print LaTeX in place of text")
    add("--blank", action="store_true", help="leave the derivatives empty, as a worksheet")
    add("--expand", action="store_true", help="show every operation, not only the named values")
    add("--digits", type=int, metavar="N", help="significant digits")
    add("--decimals", type=int, metavar="N", help="fixed decimals, in place of --digits")
    add("--lr", type=float, metavar="RATE", help="add a step of gradient descent")
    add("--language", choices=list(LANGUAGES), help="of the headings and notes")
    add("--elements", action="store_true", help="treat each element of a matrix as a scalar")
    add("--style", choices=STYLES[:3], help="what a picture shows")
    add("--sample", type=int, metavar="N", help="the row of a batch that --style neurons shows")
    add("--slide", action="store_true", help="lay a picture out for a 16:9 slide")
    add("--steps", action="store_true", help="write a picture for each step: NAME-01.png, ...")
    add("--max-paths", type=int, metavar="N", help="paths to list; the rest are summed")
    add("--max-nodes", type=int, metavar="N", help="nodes to draw")
    add("--direction", choices=["LR", "TB"], help="draw across or down")
    add("--dpi", type=float, metavar="N", help="the resolution of a .png")
    return parser
