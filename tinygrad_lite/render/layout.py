"""Running Graphviz."""

import threading

import graphviz

_lock = threading.Lock()  # the embedded Graphviz keeps its state in globals


def render(source: str, format: str) -> bytes:
    """Lay DOT out with the Graphviz inside pygraphviz, or failing that a system `dot`."""
    try:
        import pygraphviz
    except ImportError:
        try:
            return bytes(graphviz.pipe("dot", format, source.encode()))
        except graphviz.ExecutableNotFound:
            raise RuntimeError(
                "drawing needs Graphviz: run `pip install pygraphviz`, or install Graphviz itself "
                "(`apt install graphviz`, `brew install graphviz`, `winget install graphviz`). "
                "Saving .dot, and tg.explain, work without it."
            ) from None
    with _lock:
        return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))


def size_of(source: str) -> tuple[float, float]:
    """The width and the height of a drawing, in points."""
    _, _, width, height = render(source, "plain").partition(b"\n")[0].split()
    return 72 * float(width), 72 * float(height)


def inline_svg(source: str) -> str:
    svg = render(source, "svg").decode()
    return svg[svg.index("<svg") :]
