"""The colours and the labels of Graphviz's DOT. Names appear only inside labels, and escaped."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from tinygrad_lite.render.text import pieces

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PATH_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# The interactive page tells a node's lines apart by these colours.
INK, VALUE, GRADIENT, MUTED, LINE = "#1a1a1a", "#222222", "#6a3d9a", "#5f6670", "#8a919c"
OUTPUT_FILL, COMPUTED_FILL, CURRENT_FILL, UNSEEN = "#fdf3d7", "#e8f1f9", "#ffd9a0", "#ffffff00"
FONT = "Arial,Helvetica,sans-serif"


class Text(NamedTuple):
    text: str
    colour: str = INK
    size: int = 15
    bold: bool = False


def line(*texts: Text) -> str:
    """Texts side by side, with any matrices that they hold."""
    parts = [(piece, text) for text in texts for piece in pieces(text.text)]
    written = [_font(x, text) if isinstance(x, str) else _matrix(x, text) for x, text in parts]
    if all(isinstance(piece, str) for piece, _ in parts):
        return "".join(written)
    # Graphviz stretches a table by widening each column alike. These take that up, not the matrix.
    slack = '<td cellpadding="0"></td>' * 20
    return table([slack + "".join(f"<td>{cell}</td>" for cell in written) + slack], padding=2)


def table(rows: list[str], padding: int = 1) -> str:
    cells = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{cells}</table>'


def padded(content: str, size: Sequence[float], room: Sequence[float]) -> str:
    """A table of this `size`, in the top left corner of a box. Fillers keep it from stretching."""
    right, below = (int(outer - inner) + 1 for inner, outer in zip(size, room, strict=True))
    rows = [f'<td>{content}</td><td width="{right}"></td>', f'<td height="{below}"></td>']
    return table(
        [f'<td width="{room[0] + 3:.0f}" height="{room[1] + 3:.0f}">{table(rows, 0)}</td>'], 0
    )


def label(lines: list[str], padding: int = 1) -> str:
    return f"<{table([f'<td>{one}</td>' for one in lines], padding)}>"


def _font(text: str, style: Text) -> str:
    # Even in an HTML label, Graphviz would replace \N with the node's id.
    literal = html.escape(text).replace("\\", "\\\\")
    written = f'<font color="{style.colour}" point-size="{style.size}">{literal}</font>'
    return f"<b>{written}</b>" if style.bold else written


def _matrix(cells: list[list[str]], style: Text) -> str:
    rows = [
        "".join(f'<td align="right">{_font(f" {x} ", style)}</td>' for x in row) for row in cells
    ]
    edge = f'<td rowspan="{len(rows)}" border="1" color="{style.colour}" width="4" sides='
    rows[0] = f'{edge}"TBL"></td>{rows[0]}{edge}"TBR"></td>'
    return table(rows)
