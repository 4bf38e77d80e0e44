"""Finding out whether a gradient is wrong, and why.

gradient_check.py  `gradcheck`, which runs function.py at the points that probes.py picks, measures
                   each slope with differences.py, and words the result in report.py
compare.py         `compare_gradients`
slips.py           the usual mistakes, for both; causes.py finds their place in the graph
nan.py             `trace_nan`
"""

from tinygrad_lite.check.compare import compare_gradients
from tinygrad_lite.check.gradient_check import gradcheck
from tinygrad_lite.check.nan import trace_nan
from tinygrad_lite.check.report import GradcheckError

__all__ = ["GradcheckError", "compare_gradients", "gradcheck", "trace_nan"]
