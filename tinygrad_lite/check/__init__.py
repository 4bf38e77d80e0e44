"""Finding out whether a gradient is wrong, and why.

finite.py       `gradcheck`: its arguments and its verdict
subject.py      the function under test, as a map from one vector to another
sandbox.py      running that function without leaving a trace
survey.py       which elements and directions get measured
differences.py  one slope by finite differences, with its error
report.py       what was found, as text
"""

from tinygrad_lite.check.finite import gradcheck
from tinygrad_lite.check.report import GradcheckError

__all__ = ["GradcheckError", "gradcheck"]
