"""The primitives by family, and the NumPy functions composed from them.

Importing a module here registers its operations.
"""

from tinygrad_lite.ops import (  # noqa: F401
    activations,
    arithmetic,
    elementary,
    indexing,
    logic,
    products,
    reductions,
    shapes,
    shortcuts,
)
