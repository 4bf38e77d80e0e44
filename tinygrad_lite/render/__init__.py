"""The chain rule, shown: `explain` as text or LaTeX, and `draw` as a picture or a page.

equations.py   what every form says, spelled by notation.py or latex.py, in words.py's languages
derivation.py  the order of an explanation's lines
figure.py      what pictures share. The styles are dot.py, neurons.py and modules.py.
page.py        the page: web/ is its style and scripts, and javascript.py its traced program
"""

from tinygrad_lite.render.explanation import explain
from tinygrad_lite.render.picture import draw

__all__ = ["draw", "explain"]
