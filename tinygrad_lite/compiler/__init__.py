"""`jit`: run a function once on stand-ins, and replay what it did as a straight-line program.

function.py   the decorator: which compiled program fits this call, if any
tracer.py     runs the function on the stand-ins of standin.py and records a `Program`
simplify.py   what need not be recorded, and what need not be kept
guards.py     finds the Python state that the trace froze (reach.py), and holds it (snapshot.py)
frame.py      the generated function's opening (checks, reads) and close (writes, results)
plain.py      its middle, in NumPy calls
native/       its middle, in loops compiled by Numba
rehearsal.py  `check=True`
"""

from tinygrad_lite.compiler.function import jit
from tinygrad_lite.compiler.program import JitError

__all__ = ["JitError", "jit"]
