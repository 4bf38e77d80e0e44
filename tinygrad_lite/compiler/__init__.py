"""`jit`: run a function once on stand-ins, and replay what it did as a straight-line program.

function.py       the decorator: which compiled program fits this call, if any
tracer.py         runs the function on stand-ins, and records a `Program`
guards.py         finds the Python state that the trace froze
frame.py          the generated function's opening (checks, reads) and close (writes, results)
numpy_backend.py  its middle, in NumPy calls
numba_backend/    its middle, in loops compiled by Numba
"""

from tinygrad_lite.compiler.function import jit
from tinygrad_lite.compiler.program import JitError

__all__ = ["JitError", "jit"]
