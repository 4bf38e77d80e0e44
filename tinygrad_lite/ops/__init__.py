"""The primitives by family, and the NumPy functions composed from them.

Importing a module here registers its operations.
"""

from tinygrad_lite.ops import (  # noqa: F401
    activations,
    arithmetic,
    choices,
    copies,
    creation,
    curves,
    dispatch,
    eigen,
    einsum,
    elementary,
    indexing,
    joining,
    least_squares,
    linalg,
    logic,
    memory,
    norms,
    products,
    rearranging,
    reductions,
    scans,
    shapes,
    sorting,
    statistics,
    writing,
)
