"""The primitives by family, and the NumPy functions composed from them.

Importing a module here registers its operations.
"""

from tinygrad_lite.ops import (  # noqa: F401
    activations,
    aliasing,
    arithmetic,
    choices,
    copies,
    creation,
    curves,
    eigen,
    einsum,
    elementary,
    indexing,
    joining,
    labels,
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
    unsupported,
    writing,
)
