"""The Numba back end: fused loops and BLAS products, behind one native call.

planner.py    decides how each operation runs, with blas.py, images.py and scalars.py
schedule.py   holds the steps, and fuses loops
kernels.py    writes each step's loops, from the formulas of formulas.py
memory.py     lays out the arrays
toolchain.py  compiles the loops, and holds the driver that calls them in turn
link.py       puts these together
"""

from tinygrad_lite.compiler.numba_backend.link import NumbaBackend

__all__ = ["NumbaBackend"]
