"""The chain rule, shown: why a gradient has its value, as a derivation or a picture.

naming.py       what each Value is called, and which layer of a model it belongs to
graph.py        the graph at the user's granularity, with unnamed Values folded into edges
paths.py        the largest paths, their count and the remainder, without listing them all
terms.py        formulas as small trees
symbols.py      stand-ins for arrays that keep the formula of what is done to them
formulas.py     the formula on each edge, from running the primitive's own rule on symbols
notation.py     numbers and formulas as text; latex.py is the same in LaTeX
equations.py    the equations that every form shows
explanation.py  `explain`
picture.py      `draw`: budget.py picks what fits, dot.py draws it, page.py makes it interactive
"""

from tinygrad_lite.chain.explanation import Explanation, explain
from tinygrad_lite.chain.paths import Path
from tinygrad_lite.chain.picture import Picture, draw

__all__ = ["Explanation", "Path", "Picture", "draw", "explain"]
