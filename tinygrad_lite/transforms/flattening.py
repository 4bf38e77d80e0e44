"""Nested parameters as the one vector that SciPy's optimisers work on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, as_operand
from tinygrad_lite.transforms.linear import float_dtype, spans
from tinygrad_lite.trees import flatten as take_apart
from tinygrad_lite.trees import unflatten as put_together


def flatten(params: Any) -> tuple[Array, Callable[[Any], Any]]:
    """All the numbers in nested lists, tuples and dicts as one vector, and the way back.

    `unflatten(vector)` restores the nesting, the shapes and the float dtypes. Both give plain
    NumPy for plain numbers, and keep the graph of Values.
    """
    leaves, structure = take_apart(params)
    parts = [as_operand(leaf, "flatten") for leaf in leaves]
    parts = [part.astype(float_dtype(part)) for part in parts]
    layout = [(span, x.shape, x.dtype) for span, x in zip(spans(parts), parts, strict=True)]
    joined = np.concatenate(parts, axis=None) if parts else np.zeros(0)
    expected = joined.shape

    def unflatten(vector: Any) -> Any:
        vector = as_operand(vector, "unflatten")
        if vector.shape != expected:
            raise ValueError(
                f"unflatten needs shape {expected}, one number for each that was flattened, but "
                f"got {vector.shape}"
            )
        leaves = [
            (vector[span].reshape(shape) if shape else vector[span.start]).astype(dtype)
            for span, shape, dtype in layout
        ]
        return put_together(structure, leaves)

    return joined, unflatten
