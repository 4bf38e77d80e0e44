"""Finding out whether a gradient is wrong, and why.

gradient_check.py  `gradcheck`, which runs on the next seven
subject.py         the function under test, as a map from one vector to another
sandbox.py         running that function without leaving a trace
differences.py     one slope by finite differences, with its error
survey.py          which elements and directions get measured
verdict.py         the steps of one check
findings.py        from the measurements to a report
report.py          the report, and its text

slips.py           the usual mistakes, told from the wrong numbers
paths.py           the edge of a graph at which one was made
compare.py         `compare_gradients`
nan.py             `trace_nan`
"""

from tinygrad_lite.check.compare import compare_gradients
from tinygrad_lite.check.gradient_check import gradcheck
from tinygrad_lite.check.nan import trace_nan
from tinygrad_lite.check.report import GradcheckError

__all__ = ["GradcheckError", "compare_gradients", "gradcheck", "trace_nan"]
