"""Running Graphviz."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import graphviz

_lock = threading.Lock()  # the embedded Graphviz keeps its state in globals


def render(source: str, format: str) -> bytes:
    """Lay DOT out with the Graphviz inside pygraphviz, or failing that a system `dot`."""
    if format in ("png", "pdf") and not _has_fonts():
        raise RuntimeError(
            f"no font is installed, so a {format.upper()} would show boxes for letters. Install "
            "one, as with `apt install fonts-liberation fonts-dejavu-core`, or save .svg or .html."
        )
    try:
        with _lock:
            return bytes(_embedded().AGraph(string=source).draw(format=format, prog="dot"))
    except ImportError as error:
        cause = f"pygraphviz cannot load ({error}). Install that library, or"
        if isinstance(error, ModuleNotFoundError):
            cause = "Run `pip install pygraphviz`, or install"
    try:
        return bytes(graphviz.pipe("dot", format, source.encode()))
    except (graphviz.ExecutableNotFound, OSError):  # the second where there are no processes
        raise RuntimeError(
            f"drawing needs Graphviz. {cause} Graphviz itself (`apt install graphviz`, `brew "
            "install graphviz`, `winget install graphviz`). Saving .dot, and tg.explain, work "
            "without it."
        ) from None


def _embedded() -> Any:
    import pygraphviz

    _read_fonts(pygraphviz)
    return pygraphviz


@functools.cache
def _read_fonts(pygraphviz: Any) -> None:
    """The wheel's Fontconfig complains, once, of settings meant for a newer one."""
    with _silenced():
        pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """C code writes to the descriptor, past `sys.stderr`. A program may also run without one."""
    with contextlib.ExitStack() as undo, open(os.devnull, "wb") as nowhere:
        with contextlib.suppress(OSError):
            undo.callback(os.close, saved := os.dup(2))
            undo.callback(os.dup2, saved, 2)
            os.dup2(nowhere.fileno(), 2)
        yield


@functools.cache
def _has_fonts() -> bool:
    """With none, every letter is the same box."""
    narrow, wide = (size_of(f"graph {{ {letter * 20} [fontname=Arial] }}") for letter in "iW")
    return narrow != wide


def size_of(source: str) -> tuple[float, float]:
    """The width and the height of a drawing, in points."""
    _, _, width, height = render(source, "plain").partition(b"\n")[0].split()
    return 72 * float(width), 72 * float(height)


def inline_svg(source: str) -> str:
    svg = render(source, "svg").decode()
    return svg[svg.index("<svg") :]
