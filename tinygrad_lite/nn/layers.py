"""Linear, Embedding, Flatten and Dropout."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_lite.core import Array, Value, as_operand
from tinygrad_lite.nn.arguments import all_index, first_offender, float_type, floats, real, whole
from tinygrad_lite.nn.members import Parameter
from tinygrad_lite.nn.module import Module
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.products import linear
from tinygrad_lite.ops.random import generator, uniform
from tinygrad_lite.ops.shapes import reshape


def weight_and_bias(shape: tuple[int, ...], bias: bool, dtype: Any) -> tuple[Parameter, Any]:
    """PyTorch's default start for a weight of shape (outputs, ...): uniform within ±1/√inputs."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    draw = functools.partial(generator().uniform, -bound, bound)
    weight = Parameter(draw(shape), dtype=dtype)
    return weight, Parameter(draw(shape[0]), dtype=dtype) if bias else None


class Linear(Module):
    """`x @ weight.T + bias`, from (..., in_features) to (..., out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = np.float64
    ) -> None:
        self.in_features = whole(self, "in_features", in_features)
        self.out_features = whole(self, "out_features", out_features)
        shape = (out_features, in_features)
        self.weight, self.bias = weight_and_bias(shape, bias, float_type(self, dtype))

    def forward(self, x: Any) -> Value:
        x = floats(self, x, self.weight)
        shape = x.shape
        if shape[-1:] != (self.in_features,):
            raise ValueError(
                f"Linear({self.in_features}, {self.out_features}) needs {self.in_features} "
                f"features on the last axis, but got shape {shape}. Reshape the input to "
                f"(samples, {self.in_features}), or change in_features."
            )
        if len(shape) > 2:  # one large product is quicker than one for each sample
            x = reshape(x, shape=(math.prod(shape[:-1]), self.in_features))
        if self.bias is None:
            out = x @ self.weight.T
        elif len(shape) == 1:
            out = self.weight @ x + self.bias
        else:
            out = linear(x, self.weight, self.bias)
        return reshape(out, shape=(*shape[:-1], self.out_features)) if len(shape) > 2 else out


class Embedding(Module):
    """A table with one learned row for each integer, from (...) to (..., embedding_dim)."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, dtype: Any = np.float64) -> None:
        self.num_embeddings = whole(self, "num_embeddings", num_embeddings)
        self.embedding_dim = whole(self, "embedding_dim", embedding_dim)
        table = generator().standard_normal((num_embeddings, embedding_dim))
        self.weight = Parameter(table, dtype=float_type(self, dtype))

    def forward(self, indices: Any) -> Value:
        indices = as_operand(indices, "Embedding")
        if indices.dtype.kind not in "iu":
            raise TypeError(
                f"Embedding takes integer indices, but got {indices.dtype}. Pass a plain array of "
                "integers, from indices.astype(int)."
            )
        if not all_index(indices, self.num_embeddings):  # NumPy would wrap a negative one around
            known = (indices >= 0) & (indices < self.num_embeddings)
            require(known, known, indices, self.num_embeddings, complaint=_unknown_index)
        return self.weight[indices]


def _unknown_index(known: Array, indices: Array, rows: int) -> str:
    return (
        f"Embedding has rows 0 to {rows - 1}, but got {first_offender(known, indices)}. "
        "Number the items from 0, or raise num_embeddings."
    )


class Flatten(Module):
    """Join the axes from `start_dim` to `end_dim` into one. By default, all but the samples'."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Value:
        x = as_operand(x, "Flatten")
        shape = x.shape
        where = f"Flatten of shape {shape}"
        start = normalize_axis_index(self.start_dim, len(shape), where)
        stop = normalize_axis_index(self.end_dim, len(shape), where) + 1
        if start >= stop:
            raise ValueError(f"{where}: start_dim must not come after end_dim")
        return reshape(x, shape=(*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


class Dropout(Module):
    """In training, zero each element with probability `p`, and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = real(self, "p", p, 0, 1)

    def forward(self, x: Any) -> Value:
        x = floats(self, x)
        if not self.training or self.p == 0:
            return x
        kept = uniform(shape=x.shape, dtype=np.float32) >= self.p
        return x * (kept.astype(x.dtype) * (1 / (1 - self.p) if self.p < 1 else 0.0))
