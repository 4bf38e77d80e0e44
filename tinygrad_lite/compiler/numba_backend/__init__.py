"""The Numba back end: fused loops and BLAS products, behind one native call.

schedule.py   groups the operations into steps
kernels.py    writes each step's loops, from the formulas of formulas.py
memory.py     lays out the arrays
toolchain.py  compiles the loops, and holds the driver that calls them in turn
link.py       puts these together
"""

from tinygrad_lite.compiler.numba_backend.link import emit

__all__ = ["emit"]
