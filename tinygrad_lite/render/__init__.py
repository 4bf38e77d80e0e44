"""The chain rule, shown: `explain` as text or LaTeX, and `draw` as a picture or a page.

Every form takes its equations from equations.py, spelled by notation.py or latex.py.
"""

from tinygrad_lite.render.explanation import explain
from tinygrad_lite.render.picture import draw

__all__ = ["draw", "explain"]
